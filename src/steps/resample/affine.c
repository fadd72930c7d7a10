#include <string.h>

#include "steps/columns.h"
#include "steps/resample/warp.h"

enum { MATRIX, SHAPE, INVERSE, SAMPLING };

static const vxm_parameter parameters[] = {
    [MATRIX] = {.name = "matrix",
                .kind = VXM_OPERAND,
                .is_column = true,
                .is_table = true,
                .required = true,
                .bare = true,
                .help = "From the output's indices to the input's, row by row, each row ending in "
                        "its offset: 6 numbers for y and x, or 12 for z, y and x. A table or an "
                        "array may also have the last row 0, ..., 0, 1, or lack the offsets."},
    [SHAPE] = {.name = "shape",
               .kind = VXM_SIZES,
               .lowest = 1,
               .highest = 1e9,
               .help = "Of the result: y,x or z,y,x. Default: the input's."},
    [INVERSE] = {.name = "inverse",
                 .kind = VXM_FLAG,
                 .default_text = "false",
                 .help = "The matrix goes from the input to the output instead."},
    VXM_SAMPLING_PARAMETERS,
};

typedef struct given_matrix {
    const double *numbers;
    int64_t rows, columns;
} given_matrix;

static vxm_status find_numbers(const vxm_argument *value, given_matrix *given, vxm_error *error)
{
    if (value->image && !value->column)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "matrix %s has named columns: give a table of numbers alone", value->text);
    const vxm_image_info info = value->image ? vxm_info_of(value->image)
                                             : (vxm_image_info){.ndim = 1, .shape = {value->count}};
    const int64_t count = vxm_product(info.shape, info.ndim);
    given->numbers = value->image ? value->column : value->numbers;
    given->rows = info.ndim == 2 && info.shape[0] > 1 && info.shape[1] > 1 ? info.shape[0]
                  : count == 6                                             ? 2
                  : count == 12                                            ? 3
                                                                           : 1;
    given->columns = count / given->rows;
    for (int64_t i = 0; i < count; i++)
        if (!isfinite(given->numbers[i]))
            return VXM_FAIL(error, VXM_ERROR_ARGUMENT, "matrix %s has a number that is not finite",
                            value->text);
    return VXM_OK;
}

/* Lists the axes, as places among z, y and x, that the matrix is for. As in SciPy, one of 3 x 3 is
 * for a frame, with its last row, only if the image is no volume. */
static vxm_status find_axes(const vxm_image *image, const char *text, const given_matrix *given,
                            int *axes, int *count, vxm_error *error)
{
    const bool is_square = given->rows == given->columns;
    const bool is_volume =
        image->letter[VXM_Z] == 'z' && image->letter[VXM_Y] && image->letter[VXM_X];
    *count = (int)vxm_min(given->rows, 5) - (is_square && given->rows > 2 + is_volume);
    if (*count < 2 || *count > 3 || (!is_square && given->columns != *count + 1))
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "matrix %s has %lld numbers: give 2 rows of 3 for y and x, or 3 rows of 4 "
                        "for z, y and x",
                        text, (long long)(given->rows * given->columns));
    for (int64_t c = 0; *count < given->rows && c < given->columns; c++)
        if (fabs(given->numbers[*count * given->columns + c] - (c == *count)) > 1e-9)
            return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                            "the last row of matrix %s must be zeros and a 1: is it transposed?",
                            text);
    vxm_image_frame_axes(image, axes);
    if (*count == 3)
        memcpy(axes, (int[]){VXM_Z, VXM_Y, VXM_X}, 3 * sizeof *axes);
    for (int i = 0; i < *count; i++) {
        if (axes[i] < 0 || !image->letter[axes[i]])
            return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                            "the matrix is for %d axes, but the image is %s", *count,
                            vxm_image_string(image).text);
        axes[i] -= VXM_Z;
    }
    return VXM_OK;
}

static vxm_status build(vxm_value **image, const vxm_argument *values, vxm_error *error)
{
    vxm_warping warping = vxm_warping_of(*image, &values[SAMPLING]);
    given_matrix given;
    int axes[3], count;
    VXM_TRY(find_numbers(&values[MATRIX], &given, error));
    VXM_TRY(find_axes((*image)->image, values[MATRIX].text, &given, axes, &count, error));
    for (int row = 0; row < count; row++)
        for (int column = 0; column < given.columns; column++)
            warping.mapping.matrix[axes[row]][column < count ? axes[column] : 3] =
                given.numbers[row * given.columns + column];
    vxm_mapping inverse = warping.mapping;
    VXM_TRY(vxm_invert_mapping(&inverse, error));
    if (values[INVERSE].choice)
        warping.mapping = inverse;
    if (values[SHAPE].text)
        VXM_TRY(vxm_take_shape((*image)->image, &values[SHAPE], warping.shape, error));
    return vxm_add_warp(image, &warping, error);
}

const vxm_step vxm_step_affine = {
    .name = "affine",
    .summary = "Resample the image by a matrix",
    .help = "As scipy.ndimage.affine_transform with mode=\"grid-constant\": the voxel at index o "
            "is the input at M o + b, where whole coordinates are the centres of voxels. The voxel "
            "size, the origin and the file's affine follow, so that nothing moves in the world.",
    .example = "affine 1,0.2,-3,0,1,0",
    VXM_PARAMETERS(parameters),
    .build = build,
    .keeps_scale = vxm_always,
};
