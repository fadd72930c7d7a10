#include "run/scans.h"

#include <stdlib.h>
#include <string.h>

#include "io/output/scan_writer.h"
#include "steps/compose.h"
#include "steps/flatfield/frames.h"

static const vxm_scan_fields *fields_of(const vxm_value *value)
{
    return &vxm_facts_of(value)->source->reader->scan;
}

static const vxm_reader *reader_of(const vxm_scan_fields *scan, int key)
{
    return key == VXM_FLAT_KEY ? scan->flats : scan->darks;
}

static bool is_stack_of_frames(const vxm_image *image)
{
    return image->letter[VXM_Y] && image->letter[VXM_X] &&
           image->ndim == 2 + (image->letter[VXM_Z] == 'z');
}

/* Whether the value's frames are still those of its source, as a volume's slices are not. */
static bool keeps_frames(const vxm_value *value)
{
    const vxm_value *source = vxm_source_of(value);
    return !fields_of(value)->lacks_projections && vxm_source_axis(value, VXM_Z) == VXM_Z &&
           !strcmp(vxm_info_of(source).axes, vxm_facts_of(value)->stored->axes);
}

/* The scan's flats or darks, if they can go through the steps that made `value`. */
static const vxm_reader *own_field(const vxm_value *value, int key)
{
    const vxm_reader *field = reader_of(fields_of(value), key);
    if (!field || !keeps_frames(value))
        return NULL;
    const vxm_image frames = vxm_image_from_info(&field->info);
    return vxm_can_replay_steps(value, &frames) ? field : NULL;
}

/* Floats count as holding everything, since flats need no more precision than the data. */
static bool holds(vxm_type type, vxm_type other)
{
    double range[2], others[2];
    vxm_type_range(type, &range[0], &range[1]);
    vxm_type_range(other, &others[0], &others[1]);
    return range[0] <= others[0] && range[1] >= others[1];
}

/* A file with just one of the scan's two fields would be corrected wrongly, so it gets both or
 * neither. */
static bool can_store_fields(const vxm_value *value)
{
    const vxm_scan_fields *scan = fields_of(value);
    for (int key = VXM_FLAT_KEY; key <= VXM_DARK_KEY; key++) {
        const vxm_reader *field = reader_of(scan, key);
        if (!field)
            continue;
        const vxm_image frames = vxm_image_from_info(&field->info);
        if (!own_field(value, key) || !is_stack_of_frames(&frames) ||
            !holds(value->image->type, frames.type))
            return false;
    }
    return scan->flats || scan->darks;
}

static vxm_status add_field(vxm_job *job, const vxm_output *scan, int key, vxm_error *error)
{
    const vxm_parameter parameter = {.name = key == VXM_FLAT_KEY ? "flat" : "dark",
                                     .field = key == VXM_FLAT_KEY ? VXM_FLATS : VXM_DARKS};
    vxm_argument frames = {.text = NULL};
    VXM_TRY(vxm_job_open_operand(job, &parameter, &frames, error));
    if (!frames.image)
        return VXM_OK;
    VXM_TRY(vxm_replay_steps(scan->value, false, &frames.image, error));
    if (frames.image->image->type != scan->value->image->type)
        VXM_TRY(vxm_convert(&frames.image, scan->value->image->type, error));
    VXM_TRY(vxm_job_add_output(job, frames.image, scan->name, error));
    vxm_output *output = &job->outputs[job->output_count - 1];
    output->sink = scan->sink;
    output->image_key = key;
    return VXM_OK;
}

vxm_status vxm_job_complete_scan(vxm_job *job, vxm_error *error)
{
    vxm_output *output = &job->outputs[job->output_count - 1];
    const vxm_value *value = output->value;
    if (value->kind != VXM_IMAGE_VALUE || !output->sink->path || value->image->ndim != 3 ||
        !is_stack_of_frames(value->image) || !vxm_is_scan_name(output->sink->path) ||
        !keeps_frames(value))
        return VXM_OK;
    vxm_metadata metadata = {.angles = NULL};
    vxm_status status = vxm_metadata_of(value, &metadata, error);
    const bool has_fields = can_store_fields(value);
    output->is_scan = metadata.angles || has_fields;
    vxm_metadata_clear(&metadata);
    /* As parts of a step, the steps do not warn or report a second time. */
    job->graph.step = "write";
    job->graph.depth++;
    for (int key = VXM_FLAT_KEY; key <= VXM_DARK_KEY && has_fields && status == VXM_OK; key++)
        status = add_field(job, output, key, error);
    job->graph.depth--;
    return status;
}

/* `*numbers` stays NULL if the source does not number its frames. The caller frees them. */
static vxm_status number_frames(const vxm_value *value, double **numbers, vxm_error *error)
{
    if (!vxm_facts_of(value)->frame_numbers)
        return VXM_OK;
    const int64_t count = value->image->shape[VXM_Z];
    *numbers = malloc((size_t)count * sizeof **numbers);
    if (!*numbers)
        return VXM_FAIL_MEMORY(error);
    for (int64_t z = 0; z < count; z++)
        (*numbers)[z] = vxm_frame_number(value, z);
    return VXM_OK;
}

vxm_status vxm_open_scan_output(vxm_execution *self, int output, const vxm_output_request *request,
                                vxm_strings *warnings, vxm_error *error)
{
    const vxm_output *outputs = self->job->outputs;
    int end = output + 1;
    while (end < self->job->output_count && outputs[end].image_key)
        end++;
    vxm_scan_part parts[VXM_DARK_KEY + 1] = {{.metadata = NULL}};
    double *numbers[VXM_DARK_KEY + 1] = {NULL};
    vxm_status status = VXM_OK;
    for (int i = output; i < end && status == VXM_OK; i++) {
        const int key = outputs[i].image_key;
        if (end > output + 1)
            status = number_frames(outputs[i].value, &numbers[key], error);
        parts[key] = (vxm_scan_part){vxm_info_of(outputs[i].value), &self->outputs[i].metadata,
                                     numbers[key]};
    }
    vxm_writer **writer = &self->outputs[output].endpoint.writer;
    if (status == VXM_OK)
        status = vxm_scan_writer_open(request, parts, warnings, writer, error);
    for (int i = output + 1; i < end && status == VXM_OK; i++) {
        self->outputs[i].endpoint.writer = vxm_scan_field_writer(*writer, outputs[i].image_key);
        self->outputs[i].is_finished = (*writer)->is_finished;
    }
    for (size_t key = 0; key < VXM_COUNT_OF(numbers); key++)
        free(numbers[key]);
    return status;
}

static int64_t count_frames(const vxm_reader *field)
{
    if (!field)
        return 0;
    const vxm_image frames = vxm_image_from_info(&field->info);
    return vxm_product(frames.shape, VXM_Y);
}

static vxm_status describe_scan(const vxm_value *value, vxm_scan_info *scan, vxm_error *error)
{
    if (value->kind != VXM_IMAGE_VALUE)
        return VXM_OK;
    vxm_metadata metadata = {.angles = NULL};
    const vxm_status status = vxm_metadata_of(value, &metadata, error);
    if (status == VXM_OK) {
        scan->flats = count_frames(own_field(value, VXM_FLAT_KEY));
        scan->darks = count_frames(own_field(value, VXM_DARK_KEY));
        scan->energy = metadata.beam.energy;
        scan->distance = metadata.beam.distance;
        scan->has_monitor = metadata.monitor && scan->flats;
        scan->angle_count = metadata.angles ? metadata.angle_count : 0;
        scan->angles = metadata.angles;
        metadata.angles = NULL;
    }
    vxm_metadata_clear(&metadata);
    return status;
}

vxm_status vxm_result_scan(const vxm_source *source, const vxm_pipeline *pipeline,
                           vxm_scan_info *scan, vxm_error *error)
{
    VXM_REQUIRE(source && pipeline, error);
    vxm_job job;
    vxm_scan_info ours = VXM_INIT(vxm_scan_info);
    vxm_status status = vxm_job_describe(&job, source, pipeline, false, error);
    if (status == VXM_OK)
        status = describe_scan(job.current.value, &ours, error);
    vxm_job_clear(&job);
    if (status == VXM_OK)
        status = vxm_export_struct(scan, &ours, sizeof ours, error);
    if (status != VXM_OK)
        free(ours.angles);
    return status;
}
