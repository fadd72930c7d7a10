#include "support/reference_windows.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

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

window window_create(const reference *data, const char *border, const double *sizes)
{
    window w = {.data = data, .border = border, .count = 1};
    for (int a = 0; a < data->info.ndim; a++)
        w.count *= w.sizes[a] = (int64_t)sizes[a];
    w.sources = allocate(w.count, sizeof *w.sources);
    return w;
}

window frame_window(const reference *data, const char *border, int64_t radius)
{
    double sizes[VXM_MAX_AXES] = {1, 1, 1, 1, 1, 1};
    numbers_by_axis(phrase_of("%d", (int)(2 * radius + 1)).text, &data->info, sizes);
    return window_create(data, border, sizes);
}

void window_move(window *w, const int64_t *centre)
{
    const vxm_image_info *info = &w->data->info;
    int64_t count = 1;
    w->sources[0] = 0;
    for (int a = 0; a < info->ndim; count *= w->sizes[a++]) {
        /* Backwards, so that the offsets of the earlier axes are overwritten last. */
        for (int64_t k = w->sizes[a] - 1; k >= 0; k--) {
            const int64_t shown =
                shown_index(w->border, centre[a], k - w->sizes[a] / 2, info->shape[a]);
            for (int64_t i = 0; i < count; i++)
                w->sources[k * count + i] =
                    shown < 0 || w->sources[i] < 0 ? -1 : w->sources[i] * info->shape[a] + shown;
        }
    }
}

double window_value(const window *w, int64_t tap)
{
    return w->sources[tap] < 0 ? 0 : w->data->values[w->sources[tap]];
}

static bool sorts_below(double a, double b)
{
    if (isnan(a) || isnan(b))
        return !isnan(b);
    return a == b ? signbit(a) && !signbit(b) : a < b;
}

/* Hoare's selection, which reorders the values. Sorting each window would be too slow. */
double value_of_rank(double *values, int64_t count, int64_t rank)
{
    for (int64_t low = 0, high = count - 1; low < high;) {
        const double pivot = values[rank];
        int64_t i = low, j = high;
        while (i <= j) {
            while (sorts_below(values[i], pivot))
                i++;
            while (sorts_below(pivot, values[j]))
                j--;
            if (i <= j) {
                const double moved = values[i];
                values[i++] = values[j];
                values[j--] = moved;
            }
        }
        low = j < rank ? i : low;
        high = rank < i ? j : high;
    }
    return values[rank];
}
