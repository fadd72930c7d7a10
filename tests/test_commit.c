/* Several outputs get their names together or not at all, whichever call fails. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "io/io.h"
#include "io/layout/commit.h"
#include "io/output/distinct.h"
#include "io/tables/tables.h"
#include "support/harness.h"
#include "system/failing_calls.h"
#include "system/folders.h"
#include "system/hdf5_files.h"

enum { MAX_OUTPUTS = 8 };

typedef struct output_set {
    const char *paths[MAX_OUTPUTS];
    vxm_writer *writers[MAX_OUTPUTS];
    size_t count;
} output_set;

static vxm_error error;

static vxm_status stage_table(const vxm_output_request *request, uint8_t value, vxm_writer **writer)
{
    uint64_t counts[] = {value, 1};
    vxm_measurement histogram = {.kind = VXM_HISTOGRAM, .bins = 2, .high = 2, .counts = counts};
    const vxm_measurements found = {.count = 1, .each = &histogram};
    return vxm_table_stage(request, &found, "", NULL, writer, &error);
}

static vxm_status stage_image(const vxm_output_request *request, uint8_t value, vxm_writer **writer)
{
    vxm_strings warnings = {0};
    const vxm_status status = vxm_writer_open(request, &warnings, writer, &error);
    vxm_strings_clear(&warnings);
    VXM_TRY(status);
    const vxm_box all = {.count = {2, 3, 4}, .step = {1, 1, 1}};
    return (*writer)->ops->write(*writer, &all, &value, (int64_t[VXM_MAX_AXES]){0}, NULL, &error);
}

/* Writes `value` to every output, short of the commit. */
static void stage(output_set *set, uint8_t value, bool overwrite)
{
    static vxm_metadata metadata;
    static char sidecar[32];
    snprintf(metadata.sidecar = sidecar, sizeof sidecar, "{\"Value\": %d}", value);
    for (set->count = 0; set->paths[set->count]; set->count++) {
        const vxm_output_request request = {set->paths[set->count], .overwrite = overwrite,
                                            .metadata = &metadata,
                                            .info = {sizeof request.info, .type = VXM_UINT8,
                                                     .ndim = 3, .shape = {2, 3, 4}, .axes = "zyx"}};
        vxm_writer **writer = &set->writers[set->count];
        assert_ok(
            (strstr(request.path, "table") ? stage_table : stage_image)(&request, value, writer),
            &error);
    }
}

static void close_all(output_set *set)
{
    for (size_t i = set->count; i-- > 0;)
        set->writers[i]->ops->close(set->writers[i]);
}

static vxm_status commit(output_set *set)
{
    return vxm_commit_together(set->writers, set->count, NULL, &error);
}

static void write_all(output_set set, uint8_t value)
{
    stage(&set, value, true);
    assert_ok(commit(&set), &error);
    close_all(&set);
}

static bool are_equal(const listing *one, const listing *other)
{
    for (int f = 0; f < one->count; f++)
        if (!listing_has(other, &one->files[f]))
            return false;
    return one->count == other->count;
}

/* A job leaves the file that it has just created if it cannot check that the file is its own. */
static listing without_empty_partials(listing all)
{
    for (int f = all.count - 1; f >= 0; f--)
        if (!all.files[f].digest && strstr(all.files[f].path, ".voxmill-partial"))
            all.files[f] = all.files[--all.count];
    return all;
}

/* A call that keeps failing may be the very one that would take an output back. */
static bool may_fail_to_withdraw(const fault *met, bool for_good)
{
    return for_good && (!strncmp(met->call, "rename", 6) || !strcmp(met->call, "unlink"));
}

static void fail_each_call(output_set older, output_set newer)
{
    remove_tree("out");
    remove_tree("start");
    write_all(older, 1);
    copy_tree("out", "start");
    const listing before = list_files("out");
    write_all(newer, 2);
    const listing after = list_files("out");
    assert_false(are_equal(&before, &after));
    const int stride = large_run() ? 1 : quick_run() ? 29 : 5;
    int failures = 0;
    for (int64_t turn = 2;; turn += stride) {
        const bool for_good = turn % 2;
        remove_tree("out");
        copy_tree("start", "out");
        const int descriptors = open_descriptors();
        stage(&newer, 2, true);
        fail_call(turn / 2, for_good);
        const vxm_status status = commit(&newer);
        const fault met = stop_failing();
        close_all(&newer);
        if (!met.call)
            break;
        failures += status != VXM_OK;
        const listing found = without_empty_partials(list_files("out"));
        if (!are_equal(&found, status == VXM_OK ? &after : &before) &&
            !may_fail_to_withdraw(&met, for_good))
            note_failure("%s, call %" PRId64 " (%s)%s: the files are wrong after \"%s\"",
                         newer.paths[0], turn / 2, met.call, for_good ? " for good" : "",
                         status == VXM_OK ? "success" : error.message);
        assert_int_equal(open_descriptors(), descriptors);
        assert_int_equal(open_hdf5_objects(), 0);
    }
    assert_true(failures > 0);
}

static const output_set of_each_kind = {.paths = {"out/a.zarr", "out/b.nii", "out/f{z}.npy",
                                                  "out/c.tif", "out/d.h5", "out/table.csv",
                                                  "out/e.npy"}};

static void new_outputs_appear_together(void **state)
{
    fail_each_call((output_set){.paths = {"out/other.npy"}}, of_each_kind);
}

static void older_outputs_are_replaced_together(void **state)
{
    for (int nfs = 0; nfs < 2; nfs++) {
        acts_like_nfs = nfs;
        fail_each_call(of_each_kind, of_each_kind);
    }
    acts_like_nfs = false;
}

static void datasets_are_added_together(void **state)
{
    fail_each_call((output_set){.paths = {"out/b.h5::/kept", "out/b.h5::/x"}},
                   (output_set){.paths = {"out/b.h5::/x", "out/a.h5::/x", "out/./b.h5::/table",
                                          "out/a.h5::/y/z", "out/last.npy"}});
}

static void a_taken_name_stops_all_outputs(void **state)
{
    static const char *const taken[] = {"out/a.zarr", "out/b.json", "out/f1.npy",
                                        "out/d.h5",   "out/e.npy",  "out/table.csv"};
    for (size_t t = 0; t < COUNT_OF(taken); t++) {
        remove_tree("out");
        output_set set = of_each_kind;
        stage(&set, 1, false);
        write_text(taken[t], "someone else's");
        assert_int_equal(commit(&set), VXM_ERROR_IO);
        assert_non_null(strstr(error.message, taken[t]));
        close_all(&set);
        assert_int_equal(list_files("out").count, 1);
    }
}

static const vxm_naming_ops *hdf5_ops;

static vxm_status publish_after_another_job(vxm_naming *naming, vxm_error *why)
{
    write_all((output_set){.paths = {"out/a.h5::/theirs"}}, 3);
    return hdf5_ops->publish(naming, why);
}

static void a_file_that_another_job_has_just_made_is_added_to(void **state)
{
    output_set set = {.paths = {"out/a.h5::/x", "out/b.h5::/x", "out/a.h5::/y"}};
    remove_tree("out");
    write_all((output_set){.paths = {"out/a.h5::/theirs", "out/b.h5::/kept"}}, 3);
    write_all(set, 1);
    const listing wanted = list_files("out");
    assert_int_equal(unlink("out/a.h5"), 0);
    stage(&set, 1, true);
    hdf5_ops = set.writers[0]->naming->ops;
    vxm_naming_ops racing = *hdf5_ops;
    racing.publish = publish_after_another_job;
    set.writers[0]->naming->ops = &racing;
    assert_ok(commit(&set), &error);
    close_all(&set);
    const listing found = list_files("out");
    assert_true(are_equal(&found, &wanted));
}

static void outputs_must_be_distinct(void **state)
{
    static const struct {
        const char *one, *other, *complaint;
    } cases[] = {{"a.tif", "b.tif", NULL},
                 {"a.tif", "a.tiff", NULL},
                 {"a.tif", "./a.tif", "one file"},
                 {"out/a.tif", "new/../link//a.tif", "one file"},
                 {"out/x.h5::/a", "out/hard.h5::/b", "one file"},
                 {"a.zarr/", "a.zarr", "one file"},
                 {"a.zarr", "a.zarr/labels/b.zarr", "within"},
                 {"f{z}.tif", "f{t:03}.tif", "one file"},
                 {"f{z}.tif", "f12.tif", "name of one"},
                 {"f{z}_1.tif", "f1{z}_{t}.tif", "name of one"},
                 {"f{z}.tif", "f1_{z}.tif", NULL},
                 {"{z}/a.tif", "{z}/b.tif", NULL},
                 {"f{z}.h5::/a", "f{z}.h5::/b", "one file"},
                 {"a.h5::/a", "./a.h5::/ab", NULL},
                 {"a.h5", "a.h5::data/", "one dataset"},
                 {"a.h5::/a", "a.h5:://a/b", "one dataset"},
                 {"table.h5", "table.h5::/", "one dataset"},
                 {"a.h5::/table", "a.h5::/image", NULL},
                 {"table.nii.gz", "table.json", "sidecar"},
                 {"a.nii.gz", "a.nii", "sidecar"}};
    remove_tree("out");
    write_all((output_set){.paths = {"out/x.h5"}}, 1);
    assert_int_equal(link("out/x.h5", "out/hard.h5"), 0);
    assert_int_equal(symlink("out", "link"), 0);
    for (size_t c = 0; c < 2 * COUNT_OF(cases); c++) {
        const char *one = cases[c / 2].one, *other = cases[c / 2].other,
                   *complaint = cases[c / 2].complaint;
        vxm_output_place places[3] = {{NULL}};
        places[c % 2 * 2] = (vxm_output_place){one, strstr(one, "table") != NULL};
        places[1] = (vxm_output_place){other, strstr(other, "table") != NULL};
        const vxm_status status = vxm_check_distinct(places, COUNT_OF(places), &error);
        if (complaint ? status != VXM_ERROR_ARGUMENT || !strstr(error.message, complaint)
                      : status != VXM_OK)
            note_failure("%s and %s: %s", one, other, status ? error.message : "accepted");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        NOTING_TEST(new_outputs_appear_together),
        NOTING_TEST(older_outputs_are_replaced_together),
        NOTING_TEST(datasets_are_added_together),
        NOTING_TEST(a_taken_name_stops_all_outputs),
        NOTING_TEST(a_file_that_another_job_has_just_made_is_added_to),
        NOTING_TEST(outputs_must_be_distinct),
    };
    return cmocka_run_group_tests(tests, enter_scratch_folder, leave_scratch_folder);
}
