#include "steps/fft/circle.h"
#include "steps/resample/warp.h"
#include "steps/units.h"
#include "steps/volumes.h"

enum { DEGREES, OVER, EXPAND, SAMPLING };

static const vxm_parameter parameters[] = {
    [DEGREES] = {.name = "degrees",
                 .kind = VXM_NUMBER,
                 .lowest = -1e9,
                 .highest = 1e9,
                 .required = true,
                 .bare = true,
                 .help = "Anticlockwise, as the first of the two axes points down and the second "
                         "to the right."},
    [OVER] = {.name = "over",
              .kind = VXM_TEXT,
              .help =
                  "The two axes that turn: yx, zx or zy. Default: yx, or the two of a side view."},
    [EXPAND] = {.name = "expand",
                .kind = VXM_FLAG,
                .default_text = "false",
                .help = "Grow the result so that it holds the whole input."},
    VXM_SAMPLING_PARAMETERS,
};

static vxm_status find_plane(const vxm_value *image, const vxm_argument *over, int *axes,
                             vxm_error *error)
{
    vxm_image_frame_axes(image->image, axes);
    if (over->text) {
        vxm_volume_axes named;
        VXM_TRY(vxm_find_volume_axes(image, over, &named, error));
        axes[0] =
            named.count == 2 && image->image->letter[named.axes[0]] != 't' ? named.axes[0] : -1;
        axes[1] = named.axes[1];
    }
    return axes[0] >= 0 ? VXM_OK
                        : VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                                   "it turns two of the axes z, y and x, but %s %s",
                                   over->text ? "over is" : "the image is",
                                   over->text ? over->text : vxm_image_string(image->image).text);
}

/* Voxels of which only one side is known are taken to be square. */
static vxm_status find_sides(const vxm_value *image, const int *axes, double *sides,
                             vxm_error *error)
{
    const double *spacing = image->image->spacing;
    const bool are_known = spacing[axes[0]] > 0 && spacing[axes[1]] > 0;
    for (int i = 0; i < 2; i++)
        sides[i] = are_known ? spacing[axes[i]] / spacing[axes[1]] : 1;
    if (are_known)
        return vxm_warn_if_implied(image, axes[0], error);
    if (!spacing[axes[0]] && !spacing[axes[1]])
        return VXM_OK;
    return vxm_warn_of_step(image, error,
                            "the image has no voxel size along %c, so its voxels are taken to be "
                            "square: set one with --spacing",
                            image->image->letter[axes[spacing[axes[0]] > 0]]);
}

static vxm_status build(vxm_value **image, const vxm_argument *values, vxm_error *error)
{
    const vxm_image *in = (*image)->image;
    int axes[2];
    VXM_TRY(find_plane(*image, &values[OVER], axes, error));
    const vxm_direction turn = vxm_direction_of(values[DEGREES].numbers[0] / 360);
    /* A quarter turn exchanges the sides of a voxel, and so stays exact. */
    const bool exchanges = turn.cos == 0;
    double sides[2] = {1, 1};
    if (!exchanges && turn.sin != 0)
        VXM_TRY(find_sides(*image, axes, sides, error));
    const double plane[2][2] = {{turn.cos, turn.sin * sides[1] / sides[0]},
                                {-turn.sin * sides[0] / sides[1], turn.cos}};
    vxm_warping warping = vxm_warping_of(*image, &values[SAMPLING]);
    for (int i = 0; i < 2 && values[EXPAND].choice; i++)
        warping.shape[axes[i] - VXM_Z] =
            vxm_round_length(fabs(plane[i][0]) * (double)in->shape[axes[0]] +
                             fabs(plane[i][1]) * (double)in->shape[axes[1]]);
    for (int i = 0; i < 2; i++) {
        double *row = warping.mapping.matrix[axes[i] - VXM_Z];
        row[3] = (double)(in->shape[axes[i]] - 1) / 2;
        for (int j = 0; j < 2; j++) {
            row[axes[j] - VXM_Z] = plane[i][j];
            row[3] -= plane[i][j] * (double)(warping.shape[axes[j] - VXM_Z] - 1) / 2;
        }
    }
    VXM_TRY(vxm_add_warp(image, &warping, error));
    for (int i = 0; i < 2; i++)
        (*image)->node->out.spacing[axes[i]] = in->spacing[axes[exchanges ? 1 - i : i]];
    return VXM_OK;
}

const vxm_step vxm_step_rotate = {
    .name = "rotate",
    .summary = "Turn the image about its middle",
    .help = "As scipy.ndimage.rotate, but in physical space: a ball stays a ball where the voxels "
            "are not cubes. The voxel size is kept, except that a quarter turn exchanges the two "
            "sides, and with expand=true is numpy.rot90.",
    .example = "rotate 17 expand=true",
    VXM_PARAMETERS(parameters),
    .build = build,
    .keeps_scale = vxm_always,
};
