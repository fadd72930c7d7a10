/* The table of measure on every back end. test_measure.py has its oracle. */
#include <math.h>
#include <string.h>

#include "support/step_test.h"

static double cell_of(const vxm_table *table, const char *name, int64_t place)
{
    vxm_column column = VXM_INIT(vxm_column);
    for (size_t c = 0; vxm_table_column(table, c, &column, NULL) == VXM_OK; c++)
        if (!strcmp(column.name, name) && column.rows == 2)
            return column.type == VXM_COLUMN_INT64 ? (double)((const int64_t *)column.data)[place]
                                                   : ((const double *)column.data)[place];
    return NAN;
}

static void two_objects_have_their_figures(void **state)
{
    static const struct {
        const char *name;
        double values[2];
    } wanted[] = {{"label", {3, 70000}},     {"count", {3, 2}},       {"centroid_x", {1, 2.5}},
                  {"bbox_y1", {1, 2}},       {"minor", {0, 0}},       {"sum", {10.5, 140001}},
                  {"max", {3.75, 70000.75}}, {"p50", {3.5, 70000.25}}};
    float voxels[] = {3.25F, 3.5F, 3.75F, 0, 0, 0, 70000.25F, 70000.75F};
    const vxm_image_info info = info_of(VXM_FLOAT32, "y2 x4");
    const vxm_array array = {sizeof array, .data = voxels};
    vxm_error error;
    vxm_source *source;
    vxm_pipeline *pipeline;
    vxm_sink *sink;
    assert_ok(vxm_source_from_array(&info, &array, &source, &error), &error);
    assert_ok(vxm_pipeline_parse("as raw ! expr floor(a) ! measure raw percentiles=50 shape=true",
                                 &pipeline, &error),
              &error);
    assert_ok(vxm_sink_to_report(NULL, 0, &sink, &error), &error);
    for (size_t b = 0; b < backend_count; b++) {
        vxm_report *report;
        vxm_table *table;
        assert_ok(vxm_run(backends[b].context, source, pipeline, sink, NULL, &report, &error),
                  &error);
        assert_ok(vxm_report_table(report, &table, &error), &error);
        for (size_t i = 0; i < 2 * COUNT_OF(wanted); i++) {
            const double got = cell_of(table, wanted[i / 2].name, (int64_t)i % 2);
            if (got != wanted[i / 2].values[i % 2])
                note_failure("%s of row %zu is %g on %s", wanted[i / 2].name, i % 2, got,
                             backends[b].name);
        }
        vxm_table_free(table);
        vxm_report_free(report);
    }
    vxm_sink_free(sink);
    vxm_pipeline_free(pipeline);
    vxm_source_free(source);
}

static const struct CMUnitTest tests[] = {NOTING_TEST(two_objects_have_their_figures), {0}};

/* Random pipelines end in an image, a histogram or stats. */
STEP_TEST(measure) = {.name = "measure", .tests = tests, .draw = draw_nothing, .kind = "objects"};
