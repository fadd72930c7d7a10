/* References for the filters that are not linear: medians and the bilateral filter. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "support/reference_steps.h"

/* The voxels round one centre, as the border shows them. */
typedef struct window {
    const reference *data;
    const char *border;
    int64_t sizes[VXM_MAX_AXES];
    int64_t count;
    int64_t *sources; /* voxel offsets, the first axis fastest; -1 for the constant */
} window;

static window window_create(const reference *data, const char *border, const double *sizes)
{
    window w = {.data = data, .border = border, .count = 1};
    for (int a = 0; a < data->info.ndim; a++)
        w.count *= w.sizes[a] = (int64_t)sizes[a];
    w.sources = allocate(w.count, sizeof *w.sources);
    return w;
}

static void window_move(window *w, const int64_t *centre)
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

static double window_value(const window *w, int64_t tap)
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
static double value_of_rank(double *values, int64_t count, int64_t rank)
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

static bool take_medians(const char *size, const char *border, reference *data)
{
    double sizes[VXM_MAX_AXES] = {1, 1, 1, 1, 1, 1};
    if (!numbers_by_axis(size, &data->info, sizes))
        return false;
    window w = window_create(data, border, sizes);
    double *values = allocate(w.count, sizeof *values);
    reference result = reference_create(data->info);
    int64_t position[VXM_MAX_AXES] = {0}, i = 0;
    do {
        window_move(&w, position);
        for (int64_t tap = 0; tap < w.count; tap++)
            values[tap] = window_value(&w, tap);
        result.values[i] =
            isnan(data->values[i]) ? NAN : value_of_rank(values, w.count, w.count / 2);
        i++;
    } while (next_position(data->info.ndim, data->info.shape, position));
    free(values);
    free(w.sources);
    reference_replace(data, result);
    return true;
}

bool apply_median(const step_call *call, reference *data)
{
    return take_medians(call->bare, call_value(call, "border", "reflect"), data);
}

bool apply_outliers(const step_call *call, reference *data)
{
    const double threshold = strtod(call->bare, NULL);
    const char *kind = call_value(call, "kind", "bright");
    const bool bright = strcmp(kind, "dark") != 0, dark = strcmp(kind, "bright") != 0;
    const int64_t count = voxel_count(&data->info);
    double *original = copy_of_values(data);
    const bool suits =
        take_medians(call_value(call, "size", "3"), call_value(call, "border", "reflect"), data);
    for (int64_t i = 0; i < count; i++) {
        const double excess = original[i] - data->values[i];
        if (!(bright && excess > threshold) && !(dark && -excess > threshold))
            data->values[i] = original[i];
    }
    free(original);
    return suits;
}

static window frame_window(const reference *data, const char *border, int64_t radius)
{
    double sizes[VXM_MAX_AXES] = {1, 1, 1, 1, 1, 1};
    numbers_by_axis(phrase_of("%d", (int)(2 * radius + 1)).text, &data->info, sizes);
    return window_create(data, border, sizes);
}

static double median_of_finite_neighbours(const window *w)
{
    double finite[9] = {0};
    int64_t count = 0;
    for (int64_t tap = 0; tap < w->count; tap++)
        if (w->sources[tap] >= 0 && isfinite(window_value(w, tap)))
            finite[count++] = window_value(w, tap);
    return count ? value_of_rank(finite, count, (count - 1) / 2) : 0;
}

bool apply_fill_nan(const step_call *call, reference *data)
{
    const char *value = call->bare ? call->bare : "0";
    const bool by_median = strcmp(value, "median") == 0;
    const double number = cast_to(data->info.type, strtod(value, NULL));
    window w = frame_window(data, "constant", 1);
    reference result = reference_create(data->info);
    int64_t position[VXM_MAX_AXES] = {0}, i = 0;
    do {
        result.values[i] = data->values[i];
        if (!isfinite(data->values[i])) {
            window_move(&w, position);
            result.values[i] = by_median ? median_of_finite_neighbours(&w) : number;
        }
        i++;
    } while (next_position(data->info.ndim, data->info.shape, position));
    free(w.sources);
    reference_replace(data, result);
    return true;
}

/* The square of a tap's distance from the centre. */
static double squared_distance(const window *w, int64_t tap)
{
    int64_t sum = 0;
    for (int a = 0; a < w->data->info.ndim; tap /= w->sizes[a++]) {
        const int64_t offset = tap % w->sizes[a] - w->sizes[a] / 2;
        sum += offset * offset;
    }
    return (double)sum;
}

static void smooth_once(reference *data, double sigma, double delta, int64_t radius,
                        const char *border)
{
    window w = frame_window(data, border, radius);
    double *spatial = allocate(w.count, sizeof *spatial);
    for (int64_t tap = 0; tap < w.count; tap++)
        spatial[tap] = exp(-squared_distance(&w, tap) / (2 * sigma * sigma));
    reference result = reference_create(data->info);
    int64_t position[VXM_MAX_AXES] = {0}, i = 0;
    do {
        window_move(&w, position);
        double sum = 0, weights = 0;
        for (int64_t tap = 0; tap < w.count; tap++) {
            const double value = window_value(&w, tap), gap = (value - data->values[i]) / delta;
            const double weight = spatial[tap] * exp(-gap * gap / 2);
            sum += weight * value;
            weights += weight;
            if (w.sources[tap] >= 0 && data->magnitudes[w.sources[tap]] > result.magnitudes[i])
                result.magnitudes[i] = data->magnitudes[w.sources[tap]];
        }
        result.values[i++] = sum / weights;
    } while (next_position(data->info.ndim, data->info.shape, position));
    free(spatial);
    free(w.sources);
    reference_replace(data, result);
}

bool apply_bilateral(const step_call *call, reference *data)
{
    const double sigma = strtod(call->bare, NULL), delta = call_number(call, "delta", NAN);
    const int64_t radius = (int64_t)call_number(call, "radius", ceil(2.5 * sigma));
    const char *border = call_value(call, "border", "reflect");
    double in_frame[VXM_MAX_AXES] = {0};
    numbers_by_axis("1", &data->info, in_frame);
    for (int a = 0; a < data->info.ndim; a++) {
        if (in_frame[a] == 0)
            continue;
        if (strcmp(border, "flip") == 0 && data->info.shape[a] < 2 * radius)
            return false;
        if (strcmp(call_value(call, "presmooth", "false"), "true") == 0)
            blur_axis(data, a, sigma, radius, border);
    }
    for (int left = (int)call_number(call, "iterations", 1); left > 0; left--)
        smooth_once(data, sigma, delta, radius, border);
    mark_computed(data);
    return true;
}
