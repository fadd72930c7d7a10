/* Medians of keys of KEY_BITS bits, a band of rows at a time, from copies of the rows as keys.
 * network_simd.c includes this once for each width. */

INLINE NARROW NAMED(key_of)(NARROW bits, const vxm_median *median)
{
    return (NARROW)(KEY_BITS >= 32 ? wide_key(bits, median) : bits ^ (NARROW)median->small_flip);
}

INLINE NARROW NAMED(bits_of)(key ordered, const vxm_median *median)
{
    return (NARROW)(KEY_BITS >= 32 ? wide_bits(ordered, median) : ordered ^ median->small_flip);
}

static void NAMED(fill_line)(const vxm_filter_block *block, NARROW *restrict line, int64_t z,
                             int64_t y)
{
    const vxm_median median = *(const vxm_median *)block->call->node->table;
    const NARROW *restrict row = (const NARROW *)vxm_block_row(block, z, y);
    const int64_t positions = block->width + median.size[2] - 1;
    const int64_t start = row ? block->run_start : positions,
                  end = row ? block->run_end : positions;
    const int32_t *columns = block->columns;
    for (int64_t j = 0; j < positions; j++) {
        if (j == start)
            j = end - 1;
        else
            line[j] = NAMED(key_of)(row && columns[j] >= 0 ? row[columns[j]] : 0, &median);
    }
    EACH(j, end - start)
        line[start + j] = NAMED(key_of)(row[columns[start] + j], &median);
}

/* replace_whole_outlier in the keys' own width, which fits more of them in a vector. */
INLINE NARROW NAMED(replace_outlier)(NARROW centre, NARROW middle, const vxm_median *median)
{
    const NARROW most = (NARROW)-1,
                 limit = median->whole_threshold < most ? (NARROW)median->whole_threshold : most;
    const NARROW lower = centre < middle ? centre : middle;
    const NARROW above = median->outliers & VXM_BRIGHT ? limit : most,
                 below = median->outliers & VXM_DARK ? limit : most;
    return ((NARROW)(centre - lower) > above) | ((NARROW)(middle - lower) > below) ? middle
                                                                                   : centre;
}

static void NAMED(finish_line)(NARROW *restrict to, const NARROW *restrict centres,
                               const NARROW *restrict middles, int64_t width,
                               const vxm_median median)
{
    if (KEY_BITS >= 32 && median.outliers && median.nan_end) {
        EACH(i, width)
            to[i] = NAMED(bits_of)(replace_real_outlier(centres[i], middles[i], &median), &median);
    } else if (median.outliers) {
        EACH(i, width)
            to[i] =
                NAMED(bits_of)(NAMED(replace_outlier)(centres[i], middles[i], &median), &median);
    } else {
        EACH(i, width) {
            const NARROW middle = middles[i];
            to[i] = NAMED(bits_of)(
                KEY_BITS >= 32 ? median_unless_nan(centres[i], middle, &median) : middle, &median);
        }
    }
}

/* Sorts the window's keys in runs, and then merges pairs of runs, each within the registers. */
static void NAMED(select_by_merging)(const band *given)
{
    const band rows = *given;
    const int voxels = rows.size[0] * rows.size[1] * rows.size[2], wide = rows.size[2];
    const int padded = (int)vxm_round_up(voxels, RUN);
    item *keys = rows.keys;
    const char *sources[VXM_MAX_MERGED];
    EACH(y, rows.count) {
        const char *line = rows.lines + y * rows.size[0] * rows.pitch;
        for (int i = 0, x = 0; i < padded; i++) {
            sources[i] = i < voxels ? line + x * sizeof(NARROW) : rows.highest;
            if (++x == wide) {
                x = 0;
                line += rows.pitch;
            }
        }
        for (int64_t at = 0; at < rows.bytes; at += VECTOR_BYTES) {
            prefetch_beyond(&rows, y, at);
            for (int first = 0; first < padded; first += RUN)
                SORT_8(keys + first, SOURCE_AT);
            for (const vxm_merge *merge = rows.merges.first; merge < rows.merges.end; merge++) {
                item *const runs[] = {keys + merge->low * RUN, keys + merge->high * RUN};
                item both[2 * RUN];
                MERGE_8(both, RUN_AT);
                UNROLL
                for (int i = 0; i < 2 * RUN; i++)
                    runs[i / RUN][i % RUN] = both[i];
            }
            memcpy(rows.middles + y * rows.pitch + at, keys + voxels / 2, sizeof(item));
        }
    }
}

static void NAMED(filter_bands)(const vxm_filter_block *block, band_fn *select)
{
    const vxm_median *median = block->call->node->table;
    const vxm_median_scratch *scratch = block->user;
    const int64_t depth = median->size[0], halo = median->size[1] - 1, pitch = scratch->line_bytes;
    const int64_t *in_stride = block->call->in.layout.stride;
    band rows = band_of(block, select == NAMED(select_by_merging));
    const char *centres = rows.lines + (median->size[1] / 2 * depth + depth / 2) * pitch +
                          median->size[2] / 2 * sizeof(NARROW);
    for (int64_t top = 0; top < block->height && !vxm_block_cancelled(block); top += rows.count) {
        if (top)
            memmove(rows.lines, rows.lines + rows.count * depth * pitch,
                    (size_t)(halo * depth * pitch));
        rows.count = vxm_min(scratch->band, block->height - top);
        for (int64_t y = top ? halo : 0; y < rows.count + halo; y++)
            EACH(z, depth) {
                NARROW *line = (NARROW *)(rows.lines + (y * depth + z) * pitch);
                NAMED(fill_line)(block, line, z, top + y);
            }
        char *to = block->out + top * rows.out_step;
        rows.out = (uintptr_t)to;
        rows.next_in =
            (uintptr_t)vxm_block_row(block, depth - 1, top + rows.count + halo - 1) +
            (uintptr_t)(rows.in_step + block->columns[block->run_start] * in_stride[VXM_X]);
        select(&rows);
        EACH(y, rows.count) {
            const NARROW *own = (const NARROW *)(centres + y * depth * pitch);
            const NARROW *middles = (const NARROW *)(rows.middles + y * pitch);
            NARROW *line = (NARROW *)(to + y * rows.out_step);
            NAMED(finish_line)(line, own, middles, block->width, *median);
        }
    }
}

#if KEY_BITS == 64
static void filter_block_64(const vxm_filter_block *block)
{
    filter_bands_64(block, select_by_merging_64);
}
#else
#include "steps/median/direct_template.h"

NETWORK(3, 3)
NETWORK(5, 5)
NETWORK(7, 7)
NETWORK(9, 9)
NETWORK(11, 11)
NETWORK(3, 9)
NETWORK(5, 25)

static void NAMED(filter_block)(const vxm_filter_block *block)
{
    static band_fn *const squares[] = {NAMED(select_3_of_3), NAMED(select_5_of_5),
                                       NAMED(select_7_of_7), NAMED(select_9_of_9),
                                       NAMED(select_11_of_11)};
    static band_fn *const cubes[] = {NAMED(select_3_of_9), NAMED(select_5_of_25)};
    const vxm_median *median = block->call->node->table;
    if (!vxm_median_has_cpu_network(median))
        NAMED(filter_bands)(block, NAMED(select_by_merging));
    else if (median->size[0] > 1)
        NAMED(filter_bands)(block, cubes[median->size[1] / 2 - 1]);
    else if (!NAMED(filter_directly)(block))
        NAMED(filter_bands)(block, squares[median->size[1] / 2 - 1]);
}
#endif

#undef KEY_BITS
