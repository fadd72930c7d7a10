#include "kernel/items.h"
#include "steps/watershed/watershed_shared.h"

#define PLANE(type, stage) ((GLOBAL type *)(out + a->planes[stage]))
#define VALUES                                                             \
    ((GLOBAL char *)out + (a->stage == VXM_LEVELS  ? a->planes[VXM_LEVELS] \
                           : a->stage == VXM_STEPS ? a->planes[VXM_STEPS]  \
                                                   : a->planes[VXM_BASINS]))
#define RULES ((GLOBAL key *)(scratch + a->rules))
#define STAMPS ((GLOBAL uint32_t *)(scratch + a->stamps))
#define NOTES ((GLOBAL uint32_t *)(scratch + a->notes))

INLINE bool has_wide_values(const vxm_flood_arguments *a)
{
    return VXM_BITS == 64 && a->stage == VXM_LEVELS;
}

/* Labels are negated, so that the lowest is the best. */
INLINE key load_value(const vxm_flood_arguments *a, GLOBAL char *out, int64_t voxel)
{
    if (has_wide_values(a))
        return LOAD_LATEST(key, (GLOBAL key *)VALUES + voxel);
    const uint32_t value = LOAD_LATEST(uint32_t, (GLOBAL uint32_t *)VALUES + voxel);
    return a->stage == VXM_BASINS ? 0U - value : value;
}

INLINE void put_value(const vxm_flood_arguments *a, GLOBAL char *out, int64_t voxel, key value)
{
    if (has_wide_values(a))
        STORE_LATEST(key, (GLOBAL key *)VALUES + voxel, value);
    else
        STORE_LATEST(uint32_t, (GLOBAL uint32_t *)VALUES + voxel,
                     a->stage == VXM_BASINS ? 0U - (uint32_t)value : (uint32_t)value);
}

/* Bit 0 if the row lies `inset` positions after the first that a slab holds, and bit 1 if that far
 * before the last; only at an end with a neighbour. An inset of 0 finds the neighbours' own rows,
 * and one of 1 gives VXM_CHANGED_FIRST and VXM_CHANGED_LAST. */
INLINE uint32_t slab_ends_at(const vxm_flood_arguments *a, int32_t z, int32_t y, const int inset)
{
    const int32_t position = a->slab_axis ? y : z,
                  last = (a->slab_axis ? a->shape[1] : a->shape[0]) - 1;
    return (uint32_t)(a->has_before && position == inset) |
           (uint32_t)(a->has_after && position == last - inset) << 1;
}

INLINE int32_t sides_at(int32_t z, int32_t y, int32_t x, int32_t depth, int32_t height,
                        int32_t width)
{
    return (z == 0) | (z == depth - 1) << 1 | (y == 0) << 2 | (y == height - 1) << 3 |
           (x == 0) << 4 | (x == width - 1) << 5;
}

/* ---- The rules ---- */

/* The higher the lower the relief; 0 where it is NaN or infinitely high. */
INLINE key depth_at(const vxm_flood_arguments *a, GLOBAL const char *from)
{
    WITH_VOXEL_TYPE(a->type, const voxel value = *(GLOBAL const voxel *)from;
                    const key ordered = KEY_OF_VOXEL(value, a->type, 0, 0);
                    if ((voxel)0.5F == 0) return a->inverts ? ordered + 1 : ~ordered;
                    const real height = a->inverts ? -(real)value : (real)value;
                    return height < (real)INFINITY ? (a->inverts ? ordered : ~ordered) : 0)
}

/* The neighbours of equal level; none if the water enters here from a lower one. */
INLINE key plateau_rule(const vxm_flood_arguments *a, GLOBAL const key *level, int32_t sides)
{
    uint32_t equal = 0;
    bool is_entered = false;
    for (int n = 0; n < a->neighbours; n++) {
        const key theirs = a->sides[n] & sides ? 0 : level[a->in_plane[n]];
        is_entered |= theirs > *level;
        equal |= (uint32_t)(theirs == *level) << n;
    }
    return is_entered ? 0 : equal;
}

INLINE key parent_rule(const vxm_flood_arguments *a, GLOBAL const key *level,
                       GLOBAL const uint32_t *steps, int32_t sides)
{
    key best_level = 0;
    uint32_t best_steps = 0, parents = 0;
    for (int n = 0; n < a->neighbours; n++) {
        const int32_t apart = a->sides[n] & sides ? 0 : a->in_plane[n];
        const key their_level = apart ? level[apart] : 0;
        const uint32_t their_steps = steps[apart];
        const bool is_level = their_level == best_level;
        const bool is_better = (their_level > best_level) | (is_level & (their_steps > best_steps));
        parents =
            is_better ? 1U << n : parents | (uint32_t)(is_level & (their_steps == best_steps)) << n;
        best_level = is_better ? their_level : best_level;
        best_steps = is_better ? their_steps : best_steps;
    }
    return parents;
}

/* An item is a segment of a row. */
ITEM_KERNEL(make_rules, vxm_flood_arguments)
{
    uint32_t index[VXM_AXES];
    const int count = find_segment(&a->items, item, index);
    const int32_t row = (int32_t)(item / a->items.count[VXM_X]), y = row % a->shape[1],
                  z = row / a->shape[1] % a->shape[0], volume = row / a->shape[1] / a->shape[0];
    const int64_t first = (int64_t)row * a->shape[2] + index[VXM_X];
    const bool is_own = !slab_ends_at(a, z, y, 0);
    const uint32_t ends = slab_ends_at(a, z, y, 1);
    GLOBAL const char *relief = in + offset_of_index(&a->relief, index);
    GLOBAL const char *seeds = operand0 + offset_of_index(&a->seeds, index);
    GLOBAL const char *mask = a->has_mask ? operand1 + offset_of_index(&a->mask, index) : in;
    GLOBAL uint32_t *stamps =
        STAMPS +
        ((volume * a->tiles[0] + (z >> a->tile_bits[0])) * a->tiles[1] + (y >> a->tile_bits[1])) *
            (int64_t)a->tiles[2];
    GLOBAL const key *levels = PLANE(key, VXM_LEVELS) + first;
    GLOBAL key *rules = RULES + first;
    EACH_VOXEL(i, count)
        rules[i] = 0;
    /* A slab keeps the values of its earlier visits. */
    EACH_VOXEL(i, a->is_slab || has_wide_values(a) ? 0 : count)
        ((GLOBAL uint32_t *)VALUES)[first + i] = 0;
    EACH_VOXEL(i, a->is_slab || !has_wide_values(a) ? 0 : count)
        ((GLOBAL key *)VALUES)[first + i] = 0;
    const bool has_levels = a->stage != VXM_LEVELS;
    EACH_PLACE(i, is_own ? count : 0) {
        if (has_levels ? !levels[i] : a->has_mask && !mask[i * a->mask.stride[VXM_X]])
            continue;
        const key depth =
            has_levels ? levels[i] : depth_at(a, relief + i * a->relief.stride[VXM_X]);
        if (!depth)
            continue;
        const uint32_t seed = *(GLOBAL const uint32_t *)(seeds + i * a->seeds.stride[VXM_X]);
        const int32_t x = (int32_t)index[VXM_X] + i,
                      sides = sides_at(z, y, x, a->shape[0], a->shape[1], a->shape[2]);
        const key rule =
            seed || (!has_levels && a->is_flat) ? 0
            : !has_levels                       ? depth
            : a->stage == VXM_STEPS
                ? plateau_rule(a, levels + i, sides)
                : parent_rule(a, levels + i, PLANE(uint32_t, VXM_STEPS) + first + i, sides);
        if (rule) {
            rules[i] = rule;
#ifndef VXM_ON_GPU
            /* Threads would fight over the cache line. */
            if (LOAD_LATEST(uint32_t, stamps + (x >> a->tile_bits[2])))
                continue;
#endif
            STORE_LATEST(uint32_t, stamps + (x >> a->tile_bits[2]), 1U);
            continue;
        }
        const key fixed = !has_levels ? depth : a->stage == VXM_STEPS ? ~0U : 0U - seed;
        if (a->is_slab && (!fixed || load_value(a, out, first + i) == fixed))
            continue;
        put_value(a, out, first + i, fixed);
        if (ends && ends & ~LOAD_LATEST(uint32_t, NOTES + 1))
            ATOMIC_OR(NOTES + 1, ends);
    }
}

/* ---- Relaxing a tile ---- */

/* What the best of the neighbours that its rule names offers to a voxel. */
INLINE key offer_of(const vxm_flood_arguments *a, key best, key rule)
{
    return a->stage == VXM_LEVELS          ? LOWER(best, rule)
           : a->stage == VXM_STEPS && best ? best - 1
                                           : best;
}

typedef struct tile_place {
    int32_t at[3], corner[3]; /* in tiles, and in voxels */
    int64_t first_voxel;      /* of its volume */
} tile_place;

INLINE tile_place place_of_tile(const vxm_flood_arguments *a, uint32_t tile)
{
    tile_place place;
    UNROLL
    for (int w = 2; w >= 0; w--) {
        place.at[w] = (int32_t)(tile % (uint32_t)a->tiles[w]);
        place.corner[w] = place.at[w] << a->tile_bits[w];
        tile /= (uint32_t)a->tiles[w];
    }
    place.first_voxel = (int64_t)tile * a->shape[0] * a->shape[1] * a->shape[2];
    return place;
}

/* The number of the voxel at that place in the tile; -1 outside the volume. */
INLINE int64_t voxel_in_tile(const vxm_flood_arguments *a, const tile_place *place, int32_t z,
                             int32_t y, int32_t x)
{
    z += place->corner[0];
    y += place->corner[1];
    x += place->corner[2];
    const bool is_inside = (uint32_t)z < (uint32_t)a->shape[0] &&
                           (uint32_t)y < (uint32_t)a->shape[1] &&
                           (uint32_t)x < (uint32_t)a->shape[2];
    return is_inside ? place->first_voxel + (z * a->shape[1] + y) * a->shape[2] + x : -1;
}

INLINE int32_t cell_in_tile(const vxm_flood_arguments *a, int32_t z, int32_t y, int32_t x)
{
    return ((z + a->halo[0]) * a->cells[1] + y + a->halo[1]) * a->cells[2] + x + a->halo[2];
}

/* The sides of its tile that a changed voxel lies on, and above those the ends of the slab. */
INLINE uint32_t changes_at(const vxm_flood_arguments *a, const tile_place *place, int32_t z,
                           int32_t y, int32_t x)
{
    return (uint32_t)sides_at(z, y, x, 1 << a->tile_bits[0], 1 << a->tile_bits[1],
                              1 << a->tile_bits[2]) |
           slab_ends_at(a, place->corner[0] + z, place->corner[1] + y, 1) << 6;
}

INLINE void wake_neighbour(const vxm_flood_arguments *a, GLOBAL char *scratch, uint32_t tile,
                           const tile_place *place, uint32_t changes, int n)
{
    const int32_t sides = a->sides[n];
    if (!n && changes >> 6)
        ATOMIC_OR(NOTES + 1, changes >> 6);
    if (sides & (~(int32_t)changes | sides_at(place->at[0], place->at[1], place->at[2], a->tiles[0],
                                              a->tiles[1], a->tiles[2])))
        return;
    int32_t apart = 0;
    UNROLL
    for (int w = 0; w < 3; w++)
        apart = apart * a->tiles[w] + (sides >> (2 * w + 1) & 1) - (sides >> 2 * w & 1);
#ifdef VXM_ON_GPU
    STORE_LATEST(uint32_t, STAMPS + tile + apart, (uint32_t)a->round + 1);
#else
    /* The CPU takes a stamp away as it starts on a tile, and must then see what was changed. A
     * stamp of just 2 tells it that only the halo has. */
    __atomic_fetch_or(STAMPS + tile + apart, 2, __ATOMIC_SEQ_CST);
#endif
    STORE_LATEST(uint32_t, NOTES, (uint32_t)a->round + 1);
}

#ifdef VXM_ON_GPU

enum { TILE_VOXELS = VXM_BLOCK_THREADS * VXM_TILE_COLUMN };

/* A warp takes a row, and then the threads take the two ends of each. */
INLINE void load_cells(const vxm_flood_arguments *a, GLOBAL char *out, const tile_place *place,
                       IN_SHARED key *cells)
{
    enum { SIDE = VXM_TILE_COLUMN + 2 };
    const int rows = a->cells[0] * a->cells[1];
    UNROLL_BY_4
    for (int n = THREAD; n < rows * (VXM_WARP + 2); n += VXM_BLOCK_THREADS) {
        const int end = n - rows * VXM_WARP, row = end < 0 ? n / VXM_WARP : end / 2,
                  x = end < 0   ? n % VXM_WARP
                      : end % 2 ? VXM_WARP
                                : -1;
        const int64_t voxel = a->halo[1]
                                  ? voxel_in_tile(a, place, row / SIDE - 1, row % SIDE - 1, x)
                                  : voxel_in_tile(a, place, row - 1, 0, x);
        cells[row * (VXM_WARP + 2) + x + 1] = voxel < 0 ? 0 : load_value(a, out, voxel);
    }
}

/* A tile's voxels are numbered column by column, along the depth. */
INLINE void split_own(const vxm_flood_arguments *a, int own, int32_t *zyx)
{
    const int column = own / VXM_TILE_COLUMN, row = column / VXM_WARP;
    zyx[0] = own % VXM_TILE_COLUMN + (a->halo[1] ? 0 : row * VXM_TILE_COLUMN);
    zyx[1] = a->halo[1] ? row : 0;
    zyx[2] = column % VXM_WARP;
}

INLINE key rule_of_own(const vxm_flood_arguments *a, GLOBAL char *scratch, const tile_place *place,
                       int own)
{
    int32_t zyx[3];
    split_own(a, own, zyx);
    const int64_t voxel = voxel_in_tile(a, place, zyx[0], zyx[1], zyx[2]);
    return voxel < 0 ? 0 : RULES[voxel];
}

/* Returns whether the cell has changed. Other threads may be changing its neighbours. */
INLINE bool relax_cell(const vxm_flood_arguments *a, IN_SHARED volatile key *cell, key rule)
{
    const uint32_t named = a->stage == VXM_LEVELS ? ~0U : (uint32_t)rule;
    key best = 0;
    EACH(n, 6)
        best = max(best, named >> n & 1 && n < a->neighbours ? (key)cell[a->in_tile[n]] : 0);
    NO_UNROLL
    for (int n = 6; n < a->neighbours; n++)
        best = max(best, named >> n & 1 ? (key)cell[a->in_tile[n]] : 0);
    best = offer_of(a, best, rule);
    if (best <= *cell)
        return false;
    *cell = best;
    return true;
}

/* A block takes a tile. It lists the voxels that have a rule, so that a sparse mask keeps whole
 * warps busy, and each thread takes its share of those to and fro. A tile that is not due passes
 * the barriers too, as PoCL needs. */
CROWDED_KERNEL(relax_tiles, VXM_BLOCK_THREADS, 160 / VXM_BITS, const vxm_flood_arguments arguments)
{
    SHARED key cells[VXM_TILE_CELLS];
    SHARED uint16_t list[TILE_VOXELS];
    SHARED uint32_t is_due, listed, last_busy_turn, changes;
    const vxm_flood_arguments *a = &arguments;
    /* One thread reads the stamp, since neighbours may change it meanwhile. */
    if (!THREAD) {
        is_due = LOAD_LATEST(uint32_t, STAMPS + BLOCK) >= (uint32_t)a->round;
        listed = last_busy_turn = changes = 0;
    }
    BARRIER();
    if (is_due) {
        const tile_place place = place_of_tile(a, BLOCK);
        uint32_t ruled = 0;
        EACH(i, VXM_TILE_COLUMN)
            ruled |= (uint32_t)(rule_of_own(a, scratch, &place, THREAD * VXM_TILE_COLUMN + i) != 0)
                     << i;
        load_cells(a, out, &place, cells);
        for (uint32_t at = ruled ? ATOMIC_ADD(&listed, (uint32_t)ONES_IN_32(ruled)) : 0; ruled;
             ruled &= ruled - 1)
            list[at++] = (uint16_t)(THREAD * VXM_TILE_COLUMN + TRAILING_ZEROS(ruled));
    }
    BARRIER();
    const int share = ((int)listed + VXM_BLOCK_THREADS - 1) / VXM_BLOCK_THREADS,
              first = THREAD * share, count = min(share, (int)listed - first);
    key rules[VXM_TILE_COLUMN] = {0};
    int32_t own_cells[VXM_TILE_COLUMN] = {0};
    if (count > 0) {
        const tile_place place = place_of_tile(a, BLOCK);
        EACH(i, VXM_TILE_COLUMN) {
            if (i < count) {
                int32_t zyx[3];
                split_own(a, list[first + i], zyx);
                own_cells[i] = cell_in_tile(a, zyx[0], zyx[1], zyx[2]);
                rules[i] = rule_of_own(a, scratch, &place, list[first + i]);
            }
        }
    }
    uint32_t changed = 0, turn = 0;
    do {
        BARRIER();
        turn++;
        uint32_t now = 0;
        if (count > 0) {
            EACH(k, 2 * VXM_TILE_COLUMN - 1) {
                const int i = k < VXM_TILE_COLUMN ? k : 2 * VXM_TILE_COLUMN - 2 - k;
                if (i < count) {
                    KEEP_IN_LOOP(own_cells[i]);
                    now |= (uint32_t)relax_cell(a, cells + own_cells[i], rules[i]) << i;
                }
            }
        }
        changed |= now;
        if (now)
            last_busy_turn = turn;
        BARRIER();
    } while (last_busy_turn == turn);
    if (changed) {
        const tile_place place = place_of_tile(a, BLOCK);
        uint32_t own = 0;
        for (; changed; changed &= changed - 1) {
            int32_t zyx[3];
            split_own(a, list[first + TRAILING_ZEROS(changed)], zyx);
            put_value(a, out, voxel_in_tile(a, &place, zyx[0], zyx[1], zyx[2]),
                      cells[cell_in_tile(a, zyx[0], zyx[1], zyx[2])]);
            own |= changes_at(a, &place, zyx[0], zyx[1], zyx[2]);
        }
        ATOMIC_OR(&changes, own);
    }
    BARRIER();
    if (changes && THREAD < a->neighbours) {
        const tile_place place = place_of_tile(a, BLOCK);
        wake_neighbour(a, scratch, BLOCK, &place, changes, THREAD);
    }
}

#endif
