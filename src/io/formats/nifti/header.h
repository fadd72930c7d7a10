/* NIfTI's two headers. nifti_clib gives their layout and their mathematics; its reading and writing
 * is not used, since that takes whole volumes and prints its complaints. */
#ifndef VXM_IO_FORMATS_NIFTI_HEADER_H
#define VXM_IO_FORMATS_NIFTI_HEADER_H

#include <nifti2_io.h>

#include "io/layout/direct.h"

/* From dim[1] on. */
#define VXM_NIFTI_AXES "xyztcp"

/* Copies what the two headers have in common and we use, in either direction. */
#define VXM_COPY_NIFTI_HEADER(to, from)                \
    do {                                               \
        for (int i = 0; i < 8; i++) {                  \
            (to).dim[i] = (from).dim[i];               \
            (to).pixdim[i] = (from).pixdim[i];         \
            (to).srow_x[i % 4] = (from).srow_x[i % 4]; \
            (to).srow_y[i % 4] = (from).srow_y[i % 4]; \
            (to).srow_z[i % 4] = (from).srow_z[i % 4]; \
        }                                              \
        (to).datatype = (from).datatype;               \
        (to).intent_code = (from).intent_code;         \
        (to).bitpix = (from).bitpix;                   \
        (to).scl_slope = (from).scl_slope;             \
        (to).scl_inter = (from).scl_inter;             \
        (to).toffset = (from).toffset;                 \
        (to).xyzt_units = (from).xyzt_units;           \
        (to).qform_code = (from).qform_code;           \
        (to).sform_code = (from).sform_code;           \
        (to).quatern_b = (from).quatern_b;             \
        (to).quatern_c = (from).quatern_c;             \
        (to).quatern_d = (from).quatern_d;             \
        (to).qoffset_x = (from).qoffset_x;             \
        (to).qoffset_y = (from).qoffset_y;             \
        (to).qoffset_z = (from).qoffset_z;             \
    } while (0)

typedef struct vxm_nifti_word {
    int code;
    const char *name;
} vxm_nifti_word;

/* Each ends with a NULL name. */
extern const vxm_nifti_word vxm_nifti_types[], vxm_nifti_units[];

vxm_open_fn vxm_nifti_open;
/* Compresses the temporary file into the file, on several threads, as one gzip stream. */
vxm_status vxm_gzip_file(const vxm_file *temporary_file, int64_t bytes, const vxm_file *file,
                         int level, const vxm_threads *threads, vxm_error *error);

#endif
