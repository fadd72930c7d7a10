/* Where voxels lie: comparing affines, and following a crystal's cell through a job. */
#ifndef VXM_IO_PLACEMENT_H
#define VXM_IO_PLACEMENT_H

#include "io/metadata.h"

/* The sform, or else the qform, or NULL. */
const vxm_form *vxm_best_form(const vxm_metadata *metadata);
/* Whether `theirs` puts the voxels of `image` where `ours`, which is in `unit`, would. */
bool vxm_forms_agree(const vxm_form *ours, const char *unit, const vxm_form *theirs,
                     const vxm_image_info *image, bool with_origin);

/* The arguments are as for vxm_metadata_regrid. */
vxm_cell vxm_cell_regrid(vxm_cell cell, const vxm_image_info *stored, const char *letters,
                         const vxm_grid *grids);

#endif
