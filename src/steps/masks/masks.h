/* Nodes that make masks by comparing voxels, and that take an image as a mask or as labels. */
#ifndef VXM_STEPS_MASKS_H
#define VXM_STEPS_MASKS_H

#include "steps/masks/masks_shared.h"
#include "steps/step.h"

/* An image beside the data, with its axes as for vxm_add_operand. The value is NULL for none. */
typedef struct vxm_beside {
    vxm_value *value;
    vxm_image laid_out;
} vxm_beside;

/* The argument's image, if it is given. Fails unless it has the data's place, and its shape or
 * repeats along axes that it lacks. */
vxm_status vxm_take_beside(const vxm_value *data, const char *parameter,
                           const vxm_argument *argument, vxm_beside *beside, vxm_error *error);

static inline vxm_beside vxm_on_same_axes(vxm_value *value)
{
    return value ? (vxm_beside){value, *value->image} : (vxm_beside){.value = NULL};
}

/* Replaces `*image` by the mask of a comparison. `other` and `mask` may be NULL. */
vxm_status vxm_add_comparison(vxm_value **image, vxm_comparison comparison, const vxm_beside *other,
                              const vxm_beside *mask, vxm_error *error);
/* Runs such a node's kernel with another number, which any double may be. */
vxm_status vxm_compare_with(const vxm_call *call, int relation, double number, vxm_error *error);

/* A number to compare the image's voxels with: a float32 that was typed as 0.1 is not above 0.1. */
double vxm_as_typed(const vxm_value *image, double number);

/* Makes `*image` floats that are NaN where the mask is false. Unless it is NULL, `*taken` becomes
 * the mask on the image's own grid. */
vxm_status vxm_mask_out(vxm_value **image, const vxm_beside *mask, vxm_value **taken,
                        vxm_error *error);

/* These add no node to an image that has the type already. The first makes uint8 that is not 0
 * where it is true. The second makes uint32, and fails the job for a voxel that is no label. */
vxm_status vxm_as_mask(vxm_value **image, vxm_error *error);
vxm_status vxm_as_labels(vxm_value **image, vxm_error *error);
/* That job's message. */
extern const char vxm_faulty_labels[];

typedef vxm_status vxm_compare_fn(const vxm_call *call, const vxm_comparison *comparison,
                                  vxm_error *error);
VXM_SIMD_VERSIONS(vxm_compare_fn, vxm_compare);

#endif
