#include "base/memory.h"

#include <stdbool.h>
#include <stdlib.h>
#include <sys/mman.h>

void *vxm_allocate_buffer(int64_t bytes)
{
    void *memory;
    const bool is_huge = bytes >= VXM_HUGE_PAGE;
    if (posix_memalign(&memory, is_huge ? VXM_HUGE_PAGE : 64, (size_t)vxm_max(bytes, 1)) != 0)
        return NULL;
    if (is_huge)
        madvise(memory, (size_t)(bytes / VXM_HUGE_PAGE * VXM_HUGE_PAGE), MADV_HUGEPAGE);
    return memory;
}
