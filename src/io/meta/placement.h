/* Where voxels lie: comparing affines, and following a crystal's cell through a job. */
#ifndef VXM_IO_META_PLACEMENT_H
#define VXM_IO_META_PLACEMENT_H

#include "io/meta/metadata.h"

/* The sform, or else the qform, or NULL. */
const vxm_form *vxm_best_form(const vxm_metadata *metadata);
/* The size of a voxel along x, y or z: 0, 1 or 2. */
double vxm_column_length(const vxm_form *form, int axis);

/* The form of a single slice may have no third column. This gives it one across the other two. */
vxm_form vxm_form_with_thickness(vxm_form form);
/* The form with columns of these lengths, except where that is 0, in a new unit. `ratio` turns the
 * old unit into the new; if it is 0, for unknown, the world's origin stays at the same voxel. */
vxm_form vxm_form_with_spacing(vxm_form form, const double *sizes, double ratio);

/* Voxels in the world. */
typedef struct vxm_lattice {
    vxm_form form;
    int64_t lengths[3]; /* along x, y and z */
    const char *unit;
} vxm_lattice;

/* It points to the unit of `info`. */
vxm_lattice vxm_lattice_of(const vxm_form *form, const vxm_image_info *info);
/* Whether each voxel of `theirs` lies where `form`, which is in `unit`, would put it. */
bool vxm_lies_on(const vxm_lattice *theirs, const vxm_form *form, const char *unit);

/* For each of x, y and z of one lattice: which of another's it runs along, and whether against it.
 */
typedef struct vxm_turn {
    int axes[3];
    bool reverses[3];
} vxm_turn;

/* Finds the flips and permutation that put the voxels of `theirs` on those of `ours`; false if
 * there are none. Their place does not count along the axes of `ours` that have a bit in `free`,
 * nor where `theirs` has one voxel to repeat. */
bool vxm_find_turn(const vxm_lattice *theirs, const vxm_lattice *ours, unsigned free,
                   vxm_turn *turn);

/* The arguments are as for vxm_metadata_regrid. */
vxm_cell vxm_cell_regrid(vxm_cell cell, const vxm_image_info *stored, const char *letters,
                         const vxm_grid *grids);

#endif
