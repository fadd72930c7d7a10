/* libtiff handles that share one open file, and keep their complaints instead of printing them. */
#ifndef VXM_IO_FORMATS_TIFF_HANDLE_H
#define VXM_IO_FORMATS_TIFF_HANDLE_H

#include <tiffio.h>

#include "io/storage/file.h"

enum { VXM_TIFF_TAG_LSM = 34412 };

/* Start from {0}. It must not move while it is open. */
typedef struct vxm_tiff_handle {
    TIFF *tiff;
    const vxm_file *file; /* NULL for one that writes to `bytes` */
    bool big;             /* BigTIFF */
    bool is_lsm;
    int64_t position;
    /* All that was written or, when reading, the part of the file from `bytes_at` on. */
    char *bytes;
    int64_t bytes_at, length, capacity;
    bool hit_end; /* libtiff asked for something beyond the end of the file */
    int system_error;
    vxm_string complaint; /* libtiff's first since the caller emptied it */
} vxm_tiff_handle;

/* Leaves the handle at the first directory. The caller closes it, also after a failure. */
vxm_status vxm_tiff_handle_read(vxm_tiff_handle *handle, const vxm_file *file, vxm_error *error);
/* Turns to the directory at that offset. */
bool vxm_tiff_go_to(vxm_tiff_handle *handle, int64_t directory);
bool vxm_tiff_handle_write_to_memory(vxm_tiff_handle *handle);
void vxm_tiff_handle_close(vxm_tiff_handle *handle);

/* Sets the message for a failure of libtiff on a page, counted from 0. */
void vxm_tiff_set_message(vxm_tiff_handle *handle, int64_t page, vxm_error *error);
#define VXM_FAIL_TIFF(error, handle, page) (vxm_tiff_set_message(handle, page, error), VXM_ERROR_IO)

#endif
