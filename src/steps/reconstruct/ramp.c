#include "steps/reconstruct/ramp.h"

#include <stdlib.h>
#include <string.h>

#include "steps/fft/circle.h"
#include "steps/fft/fft.h"

VXM_GPU_MODULES(ramp);

enum { SHORTEST_PADDED_ROW = 64 };

int32_t vxm_reserve(int64_t *table_bytes, int64_t bytes)
{
    const int64_t offset = vxm_round_up(*table_bytes, 16);
    *table_bytes = offset + bytes;
    return (int32_t)offset;
}

/* The columns from the axis to the nearer edge. */
static double short_side(const vxm_scan *scan, const vxm_rotation_axis *axis)
{
    return fmin(axis->center, (double)scan->width - 1 - axis->center);
}

static bool is_short_on_left(const vxm_scan *scan, const vxm_rotation_axis *axis)
{
    return axis->center < (double)(scan->width - 1) / 2;
}

vxm_ramp vxm_lay_out_ramp(const vxm_scan *scan, const vxm_rotation_axis *axis, int64_t *table_bytes)
{
    /* A half acquisition's short side is extended as far as the long one reaches. Its edge has the
     * weight 0, so either kind of padding fills it with zeros. */
    const int64_t extension =
        axis->is_half ? (int64_t)ceil((double)scan->width - 1 - 2 * short_side(scan, axis)) : 0;
    const int64_t width = scan->width + extension;
    int64_t padded = SHORTEST_PADDED_ROW;
    while (padded < 2 * width)
        padded *= 2;
    vxm_ramp ramp = {
        .width = (int32_t)scan->width,
        .padded = (int32_t)padded,
        .left = (int32_t)((padded - width) / 2 + (is_short_on_left(scan, axis) ? extension : 0)),
        .pads_with_zeros = scan->pads_with_zeros};
    ramp.fft = vxm_reserve(table_bytes, vxm_fft_bytes(padded / 2));
    ramp.column_weights = vxm_reserve(table_bytes, scan->width * (int64_t)sizeof(float));
    ramp.views = vxm_reserve(table_bytes, scan->views.count * (int64_t)sizeof(vxm_ramp_view));
    ramp.response = vxm_reserve(table_bytes, (padded / 2 + 1) * (int64_t)sizeof(vxm_complex));
    return ramp;
}

static double window_at(vxm_ramp_window window, double frequency)
{
    const vxm_direction half = vxm_direction_of(frequency / 2);
    switch (window) {
    case VXM_SHEPP_LOGAN:
        return frequency > 0 ? half.sin / (VXM_PI * frequency) : 1;
    case VXM_COSINE:
        return half.cos;
    case VXM_HAMMING:
        return 0.08 + 0.92 * half.cos * half.cos;
    case VXM_HANN:
        return half.cos * half.cos;
    default:
        return 1;
    }
}

/* The DFT of a power of two of real numbers, which lie `step` apart. The ramp's low frequencies are
 * small differences of large sums, so the float32 transform of the kernels will not do. */
static void transform_exactly(const double *samples, int64_t count, int64_t step, double *re,
                              double *im)
{
    if (count == 1) {
        *re = *samples;
        *im = 0;
        return;
    }
    const int64_t half = count / 2;
    transform_exactly(samples, half, 2 * step, re, im);
    transform_exactly(samples + step, half, 2 * step, re + half, im + half);
    for (int64_t k = 0; k < half; k++) {
        const vxm_direction w = vxm_direction_of(-(double)k / (double)count);
        const double odd_re = re[half + k] * w.cos - im[half + k] * w.sin,
                     odd_im = re[half + k] * w.sin + im[half + k] * w.cos;
        re[half + k] = re[k] - odd_re;
        im[half + k] = im[k] - odd_im;
        re[k] += odd_re;
        im[k] += odd_im;
    }
}

/* The ramp is the DFT of its band-limited impulse response. Sampling |f| instead would lose the
 * mean, and give 0.944 for a level of 1. */
static vxm_status fill_response(vxm_ramp_window window, int64_t padded, vxm_complex *response,
                                vxm_error *error)
{
    double *impulse = calloc(3 * (size_t)padded, sizeof *impulse);
    if (!impulse)
        return VXM_FAIL_MEMORY(error);
    double *spectrum = impulse + padded;
    impulse[0] = 0.25;
    for (int64_t k = 1; k < padded / 2; k += 2)
        impulse[k] = impulse[padded - k] = -1 / (VXM_PI * VXM_PI * (double)(k * k));
    transform_exactly(impulse, padded, 1, spectrum, spectrum + padded);
    /* The kernels' transforms multiply by twice the padded length. */
    for (int64_t k = 0; k <= padded / 2; k++)
        response[k].re = (float)(spectrum[k] * window_at(window, (double)k / (double)padded) /
                                 (double)(2 * padded));
    free(impulse);
    return VXM_OK;
}

/* In a half acquisition the columns near the axis are seen twice, so their weights rise from 0 to 1
 * in such a way that those of mirrored columns add up to 1. */
static void fill_column_weights(const vxm_scan *scan, const vxm_rotation_axis *axis, float *weights)
{
    const double reach = short_side(scan, axis) * (is_short_on_left(scan, axis) ? 1 : -1);
    for (int64_t j = 0; j < scan->width; j++) {
        const double t = axis->is_half ? fmax(-1, fmin(1, ((double)j - axis->center) / reach)) : 1;
        weights[j] = (float)((1 + vxm_direction_of(t / 4).sin) / 2);
    }
}

vxm_status vxm_fill_ramp(const vxm_scan *scan, const vxm_rotation_axis *axis, double period,
                         const vxm_ramp *ramp, char *table, vxm_error *error)
{
    vxm_fft_plan((vxm_fft *)(table + ramp->fft), ramp->padded / 2);
    fill_column_weights(scan, axis, (float *)(table + ramp->column_weights));
    VXM_TRY(
        fill_response(scan->window, ramp->padded, (vxm_complex *)(table + ramp->response), error));
    double *radians = malloc((size_t)scan->views.count * sizeof *radians), widest_gap;
    if (!radians)
        return VXM_FAIL_MEMORY(error);
    const vxm_status status = vxm_weigh_views(&scan->views, period, radians, &widest_gap, error);
    vxm_ramp_view *views = (vxm_ramp_view *)(table + ramp->views);
    for (int32_t v = 0; v < scan->views.count && status == VXM_OK; v++)
        views[v] = (vxm_ramp_view){v, (float)radians[v], (float)radians[v]};
    free(radians);
    return status;
}

int64_t vxm_ramp_scratch_bytes(const vxm_ramp *ramp, int64_t row_count, int thread_count)
{
    if (!thread_count)
        return vxm_fft_spill_bytes(ramp->padded / 2, row_count);
    return (int64_t)thread_count * ramp->padded * VXM_FFT_MAX_LANES * (int64_t)sizeof(float);
}

double vxm_ramp_operations(const vxm_ramp *ramp)
{
    return vxm_fft_operations(ramp->padded / 2) * ramp->padded / ramp->width;
}

static vxm_status run_rows(const vxm_call *call, const vxm_ramp_rows *rows, void *out,
                           bool keeps_spectrum, vxm_error *error)
{
    if (call->site.device->runs_on_host)
        return VXM_SIMD_OF(vxm_ramp, call->site.isa, 32)(call, rows, out, keeps_spectrum, error);
    vxm_ramp_arguments arguments = {.batch.fft = call->table_offset + rows->ramp.fft,
                                    .rows = *rows,
                                    .table = call->table_offset};
    vxm_launch launch = vxm_call_launch(call, &vxm_module_ramp_32,
                                        keeps_spectrum ? "transform_rows" : "filter_rows",
                                        &arguments, sizeof arguments);
    launch.buffers[VXM_OUT_BUFFER] = out;
    return vxm_fft_launch(&call->site, &launch, &arguments.batch, rows->ramp.padded / 2,
                          (int64_t)rows->view_count * rows->slice_count, error);
}

vxm_status vxm_filter_rows(const vxm_call *call, const vxm_ramp_rows *rows, void *out,
                           vxm_error *error)
{
    return run_rows(call, rows, out, false, error);
}

vxm_status vxm_transform_rows(const vxm_call *call, const vxm_ramp_rows *rows, void *out,
                              vxm_error *error)
{
    return run_rows(call, rows, out, true, error);
}

/* ---- The filter as a node of its own ---- */

typedef struct filter_table {
    int32_t flag;
    vxm_ramp ramp;
} filter_table;

static int64_t scratch_bytes(const vxm_node *node, const int64_t *in, const int64_t *out,
                             int thread_count)
{
    return vxm_ramp_scratch_bytes(&((const filter_table *)node->table)->ramp, in[VXM_Z] * in[VXM_Y],
                                  thread_count);
}

static vxm_status run(const vxm_call *call, vxm_error *error)
{
    const vxm_view *in = &call->in, *out = &call->out[0];
    const vxm_ramp *ramp = &((const filter_table *)call->node->table)->ramp;
    vxm_ramp_rows rows = {.ramp = *ramp,
                          .in_view_stride = in->layout.stride[VXM_Z],
                          .in_slice_stride = in->layout.stride[VXM_Y],
                          .out_view_stride = out->layout.stride[VXM_Z],
                          .out_slice_stride = out->layout.stride[VXM_Y],
                          .first_view = (int32_t)call->first[VXM_Z],
                          .view_count = (int32_t)out->count[VXM_Z],
                          .slice_count = (int32_t)out->count[VXM_Y],
                          .first_kept = ramp->left + (int32_t)call->first[VXM_X],
                          .kept_count = (int32_t)out->count[VXM_X]};
    int64_t index[VXM_AXES] = {0};
    do {
        rows.in = vxm_view_offset(in, index);
        rows.out = vxm_view_offset(out, index);
        VXM_TRY(vxm_filter_rows(call, &rows, out->memory, error));
    } while (vxm_next_index(VXM_Z, out->count, index));
    return VXM_OK;
}

vxm_status vxm_add_ramp_filter(const vxm_scan *scan, double period, vxm_value **image,
                               vxm_error *error)
{
    static const vxm_operator filtering = {.run = {run, run}, .scratch_bytes = scratch_bytes};
    const vxm_rotation_axis whole = {.is_half = false};
    int64_t bytes = sizeof(filter_table);
    const vxm_ramp ramp = vxm_lay_out_ramp(scan, &whole, &bytes);
    vxm_node *node;
    VXM_TRY(vxm_add_node(&filtering, image, &node, error));
    node->footprint[VXM_X] = vxm_whole_axis(scan->width);
    node->operations = vxm_ramp_operations(&ramp);
    node->refusal = vxm_non_finite_refusal;
    VXM_TRY(vxm_node_table(node, bytes, error));
    ((filter_table *)node->table)->ramp = ramp;
    return vxm_fill_ramp(scan, &whole, period, &ramp, node->table, error);
}
