/* Reading a line's voxels as parabolas, and writing an output from the nearest. */
#ifndef VXM_STEPS_DISTANCE_PARABOLA_H
#define VXM_STEPS_DISTANCE_PARABOLA_H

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
    const uint32_t above = (uint32_t)((uint64_t)found.cell >> 32), one = above & 0xffff,
                   other = above >> 16;
    found.cost =
        !found.label ? FAR
        : !wanted->has_offsets
            ? above
            : (key)(wanted->weights[0] * (one * one) + wanted->weights[1] * (other * other));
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
    /* NOLINTNEXTLINE(clang-analyzer-deadcode.DeadStores): it is for labels alone. */
    const uint64_t offset =
        (uint64_t)(place > nearest->place ? place - nearest->place : nearest->place - place);
    if (CARRIES_LABELS(a) && wanted->is_last)
        *(GLOBAL uint32_t *)to = cost == FAR ? 0 : nearest->label;
    else if (CARRIES_LABELS(a) && !wanted->has_offsets)
        *(GLOBAL key *)to = cost == FAR ? 0 : (key)((uint64_t)cost << 32 | nearest->label);
    else if (CARRIES_LABELS(a))
        *(GLOBAL key *)to =
            cost == FAR ? 0 : nearest->cell | (key)(offset << (32 + 16 * wanted->turn));
    else if (wanted->is_last)
        *(GLOBAL float *)to = length_of_cost(wanted, cost);
    else
        *(GLOBAL key *)to = cost;
}

#ifdef VXM_ON_GPU
#define IS_LEFT_OVER ((GLOBAL uint32_t *)(scratch + a->left_over))

/* The line through that index, whose place along the axis is 0. */
INLINE line line_at(GLOBAL const char *in, GLOBAL char *out, const vxm_distance_arguments *a,
                    const uint32_t *index)
{
    const line own = {in + offset_of_index(&a->in, index),
                      out + offset_of_index(&a->out, index),
                      0,
                      a->in_step,
                      a->out_step,
                      0};
    return own;
}
#endif

#endif
