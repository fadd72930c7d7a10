/* Entries and voxels are each marked with their group and copied to rows of float32. Once the
 * groups have their places in two lists, a block takes a tile of one group's voxels through its
 * entries. The order within a list depends on timing, so ties go by the entries' numbers. */
#include "kernel/gpu.h"
#include "steps/match/match_shared.h"

#if VXM_BITS == 32

enum { ENTRIES, VOXELS };

#define PLACE(type, offset) ((GLOBAL type *)(scratch + a.places.offset))
#define ROW(of, number) (PLACE(float4, rows[of]) + (int64_t)(number) * (a.places.pitch / 4))

INLINE void write_row(GLOBAL float4 *row, GLOBAL const char *from, double scale, double factor,
                      int squares, const vxm_match_arguments *a)
{
    const int64_t step = a->in_step;
    const int length = a->matching.length;
    WITH_ANY_TYPE(
        a->in_type, for (int k = 0; k < length; k += 4) {
            float values[4];
            EACH(i, 4)
                values[i] =
                    narrowed(scaled(SAMPLE(min(k + i, length - 1)), scale, squares) * factor);
            row[k / 4] = four_of(values);
        })
}

KERNEL(match_mark_entries, VXM_BLOCK_THREADS, const vxm_match_arguments a)
{
    const int entry = GRID_THREAD;
    if (entry >= a.places.counts[ENTRIES])
        return;
    GLOBAL const char *from = in + a.in.offset + entry * a.in.stride[VXM_Y];
    const double scale = scale_of(from, a.in_step, a.in_type, a.matching.length, -(double)INFINITY);
    const double own =
        a.matching.keyed ? value_at(side0 + a.keys + entry * a.key_step, a.keys_type) : 0;
    vxm_mark mark = {scale != 0 && own == own ? 0 : -1, 0};
    for (uint32_t slot = slot_of(own, a.places.slot_mask); a.matching.keyed && mark.group >= 0;
         slot = (slot + 1) & a.places.slot_mask) {
        GLOBAL int32_t *held = PLACE(int32_t, slots) + slot;
        const int32_t before = *(volatile GLOBAL int32_t *)held,
                      owner = before ? before : ATOMIC_CLAIM(held, entry + 1);
        mark.group = owner ? owner - 1 : entry;
        if (value_at(side0 + a.keys + mark.group * a.key_step, a.keys_type) == own)
            break;
    }
    if (mark.group >= 0) {
        mark.rank = ATOMIC_ADD(&PLACE(vxm_group, groups)[mark.group].entries, 1);
        write_row(ROW(ENTRIES, entry), from, scale,
                  1 / norm_of(from, a.in_step, a.in_type, a.matching.length, scale, 0), 0, &a);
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
        mark.group =
            find_group(PLACE(const int32_t, slots), a.places.slot_mask, side0 + a.keys, a.key_step,
                       a.keys_type, key_of_voxel(&a.matching, map_value_at(side1, index, &a)));
    GLOBAL const char *from = in + offset_at(&a.in, index);
    const double scale =
        mark.group < 0 ? 0
                       : scale_of(from, a.in_step, a.in_type, a.matching.length, a.matching.noise);
    if (scale == 0) {
        mark.group = -1;
    } else {
        mark.rank = ATOMIC_ADD(&PLACE(vxm_group, groups)[mark.group].voxels, 1);
        write_row(ROW(VOXELS, GRID_THREAD), from, scale, 1, a.matching.squares, &a);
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
        ATOMIC_MAX((GLOBAL uint32_t *)(table + a.alarm), 1U);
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
enum { TILE = VXM_MATCH_TILE, QUADS = TILE / 4, DEPTH = 32, ACROSS = 16 };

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

/* A tile that is not full repeats its last voxel or entry. */
CROWDED_KERNEL(match_search, VXM_BLOCK_THREADS, 2, const vxm_match_arguments a)
{
    SHARED float4 signals[DEPTH * QUADS], entries[DEPTH * QUADS];
    SHARED int32_t numbers[TILE];
    const int length = a.matching.length, down = THREAD / ACROSS, across = THREAD % ACROSS;
    for (int item = BLOCK; item < PLACE(const vxm_group, totals)->first_item; item += a.blocks) {
        const vxm_mark mark = PLACE(const vxm_mark, items)[item];
        const vxm_group group = PLACE(const vxm_group, groups)[mark.group];
        GLOBAL const int32_t *list = PLACE(const int32_t, lists[ENTRIES]) + group.first_entry;
        const int32_t own = PLACE(
            const int32_t,
            lists[VOXELS])[group.first_voxel + min(mark.rank + THREAD % TILE, group.voxels - 1)];
        int32_t next = list[min(THREAD % TILE, group.entries - 1)], winners[8];
        float best[8];
        EACH(v, 8) {
            best[v] = -INFINITY;
            winners[v] = 0;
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
                if (THREAD < TILE)
                    numbers[THREAD] = entry;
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
                if (highest >= best[v]) {
                    int32_t winner = highest > best[v] ? 0x7fffffff : winners[v];
                    EACH(e, 8)
                        winner = scores[v][e] == highest ? min(winner, numbers[COLUMN(across, e)])
                                                         : winner;
                    winners[v] = winner;
                    best[v] = highest;
                }
            }
        }
        /* The entries' tile now takes each thread's winners. */
        IN_SHARED uint64_t *found = (IN_SHARED uint64_t *)entries;
        BARRIER();
        EACH(v, 8)
            found[COLUMN(down, v) * ACROSS + across] =
                winner_of(best[v], a.first_entry + winners[v]);
        BARRIER();
        if (THREAD < min((int)TILE, group.voxels - mark.rank)) {
            uint32_t index[VXM_AXES];
            unflatten(own, a.voxels, index);
            GLOBAL uint64_t *state = (GLOBAL uint64_t *)(out + offset_at(&a.state, index));
            uint64_t winner = *state;
            EACH(t, ACROSS)
                winner = max(winner, found[THREAD * ACROSS + (t + THREAD) % ACROSS]);
            *state = winner;
        }
    }
}

KERNEL(match_result, VXM_BLOCK_THREADS, const vxm_match_arguments a)
{
    uint32_t index[VXM_AXES];
    if (!unflatten(GRID_THREAD, a.voxels, index))
        return;
    const double value = result_of(&a.matching, a.result,
                                   *(GLOBAL const uint64_t *)(scratch + offset_at(&a.state, index)),
                                   in + offset_at(&a.in, index), a.in_step, a.in_type,
                                   a.result == VXM_VOTE ? map_value_at(side1, index, &a) : 0);
    WITH_ANY_TYPE(a.out_type, VOXEL_AT(out + offset_at(&a.out, index)) = (voxel)value)
}

#endif
