/* Pairing an operand's voxels with the data's by where their files say that they lie. */
#include "io/meta/placement.h"
#include "run/job.h"
#include "steps/compose.h"

/* The form's code is 0 if the value has none. `as_stored` leaves out a correction by --spacing. */
static vxm_status find_lattice(const vxm_value *value, bool as_stored, vxm_lattice *lattice,
                               vxm_error *error)
{
    const vxm_image_info info = vxm_info_of(value);
    *lattice = vxm_lattice_of(&(vxm_form){.code = 0}, &info);
    lattice->unit = value->image->unit;
    vxm_metadata metadata;
    const vxm_status status = vxm_metadata_of(value, &metadata, error);
    if (status == VXM_OK && vxm_best_form(&metadata))
        lattice->form = *vxm_best_form(&metadata);
    if (status == VXM_OK && as_stored && metadata.uncorrected.code) {
        lattice->form = metadata.uncorrected;
        lattice->unit = vxm_facts_of(value)->stored->unit;
    }
    vxm_metadata_clear(&metadata);
    return status;
}

/* Along x, y and z, a bit where a step has merged all of the source's voxels, as `project` does. */
static unsigned projected_axes(const vxm_value *data)
{
    const vxm_image *source = vxm_source_of(data)->image;
    unsigned axes = 0;
    for (int a = VXM_Z; a < VXM_AXES; a++) {
        const int i = vxm_spatial_number(source->letter[a]);
        const vxm_grid grid = vxm_grid_of(data, a);
        if (i >= 0 && grid.blends && grid.count == 1)
            axes |= 1U << i;
    }
    return axes;
}

/* Adds only selections, which the reader carries out. */
static vxm_status turn(const vxm_turn *how, vxm_value **operand, vxm_error *error)
{
    vxm_image_info info = vxm_info_of(*operand);
    bool changes = false;
    for (int a = 0; a < info.ndim; a++) {
        const int i = vxm_spatial_number(info.axes[a]);
        if (i < 0)
            continue;
        if (how->reverses[i])
            VXM_TRY(vxm_crop(operand, info.axes[a], &(vxm_argument){.slice.step = -1}, error));
        changes |= how->reverses[i] || how->axes[i] != i;
        info.axes[a] = (char)('x' + how->axes[i]);
    }
    if (!changes)
        return VXM_OK;
    const vxm_image turned = vxm_image_from_info(&info);
    VXM_TRY(vxm_add_move(operand, &turned, error));
    (*operand)->node->revision = 1;
    return VXM_OK;
}

vxm_status vxm_orient_operand(const vxm_value *data, const vxm_parameter *parameter,
                              vxm_value **operand, vxm_error *error)
{
    const vxm_source_facts *facts = vxm_facts_of(*operand);
    if (!vxm_best_form(facts->metadata) || !vxm_best_form(vxm_facts_of(data)->metadata))
        return VXM_OK;
    /* The operand's file may share the wrong voxel size that --spacing has corrected in the data.
     */
    for (int as_stored = 0; as_stored < 2; as_stored++) {
        vxm_lattice theirs, first, now;
        VXM_TRY(find_lattice(*operand, as_stored, &theirs, error));
        VXM_TRY(find_lattice(vxm_source_of(data), as_stored, &first, error));
        VXM_TRY(find_lattice(data, as_stored, &now, error));
        /* The z of flats and darks counts exposures. They go through the steps before, unless they
         * are prepared. */
        const unsigned exposures =
            parameter->field && theirs.lengths[2] != first.lengths[2] ? 4 : 0;
        vxm_turn how;
        if ((parameter->field && vxm_find_turn(&theirs, &first, exposures, &how)) ||
            vxm_find_turn(&theirs, &now, exposures | projected_axes(data), &how))
            return turn(&how, operand, error);
    }
    return VXM_FAIL(
        error, VXM_ERROR_ARGUMENT,
        "%s %s has another affine or size than the data: %s, or save it as .npy to pair "
        "the voxels as stored",
        parameter->name, facts->name,
        data != vxm_source_of(data) ? "take it through the same crop or bin, resample it"
                                    : "resample it onto the data's grid");
}
