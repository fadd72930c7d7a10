/* Borders, and references for the Gaussian steps. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "support/reference_steps.h"

int64_t shown_index(const char *border, int64_t centre, int64_t offset, int64_t length)
{
    int64_t i = centre + offset;
    while (i < 0 || i >= length) {
        if (strcmp(border, "reflect") == 0)
            i = i < 0 ? -1 - i : 2 * length - 1 - i;
        else if (strcmp(border, "mirror") == 0 && length > 1)
            i = i < 0 ? -i : 2 * length - 2 - i;
        else if (strcmp(border, "wrap") == 0)
            i += i < 0 ? length : -length;
        else if (strcmp(border, "nearest") == 0 || strcmp(border, "mirror") == 0)
            i = i < 0 ? 0 : length - 1;
        else if (strcmp(border, "constant") == 0)
            return -1;
        else if (strcmp(border, "flip") == 0)
            return centre - offset;
        else
            give_up("the reference knows no border '%s'", border);
    }
    return i;
}

static double *gaussian_weights(double sigma, int64_t radius)
{
    double *weights = allocate(2 * radius + 1, sizeof *weights), sum = 0;
    for (int64_t k = -radius; k <= radius; k++) {
        weights[radius + k] = exp(-(double)(k * k) / (2 * sigma * sigma));
        sum += weights[radius + k];
    }
    for (int64_t k = 0; k <= 2 * radius; k++)
        weights[k] /= sum;
    return weights;
}

void blur_axis(reference *data, int axis, double sigma, int64_t radius, const char *border)
{
    const int64_t length = data->info.shape[axis], stride = axis_stride(&data->info, axis);
    double *weights = gaussian_weights(sigma, radius);
    const int64_t taps = 2 * radius + 1;
    int64_t *shown = allocate(length * taps, sizeof *shown);
    for (int64_t i = 0; i < length * taps; i++)
        shown[i] = shown_index(border, i / taps, i % taps - radius, length);

    reference blurred = reference_create(data->info);
    for (int64_t voxel = voxel_count(&data->info) - 1; voxel >= 0; voxel--) {
        const int64_t i = voxel / stride % length;
        double sum = 0, magnitude = 0;
        for (int64_t k = 0; k <= 2 * radius; k++) {
            if (shown[i * taps + k] < 0)
                continue;
            const int64_t from = voxel + (shown[i * taps + k] - i) * stride;
            sum += weights[k] * data->values[from];
            magnitude = data->magnitudes[from] > magnitude ? data->magnitudes[from] : magnitude;
        }
        blurred.values[voxel] = sum;
        blurred.magnitudes[voxel] = magnitude;
    }
    reference_replace(data, blurred);
    free(shown);
    free(weights);
}

bool apply_gaussian(const step_call *call, reference *data)
{
    const double truncate = strtod(call_value(call, "truncate", "4"), NULL);
    double sigmas[VXM_MAX_AXES] = {0};
    if (!numbers_by_axis(call->bare, &data->info, sigmas))
        return false;
    for (int a = 0; a < data->info.ndim; a++)
        if (sigmas[a] > 0)
            blur_axis(data, a, sigmas[a], (int64_t)floor(truncate * sigmas[a] + 0.5),
                      call_value(call, "border", "reflect"));
    mark_computed(data);
    return true;
}

bool apply_subtract_background(const step_call *call, reference *data)
{
    const int64_t count = voxel_count(&data->info);
    double *original = copy_of_values(data);
    const bool suits = apply_gaussian(call, data);
    for (int64_t i = 0; i < count; i++)
        data->values[i] = original[i] - data->values[i];
    free(original);
    return suits;
}
