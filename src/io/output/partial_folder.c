#include "io/output/partial_folder.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "io/formats/file_set.h"
#include "io/formats/registry.h"
#include "io/storage/editing.h"
#include "io/storage/permissions.h"
#include "io/storage/storage.h"
#include "io/storage/sync.h"
#include "io/storage/unfinished.h"

static const char new_prefix[] = "new-", old_prefix[] = "old-";

static vxm_path entry_path(const vxm_partial_folder *folder, const char *prefix, int64_t index)
{
    return vxm_path_format("%s/%s%lld", folder->path, prefix, (long long)index);
}

static vxm_path path_of_new(const void *folder, int64_t index)
{
    return entry_path(folder, new_prefix, index);
}

/* It lies in the deepest folder that has no field, so that renaming stays on one file system. */
static vxm_status choose_path(vxm_partial_folder *folder, const vxm_name_pattern *pattern,
                              const char *output, vxm_error *error)
{
    const char *fixed = pattern->texts.items[0];
    int fixed_length = 0;
    for (int i = 0; fixed[i]; i++) {
        if (fixed[i] == '/') {
            fixed_length = i + 1;
            output += strcspn(output, "/") + 1;
        }
    }
    vxm_text text = {0};
    vxm_text_add(&text, "%.*s", fixed_length, fixed);
    /* Windows shares and exFAT refuse a colon. */
    for (; *output; output++)
        vxm_text_add(&text, "%c", *output == '/' || *output == ':' ? '_' : *output);
    vxm_text_add(&text, ".partial");
    return vxm_text_finish(&text, &folder->path, error);
}

static vxm_status check_older(const vxm_partial_folder *folder, vxm_error *error)
{
    for (size_t i = 0; i < folder->older.count; i++) {
        const vxm_format *format = vxm_format_of_name(folder->older.items[i]);
        if (format && format->ops && format->ops->check_older)
            VXM_TRY(format->ops->check_older(folder->older.items[i], folder->part, error));
    }
    return VXM_OK;
}

static vxm_status find_older(vxm_partial_folder *folder, const vxm_name_pattern *pattern,
                             const vxm_output_request *request, vxm_error *error)
{
    VXM_TRY(vxm_name_pattern_find(pattern, &folder->older, error));
    /* First what --overwrite would not help with. */
    vxm_output_request lenient = *request;
    lenient.overwrite = true;
    for (size_t i = 0; i < folder->older.count; i++)
        VXM_TRY(vxm_check_replaceable(folder->older.items[i], &lenient, error));
    VXM_TRY(check_older(folder, error));
    return folder->older.count ? vxm_check_replaceable(folder->older.items[0], request, error)
                               : VXM_OK;
}

/* The first file has the marker, and gets its name last. */
static vxm_status look_for_marker(vxm_partial_folder *folder, const vxm_output_request *request,
                                  vxm_error *error)
{
    const vxm_path first = folder->final_name(folder->user, 0);
    const vxm_finished_output series = {.name = request->path,
                                        .carrier = first.text,
                                        .files = {folder->count, folder->final_name, folder->user},
                                        .part = folder->part};
    return vxm_judge_file_set(&series, folder->job, request->overwrite, &folder->is_finished,
                              error);
}

static vxm_status claim(vxm_partial_folder *folder, const char *name, vxm_error *error)
{
    return vxm_claim_folder(folder->path, name, "series", &folder->made_folders, &folder->lock,
                            error);
}

/* Returns a file that has its name to the folder, or else removes it. */
static vxm_status unplace(const vxm_partial_folder *folder, int64_t index, vxm_error *error)
{
    const vxm_path name = folder->final_name(folder->user, index);
    return vxm_rename_if_there(name.text, path_of_new(folder, index).text, name.text, NULL, NULL) ==
                   VXM_OK
               ? VXM_OK
               : vxm_remove_entry(name.text, error);
}

/* Undoes what a killed job had done to name its files. Any other file of such a name is older. */
static vxm_status take_back(const vxm_partial_folder *folder, vxm_error *error)
{
    for (int64_t index = 0; index < folder->count; index++) {
        const vxm_path path = path_of_new(folder, index),
                       name = folder->final_name(folder->user, index);
        vxm_entry ours;
        VXM_TRY(vxm_look_up(path.text, &ours, error));
        if (ours.kind == VXM_ABSENT)
            VXM_TRY(unplace(folder, index, error));
        /* On NFS a file has both names for a moment. */
        else if (vxm_same_place(path.text, name.text))
            VXM_TRY(vxm_remove_entry(name.text, error));
    }
    return VXM_OK;
}

vxm_status vxm_partial_folder_open(vxm_partial_folder *folder, const vxm_name_pattern *pattern,
                                   const vxm_output_request *request, vxm_journal_request listing,
                                   vxm_strings *warnings, vxm_error *error)
{
    folder->job = listing.job;
    folder->part = request->part;
    for (int f = 1; f <= pattern->field_count; f++)
        folder->has_subfolders |= strchr(pattern->texts.items[f], '/') != NULL;
    VXM_TRY(choose_path(folder, pattern, request->path, error));
    listing.folder = folder->path;
    listing.path_of = path_of_new;
    listing.user = folder;
    if (folder->job->rank)
        return vxm_journal_open(&listing, warnings, &folder->journal, &folder->continues, error);

    /* If a job was killed while it named its files, those are no older output. */
    const bool recovers = !folder->job->starts_afresh && vxm_is_placing(folder->path);
    if (folder->job->resumes && !recovers)
        VXM_TRY(look_for_marker(folder, request, error));
    if (folder->is_finished) {
        if (vxm_exists(folder->path) && !vxm_folder_is_of_another(folder->path, folder->job))
            (void)claim(folder, request->path, NULL);
        return VXM_OK;
    }
    if (!recovers)
        VXM_TRY(find_older(folder, pattern, request, error));
    VXM_TRY(claim(folder, request->path, error));
    VXM_TRY(vxm_journal_open(&listing, warnings, &folder->journal, &folder->continues, error));
    if (recovers && folder->continues)
        VXM_TRY(take_back(folder, error));
    if (recovers)
        VXM_TRY(find_older(folder, pattern, request, error));
    if (folder->older.count)
        VXM_TRY(vxm_make_private(folder->path, error));
    if (folder->continues)
        return VXM_OK;
    vxm_remove_numbered(folder->path, new_prefix);
    return vxm_journal_begin(folder->journal, error);
}

vxm_status vxm_partial_folder_add(const vxm_partial_folder *folder, int64_t index, const char *name,
                                  char **path, vxm_file *file, vxm_error *error)
{
    *path = strdup(path_of_new(folder, index).text);
    return *path ? vxm_file_create(*path, name, file, error) : VXM_FAIL_MEMORY(error);
}

static vxm_status make_parent(vxm_partial_folder *folder, const char *name, vxm_error *error)
{
    char *parent = vxm_folder_of(name);
    const vxm_status status = parent ? vxm_make_folders(parent, name, &folder->made_folders, error)
                                     : VXM_FAIL_MEMORY(error);
    free(parent);
    return vxm_deferred_error_or(status, error);
}

static vxm_status place(vxm_partial_folder *folder, int64_t index, vxm_error *error)
{
    const vxm_path name = folder->final_name(folder->user, index);
    VXM_TRY(make_parent(folder, name.text, error));
    return vxm_move_into_place(path_of_new(folder, index).text, name.text, false, error);
}

/* Going back would take as long as going on, so a long series is left for a run that resumes. */
static bool is_to_stop(const vxm_partial_folder *folder, int64_t renames_left)
{
    enum { FEW_RENAMES = 1000 };
    const atomic_bool *cancel = folder->job->cancel;
    return renames_left > FEW_RENAMES && vxm_is_identified(folder->job) && cancel &&
           atomic_load(cancel);
}

static bool is_absent(const char *path)
{
    vxm_entry entry;
    return vxm_look_up(path, &entry, NULL) == VXM_OK && entry.kind == VXM_ABSENT;
}

/* A file that replaces none gets the permissions of the older series' first, or else of any. */
static vxm_status copy_permissions(void *user, int64_t index, int thread, vxm_error *error)
{
    const vxm_partial_folder *folder = user;
    vxm_path older = folder->final_name(folder->user, index);
    if (is_absent(older.text))
        older = folder->final_name(folder->user, 0);
    return vxm_copy_permissions(is_absent(older.text) ? folder->older.items[0] : older.text,
                                path_of_new(folder, index).text, error);
}

vxm_status vxm_partial_folder_sync(vxm_partial_folder *folder, const char *name,
                                   const vxm_threads *threads, vxm_error *error)
{
    uint64_t sizes;
    VXM_TRY(vxm_hash_sizes(&(vxm_file_set){folder->count, path_of_new, folder}, threads, &sizes,
                           error));
    /* The marker may have to be a file beside the first. */
    const vxm_path first = folder->final_name(folder->user, 0);
    VXM_TRY(make_parent(folder, first.text, error));
    vxm_leave_set_marker(path_of_new(folder, 0).text, first.text, folder->job, sizes);
    if (folder->older.count)
        VXM_TRY(vxm_parallel(threads, folder->count, copy_permissions, folder, error));
    return vxm_sync_tree(folder->path, folder->count, name, error);
}

/* The mark goes only once all names are on the disk. After a failure it is still there. */
static vxm_status sync_names(const vxm_partial_folder *folder, const char *name, vxm_error *error)
{
    VXM_TRY(folder->has_subfolders ? vxm_sync_file_system(folder->path, name, error)
                                   : vxm_sync_parent(folder->path, name, error));
    VXM_TRY(vxm_unmark_placing(folder->path, error));
    const vxm_status status = vxm_sync_parent(folder->path, name, error);
    if (status != VXM_OK)
        (void)vxm_mark_placing(folder->path, name, NULL);
    return status;
}

static vxm_status check_name_is_free(void *user, int64_t index, int thread, vxm_error *error)
{
    const vxm_partial_folder *folder = user;
    const vxm_path name = folder->final_name(folder->user, index);
    bool is_taken;
    VXM_TRY(vxm_is_name_taken(name.text, &is_taken, error));
    return is_taken ? VXM_FAIL_EXISTS(error, name.text) : VXM_OK;
}

vxm_status vxm_partial_folder_check(vxm_partial_folder *folder, const vxm_threads *threads,
                                    vxm_error *error)
{
    /* Another job may have added datasets to the older files, or taken a name, in the meantime. */
    return folder->older.count
               ? check_older(folder, error)
               : vxm_parallel(threads, folder->count, check_name_is_free, folder, error);
}

/* Takes back the files from `first_placed` on, and restores the first `set_aside` older ones. */
static bool undo_renames(const vxm_partial_folder *folder, int64_t first_placed, size_t set_aside)
{
    bool is_undone = true;
    for (int64_t index = first_placed; index < folder->count; index++)
        is_undone &= unplace(folder, index, NULL) == VXM_OK;
    while (set_aside-- > 0)
        is_undone &= vxm_rename_entry(entry_path(folder, old_prefix, (int64_t)set_aside).text,
                                      folder->older.items[set_aside], "", NULL) == VXM_OK;
    return is_undone;
}

vxm_status vxm_partial_folder_publish(vxm_partial_folder *folder, const char *name,
                                      vxm_error *error)
{
    const bool was_marked = vxm_is_placing(folder->path);
    VXM_TRY(vxm_deferred_error_or(VXM_OK, error));
    VXM_TRY(vxm_mark_placing(folder->path, name, error));
    vxm_status status = VXM_OK;
    size_t set_aside = 0;
    for (; set_aside < folder->older.count && status == VXM_OK; set_aside += status == VXM_OK) {
        if (is_to_stop(folder, folder->count + (int64_t)(folder->older.count - set_aside)))
            return VXM_FAIL_CANCELLED(error);
        const char *older = folder->older.items[set_aside];
        status = vxm_rename_if_there(older, entry_path(folder, old_prefix, (int64_t)set_aside).text,
                                     older, NULL, error);
    }
    /* Backwards, so that other programs miss the first frame of an unfinished series. */
    int64_t waiting = folder->count;
    for (; waiting > 0 && status == VXM_OK; waiting -= status == VXM_OK) {
        if (is_to_stop(folder, waiting))
            return VXM_FAIL_CANCELLED(error);
        status = place(folder, waiting - 1, error);
    }
    if (status == VXM_OK)
        status = sync_names(folder, name, error);
    folder->is_finished = status == VXM_OK;
    if (status != VXM_OK && undo_renames(folder, waiting, set_aside) && !was_marked)
        (void)vxm_unmark_placing(folder->path, NULL);
    return status;
}

bool vxm_partial_folder_withdraw(vxm_partial_folder *folder, const char *name)
{
    /* The mark only matters if the job is killed meanwhile, so a full disk must not stop this. */
    (void)vxm_mark_placing(folder->path, name, NULL);
    folder->is_finished = false;
    const bool is_undone = undo_renames(folder, 0, folder->older.count);
    if (is_undone)
        (void)vxm_unmark_placing(folder->path, NULL);
    return is_undone;
}

void vxm_partial_folder_close(vxm_partial_folder *folder)
{
    vxm_journal_free(folder->journal);
    if (folder->lock.is_held && (folder->is_finished || !vxm_folder_has_work(folder->path))) {
        if (folder->is_finished)
            vxm_remove_numbered(folder->path, old_prefix);
        vxm_remove_numbered(folder->path, new_prefix);
        vxm_remove_journal(folder->path);
        (void)vxm_remove_entry(folder->path, NULL);
    }
    vxm_release_folder(&folder->lock);
    /* After a success these hold the frames, and so stay. */
    vxm_remove_folders(&folder->made_folders);
    vxm_strings_clear(&folder->older);
    free(folder->path);
}
