/* Which way the CPU takes for a window, and the memory that it needs. */
#include "steps/median/median.h"
#include "steps/median/merges.h"

enum { LINE = 64, TALLEST = 256 };

bool vxm_median_has_cpu_network(const vxm_median *median)
{
    const int32_t *size = median->size;
    return vxm_median_has_network(median) ||
           (median->item <= 4 && size[1] == size[2] &&
            (size[0] == 1 ? size[1] == 11 : size[0] == 5 && size[1] == 5));
}

/* A column's counts are uint8, and a window's int16. */
static bool suits_columns(const vxm_median *median)
{
    const int64_t column = (int64_t)median->size[0] * median->size[1];
    return median->item == 1 && column <= UINT8_MAX && column * median->size[2] <= INT16_MAX;
}

/* By rough times for a voxel. The other ways encode each frame of the window, and gain little from
 * one that is thin. */
static bool suits_merging(const vxm_median *median)
{
    const int32_t *size = median->size;
    const double voxels = (double)size[0] * size[1] * size[2];
    const double otherwise =
        (size[0] + 1) * (median->item > 2 ? 8 : 4) * (vxm_min(size[1], size[2]) < 3 ? 3 : 1);
    return voxels <= VXM_MAX_MERGED && 0.012 * median->item * pow(voxels, 1.3) < otherwise;
}

static vxm_median_scratch lay_out_lines(const vxm_median *median, const int64_t *out)
{
    enum { CACHED_BYTES = 256 << 10, NARROWEST = 256, WIDEST = 4096 };
    const int32_t *size = median->size, voxels = size[0] * size[1] * size[2];
    const int64_t band = size[1] == 1 ? 1 : VXM_MEDIAN_BAND;
    const int64_t affordable = CACHED_BYTES / ((band + size[1] - 1) * size[0] + band) / LINE * LINE;
    vxm_median_scratch layout = {
        .height = vxm_min(out[VXM_Y], TALLEST),
        .width = vxm_min(out[VXM_X], vxm_clamp(affordable, NARROWEST, WIDEST) / median->item),
        .band = vxm_min(out[VXM_Y], band)};
    layout.line_bytes = vxm_round_up((layout.width + size[2]) * median->item, 2 * LINE) + 3 * LINE;
    layout.bytes = ((layout.band + size[1] - 1) * size[0] + layout.band) * layout.line_bytes;
    if (!vxm_median_has_cpu_network(median))
        layout.bytes += layout.line_bytes + vxm_round_up(voxels, VXM_MERGED_RUN) * LINE +
                        vxm_round_up(vxm_most_merges(voxels) * (int64_t)sizeof(vxm_merge), LINE);
    return layout;
}

vxm_median_scratch vxm_median_lay_out_scratch(const vxm_median *median, const int64_t *out)
{
    enum { BYTES_A_RANK = 32, LONGEST_BISECTED = 23 };
    if (vxm_median_has_cpu_network(median) || suits_merging(median))
        return lay_out_lines(median, out);
    const int64_t deep = median->size[0], high = median->size[1], wide = median->size[2];
    vxm_median_scratch layout = {.height = vxm_min(out[VXM_Y], TALLEST)};
    if (suits_columns(median)) {
        layout.width = vxm_min(out[VXM_X], vxm_max(512, 2 * wide));
        layout.bytes = (layout.width + wide - 1) * VXM_BYTE_KEYS;
        return layout;
    }
    const int64_t widest = vxm_max(128, 2 * wide);
    /* Its time grows with the window's voxels, and that of counting with those of one face. */
    const int64_t rows_in_16_bits = (1 << 16) / (deep * (widest + wide - 1)) - high + 1;
    layout.bisects = high >= 3 && vxm_max(high, wide) <= LONGEST_BISECTED &&
                     rows_in_16_bits >= high && deep * high * wide <= INT16_MAX;
    layout.height = vxm_min(out[VXM_Y], layout.bisects ? vxm_min(128, rows_in_16_bits)
                                                       : vxm_max(128, 2 * high));
    layout.width = vxm_min(out[VXM_X], widest);
    layout.padded = deep * (layout.height + high - 1) * (layout.width + wide - 1);
    const int64_t keys = median->item > 2 ? INT64_MAX : (int64_t)1 << 8 * median->item;
    const int64_t for_keys = vxm_size_mul(keys, 5), for_ranks = layout.padded * BYTES_A_RANK;
    layout.ranks = layout.bisects ? median->item > 2 : for_ranks < for_keys;
    if (layout.bisects) {
        layout.bytes = vxm_round_up(4 * layout.padded + layout.ranks * for_ranks, LINE) +
                       2 * VXM_BISECTED_ROWS * (widest + wide) / LINE * LINE + 8 * LINE;
        return layout;
    }
    layout.codes = vxm_round_up(layout.ranks ? layout.padded : keys, VXM_COARSE_CODES);
    layout.bytes = vxm_round_up(4 * layout.padded + vxm_min(for_keys, for_ranks), LINE) + 8 * LINE;
    return layout;
}

vxm_status vxm_median_on_cpu(const vxm_call *call, vxm_error *error)
{
    if (vxm_median_has_cpu_network(call->node->table) || suits_merging(call->node->table))
        return VXM_SIMD_PICK(vxm_median_by_network, call->site.isa, call->node->bits)(call, error);
    if (suits_columns(call->node->table))
        return VXM_SIMD_OF(vxm_median_by_columns, call->site.isa, 32)(call, error);
    if (vxm_median_lay_out_scratch(call->node->table, call->out[0].count).bisects)
        return VXM_SIMD_PICK(vxm_median_by_bisecting, call->site.isa, call->node->bits)(call,
                                                                                        error);
    return VXM_SIMD_PICK(vxm_median_by_counting, call->site.isa, call->node->bits)(call, error);
}
