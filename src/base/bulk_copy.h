/* Forms of memcpy for data on its way to or from a device, which no core is about to read. */
#ifndef VXM_BASE_BULK_COPY_H
#define VXM_BASE_BULK_COPY_H

#include <stddef.h>

/* Writes past the caches. That spares reading the destination, and a card fetches lines that a core
 * still holds at half its rate. */
void *vxm_copy_past_cache(void *to, const void *from, size_t bytes);

/* Writes into the caches, and asks early for the lines of both sides. */
void *vxm_copy_prefetching(void *to, const void *from, size_t bytes);

#endif
