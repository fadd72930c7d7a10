/* Formats whose voxels lie in one block after a header: what is left once that is read or made. */
#ifndef VXM_IO_LAYOUT_DIRECT_H
#define VXM_IO_LAYOUT_DIRECT_H

#include "io/codec/stored.h"
#include "io/layout/format.h"
#include "io/layout/raw.h"

typedef enum vxm_packing {
    VXM_C_ORDER,
    VXM_FORTRAN_ORDER, /* the first axis is the fastest */
    VXM_FOUR_BITS, /* C order, two voxels a byte with the low half first; rows start on a byte */
} vxm_packing;

typedef struct vxm_filter_block {
    const char *format;
    vxm_image_info info; /* but for the type */
    vxm_stored stored;
    int64_t offset;
    vxm_packing packing;
    bool flips_signs; /* see vxm_flip_signs */
    bool is_followed; /* by more bytes, which a gzipped file has before its checksum */
    /* If the frames along the first axis lie apart, where each starts after `offset`; else NULL.
     * vxm_direct_open takes it over. */
    int64_t *frame_offsets;
} vxm_filter_block;

/* Gives a description that was read from the file `name` its type and any missing names of axes,
 * and checks it. */
vxm_status vxm_settle_info(vxm_image_info *info, const vxm_stored *stored, const char *name,
                           vxm_error *error);

/* Reads a box of voxels of any stored kind. */
vxm_status vxm_direct_read(const vxm_file *file, const vxm_raw_layout *layout,
                           const vxm_stored *stored, const vxm_box *box, void *data,
                           const int64_t *strides, const vxm_threads *threads, vxm_error *error);
/* Takes over `file`, also on failure, and fails at once unless `status` is VXM_OK. */
vxm_status vxm_direct_open(vxm_status status, vxm_file *file, const vxm_filter_block *block,
                           vxm_opened_file *opened, vxm_error *error);

typedef struct vxm_direct_writer vxm_direct_writer;
typedef vxm_status vxm_finish_fn(vxm_direct_writer *writer, const vxm_threads *threads,
                                 vxm_error *error);

struct vxm_direct_writer {
    vxm_writer writer;
    const vxm_file_request *request;
    vxm_file file;
    vxm_file temporary_file; /* if the format has to encode the block, that is gathered here */
    vxm_raw_layout layout;
    vxm_finish_fn *finish; /* may be NULL */
};

/* Takes over `file` in the same way. The layout's offset is the length of `header`, which may be
 * NULL if the format sees to that part itself. */
vxm_status vxm_direct_create(vxm_status status, vxm_file *file, const vxm_direct_writer *plan,
                             const void *header, bool spooled, vxm_writer **writer,
                             vxm_error *error);

#endif
