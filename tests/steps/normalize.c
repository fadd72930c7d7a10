/* The reference, cases and random calls of normalize. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "support/reference_groups.h"
#include "support/step_test.h"

/* Of the finite values of each frame; 0 for one that has none. */
static double *frame_means(const reference *data)
{
    const int64_t frames = group_count(&data->info, "ptcz");
    double *means = allocate(frames, sizeof *means), *counts = allocate(frames, sizeof *counts);
    for (int64_t i = 0; i < voxel_count(&data->info); i++) {
        if (isfinite(data->values[i])) {
            means[group_of(&data->info, "ptcz", i)] += data->values[i];
            counts[group_of(&data->info, "ptcz", i)]++;
        }
    }
    for (int64_t f = 0; f < frames; f++)
        means[f] /= fmax(counts[f], 1);
    free(counts);
    return means;
}

static bool apply_normalize(const step_call *call, reference *data)
{
    step_call crop = {.name = "crop"};
    for (int k = 0; k < call->count; k++) {
        crop.keys[crop.count] = call->keys[k];
        crop.values[crop.count] = call->values[k];
        crop.count += strcmp(call->keys[k], "to") != 0;
    }
    const int64_t count = voxel_count(&data->info);
    reference region = reference_create(data->info);
    memcpy(region.values, data->values, (size_t)count * sizeof *data->values);
    const bool suits = reference_apply(&crop, &region);
    const char *to = call_value(call, "to", "mean"), *volumes = volume_letters(&data->info);
    const int64_t volume_count = group_count(&data->info, volumes);
    double *of_frames = frame_means(&region), *sums = allocate(volume_count, sizeof *sums),
           *weights = allocate(volume_count, sizeof *weights);
    /* Every frame has as many voxels, so these weigh the frames alike. */
    for (int64_t i = 0; i < count; i++) {
        const double mean = of_frames[group_of(&data->info, "ptcz", i)];
        sums[group_of(&data->info, volumes, i)] += mean;
        weights[group_of(&data->info, volumes, i)] += mean != 0;
    }
    for (int64_t i = 0; i < count; i++) {
        const int64_t volume = group_of(&data->info, volumes, i);
        const double mean = of_frames[group_of(&data->info, "ptcz", i)];
        const double target =
            strcmp(to, "mean") == 0 ? sums[volume] / weights[volume] : strtod(to, NULL);
        if (mean != 0)
            data->values[i] = data->values[i] / mean * target;
    }
    free(sums);
    free(weights);
    free(of_frames);
    reference_free(&region);
    mark_computed(data);
    return suits;
}

static const row rows[] = {
    {";to=1;y=1:4 x=2:-1 to=mean;x=:3 to=-2.5;y=5:5", plain_frames, TAME_FLOATS}, {0}};

static phrase draw(draft *state, const char *name)
{
    dice *d = &state->dice;
    if (!has_frames(state))
        return (phrase){""};
    const bool to_mean = dice_one_in(d, 2);
    return phrase_of("normalize %s to=%s",
                     dice_one_in(d, 2) ? "y=:9 x=-20:" : "x=0:", to_mean ? "mean" : "100");
}

STEP_TEST(normalize) = {
    .name = "normalize",
    .reference = apply_normalize,
    .rows = rows,
    .draw = draw,
    .kind = "global",
};
