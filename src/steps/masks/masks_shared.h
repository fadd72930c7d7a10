#ifndef VXM_STEPS_MASKS_SHARED_H
#define VXM_STEPS_MASKS_SHARED_H

#include "kernel/shared.h"

/* Only the last holds for NaN. */
enum { VXM_ABOVE_IT, VXM_AT_MOST, VXM_EQUAL, VXM_UNEQUAL, VXM_ANYTHING };

/* A voxel is compared with `number`, to which that of the first operand is added if there is one to
 * compare with. It must also be above `floor`, unless that is NaN, and the mask, which is the last
 * operand, must be true. Both numbers are values of the kernel's precision. */
typedef struct vxm_comparison {
    double number, floor;
    int32_t relation, has_image, has_mask, unused;
} vxm_comparison;

typedef struct vxm_compare_arguments {
    vxm_layout in, out, operand[2];
    vxm_comparison comparison;
    int64_t flag;             /* its offset in the table buffer */
    uint32_t count[VXM_AXES]; /* with x in warps */
    int32_t width, in_type, operand_type[2];
} vxm_compare_arguments;

#define VXM_RELATION_HOLDS(relation, a, b)    \
    ((relation) == VXM_ABOVE_IT  ? (a) > (b)  \
     : (relation) == VXM_AT_MOST ? (a) <= (b) \
     : (relation) == VXM_EQUAL   ? (a) == (b) \
                                 : ((a) < (b)) | ((a) > (b)) | ((relation) == VXM_ANYTHING))

#endif
