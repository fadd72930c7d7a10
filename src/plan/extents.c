#include "plan/extents.h"

#include <stdlib.h>
#include <string.h>

/* One axis of a region, on the way back through a chain. A wrapped span is one run round the end of
 * the axis, and grows as one, until a change of length parts its two ends. */
typedef struct axis_state {
    vxm_extent extent;
    int64_t runs;
    bool wrapped;
    int64_t alignment; /* every tile's span starts at a multiple of this; 0 if that is unknown */
} axis_state;

static axis_state through_footprint(const vxm_node *node, int a, axis_state state)
{
    const vxm_footprint *footprint = &node->footprint[a];
    const int64_t length = node->in.shape[a], step = llabs(footprint->step);
    vxm_extent *extent = &state.extent;
    if (footprint->block) {
        const bool is_aligned = state.alignment && state.alignment % footprint->block == 0;
        const int64_t spare = is_aligned ? 0 : footprint->block - 1;
        extent->largest = vxm_round_up(extent->largest, footprint->block) +
                          (state.runs + state.wrapped) * (is_aligned ? 0 : footprint->block);
        extent->total += (extent->cuts - 1) * (double)spare;
    }
    if (step != 1 || footprint->origin)
        state.alignment = 0;
    if (vxm_is_window(footprint)) {
        state.wrapped |= footprint->border == VXM_WRAP;
        extent->largest += state.runs + state.wrapped > VXM_MAX_SPAN_RANGES
                               ? length
                               : state.runs * (footprint->width - 1);
        extent->total += (extent->cuts - 1) * (double)(footprint->width - 1);
        return state;
    }
    extent->largest = (extent->largest - 1) * step + footprint->width;
    extent->total =
        (extent->total - extent->cuts) * (double)step + extent->cuts * (double)footprint->width;
    if (state.wrapped && length != node->out.shape[node->follows[a]]) {
        state.runs++;
        state.wrapped = false;
    }
    return state;
}

/* `out` has all axes of the node's result. The gains spread a box the more, the farther it lies
 * from the origin. */
static axis_state through_affine(const vxm_node *node, int axis, const axis_state *out)
{
    const vxm_affine_access *access = node->affine[axis];
    double largest = 0, mean = 0, middle = access->offset, half = 0;
    for (int a = 0; a < VXM_AXES; a++) {
        const double last = (double)(node->out.shape[a] - 1), slope = fabs(access->slope[a]);
        const bool is_parted = out[a].wrapped || out[a].runs > 1;
        largest += slope * (is_parted ? last : (double)(out[a].extent.largest - 1));
        mean += slope * (out[a].extent.total / out[a].extent.cuts - 1);
        middle += access->slope[a] * last / 2;
        half += slope * last / 2;
    }
    const double spread = (access->most_gain - access->least_gain) * (fabs(middle) + half);
    const double length = (double)node->in.shape[axis], taps = 2 * access->radius;
    const double cuts = out[node->follows[axis]].extent.cuts;
    /* One more than the box can hold, in case rounding moves its ends apart. */
    largest = fmin(largest * access->most_gain + spread + taps + 2, length);
    return (axis_state){{(int64_t)largest, cuts * (mean + spread / 2 + taps), cuts}, .runs = 1};
}

/* In closed form, since a chain may have any number of tiles along an axis. */
static void measure_chain(const vxm_pass *pass, vxm_extents *extents)
{
    axis_state in[VXM_AXES], out[VXM_AXES];
    for (int a = 0; a < VXM_AXES; a++) {
        const vxm_extent extent = {pass->tile[a], (double)pass->domain[a],
                                   (double)vxm_tiles_along(pass, a)};
        extents->of[pass->feed_count + pass->stage_count - 1][a] = extent;
        const bool is_from_start = !pass->stages[pass->stage_count - 1].box.first[a];
        in[a] = (axis_state){extent, 1, .alignment = is_from_start ? pass->tile[a] : 0};
    }
    for (int s = pass->stage_count - 1; s >= 0; s--) {
        const vxm_stage *stage = &pass->stages[s];
        const vxm_node *node = &stage->node;
        memcpy(out, in, sizeof out);
        for (int a = 0; a < VXM_AXES; a++) {
            const int64_t length = node->in.shape[a];
            vxm_extent *extent = &in[a].extent;
            in[a] = out[node->follows[a]];
            if (vxm_reduces_in_order(stage) && a == node->reduction.axis &&
                !node->reduction.entries) {
                *extent = (vxm_extent){stage->depth, (double)length,
                                       (double)vxm_ceil_div(length, stage->depth)};
                in[a].alignment = stage->depth;
            } else {

                in[a] = node->affine[a] ? through_affine(node, a, out)
                                        : through_footprint(node, a, in[a]);
            }
            extent->largest = vxm_min(extent->largest, length);
            extent->total = fmin(extent->total, extent->cuts * (double)extent->largest);
            extents->of[vxm_region_number(pass, stage->input)][a] = *extent;
        }
    }
}

/* No stage of a pass that branches mixes axes, so one row of tiles shows all of an axis. */
static void measure_branches(const vxm_pass *pass, int a, vxm_region *regions, vxm_extents *extents)
{
    const bool cuts_into_slabs = pass->sliced >= 0 &&
                                 pass->stages[pass->sliced].node.reduction.axis == a &&
                                 !pass->stages[pass->sliced].node.reduction.entries;
    const int64_t last_slab = vxm_slabs_per_tile(pass) - 1;
    const int64_t first_slab = cuts_into_slabs ? 0 : last_slab;
    const int count = pass->feed_count + pass->stage_count;
    for (int r = 0; r < count; r++)
        extents->of[r][a] = (vxm_extent){0, 0, 0};
    for (int64_t position[VXM_AXES] = {0}; position[a] < vxm_tiles_along(pass, a); position[a]++) {
        for (int64_t slab = first_slab; slab <= last_slab; slab++) {
            vxm_locate_slab(pass, position, slab, regions);
            for (int r = 0; r < count; r++) {
                const bool is_state = r >= pass->feed_count &&
                                      pass->stages[r - pass->feed_count].timing == VXM_ACCUMULATES;
                if (vxm_is_empty(&regions[r]) || (is_state && slab < last_slab))
                    continue;
                vxm_extent *extent = &extents->of[r][a];
                const int64_t length = regions[r].along[a].ranges[0].count;
                *extent = (vxm_extent){vxm_max(extent->largest, length),
                                       extent->total + (double)length, extent->cuts + 1};
            }
        }
    }
}

static void measure_operand(const vxm_pass *pass, int f, vxm_extents *extents)
{
    const vxm_feed *feed = &pass->feeds[f];
    for (int a = 0; a < VXM_AXES; a++) {
        const int64_t length = feed->selected->image->shape[a];
        const int64_t depth = pass->stages[feed->first_use].depth;
        /* A list that does not fit comes again for each tile. */
        const double rounds = depth < length ? (double)vxm_tile_count(pass) : 1;
        if (feed->operand->access[a] == VXM_REDUCTION_INDEX)
            extents->of[f][a] = (vxm_extent){depth, rounds * (double)length,
                                             rounds * (double)vxm_ceil_div(length, depth)};
        else if (feed->operand->access[a] == VXM_WHOLE || length == 1)
            extents->of[f][a] = (vxm_extent){length, (double)length, 1};
        else
            extents->of[f][a] = vxm_extents_out(pass, extents, feed->first_use)[a];
    }
}

void vxm_measure_extents(const vxm_pass *pass, vxm_region *regions, vxm_extents *extents)
{
    if (!pass->branches)
        measure_chain(pass, extents);
    for (int a = 0; a < VXM_AXES && pass->branches; a++)
        measure_branches(pass, a, regions, extents);
    for (int f = 0; f < pass->feed_count; f++)
        if (pass->feeds[f].operand)
            measure_operand(pass, f, extents);
}

void vxm_largest_counts(const vxm_extent *along, int64_t *count)
{
    for (int a = 0; a < VXM_AXES; a++)
        count[a] = along[a].largest;
}

int64_t vxm_largest_voxels(const vxm_extent *along)
{
    int64_t count[VXM_AXES];
    vxm_largest_counts(along, count);
    return vxm_product(count, VXM_AXES);
}
