#include "plan/region.h"

#include <stdlib.h>
#include <string.h>

bool vxm_same_span(const vxm_span *a, const vxm_span *b)
{
    return a->range_count == b->range_count &&
           memcmp(a->ranges, b->ranges, (size_t)a->range_count * sizeof a->ranges[0]) == 0;
}

static int64_t end_of(const vxm_span *span)
{
    const vxm_range *last = &span->ranges[span->range_count - 1];
    return last->start + last->count;
}

static vxm_span hull(const vxm_span *a, const vxm_span *b)
{
    const int64_t start = vxm_min(a->ranges[0].start, b->ranges[0].start);
    return vxm_span_of(start, vxm_max(end_of(a), end_of(b)) - start);
}

int64_t vxm_span_position(const vxm_span *span, int64_t index)
{
    int64_t position = 0;
    for (int r = 0; r < span->range_count; r++)
        position += vxm_clamp(index - span->ranges[r].start, 0, span->ranges[r].count);
    return position;
}

void vxm_region_counts(const vxm_region *region, int64_t *count)
{
    for (int a = 0; a < VXM_AXES; a++)
        count[a] = vxm_span_position(&region->along[a], INT64_MAX);
}

static void locate_subregion(const vxm_region *region, vxm_subregion *part)
{
    for (int a = 0; a < VXM_AXES; a++) {
        const vxm_range *range = &region->along[a].ranges[part->range[a]];
        part->first[a] = range->start;
        part->packed[a] = vxm_span_position(&region->along[a], range->start);
        part->count[a] = range->count;
    }
}

vxm_subregion vxm_first_subregion(const vxm_region *region)
{
    vxm_subregion part = {.range = {0}};
    locate_subregion(region, &part);
    return part;
}

bool vxm_next_subregion(const vxm_region *region, vxm_subregion *part)
{
    int64_t ranges[VXM_AXES];
    for (int a = 0; a < VXM_AXES; a++)
        ranges[a] = region->along[a].range_count;
    if (!vxm_next_index(VXM_AXES, ranges, part->range))
        return false;
    locate_subregion(region, part);
    return true;
}

vxm_view vxm_view_of_subregion(vxm_view view, const vxm_subregion *part)
{
    for (int a = 0; a < VXM_AXES; a++)
        vxm_view_narrow(&view, a, part->packed[a], part->count[a]);
    return view;
}

vxm_range vxm_reached(const vxm_footprint *footprint, vxm_range out)
{
    if (footprint->block) {
        const int64_t start = out.start - out.start % footprint->block;
        out = (vxm_range){start, vxm_round_up(out.start + out.count - start, footprint->block)};
    }
    const int64_t lowest = footprint->step < 0 ? out.start + out.count - 1 : out.start;
    return (vxm_range){footprint->origin + lowest * footprint->step,
                       (out.count - 1) * llabs(footprint->step) + footprint->width};
}

typedef struct range_list {
    vxm_range ranges[3 * VXM_MAX_SPAN_RANGES];
    int count;
} range_list;

/* Adds what lies inside the axis, keeping the list in order of start. */
static void add_inside(range_list *list, int64_t start, int64_t count, int64_t length)
{
    const int64_t end = vxm_min(start + count, length);
    start = vxm_max(start, 0);
    if (end <= start)
        return;
    int at = list->count++;
    for (; at > 0 && list->ranges[at - 1].start > start; at--)
        list->ranges[at] = list->ranges[at - 1];
    list->ranges[at] = (vxm_range){start, end - start};
}

vxm_span vxm_needed(const vxm_footprint *footprint, int64_t length, const vxm_span *out)
{
    range_list list = {.count = 0};
    for (int r = 0; r < out->range_count; r++) {
        const vxm_range reached = vxm_reached(footprint, out->ranges[r]);
        /* A centred window's other borders only repeat what it already covers. */
        add_inside(&list, reached.start, reached.count, length);
        if (footprint->border == VXM_WRAP) {
            add_inside(&list, reached.start - length, reached.count, length);
            add_inside(&list, reached.start + length, reached.count, length);
        }
    }
    vxm_span span = vxm_span_of(list.ranges[0].start, list.ranges[0].count);
    for (int r = 1; r < list.count; r++) {
        vxm_range *last = &span.ranges[span.range_count - 1];
        const vxm_range next = list.ranges[r];
        if (next.start <= last->start + last->count)
            last->count = vxm_max(last->count, next.start + next.count - last->start);
        else if (span.range_count < VXM_MAX_SPAN_RANGES)
            span.ranges[span.range_count++] = next;
        else
            return vxm_span_of(0, length);
    }
    return span;
}

vxm_range vxm_affine_range(const vxm_affine_access *access, int64_t length, const int64_t *first,
                           const int64_t *count)
{
    double low = access->offset, high = access->offset;
    for (int a = 0; a < VXM_AXES; a++) {
        const double at_first = access->slope[a] * (double)first[a],
                     at_last = access->slope[a] * (double)(first[a] + count[a] - 1);
        low += fmin(at_first, at_last);
        high += fmax(at_first, at_last);
    }
    low = access->origin + fmin(access->least_gain * low, access->most_gain * low);
    high = access->origin + fmax(access->least_gain * high, access->most_gain * high);
    const double end = (double)(length - 1);
    const int64_t start = (int64_t)fmin(fmax(ceil(low - access->radius), 0), end),
                  last = (int64_t)fmin(fmax(floor(high + access->radius), 0), end);
    return (vxm_range){start, last - start + 1};
}

static vxm_span affine_span(const vxm_node *node, int axis, const vxm_region *out)
{
    int64_t first[VXM_AXES], count[VXM_AXES];
    for (int a = 0; a < VXM_AXES; a++) {
        first[a] = out->along[a].ranges[0].start;
        count[a] = end_of(&out->along[a]) - first[a];
    }
    const vxm_range range =
        vxm_affine_range(node->affine[axis], node->in.shape[axis], first, count);
    return vxm_span_of(range.start, range.count);
}

void vxm_needed_region(const vxm_node *node, const vxm_region *out, vxm_region *in)
{
    for (int a = 0; a < VXM_AXES; a++)
        in->along[a] = node->affine[a] ? affine_span(node, a, out)
                                       : vxm_needed(&node->footprint[a], node->in.shape[a],
                                                    &out->along[node->follows[a]]);
}

vxm_region vxm_operand_region(const vxm_operand *operand, const vxm_region *out)
{
    vxm_region region;
    for (int a = 0; a < VXM_AXES; a++) {
        const int64_t length = operand->value->image->shape[a];
        region.along[a] = operand->access[a] == VXM_REDUCTION_INDEX
                              ? vxm_span_of(out->slab.start, out->slab.count)
                          : operand->access[a] == VXM_WHOLE || length == 1 ? vxm_span_of(0, length)
                                                                           : out->along[a];
    }
    return region;
}

void vxm_add_to_region(vxm_region *region, const vxm_region *part, bool as_box)
{
    const bool is_first = vxm_is_empty(region);
    for (int a = 0; a < VXM_AXES; a++)
        region->along[a] =
            is_first && !as_box
                ? part->along[a]
                : hull(&part->along[a], is_first ? &part->along[a] : &region->along[a]);
}
