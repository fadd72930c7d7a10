#include "kernel/items.h"
#include "steps/watershed/watershed_shared.h"

#define BITS ((GLOBAL uint32_t *)(scratch + a->places.bits))
#define FIRST_ENTRIES ((GLOBAL uint32_t *)(scratch + a->places.first_entries))
#define LEVELS ((GLOBAL key *)(scratch + a->places.values[VXM_LEVELS]))
#define STEPS ((GLOBAL uint32_t *)(scratch + a->places.values[VXM_STEPS]))
#define BASINS ((GLOBAL uint32_t *)(scratch + a->places.values[VXM_BASINS]))
#define VALUES                                                         \
    (scratch + (a->stage == VXM_LEVELS  ? a->places.values[VXM_LEVELS] \
                : a->stage == VXM_STEPS ? a->places.values[VXM_STEPS]  \
                                        : a->places.values[VXM_BASINS]))
#define RULES ((GLOBAL key *)(scratch + a->places.rules))
#define STAMPS ((GLOBAL uint32_t *)(scratch + a->places.stamps))
#define HIGHEST_STAMP ((GLOBAL uint32_t *)(scratch + a->places.highest_stamp))

/* `x` counts from the first voxel of that word, and may lie in another. -1 if it has no entry. */
INLINE int32_t entry_at(const vxm_flood_arguments *a, GLOBAL char *scratch, int32_t word, int32_t x)
{
    word += x >> 5;
    const uint32_t up_to = BITS[word] << (31 - (x & 31));
    const int32_t entry = (int32_t)FIRST_ENTRIES[word] - 1 + ONES_IN_32(up_to);
    return up_to >> 31 ? entry : -1;
}

/* The first of a segment's voxels from `i` on that has an entry, or at least `end`. The segment
 * starts at `x`. */
INLINE int next_held(const vxm_flood_arguments *a, GLOBAL char *scratch, int32_t word, int32_t x,
                     int i, int end)
{
    for (; i<end; i += SEGMENT_STEP> 1 ? SEGMENT_STEP : 32 - ((x + i) & 31)) {
        const uint32_t ahead = BITS[word + ((x + i) >> 5)] >> ((x + i) & 31);
        if (SEGMENT_STEP > 1 ? ahead & 1 : ahead)
            return SEGMENT_STEP > 1 ? i : i + TRAILING_ZEROS(ahead);
    }
    return i;
}

#define EACH_HELD(i, word, x, count)                                                             \
    for (int i = 0;                                                                              \
         ((i) = next_held(a, scratch, word, x, i, (count)*SEGMENT_STEP)) < (count)*SEGMENT_STEP; \
         (i) += SEGMENT_STEP)

INLINE bool has_wide_values(const vxm_flood_arguments *a)
{
    return VXM_BITS == 64 && a->stage == VXM_LEVELS;
}

/* Labels are negated, so that the lowest is the best. */
INLINE key load_value(const vxm_flood_arguments *a, GLOBAL char *scratch, int32_t entry)
{
    if (has_wide_values(a))
        return LOAD_LATEST(key, (GLOBAL key *)VALUES + entry);
    const uint32_t value = LOAD_LATEST(uint32_t, (GLOBAL uint32_t *)VALUES + entry);
    return a->stage == VXM_BASINS ? 0U - value : value;
}

INLINE void put_value(const vxm_flood_arguments *a, GLOBAL char *scratch, int32_t entry, key value)
{
    if (has_wide_values(a))
        STORE_LATEST(key, (GLOBAL key *)VALUES + entry, value);
    else
        STORE_LATEST(uint32_t, (GLOBAL uint32_t *)VALUES + entry,
                     a->stage == VXM_BASINS ? 0U - (uint32_t)value : (uint32_t)value);
}

INLINE int32_t sides_at(int32_t z, int32_t y, int32_t x, int32_t depth, int32_t height,
                        int32_t width)
{
    return (z == 0) | (z == depth - 1) << 1 | (y == 0) << 2 | (y == height - 1) << 3 |
           (x == 0) << 4 | (x == width - 1) << 5;
}

/* ---- Packing and painting: unless it says otherwise, an item is a segment of a row ---- */

/* The higher the lower the relief; 0 where it is NaN or infinitely high. */
INLINE key depth_at(const vxm_flood_arguments *a, GLOBAL const char *from)
{
    WITH_VOXEL_TYPE(a->type, const voxel value = *(GLOBAL const voxel *)from;
                    const key ordered = KEY_OF_VOXEL(value, a->type, 0, 0);
                    if ((voxel)0.5F == 0) return a->inverts ? ordered + 1 : ~ordered;
                    const real height = a->inverts ? -(real)value : (real)value;
                    return height < (real)INFINITY ? (a->inverts ? ordered : ~ordered) : 0)
}

/* An item is a word. */
ITEM_KERNEL(find_bits, vxm_flood_arguments)
{
    uint32_t index[VXM_AXES];
    split_number(item, a->items.count, index, VXM_X);
    const int64_t word = offset_of_index(&a->words, index) + index[VXM_X];
    index[VXM_X] *= 32;
    const int count = LOWER(32, a->shape[2] - (int32_t)index[VXM_X]);
    const uint32_t bits = a->has_mask ? foreground_bits(operand1 + offset_of_index(&a->mask, index),
                                                        VXM_UINT8, a->mask.stride[VXM_X], count, 0)
                                      : ~0U >> (32 - count);
    BITS[word] = bits;
    FIRST_ENTRIES[word] = (uint32_t)ONES_IN_32(bits);
}

/* The reliefs become the first rules, and the seeds the first labels. */
ITEM_KERNEL(pack_entries, vxm_flood_arguments)
{
    uint32_t index[VXM_AXES];
    const int count = find_segment(&a->items, item, index);
    const int32_t word = (int32_t)offset_of_index(&a->words, index), x = (int32_t)index[VXM_X];
    GLOBAL const char *relief = in + offset_of_index(&a->relief, index);
    GLOBAL const char *seeds = operand0 + offset_of_index(&a->seeds, index);
    EACH_HELD(i, word, x, count) {
        const int32_t entry = entry_at(a, scratch, word, x + i);
        const key depth = depth_at(a, relief + i * a->relief.stride[VXM_X]);
        RULES[entry] = depth;
        BASINS[entry] = depth ? *(GLOBAL const uint32_t *)(seeds + i * a->seeds.stride[VXM_X]) : 0;
    }
}

ITEM_KERNEL(paint_basins, vxm_flood_arguments)
{
    uint32_t index[VXM_AXES], made[SEGMENT] = {0};
    const int count = find_segment(&a->items, item, index);
    const int32_t word = (int32_t)offset_of_index(&a->words, index),
                  x = (int32_t)index[VXM_X] + a->first_column;
#ifdef VXM_ON_GPU
    EACH_VOXEL(i, count) {
        const int32_t entry = entry_at(a, scratch, word, x + i);
        made[OWN(i)] = entry < 0 ? 0 : BASINS[entry];
    }
#else
    EACH_HELD(i, word, x, count)
        made[i] = BASINS[entry_at(a, scratch, word, x + i)];
#endif
    GLOBAL char *to = out + offset_of_index(&a->out, index);
    if (a->out.stride[VXM_X] == 4) {
        EACH_VOXEL(i, count)
            ((GLOBAL uint32_t *)to)[i] = made[OWN(i)];
    } else {
        EACH_VOXEL(i, count)
            *(GLOBAL uint32_t *)(to + i * a->out.stride[VXM_X]) = made[OWN(i)];
    }
}

/* ---- The rules ---- */

/* A voxel, with its row's first word and the sides of the volume that it lies on. */
typedef struct voxel_place {
    int32_t word, x, sides;
} voxel_place;

INLINE int32_t neighbour_of(const vxm_flood_arguments *a, GLOBAL char *scratch, voxel_place place,
                            int n)
{
    return a->sides[n] & place.sides
               ? -1
               : entry_at(a, scratch, place.word + a->in_words[n], place.x + a->in_row[n]);
}

/* The neighbours of equal level; none if the water enters here from a lower one. */
INLINE key plateau_rule(const vxm_flood_arguments *a, GLOBAL char *scratch, voxel_place place,
                        key level)
{
    uint32_t equal = 0;
    for (int n = 0; n < a->neighbours; n++) {
        const int32_t other = neighbour_of(a, scratch, place, n);
        const key theirs = other < 0 ? 0 : LEVELS[other];
        if (theirs > level)
            return 0;
        equal |= (uint32_t)(theirs == level) << n;
    }
    return equal;
}

INLINE key parent_rule(const vxm_flood_arguments *a, GLOBAL char *scratch, voxel_place place)
{
    key best_level = 0;
    uint32_t best_steps = 0, parents = 0;
    for (int n = 0; n < a->neighbours; n++) {
        const int32_t other = neighbour_of(a, scratch, place, n);
        const key their_level = other < 0 ? 0 : LEVELS[HIGHER(other, 0)];
        const uint32_t their_steps = STEPS[HIGHER(other, 0)];
        const bool is_level = (their_level == best_level) & (other >= 0);
        const bool is_better = (their_level > best_level) | (is_level & (their_steps > best_steps));
        parents =
            is_better ? 1U << n : parents | (uint32_t)(is_level & (their_steps == best_steps)) << n;
        best_level = is_better ? their_level : best_level;
        best_steps = is_better ? their_steps : best_steps;
    }
    return parents;
}

/* Gives the entry its first value too. */
INLINE key rule_for(const vxm_flood_arguments *a, GLOBAL char *scratch, voxel_place place,
                    int32_t entry)
{
    const bool is_seed = BASINS[entry];
    if (a->stage == VXM_LEVELS) {
        const key depth = RULES[entry];
        LEVELS[entry] = is_seed || a->is_flat ? depth : 0;
        return is_seed || a->is_flat ? 0 : depth;
    }
    const key level = LEVELS[entry];
    const key rule = is_seed || !level       ? 0
                     : a->stage == VXM_STEPS ? plateau_rule(a, scratch, place, level)
                                             : parent_rule(a, scratch, place);
    if (a->stage == VXM_STEPS)
        STEPS[entry] = level && !rule ? ~0U : 0;
    return rule;
}

/* An item is a segment of a row. */
ITEM_KERNEL(make_rules, vxm_flood_arguments)
{
    uint32_t index[VXM_AXES];
    const int count = find_segment(&a->items, item, index);
    const int32_t row = (int32_t)(item / a->items.count[VXM_X]), y = row % a->shape[1],
                  z = row / a->shape[1] % a->shape[0], volume = row / a->shape[1] / a->shape[0];
    const int32_t word = row * a->row_words, left = (int32_t)index[VXM_X];
    const bool is_free = z >= a->first_free && z < a->end_free;
    GLOBAL uint32_t *stamps =
        STAMPS +
        ((volume * a->tiles[0] + (z >> a->tile_bits[0])) * a->tiles[1] + (y >> a->tile_bits[1])) *
            (int64_t)a->tiles[2];
    EACH_HELD(i, word, left, count) {
        const int32_t x = left + i, entry = entry_at(a, scratch, word, x);
        const voxel_place place = {word, x,
                                   sides_at(z, y, x, a->shape[0], a->shape[1], a->shape[2])};
        const key rule = is_free ? rule_for(a, scratch, place, entry) : 0;
        RULES[entry] = rule;
#ifndef VXM_ON_GPU
        /* Threads would fight over the cache line. */
        if (LOAD_LATEST(uint32_t, stamps + (x >> a->tile_bits[2])))
            continue;
#endif
        if (rule)
            STORE_LATEST(uint32_t, stamps + (x >> a->tile_bits[2]), 1U);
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
    int32_t first_row;        /* of its volume */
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
    place.first_row = (int32_t)tile * a->shape[0] * a->shape[1];
    return place;
}

/* The word of the tile's first column in that row of it; -1 outside the volume. */
INLINE int32_t word_in_tile(const vxm_flood_arguments *a, const tile_place *place, int32_t z,
                            int32_t y)
{
    z += place->corner[0];
    y += place->corner[1];
    return (uint32_t)z < (uint32_t)a->shape[0] && (uint32_t)y < (uint32_t)a->shape[1]
               ? (place->first_row + z * a->shape[1] + y) * a->row_words + place->corner[2] / 32
               : -1;
}

/* -1 outside the volume or the mask. */
INLINE int32_t entry_in_tile(const vxm_flood_arguments *a, GLOBAL char *scratch,
                             const tile_place *place, int32_t z, int32_t y, int32_t x)
{
    const int32_t word = word_in_tile(a, place, z, y);
    return word >= 0 && (uint32_t)(place->corner[2] + x) < (uint32_t)a->shape[2]
               ? entry_at(a, scratch, word, x)
               : -1;
}

INLINE int32_t cell_in_tile(const vxm_flood_arguments *a, int32_t z, int32_t y, int32_t x)
{
    return ((z + a->halo[0]) * a->cells[1] + y + a->halo[1]) * a->cells[2] + x + a->halo[2];
}

/* The sides of its tile that a changed voxel lies on. */
INLINE uint32_t changes_at(const vxm_flood_arguments *a, int32_t z, int32_t y, int32_t x)
{
    return (uint32_t)sides_at(z, y, x, 1 << a->tile_bits[0], 1 << a->tile_bits[1],
                              1 << a->tile_bits[2]);
}

INLINE void wake_neighbour(const vxm_flood_arguments *a, GLOBAL char *scratch, uint32_t tile,
                           const tile_place *place, uint32_t changes, int n)
{
    const int32_t sides = a->sides[n];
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
    STORE_LATEST(uint32_t, HIGHEST_STAMP, (uint32_t)a->round + 1);
}

#ifdef VXM_ON_GPU

enum { TILE_VOXELS = VXM_BLOCK_THREADS * VXM_TILE_COLUMN };

/* A warp takes a row, and then the threads take the two ends of each. */
INLINE void load_cells(const vxm_flood_arguments *a, GLOBAL char *scratch, const tile_place *place,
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
        const int32_t entry = entry_in_tile(a, scratch, place, (a->halo[1] ? row / SIDE : row) - 1,
                                            a->halo[1] ? row % SIDE - 1 : 0, x);
        cells[row * (VXM_WARP + 2) + x + 1] = entry < 0 ? 0 : load_value(a, scratch, entry);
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
    const int32_t entry = entry_in_tile(a, scratch, place, zyx[0], zyx[1], zyx[2]);
    return entry < 0 ? 0 : RULES[entry];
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
        load_cells(a, scratch, &place, cells);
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
            put_value(a, scratch, entry_in_tile(a, scratch, &place, zyx[0], zyx[1], zyx[2]),
                      cells[cell_in_tile(a, zyx[0], zyx[1], zyx[2])]);
            own |= changes_at(a, zyx[0], zyx[1], zyx[2]);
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
