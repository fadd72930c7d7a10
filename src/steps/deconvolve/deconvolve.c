/* Richardson-Lucy, as a few nodes for each iteration. Where a volume fits, the planner makes them
 * one pass; otherwise it stores the estimate between them, so no tile has a seam. */
#include "steps/compose.h"
#include "steps/deconvolve/convolution.h"
#include "steps/deconvolve/psf.h"

enum { PSF, SIGMA, ITERATIONS, BACKGROUND, PSF_BACKGROUND, BORDER, ACCELERATE };
enum { MOST_ITERATIONS = 500, MOST_ACCELERATED_ITERATIONS = 150 };

static const vxm_parameter parameters[] = {
    [PSF] = {.name = "psf",
             .kind = VXM_OPERAND,
             .bare = true,
             .help = "The point spread function, on the image's voxel size, with its centre at "
                     "index n div 2. With a c axis, each channel has its own."},
    [SIGMA] = {.name = "sigma",
               .kind = VXM_SIGMAS,
               .length = VXM_EXACT_LENGTH,
               .highest = 1e9,
               .help = "Instead, a Gaussian: one number for y and x, or y,x, or z,y,x. With a "
                       "unit, as in 0.2um, one number is for z too."},
    [ITERATIONS] = {.name = "iterations",
                    .kind = VXM_INTEGER,
                    .lowest = 1,
                    .highest = MOST_ITERATIONS,
                    .default_text = "10",
                    .help = "More give a sharper and a noisier result."},
    [BACKGROUND] = {.name = "background",
                    .kind = VXM_NUMBER,
                    .lowest = -1e24,
                    .highest = 1e24,
                    .default_text = "0",
                    .help = "The camera's offset. It is subtracted, and not added back."},
    [PSF_BACKGROUND] = {.name = "psf-background",
                        .kind = VXM_NUMBER,
                        .lowest = -1e24,
                        .highest = 1e24,
                        .default_text = "0",
                        .help = "The same for the PSF."},
    [BORDER] = VXM_BORDER_PARAMETER,
    [ACCELERATE] = {.name = "accelerate",
                    .kind = VXM_FLAG,
                    .default_text = "false",
                    .help = "Extrapolate between iterations, after Biggs and Andrews (1997): 15 "
                            "then do about as much as 30, and 30 as 100."},
};

static vxm_status check(const vxm_argument *values, vxm_error *error)
{
    if (!values[PSF].text == !values[SIGMA].text)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT, "give either a PSF or sigma=");
    if (values[SIGMA].text && values[PSF_BACKGROUND].numbers[0])
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "psf-background is for a measured PSF: leave it out");
    if (values[ACCELERATE].choice && values[ITERATIONS].numbers[0] > MOST_ACCELERATED_ITERATIONS)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT, "with accelerate, iterations must be at most %d",
                        MOST_ACCELERATED_ITERATIONS);
    return VXM_OK;
}

typedef struct restoration {
    const vxm_argument *values;
    vxm_value *data, *psf; /* the PSF is NULL for a Gaussian */
} restoration;

static vxm_status combine(vxm_value **image, int code, vxm_value *other, vxm_error *error)
{
    return vxm_add_program(image, VXM_FLOAT32, other, &(vxm_op){.code = code}, 1, error);
}

static vxm_status clamp(vxm_value **image, double lowest, double highest, vxm_error *error)
{
    return vxm_add_program(
        image, VXM_FLOAT32, NULL,
        &(vxm_op){.code = VXM_OP_CLAMP, .a = lowest, .b = highest, .operand = -1}, 1, error);
}

/* Replaces an estimate by the data over its convolution. */
static vxm_status divide(const restoration *self, vxm_value **image, vxm_error *error)
{
    const int border = self->values[BORDER].choice;
    if (self->psf)
        return vxm_add_convolution(image, self->data, self->psf, border, true, error);
    VXM_TRY(vxm_gaussian(image, &self->values[SIGMA], border, error));
    VXM_TRY(clamp(image, VXM_LEAST_BLUR, INFINITY, error));
    vxm_value *blur = *image;
    *image = self->data;
    return combine(image, VXM_OP_DIVIDE, blur, error);
}

/* `is_flat` says that the estimate is 1 everywhere. So is its convolution, unless zeros lie
 * outside. */
static vxm_status improve(const restoration *self, vxm_value **estimate, bool is_flat,
                          vxm_error *error)
{
    const int border = self->values[BORDER].choice;
    vxm_value *before = *estimate;
    if (is_flat && border != VXM_CONSTANT)
        *estimate = self->data;
    else
        VXM_TRY(divide(self, estimate, error));
    if (self->psf)
        return vxm_add_convolution(estimate, before, self->psf, border, false, error);
    VXM_TRY(vxm_gaussian(estimate, &self->values[SIGMA], border, error));
    return combine(estimate, VXM_OP_MULTIPLY, before, error);
}

/* Over each volume, in an order that no tile changes. */
static vxm_status sum_products(vxm_value *one, vxm_value *other, vxm_value **sum, vxm_error *error)
{
    *sum = one;
    VXM_TRY(vxm_add_program(sum, VXM_FLOAT64, other, &(vxm_op){.code = VXM_OP_MULTIPLY}, 1, error));
    return vxm_project_over(sum, VXM_SUM, "zyx", error);
}

/* Goes on from the estimate in the direction of its last step, as far as the last two corrections
 * agree. */
static vxm_status extrapolate(vxm_value **guess, vxm_value *before, vxm_value *const *corrections,
                              vxm_error *error)
{
    vxm_value *estimate = *guess, *share, *norm;
    VXM_TRY(sum_products(corrections[1], corrections[0], &share, error));
    VXM_TRY(sum_products(corrections[0], corrections[0], &norm, error));
    VXM_TRY(vxm_add_program(&share, VXM_FLOAT64, norm,
                            (vxm_op[]){{.code = VXM_OP_DIVIDE},
                                       {.code = VXM_OP_FILL, .operand = -1},
                                       {.code = VXM_OP_CLAMP, .b = 1, .operand = -1}},
                            3, error));
    VXM_TRY(vxm_convert(&share, VXM_FLOAT32, error));
    VXM_TRY(combine(guess, VXM_OP_SUBTRACT, before, error));
    VXM_TRY(combine(guess, VXM_OP_MULTIPLY, share, error));
    VXM_TRY(vxm_add_program(
        guess, VXM_FLOAT32, estimate,
        (vxm_op[]){{.code = VXM_OP_ADD}, {.code = VXM_OP_CLAMP, .b = INFINITY, .operand = -1}}, 2,
        error));
    (*guess)->node->is_stored = true;
    return VXM_OK;
}

static vxm_status accelerate(const restoration *self, vxm_value **estimate, int iterations,
                             vxm_error *error)
{
    vxm_value *before = NULL, *corrections[2] = {NULL, NULL};
    for (int i = 0;; i++) {
        vxm_value *guess = *estimate;
        if (corrections[0])
            VXM_TRY(extrapolate(&guess, before, corrections, error));
        before = *estimate;
        *estimate = guess;
        VXM_TRY(improve(self, estimate, i == 0, error));
        if (i + 1 == iterations)
            return VXM_OK;
        (*estimate)->node->is_stored = true;
        corrections[0] = corrections[1];
        corrections[1] = *estimate;
        VXM_TRY(combine(&corrections[1], VXM_OP_SUBTRACT, guess, error));
    }
}

static vxm_status build(vxm_value **image, const vxm_argument *values, vxm_error *error)
{
    const int iterations = (int)values[ITERATIONS].numbers[0];
    restoration self = {values, *image, NULL};
    if (values[PSF].text)
        VXM_TRY(vxm_prepare_psf(*image, &values[PSF], values[PSF_BACKGROUND].numbers[0], &self.psf,
                                error));
    VXM_TRY(vxm_add_data(&self.data, values[BACKGROUND].numbers[0], error));
    *image = self.data;
    VXM_TRY(clamp(image, 1, 1, error));
    if (values[ACCELERATE].choice)
        return accelerate(&self, image, iterations, error);
    for (int i = 0; i < iterations; i++)
        VXM_TRY(improve(&self, image, i == 0, error));
    return VXM_OK;
}

const vxm_step vxm_step_deconvolve = {
    .name = "deconvolve",
    .summary = "Undo a known blur, by Richardson-Lucy",
    .help = "With d = max(image - background, 0) and u = 1 at first, each iteration multiplies u "
            "by the correlation of d / convolution(u) with the PSF. That is first clamped at 0 and "
            "divided by its sum. The result is float32, is neither clipped nor rescaled, and has "
            "no seams at any size. With border=constant it is skimage.restoration.richardson_lucy. "
            "A NaN is refused.",
    .example = "deconvolve sigma=1.5 iterations=5",
    VXM_PARAMETERS(parameters),
    .check = check,
    .build = build,
};
