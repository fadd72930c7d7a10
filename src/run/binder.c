/* What a step may ask of its job while it is bound: side inputs, and facts about the input. */
#include <stdlib.h>
#include <string.h>

#include "io/nifti/sidecar.h"
#include "run/job.h"

/* Whether step `s` treats each frame on its own. If so, `copy` becomes what does that to `frames`.
 */
static bool does_frames_alone(const vxm_job *job, int s, vxm_invocation *copy,
                              const vxm_image *frames)
{
    const vxm_image_info info = vxm_image_to_info(&job->chain.nodes[job->first_nodes[s]].in);
    const vxm_image data = vxm_image_from_info(&info);
    return copy->step->for_frames && copy->step->for_frames(copy->values, &data, frames);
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
                            vxm_image_string(&chain->image).text, vxm_image_string(&input).text);
    for (int s = 0; s < job->binder.steps_before; s++) {
        vxm_invocation copy = job->pipeline->steps[s];
        if (!does_frames_alone(job, s, &copy, &chain->image))
            return VXM_FAIL(
                error, VXM_ERROR_ARGUMENT,
                "flats and darks cannot go through the %s before it, only through crop and bin "
                "along y and x, and "
                "filters of single frames: move that step behind, or prepare them alike and say "
                "prepared=true",
                copy.step->name);
        if (whole)
            VXM_TRY(vxm_chain_place_axes(chain, copy.step->filters_frames, error));
        VXM_TRY(vxm_chain_add(chain, whole ? &job->pipeline->steps[s] : &copy, NULL, &job->warnings,
                              error));
    }
    return VXM_OK;
}

static vxm_status derive(vxm_binder *binder, int from, bool replays, bool whole, vxm_operand *side,
                         vxm_error *error)
{
    vxm_job *job = (vxm_job *)binder;
    if (job->derivation_count == VXM_MAX_DERIVED)
        return VXM_FAIL(
            error, VXM_ERROR_ARGUMENT,
            "the pipeline needs more than %d flats, darks and means: run it in two parts",
            VXM_MAX_DERIVED);
    side->input = VXM_MAX_FEEDS + job->derivation_count;
    vxm_derivation *made = &job->derivations[job->derivation_count++];
    *made = (vxm_derivation){.node = job->chain.count - 1, .from = from};
    made->chain.image = from == VXM_OWN_INPUT  ? job->chain.image
                        : from < VXM_MAX_FEEDS ? vxm_image_from_info(&job->operands[from])
                                               : job->derivations[from - VXM_MAX_FEEDS].chain.image;
    if (replays)
        VXM_TRY(replay(job, &made->chain, whole, error));
    side->image = made->chain.image;
    return VXM_OK;
}

static vxm_status extend(vxm_binder *binder, vxm_operand *side, const char *steps, vxm_error *error)
{
    vxm_job *job = (vxm_job *)binder;
    vxm_chain *chain = &job->derivations[side->input - VXM_MAX_FEEDS].chain;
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

static vxm_status stack(vxm_binder *binder, vxm_operand *all, const vxm_operand *frame,
                        vxm_error *error)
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
    vxm_derivation *derived = &job->derivations[all->input - VXM_MAX_FEEDS];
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

static vxm_status extend_by(vxm_binder *binder, vxm_operand *side, const vxm_step *step,
                            const vxm_argument *values, vxm_error *error)
{
    vxm_job *job = (vxm_job *)binder;
    vxm_chain *chain = &job->derivations[side->input - VXM_MAX_FEEDS].chain;
    vxm_invocation invocation = {.step = step};
    memcpy(invocation.values, values, (size_t)step->parameter_count * sizeof *values);
    vxm_strings unasked = {0};
    const vxm_status status = vxm_chain_add(chain, &invocation, binder, &unasked, error);
    vxm_strings_clear(&unasked);
    side->image = chain->image;
    return status;
}

static vxm_status generate(vxm_binder *binder, const vxm_image_info *info, vxm_box_fn make,
                           void *user, vxm_argument *operand, vxm_error *error)
{
    vxm_job *job = (vxm_job *)binder;
    const int input = job->input_count;
    if (input == VXM_MAX_FEEDS)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT, "a pipeline names at most %d images",
                        VXM_MAX_FEEDS - 1);
    VXM_TRY(vxm_source_from_callback(info, make, user, &job->opened[input], error));
    job->inputs[job->input_count++] = job->opened[input];
    job->operands[input] = job->opened[input]->info;
    *operand =
        (vxm_argument){.text = "as simulated", .image = &job->operands[input], .input = input};
    return VXM_OK;
}

static vxm_status fetch(vxm_binder *binder, const vxm_argument *operand, double *values,
                        vxm_error *error)
{
    const vxm_source *source = ((vxm_job *)binder)->inputs[operand->input];
    if (source->resident.array.memory == VXM_MEMORY_CUDA)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "%s is read on the host: give it as a file or a host array", operand->text);
    return vxm_read_doubles(source->reader, values, error);
}

static vxm_status sidecar_numbers(vxm_binder *binder, const char *key, double **numbers,
                                  int64_t *count, vxm_error *error)
{
    vxm_metadata metadata;
    *numbers = NULL;
    *count = 0;
    vxm_status status = vxm_job_metadata((vxm_job *)binder, &metadata, error);
#ifdef VXM_HAVE_NIFTI
    if (status == VXM_OK && metadata.sidecar)
        status = vxm_sidecar_numbers(metadata.sidecar, key, numbers, count, error);
#endif
    vxm_metadata_clear(&metadata);
    return status;
}

static bool keeps_start(const vxm_binder *binder, int axis)
{
    const vxm_job *job = (const vxm_job *)binder;
    for (int n = job->chain.count - 1; n >= 0; n--)
        axis = vxm_input_axis(&job->chain.nodes[n], axis);
    const vxm_grid grid = vxm_job_grid(job, job->chain.count, axis);
    return grid.first == 0 && grid.step == 1 && !grid.blends;
}

vxm_binder vxm_job_binder(vxm_job *job)
{
    return (vxm_binder){derive,
                        extend,
                        stack,
                        frame_number,
                        has_projection,
                        extend_by,
                        generate,
                        fetch,
                        sidecar_numbers,
                        keeps_start,
                        .input = &job->inputs[0]->info,
                        .reads_nifti = vxm_source_is_nifti(job->inputs[0]),
                        .axes_are_guessed = job->inputs[0]->axes_are_guessed,
                        .findings = &job->findings};
}
