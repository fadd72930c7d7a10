/* The interpreter of expr on a GPU. Every thread runs the same instruction on a batch of voxels, so
 * the dispatch is paid once a batch and never diverges. All array indices are constants, which
 * keeps the accumulator and the slots in registers. */
#include "kernel/gpu.h"
#include "steps/expr/functions.h"

enum { BATCH = VXM_EXPR_BATCH_BYTES * 8 / VXM_BITS };

#define COPY_BATCH(to, from) \
    EACH(i, BATCH)           \
    (to)[i] = (from)[i]

#define UNROLLED(code, result)                   \
    case code:                                   \
        EACH(i, BATCH) {                         \
            const real x = top[i], y = other[i]; \
            (void)y;                             \
            top[i] = (result);                   \
        }                                        \
        break;

/* A long function is compiled once, for the first voxel, and the batch is rotated past it. */
#define ROTATING(code, statement, result)          \
    case code:                                     \
        NO_UNROLL                                  \
        for (int turn = 0; turn < BATCH; turn++) { \
            const real x = top[0], y = other[0];   \
            (void)y;                               \
            EACH(i, BATCH - 1) {                   \
                top[i] = top[i + 1];               \
                other[i] = other[i + 1];           \
            }                                      \
            statement;                             \
            top[BATCH - 1] = (result);             \
        }                                          \
        break;
#define ROTATING_PLAIN(code, result) ROTATING(code, (void)0, result)
#define ROTATING_GUARDED(code, is_usual, step, usual, rare, result) \
    ROTATING(code, const step value = (is_usual) ? (usual) : (rare), result)

INLINE void load_image(real *values, GLOBAL const char *from, int type, int64_t step, int count)
{
    WITH_VOXEL_TYPE(
        type, EACH(i, BATCH) {
            values[i] = (real)(i < count ? VOXEL_AT(from) : (voxel)0);
            from += step;
        })
}

/* Threads lie as in the kernel `map`. The last operand comes in the place of the scratch buffer. */
KERNEL(expr, VXM_BLOCK_THREADS, const vxm_expr_arguments a)
{
    uint32_t index[VXM_AXES];
    if (!unflatten(GRID_WARP, a.count, index))
        return;
    index[VXM_X] = index[VXM_X] * (VXM_WARP * BATCH) + THREAD % VXM_WARP;
    const int count = (a.width - (int)index[VXM_X] + VXM_WARP - 1) / VXM_WARP;
    real top[BATCH], other[BATCH], slot0[BATCH], slot1[BATCH], slot2[BATCH], slot3[BATCH];
    EACH(i, BATCH)
        top[i] = other[i] = slot0[i] = slot1[i] = slot2[i] = slot3[i] = 0;
    uint32_t condition = 0;
    for (int n = 0; n < a.instruction_count; n++) {
        const vxm_expr_instruction now =
            ((GLOBAL const vxm_expr_instruction *)(table + a.instructions))[n];
        const int place = now.place;
        if (now.argument == VXM_EXPR_CONSTANT) {
            EACH(i, BATCH)
                other[i] = CONSTANT_OF(now);
        } else if (now.argument == VXM_EXPR_SOURCE) {
            /* Otherwise the offsets of all the sources are computed before the loop. */
            EACH(axis, VXM_AXES)
                KEEP_IN_LOOP(index[axis]);
            int64_t offset = 0, step = 0;
            int type = 0;
#define TAKE_SOURCE(s)                               \
    case s:                                          \
        offset = offset_at(&a.source[s], index);     \
        step = VXM_WARP * a.source[s].stride[VXM_X]; \
        type = a.type[(s) % VXM_EXPR_IMAGES];        \
        break;
            switch (place) {
                TAKE_SOURCE(0)
                TAKE_SOURCE(1)
                TAKE_SOURCE(2)
                TAKE_SOURCE(3)
                TAKE_SOURCE(4)
                TAKE_SOURCE(5)
                TAKE_SOURCE(6)
                TAKE_SOURCE(7)
            }
            if (place < VXM_EXPR_IMAGES) {
                GLOBAL const char *image = place == 0   ? in
                                           : place == 1 ? operand0
                                           : place == 2 ? operand1
                                                        : (GLOBAL const char *)scratch;
                load_image(other, image + offset, type, step, count);
            } else {
                const real first = (real)PICK((int32_t)offset, offset), apart = (real)(int32_t)step;
                EACH(i, BATCH)
                    other[i] = first + (real)i * apart;
            }
        } else if (now.argument == VXM_EXPR_SLOT) {
            EACH(i, BATCH)
                other[i] = place == 0   ? slot0[i]
                           : place == 1 ? slot1[i]
                           : place == 2 ? slot2[i]
                                        : slot3[i];
        }
        if (now.swapped) {
            EACH(i, BATCH) {
                const real second = top[i];
                top[i] = other[i];
                other[i] = second;
            }
        }
        switch (now.code) {
            EXPR_FUNCTIONS(UNROLLED, ROTATING_PLAIN, ROTATING_GUARDED)
            UNROLLED(VXM_EXPR_WHERE, condition >> i & 1 ? x : y)
        case VXM_EXPR_LOAD:
            COPY_BATCH(top, other);
            break;
        case VXM_EXPR_SAVE:
            EACH(i, BATCH) {
                slot0[i] = place == 0 ? top[i] : slot0[i];
                slot1[i] = place == 1 ? top[i] : slot1[i];
                slot2[i] = place == 2 ? top[i] : slot2[i];
                slot3[i] = place == 3 ? top[i] : slot3[i];
            }
            break;
        case VXM_EXPR_TEST:
            condition = 0;
            EACH(i, BATCH)
                condition |= (uint32_t)(top[i] != 0) << i;
            break;
        }
    }
    apply_epilogue(top, BATCH, table, &a.epilogue);
    GLOBAL char *to = out + offset_at(&a.out, index);
    const int64_t out_step = VXM_WARP * a.out.stride[VXM_X];
#if VXM_BITS == 32
    if (a.epilogue.extremum) {
        EACH(i, BATCH)
            if (i < count)
                ATOMIC_MAX((GLOBAL key *)(to + i * out_step),
                           key_of_real(top[i], extremum_flip(&a.epilogue)));
        return;
    }
#endif
    store_results(to, a.epilogue.type, out_step, count, top, BATCH);
}
