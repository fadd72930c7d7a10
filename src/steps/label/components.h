/* The node that finds connected components, and numbers, keeps or fills them. */
#ifndef VXM_STEPS_COMPONENTS_H
#define VXM_STEPS_COMPONENTS_H

#include "steps/label/label_shared.h"
#include "steps/volumes.h"

typedef struct vxm_components {
    vxm_labelling labelling;
    vxm_volume_axes volume;
} vxm_components;

/* The background may be any number. */
vxm_status vxm_add_components(vxm_value **image, const vxm_volume_axes *volume,
                              vxm_labelling labelling, vxm_error *error);
/* Numbers the objects of a mask. */
vxm_status vxm_label_mask(vxm_value **image, const vxm_volume_axes *volume, int connectivity,
                          vxm_error *error);

int64_t vxm_most_runs(const vxm_components *components, const int64_t *count);
vxm_label_places vxm_place_components(const vxm_components *components, const int64_t *count,
                                      int64_t runs);
VXM_SIMD_VERSIONS(vxm_kernel, vxm_find_components);

#endif
