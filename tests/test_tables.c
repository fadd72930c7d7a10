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

#include "io/tables/decimal.h"
#include "io/tables/tables.h"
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

static void write_table(const char *path, const vxm_measurements *found, const char *title)
{
    vxm_error error;
    const vxm_output_request request = {.path = path, .overwrite = true};
    if (vxm_table_write(&request, found, title, NULL, &error) != VXM_OK)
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

static phrase real_text(double value)
{
    phrase printed;
    char *end = vxm_print_real(printed.text, value);
    assert_true(end - printed.text <= VXM_LONGEST_NUMBER);
    *end = '\0';
    return printed;
}

static void assert_reads_back(double value)
{
    const phrase printed = real_text(value);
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
        assert_string_equal(real_text(strtod(texts[i], NULL)).text, texts[i]);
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
    counts_of(&found, 0)[1] = UINT64_MAX;
    found.each[0].below = 1;
    found.each[0].above = 2;
    found.each[0].nan = 3;
    write_table("h.JSON", &found, "");
    assert_file_is("h.JSON", "{\"counts\": [0, 18446744073709551615], \"edges\": [-1.0, -0.25, "
                             "0.5], \"below\": 1, \"above\": 2, \"nan\": 3}\n");
    char *text = NULL;
    assert_int_equal(vxm_table_json(&found, &text, NULL), VXM_OK);
    assert_file_is("h.JSON", text);
    free(text);
    write_table("h.Csv", &found, "");
    assert_file_is("h.Csv", "low,high,count\n-1.0,-0.25,0\n-0.25,0.5,18446744073709551615\n");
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
        {"a.tif", NULL, VXM_HISTOGRAM, ".json or .csv, or .svg or .png"},
        {"a.json/b", NULL, VXM_STATS, "use .json or .csv"},
        {"a.png", NULL, VXM_STATS, "cannot be plotted: use .json or .csv"},
        {"a.SVG", NULL, VXM_STATS, "cannot be plotted: use .json or .csv"},
        {"a.json", NULL, VXM_IMAGES, "use .tif"},
        {"a.csv", "zstd", VXM_STATS, "use none"},
        {"a{z}.csv", NULL, VXM_STATS, "takes no field"},
        {"a{name}.csv", NULL, VXM_HISTOGRAM, "takes no field"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        vxm_error error;
        const vxm_output_request request = {.path = cases[i].path, .compress = cases[i].compress};
        assert_int_equal(vxm_table_check(&request, cases[i].kind, &error), VXM_ERROR_ARGUMENT);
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
    assert_int_equal(vxm_table_check(&request, VXM_HISTOGRAM, &error), VXM_OK);
    assert_int_equal(access("new", F_OK), -1);
    assert_int_equal(vxm_table_write(&request, &found, "", NULL, &error), VXM_OK);
    counts_of(&found, 0)[0] = 1;
    assert_int_equal(vxm_table_check(&request, VXM_HISTOGRAM, &error), VXM_ERROR_IO);
    assert_int_equal(vxm_table_write(&request, &found, "", NULL, &error), VXM_ERROR_IO);
    assert_holds(error.message, "--overwrite");
    request.overwrite = true;
    const atomic_bool cancel = true;
    assert_int_equal(vxm_table_write(&request, &found, "", &cancel, &error), VXM_CANCELLED);
    assert_file_is("new/{a}.csv", "low,high,count\n0.0,1.0,0\n");
    assert_int_equal(vxm_table_write(&request, &found, "", NULL, &error), VXM_OK);
    assert_file_is("new/{a}.csv", "low,high,count\n0.0,1.0,1\n");
    release(&found);
}

static void a_failed_write_leaves_nothing(void **state)
{
    static const char *const paths[] = {
        "new/h.json",
        "new/h.csv",
    };
    vxm_measurements found = histograms("", NULL, 100000, 0, 1);
    struct rlimit usual;
    assert_int_equal(getrlimit(RLIMIT_FSIZE, &usual), 0);
    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        const vxm_output_request request = {.path = paths[i]};
        vxm_error error;
        assert_int_equal(setrlimit(RLIMIT_FSIZE, &(struct rlimit){500, usual.rlim_max}), 0);
        const vxm_status status = vxm_table_write(&request, &found, "", NULL, &error);
        assert_int_equal(setrlimit(RLIMIT_FSIZE, &usual), 0);
        assert_int_equal(status, VXM_ERROR_IO);
        assert_holds(error.message, "ulimit -f");
        const atomic_bool cancel = true;
        assert_int_equal(vxm_table_write(&request, &found, "", &cancel, &error), VXM_CANCELLED);
        assert_int_equal(access("new", F_OK), -1);
    }
    release(&found);
}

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
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
