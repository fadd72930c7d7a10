/* Finding a sinogram in a view, on a GPU. */
#ifndef VXM_STEPS_STRIPES_SINOGRAMS_H
#define VXM_STEPS_STRIPES_SINOGRAMS_H

#include "kernel/gpu.h"

/* `sinograms` are the view's counts, with 1 along z and x. */
INLINE int64_t sinogram_offset(const vxm_layout *layout, const uint32_t *sinograms, uint32_t number)
{
    uint32_t index[VXM_AXES];
    unflatten(number, sinograms, index);
    return offset_at(layout, index);
}

/* The flag is the only word of the table that a kernel writes, and none reads it. */
INLINE void refuse_input(GLOBAL const char *table, int64_t flag)
{
    ATOMIC_MAX((GLOBAL uint32_t *)(table + flag), 1U);
}

#endif
