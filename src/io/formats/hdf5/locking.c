#include "io/formats/hdf5/locking.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <time.h>

#include "base/deferred_error.h"
#include "io/storage/probe.h"

/* A second lock, far beyond the file's end, tells a job that is adding its output from a viewer. */
static struct flock sign_of_work(short kind)
{
    return (struct flock){
        .l_type = kind, .l_whence = SEEK_SET, .l_start = INT64_MAX - 1, .l_len = 1};
}

void vxm_hdf5_show_work(int fd)
{
    struct flock sign = sign_of_work(F_RDLCK);
    (void)fcntl(fd, F_OFD_SETLK, &sign);
}

static bool is_being_added_to(int fd)
{
    struct flock found = sign_of_work(F_WRLCK);
    return fcntl(fd, F_OFD_GETLK, &found) == 0 && found.l_type != F_UNLCK && found.l_start > 0;
}

vxm_status vxm_hdf5_open_locked(const char *name, double seconds, const atomic_bool *cancel,
                                vxm_file *file, vxm_error *error)
{
    for (double end = vxm_now() + seconds;; nanosleep(&(struct timespec){0, 20000000}, NULL)) {
        const int fd = open(name, O_RDWR | O_CLOEXEC);
        if (fd < 0)
            return VXM_FAIL_WRITE(error, errno, name);
        const bool locked = flock(fd, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK;
        if (locked)
            vxm_hdf5_show_work(fd);
        else if (is_being_added_to(fd))
            end = vxm_now() + seconds;
        VXM_TRY(vxm_file_adopt(fd, name, file, error));
        struct stat named;
        if (locked && vxm_stat(name, &named) == 0 && file->id.inode == named.st_ino)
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
