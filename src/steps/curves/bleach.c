#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "steps/columns.h"
#include "steps/compose.h"
#include "steps/curves/decay.h"
#include "steps/curves/frame_means.h"

enum { BACKGROUND, METHOD, MASK };
enum { RATIO, EXPONENTIAL };

/* A time point is dark, as behind a closed shutter, if it has less than these shares of the signal
 * of the nearest lit one, or of the brightest. Fading is not so sudden, and leaves more. */
#define SHARE_OF_NEAREST 0.1
#define SHARE_OF_BRIGHTEST 0.001

static const char *const method_names[] = {"ratio", "exponential", NULL};

static const vxm_parameter parameters[] = {
    [BACKGROUND] = {.name = "background",
                    .kind = VXM_NUMBER,
                    .lowest = -1e38,
                    .highest = 1e38,
                    .required = true,
                    .help = "The camera's offset: what a voxel reads in the dark. With too low a "
                            "one, the signal comes only part of the way back."},
    [METHOD] = {.name = "method",
                .kind = VXM_CHOICE,
                .choices = method_names,
                .default_text = "ratio",
                .help = "ratio makes all the means equal. exponential first fits A exp(-k t) + c "
                        "to them, with t the index, and so keeps real changes of brightness."},
    [MASK] = VXM_MEANS_MASK_PARAMETER,
};

/* The table of the host function. The means and the factors lie as `means` does. */
typedef struct bleaching {
    vxm_image means;
    int time_axis, method;
    double background;
    vxm_column_info columns[5];
    double factors[];
} bleaching;

/* One flash within the movie does not count, lest all else seem dark beside it. */
static double brightest_of(const double *signal, int64_t length)
{
    double highest = 0, second = 0;
    for (int64_t t = 0; t < length; t++) {
        second = signal[t] > highest ? highest : fmax(second, signal[t]);
        highest = fmax(highest, signal[t]);
    }
    return fmax(second, fmax(signal[0], signal[length - 1]));
}

/* Makes the dark time points NaN. It looks both ways, since a movie may start in the dark. */
static void drop_dark(double *signal, int64_t length, double brightest)
{
    for (int is_backward = 0; is_backward < 2; is_backward++) {
        double lit = 0;
        for (int64_t i = 0; i < length; i++) {
            double *at = &signal[is_backward ? length - 1 - i : i];
            if (isfinite(*at) && *at > fmax(SHARE_OF_NEAREST * lit, SHARE_OF_BRIGHTEST * brightest))
                lit = fmin(*at, brightest);
            else
                *at = NAN;
        }
    }
}

/* Of one position and channel. `curve` has room for two numbers at each time. Marks the time points
 * that are left as they are, and returns whether there is any other. */
static bool find_factors(bleaching *self, const double *means, int64_t first, int64_t stride,
                         double *curve, bool *is_left)
{
    const int64_t length = self->means.shape[self->time_axis];
    double *signal = curve, reference = NAN;
    for (int64_t t = 0; t < length; t++)
        curve[t] = means[first + t * stride] - self->background;
    const double brightest = brightest_of(curve, length);
    drop_dark(curve, length, brightest);
    /* A dye fades with each exposure, however far apart they are, so the fit is to the indices. */
    if (self->method == EXPONENTIAL)
        vxm_fit_decay(curve, length, signal = curve + length);
    for (int64_t t = 0; t < length; t++) {
        const bool is_lit = !isnan(curve[t]) && signal[t] > SHARE_OF_BRIGHTEST * brightest;
        reference = is_lit && isnan(reference) ? signal[t] : reference;
        self->factors[first + t * stride] = is_lit ? reference / signal[t] : 1;
        is_left[t] |= !is_lit;
    }
    return !isnan(reference);
}

static void fill_table(const bleaching *self, const double *means, double *cells)
{
    const int64_t *shape = self->means.shape, length = shape[self->time_axis];
    int64_t strides[VXM_AXES], index[3] = {0, 0, 0};
    vxm_dense_strides(VXM_AXES, shape, 1, strides);
    do {
        const int64_t at = index[0] * strides[VXM_P] + index[1] * strides[self->time_axis] +
                           index[2] * strides[VXM_C];
        if (shape[VXM_P] > 1)
            *cells++ = (double)index[0];
        *cells++ = (double)index[1];
        if (shape[VXM_C] > 1)
            *cells++ = (double)index[2];
        *cells++ = means[at] - self->background;
        *cells++ = self->factors[at];
    } while (vxm_next_index(3, (int64_t[]){shape[VXM_P], length, shape[VXM_C]}, index));
}

static vxm_status warn_of_dark(const vxm_node *node, const bool *is_left, vxm_error *error)
{
    enum { LONGEST_LIST = 100, LONGEST_RUN = 24 };
    const bleaching *self = node->table;
    const int64_t *shape = self->means.shape, length = shape[self->time_axis];
    char list[LONGEST_LIST + LONGEST_RUN] = "";
    int used = 0;
    int64_t count = 0;
    for (int64_t t = 0; t < length; t++) {
        const bool starts = !t || !is_left[t - 1], ends = t == length - 1 || !is_left[t + 1];
        count += is_left[t];
        if (is_left[t] && (starts || ends) && used < LONGEST_LIST)
            used += snprintf(list + used, sizeof list - (size_t)used, "%s%lld",
                             !starts ? " to "
                             : used  ? ", "
                                     : "",
                             (long long)t);
    }
    return count ? vxm_warn(node, error,
                            "left %lld of %lld time points unchanged%s, which are dark or nearly "
                            "so: t=%s%s",
                            (long long)count, (long long)length,
                            shape[VXM_P] * shape[VXM_C] > 1 ? " in a channel or position" : "",
                            list, used < LONGEST_LIST ? "" : " ...")
                 : VXM_OK;
}

static vxm_status make_table(vxm_node *node, vxm_error *error)
{
    bleaching *self = node->table;
    const int64_t *shape = self->means.shape, length = shape[self->time_axis];
    double *cells;
    VXM_TRY(vxm_start_table(node, &cells, error));
    double *curve = calloc((size_t)length, 2 * sizeof *curve + sizeof(bool));
    if (!curve)
        return VXM_FAIL_MEMORY(error);
    bool *is_left = (bool *)(curve + 2 * length), has_lit = false;
    int64_t strides[VXM_AXES];
    vxm_dense_strides(VXM_AXES, shape, 1, strides);
    for (int64_t i = 0; i < shape[VXM_P] * shape[VXM_C]; i++)
        has_lit |=
            find_factors(self, node->needs[0]->data,
                         i / shape[VXM_C] * strides[VXM_P] + i % shape[VXM_C] * strides[VXM_C],
                         strides[self->time_axis], curve, is_left);
    fill_table(self, node->needs[0]->data, cells);
    const vxm_status status =
        has_lit ? warn_of_dark(node, is_left, error)
                : VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                           "no time point has a mean above the background of %s: check that, and "
                           "any mask",
                           vxm_number_string(self->background).text);
    free(curve);
    return status;
}

static vxm_row_source describe_table(bleaching *self)
{
    static const vxm_table_plot plot = {
        0,       2, 1, "What the signal of each time point was multiplied by", "Time point (t)",
        "Factor"};
    const int64_t *shape = self->means.shape;
    vxm_row_source rows = {.row_count = vxm_product(shape, VXM_AXES), .columns = self->columns};
    if (shape[VXM_P] > 1)
        self->columns[rows.column_count++] =
            (vxm_column_info){.name = "p", .type = VXM_COLUMN_INT64};
    self->columns[rows.column_count++] = (vxm_column_info){.name = "t", .type = VXM_COLUMN_INT64};
    if (shape[VXM_C] > 1)
        self->columns[rows.column_count++] =
            (vxm_column_info){.name = "c", .type = VXM_COLUMN_INT64};
    rows.plot = rows.column_count == 1 ? &plot : NULL;
    self->columns[rows.column_count++] =
        (vxm_column_info){.name = "mean", .type = VXM_COLUMN_FLOAT64};
    self->columns[rows.column_count++] =
        (vxm_column_info){.name = "factor", .type = VXM_COLUMN_FLOAT64};
    return rows;
}

static vxm_status build(vxm_value **image, const vxm_argument *values, vxm_error *error)
{
    static const vxm_operator tabulating = {.kind = VXM_HOST_FUNCTION, .compute = make_table};
    const vxm_image *movie = (*image)->image;
    if (!memchr(movie->letter, 't', VXM_AXES))
        return VXM_FAIL(
            error, VXM_ERROR_ARGUMENT,
            "the image, %s, has no t axis: if its frames are time points, give --axes tyx",
            vxm_image_string(movie).text);
    vxm_value *means = *image, *table, *factors;
    VXM_TRY(vxm_add_frame_means(&means, &values[MASK], NULL, error));
    bleaching *self = vxm_graph_allocate(means->node->graph,
                                         (int64_t)sizeof *self + vxm_image_size(means->image));
    if (!self)
        return VXM_FAIL_MEMORY(error);
    *self = (bleaching){*means->image, movie->letter[VXM_T] ? VXM_T : VXM_Z, values[METHOD].choice,
                        .background = values[BACKGROUND].numbers[0]};
    const vxm_row_source rows = describe_table(self);
    VXM_TRY(vxm_add_table_function(&tabulating, &means, 1, self, &rows, &table, error));
    table->name = "factors";
    vxm_image_info info = {sizeof info, VXM_FLOAT64, VXM_AXES, .axes = "ptczyx"};
    memcpy(info.shape, self->means.shape, sizeof info.shape);
    VXM_TRY(vxm_add_host_image(table, &info, self->factors, &factors, error));
    const vxm_type type = vxm_computed_type(movie->type);
    VXM_TRY(vxm_convert(&factors, type, error));
    const double background = type == VXM_FLOAT32 ? (float)self->background : self->background;
    VXM_TRY(vxm_add_program(image, type, factors,
                            (vxm_op[]){{.code = VXM_OP_SUBTRACT, .a = background, .operand = -1},
                                       {.code = VXM_OP_MULTIPLY},
                                       {.code = VXM_OP_ADD, .a = background, .operand = -1}},
                            3, error));
    (*image)->extra = table;
    return VXM_OK;
}

const vxm_step vxm_step_bleach = {
    .name = "bleach",
    .summary = "Undo the fading of a time lapse",
    .help =
        "With m the mean of a time point's finite voxels, less the background, the result is "
        "(image - background) x m[0] / m[t] + background, for each channel on its own. A dark "
        "time point, whose m is under 10% of the nearest lit one's or 0.1% of the brightest, is "
        "left as it is, with a warning, and kept out of the fit. The result is "
        "float32, or float64 for float64 data. After `as b`, b.factors is a table of t, that "
        "mean and the factor.",
    .example = "bleach background=100",
    VXM_PARAMETERS(parameters),
    .build = build,
    .keeps_scale = vxm_always,
};
