/* gaussian and subtract-background. */
#include "steps/gaussian/gaussian.h"

#include <float.h>

enum { SIGMA, TRUNCATE, BORDER, ORDER };

enum {
    LARGEST_RADIUS = 1 << 16,
    /* Beyond it, the rounding of a float32 sum of so many taps could pass the accuracy promised. */
    LARGEST_FLOAT32_RADIUS = 256,
    /* Wide enough to make the halo cheap, and narrow enough to keep the ring in cache. */
    CPU_BLOCK_WIDTH = 1024,
    CPU_BLOCK_FRAMES = 4,
    CPU_RING_BYTES = 768 << 10
};

static const vxm_parameter parameters[] = {
    [SIGMA] = {.name = "sigma",
               .kind = VXM_SIGMAS,
               .length = VXM_EXACT_LENGTH,
               .highest = 1e9,
               .required = true,
               .bare = true,
               .help = "In voxels: one number for y and x (each frame on its own), or y,x, or "
                       "z,y,x. A sigma of 0 skips its axis. With a unit, as in 1um, one number is "
                       "for z too."},
    [TRUNCATE] = {.name = "truncate",
                  .kind = VXM_NUMBER,
                  .highest = 1e9,
                  .default_text = "4",
                  .help = "The window's radius is truncate times sigma, rounded, at most 65536."},
    [BORDER] = VXM_BORDER_PARAMETER,
    [ORDER] = {.name = "order",
               .kind = VXM_SIZES,
               .highest = 2,
               .help = "Of the derivative along each axis, as in 0,0,1: SciPy's, but the second's "
                       "weights sum to 0, and below a sigma of 0.5 both are central differences."},
};

vxm_taps vxm_taps_of_sigma(double sigma, int order, double truncate)
{
    const int64_t radius = (int64_t)floor(truncate * sigma + 0.5);
    return order && (sigma < 0.5 || !radius) ? (vxm_taps){1, .order = order}
                                             : (vxm_taps){radius, .sigma = sigma, .order = order};
}

static vxm_status check(const vxm_argument *values, vxm_error *error)
{
    for (int i = 0; i < values[SIGMA].count; i++)
        if (floor(values[TRUNCATE].numbers[0] * values[SIGMA].numbers[i] + 0.5) > LARGEST_RADIUS)
            return VXM_FAIL(
                error, VXM_ERROR_ARGUMENT,
                "sigma %s with truncate %s gives a radius above %d: bin the image first",
                values[SIGMA].text, values[TRUNCATE].text, LARGEST_RADIUS);
    return VXM_OK;
}

static double bell(int64_t offset, double sigma)
{
    const double distance = offset ? (double)offset / sigma : 0;
    return exp(-0.5 * distance * distance);
}

/* Rounded weights may add up to just over 1, and turn the largest finite values, which mark missing
 * data in some files, into infinity. The middle weight gives way by the few last bits needed: by
 * one in the first step, by two more in the second, and so on. A wide window may need thousands of
 * steps, so their number is found by doubling and then halving. */
#define DEFINE_SETTLE(name, real, largest, fused, toward)                                 \
    static bool name##_after(real weights[], int64_t radius, real middle, int steps)      \
    {                                                                                     \
        for (real excess = 0; steps > 0; steps--) {                                       \
            excess += middle - toward(middle, 0);                                         \
            middle -= excess;                                                             \
        }                                                                                 \
        weights[radius] = middle;                                                         \
        real with_fma = 0, without = 0;                                                   \
        for (int64_t k = 0; k <= 2 * radius; k++) {                                       \
            with_fma = fused(weights[k], largest, with_fma);                              \
            without += weights[k] * (largest);                                            \
        }                                                                                 \
        return isfinite(with_fma) && isfinite(without);                                   \
    }                                                                                     \
    static void name(real weights[], int64_t radius)                                      \
    {                                                                                     \
        const real middle = weights[radius];                                              \
        int too_few = -1, enough = 0;                                                     \
        for (; !name##_after(weights, radius, middle, enough); enough = 2 * enough + 1)   \
            too_few = enough;                                                             \
        while (enough - too_few > 1) {                                                    \
            const int steps = (too_few + enough) / 2;                                     \
            *(name##_after(weights, radius, middle, steps) ? &enough : &too_few) = steps; \
        }                                                                                 \
        if (enough)                                                                       \
            name##_after(weights, radius, middle, enough);                                \
    }

DEFINE_SETTLE(settle_floats, float, FLT_MAX, fmaf, nextafterf)
DEFINE_SETTLE(settle_doubles, double, DBL_MAX, fma, nextafter)

/* What a Gaussian's weight at that offset is multiplied by for the derivative. */
static double derivative_factor(const vxm_taps *taps, int64_t offset)
{
    const double slope = (double)offset / taps->sigma / taps->sigma;
    return taps->order == 1 ? slope : slope * slope;
}

static void write_weights(void *weights, int bits, const vxm_taps *taps)
{
    static const double differences[2][3] = {{-0.5, 0, 0.5}, {1, -2, 1}};
    const int64_t radius = taps->radius;
    const bool is_bell = taps->even == 0 && !(taps->order && taps->sigma == 0);
    double sum = 0, mean_factor = 0;
    for (int64_t k = -radius; k <= radius && is_bell; k++)
        sum += bell(k, taps->sigma);
    for (int64_t k = -radius; k <= radius && is_bell && taps->order == 2; k++)
        mean_factor += bell(k, taps->sigma) / sum * derivative_factor(taps, k);
    for (int64_t k = -radius; k <= radius; k++) {
        double weight = is_bell       ? bell(k, taps->sigma) / sum
                        : taps->order ? differences[taps->order - 1][k + 1]
                                      : taps->even;
        if (is_bell && taps->order)
            weight *= derivative_factor(taps, k) - mean_factor;
        /* A weight that rounded to zero would turn an infinite voxel into NaN. */
        if (bits == 32)
            ((float *)weights)[k + radius] =
                (float)(weight != 0 ? copysign(fmax(fabs(weight), 0x1p-126), weight) : 0);
        else
            ((double *)weights)[k + radius] = weight;
    }
    if (is_bell && !taps->order && bits == 32)
        settle_floats(weights, radius);
    else if (is_bell && !taps->order)
        settle_doubles(weights, radius);
}

static bool for_frames(vxm_argument *values, const vxm_image *data, const vxm_image *frames)
{
    return vxm_drop_z(&values[SIGMA], data, 0) && !values[ORDER].text;
}

vxm_view vxm_blur_original(const vxm_call *call)
{
    const vxm_blur *blur = call->node->table;
    vxm_view original = call->in;
    for (int a = VXM_Z; a < VXM_AXES; a++)
        vxm_view_narrow(&original, a,
                        vxm_window_index(&call->window[a], (int32_t)blur->radius[a - VXM_Z]),
                        call->out[0].count[a]);
    return original;
}

vxm_blur_scratch vxm_blur_lay_out_scratch(const vxm_node *node, const int64_t *out)
{
    enum { LINE = 64, GRAIN = 64 };
    const int64_t *radius = ((const vxm_blur *)node->table)->radius, item = node->bits / 8;
    /* The most lines that any instruction set filters along x at once. */
    const int64_t band = node->bits == 32 ? 16 : VXM_BLUR_ROWS_AT_ONCE;
    vxm_blur_scratch layout = {.ring_rows = 2 * radius[1] + band + VXM_BLUR_ROWS_AT_ONCE};
    /* Neither choice may grow as `out` shrinks, or a small tile would outgrow its memory. */
    const int64_t affordable = CPU_RING_BYTES / (layout.ring_rows * item);
    layout.frames = vxm_clamp(radius[0] ? affordable / CPU_BLOCK_WIDTH : 1, 1,
                              vxm_min(out[VXM_Z], CPU_BLOCK_FRAMES));
    layout.block_width =
        vxm_round_up(vxm_clamp(affordable, 1, vxm_min(out[VXM_X], CPU_BLOCK_WIDTH)), GRAIN);
    /* One line more keeps the ring's rows from sharing cache sets. */
    layout.pitch = layout.block_width * item + LINE;
    layout.line_bytes = vxm_round_up((layout.block_width + 2 * radius[2]) * item, 2 * LINE) + LINE;
    layout.lines = layout.zeros + layout.line_bytes;
    layout.spare = layout.lines + band * layout.line_bytes;
    layout.ring = layout.spare + band * layout.line_bytes;
    layout.results = layout.ring + layout.frames * layout.ring_rows * layout.pitch;
    layout.pointers = layout.results + (VXM_BLUR_ROWS_AT_ONCE + 1) * layout.pitch;
    const int64_t pointers = 2 * radius[0] + 1 + 2 * layout.ring_rows * layout.frames;
    layout.bytes = layout.pointers + vxm_round_up(pointers * (int64_t)sizeof(char *), LINE);
    return layout;
}

static int64_t scratch_bytes(const vxm_node *node, const int64_t *in, const int64_t *out,
                             int thread_count)
{
    return vxm_size_add(vxm_indices_bytes(node, out),
                        thread_count ? thread_count * vxm_blur_lay_out_scratch(node, out).bytes
                                     : vxm_blur_gpu_scratch(node, in, out));
}

static vxm_status run_cpu(const vxm_call *call, vxm_error *error)
{
    return VXM_SIMD_PICK(vxm_blur, call->site.isa, call->node->bits)(call, error);
}

static const vxm_operator blurring = {
    .run = {run_cpu, vxm_blur_gpu}, .scratch_bytes = scratch_bytes, .has_epilogue = true};

vxm_status vxm_add_separable(vxm_value **image, const vxm_taps *taps, int border, vxm_type type,
                             vxm_error *error)
{
    vxm_node *node;
    VXM_TRY(vxm_add_node(&blurring, image, &node, error));
    node->out.type = type;
    node->bits = type == VXM_FLOAT64 ? 64 : 32;
    vxm_blur blur = {.subtracts = false};
    int64_t bytes = sizeof blur;
    for (int w = 0; w < 3; w++) {
        const int64_t radius = taps[w].radius, width = 2 * radius + 1;
        blur.radius[w] = radius;
        blur.weights[w] = bytes;
        bytes += width * (int64_t)sizeof(double);
        node->footprint[VXM_Z + w] = (vxm_footprint){-radius, 1, width, .border = border};
        node->operations += (double)width;
        if (radius > LARGEST_FLOAT32_RADIUS)
            node->bits = 64;
    }
    VXM_TRY(vxm_node_table(node, bytes, error));
    *(vxm_blur *)node->table = blur;
    for (int w = 0; w < 3; w++)
        write_weights((char *)node->table + blur.weights[w], node->bits, &taps[w]);
    return VXM_OK;
}

static vxm_status build(vxm_value **image, const vxm_argument *values, bool subtracts,
                        vxm_error *error)
{
    const vxm_node plain = {.in = *(*image)->image};
    double sigmas[3], orders[3] = {0};
    VXM_TRY(vxm_spread_zyx(&plain, &values[SIGMA], 0, sigmas, error));
    if (!subtracts && values[ORDER].text)
        VXM_TRY(vxm_spread_zyx(&plain, &values[ORDER], 0, orders, error));
    vxm_taps taps[3];
    for (int w = 0; w < 3; w++)
        taps[w] = vxm_taps_of_sigma(sigmas[w], (int)orders[w], values[TRUNCATE].numbers[0]);
    VXM_TRY(vxm_add_separable(image, taps, values[BORDER].choice, vxm_computed_type(plain.in.type),
                              error));
    ((vxm_blur *)(*image)->node->table)->subtracts = subtracts;
    return VXM_OK;
}

static vxm_status build_gaussian(vxm_value **image, const vxm_argument *values, vxm_error *error)
{
    return build(image, values, false, error);
}

static vxm_status build_background(vxm_value **image, const vxm_argument *values, vxm_error *error)
{
    return build(image, values, true, error);
}

const vxm_step vxm_step_gaussian = {
    .name = "gaussian",
    .summary = "Blur with a Gaussian",
    .help = "As scipy.ndimage.gaussian_filter of the data as floats. Each volume is filtered on "
            "its own: channels, positions and the time points of a z-stack never mix. The result "
            "is float32, or float64 for float64 data.",
    .example = "gaussian 1,2,2 border=nearest",
    VXM_PARAMETERS(parameters),
    .check = check,
    .build = build_gaussian,
    .for_frames = for_frames,
    .keeps_scale = vxm_always,
};

const vxm_step vxm_step_subtract_background = {
    .name = "subtract-background",
    .summary = "Subtract a Gaussian blur of the data from the data",
    .help = "Removes whatever varies more slowly than sigma. Negative values are kept. The result "
            "is float32, or float64 for float64 data.",
    .example = "subtract-background 1,5,5 ! project max",
    .parameters = parameters,
    .parameter_count = ORDER,
    .check = check,
    .build = build_background,
};
