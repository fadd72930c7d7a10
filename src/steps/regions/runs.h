/* The blocks of labels that the kernels of regions.cl take, and the runs in their rows. */
#ifndef VXM_STEPS_REGIONS_RUNS_H
#define VXM_STEPS_REGIONS_RUNS_H

#include "kernel/items.h"
#include "steps/regions/regions_shared.h"

#ifdef VXM_ON_GPU
enum { ROWS = VXM_GPU_BLOCK_ROWS, COLUMNS = VXM_GPU_BLOCK_COLUMNS, SLOTS = 1 };
typedef uint32_t column_bits;
#define FIRST_COLUMN(bits) TRAILING_ZEROS(bits)
#else
#include <kernel/simd.h>
enum { ROWS = VXM_CPU_BLOCK_ROWS, COLUMNS = VXM_CPU_BLOCK_COLUMNS, SLOTS = 32 };
typedef uint64_t column_bits;
#define FIRST_COLUMN(bits) __builtin_ctzll(bits)
#endif

typedef struct block {
    GLOBAL const char *labels;
    int64_t image; /* its offset */
    int64_t volume, copy;
    uint32_t at[3]; /* its first voxel's depth, y and x in the whole image */
    int rows, columns;
} block;

INLINE void place_voxel(const vxm_region_arguments *a, GLOBAL const char *in, const uint32_t *index,
                        block *own)
{
    own->labels = in + offset_of_index(&a->labels, index);
    own->image = offset_of_index(&a->image, index);
    own->volume = own->copy = 0;
    own->at[0] = 0;
    UNROLL
    for (int axis = 0; axis < VXM_Y; axis++) {
        const int64_t position = a->first[axis] + index[axis];
        own->volume += position * a->volume_stride[axis];
        own->copy += position * a->copy_stride[axis];
        own->at[0] = axis == a->depth_axis ? (uint32_t)position : own->at[0];
    }
    own->at[1] = (uint32_t)a->first[VXM_Y] + index[VXM_Y];
    own->at[2] = (uint32_t)a->first[VXM_X] + index[VXM_X];
}

INLINE block block_of(const vxm_region_arguments *a, GLOBAL const char *in, uint32_t item)
{
    uint32_t index[VXM_AXES];
    split_number(item, a->items.count, index, VXM_X);
    index[VXM_Y] *= ROWS;
    index[VXM_X] *= COLUMNS;
    block own;
    place_voxel(a, in, index, &own);
    own.rows = (int)LOWER(ROWS, a->count[VXM_Y] - index[VXM_Y]);
    own.columns = (int)LOWER(COLUMNS, a->count[VXM_X] - index[VXM_X]);
    return own;
}

/* -1 for a label that has no row, as when the input has changed between two passes. */
INLINE int64_t row_of(const vxm_region_arguments *a, GLOBAL const char *table, const block *own,
                      uint32_t label)
{
    GLOBAL const uint32_t *range = (GLOBAL const uint32_t *)(table + a->first_rows) + own->volume;
    uint32_t row = range[0], count = range[1] - row;
    if (!a->has_keys)
        return label - 1 < count ? own->copy * a->rows + row + label - 1 : -1;
    GLOBAL const uint32_t *keys = (GLOBAL const uint32_t *)(table + a->keys);
    const uint32_t wanted = (uint32_t)((uint64_t)label >> a->key_shift);
    for (; count > 1; count -= count / 2)
        row += keys[row + count / 2] <= wanted ? count / 2 : 0;
    return count && keys[row] == wanted ? own->copy * a->rows + row : -1;
}

typedef struct run {
    GLOBAL const uint32_t *line;
    uint32_t rows;             /* a bit for each that is left */
    column_bits firsts, lasts; /* of the runs that are left in the row */
    uint32_t label;
    int y, start, end;
} run;

/* A GPU first reads all rows at once. Each thread then takes just those with labels, so that a warp
 * is done sooner. */
INLINE uint32_t rows_to_take(const vxm_region_arguments *a, const block *own)
{
    uint32_t rows = ~0U >> (32 - own->rows);
#ifdef VXM_ON_GPU
    if (own->columns < COLUMNS || own->rows < ROWS)
        return rows;
    GLOBAL const char *row = own->labels;
    EACH(y, ROWS) {
        uint32_t any = 0;
        EACH(x, COLUMNS)
            any |= ((GLOBAL const uint32_t *)row)[x];
        rows ^= any ? 0 : 1U << y;
        row += a->labels.stride[VXM_Y];
    }
#endif
    return rows;
}

INLINE void find_runs(const vxm_region_arguments *a, const block *own, run *at)
{
    at->y = TRAILING_ZEROS(at->rows);
    GLOBAL const char *row = own->labels + at->y * a->labels.stride[VXM_Y];
    GLOBAL const uint32_t *line = at->line = (GLOBAL const uint32_t *)row;
    column_bits labelled = 0, differs = (column_bits)1 << (own->columns - 1);
#ifdef VXM_ON_GPU
    EACH(x, COLUMNS) {
        labelled |= (column_bits)(x < own->columns && line[x]) << x;
        differs |= (column_bits)(x + 1 < LOWER(own->columns, COLUMNS) && line[x] != line[x + 1])
                   << x;
    }
#else
    enum { WORDS = VECTOR_BYTES / 4 };
    for (int x = 0; own->columns < COLUMNS && x < own->columns; x++) {
        labelled |= (column_bits)(line[x] != 0) << x;
        differs |= (column_bits)(x + 1 < own->columns && line[x] != line[x + 1]) << x;
    }
    UNROLL
    for (int x = 0; x < COLUMNS; x += WORDS) {
        if (own->columns < COLUMNS)
            break;
        const int left = LOWER(x, COLUMNS - 1 - WORDS);
        prefetch((uintptr_t)(line + x) + (uintptr_t)(ROWS * a->labels.stride[VXM_Y]));
        labelled |= (column_bits)unequal_32(load_bits((const char *)(line + x)), (bit_vector){0})
                    << x;
        differs |= (column_bits)unequal_32(load_bits((const char *)(line + left)),
                                           load_bits((const char *)(line + left + 1)))
                   << left;
    }
#endif
    at->firsts = labelled & (differs << 1 | 1);
    at->lasts = labelled & differs;
}

INLINE bool next_run(run *at)
{
    if (!at->firsts)
        return false;
    at->start = FIRST_COLUMN(at->firsts);
    at->end = FIRST_COLUMN(at->lasts) + 1;
    at->label = at->line[at->start];
    at->firsts &= at->firsts - 1;
    at->lasts &= at->lasts - 1;
    return true;
}

/* An item gathers a label's figures in a slot until another label needs that. A GPU has just one,
 * in registers. */
typedef struct slots {
    uint32_t used, labels[SLOTS];
} slots;

INLINE int slot_of(uint32_t label)
{
    return (int)(label * 0x9e3779b1U >> 27) % SLOTS;
}

/* Gives the label its slot, and returns the label that had it, or 0. */
INLINE uint32_t take_slot(slots *all, uint32_t label)
{
    const int slot = slot_of(label);
    const uint32_t before = all->used >> slot & 1 ? all->labels[slot] : 0;
    all->used |= 1U << slot;
    all->labels[slot] = label;
    return before;
}

#define EACH_USED_SLOT(slot, all)                                                   \
    for (int slot; (all).used && (slot = TRAILING_ZEROS((all).used) % SLOTS, true); \
         (all).used &= (all).used - 1)

/* Each run that is not background, in raster order. */
#define EACH_RUN(at, a, own)                                              \
    for (run at = {0, rows_to_take(a, own), 0, 0, 0, 0, 0, 0}; (at).rows; \
         (at).rows &= (at).rows - 1)                                      \
        for (find_runs(a, own, &(at)); next_run(&(at));)

#endif
