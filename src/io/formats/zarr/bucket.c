#include "io/formats/zarr/bucket.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/arrays.h"
#include "io/storage/remote.h"
#include "io/storage/upload.h"

/* In the order in which a store's files are put. */
typedef enum role { CHUNK, ATTRIBUTES, INNER_MARKER, ROOT_MARKER, OWN, ROLE_COUNT } role;

/* `within` is a file's path in the store, from its first slash on. */
static role role_of(const char *within)
{
    const char *leaf = strrchr(within, '/') + 1;
    if (!strncmp(leaf, ".voxmill-", strlen(".voxmill-")))
        return OWN;
    if (!strcmp(leaf, "zarr.json") || !strcmp(leaf, ".zgroup") || !strcmp(leaf, ".zarray") ||
        !strcmp(leaf, ".zmetadata"))
        return leaf == within + 1 ? ROOT_MARKER : INNER_MARKER;
    return strcmp(leaf, ".zattrs") ? CHUNK : ATTRIBUTES;
}

/* Whether others have put the key there, as napari does its labels. Ours are the root's metadata
 * and the numbered levels. */
static bool is_foreign(const char *within)
{
    if (role_of(within) == CHUNK)
        return !isdigit((unsigned char)within[1]) || within[strspn(within, "0123456789/.c")];
    return within + strspn(within, "0123456789/") < strrchr(within, '/');
}

/* ---- What the bucket holds ---- */

typedef struct contents {
    const char *prefix;
    const vxm_output_request *output; /* whose inputs are looked for; may be NULL */
    bool holds_input, is_short_of_memory;
    int64_t counts[ROLE_COUNT];
    bool has_level;
    uint64_t sizes;   /* a hash of our chunks' names and sizes */
    uint64_t *hashes; /* of the keys; sorted */
    size_t count;
} contents;

static bool note_key(const char *name, const vxm_entry *entry, void *user)
{
    contents *self = user;
    if (entry->kind != VXM_FILE)
        return false;
    const char *within = name + strlen(self->prefix);
    self->counts[role_of(within)]++;
    if (!is_foreign(within)) {
        self->sizes += role_of(within) == CHUNK ? vxm_hash_text((uint64_t)entry->size, within) : 0;
        self->has_level |= role_of(within) == INNER_MARKER;
    }
    self->holds_input |= self->output && vxm_is_input_file(self->output, entry->id);
    uint64_t *grown = VXM_GROWN(self->hashes, self->count);
    if (grown) {
        self->hashes = grown;
        grown[self->count++] = vxm_hash_text(1, within);
    }
    return self->is_short_of_memory = !grown;
}

static int compare_hashes(const void *left, const void *right)
{
    const uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

/* The caller frees `hashes`, also after a failure. */
static vxm_status list_keys(contents *self, vxm_error *error)
{
    VXM_TRY(vxm_s3_storage.walk(self->prefix, note_key, self, error));
    if (self->count)
        qsort(self->hashes, self->count, sizeof *self->hashes, compare_hashes);
    return self->is_short_of_memory ? VXM_FAIL_MEMORY(error) : VXM_OK;
}

static vxm_status count_keys(contents *self, vxm_error *error)
{
    const vxm_status status = list_keys(self, error);
    free(self->hashes);
    self->hashes = NULL;
    return status;
}

static bool has_key(const contents *self, const char *within)
{
    const uint64_t hash = vxm_hash_text(1, within);
    return self->count && bsearch(&hash, self->hashes, self->count, sizeof hash, compare_hashes);
}

/* The start of an object, and its marker. Both are empty if it is absent. */
static vxm_status peek(const char *prefix, const char *key, vxm_string *start, vxm_string *marker,
                       vxm_error *error)
{
    vxm_request *request =
        vxm_request_start(vxm_path_join(prefix, key).text,
                          (vxm_request_options){VXM_GET_RANGE, .bytes = sizeof *start - 1});
    const vxm_response *response;
    const vxm_status status = vxm_request_wait(request, &response, error);
    *start = *marker = (vxm_string){""};
    if (status == VXM_OK && response->length) {
        memcpy(start->text, response->data, (size_t)response->length);
        *marker = response->marker;
    }
    vxm_request_release(request);
    return status;
}

static vxm_status read_claim(const char *prefix, vxm_string *claim, vxm_error *error)
{
    return peek(prefix, VXM_JOB_FILE, claim, &(vxm_string){""}, error);
}

static vxm_status check_contents(const contents *found, const vxm_resumption *job, bool overwrite,
                                 vxm_error *error)
{
    const char *name = found->prefix;
    if (found->holds_input)
        return VXM_FAIL(error, VXM_ERROR_IO,
                        "%s: the output is also an input, or holds one: choose another name", name);
    if (found->counts[ROOT_MARKER])
        return overwrite ? VXM_OK : VXM_FAIL_EXISTS(error, name);
    if ((int64_t)found->count == found->counts[OWN])
        return VXM_OK;
    vxm_string claim;
    VXM_TRY(read_claim(name, &claim, error));
    if (!*claim.text)
        return VXM_FAIL(
            error, VXM_ERROR_IO,
            "%s: exists and is not a Zarr store, so it is never replaced: choose another name",
            name);
    const char *difference = vxm_record_differs(claim.text, job);
    if (!difference || job->starts_afresh)
        return VXM_OK;
    return VXM_FAIL(error, VXM_ERROR_MISMATCH,
                    "%s: holds an unfinished output %s: let its job end, or use --overwrite%s to "
                    "discard it",
                    name, difference, job->resumes ? " without --resume" : "");
}

vxm_status vxm_bucket_check_target(const vxm_file_request *request,
                                   const vxm_output_request *output, vxm_error *error)
{
    char *prefix;
    VXM_TRY(vxm_url_admit(request->name, &prefix, error));
    contents found = {prefix, output, .count = 0};
    vxm_status status = count_keys(&found, error);
    if (status == VXM_OK)
        status = check_contents(&found, &request->resumption, request->overwrite, error);
    free(prefix);
    return status;
}

static vxm_status judge(const char *prefix, const vxm_file_request *request, bool *finished,
                        vxm_error *error)
{
    vxm_string start, marker;
    VXM_TRY(peek(prefix, "zarr.json", &start, &marker, error));
    if (!*start.text)
        VXM_TRY(peek(prefix, ".zgroup", &start, &marker, error));
    VXM_TRY(vxm_judge_marker(marker.text, prefix, &request->resumption, request->overwrite,
                             finished, error));
    if (!*finished)
        return VXM_OK;
    contents found = {.prefix = prefix};
    VXM_TRY(count_keys(&found, error));
    *finished = found.sizes == vxm_marker_sizes(marker.text) && found.has_level;
    if (*finished || request->overwrite)
        return VXM_OK;
    return VXM_FAIL(error, VXM_ERROR_IO,
                    "%s: cannot resume: files of this finished output are missing or have changed "
                    "size: use --overwrite to make it again",
                    prefix);
}

vxm_status vxm_bucket_is_finished(const vxm_file_request *request, bool *finished, vxm_error *error)
{
    char *prefix;
    VXM_TRY(vxm_url_admit(request->name, &prefix, error));
    const vxm_status status = judge(prefix, request, finished, error);
    free(prefix);
    return status;
}

/* ---- Changing it ---- */

/* A walk through the files of one role, in the bucket or in the local folder. */
typedef struct sweep {
    vxm_partial_store *store;
    role wanted;
    const contents *remote;
    const char *marker;
    bool takes_foreign;
    vxm_status status;
    vxm_error *error;
} sweep;

static bool remove_key(const char *name, const vxm_entry *entry, void *user)
{
    sweep *self = user;
    const char *within = name + strlen(self->store->prefix);
    if (role_of(within) == self->wanted && (self->takes_foreign || !is_foreign(within)))
        self->status = vxm_upload_removal(self->store->upload, name, self->error);
    return self->status != VXM_OK;
}

/* What makes it a store goes first, lest missing chunks be read as zeros. */
static vxm_status remove_keys(vxm_partial_store *store, const contents *found, role last,
                              bool takes_foreign, vxm_error *error)
{
    for (int each = ROOT_MARKER; each >= (int)last; each--) {
        sweep all = {store, (role)each, .takes_foreign = takes_foreign, .error = error};
        if (!found || found->counts[each])
            VXM_TRY(vxm_s3_storage.walk(store->prefix, remove_key, &all, error));
        VXM_TRY(all.status);
        VXM_TRY(vxm_upload_wait(store->upload, error));
    }
    return VXM_OK;
}

static vxm_status sweep_folder(const char *folder, vxm_entry_fn *take, sweep all)
{
    VXM_WATCH;
    vxm_walk_entries(folder, take, &all);
    return vxm_deferred_error_or(all.status, all.error);
}

static bool is_of_role(const sweep *self, const char *path, const vxm_entry *entry)
{
    return entry->kind == VXM_FILE &&
           role_of(path + strlen(self->store->path.text)) == self->wanted;
}

static bool put_file(const char *path, const vxm_entry *entry, void *user)
{
    sweep *self = user;
    if (is_of_role(self, path, entry) && entry->size)
        self->status = vxm_upload_file(self->store->upload, path, self->marker, self->error);
    return self->status != VXM_OK;
}

/* An empty file stands for one that has been put. Without it, the job makes the file again. */
static bool drop_if_lost(const char *path, const vxm_entry *entry, void *user)
{
    sweep *self = user;
    if (is_of_role(self, path, entry) && !entry->size &&
        !has_key(self->remote, path + strlen(self->store->path.text)))
        self->status = vxm_remove_entry(path, self->error);
    return self->status != VXM_OK;
}

static bool fail_if_lost(const char *path, const vxm_entry *entry, void *user)
{
    sweep *self = user;
    if (is_of_role(self, path, entry) &&
        !has_key(self->remote, path + strlen(self->store->path.text)))
        self->status = VXM_FAIL(self->error, VXM_ERROR_IO, "%s: removed after it was written",
                                vxm_upload_name(self->store->upload, path).text);
    return self->status != VXM_OK;
}

/* The job's record, and what tells this local folder from any other of the same job. */
static vxm_string claim_of(const vxm_partial_store *store)
{
    const vxm_entry begun = vxm_entry_at(vxm_path_join(store->path.text, VXM_JOB_FILE).text);
    vxm_string claim;
    snprintf(claim.text, sizeof claim.text, "%.100s revision=%d folder=%016" PRIx64 "\n",
             vxm_job_record(store->job).text, store->job->revision,
             vxm_mix_hash(begun.fingerprint, begun.id.inode));
    return claim;
}

static vxm_status put_claim(vxm_partial_store *store, const char *text, vxm_error *error)
{
    VXM_TRY(vxm_upload_text(store->upload, vxm_path_join(store->prefix, VXM_JOB_FILE).text, text,
                            error));
    return vxm_upload_wait(store->upload, error);
}

/* The whole claim is put only once all older chunks are gone, so it vouches for every chunk. */
static vxm_status take_over(vxm_partial_store *store, const contents *found, bool overwrite,
                            vxm_error *error)
{
    if ((int64_t)found->count > found->counts[OWN]) {
        VXM_TRY(put_claim(store, vxm_job_record(store->job).text, error));
        VXM_TRY(remove_keys(store, found, CHUNK, overwrite, error));
    }
    VXM_TRY(put_claim(store, claim_of(store).text, error));
    store->holds_prefix = true;
    return VXM_OK;
}

vxm_status vxm_bucket_prepare(vxm_partial_store *store, const char *name, vxm_error *error)
{
    VXM_TRY(vxm_url_admit(name, &store->prefix, error));
    char leaf[64];
    snprintf(leaf, sizeof leaf, "voxmill-upload-%016" PRIx64 ".partial",
             vxm_url_hash(store->prefix));
    store->path = vxm_path_join(store->job->scratch ? store->job->scratch : ".", leaf);
    return vxm_upload_create(store->path.text, store->prefix, &store->upload, error);
}

static vxm_status begin(vxm_partial_store *store, contents *found, vxm_error *error)
{
    vxm_string claim = {""};
    VXM_TRY(list_keys(found, error));
    if (found->counts[OWN] && !found->counts[ROOT_MARKER])
        VXM_TRY(read_claim(store->prefix, &claim, error));
    store->holds_prefix = !strcmp(claim.text, claim_of(store).text);
    const contents nothing = {.count = 0};
    VXM_TRY(sweep_folder(
        store->path.text, drop_if_lost,
        (sweep){store, CHUNK, store->holds_prefix ? found : &nothing, .error = error}));
    if (found->counts[ROOT_MARKER])
        return VXM_OK;
    VXM_TRY(store->holds_prefix ? remove_keys(store, found, INNER_MARKER, false, error)
                                : take_over(store, found, store->job->starts_afresh, error));
    vxm_upload_allow(store->upload);
    return VXM_OK;
}

vxm_status vxm_bucket_begin(vxm_partial_store *store, vxm_error *error)
{
    contents found = {.prefix = store->prefix};
    const vxm_status status = begin(store, &found, error);
    free(found.hashes);
    return status;
}

static vxm_status put_files(vxm_partial_store *store, const char *folder, role wanted,
                            const char *marker, vxm_error *error)
{
    /* A file that is under way is not yet empty, and would be put twice. */
    VXM_TRY(vxm_upload_wait(store->upload, error));
    VXM_TRY(
        sweep_folder(folder, put_file, (sweep){store, wanted, .marker = marker, .error = error}));
    return vxm_upload_wait(store->upload, error);
}

/* Puts all but the root's description, and gives the hash of the chunks' sizes. */
static vxm_status put_content(vxm_partial_store *store, const char *folder, uint64_t *sizes,
                              vxm_error *error)
{
    VXM_TRY(put_files(store, folder, CHUNK, NULL, error));
    vxm_string claim;
    VXM_TRY(read_claim(store->prefix, &claim, error));
    if (strcmp(claim.text, claim_of(store).text) != 0)
        return VXM_FAIL(
            error, VXM_ERROR_IO,
            "%s: another job has written or removed this store meanwhile, so it may now hold "
            "chunks of both: make it again with --overwrite, one job at a time",
            store->prefix);
    contents found = {.prefix = store->prefix};
    vxm_status status = list_keys(&found, error);
    if (status == VXM_OK)
        status = sweep_folder(folder, fail_if_lost, (sweep){store, CHUNK, &found, .error = error});
    free(found.hashes);
    VXM_TRY(status);
    *sizes = found.sizes;
    VXM_TRY(put_files(store, folder, ATTRIBUTES, NULL, error));
    return put_files(store, folder, INNER_MARKER, NULL, error);
}

vxm_status vxm_bucket_put_folder(vxm_partial_store *store, const char *folder, vxm_error *error)
{
    return put_content(store, folder, &(uint64_t){0}, error);
}

vxm_status vxm_bucket_publish(vxm_partial_store *store, bool overwrite, vxm_error *error)
{
    if (!store->holds_prefix) {
        contents found = {.prefix = store->prefix};
        VXM_TRY(count_keys(&found, error));
        VXM_TRY(check_contents(&found, store->job, overwrite, error));
        store->has_removed_older = true;
        VXM_TRY(take_over(store, &found, overwrite, error));
    }
    uint64_t sizes;
    VXM_TRY(put_content(store, store->path.text, &sizes, error));
    vxm_string marker;
    snprintf(marker.text, sizeof marker.text, "%.100s sizes=%016" PRIx64,
             vxm_job_record(store->job).text, sizes);
    VXM_TRY(put_files(store, store->path.text, ROOT_MARKER,
                      vxm_is_identified(store->job) ? marker.text : NULL, error));
    /* The store is whole now, and a claim that stays beside it does no harm. */
    if (vxm_upload_removal(store->upload, vxm_path_join(store->prefix, VXM_JOB_FILE).text, NULL) ==
        VXM_OK)
        (void)vxm_upload_wait(store->upload, NULL);
    return VXM_OK;
}

bool vxm_bucket_withdraw(vxm_partial_store *store)
{
    return put_claim(store, claim_of(store).text, NULL) == VXM_OK &&
           remove_keys(store, NULL, INNER_MARKER, false, NULL) == VXM_OK &&
           !store->has_removed_older;
}
