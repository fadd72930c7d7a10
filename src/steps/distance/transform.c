#include "steps/distance/transform.h"

/* For sides that are in no whole ratio. Weights of the least size still give distances to a last
 * bit of float32. */
#define LARGEST_BASE 0x1p36
#define LEAST_BASE 0x1p23
/* So that a voxel at just the limit is within it, although both were rounded. */
#define LIMIT_SLACK 1e-10

int64_t vxm_distance_thread_bytes(const vxm_node *node, const int64_t *in)
{
    const int axis = ((const vxm_distancing *)node->table)->axis;
    const int64_t lines = axis == VXM_X ? 0 : vxm_min(VXM_STRIP_LINES, in[VXM_X]);
    return vxm_round_up(vxm_size_mul(in[axis], 8 + 16 * lines), 64);
}

int64_t vxm_distance_reach(const vxm_distancing *distancing)
{
    const uint64_t squared = distancing->limit / distancing->weights[distancing->turn];
    return (int64_t)sqrt((double)squared + 0.5);
}

static int64_t scratch_bytes(const vxm_node *node, const int64_t *in, const int64_t *out,
                             int thread_count)
{
    const int axis = ((const vxm_distancing *)node->table)->axis;
    return thread_count ? vxm_size_mul(thread_count, vxm_distance_thread_bytes(node, in))
                        : vxm_size_mul(8 * in[axis] + 4, vxm_product(in, VXM_AXES) / in[axis]);
}

static vxm_status run(const vxm_call *call, vxm_error *error)
{
    return VXM_SIMD_PICK(vxm_transform_distances, call->site.isa, call->node->bits)(call, error);
}

/* The fewest equal parts of the shortest side of which every side is a whole number, or 0. Weights
 * in those are exact, so ties stay ties. */
static double common_parts(const double *sides, int count, double shortest)
{
    enum { MOST_PARTS = 4096 };
    for (int parts = 1; parts <= MOST_PARTS; parts++) {
        bool is_whole = true;
        for (int i = 0; i < count; i++)
            is_whole &= fabs(remainder(parts * sides[i] / shortest, 1)) <
                        1e-13 * parts * sides[i] / shortest;
        if (is_whole)
            return parts;
    }
    return 0;
}

/* Sets the weights, the unit and the limit, and gives the largest squared distance. */
static vxm_status weigh_axes(const vxm_image *image, const vxm_volume_axes *volume,
                             const double *sides, double farthest, vxm_distancing *distancing,
                             double *diagonal, vxm_error *error)
{
    double shortest = INFINITY, ratios[3];
    for (int i = 0; i < volume->count; i++)
        shortest = fmin(shortest, sides[i]);
    *diagonal = 0;
    for (int i = 0; i < volume->count; i++) {
        const double length = (double)image->shape[volume->axes[i]];
        ratios[i] = sides[i] / shortest * (sides[i] / shortest);
        *diagonal += ratios[i] * length * length;
    }
    const double parts = common_parts(sides, volume->count, shortest);
    const bool is_exact = parts > 0 && parts * parts * *diagonal < 0x1p62;
    double base = is_exact ? parts * parts : 1;
    while (!is_exact && base < LARGEST_BASE && 2 * base * *diagonal < 0x1p62)
        base *= 2;
    if (!is_exact && base < LEAST_BASE)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "the image, %s, is too many of its voxels' shortest sides across for exact "
                        "distances: crop or bin it, or measure in voxels",
                        vxm_image_string(image).text);
    *diagonal *= base;
    for (int i = 0; i < volume->count; i++)
        distancing->weights[volume->count - 1 - i] = (uint64_t)round(base * ratios[i]);
    distancing->unit = shortest / sqrt(base);
    const double reach = farthest / shortest;
    distancing->limit =
        (uint64_t)fmin(*diagonal, base * reach * reach * (1 + (is_exact ? 1e-12 : LIMIT_SLACK)));
    return VXM_OK;
}

vxm_status vxm_add_distances(vxm_value **image, const vxm_volume_axes *volume, const double *sides,
                             int target, double farthest, vxm_error *error)
{
    static const vxm_operator transforming = {
        .run = {run, run}, .scratch_bytes = scratch_bytes, .needs_float64 = true};
    vxm_distancing distancing = {.farthest = (float)farthest, .target = target};
    double diagonal;
    VXM_TRY(weigh_axes((*image)->image, volume, sides, farthest, &distancing, &diagonal, error));
    /* Without offsets, the costs in nearby.cl must fit 32 bits. It adds to one within the limit
     * that of up to reach + 4 voxels, and weight (reach + 4)^2 is at most 2 limit + 32 weight. */
    for (int i = 0; i < volume->count && target == VXM_TO_LABELS; i++)
        distancing.has_offsets |=
            3 * (double)distancing.limit + 64 * (double)distancing.weights[i] >= UINT32_MAX;
    for (int turn = 0; turn < volume->count; turn++) {
        vxm_node *node;
        VXM_TRY(vxm_add_node(&transforming, image, &node, error));
        VXM_TRY(vxm_node_table(node, sizeof distancing, error));
        const int axis = distancing.axis = volume->axes[volume->count - 1 - turn];
        distancing.turn = turn;
        distancing.is_last = turn + 1 == volume->count;
        *(vxm_distancing *)node->table = distancing;
        node->table_bytes = 0;
        node->bits = target == VXM_TO_LABELS || diagonal >= UINT32_MAX ? 64 : 32;
        /* Cells of 64 bits travel as float64, whose bits no store changes. */
        node->out.type = distancing.is_last ? (target == VXM_TO_LABELS ? VXM_UINT32 : VXM_FLOAT32)
                         : node->bits == 64 ? VXM_FLOAT64
                                            : VXM_UINT32;
        node->operations += 60;
        const int64_t length = node->in.shape[axis], reach = vxm_distance_reach(&distancing);
        node->footprint[axis] =
            4 * reach < length ? (vxm_footprint){-reach, 1, 2 * reach + 1, .border = VXM_NEAREST}
                               : vxm_whole_axis(length);
    }
    return VXM_OK;
}

vxm_status vxm_find_sides(const vxm_value *image, const vxm_volume_axes *volume, double *sides,
                          vxm_error *error)
{
    bool is_known;
    VXM_TRY(vxm_find_voxel_size(image, volume, &is_known, error));
    for (int i = 0; i < volume->count; i++)
        sides[i] = is_known ? image->image->spacing[volume->axes[i]] : 1;
    return VXM_OK;
}
