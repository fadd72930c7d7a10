/* The indices that a box picks along one axis. */
#ifndef VXM_IO_LAYOUT_SELECTION_H
#define VXM_IO_LAYOUT_SELECTION_H

#include "base/sizes.h"

typedef struct vxm_selection {
    int64_t start, count, step;
    int64_t stride; /* between them in the caller's memory */
} vxm_selection;

static inline int64_t vxm_selection_last(const vxm_selection *selection)
{
    return selection->start + (selection->count - 1) * selection->step;
}

/* Those from `low` up to `high`; there may be none. Moves `memory` on to the first of them. */
static inline vxm_selection vxm_selection_within(vxm_selection all, int64_t low, int64_t high,
                                                 char **memory)
{
    const int64_t first = vxm_ceil_div(vxm_max(0, low - all.start), all.step);
    const int64_t end = vxm_min(all.count, vxm_ceil_div(vxm_max(0, high - all.start), all.step));
    if (end <= first)
        return (vxm_selection){low, 0, all.step, all.stride};
    *memory += first * all.stride;
    return (vxm_selection){all.start + first * all.step, end - first, all.step, all.stride};
}

#endif
