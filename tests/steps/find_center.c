/* find-center and the search of reconstruct through the C API, on discs whose projections are made
 * as they are read. python/package/test_find_center.py compares it with its definition, and has the
 * real scans. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "support/step_test.h"

typedef struct scan {
    const char *shape;
    double degrees, center, radius; /* all views together cover `degrees` */
    vxm_image_info info;
    _Atomic int64_t voxels_read;
} scan;

static float line_integral(const scan *self, int64_t view, int64_t column)
{
    /* x, y and radius as shares of the scan's radius, and the value. */
    static const double discs[][4] = {{0, 0, 1, 1}, {0.4, 0.1, 0.2, 2}, {-0.1, -0.15, 0.1, 3}};
    const double angle = self->degrees * M_PI / 180 * (double)view / (double)self->info.shape[0];
    double sum = 0;
    for (size_t d = 0; d < COUNT_OF(discs); d++) {
        const double miss = ((double)column - self->center) / self->radius -
                            discs[d][0] * cos(angle) - discs[d][1] * sin(angle);
        sum += discs[d][3] * sqrt(fmax(0, discs[d][2] * discs[d][2] - miss * miss));
    }
    return (float)sum;
}

static int read_views(void *user, const vxm_box *box, void *data, vxm_error *error)
{
    scan *self = user;
    float *line = data;
    const int64_t width = box->count[2];
    for (int64_t z = 0; z < box->count[0]; z++, line += box->count[1] * width) {
        for (int64_t x = 0; x < width; x++)
            line[x] = line_integral(self, box->start[0] + z * box->step[0],
                                    box->start[2] + x * box->step[2]);
        for (int64_t y = 1; y < box->count[1]; y++)
            memcpy(line + y * width, line, (size_t)width * sizeof *line);
    }
    self->voxels_read += box->count[0] * box->count[1] * width;
    return 0;
}

static vxm_source *open_scan(scan *self)
{
    vxm_source *source;
    vxm_error error;
    self->info = info_of(VXM_FLOAT32, self->shape);
    assert_ok(vxm_source_from_callback(&self->info, read_views, self, &source, &error), &error);
    return source;
}

typedef struct estimate {
    double center, score;
} estimate;

static estimate find(scan *self, const char *method, const vxm_context_options *options)
{
    const phrase text = phrase_of("multiply 2 ! find-center %s angles=0:%g", method, self->degrees);
    vxm_source *source = open_scan(self);
    vxm_error error;
    vxm_context *context;
    vxm_pipeline *pipeline;
    vxm_sink *sink;
    vxm_report *report;
    vxm_table *table;
    assert_ok(vxm_context_create(options, &context, &error), &error);
    assert_ok(vxm_pipeline_parse(text.text, &pipeline, &error), &error);
    assert_ok(vxm_sink_to_report(NULL, 0, &sink, &error), &error);
    assert_ok(vxm_run(context, source, pipeline, sink, NULL, &report, &error), &error);
    assert_ok(vxm_report_table(report, &table, &error), &error);
    vxm_report_free(report);
    double numbers[2];
    for (size_t c = 0; c < COUNT_OF(numbers); c++) {
        vxm_column column = VXM_INIT(vxm_column);
        assert_ok(vxm_table_column(table, c, &column, &error), &error);
        assert_string_equal(column.name, c ? "score" : "center");
        assert_int_equal(column.rows, 1);
        numbers[c] = *(const double *)column.data;
    }
    vxm_table_free(table);
    vxm_sink_free(sink);
    vxm_pipeline_free(pipeline);
    vxm_context_free(context);
    vxm_source_free(source);
    return (estimate){numbers[0], numbers[1]};
}

static void same_on_every_back_end(void **state)
{
    static const struct {
        scan given;
        const char *method;
        double tolerance;
    } cases[] = {{{"z90 y40 x96", 180, 50.3, .radius = 40}, "mirror", 0.15},
                 {{"z121 y12 x96", 360, 20.6, .radius = 70}, "auto", 0.15},
                 {{"z90 y12 x96", 180, 44.8, .radius = 40}, "vo", 0.3}};
    for (size_t c = 0; c < COUNT_OF(cases); c++) {
        scan given = cases[c].given;
        vxm_context_options options = {sizeof options, "cpu", .threads = 1};
        const estimate first = find(&given, cases[c].method, &options);
        if (!(fabs(first.center - given.center) <= cases[c].tolerance))
            note_failure("%s finds %g for %g", cases[c].method, first.center, given.center);
        for (size_t b = 0; b < backend_count; b++) {
            options = (vxm_context_options){sizeof options, backends[b].device, .memory = 4 << 20,
                                            .threads = 3, .simd = backends[b].simd};
            force_cuts((int)(1 + c + b));
            const estimate other = find(&given, cases[c].method, &options);
            force_cuts(0);
            if (other.center != first.center || other.score != first.score)
                note_failure("%s on %s: %a and %a, not %a and %a", cases[c].method,
                             backends[b].name, other.center, other.score, first.center,
                             first.score);
        }
    }
}

static void reads_little_of_a_huge_scan(void **state)
{
    const vxm_context_options options = {sizeof options, "cpu", .memory = 16 << 20};
    for (int degrees = 180; degrees <= 360; degrees += 180) {
        scan given = {"z20000 y1000 x4096", degrees, 2001.3, .radius = 1500};
        assert_true(fabs(find(&given, "auto", &options).center - given.center) <= 0.15);
        assert_true(given.voxels_read <= (int64_t)4 * 1000 * 4096);
    }
}

static int cancel_once_read(void *user, uint64_t done, uint64_t total)
{
    return ((const scan *)user)->voxels_read > 0;
}

/* A half acquisition, whose slices are 2 * floor(95 - 20.6) + 1 wide. */
static void describing_searches_only_for_the_shape(void **state)
{
    scan given = {"z121 y2 x96", 360, 20.6, .radius = 70};
    vxm_source *source = open_scan(&given);
    vxm_error error;
    vxm_pipeline *sized, *unsized;
    vxm_image_info info = VXM_INIT(vxm_image_info);
    vxm_results results = VXM_INIT(vxm_results);
    assert_ok(vxm_pipeline_parse("reconstruct angles=0:360 size=50", &sized, &error), &error);
    assert_ok(vxm_pipeline_parse("reconstruct angles=0:360", &unsized, &error), &error);
    assert_ok(vxm_result_info(source, sized, &info, &error), &error);
    assert_int_equal(info.shape[2], 50);
    assert_ok(vxm_describe_results(source, sized, &results, &error), &error);
    assert_true(results.searches == 1 && !results.has_provisional_shape);
    assert_ok(vxm_describe_results(source, unsized, &results, &error), &error);
    assert_true(results.searches == 1 && results.has_provisional_shape);
    assert_int_equal(results.info.shape[2], 96);
    assert_int_equal(given.voxels_read, 0);
    assert_ok(vxm_result_info(source, unsized, &info, &error), &error);
    assert_int_equal(info.shape[2], 149);

    char *answers;
    assert_ok(vxm_run_searches(backends->context, source, unsized, NULL, &answers, &error), &error);
    expect_error("answers", vxm_pipeline_set_answers(unsized, "20.6\n", &error), &error,
                 VXM_ERROR_ARGUMENT, "not text from");
    assert_ok(vxm_pipeline_set_answers(unsized, answers, &error), &error);
    vxm_free(answers);
    given.voxels_read = 0;
    assert_ok(vxm_result_info(source, unsized, &info, &error), &error);
    assert_true(info.shape[2] == 149 && given.voxels_read == 0);
    vxm_pipeline_free(unsized);
    vxm_pipeline_free(sized);
    vxm_source_free(source);
}

static int refuse_boxes(void *user, const vxm_box *box, void *data, vxm_error *error)
{
    note_failure("a cancelled job wrote a box");
    return 1;
}

static void a_job_can_be_cancelled_at_its_search(void **state)
{
    scan given = {"z121 y2 x96", 360, 20.6, .radius = 70};
    vxm_source *source = open_scan(&given);
    vxm_error error;
    vxm_pipeline *pipeline;
    vxm_sink *sink;
    const vxm_run_options options = {sizeof options, cancel_once_read, &given};
    assert_ok(vxm_pipeline_parse("reconstruct angles=0:360", &pipeline, &error), &error);
    assert_ok(vxm_sink_to_callback(refuse_boxes, NULL, &sink, &error), &error);
    assert_int_equal(vxm_run(backends->context, source, pipeline, sink, &options, NULL, &error),
                     VXM_CANCELLED);
    assert_true(given.voxels_read > 0 && given.voxels_read < voxel_count(&given.info));
    vxm_sink_free(sink);
    vxm_pipeline_free(pipeline);
    vxm_source_free(source);
}

static const struct CMUnitTest tests[] = {NOTING_TEST(same_on_every_back_end),
                                          NOTING_TEST(reads_little_of_a_huge_scan),
                                          NOTING_TEST(describing_searches_only_for_the_shape),
                                          NOTING_TEST(a_job_can_be_cancelled_at_its_search),
                                          {0}};

/* Random pipelines end in an image. */
STEP_TEST(find_center) = {
    .name = "find-center", .tests = tests, .draw = draw_nothing, .kind = "search"};
