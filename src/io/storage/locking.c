#include "io/storage/locking.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <time.h>

#include "io/storage/editing.h"
#include "io/storage/storage.h"

/* A second lock, far beyond the file's end, tells a job that is adding its output from a viewer. */
static struct flock sign_of_work(short kind)
{
    return (struct flock){
        .l_type = kind, .l_whence = SEEK_SET, .l_start = INT64_MAX - 1, .l_len = 1};
}

static void show_work(int fd)
{
    struct flock sign = sign_of_work(F_RDLCK);
    (void)fcntl(fd, F_OFD_SETLK, &sign);
}

static bool is_being_added_to(int fd)
{
    struct flock found = sign_of_work(F_WRLCK);
    return fcntl(fd, F_OFD_GETLK, &found) == 0 && found.l_type != F_UNLCK && found.l_start > 0;
}

void vxm_show_work(const vxm_partial_file *file)
{
    show_work(file->lock);
}

bool vxm_file_try_lock(const vxm_file *file, bool for_writing)
{
    return flock(file->fd, (for_writing ? LOCK_EX : LOCK_SH) | LOCK_NB) == 0 ||
           errno != EWOULDBLOCK;
}

void vxm_file_unlock(const vxm_file *file)
{
    flock(file->fd, LOCK_UN);
}

vxm_status vxm_file_open_locked(const char *name, double seconds, const atomic_bool *cancel,
                                vxm_file *file, vxm_error *error)
{
    for (double end = vxm_now() + seconds;; nanosleep(&(struct timespec){0, 20000000}, NULL)) {
        VXM_TRY(vxm_file_open_to_edit(name, false, file, error));
        const bool locked = vxm_file_try_lock(file, true);
        if (locked)
            show_work(file->fd);
        else if (is_being_added_to(file->fd))
            end = vxm_now() + seconds;
        /* The job before may have put another file under the name. */
        if (locked && vxm_entry_at(name).id.inode == file->id.inode)
            return VXM_OK;
        vxm_file_close(file);
        VXM_TRY(vxm_deferred_error_or(VXM_OK, error));
        if (cancel && atomic_load(cancel))
            return VXM_FAIL_CANCELLED(error);
        if (vxm_now() > end)
            return VXM_FAIL(error, VXM_ERROR_IO,
                            "%s: a program has it open, so nothing can be added: close it there, "
                            "or write to another file",
                            name);
    }
}
