#include "io/storage/editing.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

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
