/* The reference, cases and random calls of project. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "support/step_test.h"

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

/* May reorder the line. */
static double reduce_line(const char *op, double *line, int64_t length)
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
    if (strcmp(op, "median") == 0)
        return median_of(line, length);
    qsort(line, (size_t)length, sizeof *line, compare_values);
    if (strcmp(op, "min") == 0)
        return line[0];
    if (strcmp(op, "max") == 0)
        return line[length - 1];
    give_up("the reference knows no projection '%s'", op);
}

static bool apply_project(const step_call *call, reference *data)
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

static const char *const stacks_to_project[] = {
    "z5 y7 x11",   "z1 y1 x1",       "z1",          "z8",          "z2 y3 x1",
    "t6 y3 x5",    "t2 z4 c2 y5 x7", "z6 y7 x3 c3", "x5 y7 z4 t2", "z4100 y1 x3",
    "z3 y2 x4099", "z33 y16 x64",    "z70 y9 x67",  NULL};
static const char *const rows_to_project[] = {"z3 y6 x11", "y1 x1",    "x5 y4 c3",
                                              "y5 x4100",  "y517 x66", NULL};

#define PROJECTIONS(axis) \
    "max" axis ";min" axis ";sum" axis ";mean" axis ";std" axis ";median" axis ";argmax" axis

static const row rows[] = {
    {PROJECTIONS(""), stacks_to_project, EACH_ONCE},
    {PROJECTIONS(" axis=y") ";" PROJECTIONS(" axis=x"), rows_to_project, EACH_ONCE},
    {PROJECTIONS(" axis=t") ";max axis=c;mean axis=c;median axis=p", hyperstacks, EACH_ONCE},
    {0}};

static phrase draw(draft *state, const char *name)
{
    static const char *const ops[] = {"max", "min", "sum", "mean", "std", "median", "argmax"};
    return draw_projection(state, DICE_PICK(&state->dice, ops));
}

STEP_TEST(project) = {
    .name = "project",
    .reference = apply_project,
    .rows = rows,
    .draw = draw,
};
