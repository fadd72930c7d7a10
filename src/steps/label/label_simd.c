/* The order of the kernels, on the CPU and on a GPU. */
#include "kernel/simd.h"
#include "steps/label/components.h"
#include "steps/label/label.cl"

/* Build only for: 32 bits. */

VXM_GPU_MODULES(label);

typedef struct labeller {
    const vxm_site *site;
    vxm_label_arguments a;
    vxm_launch launch;
} labeller;

static vxm_status run(labeller *self, vxm_item_kernel kernel, int64_t count, vxm_error *error)
{
    return vxm_run_items(self->site, &self->launch, kernel, (int64_t[]){1, 1, 1, 1, 1, count}, 32,
                         error);
}

/* Replaces each of `count` entries by the sum of those before it. `spare` is for the next levels.
 */
static vxm_status sum_prefixes(labeller *self, int64_t entries, int64_t count, int64_t spare,
                               vxm_error *error)
{
    const int64_t groups = vxm_ceil_div(count, SUMMED_AT_ONCE);
    for (int spreads = groups == 1; spreads < 2; spreads++) {
        self->a.summed = entries;
        self->a.summed_count = (uint32_t)count;
        self->a.sums = groups > 1 ? spare : -1;
        VXM_TRY(run(self, spreads ? ITEMS(spread_sums) : ITEMS(sum_groups), groups, error));
        if (!spreads)
            VXM_TRY(sum_prefixes(self, spare, groups, spare + 4 * groups, error));
    }
    return VXM_OK;
}

static int64_t row_step_of(vxm_view view)
{
    view.count[VXM_X] = view.count[VXM_Y];
    view.layout.stride[VXM_X] = view.layout.stride[VXM_Y];
    view.count[VXM_Y] = 1;
    vxm_merge_axes((vxm_view *[]){&view}, 1);
    return view.count[VXM_X] == vxm_view_voxels(&view) ? view.layout.stride[VXM_X] : 0;
}

static vxm_label_arguments describe(const vxm_call *call, const vxm_view *in)
{
    const vxm_components *components = call->node->table;
    const vxm_visit *visit = call->visit;
    int64_t shape[3];
    int64_t first[VXM_AXES];
    const vxm_view out = vxm_wanted_part(call, &components->volume, first);
    vxm_volume_shape(&components->volume, call->in.count, shape);
    vxm_label_arguments a = {
        .labelling = components->labelling,
        .places = vxm_place_components(components, call->in.count),
        .in = in->layout,
        .out = out.layout,
        .row_step = row_step_of(*in),
        .depth = (uint32_t)shape[0],
        .height = (uint32_t)shape[1],
        .width = (uint32_t)shape[2],
        .row_words = (uint32_t)vxm_ceil_div(shape[2], 32),
        .in_type = in->type,
        .holds_first_plane = !visit || (visit->sweep == VXM_NUMBERING_SWEEP && !visit->has_before)};
    a.words = (uint32_t)(vxm_view_voxels(in) / shape[2]) * a.row_words;
    for (int axis = 0; axis < VXM_AXES; axis++) {
        a.count[axis] = (uint32_t)in->count[axis];
        a.out_first[axis] = (uint32_t)first[axis];
        a.out_end[axis] = (uint32_t)(first[axis] + out.count[axis]);
        a.out.offset -= first[axis] * out.layout.stride[axis];
    }
    if (visit) {
        a.face_roots = visit->face_offset;
        a.face_sizes = visit->face_offset + call->node->sweeps->face_bytes / 3;
        a.labels_before = (uint32_t)visit->carried;
        a.has_before = visit->has_before;
        a.has_after = visit->has_after;
    }
    return a;
}

static vxm_status count_labels(labeller *self, const vxm_call *call, vxm_error *error)
{
    const vxm_label_places *places = &self->a.places;
    const int64_t words = self->a.words;
    VXM_TRY(sum_prefixes(self, places->first_roots, words + 1, places->totals, error));
    if (!call->visit)
        return VXM_OK;
    uint32_t count;
    VXM_TRY(vxm_peek(self->site, &count, call->scratch, places->first_roots + 4 * words,
                     sizeof count, error));
    call->visit->carried += count;
    if (call->visit->carried > UINT32_MAX)
        return VXM_FAIL(
            error, VXM_ERROR_ARGUMENT,
            "%s: a volume has more than 4294967295 objects, which uint32 cannot number: "
            "remove the specks first, as with size-filter",
            call->node->step);
    return VXM_OK;
}

vxm_status VXM_SIMD(vxm_find_components)(const vxm_call *call, vxm_error *error)
{
    const vxm_components *components = call->node->table;
    const vxm_view in = vxm_with_volume_last(&components->volume, call->in);
    labeller self = {&call->site, .a = describe(call, &in)};
    self.launch = vxm_call_launch(call, OWN_MODULE(label), NULL, &self.a, sizeof self.a);
    const int64_t words = self.a.words;
    const bool numbers = components->labelling.result == VXM_NUMBER_COMPONENTS;
    VXM_TRY(run(&self, ITEMS(find_runs), words + 1, error));
    VXM_TRY(sum_prefixes(&self, self.a.places.first_runs, words + 1, self.a.places.totals, error));
    VXM_TRY(run(&self, ITEMS(start_sets), words, error));
    VXM_TRY(run(&self, components->labelling.by_value ? ITEMS(join_by_value) : ITEMS(join_runs),
                words, error));
    VXM_TRY(run(&self, ITEMS(find_roots), words + 1, error));
    if (!numbers)
        VXM_TRY(run(&self, ITEMS(measure_sets), words, error));
    if (call->visit && call->visit->sweep != VXM_NUMBERING_SWEEP)
        return run(&self, ITEMS(save_face), words / self.a.depth, error);
    if (numbers)
        VXM_TRY(count_labels(&self, call, error));
    VXM_TRY(run(&self, ITEMS(value_roots), words, error));
    return vxm_run_segments(self.site, &self.launch, ITEMS(paint_runs), in.count, 1, error);
}
