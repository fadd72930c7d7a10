#include "steps/label/components.h"

#include <float.h>

static int64_t most_runs(const vxm_labelling *labelling, int64_t rows, int64_t width)
{
    return vxm_round_up(rows * (labelling->by_value ? width : (width + 1) / 2), 2);
}

vxm_label_places vxm_place_components(const vxm_components *components, const int64_t *count)
{
    const vxm_volume_axes *volume = &components->volume;
    const int64_t width = count[volume->axes[volume->count - 1]],
                  rows = vxm_min(vxm_product(count, VXM_AXES), 2 * VXM_MAX_VIEW_VOXELS) / width;
    const int64_t words = vxm_round_up(4 * (rows * vxm_ceil_div(width, 32) + 1), 8),
                  runs = most_runs(&components->labelling, rows, width);
    vxm_label_places places = {0, words, 2 * words, 3 * words, .totals = 4 * words};
    places.parents = places.totals + vxm_round_up(words / 31, 8) + 32;
    places.values = places.parents + 4 * runs;
    places.sizes = places.values + 4 * runs;
    places.end = places.sizes + 8 * runs * components->labelling.has_sizes;
    return places;
}

static int64_t scratch_bytes(const vxm_node *node, const int64_t *in, const int64_t *out,
                             int thread_count)
{
    return vxm_place_components(node->table, in).end;
}

static vxm_status run(const vxm_call *call, vxm_error *error)
{
    return VXM_SIMD_OF(vxm_find_components, call->site.isa, 32)(call, error);
}

/* NaN if no voxel can have that value. */
static double as_voxel(double number, vxm_type type)
{
    double lowest, highest;
    vxm_type_range(type, &lowest, &highest);
    if (type == VXM_FLOAT32)
        return fabs(number) <= FLT_MAX || isinf(number) ? (float)number : NAN;
    return type == VXM_FLOAT64 || (number >= lowest && number <= highest && number == floor(number))
               ? number
               : NAN;
}

vxm_status vxm_add_components(vxm_value **image, const vxm_volume_axes *volume,
                              vxm_labelling labelling, vxm_error *error)
{
    static const vxm_operator finding = {.run = {run, run}, .scratch_bytes = scratch_bytes};
    vxm_node *node;
    VXM_TRY(vxm_add_node(&finding, image, &node, error));
    VXM_TRY(vxm_node_table(node, sizeof(vxm_components), error));
    labelling.background = as_voxel(labelling.background, node->in.type);
    *(vxm_components *)node->table = (vxm_components){labelling, *volume};
    node->table_bytes = 0;
    node->operations += labelling.by_value ? 300 : 100;
    const bool numbers = labelling.result == VXM_NUMBER_COMPONENTS;
    node->out.type = numbers ? VXM_UINT32 : VXM_UINT8;
    node->meaning = numbers ? vxm_labels_over(&node->in, volume) | VXM_IS_COUNTED : VXM_IS_MASK;
    int64_t shape[3];
    vxm_volume_shape(volume, node->in.shape, shape);
    /* A face has a root for each run, and then any sizes. */
    const vxm_sweeps sweeps = {.count = 2,
                               .each = {[VXM_FACE_SWEEP] = {.order = VXM_BACKWARD},
                                        [VXM_NUMBERING_SWEEP] = {.order = VXM_FORWARD}},
                               .plane_count = 1,
                               .plane_types = {node->out.type},
                               .face_bytes = (labelling.has_sizes ? 12 : 4) *
                                             most_runs(&labelling, shape[1], shape[2])};
    return vxm_take_whole_volumes(node, volume, &sweeps, error);
}

vxm_status vxm_label_mask(vxm_value **image, const vxm_volume_axes *volume, int connectivity,
                          vxm_error *error)
{
    return vxm_add_components(image, volume, (vxm_labelling){.connectivity = connectivity}, error);
}
