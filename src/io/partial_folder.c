#include "io/partial_folder.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/mishap.h"
#include "io/format.h"

static const char new_prefix[] = "new-", old_prefix[] = "old-";

typedef struct entry_path {
    char text[PATH_MAX + 32];
} entry_path;

static void name_entry(entry_path *path, const vxm_partial_folder *folder, const char *prefix,
                       int64_t index)
{
    snprintf(path->text, sizeof path->text, "%s/%s%lld", folder->path, prefix, (long long)index);
}

static void remove_entries(const vxm_partial_folder *folder, const char *prefix)
{
    DIR *listing = opendir(folder->path);
    if (!listing)
        return;
    const size_t length = strlen(prefix);
    for (const struct dirent *entry = readdir(listing); entry; entry = readdir(listing)) {
        const char *name = entry->d_name;
        if (!strncmp(name, prefix, length) && !name[length + strspn(name + length, "0123456789")])
            unlinkat(folder->fd, name, 0);
    }
    closedir(listing);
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

vxm_status vxm_partial_folder_open(vxm_partial_folder *folder, const vxm_name_pattern *pattern,
                                   const vxm_output_request *request, vxm_error *error)
{
    VXM_TRY(vxm_name_pattern_find(pattern, &folder->older, error));
    /* First what --overwrite would not help with. */
    vxm_output_request lenient = *request;
    lenient.overwrite = true;
    for (size_t i = 0; i < folder->older.count; i++)
        VXM_TRY(vxm_check_replaceable(folder->older.items[i], &lenient, error));
    folder->part = request->part;
    VXM_TRY(check_older(folder, error));
    if (folder->older.count)
        VXM_TRY(vxm_check_replaceable(folder->older.items[0], request, error));
    VXM_TRY(choose_path(folder, pattern, request->path, error));
    VXM_TRY(vxm_make_folders(folder->path, request->path, &folder->made_folders, error));
    folder->fd = open(folder->path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (folder->fd < 0)
        return VXM_FAIL_WRITE(error, errno, folder->path);
    if (flock(folder->fd, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
        close(folder->fd);
        vxm_strings_clear(&folder->made_folders);
        return VXM_FAIL(error, VXM_ERROR_IO,
                        "%s: another job is writing this series: wait for it or choose another "
                        "name",
                        request->path);
    }
    folder->claimed = true;
    /* A job that was killed may have left some. */
    remove_entries(folder, new_prefix);
    return VXM_OK;
}

vxm_status vxm_partial_folder_add(const vxm_partial_folder *folder, int64_t index, const char *name,
                                  char **path, vxm_file *file, vxm_error *error)
{
    entry_path entry;
    name_entry(&entry, folder, new_prefix, index);
    *path = strdup(entry.text);
    if (!*path)
        return VXM_FAIL_MEMORY(error);
    const int fd = open(entry.text, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    return fd < 0 ? VXM_FAIL_WRITE(error, errno, name) : vxm_file_adopt(fd, name, file, error);
}

static vxm_status place(vxm_partial_folder *folder, int64_t index, const char *name,
                        vxm_error *error)
{
    char *parent = vxm_folder_of(name);
    const vxm_status status = parent ? vxm_make_folders(parent, name, &folder->made_folders, error)
                                     : VXM_FAIL_MEMORY(error);
    free(parent);
    VXM_TRY(status);
    entry_path path;
    name_entry(&path, folder, new_prefix, index);
    return vxm_move_into_place(path.text, name, false, error);
}

static vxm_status place_all(vxm_partial_folder *folder, char *const *names, int64_t count,
                            vxm_error *error)
{
    /* Another job may have added to them in the meantime. */
    VXM_TRY(vxm_mishap_or(check_older(folder, error), error));
    vxm_status status = VXM_OK;
    entry_path aside;
    size_t set_aside = 0;
    for (; set_aside < folder->older.count && status == VXM_OK; set_aside += status == VXM_OK) {
        name_entry(&aside, folder, old_prefix, (int64_t)set_aside);
        if (rename(folder->older.items[set_aside], aside.text) != 0 && errno != ENOENT)
            status = VXM_FAIL_WRITE(error, errno, folder->older.items[set_aside]);
    }
    int64_t placed = 0;
    for (; placed < count && status == VXM_OK; placed += status == VXM_OK)
        status = place(folder, placed, names[placed], error);
    if (status == VXM_OK) {
        remove_entries(folder, old_prefix);
        return VXM_OK;
    }
    while (placed-- > 0)
        unlink(names[placed]);
    while (set_aside-- > 0) {
        name_entry(&aside, folder, old_prefix, (int64_t)set_aside);
        (void)vxm_move_into_place(aside.text, folder->older.items[set_aside], false, NULL);
    }
    return status;
}

/* The names are made first, so that taking the frames back needs no memory. */
vxm_status vxm_partial_folder_publish(vxm_partial_folder *folder, int64_t count,
                                      vxm_final_name_fn final_name, const void *user,
                                      vxm_error *error)
{
    char **names = calloc((size_t)count, sizeof *names);
    if (!names)
        return VXM_FAIL_MEMORY(error);
    vxm_status status = VXM_OK;
    for (int64_t i = 0; i < count && status == VXM_OK; i++)
        status = final_name(user, i, &names[i], error);
    if (status == VXM_OK)
        status = place_all(folder, names, count, error);
    for (int64_t i = 0; i < count; i++)
        free(names[i]);
    free(names);
    return status;
}

void vxm_partial_folder_close(vxm_partial_folder *folder)
{
    if (folder->claimed) {
        remove_entries(folder, new_prefix);
        rmdir(folder->path);
        close(folder->fd);
    }
    /* After a success these hold the frames, and so stay. */
    vxm_remove_folders(&folder->made_folders);
    vxm_strings_clear(&folder->older);
    free(folder->path);
}
