/* Transforms of the volumes of spectra_shared.h, in place, on the CPU and on a GPU. */
#ifndef VXM_STEPS_FFT_SPECTRA_H
#define VXM_STEPS_FFT_SPECTRA_H

#include "graph/operator.h"
#include "steps/fft/fft.h"
#include "steps/fft/spectra_shared.h"

/* `axis` is VXM_OF_PLANES or a later one, and is left alone if its length is 1. `plan` is an offset
 * in the node's table. From `spare` on, the scratch memory has vxm_transform_bytes. */
vxm_status vxm_transform(const vxm_call *call, const vxm_spectra *spectra, int axis, bool inverts,
                         int64_t plan, int64_t spare, vxm_error *error);
/* For up to `points` numbers in lines of up to that length, with that many CPU threads, or 0. */
int64_t vxm_transform_bytes(int64_t length, int64_t points, int thread_count);

/* Returns where `bytes` more start in scratch memory or a table that so far ends at `*end`. */
static inline int64_t vxm_take_bytes(int64_t *end, int64_t bytes)
{
    const int64_t start = *end;
    *end = vxm_size_add(start, vxm_round_up(bytes, 256));
    return start;
}

typedef vxm_status vxm_lines_fn(const vxm_call *call, const vxm_lines *lines, vxm_error *error);
VXM_SIMD_VERSIONS(vxm_lines_fn, vxm_transform_lines); /* only the 32-bit ones exist */

#endif
