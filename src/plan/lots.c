#include "plan/lots.h"

/* A lot reads its z halo anew, which this keeps a small part of it. */
enum { HALOS_DEEP = 8, LOTS_FOR_EACH_RANK = 4 };

int64_t vxm_common_extent(int64_t a, int64_t b, int64_t length)
{
    int64_t divisor = a;
    for (int64_t rest = b; rest;) {
        const int64_t next = divisor % rest;
        divisor = rest;
        rest = next;
    }
    return vxm_min(vxm_size_mul(a / divisor, b), length);
}

static int64_t count_lots(const vxm_pass *pass, const int64_t *tiles)
{
    int64_t count = 1;
    for (int a = 0; a < VXM_AXES; a++)
        count *= vxm_ceil_div(vxm_tiles_along(pass, a), tiles[a]);
    return count;
}

vxm_lots vxm_smallest_lots(const vxm_pass *pass, const vxm_setting *setting)
{
    vxm_lots lots;
    for (int a = 0; a < VXM_AXES; a++)
        lots.tiles[a] = vxm_ceil_div(
            vxm_common_extent(pass->tile[a], setting->unit[a], vxm_pass_shape(pass)[a]),
            pass->tile[a]);
    lots.count = count_lots(pass, lots.tiles);
    return lots;
}

vxm_lots vxm_choose_lots(const vxm_plan *plan)
{
    const vxm_pass *pass = &plan->pass;
    vxm_lots lots = vxm_smallest_lots(pass, &plan->setting);
    const int ranks = plan->setting.rank_count;
    const int64_t depth = pass->tile[VXM_Z], halo = plan->extents.of[0][VXM_Z].largest - depth;
    while (vxm_overlaps_along_z(pass) && lots.tiles[VXM_Z] < vxm_tiles_along(pass, VXM_Z) &&
           lots.tiles[VXM_Z] * depth < HALOS_DEEP * halo) {
        vxm_lots deeper = lots;
        deeper.tiles[VXM_Z] *= 2;
        deeper.count = count_lots(pass, deeper.tiles);
        if (ranks > 1 && deeper.count < (int64_t)LOTS_FOR_EACH_RANK * ranks)
            break;
        lots = deeper;
    }
    return lots;
}

int64_t vxm_tile_of_lot(const vxm_pass *pass, const vxm_lots *lots, int64_t lot, int64_t index)
{
    const int *order = vxm_tile_order(pass);
    int64_t tile = 0, stride = 1;
    for (int i = 0; i < VXM_AXES; i++) {
        const int64_t tiles = vxm_tiles_along(pass, order[i]), size = lots->tiles[order[i]];
        const int64_t cuts = vxm_ceil_div(tiles, size), first = lot % cuts * size;
        const int64_t count = vxm_min(size, tiles - first);
        tile += (first + index % count) * stride;
        stride *= tiles;
        lot /= cuts;
        index /= count;
    }
    return index ? -1 : tile;
}
