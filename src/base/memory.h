/* Large buffers on the host. */
#ifndef VXM_BASE_MEMORY_H
#define VXM_BASE_MEMORY_H

#include "base/sizes.h"

#define VXM_HUGE_PAGE (2 * VXM_MIB)

/* The first touch of small pages costs more than filling them. */
void vxm_prefer_huge_pages(void *memory, int64_t bytes);
/* As malloc, in such pages, and aligned to a cache line. */
void *vxm_allocate_buffer(int64_t bytes);

/* The same, but from half a huge page on it takes whole ones. */
static inline void *vxm_allocate_roomy_buffer(int64_t bytes)
{
    return vxm_allocate_buffer(bytes < VXM_HUGE_PAGE / 2 ? bytes
                                                         : vxm_round_up(bytes, VXM_HUGE_PAGE));
}

#endif
