/* References for the steps that change an image's shape. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "support/reference_steps.h"

int compare_values(const void *first, const void *second)
{
    const double a = *(const double *)first, b = *(const double *)second;
    return a == b ? !signbit(a) - !signbit(b) : (a > b) - (a < b);
}

static double sum_of(const double *values, int64_t count)
{
    double sum = 0;
    for (int64_t i = 0; i < count; i++)
        sum += values[i];
    return sum;
}

static double deviation_of(const double *values, int64_t count)
{
    const double mean = sum_of(values, count) / (double)count;
    double squares = 0;
    for (int64_t i = 0; i < count; i++)
        squares += (values[i] - mean) * (values[i] - mean);
    return sqrt(squares / (double)count);
}

/* The first NaN, or else the first of the largest values. */
static int64_t first_largest(const double *values, int64_t count)
{
    int64_t best = 0;
    for (int64_t i = 1; i < count && !isnan(values[best]); i++)
        if (isnan(values[i]) || values[i] > values[best])
            best = i;
    return best;
}

double reduce_line(const char *op, double *line, int64_t length)
{
    if (strcmp(op, "sum") == 0)
        return sum_of(line, length);
    if (strcmp(op, "mean") == 0)
        return sum_of(line, length) / (double)length;
    if (strcmp(op, "std") == 0)
        return deviation_of(line, length);
    const int64_t largest = first_largest(line, length);
    if (strcmp(op, "argmax") == 0)
        return (double)largest;
    if (isnan(line[largest]))
        return NAN;
    qsort(line, (size_t)length, sizeof *line, compare_values);
    if (strcmp(op, "min") == 0)
        return line[0];
    if (strcmp(op, "max") == 0)
        return line[length - 1];
    if (strcmp(op, "median") == 0)
        return (line[(length - 1) / 2] + line[length / 2]) / 2;
    give_up("the reference knows no projection '%s'", op);
}

bool apply_project(const step_call *call, reference *data)
{
    const char *op = call->bare;
    const int axis = named_axis(&data->info, call_value(call, "axis", "z")[0]);
    if (axis < 0)
        return false;
    const int64_t length = data->info.shape[axis], stride = axis_stride(&data->info, axis);
    vxm_image_info info = data->info;
    drop_axis(&info, axis);
    reference result = reference_create(info);
    double *line = allocate(length, sizeof *line);
    for (int64_t i = voxel_count(&info) - 1; i >= 0; i--) {
        const int64_t first = i / stride * stride * length + i % stride;
        for (int64_t k = 0; k < length; k++) {
            line[k] = data->values[first + k * stride];
            result.magnitudes[i] = fmax(result.magnitudes[i], finite_magnitude(line[k]));
        }
        result.values[i] = reduce_line(op, line, length);
        if (strcmp(op, "median") == 0)
            result.magnitudes[i] =
                fmax(finite_magnitude(line[(length - 1) / 2]), finite_magnitude(line[length / 2]));
    }
    free(line);
    if (strcmp(op, "argmax") == 0)
        result.info.type = VXM_INT32;
    else if (strcmp(op, "max") != 0 && strcmp(op, "min") != 0)
        mark_computed(&result);
    /* A square root halves the digits of a variance near zero. */
    if (strcmp(op, "std") == 0)
        result.precision = ACCURACY_RULE;
    reference_replace(data, result);
    return true;
}

typedef struct slice {
    int64_t start, step, count;
    bool drops_axis;
} slice;

static int64_t slice_end(int64_t given, int64_t length, int64_t step)
{
    const int64_t index = given < 0 ? given + length : given;
    const int64_t lowest = step < 0 ? -1 : 0, highest = lowest + length;
    if (index < lowest)
        return lowest;
    return index > highest ? highest : index;
}

static slice parse_slice(const char *text, int64_t length)
{
    int64_t parts[3] = {0};
    bool given[3] = {false};
    const bool single = strchr(text, ':') == NULL;
    for (int i = 0; i < 3; i++) {
        char *end;
        parts[i] = strtoll(text, &end, 10);
        given[i] = end != text;
        text = end + (*end == ':');
    }
    if (single)
        return (slice){parts[0] < 0 ? parts[0] + length : parts[0], 1,
                       parts[0] >= -length && parts[0] < length, true};
    const int64_t step = given[2] ? parts[2] : 1, far = step < 0 ? -length - 1 : length;
    slice s = {.start = slice_end(given[0] ? parts[0] : -1 - far, length, step), .step = step};
    const int64_t stop = slice_end(given[1] ? parts[1] : far, length, step);
    for (int64_t i = s.start; step > 0 ? i < stop : i > stop; i += step)
        s.count++;
    return s;
}

bool apply_crop(const step_call *call, reference *data)
{
    vxm_image_info info = data->info;
    slice slices[VXM_MAX_AXES] = {{0}};
    for (int a = 0; a < info.ndim; a++)
        slices[a] = parse_slice(":", info.shape[a]);
    for (int k = 0; k < call->count; k++) {
        const int a = named_axis(&info, call->keys[k][0]);
        if (a < 0)
            return false;
        slices[a] = parse_slice(call->values[k], info.shape[a]);
        info.shape[a] = slices[a].count;
        info.spacing[a] *= (double)llabs(slices[a].step);
    }
    if (voxel_count(&info) == 0)
        return false;
    reference result = reference_create(info);
    int64_t position[VXM_MAX_AXES] = {0}, i = 0;
    do {
        int64_t from = 0;
        for (int a = 0; a < info.ndim; a++)
            from = from * data->info.shape[a] + slices[a].start + position[a] * slices[a].step;
        result.values[i++] = data->values[from];
    } while (next_position(info.ndim, info.shape, position));
    for (int a = info.ndim - 1; a >= 0; a--)
        if (slices[a].drops_axis)
            drop_axis(&result.info, a);
    reference_replace(data, result);
    return true;
}

static void bin_axis(reference *data, int axis, int64_t factor, bool mean)
{
    const int64_t length = data->info.shape[axis], stride = axis_stride(&data->info, axis);
    const int64_t blocks = length / factor;
    vxm_image_info info = data->info;
    info.shape[axis] = blocks;
    info.spacing[axis] *= (double)factor;
    reference result = reference_create(info);
    for (int64_t i = voxel_count(&info) - 1; i >= 0; i--) {
        const int64_t line = i / stride / blocks, block = i / stride % blocks;
        for (int64_t k = 0; k < factor; k++) {
            const int64_t from = (line * length + block * factor + k) * stride + i % stride;
            result.values[i] += data->values[from];
            result.magnitudes[i] = fmax(result.magnitudes[i], data->magnitudes[from]);
        }
        if (mean)
            result.values[i] /= (double)factor;
    }
    reference_replace(data, result);
}

bool apply_bin(const step_call *call, reference *data)
{
    double factors[VXM_MAX_AXES] = {1, 1, 1, 1, 1, 1};
    if (!numbers_by_axis(call->bare, &data->info, factors))
        return false;
    for (int a = 0; a < data->info.ndim; a++) {
        if ((int64_t)factors[a] > data->info.shape[a])
            return false;
        bin_axis(data, a, (int64_t)factors[a], strcmp(call_value(call, "op", "mean"), "mean") == 0);
    }
    mark_computed(data);
    return true;
}
