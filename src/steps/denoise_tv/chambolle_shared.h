/* An iteration of Chambolle's algorithm (2004). Its state is the image and the components of the
 * dual field, one for each axis that is smoothed along. The result is the image less the field's
 * divergence, and an iteration moves the field down that result's gradient. */
#ifndef VXM_STEPS_DENOISE_TV_CHAMBOLLE_SHARED_H
#define VXM_STEPS_DENOISE_TV_CHAMBOLLE_SHARED_H

#include "kernel/shared.h"

/* The parts of a state. Those of the field are for two outer axes and for x. */
enum { VXM_TV_IMAGE, VXM_TV_FIELD, VXM_TV_PARTS = VXM_TV_FIELD + 3 };

/* An item takes this many neighbours along the first outer axis, which share their inputs. */
enum { VXM_TV_PLANES = 4, VXM_TV_CPU_RUN = 512 };

/* The views have the outer axes at z and y, and start at the output's first voxel. */
typedef struct vxm_chambolle {
    vxm_items items;
    vxm_layout in, out;
    /* From the first part to each other. Those that the input lacks, or that are not stored, are
     * negative. */
    int64_t in_parts[VXM_TV_PARTS], out_parts[VXM_TV_PARTS];
    int64_t flag;
    double step, step_by_weight;
    /* The output's indices from which, and below which, a voxel has neighbours before and after it.
     */
    int32_t first_with_before[3], end_with_after[3];
    int32_t depth, finishes;
} vxm_chambolle;

#endif
