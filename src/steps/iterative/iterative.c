/* sirt and cgls. One node takes a few slices at a time through all their iterations. */
#include "steps/iterative/iterative.h"

#include <stdlib.h>

#include "steps/tomography/scan.h"

VXM_GPU_MODULES(iterative);

/* The cost of one pixel in one view, of one slice, in one direction. */
#define SAMPLE_OPERATIONS 5.0
#define LONGEST_LAUNCH_NS 50e6

enum { WIDEST_CELL = 16 };

typedef struct solver_table {
    int32_t flag;
    int32_t is_cgls;
    int64_t iterations;
    const vxm_rotation_axis *axes;
    vxm_solver solver; /* what is the same in every call */
    vxm_joseph_view views[];
} solver_table;

/* ---- Scratch memory ---- */

/* Returns the bytes that the arrays take with solver->cell floats in a cell. */
static int64_t place_arrays(vxm_solver *solver, bool is_cgls)
{
    const int64_t pixels = (int64_t)vxm_image_pitch(solver) * vxm_image_pitch(solver),
                  rays = (int64_t)solver->view_count * solver->width, cell = solver->cell;
    const int64_t floats[VXM_SOLVER_ARRAYS] = {
        [VXM_IMAGE] = pixels * cell,
        [VXM_TURNED] = pixels * cell,
        [VXM_RAYS] = rays * cell,
        [VXM_RESIDUAL] = is_cgls ? rays * cell : 0,
        [VXM_GRADIENT] = pixels * cell,
        [VXM_SOLUTION] = is_cgls ? pixels * cell : 0,
        [VXM_RAY_SCALES] = is_cgls ? 0 : rays,
        [VXM_PIXEL_SCALES] = is_cgls ? 0 : pixels,
        [VXM_ROW_SUMS] = is_cgls ? 2 * vxm_max(solver->view_count, solver->size) * cell : 0,
        [VXM_NORMS] = 2 * cell,
        [VXM_FACTORS] = cell};
    int64_t bytes = 0;
    for (int i = 0; i < VXM_SOLVER_ARRAYS; i++) {
        solver->arrays[i] = bytes;
        bytes += vxm_round_up(floats[i] * (int64_t)sizeof(float), 256);
    }
    if (!is_cgls) {
        solver->arrays[VXM_RESIDUAL] = solver->arrays[VXM_RAYS];
        solver->arrays[VXM_SOLUTION] = solver->arrays[VXM_IMAGE];
    }
    return bytes;
}

static int32_t cell_for(int64_t slices, int32_t widest)
{
    int32_t cell = VXM_GPU_CELL;
    while (cell < slices && cell < widest)
        cell *= 2;
    return cell;
}

static int64_t scratch_bytes(const vxm_node *node, const int64_t *in, const int64_t *out,
                             int thread_count)
{
    const solver_table *table = node->table;
    vxm_solver solver = table->solver;
    solver.cell = cell_for(out[VXM_Z], thread_count ? WIDEST_CELL : VXM_GPU_CELL);
    return place_arrays(&solver, table->is_cgls);
}

/* ---- Passes ---- */

/* Takes as many launches as keep each one short: a display's watchdog ends a long one. */
static vxm_status launch_blocks(const vxm_call *call, const vxm_solver *solver, const char *kernel,
                                int threads, int64_t blocks, int64_t samples_each, vxm_error *error)
{
    enum { BLOCKS_AT_ONCE = 8 };
    vxm_device *device = call->site.device;
    if (call->site.threads.cancel && atomic_load(call->site.threads.cancel))
        return VXM_FAIL_CANCELLED(error);
    const double block_ns =
        SAMPLE_OPERATIONS * VXM_GPU_CELL * (double)samples_each / device->operations_per_ns;
    const int64_t most = vxm_max((int64_t)(LONGEST_LAUNCH_NS / block_ns),
                                 BLOCKS_AT_ONCE * vxm_max(device->multiprocessors, 1));
    vxm_solver arguments = *solver;
    vxm_launch launch =
        vxm_call_launch(call, VXM_GPU_MODULE(iterative, 32), kernel, &arguments, sizeof arguments);
    launch.threads = threads;
    for (arguments.first_block = 0; arguments.first_block < blocks; arguments.first_block += most) {
        launch.blocks = vxm_min(most, blocks - arguments.first_block);
        VXM_TRY(device->ops->launch(device, call->site.queue, &launch, error));
    }
    return VXM_OK;
}

static vxm_status run_pass(const vxm_call *call, const vxm_solver *solver, vxm_solver_pass pass,
                           vxm_error *error)
{
    if (call->site.device->runs_on_host)
        return VXM_SIMD_OF(vxm_run_solver_pass, call->site.isa, 32)(call, solver, pass, error);
    if (pass == VXM_PROJECTING) {
        const int64_t groups = vxm_round_up(vxm_ceil_div(solver->view_count, VXM_BLOCK_VIEWS),
                                            VXM_NEIGHBOURING_BLOCKS);
        return launch_blocks(call, solver, "joseph_project", VXM_BLOCK_THREADS,
                             groups * vxm_ceil_div(solver->width, VXM_WARP),
                             (int64_t)VXM_BLOCK_THREADS * solver->size, error);
    }
    if (pass == VXM_BACK_PROJECTING) {
        const int64_t tiles = vxm_ceil_div(solver->size, VXM_JOSEPH_TILE);
        return launch_blocks(call, solver, "joseph_back_project", VXM_TILE_THREADS, tiles * tiles,
                             (int64_t)VXM_JOSEPH_TILE * VXM_JOSEPH_TILE * solver->view_count,
                             error);
    }
    const int64_t floats = (int64_t)solver->rows * solver->columns * VXM_GPU_CELL;
    return launch_blocks(call, solver, "solver_update", VXM_BLOCK_THREADS,
                         vxm_ceil_div(floats, VXM_BLOCK_THREADS), VXM_BLOCK_THREADS, error);
}

static vxm_status update(const vxm_call *call, vxm_solver *solver, int which, int64_t rows,
                         int64_t columns, vxm_error *error)
{
    solver->update = which;
    solver->rows = (int32_t)rows;
    solver->columns = (int32_t)columns;
    return run_pass(call, solver, VXM_UPDATING, error);
}

static vxm_status update_pixels(const vxm_call *call, vxm_solver *solver, int which,
                                vxm_error *error)
{
    const int32_t side = which == VXM_CLEAR_SOLUTION ? vxm_image_pitch(solver) : solver->size;
    return update(call, solver, which, side, side, error);
}

static vxm_status update_rays(const vxm_call *call, vxm_solver *solver, int which, vxm_error *error)
{
    return update(call, solver, which, solver->view_count, solver->width, error);
}

/* ---- The methods ---- */

static vxm_status find_sirt_scales(const vxm_call *call, vxm_solver *solver, vxm_error *error)
{
    VXM_TRY(update_pixels(call, solver, VXM_CLEAR_SOLUTION, error));
    VXM_TRY(update_pixels(call, solver, VXM_FILL_WITH_ONES, error));
    VXM_TRY(run_pass(call, solver, VXM_PROJECTING, error));
    VXM_TRY(update_rays(call, solver, VXM_FIND_RAY_SCALES, error));
    VXM_TRY(run_pass(call, solver, VXM_BACK_PROJECTING, error));
    return update_pixels(call, solver, VXM_FIND_PIXEL_SCALES, error);
}

static vxm_status iterate_sirt(const vxm_call *call, vxm_solver *solver, bool is_first,
                               vxm_error *error)
{
    if (!is_first)
        VXM_TRY(run_pass(call, solver, VXM_PROJECTING, error));
    VXM_TRY(update_rays(call, solver, is_first ? VXM_SCALE_DATA : VXM_SCALE_RESIDUAL, error));
    VXM_TRY(run_pass(call, solver, VXM_BACK_PROJECTING, error));
    return update_pixels(call, solver, VXM_CORRECT_SOLUTION, error);
}

static vxm_status iterate_cgls(const vxm_call *call, vxm_solver *solver, bool is_first,
                               vxm_error *error)
{
    VXM_TRY(update_rays(call, solver, is_first ? VXM_LOAD_DATA : VXM_STEP_RESIDUAL, error));
    VXM_TRY(run_pass(call, solver, VXM_BACK_PROJECTING, error));
    VXM_TRY(update(call, solver, VXM_SQUARE_GRADIENT, solver->size, 1, error));
    VXM_TRY(update(call, solver, VXM_FIND_TURN, 1, 1, error));
    VXM_TRY(update_pixels(call, solver, VXM_TURN_DIRECTION, error));
    VXM_TRY(run_pass(call, solver, VXM_PROJECTING, error));
    VXM_TRY(update(call, solver, VXM_SQUARE_RAYS, solver->view_count, 1, error));
    VXM_TRY(update(call, solver, VXM_FIND_STEP, 1, 1, error));
    return update_pixels(call, solver, VXM_STEP_SOLUTION, error);
}

/* `index` is that of the first slice, in the call's output. */
static vxm_status solve_cell(const vxm_call *call, vxm_solver *solver, const int64_t *index,
                             vxm_error *error)
{
    const solver_table *table = call->node->table;
    const vxm_view *out = &call->out[0];
    int64_t from[VXM_AXES] = {[VXM_Y] = index[VXM_Z]};
    for (int a = 0; a < VXM_Z; a++)
        from[a] = index[a] * call->node->footprint[a].step;
    solver->in = vxm_view_offset(&call->in, from);
    solver->out = vxm_view_offset(out, index);
    solver->slices = (int32_t)vxm_min(solver->cell, out->count[VXM_Z] - index[VXM_Z]);
    VXM_TRY(update_pixels(call, solver, VXM_CLEAR_SOLUTION, error));
    for (int64_t i = 0; i < table->iterations; i++)
        VXM_TRY((table->is_cgls ? iterate_cgls : iterate_sirt)(call, solver, i == 0, error));
    return update(call, solver, VXM_STORE_SOLUTION, out->count[VXM_Y], out->count[VXM_X], error);
}

static vxm_status solve(const vxm_call *call, vxm_error *error)
{
    const solver_table *table = call->node->table;
    const vxm_view *out = &call->out[0];
    vxm_solver solver = table->solver;
    solver.cell =
        cell_for(out->count[VXM_Z], !call->site.device->runs_on_host
                                        ? VXM_GPU_CELL
                                        : VXM_SIMD_OF(vxm_widest_cell, call->site.isa, 32));
    place_arrays(&solver, table->is_cgls);
    solver.flag = call->table_offset;
    solver.views = call->table_offset + (int64_t)offsetof(solver_table, views);
    solver.in_view = call->in.layout.stride[VXM_Z];
    solver.in_slice = call->in.layout.stride[VXM_Y];
    solver.out_slice = out->layout.stride[VXM_Z];
    solver.out_row = out->layout.stride[VXM_Y];
    solver.first_row = (int32_t)call->first[VXM_Y];
    solver.first_column = (int32_t)call->first[VXM_X];
    const bool sweeps = !call->node->footprint[VXM_P].step;
    int64_t index[VXM_AXES] = {0}, scaled_axis = -1;
    do {
        const int64_t axis = sweeps ? call->first[VXM_P] + index[VXM_P] : 0;
        solver.center = llround(table->axes[axis].center * VXM_JOSEPH_ONE);
        if (!table->is_cgls && axis != scaled_axis)
            VXM_TRY(find_sirt_scales(call, &solver, error));
        scaled_axis = axis;
        for (index[VXM_Z] = 0; index[VXM_Z] < out->count[VXM_Z]; index[VXM_Z] += solver.cell)
            VXM_TRY(solve_cell(call, &solver, index, error));
    } while (vxm_next_index(VXM_Z, out->count, index));
    return VXM_OK;
}

/* ---- The node ---- */

typedef struct angled_frame {
    double degrees;
    int32_t frame;
} angled_frame;

static int by_angle(const void *first, const void *second)
{
    const angled_frame *a = first, *b = second;
    return a->degrees != b->degrees ? (a->degrees > b->degrees ? 1 : -1) : a->frame - b->frame;
}

static vxm_joseph_view view_at(const angled_frame *angled)
{
    const double radians = angled->degrees * (M_PI / 180), cosine = cos(radians),
                 sine = sin(radians);
    const double per_ray = VXM_JOSEPH_ONE / fmax(fabs(cosine), fabs(sine));
    vxm_joseph_view view = {.per_row = (int32_t)lround(-sine * per_ray),
                            .per_column = (int32_t)lround(cosine * per_ray),
                            .per_ray = (int32_t)lround(per_ray),
                            .frame = angled->frame};
    view.reciprocal = (uint32_t)vxm_ceil_div((int64_t)1 << 54, view.per_ray);
    return view;
}

/* Neighbours in the list then cross nearly the same pixels, in a golden-angle scan too. */
static vxm_status sort_views(const vxm_views *views, vxm_joseph_view *sorted, vxm_error *error)
{
    angled_frame *frames = malloc((size_t)views->count * sizeof *frames);
    if (!frames)
        return VXM_FAIL_MEMORY(error);
    for (int32_t i = 0; i < views->count; i++)
        frames[i] = (angled_frame){views->degrees[i] - 360 * floor(views->degrees[i] / 360), i};
    qsort(frames, (size_t)views->count, sizeof *frames, by_angle);
    for (int64_t i = 0; i < views->count; i++)
        sorted[i] = view_at(&frames[i]);
    free(frames);
    return VXM_OK;
}

/* Whether, as a rule, the same rays of neighbouring views stay within three pixels of each other.
 */
static bool are_close(const vxm_joseph_view *sorted, int64_t count, int64_t size)
{
    int64_t close = 0;
    for (const vxm_joseph_view *view = sorted + 1; view < sorted + count; view++) {
        const int64_t turn =
            llabs(view->per_row - view[-1].per_row) + llabs(view->per_column - view[-1].per_column);
        close += turn * size / 2 <= 3 * VXM_JOSEPH_ONE;
    }
    return 2 * close > count;
}

static vxm_status add_solver(const vxm_scan *scan, bool is_cgls, vxm_value **image,
                             vxm_error *error)
{
    static const vxm_operator solving = {.run = {solve, solve},
                                         .scratch_bytes = scratch_bytes,
                                         .paces = true,
                                         .needs_float64 = true};
    vxm_node *node;
    VXM_TRY(vxm_add_slices(&solving, scan,
                           (int64_t)sizeof(solver_table) +
                               scan->views.count * (int64_t)sizeof(vxm_joseph_view),
                           image, &node, error));
    solver_table *table = node->table;
    table->is_cgls = is_cgls;
    table->iterations = scan->iterations;
    table->axes = scan->axes;
    table->solver = (vxm_solver){.view_count = (int32_t)scan->views.count,
                                 .width = (int32_t)scan->width,
                                 .size = (int32_t)scan->size,
                                 .lowest = (float)scan->lowest};
    node->grain[VXM_Z] = WIDEST_CELL;
    node->operations = 2 * SAMPLE_OPERATIONS * (double)scan->iterations *
                       (double)(scan->size * scan->size) / (double)scan->width;
    VXM_TRY(sort_views(&scan->views, table->views, error));
    table->solver.pairs_views = are_close(table->views, scan->views.count, scan->size);
    return VXM_OK;
}

vxm_status vxm_add_sirt(const vxm_scan *scan, vxm_value **image, vxm_error *error)
{
    return add_solver(scan, false, image, error);
}

vxm_status vxm_add_cgls(const vxm_scan *scan, vxm_value **image, vxm_error *error)
{
    return add_solver(scan, true, image, error);
}
