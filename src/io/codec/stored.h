/* Voxels as files hold them, which may not be one of our types. */
#ifndef VXM_IO_CODEC_STORED_H
#define VXM_IO_CODEC_STORED_H

#include "base/image.h"

#define VXM_BIG_ENDIAN (__BYTE_ORDER__ == __ORDER_BIG_ENDIAN__)

typedef struct vxm_stored {
    char kind; /* NumPy's: u, i, f, b for truth values, or c for complex numbers */
    int bytes;
    bool swapped;
    /* Unless the slope is 0, a number n is read as (n + offset) * slope + intercept, or as NaN if
     * it is one of the blanks. */
    double slope, intercept, offset;
    int blank_count;
    double blanks[2];
} vxm_stored;

/* Mixed into the fingerprint of a reader that applies such a scale from an array's attributes.
 * Release 0.1.0 read the numbers as stored, so its unfinished outputs must not be resumed. */
#define VXM_UNPACKED_MARK 0x7363616c65U

/* Sets the slope and intercept, unless they would change nothing. Fails if they are unusable. */
vxm_status vxm_stored_scale(vxm_stored *stored, double slope, double intercept, const char *name,
                            vxm_error *error);
/* Adds a number that stands for no value, if there is room. It may be given with the other sign, as
 * netCDF gives it for integers that are marked `_Unsigned`. */
void vxm_stored_add_blank(vxm_stored *stored, double number);
/* What a number is read as, if there is a slope. */
double vxm_stored_value(const vxm_stored *stored, double number);

vxm_stored vxm_stored_of(vxm_type type);
/* Reads NumPy's names, such as "<u2" and "uint16", and "uint16be" and "uint16le". */
bool vxm_parse_dtype(const char *text, vxm_stored *stored);
/* Such as "<u2". */
vxm_string vxm_dtype_string(vxm_type type);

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

/* An unsigned number of `size` bytes. Huge ones are lowered so that sums of them cannot overflow.
 */
int64_t vxm_load_unsigned(const unsigned char *bytes, int size, bool big_endian);
float vxm_widen_half(uint16_t half);
/* Reverses the bytes of each item in place. */
void vxm_swap_bytes(void *data, int64_t bytes, int64_t item);
/* Inverts the top bit of each of `count` integers, which are in the machine's byte order. So FITS
 * keeps unsigned integers as signed ones. */
void vxm_flip_signs(void *data, int64_t count, int64_t item);

#endif
