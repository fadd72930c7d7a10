/* Each rank appends to a file of its own, since network file systems cannot share one. */
#include "io/storage/journal.h"

#include <dirent.h>
#include <endian.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "io/storage/upload.h"

#define DONE_PREFIX ".voxmill-done-"

/* Little-endian in the file. */
typedef struct entry {
    uint64_t number, checksum;
} entry;

enum { ABSENT, UNCHECKED, GOOD };

typedef struct job_text {
    char text[512];
} job_text;

struct vxm_journal {
    vxm_journal_request request;
    int64_t unit[VXM_MAX_AXES], grid[VXM_MAX_AXES], count; /* with the further files */
    job_text description;
    bool is_reloading;
    /* For each file, if the job continues or there are further files. */
    uint64_t *checksums;
    atomic_char *states;
    pthread_mutex_t lock;
    vxm_file file; /* made with the first entry */
    int64_t end;
};

typedef vxm_status file_fn(const char *path, void *user, vxm_error *error);

static vxm_status each_file(const char *folder, const char *prefix, const char *suffix,
                            file_fn *take, void *user, vxm_error *error)
{
    DIR *listing = opendir(folder);
    if (!listing)
        return VXM_FAIL_SYSTEM(error, errno, "%s: cannot list", folder);
    vxm_status status = VXM_OK;
    while (status == VXM_OK) {
        errno = 0;
        const struct dirent *found = readdir(listing);
        if (!found) {
            status = errno ? VXM_FAIL_SYSTEM(error, errno, "%s: cannot list", folder) : VXM_OK;
            break;
        }
        if (!strncmp(found->d_name, prefix, strlen(prefix)) && vxm_ends_with(found->d_name, suffix))
            status = take(vxm_path_join(folder, found->d_name).text, user, error);
    }
    closedir(listing);
    return status;
}

static vxm_status each_list(const char *folder, file_fn *take, void *user, vxm_error *error)
{
    return each_file(folder, DONE_PREFIX, "", take, user, error);
}

static vxm_status note_entries(const char *path, void *found, vxm_error *error)
{
    struct stat facts;
    if (stat(path, &facts) != 0)
        return errno == ENOENT ? VXM_OK : VXM_FAIL_SYSTEM(error, errno, "%s: cannot read", path);
    *(bool *)found |= facts.st_size >= (off_t)sizeof(entry);
    return VXM_OK;
}

static bool is_absent(const char *path)
{
    struct stat facts;
    return stat(path, &facts) != 0 && errno == ENOENT;
}

bool vxm_folder_has_work(const char *folder)
{
    bool found = false;
    /* In doubt it is kept. */
    return each_list(folder, note_entries, &found, NULL) == VXM_OK ? found : !is_absent(folder);
}

static vxm_status remove_file(const char *path, void *user, vxm_error *error)
{
    return unlink(path) == 0 || errno == ENOENT ? VXM_OK : VXM_FAIL_WRITE(error, errno, path);
}

void vxm_remove_journal(const char *folder)
{
    /* A temporary file has a name for a moment, in which its job may have been killed. */
    (void)each_file(folder, ".voxmill-", ".partial", remove_file, NULL, NULL);
    (void)each_list(folder, remove_file, NULL, NULL);
    unlink(vxm_path_join(folder, VXM_JOB_FILE).text);
}

/* Empty if there is none, or its writer was killed before it was whole. */
static vxm_status read_job_file(const char *folder, job_text *found, vxm_error *error)
{
    const vxm_path path = vxm_path_join(folder, VXM_JOB_FILE);
    *found = (job_text){""};
    if (is_absent(path.text))
        return VXM_OK;
    vxm_file file = {0};
    VXM_TRY(vxm_file_open(path.text, &file, error));
    const vxm_status status =
        vxm_file_read(&file, found->text, vxm_min(file.size, sizeof found->text - 1), 0, error);
    vxm_file_close(&file);
    if (!strchr(found->text, '\n'))
        *found->text = '\0';
    return status;
}

bool vxm_folder_is_of_another(const char *folder, const vxm_resumption *job)
{
    job_text found;
    return read_job_file(folder, &found, NULL) != VXM_OK ||
           (*found.text && vxm_record_differs(found.text, job));
}

static vxm_status load_list(const char *path, void *user, vxm_error *error)
{
    enum { AT_ONCE = 1024 };
    vxm_journal *self = user;
    vxm_file file = {0};
    VXM_TRY(vxm_file_open(path, &file, error));
    const int64_t count = file.size / (int64_t)sizeof(entry);
    vxm_status status = VXM_OK;
    for (int64_t first = 0; first < count && status == VXM_OK; first += AT_ONCE) {
        entry entries[AT_ONCE];
        const int64_t taken = vxm_min(AT_ONCE, count - first);
        status = vxm_file_read(&file, entries, taken * (int64_t)sizeof(entry),
                               first * (int64_t)sizeof(entry), error);
        for (int64_t i = 0; i < taken && status == VXM_OK; i++) {
            const uint64_t number = le64toh(entries[i].number);
            /* A crash may leave zeros. */
            if (number >= (uint64_t)self->count || !entries[i].checksum ||
                self->states[number] == GOOD)
                continue;
            /* A file that no list had at the start is of this run, and needs no check. */
            self->states[number] =
                self->is_reloading && !self->checksums[number] ? GOOD : UNCHECKED;
            self->checksums[number] = le64toh(entries[i].checksum);
        }
    }
    vxm_file_close(&file);
    return status;
}

static vxm_status allocate_states(vxm_journal *self, vxm_error *error)
{
    self->checksums = calloc((size_t)self->count, sizeof *self->checksums);
    self->states = calloc((size_t)self->count, sizeof *self->states);
    return self->checksums && self->states ? VXM_OK : VXM_FAIL_MEMORY(error);
}

vxm_status vxm_journal_reload(vxm_journal *journal, vxm_error *error)
{
    journal->is_reloading = true;
    return each_list(journal->request.folder, load_list, journal, error);
}

static vxm_status take_up(vxm_journal *self, const char *found, vxm_error *error)
{
    const vxm_journal_request *request = &self->request;
    /* Other ranks join the journal that rank 0 has just begun, even if the job has no identity. */
    const bool joins = request->job->rank && !strcmp(found, self->description.text);
    const char *difference = joins ? NULL : vxm_record_differs(found, request->job);
    if (!difference && strcmp(found, self->description.text) != 0)
        difference = "in other chunks or another compression than this build writes";
    if (difference)
        return VXM_FAIL(error, VXM_ERROR_MISMATCH,
                        "%s: cannot resume: the unfinished output is %s: give the same command as "
                        "before, or use --overwrite%s to discard it",
                        request->folder, difference,
                        request->job->resumes ? " without --resume" : "");
    if (request->job->starts_afresh)
        return VXM_OK;
    VXM_TRY(allocate_states(self, error));
    return each_list(request->folder, load_list, self, error);
}

/* The part of a job file that comes before the extents of the files. */
static job_text description_start(const vxm_journal_request *request)
{
    job_text start;
    snprintf(start.text, sizeof start.text,
             "%s encoding=%.32s unit=", vxm_job_record(request->job).text, request->encoding);
    return start;
}

bool vxm_journal_find_unit(const vxm_journal_request *request, int64_t *unit)
{
    const job_text start = description_start(request);
    job_text found;
    if (read_job_file(request->folder, &found, NULL) != VXM_OK ||
        strncmp(found.text, start.text, strlen(start.text)) != 0)
        return false;
    const int ndim = request->info->ndim;
    int64_t extents[VXM_MAX_AXES];
    char *at = found.text + strlen(start.text);
    for (int a = 0; a < ndim; a++) {
        extents[a] = strtoll(at, &at, 10);
        if (extents[a] < 1 || extents[a] > request->info->shape[a] ||
            *at++ != (a + 1 < ndim ? 'x' : '\n'))
            return false;
    }
    memcpy(unit, extents, (size_t)ndim * sizeof *unit);
    return true;
}

static void describe(vxm_journal *self)
{
    const vxm_journal_request *request = &self->request;
    self->description = description_start(request);
    char *text = strchr(self->description.text, '\0');
    const char *end = self->description.text + sizeof self->description.text;
    for (int a = 0; a < request->info->ndim; a++) {
        self->unit[a] = request->unit[a];
        self->grid[a] = vxm_ceil_div(request->info->shape[a], self->unit[a]);
        text +=
            snprintf(text, (size_t)(end - text), "%s%lld", a ? "x" : "", (long long)self->unit[a]);
    }
    snprintf(text, (size_t)(end - text), "\n");
    self->count = vxm_product(self->grid, request->info->ndim) + request->further_count;
}

static vxm_status look_at_folder(vxm_journal *self, vxm_strings *warnings, bool *continues,
                                 vxm_error *error)
{
    const char *folder = self->request.folder;
    const vxm_resumption *job = self->request.job;
    job_text found = {""};
    if (!job->starts_afresh || job->rank)
        VXM_TRY(read_job_file(folder, &found, error));
    if (job->rank && !*found.text)
        return VXM_FAIL(error, VXM_ERROR_IO,
                        "%s: rank 0 has made this folder, but it is not to be seen here: write to "
                        "a file system that all nodes share",
                        folder);
    bool has_work = false;
    if (!job->rank)
        VXM_TRY(each_list(folder, note_entries, &has_work, error));
    *continues = *found.text && (has_work || job->rank);
    if (*continues)
        return take_up(self, found.text, error);
    if (has_work && job->starts_afresh)
        VXM_TRY(vxm_strings_add(warnings, error,
                                "%s: held an unfinished output, which was discarded: add --resume "
                                "to continue one",
                                folder));
    /* No entry may outlive the job that it is of. */
    return each_list(folder, remove_file, NULL, error);
}

vxm_status vxm_journal_open(const vxm_journal_request *request, vxm_strings *warnings,
                            vxm_journal **journal, bool *continues, vxm_error *error)
{
    vxm_journal *made = calloc(1, sizeof *made);
    if (!made)
        return VXM_FAIL_MEMORY(error);
    made->request = *request;
    pthread_mutex_init(&made->lock, NULL);
    describe(made);
    vxm_status status = look_at_folder(made, warnings, continues, error);
    if (status == VXM_OK && request->further_count && !made->states)
        status = allocate_states(made, error);
    if (status == VXM_OK)
        *journal = made;
    else
        vxm_journal_free(made);
    return status;
}

static vxm_status open_own(const vxm_journal *self, const char *name, int flags, vxm_file *file,
                           vxm_error *error)
{
    const int fd = open(vxm_path_join(self->request.folder, name).text,
                        O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC | flags, 0666);
    return fd < 0 ? VXM_FAIL_WRITE(error, errno, self->request.name)
                  : vxm_file_adopt(fd, self->request.name, file, error);
}

vxm_status vxm_journal_begin(const vxm_journal *journal, vxm_error *error)
{
    const char *text = journal->description.text;
    vxm_file file = {0};
    VXM_TRY(open_own(journal, VXM_JOB_FILE, O_TRUNC, &file, error));
    const vxm_status status = vxm_file_write(&file, text, (int64_t)strlen(text), 0, error);
    const vxm_status closed = vxm_file_finish(&file, status == VXM_OK ? error : NULL);
    return status == VXM_OK ? closed : status;
}

void vxm_journal_free(vxm_journal *journal)
{
    if (!journal)
        return;
    vxm_file_close(&journal->file);
    pthread_mutex_destroy(&journal->lock);
    free(journal->checksums);
    free(journal->states);
    free(journal);
}

const char *vxm_journal_folder(const vxm_journal *journal)
{
    return journal->request.folder;
}

uint64_t vxm_journal_first_checksum(const vxm_journal *journal)
{
    return 1 + (uint64_t)journal->request.job->revision;
}

bool vxm_journal_keeps_checksums(const vxm_journal *journal)
{
    return vxm_is_identified(journal->request.job);
}

static vxm_status checksum_of_file(const vxm_journal *self, int64_t number,
                                   bool is_from_earlier_run, const atomic_bool *cancel,
                                   uint64_t *checksum, vxm_error *error)
{
    vxm_file file = {0};
    VXM_TRY(vxm_file_open(self->request.path_of(self->request.user, number).text, &file, error));
    /* After a failed sync, the cache holds pages that the disk lacks. */
    if (is_from_earlier_run)
        (void)posix_fadvise(file.fd, 0, 0, POSIX_FADV_DONTNEED);
    if (is_from_earlier_run && self->request.upload && !file.size) {
        *checksum = self->checksums[number];
        vxm_file_close(&file);
        return VXM_OK;
    }
    char *block = malloc((size_t)vxm_clamp(file.size, 1, VXM_CHECKSUM_BLOCK));
    vxm_status status = block ? VXM_OK : VXM_FAIL_MEMORY(error);
    *checksum = vxm_journal_first_checksum(self);
    for (int64_t at = 0; at < file.size && status == VXM_OK; at += VXM_CHECKSUM_BLOCK) {
        const int64_t bytes = vxm_min(VXM_CHECKSUM_BLOCK, file.size - at);
        status = cancel && atomic_load(cancel) ? VXM_FAIL_CANCELLED(error)
                                               : vxm_file_read(&file, block, bytes, at, error);
        if (status == VXM_OK)
            *checksum = vxm_hash_bytes(*checksum, block, bytes);
    }
    free(block);
    vxm_file_close(&file);
    return status;
}

static vxm_status append(vxm_journal *self, entry added, vxm_error *error)
{
    if (!self->file.name) {
        char name[sizeof DONE_PREFIX + 16];
        snprintf(name, sizeof name, DONE_PREFIX "%d", self->request.job->rank);
        VXM_TRY(open_own(self, name, 0, &self->file, error));
        self->end = self->file.size - self->file.size % (int64_t)sizeof added;
    }
    VXM_TRY(vxm_file_write(&self->file, &added, sizeof added, self->end, error));
    self->end += sizeof added;
    return VXM_OK;
}

static vxm_status offer(const vxm_journal *self, int64_t number, vxm_error *error)
{
    const vxm_journal_request *request = &self->request;
    return request->upload ? vxm_upload_offer(request->upload,
                                              request->path_of(request->user, number).text, error)
                           : VXM_OK;
}

vxm_status vxm_journal_note(vxm_journal *journal, int64_t number, uint64_t checksum,
                            vxm_error *error)
{
    if (number >= journal->count - journal->request.further_count)
        atomic_store(&journal->states[number], GOOD);
    if (!vxm_journal_keeps_checksums(journal))
        return offer(journal, number, error);
    pthread_mutex_lock(&journal->lock);
    const vxm_status status =
        append(journal, (entry){htole64((uint64_t)number), htole64(checksum)}, error);
    pthread_mutex_unlock(&journal->lock);
    return status == VXM_OK ? offer(journal, number, error) : status;
}

vxm_status vxm_journal_rest(vxm_journal *journal, vxm_error *error)
{
    pthread_mutex_lock(&journal->lock);
    const vxm_status status = journal->file.name ? vxm_file_finish(&journal->file, error) : VXM_OK;
    pthread_mutex_unlock(&journal->lock);
    return status;
}

vxm_status vxm_journal_add(vxm_journal *journal, int64_t number, const void *data, int64_t bytes,
                           vxm_error *error)
{
    if (!vxm_journal_keeps_checksums(journal))
        return VXM_OK;
    uint64_t checksum = vxm_journal_first_checksum(journal);
    if (!data)
        VXM_TRY(checksum_of_file(journal, number, false, journal->request.job->cancel, &checksum,
                                 error));
    for (int64_t at = 0; data && at < bytes; at += VXM_CHECKSUM_BLOCK)
        checksum = vxm_hash_bytes(checksum, (const char *)data + at,
                                  vxm_min(VXM_CHECKSUM_BLOCK, bytes - at));
    return vxm_journal_note(journal, number, checksum, error);
}

static vxm_status give_verdict(vxm_journal *self, int64_t number, const atomic_bool *cancel,
                               vxm_error *error)
{
    char state = atomic_load(&self->states[number]);
    if (state != UNCHECKED)
        return VXM_OK;
    uint64_t checksum;
    const vxm_status status = checksum_of_file(self, number, true, cancel, &checksum, error);
    if (status == VXM_CANCELLED)
        return status;
    /* The first verdict stands: another worker may be writing the file anew by now. */
    atomic_compare_exchange_strong(
        &self->states[number], &state,
        status == VXM_OK && checksum == self->checksums[number] ? GOOD : ABSENT);
    return VXM_OK;
}

vxm_status vxm_journal_check(vxm_journal *journal, int64_t number, bool *has, vxm_error *error)
{
    if (journal->states)
        VXM_TRY(give_verdict(journal, number, journal->request.job->cancel, error));
    *has = vxm_journal_has(journal, number);
    return VXM_OK;
}

typedef struct inquiry {
    vxm_journal *journal;
    int64_t first[VXM_MAX_AXES], count[VXM_MAX_AXES]; /* in the grid of files */
    const atomic_bool *cancel;
    atomic_bool holds;
} inquiry;

static vxm_status check_file(void *user, int64_t task, int thread, vxm_error *error)
{
    inquiry *asked = user;
    vxm_journal *self = asked->journal;
    int64_t number = 0, stride = 1;
    for (int a = self->request.info->ndim - 1; a >= 0; stride *= self->grid[a--]) {
        number += (asked->first[a] + task % asked->count[a]) * stride;
        task /= asked->count[a];
    }
    VXM_TRY(give_verdict(self, number, asked->cancel, error));
    if (!vxm_journal_has(self, number))
        atomic_store(&asked->holds, false);
    return VXM_OK;
}

vxm_status vxm_journal_holds(vxm_journal *journal, const vxm_box *box, const vxm_threads *threads,
                             bool *holds, vxm_error *error)
{
    *holds = false;
    if (!journal->states)
        return VXM_OK;
    const int ndim = journal->request.info->ndim;
    inquiry asked = {.journal = journal, .cancel = threads ? threads->cancel : NULL, .holds = true};
    for (int a = 0; a < ndim; a++) {
        asked.first[a] = box->start[a] / journal->unit[a];
        asked.count[a] =
            vxm_ceil_div(box->start[a] + box->count[a], journal->unit[a]) - asked.first[a];
    }
    VXM_TRY(vxm_parallel(threads, vxm_product(asked.count, ndim), check_file, &asked, error));
    *holds = atomic_load(&asked.holds);
    return VXM_OK;
}

bool vxm_journal_has(const vxm_journal *journal, int64_t number)
{
    return journal->states && atomic_load(&journal->states[number]) == GOOD;
}
