/* A GPU first searches outwards from each voxel, which is quick where distances are short. A line
 * in which that does not end soon is left over for the envelope. */
#include "steps/distance/parabola.h"

/* How far the searches go, in voxels and in words. */
enum { LONGEST_SEARCH = 32 };
enum { OUTPUTS = VXM_NEARBY_OUTPUTS };

/* ---- Along rows, where every cost is 0 or infinite ---- */

/* An item is a word, which gets a bit for each voxel of cost 0. */
ITEM_KERNEL(pack_rows, vxm_distance_arguments)
{
    uint32_t index[VXM_AXES];
    split_number(item, a->items.count, index, VXM_X);
    index[VXM_X] *= 32;
    const int count = LOWER(32, a->length - (int)index[VXM_X]);
    const uint32_t bits =
        foreground_bits(in + offset_of_index(&a->in, index),
                        CARRIES_LABELS(a) ? VXM_UINT32 : VXM_UINT8, a->in_step, count, 0);
    ((GLOBAL uint32_t *)scratch)[item] =
        a->distancing.target == VXM_TO_FALSE ? ~bits & ~0U >> (32 - count) : bits;
}

/* An item is a segment of the outputs. */
ITEM_KERNEL(search_rows, vxm_distance_arguments)
{
    uint32_t index[VXM_AXES];
    const int count = find_segment(&a->items, item, index);
    const int32_t row_words = (a->length + 31) / 32, first = a->first + (int32_t)index[VXM_X];
    index[VXM_X] = 0;
    const line own = line_at(in, out, a, index);
    const uint32_t row = item / a->items.count[VXM_X];
    GLOBAL const uint32_t *words = (GLOBAL const uint32_t *)scratch + row * (uint32_t)row_words;
    const int32_t most_words = LOWER(a->reach / 32 + 1, LONGEST_SEARCH);
    EACH_PLACE(i, count) {
        const int32_t x = first + i, word = x / 32;
        int32_t apart = 0;
        uint32_t before = words[word] & ~0U >> (31 - x % 32), after = words[word] & ~0U << x % 32;
        int32_t left = word, right = word;
        /* A word more than the first with a bit, since the other side's may be nearer. */
        for (bool is_found = false; !is_found && apart < most_words; apart++) {
            is_found = before | after;
            if (!before && left > 0)
                before = words[--left];
            if (!after && right + 1 < row_words)
                after = words[++right];
        }
        left = 32 * left + 31 - LEADING_ZEROS(before);
        right = 32 * right + TRAILING_ZEROS(after);
        const int32_t back = before ? x - left : a->length, on = after ? right - x : a->length;
        if (LOWER(LOWER(back, on), LOWER(a->reach, a->length - 1)) > 32 * LONGEST_SEARCH)
            STORE_LATEST(uint32_t, IS_LEFT_OVER + row, 1U);
        parabola nearest = {0, before | after ? 0 : FAR, 0, back <= on ? left : right, 0};
        if (CARRIES_LABELS(a) && before | after) {
            nearest = parabola_at(a, &own, nearest.place);
            if (back == on && parabola_at(a, &own, right).label < nearest.label)
                nearest = parabola_at(a, &own, right);
        }
        put_nearest(a, &own, &nearest, x);
    }
}

/* ---- Across rows ---- */

/* A rank is a cost, with any label below it, so that the lowest is the nearest. */
INLINE key rank_at(const vxm_distance_arguments *a, const line *own, int32_t place, const int shift)
{
    if ((uint32_t)place >= (uint32_t)a->length)
        return FAR;
    const parabola found = parabola_at(a, own, place);
    return found.cost == FAR ? FAR : (key)((uint64_t)found.cost << shift) | found.label;
}

INLINE key rank_of_offset(const vxm_distance_arguments *a, int32_t offset, const int shift)
{
    const uint32_t square = (uint32_t)(offset * offset);
    return shift ? (key)((uint64_t)((uint32_t)a->weight * square) << shift)
                 : (key)a->weight * square;
}

/* `offset` is from the first output. */
INLINE void offer(const vxm_distance_arguments *a, key *best, key rank, int32_t offset,
                  const int shift)
{
    if (rank == FAR)
        return;
    EACH(i, OUTPUTS)
        best[i] = min(best[i], rank + rank_of_offset(a, offset - i, shift));
}

/* Returns false if it has given up. */
INLINE bool search_line(const vxm_distance_arguments *a, const line *own, int32_t first,
                        const int shift)
{
    key best[OUTPUTS], ranks[OUTPUTS];
    EACH(i, OUTPUTS) {
        ranks[i] = rank_at(a, own, first + i, shift);
        best[i] = first + i < a->end ? ranks[i] : 0;
    }
    const int32_t farthest = LOWER(a->reach, HIGHER(first, a->length - 1 - first));
    for (int32_t apart = 0;; apart += 2) {
        key worst = 0;
        EACH(i, OUTPUTS)
            worst = max(worst, best[i]);
        const int32_t next = HIGHER(apart - 1, 1);
        if (next > farthest || rank_of_offset(a, next, shift) >= worst)
            break;
        if (next > LONGEST_SEARCH)
            return false;
        if (!apart) {
            EACH(i, OUTPUTS)
                offer(a, best, ranks[i], i, shift);
            continue;
        }
        const int32_t offsets[4] = {-next, -next - 1, OUTPUTS - 1 + next, OUTPUTS + next};
        EACH(i, 4)
            ranks[i] = rank_at(a, own, first + offsets[i], shift);
        EACH(i, 4)
            offer(a, best, ranks[i], offsets[i], shift);
    }
    EACH(i, OUTPUTS) {
        const parabola nearest = {0, best[i] == FAR ? FAR : (key)((uint64_t)best[i] >> shift),
                                  (uint32_t)best[i], first + i, 0};
        if (first + i < a->end)
            put_nearest(a, own, &nearest, first + i);
    }
    return true;
}

/* An item is some neighbouring outputs of a line. */
ITEM_KERNEL(search_lines, vxm_distance_arguments)
{
    uint32_t index[VXM_AXES], number = 0;
    int32_t first = a->first;
    split_number(item, a->items.count, index, VXM_X);
    EACH(axis, VXM_AXES) {
        if (axis == a->distancing.axis) {
            first += (int32_t)index[axis] * OUTPUTS;
            index[axis] = 0;
        } else {
            number = number * a->items.count[axis] + index[axis];
        }
    }
    if (LOAD_LATEST(uint32_t, IS_LEFT_OVER + number))
        return;
    const line own = line_at(in, out, a, index);
    if (a->distancing.has_offsets ||
        !(CARRIES_LABELS(a) ? search_line(a, &own, first, 32) : search_line(a, &own, first, 0)))
        STORE_LATEST(uint32_t, IS_LEFT_OVER + number, 1U);
}
