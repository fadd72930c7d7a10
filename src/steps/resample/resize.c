#include "steps/compose.h"
#include "steps/resample/warp.h"
#include "steps/units.h"

enum { FACTOR, SHAPE, VOXEL, INTERPOLATION, ANTIALIAS };

static const vxm_parameter parameters[] = {
    [FACTOR] = {.name = "factor",
                .kind = VXM_SIGMAS,
                .lowest = 1e-9,
                .highest = 1e9,
                .bare = true,
                .help = "One number for y and x, or y,x, or z,y,x."},
    [SHAPE] = {.name = "shape",
               .kind = VXM_SIZES,
               .lowest = 1,
               .highest = 1e9,
               .help = "Instead, the new lengths: y,x or z,y,x."},
    [VOXEL] = {.name = "voxel",
               .kind = VXM_TEXT,
               .help = "Instead, the new voxel size: one length for all axes, as in 0.5um, or y,x, "
                       "or z,y,x; or isotropic, for the finest that the image has."},
    [INTERPOLATION] = VXM_INTERPOLATION_PARAMETER("linear"),
    [ANTIALIAS] =
        {.name = "antialias",
         .kind = VXM_FLAG,
         .default_text = "true",
         .help =
             "Before shrinking by n / m, blur by a sigma of (n / m - 1) / 2. nearest never does."},
};

static vxm_status parse_voxel(const char *text, vxm_lengths *voxel, vxm_error *error)
{
    *voxel = (vxm_lengths){.count = 0};
    if (vxm_same_name(text, "isotropic"))
        return VXM_OK;
    VXM_TRY(vxm_parse_lengths("voxel", text, voxel, error));
    bool suits = *voxel->unit;
    for (int i = 0; i < voxel->count; i++)
        suits &= vxm_usable_spacing(voxel->numbers[i]) > 0;
    return suits ? VXM_OK
                 : VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                            "voxel must be isotropic, or a positive length with its unit, as in "
                            "0.5um, not '%s'",
                            text);
}

static vxm_status check(const vxm_argument *values, vxm_error *error)
{
    if (!!values[FACTOR].text + !!values[SHAPE].text + !!values[VOXEL].text != 1)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT, "give just one of a factor, shape= and voxel=");
    return values[VOXEL].text ? parse_voxel(values[VOXEL].text, &(vxm_lengths){0}, error) : VXM_OK;
}

static vxm_status factors_for_voxel(const vxm_value *value, const char *text, double *factors,
                                    vxm_error *error)
{
    const vxm_image *image = value->image;
    vxm_lengths voxel;
    VXM_TRY(parse_voxel(text, &voxel, error));
    const double ratio = voxel.count ? vxm_length_ratio(voxel.unit, image->unit) : 1;
    double finest = INFINITY;
    for (int w = 0; w < 3; w++) {
        const int axis = VXM_Z + w;
        const bool is_left = vxm_spatial_number(image->letter[axis]) < 0 ||
                             (voxel.count == 2 && !w) || (!w && image->shape[axis] == 1);
        factors[w] = is_left ? 0 : image->spacing[axis];
        if (is_left)
            continue;
        if (!(factors[w] * ratio > 0))
            return VXM_FAIL(
                error, VXM_ERROR_ARGUMENT,
                "voxel=%s: the image has no voxel size%s along %c: set one with --spacing", text,
                voxel.count ? " in a unit of length" : "", image->letter[axis]);
        VXM_TRY(vxm_warn_if_implied(value, axis, error));
        finest = fmin(finest, factors[w]);
    }
    for (int w = 0; w < 3; w++) {
        const double wanted =
            voxel.count ? ratio * voxel.numbers[vxm_max(0, w + voxel.count - 3)] : finest;
        factors[w] = factors[w] ? factors[w] / wanted : 1;
    }
    return VXM_OK;
}

vxm_status vxm_resize(vxm_value **image, const int64_t *shape, int interpolation, bool antialias,
                      vxm_error *error)
{
    vxm_warping warping =
        vxm_start_warping(*image, &(vxm_argument){.text = "", .choice = interpolation}, 0);
    vxm_argument sigmas = {.text = "for antialiasing", .count = 3};
    for (int w = 0; w < 3; w++) {
        const double ratio = (double)warping.shape[w] / (double)shape[w];
        warping.mapping.matrix[w][w] = ratio;
        warping.mapping.matrix[w][3] = (ratio - 1) / 2;
        warping.shape[w] = shape[w];
        sigmas.numbers[w] = fmax(0, (ratio - 1) / 2);
    }
    if (antialias && (sigmas.numbers[0] || sigmas.numbers[1] || sigmas.numbers[2]))
        VXM_TRY(vxm_gaussian(image, &sigmas, VXM_NEAREST, error));
    return vxm_add_warp(image, &warping, error);
}

static vxm_status build(vxm_value **image, const vxm_argument *values, vxm_error *error)
{
    const vxm_image *in = (*image)->image;
    double factors[3] = {1, 1, 1};
    if (values[VOXEL].text)
        VXM_TRY(factors_for_voxel(*image, values[VOXEL].text, factors, error));
    if (values[FACTOR].text)
        VXM_TRY(vxm_spread_zyx(&(vxm_node){.in = *in}, &values[FACTOR], 1, factors, error));
    int64_t shape[3];
    for (int w = 0; w < 3; w++)
        shape[w] = vxm_round_length((double)in->shape[VXM_Z + w] * factors[w]);
    if (values[SHAPE].text)
        VXM_TRY(vxm_take_shape(in, &values[SHAPE], shape, error));
    const int interpolation =
        vxm_start_warping(*image, &values[INTERPOLATION], VXM_LINEAR_TAPS).interpolation;
    return vxm_resize(image, shape, interpolation,
                      values[ANTIALIAS].choice && interpolation != VXM_NEAREST_TAP, error);
}

const vxm_step vxm_step_resize = {
    .name = "resize",
    .summary = "Resample the image to another size or voxel size",
    .help = "As skimage.transform.resize with mode=\"edge\". A length n becomes m = round(n x "
            "factor), and the voxel at index o is the input at (o + 0.5) n / m - 0.5. So the image "
            "covers the same field, and its voxel size becomes n / m times the old.",
    .example = "resize 0.5",
    VXM_PARAMETERS(parameters),
    .check = check,
    .build = build,
    .keeps_scale = vxm_always,
};
