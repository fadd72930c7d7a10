/* The views of a scan: which frames they are, their angles, and the share of the circle that each
 * stands for. */
#ifndef VXM_STEPS_TOMOGRAPHY_VIEWS_H
#define VXM_STEPS_TOMOGRAPHY_VIEWS_H

#include "steps/step.h"

/* A wider gap between neighbouring views draws a warning, and makes a circle incomplete. */
#define VXM_WIDEST_GAP 10.0

typedef struct vxm_views {
    int64_t count;
    const double *degrees; /* in the order of the frames; the graph owns them */
} vxm_views;

// clang-format off
#define VXM_ANGLES_PARAMETER                                                                      \
    {.name = "angles", .kind = VXM_OPERAND, .is_column = true,                                    \
     .help = "In degrees: a table of one column, 0,180 for those of the first and the last frame, " \
             "or 0:180 with the last left out. Default: the input's own."}
// clang-format on

/* Lays the image out as projections: views along VXM_Z, the detector's rows along VXM_Y and its
 * columns along VXM_X. A yx or zx image is one sinogram, and then has no axis at VXM_Y. */
vxm_status vxm_as_projections(vxm_value **image, vxm_error *error);

/* The angles of such projections: those of the argument, or else the source's as they follow the
 * steps before. It fails if there are none, too many or too few, or if they cannot be a scan's. */
vxm_status vxm_views_of(const vxm_value *projections, const vxm_argument *angles, vxm_views *views,
                        vxm_error *error);

/* Gives each view half the gap to each of its neighbours, in radians, on a circle of `period`
 * degrees. Views at the same angle share that. `radians` may be NULL. The gap is in degrees. */
vxm_status vxm_weigh_views(const vxm_views *views, double period, double *radians,
                           double *widest_gap, vxm_error *error);

#endif
