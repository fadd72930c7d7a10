/* Writing an image with its lower resolutions, in one pass.
 *
 * Each level is cut into cells, whose extents are even along the axes that are halved next. A cell
 * that is complete is written, and its downsampled voxels become parts of the next level's cells.
 * So no voxel depends on the boxes or their order. */
#ifndef VXM_IO_LAYOUT_PYRAMID_H
#define VXM_IO_LAYOUT_PYRAMID_H

#include "io/layout/chunks.h"
#include "io/layout/downsample.h"

typedef struct vxm_level {
    vxm_image_info info;          /* its spacing is the full resolution's */
    int64_t factor[VXM_MAX_AXES]; /* the voxels of the full resolution for each of its own */
    vxm_halving next;             /* which makes the next level; all false for the last */
    /* The format sets this: it is given the lower levels in boxes that are made of whole chunks. */
    int64_t chunk[VXM_MAX_AXES];
} vxm_level;

typedef struct vxm_levels {
    int count;
    vxm_level each[VXM_MAX_LEVELS];
} vxm_levels;

/* The voxel size along an axis of the full resolution. Where it is unknown, the unit is a voxel of
 * the job's source. */
double vxm_scale_along(const vxm_file_request *request, int axis);
/* `asked` is a number of levels, or VXM_AUTO_LEVELS. */
vxm_status vxm_plan_levels(const vxm_file_request *request, int asked, bool may_halve_z,
                           vxm_levels *levels, vxm_error *error);

/* The compression level for a lower level, if the full resolution has `full`. Means have less
 * noise, on which zstd and deflate search several times as long. So they get 1, unless a level was
 * given. */
int vxm_lower_compression_level(const vxm_file_request *request, int full);

/* Reads or writes a box of one level, on the calling thread alone. */
typedef vxm_status vxm_level_read_fn(void *user, const vxm_box *box, void *data,
                                     const int64_t *strides, vxm_error *error);
typedef vxm_status vxm_level_write_fn(void *user, int level, const vxm_box *box, const void *data,
                                      const int64_t *strides, vxm_error *error);

/* Start with the first four set, and the rest zero. */
typedef struct vxm_pyramid {
    const vxm_file_request *request;
    const vxm_levels *levels;
    vxm_level_write_fn *write;
    void *user;

    int depth; /* the levels that vxm_pyramid_write makes: all, unless the caller lowers it */
    struct vxm_level_cells *cells;
    /* Complete cells of the lower levels, which the first thread that is free writes. The lock of
     * the first level's grid guards the list. */
    struct vxm_due_cell *due;
} vxm_pyramid;

/* Tells `writer` of the first level's cells, and adds to its `codec_bytes`. Clear the pyramid after
 * a failure too. */
vxm_status vxm_pyramid_init(vxm_pyramid *pyramid, vxm_writer *writer, vxm_error *error);
/* The extents of a level's cells. */
const int64_t *vxm_pyramid_cell(const vxm_pyramid *pyramid, int level);
/* Takes a box of the full resolution, as a writer does. */
vxm_status vxm_pyramid_write(vxm_pyramid *pyramid, const vxm_box *box, const void *data,
                             const int64_t *strides, const vxm_threads *threads, vxm_error *error);
/* Writes one box of a lower level alone, from the level before, which `read` gives. */
vxm_status vxm_pyramid_remake(vxm_pyramid *pyramid, int level, const vxm_box *box,
                              vxm_level_read_fn *read, void *user, const vxm_threads *threads,
                              vxm_error *error);
/* Drops the incomplete cells. Only vxm_pyramid_remake may follow. */
void vxm_pyramid_drop_pending(vxm_pyramid *pyramid);
void vxm_pyramid_clear(vxm_pyramid *pyramid);

#endif
