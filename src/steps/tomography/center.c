/* The step find-center, and the same search for a step that needs the centre to build its nodes. */
#include "steps/tomography/center.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/measurements.h"
#include "graph/search.h"
#include "steps/columns.h"
#include "steps/tomography/center_search.h"

enum { NARROWEST = 16 };
/* Of this many channels, time points and positions, evenly spread, each is searched. */
enum { MAX_SEARCHED_SCANS = 8 };
/* In pixels: by how much their centres may differ unremarked, and for one to serve them all. */
#define TOLERATED_DRIFT 0.5
#define LARGEST_DRIFT 2.0

enum { AUTO, MIRROR, VO };
static const char *const method_names[] = {"auto", "mirror", "vo", NULL};
/* Scores above the first draw a warning, and those above the second are no better than noise. */
static const double doubtful_scores[] = {[MIRROR] = 0.05, [VO] = 0.2},
                    failing_scores[] = {[MIRROR] = 0.15, [VO] = 0.5};

/* The numbers of an answer. */
enum { CENTER, SCORE, BY_VO, OVERFLOWS_FIRST, OVERFLOWS_LAST, DRIFT };

/* The table of the host function that ends a search. */
typedef struct conclusion {
    int method, count;
    vxm_center_estimate estimates[MAX_SEARCHED_SCANS];
    vxm_answer *answer;
} conclusion;

/* A hundredth of a pixel is finer than any search, and short enough to paste into a pipeline. */
static double to_hundredths(double pixels)
{
    return round(pixels * 100) / 100;
}

static vxm_status conclude(vxm_node *node, vxm_error *error)
{
    const conclusion *self = node->table;
    const double failing = failing_scores[self->method];
    const vxm_center_estimate *chosen = self->estimates;
    double drift = 0;
    for (const vxm_center_estimate *next = chosen; next < self->estimates + self->count; next++) {
        if (next->score > failing)
            continue;
        if (chosen->score > failing)
            chosen = next;
        if (fabs(next->center - chosen->center) > fabs(drift))
            drift = next->center - chosen->center;
    }
    *self->answer = (vxm_answer){{[CENTER] = to_hundredths(chosen->center),
                                  [SCORE] = chosen->score,
                                  [BY_VO] = self->method == VO,
                                  [OVERFLOWS_FIRST] = chosen->overflows[0],
                                  [OVERFLOWS_LAST] = chosen->overflows[1],
                                  [DRIFT] = to_hundredths(drift)}};
    return VXM_OK;
}

static vxm_status check_width(const vxm_value *projections, vxm_error *error)
{
    const int64_t width = projections->image->shape[VXM_X];
    return width >= NARROWEST
               ? VXM_OK
               : VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                          "the centre cannot be found among %lld columns, only among %d or more: "
                          "give it as center=",
                          (long long)width, NARROWEST);
}

static vxm_status add_search(vxm_value *projections, const vxm_views *views, int method,
                             vxm_answer *answer, vxm_value **last, vxm_error *error)
{
    static const vxm_operator concluding = {.kind = VXM_HOST_FUNCTION, .compute = conclude};
    vxm_graph *graph = projections->node->graph;
    vxm_circle circle;
    VXM_TRY(vxm_order_views(graph, views, &circle, error));
    const bool can_mirror = vxm_has_opposite_views(&circle);
    if (method == MIRROR && !can_mirror)
        return VXM_FAIL(
            error, VXM_ERROR_ARGUMENT,
            "mirror needs two views 180 degrees apart, but these span %s: use vo",
            vxm_number_string(to_hundredths(circle.views[circle.count - 1].degrees)).text);
    conclusion *table = vxm_graph_allocate(graph, sizeof *table);
    if (!table)
        return VXM_FAIL_MEMORY(error);
    const int64_t *shape = projections->image->shape;
    *table = (conclusion){.method = method != VO && can_mirror ? MIRROR : VO,
                          .count = (int)vxm_min(vxm_product(shape, VXM_Z), MAX_SEARCHED_SCANS),
                          .answer = answer};
    vxm_value *ends[MAX_SEARCHED_SCANS];
    for (int i = 0; i < table->count; i++) {
        vxm_center_search search = {projections, &circle, .estimate = &table->estimates[i]};
        int64_t scan = i * (vxm_product(shape, VXM_Z) - 1) / vxm_max(table->count - 1, 1);
        for (int a = VXM_Z - 1; a >= 0; scan /= shape[a--])
            search.group[a] = scan % shape[a];
        VXM_TRY((table->method == VO ? vxm_add_vo_search : vxm_add_mirror_search)(&search, &ends[i],
                                                                                  error));
    }
    *last = NULL;
    return vxm_add_link(&concluding, ends, table->count, table, last, error);
}

static int method_of(const vxm_answer *answer)
{
    return answer->numbers[BY_VO] != 0 ? VO : MIRROR;
}

static vxm_string score_string(const vxm_answer *answer)
{
    return vxm_number_string(round(answer->numbers[SCORE] * 1000) / 1000);
}

/* The text of `center=` that tries this many pixels to either side. */
static vxm_string sweep_about(double center, double reach, double step)
{
    vxm_string sweep;
    snprintf(sweep.text, sizeof sweep.text, "center=%ld:%ld:%.32s", lround(fmax(0, center - reach)),
             lround(center + reach), vxm_number_string(step).text);
    return sweep;
}

#define DRIFT_MESSAGE                                                                             \
    "the centre is %s in one channel, time point or position, but %s in another: crop to one at " \
    "a time before this step, so that each gets its own"

static vxm_string drifted_string(const vxm_answer *answer)
{
    return vxm_number_string(to_hundredths(answer->numbers[CENTER] + answer->numbers[DRIFT]));
}

static vxm_status warn_of_doubts(vxm_graph *graph, const char *step, const vxm_answer *answer,
                                 vxm_error *error)
{
    const double center = answer->numbers[CENTER], score = answer->numbers[SCORE];
    const int method = method_of(answer);
    if (score > doubtful_scores[method])
        VXM_TRY(vxm_strings_add(
            graph->warnings, error,
            "%s: the centre, %s, is %s, with a score of %s by %s: check that the angles "
            "are right, 180 or 360 degrees above all, and compare the slices of reconstruct %s",
            step, vxm_number_string(center).text,
            score > failing_scores[method] ? "no better than a guess" : "uncertain",
            score_string(answer).text, method_names[method], sweep_about(center, 5, 0.5).text));
    if (fabs(answer->numbers[DRIFT]) <= TOLERATED_DRIFT)
        return VXM_OK;
    return vxm_strings_add(graph->warnings, error, "%s: " DRIFT_MESSAGE, step,
                           vxm_number_string(center).text, drifted_string(answer).text);
}

/* ---- For other steps ---- */

/* Applies the steps that made `*image` again, but for remove-stripes. A stripe filter also takes
 * out part of what lies on the axis, which moves the best match. */
static vxm_status leave_stripes_in(vxm_value **image, vxm_error *error)
{
    const vxm_value *result = *image;
    const vxm_application *made = result->made_by;
    if (!made || !strcmp(made->step->name, "reconstruct"))
        return VXM_OK;
    vxm_value *input = made->input;
    VXM_TRY(leave_stripes_in(&input, error));
    if (!strcmp(made->step->name, "remove-stripes")) {
        *image = input;
        return memcmp(input->image->letter, result->image->letter, VXM_AXES)
                   ? vxm_add_move(image, result->image, error)
                   : VXM_OK;
    }
    if (input == made->input)
        return VXM_OK;
    *image = input;
    VXM_TRY(vxm_apply(made->step, image, made->values, error));
    for (const vxm_value *part = made->result; part != result; part = part->next)
        *image = (*image)->next;
    return VXM_OK;
}

typedef struct question {
    vxm_value *projections;
    const vxm_views *views;
} question;

static vxm_status add_own_search(const void *user, vxm_answer *answer, vxm_value **last,
                                 vxm_error *error)
{
    const question *asked = user;
    vxm_value *projections = asked->projections;
    VXM_TRY(leave_stripes_in(&projections, error));
    return add_search(projections, asked->views, AUTO, answer, last, error);
}

static vxm_status check_answer(const vxm_answer *answer, int64_t width, vxm_error *error)
{
    const double center = answer->numbers[CENTER], middle = (double)(width - 1) / 2;
    const int method = method_of(answer);
    if (!(fabs(center - middle) <= middle))
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "the pipeline's answers put the centre outside these projections: search "
                        "again");
    if (fabs(answer->numbers[DRIFT]) > LARGEST_DRIFT)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT, DRIFT_MESSAGE, vxm_number_string(center).text,
                        drifted_string(answer).text);
    if (answer->numbers[SCORE] <= failing_scores[method])
        return VXM_OK;
    const double step = fmax(1, round((double)width / 200));
    return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                    "no centre was found: the best match scores %s by %s, and above %s that is "
                    "noise. Check the angles, and that flatfield and neglog come first; or give "
                    "center=, chosen by eye from one slice of a sweep such as %s",
                    score_string(answer).text, method_names[method],
                    vxm_number_string(failing_scores[method]).text,
                    sweep_about(middle, fmin(10 * step, middle / 2), step).text);
}

vxm_status vxm_find_center(vxm_value *projections, const vxm_views *views, bool decides_shape,
                           vxm_found_center *found, vxm_error *error)
{
    vxm_graph *graph = projections->node->graph;
    const int64_t width = projections->image->shape[VXM_X];
    *found = (vxm_found_center){.center = (double)(width - 1) / 2};
    VXM_TRY(check_width(projections, error));
    const vxm_answer *answer;
    VXM_TRY(vxm_ask(graph, add_own_search, &(question){projections, views}, decides_shape, &answer,
                    error));
    if (!answer)
        return VXM_OK;
    VXM_TRY(check_answer(answer, width, error));
    *found = (vxm_found_center){
        .center = answer->numbers[CENTER],
        .overflows = {answer->numbers[OVERFLOWS_FIRST] != 0, answer->numbers[OVERFLOWS_LAST] != 0}};
    /* The number belongs to the next value, which the caller makes with it. */
    const vxm_found_entry entry = {graph->step, "center", .count = 1, .value = graph->value_count};
    double *reported;
    VXM_TRY(vxm_found_add(&graph->found, entry, &reported, error));
    *reported = found->center;
    return warn_of_doubts(graph, graph->step, answer, error);
}

vxm_status vxm_find_overflow(vxm_value *projections, const vxm_views *views, bool decides_shape,
                             bool *overflows, vxm_error *error)
{
    const vxm_answer *answer = NULL;
    if (projections->image->shape[VXM_X] >= NARROWEST)
        VXM_TRY(vxm_ask(projections->node->graph, add_own_search, &(question){projections, views},
                        decides_shape, &answer, error));
    for (int side = 0; side < 2; side++)
        overflows[side] = answer && answer->numbers[SCORE] <= failing_scores[method_of(answer)] &&
                          answer->numbers[OVERFLOWS_FIRST + side] != 0;
    return VXM_OK;
}

/* ---- The step ---- */

enum { METHOD, ANGLES };

static const vxm_parameter parameters[] = {
    [METHOD] = {.name = "method",
                .kind = VXM_CHOICE,
                .choices = method_names,
                .default_text = "auto",
                .bare = true,
                .help = "auto takes mirror if two views are 180 degrees apart to within 1.5 steps, "
                        "and otherwise vo."},
    [ANGLES] = VXM_ANGLES_PARAMETER,
};

static const vxm_column_info columns[] = {
    [CENTER] = {.name = "center", .type = VXM_COLUMN_FLOAT64},
    [SCORE] = {.name = "score", .type = VXM_COLUMN_FLOAT64},
};

static vxm_status make_table(vxm_node *node, vxm_error *error)
{
    const vxm_answer *answer = node->table;
    double *row;
    VXM_TRY(vxm_start_table(node, &row, error));
    memcpy(row, answer->numbers, VXM_COUNT_OF(columns) * sizeof *row);
    return warn_of_doubts(node->graph, node->step, answer, error);
}

static vxm_status build(vxm_value **image, const vxm_argument *values, vxm_error *error)
{
    static const vxm_operator tabulating = {.kind = VXM_HOST_FUNCTION, .compute = make_table};
    static const vxm_row_source rows = {.row_count = 1,
                                        .column_count = VXM_COUNT_OF(columns),
                                        .columns = (vxm_column_info *)columns};
    vxm_views views;
    VXM_TRY(vxm_as_projections(image, error));
    VXM_TRY(vxm_views_of(*image, &values[ANGLES], &views, error));
    VXM_TRY(check_width(*image, error));
    vxm_answer *answer = vxm_graph_allocate((*image)->node->graph, sizeof *answer);
    if (!answer)
        return VXM_FAIL_MEMORY(error);
    vxm_value *last;
    VXM_TRY(add_search(*image, &views, values[METHOD].choice, answer, &last, error));
    return vxm_add_table_function(&tabulating, &last, 1, answer, &rows, image, error);
}

const vxm_step vxm_step_find_center = {
    .name = "find-center",
    .summary = "Find a scan's axis of rotation",
    .help = "Gives a table with the axis's column as center, where 0 is the middle of the first "
            "one, and a score, where 0 is a perfect match and 1 none. It takes projections after "
            "flatfield and neglog, or one sinogram, and reads only a few rows of them. mirror "
            "compares opposite views, and also finds the axis of a half acquisition; above 0.15 "
            "its score is that of noise. vo (Vo et al. 2014) needs only half a turn, and looks in "
            "the middle half of the columns; its limit is 0.5. Of several channels or time points "
            "it takes the first, and warns if another of up to 8 disagrees. It ends the pipeline: "
            "write it "
            "to .json, .csv, .h5, or - for JSON on stdout.",
    .example = "find-center angles=0:180",
    VXM_PARAMETERS(parameters),
    .build = build,
};
