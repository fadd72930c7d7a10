#include "kernel/items.h"
#include "steps/distance/distance_shared.h"

#define FAR (~(key)0)
#define CARRIES_LABELS(a) (VXM_BITS == 64 && (a)->distancing.target == VXM_TO_LABELS)

/* A voxel of a line, which is the nearest for the outputs from `first` on. */
typedef struct parabola {
    key cell, cost;
    uint32_t label;
    int32_t place, first;
} parabola;

typedef struct line {
    GLOBAL const char *from;
    GLOBAL char *to; /* of the first output */
    GLOBAL uint64_t *stack;
    int64_t from_step, to_step, stack_step;
} line;

INLINE parabola parabola_at(const vxm_distance_arguments *a, const line *own, int32_t place)
{
    GLOBAL const char *from = own->from + place * own->from_step;
    const vxm_distancing *wanted = &a->distancing;
    parabola found = {0, 0, 0, place, 0};
    if (!CARRIES_LABELS(a)) {
        found.cost = wanted->turn                                      ? *(GLOBAL const key *)from
                     : (*from != 0) == (wanted->target == VXM_TO_TRUE) ? 0
                                                                       : FAR;
        return found;
    }
    found.cell = wanted->turn ? *(GLOBAL const key *)from : *(GLOBAL const uint32_t *)from;
    found.label = (uint32_t)found.cell;
    const uint32_t offsets = (uint32_t)((uint64_t)found.cell >> 32), one = offsets & 0xffff,
                   other = offsets >> 16;
    found.cost =
        found.label ? (key)(wanted->weights[0] * (one * one) + wanted->weights[1] * (other * other))
                    : FAR;
    return found;
}

INLINE key cost_at(const vxm_distance_arguments *a, const parabola *own, int32_t place)
{
    const key offset = (key)(place > own->place ? place - own->place : own->place - place);
    return own->cost + (key)a->weight * offset * offset;
}

INLINE float length_of_cost(const vxm_distancing *wanted, key cost)
{
    if (cost == FAR)
        return wanted->farthest;
#ifdef VXM_ON_GPU
    /* The same bits, without float64. */
    if (!cost || (cost < 1 << 24 && wanted->unit == 1))
        return LOWER(sqrt((float)cost), wanted->farthest);
#endif
    const float length = (float)(sqrt((double)cost) * wanted->unit);
    return LOWER(length, wanted->farthest);
}

/* `nearest` has an infinite cost if the line has no parabola. */
INLINE void put_nearest(const vxm_distance_arguments *a, const line *own, const parabola *nearest,
                        int32_t place)
{
    GLOBAL char *to = own->to + (place - a->first) * own->to_step;
    const vxm_distancing *wanted = &a->distancing;
    key cost = nearest->cost == FAR ? FAR : cost_at(a, nearest, place);
    cost = cost > (key)wanted->limit ? FAR : cost;
    const uint64_t offset =
        (uint64_t)(place > nearest->place ? place - nearest->place : nearest->place - place);
    if (CARRIES_LABELS(a) && wanted->is_last)
        *(GLOBAL uint32_t *)to = cost == FAR ? 0 : nearest->label;
    else if (CARRIES_LABELS(a))
        *(GLOBAL key *)to =
            cost == FAR ? 0 : nearest->cell | (key)(offset << (32 + 16 * wanted->turn));
    else if (wanted->is_last)
        *(GLOBAL float *)to = length_of_cost(wanted, cost);
    else
        *(GLOBAL key *)to = cost;
}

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
    uint32_t index[VXM_AXES];
    split_number(item, a->items.count, index, VXM_X);
    const line own = {in + offset_of_index(&a->in, index),
                      out + offset_of_index(&a->out, index),
                      (GLOBAL uint64_t *)scratch + item,
                      a->in_step,
                      a->out_step,
                      a->items.total};
    take_envelope(a, &own, 0, a->length);
}

#endif
