/* fdk: the cone-beam method of Feldkamp, Davis and Kress (1984). The back-projection is an ordered
 * reduction over the views, so a slab of slices takes a few views at a time, and of those only the
 * rows that its cone needs. */
#include "steps/fdk/fdk.h"

#include "steps/reconstruct/ramp.h"

VXM_GPU_MODULES(fdk);

/* The cost of one voxel in one view. */
#define SAMPLE_OPERATIONS 7.0
/* The source must be this much farther from the axis than a slice's corner. That keeps the
 * magnification below 128, as the fixed point of the rows needs. */
#define CLEARANCE 1.01
/* So that 32 bits hold the whole part of every magnified row. */
enum { MAX_ROWS = 1 << 20 };

typedef struct cone_table {
    int32_t flag;
    vxm_affine_access rows;
    const vxm_rotation_axis *axes;
    int64_t zeros; /* the filtered rows have this many columns before the detector's first */
    bool sweeps;
    vxm_cone_arguments cone; /* what is the same in every call */
    vxm_cone_view views[];
} cone_table;

static int64_t scratch_bytes(const vxm_node *node, const int64_t *in, const int64_t *out,
                             int thread_count)
{
    if (!thread_count)
        return 0;
    return vxm_min(in[VXM_Z], VXM_TURNED_VIEWS) * (in[VXM_X] + 1) * vxm_turned_pitch(in[VXM_Y]) *
           (int64_t)sizeof(float);
}

static vxm_status launch_views(const vxm_call *call, const vxm_cone_arguments *cone,
                               vxm_error *error)
{
    vxm_launch launch =
        vxm_call_launch(call, VXM_GPU_MODULE(fdk, 32), "cone_back_project", cone, sizeof *cone);
    launch.buffers[VXM_SCRATCH_BUFFER] = call->state.memory;
    launch.threads = VXM_BLOCK_THREADS;
    launch.blocks = vxm_ceil_div(cone->slices, VXM_CONE_SLICES) *
                    vxm_ceil_div(cone->rows, VXM_CONE_SIDE) *
                    vxm_ceil_div(cone->columns, VXM_CONE_SIDE);
    return call->site.device->ops->launch(call->site.device, call->site.queue, &launch, error);
}

static vxm_cone_arguments arguments_of(const vxm_call *call)
{
    const vxm_view *sums = &call->state;
    vxm_cone_arguments cone = ((const cone_table *)call->node->table)->cone;
    cone.flag = call->table_offset;
    cone.in_view = call->in.layout.stride[VXM_Z];
    cone.in_row = call->in.layout.stride[VXM_Y];
    cone.sums_slice = sums->layout.stride[VXM_Z];
    cone.sums_row = sums->layout.stride[VXM_Y];
    cone.first_held = (int32_t)call->window[VXM_Y].first;
    cone.held_rows = (int32_t)call->in.count[VXM_Y];
    cone.first_slice = (int32_t)call->first[VXM_Z];
    cone.slices = (int32_t)sums->count[VXM_Z];
    cone.rows = (int32_t)sums->count[VXM_Y];
    cone.columns = (int32_t)sums->count[VXM_X];
    cone.left += (float)call->first[VXM_X];
    cone.top -= (float)call->first[VXM_Y];
    return cone;
}

static vxm_status take_views(const vxm_call *call, vxm_error *error)
{
    const cone_table *table = call->node->table;
    const bool on_host = call->site.device->runs_on_host;
    vxm_cone_kernel *kernel =
        on_host ? VXM_SIMD_OF(vxm_back_project_cone, call->site.isa, 32) : launch_views;
    const int64_t views = call->in.count[VXM_Z],
                  at_once = on_host ? VXM_TURNED_VIEWS : VXM_CONE_VIEWS;
    vxm_cone_arguments cone = arguments_of(call);
    int64_t index[VXM_AXES] = {0};
    do {
        const int64_t axis = table->sweeps ? call->first[VXM_P] + index[VXM_P] : 0;
        cone.center = (float)(table->axes[axis].center + (double)table->zeros);
        cone.sums = vxm_view_offset(&call->state, index);
        for (int64_t done = 0; done < views; done += at_once) {
            cone.view_count = (int32_t)vxm_min(at_once, views - done);
            cone.in = vxm_view_offset(&call->in, index) + done * cone.in_view;
            cone.views = call->table_offset + (int64_t)offsetof(cone_table, views) +
                         (call->window[VXM_Z].first + done) * (int64_t)sizeof(vxm_cone_view);
            VXM_TRY(kernel(call, &cone, error));
        }
    } while (vxm_next_index(VXM_Z, call->state.count, index));
    return VXM_OK;
}

static vxm_status copy_sums(const vxm_call *call, vxm_error *error)
{
    return vxm_copy_view(&call->site, &call->out[0], &call->state, error);
}

/* In voxels, which are the detector's pixels divided by the magnification. */
static double source_distance_of(const vxm_scan *scan)
{
    return scan->cone.source_distance + scan->cone.detector_distance;
}

static double corner_distance_of(const vxm_scan *scan)
{
    return (double)(scan->size - 1) * M_SQRT1_2;
}

static vxm_status check_geometry(const vxm_scan *scan, int64_t height, vxm_error *error)
{
    double gap;
    VXM_TRY(vxm_weigh_views(&scan->views, 360, NULL, &gap, error));
    if (gap > VXM_WIDEST_GAP)
        return VXM_FAIL(
            error, VXM_ERROR_ARGUMENT,
            "fdk needs views all round the circle, at most %g degrees apart, but these "
            "leave a gap of %.4g: check angles=, or for a parallel beam use another method",
            VXM_WIDEST_GAP, gap);
    if (!(source_distance_of(scan) > CLEARANCE * corner_distance_of(scan)))
        return VXM_FAIL(
            error, VXM_ERROR_ARGUMENT,
            "the source would pass through the volume: it is %.4g voxels from the axis, "
            "and a slice's corners %.4g: check source-distance=, detector-distance= and "
            "pixel= and their units, or give a smaller size=",
            source_distance_of(scan), corner_distance_of(scan));
    if (height > MAX_ROWS)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "fdk takes a detector of at most %d rows: bin it first", MAX_ROWS);
    return VXM_OK;
}

static void fill_table(const vxm_scan *scan, const vxm_image *filtered, cone_table *table)
{
    const double distance = source_distance_of(scan), corner = corner_distance_of(scan);
    const float middle = (float)(scan->size - 1) / 2;
    table->axes = scan->axes;
    table->sweeps = scan->sweeps;
    table->cone = (vxm_cone_arguments){.central_row = llround(scan->cone.row * VXM_ONE_ROW),
                                       .height = (int32_t)filtered->shape[VXM_Y],
                                       .width = (int32_t)filtered->shape[VXM_X],
                                       .left = -middle,
                                       .top = middle,
                                       .source_distance = (float)distance,
                                       .least_gain = (float)(distance / (distance + corner)),
                                       .most_gain = (float)(distance / (distance - corner))};
    /* The radius allows for the rounding of a shadow's step, which adds up from the central row. */
    const double rounding = (fabs(scan->cone.row) + table->cone.height + 2) / VXM_ONE_ROW;
    table->rows = (vxm_affine_access){.origin = scan->cone.row,
                                      .offset = -scan->cone.row,
                                      .slope[VXM_Z] = 1,
                                      .least_gain = table->cone.least_gain,
                                      .most_gain = table->cone.most_gain,
                                      .radius = 1 + rounding + table->cone.most_gain / VXM_ONE_ROW};
    for (int64_t i = 0; i < scan->views.count; i++) {
        const double radians = scan->views.degrees[i] * (M_PI / 180);
        table->views[i] = (vxm_cone_view){(float)cos(radians), (float)sin(radians)};
    }
}

static vxm_status add_back_projection(const vxm_scan *scan, int64_t zeros, vxm_value **image,
                                      vxm_error *error)
{
    static const vxm_operator summing = {.kind = VXM_ORDERED_REDUCTION,
                                         .run = {take_views, take_views},
                                         .finish = {copy_sums, copy_sums},
                                         .scratch_bytes = scratch_bytes};
    vxm_node *node;
    VXM_TRY(vxm_add_slices(&summing, scan,
                           (int64_t)sizeof(cone_table) +
                               scan->views.count * (int64_t)sizeof(vxm_cone_view),
                           image, &node, error));
    cone_table *table = node->table;
    table->zeros = zeros;
    fill_table(scan, &node->in, table);
    /* The weights have given each axis of a sweep its own projections. */
    node->footprint[VXM_P] = (vxm_footprint){.step = 1, .width = 1, .border = VXM_NO_BORDER};
    node->affine[VXM_Y] = &table->rows;
    node->reduction = (vxm_reduction){.axis = VXM_Z, .planes = 1, .type = VXM_FLOAT32};
    node->grain[VXM_Z] = VXM_CONE_SLICES;
    node->operations =
        SAMPLE_OPERATIONS * (double)(scan->size * scan->size) / (double)node->in.shape[VXM_X];
    return VXM_OK;
}

vxm_status vxm_add_fdk(const vxm_scan *scan, vxm_value **image, vxm_error *error)
{
    VXM_TRY(check_geometry(scan, (*image)->image->shape[VXM_Y], error));
    int64_t zeros;
    VXM_TRY(vxm_weigh_cone(scan, image, &zeros, error));
    /* To the filter, the weighted rows are those of a whole detector. */
    vxm_scan weighted = *scan;
    weighted.width = (*image)->image->shape[VXM_X];
    weighted.axes = &(const vxm_rotation_axis){.center = (double)(weighted.width - 1) / 2};
    weighted.axis_count = 1;
    weighted.sweeps = false;
    VXM_TRY(vxm_add_ramp_filter(&weighted, 360, image, error));
    return add_back_projection(scan, zeros, image, error);
}
