/* References for the steps that correct or rescale values by figures taken over many voxels. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "support/reference_steps.h"

/* A flat or dark that is a stack, reduced to the value for the data's voxel at `position`. */
static double reduced_value(const image *stack, const vxm_image_info *data, const int64_t *position,
                            const char *op)
{
    int64_t pooled[VXM_MAX_AXES], strides[VXM_MAX_AXES], first = 0, count = 1;
    for (int a = 0; a < stack->info.ndim; a++) {
        const int own = find_axis(data, stack->info.axes[a]);
        const bool kept = own >= 0 && (strchr("yxc", data->axes[own]) || strcmp(op, "none") == 0);
        strides[a] = axis_stride(&stack->info, a);
        count *= pooled[a] = kept ? 1 : stack->info.shape[a];
        first += kept ? position[own] * strides[a] : 0;
    }
    double *line = allocate(count, sizeof *line);
    int64_t at[VXM_MAX_AXES] = {0}, k = 0;
    do {
        int64_t offset = first;
        for (int a = 0; a < stack->info.ndim; a++)
            offset += at[a] * strides[a];
        line[k++] = image_get(stack, offset);
    } while (next_position(stack->info.ndim, pooled, at));
    const double value = count == 1 ? line[0] : reduce_line(op, line, count);
    free(line);
    return value;
}

static double field_value(const step_call *call, const char *name, const vxm_image_info *data,
                          const int64_t *position)
{
    char *end;
    const double number = strtod(name, &end);
    if (*end == '\0')
        return number;
    return reduced_value(&call->operand[strcmp(name, "image1") == 0], data, position,
                         call_value(call, "reduce", "mean"));
}

/* Whether the frames of a flat or dark could be one for each of the data's channels. */
static bool may_hold_channels(const step_call *call, const char *name, const vxm_image_info *data)
{
    if (strncmp(name, "image", strlen("image")) != 0 ||
        strcmp(call_value(call, "reduce", "mean"), "none") == 0)
        return false;
    const vxm_image_info *field = &call->operand[strcmp(name, "image1") == 0].info;
    const int64_t channels = group_count(data, "c");
    return channels > 1 && group_count(field, "c") == 1 && find_axis(field, 'z') >= 0 &&
           group_count(field, "z") == channels;
}

bool apply_flatfield(const step_call *call, reference *data)
{
    /* Bare arrays carry no frame numbers to interpolate by. */
    if (strcmp(call_value(call, "interpolate", "false"), "true") == 0)
        return false;
    if (may_hold_channels(call, call->bare, &data->info) ||
        may_hold_channels(call, call_value(call, "dark", "0"), &data->info))
        return false;
    const double low = call_number(call, "min", -INFINITY);
    const double high = call_number(call, "max", INFINITY);
    int64_t position[VXM_MAX_AXES] = {0}, i = 0;
    do {
        const double dark = field_value(call, call_value(call, "dark", "0"), &data->info, position);
        const double span = field_value(call, call->bare, &data->info, position) - dark;
        const double value = (data->values[i] - dark) / (span == 0 ? 1e-9 : span);
        data->values[i] = isnan(value) ? value : fmin(fmax(value, low), high);
        data->magnitudes[i++] = 0;
    } while (next_position(data->info.ndim, data->info.shape, position));
    mark_computed(data);
    return true;
}

bool apply_neglog(const step_call *call, reference *data)
{
    const double least = call->bare ? strtod(call->bare, NULL) : 1e-6;
    for (int64_t i = voxel_count(&data->info) - 1; i >= 0; i--) {
        data->values[i] = -log(data->values[i] < least ? least : data->values[i]);
        data->magnitudes[i] = 1;
    }
    mark_computed(data);
    return true;
}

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

/* The axes that tell one volume from another. */
static const char *volume_letters(const vxm_image_info *info)
{
    return find_axis(info, 'z') >= 0 ? "ptc" : "pc";
}

bool apply_normalize(const step_call *call, reference *data)
{
    step_call crop = {0};
    for (int k = 0; k < call->count; k++) {
        crop.keys[crop.count] = call->keys[k];
        crop.values[crop.count] = call->values[k];
        crop.count += strcmp(call->keys[k], "to") != 0;
    }
    const int64_t count = voxel_count(&data->info);
    reference region = reference_create(data->info);
    memcpy(region.values, data->values, (size_t)count * sizeof *data->values);
    const bool suits = apply_crop(&crop, &region);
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

/* False if the limits cross. */
static bool rescale_group(const step_call *call, reference *data, int64_t group, vxm_type type)
{
    const char *per = per_letters(call);
    char *comma;
    const double first = strtod(call_value(call, "percentiles", "0,100"), &comma);
    const double second = strtod(comma + 1, NULL);
    const double without_data = call_number(call, "min", call_number(call, "max", 0));
    sample s = sample_create(data, per, group);
    const double low = call_number(call, "min", s.count ? percentile_of(&s, first) : without_data);
    const double high =
        call_number(call, "max", s.count ? percentile_of(&s, second) : without_data);
    free(s.sorted);
    const double lowest = traits[type].is_float ? 0 : traits[type].lowest;
    const double highest = traits[type].is_float ? 1 : traits[type].highest;
    for (int64_t i = voxel_count(&data->info) - 1; i >= 0; i--) {
        if (group_of(&data->info, per, i) != group)
            continue;
        const double value = data->values[i];
        const double part = high > low ? (value - low) / (high - low) : 0;
        const double mapped = fmin(fmax(part * (highest - lowest) + lowest, lowest), highest);
        data->values[i] = cast_to(type, isnan(value) ? NAN : mapped);
        data->magnitudes[i] = 0;
    }
    return low <= high;
}

bool apply_rescale(const step_call *call, reference *data)
{
    int type = 0;
    while (strcmp(call->bare, traits[type].name) != 0)
        if (++type == TYPE_COUNT)
            return false;
    for (int64_t g = group_count(&data->info, per_letters(call)) - 1; g >= 0; g--)
        if (!rescale_group(call, data, g, (vxm_type)type))
            return false;
    data->info.type = (vxm_type)type;
    if (traits[type].is_float)
        mark_computed(data);
    return true;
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

bool apply_switch_time(const step_call *call, reference *data)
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
