#ifndef VXM_STEPS_FLATFIELD_H
#define VXM_STEPS_FLATFIELD_H

#include "steps/flatfield/flatfield_shared.h"
#include "steps/step.h"

/* The view of the flat or the dark, or NULL for a number. In the survey, side 0 is the input. */
static inline const vxm_view *vxm_field_view(const vxm_call *call, int field, bool surveying)
{
    const int side = ((const vxm_flatfield *)call->node->table)->operand[field];
    return side < 0     ? NULL
           : !surveying ? &call->operand[side]
           : side       ? &call->operand[0]
                        : &call->in;
}

VXM_SIMD_VERSIONS(vxm_kernel, vxm_flatfield_correct);
VXM_SIMD_VERSIONS(vxm_kernel, vxm_flatfield_count_dim);

#endif
