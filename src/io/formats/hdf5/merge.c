/* Adding a finished output to a file that holds other things. That file is never written to: under
 * its lock it is copied, the datasets are added to the copy, and the copy takes its name. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "io/formats/hdf5/columns.h"
#include "io/formats/hdf5/driver.h"
#include "io/formats/hdf5/making.h"
#include "io/formats/hdf5/nxtomo.h"
#include "io/formats/hdf5/output.h"
#include "io/layout/staged_file.h"
#include "io/storage/editing.h"
#include "io/storage/local_files.h"
#include "io/storage/locking.h"
#include "io/storage/permissions.h"
#include "io/storage/storage.h"

/* With another program that has the file open. At the end there is more to lose. */
#define SECONDS_OF_PATIENCE_AT_FIRST 3.0
#define SECONDS_OF_PATIENCE_AT_LAST 600.0

/* Stands in for a dataset's path in the partial name of the copy. Only one job at a time has one.
 */
#define COPY_PART "::copy"

/* Taking an unreadable file for another kind would replace all that it holds, so that fails. */
static vxm_status find_if_hdf5(const char *path, bool *is_hdf5, vxm_error *error)
{
    VXM_HDF5_TURN;
    const htri_t answer = vxm_entry_at(path).kind == VXM_FILE ? H5Fis_hdf5(path) : 0;
    *is_hdf5 = answer > 0;
    return answer < 0 ? VXM_FAIL_HDF5(error, path, "read") : VXM_OK;
}

static bool is_ours(hid_t file, const char *path)
{
    return H5Aexists_by_name(file, path, "voxmill_version", H5P_DEFAULT) > 0;
}

static bool is_group(hid_t file, const char *path)
{
    VXM_HANDLE group = H5Gopen2(file, path, H5P_DEFAULT);
    return group >= 0;
}

static vxm_status check_path(hid_t file, const char *path, bool accompanies,
                             const vxm_file_request *request, vxm_error *error)
{
    const char *name = request->name;
    for (vxm_hdf5_text at = vxm_hdf5_parent(path); at.text[1]; at = vxm_hdf5_parent(at.text)) {
        VXM_HANDLE group = H5Gopen2(file, at.text, H5P_DEFAULT);
        if (vxm_hdf5_has_link(file, at.text) &&
            (group < 0 ||
             strcmp(vxm_hdf5_file_name(group).text, vxm_hdf5_file_name(file).text) != 0))
            return VXM_FAIL(error, VXM_ERROR_IO,
                            "%s: %s is no group of this file, so it cannot hold %s: choose another "
                            "path after ::",
                            name, at.text, path);
    }
    if (!vxm_hdf5_has_link(file, path))
        return VXM_OK;
    if (is_group(file, path) || (accompanies && !is_ours(file, path)))
        return VXM_FAIL(
            error, VXM_ERROR_IO,
            "%s: %s is %s, which is never replaced: choose another path after ::", name, path,
            accompanies ? "where the angles would go, but holds other data" : "a group");
    if (request->overwrite)
        return VXM_OK;
    return VXM_FAIL(
        error, VXM_ERROR_IO,
        "%s::%s: already exists: use --overwrite to replace it, or choose another path after ::",
        name, path);
}

static vxm_status check_paths(const vxm_file_request *request, const vxm_strings *paths, size_t own,
                              vxm_error *error)
{
    VXM_HDF5_TURN;
    VXM_HANDLE file = vxm_hdf5_file(request->name, H5F_ACC_RDONLY, false);
    if (file < 0)
        return VXM_FAIL_HDF5(error, request->name, "open");
    if (request->image_keys && vxm_nxtomo_entry_is_taken(file))
        return VXM_FAIL(error, VXM_ERROR_IO,
                        "%s: has an /entry of its own, so it cannot take a scan: write to a new "
                        "file, or name a dataset after :: for the projections alone",
                        request->name);
    for (size_t p = 0; p < paths->count; p++)
        VXM_TRY(check_path(file, paths->items[p], p >= own, request, error));
    return VXM_OK;
}

/* Such a thing goes with the scan's frames when they are replaced. */
static bool describes_our_scan(hid_t file, const char *path)
{
    return vxm_nxtomo_has_member(path) && vxm_nxtomo_is_ours(file);
}

static herr_t is_other_dataset(hid_t file, const char *path, const H5L_info_t *link, void *user)
{
    const vxm_strings *paths = user;
    for (size_t p = 0; p < paths->count; p++)
        if (!strcmp(paths->items[p] + 1, path) ||
            (!strcmp(paths->items[p], VXM_NXTOMO_DATA) && describes_our_scan(file, path)))
            return 0;
    return link->type == H5L_TYPE_HARD && !is_group(file, path);
}

static bool holds_other_datasets(const char *name, const vxm_strings *paths)
{
    VXM_HDF5_TURN;
    VXM_HANDLE file = vxm_hdf5_file(name, H5F_ACC_RDONLY, false);
    return H5Lvisit(file, H5_INDEX_NAME, H5_ITER_NATIVE, is_other_dataset, (void *)paths) > 0;
}

/* `added` bytes go into the copy, and `more` are needed besides. */
static vxm_status check_room_for_copy(const vxm_file *older, int64_t added, int64_t more,
                                      vxm_error *error)
{
    VXM_TRY(vxm_hdf5_check_room(older, added, error));
    char name[sizeof error->message / 2];
    snprintf(name, sizeof name, "%s, which is copied to be added to", older->name);
    return vxm_file_check_growth(older, added, vxm_size_add(older->size, more), name, error);
}

vxm_status vxm_hdf5_check_paths(const vxm_file_request *request, const vxm_output_request *output,
                                const vxm_strings *paths, size_t own, int64_t bytes,
                                vxm_error *error)
{
    vxm_output_request lenient = *output;
    /* Another job may make the file at any moment, which is then added to when it is published. */
    const bool is_new = vxm_link_at(request->name).kind == VXM_ABSENT;
    bool merges;
    VXM_TRY(find_if_hdf5(request->name, &merges, error));
    lenient.overwrite |= merges || is_new;
    VXM_TRY(vxm_check_replaceable(request->name, &lenient, error));
    if (!merges)
        return VXM_OK;
    vxm_file locked = {0};
    VXM_TRY(vxm_file_open_locked(request->name, SECONDS_OF_PATIENCE_AT_FIRST,
                                 request->resumption.cancel, &locked, error));
    vxm_status status = check_paths(request, paths, own, error);
    if (status == VXM_OK && holds_other_datasets(request->name, paths))
        status = check_room_for_copy(&locked, bytes, bytes, error);
    vxm_file_close(&locked);
    return status;
}

static vxm_hdf5_text find_marker(const char *name, const char *path)
{
    VXM_HDF5_TURN;
    VXM_HANDLE file = vxm_hdf5_file(name, H5F_ACC_RDONLY, false);
    VXM_HANDLE dataset = file < 0 ? file : H5Dopen2(file, path, H5P_DEFAULT);
    return vxm_hdf5_get_text(dataset, VXM_HDF5_MARKER, 0);
}

vxm_status vxm_hdf5_is_finished(const vxm_file_request *request, const char *path, bool *finished,
                                vxm_error *error)
{
    *finished = false;
    bool is_hdf5;
    VXM_TRY(find_if_hdf5(request->name, &is_hdf5, error));
    if (!is_hdf5)
        return VXM_OK;
    VXM_TRY(vxm_judge_marker(find_marker(request->name, path).text, request->name,
                             &request->resumption, request->overwrite, finished, error));
    if (!*finished)
        return VXM_OK;
    vxm_path target;
    VXM_TRY(vxm_follow_link(request->name, &target, error));
    vxm_remove_leftovers(target.text, COPY_PART);
    return VXM_OK;
}

static herr_t list_dataset(hid_t file, const char *path, const H5L_info_t *link, void *paths)
{
    return link->type == H5L_TYPE_HARD && !is_group(file, path) &&
                   vxm_strings_add(paths, NULL, "/%s", path) != VXM_OK
               ? -1
               : 0;
}

typedef struct comparison {
    hid_t staged;
    const char *path;
} comparison;

static herr_t lacks_attribute(hid_t object, const char *name, const H5A_info_t *about, void *user)
{
    const comparison *self = user;
    VXM_HANDLE twin = H5Gopen2(self->staged, self->path, H5P_DEFAULT);
    const vxm_hdf5_text ours = vxm_hdf5_get_text(twin, name, 0);
    return !*ours.text || strcmp(ours.text, vxm_hdf5_get_text(object, name, 0).text) != 0;
}

static herr_t lacks_link(hid_t file, const char *path, const H5L_info_t *link, void *staged)
{
    comparison self = {*(const hid_t *)staged, path};
    H5L_info_t twin;
    if (vxm_hdf5_has_link(self.staged, VXM_NXTOMO_DATA) && describes_our_scan(file, path))
        return 0;
    if (link && (H5Lget_info(self.staged, path, &twin, H5P_DEFAULT) < 0 || twin.type != link->type))
        return 1;
    VXM_HANDLE group = H5Gopen2(file, path, H5P_DEFAULT);
    return group >= 0 &&
           H5Aiterate2(group, H5_INDEX_NAME, H5_ITER_NATIVE, NULL, lacks_attribute, &self) != 0;
}

/* Then the new file can take its place: HDF5 never gives back the room of a replaced dataset. */
static bool holds_nothing_else(hid_t file, hid_t staged)
{
    VXM_HANDLE settings = H5Fget_create_plist(file);
    hsize_t user_block = 1;
    return H5Pget_userblock(settings, &user_block) >= 0 && !user_block &&
           !lacks_link(file, "/", NULL, &staged) &&
           H5Lvisit(file, H5_INDEX_NAME, H5_ITER_NATIVE, lacks_link, &staged) == 0;
}

vxm_status vxm_hdf5_check_nothing_else(const vxm_file_request *request, vxm_hdf5_sketch_fn *sketch,
                                       vxm_error *error)
{
    bool is_hdf5;
    VXM_TRY(find_if_hdf5(request->name, &is_hdf5, error));
    if (!is_hdf5)
        return VXM_OK;
    VXM_HDF5_TURN;
    VXM_HANDLE file = vxm_hdf5_file(request->name, H5F_ACC_RDONLY, false);
    if (file < 0)
        return VXM_FAIL_HDF5(error, request->name, "open");
    /* In memory, under a name that no file can have. */
    vxm_hdf5_text name;
    snprintf(name.text, sizeof name.text, "%.4000s/model", request->name);
    VXM_HANDLE settings = H5Pcreate(H5P_FILE_ACCESS);
    VXM_HANDLE model = H5Pset_fapl_core(settings, 16 * VXM_KIB, false) < 0
                           ? H5I_INVALID_HID
                           : H5Fcreate(name.text, H5F_ACC_TRUNC, H5P_DEFAULT, settings);
    if (model < 0 || !sketch(model, file, request))
        return VXM_FAIL_HDF5(error, request->name, "write");
    if (holds_nothing_else(file, model) && !vxm_nxtomo_is_ours(file))
        return VXM_OK;
    return VXM_FAIL(error, VXM_ERROR_IO,
                    "%s: holds other data, which would be lost, since a series replaces its files "
                    "whole: give the series another name",
                    request->name);
}

static bool copy_group(hid_t staged, hid_t file, const char *path)
{
    static const char *const marks[] = {"NX_class", "default", "signal"};
    if (!path[1] || vxm_hdf5_has_link(file, path))
        return true;
    VXM_HANDLE model = H5Gopen2(staged, path, H5P_DEFAULT);
    VXM_HANDLE group = copy_group(staged, file, vxm_hdf5_parent(path).text)
                           ? H5Gcreate2(file, path, H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT)
                           : H5I_INVALID_HID;
    bool done = group >= 0;
    for (size_t m = 0; m < VXM_COUNT_OF(marks) && done; m++) {
        const vxm_hdf5_text mark = vxm_hdf5_get_text(model, marks[m], 0);
        done = !*mark.text || vxm_hdf5_set_text(group, marks[m], mark.text);
    }
    return done;
}

static bool remove_link(hid_t file, const char *path)
{
    return !vxm_hdf5_has_link(file, path) || H5Ldelete(file, path, H5P_DEFAULT) >= 0;
}

/* The angles and the scan that we wrote for the older dataset do not belong to the new one. */
static bool remove_older(hid_t file, const char *path)
{
    if (!strcmp(path, VXM_NXTOMO_DATA) && vxm_nxtomo_is_ours(file) && !vxm_nxtomo_remove(file))
        return false;
    VXM_HANDLE older = is_ours(file, path) ? H5Dopen2(file, path, H5P_DEFAULT) : H5I_INVALID_HID;
    const vxm_hdf5_text name = vxm_hdf5_get_text(older, "rotation_angle", 0),
                        angles = vxm_hdf5_join(vxm_hdf5_parent(path).text, name.text);
    return (!*name.text || !is_ours(file, angles.text) || remove_link(file, angles.text)) &&
           vxm_hdf5_remove_other_columns(file, path) && remove_link(file, path);
}

static herr_t touch_attribute(hid_t object, const char *name, const H5A_info_t *about, void *user)
{
    (void)vxm_hdf5_get_text(object, name, 0);
    return 0;
}

static herr_t touch_link(hid_t group, const char *name, const H5L_info_t *link, void *user)
{
    return 0;
}

/* The library does not recover if a read fails while it copies a dataset or links an object, so
 * what those need is brought into its cache first. */
static void read_ahead(hid_t staged, hid_t file, const char *path)
{
    VXM_HANDLE dataset = H5Dopen2(staged, path, H5P_DEFAULT);
    H5Aiterate2(dataset, H5_INDEX_NAME, H5_ITER_NATIVE, NULL, touch_attribute, NULL);
    /* This walks the index of the chunks. */
    H5Dget_storage_size(dataset);
    vxm_hdf5_text at = vxm_hdf5_parent(path);
    while (at.text[1] && !is_group(file, at.text))
        at = vxm_hdf5_parent(at.text);
    H5Literate_by_name(file, at.text, H5_INDEX_NAME, H5_ITER_NATIVE, NULL, touch_link, NULL,
                       H5P_DEFAULT);
}

/* The older datasets go first, so that the new ones can take their room. */
static vxm_status copy_datasets(const char *from, const char *to, const char *name,
                                const vxm_strings *paths, const atomic_bool *cancel,
                                vxm_error *error)
{
    VXM_HDF5_TURN;
    VXM_HANDLE staged = vxm_hdf5_file(from, H5F_ACC_RDONLY, false);
    VXM_HANDLE file = staged < 0 ? staged : vxm_hdf5_file(to, H5F_ACC_RDWR, false);
    bool done = file >= 0;
    for (size_t p = 0; p < paths->count && done; p++) {
        read_ahead(staged, file, paths->items[p]);
        done = vxm_deferred_error_or(VXM_OK, NULL) == VXM_OK && remove_older(file, paths->items[p]);
    }
    for (size_t p = 0; p < paths->count && done; p++) {
        const char *path = paths->items[p];
        read_ahead(staged, file, path);
        done = vxm_deferred_error_or(VXM_OK, NULL) == VXM_OK &&
               copy_group(staged, file, vxm_hdf5_parent(path).text) &&
               vxm_hdf5_copy(staged, path, file, path, cancel);
    }
    if (done && vxm_nxtomo_is_ours(staged))
        done = vxm_nxtomo_link(file);
    return done && H5Fflush(file, H5F_SCOPE_LOCAL) >= 0 ? VXM_OK
                                                        : VXM_FAIL_HDF5(error, name, "write");
}

/* The next output of the job that goes to the same file and is still in a file of its own. */
static vxm_staged_file *next_in_file(const vxm_staged_file *staged)
{
    for (vxm_naming *next = staged->naming.next;
         next && next->shared_file && !strcmp(next->shared_file, staged->naming.shared_file);
         next = next->next)
        if (!((vxm_staged_file *)next->owner)->is_merged)
            return next->owner;
    return NULL;
}

/* Adds the paths of the output's datasets to `paths`, and its size to `bytes`. */
static vxm_status list_datasets(const vxm_staged_file *staged, vxm_strings *paths, int64_t *bytes,
                                vxm_error *error)
{
    VXM_HDF5_TURN;
    VXM_HANDLE file = vxm_hdf5_file(staged->partial.path, H5F_ACC_RDONLY, false);
    hsize_t size;
    if (file < 0 || H5Fget_filesize(file, &size) < 0 ||
        H5Lvisit(file, H5_INDEX_NAME, H5_ITER_NATIVE, list_dataset, paths) < 0)
        return VXM_FAIL_HDF5(error, staged->partial.path, "read");
    *bytes += (int64_t)size;
    return VXM_OK;
}

static bool is_within(const char *path, const char *outer)
{
    const size_t length = strlen(outer);
    return !strncmp(path, outer, length) && (!path[length] || path[length] == '/');
}

/* vxm_check_distinct does not know the names of a table's columns, or of an image's angles. */
static vxm_status check_distinct(const vxm_strings *paths, size_t first_new, const char *name,
                                 vxm_error *error)
{
    for (size_t i = first_new; i < paths->count; i++)
        for (size_t j = 0; j < first_new; j++)
            if (is_within(paths->items[i], paths->items[j]) ||
                is_within(paths->items[j], paths->items[i]))
                return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                                "%s: two outputs need %s: give each its own path after ::", name,
                                paths->items[i]);
    return VXM_OK;
}

/* Checks the datasets of all the outputs against each other and against the locked file. `bytes`
 * gets the sizes of the leader's output and of the others. */
static vxm_status inspect(const vxm_staged_file *leader, int64_t bytes[2], vxm_error *error)
{
    vxm_strings paths = {0};
    vxm_status status = VXM_OK;
    for (const vxm_staged_file *each = leader; each && status == VXM_OK;
         each = next_in_file(each)) {
        const size_t first = paths.count;
        status = list_datasets(each, &paths, &bytes[each != leader], error);
        if (status == VXM_OK)
            status = check_distinct(&paths, first, each->naming.name, error);
        if (status == VXM_OK && leader->locked.name && paths.count > first) {
            const vxm_strings own = {.items = paths.items + first, .count = paths.count - first};
            status = check_paths(each->request, &own, own.count, error);
        }
    }
    vxm_strings_clear(&paths);
    return vxm_deferred_error_or(status, error);
}

/* Copies the datasets of `first` and of the outputs after it into the file at `path`. */
static vxm_status add_outputs(const vxm_staged_file *first, const char *path,
                              const atomic_bool *cancel, vxm_error *error)
{
    for (const vxm_staged_file *each = first; each; each = next_in_file(each)) {
        vxm_strings paths = {0};
        int64_t bytes = 0;
        vxm_status status = list_datasets(each, &paths, &bytes, error);
        if (status == VXM_OK)
            status =
                copy_datasets(each->partial.path, path, each->naming.name, &paths, cancel, error);
        vxm_strings_clear(&paths);
        VXM_TRY(vxm_deferred_error_or(status, error));
    }
    return VXM_OK;
}

static vxm_status add_to_copy(vxm_staged_file *leader, int64_t bytes, const atomic_bool *cancel,
                              vxm_error *error)
{
    const vxm_file *older = &leader->locked;
    vxm_path target;
    VXM_TRY(check_room_for_copy(older, bytes, 0, error));
    VXM_TRY(vxm_follow_link(older->name, &target, error));
    const vxm_path folder = vxm_path_parent(target.text);
    vxm_file file = {0};
    vxm_status status = vxm_partial_file_create(&leader->companion, folder.text, target.text,
                                                COPY_PART, &leader->made_folders, &file, error);
    if (status == VXM_OK)
        status = vxm_file_copy(older, &file, cancel, error);
    if (status == VXM_OK)
        status = vxm_file_finish(&file, error);
    vxm_file_close(&file);
    VXM_TRY(status);
    return add_outputs(leader, leader->companion.path, cancel, error);
}

static vxm_status add_to_leader(vxm_staged_file *leader, int64_t bytes, const atomic_bool *cancel,
                                vxm_error *error)
{
    vxm_staged_file *second = next_in_file(leader);
    if (!second)
        return VXM_OK;
    vxm_file file = {0};
    VXM_TRY(vxm_file_open(leader->partial.path, &file, error));
    const vxm_status status = vxm_hdf5_check_room(&file, bytes, error);
    vxm_file_close(&file);
    VXM_TRY(status);
    VXM_TRY(add_outputs(second, leader->partial.path, cancel, error));
    for (vxm_staged_file *each = second; each; each = next_in_file(each))
        each->is_merged = true;
    return VXM_OK;
}

static bool replaces_all(const vxm_staged_file *leader)
{
    VXM_HDF5_TURN;
    VXM_HANDLE staged = vxm_hdf5_file(leader->partial.path, H5F_ACC_RDONLY, false);
    VXM_HANDLE older = vxm_hdf5_file(leader->naming.name, H5F_ACC_RDONLY, false);
    return holds_nothing_else(older, staged);
}

/* The file that is to get the name. */
static vxm_partial_file *whole_file(vxm_staged_file *leader)
{
    return leader->companion.path ? &leader->companion : &leader->partial;
}

/* Makes one synced file of all that is to have the name: the job's outputs, and whatever else the
 * older file holds. That one stays locked until the leader is closed. */
static vxm_status assemble(vxm_staged_file *leader, const atomic_bool *cancel, vxm_error *error)
{
    const char *name = leader->naming.name;
    leader->is_new = vxm_link_at(name).kind == VXM_ABSENT;
    bool merges = false;
    if (!leader->is_new)
        VXM_TRY(find_if_hdf5(name, &merges, error));
    if (merges)
        VXM_TRY(vxm_file_open_locked(name, SECONDS_OF_PATIENCE_AT_LAST, cancel, &leader->locked,
                                     error));
    else if (!leader->is_new)
        VXM_TRY(vxm_staged_file_prepare(&leader->naming, NULL, error));
    int64_t bytes[2] = {0, 0};
    if (merges || next_in_file(leader))
        VXM_TRY(inspect(leader, bytes, error));
    const bool needs_copy = merges && (next_in_file(leader) || !replaces_all(leader));
    VXM_TRY(vxm_deferred_error_or(VXM_OK, error));
    VXM_TRY(needs_copy ? add_to_copy(leader, bytes[0] + bytes[1], cancel, error)
                       : add_to_leader(leader, bytes[1], cancel, error));
    vxm_partial_file *whole = whole_file(leader);
    vxm_show_work(whole);
    if (merges)
        VXM_TRY(vxm_copy_attributes(whole->name, whole->path, error));
    VXM_TRY(vxm_partial_file_sync(whole, error));
    leader->is_prepared = true;
    return VXM_OK;
}

/* The lock does not stop a program that has turned locking off, nor any on a file system without
 * locks. What they have written since `older` was opened would be lost. */
static vxm_status check_unchanged(const vxm_file *older, vxm_error *error)
{
    const vxm_entry now = vxm_entry_at(older->name);
    if (now.id.inode == older->id.inode && now.fingerprint == older->fingerprint)
        return VXM_OK;
    return VXM_FAIL(error, VXM_ERROR_IO,
                    "%s: another program wrote to it while the result was being added: run the job "
                    "again, or write to another file",
                    older->name);
}

/* A dataset holds its own marker, and the file is synced once it is assembled. */
static vxm_status finish(vxm_naming *naming, const vxm_threads *threads, vxm_error *error)
{
    vxm_staged_file *self = naming->owner;
    if (self->content)
        VXM_TRY(self->content->ops->commit(self->content, threads, error));
    naming->shared_file = strdup(vxm_canonical_path(naming->name).text);
    return naming->shared_file ? VXM_OK : VXM_FAIL_MEMORY(error);
}

/* The first output in a file, its leader, does the work for all of them. */
static vxm_status prepare(vxm_naming *naming, const vxm_threads *threads, vxm_error *error)
{
    vxm_staged_file *self = naming->owner;
    if (self->follows)
        return VXM_OK;
    for (vxm_staged_file *each = next_in_file(self); each; each = next_in_file(each))
        each->follows = true;
    return assemble(self, threads ? threads->cancel : NULL, error);
}

/* Two jobs would wait for each other if one of them locked the files out of order. */
static void unlock_later_files(const vxm_naming *naming)
{
    for (const vxm_naming *next = naming->next; next && next->shared_file; next = next->next) {
        vxm_staged_file *later = next->owner;
        vxm_partial_file_close(&later->companion);
        vxm_file_close(&later->locked);
        later->is_prepared = false;
    }
}

static vxm_status publish_whole(vxm_staged_file *leader, vxm_error *error)
{
    if (!leader->is_prepared)
        VXM_TRY(assemble(leader, leader->request->resumption.cancel, error));
    const bool merges = leader->locked.name != NULL;
    if (merges)
        VXM_TRY(check_unchanged(&leader->locked, error));
    return vxm_partial_file_publish(
        whole_file(leader), merges || (leader->request->overwrite && !leader->is_new), error);
}

static vxm_status publish(vxm_naming *naming, vxm_error *error)
{
    vxm_staged_file *self = naming->owner;
    if (self->follows)
        return VXM_OK;
    const vxm_status status = publish_whole(self, error);
    /* Another job may make the file at any moment, and --overwrite is not for its datasets. */
    bool is_hdf5 = false;
    if (status != VXM_OK && self->is_new && !self->partial.is_published)
        VXM_TRY(find_if_hdf5(naming->name, &is_hdf5, error));
    if (!is_hdf5)
        return status;
    unlock_later_files(naming);
    self->is_prepared = false;
    return publish_whole(self, error);
}

static bool withdraw(vxm_naming *naming)
{
    return vxm_partial_file_withdraw(whole_file(naming->owner));
}

const vxm_naming_ops vxm_hdf5_naming = {finish, prepare, publish, withdraw};
