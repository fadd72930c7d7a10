#include "steps/label/components.h"

#include <float.h>

#include "steps/masks/prefix_sums.h"

/* At this depth the neighbours' planes cost as much as counting the runs would. */
enum { AMPLE_DEPTH = 10 };

static int run_voxels(const vxm_labelling *labelling)
{
    return labelling->by_value ? 1 : 2;
}

static int64_t width_of(const vxm_components *components, const int64_t *count)
{
    return count[components->volume.axes[components->volume.count - 1]];
}

int64_t vxm_most_runs(const vxm_components *components, const int64_t *count)
{
    return vxm_most_entries(count, width_of(components, count), run_voxels(&components->labelling));
}

vxm_label_places vxm_place_components(const vxm_components *components, const int64_t *count,
                                      int64_t runs)
{
    const int64_t words = vxm_most_entries(count, width_of(components, count), 32) + 1,
                  word_bytes = vxm_round_up(4 * words, 8), run_bytes = vxm_round_up(4 * runs, 8);
    vxm_label_places places = {0, word_bytes, 2 * word_bytes, 3 * word_bytes,
                               .totals = 4 * word_bytes};
    places.parents = places.totals + vxm_spare_bytes(words);
    places.values = places.parents + run_bytes;
    places.sizes = places.values + run_bytes;
    places.end = places.sizes + 2 * run_bytes * components->labelling.has_sizes;
    return places;
}

static int64_t slab_bytes(const vxm_node *node, const int64_t *count, int64_t runs,
                          int thread_count)
{
    return vxm_place_components(node->table, count, runs).end;
}

static int64_t scratch_bytes(const vxm_node *node, const int64_t *in, const int64_t *out,
                             int thread_count)
{
    return slab_bytes(node, in, vxm_most_runs(node->table, in), thread_count);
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
    static const vxm_operator finding = {
        .run = {run, run}, .scratch_bytes = scratch_bytes, .needs_float64 = true};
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
    const vxm_sweeps sweeps = {
        .order = VXM_BACK_AND_FORTH,
        .keeps_input = labelling.by_value,
        .entry_voxels = run_voxels(&labelling),
        .face_entry_bytes = {[VXM_LAST_FACE] = 4,
                             [VXM_FIRST_FACE] = labelling.has_sizes ? 4 * VXM_SIZED_FACE_WORDS : 4},
        .ample_depth = labelling.by_value ? 0 : AMPLE_DEPTH,
        .counted_inputs = 1,
        .slab_bytes = slab_bytes};
    return vxm_take_whole_volumes(node, volume, &sweeps, error);
}

vxm_status vxm_label_mask(vxm_value **image, const vxm_volume_axes *volume, int connectivity,
                          vxm_error *error)
{
    return vxm_add_components(image, volume, (vxm_labelling){.connectivity = connectivity}, error);
}
