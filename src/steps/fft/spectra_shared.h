/* Volumes of complex numbers in a kernel's scratch memory, which vxm_transform takes along an axis.
 */
#ifndef VXM_STEPS_FFT_SPECTRA_SHARED_H
#define VXM_STEPS_FFT_SPECTRA_SHARED_H

#include "steps/fft/fft_shared.h"

enum { VXM_OF_VOLUMES, VXM_OF_PLANES, VXM_OF_ROWS, VXM_OF_COLUMNS };

/* Rows have a multiple of VXM_FFT_MULTIPLE columns, which lie side by side. */
typedef struct vxm_spectra {
    int64_t offset;    /* in bytes */
    int64_t stride[3]; /* in complex numbers */
    int32_t count[4];
} vxm_spectra;

/* The lines of one transform: each has an index along the three other axes, the last fastest. */
typedef struct vxm_lines {
    vxm_fft_batch batch;
    int64_t offset, step, stride[3];
    int32_t count[3], inverts;
} vxm_lines;

#endif
