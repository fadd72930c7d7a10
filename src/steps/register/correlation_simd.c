/* The order of the kernels, on the CPU and on a GPU. */
#include "kernel/simd.h"
#include "steps/register/correlation.cl"
#include "steps/register/correlation.h"

/* Build only for: 32 bits. */

VXM_GPU_MODULES(correlation);

typedef struct correlator {
    const vxm_call *call;
    vxm_correlation_places places;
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

static vxm_status run_on_bands(correlator *self, vxm_item_kernel kernel, int64_t rows,
                               vxm_error *error)
{
    const int32_t *count = self->a.spectra.count;
    return run(self, kernel, count[VXM_OF_PLANES], vxm_ceil_div(count[VXM_OF_ROWS], rows),
               count[VXM_OF_COLUMNS] / GROUP_ON(&self->call->site), rows * GROUP, error);
}

/* Leaves two totals for each frame. */
static vxm_status add_up(correlator *self, vxm_item_kernel kernel, vxm_error *error)
{
    vxm_correlating *a = &self->a;
    const int32_t *count = a->spectra.count;
    a->summaries = self->places.summaries;
    a->summary_count = count[VXM_OF_PLANES] *
                       (int32_t)vxm_ceil_div(count[VXM_OF_ROWS], VXM_SUMMED_ROWS) *
                       count[VXM_OF_COLUMNS];
    VXM_TRY(run_on_bands(self, kernel, VXM_SUMMED_ROWS, error));
    const int64_t places[] = {self->places.by_column, self->places.by_lane, self->places.totals};
    const int32_t counts[] = {count[VXM_OF_COLUMNS], VXM_FFT_MULTIPLE, 1};
    for (size_t level = 0; level < VXM_COUNT_OF(counts); level++) {
        a->merged = places[level];
        a->merged_count = counts[level];
        VXM_TRY(run(self, ITEMS(merge_summaries), 1, 2, a->merged_count,
                    a->summary_count / a->merged_count, error));
        a->summaries = a->merged;
        a->summary_count = a->merged_count;
    }
    return VXM_OK;
}

static vxm_status transform(const correlator *self, bool inverts, vxm_error *error)
{
    for (int w = 2; w >= 0; w--)
        VXM_TRY(vxm_transform(self->call, &self->a.spectra, VXM_OF_PLANES + w, inverts,
                              self->a.axes[w].plan, self->places.spare, error));
    return VXM_OK;
}

static vxm_spectra spectra_at(const correlator *self, int64_t offset, int64_t planes, int64_t rows)
{
    const int64_t width = self->a.axes[2].padded;
    return (vxm_spectra){offset,
                         {planes * rows * width, rows * width, width},
                         {(int32_t)self->frames, (int32_t)planes, (int32_t)rows, (int32_t)width}};
}

static vxm_status refine(correlator *self, vxm_error *error)
{
    vxm_correlating *a = &self->a;
    const vxm_correlation_axis *axes = a->axes;
    const int64_t groups = axes[2].padded / GROUP_ON(&self->call->site);
    a->from = a->spectra;
    for (a->axis = 0; a->axis < 2; a->axis++) {
        const int64_t turns = axes[a->axis].candidates / VXM_CANDIDATES_AT_ONCE;
        if (axes[a->axis].padded == 1)
            continue;
        a->to = a->axis
                    ? spectra_at(self, self->places.along_y, axes[0].candidates, axes[1].candidates)
                    : spectra_at(self, self->places.along_z, axes[0].candidates, axes[1].padded);
        VXM_TRY(run(self, ITEMS(sum_for_candidates), a->axis ? 2 * axes[0].reach + 1 : turns,
                    a->axis ? turns : axes[1].padded, groups, (int64_t)axes[a->axis].padded * GROUP,
                    error));
        a->from = a->to;
    }
    VXM_TRY(run(self, ITEMS(find_fine_peak), 2 * axes[0].reach + 1, 2 * axes[1].reach + 1,
                2 * axes[2].reach + 1, axes[2].padded, error));
    return run(self, ITEMS(store_shifts), 1, 1, 1, 1, error);
}

static vxm_status find_shifts(correlator *self, vxm_error *error)
{
    enum { ROWS = VXM_ROWS_AT_ONCE };
    vxm_correlating *a = &self->a;
    const vxm_correlation_axis *axes = a->axes;
    a->spectra = spectra_at(self, self->places.spectra, axes[0].padded, axes[1].padded);
    VXM_TRY(vxm_clear_bytes(&self->call->site, self->call->scratch, a->states,
                            self->frames * (int64_t)sizeof(vxm_frame_state), error));
    for (int round = 1;; round++) {
        VXM_TRY(add_up(self, ITEMS(summarise_regions), error));
        VXM_TRY(run_on_bands(self, ITEMS(load_regions), ROWS, error));
        VXM_TRY(transform(self, false, error));
        if (round == VXM_CORRELATION_ROUNDS)
            VXM_TRY(add_up(self, ITEMS(summarise_spectra), error));
        VXM_TRY(run_on_bands(self, ITEMS(square_spectra), ROWS, error));
        if (round == VXM_CORRELATION_ROUNDS)
            return refine(self, error);
        VXM_TRY(transform(self, true, error));
        VXM_TRY(run(self, ITEMS(find_whole_peak), 2 * axes[0].limit + 1, 2 * axes[1].limit + 1, 1,
                    2 * axes[2].limit + 1, error));
        VXM_TRY(run(self, ITEMS(add_whole_peak), 1, 1, 1, 1, error));
    }
}

vxm_status VXM_SIMD(vxm_correlate)(const vxm_call *call, vxm_error *error)
{
    const vxm_correlation *correlation = call->node->table;
    const vxm_site *site = &call->site;
    const vxm_view *out = &call->out[0];
    correlator self = {call,
                       vxm_place_correlation(call->node, out->count,
                                             site->device->runs_on_host ? site->threads.count : 0),
                       .a = {.regions = {call->operand[0].layout, call->in.layout},
                             .out = out->layout,
                             .table = call->table_offset,
                             .types = {call->operand[0].type, call->in.type},
                             .upsample = correlation->upsample,
                             .first_figure = (int32_t)call->first[VXM_X],
                             .figure_count = (int32_t)out->count[VXM_X]}};
    memcpy(self.a.axes, correlation->axes, sizeof self.a.axes);
    self.a.states = self.places.states;
    self.a.totals = self.places.totals;
    for (int axis = 0; axis < VXM_AXES; axis++)
        self.a.frames[axis] = axis < VXM_Y ? (uint32_t)out->count[axis] : 1;
    const int64_t frames = vxm_product(out->count, VXM_Y);
    for (int64_t first = 0; first < frames; first += self.frames) {
        self.a.first_frame = (uint32_t)first;
        self.frames = vxm_min(self.places.frame_count, frames - first);
        VXM_TRY(find_shifts(&self, error));
    }
    return VXM_OK;
}
