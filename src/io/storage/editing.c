#include "io/storage/editing.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "io/storage/pending.h"

vxm_status vxm_file_open_to_edit(const char *path, bool fresh, vxm_file *file, vxm_error *error)
{
    const int fd =
        open(path, O_RDWR | O_CLOEXEC | O_NONBLOCK | (fresh ? O_CREAT | O_TRUNC : 0), 0666);
    return fd < 0 ? VXM_FAIL_WRITE(error, errno, path) : vxm_file_adopt(fd, path, file, error);
}

vxm_status vxm_file_resize(const vxm_file *file, int64_t bytes, vxm_error *error)
{
    if (bytes > file->size_limit)
        return VXM_FAIL_WRITE(error, EFBIG, file->name);
    return ftruncate(file->fd, bytes) == 0 ? VXM_OK : VXM_FAIL_WRITE(error, errno, file->name);
}

vxm_status vxm_file_check_growth(const vxm_file *file, int64_t bytes, int64_t others,
                                 const char *name, vxm_error *error)
{
    struct stat facts;
    if (fstat(file->fd, &facts) == 0 && vxm_size_add(facts.st_size, bytes) > file->size_limit)
        return VXM_FAIL_WRITE(error, EFBIG, file->name);
    return vxm_check_room(file->fd, name, vxm_size_add(bytes, others), error);
}

vxm_status vxm_file_create(const char *path, const char *name, vxm_file *file, vxm_error *error)
{
    const int flags = O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC;
    int fd = open(path, flags, 0666);
    if (fd < 0 && errno == EEXIST && unlink(path) == 0)
        fd = open(path, flags, 0666);
    return fd < 0 ? VXM_FAIL_WRITE(error, errno, name) : vxm_file_adopt(fd, name, file, error);
}

vxm_status vxm_file_open_scratch(const char *path, const char *name, vxm_file *file,
                                 vxm_error *error)
{
    const int fd = open(path, O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    VXM_TRY(fd < 0 ? VXM_FAIL_WRITE(error, errno, name) : vxm_file_adopt(fd, name, file, error));
    file->is_scratch = true;
    return VXM_OK;
}

vxm_status vxm_open_nameless(const char *folder, const char *name, vxm_file *file, vxm_error *error)
{
    vxm_strings made_folders = {0};
    char *path = NULL;
    const vxm_status status =
        vxm_create_temporary(folder, name, 0600, &made_folders, file, &path, error);
    if (path) {
        unlink(path);
        file->is_scratch = true;
    }
    free(path);
    vxm_remove_folders(&made_folders);
    return status;
}
