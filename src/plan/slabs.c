/* Where the tiles and slabs of a pass lie: regions are inferred backwards from its ends. */
#include "plan/pass.h"

__extension__ typedef __int128 wide_integer;

static int64_t slabs_of(const vxm_stage *stage)
{
    return stage->is_sliced ? vxm_ceil_div(vxm_reduction_length(&stage->node), stage->depth) : 1;
}

int64_t vxm_tile_count(const vxm_pass *pass)
{
    int64_t count = 1;
    for (int a = 0; a < VXM_AXES; a++)
        count *= vxm_tiles_along(pass, a);
    return count;
}

int64_t vxm_slabs_per_tile(const vxm_pass *pass)
{
    int64_t count = 1;
    for (int s = 0; s < pass->stage_count; s++)
        count *= slabs_of(&pass->stages[s]);
    return count;
}

bool vxm_overlaps_along_z(const vxm_pass *pass)
{
    for (int s = 0; s < pass->stage_count; s++)
        if (vxm_is_window(&pass->stages[s].node.footprint[VXM_Z]))
            return true;
    return false;
}

static vxm_range cut(int64_t index, int64_t extent, int64_t length)
{
    return (vxm_range){index * extent, vxm_min(extent, length - index * extent)};
}

const int *vxm_tile_order(const vxm_pass *pass)
{
    static const int file_order[] = {VXM_X, VXM_Y, VXM_Z, VXM_C, VXM_T, VXM_P};
    static const int z_fastest[] = {VXM_Z, VXM_X, VXM_Y, VXM_C, VXM_T, VXM_P};
    return vxm_overlaps_along_z(pass) ? z_fastest : file_order;
}

void vxm_locate_tile(const vxm_pass *pass, int64_t tile, int64_t *position)
{
    const int *order = vxm_tile_order(pass);
    for (int i = 0; i < VXM_AXES; i++) {
        const int64_t cuts = vxm_tiles_along(pass, order[i]);
        position[order[i]] = tile % cuts;
        tile /= cuts;
    }
}

static int64_t scaled(int64_t index, int64_t length, int64_t domain)
{
    return length == domain ? index : (int64_t)((wide_integer)index * length / domain);
}

/* The part of an axis of that length that a slab of the sliced reduction stands for. */
static vxm_range share_of_slab(const vxm_stage *sliced, int64_t slab, int64_t length)
{
    const int64_t whole = vxm_reduction_length(&sliced->node);
    const vxm_range range = cut(slab, sliced->depth, whole);
    const int64_t start = scaled(range.start, length, whole);
    return (vxm_range){start, scaled(range.start + range.count, length, whole) - start};
}

/* The share of an end that a tile or slab makes, counted from the start of that end's box. */
static vxm_bounds share_of_end(const vxm_pass *pass, const vxm_stage *end, const int64_t *position,
                               int64_t slab)
{
    vxm_bounds share;
    for (int a = 0; a < VXM_AXES; a++) {
        const int64_t domain = pass->domain[a], length = end->box.count[a];
        const vxm_range range = cut(position[a], pass->tile[a], domain);
        share.first[a] = scaled(range.start, length, domain);
        share.count[a] = scaled(range.start + range.count, length, domain) - share.first[a];
    }
    if (end->timing == VXM_STREAMS && slab >= 0) {
        const vxm_stage *sliced = &pass->stages[pass->sliced];
        const int axis = sliced->node.reduction.axis;
        const vxm_range range = share_of_slab(sliced, slab, end->box.count[axis]);
        share.first[axis] = range.start;
        share.count[axis] = range.count;
    }
    return share;
}

vxm_bounds vxm_box_of_result(const vxm_pass *pass, int result, const int64_t *position,
                             int64_t slab)
{
    return share_of_end(pass, &pass->stages[pass->results[result].stage], position, slab);
}

bool vxm_result_streams(const vxm_pass *pass, int result)
{
    return pass->stages[pass->results[result].stage].timing == VXM_STREAMS;
}

static void empty_what_waits(const vxm_pass *pass, int reached, bool is_last, vxm_region *regions)
{
    vxm_region *results = regions + pass->feed_count;
    for (int s = 0; s < pass->stage_count; s++)
        if (pass->branches ? !is_last && pass->stages[s].timing == VXM_WAITS : s >= reached)
            results[s].along[0].range_count = 0;
    for (int f = 0; f < pass->feed_count; f++)
        if (vxm_is_empty(&results[pass->feeds[f].first_use]))
            regions[f].along[0].range_count = 0;
}

void vxm_locate_slab(const vxm_pass *pass, const int64_t *position, int64_t slab,
                     vxm_region *regions)
{
    for (int r = 0; r < pass->feed_count + pass->stage_count; r++)
        regions[r].along[0].range_count = 0;
    int reached = pass->stage_count;
    /* In a chain, an earlier reduction runs through all its slabs for each slab of a later one. */
    const int64_t slabs = vxm_slabs_per_tile(pass);
    int64_t inner_slabs = slabs;
    for (int s = pass->stage_count - 1; s >= 0; s--) {
        const vxm_stage *stage = &pass->stages[s];
        const vxm_node *node = &stage->node;
        vxm_region *out = &regions[pass->feed_count + s], needed;
        if (stage->last_use < 0) {
            const vxm_bounds share = share_of_end(pass, stage, position, slab);
            for (int a = 0; a < VXM_AXES; a++)
                out->along[a] = vxm_span_of(stage->box.first[a] + share.first[a], share.count[a]);
        }
        vxm_needed_region(node, out, &needed);
        if (vxm_reduces_in_order(stage)) {
            const int64_t length = vxm_reduction_length(node);
            inner_slabs /= slabs_of(stage);
            out->slab = stage->timing == VXM_ACCUMULATES
                            ? share_of_slab(&pass->stages[pass->sliced], slab, length)
                            : cut(slab / inner_slabs % slabs_of(stage), stage->depth, length);
            if (!node->reduction.entries)
                needed.along[node->reduction.axis] = vxm_span_of(out->slab.start, out->slab.count);
            if (!vxm_is_last_slab(stage, out))
                reached = s + 1;
        }
        vxm_add_to_region(&regions[vxm_region_number(pass, stage->input)], &needed, pass->branches);
        for (int n = 0; n < node->operand_count; n++) {
            needed = vxm_operand_region(&node->operands[n], out);
            vxm_add_to_region(&regions[vxm_region_number(pass, stage->operands[n])], &needed,
                              pass->branches);
        }
    }
    empty_what_waits(pass, reached, slab == slabs - 1, regions);
}

bool vxm_is_first_slab(const vxm_region *region)
{
    return region->slab.start == 0;
}

bool vxm_is_last_slab(const vxm_stage *stage, const vxm_region *region)
{
    return region->slab.start + region->slab.count == vxm_reduction_length(&stage->node);
}
