/* The reference, cases and random calls of switch-time. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "support/reference_groups.h"
#include "support/step_test.h"

/* One mean for each group of `letters`. */
static double *group_means(const reference *data, const char *letters)
{
    const int64_t groups = group_count(&data->info, letters), count = voxel_count(&data->info);
    double *means = allocate(groups, sizeof *means);
    for (int64_t i = 0; i < count; i++)
        means[group_of(&data->info, letters, i)] += data->values[i];
    for (int64_t g = 0; g < groups; g++)
        means[g] /= (double)count / (double)groups;
    return means;
}

/* Steps are kept times the width: for integers, ties between their means are then exact. */
typedef struct switches {
    reference step, time;
    double *means; /* of the steps in each volume */
} switches;

/* The sum of `width` values from `first` on. */
static double window_sum(const double *first, int64_t stride, int64_t width)
{
    double sum = 0;
    for (int64_t k = 0; k < width; k++)
        sum += first[k * stride];
    return sum;
}

static switches find_switches(const reference *data, int axis, int64_t width, double sign)
{
    const int64_t length = data->info.shape[axis], stride = axis_stride(&data->info, axis);
    vxm_image_info info = data->info;
    drop_axis(&info, axis);
    switches found = {reference_create(info), reference_create(info), NULL};
    mark_computed(&found.step);
    found.time.info.type = VXM_INT32;
    for (int64_t i = voxel_count(&info) - 1; i >= 0; i--) {
        const double *series = data->values + i / stride * stride * length + i % stride;
        double best = -INFINITY;
        for (int64_t k = width; k <= length - width; k++) {
            const double rise = window_sum(series + k * stride, stride, width) -
                                window_sum(series + (k - width) * stride, stride, width);
            if (sign * rise > best) {
                best = sign * rise;
                found.time.values[i] = (double)k;
            }
        }
        found.step.values[i] = best;
        for (int64_t k = 0; k < length; k++) {
            found.step.magnitudes[i] =
                fmax(found.step.magnitudes[i], finite_magnitude(series[k * stride]));
            if (!isfinite(series[k * stride])) {
                found.step.values[i] = 0;
                found.time.values[i] = -1;
            }
        }
    }
    found.means = group_means(&found.step, volume_letters(&data->info));
    for (int64_t i = voxel_count(&info) - 1; i >= 0; i--)
        if (found.time.values[i] < 0)
            found.step.values[i] = NAN;
    return found;
}

static void switches_free(switches *found)
{
    reference_free(&found->step);
    reference_free(&found->time);
    free(found->means);
}

static int compare_steps(const void *left, const void *right)
{
    const double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

/* The median of the 3 x 3 steps round pixel i, on a grid that wraps and has every other pixel of an
 * axis above 16. It is 0 for a pixel off the grid. */
static double patch_step(const reference *steps, int64_t i)
{
    int64_t offsets[2][3] = {{0}};
    for (int a = 0; a < 2; a++) {
        const int axis = find_axis(&steps->info, "yx"[a]);
        if (axis < 0)
            continue;
        const int64_t length = steps->info.shape[axis], apart = length > 16 ? 2 : 1;
        const int64_t stride = axis_stride(&steps->info, axis), at = i / stride % length,
                      samples = (length + apart - 1) / apart;
        if (at % apart)
            return 0;
        for (int n = 0; n < 3; n++)
            offsets[a][n] = ((at / apart + n - 1 + samples) % samples * apart - at) * stride;
    }
    double window[9];
    for (int n = 0; n < 9; n++) {
        const double step = steps->values[i + offsets[0][n / 3] + offsets[1][n % 3]];
        window[n] = isnan(step) ? 0 : step;
    }
    qsort(window, 9, sizeof *window, compare_steps);
    return window[4];
}

/* For each volume, a sum that is below 0 if it falls. */
static double *count_votes(const switches *rise, const switches *fall, const vxm_image_info *movie)
{
    const vxm_image_info *info = &rise->step.info;
    const char *volumes = volume_letters(movie);
    const int64_t count = group_count(info, volumes), pixels = voxel_count(info) / count;
    const int64_t times = pixels < 8 ? 1 : pixels < 64 ? pixels / 8 : 8;
    double *votes = allocate(count, sizeof *votes), *patches = allocate(count, sizeof *patches);
    for (int64_t i = 0; i < voxel_count(info); i++) {
        double *patch = &patches[group_of(info, volumes, i)];
        *patch = fmax(*patch, fmax(patch_step(&rise->step, i), patch_step(&fall->step, i)));
    }
    for (int64_t i = 0; i < voxel_count(info); i++) {
        const int64_t volume = group_of(info, volumes, i);
        const double excess = rise->step.values[i] - fall->step.values[i],
                     limit = (double)times * patches[volume];
        if (!isnan(excess))
            votes[volume] +=
                limit > 0 ? fmin(fmax(excess, -limit), limit) : (excess > 0) - (excess < 0);
    }
    free(patches);
    return votes;
}

static bool apply_switch_time(const step_call *call, reference *data)
{
    const int64_t width = call->bare ? strtoll(call->bare, NULL, 10) : 10;
    const char *usual_axis = find_axis(&data->info, 't') >= 0 ? "t" : "z";
    const int axis = named_axis(&data->info, call_value(call, "axis", usual_axis)[0]);
    if (axis < 0 || data->info.shape[axis] < 2 * width)
        return false;
    const char *direction = call_value(call, "direction", "auto");
    const char *threshold = call_value(call, "threshold", "0");
    const bool wants_time = strcmp(call_value(call, "result", "time"), "time") == 0;
    switches rise = find_switches(data, axis, width, 1),
             fall = find_switches(data, axis, width, -1);
    double *votes = count_votes(&rise, &fall, &data->info);
    reference result = reference_create(wants_time ? rise.time.info : rise.step.info);
    result.precision = wants_time ? 0 : rise.step.precision;
    for (int64_t i = voxel_count(&result.info) - 1; i >= 0; i--) {
        const int64_t volume = group_of(&result.info, volume_letters(&data->info), i);
        const bool falls =
            strcmp(direction, "auto") == 0 ? votes[volume] < 0 : strcmp(direction, "fall") == 0;
        const switches *taken = falls ? &fall : &rise;
        const double least = strcmp(threshold, "mean") == 0
                                 ? taken->means[volume]
                                 : strtod(threshold, NULL) * (double)width;
        const double time = taken->step.values[i] < least ? -1 : taken->time.values[i];
        result.values[i] = wants_time ? time : taken->step.values[i] / (double)width;
        result.magnitudes[i] = taken->step.magnitudes[i];
    }
    free(votes);
    switches_free(&rise);
    switches_free(&fall);
    reference_replace(data, result);
    return true;
}

static const char *const movies[] = {"t23 y5 x7",    "z4 y1 x1",    "t20 y3 x2", "t9 z3 c2 y5 x7",
                                     "z21 c2 y3 x5", "x5 y7 z4 t6", "z3 y2 x3",  "z4100 y1 x3",
                                     "t6 y2 x2051",  "z41 y9 x67",  NULL};

static const row rows[] = {
    {"result=time;result=step;1 direction=rise result=time;2 direction=fall result=step;"
     "3 direction=fall threshold=20.25 result=time;2 direction=auto threshold=mean result=time;"
     "1 axis=z threshold=mean result=time;2 axis=z result=step",
     movies, TAME_FLOATS},
    {0}};

#define SWITCHING                              \
    {                                          \
        10, 11, 10, 12, 10, 50, 51, 49, 50, 52 \
    }

static const known_result known[] = {
    {"switch-time 2 direction=rise result=time", "z10 y1 x1", SWITCHING, {5}, 0},
    {"switch-time 2 direction=rise result=step", "z10 y1 x1", SWITCHING, {39.5}, 0},
    {0}};

static phrase draw(draft *state, const char *name)
{
    static const char *const options[] = {
        "result=time", "result=step", "threshold=mean result=time", "direction=fall result=time"};
    if (!has_frames(state) || depth_of(state) < 4)
        return (phrase){""};
    return phrase_of("switch-time 2 axis=%c %s", stack_axis_of(state),
                     DICE_PICK(&state->dice, options));
}

STEP_TEST(switch_time) = {
    .name = "switch-time",
    .reference = apply_switch_time,
    .rows = rows,
    .known = known,
    .draw = draw,
    .kind = "global",
};
