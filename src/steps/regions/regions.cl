/* The labels are in the buffer `in`, any image in `operand0`, and the state in `out`. */
#include "steps/regions/fixed_point.h"
#include "steps/regions/runs.h"

#define STATE(type) ((GLOBAL type *)(out + a->state))
#define EXTRA(type) ((GLOBAL const type *)(table + a->extra))
#if VXM_BITS == 32
#define ATOMIC_MAX_KEY ATOMIC_MAX
#else
#define ATOMIC_MAX_KEY ATOMIC_MAX64
#endif

#define RAISE(type, operation, address, value)    \
    do {                                          \
        if (LOAD_LATEST(type, address) < (value)) \
            operation(address, value);            \
    } while (0)

/* The carry makes the two words one number, in whatever order the additions come. */
INLINE void add_to(GLOBAL uint64_t *words, uint64_t low, uint64_t high, bool is_wide)
{
    const uint64_t before = ATOMIC_ADD64(words, low);
    high += before + low < before;
    if (is_wide && high)
        ATOMIC_ADD64(words + 1, high);
}

#if VXM_BITS == 32

/* ---- Which labels there are ---- */

ITEM_KERNEL(find_highest, vxm_region_arguments)
{
    const block own = block_of(a, in, item);
    uint32_t highest = 0;
    UNROLL
    for (int y = 0; y < ROWS; y++) {
        GLOBAL const uint32_t *line =
            (GLOBAL const uint32_t *)(own.labels +
                                      LOWER(y, own.rows - 1) * a->labels.stride[VXM_Y]);
        for (int x = 0; x < COLUMNS && own.columns == COLUMNS; x++)
            highest = HIGHER(highest, line[x]);
        for (int x = 0; x < own.columns && own.columns < COLUMNS; x++)
            highest = HIGHER(highest, line[x]);
    }
    RAISE(uint32_t, ATOMIC_MAX, STATE(uint32_t) + own.volume, highest);
}

/* The state's first word is the OR of all labels that have no key, which in the first round are
 * those too high for the bitmap. The bitmap follows, with a bit for each next digit of each key. */
INLINE void mark_digit(const vxm_region_arguments *a, GLOBAL char *out, GLOBAL const char *table,
                       const block *own, uint32_t label)
{
    const int64_t row = row_of(a, table, own, label);
    const int64_t digit =
        (int64_t)label >> (a->key_shift - a->digit_bits) & (((int64_t)1 << a->digit_bits) - 1);
    const int64_t bit = row < 0 ? 0 : 64 + (row << a->digit_bits | digit);
    const uint32_t marks = row < 0 ? label : 1U << bit % 32;
    if (marks & ~LOAD_LATEST(uint32_t, STATE(uint32_t) + bit / 32))
        ATOMIC_OR(STATE(uint32_t) + bit / 32, marks);
}

ITEM_KERNEL(mark_digits, vxm_region_arguments)
{
    const block own = block_of(a, in, item);
    slots all;
    all.used = 0;
    EACH_RUN(at, a, &own) {
        const uint32_t before = take_slot(&all, at.label);
        if (before && before != at.label)
            mark_digit(a, out, table, &own, before);
    }
    EACH_USED_SLOT(slot, all)
        mark_digit(a, out, table, &own, all.labels[slot]);
}

/* ---- Geometry ---- */

/* Of one label's voxels, counted from the block's first. */
typedef struct moments {
    uint32_t count, y, x, yy, xx, yx;
    int top, bottom, left, right;
} moments;

/* Adds the sum of (one + i)(other + j), from the sums of i, j and i j. */
INLINE void add_products(GLOBAL uint64_t *words, uint64_t count, uint64_t one, uint64_t other,
                         uint64_t i, uint64_t j, uint64_t ij)
{
    const uint64_t others = count * other + j, rest = other * i + ij, low = one * others + rest;
    add_to(words, low, HIGH_PRODUCT(one, others) + (low < rest), true);
}

INLINE void add_moments(const vxm_region_arguments *a, GLOBAL char *out, GLOBAL const char *table,
                        const block *own, uint32_t label, const moments *m)
{
    const int64_t row = row_of(a, table, own, label);
    if (row < 0)
        return;
    GLOBAL uint64_t *words = STATE(uint64_t) + row * a->row_words;
    const uint64_t n = m->count, z = own->at[0], y = own->at[1], x = own->at[2];
    ATOMIC_ADD64(words + VXM_VOXEL_COUNT, n);
    if (z)
        ATOMIC_ADD64(words + VXM_INDEX_SUMS, n * z);
    ATOMIC_ADD64(words + VXM_INDEX_SUMS + 1, n * y + m->y);
    ATOMIC_ADD64(words + VXM_INDEX_SUMS + 2, n * x + m->x);
    const uint32_t bounds[6] = {~own->at[0],
                                own->at[0] + 1,
                                ~(own->at[1] + (uint32_t)m->top),
                                own->at[1] + (uint32_t)m->bottom,
                                ~(own->at[2] + (uint32_t)m->left),
                                own->at[2] + (uint32_t)m->right};
    UNROLL
    for (int i = 0; i < 6; i++)
        RAISE(uint32_t, ATOMIC_MAX, (GLOBAL uint32_t *)(words + VXM_BOUNDS) + i, bounds[i]);
    if (a->row_words < VXM_SHAPE_WORDS)
        return;
    words += VXM_INDEX_PRODUCTS;
    add_products(words, n, z, z, 0, 0, 0);
    add_products(words + 2, n, y, y, m->y, m->y, m->yy);
    add_products(words + 4, n, x, x, m->x, m->x, m->xx);
    add_products(words + 6, n, z, y, 0, m->y, 0);
    add_products(words + 8, n, z, x, 0, m->x, 0);
    add_products(words + 10, n, y, x, m->y, m->x, m->yx);
}

/* Six times the sum of the squares below `end`. */
INLINE int squares_below(int end)
{
    return end * (end - 1) * (2 * end - 1);
}

ITEM_KERNEL(take_geometry, vxm_region_arguments)
{
    const block own = block_of(a, in, item);
    moments gathered[SLOTS];
    slots all;
    all.used = 0;
    EACH_RUN(at, a, &own) {
        moments *m = &gathered[slot_of(at.label)];
        const uint32_t before = take_slot(&all, at.label);
        if (before != at.label) {
            if (before)
                add_moments(a, out, table, &own, before, m);
            const moments none = {0, 0, 0, 0, 0, 0, at.y, 0, at.start, 0};
            *m = none;
        }
        const uint32_t n = (uint32_t)(at.end - at.start), y = (uint32_t)at.y,
                       x = n * (uint32_t)(at.start + at.end - 1) / 2;
        m->count += n;
        m->y += n * y;
        m->x += x;
        if (a->row_words == VXM_SHAPE_WORDS) {
            m->yy += n * y * y;
            m->xx += (uint32_t)(squares_below(at.end) - squares_below(at.start)) / 6;
            m->yx += y * x;
        }
        m->bottom = at.y + 1;
        m->left = LOWER(m->left, at.start);
        m->right = HIGHER(m->right, at.end);
    }
    EACH_USED_SLOT(slot, all)
        add_moments(a, out, table, &own, all.labels[slot], &gathered[slot]);
}

/* ---- New labels: an item is a segment, and `out` is an image ---- */

/* The extra table has each row's new label. */
ITEM_KERNEL(replace_labels, vxm_region_arguments)
{
    uint32_t index[VXM_AXES], label = 0, replacement = 0;
    const int count = find_segment(&a->items, item, index);
    block own;
    place_voxel(a, in, index, &own);
    GLOBAL uint32_t *to = (GLOBAL uint32_t *)(out + offset_of_index(&a->out, index));
    EACH_PLACE(i, count) {
        if (((GLOBAL const uint32_t *)own.labels)[i] != label) {
            label = ((GLOBAL const uint32_t *)own.labels)[i];
            const int64_t row = label ? row_of(a, table, &own, label) : -1;
            replacement = row < 0 ? 0 : EXTRA(uint32_t)[row];
        }
        to[i] = replacement;
    }
}

/* The image has further labels, and the extra table each volume's highest so far. `scratch` is the
 * table buffer, so that the flag can be written. */
ITEM_KERNEL(append_labels, vxm_region_arguments)
{
    uint32_t index[VXM_AXES], highest = 0;
    const int count = find_segment(&a->items, item, index);
    block own;
    place_voxel(a, in, index, &own);
    GLOBAL uint32_t *to = (GLOBAL uint32_t *)(out + offset_of_index(&a->out, index));
    GLOBAL const uint32_t *further = (GLOBAL const uint32_t *)(operand0 + own.image);
    const uint32_t before = EXTRA(uint32_t)[own.volume];
    EACH_VOXEL(i, count) {
        const uint32_t label = ((GLOBAL const uint32_t *)own.labels)[i];
        to[i] = further[i] ? before + further[i] : label;
        highest = HIGHER(highest, further[i]);
    }
    if (highest > ~before)
        STORE_LATEST(int32_t, scratch + a->flag, 1);
}

#endif

/* ---- Intensities ---- */

typedef struct intensities {
    int64_t row;
    key highest, lowest;
    uint64_t count, sum, squares, more_squares;
    vxm_sum_scale scale;
} intensities;

/* For the sums of floats, the extra table has the rows of the round that found their extremes. */
INLINE intensities start_intensities(const vxm_region_arguments *a, GLOBAL const char *table,
                                     int64_t row)
{
    intensities found = {row, 0, KEY_NAN, 0, 0, 0, 0, {0, 0, 0}};
    if (row >= 0 && a->words.extremes < 0) {
        GLOBAL const key *extremes =
            (GLOBAL const key *)(EXTRA(uint64_t) + row * (1 + VXM_BITS / 32));
        found.scale = scale_of_keys((key)~extremes[1], extremes[0], VXM_BITS, a->sum_bits);
    }
    return found;
}

INLINE void add_intensities(const vxm_region_arguments *a, GLOBAL char *out,
                            const intensities *found)
{
    if (found->row < 0 || !found->count)
        return;
    GLOBAL uint64_t *words = STATE(uint64_t) + found->row * a->row_words;
    if (a->words.extremes >= 0) {
        RAISE(key, ATOMIC_MAX_KEY, (GLOBAL key *)words, found->highest);
        RAISE(key, ATOMIC_MAX_KEY, (GLOBAL key *)words + 1, (key)~found->lowest);
    }
    if (a->words.count >= 0)
        ATOMIC_ADD64(words + a->words.count, found->count);
    if (a->words.sum >= 0) {
        add_to(words + a->words.sum, found->sum, 0, a->words.sum_is_wide);
        add_to(words + a->words.squares, found->squares, found->more_squares,
               a->words.squares_are_wide);
    }
}

INLINE void add_term(intensities *found, uint64_t term, const bool is_short)
{
    const uint64_t square = term * term;
    found->sum += term;
    found->squares += square;
    if (!is_short)
        found->more_squares += HIGH_PRODUCT(term, term) + (found->squares < square);
}

INLINE void take_value(const vxm_region_arguments *a, intensities *found, key ordered,
                       const bool is_float, const bool is_short)
{
    if (is_float &&
        (ordered <= key_of_real(-(real)INFINITY, 0) || ordered >= key_of_real((real)INFINITY, 0)))
        return;
    found->count++;
    found->highest = HIGHER(found->highest, ordered);
    found->lowest = LOWER(found->lowest, ordered);
    if (!is_float) {
        add_term(found, ordered, is_short);
    } else if (a->words.sum >= 0) {
        const vxm_sum_scale *scale = &found->scale;
        const int64_t fixed =
            vxm_fixed_point(vxm_bits_of_key(ordered, VXM_BITS), VXM_BITS, scale->exponent);
        add_term(found,
                 ((uint64_t)(fixed - scale->lowest) + ((uint64_t)1 << scale->shift >> 1)) >>
                     scale->shift,
                 false);
    }
}

#define KEY_AT(line, x) KEY_OF_VOXEL(((GLOBAL const voxel *)(line))[x], a->type, 0, 0)

ITEM_KERNEL(take_intensities, vxm_region_arguments)
{
    const block own = block_of(a, in, item);
#ifndef VXM_ON_GPU
    for (int y = ROWS; y < 2 * ROWS; y++)
        for (int x = 0; x < COLUMNS * size_of_type(a->type); x += CACHE_LINE)
            prefetch((uintptr_t)operand0 + (uintptr_t)(own.image + y * a->image.stride[VXM_Y] + x));
#endif
    intensities gathered[SLOTS];
    slots all;
    all.used = 0;
    EACH_RUN(at, a, &own) {
        intensities *found = &gathered[slot_of(at.label)];
        const uint32_t before = take_slot(&all, at.label);
        if (before != at.label) {
            if (before)
                add_intensities(a, out, found);
            *found = start_intensities(a, table, row_of(a, table, &own, at.label));
        }
        GLOBAL const char *line = operand0 + own.image + at.y * a->image.stride[VXM_Y];
        WITH_VOXEL_TYPE(
            a->type, for (int x = at.start; x < at.end; x++)
                         take_value(a, found, KEY_AT(line, x), (voxel)0.5F != 0, sizeof(voxel) < 4))
    }
    EACH_USED_SLOT(slot, all)
        add_intensities(a, out, &gathered[slot]);
}

/* The extra table has the lowest and highest key that each percentile of each row may be. The state
 * counts the keys between those by their next digit. */
ITEM_KERNEL(count_label_digits, vxm_region_arguments)
{
    const block own = block_of(a, in, item);
    EACH_RUN(at, a, &own) {
        const int64_t row = row_of(a, table, &own, at.label);
        GLOBAL const char *line = operand0 + own.image + at.y * a->image.stride[VXM_Y];
        for (int64_t search = row * a->percent_count;
             row >= 0 && search < (row + 1) * a->percent_count; search++) {
            const key low = (key)EXTRA(uint64_t)[2 * search],
                      high = (key)EXTRA(uint64_t)[2 * search + 1];
            const int shift = digit_shift(low, high, a->digit_bits);
            GLOBAL uint64_t *counts = STATE(uint64_t) + (search << a->digit_bits);
            WITH_VOXEL_TYPE(
                a->type, for (int x = at.start; low < high && x < at.end; x++) {
                    const key ordered = KEY_AT(line, x);
                    if (ordered >= low && ordered <= high)
                        ATOMIC_ADD64(counts + ((ordered - low) >> shift), 1);
                })
        }
    }
}
