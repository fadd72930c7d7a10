#ifndef VXM_STEPS_PAGANIN_H
#define VXM_STEPS_PAGANIN_H

#include "steps/fft/fft.h"
#include "steps/paganin/paganin_shared.h"

/* The scratch memory of the CPU: the spectra of some frames, and then a line for each thread. Its
 * sizes suit the widest vectors. */
typedef struct vxm_paganin_scratch {
    int64_t frames, frame_bytes, line_bytes;
} vxm_paganin_scratch;

vxm_paganin_scratch vxm_paganin_lay_out_scratch(const vxm_paganin *filter, const int64_t *in,
                                                int thread_count);

extern const vxm_operator vxm_paganin_filtering;

VXM_SIMD_VERSIONS(vxm_kernel, vxm_paganin_on_cpu); /* only the 32-bit ones exist */

#endif
