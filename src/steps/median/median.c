#include "steps/median/median.h"

enum { SIZE, BORDER };

static const vxm_parameter median_parameters[] = {
    [SIZE] = {.name = "size",
              .kind = VXM_SIZES,
              .length = VXM_ODD_LENGTH,
              .lowest = 1,
              .highest = 32767,
              .required = true,
              .bare = true,
              .help = VXM_MEDIAN_SIZE_HELP},
    [BORDER] = VXM_BORDER_PARAMETER,
};

vxm_median vxm_median_keys(vxm_type type)
{
    vxm_median median = {.item = (int32_t)vxm_type_size(type)};
    const uint64_t sign = (uint64_t)1 << (8 * median.item - 1);
    median.highest_plain =
        (uint32_t)(type == VXM_FLOAT32                                          ? 0x7f800000
                   : type == VXM_INT8 || type == VXM_INT16 || type == VXM_INT32 ? sign - 1
                                                                                : 2 * sign - 1);
    if (type == VXM_INT8 || type == VXM_INT16)
        median.small_flip = (uint32_t)sign;
    if (type == VXM_INT32)
        median.offset = sign;
    if (type >= VXM_FLOAT32) {
        /* The NaNs above infinity wrap round, and join those below minus infinity. */
        const uint64_t nans_of_a_sign = ((uint64_t)1 << (type == VXM_FLOAT32 ? 23 : 52)) - 1;
        median.negative_flip = sign - 1;
        median.offset = sign + nans_of_a_sign;
        median.nan_end = 2 * nans_of_a_sign;
    }
    return median;
}

bool vxm_median_has_network(const vxm_median *median)
{
    const int32_t *size = median->size;
    return median->item <= 4 && size[1] == size[2] && size[1] % 2 && size[1] >= 3 &&
           (size[0] == 1 ? size[1] <= 9 : size[0] == 3 && size[1] == 3);
}

static bool median_for_frames(vxm_argument *values, const vxm_image *data, const vxm_image *frames)
{
    return vxm_drop_z(&values[SIZE], data, 1);
}

int64_t vxm_median_scratch_bytes(const vxm_node *node, const int64_t *in, const int64_t *out,
                                 int thread_count)
{
    const int64_t indices = vxm_indices_bytes(node, out);
    return vxm_size_add(
        indices, thread_count ? thread_count * vxm_median_lay_out_scratch(node->table, out).bytes
                              : vxm_median_gpu_scratch(node, out));
}

static const vxm_operator filtering = {.run = {vxm_median_on_cpu, vxm_median_on_gpu},
                                       .scratch_bytes = vxm_median_scratch_bytes};

vxm_status vxm_set_median_window(vxm_node *node, const vxm_argument *size, int border,
                                 vxm_error *error)
{
    vxm_median *median = node->table;
    double sizes[3];
    VXM_TRY(vxm_spread_zyx(node, size, 1, sizes, error));
    const double voxels = sizes[0] * sizes[1] * sizes[2];
    if (voxels > (double)VXM_MAX_VIEW_VOXELS / 4)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "size %s holds more than 2^28 voxels: bin the image first", size->text);
    for (int w = 0; w < 3; w++) {
        /* Windows are centred, so an even one has a position that it does not use. */
        median->size[w] = (int32_t)sizes[w];
        node->footprint[VXM_Z + w] =
            (vxm_footprint){-(median->size[w] / 2), 1, median->size[w] | 1, .border = border};
    }
    node->bits = median->item == 8 ? 64 : 32;
    node->operations += vxm_median_has_network(median)
                            ? 2 * voxels * median->item
                            : 1000 + 20 * voxels / fmax(sizes[1], sizes[2]);
    return VXM_OK;
}

static vxm_status build_median(vxm_value **image, const vxm_argument *values, vxm_error *error)
{
    vxm_node *node;
    VXM_TRY(vxm_add_node(&filtering, image, &node, error));
    VXM_TRY(vxm_node_table(node, sizeof(vxm_median), error));
    *(vxm_median *)node->table = vxm_median_keys(node->in.type);
    return vxm_set_median_window(node, &values[SIZE], values[BORDER].choice, error);
}

const vxm_step vxm_step_median = {
    .name = "median",
    .summary = "Replace each voxel by the median of its window",
    .help = "As scipy.ndimage.median_filter. An even window reaches one further back than "
            "forwards, and takes the upper of "
            "its two middle values. NaN sorts below every number, and a NaN voxel stays NaN. The "
            "type is kept. "
            "Squares of 3, 5, 7 and 9, and 3,3,3, are the fastest.",
    .example = "median 3",
    VXM_PARAMETERS(median_parameters),
    .build = build_median,
    .for_frames = median_for_frames,
    .keeps_scale = vxm_always,
};
