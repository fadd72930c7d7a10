#include "steps/register/shifts.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/arrays.h"
#include "steps/columns.h"
#include "steps/resample/warp.h"

enum { POSITION, TIME, SHIFT, SCORE = SHIFT + 3, COLUMN_COUNT };

/* Unrelated frames of fine texture score below this. Those of coarse texture can score higher, and
 * show by falling far below the others. */
#define LOWEST_SCORE 0.1
#define SHARE_OF_USUAL_SCORE 0.5

static const vxm_column_info columns[] = {
    {"p", .type = VXM_COLUMN_INT64},         {"t", .type = VXM_COLUMN_INT64},
    {"shift_z", .type = VXM_COLUMN_FLOAT64}, {"shift_y", .type = VXM_COLUMN_FLOAT64},
    {"shift_x", .type = VXM_COLUMN_FLOAT64}, {"score", .type = VXM_COLUMN_FLOAT64}};

/* Some frames, of which a message names the first few. */
typedef struct frame_list {
    int64_t count;
    char text[128];
} frame_list;

static void note_frame(frame_list *list, const vxm_drift *drift, int64_t row)
{
    enum { LISTED = 5 };
    char *end = list->text + strlen(list->text);
    const size_t room = sizeof list->text - (size_t)(end - list->text);
    const char *comma = list->count ? ", " : "";
    if (list->count < LISTED && drift->positions > 1)
        snprintf(end, room, "%s%d of p=%d", comma, (int)(row % drift->frames),
                 (int)(row / drift->frames));
    else if (list->count < LISTED)
        snprintf(end, room, "%s%d", comma, (int)row);
    else if (list->count == LISTED)
        snprintf(end, room, ", ...");
    list->count++;
}

/* The lower median, so that a frame's perfect match with itself does not set it. */
static vxm_status find_usual_score(const double *figures, int64_t count, double *usual,
                                   vxm_error *error)
{
    double *scores = malloc((size_t)count * sizeof *scores);
    if (!scores)
        return VXM_FAIL_MEMORY(error);
    for (int64_t i = 0; i < count; i++)
        scores[i] = figures[i * VXM_SHIFT_FIGURES + VXM_SCORE_FIGURE];
    vxm_sort_doubles(scores, count);
    *usual = scores[(count - 1) / 2];
    free(scores);
    return VXM_OK;
}

static vxm_status warn_of_doubts(const vxm_node *node, vxm_error *error)
{
    const vxm_drift *drift = node->table;
    const double *figures = node->needs[0]->data;
    const int64_t compared = drift->frames - drift->adds_up, count = drift->positions * compared;
    double usual;
    VXM_TRY(find_usual_score(figures, count, &usual, error));
    frame_list low = {.count = 0}, limited = {.count = 0}, held = {.count = 0};
    bool has_rival = false;
    for (int64_t i = 0; i < count; i++, figures += VXM_SHIFT_FIGURES) {
        const int64_t row = i + drift->adds_up * (i / compared + 1);
        bool is_at_limit = false;
        for (int w = 0; w < 3; w++)
            is_at_limit |= figures[w] && fabs(figures[w]) == (double)(drift->settings.limits[w] *
                                                                      drift->settings.upsample);
        if (figures[VXM_SCORE_FIGURE] < fmax(LOWEST_SCORE, SHARE_OF_USUAL_SCORE * usual))
            note_frame(&low, drift, row);
        if (is_at_limit)
            note_frame(&limited, drift, row);
        if (figures[VXM_DOUBT_FIGURE] != VXM_NO_DOUBT)
            note_frame(&held, drift, row);
        has_rival |= figures[VXM_DOUBT_FIGURE] == VXM_HAS_RIVAL;
    }
    /* A specimen may itself look fixed, but then most frames show that it moves. */
    if (has_rival || (held.count && 2 * held.count >= count))
        VXM_TRY(vxm_warn(node, error,
                         "%lld of %lld frames (%s) may be held in place by dust or the "
                         "camera's pattern, and have drifted all the same: put flatfield first, or "
                         "choose a region with detail by y= and x=",
                         (long long)held.count, (long long)count, held.text));
    if (low.count)
        VXM_TRY(vxm_warn(node, error,
                         "%lld of %lld frames (%s) match poorly, so their shifts may be wrong: "
                         "choose a region with detail by y= and x=, or another reference",
                         (long long)low.count, (long long)count, low.text));
    return !limited.count
               ? VXM_OK
               : vxm_warn(node, error,
                          "%lld of %lld frames (%s) are at the limit of the search, and may have "
                          "moved farther: raise max-shift, or try reference=previous",
                          (long long)limited.count, (long long)count, limited.text);
}

static vxm_status make_table(vxm_node *node, vxm_error *error)
{
    const vxm_drift *drift = node->table;
    const int skipped = drift->positions == 1, width = COLUMN_COUNT - skipped;
    const double *figures = node->needs[0]->data;
    double *cells, steps[3] = {0, 0, 0};
    VXM_TRY(vxm_start_table(node, &cells, error));
    for (int64_t row = 0; row < drift->positions * drift->frames; row++) {
        const int64_t position = row / drift->frames, time = row % drift->frames;
        const bool is_start = drift->adds_up && !time;
        double made[COLUMN_COUNT] = {
            (double)position,
            (double)time, [SCORE] = is_start ? 1 : fmin(1, figures[VXM_SCORE_FIGURE])};
        for (int w = 0; w < 3; w++) {
            steps[w] = is_start ? 0 : drift->adds_up * steps[w] + figures[w];
            made[SHIFT + w] =
                round(steps[w] * drift->upsample / drift->settings.upsample) / drift->upsample +
                0.0;
            double *range = drift->answer ? &drift->answer->numbers[2 * w] : NULL;
            if (range) {
                range[0] = fmin(range[0], made[SHIFT + w]);
                range[1] = fmax(range[1], made[SHIFT + w]);
            }
        }
        memcpy(cells + row * width, made + skipped, (size_t)width * sizeof *cells);
        figures += is_start ? 0 : VXM_SHIFT_FIGURES;
    }
    VXM_TRY(warn_of_doubts(node, error));
    return drift->target ? vxm_set_shifts(drift->target, cells + SHIFT - skipped, width, error)
                         : VXM_OK;
}

vxm_status vxm_add_shift_table(vxm_value *figures, vxm_drift *drift, vxm_value **table,
                               vxm_error *error)
{
    static const vxm_operator tabulating = {.kind = VXM_HOST_FUNCTION, .compute = make_table};
    static const vxm_table_plot plots[] = {
        {0, 2, 2, "The correction that each frame was given", "Frame (t)", "Shift (voxels)"},
        {0, 1, 3, "The correction that each volume was given", "Time point (t)", "Shift (voxels)"}};
    const int skipped = drift->positions == 1;
    const vxm_row_source rows = {.row_count = drift->positions * drift->frames,
                                 .column_count = (size_t)(COLUMN_COUNT - skipped),
                                 .columns = (vxm_column_info *)columns + skipped,
                                 .plot = skipped ? &plots[drift->settings.limits[0] > 0] : NULL};
    VXM_TRY(vxm_add_table_function(&tabulating, &figures, 1, drift, &rows, table, error));
    (*table)->name = "shifts";
    return VXM_OK;
}
