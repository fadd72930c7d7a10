/* The lower envelope, which takes the same time for any distance, but a whole line for a thread. */
#include "steps/distance/parabola.h"

/* The stack holds the parabolas below the top one, of which there are `depth` - 1. */
INLINE parabola pop(const vxm_distance_arguments *a, const line *own, int32_t *depth)
{
    if (!--*depth) {
        const parabola none = {0, FAR, 0, 0, 0};
        return none;
    }
    const uint64_t entry = own->stack[(*depth - 1) * own->stack_step];
    parabola below = parabola_at(a, own, (int32_t)(uint32_t)entry);
    below.first = (int32_t)(entry >> 32);
    return below;
}

/* Makes the outputs between `start` and `end` from the voxels there. Ties go to the lower label. */
INLINE void take_envelope(const vxm_distance_arguments *a, const line *own, int32_t start,
                          int32_t end)
{
    parabola top = {0, FAR, 0, 0, 0};
    int32_t depth = 0;
    for (int32_t place = start; place < end; place++) {
        parabola next = parabola_at(a, own, place);
        if (next.cost == FAR)
            continue;
        while (depth && cost_at(a, &next, top.first) <
                            cost_at(a, &top, top.first) + (next.label < top.label))
            top = pop(a, own, &depth);
        next.first = start;
        if (depth) {
            const key gap = cost_at(a, &next, top.first) - cost_at(a, &top, top.first) -
                            (next.label < top.label);
            const key further = gap / (2 * (key)a->weight * (key)(place - top.place)) + 1;
            if (further >= (key)(end - top.first))
                continue;
            next.first = top.first + (int32_t)further;
            own->stack[(depth - 1) * own->stack_step] =
                (uint64_t)top.first << 32 | (uint32_t)top.place;
        }
        top = next;
        depth++;
    }
    for (int32_t place = LOWER(end, a->end) - 1; place >= HIGHER(start, a->first); place--) {
        while (top.first > place)
            top = pop(a, own, &depth);
        put_nearest(a, own, &top, place);
    }
}

#ifdef VXM_ON_GPU

/* An item is a line. */
ITEM_KERNEL(transform_lines, vxm_distance_arguments)
{
    if (!IS_LEFT_OVER[item])
        return;
    uint32_t index[VXM_AXES];
    split_number(item, a->items.count, index, VXM_X);
    line own = line_at(in, out, a, index);
    own.stack = (GLOBAL uint64_t *)scratch + item;
    own.stack_step = a->items.total;
    take_envelope(a, &own, 0, a->length);
}

#endif
