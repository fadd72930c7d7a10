/* Boxes of voxels that lie uncompressed in a file. */
#ifndef VXM_IO_LAYOUT_RAW_H
#define VXM_IO_LAYOUT_RAW_H

#include "base/pool.h"
#include "io/codec/stored.h"
#include "io/storage/file.h"

/* The memory that a thread holds while it gathers short rows. */
#define VXM_RAW_THREAD_BYTES (256 * VXM_KIB)

/* The voxel at index i lies at `offset` + sum(i * strides), to which a file of unevenly spaced
 * pages adds page_offsets[sum(i * page_strides)]. */
typedef struct vxm_raw_layout {
    int ndim;
    int64_t item;
    bool swapped; /* in the other byte order; for reading only */
    int64_t offset;
    int64_t strides[VXM_MAX_AXES];
    const int64_t *page_offsets; /* may be NULL */
    int64_t page_strides[VXM_MAX_AXES];
} vxm_raw_layout;

/* The image in C order from the start of the file. */
vxm_raw_layout vxm_raw_dense(const vxm_image_info *info);
/* The same with the axes in the order of `letters`, slowest first. */
vxm_raw_layout vxm_raw_ordered(const vxm_image_info *info, const char *letters);

vxm_status vxm_raw_read(const vxm_file *file, const vxm_raw_layout *layout, const vxm_box *box,
                        void *data, const int64_t *strides, const vxm_threads *threads,
                        vxm_error *error);
vxm_status vxm_raw_write(const vxm_file *file, const vxm_raw_layout *layout, const vxm_box *box,
                         const void *data, const int64_t *strides, const vxm_threads *threads,
                         vxm_error *error);

#endif
