/* distance and expand-labels. */
#include "steps/compose.h"
#include "steps/distance/transform.h"
#include "steps/masks/masks.h"

enum { FARTHEST, SIGNED, UNIT, OVER };
enum { AUTO, VOXEL };

static const char *const unit_names[] = {[AUTO] = "auto", [VOXEL] = "voxel", NULL};

static const vxm_parameter distance_parameters[] = {
    [FARTHEST] = {.name = "max",
                  .kind = VXM_TEXT,
                  .help = "Larger distances become this, which lets the step take small tiles. A "
                          "plain number is in the unit of the result."},
    [SIGNED] = {.name = "signed",
                .kind = VXM_FLAG,
                .default_text = "false",
                .help = "False voxels get minus their distance to a true one, instead of 0."},
    [UNIT] = {.name = "unit",
              .kind = VXM_CHOICE,
              .choices = unit_names,
              .default_text = "auto",
              .help = "auto is the image's unit if the voxel size is known."},
    [OVER] = VXM_OVER_PARAMETER,
};

static vxm_status parse_farthest(const vxm_argument *values, vxm_lengths *farthest,
                                 vxm_error *error)
{
    *farthest = (vxm_lengths){1, .numbers = {INFINITY}};
    if (!values[FARTHEST].text)
        return VXM_OK;
    VXM_TRY(vxm_parse_lengths("max", values[FARTHEST].text, farthest, error));
    if (farthest->count != 1 || !(farthest->numbers[0] > 0))
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT, "max must be one length above 0, not %s",
                        values[FARTHEST].text);
    if (*farthest->unit && values[UNIT].choice == VOXEL)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT, "with unit=voxel, give max in voxels, not as %s",
                        values[FARTHEST].text);
    return VXM_OK;
}

static vxm_status check_distance(const vxm_argument *values, vxm_error *error)
{
    return parse_farthest(values, &(vxm_lengths){.count = 0}, error);
}

static vxm_status build_distance(vxm_value **image, const vxm_argument *values, vxm_error *error)
{
    vxm_volume_axes volume;
    vxm_lengths given;
    double sides[3] = {1, 1, 1};
    VXM_TRY(vxm_find_volume_axes(*image, &values[OVER], &volume, error));
    VXM_TRY(parse_farthest(values, &given, error));
    double ratio = 1;
    if (*given.unit)
        VXM_TRY(vxm_convert_length_unit((*image)->image, &volume, "max", values[FARTHEST].text,
                                        given.unit, &ratio, error));
    const double farthest = given.numbers[0] * ratio;
    if (values[UNIT].choice == AUTO)
        VXM_TRY(vxm_find_sides(*image, &volume, sides, error));
    VXM_TRY(vxm_as_mask(image, error));
    vxm_value *outside = *image;
    VXM_TRY(vxm_add_distances(image, &volume, sides, VXM_TO_FALSE, farthest, error));
    if (!values[SIGNED].choice)
        return VXM_OK;
    VXM_TRY(vxm_add_distances(&outside, &volume, sides, VXM_TO_TRUE, farthest, error));
    return vxm_combine_with_image(image, VXM_OP_SUBTRACT, outside, error);
}

const vxm_step vxm_step_distance = {
    .name = "distance",
    .summary = "Give each voxel of a mask its distance to the background",
    .help = "The exact Euclidean distance to the nearest false voxel, as float32, as "
            "scipy.ndimage.distance_transform_edt. What lies outside the image is not background, "
            "so a volume without any gets infinity.",
    .example = "distance",
    VXM_PARAMETERS(distance_parameters),
    .check = check_distance,
    .build = build_distance,
};

/* ---- expand-labels ---- */

enum { REACH, REACH_OVER };

static const vxm_parameter expand_parameters[] = {
    [REACH] = {.name = "distance",
               .kind = VXM_SIGMAS,
               .length = VXM_EXACT_LENGTH,
               .highest = VXM_LONGEST_LABEL_REACH,
               .required = true,
               .bare = true,
               .help = "With a unit, as in 2um; or in voxels along every axis; or z,y,x."},
    [REACH_OVER] = VXM_OVER_PARAMETER,
};

static vxm_status build_expand(vxm_value **image, const vxm_argument *values, vxm_error *error)
{
    vxm_volume_axes volume, moving = {.count = 0};
    double zyx[3], sides[3], farthest = 0;
    VXM_TRY(vxm_find_label_axes(*image, &values[REACH_OVER], &volume, error));
    VXM_TRY(vxm_spread_over_volume(*image, &volume, &values[REACH], zyx, error));
    VXM_TRY(vxm_as_labels(image, error));
    for (int w = 0; w < 3; w++)
        farthest = fmax(farthest, zyx[w]);
    for (int w = 0; w < 3; w++) {
        /* Along the others no neighbour is within reach. */
        if (zyx[w] < 1 - 1e-12)
            continue;
        sides[moving.count] = farthest / zyx[w];
        moving.axes[moving.count++] = VXM_Z + w;
    }
    if (!moving.count)
        return VXM_OK;
    const unsigned counted = vxm_meaning_of(*image) & VXM_IS_COUNTED;
    VXM_TRY(vxm_add_distances(image, &moving, sides, VXM_TO_LABELS, farthest, error));
    (*image)->node->meaning = vxm_labels_over((*image)->image, &volume) | counted;
    return VXM_OK;
}

const vxm_step vxm_step_expand_labels = {
    .name = "expand-labels",
    .summary = "Grow labels into the background, without overlap",
    .help = "Background within the distance, inclusive, takes the nearest label, and the lowest of "
            "several. Otherwise as skimage.segmentation.expand_labels.",
    .example = "expand-labels 5",
    VXM_PARAMETERS(expand_parameters),
    .build = build_expand,
};
