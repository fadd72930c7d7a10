#include "kernel/gpu.h"
#include "steps/morphology/morphology_shared.h"

/* Runs the statements with `word` as the unsigned type of that many bytes. */
#if VXM_BITS == 32
#define WITH_WORD(item, body)        \
    switch (item) {                  \
        CASE_WORD(1, uint8_t, body)  \
        CASE_WORD(2, uint16_t, body) \
        CASE_WORD(4, uint32_t, body) \
    }
#else
#define WITH_WORD(item, body)        \
    switch (8) {                     \
        CASE_WORD(8, uint64_t, body) \
    }
#endif
#define CASE_WORD(item, type, body) \
    case item: {                    \
        typedef type word;          \
        body;                       \
    } break;

INLINE uint32_t key_index(const vxm_erosion_arguments *a, const uint32_t *index)
{
    uint32_t at = 0;
    EACH(i, VXM_AXES)
        at += (uint32_t)a->key_stride[i] * index[i];
    return at;
}

/* A warp takes a run of one row of keys. */
KERNEL(make_keys, VXM_BLOCK_THREADS, const vxm_erosion_arguments a)
{
    uint32_t index[VXM_AXES];
    if (!unflatten(GRID_WARP, a.count, index))
        return;
    const int first = (int)index[VXM_X] * (VXM_WARP * VXM_BATCH) + THREAD % VXM_WARP;
    index[VXM_X] = 0;
    const uint32_t row = key_index(&a, index);
    index[VXM_Z] -= a.before[0];
    index[VXM_Y] -= a.before[1];
    const bool is_held = index[VXM_Z] < (uint32_t)a.held[0] && index[VXM_Y] < (uint32_t)a.held[1];
    GLOBAL const char *from = in + (is_held ? offset_at(&a.in, index) : 0);
    const vxm_key_code code = a.erosion.code;
    WITH_WORD(
        a.erosion.item, EACH(i, VXM_BATCH) {
            const int x = first + i * VXM_WARP;
            word made = (word)code.highest;
            if (is_held && (uint32_t)(x - a.before[2]) < (uint32_t)a.held[2]) {
                const word bits = ((GLOBAL const word *)from)[x - a.before[2]];
                made = VXM_KEY_OF_BITS(word, code, bits);
            }
            if (x < a.length)
                ((GLOBAL word *)(scratch + a.from))[row + x] = made;
        })
}

/* A thread takes as many outputs along the axis as the window is wide. Each is the lower of a
 * suffix of their own keys and a prefix of the next ones. */
KERNEL(erode_lines, VXM_BLOCK_THREADS, const vxm_erosion_arguments a)
{
    uint32_t index[VXM_AXES];
    if (!unflatten(GRID_THREAD, a.count, index))
        return;
    int width = 1, count = 0;
    uint32_t step = 0;
    EACH(w, 3) {
        if (a.axis == VXM_Z + w) {
            width = a.erosion.herk[w];
            step = (uint32_t)a.key_stride[VXM_Z + w];
            index[VXM_Z + w] *= width;
            count = min(width, a.length - (int)index[VXM_Z + w]);
        }
    }
    const uint32_t first = key_index(&a, index);
    WITH_WORD(
        a.erosion.item,
        GLOBAL const word *RESTRICT from = (GLOBAL const word *)(scratch + a.from) + first;
        GLOBAL word *RESTRICT to = (GLOBAL word *)(scratch + a.to) + first; key lowest = KEY_NAN;
        UNROLL_BY_4 for (int i = width - 1; i >= 0; i--) {
            lowest = min(lowest, (key)from[i * step]);
            if (i < count)
                to[i * step] = (word)lowest;
        } lowest = KEY_NAN;
        UNROLL_BY_4 for (int i = 1; i < count; i++) {
            lowest = min(lowest, (key)from[(width - 1 + i) * step]);
            to[i * step] = (word)min(lowest, (key)to[i * step]);
        })
}

/* A block takes a stretch of one output row, and its threads interleave. */
KERNEL(erode_rows, VXM_BLOCK_THREADS, const vxm_erosion_arguments a)
{
    SHARED key exchanged[VXM_BLOCK_THREADS * VXM_ROW_KEYS];
    uint32_t index[VXM_AXES];
    unflatten(BLOCK, a.count, index);
    index[VXM_X] *= a.outputs;
    const int outputs = min(a.outputs, a.length - (int)index[VXM_X]);
    const uint32_t first = key_index(&a, index) + THREAD;
    GLOBAL const vxm_window_row *rows = (GLOBAL const vxm_window_row *)(table + a.rows);
    const int widest = rows[0].radius;
    key lowest[VXM_ROW_KEYS];
    EACH(i, VXM_ROW_KEYS)
        lowest[i] = KEY_NAN;
    for (int r = 0; r < a.erosion.row_count; r++) {
        const vxm_window_row row = rows[r];
        const uint32_t at = first + row.z * (uint32_t)a.key_stride[VXM_Z] +
                            row.y * (uint32_t)a.key_stride[VXM_Y] + widest - row.radius;
        int held = outputs + 2 * row.radius - THREAD;
        WITH_WORD(a.erosion.item,
                  GLOBAL const word *from = (GLOBAL const word *)(scratch + a.from) + at;
                  EACH(i, VXM_ROW_KEYS) if (i * VXM_BLOCK_THREADS < held) lowest[i] =
                      min(lowest[i], (key)from[i * VXM_BLOCK_THREADS]))
        const int next = r + 1 < a.erosion.row_count ? rows[r + 1].radius : 0;
        for (int done = 0, all = 2 * (row.radius - next); done < all;) {
            const int shift = vxm_next_shift(done, all - done);
            EACH(i, VXM_ROW_KEYS)
                if (i * VXM_BLOCK_THREADS < held)
                    exchanged[i * VXM_BLOCK_THREADS + THREAD] = lowest[i];
            BARRIER();
            held -= 2 * shift;
            EACH(i, VXM_ROW_KEYS) {
                const int x = i * VXM_BLOCK_THREADS + THREAD;
                if (i * VXM_BLOCK_THREADS < held)
                    lowest[i] = min(lowest[i], min(exchanged[x + shift], exchanged[x + 2 * shift]));
            }
            BARRIER();
            done += 2 * shift;
        }
    }
    GLOBAL char *to = out + offset_at(&a.out, index);
    EACH(w, 3)
        index[VXM_Z + w] += a.erosion.radius[w] - a.before[w];
    GLOBAL const char *middle = in + offset_at(&a.in, index);
    const vxm_key_code code = a.erosion.code;
    WITH_WORD(
        a.erosion.item, EACH(i, VXM_ROW_KEYS) {
            const int x = i * VXM_BLOCK_THREADS + THREAD;
            if (x < outputs) {
                const word own = code.negative_flip ? ((GLOBAL const word *)middle)[x] : (word)0;
                ((GLOBAL word *)to)[x] = VXM_IS_NAN_BITS(word, code, own)
                                             ? own
                                             : VXM_BITS_OF_KEY(word, code, (word)lowest[i]);
            }
        })
}
