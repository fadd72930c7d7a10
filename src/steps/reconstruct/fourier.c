/* `reconstruct fourier`: its tables, its scratch memory and its launches. */
#include "steps/reconstruct/fourier.h"

#include <stdlib.h>

#include "steps/fft/circle.h"
#include "steps/reconstruct/batch.h"

VXM_GPU_MODULES(fourier);

/* For spreading one wave. */
#define WAVE_OPERATIONS 200.0

typedef struct fourier_table {
    int32_t flag;
    int32_t widest; /* the axis with the longest padded row */
    vxm_gridding gridding;
    vxm_ramp ramps[]; /* for each axis of rotation */
} fourier_table;

/* ---- Running ---- */

static int64_t line_count(const vxm_gridding *gridding)
{
    return gridding->half_size + 3;
}

static int64_t line_pitch(const vxm_gridding *gridding)
{
    return 2 * (int64_t)gridding->half_size + 4;
}

static int64_t spoke_bytes(const vxm_ramp *ramp)
{
    return (ramp->padded / 2 + 1) * (int64_t)sizeof(vxm_complex);
}

static int64_t wave_bytes(const fourier_table *table, int thread_count)
{
    return vxm_round_up(table->gridding.spoke_count, thread_count ? VXM_FFT_MAX_LANES : 1) *
           spoke_bytes(&table->ramps[table->widest]);
}

/* A GPU holds a slice's whole grid. The CPU keeps only the wanted rows of the transformed lines. */
static int64_t grid_bytes(const vxm_gridding *gridding, int64_t row_count, int thread_count)
{
    return (int64_t)sizeof(vxm_complex) *
           (thread_count ? vxm_round_up(line_count(gridding), VXM_FFT_MAX_LANES) *
                               vxm_round_up(row_count, VXM_FFT_MAX_LANES)
                         : line_count(gridding) * line_pitch(gridding));
}

static int64_t batch_size(const vxm_node *node, int64_t slice_count, int thread_count)
{
    const fourier_table *table = node->table;
    return vxm_batch_size(slice_count,
                          wave_bytes(table, thread_count) +
                              grid_bytes(&table->gridding, node->out.shape[VXM_Y], thread_count),
                          1, thread_count);
}

/* The transforms' own memory comes first, then the waves, and then the grids. */
static int64_t waves_offset(const fourier_table *table, int64_t slice_count, int thread_count)
{
    const vxm_gridding *gridding = &table->gridding;
    const int64_t strips = thread_count * vxm_strip_length(gridding) * VXM_FFT_MAX_LANES *
                           (int64_t)sizeof(vxm_complex);
    /* A slice has no more rows than the grid has lines, and they are shorter. */
    const int64_t spill =
        vxm_fft_spill_bytes(2 * (int64_t)gridding->half_size, slice_count * line_count(gridding));
    return vxm_max(thread_count ? strips : spill,
                   vxm_ramp_scratch_bytes(&table->ramps[table->widest],
                                          slice_count * gridding->spoke_count, thread_count));
}

static int64_t scratch_bytes(const vxm_node *node, const int64_t *in, const int64_t *out,
                             int thread_count)
{
    const fourier_table *table = node->table;
    const int64_t count = batch_size(node, out[VXM_Z], thread_count);
    return waves_offset(table, count, thread_count) +
           count * (wave_bytes(table, thread_count) +
                    grid_bytes(&table->gridding, out[VXM_Y], thread_count));
}

static vxm_status invert_on_gpu(const vxm_call *call, vxm_fourier_arguments *a, vxm_error *error)
{
    const vxm_gridding *gridding = &a->gridding;
    const int64_t slices = a->box.slice_count;
    vxm_launch launch = vxm_call_launch(call, &vxm_module_fourier_32, "gather_waves", a, sizeof *a);
    launch.threads = VXM_BLOCK_THREADS;
    launch.blocks = vxm_ceil_div(line_count(gridding), VXM_GRID_TILE) *
                    vxm_ceil_div(line_pitch(gridding), VXM_GRID_TILE) *
                    vxm_ceil_div(slices, VXM_SLICES_A_THREAD);
    VXM_TRY(call->site.device->ops->launch(call->site.device, call->site.queue, &launch, error));
    launch.kernel = "transform_lines";
    a->batch.fft = a->table + gridding->line_fft;
    VXM_TRY(vxm_fft_launch(&call->site, &launch, &a->batch, 2 * (int64_t)gridding->half_size,
                           slices * line_count(gridding), error));
    launch.kernel = "finish_rows";
    a->batch.fft = a->table + gridding->row_fft;
    return vxm_fft_launch(&call->site, &launch, &a->batch, gridding->half_size,
                          slices * a->box.row_count, error);
}

static vxm_status take_batch(const vxm_call *call, vxm_batch *batch, vxm_error *error)
{
    const fourier_table *table = call->node->table;
    const int thread_count = vxm_cpu_threads(call);
    vxm_ramp_rows *rows = &batch->rows;
    rows->ramp = table->ramps[batch->axis];
    rows->out = waves_offset(table, rows->slice_count, thread_count);
    rows->out_view_stride = spoke_bytes(&rows->ramp);
    rows->out_slice_stride = vxm_round_up(rows->view_count, thread_count ? VXM_FFT_MAX_LANES : 1) *
                             rows->out_view_stride;
    VXM_TRY(vxm_transform_rows(call, rows, call->scratch, error));

    const float step = (float)(2 * table->gridding.half_size) / (float)rows->ramp.padded;
    vxm_fourier_arguments arguments = {.box = batch->box,
                                       .gridding = table->gridding,
                                       .table = call->table_offset,
                                       .waves = rows->out,
                                       .grid =
                                           rows->out + rows->slice_count * rows->out_slice_stride,
                                       .wave_count = rows->ramp.padded / 2 + 1,
                                       .line_pitch = (int32_t)line_pitch(&table->gridding),
                                       .step = step,
                                       .inverse_step = 1 / step};
    return thread_count
               ? VXM_SIMD_OF(vxm_invert_spokes, call->site.isa, 32)(call, &arguments, error)
               : invert_on_gpu(call, &arguments, error);
}

static vxm_status run(const vxm_call *call, vxm_error *error)
{
    return vxm_for_each_batch(
        call, batch_size(call->node, call->out[0].count[VXM_Z], vxm_cpu_threads(call)), take_batch,
        error);
}

/* ---- Tables ---- */

typedef struct sorted_view {
    double u, v, slope;
    int32_t frame;
    bool is_reversed; /* its spoke points against the detector's columns */
} sorted_view;

static int by_slope(const void *first, const void *second)
{
    const sorted_view *a = first, *b = second;
    return a->slope != b->slope ? (a->slope > b->slope) - (a->slope < b->slope)
                                : a->frame - b->frame;
}

static void sort_views(const vxm_views *views, sorted_view *sorted)
{
    for (int32_t i = 0; i < views->count; i++) {
        const vxm_direction view = vxm_direction_of(views->degrees[i] / 360);
        /* Rows count downwards, against y. */
        const double u = fabs(view.cos), v = view.cos < 0 ? view.sin : -view.sin;
        sorted[i] = (sorted_view){u, v, v / (u + fabs(v)), i, view.cos < 0};
    }
    qsort(sorted, (size_t)views->count, sizeof *sorted, by_slope);
}

static float reciprocal(double component)
{
    return fabs(component) < 1e-12 ? 1e12F : (float)(1 / component);
}

static void fill_spokes(const vxm_gridding *gridding, const sorted_view *sorted, char *table)
{
    vxm_spoke *spokes = (vxm_spoke *)(table + gridding->spokes);
    for (int32_t i = 0; i < gridding->spoke_count; i++)
        spokes[i] = (vxm_spoke){(float)sorted[i].u, (float)sorted[i].v, reciprocal(sorted[i].u),
                                reciprocal(sorted[i].v)};
    int32_t *bins = (int32_t *)(table + gridding->bins);
    for (int32_t bin = 0, below = 0; bin < gridding->bin_count; bin++) {
        while (below < gridding->spoke_count &&
               sorted[below].slope < 2.0 * bin / gridding->bin_count - 1)
            below++;
        bins[bin] = below;
    }
    bins[gridding->bin_count] = gridding->spoke_count;
}

enum { MOMENTS = 16 };

/* The integrals of the kernel times s^2m / (2m)!, from which Taylor's series gives its transform.
 */
static void find_moments(double *moments)
{
    static const double coefficients[] = {VXM_KERNEL_1, VXM_KERNEL_2, VXM_KERNEL_3, VXM_KERNEL_4,
                                          VXM_KERNEL_5};
    double scale = 4;
    for (int m = 0; m < MOMENTS; m++) {
        /* Each further power of t scales the integral by a ratio of Beta functions. */
        double integral = scale / (2 * m + 1);
        moments[m] = 0;
        for (int power = 1; power <= (int)VXM_COUNT_OF(coefficients); power++) {
            integral *= 8.0 * power / (2 * m + 2 * power + 1);
            moments[m] += coefficients[power - 1] * integral;
        }
        scale *= 4.0 / ((2 * m + 1) * (2 * m + 2));
    }
}

static void fill_pixel_tables(const vxm_gridding *gridding, int64_t size, char *table)
{
    const double middle = (double)(size - 1) / 2, grid = 2.0 * gridding->half_size;
    vxm_complex *phases = (vxm_complex *)(table + gridding->phases);
    for (int32_t i = -gridding->half_size - 1; i <= gridding->half_size + 1; i++) {
        const vxm_direction phase = vxm_direction_of(i * middle / grid);
        *phases++ = (vxm_complex){(float)phase.cos, (float)phase.sin};
    }
    double moments[MOMENTS];
    find_moments(moments);
    for (int64_t i = 0; i < size; i++) {
        const double radians = 2 * VXM_PI * ((double)i - middle) / grid;
        double transform = 0;
        for (int m = MOMENTS - 1; m >= 0; m--)
            transform = moments[m] - transform * radians * radians;
        ((float *)(table + gridding->column_factors))[i] = (float)(1 / transform);
        /* A line's transform starts at v = -H, which flips the sign of every other row. */
        ((float *)(table + gridding->row_factors))[i] = (float)((i % 2 ? -1 : 1) / transform);
    }
}

/* Turns a filter of rows into one that gives each view's waves, in the order of the spokes. */
static void adapt_ramp(const vxm_ramp *ramp, double center, sorted_view *sorted, int64_t view_count,
                       float *weights, char *table)
{
    vxm_complex *response = (vxm_complex *)(table + ramp->response);
    for (int32_t k = 0; k <= ramp->padded / 2; k++) {
        const double frequency = (double)k / ramp->padded;
        /* Its square is the response of linear interpolation. */
        const double sinc = k ? vxm_direction_of(frequency / 2).sin / (VXM_PI * frequency) : 1;
        /* Each wave but the first and the last also stands for its negative frequency. */
        const double gain = response[k].re * sinc * sinc * (k % (ramp->padded / 2) ? 1 : 0.5);
        const vxm_direction shift = vxm_direction_of(frequency * (center + ramp->left));
        response[k] = (vxm_complex){(float)(gain * shift.cos), (float)(gain * shift.sin)};
    }
    vxm_ramp_view *views = (vxm_ramp_view *)(table + ramp->views);
    for (int64_t i = 0; i < view_count; i++)
        weights[i] = views[i].weight;
    /* The grid is summed by forward transforms, which takes the waves' conjugates. */
    for (int64_t i = 0; i < view_count; i++) {
        const float weight = weights[sorted[i].frame];
        views[i] =
            (vxm_ramp_view){sorted[i].frame, weight, sorted[i].is_reversed ? weight : -weight};
    }
}

static vxm_gridding lay_out_gridding(const vxm_scan *scan, int64_t *bytes)
{
    const int64_t half = vxm_fft_length(scan->size);
    vxm_gridding gridding = {.half_size = (int32_t)half,
                             .spoke_count = (int32_t)scan->views.count,
                             .bin_count = (int32_t)(4 * scan->views.count)};
    gridding.spokes = vxm_reserve(bytes, scan->views.count * (int64_t)sizeof(vxm_spoke));
    gridding.bins = vxm_reserve(bytes, (gridding.bin_count + 1) * (int64_t)sizeof(int32_t));
    gridding.line_fft = vxm_reserve(bytes, vxm_fft_bytes(2 * half));
    gridding.row_fft = vxm_reserve(bytes, vxm_fft_bytes(half));
    gridding.phases = vxm_reserve(bytes, (2 * half + 3) * (int64_t)sizeof(vxm_complex));
    gridding.row_factors = vxm_reserve(bytes, scan->size * (int64_t)sizeof(float));
    gridding.column_factors = vxm_reserve(bytes, scan->size * (int64_t)sizeof(float));
    return gridding;
}

vxm_status vxm_add_fourier(const vxm_scan *scan, vxm_value **image, vxm_error *error)
{
    static const vxm_operator inverting = {.run = {run, run}, .scratch_bytes = scratch_bytes};
    int64_t ramps_start =
        (int64_t)sizeof(fourier_table) + scan->axis_count * (int64_t)sizeof(vxm_ramp);
    const vxm_gridding gridding = lay_out_gridding(scan, &ramps_start);
    int64_t bytes = ramps_start;
    for (int i = 0; i < scan->axis_count; i++)
        vxm_lay_out_ramp(scan, &scan->axes[i], &bytes);
    vxm_node *node;
    VXM_TRY(vxm_add_slices(&inverting, scan, bytes, image, &node, error));
    const int64_t view_count = scan->views.count;
    sorted_view *sorted = vxm_graph_allocate(node->graph, view_count * (int64_t)sizeof *sorted);
    float *weights = vxm_graph_allocate(node->graph, view_count * (int64_t)sizeof *weights);
    if (!sorted || !weights)
        return VXM_FAIL_MEMORY(error);

    fourier_table *table = node->table;
    char *start = node->table;
    table->gridding = gridding;
    sort_views(&scan->views, sorted);
    fill_spokes(&gridding, sorted, start);
    fill_pixel_tables(&gridding, scan->size, start);
    vxm_fft_plan((vxm_fft *)(start + gridding.line_fft), 2 * (int64_t)gridding.half_size);
    vxm_fft_plan((vxm_fft *)(start + gridding.row_fft), gridding.half_size);
    bytes = ramps_start;
    for (int i = 0; i < scan->axis_count; i++) {
        const vxm_rotation_axis *axis = &scan->axes[i];
        vxm_ramp *ramp = &table->ramps[i];
        *ramp = vxm_lay_out_ramp(scan, axis, &bytes);
        if (ramp->padded > table->ramps[table->widest].padded)
            table->widest = i;
        VXM_TRY(vxm_fill_ramp(scan, axis, axis->is_half ? 360 : 180, ramp, start, error));
        adapt_ramp(ramp, axis->center, sorted, view_count, weights, start);
    }
    const double half = gridding.half_size, samples = (double)(view_count * scan->width);
    node->grain[VXM_Z] = VXM_SLICES_A_THREAD / 2;
    node->operations = vxm_ramp_operations(table->ramps) / 2 +
                       WAVE_OPERATIONS * table->ramps[0].padded / 2 / (double)scan->width +
                       3 * half * half * vxm_fft_operations(gridding.half_size) / samples;
    return VXM_OK;
}
