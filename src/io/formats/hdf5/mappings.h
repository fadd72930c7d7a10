/* The frame map of a virtual dataset, from its mappings and the frame maps of their sources. */
#ifndef VXM_IO_FORMATS_HDF5_MAPPINGS_H
#define VXM_IO_FORMATS_HDF5_MAPPINGS_H

#include "io/formats/hdf5/frame_map.h"

/* Start from {0}, and free `mapped`. */
typedef struct vxm_virtual_frames {
    vxm_frame_map *map;
    int64_t *mapped;     /* the voxels of each frame that some mapping covers */
    int64_t first_fault; /* the frame that the map's cause is about */
} vxm_virtual_frames;

typedef struct vxm_mapping {
    hid_t filled, taken; /* the selections in the virtual dataset and in the source */
    int64_t block;       /* the number that stands for %b in the source's name, or -1 */
} vxm_mapping;

/* What a mapping does to the virtual dataset. */
typedef struct vxm_mapping_outcome {
    bool fits;           /* false if the source has another shape, not just fewer frames */
    bool is_outside;     /* it fills nothing within the dataset's extent */
    int64_t first_fault; /* the first frame that it leaves incomplete, or INT64_MAX */
} vxm_mapping_outcome;

vxm_status vxm_virtual_frames_begin(vxm_virtual_frames *self, vxm_frame_map *map, vxm_error *error);
/* `source` is NULL if it is missing. */
vxm_status vxm_virtual_frames_add(vxm_virtual_frames *self, const vxm_mapping *mapping,
                                  const vxm_frame_map *source, vxm_mapping_outcome *outcome,
                                  vxm_error *error);
void vxm_virtual_frames_finish(vxm_virtual_frames *self);

#endif
