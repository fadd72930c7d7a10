#include "plan/extents.h"

#include <stdlib.h>

/* In closed form, since a chain may have any number of tiles along an axis. */
static void measure_chain(const vxm_pass *pass, int a, vxm_extents *extents)
{
    const int64_t shape = pass->domain[a];
    vxm_extent extent = {pass->tile[a], (double)shape, (double)vxm_ceil_div(shape, pass->tile[a])};
    extents->of[pass->feed_count + pass->stage_count - 1][a] = extent;
    /* A wrapped span is one run round the end of the axis, and grows as one, until a change of
     * length parts its two ends. */
    int64_t runs = 1;
    bool wrapped = false;
    for (int s = pass->stage_count - 1; s >= 0; s--) {
        const vxm_stage *stage = &pass->stages[s];
        const int64_t out_length = stage->node.out.shape[a];
        a = vxm_input_axis(&stage->node, a);
        const vxm_footprint *footprint = &stage->node.footprint[a];
        const int64_t length = stage->node.in.shape[a], step = llabs(footprint->step);
        if (vxm_reduces_in_order(stage) && a == stage->node.reduction.axis &&
            !stage->node.reduction.entries) {
            extent = (vxm_extent){stage->depth, (double)length,
                                  (double)vxm_ceil_div(length, stage->depth)};
        } else if (vxm_is_window(footprint)) {
            wrapped |= footprint->border == VXM_WRAP;
            extent.largest +=
                runs + wrapped > VXM_MAX_SPAN_RANGES ? length : runs * (footprint->width - 1);
            extent.total += (extent.cuts - 1) * (double)(footprint->width - 1);
        } else {
            extent.largest = (extent.largest - 1) * step + footprint->width;
            extent.total = (extent.total - extent.cuts) * (double)step +
                           extent.cuts * (double)footprint->width;
            if (wrapped && length != out_length) {
                runs++;
                wrapped = false;
            }
        }
        extent.largest = vxm_min(extent.largest, length);
        extent.total = fmin(extent.total, extent.cuts * (double)extent.largest);
        extents->of[vxm_region_number(pass, stage->input)][a] = extent;
    }
}

/* No stage of a pass that branches moves axes, so one row of tiles shows all of an axis. */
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
    for (int a = 0; a < VXM_AXES; a++) {
        if (pass->branches)
            measure_branches(pass, a, regions, extents);
        else
            measure_chain(pass, a, extents);
    }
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
