/* The step `resample`: the matrix from one image's indices to another's, through the world. */
#include <string.h>

#include "io/meta/placement.h"
#include "steps/resample/warp.h"

enum { LIKE, SAMPLING };

static const vxm_parameter parameters[] = {
    [LIKE] = {.name = "like",
              .kind = VXM_OPERAND,
              .required = true,
              .bare = true,
              .help = "The image whose grid to take. Its voxels are not read."},
    VXM_SAMPLING_PARAMETERS,
};

/* Headers hold float32, so grids that are meant to line up miss each other by up to this. */
#define STORED_VOXELS 1e-4

typedef struct place {
    vxm_mapping to_world; /* from indices, with the world's coordinates in the order z, y, x */
    double stage[3];      /* likewise; NaN for a coordinate that is not known */
    bool has_form, has_size, has_origin;
} place;

static bool has_space_axis(const vxm_image *image, int w)
{
    return vxm_spatial_number(image->letter[VXM_Z + w]) >= 0;
}

static void place_by_form(const vxm_form *stored, place *found)
{
    const vxm_form form = vxm_form_with_thickness(*stored);
    for (int row = 0; row < 3; row++)
        for (int column = 0; column < 4; column++)
            found->to_world.matrix[row][column] =
                column < 3 ? form.columns[2 - column][2 - row] : form.origin[2 - row];
    found->has_form = found->has_size = found->has_origin = true;
}

/* Without a voxel size, the world is in the voxels of the source. */
static void place_by_origin(const vxm_value *value, const vxm_metadata *metadata, place *found)
{
    const vxm_image_info info = vxm_info_of(value);
    found->has_origin = metadata->has_origin && !metadata->origin_is_assumed;
    found->has_size = true;
    for (int w = 0; w < 3; w++) {
        double *row = found->to_world.matrix[w];
        const double spacing = value->image->spacing[VXM_Z + w];
        row[w] = 1;
        if (!has_space_axis(value->image, w))
            continue;
        found->has_size &= spacing > 0 || value->image->shape[VXM_Z + w] == 1;
        row[w] = copysign(spacing > 0 ? spacing : metadata->steps[2 - w],
                          vxm_grid_of(value, vxm_source_axis(value, VXM_Z + w)).step);
        row[3] = metadata->origin[2 - w];
        found->stage[w] = vxm_stage_as_origin(metadata, &info, 2 - w);
    }
}

static vxm_status find_place(const vxm_value *value, place *found, vxm_error *error)
{
    *found = (place){.stage = {NAN, NAN, NAN}};
    vxm_metadata metadata;
    const vxm_status status = vxm_metadata_of(value, &metadata, error);
    if (status == VXM_OK && vxm_best_form(&metadata))
        place_by_form(vxm_best_form(&metadata), found);
    else if (status == VXM_OK)
        place_by_origin(value, &metadata, found);
    vxm_metadata_clear(&metadata);
    return status;
}

/* A stage's position takes the place of the origin. A flip drops its coordinate, so two parts of
 * one whole go by their origins unless both still have it. */
static void place_by_stage(const vxm_value *const *images, place *const *places)
{
    const bool is_one_whole = vxm_whole_of(images[0]) == vxm_whole_of(images[1]);
    for (int i = 0; i < 2; i++) {
        bool has_all = true;
        for (int w = 0; w < 3; w++) {
            const bool has_it = isfinite(places[i]->stage[w]);
            if (has_it && (!is_one_whole || isfinite(places[!i]->stage[w])))
                places[i]->to_world.matrix[w][3] = places[i]->stage[w];
            has_all &= has_it || !has_space_axis(images[0]->image, w) ||
                       !has_space_axis(images[1]->image, w);
        }
        places[i]->has_origin |= has_all;
    }
}

/* `*ratio` is the other's unit in the image's. */
static vxm_status check_places(const vxm_value *image, const vxm_argument *like, const place *ours,
                               const place *theirs, double *ratio, vxm_error *error)
{
    const char *unit = image->image->unit, *other_unit = like->image->image->unit;
    *ratio = !*unit || !*other_unit || !strcmp(unit, other_unit)
                 ? 1
                 : vxm_length_ratio(other_unit, unit);
    if (vxm_whole_of(image) == vxm_whole_of(like->image))
        return VXM_OK;
    if (ours->has_form != theirs->has_form)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "only %s has an affine, so it is not known how the two lie to each other: "
                        "use resize or affine",
                        ours->has_form ? "the image" : like->text);
    if (!ours->has_size || !theirs->has_size)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "%s has no voxel size: set one with --spacing, or use resize shape=",
                        ours->has_size ? like->text : "the image");
    if (!*ratio)
        return VXM_FAIL(
            error, VXM_ERROR_ARGUMENT,
            "the image's voxel size is in '%s', and that of %s in '%s': set one with --spacing",
            unit, like->text, other_unit);
    if (!ours->has_form && vxm_source_of(image) == vxm_source_of(like->image))
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "one of the two has been turned or resliced, and without an affine it is "
                        "not known how they now lie: resample first");
    return ours->has_origin && theirs->has_origin
               ? VXM_OK
               : vxm_warn_of_step(image, error,
                                  "%s does not say where it lies, so its source's first voxel is "
                                  "taken to be at 0",
                                  ours->has_origin ? like->text : "the image");
}

/* Makes whole what is whole but for the precision of a header, so that grids which line up are
 * not blurred. `extent` is what multiplies the entry at most. */
static double snapped(double entry, double extent)
{
    return fabs(entry - round(entry)) * extent < STORED_VOXELS ? round(entry) : entry;
}

/* Whether the box round the result's voxels misses the input along some axis. */
static bool lies_outside(const vxm_warping *warping, const vxm_image *in)
{
    bool misses = false;
    for (int w = 0; w < 3; w++) {
        const double *row = warping->mapping.matrix[w];
        double lowest = row[3], highest = row[3];
        for (int k = 0; k < 3; k++) {
            lowest += fmin(0, row[k] * (double)(warping->shape[k] - 1));
            highest += fmax(0, row[k] * (double)(warping->shape[k] - 1));
        }
        misses |= highest <= -1 || lowest >= (double)in->shape[VXM_Z + w];
    }
    return misses;
}

static vxm_status build(vxm_value **image, const vxm_argument *values, vxm_error *error)
{
    const vxm_argument *like = &values[LIKE];
    if (!like->image)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "like must be an image, not the number %s: write ./%s for a file",
                        like->text, like->text);
    const vxm_image_info info = vxm_info_of(like->image);
    const vxm_image grid = vxm_image_from_info(&info), *in = (*image)->image;
    place ours, theirs;
    double ratio;
    VXM_TRY(find_place(*image, &ours, error));
    VXM_TRY(find_place(like->image, &theirs, error));
    place_by_stage((const vxm_value *[]){*image, like->image}, (place *[]){&ours, &theirs});
    VXM_TRY(check_places(*image, like, &ours, &theirs, &ratio, error));
    VXM_TRY(vxm_invert_mapping(&ours.to_world, error));
    vxm_warping warping = vxm_warping_of(*image, &values[SAMPLING]);
    warping.mapping.onto = like->image;
    /* An axis that only one of the two has stays as it is. */
    bool is_shared[4] = {[3] = true};
    for (int w = 0; w < 3; w++) {
        is_shared[w] = has_space_axis(in, w) && has_space_axis(&grid, w);
        warping.shape[w] = is_shared[w] ? grid.shape[VXM_Z + w] : warping.shape[w];
    }
    for (int row = 0; row < 3; row++) {
        for (int column = 0; column < 4; column++) {
            double entry = column == 3 ? ours.to_world.matrix[row][3] : 0;
            for (int k = 0; k < 3; k++)
                entry += ours.to_world.matrix[row][k] * theirs.to_world.matrix[k][column] * ratio;
            entry = snapped(entry, column < 3 ? (double)warping.shape[column] : 1);
            if (is_shared[row] && is_shared[column])
                warping.mapping.matrix[row][column] = entry;
            else if (ours.has_form && column < 3 && row != column && entry)
                return VXM_FAIL(
                    error, VXM_ERROR_ARGUMENT,
                    "the image is %s and %s is %s, in another plane: give both a z axis",
                    vxm_image_string(in).text, like->text, vxm_image_string(&grid).text);
        }
    }
    if (lies_outside(&warping, in))
        VXM_TRY(vxm_warn_of_step(
            *image, error, "the image and %s do not overlap: check that both say where they lie",
            like->text));
    VXM_TRY(vxm_add_warp(image, &warping, error));
    for (int w = 0; w < 3; w++)
        if (is_shared[w] && grid.spacing[VXM_Z + w] > 0)
            (*image)->node->out.spacing[VXM_Z + w] = grid.spacing[VXM_Z + w] * ratio;
    return VXM_OK;
}

const vxm_step vxm_step_resample = {
    .name = "resample",
    .summary = "Put the image on the grid of another",
    .help = "Each voxel of the other image gets what lies at its place in the world, by the two "
            "affines, or else by their origins and voxel sizes. Time points and channels stay as "
            "they are. For a mask from another program, give interpolation=nearest.",
    .example = "resample like=scan.nii",
    VXM_PARAMETERS(parameters),
    .build = build,
    .keeps_scale = vxm_always,
};
