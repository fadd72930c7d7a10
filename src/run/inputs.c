/* Opening the images that a pipeline names, as the sources of its graph. */
#include <stdlib.h>
#include <string.h>

#include "run/job.h"
#include "steps/columns.h"

/* A column is held in memory. No scan has more frames. */
#define LONGEST_COLUMN (1 << 24)

static vxm_status check_room(const vxm_job *job, vxm_error *error)
{
    return job->input_count < VXM_MAX_INPUTS
               ? VXM_OK
               : VXM_FAIL(error, VXM_ERROR_ARGUMENT, "a pipeline names at most %d images",
                          VXM_MAX_INPUTS - 1);
}

/* `info` is the source's, with the job's names for the axes. */
static vxm_status add_input(vxm_job *job, const vxm_source *source, const vxm_image_info *info,
                            const int64_t *frame_numbers, vxm_error *error)
{
    const vxm_source_facts facts = {
        source,
        source->name,
        &source->reader->info,
        &source->reader->metadata,
        .is_data = !job->input_count,
        .axes_are_guessed = source->axes_are_guessed,
        .is_medical = vxm_source_is_nifti(source) ||
                      !strcmp(source->reader->format ? source->reader->format : "", "dicom"),
        .frame_numbers = frame_numbers,
        .scan_length = source->reader->scan.length,
        .table = source->reader->table,
        .column = source->reader->column};
    VXM_TRY(vxm_add_source(&job->graph, info, &facts, &job->inputs[job->input_count].value, error));
    job->sources[job->input_count++] = source;
    for (size_t i = 0; i < source->warnings.count; i++)
        VXM_TRY(vxm_strings_add(&job->warnings, error, "%s", source->warnings.items[i]));
    return VXM_OK;
}

vxm_status vxm_job_add_source(vxm_job *job, const vxm_source *source, vxm_error *error)
{
    return add_input(job, source, &source->info, source->reader->scan.projection_frames, error);
}

static vxm_reader *field_of(const vxm_source *source, const vxm_parameter *parameter)
{
    const vxm_scan_fields *scan = &source->reader->scan;
    return parameter->field == VXM_FLATS   ? scan->flats
           : parameter->field == VXM_DARKS ? scan->darks
                                           : NULL;
}

/* Puts a scan's flats or darks in the place of the scan. */
static vxm_status take_field(vxm_job *job, vxm_reader *field, const vxm_source **source,
                             vxm_error *error)
{
    vxm_source *made = job->inputs[job->input_count].frames = calloc(1, sizeof *made);
    if (!made)
        return VXM_FAIL_MEMORY(error);
    made->reader = field;
    made->info = field->info;
    memcpy(made->name, (*source)->name, sizeof made->name);
    *source = made;
    return VXM_OK;
}

/* The image of a scan that sorts its frames is known to be something else. */
static vxm_status check_field(const vxm_source *source, const vxm_parameter *parameter,
                              vxm_error *error)
{
    const vxm_scan_fields *scan = &source->reader->scan;
    if (parameter->field && scan->is_joined)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "%s %s is several scans: name one, or a dataset after ::", parameter->name,
                        source->name);
    if (!parameter->field || field_of(source, parameter) || !(scan->flats || scan->darks))
        return VXM_OK;
    return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                    "%s %s is a scan with %s: name a file that has them, or a dataset after ::",
                    parameter->name, source->name,
                    scan->flats ? "flats but no darks" : "darks but no flats");
}

/* nibabel's arrays have a file's axes in reverse, and some shapes fit either way round. */
static vxm_status warn_of_order(vxm_job *job, const vxm_source *map, const char *name,
                                vxm_error *error)
{
    const vxm_source *data = vxm_facts_of(job->current.value)->source;
    int64_t lengths[VXM_MAX_AXES];
    int count = 0;
    for (int a = 0; a < map->info.ndim; a++)
        if (map->info.shape[a] > 1)
            lengths[count++] = map->info.shape[a];
    bool doubtful = count > 1 && ((vxm_source_is_nifti(data) && map->axes_are_guessed) ||
                                  (vxm_source_is_nifti(map) && data->axes_are_guessed));
    for (int i = 0; i < count; i++)
        doubtful &= lengths[i] == lengths[count - 1 - i];
    if (!doubtful)
        return VXM_OK;
    return vxm_strings_add(&job->warnings, error,
                           "%s: the array beside the NIfTI file is taken in z, y, x order: "
                           "transpose one that nibabel gave, or give both as files",
                           name);
}

/* Flats are joined along z by default, which is not the user's word that a folder's files belong
 * together. An operand has no --join, so the refusal loses that advice. */
static vxm_status refuse_mixture(const vxm_source *operand, vxm_error *error)
{
    if (!operand->reader->mixture.count)
        return VXM_OK;
    const char *refusal = operand->reader->mixture.items[0];
    const char *advice = strstr(refusal, ", or say --join");
    return VXM_FAIL(error, VXM_ERROR_ARGUMENT, "%.*s",
                    (int)(advice ? (size_t)(advice - refusal) : strlen(refusal)), refusal);
}

/* An image whose file names its axes as another source's does is renamed as that source was. This
 * gives that source, or NULL if it has its file's own names. For an operand it is the source of the
 * step's input, and after `from` the job's; but a bound source after `from` stays as it is. */
static const vxm_value *model_for_axes(const vxm_job *job, const vxm_parameter *parameter,
                                       bool is_bound)
{
    const bool is_from = parameter == vxm_words[VXM_FROM].parameters;
    const vxm_value *model = is_from ? job->inputs[0].value : vxm_source_of(job->current.value);
    const bool is_renamed = strcmp(vxm_info_of(model).axes, vxm_facts_of(model)->stored->axes) != 0;
    return is_renamed && !(is_from && is_bound) ? model : NULL;
}

static vxm_status rename_like(const vxm_value *model, const vxm_source *source,
                              vxm_image_info *info, vxm_error *error)
{
    const vxm_image_info renamed = vxm_info_of(model);
    const int skipped = renamed.ndim - info->ndim;
    if (skipped < 0 || strcmp(info->axes, source->reader->info.axes) != 0 ||
        strcmp(info->axes, vxm_facts_of(model)->stored->axes + skipped) != 0)
        return VXM_OK;
    return vxm_rename_axes(info, renamed.axes + skipped, error);
}

/* A file that is named twice is one value, so that branches share its reads. */
static vxm_status reuse(vxm_job *job, const vxm_parameter *parameter, const vxm_value *model,
                        vxm_argument *value, vxm_error *error)
{
    for (int i = 1; i < job->input_count && value->text && !value->image; i++) {
        const vxm_input *input = &job->inputs[i];
        if (!input->text || strcmp(input->text, value->text) != 0 ||
            input->field != (int)parameter->field || input->model != model)
            continue;
        value->image = input->value;
        /* In format 1, the identity of a chain of steps has a file once for each mention. */
        if (job->pipeline->word_count)
            break;
        VXM_TRY(check_room(job, error));
        job->inputs[job->input_count].value = input->value;
        job->sources[job->input_count++] = job->sources[i];
    }
    return VXM_OK;
}

vxm_status vxm_job_open_operand(vxm_job *job, const vxm_parameter *parameter, vxm_argument *value,
                                vxm_error *error)
{
    const vxm_source *source = value->text ? vxm_pipeline_bound(job->pipeline, value->text)
                                           : vxm_facts_of(job->current.value)->source;
    if (!value->text && !field_of(source, parameter))
        return VXM_OK;
    const vxm_value *model = model_for_axes(job, parameter, source != NULL);
    VXM_TRY(reuse(job, parameter, model, value, error));
    if (value->image)
        return VXM_OK;
    VXM_TRY(check_room(job, error));
    vxm_input *input = &job->inputs[job->input_count];
    *input = (vxm_input){.text = value->text, .field = (int)parameter->field, .model = model};
    if (!value->text) {
        value->text = "of the input";
        value->is_own = true;
    }
    if (!source) {
        const vxm_open_options options = {sizeof options, .join = parameter->field ? "z" : NULL};
        VXM_TRY(vxm_source_open(&value->text, 1, &options, &input->opened, error));
        source = input->opened;
        VXM_TRY(refuse_mixture(source, error));
    }
    VXM_TRY(check_field(source, parameter, error));
    const vxm_scan_fields *scan = &source->reader->scan;
    if (field_of(source, parameter))
        VXM_TRY(take_field(job, field_of(source, parameter), &source, error));
    vxm_image_info info = source->info;
    if (model)
        VXM_TRY(rename_like(model, source, &info, error));
    if (parameter->is_map)
        VXM_TRY(warn_of_order(job, source, parameter->name, error));
    VXM_TRY(add_input(job, source, &info,
                      !input->frames                  ? scan->projection_frames
                      : parameter->field == VXM_FLATS ? scan->flat_frames
                                                      : scan->dark_frames,
                      error));
    value->image = input->value;
    return VXM_OK;
}

static bool is_text_file(const vxm_value *value)
{
    const char *format = vxm_facts_of(value)->source->reader->format;
    return vxm_kind_of(value) == VXM_SOURCE && format && !strcmp(format, "csv");
}

/* Of several columns, one that is named as the parameter is needs no choosing. */
static vxm_status take_own_column(vxm_job *job, const vxm_parameter *parameter, vxm_value **image,
                                  vxm_error *error)
{
    const vxm_row_source *table = vxm_file_table_of(*image);
    if (!table || table->column_count == 1 || parameter->is_table ||
        vxm_find_column(table, parameter->name, &(size_t){0}, NULL) != VXM_OK)
        return VXM_OK;
    const int first = job->graph.value_count;
    VXM_TRY(vxm_add_column_image(image, parameter->name, error));
    return vxm_job_open_generated(job, first, error);
}

vxm_status vxm_job_read_column(vxm_job *job, const vxm_parameter *parameter, vxm_argument *value,
                               vxm_error *error)
{
    VXM_TRY(take_own_column(job, parameter, &value->image, error));
    const vxm_image_info info = vxm_info_of(value->image);
    const int64_t count = vxm_product(info.shape, info.ndim);
    int64_t longest = 1;
    for (int a = 0; a < info.ndim; a++)
        longest = vxm_max(longest, info.shape[a]);
    const vxm_row_source *table = vxm_file_table_of(value->image);
    if (table && table->column_count > 1 && !parameter->is_table)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "%s %s has %zu columns: choose one, as in %s::%s", parameter->name,
                        value->text, table->column_count, value->text,
                        table->columns[table->column_count - 1].name);
    if (count != longest && !parameter->is_table && is_text_file(value->image))
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "%s %s has %lld columns without names: choose one, as in %s::column_%lld",
                        parameter->name, value->text, (long long)info.shape[1], value->text,
                        (long long)info.shape[1]);
    if ((parameter->is_table ? info.ndim > 2 : count != longest) || count > LONGEST_COLUMN)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT, "%s %s is %s: give %s of up to 2^24 numbers",
                        parameter->name, value->text, vxm_shape_string(&info).text,
                        parameter->is_table ? "a table" : "one row or column");
    const vxm_value *file = vxm_file_of_column(value->image);
    if (!file && vxm_kind_of(value->image) != VXM_SOURCE)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "%s %s is computed by this job, but is needed before the job starts: write "
                        "it to a file first",
                        parameter->name, value->text);
    const vxm_source *source = vxm_facts_of(value->image)->source;
    if (source->resident.array.memory == VXM_MEMORY_CUDA)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT, "%s lies on a GPU: give it as a host array",
                        parameter->name);
    for (int i = 0; i < job->input_count; i++)
        job->inputs[i].is_column |= job->inputs[i].value == (file ? file : value->image);
    if (table && parameter->is_table)
        return VXM_OK;
    double *column = vxm_graph_allocate(&job->graph, count * (int64_t)sizeof *column);
    value->column = column;
    return column ? vxm_read_doubles(source->reader, column, error) : VXM_FAIL_MEMORY(error);
}

vxm_status vxm_job_open_generated(vxm_job *job, int first, vxm_error *error)
{
    for (int v = first; v < job->graph.value_count; v++) {
        vxm_value *value = job->graph.values[v];
        vxm_source_facts *facts = value->node->table;
        if (vxm_kind_of(value) != VXM_SOURCE || facts->source)
            continue;
        VXM_TRY(check_room(job, error));
        vxm_input *input = &job->inputs[job->input_count];
        VXM_TRY(vxm_source_from_callback(facts->stored, facts->generate, facts->user,
                                         &input->opened, error));
        input->value = value;
        facts->source = job->sources[job->input_count++] = input->opened;
    }
    return VXM_OK;
}

vxm_status vxm_job_warn_of_unused_fields(vxm_job *job, vxm_error *error)
{
    const vxm_scan_fields *scan = &job->sources[0]->reader->scan;
    bool are_used = false;
    for (int i = 1; i < job->input_count; i++)
        are_used |= job->inputs[i].frames && !job->inputs[i].text;
    if (are_used || !(scan->flats || scan->darks))
        return VXM_OK;
    return vxm_strings_add(&job->warnings, error,
                           "%s: its own %s are not used, only its projections: a plain flatfield "
                           "step would apply them",
                           job->sources[0]->name,
                           !scan->darks  ? "flats"
                           : scan->flats ? "flats and darks"
                                         : "darks");
}
