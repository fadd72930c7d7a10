/* Large buffers on the host. */
#ifndef VXM_BASE_MEMORY_H
#define VXM_BASE_MEMORY_H

#include "base/sizes.h"

#define VXM_HUGE_PAGE (2 * VXM_MIB)

/* As malloc, aligned to a cache line. It asks for huge pages, since the first touch of small ones
 * costs more than filling them. */
void *vxm_allocate_buffer(int64_t bytes);

#endif
