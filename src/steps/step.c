#include "steps/step.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

const char *const vxm_border_names[] = {"reflect", "mirror", "nearest", "wrap", "constant", NULL};

vxm_status vxm_node_table(vxm_node *node, int64_t bytes, vxm_error *error)
{
    node->table = calloc(1, (size_t)bytes);
    node->table_bytes = bytes;
    return node->table ? VXM_OK : VXM_FAIL_MEMORY(error);
}

static void spread(const vxm_image *image, const vxm_argument *value, double neutral, double *zyx)
{
    for (int w = 0; w < 3; w++)
        zyx[w] = value->count == 3 && image->letter[VXM_Z + w] ? value->numbers[w] : neutral;
    int axes[2];
    vxm_image_frame_axes(image, axes);
    /* Without a z, two numbers are for y and x, whichever of them is left. */
    if (axes[0] < 0 && axes[1] == VXM_Y) {
        axes[0] = VXM_Y;
        axes[1] = -1;
    }
    for (int i = 0; i < 2 && value->count < 3; i++)
        if (axes[i] >= 0)
            zyx[axes[i] - VXM_Z] = value->numbers[i ? value->count - 1 : 0];
}

vxm_status vxm_spread_zyx(const vxm_node *node, const vxm_argument *value, double neutral,
                          double *zyx, vxm_error *error)
{
    spread(&node->in, value, neutral, zyx);
    int axis;
    if (value->count == 3 && value->numbers[0] != neutral &&
        vxm_image_axis(&node->in, 'z', &axis, error) != VXM_OK)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT, "%s: give one or two numbers, not %s",
                        error ? error->message : "", value->text);
    return VXM_OK;
}

int64_t vxm_indices_bytes(const vxm_node *node, const int64_t *out)
{
    int64_t positions[3];
    for (int w = 0; w < 3; w++)
        positions[w] = out[VXM_Z + w] + node->footprint[VXM_Z + w].width - 1;
    return vxm_place_indices(positions).bytes;
}

vxm_status vxm_derive_projection(const vxm_node *node, vxm_operand *side, const char *op,
                                 const char *letters, vxm_error *error)
{
    VXM_TRY(node->binder->extend(node->binder, side, "convert float64", error));
    for (; *letters; letters++) {
        char step[32];
        snprintf(step, sizeof step, "project %s axis=%c", op, *letters);
        if (memchr(side->image.letter, *letters, VXM_AXES))
            VXM_TRY(node->binder->extend(node->binder, side, step, error));
    }
    return VXM_OK;
}

bool vxm_drop_z(vxm_argument *value, const vxm_image *data, double neutral)
{
    double zyx[3];
    spread(data, value, neutral, zyx);
    value->count = 3;
    for (int w = 0; w < 3; w++)
        value->numbers[w] = w ? zyx[w] : neutral;
    return zyx[0] == neutral;
}

static bool lines_up(const vxm_image *operand, const vxm_image *image)
{
    for (int a = 0; a < VXM_AXES; a++)
        if (operand->shape[a] != image->shape[a] && (a >= VXM_Y || operand->shape[a] != 1))
            return false;
    return true;
}

/* Puts each of the operand's axes where the image has the axis of the same name. */
static vxm_image align_by_name(const vxm_image_info *info, const vxm_image *image)
{
    vxm_image operand = vxm_image_from_info(info);
    if (operand.letter[VXM_Z] == 't' && image->letter[VXM_T]) {
        for (int a = 0; a < operand.ndim; a++)
            if (operand.order[a] == VXM_Z)
                operand.order[a] = VXM_T;
        operand.shape[VXM_T] = operand.shape[VXM_Z];
        operand.shape[VXM_Z] = 1;
    }
    return operand;
}

bool vxm_align_operand(const vxm_image_info *info, const vxm_image *image, vxm_image *operand)
{
    *operand = align_by_name(info, image);
    if (lines_up(operand, image))
        return true;
    /* Files of one shape may still name their axes differently. */
    const vxm_image_info ours = vxm_image_to_info(image);
    *operand = *image;
    operand->type = info->type;
    return info->ndim == ours.ndim &&
           memcmp(info->shape, ours.shape, (size_t)ours.ndim * sizeof ours.shape[0]) == 0;
}

vxm_launch vxm_call_launch(const vxm_call *call, const vxm_gpu_module *module, const char *kernel,
                           const void *arguments, size_t argument_bytes)
{
    return (vxm_launch){.module = module,
                        .kernel = kernel,
                        .buffers = {call->in.memory, call->out[0].memory, call->table,
                                    call->scratch, call->operand[0].memory,
                                    call->operand[1].memory},
                        .arguments = arguments,
                        .argument_bytes = argument_bytes};
}
