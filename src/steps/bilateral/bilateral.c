/* Each iteration is a node of its own, so that halos add up and borders are applied afresh. */
#include "steps/bilateral/bilateral.h"

VXM_GPU_MODULES(bilateral);

enum { SIGMA, DELTA, RADIUS, ITERATIONS, PRESMOOTH, BORDER };
enum { FLIP = VXM_CONSTANT + 1, LARGEST_RADIUS = 4096 };

extern const vxm_step vxm_step_gaussian;

static const char *const border_names[] = {"reflect",  "mirror", "nearest", "wrap",
                                           "constant", "flip",   NULL};

static const vxm_parameter parameters[] = {
    [SIGMA] = {.name = "sigma",
               .kind = VXM_NUMBER,
               .length = VXM_EXACT_LENGTH,
               .lowest = 1e-6,
               .highest = 1e9,
               .required = true,
               .bare = true,
               .help = "The Gaussian's width in space, in pixels or with a unit."},
    [DELTA] = {.name = "delta",
               .kind = VXM_NUMBER,
               .lowest = 1e-30,
               .highest = 1e30,
               .required = true,
               .help = "Its width in value. Steps much higher than this stay sharp."},
    [RADIUS] = {.name = "radius",
                .kind = VXM_INTEGER,
                .lowest = 1,
                .highest = LARGEST_RADIUS,
                .length = VXM_WHOLE_LENGTH,
                .help = "Of the square window, in pixels or with a unit. Default: 2.5 times sigma, "
                        "rounded up."},
    [ITERATIONS] = {.name = "iterations",
                    .kind = VXM_INTEGER,
                    .lowest = 1,
                    .highest = 200,
                    .default_text = "1",
                    .help = "Each reads the whole result of the one before."},
    [PRESMOOTH] =
        {.name = "presmooth",
         .kind = VXM_FLAG,
         .default_text = "false",
         .help = "First replace the data by its Gaussian of the same sigma, radius and border."},
    [BORDER] =
        {.name = "border",
         .kind = VXM_CHOICE,
         .choices = border_names,
         .default_text = "reflect",
         .help =
             "As for gaussian. With flip, an offset that leads outside is taken the other way."},
};

static double radius_of(const vxm_argument *values)
{
    return values[RADIUS].text ? values[RADIUS].numbers[0] : ceil(2.5 * values[SIGMA].numbers[0]);
}

static vxm_status check(const vxm_argument *values, vxm_error *error)
{
    if (radius_of(values) > LARGEST_RADIUS)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "sigma %s gives a radius above %d: bin the image first", values[SIGMA].text,
                        LARGEST_RADIUS);
    return VXM_OK;
}

static bool has_fast_kernel(const vxm_node *node, bool on_host)
{
    const vxm_bilateral *filter = node->table;
    const int64_t radius = vxm_max(filter->radius[0], filter->radius[1]);
    return on_host ? radius <= VXM_LARGEST_LINED_RADIUS
                   : node->bits == 32 && radius <= VXM_TILED_RADIUS;
}

static int64_t scratch_bytes(const vxm_node *node, const int64_t *in, const int64_t *out,
                             int thread_count)
{
    const int64_t lines = has_fast_kernel(node, true) ? vxm_bilateral_lines(node->table) : 0;
    return vxm_indices_bytes(node, out) + thread_count * lines * vxm_bilateral_pitch(node, out);
}

static vxm_status launch_kernel(const vxm_call *call, const vxm_bilateral_part *part,
                                const vxm_indices *indices, bool tiled, vxm_error *error)
{
    vxm_bilateral_arguments arguments = {.bilateral = *(const vxm_bilateral *)call->node->table,
                                         .part = *part,
                                         .in = call->in.layout,
                                         .out = call->out[0].layout,
                                         .indices = {indices->offset[1], indices->offset[2]},
                                         .out_type = call->out[0].type};
    vxm_launch launch = vxm_call_launch(call, VXM_GPU_MODULE(bilateral, call->node->bits),
                                        tiled ? "bilateral_tiles" : "bilateral_pixels", &arguments,
                                        sizeof arguments);
    vxm_view grid = call->out[0];
    grid.count[VXM_Y] = vxm_ceil_div(part->count[0], tiled ? VXM_TILED_ROWS : 1);
    grid.count[VXM_X] = vxm_ceil_div(part->count[1], tiled ? VXM_TILED_COLUMNS : 1);
    return vxm_launch_over(&call->site, &launch, grid.count, tiled ? VXM_BLOCK_THREADS : 1,
                           arguments.count, error);
}

/* Rows and columns [first, end) of the whole frame, as far as the call has them. */
static vxm_bilateral_part part_of(const vxm_call *call, const int64_t *first, const int64_t *end)
{
    vxm_bilateral_part part;
    for (int w = 0; w < 2; w++) {
        const int64_t origin = call->first[VXM_Y + w], count = call->out[0].count[VXM_Y + w];
        part.first[w] = (int32_t)vxm_clamp(first[w] - origin, 0, count);
        part.count[w] = (int32_t)vxm_clamp(end[w] - origin, part.first[w], count) - part.first[w];
        part.in_frame[w] = origin + part.first[w];
        part.frame[w] = call->node->in.shape[VXM_Y + w];
    }
    return part;
}

static vxm_status filter_pixels(const vxm_call *call, vxm_bilateral_part part,
                                const vxm_indices *indices, vxm_error *error)
{
    if (!part.count[0] || !part.count[1])
        return VXM_OK;
    if (!call->site.device->runs_on_host)
        return launch_kernel(call, &part, indices, false, error);
    return VXM_SIMD_PICK(vxm_bilateral_pixels, call->site.isa, call->node->bits)(call, &part,
                                                                                 indices, error);
}

/* The fast kernels know no `flip`, so the rim of the frame is then made again. */
static vxm_status run(const vxm_call *call, vxm_error *error)
{
    const vxm_bilateral *filter = call->node->table;
    const bool on_host = call->site.device->runs_on_host;
    const int64_t *shape = call->node->in.shape + VXM_Y, top = filter->radius[0],
                  left = filter->radius[1];
    const vxm_bilateral_part all = part_of(call, (int64_t[]){0, 0}, shape);
    vxm_indices indices;
    VXM_TRY(vxm_write_indices(&call->site, &call->window[VXM_Z], call->scratch, &indices, error));
    if (!has_fast_kernel(call->node, on_host))
        return filter_pixels(call, all, &indices, error);
    VXM_TRY(on_host
                ? VXM_SIMD_PICK(vxm_bilateral_frames, call->site.isa, call->node->bits)(call, error)
                : launch_kernel(call, &all, &indices, true, error));
    const int64_t bottom = shape[0] - top, right = shape[1] - left;
    const int64_t rims[][4] = {{0, 0, top, shape[1]},
                               {bottom, 0, shape[0], shape[1]},
                               {top, 0, bottom, left},
                               {top, right, bottom, shape[1]}};
    for (size_t r = 0; filter->flips && r < VXM_COUNT_OF(rims); r++)
        VXM_TRY(filter_pixels(call, part_of(call, rims[r], rims[r] + 2), &indices, error));
    return VXM_OK;
}

static const vxm_operator filtering = {
    .run = {run, run}, .scratch_bytes = scratch_bytes, .varies = true};

/* With `smooths` the differences in value are ignored, which leaves a Gaussian. */
static vxm_status add_iteration(vxm_value **image, const vxm_argument *values, bool smooths,
                                vxm_error *error)
{
    const double sigma = values[SIGMA].numbers[0], half_log2_e = 0.5 / M_LN2;
    const bool flips = values[BORDER].choice == FLIP;
    const int32_t radius = (int32_t)radius_of(values);
    if (smooths && !flips) {
        const vxm_argument truncate = {.count = 1, .numbers = {radius / sigma}};
        return vxm_apply(
            &vxm_step_gaussian, image,
            (vxm_argument[VXM_MAX_PARAMETERS]){values[SIGMA], truncate, values[BORDER]}, error);
    }
    vxm_node *node;
    VXM_TRY(vxm_add_node(&filtering, image, &node, error));
    vxm_bilateral filter = {.spatial = -half_log2_e / (sigma * sigma),
                            .range = smooths ? 0 : 2 * sqrt(half_log2_e) / values[DELTA].numbers[0],
                            .flips = flips,
                            .in_type = (int32_t)node->in.type};
    for (int w = 0; w < 2; w++) {
        const int a = VXM_Y + w;
        filter.radius[w] = node->in.letter[a] ? radius : 0;
        if (flips && node->in.shape[a] < 2 * filter.radius[w])
            return VXM_FAIL(
                error, VXM_ERROR_ARGUMENT,
                "border=flip with radius %d needs frames of at least %d x %d, but the image is %s",
                radius, 2 * radius, 2 * radius, vxm_image_string(&node->in).text);
        node->footprint[a] = (vxm_footprint){-filter.radius[w], 1, 2 * filter.radius[w] + 1,
                                             .border = flips ? VXM_NEAREST : values[BORDER].choice};
    }
    node->out.type = vxm_computed_type(node->in.type);
    node->bits = node->in.type == VXM_FLOAT64 || radius > VXM_LARGEST_FLOAT32_RADIUS ? 64 : 32;
    node->operations +=
        10.0 * (double)(node->footprint[VXM_Y].width * node->footprint[VXM_X].width);
    VXM_TRY(vxm_node_table(node, sizeof filter, error));
    *(vxm_bilateral *)node->table = filter;
    return VXM_OK;
}

static vxm_status build(vxm_value **image, const vxm_argument *values, vxm_error *error)
{
    if (values[PRESMOOTH].choice)
        VXM_TRY(add_iteration(image, values, true, error));
    for (int i = 0; i < (int)values[ITERATIONS].numbers[0]; i++)
        VXM_TRY(add_iteration(image, values, false, error));
    return VXM_OK;
}

const vxm_step vxm_step_bilateral = {
    .name = "bilateral",
    .summary = "Smooth each frame, and keep its edges",
    .help = "Each pixel becomes the mean of its square window, weighted by a Gaussian of the "
            "distance and a Gaussian of the "
            "difference in value. The result is float32, or float64 for float64 data. Its last "
            "bits depend on the kind of device.",
    .example = "bilateral 2 radius=5 delta=10 iterations=3",
    VXM_PARAMETERS(parameters),
    .check = check,
    .build = build,
    .filters_frames = true,
    .keeps_scale = vxm_always,
};
