#include "io/storage/file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "io/storage/block_cache.h"
#include "io/storage/gunzip.h"
#include "io/storage/probe.h"

#define COPY_BYTES (16 * VXM_MIB)
#define WRITE_BACK_BYTES (8 * VXM_MIB)
/* Shorter writes are rows of a tile, whose pages the next tile would dirty again. */
#define BULK_WRITE_BYTES (16 * VXM_KIB)

void vxm_set_write_message(vxm_error *error, int code, const char *name)
{
    const char *advice = "check the path and the disk";
    if (code == ENOSPC || code == EDQUOT)
        advice = "free some disk space or write elsewhere";
    else if (code == EFBIG)
        advice = "raise the file size limit (ulimit -f) or write to another disk";
    else if (code == EACCES || code == EPERM || code == EROFS)
        advice = "choose a folder that you may write to";
    char words[128];
    vxm_set_message(error, "%s: cannot write: %s: %s", name, strerror_r(code, words, sizeof words),
                    advice);
}

uint64_t vxm_fingerprint(const struct stat *file)
{
    return vxm_mix_hash(
        vxm_mix_hash(vxm_mix_hash(1, (uint64_t)file->st_size), (uint64_t)file->st_mtim.tv_sec),
        (uint64_t)file->st_mtim.tv_nsec);
}

vxm_status vxm_file_adopt(int fd, const char *name, vxm_file *file, vxm_error *error)
{
    struct stat facts;
    vxm_status status = VXM_OK;
    *file = (vxm_file){.fd = fd, .size_limit = INT64_MAX};
    if (fstat(fd, &facts) != 0)
        status = VXM_FAIL_SYSTEM(error, errno, "%s: cannot open", name);
    else if (!S_ISREG(facts.st_mode))
        status = VXM_FAIL(error, VXM_ERROR_IO,
                          "%s: not a regular file: save the image to a file first", name);
    if (status == VXM_OK) {
        file->name = strdup(name);
        status = file->name ? VXM_OK : VXM_FAIL_MEMORY(error);
    }
    if (status != VXM_OK) {
        close(fd);
        return status;
    }
    file->id = (vxm_file_id){facts.st_dev, facts.st_ino};
    file->size = facts.st_size;
    file->fingerprint = vxm_fingerprint(&facts);
    file->changed_at = vxm_time_of_change(&facts);
    struct rlimit limit;
    if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur < INT64_MAX)
        file->size_limit = (int64_t)limit.rlim_cur;
    return VXM_OK;
}

/* The disk then works while the job does, and the final sync has little left to wait for. That sync
 * also reports any failure. */
static void start_write_back(const vxm_file *file)
{
    (void)sync_file_range(file->fd, 0, 0, SYNC_FILE_RANGE_WRITE);
}

static void note_written(const vxm_file *file, int64_t bytes)
{
    if (file->is_scratch || bytes < BULK_WRITE_BYTES)
        return;
    /* Threads share the file, in which nothing else changes. */
    const int64_t before =
        __atomic_fetch_add((int64_t *)&file->bulk_bytes, bytes, __ATOMIC_RELAXED);
    if (before / WRITE_BACK_BYTES != (before + bytes) / WRITE_BACK_BYTES)
        start_write_back(file);
}

vxm_status vxm_file_finish(vxm_file *file, vxm_error *error)
{
    if (file->bulk_bytes)
        start_write_back(file);
    const bool failed = file->fd >= 0 && close(file->fd) != 0 && errno != EINTR;
    const vxm_status status = failed ? VXM_FAIL_WRITE(error, errno, file->name) : VXM_OK;
    if (file->remote.serial)
        vxm_drop_blocks(file);
    vxm_gunzip_free(file->gunzip);
    free(file->name);
    *file = (vxm_file){0};
    return status;
}

void vxm_file_close(vxm_file *file)
{
    file->bulk_bytes = 0;
    if (file->name)
        (void)vxm_file_finish(file, NULL);
}

void vxm_file_suspend(vxm_file *file)
{
    if (file->fd >= 0)
        close(file->fd);
    file->fd = -1;
}

vxm_status vxm_file_copy_suspended(const vxm_file *file, vxm_file *copy, vxm_error *error)
{
    *copy = *file;
    copy->fd = -1;
    copy->name = strdup(file->name);
    return copy->name ? VXM_OK : VXM_FAIL_MEMORY(error);
}

vxm_status vxm_file_resume(vxm_file *file, vxm_error *error)
{
    if (file->remote.serial)
        return VXM_OK;
    vxm_file again = {0};
    VXM_TRY(vxm_file_open(file->name, &again, error));
    const bool same = again.id.device == file->id.device && again.id.inode == file->id.inode &&
                      again.fingerprint == file->fingerprint;
    again.gunzip = file->gunzip;
    file->gunzip = NULL;
    vxm_file_close(file);
    *file = again;
    return same ? VXM_OK : VXM_FAIL_CHANGED(error, file->name);
}

static int64_t read_plain(const vxm_file *file, void *data, int64_t bytes, int64_t offset)
{
    if (file->remote.serial)
        return vxm_cached_read(file, data, bytes, offset);
    int64_t done = 0;
    while (done < bytes) {
        const ssize_t got =
            pread(file->fd, (char *)data + done, (size_t)(bytes - done), offset + done);
        if (got == 0)
            break;
        if (got > 0)
            done += got;
        else if (errno != EINTR)
            return -1;
    }
    return done;
}

int64_t vxm_file_read_some(const vxm_file *file, void *data, int64_t bytes, int64_t offset)
{
    const int64_t got = (file->gunzip ? vxm_gunzip_read : read_plain)(file, data, bytes, offset);
    if (got < 0 && errno == ENOMEM) {
        (void)VXM_FAIL_MEMORY(NULL);
        errno = ENOMEM;
    } else if (got < 0) {
        vxm_note_failed_read(file->name);
    }
    return got;
}

vxm_status vxm_file_read(const vxm_file *file, void *data, int64_t bytes, int64_t offset,
                         vxm_error *error)
{
    const int64_t got = vxm_file_read_some(file, data, bytes, offset);
    if (got < 0 && file->gunzip && errno == EBADMSG)
        return VXM_FAIL_DAMAGED(error, file->name, "its gzip data");
    if (got < 0 && errno == ENOMEM)
        return VXM_FAIL_MEMORY(error);
    if (got < 0 && errno == VXM_REMOTE_FAILURE)
        return vxm_remote_failure(error);
    if (got < 0)
        return VXM_FAIL_SYSTEM(error, errno, "%s: cannot read", file->name);
    return got < bytes ? VXM_FAIL_TRUNCATED(error, file->name) : VXM_OK;
}

vxm_status vxm_file_write(const vxm_file *file, const void *data, int64_t bytes, int64_t offset,
                          vxm_error *error)
{
    if (offset + bytes > file->size_limit)
        return VXM_FAIL_WRITE(error, EFBIG, file->name);
    for (int64_t done = 0; done < bytes;) {
        const ssize_t put =
            pwrite(file->fd, (const char *)data + done, (size_t)(bytes - done), offset + done);
        if (put > 0)
            done += put;
        else if (put == 0 || errno != EINTR)
            return VXM_FAIL_WRITE(error, put == 0 ? ENOSPC : errno, file->name);
    }
    note_written(file, bytes);
    return VXM_OK;
}

vxm_status vxm_file_copy(const vxm_file *from, const vxm_file *to, const atomic_bool *cancel,
                         vxm_error *error)
{
    if (from->size > to->size_limit)
        return VXM_FAIL_WRITE(error, EFBIG, to->name);
    for (off_t read_at = 0, write_at = 0; read_at < from->size;) {
        if (cancel && atomic_load(cancel))
            return VXM_FAIL_CANCELLED(error);
        const int64_t wanted = vxm_min(COPY_BYTES, from->size - read_at);
        const ssize_t copied =
            copy_file_range(from->fd, &read_at, to->fd, &write_at, (size_t)wanted, 0);
        if (copied == 0)
            return VXM_FAIL_CHANGED(error, from->name);
        if (copied < 0 && errno != EINTR)
            return VXM_FAIL_WRITE(error, errno, to->name);
        note_written(to, copied);
    }
    return VXM_OK;
}

vxm_status vxm_check_room(int fd, const char *name, int64_t bytes, vxm_error *error)
{
    struct statvfs disk;
    /* Some network and FUSE file systems report no blocks at all. */
    if (vxm_is_url(name) || fstatvfs(fd, &disk) != 0 || disk.f_blocks == 0)
        return VXM_OK;
    const int64_t room = vxm_size_mul((int64_t)disk.f_bfree, (int64_t)disk.f_frsize);
    if (room < 0 || room >= bytes)
        return VXM_OK;
    return VXM_FAIL(error, VXM_ERROR_IO,
                    "%s: cannot write: No space left on device (%s needed, %s free): free some "
                    "disk space or write elsewhere",
                    name, vxm_size_string(bytes).text, vxm_size_string(room).text);
}

vxm_status vxm_file_reserve(const vxm_file *file, int64_t bytes, vxm_error *error)
{
    if (bytes > file->size_limit)
        return VXM_FAIL_WRITE(error, EFBIG, file->name);
    /* Asking first spares other programs the moment in which a doomed fallocate fills the disk. */
    VXM_TRY(vxm_check_room(file->fd, file->name, bytes, error));
    if (fallocate(file->fd, 0, 0, bytes) == 0)
        return VXM_OK;
    if (errno == ENOSPC || errno == EDQUOT || errno == EFBIG || ftruncate(file->fd, bytes) != 0)
        return VXM_FAIL_WRITE(error, errno, file->name);
    return VXM_OK;
}

void vxm_file_punch_hole(const vxm_file *file, int64_t offset, int64_t bytes)
{
    (void)fallocate(file->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, offset, bytes);
}
