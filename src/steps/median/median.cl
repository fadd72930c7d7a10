/* A search by halves, for float64 and for windows too large for bit planes. */
#include "kernel/gpu.h"
#include "steps/median/median_shared.h"

KERNEL(pad_keys, VXM_BLOCK_THREADS, const vxm_median_arguments a)
{
    uint32_t index[VXM_AXES];
    if (!unflatten(GRID_THREAD, a.count, index))
        return;
    GLOBAL key *to = (GLOBAL key *)(scratch + offset_at(&a.padded, index));
    bool inside = true;
    EACH(w, 3) {
        const int32_t at = indices_of(scratch, &a, VXM_Z + w)[index[VXM_Z + w]];
        inside &= at >= 0;
        index[VXM_Z + w] = at;
    }
    *to = inside ? load_key(in + offset_at(&a.in, index), &a.median) : key_of_zero(&a.median);
}

/* Runs `body` on each `value` of a thread's windows, which lie one row apart, and `row_body` before
 * each row. */
#define EACH_KEY(row_body, body)                                                               \
    for (int z = 0; z < a.median.size[0]; z++) {                                               \
        for (int y = 0; y < a.median.size[1] + VXM_SEARCH_ROWS - 1; y++) {                     \
            GLOBAL const key *row = (GLOBAL const key *)(corner + z * a.padded.stride[VXM_Z] + \
                                                         y * a.padded.stride[VXM_Y]);          \
            row_body;                                                                          \
            for (int x = 0; x < a.median.size[2]; x++) {                                       \
                const key value = row[x];                                                      \
                body;                                                                          \
            }                                                                                  \
        }                                                                                      \
    }
#define HAS_ROW(o) ((uint32_t)(y - (o)) < (uint32_t)a.median.size[1])

/* Halves a range of keys until the median is the lowest key in it. */
KERNEL(search_medians, VXM_BLOCK_THREADS, const vxm_median_arguments a)
{
    uint32_t index[VXM_AXES];
    if (!unflatten(GRID_THREAD, a.count, index))
        return;
    index[VXM_Y] *= VXM_SEARCH_ROWS;
    GLOBAL const char *corner = scratch + offset_at(&a.padded, index);
    const int rank = a.median.size[0] * a.median.size[1] * a.median.size[2] / 2;
    key low[VXM_SEARCH_ROWS], high[VXM_SEARCH_ROWS], limit[VXM_SEARCH_ROWS], lowest = ~(key)0,
                                                                             highest = 0;
    EACH_KEY((void)0, (lowest = min(lowest, value), highest = max(highest, value)))
    EACH(o, VXM_SEARCH_ROWS) {
        low[o] = lowest;
        high[o] = highest;
    }
    for (bool searching = lowest < highest; searching;) {
        key pivot[VXM_SEARCH_ROWS];
        int below[VXM_SEARCH_ROWS];
        EACH(o, VXM_SEARCH_ROWS) {
            pivot[o] = high[o] - (high[o] - low[o]) / 2;
            below[o] = 0;
        }
        EACH_KEY(EACH(o, VXM_SEARCH_ROWS) limit[o] = HAS_ROW(o) ? pivot[o] : 0,
                 EACH(o, VXM_SEARCH_ROWS) below[o] += value < limit[o])
        searching = false;
        EACH(o, VXM_SEARCH_ROWS) {
            low[o] = below[o] <= rank ? pivot[o] : low[o];
            high[o] = below[o] < rank ? high[o] : below[o] == rank ? pivot[o] : pivot[o] - 1;
            searching |= low[o] < high[o];
        }
    }
    /* Keys below the range wrap round to large distances. */
    key distance[VXM_SEARCH_ROWS];
    EACH(o, VXM_SEARCH_ROWS)
        distance[o] = ~(key)0;
    EACH_KEY(EACH(o, VXM_SEARCH_ROWS) limit[o] = HAS_ROW(o) ? 0 : ~(key)0,
             EACH(o, VXM_SEARCH_ROWS) distance[o] = min(distance[o], (value - low[o]) | limit[o]))
    EACH(w, 3)
        corner += a.median.size[w] / 2 * a.padded.stride[VXM_Z + w];
    EACH(o, VXM_SEARCH_ROWS)
        if ((int)index[VXM_Y] + o < a.height)
            store_key(out + offset_at(&a.out, index) + o * a.out.stride[VXM_Y],
                      choose_key(*(GLOBAL const key *)(corner + o * a.padded.stride[VXM_Y]),
                                 low[o] + distance[o], &a.median),
                      &a.median);
}
