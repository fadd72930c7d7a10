/* `reconstruct direct`: filtered back-projection with linear interpolation. */
#include "steps/reconstruct/direct.h"

#include "steps/fft/circle.h"
#include "steps/reconstruct/batch.h"

VXM_GPU_MODULES(direct);

/* For one pixel and one view. */
#define OPERATIONS 3.0
/* The driver of a card with a display ends a kernel after 2 s. */
#define LONGEST_LAUNCH_NS 100e6

typedef struct direct_axis {
    vxm_ramp ramp;
    int64_t center;
    int32_t first_kept;
} direct_axis;

typedef struct direct_table {
    int32_t flag, rays, kept_count;
    int32_t widest; /* the axis with the longest padded row */
    direct_axis axes[];
} direct_table;

static int64_t slice_bytes(const vxm_node *node)
{
    const direct_table *table = node->table;
    return node->in.shape[VXM_Z] * table->kept_count * (int64_t)sizeof(float);
}

static int64_t batch_size(const vxm_node *node, int64_t slice_count, int thread_count)
{
    return vxm_batch_size(slice_count, slice_bytes(node), VXM_DIRECT_CPU_SLICES, thread_count);
}

/* The filtered rows follow the memory that the kernels use for themselves. */
static int64_t filtered_offset(const vxm_node *node, int64_t slice_count, int thread_count)
{
    const direct_table *table = node->table;
    return vxm_max(vxm_ramp_scratch_bytes(&table->axes[table->widest].ramp,
                                          slice_count * node->in.shape[VXM_Z], thread_count),
                   thread_count * vxm_direct_task_bytes());
}

static int64_t scratch_bytes(const vxm_node *node, const int64_t *in, const int64_t *out,
                             int thread_count)
{
    const int64_t count = batch_size(node, out[VXM_Z], thread_count);
    return filtered_offset(node, count, thread_count) + count * slice_bytes(node);
}

static int32_t tiles_touched(int32_t first, int32_t count)
{
    return (first + count - 1) / VXM_DIRECT_TILE - first / VXM_DIRECT_TILE + 1;
}

static vxm_status launch_tiles(const vxm_call *call, vxm_direct_arguments *arguments,
                               vxm_error *error)
{
    vxm_device *device = call->site.device;
    const int64_t blocks = (int64_t)arguments->tile_rows * arguments->tile_columns *
                           vxm_ceil_div(arguments->box.slice_count, VXM_SLICES_A_THREAD);
    const double block_operations = OPERATIONS * VXM_DIRECT_TILE * VXM_DIRECT_TILE *
                                    VXM_SLICES_A_THREAD * arguments->view_count;
    const int64_t at_once =
        vxm_max(1, (int64_t)(LONGEST_LAUNCH_NS * device->operations_per_ns / block_operations));
    vxm_launch launch =
        vxm_call_launch(call, &vxm_module_direct_32, "back_project", arguments, sizeof *arguments);
    launch.threads = VXM_BLOCK_THREADS;
    for (int64_t first = 0; first < blocks; first += at_once) {
        arguments->first_block = (uint32_t)first;
        launch.blocks = vxm_min(at_once, blocks - first);
        VXM_TRY(device->ops->launch(device, call->site.queue, &launch, error));
    }
    return VXM_OK;
}

static vxm_status take_batch(const vxm_call *call, vxm_batch *batch, vxm_error *error)
{
    const direct_table *table = call->node->table;
    const direct_axis *axis = &table->axes[batch->axis];
    vxm_ramp_rows *rows = &batch->rows;
    rows->ramp = axis->ramp;
    rows->out = filtered_offset(call->node, rows->slice_count, vxm_cpu_threads(call));
    rows->out_view_stride = table->kept_count * (int64_t)sizeof(float);
    rows->out_slice_stride = slice_bytes(call->node);
    rows->first_kept = axis->first_kept;
    rows->kept_count = table->kept_count;
    VXM_TRY(vxm_filter_rows(call, rows, call->scratch, error));

    const vxm_slice_box *box = &batch->box;
    vxm_direct_arguments arguments = {.box = *box,
                                      .rays = call->table_offset + table->rays,
                                      .filtered = rows->out,
                                      .center = axis->center,
                                      .size = (int32_t)call->node->out.shape[VXM_X],
                                      .view_count = rows->view_count,
                                      .kept_count = table->kept_count,
                                      .tile_rows = tiles_touched(box->first_row, box->row_count),
                                      .tile_columns =
                                          tiles_touched(box->first_column, box->column_count)};
    return call->site.device->runs_on_host
               ? VXM_SIMD_OF(vxm_back_project, call->site.isa, 32)(call, &arguments, error)
               : launch_tiles(call, &arguments, error);
}

static vxm_status run(const vxm_call *call, vxm_error *error)
{
    return vxm_for_each_batch(
        call, batch_size(call->node, call->out[0].count[VXM_Z], vxm_cpu_threads(call)), take_batch,
        error);
}

static int32_t fixed(double number, int bits)
{
    return (int32_t)lround(ldexp(number, bits));
}

vxm_status vxm_add_direct(const vxm_scan *scan, vxm_value **image, vxm_error *error)
{
    static const vxm_operator back_projecting = {
        .run = {run, run}, .scratch_bytes = scratch_bytes, .paces = true};
    const int64_t header =
        (int64_t)sizeof(direct_table) + scan->axis_count * (int64_t)sizeof(direct_axis);
    const int64_t ray_bytes = scan->views.count * (int64_t)sizeof(vxm_ray);
    int64_t bytes = header;
    for (int i = 0; i < scan->axis_count; i++)
        vxm_lay_out_ramp(scan, &scan->axes[i], &bytes);
    const int32_t rays = vxm_reserve(&bytes, ray_bytes);
    vxm_node *node;
    VXM_TRY(vxm_add_slices(&back_projecting, scan, bytes, image, &node, error));

    direct_table *table = node->table;
    table->rays = rays;
    for (int64_t v = 0; v < scan->views.count; v++) {
        const vxm_direction view = vxm_direction_of(scan->views.degrees[v] / 360);
        ((vxm_ray *)((char *)table + rays))[v] =
            (vxm_ray){fixed(view.cos, VXM_FINE_BITS), fixed(view.sin, VXM_FINE_BITS),
                      fixed(view.cos, VXM_POSITION_BITS), fixed(view.sin, VXM_POSITION_BITS)};
    }
    /* To the corners of the outermost tiles and a vector beyond, so that no kernel checks bounds.
     * An odd number of cache lines keeps successive views in different sets of a cache. */
    const int32_t reach = (int32_t)(0.7072 * (double)scan->size) + 2 * VXM_DIRECT_SPAN;
    table->kept_count = (int32_t)vxm_round_up(2 * (int64_t)reach, 32) + 16;
    bytes = header;
    for (int i = 0; i < scan->axis_count; i++) {
        const vxm_rotation_axis *given = &scan->axes[i];
        direct_axis *axis = &table->axes[i];
        axis->ramp = vxm_lay_out_ramp(scan, given, &bytes);
        axis->first_kept = axis->ramp.left + (int32_t)floor(given->center) - reach;
        axis->center =
            llround(ldexp(given->center - floor(given->center) + reach, VXM_FINE_BITS + 1));
        if (axis->ramp.padded > table->axes[table->widest].ramp.padded)
            table->widest = i;
        VXM_TRY(vxm_fill_ramp(scan, given, given->is_half ? 360 : 180, &axis->ramp, node->table,
                              error));
    }
    node->grain[VXM_Z] = VXM_SLICES_A_THREAD;
    node->operations = vxm_ramp_operations(&table->axes[0].ramp) +
                       OPERATIONS * (double)(scan->size * scan->size) / (double)scan->width;
    return VXM_OK;
}
