/* What CPU kernels share: converting rows of voxels, and handing on results. A kernel works on a
 * stretch of a row at a time, short enough to stay in the first-level cache. */
#ifndef VXM_KERNEL_ROWS_H
#define VXM_KERNEL_ROWS_H

#include <stdatomic.h>

#include "kernel/simd.h"

enum { STRETCH = 1024, EMITTER_LOCKS = 32 };

#define EACH(i, count) for (int64_t i = 0; (i) < (count); (i)++)

#define load_reals VXM_SIMD(vxm_load_reals)
#define load_keys VXM_SIMD(vxm_load_keys)
#define store_reals VXM_SIMD(vxm_store_reals)
#define apply_op VXM_SIMD(vxm_apply_op)
#define emit_row VXM_SIMD(vxm_emit_row)

/* `step` is in bytes. */
void load_reals(real *restrict values, const char *restrict from, int type, int64_t step,
                int64_t count);
/* See KEY_OF_VOXEL. */
void load_keys(key *restrict keys, const char *restrict from, int type, int64_t step, int64_t count,
               key flip, real zero);
void store_reals(char *restrict to, int type, const real *restrict values, int64_t count);
/* With `operands` NULL, the operand is the instruction's own. */
void apply_op(const vxm_op *op, real *restrict values, const real *restrict operands,
              int64_t count);

/* One is shared by all the tasks of a kernel. */
typedef struct emitter {
    vxm_epilogue epilogue;
    const vxm_op *program;
    /* Tasks for different frames meet in the same rows of a projection. */
    struct {
        _Alignas(64) atomic_bool held;
    } locks[EMITTER_LOCKS];
} emitter;

/* Hands on a stretch of row `y` as the epilogue says, and spoils `values`. */
void emit_row(emitter *output, char *to, int64_t y, real *values, int64_t count);

#endif
