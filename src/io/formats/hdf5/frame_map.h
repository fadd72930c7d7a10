/* Which frames of a dataset were written. libhdf5 reads all others as the fill value, without a
 * word. Everything here is called within a turn. */
#ifndef VXM_IO_FORMATS_HDF5_FRAME_MAP_H
#define VXM_IO_FORMATS_HDF5_FRAME_MAP_H

#include "io/formats/hdf5/library.h"

/* From best to worst. */
typedef enum vxm_frame_state {
    VXM_FRAME_WHOLE,
    VXM_FRAME_MISSING,
    /* It is mapped to a place past the end of a source, which libhdf5 fails to read. */
    VXM_FRAME_OUT_OF_RANGE
} vxm_frame_state;

/* A layer is the frames that share their chunks, or one frame of a virtual dataset. Layers are
 * numbered in C order of `axes`. Start from {0}. */
typedef struct vxm_frame_map {
    int ndim;
    int64_t shape[H5S_MAX_RANK], chunk[H5S_MAX_RANK];
    int rank, axes[H5S_MAX_RANK]; /* those that count frames; the others lie within a frame */
    bool is_virtual, is_complete;
    int64_t chunks;          /* that were written; contiguous storage counts as one chunk */
    unsigned char *states;   /* a vxm_frame_state for each layer */
    int64_t state_count;     /* later layers are missing */
    bool has_partial_frames; /* some chunks lie in no whole layer */
    bool has_later_chunks;   /* there were too many empty layers to look at them all */
    /* A chunk is stored once any frame in it is written, so this many frames before a missing one
     * may be blank although their layer is whole. */
    int64_t doubtful;
    int64_t planned; /* the frames that a growing virtual dataset had when it was made */
    char *cause;     /* what is wrong with the first faulty source of a virtual dataset, or NULL */
} vxm_frame_map;

/* Describes the dataset, and says whether it is complete without looking up any chunk. `letters`
 * names its axes, or is NULL if the last two make a frame. A virtual dataset is left to
 * vxm_hdf5_check_sources. */
vxm_status vxm_frame_map_init(vxm_frame_map *map, hid_t dataset, const char *letters,
                              const char *name, vxm_error *error);
/* Finds the states of a chunked dataset that is not complete. */
vxm_status vxm_frame_map_find_chunks(vxm_frame_map *map, hid_t dataset, vxm_error *error);
void vxm_frame_map_clear(vxm_frame_map *map);

int64_t vxm_layer_count(const vxm_frame_map *map);
/* The position of the layer's first voxel along each axis. */
void vxm_layer_corner(const vxm_frame_map *map, int64_t layer, int64_t *corner);
int64_t vxm_layer_at(const vxm_frame_map *map, const int64_t *position);
vxm_frame_state vxm_layer_state(const vxm_frame_map *map, int64_t layer);
/* The number of frames in an image of this shape. */
int64_t vxm_frame_count(const vxm_frame_map *map, const int64_t *shape);

#endif
