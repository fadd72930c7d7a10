/* The CPU keeps a sinogram as strips of 16 columns. A strip is contiguous, and has a cache line for
 * each view. Sorts take a column in each lane of a vector, and medians a rank in each. */
#ifndef VXM_STEPS_STRIPES_STRIPS_H
#define VXM_STEPS_STRIPES_STRIPS_H

#include "kernel/rows.h"
#include "steps/stripes/vo_cpu.h"

#define sort_strip VXM_SIMD(vxm_sort_strip)
#define smooth_ranks VXM_SIMD(vxm_smooth_ranks)
#define smooth_row VXM_SIMD(vxm_smooth_row)

/* Sorts at least the first `columns` columns, stably, and gives each value's number in `order`.
 * That is its place before the sort, unless `order` already holds numbers: then columns that are
 * still in order cost little. */
void sort_strip(float *values, uint32_t *order, int length, int columns, bool is_numbered,
                void *room);

/* Medians across the columns of LANES ranks, in strips `pitch` values apart. `to` may be `from`. */
void smooth_ranks(float *to, const float *from, int64_t pitch, int width, int size, void *room);
/* The same for a plain row. */
void smooth_row(float *to, const float *from, int width, int size, void *room);

/* Asks for a later line of a strip. The CPU's own prefetching stops at each page. */
INLINE void prefetch_ahead(const void *line)
{
    prefetch((uintptr_t)line + 48 * CACHE_LINE);
}

INLINE vector load_floats(const float *from)
{
    return (vector)load_bits((const char *)from);
}

#endif
