#include "steps/masks/masks.h"

#include <float.h>

#include "steps/axes.h"
#include "steps/compose.h"
#include "steps/volumes.h"

#define VXM_BITS 32
#include "kernel/items.h"

VXM_GPU_MODULES(masks);

enum { TASK_VOXELS = 1 << 16 };

const char vxm_faulty_labels[] =
    "labels must be whole numbers from 0 to 4294967295, but the image has others: if they come "
    "from resampling, choose interpolation=nearest there, or bin with op=nearest";

static vxm_call with_long_rows(const vxm_call *call)
{
    vxm_call merged = *call;
    vxm_merge_axes(
        (vxm_view *[]){&merged.out[0], &merged.in, &merged.operand[0], &merged.operand[1]},
        2 + call->node->operand_count);
    return merged;
}

static vxm_status launch(const vxm_call *call, const char *kernel, int bits,
                         vxm_comparison comparison, vxm_error *error)
{
    vxm_view out = call->out[0];
    vxm_compare_arguments arguments = {
        .in = call->in.layout,
        .out = out.layout,
        .operand = {call->operand[0].layout, call->operand[1].layout},
        .comparison = comparison,
        .flag = call->table_offset,
        .width = (int32_t)out.count[VXM_X],
        .in_type = call->in.type,
        .operand_type = {call->operand[0].type, call->operand[1].type}};
    vxm_launch made =
        vxm_call_launch(call, VXM_GPU_MODULE(masks, bits), kernel, &arguments, sizeof arguments);
    made.buffers[VXM_SCRATCH_BUFFER] = call->table;
    made.buffers[VXM_TABLE_BUFFER] = NULL;
    out.count[VXM_X] = vxm_ceil_div(arguments.width, VXM_WARP * VXM_BATCH);
    return vxm_launch_over(&call->site, &made, out.count, VXM_WARP, arguments.count, error);
}

/* ---- Comparisons ---- */

/* No float32 lies between the number and this, so each is above both or neither. */
static double rounded_down(double number)
{
    if (number > FLT_MAX || number < -FLT_MAX)
        return number > 0 && isfinite(number) ? FLT_MAX : number > 0 ? INFINITY : -INFINITY;
    const float near = (float)number;
    return near > number ? nextafterf(near, -INFINITY) : near;
}

static vxm_status compare(const vxm_call *call, vxm_comparison comparison, vxm_error *error)
{
    const int bits = call->node->bits;
    if (bits == 32) {
        comparison.floor = rounded_down(comparison.floor);
        if (!comparison.has_image)
            comparison.number = rounded_down(comparison.number);
    }
    const vxm_call merged = with_long_rows(call);
    return call->site.device->runs_on_host
               ? VXM_SIMD_PICK(vxm_compare, call->site.isa, bits)(&merged, &comparison, error)
               : launch(&merged, "compare", bits, comparison, error);
}

vxm_status vxm_compare_with(const vxm_call *call, int relation, double number, vxm_error *error)
{
    return compare(call, (vxm_comparison){number, NAN, .relation = relation}, error);
}

static vxm_status run_comparison(const vxm_call *call, vxm_error *error)
{
    return compare(call, *(const vxm_comparison *)call->node->table, error);
}

vxm_status vxm_add_comparison(vxm_value **image, vxm_comparison comparison, const vxm_beside *other,
                              const vxm_beside *mask, vxm_error *error)
{
    static const vxm_operator comparing = {.run = {run_comparison, run_comparison}};
    vxm_node *node;
    VXM_TRY(vxm_add_node(&comparing, image, &node, error));
    comparison.has_image = other && other->value;
    comparison.has_mask = mask && mask->value;
    bool is_narrow = vxm_fits_float32(node->in.type);
    if (comparison.has_image) {
        VXM_TRY(vxm_add_operand(node, other->value, &other->laid_out, error));
        is_narrow &= vxm_fits_float32(other->value->image->type);
    }
    if (comparison.has_mask) {
        VXM_TRY(vxm_add_operand(node, mask->value, &mask->laid_out, error));
        is_narrow &= mask->value->image->type != VXM_FLOAT64;
    }
    VXM_TRY(vxm_node_table(node, sizeof comparison, error));
    *(vxm_comparison *)node->table = comparison;
    node->table_bytes = 0;
    node->bits = is_narrow ? 32 : 64;
    node->out.type = VXM_UINT8;
    node->meaning = VXM_IS_MASK;
    return VXM_OK;
}

double vxm_as_typed(const vxm_value *image, double number)
{
    return image->image->type == VXM_FLOAT32 && fabs(number) <= FLT_MAX ? (float)number : number;
}

vxm_status vxm_mask_out(vxm_value **image, const vxm_beside *mask, vxm_value **taken,
                        vxm_error *error)
{
    vxm_value *ones = *image;
    VXM_TRY(vxm_add_comparison(&ones, (vxm_comparison){0, NAN, .relation = VXM_ANYTHING}, NULL,
                               mask, error));
    if (taken)
        *taken = ones;
    VXM_TRY(vxm_combine_with_image(&ones, VXM_OP_DIVIDE, ones, error));
    if (!vxm_fits_float32((*image)->image->type))
        VXM_TRY(vxm_convert(image, VXM_FLOAT64, error));
    return vxm_combine_with_image(image, VXM_OP_MULTIPLY, ones, error);
}

vxm_status vxm_as_mask(vxm_value **image, vxm_error *error)
{
    if ((*image)->image->type == VXM_UINT8)
        return VXM_OK;
    return vxm_add_comparison(image, (vxm_comparison){0, NAN, .relation = VXM_UNEQUAL}, NULL, NULL,
                              error);
}

vxm_status vxm_take_beside(const vxm_value *data, const char *parameter,
                           const vxm_argument *argument, vxm_beside *beside, vxm_error *error)
{
    beside->value = argument->image;
    if (argument->text && !argument->image)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "%s must be an image, not the number %s: write ./%s for a file", parameter,
                        argument->text, argument->text);
    if (!argument->image)
        return VXM_OK;
    if (vxm_align_operand(argument->image, data, &beside->laid_out))
        return vxm_check_same_place(argument->image, argument->text, data, error);
    return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                    "%s %s lies on another grid: it is %s, but the image is %s: crop or bin both "
                    "alike",
                    parameter, argument->text, vxm_image_string(argument->image->image).text,
                    vxm_image_string(data->image).text);
}

/* ---- Labels of other types ---- */

static void convert_labels(const void *user, int64_t first, int64_t end, int thread)
{
    const vxm_call *call = user;
    const int64_t item = vxm_item_bytes(call->in.type);
    bool is_faulty = false;
    for (int64_t at = first, count; at < end; at += count) {
        int64_t index[VXM_AXES];
        vxm_unflatten(at, call->in.count, index);
        count = vxm_min(end - at, call->in.count[VXM_X] - index[VXM_X]);
        const char *from = vxm_view_at(&call->in, index);
        uint32_t *to = (uint32_t *)vxm_view_at(&call->out[0], index);
        for (int64_t i = 0; i < count; i++)
            to[i] = label_at(from + i * item, call->in.type, &is_faulty);
    }
    if (is_faulty)
        STORE_LATEST(int32_t, call->node->table, 1);
}

static vxm_status run_conversion(const vxm_call *call, vxm_error *error)
{
    const vxm_call merged = with_long_rows(call);
    return call->site.device->runs_on_host
               ? vxm_for_ranges(&call->site, vxm_view_voxels(&call->in), TASK_VOXELS,
                                convert_labels, &merged, error)
               : launch(&merged, "convert_labels", 32, (vxm_comparison){0}, error);
}

/* The step that has interpolated a value that is blended. */
static const char *blender_of(const vxm_value *value)
{
    const vxm_node *node = value->node;
    if (node->input && vxm_meaning_of(node->input) & VXM_IS_BLENDED)
        return blender_of(node->input);
    for (int n = 0; n < node->operand_count; n++)
        if (vxm_meaning_of(node->operands[n].value) & VXM_IS_BLENDED)
            return blender_of(node->operands[n].value);
    return node->step;
}

vxm_status vxm_as_labels(vxm_value **image, vxm_error *error)
{
    static const vxm_operator converting = {.run = {run_conversion, run_conversion}};
    /* Half way between two labels may lie a third, so whole values prove nothing here. */
    if (vxm_meaning_of(*image) & VXM_IS_BLENDED)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "%s has blended the labels with each other: give it interpolation=nearest, "
                        "or make labels after it with threshold and label",
                        blender_of(*image));
    if ((*image)->image->type == VXM_UINT32)
        return VXM_OK;
    vxm_node *node;
    VXM_TRY(vxm_add_node(&converting, image, &node, error));
    node->out.type = VXM_UINT32;
    node->meaning = vxm_meaning_of(node->input) | VXM_IS_LABELS;
    node->refusal = vxm_faulty_labels;
    return vxm_node_table(node, sizeof(int32_t), error);
}
