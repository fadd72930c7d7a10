/* A division by side inputs that other steps make of the step's own input. */
#include <stdlib.h>

#include "steps/step.h"

enum { Y, X, TO };

static const char *const to_names[] = {"mean", NULL};

static const vxm_parameter parameters[] = {
    [Y] = {.name = "y", .kind = VXM_SLICE, .help = "The rows of the rectangle. Default: all."},
    [X] = {.name = "x", .kind = VXM_SLICE, .help = "Its columns. Default: all."},
    [TO] = {.name = "to",
            .kind = VXM_NUMBER_OR_CHOICE,
            .choices = to_names,
            .default_text = "mean",
            .help = "What the rectangle's mean becomes. With mean, it is the mean of those means "
                    "over the volume."},
};

/* Sums rather than means, so that whole numbers that cancel give exactly 0. */
static vxm_status derive_sums(vxm_node *node, const vxm_value *values, vxm_side *sums,
                              double *pixels, vxm_error *error)
{
    vxm_binder *binder = node->binder;
    vxm_text crop = {0};
    vxm_text_add(&crop, "crop");
    for (int p = Y; p <= X; p++)
        if (values[p].text)
            vxm_text_add(&crop, " %s=%s", parameters[p].name, values[p].text);
    char *steps;
    VXM_TRY(vxm_text_finish(&crop, &steps, error));
    vxm_status status = binder->derive(binder, VXM_OWN_INPUT, false, false, sums, error);
    if (status == VXM_OK)
        status = binder->extend(binder, sums, steps, error);
    free(steps);
    VXM_TRY(status);
    *pixels = (double)vxm_product(&sums->image.shape[VXM_Y], 2);
    return vxm_derive_projection(node, sums, "sum", "yx", error);
}

static vxm_status bind(vxm_node *node, const vxm_value *values, vxm_strings *warnings,
                       vxm_error *error)
{
    vxm_side *sums = &node->sides[node->side_count++];
    double pixels;
    VXM_TRY(derive_sums(node, values, sums, &pixels, error));
    node->out.type = vxm_computed_type(node->in.type);
    node->bits = 64;
    vxm_op scale = {.code = VXM_OP_MULTIPLY,
                    .a = values[TO].numbers[0] * pixels,
                    .side = -1,
                    .narrow = node->out.type == VXM_FLOAT32};
    if (!values[TO].count) {
        vxm_side *overall = &node->sides[node->side_count++];
        VXM_TRY(node->binder->derive(node->binder, sums->input, false, false, overall, error));
        VXM_TRY(vxm_derive_projection(node, overall, "mean", (char[]){node->in.letter[VXM_Z], '\0'},
                                      error));
        scale.side = 1;
    }
    node->program[node->op_count++] = (vxm_op){.code = VXM_OP_DIVIDE, .side = 0};
    node->program[node->op_count++] = scale;
    return VXM_OK;
}

const vxm_step vxm_step_normalize = {
    .name = "normalize",
    .summary = "Even out the brightness of the frames",
    .help =
        "Divides each frame by its own mean over a rectangle, such as a patch of open beam, and "
        "multiplies it by `to`. "
        "A NaN in a rectangle spreads to its frame and, with to=mean, to its volume: put fill-nan "
        "first. A mean of 0 makes its frame infinite or NaN. A first pass reads the rectangles. "
        "The result is float32, or float64 for float64 "
        "data.",
    .example = "normalize y=0:100 x=0:20",
    VXM_PARAMETERS(parameters),
    .bind = bind,
    VXM_PER_VOXEL,
};
