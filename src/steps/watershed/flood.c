#include "steps/watershed/flood.h"

#include "steps/masks/prefix_sums.h"

/* At this depth, looking ahead costs as much as counting the mask would. */
enum { AMPLE_DEPTH = 512 };

static void list_neighbours(vxm_flood_arguments *a, int connectivity)
{
    for (int n = 0; n < 27; n++) {
        const int moves[] = {n / 9 - 1, n / 3 % 3 - 1, n % 3 - 1};
        int32_t axes = 0, in_tile = 0, sides = 0;
        for (int w = 0; w < 3; w++) {
            axes += !moves[w] ? 0 : a->halo[w] ? 1 : 4;
            in_tile = in_tile * a->cells[w] + moves[w];
            sides |= moves[w] ? 1 << (2 * w + (moves[w] > 0)) : 0;
        }
        if (!axes || axes > connectivity + 1)
            continue;
        a->in_words[a->neighbours] = (moves[0] * a->shape[1] + moves[1]) * a->row_words;
        a->in_row[a->neighbours] = moves[2];
        a->in_tile[a->neighbours] = in_tile;
        a->sides[a->neighbours++] = sides;
    }
}

int64_t vxm_count_flood_tiles(const vxm_flood_arguments *a, const int64_t *count)
{
    int64_t tiles = vxm_product(count, VXM_AXES);
    for (int w = 0; w < 3; w++)
        tiles = tiles / a->shape[w] * a->tiles[w];
    return tiles;
}

vxm_flood_arguments vxm_lay_out_flood(const vxm_node *node, const int64_t *count, int64_t entries,
                                      bool is_slab, bool on_host)
{
    /* For a GPU and the CPU, and for a volume and a frame. */
    static const int32_t tile_bits[2][2][3] = {{{3, 3, 5}, {6, 0, 5}}, {{4, 4, 6}, {7, 0, 7}}};
    const vxm_flooding *flooding = node->table;
    vxm_flood_arguments a = {.type = node->in.type,
                             .inverts = flooding->inverts,
                             .is_flat = flooding->is_flat,
                             .has_mask = node->operand_count > 1};
    int64_t shape[3];
    vxm_volume_shape(&flooding->volume, count, shape);
    for (int w = 0; w < 3; w++) {
        /* A slab's positions come first, so that each is a stretch of its entries. */
        a.shape[w] = (int32_t)shape[is_slab && node->sweeps->is_inner && w < 2 ? 1 - w : w];
        a.tile_bits[w] = tile_bits[on_host][flooding->volume.count < 3][w];
        const int32_t tile = 1 << a.tile_bits[w];
        a.tiles[w] = (int32_t)vxm_ceil_div(a.shape[w], tile);
        a.halo[w] = tile > 1;
        a.cells[w] = (on_host ? (int32_t)vxm_min(tile, a.shape[w]) : tile) + 2 * a.halo[w];
    }
    a.row_words = (int32_t)vxm_ceil_div(shape[2], 32);
    a.end_free = a.shape[0];
    list_neighbours(&a, flooding->connectivity);
    const int64_t words = vxm_most_entries(count, shape[2], 32) + 1,
                  word_bytes = vxm_round_up(4 * words, 8), narrow = vxm_round_up(4 * entries, 8),
                  keys = narrow * node->bits / 32;
    vxm_flood_places *places = &a.places;
    *places = (vxm_flood_places){0, word_bytes, .totals = 2 * word_bytes};
    places->values[VXM_LEVELS] = places->totals + vxm_spare_bytes(words);
    places->values[VXM_STEPS] = places->values[VXM_LEVELS] + keys;
    places->values[VXM_BASINS] = places->values[VXM_STEPS] + narrow;
    places->rules = places->values[VXM_BASINS] + narrow;
    places->stamps = places->rules + keys;
    places->highest_stamp = places->stamps + 4 * vxm_count_flood_tiles(&a, count);
    places->threads = vxm_round_up(places->highest_stamp + 4, 8);
    return a;
}

int64_t vxm_flood_thread_bytes(const vxm_flood_arguments *a, int bits)
{
    /* A vector may be read past the last rule. */
    return vxm_round_up(((int64_t)a->cells[0] * a->cells[1] * a->cells[2] + 1) * (bits / 4 + 5),
                        64) +
           64;
}

static int64_t bytes_of(const vxm_node *node, const int64_t *count, int64_t entries, bool is_slab,
                        int thread_count)
{
    if (vxm_product(count, VXM_AXES) > VXM_MAX_VIEW_VOXELS)
        return vxm_size_mul(17, vxm_product(count, VXM_AXES));
    const vxm_flood_arguments a =
        vxm_lay_out_flood(node, count, entries, is_slab, thread_count > 0);
    return a.places.threads + thread_count * vxm_flood_thread_bytes(&a, node->bits);
}

static int64_t slab_bytes(const vxm_node *node, const int64_t *count, int64_t entries,
                          int thread_count)
{
    return bytes_of(node, count, entries, true, thread_count);
}

static int64_t scratch_bytes(const vxm_node *node, const int64_t *in, const int64_t *out,
                             int thread_count)
{
    return bytes_of(node, in, vxm_product(in, VXM_AXES), false, thread_count);
}

static vxm_status run(const vxm_call *call, vxm_error *error)
{
    return VXM_SIMD_PICK(vxm_flood, call->site.isa, call->node->bits)(call, error);
}

vxm_status vxm_add_flood(vxm_value **relief, vxm_flooding flooding, const vxm_beside *seeds,
                         const vxm_beside *mask, vxm_error *error)
{
    static const vxm_operator flood = {
        .run = {run, run}, .scratch_bytes = scratch_bytes, .paces = true, .needs_float64 = true};
    vxm_node *node;
    VXM_TRY(vxm_add_node(&flood, relief, &node, error));
    VXM_TRY(vxm_add_operand(node, seeds->value, &seeds->laid_out, error));
    if (mask->value)
        VXM_TRY(vxm_add_operand(node, mask->value, &mask->laid_out, error));
    VXM_TRY(vxm_node_table(node, sizeof flooding, error));
    *(vxm_flooding *)node->table = flooding;
    node->table_bytes = 0;
    /* A key needs one value more than 32-bit integers have, for what is unreached. */
    node->bits = vxm_fits_float32(node->in.type) ? 32 : 64;
    node->out.type = VXM_UINT32;
    node->meaning = vxm_labels_over(&node->in, &flooding.volume);
    node->operations += 600;
    enum { THE_MASK = 1 << 2 };
    const int entry_bytes = node->bits / 8 + 8;
    const vxm_sweeps sweeps = {.order = VXM_UNTIL_SETTLED,
                               .is_inner = true,
                               .entry_voxels = 1,
                               .face_entry_bytes = {entry_bytes, entry_bytes, entry_bytes},
                               .ample_depth = mask->value ? AMPLE_DEPTH : 0,
                               .counted_inputs = THE_MASK,
                               .slab_bytes = slab_bytes};
    return vxm_take_whole_volumes(node, &flooding.volume, &sweeps, error);
}
