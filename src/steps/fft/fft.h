/* Planning transforms and launching the kernels that use them. fft_simd.h and fft_gpu.h have the
 * transforms themselves, which give the same bits wherever multiply-add is fused. */
#ifndef VXM_STEPS_FFT_H
#define VXM_STEPS_FFT_H

#include "graph/operator.h"
#include "steps/fft/fft_shared.h"

/* The lines that a CPU thread transforms at once, with the widest vectors. */
enum { VXM_FFT_MAX_LANES = 16 };

/* The shortest length that can be transformed, of at least `least`. */
int64_t vxm_fft_length(int64_t least);
/* The size of the plan for such a length; a multiple of 16. */
int64_t vxm_fft_bytes(int64_t length);
void vxm_fft_plan(vxm_fft *fft, int64_t length);
/* Roughly, for each element of a line. */
double vxm_fft_operations(int64_t length);

/* The scratch memory that a GPU needs for transforming up to that many lines. */
int64_t vxm_fft_spill_bytes(int64_t length, int64_t line_count);
/* Launches a kernel that opens its lines with fft_open_lines, as often as it takes to cover them.
 * `batch` lies within the launch's arguments, and has its `fft` and `spill` set. */
vxm_status vxm_fft_launch(const vxm_site *site, vxm_launch *launch, vxm_fft_batch *batch,
                          int64_t length, int64_t line_count, vxm_error *error);

#endif
