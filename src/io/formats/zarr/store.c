/* Putting a store in place, and an older one out of the way. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "io/formats/registry.h"
#include "io/formats/zarr/bucket.h"
#include "io/storage/permissions.h"
#include "io/storage/storage.h"
#include "io/storage/sync.h"
#include "io/storage/upload.h"

/* A job that fails is cancelled too, and should still leave no small folder behind. */
enum { FEW_REMOVALS = 1000 };

typedef struct removal {
    const atomic_bool *cancel;
    vxm_status status;
    vxm_error *error;
    int64_t count;
} removal;

static bool remove_entry(const char *path, const vxm_entry *entry, void *user)
{
    removal *self = user;
    const vxm_status status = vxm_remove_entry(path, self->status == VXM_OK ? self->error : NULL);
    self->status = self->status == VXM_OK ? status : self->status;
    return ++self->count > FEW_REMOVALS && self->cancel && atomic_load(self->cancel);
}

/* What makes it a store goes first, lest missing chunks be read as zeros. */
static vxm_status empty_folder(const char *folder, const atomic_bool *cancel, vxm_error *error)
{
    static const char *const markers[] = {"zarr.json", ".zgroup", ".zarray", "0/zarr.json",
                                          "0/.zarray"};
    for (size_t m = 0; m < VXM_COUNT_OF(markers); m++) {
        const vxm_path path = vxm_path_join(folder, markers[m]);
        if ((*markers[m] != '0' ||
             vxm_link_at(vxm_path_join(folder, "0").text).kind == VXM_FOLDER) &&
            vxm_link_at(path.text).kind != VXM_FOLDER)
            VXM_TRY(vxm_remove_entry(path.text, error));
    }
    removal all = {cancel, VXM_OK, error, 0};
    return vxm_walk_entries(folder, remove_entry, &all) ? VXM_FAIL_CANCELLED(error) : all.status;
}

static bool remove_store(const char *path, const atomic_bool *cancel)
{
    /* If it is a link, only that goes. */
    return (vxm_link_at(path).kind != VXM_FOLDER || empty_folder(path, cancel, NULL) == VXM_OK) &&
           vxm_remove_entry(path, NULL) == VXM_OK;
}

static bool is_input(const char *path, const vxm_entry *entry, void *output)
{
    return entry->kind != VXM_FOLDER && vxm_is_input(output, path);
}

static bool is_foreign(const char *path, const vxm_entry *entry, void *user)
{
    const char *name = strrchr(path, '/') + 1;
    return *name != '.' && name[strspn(name, "c0123456789")] && strcmp(name, "zarr.json") != 0;
}

static vxm_path partial_path(const char *name)
{
    vxm_path path;
    snprintf(path.text, sizeof path.text, "%s.partial", name);
    return path;
}

vxm_status vxm_zarr_check_older(const char *name, bool overwrite, vxm_error *error)
{
    bool is_taken = false;
    /* What a bucket holds is checked as the store is put there. */
    if (!vxm_is_url(name))
        VXM_TRY(vxm_is_name_taken(name, &is_taken, error));
    if (!is_taken)
        return VXM_OK;
    if (!vxm_zarr_marker(name))
        return VXM_FAIL(
            error, VXM_ERROR_IO,
            "%s: exists and is not a Zarr store, so it is never replaced: choose another name",
            name);
    return overwrite ? VXM_OK : VXM_FAIL_EXISTS(error, name);
}

vxm_status vxm_zarr_check_target(const vxm_file_request *request, const vxm_output_request *output,
                                 vxm_strings *warnings, vxm_error *error)
{
    if (vxm_is_url(request->name))
        return vxm_bucket_check_target(request, output, error);
    const vxm_path partial = partial_path(request->name);
    if (vxm_walk_entries(request->name, is_input, (void *)output) ||
        vxm_walk_entries(partial.text, is_input, (void *)output) ||
        vxm_walk_entries(vxm_aside_of(request->name).text, is_input, (void *)output))
        return VXM_FAIL(error, VXM_ERROR_IO,
                        "%s: the output is also an input, or holds one: choose another name",
                        request->name);
    if (!vxm_zarr_marker(partial.text) && vxm_walk_entries(partial.text, is_foreign, NULL))
        return VXM_FAIL(
            error, VXM_ERROR_IO,
            "%s: the output grows under this name, but other files lie there: move them",
            partial.text);
    return vxm_zarr_check_older(request->name, request->overwrite, error);
}

/* A job that was killed just after the store got its name has left these. */
static void finish_tidying(const vxm_file_request *request)
{
    vxm_partial_store left = {.path = partial_path(request->name), .job = &request->resumption};
    /* The journal goes last, so it shows that what lies under the partial name was replaced. */
    const bool holds_older = vxm_exists(vxm_path_join(request->name, VXM_JOB_FILE).text) &&
                             vxm_exists(left.path.text) &&
                             !vxm_exists(vxm_path_join(left.path.text, VXM_JOB_FILE).text);
    if (vxm_deferred_error_or(VXM_OK, NULL) != VXM_OK)
        return;
    if (holds_older)
        (void)vxm_claim_folder(left.path.text, request->name, "store", &left.made_folders,
                               &left.lock, NULL);
    left.published_as = left.lock.is_held || !holds_older ? request->name : NULL;
    vxm_partial_store_close(&left);
}

vxm_status vxm_zarr_is_finished(const vxm_file_request *request, const vxm_file_set *files,
                                bool *finished, vxm_error *error)
{
    if (vxm_is_url(request->name))
        return vxm_bucket_is_finished(request, finished, error);
    const char *marker = vxm_zarr_marker(request->name);
    if (!marker)
        return VXM_OK;
    const vxm_path carrier = vxm_path_join(request->name, marker);
    const vxm_finished_output store = {request->name, carrier.text, *files, .store = request->name};
    VXM_TRY(vxm_judge_file_set(&store, &request->resumption, request->overwrite, finished, error));
    if (*finished)
        finish_tidying(request);
    return VXM_OK;
}

vxm_status vxm_partial_store_open(vxm_partial_store *store, vxm_journal_request request,
                                  vxm_strings *warnings, vxm_error *error)
{
    store->path = partial_path(request.name);
    store->job = request.job;
    if (vxm_is_url(request.name))
        VXM_TRY(vxm_bucket_prepare(store, request.name, error));
    request.folder = store->path.text;
    request.upload = store->upload;
    if (!request.job->rank) {
        VXM_TRY(vxm_claim_folder(request.folder, request.name, "store", &store->made_folders,
                                 &store->lock, error));
    }
    VXM_TRY(vxm_journal_open(&request, warnings, &store->journal, &store->continues, error));
    if (store->lock.is_held && (store->prefix || vxm_exists(request.name)))
        VXM_TRY(vxm_make_private(request.folder, error));
    if (!store->continues) {
        VXM_TRY(
            vxm_deferred_error_or(empty_folder(request.folder, request.job->cancel, error), error));
        VXM_TRY(vxm_journal_begin(store->journal, error));
    }
    return store->lock.is_held && store->prefix ? vxm_bucket_begin(store, error) : VXM_OK;
}

vxm_status vxm_partial_store_locate(vxm_partial_store *store, vxm_path *array, vxm_error *error)
{
    if (!store->holds_prefix)
        return VXM_OK;
    VXM_TRY(vxm_bucket_put_folder(store, array->text, error));
    *array = vxm_upload_name(store->upload, array->text);
    return VXM_OK;
}

bool vxm_partial_store_is_there(const vxm_partial_store *store)
{
    return vxm_exists(vxm_path_join(store->path.text, VXM_JOB_FILE).text) &&
           (!store->lock.is_held || vxm_folder_is_at(&store->lock, store->path.text));
}

/* Each file of the new store gets the permissions of `file`, and each folder those of `folder`. */
typedef struct older_permissions {
    const char *folder;
    vxm_path file;
    vxm_status status;
    vxm_error *error;
} older_permissions;

static bool copy_to_entry(const char *path, const vxm_entry *entry, void *user)
{
    older_permissions *older = user;
    if (entry->kind != VXM_LINK)
        older->status = vxm_copy_permissions(
            entry->kind == VXM_FOLDER ? older->folder : older->file.text, path, older->error);
    return older->status != VXM_OK;
}

static vxm_status copy_permissions(const char *name, const char *partial, const char *description,
                                   vxm_error *error)
{
    const char *marker = vxm_zarr_marker(name);
    if (!marker)
        return VXM_OK;
    older_permissions older = {name, vxm_path_join(name, marker), VXM_OK, error};
    /* Most stores have the permissions that new files get anyway. */
    if (!vxm_same_permissions(older.file.text, description) ||
        !vxm_same_permissions(name, vxm_path_join(partial, "0").text))
        vxm_walk_entries(partial, copy_to_entry, &older);
    VXM_TRY(vxm_deferred_error_or(older.status, error));
    return vxm_copy_permissions(name, partial, error);
}

vxm_status vxm_partial_store_sync(vxm_partial_store *store, const char *name, int64_t file_count,
                                  uint64_t sizes, vxm_error *error)
{
    if (store->prefix)
        return VXM_OK;
    const char *partial = store->path.text, *marker = vxm_zarr_marker(partial);
    if (marker) {
        const vxm_path path = vxm_path_join(partial, marker);
        vxm_leave_set_marker(path.text, path.text, store->job, sizes);
        VXM_TRY(copy_permissions(name, partial, path.text, error));
    }
    return vxm_sync_tree(partial, file_count, name, error);
}

/* For file systems that cannot exchange two names. After a failure both stores are where they
 * were. */
static vxm_status replace_in_two_steps(const char *partial, const char *name, vxm_error *error)
{
    const vxm_path aside = vxm_aside_of(name);
    remove_store(aside.text, NULL);
    VXM_TRY(vxm_rename_entry(name, aside.text, name, error));
    const vxm_status status = vxm_rename_entry(partial, name, name, error);
    if (status != VXM_OK)
        (void)vxm_rename_entry(aside.text, name, name, NULL);
    return status;
}

vxm_status vxm_partial_store_publish(vxm_partial_store *store, const vxm_file_request *request,
                                     vxm_error *error)
{
    const char *name = request->name;
    char *partial = store->path.text;
    if (store->prefix) {
        VXM_TRY(vxm_bucket_publish(store, request->overwrite, error));
        store->published_as = name;
        return VXM_OK;
    }
    VXM_TRY(vxm_zarr_check_older(name, request->overwrite, error));
    const bool replaces = vxm_zarr_marker(name) != NULL;
    VXM_TRY(vxm_deferred_error_or(VXM_OK, error));
    const bool is_exchanged = replaces && vxm_exchange(partial, name);
    store->is_older_aside = replaces && !is_exchanged;
    if (store->is_older_aside)
        VXM_TRY(replace_in_two_steps(partial, name, error));
    if (!replaces)
        VXM_TRY(vxm_rename_entry(partial, name, name, error));
    store->published_as = name;
    if (!is_exchanged)
        *partial = '\0';
    const vxm_status status = vxm_sync_parent(name, name, error);
    if (status != VXM_OK)
        (void)vxm_partial_store_withdraw(store);
    return status;
}

bool vxm_partial_store_withdraw(vxm_partial_store *store)
{
    const char *name = store->published_as;
    if (store->prefix) {
        store->published_as = NULL;
        return vxm_bucket_withdraw(store);
    }
    const vxm_path partial = partial_path(name);
    if (*store->path.text ? !vxm_exchange(partial.text, name)
                          : vxm_rename_entry(name, partial.text, name, NULL) != VXM_OK)
        return false;
    store->path = partial;
    store->published_as = NULL;
    return !store->is_older_aside ||
           vxm_rename_entry(vxm_aside_of(name).text, name, name, NULL) == VXM_OK;
}

void vxm_partial_store_close(vxm_partial_store *store)
{
    const char *path = store->path.text;
    vxm_journal_free(store->journal);
    vxm_upload_free(store->upload);
    if (store->published_as && store->prefix) {
        remove_store(path, NULL);
    } else if (store->published_as) {
        vxm_strings_clear(&store->made_folders);
        if ((!store->lock.is_held || !*path || remove_store(path, NULL)) &&
            remove_store(vxm_aside_of(store->published_as).text, NULL))
            vxm_remove_journal(store->published_as);
    } else if (store->lock.is_held && !vxm_folder_has_work(path)) {
        remove_store(path, store->job->cancel);
    }
    vxm_release_folder(&store->lock);
    free(store->prefix);
    vxm_remove_folders(&store->made_folders);
}
