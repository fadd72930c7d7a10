/* Entries and voxels are each marked with their group and copied to rows of float32. Once the
 * groups have their places in two lists, a block screens a tile of one group's voxels against its
 * entries. Mostly that leaves one entry that can win. Otherwise it notes in which tiles of entries
 * the winner may lie, and a last kernel judges those. The order within a list depends on timing, so
 * ties go by the entries' numbers. */
#include "kernel/gpu.h"
#include "steps/match/match_shared.h"

/* Build only for: 32 bits. */

enum { ENTRIES, VOXELS };

#define PLACE(type, offset) ((GLOBAL type *)(scratch + a.places.offset))
#define ROW(of, number) (PLACE(float4, rows[of]) + (int64_t)(number) * (a.places.pitch / 4))

/* Writes a row whose sample k is `sample`, and adds its squares to `sum`. */
#define WRITE_ROW(row, sample, sum)                                             \
    WITH_ANY_TYPE(                                                              \
        a.in_type, for (int first = 0; first < a.matching.length; first += 4) { \
            float values[4];                                                    \
            EACH(i, 4) {                                                        \
                const int k = min(first + i, a.matching.length - 1);            \
                values[i] = k == first + i ? narrowed(sample) : 0.0F;           \
                (sum) = fma(values[i], values[i], sum);                         \
            }                                                                   \
            (row)[first / 4] = four_of(values);                                 \
        })

/* Both are 0 for an entry that cannot win. */
INLINE vxm_entry_scales scales_of(GLOBAL const char *from, const vxm_match_arguments *a)
{
    const double scale =
        scale_of(from, a->in_step, a->in_type, a->matching.length, -(double)INFINITY);
    const vxm_entry_scales scales = {
        scale,
        scale != 0 ? 1 / norm_of(from, a->in_step, a->in_type, a->matching.length, scale, 0) : 0};
    return scales;
}

/* The middle entry is subtracted from every row. That shifts all the scores of a voxel alike, and
 * shrinks their rounding errors as far as the entries resemble each other. */
KERNEL(match_mark_entries, VXM_BLOCK_THREADS, const vxm_match_arguments a)
{
    const int entry = GRID_THREAD;
    if (entry >= a.places.counts[ENTRIES])
        return;
    GLOBAL const char *from = in + a.in.offset + entry * a.in.stride[VXM_Y];
    const vxm_entry_scales scales = scales_of(from, &a);
    const double own =
        a.matching.keyed ? value_at(operand0 + a.keys + entry * a.key_step, a.keys_type) : 0;
    vxm_mark mark = {scales.scale != 0 && own == own ? 0 : -1, 0};
    for (uint32_t slot = slot_of(own, a.places.slot_mask); a.matching.keyed && mark.group >= 0;
         slot = (slot + 1) & a.places.slot_mask) {
        GLOBAL int32_t *held = PLACE(int32_t, slots) + slot;
        const int32_t before = *(volatile GLOBAL int32_t *)held,
                      owner = before ? before : ATOMIC_CLAIM(held, entry + 1);
        mark.group = owner ? owner - 1 : entry;
        if (value_at(operand0 + a.keys + mark.group * a.key_step, a.keys_type) == own)
            break;
    }
    if (mark.group >= 0) {
        mark.rank = ATOMIC_ADD(&PLACE(vxm_group, groups)[mark.group].entries, 1);
        PLACE(vxm_entry_scales, scales)[entry] = scales;
        const int64_t step = a.in_step;
        GLOBAL const char *middle =
            in + a.in.offset + a.places.counts[ENTRIES] / 2 * a.in.stride[VXM_Y];
        const vxm_entry_scales its = scales_of(middle, &a);
        real_bits squares = {0};
        WRITE_ROW(
            ROW(ENTRIES, entry),
            SAMPLE(k) * scales.scale * scales.factor -
                (its.scale != 0 ? (double)VOXEL_AT(middle + k * step) * its.scale * its.factor : 0),
            squares.value)
        GLOBAL uint32_t *longest = &PLACE(vxm_screen_totals, screen_totals)->longest;
        if (squares.bits > *(volatile GLOBAL uint32_t *)longest)
            ATOMIC_MAX(longest, squares.bits);
    }
    PLACE(vxm_mark, marks[ENTRIES])[entry] = mark;
}

INLINE double map_value_at(GLOBAL const char *map, const uint32_t *index,
                           const vxm_match_arguments *a)
{
    return a->matching.has_map ? value_at(map + offset_at(&a->map, index), a->map_type)
                               : a->matching.key;
}

KERNEL(match_mark_voxels, VXM_BLOCK_THREADS, const vxm_match_arguments a)
{
    uint32_t index[VXM_AXES];
    if (!unflatten(GRID_THREAD, a.voxels, index))
        return;
    vxm_mark mark = {0, 0};
    if (a.matching.keyed)
        mark.group = find_group(PLACE(const int32_t, slots), a.places.slot_mask, operand0 + a.keys,
                                a.key_step, a.keys_type,
                                key_of_voxel(&a.matching, map_value_at(operand1, index, &a)));
    GLOBAL const char *from = in + offset_at(&a.in, index);
    const double scale =
        mark.group < 0 ? 0
                       : scale_of(from, a.in_step, a.in_type, a.matching.length, a.matching.noise);
    if (scale == 0) {
        mark.group = -1;
    } else {
        mark.rank = ATOMIC_ADD(&PLACE(vxm_group, groups)[mark.group].voxels, 1);
        const int64_t step = a.in_step;
        float squares = 0;
        WRITE_ROW(ROW(VOXELS, GRID_THREAD), scaled(SAMPLE(k), scale, a.matching.squares), squares)
        real_bits longest;
        longest.bits = PLACE(const vxm_screen_totals, screen_totals)->longest;
        /* The floor keeps the margin above the rounding of float64. */
        const vxm_voxel_screen screen = {
            scale, margin_of(squares * fmax(longest.value, 0x1p-40F), a.matching.length), -1};
        PLACE(vxm_voxel_screen, screens)[GRID_THREAD] = screen;
    }
    PLACE(vxm_mark, marks[VOXELS])[GRID_THREAD] = mark;
}

KERNEL(match_place_groups, VXM_BLOCK_THREADS, const vxm_match_arguments a)
{
    if ((int)GRID_THREAD >= a.places.group_count)
        return;
    GLOBAL vxm_group *group = PLACE(vxm_group, groups) + GRID_THREAD,
                     *totals = PLACE(vxm_group, totals);
    if (!group->entries)
        group->voxels = 0;
    if (!group->voxels)
        return;
    group->first_entry = ATOMIC_ADD(&totals->first_entry, group->entries);
    group->first_voxel = ATOMIC_ADD(&totals->first_voxel, group->voxels);
    group->first_item =
        ATOMIC_ADD(&totals->first_item, (group->voxels + VXM_MATCH_TILE - 1) / VXM_MATCH_TILE);
    if (a.matching.squares || a.matching.keyed)
        ATOMIC_MAX((GLOBAL uint32_t *)(table + a.flag), 1U);
}

KERNEL(match_fill_lists, VXM_BLOCK_THREADS, const vxm_match_arguments a)
{
    EACH(of, 2) {
        if ((int)GRID_THREAD >= a.places.counts[of])
            continue;
        const vxm_mark mark = PLACE(vxm_mark, marks[of])[GRID_THREAD];
        if (mark.group < 0)
            continue;
        const vxm_group group = PLACE(vxm_group, groups)[mark.group];
        if (!group.voxels)
            continue;
        PLACE(int32_t, lists[of])
        [(of == VOXELS ? group.first_voxel : group.first_entry) + mark.rank] = GRID_THREAD;
        if (of == VOXELS && mark.rank % VXM_MATCH_TILE == 0)
            PLACE(vxm_mark, items)[group.first_item + mark.rank / VXM_MATCH_TILE] = mark;
    }
}

/* A thread scores 8 voxels by 8 entries: two runs of four in each tile, half a tile apart. Tiles
 * hold DEPTH samples at a time. */
enum { TILE = VXM_MATCH_TILE, QUADS = TILE / 4, DEPTH = 32, ACROSS = VXM_MATCH_SHARES };

#define COLUMN(first_quad, i) (4 * (first_quad) + (i) % 4 + (i) / 4 * (TILE / 2))

/* Two threads share a row, and write it as a column. */
INLINE void load_tile(IN_SHARED float4 *tile, GLOBAL const float4 *row, int depth)
{
    IN_SHARED float *column = (IN_SHARED float *)tile + THREAD % TILE;
    EACH(turn, DEPTH / 8) {
        const int quad = 2 * turn + THREAD / TILE;
        if (4 * quad < depth) {
            float values[4];
            spread_four(values, row[quad]);
            EACH(i, 4)
                column[(4 * quad + i) * TILE] = values[i];
        }
    }
}

INLINE void load_eight(float *values, IN_SHARED const float4 *from)
{
    spread_four(values, from[0]);
    spread_four(values + 4, from[QUADS / 2]);
}

/* A set of a group's tiles of entries fits in a word. With ONE_TILE, it has a tile's number, and
 * from bit NEAR on a bit for each of a thread's 8 entries there that is near its best. Otherwise it
 * has a bit for each run of 2^shift tiles. */
#define ONE_TILE 0x80000000U
enum { NEAR = 23, TILE_NUMBER = (1 << NEAR) - 1 };

INLINE int shift_for(int entries)
{
    const uint32_t beyond = (uint32_t)(entries - 1) / TILE / 31;
    return beyond ? 32 - LEADING_ZEROS(beyond) : 0;
}

INLINE uint32_t with_tile(uint32_t tiles, uint32_t tile, int shift)
{
    return (tiles & ONE_TILE ? 1U << ((tiles & TILE_NUMBER) >> shift) : tiles) |
           1U << (tile >> shift);
}

/* A tile that is not full repeats its last voxel or entry. */
CROWDED_KERNEL(match_screen, VXM_BLOCK_THREADS, 2, const vxm_match_arguments a)
{
    SHARED float4 signals[DEPTH * QUADS], entries[DEPTH * QUADS];
    SHARED float margins[TILE];
    const int length = a.matching.length, down = THREAD / ACROSS, across = THREAD % ACROSS;
    for (int item = BLOCK; item < PLACE(const vxm_group, totals)->first_item; item += a.blocks) {
        const vxm_mark mark = PLACE(const vxm_mark, items)[item];
        const vxm_group group = PLACE(const vxm_group, groups)[mark.group];
        GLOBAL const int32_t *list = PLACE(const int32_t, lists[ENTRIES]) + group.first_entry;
        const int32_t own = PLACE(
            const int32_t,
            lists[VOXELS])[group.first_voxel + min(mark.rank + THREAD % TILE, group.voxels - 1)];
        int32_t next = list[min(THREAD % TILE, group.entries - 1)];
        uint32_t tiles[8];
        float best[8];
        EACH(v, 8) {
            best[v] = -INFINITY;
            tiles[v] = 0;
        }
        for (int first = 0; first < group.entries; first += TILE) {
            const int32_t entry = next;
            next = list[min(first + TILE + THREAD % TILE, group.entries - 1)];
            float scores[8][8];
            EACH(i, 64)
                scores[i / 8][i % 8] = 0;
            for (int start = 0; start < length; start += DEPTH) {
                const int depth = min(length - start, (int)DEPTH);
                BARRIER();
                load_tile(entries, ROW(ENTRIES, entry) + start / 4, depth);
                if (!first || length > DEPTH)
                    load_tile(signals, ROW(VOXELS, own) + start / 4, depth);
                if (!first && THREAD < TILE)
                    margins[THREAD] = PLACE(const vxm_voxel_screen, screens)[own].margin;
                BARRIER();
                UNROLL_BY_4
                for (int k = 0; k < depth; k++) {
                    float samples[8], weights[8];
                    load_eight(samples, signals + k * QUADS + down);
                    load_eight(weights, entries + k * QUADS + across);
                    EACH(i, 64)
                        scores[i / 8][i % 8] =
                            fma(samples[i / 8], weights[i % 8], scores[i / 8][i % 8]);
                }
            }
            EACH(v, 8) {
                float highest = scores[v][0];
                EACH(e, 8)
                    highest = fmax(highest, scores[v][e]);
                const float gain = highest - best[v], margin = margins[COLUMN(down, v)];
                if (gain >= -margin) {
                    const uint32_t tile = (uint32_t)first / TILE;
                    uint32_t near = ONE_TILE | tile;
                    EACH(e, 8)
                        near |= scores[v][e] >= highest - margin ? 1U << (NEAR + e) : 0;
                    tiles[v] =
                        gain > margin ? near : with_tile(tiles[v], tile, shift_for(group.entries));
                    best[v] = fmax(best[v], highest);
                }
            }
        }
        /* The two tiles now take what each thread has found. */
        IN_SHARED float *bests = (IN_SHARED float *)entries;
        IN_SHARED uint32_t *found = (IN_SHARED uint32_t *)signals;
        BARRIER();
        EACH(v, 8) {
            bests[across * (TILE + 1) + COLUMN(down, v)] = best[v];
            found[across * (TILE + 1) + COLUMN(down, v)] = tiles[v];
        }
        BARRIER();
        if (THREAD < min((int)TILE, group.voxels - mark.rank)) {
            float least = -INFINITY;
            EACH(t, ACROSS)
                least = fmax(least, bests[t * (TILE + 1) + THREAD]);
            least -= margins[THREAD];
            uint32_t kept[ACROSS], any = 0;
            int shares = 0, share = 0;
            EACH(t, ACROSS) {
                const bool reaches = bests[t * (TILE + 1) + THREAD] >= least;
                kept[t] = reaches ? found[t * (TILE + 1) + THREAD] : 0;
                any |= kept[t];
                shares += reaches;
                share = reaches ? t : share;
            }
            const uint32_t near = (any ^ ONE_TILE) >> NEAR;
            GLOBAL vxm_voxel_screen *screen = PLACE(vxm_voxel_screen, screens) + own;
            if (shares == 1 && any & ONE_TILE && ONES_IN_32(near) == 1) {
                const int e = 31 - LEADING_ZEROS(near);
                screen->sole = list[min((int)(any & TILE_NUMBER) * TILE + COLUMN(share, e),
                                        group.entries - 1)];
            } else {
                screen->margin = least;
                PLACE(int32_t, contested)
                [ATOMIC_ADD(&PLACE(vxm_screen_totals, screen_totals)->contested, 1)] = own;
                EACH(quad, ACROSS / 4) {
                    uint4 four;
                    four.x = kept[4 * quad];
                    four.y = kept[4 * quad + 1];
                    four.z = kept[4 * quad + 2];
                    four.w = kept[4 * quad + 3];
                    PLACE(uint4, tiles)[(int64_t)own * (ACROSS / 4) + quad] = four;
                }
            }
        }
    }
}

INLINE float screen_score(GLOBAL const float4 *signal, GLOBAL const float4 *entry, int quads)
{
    float sum = 0;
    UNROLL_BY_4
    for (int quad = 0; quad < quads; quad++) {
        float samples[4], weights[4];
        spread_four(samples, signal[quad]);
        spread_four(weights, entry[quad]);
        EACH(i, 4)
            sum = fma(samples[i], weights[i], sum);
    }
    return sum;
}

#define EXACT_WINNER(to, own, entry)                                                          \
    do {                                                                                      \
        uint32_t at[VXM_AXES];                                                                \
        unflatten(own, a.voxels, at);                                                         \
        (to).score = exact_score(                                                             \
            &a, in + offset_at(&a.in, at), PLACE(const vxm_voxel_screen, screens)[own].scale, \
            operand0 + a.dictionary.offset + (entry)*a.dictionary.stride[VXM_Y],              \
            PLACE(const vxm_entry_scales, scales)[entry]);                                    \
        (to).place = a.first_entry + (entry) + 1;                                             \
    } while (0)

KERNEL(match_score_sole, VXM_BLOCK_THREADS, const vxm_match_arguments a)
{
    uint32_t index[VXM_AXES];
    if (!unflatten(GRID_THREAD, a.voxels, index) ||
        PLACE(const vxm_mark, marks[VOXELS])[GRID_THREAD].group < 0)
        return;
    const int32_t entry = PLACE(const vxm_voxel_screen, screens)[GRID_THREAD].sole;
    if (entry < 0)
        return;
    winner found;
    EXACT_WINNER(found, GRID_THREAD, entry);
    raise_state(out + offset_at(&a.state, index), a.state_pitch, found);
}

enum { JUDGES = VXM_MATCH_JUDGES, JUDGED = VXM_BLOCK_THREADS / JUDGES };

/* The judges of a contested voxel each take one of the 8 entries that a share has in a tile, and
 * screen it again. Most find nothing, so the last entry that each one finds goes into a queue,
 * where few warps spend float64 on it. */
KERNEL(match_judge, VXM_BLOCK_THREADS, const vxm_match_arguments a)
{
    SHARED winner winners[VXM_BLOCK_THREADS];
    SHARED int32_t queue[VXM_BLOCK_THREADS], waiting[VXM_BLOCK_THREADS], queued;
    const int judge = THREAD % JUDGES,
              count = PLACE(const vxm_screen_totals, screen_totals)->contested;
    for (int first = BLOCK * JUDGED; first < count; first += a.blocks * JUDGED) {
        GLOBAL const int32_t *voxels = PLACE(const int32_t, contested) + first;
        if (!THREAD)
            queued = 0;
        BARRIER();
        winner best = {0, 0};
        int32_t last = -1;
        if (first + THREAD / JUDGES < count) {
            const int32_t own = voxels[THREAD / JUDGES];
            const vxm_group group =
                PLACE(const vxm_group, groups)[PLACE(const vxm_mark, marks[VOXELS])[own].group];
            GLOBAL const int32_t *list = PLACE(const int32_t, lists[ENTRIES]) + group.first_entry;
            GLOBAL const uint32_t *sets = PLACE(const uint32_t, tiles) + (int64_t)own * ACROSS;
            const float least = PLACE(const vxm_voxel_screen, screens)[own].margin;
            const int shift = shift_for(group.entries);
            uint32_t shares = 0, runs = 0;
            EACH(quad, ACROSS / 4) {
                const uint4 four = ((GLOBAL const uint4 *)sets)[quad];
                shares |= (uint32_t)((four.x != 0) | (four.y != 0) << 1 | (four.z != 0) << 2 |
                                     (four.w != 0) << 3)
                          << 4 * quad;
            }
            /* One loop, so that the voxels of a warp screen together whatever their shares. */
            for (int share = 0, tile = 0, end = 0; tile < end || runs || shares; tile++) {
                if (tile >= end && !runs) {
                    share = 31 - LEADING_ZEROS(shares);
                    shares ^= 1U << share;
                    runs = sets[share];
                }
                if (runs & ONE_TILE) {
                    tile = (int)(runs & TILE_NUMBER);
                    end = tile + 1;
                    runs = 0;
                } else if (tile >= end) {
                    const int run = 31 - LEADING_ZEROS(runs);
                    runs ^= 1U << run;
                    tile = run << shift;
                    end = tile + (1 << shift);
                }
                const int rank = tile * TILE + COLUMN(share, judge);
                if (rank >= group.entries)
                    continue;
                const int32_t entry = list[rank];
                if (!(screen_score(ROW(VOXELS, own), ROW(ENTRIES, entry), a.places.pitch / 4) >=
                      least))
                    continue;
                if (last >= 0) {
                    winner found;
                    EXACT_WINNER(found, own, last);
                    best = better_of(best, found);
                }
                last = entry;
            }
        }
        winners[THREAD] = best;
        waiting[THREAD] = last;
        if (last >= 0)
            queue[ATOMIC_ADD(&queued, 1)] = THREAD;
        BARRIER();
        if (THREAD < queued) {
            const int owner = queue[THREAD], entry = waiting[owner];
            winner found;
            EXACT_WINNER(found, voxels[owner / JUDGES], entry);
            winners[owner] = better_of(winners[owner], found);
        }
        BARRIER();
        if (THREAD < min((int)JUDGED, count - first)) {
            uint32_t index[VXM_AXES];
            unflatten(voxels[THREAD], a.voxels, index);
            winner found = {0, 0};
            EACH(j, JUDGES)
                found = better_of(found, winners[THREAD * JUDGES + (j + THREAD) % JUDGES]);
            raise_state(out + offset_at(&a.state, index), a.state_pitch, found);
        }
    }
}

KERNEL(match_result, VXM_BLOCK_THREADS, const vxm_match_arguments a)
{
    SHARED uint32_t counts[VXM_T2_COUNTS];
    uint32_t index[VXM_AXES];
    const bool is_inside = unflatten(GRID_THREAD, a.voxels, index);
    const winner best = winner_at(scratch + offset_at(&a.state, index), a.state_pitch);
    if (THREAD < VXM_T2_COUNTS)
        counts[THREAD] = 0;
    BARRIER();
    EACH(which, VXM_T2_COUNTS)
        if (a.tally && is_inside && is_tallied(&a.matching, which, best))
            ATOMIC_ADD(&counts[which], 1U);
    BARRIER();
    if (THREAD < VXM_T2_COUNTS && counts[THREAD])
        ATOMIC_ADD64((GLOBAL uint64_t *)(table + a.tally) + THREAD, counts[THREAD]);
    if (!is_inside)
        return;
    const double value =
        result_of(&a.matching, a.result, best, in + offset_at(&a.in, index), a.in_step, a.in_type,
                  a.result >= VXM_VOTE ? map_value_at(operand1, index, &a) : 0);
    WITH_ANY_TYPE(a.out_type, VOXEL_AT(out + offset_at(&a.out, index)) = (voxel)value)
}
