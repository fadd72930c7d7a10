/* Binding a pipeline's steps to a job's images. */
#include <stdlib.h>
#include <string.h>

#include "run/job.h"

static vxm_status add_input(vxm_job *job, const vxm_source *source, vxm_error *error)
{
    job->inputs[job->input_count++] = source;
    for (size_t i = 0; i < source->warnings.count; i++)
        VXM_TRY(vxm_strings_add(&job->warnings, error, "%s", source->warnings.items[i]));
    return VXM_OK;
}

static vxm_reader *field_of(const vxm_source *source, const vxm_parameter *parameter)
{
    const vxm_scan *scan = &source->reader->scan;
    return parameter->field == VXM_FLATS   ? scan->flats
           : parameter->field == VXM_DARKS ? scan->darks
                                           : NULL;
}

/* Puts a scan's flats or darks in the place of the scan. */
static vxm_status take_field(vxm_job *job, vxm_reader *field, const vxm_source **source,
                             vxm_error *error)
{
    vxm_source *made = job->fields[job->input_count] = calloc(1, sizeof *made);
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
    const vxm_scan *scan = &source->reader->scan;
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
    const vxm_source *data = job->inputs[0];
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

static vxm_status open_operand(vxm_job *job, const vxm_parameter *parameter, vxm_argument *value,
                               vxm_error *error)
{
    if (job->input_count == VXM_MAX_FEEDS)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT, "a pipeline names at most %d images",
                        VXM_MAX_FEEDS - 1);
    const vxm_source *source =
        value->text ? vxm_pipeline_bound(job->pipeline, value->text) : job->inputs[0];
    if (!value->text) {
        value->text = "of the input";
        value->is_own = job->uses_own_fields = true;
        value->frames = parameter->field == VXM_FLATS ? source->reader->scan.flat_frames : NULL;
    }
    if (!source) {
        const vxm_open_options options = {sizeof options, .join = parameter->field ? "z" : NULL};
        VXM_TRY(vxm_source_open(&value->text, 1, &options, &job->opened[job->input_count], error));
        source = job->opened[job->input_count];
        VXM_TRY(refuse_mixture(source, error));
    }
    VXM_TRY(check_field(source, parameter, error));
    if (field_of(source, parameter))
        VXM_TRY(take_field(job, field_of(source, parameter), &source, error));
    /* An operand whose file names its axes as the input's does is renamed as the input was. */
    vxm_image_info *info = &job->operands[job->input_count];
    *info = source->info;
    const vxm_source *input = job->inputs[0];
    const char *before = input->reader->info.axes;
    const int skipped = input->info.ndim - info->ndim;
    if (skipped >= 0 && !strcmp(info->axes, source->reader->info.axes) &&
        !strcmp(info->axes, before + skipped))
        VXM_TRY(vxm_rename_axes(info, input->info.axes + skipped, error));
    if (parameter->is_placed)
        VXM_TRY(vxm_job_orient_operand(job, source, parameter, error));
    if (parameter->is_map)
        VXM_TRY(warn_of_order(job, source, parameter->name, error));
    value->axes_are_guessed = source->axes_are_guessed;
    value->image = info;
    value->input = job->input_count;
    return add_input(job, source, error);
}

static vxm_status warn_of_unused_fields(vxm_job *job, vxm_error *error)
{
    const vxm_scan *scan = &job->inputs[0]->reader->scan;
    if (job->uses_own_fields || !(scan->flats || scan->darks))
        return VXM_OK;
    return vxm_strings_add(&job->warnings, error,
                           "%s: its own %s are not used, only its projections: a plain flatfield "
                           "step would apply them",
                           job->inputs[0]->name,
                           !scan->darks  ? "flats"
                           : scan->flats ? "flats and darks"
                                         : "darks");
}

vxm_status vxm_job_check_guessed_axes(const vxm_job *job, const char *user, vxm_error *error)
{
    enum { SMALLEST_PICTURE = 16 };
    const vxm_image_info *info = &job->inputs[0]->info;
    const int last = info->ndim - 1;
    if (!job->inputs[0]->axes_are_guessed || last < 2 || info->shape[last] < 3 ||
        info->shape[last] > 4 ||
        vxm_min(info->shape[last - 1], info->shape[last - 2]) < SMALLEST_PICTURE)
        return VXM_OK;
    static const char *const with_colours[] = {"yxc", "zyxc", "tzyxc", "ptzyxc"};
    return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                    "%s needs the names of the axes, but the input, %s, has none, and its last may "
                    "be colours: give --axes %s (in Python, axes=) if so, or else --axes %s",
                    user, vxm_shape_string(info).text, with_colours[last - 2], info->axes);
}

/* Whether the node would do something else if the axes had other names. */
static bool uses_axes(const vxm_node *node)
{
    bool uses = node->reduction.planes || node->takes_groups;
    for (int a = 0; a < VXM_AXES; a++) {
        const vxm_footprint *footprint = &node->footprint[a];
        uses |= footprint->step != 1 || footprint->width != 1 ||
                node->out.shape[a] != node->in.shape[a];
        for (int s = 0; s < node->operand_count; s++)
            uses |= node->operands[s].image.shape[a] != node->in.shape[a];
    }
    return node->measures ? node->takes_groups : uses;
}

/* Takes note of what the nodes from `first` on do. */
static vxm_status review_nodes(vxm_job *job, int first, vxm_error *error)
{
    for (const vxm_node *node = job->chain.nodes + first;
         node < job->chain.nodes + job->chain.count; node++) {
        if (node->step != &vxm_step_move_axes && uses_axes(node))
            VXM_TRY(vxm_job_check_guessed_axes(job, "it", error));
        const bool is_side_view =
            node->in.letter[VXM_Z] == 'z' && !(node->in.letter[VXM_Y] && node->in.letter[VXM_X]);
        job->revision = (int)vxm_max(
            job->revision,
            node->revision ? node->revision : is_side_view && node->footprint[VXM_Z].width > 1);
        job->binder.has_changed_constants |= node->changes_constants;
        /* Alpha is known by its place, as the last of the input's channels. */
        if (node->out.shape[VXM_C] != node->in.shape[VXM_C] || node->footprint[VXM_C].step != 1)
            job->binder.opaque = 0;
    }
    return VXM_OK;
}

static vxm_status bind_step(vxm_job *job, vxm_invocation invocation, vxm_error *error)
{
    const vxm_step *step = invocation.step;
    if (job->kind != VXM_IMAGES)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "the step before it gives no image, and so ends the pipeline");
    if (job->result_count > 1)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "the step before it has several results, and so ends the pipeline: keep "
                        "one with result=NAME");
    for (int p = 0; p < step->parameter_count; p++)
        if (vxm_names_image(&step->parameters[p], &invocation.values[p]) ||
            (!invocation.values[p].text && field_of(job->inputs[0], &step->parameters[p])))
            VXM_TRY(open_operand(job, &step->parameters[p], &invocation.values[p], error));
    const int first = job->chain.count;
    VXM_TRY(vxm_chain_place_axes(&job->chain, step->filters_frames, error));
    job->first_nodes[job->binder.steps_before] = job->chain.count;
    VXM_TRY(vxm_chain_add(&job->chain, &invocation, &job->binder, &job->warnings, error));
    VXM_TRY(review_nodes(job, first, error));
    const vxm_node *last = &job->chain.nodes[job->chain.count - 1];
    job->kind = last->measures;
    job->result_count = 1 + last->more_result_count;
    return VXM_OK;
}

vxm_status vxm_job_bind(vxm_job *job, vxm_error *error)
{
    job->binder = vxm_job_binder(job);
    const vxm_source *input = job->inputs[0];
    const vxm_alpha alpha = input->reader->metadata.display.alpha;
    if (alpha &&
        vxm_axis_position(&input->info, 'c') == vxm_axis_position(&input->reader->info, 'c') &&
        vxm_axis_position(&input->info, 'c') >= 0) {
        double lowest;
        vxm_type_range(input->info.type, &lowest, &job->binder.opaque);
        job->binder.opaque = input->info.type < VXM_FLOAT32 ? job->binder.opaque : 1;
        job->binder.doubts_alpha = alpha == VXM_CLAIMED_ALPHA;
    }
    job->findings.warnings = &job->warnings;
    VXM_TRY(add_input(job, job->inputs[0], error));
    for (; job->binder.steps_before < job->pipeline->step_count; job->binder.steps_before++) {
        const vxm_invocation *invocation = &job->pipeline->steps[job->binder.steps_before];
        const vxm_status status = bind_step(job, *invocation, error);
        if (status != VXM_OK) {
            vxm_prefix_message(error, invocation->step->name);
            return status;
        }
    }
    return warn_of_unused_fields(job, error);
}
