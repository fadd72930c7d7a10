/* Pairing an operand's voxels with the data's by where their files say that they lie. */
#include <string.h>

#include "io/placement.h"
#include "run/job.h"

/* The metadata of an input under new names for its axes. Clear it after a failure too. */
static vxm_status renamed_metadata(const vxm_reader *reader, const char *letters,
                                   vxm_metadata *metadata, vxm_error *error)
{
    vxm_grid grids[VXM_MAX_AXES];
    for (int a = 0; a < reader->info.ndim; a++)
        grids[a] = (vxm_grid){.step = 1, .count = reader->info.shape[a]};
    return vxm_metadata_regrid(&reader->metadata, &reader->info, letters, grids, metadata, error);
}

/* The voxels of `info`, placed by `metadata`, which this clears. The form's code is 0 if it has
 * none. */
static vxm_lattice lattice_of(vxm_metadata *metadata, const vxm_image_info *info)
{
    vxm_lattice lattice = {.unit = info->unit};
    if (vxm_best_form(metadata))
        lattice.form = *vxm_best_form(metadata);
    for (int i = 0; i < 3; i++)
        lattice.lengths[i] = vxm_length_along(info, (char)('x' + i));
    vxm_metadata_clear(metadata);
    return lattice;
}

/* Along x, y and z, a bit where a step has merged all of the input's voxels, as `project` does. */
static unsigned projected_axes(const vxm_job *job)
{
    unsigned axes = 0;
    for (int a = 0; a < job->image.ndim; a++) {
        const int i = vxm_spatial_number(job->inputs[0]->info.axes[a]);
        const vxm_grid grid = vxm_job_grid(job, job->chain.count, job->image.order[a]);
        if (i >= 0 && grid.blends && grid.count == 1)
            axes |= 1U << i;
    }
    return axes;
}

static void turn(const vxm_turn *how, vxm_image_info *info, unsigned *mirrored)
{
    for (int a = 0; a < info->ndim; a++) {
        const int i = vxm_spatial_number(info->axes[a]);
        if (i >= 0) {
            info->axes[a] = (char)('x' + how->axes[i]);
            *mirrored |= (unsigned)how->reverses[i] << a;
        }
    }
}

vxm_status vxm_job_orient_operand(vxm_job *job, const vxm_source *operand,
                                  const vxm_parameter *parameter, vxm_error *error)
{
    const vxm_source *input = job->inputs[0];
    if (!vxm_best_form(&operand->reader->metadata) || !vxm_best_form(&input->reader->metadata))
        return VXM_OK;
    vxm_image_info *info = &job->operands[job->input_count];
    const vxm_image_info so_far = vxm_image_to_info(&job->chain.image);
    vxm_metadata metadata[3] = {0};
    vxm_status status = renamed_metadata(operand->reader, info->axes, &metadata[0], error);
    if (status == VXM_OK)
        status = renamed_metadata(input->reader, input->info.axes, &metadata[1], error);
    if (status == VXM_OK)
        status = vxm_job_metadata(job, &metadata[2], error);
    const vxm_lattice theirs = lattice_of(&metadata[0], info),
                      first = lattice_of(&metadata[1], &input->info),
                      now = lattice_of(&metadata[2], &so_far);
    VXM_TRY(status);
    /* The z of flats and darks counts exposures. They go through the steps before, unless they are
     * prepared. */
    const unsigned exposures = parameter->field && theirs.lengths[2] != first.lengths[2] ? 4 : 0;
    vxm_turn how;
    if ((parameter->field && vxm_find_turn(&theirs, &first, exposures, &how)) ||
        vxm_find_turn(&theirs, &now, exposures | projected_axes(job), &how)) {
        turn(&how, info, &job->mirrored[job->input_count]);
        if (job->mirrored[job->input_count] || how.axes[0] != 0 || how.axes[1] != 1)
            job->revision = (int)vxm_max(job->revision, 1);
        return VXM_OK;
    }
    return VXM_FAIL(
        error, VXM_ERROR_ARGUMENT,
        "%s %s has another affine or size than the data: %s, or save it as .npy to pair "
        "the voxels as stored",
        parameter->name, operand->name,
        job->binder.steps_before ? "take it through the same crop or bin, resample it"
                                 : "resample it onto the data's grid");
}
