/* Arrays that grow one item at a time. */
#ifndef VXM_BASE_ARRAYS_H
#define VXM_BASE_ARRAYS_H

#include <stdlib.h>

/* An array is taken to be full whenever its length is a power of two. */
static inline void *vxm_grown(void *items, size_t count, size_t item_bytes)
{
    return count & (count - 1) ? items : realloc(items, (count ? 2 * count : 1) * item_bytes);
}

/* The array with room for one more; NULL, leaving it as it was, if memory is short. */
#define VXM_GROWN(items, count) vxm_grown(items, (size_t)(count), sizeof *(items))

#endif
