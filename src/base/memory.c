#include "base/memory.h"

#include <stdlib.h>
#include <sys/mman.h>

void vxm_prefer_huge_pages(void *memory, int64_t bytes)
{
    const int64_t before = (int64_t)(-(uintptr_t)memory % VXM_HUGE_PAGE);
    if (bytes - before >= VXM_HUGE_PAGE)
        madvise((char *)memory + before, (size_t)((bytes - before) / VXM_HUGE_PAGE * VXM_HUGE_PAGE),
                MADV_HUGEPAGE);
}

void *vxm_allocate_buffer(int64_t bytes)
{
    void *memory;
    if (posix_memalign(&memory, bytes >= VXM_HUGE_PAGE ? VXM_HUGE_PAGE : 64,
                       (size_t)vxm_max(bytes, 1)))
        return NULL;
    vxm_prefer_huge_pages(memory, bytes);
    return memory;
}
