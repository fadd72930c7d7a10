#include "kernel/rows.h"
#include "steps/masks/masks.h"

enum { TASK_VOXELS = 64 * STRETCH };

typedef struct comparing {
    const vxm_call *call;
    vxm_comparison comparison;
} comparing;

static void load(real *values, const vxm_view *view, const int64_t *index, int64_t count)
{
    load_reals(values, vxm_view_at(view, index), view->type, view->layout.stride[VXM_X], count);
}

INLINE void relate(uint8_t *restrict to, const real *restrict values, const real *restrict others,
                   int64_t count, const int relation)
{
    EACH(i, count)
        to[i] = VXM_RELATION_HOLDS(relation, values[i], others[i]);
}

static void compare_range(const void *user, int64_t first, int64_t end, int thread)
{
    const vxm_call *call = ((const comparing *)user)->call;
    const vxm_comparison c = ((const comparing *)user)->comparison;
    const real number = (real)c.number, least = (real)c.floor;
    _Alignas(64) real values[STRETCH], others[STRETCH], mask[STRETCH];
    EACH(i, STRETCH)
        others[i] = number;
    for (int64_t at = first, count; at < end; at += count) {
        int64_t index[VXM_AXES];
        vxm_unflatten(at, call->out[0].count, index);
        count = vxm_min(vxm_min(STRETCH, end - at), call->out[0].count[VXM_X] - index[VXM_X]);
        uint8_t *restrict to = (uint8_t *)vxm_view_at(&call->out[0], index);
        load(values, &call->in, index, count);
        if (c.has_image) {
            load(others, &call->operand[0], index, count);
            EACH(i, count)
                others[i] += number;
        }
        if (c.relation == VXM_ABOVE_IT)
            relate(to, values, others, count, VXM_ABOVE_IT);
        else if (c.relation == VXM_AT_MOST)
            relate(to, values, others, count, VXM_AT_MOST);
        else if (c.relation == VXM_EQUAL)
            relate(to, values, others, count, VXM_EQUAL);
        else if (c.relation == VXM_UNEQUAL)
            relate(to, values, others, count, VXM_UNEQUAL);
        else
            relate(to, values, others, count, VXM_ANYTHING);
        EACH(i, isnan(least) ? 0 : count)
            to[i] &= values[i] > least;
        if (!c.has_mask)
            continue;
        load(mask, &call->operand[c.has_image], index, count);
        EACH(i, count)
            to[i] &= VXM_RELATION_HOLDS(VXM_UNEQUAL, mask[i], 0);
    }
}

vxm_status VXM_SIMD(vxm_compare)(const vxm_call *call, const vxm_comparison *comparison,
                                 vxm_error *error)
{
    return vxm_for_ranges(&call->site, vxm_view_voxels(&call->out[0]), TASK_VOXELS, compare_range,
                          &(comparing){call, *comparison}, error);
}
