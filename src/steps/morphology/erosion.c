#include "steps/morphology/erosion.h"

#include <stdlib.h>

VXM_GPU_MODULES(morphology);

/* Up to this width, reading each row of a box is quicker than van Herk's method. */
enum { WIDEST_LISTED = 5 };

/* ---- The CPU ---- */

void vxm_erosion_block(const vxm_erosion *erosion, const int64_t *out, int64_t *zyx)
{
    enum { HALOS_A_BLOCK = 8, ROW_BYTES = 2048 };
    const int64_t least[] = {1, erosion->radius[0] ? 32 : 64, ROW_BYTES / erosion->item};
    for (int w = 0; w < 3; w++)
        zyx[w] = vxm_min(out[VXM_Z + w], vxm_max(least[w], HALOS_A_BLOCK * erosion->radius[w]));
}

int64_t vxm_erosion_pitch(const vxm_erosion *erosion, const int64_t *zyx)
{
    /* Loops go on to the end of a vector. */
    return vxm_round_up((zyx[2] + 2 * erosion->radius[2]) * erosion->item, 64) + 64;
}

int64_t vxm_erosion_thread_bytes(const vxm_erosion *erosion, const int64_t *zyx)
{
    const int64_t rows = (zyx[0] + 2 * erosion->radius[0]) * (zyx[1] + 2 * erosion->radius[1]);
    return vxm_size_mul(rows + 1, vxm_erosion_pitch(erosion, zyx));
}

static vxm_status run_cpu(const vxm_call *call, vxm_error *error)
{
    return VXM_SIMD_OF(vxm_erode, call->site.isa, 32)(call, error);
}

/* ---- A GPU ---- */

static int64_t key_bytes(const vxm_erosion *erosion, const int64_t *out, int64_t *count)
{
    for (int a = 0; a < VXM_AXES; a++)
        count[a] = out[a] + (a < VXM_Z ? 0 : 2 * erosion->radius[a - VXM_Z]);
    return vxm_round_up(vxm_size_mul(vxm_product(count, VXM_AXES), erosion->item), 256);
}

static vxm_status launch_over(const vxm_call *call, const char *kernel,
                              vxm_erosion_arguments *arguments, const int64_t *count,
                              int threads_each, vxm_error *error)
{
    vxm_launch launch = vxm_call_launch(call, VXM_GPU_MODULE(morphology, call->node->bits), kernel,
                                        arguments, sizeof *arguments);
    return vxm_launch_over(&call->site, &launch, count, threads_each, arguments->count, error);
}

static vxm_status run_gpu(const vxm_call *call, vxm_error *error)
{
    const vxm_erosion *erosion = call->node->table;
    int64_t keys[VXM_AXES];
    vxm_erosion_arguments arguments = {.erosion = *erosion,
                                       .in = call->in.layout,
                                       .out = call->out[0].layout,
                                       .to = key_bytes(erosion, call->out[0].count, keys),
                                       .rows = call->table_offset + (int64_t)sizeof *erosion};
    vxm_dense_strides(VXM_AXES, keys, 1, arguments.key_stride);
    for (int a = VXM_Z; a < VXM_AXES; a++) {
        arguments.before[a - VXM_Z] =
            (int32_t)(call->window[a].range_start[0] - call->window[a].first);
        arguments.held[a - VXM_Z] = (int32_t)call->in.count[a];
    }
    vxm_view shape = {.count = {keys[0], keys[1], keys[2], keys[3], keys[4], keys[5]}};
    arguments.length = (int32_t)keys[VXM_X];
    shape.count[VXM_X] = vxm_ceil_div(keys[VXM_X], VXM_WARP * VXM_BATCH);
    VXM_TRY(launch_over(call, "make_keys", &arguments, shape.count, VXM_WARP, error));
    shape.count[VXM_X] = keys[VXM_X];
    for (int a = VXM_Z; a < VXM_AXES; a++) {
        if (erosion->herk[a - VXM_Z] == 1)
            continue;
        arguments.axis = a;
        arguments.length = (int32_t)call->out[0].count[a];
        shape.count[a] = vxm_ceil_div(arguments.length, erosion->herk[a - VXM_Z]);
        VXM_TRY(launch_over(call, "erode_lines", &arguments, shape.count, 1, error));
        shape.count[a] = arguments.length;
        const int64_t eroded = arguments.to;
        arguments.to = arguments.from;
        arguments.from = eroded;
    }
    shape = call->out[0];
    arguments.length = (int32_t)shape.count[VXM_X];
    const int64_t reach = erosion->herk[2] > 1 ? 0 : erosion->radius[2];
    shape.count[VXM_X] =
        vxm_ceil_div(arguments.length, VXM_BLOCK_THREADS * VXM_ROW_KEYS - 2 * reach);
    arguments.outputs = (int32_t)vxm_ceil_div(arguments.length, shape.count[VXM_X]);
    return launch_over(call, "erode_rows", &arguments, shape.count, VXM_BLOCK_THREADS, error);
}

/* ---- The node ---- */

static int64_t scratch_bytes(const vxm_node *node, const int64_t *in, const int64_t *out,
                             int thread_count)
{
    const vxm_erosion *erosion = node->table;
    int64_t count[VXM_AXES];
    if (!thread_count) {
        const bool has_lines = erosion->herk[0] * erosion->herk[1] * (int64_t)erosion->herk[2] > 1;
        const int64_t bytes = key_bytes(erosion, out, count);
        /* Kernels count the keys in 32 bits. */
        return bytes / erosion->item > INT32_MAX ? INT64_MAX : (1 + has_lines) * bytes;
    }
    vxm_erosion_block(erosion, out, count);
    return vxm_size_mul(thread_count, vxm_erosion_thread_bytes(erosion, count));
}

static vxm_key_code code_of(vxm_type type, bool dilates)
{
    const uint64_t sign = (uint64_t)1 << (8 * vxm_type_size(type) - 1), highest = sign | (sign - 1);
    const bool is_unsigned = type == VXM_UINT8 || type == VXM_UINT16 || type == VXM_UINT32;
    return (vxm_key_code){.sign = sign,
                          .flip = (is_unsigned ? 0 : sign) ^ (dilates ? highest : 0),
                          .negative_flip = type >= VXM_FLOAT32 ? sign - 1 : 0,
                          .infinity = type == VXM_FLOAT32   ? 0x7f800000
                                      : type == VXM_FLOAT64 ? 0x7ff0000000000000
                                                            : sign - 1,
                          .highest = highest};
}

static int compare_rows(const void *first, const void *second)
{
    const vxm_window_row *a = first, *b = second;
    return a->radius != b->radius ? b->radius - a->radius
           : a->z != b->z         ? a->z - b->z
                                  : a->y - b->y;
}

static void list_rows(const vxm_window_shape *shape, vxm_erosion *erosion)
{
    vxm_window_row *rows = (vxm_window_row *)(erosion + 1);
    const int32_t *radius = erosion->radius, *herk = erosion->herk;
    for (int32_t z = 0; z <= 2 * radius[0] + 1 - herk[0]; z++) {
        for (int32_t y = 0; y <= 2 * radius[1] + 1 - herk[1]; y++) {
            const int32_t reach = vxm_row_reach(shape, z - radius[0], y - radius[1]);
            if (reach >= 0)
                rows[erosion->row_count++] =
                    (vxm_window_row){z, y, herk[2] > 1 ? 0 : (int32_t)vxm_min(reach, radius[2])};
        }
    }
    qsort(rows, (size_t)erosion->row_count, sizeof *rows, compare_rows);
}

vxm_status vxm_add_erosion(vxm_value **image, const vxm_window_shape *shape, bool dilates,
                           vxm_error *error)
{
    static const vxm_operator eroding = {.run = {run_cpu, run_gpu}, .scratch_bytes = scratch_bytes};
    vxm_node *node;
    VXM_TRY(vxm_add_node(&eroding, image, &node, error));
    vxm_erosion erosion = {code_of(node->in.type, dilates),
                           .item = (int32_t)vxm_type_size(node->in.type)};
    int64_t rows = 1;
    for (int w = 0; w < 3; w++) {
        const int32_t radius =
            (int32_t)vxm_min(vxm_window_reach(shape, w), node->in.shape[VXM_Z + w] - 1);
        const int32_t width = 2 * radius + 1;
        const bool is_long = w < 2 ? width > WIDEST_LISTED : radius > VXM_LARGEST_ROW_RADIUS;
        erosion.radius[w] = radius;
        erosion.herk[w] = !shape->is_ball && is_long ? width : 1;
        rows *= w < 2 ? width + 1 - erosion.herk[w] : 1;
        node->footprint[VXM_Z + w] = (vxm_footprint){-radius, 1, width, VXM_NEAREST};
    }
    VXM_TRY(vxm_node_table(node, (int64_t)sizeof erosion + rows * (int64_t)sizeof(vxm_window_row),
                           error));
    *(vxm_erosion *)node->table = erosion;
    list_rows(shape, node->table);
    node->bits = erosion.item == 8 ? 64 : 32;
    node->operations += 20 + (double)rows + (shape->is_ball ? 2 * erosion.radius[2] : 0);
    node->meaning = vxm_meaning_of(node->input) & ~(unsigned)VXM_IS_COUNTED;
    return VXM_OK;
}
