/* Where the tiles and slabs of a pass lie. */
#include "plan/pass.h"

static int64_t slabs_of(const vxm_stage *stage)
{
    return vxm_stage_reduces(stage) ? vxm_ceil_div(vxm_reduction_length(&stage->node), stage->depth)
                                    : 1;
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

static vxm_span cut(int64_t index, int64_t extent, int64_t length)
{
    return vxm_span_of(index * extent, vxm_min(extent, length - index * extent));
}

const int *vxm_tile_order(const vxm_pass *pass)
{
    static const int file_order[] = {VXM_X, VXM_Y, VXM_Z, VXM_C, VXM_T, VXM_P};
    static const int z_fastest[] = {VXM_Z, VXM_X, VXM_Y, VXM_C, VXM_T, VXM_P};
    return vxm_overlaps_along_z(pass) ? z_fastest : file_order;
}

vxm_region vxm_locate_tile(const vxm_pass *pass, int64_t tile)
{
    const int *order = vxm_tile_order(pass);
    vxm_region region;
    for (int i = 0; i < VXM_AXES; i++) {
        const int a = order[i];
        const int64_t cuts = vxm_tiles_along(pass, a);
        region.along[a] = cut(tile % cuts, pass->tile[a], vxm_pass_shape(pass)[a]);
        tile /= cuts;
    }
    return region;
}

int vxm_locate_slab(const vxm_pass *pass, int64_t tile, int64_t slab, vxm_region *regions)
{
    regions[pass->stage_count] = vxm_locate_tile(pass, tile);
    int reached = pass->stage_count;
    /* An earlier reduction runs through all its slabs for each slab of a later one. */
    int64_t inner_slabs = vxm_slabs_per_tile(pass);
    for (int s = pass->stage_count - 1; s >= 0; s--) {
        const vxm_stage *stage = &pass->stages[s];
        const vxm_node *node = &stage->node;
        vxm_needed_region(node, &regions[s + 1], &regions[s]);
        if (vxm_stage_reduces(stage)) {
            inner_slabs /= slabs_of(stage);
            const vxm_span taken =
                cut(slab / inner_slabs, stage->depth, vxm_reduction_length(node));
            regions[s].slab = taken.ranges[0];
            if (!node->reduction.entries)
                regions[s].along[node->reduction.axis] = taken;
            slab %= inner_slabs;
            if (!vxm_is_last_slab(stage, &regions[s]))
                reached = s + 1;
        }
    }
    return reached;
}

vxm_region vxm_feed_region(const vxm_pass *pass, int feed, const vxm_region *regions)
{
    const vxm_feed *fed = &pass->feeds[feed];
    vxm_region region = regions[fed->stage + 1];
    for (int a = 0; a < VXM_AXES; a++)
        if (fed->image.shape[a] == 1 || fed->whole >> a & 1)
            region.along[a] = vxm_span_of(0, fed->image.shape[a]);
    if (fed->listed)
        region.along[VXM_Y] =
            vxm_span_of(regions[fed->stage].slab.start, regions[fed->stage].slab.count);
    return region;
}

bool vxm_is_first_slab(const vxm_stage *stage, const vxm_region *in)
{
    return in->slab.start == 0;
}

bool vxm_is_last_slab(const vxm_stage *stage, const vxm_region *in)
{
    return in->slab.start + in->slab.count == vxm_reduction_length(&stage->node);
}
