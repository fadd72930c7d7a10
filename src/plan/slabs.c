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

/* The tile's share of an end, counted from the start of that end's box. */
static vxm_bounds share_of_end(const vxm_pass *pass, const vxm_stage *end, const int64_t *position)
{
    vxm_bounds share;
    for (int a = 0; a < VXM_AXES; a++) {
        const int64_t domain = pass->domain[a], length = end->box.count[a];
        const vxm_range range = cut(position[a], pass->tile[a], domain);
        share.first[a] = scaled(range.start, length, domain);
        share.count[a] = scaled(range.start + range.count, length, domain) - share.first[a];
    }
    return share;
}

vxm_bounds vxm_box_of_result(const vxm_pass *pass, int result, const int64_t *position)
{
    return share_of_end(pass, &pass->stages[pass->results[result].stage], position);
}

int vxm_locate_slab(const vxm_pass *pass, const int64_t *position, int64_t slab,
                    vxm_region *regions)
{
    for (int r = 0; r < pass->feed_count + pass->stage_count; r++)
        regions[r].along[0].range_count = 0;
    int reached = pass->stage_count;
    /* An earlier reduction runs through all its slabs for each slab of a later one. */
    int64_t inner_slabs = vxm_slabs_per_tile(pass);
    for (int s = pass->stage_count - 1; s >= 0; s--) {
        const vxm_stage *stage = &pass->stages[s];
        const vxm_node *node = &stage->node;
        vxm_region *out = &regions[pass->feed_count + s], needed;
        if (stage->last_use < 0) {
            const vxm_bounds share = share_of_end(pass, stage, position);
            for (int a = 0; a < VXM_AXES; a++)
                out->along[a] = vxm_span_of(stage->box.first[a] + share.first[a], share.count[a]);
        }
        vxm_needed_region(node, out, &needed);
        if (vxm_reduces_in_order(stage)) {
            inner_slabs /= slabs_of(stage);
            out->slab = cut(slab / inner_slabs, stage->depth, vxm_reduction_length(node));
            slab %= inner_slabs;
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
    return reached;
}

bool vxm_is_first_slab(const vxm_region *region)
{
    return region->slab.start == 0;
}

bool vxm_is_last_slab(const vxm_stage *stage, const vxm_region *region)
{
    return region->slab.start + region->slab.count == vxm_reduction_length(&stage->node);
}
