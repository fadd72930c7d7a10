/* Arrays that grow one item at a time, and sorting numbers. */
#ifndef VXM_BASE_ARRAYS_H
#define VXM_BASE_ARRAYS_H

#include <stdint.h>
#include <stdlib.h>

/* An array is taken to be full whenever its length is a power of two. */
static inline void *vxm_grown(void *items, size_t count, size_t item_bytes)
{
    return count & (count - 1) ? items : realloc(items, (count ? 2 * count : 1) * item_bytes);
}

/* The array with room for one more; NULL, leaving it as it was, if memory is short. */
#define VXM_GROWN(items, count) vxm_grown(items, (size_t)(count), sizeof *(items))

static inline int vxm_compare_doubles(const void *a, const void *b)
{
    const double first = *(const double *)a, second = *(const double *)b;
    return (first > second) - (first < second);
}

static inline void vxm_sort_doubles(double *values, int64_t count)
{
    qsort(values, (size_t)count, sizeof *values, vxm_compare_doubles);
}

#endif
