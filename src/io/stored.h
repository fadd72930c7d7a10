/* Voxels as files hold them, which may not be one of our types. */
#ifndef VXM_IO_STORED_H
#define VXM_IO_STORED_H

#include "base/image.h"

#define VXM_BIG_ENDIAN (__BYTE_ORDER__ == __ORDER_BIG_ENDIAN__)

typedef struct vxm_stored {
    char kind; /* NumPy's: u, i, f, b for truth values, or c for complex numbers */
    int bytes;
    bool swapped;
    double slope, intercept; /* applied on reading unless the slope is 0 */
} vxm_stored;

vxm_stored vxm_stored_of(vxm_type type);
/* Reads NumPy's names, such as "<u2" and "uint16", and "uint16be" and "uint16le". */
bool vxm_parse_dtype(const char *text, vxm_stored *stored);
/* Such as "<u2". */
vxm_words vxm_dtype_words(vxm_type type);

/* The type that they are read as: uint8 for truth values, float32 for float16, and float64 for
 * 64-bit integers and for scaled values. `name` is the file's. */
vxm_status vxm_stored_type(const vxm_stored *stored, const char *name, vxm_type *type,
                           vxm_error *error);
/* Whether reading takes more than a swap of bytes. */
bool vxm_stored_converts(const vxm_stored *stored);
/* Copies voxels, in the machine's byte order by now, into that type. An integer that it cannot
 * hold exactly is an error. */
vxm_status vxm_unpack(const vxm_stored *stored, const char *name, int ndim, const int64_t *count,
                      void *to, const int64_t *to_strides, const void *from,
                      const int64_t *from_strides, vxm_error *error);

#endif
