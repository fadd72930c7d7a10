/* Nodes that give labels other numbers. */
#ifndef VXM_STEPS_RELABEL_H
#define VXM_STEPS_RELABEL_H

#include "steps/volumes.h"

/* An object is kept if its size in voxels is within the limits, and it touches neither end of the
 * axes that `faces` has a bit for. */
typedef struct vxm_object_rule {
    uint64_t least, most;
    unsigned faces;
    bool renumbers;
} vxm_object_rule;

vxm_status vxm_keep_labels(vxm_value **labels, const vxm_volume_axes *volume,
                           const vxm_object_rule *rule, vxm_error *error);
/* Adds the objects of `further`, numbered after each volume's highest label. Both are uint32. */
vxm_status vxm_append_labels(vxm_value **labels, vxm_value *further, const vxm_volume_axes *volume,
                             vxm_error *error);

#endif
