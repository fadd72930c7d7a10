/* A division and a multiplication by a number for each frame, which other steps make of the step's
 * own input. Both are 1 for a blank frame: one whose mean is 0, or that has no finite value. */
#include <stdlib.h>

#include "steps/normalize/finite_mean.h"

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

/* Each frame's mean times `pixels`, or NaN if it is blank. Unless a pixel is not finite, that is
 * just the sum, so that whole numbers that cancel give exactly 0. */
static vxm_status derive_sums(vxm_node *node, const vxm_argument *values, vxm_operand *sums,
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
    const vxm_finite_mean mean = {.scale = *pixels, .axis = VXM_Y, .zero_is_none = true};
    return vxm_derive_finite_mean(node, sums, mean, true, error);
}

/* Starts `made` as the sums, and takes it through these steps. */
static vxm_status derive_from(const vxm_node *node, const vxm_operand *sums, const char *steps,
                              vxm_operand *made, vxm_error *error)
{
    VXM_TRY(node->binder->derive(node->binder, sums->input, false, false, made, error));
    return node->binder->extend(node->binder, made, steps, error);
}

/* What each frame's sum is to become. A blank frame's NaN survives the arithmetic, and becomes 1.
 */
static vxm_status derive_targets(const vxm_node *node, const vxm_argument *to,
                                 const vxm_operand *sums, double pixels, vxm_operand *targets,
                                 vxm_error *error)
{
    extern const vxm_step vxm_step_add;
    vxm_argument target = {.count = 1, .numbers = {to->numbers[0] * pixels}};
    vxm_image_info volumes;
    if (!to->count) {
        vxm_operand means = {.input = 0};
        VXM_TRY(derive_from(node, sums, "", &means, error));
        VXM_TRY(vxm_derive_finite_mean(node, &means, (vxm_finite_mean){.scale = 1, .axis = VXM_Z},
                                       false, error));
        volumes = vxm_image_to_info(&means.image);
        target = (vxm_argument){.text = "mean", .image = &volumes, .input = means.input};
    }
    VXM_TRY(derive_from(node, sums, "multiply 0", targets, error));
    VXM_TRY(node->binder->extend_by(node->binder, targets, &vxm_step_add, &target, error));
    return node->binder->extend(node->binder, targets, "fill-nan 1", error);
}

static vxm_status bind(vxm_node *node, const vxm_argument *values, vxm_strings *warnings,
                       vxm_error *error)
{
    vxm_operand sums = {.input = 0}, *blanks = &node->figures[node->figure_count++];
    double pixels;
    VXM_TRY(derive_sums(node, values, &sums, &pixels, error));
    node->operand_count = 2;
    VXM_TRY(derive_from(node, &sums, "fill-nan 1", &node->operands[0], error));
    VXM_TRY(derive_targets(node, &values[TO], &sums, pixels, &node->operands[1], error));
    VXM_TRY(derive_from(node, &sums, "multiply 0 ! fill-nan 1", blanks, error));
    VXM_TRY(vxm_derive_projection(node, blanks, "sum", "zctp", error));
    node->out.type = vxm_computed_type(node->in.type);
    node->bits = 64;
    node->revision = 1;
    node->program[node->op_count++] = (vxm_op){.code = VXM_OP_DIVIDE, .operand = 0};
    node->program[node->op_count++] =
        (vxm_op){.code = VXM_OP_MULTIPLY, .operand = 1, .narrow = node->out.type == VXM_FLOAT32};
    return VXM_OK;
}

static vxm_status warn_of_blanks(vxm_node *node, double *const *figures, vxm_findings *findings,
                                 vxm_error *error)
{
    const long long blanks = (long long)*figures[0];
    if (!blanks)
        return VXM_OK;
    return vxm_strings_add(
        findings->warnings, error,
        "normalize: left %lld frame%s unchanged, whose rectangle has a mean of 0 "
        "or no finite value",
        blanks, blanks == 1 ? "" : "s");
}

const vxm_step vxm_step_normalize = {
    .name = "normalize",
    .summary = "Even out the brightness of the frames",
    .help =
        "Divides each frame by its own mean over a rectangle, such as a patch of open beam, and "
        "multiplies it by `to`. "
        "Means are of the finite values. A frame whose mean is 0, or that has none, is left as it "
        "is and out of to=mean, with a warning. A first pass reads the rectangles. "
        "The result is float32, or float64 for float64 "
        "data.",
    .example = "normalize y=0:100 x=0:20",
    VXM_PARAMETERS(parameters),
    .bind = bind,
    .settle = warn_of_blanks,
    VXM_PER_VOXEL,
};
