/* A division and a multiplication by a number for each frame, which is computed from the step's
 * own input. Both are 1 for a blank frame: one whose mean is 0, or that has no finite value. */
#include "steps/compose.h"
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
static vxm_status add_sums(vxm_value **image, const vxm_argument *values, double *pixels,
                           vxm_error *error)
{
    for (int p = Y; p <= X; p++)
        if (values[p].text)
            VXM_TRY(vxm_crop(image, parameters[p].name[0], &values[p], error));
    *pixels = (double)vxm_product(&(*image)->image->shape[VXM_Y], 2);
    const vxm_finite_mean mean = {.scale = *pixels, .axis = VXM_Y, .zero_is_none = true};
    return vxm_add_finite_mean(image, mean, "x", error);
}

/* Replaces the sums by `number` for a frame that is not blank, and 1 for one that is. The NaN of a
 * blank frame survives the arithmetic. `number` may be an image of one for each volume. */
static vxm_status unless_blank(vxm_value **sums, const vxm_argument *number, vxm_error *error)
{
    VXM_TRY(vxm_combine(sums, VXM_OP_MULTIPLY, &(vxm_argument){.count = 1}, error));
    VXM_TRY(vxm_combine(sums, VXM_OP_ADD, number, error));
    return vxm_fill_nan(sums, 1, error);
}

static vxm_status warn_of_blanks(vxm_node *node, vxm_error *error)
{
    const long long blanks = (long long)*(const double *)node->needs[0]->data;
    if (!blanks)
        return VXM_OK;
    return vxm_warn(
        node, error,
        "left %lld frame%s unchanged, whose rectangle has a mean of 0 or no finite value", blanks,
        blanks == 1 ? "" : "s");
}

static vxm_status add_blank_count(vxm_value *sums, vxm_error *error)
{
    static const vxm_operator warning = {.kind = VXM_HOST_FUNCTION, .compute = warn_of_blanks};
    VXM_TRY(unless_blank(&sums, &(vxm_argument){.count = 1}, error));
    VXM_TRY(vxm_project_over(&sums, VXM_SUM, "zctp", error));
    vxm_node *node;
    return vxm_add_host_function(&warning, &sums, 1, NULL, &node, error);
}

static vxm_status build(vxm_value **image, const vxm_argument *values, vxm_error *error)
{
    vxm_value *sums = *image;
    double pixels;
    VXM_TRY(add_sums(&sums, values, &pixels, error));
    vxm_argument wanted = {.count = 1, .numbers = {values[TO].numbers[0] * pixels}};
    if (!values[TO].count) {
        wanted = (vxm_argument){.text = "mean", .image = sums};
        VXM_TRY(vxm_add_finite_mean(&wanted.image, (vxm_finite_mean){.scale = 1, .axis = VXM_Z}, "",
                                    error));
    }
    vxm_value *divisors = sums, *factors = sums;
    VXM_TRY(vxm_fill_nan(&divisors, 1, error));
    VXM_TRY(unless_blank(&factors, &wanted, error));
    VXM_TRY(add_blank_count(sums, error));

    vxm_node *node;
    VXM_TRY(vxm_add_node(&vxm_per_voxel, image, &node, error));
    VXM_TRY(vxm_add_operand(node, divisors, NULL, error));
    VXM_TRY(vxm_add_operand(node, factors, NULL, error));
    node->out.type = vxm_computed_type(node->in.type);
    node->bits = 64;
    node->revision = 1;
    node->program[node->op_count++] = (vxm_op){.code = VXM_OP_DIVIDE, .operand = 0};
    node->program[node->op_count++] =
        (vxm_op){.code = VXM_OP_MULTIPLY, .operand = 1, .narrow = node->out.type == VXM_FLOAT32};
    return VXM_OK;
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
    .build = build,
};
