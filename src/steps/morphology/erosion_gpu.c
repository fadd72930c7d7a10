/* The turns in which a GPU takes a window, and its launches. */
#include <string.h>

#include "steps/morphology/erosion.h"

VXM_GPU_MODULES(morphology);

typedef struct turn_list {
    const vxm_window_shape *shape;
    int32_t radius[3]; /* what van Herk's method leaves */
    vxm_erosion_turn *turns;
    int32_t count;
} turn_list;

static int32_t reach_of(const turn_list *list, int32_t z, int32_t y)
{
    return y > list->radius[1]
               ? -1
               : (int32_t)vxm_min(vxm_row_reach(list->shape, z, y), list->radius[2]);
}

static int32_t raise_height(const turn_list *list, int32_t z, int32_t height, int32_t x)
{
    while (reach_of(list, z, height + 1) >= x)
        height++;
    return height;
}

/* The columns from `outer` to `inner`: on one side, of 1 or -1, or with 0 on both. */
static void add_piece(turn_list *list, int32_t z, int32_t side, int32_t inner, int32_t outer)
{
    int32_t height = raise_height(list, z, 0, outer), done = 0;
    vxm_erosion_turn turn = {z, side * inner, .first_height = height};
    do {
        const int32_t left = outer - (int32_t)vxm_max(reach_of(list, z, height + 1), inner);
        const int32_t shift = (int32_t)vxm_min(2 * done + 1 + (side != 0), left);
        turn.near = side ? side * (int32_t)vxm_min(done + 1, left) : -shift;
        turn.far = side ? side * shift : shift;
        outer -= shift;
        turn.height = raise_height(list, z, height, outer);
        done = turn.height > height ? 0 : done + shift;
        height = turn.height;
        if (list->turns)
            list->turns[list->count] = turn;
        list->count++;
        turn.first_height = -1;
    } while (outer > inner);
}

static int32_t radius_left(const vxm_erosion *erosion, int w)
{
    return erosion->gpu_herk[w] > 1 ? 0 : erosion->radius[w];
}

int32_t vxm_list_erosion_turns(const vxm_window_shape *shape, const vxm_erosion *erosion,
                               vxm_erosion_turn *turns)
{
    turn_list list = {shape, .turns = turns};
    for (int w = 0; w < 3; w++)
        list.radius[w] = radius_left(erosion, w);
    for (int32_t z = 0; z <= list.radius[0]; z++) {
        const int32_t reach = reach_of(&list, z, 0);
        for (int32_t inner = 0; inner <= reach; inner += VXM_WIDEST_MARGIN + 1)
            for (int32_t side = inner ? -1 : 0; side <= 1; side += 2)
                add_piece(&list, z, side, inner,
                          (int32_t)vxm_min(inner + VXM_WIDEST_MARGIN, reach));
    }
    return list.count;
}

static int64_t key_bytes(const vxm_erosion *erosion, const int64_t *in)
{
    return vxm_round_up(vxm_size_mul(vxm_product(in, VXM_AXES), erosion->item), 256);
}

int64_t vxm_erosion_gpu_bytes(const vxm_erosion *erosion, const int64_t *in)
{
    const int32_t *herk = erosion->gpu_herk;
    return vxm_size_mul(vxm_min((herk[0] > 1) + (herk[1] > 1) + (herk[2] > 1), 2),
                        key_bytes(erosion, in));
}

enum { LINES, FLAT, DEEP };

static vxm_status launch(const vxm_call *call, int kernel, vxm_erosion_arguments *a,
                         const vxm_view *from, const vxm_view *to, const int64_t *count,
                         vxm_error *error)
{
#define OF_EACH_SIZE(name)                                             \
    {                                                                  \
        [1] = name "1", [2] = name "2", [4] = name "4", [8] = name "8" \
    }
    static const char *const names[][9] = {[LINES] = OF_EACH_SIZE("erode_lines_"),
                                           [FLAT] = OF_EACH_SIZE("erode_flat_"),
                                           [DEEP] = OF_EACH_SIZE("erode_deep_")};
    vxm_launch launch = vxm_call_launch(call, VXM_GPU_MODULE(morphology, call->node->bits),
                                        names[kernel][a->erosion.item], a, sizeof *a);
    launch.buffers[VXM_IN_BUFFER] = from->memory;
    launch.buffers[VXM_OUT_BUFFER] = to->memory;
    launch.buffers[VXM_OPERAND_BUFFER + 1] = call->in.memory;
    a->in = from->layout;
    a->out = to->layout;
    for (int w = 0; w < 3; w++)
        a->held[w] = (int32_t)from->count[VXM_Z + w];
    return vxm_launch_over(&call->site, &launch, count, kernel == LINES ? 1 : VXM_BLOCK_THREADS,
                           a->count, error);
}

vxm_status vxm_erode_on_gpu(const vxm_call *call, vxm_error *error)
{
    const vxm_erosion *erosion = call->node->table;
    const vxm_view *out = &call->out[0];
    vxm_erosion_arguments a = {*erosion, erosion->code, .subtracted = call->operand[0].layout,
                               .middle = call->in.layout,
                               .turns = call->table_offset + (int64_t)sizeof *erosion};
    for (int w = 0; w < 3; w++) {
        const vxm_window *window = &call->window[VXM_Z + w];
        a.first[w] = (int32_t)(window->first - window->range_start[0]) + erosion->radius[w];
        a.outputs[w] = (int32_t)out->count[VXM_Z + w];
        a.middle.offset += a.first[w] * a.middle.stride[VXM_Z + w];
    }
    vxm_view from = call->in;
    int64_t count[VXM_AXES], passes = 0;
    for (a.axis = VXM_Z; a.axis < VXM_AXES; a.axis++) {
        const int32_t width = erosion->gpu_herk[a.axis - VXM_Z];
        if (width == 1)
            continue;
        memcpy(count, from.count, sizeof count);
        count[a.axis] = out->count[a.axis];
        const vxm_view keys = vxm_dense_view(
            call->scratch, passes++ % 2 * key_bytes(erosion, call->in.count), from.type, count);
        count[a.axis] = vxm_ceil_div(count[a.axis], width);
        VXM_TRY(launch(call, LINES, &a, &from, &keys, count, error));
        from = keys;
        a.first[a.axis - VXM_Z] = 0;
        a.in_code = (vxm_key_code){.sign = erosion->code.sign, .infinity = erosion->code.sign - 1};
    }
    a.margin = (int32_t)vxm_min(radius_left(erosion, 2), VXM_WIDEST_MARGIN);
    memcpy(count, out->count, sizeof count);
    count[VXM_Y] =
        vxm_ceil_div(count[VXM_Y], erosion->item <= 2 ? 2 * VXM_STRIP_ROWS : VXM_STRIP_ROWS);
    a.columns = VXM_BLOCK_THREADS - 2 * a.margin;
    count[VXM_X] = vxm_ceil_div(count[VXM_X], a.columns);
    const bool is_flat = !radius_left(erosion, 0) && radius_left(erosion, 2) == a.margin;
    return launch(call, is_flat ? FLAT : DEEP, &a, &from, out, count, error);
}
