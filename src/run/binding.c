/* Binding a pipeline's steps to a job's images, and the side inputs that they derive. */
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

static vxm_status open_operand(vxm_job *job, const vxm_parameter *parameter, vxm_value *value,
                               vxm_error *error)
{
    if (job->input_count == VXM_MOST_FEEDS)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT, "a pipeline names at most %d images",
                        VXM_MOST_FEEDS - 1);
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
    }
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
    value->image = info;
    value->input = job->input_count;
    return add_input(job, source, error);
}

static vxm_status replay(vxm_job *job, vxm_chain *chain, bool whole, vxm_error *error)
{
    /* A crop or a bin would hide that the frames never matched. */
    const vxm_image input = vxm_image_from_info(&job->inputs[0]->info);
    for (int a = VXM_Y; a < VXM_AXES && job->binder.steps_before; a++)
        if (chain->image.shape[a] != input.shape[a])
            return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                            "it is %s, but the input is %s: give frames of the input's size, or "
                            "say prepared=true if they have been through the steps before",
                            vxm_image_words(&chain->image).text, vxm_image_words(&input).text);
    for (int s = 0; s < job->binder.steps_before; s++) {
        vxm_invocation copy = job->pipeline->steps[s];
        if (!copy.step->for_frames || !copy.step->for_frames(copy.values, &chain->image))
            return VXM_FAIL(
                error, VXM_ERROR_ARGUMENT,
                "flats and darks cannot go through the %s before it, only through crop, bin and "
                "filters of single frames: move that step behind, or prepare them alike and say "
                "prepared=true",
                copy.step->name);
        VXM_TRY(vxm_chain_add(chain, whole ? &job->pipeline->steps[s] : &copy, NULL, &job->warnings,
                              error));
    }
    return VXM_OK;
}

static vxm_status derive(vxm_binder *binder, int from, bool replays, bool whole, vxm_side *side,
                         vxm_error *error)
{
    vxm_job *job = (vxm_job *)binder;
    if (job->derivation_count == VXM_MOST_DERIVED)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "a pipeline has room for %d flats, darks and means", VXM_MOST_DERIVED);
    side->input = VXM_MOST_FEEDS + job->derivation_count;
    vxm_derivation *made = &job->derivations[job->derivation_count++];
    *made = (vxm_derivation){.node = job->chain.count - 1, .from = from};
    made->chain.image = from == VXM_OWN_INPUT ? job->chain.image
                        : from < VXM_MOST_FEEDS
                            ? vxm_image_from_info(&job->operands[from])
                            : job->derivations[from - VXM_MOST_FEEDS].chain.image;
    if (replays)
        VXM_TRY(replay(job, &made->chain, whole, error));
    side->image = made->chain.image;
    return VXM_OK;
}

static vxm_status extend(vxm_binder *binder, vxm_side *side, const char *steps, vxm_error *error)
{
    vxm_job *job = (vxm_job *)binder;
    vxm_chain *chain = &job->derivations[side->input - VXM_MOST_FEEDS].chain;
    vxm_pipeline *pipeline;
    VXM_TRY(vxm_pipeline_parse(steps, &pipeline, error));
    vxm_strings unasked = {0};
    vxm_status status = VXM_OK;
    for (int s = 0; s < pipeline->step_count && status == VXM_OK; s++)
        status = vxm_chain_add(chain, &pipeline->steps[s], NULL, &unasked, error);
    vxm_strings_clear(&unasked);
    vxm_pipeline_free(pipeline);
    side->image = chain->image;
    return status;
}

static vxm_status stack(vxm_binder *binder, vxm_side *all, const vxm_side *frame, vxm_error *error)
{
    vxm_job *job = (vxm_job *)binder;
    if (all->input < 0) {
        *all = *frame;
        vxm_image *image = &all->image;
        memmove(image->order + 1, image->order, (size_t)image->ndim++ * sizeof *image->order);
        image->order[0] = VXM_Z;
        image->letter[VXM_Z] = 'z';
        all->whole = 1U << VXM_Z;
        return VXM_OK;
    }
    vxm_derivation *derived = &job->derivations[all->input - VXM_MOST_FEEDS];
    vxm_chain *grown = realloc(derived->more, (size_t)(derived->more_count + 1) * sizeof *grown);
    if (!grown)
        return VXM_FAIL_MEMORY(error);
    derived->more = grown;
    grown[derived->more_count++] = job->derivations[--job->derivation_count].chain;
    all->image.shape[VXM_Z]++;
    return VXM_OK;
}

static double frame_number(const vxm_binder *binder, int64_t z)
{
    const vxm_job *job = (const vxm_job *)binder;
    const vxm_grid grid = vxm_job_grid(job, job->chain.count, job->image.order[0]);
    const double at = grid.first + (double)z * grid.step, beyond = at - floor(at);
    const int64_t *frame = &job->inputs[0]->reader->scan.projection_frames[(int64_t)at];
    return (double)frame[0] + (beyond > 0 ? beyond * (double)(frame[1] - frame[0]) : 0);
}

static bool has_projection(const vxm_binder *binder, int64_t after, int64_t before)
{
    const vxm_reader *reader = ((const vxm_job *)binder)->inputs[0]->reader;
    for (int64_t i = 0; i < reader->info.shape[0] && before > after + 1; i++)
        if (reader->scan.projection_frames[i] > after)
            return reader->scan.projection_frames[i] < before;
    return false;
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
    VXM_TRY(vxm_chain_add(&job->chain, &invocation, &job->binder, &job->warnings, error));
    const vxm_node *last = &job->chain.nodes[job->chain.count - 1];
    job->kind = last->measures;
    job->result_count = 1 + last->more_result_count;
    return VXM_OK;
}

vxm_status vxm_job_bind(vxm_job *job, vxm_error *error)
{
    job->binder =
        (vxm_binder){derive, extend, stack, frame_number, has_projection, 0, &job->findings};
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
