/* Scratch space for writers that cannot take boxes in any order. */
#ifndef VXM_IO_LAYOUT_SPILL_H
#define VXM_IO_LAYOUT_SPILL_H

#include "io/layout/writer.h"
#include "io/storage/editing.h"

/* A writer and a reader of one scratch file. */
typedef struct vxm_spill {
    vxm_reader reader;
    vxm_writer writer;
    const struct vxm_spill_kind *kind;
    atomic_int users;
    vxm_file file;
} vxm_spill;

/* How the voxels lie in the file. */
typedef struct vxm_spill_kind {
    vxm_status (*move)(vxm_spill *spill, bool writes, const vxm_box *box, void *data,
                       const int64_t *strides, const vxm_threads *threads, vxm_error *error);
    /* Gives the empty file its size. */
    vxm_status (*make_room)(vxm_spill *spill, vxm_error *error);
    void (*rest)(vxm_spill *spill); /* frees what `move` has kept; may be NULL */
    int64_t thread_bytes;
} vxm_spill_kind;

/* An empty, nameless file, whose errors name --scratch. */
vxm_status vxm_open_scratch_file(const char *folder, vxm_file *file, vxm_error *error);
/* A nameless file in `folder` that holds one image uncompressed. The reader gives back what the
 * writer was given, with no commit; the file is gone once both are closed. */
vxm_status vxm_spill_open(const char *folder, const vxm_image_info *info, vxm_writer **writer,
                          vxm_reader **reader, vxm_error *error);
/* The same for any kind. `bytes` is the size of its struct, which starts with a vxm_spill. */
vxm_status vxm_spill_open_as(const vxm_spill_kind *kind, size_t bytes, const char *folder,
                             const vxm_image_info *info, vxm_writer **writer, vxm_reader **reader,
                             vxm_error *error);

#endif
