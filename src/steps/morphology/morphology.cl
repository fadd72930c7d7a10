#include "kernel/gpu.h"
#include "steps/morphology/morphology_shared.h"

/* Keys of up to 2 bytes go in pairs, of two rows that lie a strip
 * apart, so that no alignment matters. */
#define IS_PAIRED(item) ((item) <= 2)

INLINE key load_word(GLOBAL const char *from, const int item)
{
    return item == 1   ? *(GLOBAL const uint8_t *)from
           : item == 2 ? *(GLOBAL const uint16_t *)from
                       : *(GLOBAL const key *)from;
}

INLINE void store_word(GLOBAL char *to, key word, const int item)
{
    if (item == 1)
        *(GLOBAL uint8_t *)to = (uint8_t)word;
    else if (item == 2)
        *(GLOBAL uint16_t *)to = (uint16_t)word;
    else
        *(GLOBAL key *)to = word;
}

INLINE key load_key(GLOBAL const char *from, const vxm_key_code code, const int item)
{
    const key bits = load_word(from, item);
    return IS_PAIRED(item) ? bits ^ (key)code.flip : VXM_KEY_OF_BITS(key, code, bits);
}

/* The nearest voxel stands for one outside, since the window has that too. */
INLINE int64_t held_offset(const vxm_erosion_arguments *a, const int w, int position)
{
    return (uint32_t)min(max(position, 0), a->held[w] - 1) * a->in.stride[VXM_Z + w];
}

/* A thread takes as many outputs along the axis as the window is wide. Each is the lower of a
 * suffix of their own keys and a prefix of the next ones. */
INLINE void erode_lines(GLOBAL const char *RESTRICT in, GLOBAL char *RESTRICT out,
                        const vxm_erosion_arguments *a, const int item)
{
    uint32_t index[VXM_AXES];
    if (!unflatten(GRID_THREAD, a->count, index))
        return;
    int width = 1, count = 0, first = 0, last = 0;
    int64_t from_step = 0, to_step = 0;
    EACH(w, 3) {
        if (a->axis == VXM_Z + w) {
            const int output = (int)index[VXM_Z + w] * a->erosion.gpu_herk[w];
            width = a->erosion.gpu_herk[w];
            count = min(width, a->outputs[w] - output);
            first = a->first[w] + output - width / 2;
            last = a->held[w] - 1;
            from_step = a->in.stride[VXM_Z + w];
            to_step = a->out.stride[VXM_Z + w];
            out += output * to_step;
            index[VXM_Z + w] = 0;
        }
    }
    in += offset_at(&a->in, index);
    out += offset_at(&a->out, index);
    key lowest = KEY_NAN;
    UNROLL_BY_4
    for (int i = width - 1; i >= 0; i--) {
        const int place = min(max(first + i, 0), last);
        lowest = min(lowest, load_key(in + place * from_step, a->in_code, item));
        if (i < count)
            store_word(out + i * to_step, lowest, item);
    }
    lowest = KEY_NAN;
    UNROLL_BY_4
    for (int i = 1; i < count; i++) {
        const int place = min(first + width - 1 + i, last);
        lowest = min(lowest, load_key(in + place * from_step, a->in_code, item));
        store_word(out + i * to_step, min(lowest, load_word(out + i * to_step, item)), item);
    }
}

/* ---- Strips ---- */

enum { ROWS = VXM_STRIP_ROWS };

typedef struct __attribute__((aligned(16))) four_keys {
    key of[4];
} four_keys;

/* One column of a piece, and the lowest keys within `height` rows of each row of the strip. */
typedef struct strip {
    GLOBAL const char *column;
    int64_t mirror; /* from one plane of the piece to the other */
    int top, height;
    key lowest[ROWS];
} strip;

INLINE key lower(key one, key other, const int item)
{
    return IS_PAIRED(item)
               ? BITS_OF_PAIR(PAIR_MIN(PAIR_OF((uint32_t)one), PAIR_OF((uint32_t)other)))
               : min(one, other);
}

INLINE key keys_of_plane(const vxm_erosion_arguments *a, GLOBAL const char *column, int y,
                         const int item)
{
    if (!IS_PAIRED(item))
        return load_key(column + held_offset(a, 1, y), a->in_code, item);
    const key one = load_word(column + held_offset(a, 1, y), item),
              other = load_word(column + held_offset(a, 1, y + ROWS), item);
    return (one + (other << 16)) ^ (key)a->in_code.flip * 0x10001U;
}

/* `row` counts from the strip's first. */
INLINE key keys_at(const vxm_erosion_arguments *a, const strip *own, int row, const int item,
                   const bool is_deep)
{
    const key keys = keys_of_plane(a, own->column, own->top + row, item);
    return is_deep ? lower(keys, keys_of_plane(a, own->column + own->mirror, own->top + row, item),
                           item)
                   : keys;
}

/* Windows at least as tall as the strip have rows in common, and a suffix and a prefix besides. */
INLINE void start_strip(const vxm_erosion_arguments *a, strip *own, int height, const int item,
                        const bool is_deep)
{
    own->height = 2 * height >= ROWS - 1 ? height : 0;
    EACH(i, ROWS)
        own->lowest[i] = keys_at(a, own, i - own->height, item, is_deep);
    if (!own->height)
        return;
    key common = own->lowest[ROWS - 1];
    UNROLL_BY_4
    for (int row = ROWS - height; row <= height; row++)
        common = lower(common, keys_at(a, own, row, item, is_deep), item);
    own->lowest[ROWS - 1] = common;
    EACH(i, ROWS - 1)
        own->lowest[ROWS - 2 - i] =
            lower(own->lowest[ROWS - 2 - i], own->lowest[ROWS - 1 - i], item);
    EACH(i, ROWS - 1) {
        common = lower(common, keys_at(a, own, height + 1 + i, item, is_deep), item);
        own->lowest[i + 1] = lower(own->lowest[i + 1], common, item);
    }
}

/* A row more on each side takes the neighbours in the strip, and only two reads. */
INLINE void heighten(const vxm_erosion_arguments *a, strip *own, int height, const int item,
                     const bool is_deep)
{
    NO_UNROLL
    while (own->height < height) {
        own->height++;
        const key above = keys_at(a, own, -own->height, item, is_deep),
                  below = keys_at(a, own, ROWS - 1 + own->height, item, is_deep);
        EACH(i, ROWS - 1)
            own->lowest[i] = lower(own->lowest[i], own->lowest[i + 1], item);
        own->lowest[ROWS - 1] = lower(own->lowest[ROWS - 1], below, item);
        EACH(i, ROWS - 1)
            own->lowest[ROWS - 1 - i] =
                lower(own->lowest[ROWS - 1 - i], own->lowest[ROWS - 2 - i], item);
        own->lowest[0] = lower(own->lowest[0], above, item);
    }
}

/* What wraps round the block's ends spoils only its margins. */
INLINE void take_columns(IN_SHARED four_keys *exchanged, key *keys, int near, int far,
                         const int item)
{
    BARRIER();
    EACH(q, ROWS / 4) {
        const four_keys own = {{keys[4 * q], keys[4 * q + 1], keys[4 * q + 2], keys[4 * q + 3]}};
        exchanged[q * VXM_BLOCK_THREADS + THREAD] = own;
    }
    BARRIER();
    EACH(q, ROWS / 4) {
        IN_SHARED const four_keys *row = exchanged + q * VXM_BLOCK_THREADS;
        const four_keys one = row[(THREAD + near) & (VXM_BLOCK_THREADS - 1)],
                        other = row[(THREAD + far) & (VXM_BLOCK_THREADS - 1)];
        EACH(i, 4)
            keys[4 * q + i] = lower(lower(keys[4 * q + i], one.of[i], item), other.of[i], item);
    }
}

INLINE key key_of_row(const key *keys, const int row, const int item)
{
    return IS_PAIRED(item) ? keys[row % ROWS] >> (row / ROWS * 16) & 0xffffU : keys[row % ROWS];
}

INLINE void store_strip(VXM_BUFFERS, const vxm_erosion_arguments *a, const uint32_t *index,
                        key *keys, const int item)
{
    const vxm_key_code code = a->erosion.code;
    const int rows = a->outputs[1] - (int)index[VXM_Y];
    const key largest = (key)a->erosion.largest_difference;
    if (largest) {
        operand0 += offset_at(&a->subtracted, index);
        EACH(i, IS_PAIRED(item) ? 2 * ROWS : ROWS) {
            const key other = i < rows ? load_key(operand0, code, item) : 0;
            keys[i % ROWS] -= other << (i / ROWS * 16);
            operand0 += a->subtracted.stride[VXM_Y];
        }
        EACH(i, ROWS)
            keys[i] = lower(keys[i], IS_PAIRED(item) ? largest * 0x10001U : largest, item);
    } else if (code.negative_flip && !IS_PAIRED(item)) {
        operand1 += offset_at(&a->middle, index);
        EACH(i, ROWS) {
            const key own = i < rows ? load_word(operand1, item) : 0;
            keys[i] = VXM_IS_NAN_BITS(key, code, own) ? own : VXM_BITS_OF_KEY(key, code, keys[i]);
            operand1 += a->middle.stride[VXM_Y];
        }
    } else {
        EACH(i, ROWS)
            keys[i] ^= (key)code.flip * (IS_PAIRED(item) ? 0x10001U : 1);
    }
    out += offset_at(&a->out, index);
    EACH(i, IS_PAIRED(item) ? 2 * ROWS : ROWS) {
        if (i < rows)
            store_word(out, key_of_row(keys, i, item), item);
        out += a->out.stride[VXM_Y];
    }
}

/* A block takes neighbouring strips of one frame. */
INLINE void erode_strips(VXM_BUFFERS, const vxm_erosion_arguments *a,
                         IN_SHARED four_keys *exchanged, const int item, const bool is_deep)
{
    uint32_t index[VXM_AXES];
    unflatten(BLOCK, a->count, index);
    const int column = THREAD - a->margin, x = (int)index[VXM_X] * a->columns + column,
              y = (int)index[VXM_Y] * (IS_PAIRED(item) ? 2 * ROWS : ROWS), z = (int)index[VXM_Z];
    index[VXM_Z] = index[VXM_Y] = index[VXM_X] = 0;
    GLOBAL const char *volume = in + offset_at(&a->in, index);
    strip own = {volume, 0, a->first[1] + y, 0, {0}};
    key piece[ROWS], all[ROWS];
    EACH(i, ROWS)
        piece[i] = all[i] = KEY_NAN;
    for (int n = 0; n < a->erosion.turn_count; n++) {
        const vxm_erosion_turn turn = ((GLOBAL const vxm_erosion_turn *)(table + a->turns))[n];
        if (turn.first_height >= 0) {
            const int64_t plane = held_offset(a, 0, a->first[0] + z - turn.z);
            own.column = volume + plane + held_offset(a, 2, a->first[2] + x + turn.x);
            own.mirror = held_offset(a, 0, a->first[0] + z + turn.z) - plane;
            start_strip(a, &own, turn.first_height, item, is_deep);
            heighten(a, &own, turn.first_height, item, is_deep);
            EACH(i, ROWS) {
                all[i] = is_deep ? lower(all[i], piece[i], item) : KEY_NAN;
                piece[i] = own.lowest[i];
            }
        }
        take_columns(exchanged, piece, turn.near, turn.far, item);
        if (own.height < turn.height) {
            heighten(a, &own, turn.height, item, is_deep);
            EACH(i, ROWS)
                piece[i] = lower(piece[i], own.lowest[i], item);
        }
    }
    if (column < 0 || column >= a->columns || x >= a->outputs[2])
        return;
    EACH(i, ROWS)
        piece[i] = is_deep ? lower(all[i], piece[i], item) : piece[i];
    index[VXM_Z] = (uint32_t)z;
    index[VXM_Y] = (uint32_t)y;
    index[VXM_X] = (uint32_t)x;
    store_strip(in, out, table, scratch, operand0, operand1, a, index, piece, item);
}

/* A flat window is a single piece of one plane, which spares registers and reads. */
#define STRIP_KERNEL(name, item, is_deep)                                                        \
    KERNEL(name, VXM_BLOCK_THREADS, const vxm_erosion_arguments a)                               \
    {                                                                                            \
        SHARED four_keys exchanged[ROWS / 4 * VXM_BLOCK_THREADS];                                \
        erode_strips(in, out, table, scratch, operand0, operand1, &a, exchanged, item, is_deep); \
    }
#define KERNELS_OF(item)                                                         \
    STRIP_KERNEL(erode_flat_##item, item, false)                                 \
    STRIP_KERNEL(erode_deep_##item, item, true)                                  \
    KERNEL(erode_lines_##item, VXM_BLOCK_THREADS, const vxm_erosion_arguments a) \
    {                                                                            \
        erode_lines(in, out, &a, item);                                          \
    }

#if VXM_BITS == 32
KERNELS_OF(1)
KERNELS_OF(2)
KERNELS_OF(4)
#else
KERNELS_OF(8)
#endif
