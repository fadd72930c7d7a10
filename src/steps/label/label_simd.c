/* The order of the kernels, on the CPU and on a GPU. */
#include "kernel/simd.h"
#include "steps/label/components.h"
#include "steps/label/label.cl"
#include "steps/masks/prefix_sums.h"

/* Build only for: 32 bits. */

VXM_GPU_MODULES(label);

static vxm_status run(const vxm_call *call, vxm_label_arguments *a, vxm_item_kernel kernel,
                      int64_t count, vxm_error *error)
{
    vxm_launch launch = vxm_call_launch(call, OWN_MODULE(label), NULL, a, sizeof *a);
    return vxm_run_items(&call->site, &launch, kernel, (int64_t[]){1, 1, 1, 1, 1, count}, 32,
                         error);
}

static int64_t row_step_of(vxm_view view)
{
    view.count[VXM_X] = view.count[VXM_Y];
    view.layout.stride[VXM_X] = view.layout.stride[VXM_Y];
    view.count[VXM_Y] = 1;
    vxm_merge_axes((vxm_view *[]){&view}, 1);
    return view.count[VXM_X] == vxm_view_voxels(&view) ? view.layout.stride[VXM_X] : 0;
}

/* For voxels of these counts: all of them, or in a sweep those from that position on. */
static vxm_label_arguments describe(const vxm_call *call, const int64_t *count, int64_t position)
{
    const vxm_components *components = call->node->table;
    const vxm_visit *visit = call->visit;
    const vxm_view in = vxm_with_volume_last(&components->volume, call->in);
    int64_t shape[3], moved[VXM_AXES];
    vxm_volume_shape(&components->volume, count, shape);
    vxm_put_volume_last(&components->volume, count, moved);
    vxm_label_arguments a = {
        .labelling = components->labelling,
        .places = visit ? vxm_place_components(components, visit->count, visit->entries)
                        : vxm_place_components(components, count, vxm_most_runs(components, count)),
        .in = in.layout,
        .row_step = row_step_of(in),
        .depth = (uint32_t)shape[0],
        .height = (uint32_t)shape[1],
        .width = (uint32_t)shape[2],
        .row_words = (uint32_t)vxm_ceil_div(shape[2], 32),
        .in_type = in.type,
        .holds_first_plane = true};
    a.words = (uint32_t)(vxm_product(count, VXM_AXES) / shape[2]) * a.row_words;
    for (int axis = 0; axis < VXM_AXES; axis++)
        a.count[axis] = (uint32_t)moved[axis];
    const int64_t skipped = 4 * position * a.height * a.row_words;
    a.places.bits += skipped;
    a.places.starts += skipped;
    a.places.first_runs += skipped;
    return a;
}

static vxm_numbers each_word(const vxm_label_arguments *a, int64_t place)
{
    return (vxm_numbers){place, (int64_t)a->words + 1, a->places.totals};
}

static vxm_status find_sets(const vxm_call *call, vxm_label_arguments *a, vxm_error *error)
{
    VXM_TRY(run(call, a, ITEMS(start_sets), a->words, error));
    VXM_TRY(run(call, a, a->labelling.by_value ? ITEMS(join_by_value) : ITEMS(join_runs), a->words,
                error));
    VXM_TRY(run(call, a, ITEMS(find_roots), a->words + 1, error));
    return a->labelling.result == VXM_NUMBER_COMPONENTS
               ? VXM_OK
               : run(call, a, ITEMS(measure_sets), a->words, error);
}

static vxm_status value_sets(const vxm_call *call, vxm_label_arguments *a, vxm_error *error)
{
    if (a->labelling.result == VXM_NUMBER_COMPONENTS)
        VXM_TRY(vxm_sum_prefixes(call, each_word(a, a->places.first_roots), 0, error));
    return run(call, a, ITEMS(value_roots), a->words, error);
}

static vxm_status paint(const vxm_call *call, vxm_label_arguments *a, vxm_error *error)
{
    int64_t first[VXM_AXES], count[VXM_AXES];
    const vxm_view out =
        vxm_wanted_part(call, &((const vxm_components *)call->node->table)->volume, first);
    a->out = out.layout;
    for (int axis = 0; axis < VXM_AXES; axis++) {
        count[axis] = a->count[axis];
        a->out_first[axis] = (uint32_t)first[axis];
        a->out_end[axis] = (uint32_t)(first[axis] + out.count[axis]);
        a->out.offset -= first[axis] * out.layout.stride[axis];
    }
    vxm_launch launch = vxm_call_launch(call, OWN_MODULE(label), NULL, a, sizeof *a);
    return vxm_run_segments(&call->site, &launch, ITEMS(paint_runs), count, 1, error);
}

/* ---- In sweeps ---- */

static vxm_status count_labels(const vxm_call *call, const vxm_label_arguments *a, vxm_error *error)
{
    uint32_t count;
    VXM_TRY(vxm_peek_number(call, each_word(a, a->places.first_roots), a->words, &count, error));
    call->visit->carried += count;
    if (call->visit->carried > UINT32_MAX)
        return VXM_FAIL(
            error, VXM_ERROR_ARGUMENT,
            "%s: a volume has more than 4294967295 objects, which uint32 cannot number: "
            "remove the specks first, as with size-filter",
            call->node->step);
    return VXM_OK;
}

static vxm_status save_face(const vxm_call *call, vxm_label_arguments *a, int face,
                            int64_t position, vxm_error *error)
{
    const uint32_t words = a->height * a->row_words;
    uint32_t first, count;
    VXM_TRY(vxm_find_entries(call, each_word(a, a->places.first_runs), position, &first, &count,
                             error));
    call->visit->face_bytes[face] = (int64_t)count * call->node->sweeps->face_entry_bytes[face];
    a->first_word = (uint32_t)position * words;
    return run(call, a, face == VXM_FIRST_FACE ? ITEMS(save_first_face) : ITEMS(save_last_face),
               words, error);
}

static vxm_status solve_slab(const vxm_call *call, vxm_error *error)
{
    const vxm_visit *visit = call->visit;
    vxm_label_arguments a = describe(call, visit->count, 0);
    a.first_face = visit->face_offsets[VXM_FIRST_FACE];
    a.last_face = visit->face_offsets[VXM_LAST_FACE];
    a.labels_before = (uint32_t)visit->carried;
    a.has_before = visit->has_before;
    a.has_after = visit->has_after;
    a.holds_first_plane = visit->paints && !visit->has_before;
    const vxm_numbers runs = each_word(&a, a.places.first_runs);
    uint32_t first, count;
    VXM_TRY(vxm_sum_prefixes(call, runs, 0, error));
    VXM_TRY(vxm_check_entries(call, runs, &count, error));
    if (visit->has_after)
        VXM_TRY(vxm_find_entries(call, runs, visit->own_end, &first, &count, error));
    VXM_TRY(find_sets(call, &a, error));
    if (!visit->paints)
        return save_face(call, &a, VXM_FIRST_FACE, 0, error);
    VXM_TRY(value_sets(call, &a, error));
    if (a.labelling.result == VXM_NUMBER_COMPONENTS)
        VXM_TRY(count_labels(call, &a, error));
    return save_face(call, &a, VXM_LAST_FACE, visit->own_end - 1, error);
}

vxm_status VXM_SIMD(vxm_find_components)(const vxm_call *call, vxm_error *error)
{
    const vxm_visit *visit = call->visit;
    if (visit && visit->phase == VXM_SOLVE)
        return solve_slab(call, error);
    if (visit && visit->phase == VXM_PAINT) {
        vxm_label_arguments a = describe(call, call->out[0].count, visit->piece_start);
        return paint(call, &a, error);
    }
    vxm_label_arguments a = describe(call, call->in.count, visit ? visit->piece_start : 0);
    const vxm_numbers runs = each_word(&a, a.places.first_runs);
    VXM_TRY(run(call, &a, ITEMS(find_runs), runs.count, error));
    if (visit)
        return visit->phase == VXM_COUNT ? vxm_count_entries(call, runs, error) : VXM_OK;
    VXM_TRY(vxm_sum_prefixes(call, runs, 0, error));
    VXM_TRY(find_sets(call, &a, error));
    VXM_TRY(value_sets(call, &a, error));
    return paint(call, &a, error);
}
