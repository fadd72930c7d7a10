#include "io/storage/growing_file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>

#include "base/deferred_error.h"
#include "io/storage/probe.h"
#include "io/storage/storage.h"

#define WRITE_BACK_BYTES (4 * VXM_MIB)

static vxm_status check_presence(const char *folder, vxm_error *error)
{
    VXM_WATCH;
    if (vxm_exists(vxm_path_join(folder, VXM_JOB_FILE).text))
        return VXM_OK;
    return vxm_deferred_error_or(VXM_FAIL_REMOVED(error, folder), error);
}

static vxm_status make_folder_of(const char *path, const char *name, vxm_error *error)
{
    char *folder = vxm_folder_of(path);
    vxm_strings made = {0};
    const vxm_status status =
        folder ? vxm_make_folders(folder, name, &made, error) : VXM_FAIL_MEMORY(error);
    vxm_strings_clear(&made);
    free(folder);
    return status;
}

static vxm_status open_file(const char *folder, const char *path, const char *name, bool is_new,
                            vxm_file *file, vxm_error *error)
{
    const int flags = O_RDWR | O_NOFOLLOW | O_CLOEXEC | (is_new ? O_CREAT | O_TRUNC : 0);
    int fd = open(path, flags, 0666);
    if (fd < 0 && errno == ENOENT && *path) {
        VXM_TRY(check_presence(folder, error));
        if (!is_new)
            return VXM_FAIL_REMOVED(error, path);
        VXM_TRY(make_folder_of(path, name, error));
        fd = open(path, flags, 0666);
    }
    return fd < 0 ? VXM_FAIL_WRITE(error, errno, name) : vxm_file_adopt(fd, name, file, error);
}

/* Takes in the blocks that `data` has completed. One that began earlier is read from the cache. */
static vxm_status update_checksum(const vxm_file *written, vxm_growing_file *file, const char *data,
                                  int64_t end, bool is_last, vxm_error *error)
{
    vxm_status status = VXM_OK;
    for (int64_t at = file->size / VXM_CHECKSUM_BLOCK * VXM_CHECKSUM_BLOCK;
         status == VXM_OK && (is_last ? at < end : at + VXM_CHECKSUM_BLOCK <= end);
         at += VXM_CHECKSUM_BLOCK) {
        const int64_t bytes = vxm_min(VXM_CHECKSUM_BLOCK, end - at);
        if (at >= file->size) {
            file->checksum = vxm_hash_bytes(file->checksum, data + (at - file->size), bytes);
            continue;
        }
        char *block = malloc((size_t)bytes);
        status = block ? vxm_file_read(written, block, bytes, at, error) : VXM_FAIL_MEMORY(error);
        if (status == VXM_OK)
            file->checksum = vxm_hash_bytes(file->checksum, block, bytes);
        free(block);
    }
    return status;
}

vxm_status vxm_append_to_file(const vxm_journal *journal, const char *path, const char *name,
                              vxm_growing_file *file, const void *data, int64_t bytes, bool is_last,
                              vxm_error *error)
{
    const int64_t end = file->size + bytes;
    if (!file->size)
        file->checksum = vxm_journal_first_checksum(journal);
    vxm_file opened = {0};
    VXM_TRY(open_file(vxm_journal_folder(journal), path, name, !file->size, &opened, error));
    vxm_status status = vxm_file_write(&opened, data, bytes, file->size, error);
    if (status == VXM_OK && vxm_journal_keeps_checksums(journal))
        status = update_checksum(&opened, file, data, end, is_last, error);
    /* With this, vxm_file_finish starts the write-back every few megabytes, not for each part. */
    if (file->size || !is_last)
        opened.bulk_bytes = is_last || file->size / WRITE_BACK_BYTES < end / WRITE_BACK_BYTES;
    file->size = end;
    const vxm_status closed = vxm_file_finish(&opened, status == VXM_OK ? error : NULL);
    return status == VXM_OK ? closed : status;
}
