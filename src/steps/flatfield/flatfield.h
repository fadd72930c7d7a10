#ifndef VXM_STEPS_FLATFIELD_H
#define VXM_STEPS_FLATFIELD_H

#include "graph/operator.h"
#include "steps/flatfield/flatfield_shared.h"

/* The view of the flat or the dark, or NULL for a number. The count of dim pixels has
 * the correction's operand 0 as its input. */
static inline const vxm_view *vxm_field_view(const vxm_call *call, int field, bool counting)
{
    const int operand = ((const vxm_flatfield *)call->node->table)->operand[field];
    return operand < 0 ? NULL
           : !counting ? &call->operand[operand]
           : operand   ? &call->operand[0]
                       : &call->in;
}

extern const vxm_operator vxm_flatfield_correcting, vxm_dim_counting;

VXM_SIMD_VERSIONS(vxm_kernel, vxm_flatfield_correct);
VXM_SIMD_VERSIONS(vxm_kernel, vxm_flatfield_count_dim);

#endif
