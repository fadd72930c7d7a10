/* watershed, and the steps round it: maxima, split and voronoi-otsu. */
#include <float.h>
#include <string.h>

#include "steps/compose.h"
#include "steps/distance/transform.h"
#include "steps/label/components.h"
#include "steps/morphology/erosion.h"
#include "steps/regions/relabel.h"
#include "steps/threshold/threshold.h"
#include "steps/watershed/flood.h"

#define EVERY_AXIS "With a unit, as in 1um; or in voxels along every axis; or z,y,x."
#define SIZE_PARAMETER .kind = VXM_SIGMAS, .length = VXM_EXACT_LENGTH, .highest = 16000

/* A default draws no warning about the shape of the voxels. */
static vxm_status spread(const vxm_value *image, const vxm_volume_axes *volume,
                         const vxm_parameter *parameter, vxm_argument size, vxm_argument *zyx,
                         vxm_error *error)
{
    *zyx = (vxm_argument){size.text, .count = 3};
    size.text = size.text == parameter->default_text ? NULL : size.text;
    return vxm_spread_over_volume(image, volume, &size, zyx->numbers, error);
}

/* `floor` is NaN for none. */
static vxm_status add_maxima(vxm_value **image, const vxm_volume_axes *volume, const double *radii,
                             double floor, const vxm_beside *mask, vxm_error *error)
{
    vxm_window_shape box = {.is_ball = false};
    for (int w = 0; w < 3; w++)
        box.radius[w] = round(radii[w]);
    vxm_value *highest = *image;
    VXM_TRY(vxm_add_erosion(&highest, &box, true, error));
    const vxm_beside other = vxm_on_same_axes(highest);
    VXM_TRY(vxm_add_comparison(image, (vxm_comparison){0, floor, .relation = VXM_EQUAL}, &other,
                               mask, error));
    return vxm_label_mask(image, volume, VXM_FULL, error);
}

/* ---- maxima ---- */

enum { PEAK_RADIUS, PEAK_FLOOR, PEAK_MASK, PEAK_OVER };

static const vxm_parameter maxima_parameters[] = {
    [PEAK_RADIUS] = {.name = "radius",
                     SIZE_PARAMETER,
                     .default_text = "1",
                     .bare = true,
                     .help = "Of the box, rounded to whole voxels. " EVERY_AXIS},
    [PEAK_FLOOR] = {.name = "above",
                    .kind = VXM_NUMBER,
                    .lowest = -INFINITY,
                    .highest = INFINITY,
                    .help = "Keep only the maxima above this."},
    [PEAK_MASK] = {.name = "mask",
                   .kind = VXM_OPERAND,
                   .is_placed = true,
                   .help = "Keep only the maxima where this is true."},
    [PEAK_OVER] = VXM_OVER_PARAMETER,
};

static vxm_status build_maxima(vxm_value **image, const vxm_argument *values, vxm_error *error)
{
    vxm_volume_axes volume;
    vxm_argument radii;
    vxm_beside mask;
    VXM_TRY(vxm_find_label_axes(*image, &values[PEAK_OVER], &volume, error));
    VXM_TRY(spread(*image, &volume, &maxima_parameters[PEAK_RADIUS], values[PEAK_RADIUS], &radii,
                   error));
    VXM_TRY(vxm_take_beside(*image, "mask", &values[PEAK_MASK], &mask, error));
    const double floor =
        values[PEAK_FLOOR].text ? vxm_as_typed(*image, values[PEAK_FLOOR].numbers[0]) : NAN;
    return add_maxima(image, &volume, radii.numbers, floor, &mask, error);
}

const vxm_step vxm_step_maxima = {
    .name = "maxima",
    .summary = "Label the local maxima",
    .help =
        "The voxels that equal the highest in their box become labels, as seeds for watershed. "
        "Those that touch are one seed. So is a flat background, unless above or mask leaves it "
        "out.",
    .example = "maxima 2 above=100",
    VXM_PARAMETERS(maxima_parameters),
    .build = build_maxima,
};

/* ---- watershed ---- */

enum { SEEDS, BASIN_MASK, INVERT, CONNECTIVITY, BASIN_OVER };

static const vxm_parameter watershed_parameters[] = {
    [SEEDS] = {.name = "seeds",
               .kind = VXM_OPERAND,
               .required = true,
               .is_placed = true,
               .help = "Labels, from which the basins grow."},
    [BASIN_MASK] = {.name = "mask",
                    .kind = VXM_OPERAND,
                    .is_placed = true,
                    .help = "Flood only where this is true."},
    [INVERT] = {.name = "invert",
                .kind = VXM_FLAG,
                .default_text = "false",
                .help = "Flood from the highest values down, as for a distance map."},
    [CONNECTIVITY] = VXM_CONNECTIVITY_PARAMETER("face"),
    [BASIN_OVER] = VXM_OVER_PARAMETER,
};

static vxm_status build_watershed(vxm_value **image, const vxm_argument *values, vxm_error *error)
{
    vxm_flooding flooding = {.connectivity = values[CONNECTIVITY].choice,
                             .inverts = values[INVERT].choice};
    vxm_beside seeds, mask;
    VXM_TRY(vxm_find_label_axes(*image, &values[BASIN_OVER], &flooding.volume, error));
    VXM_TRY(vxm_take_beside(*image, "seeds", &values[SEEDS], &seeds, error));
    VXM_TRY(vxm_take_beside(*image, "mask", &values[BASIN_MASK], &mask, error));
    VXM_TRY(vxm_check_same_grid(seeds.value, values[SEEDS].text, *image, &flooding.volume,
                                &seeds.laid_out, error));
    /* Seeds of different frames share their numbers, and would become one basin. */
    if (vxm_meaning_of(seeds.value) & VXM_IS_PER_FRAME && !values[BASIN_OVER].text)
        VXM_TRY(
            vxm_find_label_axes(*image, &(vxm_argument){.text = "yx"}, &flooding.volume, error));
    VXM_TRY(vxm_as_labels(&seeds.value, error));
    if (mask.value)
        VXM_TRY(vxm_as_mask(&mask.value, error));
    return vxm_add_flood(image, flooding, &seeds, &mask, error);
}

const vxm_step vxm_step_watershed = {
    .name = "watershed",
    .summary = "Grow seeds into the basins of a relief",
    .help = "A voxel takes the label of the seed whose water reaches it first. A plateau is shared "
            "out by distance, and ties go to the lowest label; without ties this is "
            "skimage.segmentation.watershed. Voxels that are masked, NaN, infinitely high or not "
            "reached get 0.",
    .example = "watershed seeds=seeds.tif",
    VXM_PARAMETERS(watershed_parameters),
    .build = build_watershed,
};

/* ---- split ---- */

enum { SPLIT_SIGMA, SPLIT_RADIUS, SPLIT_OVER };

static const vxm_parameter split_parameters[] = {
    [SPLIT_SIGMA] = {.name = "sigma",
                     SIZE_PARAMETER,
                     .required = true,
                     .bare = true,
                     .help = "Smooths the distance map; a larger one splits less. " EVERY_AXIS},
    [SPLIT_RADIUS] = {.name = "radius",
                      SIZE_PARAMETER,
                      .help = "Of the box in which a seed is the highest. Default: sigma. It is at "
                              "least a voxel."},
    [SPLIT_OVER] = VXM_OVER_PARAMETER,
};

static vxm_status build_split(vxm_value **image, const vxm_argument *values, vxm_error *error)
{
    vxm_flooding flooding = {.connectivity = VXM_FACE, .inverts = true};
    const vxm_volume_axes *volume = &flooding.volume;
    vxm_argument sigmas, radii;
    double sides[3];
    VXM_TRY(vxm_find_label_axes(*image, &values[SPLIT_OVER], &flooding.volume, error));
    VXM_TRY(spread(*image, volume, &split_parameters[SPLIT_SIGMA], values[SPLIT_SIGMA], &sigmas,
                   error));
    radii = sigmas;
    if (values[SPLIT_RADIUS].text)
        VXM_TRY(spread(*image, volume, &split_parameters[SPLIT_RADIUS], values[SPLIT_RADIUS],
                       &radii, error));
    for (int w = 0; w < 3; w++)
        radii.numbers[w] = vxm_is_volume_axis(volume, VXM_Z + w) ? fmax(radii.numbers[w], 1) : 0;
    VXM_TRY(vxm_find_sides(*image, volume, sides, error));
    VXM_TRY(vxm_as_mask(image, error));
    const vxm_beside mask = vxm_on_same_axes(*image);
    VXM_TRY(vxm_add_distances(image, volume, sides, VXM_TO_FALSE, INFINITY, error));
    VXM_TRY(vxm_gaussian(image, &sigmas, VXM_REFLECT, error));
    vxm_value *peaks = *image;
    VXM_TRY(add_maxima(&peaks, volume, radii.numbers, NAN, &mask, error));
    const vxm_beside seeds = vxm_on_same_axes(peaks);
    VXM_TRY(vxm_add_flood(image, flooding, &seeds, &mask, error));
    vxm_value *rest = *image;
    VXM_TRY(vxm_add_comparison(&rest, (vxm_comparison){0, NAN, .relation = VXM_EQUAL}, NULL, &mask,
                               error));
    VXM_TRY(vxm_label_mask(&rest, volume, VXM_FACE, error));
    VXM_TRY(vxm_append_labels(image, rest, volume, error));
    (*image)->node->meaning |= VXM_IS_COUNTED;
    return VXM_OK;
}

const vxm_step vxm_step_split = {
    .name = "split",
    .summary = "Label a mask, parting the round objects that touch",
    .help = "It takes distance, gaussian, the maxima in the mask, and from those an inverted "
            "watershed. An object without a seed is kept, and numbered after the others.",
    .example = "split 2",
    VXM_PARAMETERS(split_parameters),
    .build = build_split,
};

/* ---- voronoi-otsu ---- */

enum { SPOT, OUTLINE, SPOT_OVER };

static const vxm_parameter voronoi_parameters[] = {
    [SPOT] = {.name = "spot",
              SIZE_PARAMETER,
              .required = true,
              .bare = true,
              .help = "The sigma of the blur whose maxima are the objects. " EVERY_AXIS},
    [OUTLINE] = {.name = "outline",
                 SIZE_PARAMETER,
                 .default_text = "2",
                 .help = "The sigma of the blur whose threshold gives their outlines."},
    [SPOT_OVER] = VXM_OVER_PARAMETER,
};

static vxm_status build_voronoi(vxm_value **image, const vxm_argument *values, vxm_error *error)
{
    vxm_flooding flooding = {.connectivity = VXM_FACE, .is_flat = true};
    const vxm_volume_axes *volume = &flooding.volume;
    vxm_argument spot, outline;
    VXM_TRY(vxm_find_label_axes(*image, &values[SPOT_OVER], &flooding.volume, error));
    VXM_TRY(spread(*image, volume, &voronoi_parameters[SPOT], values[SPOT], &spot, error));
    VXM_TRY(spread(*image, volume, &voronoi_parameters[OUTLINE], values[OUTLINE], &outline, error));
    char per[VXM_AXES + 1] = "";
    double radii[3] = {0};
    for (int a = 0; a < VXM_AXES; a++) {
        if (!vxm_is_volume_axis(volume, a))
            per[strlen(per)] = (*image)->image->letter[a];
        else if (a >= VXM_Z)
            radii[a - VXM_Z] = 1;
    }
    vxm_value *peaks = *image;
    VXM_TRY(vxm_gaussian(image, &outline, VXM_NEAREST, error));
    VXM_TRY(vxm_threshold_by_otsu(image, per, error));
    const vxm_beside mask = vxm_on_same_axes(*image);
    VXM_TRY(vxm_gaussian(&peaks, &spot, VXM_NEAREST, error));
    VXM_TRY(add_maxima(&peaks, volume, radii, NAN, &mask, error));
    const vxm_beside seeds = vxm_on_same_axes(peaks);
    /* The mask is its own relief, which is flat. */
    VXM_TRY(vxm_add_flood(image, flooding, &seeds, &mask, error));
    (*image)->node->meaning |= VXM_IS_COUNTED;
    return VXM_OK;
}

const vxm_step vxm_step_voronoi_otsu = {
    .name = "voronoi-otsu",
    .summary = "Label bright, round objects in one step",
    .help =
        "CLIJ's Voronoi-Otsu labelling. The mask is Otsu's threshold of one blur, the seeds are "
        "the maxima of another within it, and each voxel of the mask goes to the seed that is "
        "the fewest steps away.",
    .example = "voronoi-otsu 3 outline=1",
    VXM_PARAMETERS(voronoi_parameters),
    .build = build_voronoi,
};
