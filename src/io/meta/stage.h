/* Where the microscope's stage was, and how that follows a crop. */
#ifndef VXM_IO_META_STAGE_H
#define VXM_IO_META_STAGE_H

#include "io/meta/grid.h"

/* The axes along which a stage may move within one position. */
#define VXM_STAGE_AXES "tcz"

typedef struct vxm_stage_position {
    bool is_known;   /* the rest is set */
    bool lacks_unit; /* so it cannot follow a crop; otherwise it is in micrometres */
    /* For each of VXM_STAGE_AXES: whether x, y and z hold only for its first index. */
    bool varies[3][3];
    double at[3];  /* x, y and z of the first voxel; NaN where unknown */
    double z_step; /* from slice to slice, of either sign; 0 if it is the voxel size */
} vxm_stage_position;

/* Takes in where the stage was at `index` along that axis, and at 0 along the others. */
void vxm_stage_compare(vxm_stage_position *first, const vxm_stage_position *later, char letter,
                       int64_t index);
/* Moves it to the grid's first voxel along that axis. `micrometres` is the source's voxel size
 * there, or 0. */
void vxm_stage_regrid(vxm_stage_position *stage, char letter, const vxm_grid *grid,
                      double micrometres);
/* Of the frame at these indices along VXM_STAGE_AXES: coordinate 0, 1 or 2, or NaN. */
double vxm_stage_at(const vxm_stage_position *stage, const int64_t *tcz, double z_micrometres,
                    int coordinate);

#endif
