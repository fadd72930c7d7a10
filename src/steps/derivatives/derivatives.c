/* dog, gradient and laplacian, which are built of Gaussians. */
#include "steps/compose.h"
#include "steps/gaussian/gaussian.h"

#define USUAL_RATIO 1.6

// clang-format off
#define SIGMA_PARAMETER .name = "sigma", .kind = VXM_SIGMAS, .length = VXM_EXACT_LENGTH, .highest = 10000, .bare = true
// clang-format on
#define DERIVED_AXES                                                                              \
    "As in gaussian. An axis of sigma 0 is left out, unless all are. Below 0.5 it takes central " \
    "differences."

enum { SIGMA, SECOND, BORDER };

/* ---- dog ---- */

static const vxm_parameter dog_parameters[] = {
    [SIGMA] = {SIGMA_PARAMETER, .required = true,
               .help = "Of the blur that is kept, as in gaussian."},
    [SECOND] = {.name = "high",
                .kind = VXM_SIGMAS,
                .length = VXM_EXACT_LENGTH,
                .highest = 16000,
                .help = "Of the blur that is subtracted. Default: 1.6 times sigma."},
    [BORDER] = VXM_BORDER_PARAMETER,
};

static vxm_status build_dog(vxm_value **image, const vxm_argument *values, vxm_error *error)
{
    vxm_argument high = values[values[SECOND].text ? SECOND : SIGMA];
    for (int i = 0; i < high.count && !values[SECOND].text; i++)
        high.numbers[i] *= USUAL_RATIO;
    vxm_value *wide = *image;
    VXM_TRY(vxm_gaussian(&wide, &high, values[BORDER].choice, error));
    VXM_TRY(vxm_gaussian(image, &values[SIGMA], values[BORDER].choice, error));
    return vxm_combine_with_image(image, VXM_OP_SUBTRACT, wide, error);
}

const vxm_step vxm_step_dog = {
    .name = "dog",
    .summary = "Keep the details between two sizes, by a difference of Gaussians",
    .help = "gaussian(sigma) - gaussian(high), as skimage.filters.difference_of_gaussians.",
    .example = "dog 2 high=6",
    VXM_PARAMETERS(dog_parameters),
    .build = build_dog,
};

/* ---- Derivatives ---- */

/* Gives the sigmas along z, y and x, and for each whether a derivative is taken along it. */
static vxm_status choose_axes(const vxm_value *image, const vxm_argument *sigma, double *sigmas,
                              bool *is_chosen, vxm_error *error)
{
    double named[3];
    VXM_TRY(vxm_spread_zyx(&(vxm_node){.in = *image->image}, sigma, 0, sigmas, error));
    vxm_spread_numbers(image->image, &(vxm_argument){.count = sigma->count, .numbers = {1, 1, 1}},
                       0, named);
    for (int w = 0; w < 3; w++)
        is_chosen[w] = sigmas[0] + sigmas[1] + sigmas[2] > 0 ? sigmas[w] > 0 : named[w] > 0;
    is_chosen[2] |= !is_chosen[0] && !is_chosen[1];
    return VXM_OK;
}

static vxm_status derive(vxm_value **image, const double *sigmas, int along, int order, int border,
                         vxm_error *error)
{
    vxm_taps taps[3];
    for (int w = 0; w < 3; w++)
        taps[w] = vxm_taps_of_sigma(sigmas[w], w == along ? order : 0, VXM_USUAL_TRUNCATE);
    return vxm_add_separable(image, taps, border, vxm_computed_type((*image)->image->type), error);
}

static const vxm_parameter gradient_parameters[] = {
    [SIGMA] = {SIGMA_PARAMETER, .default_text = "0", .help = DERIVED_AXES},
    [SECOND] = {.name = "axis",
                .kind = VXM_AXIS,
                .help = "Give the derivative along z, y or x, with its sign."},
    [BORDER] = VXM_BORDER_PARAMETER,
};

static vxm_status build_gradient(vxm_value **image, const vxm_argument *values, vxm_error *error)
{
    double sigmas[3];
    bool is_chosen[3];
    VXM_TRY(choose_axes(*image, &values[SIGMA], sigmas, is_chosen, error));
    if (values[SECOND].text) {
        int axis;
        VXM_TRY(vxm_image_axis((*image)->image, (char)values[SECOND].choice, &axis, error));
        if (axis < VXM_Z)
            return VXM_FAIL(error, VXM_ERROR_ARGUMENT, "axis must be z, y or x, not %s",
                            values[SECOND].text);
        return derive(image, sigmas, axis - VXM_Z, 1, values[BORDER].choice, error);
    }
    vxm_value *sum = NULL;
    for (int w = 0; w < 3; w++) {
        vxm_value *term = *image;
        if (!is_chosen[w])
            continue;
        VXM_TRY(derive(&term, sigmas, w, 1, values[BORDER].choice, error));
        VXM_TRY(vxm_combine_with_image(&term, VXM_OP_MULTIPLY, term, error));
        if (sum)
            VXM_TRY(vxm_combine_with_image(&term, VXM_OP_ADD, sum, error));
        sum = term;
    }
    *image = sum;
    return vxm_evaluate(image, "sqrt(a)", error);
}

const vxm_step vxm_step_gradient = {
    .name = "gradient",
    .summary = "Find edges, as the size of the gradient",
    .help =
        "As scipy.ndimage.gaussian_gradient_magnitude, per voxel. So plain gradient works on each "
        "frame, and gradient 0,0,0 along z too.",
    .example = "gradient 1",
    VXM_PARAMETERS(gradient_parameters),
    .build = build_gradient,
};

static const vxm_parameter laplacian_parameters[] = {
    [SIGMA] = {SIGMA_PARAMETER, .required = true, .help = DERIVED_AXES},
    [SECOND] =
        {.name = "normalize",
         .kind = VXM_FLAG,
         .default_text = "false",
         .help = "Multiply each term by -sigma^2, so that bright blobs are positive and those of "
                 "different sizes compare."},
    [BORDER] = VXM_BORDER_PARAMETER,
};

static vxm_status build_laplacian(vxm_value **image, const vxm_argument *values, vxm_error *error)
{
    double sigmas[3];
    bool is_chosen[3];
    VXM_TRY(choose_axes(*image, &values[SIGMA], sigmas, is_chosen, error));
    vxm_value *sum = NULL;
    for (int w = 0; w < 3; w++) {
        vxm_value *term = *image;
        if (!is_chosen[w])
            continue;
        VXM_TRY(derive(&term, sigmas, w, 2, values[BORDER].choice, error));
        if (values[SECOND].choice)
            VXM_TRY(vxm_combine_with_number(&term, VXM_OP_MULTIPLY, -sigmas[w] * sigmas[w], error));
        if (sum)
            VXM_TRY(vxm_combine_with_image(&term, VXM_OP_ADD, sum, error));
        sum = term;
    }
    *image = sum;
    return VXM_OK;
}

const vxm_step vxm_step_laplacian = {
    .name = "laplacian",
    .summary = "Find blobs, by the Laplacian of a Gaussian",
    .help = "As scipy.ndimage.gaussian_laplace, per voxel squared, except that each second "
            "derivative's "
            "weights sum to 0, so that an offset in the data does not show.",
    .example = "laplacian 2 normalize=true",
    VXM_PARAMETERS(laplacian_parameters),
    .build = build_laplacian,
};
