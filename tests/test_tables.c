/* Measurements as JSON, CSV and plots. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <float.h>
#include <ftw.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

/* The library links jansson only together with libtiff. */
#ifdef VXM_HAVE_TIFF
#include <jansson.h>
#endif
#ifdef VXM_HAVE_CAIRO
#include <png.h>
#endif

#include "io/layout/commit.h"
#include "io/tables/columns.h"
#include "io/tables/tables.h"
#include "io/tables/text.h"
#include "io/tables/ticks.h"
#include "support/common.h"

static int enter_new_folder(void **state)
{
    const char *parent = getenv("TMPDIR");
    *state = strdup(phrase_of("%s/voxmill-tables-XXXXXX", parent ? parent : "/tmp").text);
    return *state && mkdtemp(*state) ? chdir(*state) : -1;
}

static int remove_entry(const char *path, const struct stat *facts, int kind, struct FTW *walk)
{
    return remove(path);
}

static int remove_folder(void **state)
{
    const int result = chdir("/") || nftw(*state, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
    free(*state);
    return result;
}

/* With every figure zero. `shape` has a length for each letter of `axes`. */
static vxm_measurements measurements(vxm_result_kind kind, const char *axes, const int64_t *shape)
{
    vxm_measurements found = {.groups = {.type = VXM_FLOAT32}, .count = 1};
    for (; axes[found.groups.ndim]; found.groups.ndim++) {
        const int axis = found.groups.ndim;
        found.groups.axes[axis] = axes[axis];
        found.groups.shape[axis] = shape[axis];
        found.count *= (size_t)shape[axis];
    }
    found.each = allocate((int64_t)found.count, sizeof *found.each);
    for (size_t group = 0; group < found.count; group++)
        found.each[group].kind = kind;
    return found;
}

static uint64_t *counts_of(const vxm_measurements *found, size_t group)
{
    return (uint64_t *)found->storage[0] + group * (size_t)found->each[0].bins;
}

static vxm_measurements histograms(const char *axes, const int64_t *shape, int64_t bins, double low,
                                   double high)
{
    vxm_measurements found = measurements(VXM_HISTOGRAM, axes, shape);
    found.storage[0] = allocate((int64_t)found.count * bins, sizeof(uint64_t));
    for (size_t group = 0; group < found.count; group++) {
        vxm_measurement *one = &found.each[group];
        one->bins = bins;
        one->low = low;
        one->high = high;
        one->step = high / (double)bins - low / (double)bins;
        one->counts = counts_of(&found, group);
    }
    return found;
}

static void release(vxm_measurements *found)
{
    free(found->each);
    free(found->storage[0]);
}

static vxm_status stage_and_commit(const vxm_output_request *request, const vxm_measurements *found,
                                   const char *title, const atomic_bool *cancel, vxm_error *why)
{
    vxm_writer *writer;
    VXM_TRY(vxm_table_stage(request, found, title, cancel, &writer, why));
    const vxm_status status =
        vxm_commit_together(&writer, 1, &(vxm_threads){.count = 1, .cancel = cancel}, why);
    writer->ops->close(writer);
    return status;
}

static void write_table(const char *path, const vxm_measurements *found, const char *title)
{
    vxm_error error;
    const vxm_output_request request = {.path = path, .overwrite = true};
    if (stage_and_commit(&request, found, title, NULL, &error) != VXM_OK)
        fail_msg("%s", error.message);
}

static char *contents_of(const char *path)
{
    char *text;
    vxm_error error;
    if (vxm_read_text_file(path, &text, &error) != VXM_OK)
        give_up("%s", error.message);
    return text;
}

static void assert_file_is(const char *path, const char *expected)
{
    char *text = contents_of(path);
    assert_string_equal(text, expected);
    free(text);
}

static void assert_holds(const char *text, const char *part)
{
    if (!strstr(text, part))
        fail_msg("no '%s' in '%.2000s'", part, text);
}

static void assert_reads_back(double value)
{
    const vxm_string printed = vxm_real_string(value);
    if (strtod(printed.text, NULL) != value)
        fail_msg("%a became %s", value, printed.text);
}

static void reals_are_short(void **state)
{
    static const char *const texts[] = {
        "0.0",    "-0.0",  "5.0",     "0.1",    "-255.5", "0.30000000000000004",
        "0.0001", "1e-05", "1.5e-10", "1e-300", "1e+300", "9007199254740992.0",
        "inf",    "-inf",  "nan"};
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        assert_string_equal(vxm_real_string(strtod(texts[i], NULL)).text, texts[i]);
}

static void reals_read_back_exactly(void **state)
{
    for (int power = -1074; power < 1024; power++) {
        const double values[] = {ldexp(1, power), pow(10, power % 300)};
        for (size_t i = 0; i < COUNT_OF(values); i++) {
            assert_reads_back(values[i]);
            assert_reads_back(nextafter(values[i], 0));
            assert_reads_back(nextafter(values[i], DBL_MAX));
        }
    }
    dice d = {1};
    for (int i = 0; i < 200000; i++)
        assert_reads_back(ldexp(dice_fraction(&d) - 0.5, (int)dice_between(&d, -75, 60)));
}

static void a_histogram_is_one_object_or_a_row_a_bin(void **state)
{
    vxm_measurements found = histograms("", NULL, 2, -1, 0.5);
    counts_of(&found, 0)[1] = INT64_MAX;
    found.each[0].below = 1;
    found.each[0].above = 2;
    found.each[0].nan = 3;
    write_table("h.JSON", &found, "");
    assert_file_is("h.JSON", "{\"counts\": [0, 9223372036854775807], \"edges\": [-1.0, -0.25, "
                             "0.5], \"below\": 1, \"above\": 2, \"nan\": 3}\n");
    char *text = NULL;
    assert_int_equal(vxm_table_json(&found, &text, NULL), VXM_OK);
    assert_file_is("h.JSON", text);
    free(text);
    write_table("h.Csv", &found, "");
    assert_file_is("h.Csv", "low,high,count\n-1.0,-0.25,0\n-0.25,0.5,9223372036854775807\n");
    found.each[0].counts = NULL;
    assert_int_equal(vxm_table_json(&found, &text, NULL), VXM_ERROR_ARGUMENT);
    release(&found);
}

static void rows_start_with_their_indices(void **state)
{
    vxm_measurements found = histograms("tc", (int64_t[]){2, 2}, 1, 0, 1);
    counts_of(&found, 2)[0] = 7;
    write_table("h.csv", &found, "");
    assert_file_is("h.csv", "t,c,low,high,count\n0,0,0.0,1.0,0\n0,1,0.0,1.0,0\n1,0,0.0,1.0,7\n"
                            "1,1,0.0,1.0,0\n");
    release(&found);
}

static void stats_show_what_is_not_finite(void **state)
{
    vxm_measurements found = measurements(VXM_STATS, "c", (int64_t[]){1});
    found.each[0] = (vxm_measurement){.kind = VXM_STATS,
                                      .count = 1,
                                      .nan = 2,
                                      .infinite = 3,
                                      .min = 4,
                                      .max = 5,
                                      .sum = INFINITY,
                                      .mean = 4.5,
                                      .std = NAN,
                                      .percentile_count = 2,
                                      .percents = (double[]){50, 0.1},
                                      .percentiles = (double[]){4.25, NAN}};
    write_table("s.json", &found, "");
    assert_file_is("s.json", "[\n  {\"c\": 0, \"count\": 1, \"nan\": 2, \"infinite\": 3, \"min\": "
                             "4.0, \"max\": 5.0, \"sum\": null, \"mean\": 4.5, \"std\": null, "
                             "\"percentiles\": [4.25, null]}\n]\n");
    write_table("s.csv", &found, "");
    assert_file_is("s.csv", "c,count,nan,infinite,min,max,sum,mean,std,p50,p0.1\n"
                            "0,1,2,3,4.0,5.0,inf,4.5,nan,4.25,nan\n");
    found.each[0].percentile_count = 0;
    char *text = NULL;
    assert_int_equal(vxm_table_json(&found, &text, NULL), VXM_OK);
    assert_holds(text, "\"percentiles\": []}");
    free(text);
    release(&found);
}

static void nested_json_reads_back(void **state)
{
#ifdef VXM_HAVE_TIFF
    enum { BINS = 10007 };
    vxm_measurements found = histograms("tc", (int64_t[]){2, 3}, BINS, -0.1, 1e3 / 3);
    for (size_t i = 0; i < found.count * BINS; i++)
        counts_of(&found, 0)[i] = i * 1000003;
    write_table("h.json", &found, "");
    json_t *all = json_load_file("h.json", JSON_REJECT_DUPLICATES, NULL);
    assert_int_equal(json_array_size(all), 2);
    for (size_t group = 0; group < found.count; group++) {
        const json_t *one = json_array_get(json_array_get(all, group / 3), group % 3);
        assert_int_equal(json_integer_value(json_object_get(one, "t")), group / 3);
        assert_int_equal(json_integer_value(json_object_get(one, "c")), group % 3);
        const json_t *counts = json_object_get(one, "counts");
        const json_t *edges = json_object_get(one, "edges");
        assert_int_equal(json_array_size(counts), BINS);
        assert_int_equal(json_array_size(edges), BINS + 1);
        for (int bin = 0; bin < BINS; bin++)
            assert_int_equal(json_integer_value(json_array_get(counts, bin)),
                             found.each[group].counts[bin]);
        for (int edge = 0; edge <= BINS; edge++)
            assert_true(json_real_value(json_array_get(edges, edge)) ==
                        vxm_bin_edge(&found.each[group], edge));
    }
    json_decref(all);
    release(&found);
#else
    skip();
#endif
}

static void wrong_requests_say_what_to_do(void **state)
{
    static const struct {
        const char *path, *compress;
        vxm_result_kind kind;
        const char *advice;
    } cases[] = {
        {"a.tif", NULL, VXM_HISTOGRAM, ".json, .csv or .h5, or .svg or .png"},
        {"a.json/b", NULL, VXM_STATS, "use .json, .csv or .h5"},
        {"a.png", NULL, VXM_STATS, "cannot be plotted: use .json, .csv or .h5"},
        {"a.SVG", NULL, VXM_STATS, "cannot be plotted: use .json, .csv or .h5"},
        {"a.json", NULL, VXM_IMAGES, "use .tif"},
        {"a.csv", "zstd", VXM_STATS, "use none"},
        {"a{z}.csv", NULL, VXM_STATS, "takes no field"},
        {"a{name}.csv", NULL, VXM_HISTOGRAM, "takes no field"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        vxm_error error;
        const vxm_output_request request = {.path = cases[i].path, .compress = cases[i].compress};
        assert_int_equal(vxm_table_check(&request, cases[i].kind, false, NULL, &error),
                         VXM_ERROR_ARGUMENT);
        assert_holds(error.message, cases[i].path);
        assert_holds(error.message, cases[i].advice);
    }
    assert_true(vxm_is_table_name("a.b/c.PNG"));
    assert_false(vxm_is_table_name("a.json/c"));
    assert_false(vxm_is_table_name("json"));
}

static void an_older_file_is_replaced_only_on_request(void **state)
{
    vxm_measurements found = histograms("", NULL, 1, 0, 1);
    vxm_output_request request = {.path = "new/{{a}}.csv", .compress = "none"};
    vxm_error error;
    assert_int_equal(vxm_table_check(&request, VXM_HISTOGRAM, false, NULL, &error), VXM_OK);
    assert_int_equal(access("new", F_OK), -1);
    assert_int_equal(stage_and_commit(&request, &found, "", NULL, &error), VXM_OK);
    counts_of(&found, 0)[0] = 1;
    assert_int_equal(vxm_table_check(&request, VXM_HISTOGRAM, false, NULL, &error), VXM_ERROR_IO);
    assert_int_equal(stage_and_commit(&request, &found, "", NULL, &error), VXM_ERROR_IO);
    assert_holds(error.message, "--overwrite");
    request.overwrite = true;
    const atomic_bool cancel = true;
    assert_int_equal(stage_and_commit(&request, &found, "", &cancel, &error), VXM_CANCELLED);
    assert_file_is("new/{a}.csv", "low,high,count\n0.0,1.0,0\n");
    assert_int_equal(stage_and_commit(&request, &found, "", NULL, &error), VXM_OK);
    assert_file_is("new/{a}.csv", "low,high,count\n0.0,1.0,1\n");
    release(&found);
}

static void a_failed_write_leaves_nothing(void **state)
{
    static const char *const paths[] = {
        "new/h.json",
        "new/h.csv",
        "new/h.svg",
#ifdef VXM_HAVE_CAIRO
        "new/h.png",
#endif
    };
    vxm_measurements found = histograms("", NULL, 100000, 0, 1);
    struct rlimit usual;
    assert_int_equal(getrlimit(RLIMIT_FSIZE, &usual), 0);
    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        const vxm_output_request request = {.path = paths[i]};
        vxm_error error;
        assert_int_equal(setrlimit(RLIMIT_FSIZE, &(struct rlimit){500, usual.rlim_max}), 0);
        const vxm_status status = stage_and_commit(&request, &found, "", NULL, &error);
        assert_int_equal(setrlimit(RLIMIT_FSIZE, &usual), 0);
        assert_int_equal(status, VXM_ERROR_IO);
        assert_holds(error.message, "ulimit -f");
        const atomic_bool cancel = true;
        assert_int_equal(stage_and_commit(&request, &found, "", &cancel, &error), VXM_CANCELLED);
        assert_int_equal(access("new", F_OK), -1);
    }
    release(&found);
}

static void assert_good_ticks(double low, double high)
{
    enum { LENGTH = 560 };
    vxm_ticks ticks;
    vxm_value_ticks(&ticks, low, high, LENGTH);
    assert_in_range(ticks.count, 2, 12);
    double taken = -INFINITY;
    for (int t = 0; t < ticks.count; t++) {
        const char *label = ticks.labels[t].text;
        const double x = LENGTH * vxm_share_of_range(ticks.values[t], low, high);
        const double reach = vxm_text_width(label, VXM_FONT_SIZE) / 2;
        if (strtod(label, NULL) != ticks.values[t] ||
            !(x >= 0 && x <= LENGTH && x - reach > taken + 8))
            fail_msg("%s is misplaced in %a to %a", label, low, high);
        taken = x + reach;
    }
}

static void ticks_are_exact_and_apart(void **state)
{
    assert_good_ticks(-DBL_MAX, DBL_MAX);
    assert_good_ticks(nextafter(DBL_MAX, 0), DBL_MAX);
    assert_good_ticks(0, DBL_TRUE_MIN);
    dice d = {2};
    for (int i = 0; i < 5000; i++) {
        const int power = (int)(i % 2 ? dice_between(&d, -1060, 1010) : dice_between(&d, -20, 70));
        const double low = ldexp(dice_fraction(&d) - 0.5, power);
        const double span = ldexp(dice_fraction(&d), power + (int)dice_between(&d, -56, 8));
        assert_good_ticks(low, nextafter(low + span, INFINITY));
    }
    vxm_ticks ticks;
    vxm_value_ticks(&ticks, 1e9, 1e9 + 1, 830);
    assert_string_equal(ticks.labels[1].text, "1000000000.2");
    vxm_value_ticks(&ticks, -1e-30, 1e-30, 830);
    assert_string_equal(ticks.labels[1].text, "-8e-31");
}

static void grey_levels_in_fine_bins_leave_no_stripes(void **state)
{
    enum { WIDTH = 830 };
    static const int64_t bin_counts[] = {512, 1000, 1000000};
    static const int64_t level_counts[] = {100, 256, 700, 65536};
    for (size_t b = 0; b < COUNT_OF(bin_counts); b++)
        for (size_t l = 0; l < COUNT_OF(level_counts); l++) {
            vxm_measurements found = histograms("", NULL, bin_counts[b], 0, 1);
            for (int64_t level = 0; level < level_counts[l]; level++)
                counts_of(&found, 0)[level * (bin_counts[b] - 1) / (level_counts[l] - 1)] = 7;
            uint64_t columns[WIDTH];
            vxm_reduce_to_columns(found.each, WIDTH, columns);
            for (int column = 0; column < WIDTH; column++)
                assert_int_equal(columns[column], 7);
            release(&found);
        }
}

static void spikes_keep_their_height_and_stay_apart(void **state)
{
    enum { WIDTH = 100, BINS = 1000000 };
    vxm_measurements found = histograms("", NULL, BINS, 0, 1);
    counts_of(&found, 0)[0] = 1;
    counts_of(&found, 0)[BINS / 2 + 17] = UINT64_MAX;
    counts_of(&found, 0)[BINS - 1] = 3;
    uint64_t columns[WIDTH];
    const uint64_t expected[WIDTH] = {[0] = 1, [WIDTH / 2] = UINT64_MAX, [WIDTH - 1] = 3};
    vxm_reduce_to_columns(found.each, WIDTH, columns);
    assert_memory_equal(columns, expected, sizeof columns);
    release(&found);
}

static bool svg_holds(const vxm_measurements *found, const char *title, const char *part)
{
    write_table("h.svg", found, title);
    char *text = contents_of("h.svg");
    const bool holds = strstr(text, part) != NULL;
    free(text);
    return holds;
}

static void any_title_is_valid_xml(void **state)
{
    vxm_measurements found = histograms("", NULL, 4, 0, 1);
    assert_true(svg_holds(&found, "", ">Histogram<"));
    assert_true(svg_holds(&found, "<a&b> 5 \xc2\xb5m", ">&lt;a&amp;b&gt; 5 \xc2\xb5m<"));
    assert_true(svg_holds(&found, "\x01\n|\xff|\xc0\x80|\xed\xa0\x80|\xef\xbf\xbf|\xe2\x82",
                          ">?\?|?|?\?|?\?\?|?\?\?|?\?<"));
    phrase path = {""};
    for (int i = 0; i < 200; i++)
        phrase_add(&path, "\xe2\x82\xac/");
    phrase_add(&path, "end.tif");
    assert_true(svg_holds(&found, path.text, ">..."));
    assert_true(svg_holds(&found, path.text, "\xe2\x82\xac/end.tif<"));
    release(&found);
}

static void sparse_bins_are_summed(void **state)
{
    enum { WIDTH = 100, BINS = 100000 };
    vxm_measurements found = histograms("", NULL, BINS, 0, 1);
    for (int bin = 0; bin < BINS; bin += bin < BINS / 2 ? 1 : 100)
        counts_of(&found, 0)[bin] = 1;
    uint64_t columns[WIDTH];
    vxm_sum_to_columns(found.each, WIDTH, columns);
    for (int column = 0; column < WIDTH; column++)
        assert_int_equal(columns[column], column < WIDTH / 2 ? 1000 : 10);
    assert_true(svg_holds(&found, "", "Voxels per column"));
    for (int bin = 0; bin < BINS; bin++)
        counts_of(&found, 0)[bin] *= 500;
    assert_true(svg_holds(&found, "", "fullest bin"));
    release(&found);
}

static void a_plot_names_its_groups_and_scale(void **state)
{
    vxm_measurements found = histograms("tc", (int64_t[]){100, 2}, 50, 0, 1);
    for (size_t i = 0; i < found.count * 50; i++)
        counts_of(&found, 0)[i] = 1 + i % 50;
    found.each[0].below = found.each[1].below = 2;
    found.each[7].nan = 5;
    assert_true(svg_holds(&found, "", "50 bins. Left out in all 200 groups: 4 below, 0 above, 5"));
    assert_true(svg_holds(&found, "", ">t=0 c=0<"));
    assert_true(svg_holds(&found, "", ">t=99 c=1<"));
    assert_false(svg_holds(&found, "", "logarithmic"));
    counts_of(&found, 3)[0] = 100000;
    assert_true(svg_holds(&found, "", "logarithmic"));
    release(&found);
}

#ifdef VXM_HAVE_CAIRO
/* Text and axes are grey, so only the data and the legend count. */
static int coloured_pixels(const vxm_measurements *found, const char *title)
{
    write_table("h.png", found, title);
    png_image image = {.version = PNG_IMAGE_VERSION};
    assert_true(png_image_begin_read_from_file(&image, "h.png"));
    assert_int_equal(image.width, 1000);
    assert_int_equal(image.height, 600);
    image.format = PNG_FORMAT_RGB;
    uint8_t(*pixels)[3] = allocate(1000 * 600, 3);
    assert_true(png_image_finish_read(&image, NULL, pixels, 0, NULL));
    int coloured = 0;
    for (int i = 0; i < 1000 * 600; i++)
        coloured += pixels[i][0] != pixels[i][2];
    free(pixels);
    return coloured;
}

static void png_draws_any_range(void **state)
{
    static const double ranges[][2] = {
        {0, 255}, {1e20, 1e20}, {-DBL_MAX, DBL_MAX}, {0, DBL_TRUE_MIN}, {DBL_MAX, DBL_MAX}};
    for (size_t r = 0; r < COUNT_OF(ranges); r++) {
        phrase title = {""};
        for (int code = 1; code <= 32; code++)
            phrase_add(&title, "%c", (int)r * 32 + code);
        vxm_measurements found = histograms("", NULL, 2, ranges[r][0], ranges[r][1]);
        assert_int_equal(coloured_pixels(&found, title.text), 0);
        counts_of(&found, 0)[1] = r % 2 ? UINT64_MAX : 1;
        assert_in_range(coloured_pixels(&found, ""), ranges[r][0] < ranges[r][1] ? 170000 : 400,
                        200000);
        release(&found);
    }
}
#else
static void png_names_its_package(void **state)
{
    vxm_error error;
    const vxm_output_request request = {.path = "h.png"};
    assert_int_equal(vxm_table_check(&request, VXM_HISTOGRAM, false, NULL, &error), VXM_ERROR_IO);
    assert_holds(error.message, "libcairo2-dev");
}
#endif

#define IN_FOLDER(test) cmocka_unit_test_setup_teardown(test, enter_new_folder, remove_folder)

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reals_are_short),
        cmocka_unit_test(reals_read_back_exactly),
        IN_FOLDER(a_histogram_is_one_object_or_a_row_a_bin),
        IN_FOLDER(rows_start_with_their_indices),
        IN_FOLDER(stats_show_what_is_not_finite),
        IN_FOLDER(nested_json_reads_back),
        IN_FOLDER(wrong_requests_say_what_to_do),
        IN_FOLDER(an_older_file_is_replaced_only_on_request),
        IN_FOLDER(a_failed_write_leaves_nothing),
        cmocka_unit_test(ticks_are_exact_and_apart),
        cmocka_unit_test(grey_levels_in_fine_bins_leave_no_stripes),
        cmocka_unit_test(spikes_keep_their_height_and_stay_apart),
        IN_FOLDER(sparse_bins_are_summed),
        IN_FOLDER(any_title_is_valid_xml),
        IN_FOLDER(a_plot_names_its_groups_and_scale),
#ifdef VXM_HAVE_CAIRO
        IN_FOLDER(png_draws_any_range),
#else
        IN_FOLDER(png_names_its_package),
#endif
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
