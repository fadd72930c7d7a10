#include "io/storage/storage.h"

#include <stdlib.h>
#include <string.h>

#include "io/storage/probe.h"

#define LARGEST_REMOTE_TEXT (64 * VXM_MIB)

static const vxm_storage_ops *storage_of(const char *name)
{
    return !vxm_is_url(name)          ? &vxm_local_storage
           : !strncmp(name, "s3:", 3) ? &vxm_s3_storage
                                      : &vxm_http_storage;
}

vxm_status vxm_file_open(const char *path, vxm_file *file, vxm_error *error)
{
    return storage_of(path)->open(path, file, error);
}

vxm_status vxm_look_up(const char *name, vxm_entry *entry, vxm_error *error)
{
    *entry = (vxm_entry){.kind = VXM_ABSENT};
    return storage_of(name)->look_up(name, true, entry, error);
}

vxm_entry vxm_entry_at(const char *name)
{
    vxm_entry entry;
    (void)vxm_look_up(name, &entry, NULL);
    return entry;
}

vxm_entry vxm_link_at(const char *name)
{
    vxm_entry entry = {.kind = VXM_ABSENT};
    (void)storage_of(name)->look_up(name, false, &entry, NULL);
    return entry;
}

bool vxm_exists(const char *path)
{
    return vxm_entry_at(path).kind != VXM_ABSENT;
}

bool vxm_same_place(const char *one, const char *other)
{
    if (vxm_is_url(one) || vxm_is_url(other))
        return vxm_same_host(one, other) && vxm_url_hash(one) == vxm_url_hash(other);
    const vxm_entry a = vxm_entry_at(one), b = vxm_entry_at(other);
    return a.kind && b.kind && a.id.device == b.id.device && a.id.inode == b.id.inode;
}

vxm_status vxm_list(const char *folder, vxm_child_fn *take, void *user, vxm_error *error)
{
    return storage_of(folder)->list(folder, take, user, error);
}

typedef struct collection {
    vxm_strings *children;
    vxm_status status;
} collection;

static bool collect(const char *child, void *user)
{
    collection *self = user;
    self->status = vxm_strings_add(self->children, NULL, "%s", child);
    return self->status != VXM_OK;
}

vxm_status vxm_list_names(const char *folder, vxm_strings *children, vxm_error *error)
{
    collection all = {children, VXM_OK};
    VXM_TRY(vxm_list(folder, collect, &all, error));
    return all.status == VXM_OK ? VXM_OK : VXM_FAIL_MEMORY(error);
}

typedef struct walk {
    vxm_entry_fn *take;
    void *user;
    bool has_stopped;
} walk;

static bool visit(const char *path, const vxm_entry *entry, void *user)
{
    walk *self = user;
    return self->has_stopped = self->take(path, entry, self->user);
}

bool vxm_walk_entries(const char *folder, vxm_entry_fn *take, void *user)
{
    walk all = {take, user, false};
    (void)storage_of(folder)->walk(folder, visit, &all, NULL);
    return all.has_stopped;
}

static vxm_status read_whole(const vxm_file *file, char **text, vxm_error *error)
{
    if (file->size > LARGEST_REMOTE_TEXT)
        return VXM_FAIL(error, VXM_ERROR_IO, "%s: too large for metadata (over %s): check it",
                        file->name, vxm_size_string(LARGEST_REMOTE_TEXT).text);
    char *bytes = calloc((size_t)file->size + 1, 1);
    const vxm_status status =
        bytes ? vxm_file_read(file, bytes, file->size, 0, error) : VXM_FAIL_MEMORY(error);
    if (status != VXM_OK) {
        free(bytes);
        return status;
    }
    if (!strncmp(bytes, "\xef\xbb\xbf", 3))
        memset(bytes, ' ', 3);
    *text = bytes;
    return VXM_OK;
}

vxm_status vxm_load_text(const char *name, char **text, vxm_error *error)
{
    if (!vxm_is_url(name))
        return vxm_read_text_file(name, text, error);
    vxm_file file = {0};
    VXM_TRY(vxm_file_open(name, &file, error));
    const vxm_status status = read_whole(&file, text, error);
    vxm_file_close(&file);
    return status;
}
