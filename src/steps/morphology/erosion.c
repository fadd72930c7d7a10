#include "steps/morphology/erosion.h"

#include <stdlib.h>

/* Up to these radii along z, y and x, a box is quicker without van Herk's method. */
static const int32_t short_on_cpu[] = {2, 2, 511}, short_on_gpu[] = {2, 64, 128};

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

/* ---- The node ---- */

static int64_t scratch_bytes(const vxm_node *node, const int64_t *in, const int64_t *out,
                             int thread_count)
{
    const vxm_erosion *erosion = node->table;
    int64_t count[VXM_AXES];
    if (!thread_count)
        return vxm_erosion_gpu_bytes(erosion, in);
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
    vxm_window_row *rows = vxm_erosion_rows(erosion);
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
    static const vxm_operator eroding = {.run = {run_cpu, vxm_erode_on_gpu},
                                         .scratch_bytes = scratch_bytes};
    vxm_node *node;
    VXM_TRY(vxm_add_node(&eroding, image, &node, error));
    vxm_erosion erosion = {code_of(node->in.type, dilates),
                           .item = (int32_t)vxm_type_size(node->in.type)};
    int64_t rows = 1;
    for (int w = 0; w < 3; w++) {
        const int32_t radius =
            (int32_t)vxm_min(vxm_window_reach(shape, w), node->in.shape[VXM_Z + w] - 1);
        const int32_t width = 2 * radius + 1;
        erosion.radius[w] = radius;
        erosion.herk[w] = !shape->is_ball && radius > short_on_cpu[w] ? width : 1;
        erosion.gpu_herk[w] = !shape->is_ball && radius > short_on_gpu[w] ? width : 1;
        rows *= w < 2 ? width + 1 - erosion.herk[w] : 1;
        node->footprint[VXM_Z + w] = (vxm_footprint){-radius, 1, width, .border = VXM_NEAREST};
    }
    erosion.turn_count = vxm_list_erosion_turns(shape, &erosion, NULL);
    VXM_TRY(vxm_node_table(node,
                           (int64_t)(sizeof erosion +
                                     (size_t)erosion.turn_count * sizeof(vxm_erosion_turn) +
                                     (size_t)rows * sizeof(vxm_window_row)),
                           error));
    *(vxm_erosion *)node->table = erosion;
    vxm_list_erosion_turns(shape, &erosion, (vxm_erosion_turn *)((vxm_erosion *)node->table + 1));
    list_rows(shape, node->table);
    node->bits = erosion.item == 8 ? 64 : 32;
    node->operations += 20 + (double)rows + (shape->is_ball ? 2 * erosion.radius[2] : 0);
    node->meaning = vxm_meaning_of(node->input) & ~(unsigned)VXM_IS_COUNTED;
    return VXM_OK;
}

vxm_status vxm_subtract_in_erosion(vxm_node *node, vxm_value *other, vxm_error *error)
{
    double lowest, highest;
    vxm_type_range(node->in.type, &lowest, &highest);
    ((vxm_erosion *)node->table)->largest_difference = (uint64_t)highest;
    node->meaning = 0;
    return vxm_add_operand(node, other, NULL, error);
}
