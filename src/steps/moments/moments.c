/* mean, variance and std. */
#include "steps/moments/moments.h"

#include "steps/compose.h"
#include "steps/gaussian/gaussian.h"
#include "steps/windows.h"

enum { BORDER = 2 };
/* The rounding of a float32 sum of more taps could pass the accuracy promised. */
enum { MOST_FLOAT32_TAPS = 48 };

static const vxm_parameter parameters[] = {VXM_WINDOW_PARAMETERS, VXM_BORDER_PARAMETER};

int64_t vxm_count_with_borders(const vxm_node *node, const int64_t *out, int64_t *count)
{
    for (int a = 0; a < VXM_AXES; a++)
        count[a] = out[a] + node->footprint[a].width - 1;
    return vxm_product(count, VXM_AXES);
}

static int64_t scratch_bytes(const vxm_node *node, const int64_t *in, const int64_t *out,
                             int thread_count)
{
    const int64_t cells = vxm_count_with_borders(node, out, (int64_t[VXM_AXES]){0});
    return cells > INT32_MAX ? INT64_MAX
                             : 8 * cells * (2 * ((const vxm_moments *)node->table)->turns - 1);
}

static vxm_status run(const vxm_call *call, vxm_error *error)
{
    return VXM_SIMD_PICK(vxm_take_moments, call->site.isa, call->node->bits)(call, error);
}

static void list_lines(const vxm_window_shape *shape, const int32_t *reach, vxm_moments *moments)
{
    vxm_moment_line *lines = (vxm_moment_line *)(moments + 1);
    for (int32_t z = -reach[0]; shape->is_ball && z <= reach[0]; z++) {
        for (int32_t y = -reach[1]; y <= reach[1]; y++) {
            const int32_t x = vxm_row_reach(shape, z, y);
            if (x >= 0)
                lines[moments->line_count++] = (vxm_moment_line){z, y, -x, 2 * x + 1};
        }
    }
    for (int w = 0; !shape->is_ball && w < 3; w++) {
        if (!reach[w] && (w < 2 || moments->line_count))
            continue;
        moments->axes[moments->line_count] = VXM_Z + w;
        lines[moments->line_count++] = (vxm_moment_line){-reach[w] * (w == 0), -reach[w] * (w == 1),
                                                         -reach[w] * (w == 2), 2 * reach[w] + 1};
    }
    moments->turns = shape->is_ball ? 1 : moments->line_count;
}

static vxm_status add_sums(vxm_value **image, int result, const vxm_window_shape *shape, int border,
                           vxm_error *error)
{
    static const vxm_operator summing = {
        .run = {run, run}, .scratch_bytes = scratch_bytes, .needs_float64 = true};
    vxm_node *node;
    VXM_TRY(vxm_add_node(&summing, image, &node, error));
    int32_t reach[3];
    double voxels = 1;
    for (int w = 0; w < 3; w++) {
        reach[w] = vxm_window_reach(shape, w);
        node->footprint[VXM_Z + w] =
            (vxm_footprint){-reach[w], 1, 2 * reach[w] + 1, .border = border};
        voxels *= 2 * reach[w] + 1;
    }
    const int64_t lines = shape->is_ball ? (2 * reach[0] + 1) * (int64_t)(2 * reach[1] + 1) : 3;
    VXM_TRY(vxm_node_table(
        node, (int64_t)sizeof(vxm_moments) + lines * (int64_t)sizeof(vxm_moment_line), error));
    vxm_moments *moments = node->table;
    *moments = (vxm_moments){result, .is_ball = shape->is_ball};
    list_lines(shape, reach, moments);
    for (int n = 0; n < moments->line_count; n++)
        node->operations += 8 * ((const vxm_moment_line *)(moments + 1))[n].count;
    node->operations += 100;
    node->bits = node->in.type <= VXM_INT16 && voxels < 0x1p29 ? 32 : 64;
    node->out.type = vxm_computed_type(node->in.type);
    return VXM_OK;
}

/* The Gaussian's kernels take it. Their taps are a power of two, so sums of integers are exact as
 * long as they fit the significand, and no sum overflows. */
static vxm_status add_box_mean(vxm_value **image, const vxm_window_shape *shape, int border,
                               vxm_error *error)
{
    const vxm_type type = (*image)->image->type;
    vxm_taps taps[3];
    double voxels = 1, share = 1, tap_count = 0, lowest, highest;
    for (int w = 0; w < 3; w++) {
        const double width = 2 * shape->radius[w] + 1;
        taps[w] = (vxm_taps){(int64_t)shape->radius[w], .even = exp2(-ceil(log2(width)))};
        voxels *= width;
        share *= width * taps[w].even;
        tap_count += width;
    }
    vxm_type_range(type, &lowest, &highest);
    const bool is_narrow =
        type == VXM_FLOAT32 ? tap_count <= MOST_FLOAT32_TAPS : voxels * highest <= 0x1p24 - voxels;
    VXM_TRY(vxm_add_separable(image, taps, border, is_narrow ? VXM_FLOAT32 : VXM_FLOAT64, error));
    VXM_TRY(vxm_combine_with_number(image, VXM_OP_DIVIDE, share, error));
    return is_narrow ? VXM_OK : vxm_convert(image, vxm_computed_type(type), error);
}

static vxm_status add_moment(vxm_value **image, int result, const vxm_argument *values,
                             vxm_error *error)
{
    vxm_window_shape shape;
    VXM_TRY(vxm_window_shape_of(*image, values, &shape, error));
    return result == VXM_WINDOW_MEAN && !shape.is_ball
               ? add_box_mean(image, &shape, values[BORDER].choice, error)
               : add_sums(image, result, &shape, values[BORDER].choice, error);
}

vxm_status vxm_add_box_moment(vxm_value **image, int result, const vxm_argument *size,
                              vxm_error *error)
{
    const vxm_argument values[] = {[VXM_BOX_SIZE] = *size, [BORDER] = {.choice = VXM_REFLECT}};
    VXM_TRY(vxm_check_window(values, error));
    return add_moment(image, result, values, error);
}

#define MOMENT_STEP(step, result, summary_text, help_text, example_text)                     \
    static vxm_status build_##step(vxm_value **image, const vxm_argument *values,            \
                                   vxm_error *error)                                         \
    {                                                                                        \
        return add_moment(image, result, values, error);                                     \
    }                                                                                        \
    const vxm_step vxm_step_##step = {                                                       \
        .name = #step,                                                                       \
        .summary = (summary_text),                                                           \
        .help = help_text                                                                    \
        " Integers are summed exactly. The result is float32, or float64 for float64 data.", \
        .example = (example_text),                                                           \
        VXM_PARAMETERS(parameters),                                                          \
        .check = vxm_check_window,                                                           \
        .build = build_##step}

MOMENT_STEP(mean, VXM_WINDOW_MEAN, "Replace each voxel by the mean of a box or ball",
            "For a box, as scipy.ndimage.uniform_filter of the data as floats.", "mean 5");
MOMENT_STEP(variance, VXM_WINDOW_VARIANCE, "Replace each voxel by the variance in a box or ball",
            "That of the population, as numpy.var.", "variance radius=2");
MOMENT_STEP(std, VXM_WINDOW_STD, "Replace each voxel by the standard deviation in a box or ball",
            "That of the population, as numpy.std.", "std 5");
