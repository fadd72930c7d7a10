#include <string.h>

#include "steps/axes.h"
#include "steps/compose.h"
#include "steps/register/shifts.h"
#include "steps/resample/warp.h"

enum { REFERENCE, CHANNEL, Y, X, MAX_SHIFT, SMOOTH, UPSAMPLE, INTERPOLATION, CROP, Z };
enum { FIRST = 1, PREVIOUS };

/* The sides of the region that is compared by default, and the most that may be asked for. */
enum {
    FRAME_SIDE = 1024,
    VOLUME_SIDE = 384,
    VOLUME_DEPTH = 64,
    LONGEST_REGION = 1 << 16,
    LARGEST_REGION = 1 << 28
};
enum { MOST_FRAMES = 1 << 24 };
/* The parts of a voxel in which `previous` measures each step. A slow drift would be lost if its
 * steps were rounded as their sum is. */
enum { FRAME_STEPS = 200, VOLUME_STEPS = 100 };

static const char *const reference_names[] = {"first", "previous", NULL};

static const vxm_parameter parameters[] = {
    [REFERENCE] =
        {.name = "reference",
         .kind = VXM_OPERAND,
         .choices = reference_names,
         .default_text = "first",
         .bare = true,
         .help = "What each frame is laid on: the first, the frame with that index, or an image. "
                 "previous adds up the steps from frame to frame, for a sample that changes."},
    [CHANNEL] = {.name = "channel",
                 .kind = VXM_CHANNELS,
                 .default_text = "0",
                 .help = "The index or name of the channel that is compared. All move alike."},
    [Y] = {.name = "y",
           .kind = VXM_SLICE,
           .help = "The rows that are compared. Default: the central 1024, or of a volume 384."},
    [X] = {.name = "x", .kind = VXM_SLICE, .help = "The same for the columns."},
    [MAX_SHIFT] = {.name = "max-shift",
                   .kind = VXM_SIGMAS,
                   .length = VXM_EXACT_LENGTH,
                   .highest = 1e9,
                   .help = "The farthest to search, in voxels: one number for y and x, or y,x, or "
                           "z,y,x. Default: a quarter of the region. It is at most half."},
    [SMOOTH] =
        {.name = "smooth",
         .kind = VXM_NUMBER,
         .highest = 1e3,
         .default_text = "1",
         .help =
             "The sigma, in voxels, by which the correlation is blurred. Raise it for noisy data."},
    [UPSAMPLE] = {.name = "upsample",
                  .kind = VXM_INTEGER,
                  .lowest = 1,
                  .highest = 200,
                  .default_text = "20",
                  .help = "Shifts are multiples of 1 / upsample. With 1 they are whole, and no "
                          "voxel is interpolated."},
    [INTERPOLATION] = VXM_INTERPOLATION_PARAMETER("cubic"),
    [CROP] = {.name = "crop",
              .kind = VXM_FLAG,
              .default_text = "false",
              .help = "Keep only the part that all frames have, instead of repeating their edges. "
                      "The shifts are then found twice."},
    [Z] = {.name = "z",
           .kind = VXM_SLICE,
           .help = "The slices of a volume that are compared. Default: the central 64."},
};

typedef struct registration {
    const vxm_argument *values;
    vxm_value *movie;
    int frame_axis;
} registration;

static vxm_status take_channel(const vxm_argument *channel, vxm_value **image, vxm_error *error)
{
    const int64_t length = (*image)->image->shape[VXM_C], index = channel->slice.start;
    if (!channel->slice.is_index || index < -length || index >= length)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT, "channel must be one of the %lld of %s, not %s",
                        (long long)length, vxm_image_string((*image)->image).text, channel->text);
    return vxm_crop_range(image, VXM_C, (index + length) % length, 1, error);
}

static vxm_status take_region(const registration *self, vxm_value **image, vxm_error *error)
{
    const vxm_image *movie = self->movie->image;
    const bool is_volume = self->frame_axis != VXM_Z && movie->shape[VXM_Z] > 1;
    if (movie->shape[VXM_C] == 1 || (*image)->image->shape[VXM_C] > 1)
        VXM_TRY(take_channel(&self->values[CHANNEL], image, error));
    for (int a = VXM_Z; a < VXM_AXES; a++) {
        const int p = a == VXM_Z ? Z : a == VXM_Y ? Y : X;
        const vxm_argument *given = &self->values[p];
        const int64_t length = movie->shape[a], side = vxm_min(length, a == VXM_Z  ? VOLUME_DEPTH
                                                                       : is_volume ? VOLUME_SIDE
                                                                                   : FRAME_SIDE);
        if (given->text &&
            (a == self->frame_axis || given->slice.is_index || given->slice.step != 1))
            return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                            "%s=%s must be a range START:STOP within each %s", parameters[p].name,
                            given->text, is_volume ? "volume" : "frame");
        if (given->text)
            VXM_TRY(vxm_crop(image, parameters[p].name[0], given, error));
        else if (a != self->frame_axis)
            VXM_TRY(vxm_crop_range(image, a, (length - side) / 2, side, error));
    }
    return VXM_OK;
}

static vxm_status take_given_reference(const registration *self, vxm_value **reference,
                                       vxm_error *error)
{
    const vxm_argument *given = &self->values[REFERENCE];
    const vxm_image *movie = self->movie->image;
    vxm_image laid_out;
    bool fits = vxm_align_operand(given->image, self->movie, &laid_out) &&
                laid_out.shape[self->frame_axis] == 1;
    for (int a = VXM_Z; a < VXM_AXES; a++)
        fits &= a == self->frame_axis || laid_out.shape[a] == movie->shape[a];
    if (!fits)
        return VXM_FAIL(
            error, VXM_ERROR_ARGUMENT,
            "the reference %s is %s, but the image is %s: give one of the shape of a %s",
            given->text, vxm_image_string(given->image->image).text, vxm_image_string(movie).text,
            movie->letter[VXM_T] ? "time point" : "frame");
    *reference = given->image;
    VXM_TRY(vxm_add_move(reference, &laid_out, error));
    return take_region(self, reference, error);
}

/* Gives the regions that are compared, and their references. */
static vxm_status pair_regions(const registration *self, bool adds_up, vxm_value **regions,
                               vxm_value **references, vxm_error *error)
{
    const vxm_argument *given = &self->values[REFERENCE];
    const int64_t frames = self->movie->image->shape[self->frame_axis];
    *regions = self->movie;
    VXM_TRY(take_region(self, regions, error));
    *references = *regions;
    if (given->image)
        return take_given_reference(self, references, error);
    if (adds_up) {
        VXM_TRY(vxm_crop_range(references, self->frame_axis, 0, frames - 1, error));
        return vxm_crop_range(regions, self->frame_axis, 1, frames - 1, error);
    }
    const double number = given->choice ? 0 : given->numbers[0],
                 index = number < 0 ? number + (double)frames : number;
    if (!(index >= 0 && index < (double)frames && index == floor(index)))
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "reference=%s is no frame of %s: indices run from 0 to %lld", given->text,
                        vxm_image_string(self->movie->image).text, (long long)frames - 1);
    return vxm_crop_range(references, self->frame_axis, (int64_t)index, 1, error);
}

static vxm_status find_limits(const registration *self, const vxm_image *region, int64_t *limits,
                              vxm_error *error)
{
    const vxm_argument *given = &self->values[MAX_SHIFT];
    double asked[3] = {NAN, NAN, NAN};
    if (given->text)
        vxm_spread_numbers(region, given, NAN, asked);
    int64_t voxels = 1;
    for (int w = 0; w < 3; w++) {
        const int64_t length = VXM_Z + w == self->frame_axis ? 1 : region->shape[VXM_Z + w];
        limits[w] =
            isnan(asked[w]) ? length / 4 : vxm_min((int64_t)ceil(asked[w]), (length - 1) / 2);
        voxels = vxm_size_mul(voxels, length > LONGEST_REGION ? INT64_MAX : length);
    }
    return voxels <= LARGEST_REGION ? VXM_OK
                                    : VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                                               "a region has at most 2^28 voxels, and 2^16 along "
                                               "an axis: give a smaller one");
}

static vxm_status add_shifts(const registration *self, vxm_value **table, vxm_error *error)
{
    const vxm_argument *values = self->values;
    const int64_t *shape = self->movie->image->shape;
    vxm_drift *drift = vxm_graph_allocate(self->movie->node->graph, sizeof *drift);
    if (!drift)
        return VXM_FAIL_MEMORY(error);
    *drift =
        (vxm_drift){{self->frame_axis, .smooth = values[SMOOTH].numbers[0],
                     .upsample = (int)values[UPSAMPLE].numbers[0]},
                    shape[VXM_P],
                    shape[self->frame_axis],
                    (int)values[UPSAMPLE].numbers[0],
                    .adds_up = values[REFERENCE].choice == PREVIOUS && shape[self->frame_axis] > 1};
    if (drift->adds_up) {
        const bool is_volume = self->frame_axis != VXM_Z && shape[VXM_Z] > 1;
        drift->settings.upsample *=
            (int)vxm_max(1, (is_volume ? VOLUME_STEPS : FRAME_STEPS) / drift->upsample);
    }
    vxm_value *regions, *references;
    VXM_TRY(pair_regions(self, drift->adds_up, &regions, &references, error));
    VXM_TRY(find_limits(self, regions->image, drift->settings.limits, error));
    VXM_TRY(vxm_add_correlation(&regions, references, &drift->settings, error));
    return vxm_add_shift_table(regions, drift, table, error);
}

static vxm_status ask_for_range(const void *user, vxm_answer *answer, vxm_value **last,
                                vxm_error *error)
{
    VXM_TRY(add_shifts(user, last, error));
    ((vxm_drift *)(*last)->node->table)->answer = answer;
    return VXM_OK;
}

static vxm_status crop_to_common_part(vxm_value **image, const vxm_answer *range, vxm_error *error)
{
    for (int a = VXM_Z; a < VXM_AXES; a++) {
        const double *shifts = &range->numbers[2 * (a - VXM_Z)];
        const int64_t start = (int64_t)ceil(shifts[1]),
                      stop = (*image)->image->shape[a] + (int64_t)floor(shifts[0]);
        if (start >= stop)
            return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                            "the frames drift by %g voxels along %c, so no part is in all of them: "
                            "leave out crop",
                            shifts[1] - shifts[0], (*image)->image->letter[a]);
        VXM_TRY(vxm_crop_range(image, a, start, stop - start, error));
    }
    return VXM_OK;
}

static vxm_status build(vxm_value **image, const vxm_argument *values, vxm_error *error)
{
    const vxm_image *movie = (*image)->image;
    vxm_warping warping = vxm_start_warping(*image, &values[INTERPOLATION], VXM_CUBIC_TAPS);
    vxm_shift_each_frame(movie, &warping);
    const registration self = {values, *image, warping.frame_axis};
    if (!movie->letter[self.frame_axis] && !values[REFERENCE].image)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "the image, %s, has no t or z axis to follow: name its axes with --axes, "
                        "or give reference=IMAGE",
                        vxm_image_string(movie).text);
    if (movie->shape[VXM_P] * movie->shape[self.frame_axis] > MOST_FRAMES)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "it takes at most 2^24 frames: crop the image first");
    const vxm_answer *range = NULL;
    if (values[CROP].choice)
        VXM_TRY(vxm_ask((*image)->node->graph, ask_for_range, &self, true, &range, error));
    vxm_value *table;
    VXM_TRY(add_shifts(&self, &table, error));
    vxm_drift *drift = table->node->table;
    for (int w = 0; w < 3 && !drift->adds_up; w++)
        warping.most_shift[w] = (double)drift->settings.limits[w];
    VXM_TRY(vxm_add_warp(image, &warping, error));
    drift->target = (*image)->node;
    VXM_TRY(vxm_add_need(drift->target, table, error));
    if (range)
        VXM_TRY(crop_to_common_part(image, range, error));
    (*image)->extra = table;
    return VXM_OK;
}

const vxm_step vxm_step_register = {
    .name = "register",
    .summary = "Take the drift out of a time lapse or a stack",
    .help = "Finds the shift of each time point, or without t of each frame, by cross-correlating "
            "a windowed region with the reference's, in three dimensions for volumes. Then it "
            "moves them back. After `as r`, r.shifts is a table of t, the correction shift_z, "
            "shift_y and shift_x in voxels, and a score of up to 1. Hot pixels, smooth shading and "
            "the pixels' own offsets are discounted. It warns of frames whose score is low.",
    .example = "register previous max-shift=10",
    VXM_PARAMETERS(parameters),
    .build = build,
    .keeps_scale = vxm_always,
};
