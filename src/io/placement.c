#include "io/placement.h"

#include <math.h>

#include "io/units.h"

const vxm_form *vxm_best_form(const vxm_metadata *metadata)
{
    return metadata->sform.code ? &metadata->sform : metadata->qform.code ? &metadata->qform : NULL;
}

bool vxm_forms_agree(const vxm_form *ours, const char *unit, const vxm_form *theirs,
                     const vxm_image_info *image, bool with_origin)
{
    /* Headers hold float32, and a qform loses more. */
    static const double share_of_a_voxel = 0.01;
    const double ratio = vxm_length_ratio(image->unit, unit), scale = ratio > 0 ? ratio : 1;
    double apart = 0, voxel = INFINITY;
    for (int c = 0; c < 3; c++) {
        const double *column = ours->columns[c];
        const double steps = (double)(vxm_length_along(image, (char)('x' + c)) - 1);
        voxel = fmin(voxel, hypot(hypot(column[0], column[1]), column[2]));
        if (with_origin)
            apart = fmax(apart, fabs(ours->origin[c] - scale * theirs->origin[c]));
        for (int i = 0; i < 3; i++)
            apart = fmax(apart, fabs(column[i] - scale * theirs->columns[c][i]) * steps);
    }
    return apart <= share_of_a_voxel * voxel;
}

vxm_cell vxm_cell_regrid(vxm_cell cell, const vxm_image_info *stored, const char *letters,
                         const vxm_grid *grids)
{
    for (int a = 0; a < stored->ndim; a++) {
        const int i = vxm_spatial_number(stored->axes[a]);
        if (i < 0)
            continue;
        const bool renamed = letters[a] != stored->axes[a];
        cell.is_stack &= !(renamed && stored->axes[a] == 'z');
        cell.turned |= renamed || grids[a].step < 0;
        cell.resampled |= cell.turned || grids[a].step != 1 || grids[a].blends || grids[a].dropped;
        cell.start[i] = (int32_t)vxm_min(INT32_MAX, cell.start[i] + (int64_t)grids[a].first);
    }
    return cell;
}
