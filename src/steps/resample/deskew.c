#include "steps/fft/circle.h"
#include "steps/resample/warp.h"
#include "steps/units.h"

enum { ANGLE, STEP, FLIP, FRAME, SAMPLING };
enum { COVERSLIP, SHEET };

static const char *const frame_names[] = {"coverslip", "sheet", NULL};

static const vxm_parameter parameters[] = {
    [ANGLE] = {.name = "angle",
               .kind = VXM_NUMBER,
               .lowest = 1e-3,
               .highest = 90,
               .required = true,
               .bare = true,
               .help = "Between the light sheet and the stage's travel, in degrees."},
    [STEP] = {.name = "step",
              .kind = VXM_TEXT,
              .help = "The stage's travel for each frame: a length such as 0.3um, or a number of "
                      "pixels. Default: the spacing along z."},
    [FLIP] = {.name = "flip",
              .kind = VXM_FLAG,
              .default_text = "false",
              .help = "The stage went the other way."},
    [FRAME] = {.name = "frame",
               .kind = VXM_CHOICE,
               .choices = frame_names,
               .default_text = "coverslip",
               .help = "coverslip turns the volume so that z is the height above the glass. sheet "
                       "only shears it, and keeps the camera's frames."},
    VXM_SAMPLING_PARAMETERS,
};

static vxm_status parse_step(const char *text, vxm_lengths *step, vxm_error *error)
{
    VXM_TRY(vxm_parse_lengths("step", text, step, error));
    return step->count == 1 && vxm_usable_spacing(step->numbers[0]) > 0
               ? VXM_OK
               : VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                          "step must be one positive length, as in 0.3um, not '%s'; flip=true is "
                          "for the other way",
                          text);
}

static vxm_status check(const vxm_argument *values, vxm_error *error)
{
    return values[STEP].text ? parse_step(values[STEP].text, &(vxm_lengths){0}, error) : VXM_OK;
}

/* The stage's travel for each frame, in pixels along y. */
static vxm_status find_travel(const vxm_value *stack, const char *text, double *pixels,
                              vxm_error *error)
{
    const vxm_image *image = stack->image;
    vxm_lengths step = {.numbers = {image->spacing[VXM_Z]}};
    if (text)
        VXM_TRY(parse_step(text, &step, error));
    const double ratio = *step.unit ? vxm_length_ratio(step.unit, image->unit) : 1;
    *pixels =
        text && !*step.unit ? step.numbers[0] : step.numbers[0] * ratio / image->spacing[VXM_Y];
    if (!(vxm_usable_spacing(*pixels) > 0))
        return VXM_FAIL(
            error, VXM_ERROR_ARGUMENT,
            "the image has no voxel size along %s: set one with --spacing, or give step= in pixels",
            text                    ? "y in a unit of length"
            : image->spacing[VXM_Y] ? "z"
                                    : "y");
    if (text && !*step.unit && *pixels < 1 && vxm_length_ratio(image->unit, "um") > 0)
        return vxm_warn_of_step(stack, error, "step=%s is in pixels: for a length, write %sum",
                                text, text);
    return text ? VXM_OK : vxm_warn_if_implied(stack, VXM_Z, error);
}

static vxm_status build(vxm_value **image, const vxm_argument *values, vxm_error *error)
{
    const vxm_image *in = (*image)->image;
    if (in->letter[VXM_Z] != 'z' || !in->letter[VXM_Y])
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "it needs the axes z and y, but the image is %s: name them with --axes",
                        vxm_image_string(in).text);
    double k;
    VXM_TRY(find_travel(*image, values[STEP].text, &k, error));
    const vxm_direction sheet = vxm_direction_of(values[ANGLE].numbers[0] / 360);
    const double frames = (double)in->shape[VXM_Z], rows = (double)in->shape[VXM_Y];
    const bool turns = values[FRAME].choice == COVERSLIP;
    vxm_warping warping = vxm_warping_of(*image, &values[SAMPLING]);
    double(*matrix)[4] = warping.mapping.matrix;
    /* First from the input to the output. */
    matrix[1][0] = turns ? k : k * sheet.cos;
    matrix[1][1] = turns ? sheet.cos : 1;
    warping.shape[1] = vxm_round_length(rows * matrix[1][1] + frames * matrix[1][0]);
    if (turns) {
        warping.shape[0] = vxm_round_length(rows * sheet.sin);
        matrix[0][0] = 0;
        matrix[0][1] = -sheet.sin;
        matrix[0][3] = (double)(warping.shape[0] - 1);
    }
    VXM_TRY(vxm_invert_mapping(&warping.mapping, error));
    for (int column = 0; column < 4 && values[FLIP].choice; column++)
        matrix[0][column] = (column == 3 ? frames - 1 : 0) - matrix[0][column];
    warping.is_new_space = true;
    VXM_TRY(vxm_add_warp(image, &warping, error));
    double *spacing = (*image)->node->out.spacing;
    spacing[VXM_Y] = in->spacing[VXM_Y];
    spacing[VXM_Z] = in->spacing[VXM_Y] * (turns ? 1 : k * sheet.sin);
    return VXM_OK;
}

const vxm_step vxm_step_deskew = {
    .name = "deskew",
    .summary = "Straighten a stage-scanned light-sheet stack",
    .help = "With k the step in pixels and A the angle, the voxel at z, y goes to y' = y cos A + z "
            "k and z' = Nz' - 1 - y sin A, as in pyclesperanto's deskew_y, and the voxels become "
            "dy, dy, dx. With frame=sheet it goes to y' = y + z k cos A, and the frames lie step x "
            "sin A apart. No sheared copy is made on the way.",
    .example = "deskew 30 step=2",
    VXM_PARAMETERS(parameters),
    .check = check,
    .build = build,
    .keeps_scale = vxm_always,
};
