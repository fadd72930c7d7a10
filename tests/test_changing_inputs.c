/* Inputs that shrink, vanish or are rewritten after they were opened, and a file that must not
 * change. */
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "io/formats/hdf5/driver.h"
#include "support/harness.h"
#include "system/folders.h"
#include "system/hdf5_files.h"
#include "system/sample_files.h"

typedef enum change { HALVED, EMPTIED, REMOVED, REWRITTEN, REPLACED, CHANGE_COUNT } change;

static const char *const change_names[] = {"halved", "emptied", "removed", "rewritten", "replaced"};

typedef struct victim {
    const char *input;
    const char *file; /* that is changed, if not the input itself */
    const char *pipeline, *raw;
} victim;

typedef struct sabotage {
    const char *path;
    change how;
    bool done;
} sabotage;

/* A file's times come from a clock that moves in ticks. */
static void await_next_tick(void)
{
    struct timespec start, now;
    clock_gettime(CLOCK_REALTIME, &start);
    do {
        nanosleep(&(struct timespec){0, 500000}, NULL);
        clock_gettime(CLOCK_REALTIME_COARSE, &now);
    } while (now.tv_sec == start.tv_sec ? now.tv_nsec <= start.tv_nsec : now.tv_sec < start.tv_sec);
}

static bool flip_last_byte(const char *path, off_t size)
{
    const int fd = open(path, O_RDWR);
    char byte = 0;
    bool done = pread(fd, &byte, 1, size - 1) == 1;
    byte ^= 1;
    done = done && pwrite(fd, &byte, 1, size - 1) == 1;
    return close(fd) == 0 && done;
}

static bool apply(const char *path, change how)
{
    struct stat facts;
    if (stat(path, &facts) != 0)
        return false;
    await_next_tick();
    switch (how) {
    case REMOVED:
        remove_tree(path);
        return true;
    case REWRITTEN:
        return flip_last_byte(path, facts.st_size);
    case REPLACED:
        copy_tree(path, "in/other");
        return flip_last_byte("in/other", facts.st_size) && rename("in/other", path) == 0;
    default:
        return truncate(path, how == HALVED ? facts.st_size / 2 : 0) == 0;
    }
}

/* The first report comes when all inputs are open, and before any voxel is read. */
static int on_progress(void *user, uint64_t done, uint64_t total)
{
    sabotage *plan = user;
    if (!plan->done && !apply(plan->path, plan->how))
        give_up("cannot change %s", plan->path);
    plan->done = true;
    return 0;
}

static void renew_inputs(void)
{
    remove_tree("in");
    remove_tree("out");
    copy_tree("samples", "in");
}

static void expect_refusal(const victim *given, change how)
{
    sabotage plan = {given->file ? given->file : given->input, how, false};
    const phrase label = phrase_of("[%s: %s %s]", given->input, plan.path, change_names[how]);
    if (!case_is_wanted(label.text))
        return;
    renew_inputs();
    const file_job job = {given->input, given->pipeline, "out/a.npy", .raw = given->raw,
                          .run = {sizeof job.run, on_progress, &plan}};
    vxm_error error;
    expect_error(label.text, run_file_job(&job, NULL, &error), &error, VXM_ERROR_IO, plan.path);
    assert_true(plan.done);
    if (list_files("out").count)
        note_failure("%s: there is an output", label.text);
}

static void a_changed_file_is_an_error_that_names_it(void **state)
{
    static const victim all[] = {
        {.input = "in/plain.tif"},
        {.input = "in/packed.tif"},
        {.input = "in/stack.ome.tif"},
        {.input = "in/plain.h5"},
        {.input = "in/packed.h5"},
        {.input = "in/chunks.h5"},
        {.input = "in/virtual.h5", .file = "in/chunks.h5"},
        {.input = "in/external.h5", .file = "in/external.bin"},
        {.input = "in/scan.h5", .pipeline = "flatfield"},
        {.input = "in/two.zarr", .file = "in/two.zarr/0/0/0/0"},
        {.input = "in/three.zarr", .file = "in/three.zarr/0/c/0/0/0"},
        {.input = "in/plain.nii"},
        {.input = "in/packed.nii.gz"},
        {.input = "in/stack.npy"},
        {.input = "in/stack.mrc"},
        {.input = "in/stack.raw", .raw = SAMPLE_RAW},
        {.input = "in/frame.png"},
        {.input = "in/table.csv"},
        {.input = "in/tiffs", .file = "in/tiffs/f1.tif"},
        {.input = "in/pngs/*.png", .file = "in/pngs/f2.png"},
        {.input = "in/hdf5s", .file = "in/hdf5s/f0.h5"},
        {.input = "@in/list.txt", .file = "in/tiffs/f2.tif"},
        {.input = "in/stack.npy", .file = "in/flat.tif", .pipeline = "divide in/flat.tif"},
    };
    for (size_t v = 0; v < COUNT_OF(all); v++)
        for (change how = 0; how < CHANGE_COUNT; how++)
            expect_refusal(&all[v], how);
}

static void a_removed_folder_is_an_error_that_names_it(void **state)
{
    static const victim all[] = {
        {.input = "in/tiffs"},
        {.input = "in/two.zarr"},
        {.input = "in/two.zarr", .file = "in/two.zarr/0/0"},
        {.input = "in/three.zarr"},
        {.input = "in/three.zarr", .file = "in/three.zarr/0/c"},
    };
    for (size_t v = 0; v < COUNT_OF(all); v++)
        expect_refusal(&all[v], REMOVED);
}

static void a_chunk_that_was_never_there_is_the_fill_value(void **state)
{
    vxm_error error;
    renew_inputs();
    assert_true(apply("in/three.zarr/0/c/0/0/0", REMOVED));
    const file_job job = {"in/three.zarr", .output = "out/a.npy"};
    assert_ok(run_file_job(&job, NULL, &error), &error);
}

static int move_away(void *user, uint64_t done, uint64_t total)
{
    return done == 0 && chdir("samples/tiffs") != 0;
}

static void another_current_folder_is_no_change(void **state)
{
    char here[512];
    vxm_error error;
    renew_inputs();
    assert_non_null(getcwd(here, sizeof here));
    const phrase output = phrase_of("%s/out/a.npy", here);
    const file_job job = {"in/plain.tif", .output = output.text,
                          .run = {sizeof job.run, move_away, NULL}};
    const vxm_status status = run_file_job(&job, NULL, &error);
    assert_int_equal(chdir(here), 0);
    assert_ok(status, &error);
}

static void an_interrupted_copy_into_an_hdf5_file_is_undone(void **state)
{
    static uint16_t voxels[3 * 12 * 16] = {1};
    static const int64_t shape[] = {3, 12, 16};
    assert_int_equal(mkdir("kept", 0777), 0);
    write_plain_chunks("new.h5", voxels, shape);
    write_plain_chunks("kept/old.h5", voxels, shape);
    const listing before = list_files("kept");
    for (int interrupted = 1; interrupted >= 0; interrupted--) {
        {
            VXM_HDF5_TURN;
            const atomic_bool cancel = interrupted;
            VXM_HANDLE from = vxm_hdf5_file("new.h5", H5F_ACC_RDONLY, false);
            VXM_HANDLE to = vxm_hdf5_file("kept/old.h5", H5F_ACC_RDWR, false);
            assert_int_equal(vxm_hdf5_copy(from, "/data", to, "/added", &cancel), !interrupted);
            assert_int_equal(vxm_deferred_error_or(VXM_OK, NULL),
                             interrupted ? VXM_CANCELLED : VXM_OK);
        }
        assert_int_equal(listing_has(&before, list_files("kept").files), interrupted);
    }
}

static int set_up(void **state)
{
    if (enter_scratch_folder(state) != 0)
        return -1;
    write_sample_files();
    return rename("in", "samples");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        NOTING_TEST(a_changed_file_is_an_error_that_names_it),
        NOTING_TEST(a_removed_folder_is_an_error_that_names_it),
        NOTING_TEST(a_chunk_that_was_never_there_is_the_fill_value),
        NOTING_TEST(another_current_folder_is_no_change),
        NOTING_TEST(an_interrupted_copy_into_an_hdf5_file_is_undone),
    };
    return cmocka_run_group_tests(tests, set_up, leave_scratch_folder);
}
