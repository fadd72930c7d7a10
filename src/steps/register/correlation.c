#include "steps/register/correlation.h"

#include "steps/compose.h"
#include "steps/fft/circle.h"
#include "steps/fft/spectra.h"

/* The numbers that go through the kernels together. */
enum { CPU_POINTS = 1 << 18, GPU_POINTS = 1 << 25 };

vxm_correlation_places vxm_place_correlation(const vxm_node *node, const int64_t *out,
                                             int thread_count)
{
    const vxm_correlation *correlation = node->table;
    const vxm_correlation_axis *axes = correlation->axes;
    const int64_t depth = axes[0].length, height = axes[1].padded, width = axes[2].padded,
                  points = depth * height * width, lags = 2 * correlation->most_lag + 1,
                  planes = vxm_max(depth, lags);
    const int64_t frames =
        vxm_clamp((thread_count ? CPU_POINTS * vxm_ceil_div(thread_count, 4) : GPU_POINTS) / points,
                  1, vxm_product(out, VXM_Y));
    const int64_t row_bytes = frames * width * (int64_t)sizeof(vxm_complex),
                  summary_bytes = frames * (int64_t)sizeof(vxm_summary);
    vxm_correlation_places places = {.frame_count = frames};
    places.levelled = vxm_take_bytes(&places.end, depth * height * row_bytes);
    places.spectra = vxm_take_bytes(&places.end, depth * height * row_bytes);
    places.products =
        depth > 1 ? vxm_take_bytes(&places.end, lags * height * row_bytes) : places.spectra;
    places.along_y = vxm_take_bytes(&places.end, vxm_min(lags, 3) * axes[1].candidates * row_bytes);
    places.states = vxm_take_bytes(&places.end, frames * (int64_t)sizeof(vxm_frame_state));
    places.lags = vxm_take_bytes(&places.end, frames * lags * (int64_t)sizeof(vxm_lag));
    places.summaries = vxm_take_bytes(&places.end, planes * vxm_ceil_div(height, VXM_SUMMED_ROWS) *
                                                       width * summary_bytes);
    places.by_column = vxm_take_bytes(&places.end, planes * width * summary_bytes);
    places.by_lane = vxm_take_bytes(&places.end, planes * VXM_FFT_MULTIPLE * summary_bytes);
    places.contrasts = vxm_take_bytes(&places.end, summary_bytes);
    places.energies = vxm_take_bytes(&places.end, depth * summary_bytes);
    places.fits = vxm_take_bytes(&places.end, 2 * depth * summary_bytes);
    places.corners = vxm_take_bytes(&places.end, lags * summary_bytes);
    places.spare = vxm_take_bytes(&places.end, vxm_transform_bytes(vxm_max(height, width),
                                                                   frames * planes * height * width,
                                                                   thread_count));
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
static void lay_out_axis(vxm_correlation_axis *axis, bool is_x, int64_t *bytes)
{
    const int64_t length = axis->length, padded = length > 1 || is_x ? vxm_fft_length(length) : 1;
    axis->padded = (int32_t)padded;
    axis->candidates =
        padded > 1 ? (int32_t)vxm_round_up(2 * axis->reach + 1, VXM_CANDIDATES_AT_ONCE) : 1;
    axis->plan = vxm_take_bytes(bytes, vxm_fft_bytes(padded));
    axis->taper = vxm_take_bytes(bytes, (length / 2 + 1) * (int64_t)sizeof(float));
    axis->weights = vxm_take_bytes(bytes, padded * (int64_t)sizeof(float));
    axis->opposite = vxm_take_bytes(bytes, padded * (int64_t)sizeof(int32_t));
    axis->frequencies = vxm_take_bytes(bytes, padded * (int64_t)sizeof(vxm_frequency));
    axis->twiddles =
        vxm_take_bytes(bytes, padded * axis->candidates * (int64_t)sizeof(vxm_complex));
    axis->circle = vxm_take_bytes(bytes, padded * (int64_t)sizeof(vxm_complex));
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

static vxm_complex complex_at(double turns, double size)
{
    const vxm_direction turn = vxm_direction_of(turns);
    return (vxm_complex){(float)(size * turn.cos), (float)(size * turn.sin)};
}

/* sin^8, which leaves the highest frequencies. */
static double corner_at(const vxm_correlation_axis *axis, double frequency)
{
    const double square = axis->padded > 1 ? (1 - vxm_direction_of(frequency).cos) / 2 : 1;
    return square * square * square * square;
}

static float weight_at(double frequency, double smooth)
{
    const double angle = VXM_PI * smooth * frequency, blur = falling_exponential(2 * angle * angle);
    /* Products of weights must not be subnormal, which is slow. */
    return blur < 1e-8 ? 0 : (float)blur;
}

/* Multiplies `moments` by the sums of a floor's weighted energies and of their squares. */
static void fill_axis(char *table, const vxm_correlation_axis *axis,
                      const vxm_correlation_settings *settings, double *moments)
{
    vxm_fft *fft = (vxm_fft *)(table + axis->plan);
    vxm_fft_plan(fft, axis->padded);
    fill_taper((float *)(table + axis->taper), axis->length);
    double corners = 0, energy = 0, squares = 0;
    for (int32_t k = 0; k < axis->padded; k++)
        corners += corner_at(axis, (double)k / axis->padded);
    for (int32_t k = 0; k < axis->padded; k++) {
        const int32_t place = vxm_fft_places(fft)[k];
        const double frequency =
                         (double)(2 * k < axis->padded ? k : k - axis->padded) / axis->padded,
                     corner = corner_at(axis, frequency) / corners,
                     weight = weight_at(frequency, settings->smooth);
        energy += weight;
        squares += weight * weight;
        ((float *)(table + axis->weights))[place] = (float)weight;
        ((int32_t *)(table + axis->opposite))[place] = vxm_fft_places(fft)[axis->padded - k];
        ((vxm_frequency *)(table + axis->frequencies))[place] = (vxm_frequency){
            complex_at(frequency, corner),
            complex_at(frequency, corner * vxm_direction_of(frequency).sin), (uint32_t)k, 0};
        ((vxm_complex *)(table + axis->circle))[k] = complex_at(frequency, 1);
        vxm_complex *twiddles =
            (vxm_complex *)(table + axis->twiddles) + (int64_t)place * axis->candidates;
        for (int32_t j = 0; j < axis->candidates; j++) {
            const int32_t steps = j % 2 ? -(j / 2) - 1 : j / 2;
            twiddles[j] = complex_at(frequency * (1 - (double)steps / settings->upsample), 1);
        }
    }
    moments[0] *= energy;
    moments[1] *= squares;
}

static void fill_table(char *table, const vxm_correlation_settings *settings)
{
    vxm_correlation *correlation = (vxm_correlation *)table;
    double moments[2] = {1, 1};
    for (int w = 1; w < 3; w++)
        fill_axis(table, &correlation->axes[w], settings, moments);
    correlation->floor_energy = (float)moments[0];
    correlation->deviation = (float)(sqrt(moments[1]) / moments[0]);
    correlation->volume_deviation =
        (float)(sqrt(moments[1] / correlation->axes[0].length) / moments[0]);
}

vxm_status vxm_add_correlation(vxm_value **regions, vxm_value *references,
                               const vxm_correlation_settings *settings, vxm_error *error)
{
    static const vxm_operator correlating = {.run = {correlate, correlate},
                                             .scratch_bytes = scratch_bytes,
                                             .paces = true,
                                             .needs_float64 = true};
    if ((*regions)->image->type == VXM_FLOAT64)
        VXM_TRY(vxm_convert(regions, VXM_FLOAT32, error));
    if (references->image->type == VXM_FLOAT64)
        VXM_TRY(vxm_convert(&references, VXM_FLOAT32, error));
    vxm_node *node;
    VXM_TRY(vxm_add_node(&correlating, regions, &node, error));
    VXM_TRY(vxm_add_operand(node, references, NULL, error));
    vxm_correlation correlation = {.upsample = settings->upsample,
                                   .most_lag =
                                       settings->limits[0] ? (int32_t)settings->limits[0] + 1 : 0};
    vxm_correlation_axis *axes = correlation.axes;
    for (int a = VXM_Z; a < VXM_AXES; a++) {
        const int64_t length = a == settings->frame_axis ? 1 : node->in.shape[a];
        const int32_t limit = (int32_t)settings->limits[a - VXM_Z];
        axes[a - VXM_Z] = (vxm_correlation_axis){.length = (int32_t)length,
                                                 .limit = limit,
                                                 .reach = limit ? 3 * settings->upsample / 4 : 0};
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
    int64_t bytes = 0;
    vxm_take_bytes(&bytes, sizeof correlation);
    lay_out_axis(&axes[1], false, &bytes);
    lay_out_axis(&axes[2], true, &bytes);
    VXM_TRY(vxm_node_table(node, bytes, error));
    *(vxm_correlation *)node->table = correlation;
    fill_table(node->table, settings);
    return VXM_OK;
}
