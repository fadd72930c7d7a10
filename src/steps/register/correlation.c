#include "steps/register/correlation.h"

#include "steps/compose.h"
#include "steps/fft/circle.h"
#include "steps/fft/spectra.h"

/* The numbers that go through the kernels together. */
enum { CPU_POINTS = 1 << 18, GPU_POINTS = 1 << 25 };

vxm_correlation_places vxm_place_correlation(const vxm_node *node, const int64_t *out,
                                             int thread_count)
{
    const vxm_correlation_axis *axes = ((const vxm_correlation *)node->table)->axes;
    const int64_t depth = axes[0].padded, height = axes[1].padded, width = axes[2].padded,
                  points = depth * height * width;
    const int64_t frames =
        vxm_clamp((thread_count ? CPU_POINTS * vxm_ceil_div(thread_count, 4) : GPU_POINTS) / points,
                  1, vxm_product(out, VXM_Y));
    const int64_t row_bytes = frames * width * (int64_t)sizeof(vxm_complex),
                  summary_bytes = 2 * frames * (int64_t)sizeof(vxm_summary);
    vxm_correlation_places places = {.frame_count = frames};
    places.spectra = vxm_take_bytes(&places.end, depth * height * row_bytes);
    places.along_z =
        vxm_take_bytes(&places.end, depth > 1 ? axes[0].candidates * height * row_bytes : 0);
    places.along_y =
        vxm_take_bytes(&places.end, (int64_t)axes[0].candidates * axes[1].candidates * row_bytes);
    places.states = vxm_take_bytes(&places.end, frames * (int64_t)sizeof(vxm_frame_state));
    places.summaries = vxm_take_bytes(&places.end, depth * vxm_ceil_div(height, VXM_SUMMED_ROWS) *
                                                       width * summary_bytes);
    places.by_column = vxm_take_bytes(&places.end, width * summary_bytes);
    places.by_lane = vxm_take_bytes(&places.end, VXM_FFT_MULTIPLE * summary_bytes);
    places.totals = vxm_take_bytes(&places.end, summary_bytes);
    places.spare =
        vxm_take_bytes(&places.end, vxm_transform_bytes(vxm_max(depth, vxm_max(height, width)),
                                                        frames * points, thread_count));
    return places;
}

static int64_t scratch_bytes(const vxm_node *node, const int64_t *in, const int64_t *out,
                             int thread_count)
{
    return vxm_place_correlation(node, out, thread_count).end;
}

static vxm_status correlate(const vxm_call *call, vxm_error *error)
{
    return VXM_SIMD_OF(vxm_correlate, call->site.isa, 32)(call, error);
}

/* Rows are transformed even if they have one voxel, since their columns come in groups. */
static vxm_correlation_axis lay_out_axis(int64_t length, int64_t limit, int upsample, bool is_x,
                                         int64_t *bytes)
{
    const int64_t padded = length > 1 || is_x ? vxm_fft_length(length) : 1,
                  reach = limit ? 3 * upsample / 4 : 0;
    vxm_correlation_axis axis = {
        .length = (int32_t)length,
        .padded = (int32_t)padded,
        .limit = (int32_t)limit,
        .reach = (int32_t)reach,
        .candidates =
            padded > 1 ? (int32_t)vxm_round_up(2 * reach + 1, VXM_CANDIDATES_AT_ONCE) : 1};
    axis.plan = vxm_take_bytes(bytes, vxm_fft_bytes(padded));
    axis.taper = vxm_take_bytes(bytes, (length / 2 + 1) * (int64_t)sizeof(float));
    axis.weights = vxm_take_bytes(bytes, padded * (int64_t)sizeof(float));
    axis.opposite = vxm_take_bytes(bytes, padded * (int64_t)sizeof(int32_t));
    axis.twiddles = vxm_take_bytes(bytes, padded * axis.candidates * (int64_t)sizeof(vxm_complex));
    return axis;
}

/* A Tukey window of 0.25, whose zeros lie just outside. */
static void fill_taper(float *taper, int64_t length)
{
    for (int64_t i = 0; i <= length / 2; i++) {
        const double share = fmin(1, 8 * (double)(i + 1) / (double)(length + 1));
        taper[i] = (float)((1 - vxm_direction_of(share / 2).cos) / 2);
    }
}

/* exp(-x) by squaring, since the C library's last bits differ between machines. */
static double falling_exponential(double x)
{
    enum { SQUARINGS = 16 };
    const double small = fmin(x, 64) / (1 << SQUARINGS);
    double value = 1 - small * (1 - small / 2 * (1 - small / 3));
    for (int i = 0; i < SQUARINGS; i++)
        value *= value;
    return value;
}

static void fill_axis(char *table, const vxm_correlation_axis *axis,
                      const vxm_correlation_settings *settings)
{
    vxm_fft *fft = (vxm_fft *)(table + axis->plan);
    vxm_fft_plan(fft, axis->padded);
    fill_taper((float *)(table + axis->taper), axis->length);
    for (int32_t k = 0; k < axis->padded; k++) {
        const int32_t place = vxm_fft_places(fft)[k];
        const double frequency =
                         (double)(2 * k < axis->padded ? k : k - axis->padded) / axis->padded,
                     angle = VXM_PI * settings->smooth * frequency,
                     weight = falling_exponential(2 * angle * angle);
        /* Products of three weights must not be subnormal, which is slow. */
        ((float *)(table + axis->weights))[place] = weight < 1e-8 ? 0 : (float)weight;
        ((int32_t *)(table + axis->opposite))[place] = vxm_fft_places(fft)[axis->padded - k];
        vxm_complex *twiddles =
            (vxm_complex *)(table + axis->twiddles) + (int64_t)place * axis->candidates;
        for (int32_t j = 0; j < axis->candidates; j++) {
            const int32_t steps = j % 2 ? -(j / 2) - 1 : j / 2;
            const vxm_direction turn =
                vxm_direction_of(frequency * (1 - (double)steps / settings->upsample));
            twiddles[j] = (vxm_complex){(float)turn.cos, (float)turn.sin};
        }
    }
}

vxm_status vxm_add_correlation(vxm_value **regions, vxm_value *references,
                               const vxm_correlation_settings *settings, vxm_error *error)
{
    static const vxm_operator correlating = {
        .run = {correlate, correlate}, .scratch_bytes = scratch_bytes, .paces = true};
    if ((*regions)->image->type == VXM_FLOAT64)
        VXM_TRY(vxm_convert(regions, VXM_FLOAT32, error));
    if (references->image->type == VXM_FLOAT64)
        VXM_TRY(vxm_convert(&references, VXM_FLOAT32, error));
    vxm_node *node;
    VXM_TRY(vxm_add_node(&correlating, regions, &node, error));
    VXM_TRY(vxm_add_operand(node, references, NULL, error));
    vxm_correlation correlation = {.upsample = settings->upsample,
                                   .frame_axis = settings->frame_axis};
    int64_t bytes = 0;
    vxm_take_bytes(&bytes, sizeof correlation);
    for (int a = VXM_Z; a < VXM_AXES; a++) {
        const int64_t length = a == settings->frame_axis ? 1 : node->in.shape[a];
        correlation.axes[a - VXM_Z] = lay_out_axis(length, settings->limits[a - VXM_Z],
                                                   settings->upsample, a == VXM_X, &bytes);
        if (a == settings->frame_axis)
            continue;
        node->footprint[a] = vxm_whole_axis(length);
        node->operands[0].access[a] = VXM_WHOLE;
        node->out.shape[a] = a == VXM_X ? VXM_SHIFT_FIGURES : 1;
    }
    node->out.type = VXM_FLOAT64;
    node->grain[VXM_X] = VXM_SHIFT_FIGURES;
    node->operations =
        2 * VXM_CORRELATION_ROUNDS * vxm_fft_operations(vxm_product(node->in.shape + VXM_Y, 2) + 1);
    VXM_TRY(vxm_node_table(node, bytes, error));
    *(vxm_correlation *)node->table = correlation;
    for (int w = 0; w < 3; w++)
        fill_axis(node->table, &correlation.axes[w], settings);
    return VXM_OK;
}
