#include "steps/resample/warp.h"

#include <float.h>
#include <string.h>

#include "steps/resample/kernels.h"

/* So that a position's whole part has room in 32 bits. */
#define FARTHEST_POSITION 0x1p30

const char *const vxm_interpolation_names[] = {
    [VXM_LINEAR_TAPS] = "linear", [VXM_NEAREST_TAP] = "nearest", [VXM_CUBIC_TAPS] = "cubic", NULL};
const char *const vxm_outside_names[] = {"constant", "nearest", NULL};

vxm_warping vxm_start_warping(const vxm_value *image, const vxm_argument *interpolation, int usual)
{
    const bool has_objects = vxm_meaning_of(image) & (VXM_IS_MASK | VXM_IS_LABELS);
    vxm_warping warping = {.mapping.matrix = {{1}, {0, 1}, {0, 0, 1}},
                           .interpolation = interpolation->text ? interpolation->choice
                                            : has_objects       ? VXM_NEAREST_TAP
                                                                : usual,
                           .repeats_edges = true};
    memcpy(warping.shape, image->image->shape + VXM_Z, sizeof warping.shape);
    return warping;
}

vxm_warping vxm_warping_of(const vxm_value *image, const vxm_argument *sampling)
{
    vxm_warping warping = vxm_start_warping(image, sampling, VXM_LINEAR_TAPS);
    warping.fill = sampling[1].numbers[0];
    warping.repeats_edges = sampling[2].choice;
    return warping;
}

void vxm_shift_each_frame(const vxm_image *image, vxm_warping *warping)
{
    warping->frame_axis = image->letter[VXM_T] ? VXM_T : VXM_Z;
    for (int a = VXM_Z; a < VXM_AXES; a++) {
        warping->shifts[a - VXM_Z] = a != warping->frame_axis && image->shape[a] > 1;
        warping->most_shift[a - VXM_Z] = (double)image->shape[a];
    }
    /* Even a single pixel has shifts to keep. */
    warping->shifts[2] = true;
}

vxm_status vxm_take_shape(const vxm_image *image, const vxm_argument *value, int64_t *shape,
                          vxm_error *error)
{
    if (value->count == 3 && !image->letter[VXM_Z] && value->numbers[0] != 1)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT, "the image, %s, has no z axis: give shape=y,x",
                        vxm_image_string(image).text);
    double lengths[3];
    vxm_spread_numbers(image, value, 0, lengths);
    for (int w = 0; w < 3; w++)
        shape[w] = lengths[w] ? (int64_t)lengths[w] : image->shape[VXM_Z + w];
    return VXM_OK;
}

int64_t vxm_round_length(double length)
{
    /* An odd number times sin 30 is a half, but for rounding. */
    return (int64_t)fmin(fmax(1, length + 0.5 + 1e-9), 0x1p62);
}

vxm_status vxm_invert_mapping(vxm_mapping *mapping, vxm_error *error)
{
    const vxm_mapping given = *mapping;
    const double(*m)[4] = given.matrix;
    double determinant = 0, size = 0;
    for (int i = 0; i < 3; i++) {
        const int j = (i + 1) % 3, k = (i + 2) % 3;
        for (int row = 0; row < 3; row++) {
            const int next = (row + 1) % 3, last = (row + 2) % 3;
            mapping->matrix[i][row] = m[next][j] * m[last][k] - m[next][k] * m[last][j];
        }
        determinant += m[0][i] * mapping->matrix[i][0];
        size += fabs(m[0][i]) * (fabs(m[1][j] * m[2][k]) + fabs(m[1][k] * m[2][j]));
    }
    if (!(fabs(determinant) > 1e-12 * size))
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "the matrix is singular, so it would flatten the image: check that its "
                        "numbers are given row by row, each row ending in its offset");
    for (int i = 0; i < 3; i++) {
        mapping->matrix[i][3] = 0;
        for (int j = 0; j < 3; j++) {
            mapping->matrix[i][j] /= determinant;
            mapping->matrix[i][3] -= mapping->matrix[i][j] * m[j][3];
        }
    }
    return VXM_OK;
}

static vxm_status check_fill(const vxm_warping *warping, vxm_type type, vxm_error *error)
{
    const double fill = warping->fill;
    double lowest, highest;
    vxm_type_range(type, &lowest, &highest);
    if (type == VXM_FLOAT64 ||
        (type == VXM_FLOAT32 ? !isfinite(fill) || fabs(fill) <= FLT_MAX
                             : fill >= lowest && fill <= highest && fill == floor(fill)))
        return VXM_OK;
    return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                    "the result is %s, which cannot hold the fill %s: convert the image first",
                    vxm_type_name(type), vxm_number_string(fill).text);
}

static vxm_status check_reach(const vxm_warping *warping, const vxm_image *in, vxm_error *error)
{
    for (int w = 0; w < 3; w++) {
        const double *row = warping->mapping.matrix[w];
        double farthest = fabs(row[3]);
        for (int out = 0; out < 3; out++)
            farthest += fabs(row[out]) * (double)warping->shape[out];
        if (!(farthest < FARTHEST_POSITION) ||
            vxm_max(in->shape[VXM_Z + w], warping->shape[w]) >= FARTHEST_POSITION)
            return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                            "a length or a position along %c would be beyond 2^30 voxels: check "
                            "the numbers and their units",
                            "zyx"[w]);
    }
    return VXM_OK;
}

/* The length of a step along the output's axis; 0 unless it has a known one. */
static double spacing_along(const vxm_image *in, const vxm_mapping *mapping, int out)
{
    if (vxm_only_scales(mapping, out))
        return fabs(mapping->matrix[out][out]) * in->spacing[VXM_Z + out];
    double length = 0;
    for (int w = 0; w < 3; w++) {
        if (mapping->matrix[w][out] && (!in->spacing[VXM_Z + w] || in->letter[VXM_Z + w] == 't'))
            return 0;
        length = hypot(length, mapping->matrix[w][out] * in->spacing[VXM_Z + w]);
    }
    return length;
}

/* `lowest` and `highest` bound what the frames' shifts add to a position. */
static void set_access(vxm_warp_table *table, int w, double lowest, double highest)
{
    static const double radii[] = {
        [VXM_NEAREST_TAP] = 0.5, [VXM_LINEAR_TAPS] = 1, [VXM_CUBIC_TAPS] = 2};
    const double *row = table->mapping.matrix[w], rounding = 1e-4;
    table->accesses[w] = (vxm_affine_access){.offset = row[3] + (lowest + highest) / 2,
                                             .slope = {[VXM_Z] = row[0], row[1], row[2]},
                                             .least_gain = 1,
                                             .most_gain = 1,
                                             .radius = radii[table->interpolation] +
                                                       (highest - lowest) / 2 + rounding};
}

static vxm_status make_table(vxm_node *node, const vxm_warping *warping, vxm_error *error)
{
    const int64_t *shape = node->in.shape;
    const bool shifts = warping->shifts[0] || warping->shifts[1] || warping->shifts[2];
    const int64_t frames = shifts ? shape[VXM_P] * shape[warping->frame_axis] : 0;
    const int64_t frame_bytes = 3 * sizeof(int64_t);
    VXM_TRY(vxm_node_table(node, (int64_t)sizeof(vxm_warp_table) + frames * frame_bytes, error));
    vxm_warp_table *table = node->table;
    *table = (vxm_warp_table){warping->mapping, .fill = warping->fill,
                              .interpolation = warping->interpolation,
                              .repeats_edges = warping->repeats_edges, .frame_count = frames};
    if (shifts) {
        table->shift_strides[VXM_P] = shape[warping->frame_axis] * frame_bytes;
        table->shift_strides[warping->frame_axis] = frame_bytes;
    }
    node->mapping = shifts ? NULL : &table->mapping;
    return VXM_OK;
}

/* A flip, a quarter turn or a shift by whole voxels meets only the voxels' centres. */
static bool falls_between_voxels(const vxm_warp_table *table)
{
    bool does = table->frame_count > 0;
    for (int i = 0; i < 12; i++) {
        const double number = table->mapping.matrix[i / 4][i % 4];
        does |= number != floor(number) || (i % 4 < 3 && fabs(number) > 1);
    }
    return does;
}

vxm_status vxm_add_warp(vxm_value **image, const vxm_warping *warping, vxm_error *error)
{
    static const double tap_operations[] = {
        [VXM_NEAREST_TAP] = 1, [VXM_LINEAR_TAPS] = 2, [VXM_CUBIC_TAPS] = 4};
    const bool picks = warping->interpolation == VXM_NEAREST_TAP;
    const vxm_type type = picks ? (*image)->image->type : vxm_computed_type((*image)->image->type);
    VXM_TRY(check_fill(warping, type, error));
    VXM_TRY(check_reach(warping, (*image)->image, error));
    vxm_node *node;
    VXM_TRY(vxm_add_node(picks ? &vxm_picking_nearest : &vxm_interpolating, image, &node, error));
    VXM_TRY(make_table(node, warping, error));
    vxm_warp_table *table = node->table;
    const vxm_mapping *mapping = &table->mapping;
    double operations = 8;
    for (int w = 0; w < 3; w++) {
        const int axis = VXM_Z + w;
        const int64_t length = node->in.shape[axis];
        node->out.shape[axis] = warping->shape[w];
        node->out.spacing[axis] = node->in.letter[axis] ? spacing_along(&node->in, mapping, w) : 0;
        table->moves[w] = warping->shifts[w] || !vxm_only_scales(mapping, w) ||
                          mapping->matrix[w][w] != 1 || mapping->matrix[w][3] ||
                          warping->shape[w] != length;
        set_access(table, w, -warping->most_shift[w], warping->most_shift[w]);
        node->affine[axis] = table->moves[w] ? &table->accesses[w] : NULL;
        operations *= table->moves[w] ? tap_operations[warping->interpolation] : 1;
    }
    node->out.type = type;
    node->new_space = warping->is_new_space;
    node->bits = !picks && type == VXM_FLOAT64 ? 64 : 32;
    node->operations = (node->operations + operations) *
                       (double)vxm_product(node->out.shape, VXM_AXES) /
                       (double)vxm_product(node->in.shape, VXM_AXES);
    const bool stays_mask = warping->repeats_edges || warping->fill == 0 || warping->fill == 1;
    if (picks)
        node->meaning = node->read_meanings & ~(VXM_IS_COUNTED | (stays_mask ? 0U : VXM_IS_MASK));
    else if (falls_between_voxels(table))
        node->read_meanings |= VXM_IS_BLENDED;
    return VXM_OK;
}

vxm_status vxm_set_shifts(vxm_node *node, const double *shifts, int64_t width, vxm_error *error)
{
    vxm_warp_table *table = node->table;
    for (int w = 0; w < 3; w++) {
        double lowest = INFINITY, highest = -INFINITY;
        for (int64_t frame = 0; frame < table->frame_count; frame++) {
            const double shift = shifts[frame * width + w];
            if (!(fabs(shift) < FARTHEST_POSITION / 2))
                return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                                "the shift of frame %lld along %c is %s: give a number below 2^29",
                                (long long)frame, "zyx"[w], vxm_number_string(shift).text);
            if (shift && !table->moves[w])
                return VXM_FAIL(
                    error, VXM_ERROR_ARGUMENT,
                    "frame %lld is to move along %c, but the frames of %s have no such axis",
                    (long long)frame, "zyx"[w], vxm_image_string(&node->in).text);
            table->shifts[frame][w] = vxm_fixed_position(-shift);
            lowest = fmin(lowest, -shift);
            highest = fmax(highest, -shift);
        }
        set_access(table, w, lowest, highest);
    }
    return VXM_OK;
}
