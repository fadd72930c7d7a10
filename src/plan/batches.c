#include "plan/batches.h"

/* A batch reads its z halo anew, which this keeps a small part of it. */
enum { HALOS_DEEP = 8, BATCHES_FOR_EACH_RANK = 4 };

static int64_t count_batches(const vxm_pass *pass, const int64_t *tiles)
{
    int64_t count = 1;
    for (int a = 0; a < VXM_AXES; a++)
        count *= vxm_ceil_div(vxm_tiles_along(pass, a), tiles[a]);
    return count;
}

vxm_batches vxm_smallest_batches(const vxm_pass *pass, const vxm_constraints *constraints)
{
    vxm_batches batches;
    for (int a = 0; a < VXM_AXES; a++)
        batches.tiles[a] = vxm_ceil_div(
            vxm_common_extent(pass->tile[a], constraints->unit[a], pass->domain[a]), pass->tile[a]);
    batches.count = count_batches(pass, batches.tiles);
    return batches;
}

vxm_batches vxm_choose_batches(const vxm_plan *plan)
{
    const vxm_pass *pass = &plan->pass;
    vxm_batches batches = vxm_smallest_batches(pass, &plan->constraints);
    const int ranks = plan->constraints.rank_count;
    const int64_t depth = pass->tile[VXM_Z], halo = plan->extents.of[0][VXM_Z].largest - depth;
    while (vxm_overlaps_along_z(pass) && batches.tiles[VXM_Z] < vxm_tiles_along(pass, VXM_Z) &&
           batches.tiles[VXM_Z] * depth < HALOS_DEEP * halo) {
        vxm_batches deeper = batches;
        deeper.tiles[VXM_Z] *= 2;
        deeper.count = count_batches(pass, deeper.tiles);
        if (ranks > 1 && deeper.count < (int64_t)BATCHES_FOR_EACH_RANK * ranks)
            break;
        batches = deeper;
    }
    return batches;
}

int64_t vxm_tile_of_batch(const vxm_pass *pass, const vxm_batches *batches, int64_t batch,
                          int64_t index)
{
    const int *order = vxm_tile_order(pass);
    int64_t tile = 0, stride = 1;
    for (int i = 0; i < VXM_AXES; i++) {
        const int64_t tiles = vxm_tiles_along(pass, order[i]), size = batches->tiles[order[i]];
        const int64_t cuts = vxm_ceil_div(tiles, size), first = batch % cuts * size;
        const int64_t count = vxm_min(size, tiles - first);
        tile += (first + index % count) * stride;
        stride *= tiles;
        batch /= cuts;
        index /= count;
    }
    return index ? -1 : tile;
}
