#include "steps/deconvolve/convolution.h"

#include "steps/fft/spectra.h"

/* The numbers that go through the kernels together: enough to fill the device, and on the CPU few
 * enough to stay in its cache from one kernel to the next. */
enum { CPU_POINTS = 1 << 19, GPU_POINTS = 1 << 25 };

/* A block is at most this many PSFs wide. Wider ones would waste less on their overlap, but the
 * smallest tile has to hold one. */
enum { WIDEST_BLOCK = 6, LEAST_WIDEST_BLOCK = 64 };

static int64_t kept_along(const vxm_node *node, int axis)
{
    return vxm_max(1, node->footprint[axis].block);
}

vxm_convolution_places vxm_place_convolution(const vxm_node *node, const int64_t *in,
                                             const int64_t *out, int thread_count)
{
    const vxm_convolution *convolution = node->table;
    int64_t positions[3], blocks = 1;
    for (int w = 0; w < 3; w++) {
        /* The output need not start where a block does. */
        const int64_t kept = kept_along(node, VXM_Z + w),
                      count = vxm_min(vxm_ceil_div(out[VXM_Z + w] - 1, kept) + 1,
                                      vxm_ceil_div(node->out.shape[VXM_Z + w], kept));
        positions[w] = count * kept + 2 * convolution->radius[w];
        blocks *= w ? vxm_ceil_div(out[VXM_Z + w], kept) : 1;
    }
    const int64_t plane = (int64_t)convolution->height * convolution->width,
                  budget = vxm_max(
                      1, (thread_count ? CPU_POINTS * vxm_ceil_div(thread_count, 4) : GPU_POINTS) /
                             plane),
                  plane_bytes = plane * (int64_t)sizeof(vxm_complex);
    vxm_convolution_places places = {
        .block_count = vxm_clamp(budget / in[VXM_Z], 1, blocks),
        .plane_count = vxm_round_up(budget, VXM_GPU_SUMMED_PLANES),
        .psf_plane_count = vxm_round_up(2 * convolution->radius[0] + 1, VXM_PLANES_AT_ONCE),
        .end = vxm_place_indices(positions).bytes};
    /* Unlike block_count times a depth, these do not grow as the counts shrink. */
    const int64_t held = vxm_max(in[VXM_Z], vxm_min(budget, blocks * in[VXM_Z])),
                  made = vxm_min(places.plane_count, blocks * out[VXM_Z]);
    places.psf_planes = vxm_take_bytes(&places.end, places.psf_plane_count * plane_bytes);
    places.blocks = vxm_take_bytes(&places.end, vxm_size_mul(held, plane_bytes));
    places.results = vxm_take_bytes(&places.end, made * plane_bytes);
    places.levels = vxm_take_bytes(&places.end, made * (int64_t)sizeof(float));
    places.spare = vxm_take_bytes(
        &places.end,
        vxm_transform_bytes(vxm_max(convolution->height, convolution->width),
                            vxm_max(held, places.psf_plane_count) * plane, thread_count));
    return places;
}

static int64_t scratch_bytes(const vxm_node *node, const int64_t *in, const int64_t *out,
                             int thread_count)
{
    return vxm_place_convolution(node, in, out, thread_count).end;
}

static vxm_status convolve(const vxm_call *call, vxm_error *error)
{
    return VXM_SIMD_OF(vxm_convolve, call->site.isa, 32)(call, error);
}

/* The length of a block that covers the axis at the least cost, `together` blocks in a transform.
 */
static int64_t choose_length(int64_t length, int64_t radius, int together)
{
    const int64_t widest = vxm_max(LEAST_WIDEST_BLOCK, WIDEST_BLOCK * (2 * radius + 1));
    int64_t best = 0, least = INT64_MAX;
    for (int64_t block = vxm_fft_length(2 * radius + 1); block <= widest;
         block = vxm_fft_length(block + 1)) {
        const int64_t cost = vxm_ceil_div(length, together * (block - 2 * radius)) * block;
        best = cost < least ? block : best;
        least = vxm_min(cost, least);
    }
    return best;
}

static vxm_status make_table(vxm_node *node, const vxm_image *psf, bool divides, vxm_error *error)
{
    vxm_convolution convolution = {.divides = divides};
    for (int w = 0; w < 3; w++)
        convolution.radius[w] = (int32_t)vxm_max(psf->shape[VXM_Z + w] / 2, w == 2);
    const int64_t *shape = node->in.shape;
    convolution.height =
        convolution.radius[1] ? (int32_t)choose_length(shape[VXM_Y], convolution.radius[1], 1) : 1;
    convolution.width = (int32_t)choose_length(shape[VXM_X], convolution.radius[2], 2);
    int64_t bytes = 0;
    vxm_take_bytes(&bytes, sizeof convolution);
    convolution.row_plan = vxm_take_bytes(&bytes, vxm_fft_bytes(convolution.width));
    convolution.column_plan = vxm_take_bytes(&bytes, vxm_fft_bytes(convolution.height));
    VXM_TRY(vxm_node_table(node, bytes, error));
    *(vxm_convolution *)node->table = convolution;
    vxm_fft_plan((vxm_fft *)((char *)node->table + convolution.row_plan), convolution.width);
    if (convolution.height > 1)
        vxm_fft_plan((vxm_fft *)((char *)node->table + convolution.column_plan),
                     convolution.height);
    return VXM_OK;
}

vxm_status vxm_add_convolution(vxm_value **image, vxm_value *other, vxm_value *psf, int border,
                               bool divides, vxm_error *error)
{
    static const vxm_operator convolving = {
        .run = {convolve, convolve}, .scratch_bytes = scratch_bytes, .paces = true};
    vxm_node *node;
    VXM_TRY(vxm_add_node(&convolving, image, &node, error));
    VXM_TRY(vxm_add_operand(node, other, NULL, error));
    VXM_TRY(vxm_add_operand(node, psf, NULL, error));
    for (int a = 0; a < VXM_AXES; a++)
        node->operands[1].access[a] = VXM_WHOLE;
    VXM_TRY(make_table(node, psf->image, divides, error));
    const vxm_convolution *convolution = node->table;
    const int64_t *radius =
        (int64_t[]){convolution->radius[0], convolution->radius[1], convolution->radius[2]};
    const int64_t kept[] = {0, radius[1] ? convolution->height - 2 * radius[1] : 0,
                            2 * (convolution->width - 2 * radius[2])};
    for (int w = 0; w < 3; w++) {
        node->footprint[VXM_Z + w] =
            (vxm_footprint){-radius[w], 1, 2 * radius[w] + 1, border, kept[w]};
        node->grain[VXM_Z + w] = kept[w];
    }
    node->operations +=
        2 * vxm_fft_operations(convolution->height * convolution->width) + 4 * (double)radius[0];
    return VXM_OK;
}

/* The table of the node that makes the data. */
typedef struct background_table {
    int32_t flag;
    float background;
} background_table;

static vxm_status subtract(const vxm_call *call, vxm_error *error)
{
    return VXM_SIMD_OF(vxm_subtract_background, call->site.isa,
                       32)(call, ((const background_table *)call->node->table)->background, error);
}

vxm_status vxm_add_data(vxm_value **image, double background, vxm_error *error)
{
    static const vxm_operator subtracting = {.run = {subtract, subtract}};
    vxm_node *node;
    VXM_TRY(vxm_add_node(&subtracting, image, &node, error));
    VXM_TRY(vxm_node_table(node, sizeof(background_table), error));
    ((background_table *)node->table)->background = (float)background;
    node->out.type = VXM_FLOAT32;
    node->refusal = "the image holds a NaN, an infinity or a value beyond 1e24, which would spoil "
                    "all around it: put fill-nan before this step";
    return VXM_OK;
}
