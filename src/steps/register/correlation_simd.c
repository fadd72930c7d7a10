/* The order of the kernels, on the CPU and on a GPU. */
#include "kernel/simd.h"
#include "steps/register/correlation.cl"
#include "steps/register/correlation.h"

/* Build only for: 32 bits. */

VXM_GPU_MODULES(correlation);

typedef struct correlator {
    const vxm_call *call;
    vxm_correlating a;
    int64_t frames; /* that are in the scratch memory */
} correlator;

/* `effort` is roughly the numbers that an item takes. */
static vxm_status run(correlator *self, vxm_item_kernel kernel, int64_t planes, int64_t rows,
                      int64_t groups, int64_t effort, vxm_error *error)
{
    vxm_launch launch =
        vxm_call_launch(self->call, OWN_MODULE(correlation), NULL, &self->a, sizeof self->a);
    return vxm_run_items(&self->call->site, &launch, kernel,
                         (int64_t[]){1, 1, self->frames, planes, rows, groups}, effort, error);
}

static vxm_status run_on_bands(correlator *self, vxm_item_kernel kernel, const vxm_spectra *part,
                               int64_t rows, vxm_error *error)
{
    const int32_t *count = part->count;
    return run(self, kernel, count[VXM_OF_PLANES], vxm_ceil_div(count[VXM_OF_ROWS], rows),
               count[VXM_OF_COLUMNS] / GROUP_ON(&self->call->site), rows * GROUP, error);
}

/* Leaves `total_count` summaries for each frame at `totals`: one, or one for each plane. */
static vxm_status add_up(correlator *self, vxm_item_kernel kernel, const vxm_spectra *part,
                         int32_t total_count, int64_t totals, vxm_error *error)
{
    vxm_correlating *a = &self->a;
    const int32_t *count = part->count;
    a->summaries = a->places.summaries;
    a->summary_count = count[VXM_OF_PLANES] / total_count *
                       (int32_t)vxm_ceil_div(count[VXM_OF_ROWS], VXM_SUMMED_ROWS) *
                       count[VXM_OF_COLUMNS];
    VXM_TRY(run_on_bands(self, kernel, part, VXM_SUMMED_ROWS, error));
    const int64_t places[] = {a->places.by_column, a->places.by_lane, totals};
    const int32_t counts[] = {count[VXM_OF_COLUMNS], VXM_FFT_MULTIPLE, 1};
    for (size_t level = 0; level < VXM_COUNT_OF(counts); level++) {
        a->merged = places[level];
        a->merged_count = counts[level];
        VXM_TRY(run(self, ITEMS(merge_summaries), 1, total_count, a->merged_count,
                    a->summary_count / a->merged_count, error));
        a->summaries = a->merged;
        a->summary_count = a->merged_count;
    }
    return VXM_OK;
}

static vxm_status transform(const correlator *self, const vxm_spectra *part, bool inverts,
                            vxm_error *error)
{
    for (int w = 2; w > 0; w--)
        VXM_TRY(vxm_transform(self->call, part, VXM_OF_PLANES + w, inverts, self->a.is.axes[w].plan,
                              self->a.places.spare, error));
    return VXM_OK;
}

static vxm_spectra spectra_at(const correlator *self, int64_t offset, int64_t planes, int64_t rows)
{
    const int64_t width = self->a.is.axes[2].padded;
    return (vxm_spectra){offset,
                         {planes * rows * width, rows * width, width},
                         {(int32_t)self->frames, (int32_t)planes, (int32_t)rows, (int32_t)width}};
}

/* Leaves the spectra of the scores at that many lags, round the whole shift so far. */
static vxm_status correlate(correlator *self, int32_t lags, vxm_error *error)
{
    enum { ROWS = VXM_ROWS_AT_ONCE };
    vxm_correlating *a = &self->a;
    const int32_t depth = a->is.axes[0].length, height = a->is.axes[1].padded;
    a->products = spectra_at(self, a->places.products, lags, height);
    for (a->fitted = 0; a->fitted < 2; a->fitted++) {
        const int64_t skipped = a->fitted * a->places.frame_count * depth;
        VXM_TRY(add_up(self, ITEMS(sum_terms), &a->spectra, depth,
                       a->places.fits + skipped * (int64_t)sizeof(vxm_summary), error));
        VXM_TRY(run(self, ITEMS(solve_fit), depth, 1, 1, 1, error));
    }
    VXM_TRY(run_on_bands(self, ITEMS(load_regions), &a->spectra, ROWS, error));
    VXM_TRY(transform(self, &a->spectra, false, error));
    VXM_TRY(add_up(self, ITEMS(summarise_spectra), &a->spectra, depth, a->places.energies, error));
    VXM_TRY(run(self, ITEMS(multiply_spectra), vxm_ceil_div(height, ROWS), lags,
                a->is.axes[2].padded / GROUP_ON(&self->call->site), (int64_t)depth * ROWS * GROUP,
                error));
    if (!a->round)
        VXM_TRY(
            add_up(self, ITEMS(summarise_corners), &a->products, lags, a->places.corners, error));
    VXM_TRY(run(self, ITEMS(settle_lags), lags, 1, 1, depth, error));
    return run_on_bands(self, ITEMS(weigh_products), &a->products, ROWS, error);
}

static vxm_status refine(correlator *self, vxm_error *error)
{
    vxm_correlating *a = &self->a;
    const vxm_correlation_axis *axes = a->is.axes;
    const int32_t lags = a->is.most_lag ? 3 : 1;
    VXM_TRY(correlate(self, lags, error));
    a->along_y = a->products;
    if (axes[1].padded > 1) {
        a->along_y = spectra_at(self, a->places.along_y, lags, axes[1].candidates);
        VXM_TRY(run(
            self, ITEMS(sum_for_candidates), lags, axes[1].candidates / VXM_CANDIDATES_AT_ONCE,
            axes[2].padded / GROUP_ON(&self->call->site), (int64_t)axes[1].padded * GROUP, error));
    }
    VXM_TRY(run(self, ITEMS(find_fine_peak), 1, 2 * axes[1].reach + 1, 2 * axes[2].reach + 1,
                (int64_t)lags * axes[2].padded, error));
    return run(self, ITEMS(store_shifts), 1, 1, 1, 1, error);
}

static vxm_status find_shifts(correlator *self, vxm_error *error)
{
    vxm_correlating *a = &self->a;
    const vxm_correlation_axis *axes = a->is.axes;
    a->spectra = spectra_at(self, a->places.spectra, axes[0].length, axes[1].padded);
    VXM_TRY(vxm_clear_bytes(&self->call->site, self->call->scratch, a->places.states,
                            self->frames * (int64_t)sizeof(vxm_frame_state), error));
    a->round = 0;
    VXM_TRY(add_up(self, ITEMS(level_regions), &a->spectra, 1, a->places.contrasts, error));
    for (; a->round < VXM_CORRELATION_ROUNDS - 1; a->round++) {
        VXM_TRY(correlate(self, 2 * a->is.most_lag + 1, error));
        VXM_TRY(transform(self, &a->products, true, error));
        VXM_TRY(run(self, ITEMS(find_whole_peak), 2 * axes[0].limit + 1, 2 * axes[1].limit + 1, 1,
                    2 * axes[2].limit + 1, error));
        VXM_TRY(run(self, ITEMS(add_whole_peak), 1, 1, 1, 1, error));
    }
    VXM_TRY(run_on_bands(self, ITEMS(level_regions), &a->spectra, VXM_SUMMED_ROWS, error));
    return refine(self, error);
}

vxm_status VXM_SIMD(vxm_correlate)(const vxm_call *call, vxm_error *error)
{
    const vxm_site *site = &call->site;
    const vxm_view *out = &call->out[0];
    correlator self = {call, .a = {.is = *(const vxm_correlation *)call->node->table,
                                   .places = vxm_place_correlation(
                                       call->node, out->count,
                                       site->device->runs_on_host ? site->threads.count : 0),
                                   .regions = {call->operand[0].layout, call->in.layout},
                                   .out = out->layout,
                                   .table = call->table_offset,
                                   .types = {call->operand[0].type, call->in.type},
                                   .first_figure = (int32_t)call->first[VXM_X],
                                   .figure_count = (int32_t)out->count[VXM_X]}};
    for (int axis = 0; axis < VXM_AXES; axis++)
        self.a.frames[axis] = axis < VXM_Y ? (uint32_t)out->count[axis] : 1;
    const int64_t frames = vxm_product(out->count, VXM_Y);
    for (int64_t first = 0; first < frames; first += self.frames) {
        self.a.first_frame = (uint32_t)first;
        self.frames = vxm_min(self.a.places.frame_count, frames - first);
        VXM_TRY(find_shifts(&self, error));
    }
    return VXM_OK;
}
