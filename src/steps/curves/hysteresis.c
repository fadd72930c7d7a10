#include <string.h>

#include "steps/columns.h"
#include "steps/curves/frame_means.h"

enum { FIELD, MASK, Y, X, SATURATION, LINEAR };
enum { FIELD_COLUMN, MAGNETIZATION_COLUMN, BRANCH_COLUMN, COLUMN_COUNT };
enum { LOW, HIGH };

/* A measured field jitters, so it has turned only once it is back by this share of its range. */
#define TURNING_SHARE 0.05
#define STRAY_MAGNETIZATION 2.0

static const vxm_parameter parameters[] = {
    [FIELD] = {.name = "field",
               .kind = VXM_OPERAND,
               .is_column = true,
               .passes_unit = true,
               .required = true,
               .bare = true,
               .help = "The applied field at each frame, in any unit, as in log.csv::field. It "
                       "must take both signs."},
    [MASK] = VXM_MEANS_MASK_PARAMETER,
    [Y] = {.name = "y", .kind = VXM_SLICE, .help = "The rows of the region. Default: all."},
    [X] = {.name = "x", .kind = VXM_SLICE, .help = "Its columns. Default: all."},
    [SATURATION] =
        {.name = "saturation",
         .kind = VXM_NUMBER,
         .lowest = 1e-9,
         .highest = 1,
         .default_text = "0.9",
         .help = "The sample is saturated where the field is beyond this share of each extreme."},
    [LINEAR] = {.name = "linear",
                .kind = VXM_FLAG,
                .default_text = "false",
                .help = "First remove the slope that both saturated ends share, such as a lens's "
                        "Faraday rotation."},
};

typedef struct loop {
    const double *field;
    int64_t length;
    double extremes[2], saturation;
    bool removes_slope;
} loop;

static bool is_saturated(const loop *self, int64_t i, int side)
{
    return side == HIGH ? self->field[i] >= self->saturation * self->extremes[HIGH]
                        : self->field[i] <= self->saturation * self->extremes[LOW];
}

/* Over the saturated frames of one side that have a mean. */
static double saturated_mean(const loop *self, const double *means, const double *values, int side)
{
    double sum = 0, count = 0;
    for (int64_t i = 0; i < self->length; i++) {
        const bool counts = is_saturated(self, i, side) && isfinite(means[i]);
        sum += counts ? values[i] : 0;
        count += counts;
    }
    return sum / count;
}

/* One slope, with an intercept for each side. */
static double common_slope(const loop *self, const double *means)
{
    double products = 0, squares = 0;
    for (int side = LOW; side <= HIGH; side++) {
        const double field = saturated_mean(self, means, self->field, side),
                     mean = saturated_mean(self, means, means, side);
        for (int64_t i = 0; i < self->length; i++) {
            if (!is_saturated(self, i, side) || !isfinite(means[i]))
                continue;
            products += (self->field[i] - field) * (means[i] - mean);
            squares += (self->field[i] - field) * (self->field[i] - field);
        }
    }
    return squares > 1e-24 * self->extremes[HIGH] * self->extremes[HIGH] ? products / squares : NAN;
}

static vxm_status fill_magnetization(const loop *self, const double *means, double *cells,
                                     vxm_error *error)
{
    const double slope = self->removes_slope ? common_slope(self, means) : 0;
    double ends[2];
    for (int side = LOW; side <= HIGH; side++) {
        if (isnan(ends[side] = saturated_mean(self, means, means, side)))
            return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                            "the region has no finite voxel at saturation: check the mask");
        ends[side] -= slope * saturated_mean(self, means, self->field, side);
    }
    if (isnan(slope))
        return VXM_FAIL(
            error, VXM_ERROR_ARGUMENT,
            "linear needs several fields at a saturated end, but each has one: lower saturation");
    if (ends[LOW] == ends[HIGH])
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "the region is as bright at both saturated ends, so it shows no loop");
    for (int64_t i = 0; i < self->length; i++, cells += COLUMN_COUNT) {
        cells[FIELD_COLUMN] = self->field[i];
        cells[MAGNETIZATION_COLUMN] =
            (2 * (means[i] - slope * self->field[i]) - ends[HIGH] - ends[LOW]) /
            (ends[HIGH] - ends[LOW]);
    }
    return VXM_OK;
}

/* The last frame of the branch that starts at `start`: the field's extreme before it turns back,
 * and on a plateau the last. */
static int64_t end_of_branch(const loop *self, int64_t start)
{
    const double *field = self->field,
                 turn = TURNING_SHARE * (self->extremes[HIGH] - self->extremes[LOW]);
    int64_t lowest = start, highest = start, i = start;
    for (; i < self->length && field[highest] - field[lowest] <= turn; i++) {
        lowest = field[i] <= field[lowest] ? i : lowest;
        highest = field[i] >= field[highest] ? i : highest;
    }
    const double direction = highest > lowest ? 1 : -1;
    for (int64_t extreme = vxm_max(lowest, highest); i < self->length; i++) {
        extreme = direction * (field[i] - field[extreme]) >= 0 ? i : extreme;
        if (direction * (field[extreme] - field[i]) > turn)
            return extreme;
    }
    return self->length - 1;
}

/* Column `y` where column `x` changes its sign; NaN if it does not. Of several changes it takes the
 * first that leaves the most frames on their own side, so that a stray frame does not decide.
 * Frames without a mean are passed over. */
static double at_zero(const double *cells, int64_t first, int64_t last, int x, int y)
{
    const double *start = cells + first * COLUMN_COUNT, *end = cells + last * COLUMN_COUNT,
                 *before = NULL;
    const double direction = end[FIELD_COLUMN] > start[FIELD_COLUMN] ? 1 : -1;
    double found = NAN;
    int64_t lead = 0, best = INT64_MIN;
    for (const double *row = start; row <= end; row += COLUMN_COUNT) {
        if (isnan(row[MAGNETIZATION_COLUMN]))
            continue;
        if (before && before[x] != 0 && before[x] * row[x] <= 0 && lead > best) {
            found = before[y] + (row[y] - before[y]) * before[x] / (before[x] - row[x]);
            best = lead;
        }
        lead += (direction * row[x] < 0) - (direction * row[x] > 0);
        before = row;
    }
    return found;
}

static vxm_status warn_of_strays(const vxm_node *node, const double *cells, vxm_error *error)
{
    const loop *self = node->table;
    int64_t count = 0, first = 0;
    for (int64_t i = self->length - 1; i >= 0; i--) {
        const bool strays =
            fabs(cells[i * COLUMN_COUNT + MAGNETIZATION_COLUMN]) > STRAY_MAGNETIZATION;
        count += strays;
        first = strays ? i : first;
    }
    return count ? vxm_warn(node, error,
                            "%lld of %lld frames, from frame %lld on, lie far beyond saturation: "
                            "the lamp may flicker, or the region show no loop",
                            (long long)count, (long long)self->length, (long long)first)
                 : VXM_OK;
}

static vxm_status add_found(const vxm_node *node, const char *name, size_t count, double **values,
                            vxm_error *error)
{
    const vxm_found_entry entry = {node->step, name, .count = count, .value = node->results[0]->id};
    return vxm_found_add(&node->graph->found, entry, values, error);
}

static vxm_status make_table(vxm_node *node, vxm_error *error)
{
    const loop *self = node->table;
    double *cells, *coercivities, *remanences, *bias;
    VXM_TRY(vxm_start_table(node, &cells, error));
    VXM_TRY(fill_magnetization(self, node->needs[0]->data, cells, error));
    size_t branches = 0;
    for (int64_t start = 0; start < self->length - 1; start = end_of_branch(self, start))
        branches++;
    VXM_TRY(add_found(node, "coercivity", branches, &coercivities, error));
    VXM_TRY(add_found(node, "remanence", branches, &remanences, error));
    VXM_TRY(add_found(node, "bias", 1, &bias, error));
    /* The bias is that of the last loop. A first branch may start from a virgin state. */
    double crossed = *bias = NAN;
    for (int64_t branch = 0, start = 0, end; start < self->length - 1; branch++, start = end) {
        end = end_of_branch(self, start);
        for (int64_t i = start + 1; i <= end; i++)
            cells[i * COLUMN_COUNT + BRANCH_COLUMN] = (double)branch;
        coercivities[branch] = at_zero(cells, start, end, MAGNETIZATION_COLUMN, FIELD_COLUMN);
        remanences[branch] = at_zero(cells, start, end, FIELD_COLUMN, MAGNETIZATION_COLUMN);
        const bool is_virgin = !branch && fabs(cells[MAGNETIZATION_COLUMN]) < 0.5;
        if (isfinite(coercivities[branch]) && !is_virgin) {
            *bias = (crossed + coercivities[branch]) / 2;
            crossed = coercivities[branch];
        }
    }
    return warn_of_strays(node, cells, error);
}

static vxm_status take_field(const vxm_image *movie, const vxm_argument *given, loop *self,
                             vxm_error *error)
{
    const int64_t count =
        given->image ? vxm_product(given->image->image->shape, VXM_AXES) : given->count;
    self->field = given->image ? given->column : given->numbers;
    if (count != self->length || given->choice == ':')
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "field %s has %lld values, but the image is %s: give one for each frame",
                        given->text, (long long)count, vxm_image_string(movie).text);
    for (int64_t i = 0; i < count; i++) {
        if (!isfinite(self->field[i]))
            return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                            "field %s has no finite value for frame %lld", given->text,
                            (long long)i);
        self->extremes[LOW] = fmin(self->extremes[LOW], self->field[i]);
        self->extremes[HIGH] = fmax(self->extremes[HIGH], self->field[i]);
    }
    return self->extremes[LOW] < 0 && self->extremes[HIGH] > 0
               ? VXM_OK
               : VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                          "field %s must take both signs, so that the sample is saturated both "
                          "ways: for a curve of the means alone, use stats per=t",
                          given->text);
}

static vxm_status build(vxm_value **image, const vxm_argument *values, vxm_error *error)
{
    static const vxm_operator tabulating = {.kind = VXM_HOST_FUNCTION, .compute = make_table};
    static const vxm_column_info columns[] = {{.name = "field", .type = VXM_COLUMN_FLOAT64},
                                              {.name = "magnetization", .type = VXM_COLUMN_FLOAT64},
                                              {.name = "branch", .type = VXM_COLUMN_INT64}};
    static const vxm_table_plot plot = {
        FIELD_COLUMN, MAGNETIZATION_COLUMN, 1, "The region's mean, scaled by its saturated ends",
        "Field",      "Magnetization"};
    const vxm_image *movie = (*image)->image;
    if (movie->shape[VXM_P] > 1 || movie->shape[VXM_C] > 1)
        return VXM_FAIL(
            error, VXM_ERROR_ARGUMENT,
            "a loop is of one channel and position, but the image is %s: choose one with crop",
            vxm_image_string(movie).text);
    loop *self = vxm_graph_allocate((*image)->node->graph, sizeof *self);
    if (!self)
        return VXM_FAIL_MEMORY(error);
    *self = (loop){.length = movie->shape[movie->letter[VXM_T] ? VXM_T : VXM_Z],
                   .saturation = values[SATURATION].numbers[0],
                   .removes_slope = values[LINEAR].choice};
    VXM_TRY(take_field(movie, &values[FIELD], self, error));
    vxm_value *means = *image;
    VXM_TRY(vxm_add_frame_means(&means, &values[MASK], &values[Y], error));
    const vxm_row_source rows = {.row_count = self->length,
                                 .column_count = COLUMN_COUNT,
                                 .columns = (vxm_column_info *)columns,
                                 .plot = &plot};
    return vxm_add_table_function(&tabulating, &means, 1, self, &rows, image, error);
}

const vxm_step vxm_step_hysteresis = {
    .name = "hysteresis",
    .summary = "Measure the hysteresis loop of a magneto-optical movie",
    .help = "The mean of a region in each frame is scaled to +1 and -1 at the two saturated ends, "
            "whichever way the contrast goes. The table has field, magnetization and branch, and "
            "as .png or .svg is the loop. A branch ends where the field turns back by more than 5% "
            "of its range. It reports each branch's coercivity and remanence, and the bias: the "
            "middle of the last two coercivities.",
    .example = "hysteresis field=log.csv",
    VXM_PARAMETERS(parameters),
    .build = build,
};
