/* Whole jobs on files, in which each allocation and each file call fails in turn, or kills. */
#include <fnmatch.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support/harness.h"
#include "system/failing_calls.h"
#include "system/folders.h"
#include "system/hdf5_files.h"
#include "system/sample_files.h"

/* Where the file system has no extended attributes, or setting one fails. */
#define MARKER ".voxmill-receipt"

/* Every n-th call is tried: by default, and in a quick run. */
enum { USUAL_STRIDE = 7, QUICK_STRIDE = 61, QUICK_KILLING_STRIDE = 11, MAX_SECONDS_A_JOB = 60 };

typedef struct scenario {
    file_job job;
    file_job older; /* if it has an input, it makes what lies in "out" beforehand */
    /* After that, a run of the job is killed at this call. 0 is none, and -1 lets it end. */
    struct {
        int number;
        const char *call;
    } earlier_run;
    int least_passes; /* shows that the job takes the path that it is here for */
    bool several;     /* outputs, so that a kill may fall between their renames */
} scenario;

/* What a scenario gives when nothing fails. */
typedef struct expectation {
    listing older, before, after;
    phrase said;
    int64_t calls;
} expectation;

static phrase label;
static bool has_attributes;
static int64_t faults[CALL_KINDS], kills, resumptions;

static void name_the_case(int signal_number)
{
    const char *const words[] = {"FAILED ", label.text,
                                 signal_number == SIGALRM ? ": hangs\n" : ": crashes\n"};
    for (size_t w = 0; w < COUNT_OF(words); w++)
        if (write(STDERR_FILENO, words[w], strlen(words[w])) < 0)
            break;
    _exit(EXIT_FAILURE);
}

static void restore_start(void)
{
    remove_tree("out");
    copy_tree("start", "out");
    alarm(MAX_SECONDS_A_JOB);
}

/* False if the job ended before that call. */
static bool kill_job(const file_job *job, const char *call, int64_t number)
{
    const pid_t child = fork();
    if (child == 0) {
        alarm(MAX_SECONDS_A_JOB);
        die_at_call(call, number);
        _exit(run_file_job(job, NULL, NULL) != VXM_OK);
    }
    int status;
    if (child < 0 || waitpid(child, &status, 0) != child || !WIFEXITED(status) ||
        (WEXITSTATUS(status) && WEXITSTATUS(status) != KILLED))
        give_up("%s: the job that was to be killed has failed", label.text);
    return WEXITSTATUS(status) == KILLED;
}

/* ---- What lies in "out" ---- */

static listing without(listing all, const char *words)
{
    for (int f = all.count - 1; f >= 0; f--)
        if (strstr(all.files[f].path, words))
            all.files[f] = all.files[--all.count];
    return all;
}

static listing finished_looking(listing all)
{
    return without(without(all, "partial"), ".voxmill-");
}

/* The first file of `some` that is in neither of the others, or NULL. */
static const char *stray(const listing *some, const listing *one, const listing *other)
{
    for (const listed_file *file = some->files; file < some->files + some->count; file++)
        if (!listing_has(one, file) && !listing_has(other, file))
            return file->path;
    return NULL;
}

static bool are_equal(listing one, listing other)
{
    return one.count == other.count && !stray(&one, &other, &other);
}

/* Those that are `allowed` may be there besides. */
static void expect_files(listing found, listing wanted, const listing *allowed, const char *when)
{
    const char *wrong = stray(&found, &wanted, allowed ? allowed : &wanted);
    const char *missing = stray(&wanted, &found, &found);
    if (wrong || missing)
        note_failure("%s: after %s, %s is %s", label.text, when, wrong ? wrong : missing,
                     wrong ? "wrong" : "missing");
}

static bool can_be_read(const char *output)
{
    const char *field = strchr(output, '{');
    const phrase name =
        field ? phrase_of("%.*s*%s", (int)(field - output), output, strchr(field, '}') + 1)
              : phrase_of("%s", output);
    vxm_source *source = NULL;
    const vxm_status status = vxm_source_open(&(const char *){name.text}, 1, NULL, &source, NULL);
    vxm_source_free(source);
    return status == VXM_OK;
}

/* For a job that had no chance to tidy up. */
static void expect_whole_or_refused(const scenario *given, const expectation *right)
{
    const listing found = finished_looking(list_files("out"));
    const char *wrong = stray(&found, &right->older, &right->after);
    if (wrong)
        note_failure("%s: %s is neither the old file nor the new", label.text, wrong);
    if (!given->several && !are_equal(found, finished_looking(right->older)) &&
        !are_equal(found, finished_looking(right->after)) && can_be_read(given->job.output))
        note_failure("%s: an unfinished output can be read", label.text);
}

static bool has_journal(const listing *all)
{
    return without(*all, ".partial/.voxmill-done").count < all->count;
}

static void check_files(const scenario *given, const expectation *right, const fault *met,
                        bool succeeded)
{
    listing found = list_files("out");
    if (given->earlier_run.number && !succeeded) {
        expect_whole_or_refused(given, right);
        if (given->job.resumes && has_journal(&right->before) && !has_journal(&found) &&
            !are_equal(finished_looking(found), finished_looking(right->after)))
            note_failure("%s: the work of the earlier run is lost", label.text);
        return;
    }
    /* Tidying up takes file calls too, and a store or a series may stay for --resume. */
    if (met->kind == OTHER_FILE_CALL ||
        (succeeded && (met->kind == READING || given->earlier_run.number)))
        found = finished_looking(found);
    else if (!succeeded)
        found = without(found, ".partial/");
    /* If renaming keeps failing, an output that has its name cannot be taken back. */
    const bool may_stay = given->several && met->call && !strncmp(met->call, "rename", 6);
    expect_files(without(found, MARKER), succeeded ? right->after : right->before,
                 may_stay ? &right->after : NULL, succeeded ? "success" : "an error");
}

/* ---- Runs ---- */

static void resume(const scenario *given, const expectation *right)
{
    file_job job = given->job;
    job.resumes = true;
    job.spares_older = !given->older.input && (has_attributes || acts_like_nfs);
    vxm_error error;
    resumptions++;
    if (!expect_ok(phrase_of("%s, resumed", label.text).text, run_file_job(&job, NULL, &error),
                   &error))
        return;
    listing found = without(list_files("out"), MARKER);
    /* A scratch file has a name for a moment, while it is empty. */
    for (int f = found.count - 1; f >= 0; f--)
        if (!found.files[f].digest && !fnmatch(".voxmill-[0-9]*.partial", found.files[f].path, 0))
            found.files[f] = found.files[--found.count];
    expect_files(found, right->after, NULL, "resuming");
}

static void expect_skipped(const file_job *job)
{
    phrase said;
    vxm_error error;
    if (expect_ok(label.text, run_file_job(job, &said, &error), &error) && *said.text != '0')
        note_failure("%s: the finished job ran again", label.text);
}

static void check_message(const fault *met, vxm_status status, const char *message)
{
    const bool names_file = strstr(message, "in/") || strstr(message, "out/") ||
                            !strncmp(message, "in:", 3) || !strncmp(message, "out:", 4) ||
                            strstr(message, "/.voxmill-placing") ||
                            strstr(message, "scratch file in out");
    const char *cause = met->kind == WRITING ? "No space left" : "Input/output error";
    /* For the few calls that libhdf5 makes itself, it has words of its own. */
    const bool has_cause = strstr(message, cause) || strstr(message, "HDF5 cannot");
    const bool clear = met->kind == ALLOCATION ? status == VXM_ERROR_MEMORY && *message
                                               : status == VXM_ERROR_IO && names_file && has_cause;
    if (!clear || strchr(message, '\n'))
        note_failure("%s: status %d, \"%s\"", label.text, status, message);
}

static void run_with_fault(const scenario *given, const expectation *right, int64_t number,
                           bool for_good)
{
    restore_start();
    const int64_t blocks = held_allocations(), objects = open_hdf5_objects();
    const int descriptors = open_descriptors();
    phrase said;
    vxm_error error = {""};
    fail_call(number, for_good);
    const vxm_status status = run_file_job(&given->job, &said, &error);
    const fault met = stop_failing();
    faults[met.kind] += met.call != NULL;
    phrase_add(&label, " %s", met.call ? met.call : "none");
    if (status != VXM_OK)
        check_message(&met, status, error.message);
    else if (strcmp(said.text, right->said.text) != 0 && !strstr(said.text, "took smaller tiles"))
        note_failure("%s: \"%s\", not \"%s\"", label.text, said.text, right->said.text);
    if (held_allocations() != blocks || open_descriptors() != descriptors ||
        open_hdf5_objects() != objects)
        note_failure("%s: leaks %" PRId64 " blocks, %d descriptors and %" PRId64 " HDF5 objects",
                     label.text, held_allocations() - blocks, open_descriptors() - descriptors,
                     open_hdf5_objects() - objects);
    check_files(given, right, &met, status == VXM_OK);
    /* If all is as it was, resuming is the run without a fault. */
    if (status != VXM_OK && !are_equal(list_files("out"), right->before))
        resume(given, right);
    if (status == VXM_OK && given->job.resumes && met.call && !strcmp(met.call, "setxattr"))
        expect_skipped(&given->job);
}

static void prepare(const scenario *given, expectation *right)
{
    vxm_error error;
    /* cmocka sets its own before each test. */
    signal(SIGSEGV, name_the_case);
    label = phrase_of("[%s -> %s]", given->job.input, given->job.output);
    remove_tree("out");
    remove_tree("start");
    if (given->older.input)
        assert_ok(run_file_job(&given->older, NULL, &error), &error);
    right->older = without(list_files("out"), MARKER);
    copy_tree("out", "start");
    assert_ok(run_file_job(&given->job, NULL, &error), &error);
    right->after = without(list_files("out"), MARKER);
    assert_non_null(stray(&right->after, &right->older, &right->older));

    restore_start();
    const int number = given->earlier_run.number;
    if (number) {
        assert_int_equal(kill_job(&given->job, given->earlier_run.call, number), number > 0);
        remove_tree("start");
        copy_tree("out", "start");
    }
    right->before = without(list_files("out"), MARKER);
    fail_call(0, false);
    const vxm_status status = run_file_job(&given->job, &right->said, &error);
    right->calls = stop_failing().calls;
    assert_ok(status, &error);
    expect_files(without(list_files("out"), MARKER), right->after, NULL, "no fault");
    if (strtol(right->said.text, NULL, 10) < given->least_passes)
        note_failure("%s: only %s", label.text, right->said.text);
}

static bool is_wanted(const scenario *given, const char *what, int64_t number)
{
    label = phrase_of("[%s -> %s%s", given->job.input, given->job.output,
                      given->older.input ? ", replacing" : "");
    if (acts_like_nfs)
        phrase_add(&label, ", on NFS");
    if (given->earlier_run.number)
        phrase_add(&label, ", %s after %s %d", given->job.resumes ? "resuming" : "afresh",
                   given->earlier_run.call, given->earlier_run.number);
    phrase_add(&label, " | call %" PRId64 " %s]", number, what);
    return case_is_wanted(label.text);
}

static bool tries_all(void)
{
    return large_run() || !all_cases_are_wanted();
}

static void fail_each_call(const scenario *all, size_t count)
{
    const int stride = tries_all() ? 1 : quick_run() ? QUICK_STRIDE : USUAL_STRIDE;
    for (const scenario *given = all; given < all + count; given++) {
        expectation right;
        prepare(given, &right);
        /* Jobs begin alike, so each starts at another call. */
        for (int for_good = 0; for_good < 2; for_good++)
            for (int64_t number = 1 + (given - all + for_good * stride / 2) % stride;
                 number <= right.calls; number += stride)
                if (is_wanted(given, for_good ? "for good" : "once", number))
                    run_with_fault(given, &right, number, for_good);
    }
}

static void kill_at_each_call(const scenario *all, size_t count)
{
    const int stride = tries_all() ? 1 : quick_run() ? QUICK_KILLING_STRIDE : 2;
    for (const scenario *given = all; given < all + count; given++) {
        expectation right;
        prepare(given, &right);
        /* No job has more calls that change a file than calls. */
        for (int64_t number = 1 + (given - all) % stride; number <= right.calls; number += stride) {
            if (!is_wanted(given, "kills", number))
                continue;
            restore_start();
            if (!kill_job(&given->job, NULL, number))
                break;
            kills++;
            expect_whole_or_refused(given, &right);
            resume(given, &right);
        }
    }
}

/* ---- Tests ---- */

static void each_format_survives_each_fault(void **state)
{
    static const scenario all[] = {
        {.job = {"in/plain.tif", .output = "out/a.tif"}},
        {.job = {"in/packed.tif", .output = "out/a.ome.tif", .compress = "zstd"}},
        {.job = {"in/stack.ome.tif", .output = "out/deeper/a.npy"}},
        {.job = {"in/plain.h5", .output = "out/a.mrc"}},
        {.job = {"in/packed.h5", .output = "out/a.nii"}},
        {.job = {"in/virtual.h5", .output = "out/a.npy"}},
        {.job = {"in/external.h5", .output = "out/a.npy"}},
        {.job = {"in/two.zarr", .output = "out/a.tif", .compress = "deflate"}},
        {.job = {"in/three.zarr", .output = "out/a.h5", .resumes = true}},
        {.job = {"in/plain.nii", "crop z=1:", "out/a.nii.gz"}},
        {.job = {"in/packed.nii.gz", .output = "out/a.zarr", .version = "3"}},
        {.job = {"in/stack.npy", .output = "out/a.nxs", .compress = "deflate"}},
        {.job = {"in/stack.mrc", .output = "out/a.zarr", .version = "2", .compress = "blosc"}},
        {.job = {"in/frame.png", .output = "out/a.png"}},
        {.job = {"in/table.csv", .output = "out/a.tif"}},
        {.job = {"in/stack.raw", .output = "out/f{z}.h5", .raw = SAMPLE_RAW}},
        {.job = {"in/tiffs", .output = "out/f{z}.png", .threads = 3}},
        {.job = {"in/pngs/*.png", .output = "out/{z}/f.tif"}},
        {.job = {"in/echoes", .output = "out/a.nii"}},
        {.job = {"@in/list.txt", .output = "out/a.npy"}},
        {.job = {"in/echoes", .output = "out/a.zarr", .compress = "none"}},
        {.job = {"in/stack.npy", .output = "out/a.ome.tif", .compress = "lzw", .levels = "3"}},
        {.job = {"in/stack.npy", .output = "out/a.zarr", .version = "3", .levels = "2",
                 .chunks = "7,8", .memory = 48 << 10}},
    };
    fail_each_call(all, COUNT_OF(all));
}

static void an_older_output_survives_each_fault(void **state)
{
#define REPLACING(older_output, newer_output)                          \
    {                                                                  \
        .job = {"in/stack.npy", "crop z=1:", newer_output}, .older = { \
            "in/plain.nii",                                            \
            "",                                                        \
            older_output                                               \
        }                                                              \
    }
    static const scenario all[] = {
        REPLACING("out/a.tif", "out/a.tif"),
        REPLACING("out/a.nii", "out/a.nii"),
        REPLACING("out/a.zarr", "out/a.zarr"),
        REPLACING("out/f{z}.npy", "out/f{z}.npy"),
        REPLACING("out/a.h5", "out/a.h5"),
        REPLACING("out/a.h5", "out/a.h5::/more/data"),
        REPLACING("out/a.nxs", "out/a.nxs::/data"),
        {.job = {"in/plain.nii", "crop z=1:", "out/a.nii"},
         .older = {"in/plain.nii", "", "out/a.nii"}},
        {.job = {"in/stack.npy", "", "out/a.h5::/packed", "deflate"},
         .older = {"in/plain.nii", "", "out/a.h5"}},
        {.job = {"in/frame.png", "stats", "out/a.h5::/stats"},
         .older = {"in/plain.nii", "", "out/a.h5"}},
    };
    fail_each_call(all, COUNT_OF(all));
}

static void measurements_survive_each_fault(void **state)
{
    static const scenario all[] = {
        {.job = {"in/stack.npy", "stats 1,50", "out/a.json"}},
        {.job = {"in/stack.npy", "convert float32 ! stats 50", "out/a.csv"}, .least_passes = 2},
        {.job = {"in/stack.npy", "histogram 8", "out/a.h5"}},
        {.job = {"in/stack.npy", "histogram 8", "out/a.svg"}},
        {.job = {"in/stack.npy", "histogram 8", "out/a.png"}},
    };
    fail_each_call(all, COUNT_OF(all));
}

#define BRANCHES                                                                               \
    "in/stack.npy",                                                                            \
        "as raw ! write out/a.zarr ! stats ! write out/b.h5::/stats ! from raw ! project max", \
        "out/b.h5::/max"

static void jobs_of_several_passes_survive_each_fault(void **state)
{
    static const scenario all[] = {
        {.job = {"in/stack.npy", "@in/steps.txt", "out/a.npy"}},
        {.job = {"in/stack.npy", "gaussian 1 ! rescale uint8", "out/a.tif"}, .least_passes = 2},
        {.job = {"in/stack.npy", "flatfield in/flat.tif ! normalize", "out/a.npy"},
         .least_passes = 2},
        {.job = {"in/scan.h5", "flatfield ! neglog", "out/a.h5"}},
        {.job = {"in/scan.h5", "crop x=1:", "out/a.nx"}},
        {.job = {"in/deep.tif", "project median", "out/a.npy", .memory = 12 << 10},
         .least_passes = 2},
        {.job = {"in/stack.npy", "match in/table.csv", "out/{name}.npy"}, .several = true},
        {.job = {"in/stack.npy", "switch-time 1", "out/{name}.tif"}, .several = true},
        {.job = {BRANCHES},
         .older = {"in/plain.nii", "write out/a.zarr", "out/b.h5"},
         .several = true},
    };
    fail_each_call(all, COUNT_OF(all));
}

/* A store of two chunks, and a series of three files. */
#define STORE "in/echoes", "", "out/a.zarr"
#define SERIES "in/stack.npy", "", "out/f{z}.npy"
#define PYRAMID "in/stack.npy", "", "out/a.zarr", .levels = "2", .chunks = "12,16"
#define RESUMING .resumes = true, .spares_older = true

static const scenario after_an_earlier_run[] = {
    {.job = {STORE, RESUMING}, .earlier_run = {4, "pwrite"}},
    {.job = {STORE, RESUMING}, .earlier_run = {1, "rename"}},
    {.job = {STORE, .version = "3"}, .earlier_run = {1, "rename"}},
    {.job = {STORE, .resumes = true},
     .older = {"in/stack.npy", "", "out/a.zarr"},
     .earlier_run = {1, "unlink"}},
    {.job = {STORE, RESUMING}, .earlier_run = {-1, "the end"}},
    {.job = {PYRAMID, RESUMING}, .earlier_run = {4, "pwrite"}},
    {.job = {SERIES, RESUMING}, .earlier_run = {6, "create"}},
    {.job = {SERIES}, .earlier_run = {6, "create"}},
    {.job = {SERIES, RESUMING}, .earlier_run = {2, "renameat2"}},
    {.job = {SERIES, .resumes = true},
     .older = {"in/stack.npy", "add 1", "out/f{z}.npy"},
     .earlier_run = {2, "rename"}},
    {.job = {SERIES, .resumes = true},
     .older = {"in/stack.npy", "add 1", "out/f{z}.npy"},
     .earlier_run = {3, "renameat2"}},
    {.job = {SERIES, RESUMING}, .earlier_run = {-1, "the end"}},
    {.job = {"in/plain.nii", "", "out/a.nii", RESUMING}, .earlier_run = {2, "renameat2"}},
    {.job = {"in/stack.npy", "", "out/a.tif", RESUMING}, .earlier_run = {-1, "the end"}},
    {.job = {"in/stack.npy", "", "out/a.h5", RESUMING}, .earlier_run = {-1, "the end"}},
    {.job = {"in/two.zarr", "stats", "out/a.csv", RESUMING}, .earlier_run = {-1, "the end"}},
    {.job = {"in/stack.npy", "switch-time 1", "out/{name}.zarr", RESUMING},
     .earlier_run = {2, "rename"},
     .several = true},
};

static void a_second_run_survives_each_fault(void **state)
{
    if (!has_attributes)
        skip();
    fail_each_call(after_an_earlier_run, COUNT_OF(after_an_earlier_run));
}

static const scenario to_be_killed[] = {
    {.job = {STORE}},
    {.job = {STORE, .version = "3"}, .older = {"in/stack.npy", "", "out/a.zarr"}},
    {.job = {PYRAMID, .version = "3"}},
    {.job = {SERIES}},
    {.job = {"in/stack.npy", "crop z=1:", "out/f{z}.npy"}, .older = {SERIES}},
    {.job = {"in/stack.npy", "rescale uint8", "out/{z}/f.tif"}},
    {.job = {"in/plain.nii", "", "out/a.nii"}},
    {.job = {"in/plain.nii", "crop z=1:", "out/a.nii"}, .older = {"in/plain.nii", "", "out/a.nii"}},
    {.job = {"in/stack.npy", "", "out/a.tif"}},
    {.job = {"in/stack.npy", "", "out/a.h5"}},
    {.job = {"in/stack.npy", "", "out/a.h5"}, .older = {"in/plain.nii", "", "out/a.h5"}},
    {.job = {"in/stack.npy", "", "out/a.h5::/more/data"},
     .older = {"in/plain.nii", "", "out/a.h5"}},
    {.job = {"in/stack.npy", "", "out/a.nxs::/data", "deflate"},
     .older = {"in/stack.npy", "switch-time 1", "out/a.nxs"}},
    {.job = {"in/frame.png", "stats", "out/a.h5::/stats"},
     .older = {"in/plain.nii", "", "out/a.h5"}},
    {.job = {"in/stack.npy", "stats", "out/a.json"}},
    {.job = {"in/stack.npy", "switch-time 1", "out/{name}.zarr"}, .several = true},
    {.job = {BRANCHES}, .several = true},
    {.job = {"in/deep.tif", "gaussian 1", "out/a.zarr", .memory = 48 << 10}},
};

static void a_job_killed_at_any_call_resumes(void **state)
{
    if (!has_attributes)
        skip();
    kill_at_each_call(to_be_killed, COUNT_OF(to_be_killed));
    kill_at_each_call(after_an_earlier_run, COUNT_OF(after_an_earlier_run));
}

/* There it takes --resume from the start, or a batch, to leave a marker. */
static void a_job_killed_on_nfs_resumes(void **state)
{
    acts_like_nfs = true;
    for (size_t s = 0; s < COUNT_OF(to_be_killed); s++) {
        scenario given = to_be_killed[s];
        given.job.resumes = true;
        kill_at_each_call(&given, 1);
    }
    acts_like_nfs = false;
}

static int set_up(void **state)
{
    signal(SIGABRT, name_the_case);
    signal(SIGALRM, name_the_case);
    /* A voxmill-readers that is found stays running for later jobs, and would count as a leak. */
    if (setenv("PATH", "", 1) != 0 || enter_scratch_folder(state) != 0)
        return -1;
    has_attributes = keeps_markers(".");
    include_json_allocations();
    write_sample_files();
    return 0;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        NOTING_TEST(each_format_survives_each_fault),
        NOTING_TEST(an_older_output_survives_each_fault),
        NOTING_TEST(measurements_survive_each_fault),
        NOTING_TEST(jobs_of_several_passes_survive_each_fault),
        NOTING_TEST(a_second_run_survives_each_fault),
        NOTING_TEST(a_job_killed_at_any_call_resumes),
        NOTING_TEST(a_job_killed_on_nfs_resumes),
    };
    const int failed = cmocka_run_group_tests(tests, set_up, leave_scratch_folder);
    printf("Failed %" PRId64 " allocations, %" PRId64 " reads, %" PRId64 " writes and %" PRId64
           " other calls; killed %" PRId64 " jobs; resumed %" PRId64 "\n",
           faults[ALLOCATION], faults[READING], faults[WRITING], faults[OTHER_FILE_CALL], kills,
           resumptions);
    return failed;
}
