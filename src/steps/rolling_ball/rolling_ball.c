#include "steps/rolling_ball/rolling_ball.h"

#include "steps/compose.h"

enum { RADIUS, LIGHT, SMOOTH, RESULT };
enum { SUBTRACTED, BACKGROUND };

static const char *const result_names[] = {
    [SUBTRACTED] = "subtracted", [BACKGROUND] = "background", NULL};

static const vxm_parameter parameters[] = {
    [RADIUS] = {.name = "radius",
                .kind = VXM_NUMBER,
                .length = VXM_EXACT_LENGTH,
                .lowest = 1e-9,
                .highest = 2000,
                .required = true,
                .bare = true,
                .help = "In pixels, or with a unit: at least that of the largest object to keep."},
    [LIGHT] = {.name = "light",
               .kind = VXM_FLAG,
               .default_text = "false",
               .help = "The background is lighter than the objects."},
    [SMOOTH] = {.name = "smooth",
                .kind = VXM_FLAG,
                .default_text = "true",
                .help = "Find the background of the 3 x 3 mean, so that noise does not lower it."},
    [RESULT] = {.name = "result",
                .kind = VXM_CHOICE,
                .choices = result_names,
                .default_text = "subtracted",
                .help = "The data less the background, or the background."},
};

int64_t vxm_count_ball_cells(const vxm_ball *ball, const int64_t *out, int64_t *count)
{
    /* The outputs lie in up to two partial cells, and between those and their neighbours. */
    for (int a = 0; a < VXM_AXES; a++)
        count[a] = a < VXM_Y ? out[a]
                             : vxm_max(vxm_ceil_div(out[a] - 1, ball->shrink) + 3,
                                       a == VXM_Y ? VXM_BALL_ROWS : 0) +
                                   4 * (int64_t)ball->reach;
    return vxm_product(count, VXM_AXES);
}

static int64_t scratch_bytes(const vxm_node *node, const int64_t *in, const int64_t *out,
                             int thread_count)
{
    const int64_t cells = vxm_count_ball_cells(node->table, out, (int64_t[VXM_AXES]){0});
    return cells > INT32_MAX ? INT64_MAX : 3 * cells * (int64_t)sizeof(float);
}

static vxm_status run(const vxm_call *call, vxm_error *error)
{
    return VXM_SIMD_OF(vxm_roll_ball, call->site.isa, 32)(call, error);
}

static vxm_status build(vxm_value **image, const vxm_argument *values, vxm_error *error)
{
    static const vxm_operator rolling = {.run = {run, run}, .scratch_bytes = scratch_bytes};
    /* ImageJ's: up to which radius it shrinks by how much, and the percentage of the ball it trims.
     */
    static const struct {
        double radius;
        int32_t shrink, trimmed;
    } sizes[] = {{10, 1, 24}, {30, 2, 24}, {100, 4, 32}, {INFINITY, 8, 40}};
    size_t size = 0;
    while (values[RADIUS].numbers[0] > sizes[size].radius)
        size++;
    const double radius = fmax(values[RADIUS].numbers[0] / sizes[size].shrink, 1);
    const int32_t trimmed = (int32_t)(sizes[size].trimmed * radius) / 100,
                  half = (int32_t)(radius - trimmed + 0.5);
    const int64_t width = 2 * (int64_t)half + 1, reach = (width + 1) * sizes[size].shrink;
    if ((*image)->image->type == VXM_FLOAT64)
        VXM_TRY(vxm_convert(image, VXM_FLOAT32, error));
    vxm_node *node;
    VXM_TRY(vxm_add_node(&rolling, image, &node, error));
    VXM_TRY(vxm_node_table(node, (int64_t)sizeof(vxm_ball) + width * width * (int64_t)sizeof(float),
                           error));
    vxm_ball *ball = node->table;
    *ball = (vxm_ball){sizes[size].shrink, half, values[LIGHT].choice, values[SMOOTH].choice,
                       .subtracts = values[RESULT].choice == SUBTRACTED};
    float *cap = (float *)(ball + 1);
    for (int32_t y = -half; y <= half; y++)
        for (int32_t x = -half; x <= half; x++)
            *cap++ = (float)sqrt(fmax(radius * radius - x * x - y * y, 0));
    node->footprint[VXM_Y] = node->footprint[VXM_X] =
        (vxm_footprint){-reach, 1, 2 * reach + 1, .border = VXM_NEAREST};
    node->operations += 100 + 4.0 * (double)(width * width) / ball->shrink / ball->shrink;
    node->out.type = VXM_FLOAT32;
    return VXM_OK;
}

const vxm_step vxm_step_rolling_ball = {
    .name = "rolling-ball",
    .summary = "Subtract the background that a ball rolls under, as ImageJ does",
    .help =
        "ImageJ's Subtract Background of the data as float32, frame by frame, with the same bits. "
        "Negative values are kept, and NaN is left out. skimage.restoration.rolling_ball is "
        "another method.",
    .example = "rolling-ball 25",
    VXM_PARAMETERS(parameters),
    .build = build,
    .filters_frames = true,
};
