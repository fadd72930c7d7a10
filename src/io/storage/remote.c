#include "io/storage/remote.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "io/storage/block_cache.h"

typedef struct vxm_first_block first_block;

static _Thread_local vxm_opening *current;

vxm_opening *vxm_begin_opening(vxm_opening *room)
{
    if (current)
        return NULL;
    room->count = 0;
    return current = room;
}

static void forget(first_block *file)
{
    free(file->name);
    vxm_request_release(file->request);
    vxm_file_close(&file->copy);
}

void vxm_end_opening(vxm_opening *const *begun)
{
    if (!*begun)
        return;
    while (current->count)
        forget(&current->files[--current->count]);
    current = NULL;
}

/* The most recent file comes last. The pointer holds until the next call. */
static first_block *ask_for(const char *name)
{
    first_block *files = current->files, found = {.hash = vxm_url_hash(name)};
    int at = 0;
    while (at < current->count && (files[at].hash != found.hash || !files[at].name ||
                                   !vxm_same_host(files[at].name, name)))
        at++;
    if (at < current->count) {
        found = files[at];
    } else {
        found.name = strdup(name);
        found.request = vxm_request_start(
            name, (vxm_request_options){VXM_GET_RANGE, .bytes = VXM_REMOTE_BLOCK});
        if (at == VXM_REMEMBERED_FILES)
            forget(&files[at = 0]);
        else
            current->count++;
    }
    memmove(files + at, files + at + 1, (size_t)(current->count - 1 - at) * sizeof found);
    files[current->count - 1] = found;
    return &files[current->count - 1];
}

void vxm_expect_file(const char *name)
{
    if (current && vxm_is_url(name))
        ask_for(name);
}

static vxm_status fetch(const char *name, first_block **file, const vxm_response **response,
                        vxm_error *error)
{
    /* Once a server has used up our patience, the work has failed: do not wait for it again. */
    VXM_TRY(vxm_deferred_error_or(VXM_OK, error));
    *file = ask_for(name);
    return vxm_request_wait((*file)->request, response, error);
}

vxm_file_id vxm_remote_id(const char *name)
{
    /* A query or a login may choose the file. */
    const vxm_host *server = vxm_host_of(name);
    const uint64_t hash = vxm_hash_text(vxm_url_hash(name), server ? server->query : NULL);
    return (vxm_file_id){VXM_REMOTE_DEVICE, vxm_hash_text(hash, server ? server->login : NULL)};
}

static vxm_entry entry_of(const char *name, const vxm_response *response)
{
    /* The bytes count too, since a server need not say anything of a file's version. */
    const uint64_t fingerprint =
        vxm_hash_bytes(vxm_mix_hash(response->version, (uint64_t)response->size), response->data,
                       response->length);
    return (vxm_entry){VXM_FILE, vxm_remote_id(name), response->size, fingerprint, 0};
}

vxm_status vxm_remote_look_up(const char *name, bool follows_link, vxm_entry *entry,
                              vxm_error *error)
{
    VXM_OPENING;
    first_block *file;
    const vxm_response *response;
    VXM_TRY(fetch(name, &file, &response, error));
    if (!response->is_absent)
        *entry = entry_of(name, response);
    return VXM_OK;
}

vxm_status vxm_server_time(const char *name, int64_t *seconds, vxm_error *error)
{
    VXM_OPENING;
    first_block *file;
    const vxm_response *response;
    VXM_TRY(fetch(name, &file, &response, error));
    *seconds = response->date ? vxm_max(response->date, response->modified) : 0;
    return VXM_OK;
}

static vxm_status duplicate(const vxm_file *file, int *fd, vxm_error *error)
{
    *fd = fcntl(file->fd, F_DUPFD_CLOEXEC, 0);
    return *fd < 0 ? VXM_FAIL_SYSTEM(error, errno, "%s: cannot open", file->name) : VXM_OK;
}

/* Each range would otherwise cost all the bytes before it. */
static vxm_status download(const char *name, uint64_t version, vxm_file *copy, vxm_error *error)
{
    const char *folder = getenv("TMPDIR");
    vxm_path path = vxm_path_join(folder && *folder ? folder : "/var/tmp", "voxmill-XXXXXX");
    int fd = mkostemp(path.text, O_CLOEXEC);
    if (fd < 0)
        return VXM_FAIL_SYSTEM(error, errno, "%s: cannot be copied into TMPDIR", name);
    unlink(path.text);
    VXM_TRY(vxm_file_adopt(fd, name, copy, error));
    VXM_TRY(duplicate(copy, &fd, error));
    vxm_request *request = vxm_request_start(name, (vxm_request_options){VXM_GET_FILE, .fd = fd});
    const vxm_response *response;
    vxm_status status = vxm_request_wait(request, &response, error);
    if (status == VXM_OK && (response->is_absent || response->version != version))
        status = VXM_FAIL_CHANGED(error, name);
    if (status == VXM_OK)
        copy->size = response->size;
    vxm_request_release(request);
    return status;
}

static vxm_status use_copy(first_block *first, uint64_t version, vxm_file *file, vxm_error *error)
{
    const vxm_status status =
        first->copy.name ? VXM_OK : download(file->name, version, &first->copy, error);
    if (status != VXM_OK) {
        vxm_file_close(&first->copy);
        return status;
    }
    file->size = first->copy.size;
    return duplicate(&first->copy, &file->fd, error);
}

vxm_status vxm_remote_open(const char *name, vxm_file *file, vxm_error *error)
{
    VXM_OPENING;
    first_block *first;
    const vxm_response *response;
    VXM_TRY(fetch(name, &first, &response, error));
    if (response->is_absent)
        return VXM_FAIL(error, VXM_ERROR_IO,
                        "%s: cannot open: the server answers 404: check the address", name);
    const vxm_entry entry = entry_of(name, response);
    *file = (vxm_file){.name = strdup(name),
                       .fd = -1,
                       .id = entry.id,
                       .size = entry.size,
                       .fingerprint = entry.fingerprint};
    if (!file->name)
        return VXM_FAIL_MEMORY(error);
    if (response->ignores_range && response->size != response->length) {
        const vxm_status status = use_copy(first, response->version, file, error);
        if (status != VXM_OK)
            vxm_file_close(file);
        return status;
    }
    file->remote = (vxm_remote_file){response->serial, response->version};
    vxm_cache_first_block(file, first->request);
    return VXM_OK;
}

static vxm_status list(const char *folder, vxm_child_fn *take, void *user, vxm_error *error)
{
    return VXM_FAIL(error, VXM_ERROR_IO, "%s: HTTP cannot list a folder: name the files", folder);
}

static vxm_status walk(const char *folder, vxm_entry_fn *take, void *user, vxm_error *error)
{
    return list(folder, NULL, NULL, error);
}

const vxm_storage_ops vxm_http_storage = {vxm_remote_look_up, vxm_remote_open, list, walk};
