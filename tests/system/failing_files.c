/* Stand-ins for the C library's file calls. The program exports them, so that shared libraries such
 * as libhdf5 call them too. */
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "system/failing_calls.h"

/* Under a name of its own, since the headers may declare the real one in any way. */
#define STAND_IN(type, name, ...)                                                           \
    __attribute__((visibility("default"))) type failing_##name(__VA_ARGS__) __asm__(#name); \
    type failing_##name(__VA_ARGS__)

#define REAL(name)                                  \
    __extension__({                                 \
        static void *_Atomic found;                 \
        if (!found)                                 \
            found = dlsym(RTLD_NEXT, #name);        \
        (__typeof__(&failing_##name))(void *)found; \
    })

#define FAILING(type, name, kind, failure, arguments, ...)                 \
    STAND_IN(type, name, __VA_ARGS__)                                      \
    {                                                                      \
        return call_fails(#name, kind) ? (failure) : REAL(name) arguments; \
    }
#define FILE_CALL(name, arguments, ...) \
    FAILING(int, name, OTHER_FILE_CALL, -1, arguments, __VA_ARGS__)

FAILING(ssize_t, read, READING, -1, (fd, data, size), int fd, void *data, size_t size)
FAILING(ssize_t, pread64, READING, -1, (fd, data, size, at), int fd, void *data, size_t size,
        off_t at)
FAILING(struct dirent *, readdir64, READING, NULL, (listing), DIR *listing)
FAILING(ssize_t, write, WRITING, -1, (fd, data, size), int fd, const void *data, size_t size)
FAILING(int, fallocate64, WRITING, -1, (fd, mode, at, size), int fd, int mode, off_t at, off_t size)
FAILING(ssize_t, copy_file_range, WRITING, -1, (from, read_at, to, write_at, size, flags), int from,
        off_t *read_at, int to, off_t *write_at, size_t size, unsigned flags)
FAILING(int, mkdir, WRITING, -1, (path, mode), const char *path, mode_t mode)
FAILING(FILE *, fopen64, OTHER_FILE_CALL, NULL, (path, mode), const char *path, const char *mode)
FAILING(DIR *, opendir, OTHER_FILE_CALL, NULL, (path), const char *path)
FAILING(int, glob64, OTHER_FILE_CALL, GLOB_ABORTED, (pattern, flags, stops, matches),
        const char *pattern, int flags, int (*stops)(const char *, int), glob_t *matches)
FILE_CALL(stat64, (path, facts), const char *path, struct stat *facts)
FILE_CALL(lstat64, (path, facts), const char *path, struct stat *facts)
FILE_CALL(fstat64, (fd, facts), int fd, struct stat *facts)
FILE_CALL(fstatvfs64, (fd, facts), int fd, struct statvfs *facts)
FILE_CALL(flock, (fd, operation), int fd, int operation)
FILE_CALL(fsync, (fd), int fd)
FILE_CALL(fdatasync, (fd), int fd)
FILE_CALL(syncfs, (fd), int fd)
FILE_CALL(chmod, (path, mode), const char *path, mode_t mode)
FILE_CALL(dup, (fd), int fd)
FILE_CALL(rename, (from, to), const char *from, const char *to)
FILE_CALL(link, (from, to), const char *from, const char *to)
FILE_CALL(unlink, (path), const char *path)
FILE_CALL(unlinkat, (folder, path, flags), int folder, const char *path, int flags)
FILE_CALL(remove, (path), const char *path)
FILE_CALL(rmdir, (path), const char *path)
FILE_CALL(access, (path, mode), const char *path, int mode)
FAILING(ssize_t, getxattr, OTHER_FILE_CALL, -1, (path, name, value, size), const char *path,
        const char *name, void *value, size_t size)

/* libhdf5 loses a few blocks of its own when a read fails. Its open objects are counted instead. */
STAND_IN(const char *, __lsan_default_suppressions, void)
{
    return "leak:libhdf5\nleak:libfontconfig";
}

bool acts_like_nfs;

static bool nfs_refuses(int code)
{
    if (acts_like_nfs)
        errno = code;
    return acts_like_nfs;
}

STAND_IN(int, renameat2, int here, const char *from, int there, const char *to, unsigned flags)
{
    return nfs_refuses(EINVAL) || call_fails("renameat2", OTHER_FILE_CALL)
               ? -1
               : REAL(renameat2)(here, from, there, to, flags);
}

STAND_IN(int, setxattr, const char *path, const char *name, const void *value, size_t size,
         int flags)
{
    return nfs_refuses(ENOTSUP) || call_fails("setxattr", OTHER_FILE_CALL)
               ? -1
               : REAL(setxattr)(path, name, value, size, flags);
}

STAND_IN(int, open64, const char *path, int flags, ...)
{
    va_list arguments;
    va_start(arguments, flags);
    const bool creates = (flags & O_CREAT) || (flags & O_TMPFILE) == O_TMPFILE;
    const mode_t mode = creates ? va_arg(arguments, mode_t) : 0;
    va_end(arguments);
    return call_fails(creates ? "create" : "open", OTHER_FILE_CALL)
               ? -1
               : REAL(open64)(path, flags, mode);
}

/* As on Linux, the descriptor is gone either way. */
STAND_IN(int, close, int fd)
{
    const int result = REAL(close)(fd);
    return call_fails("close", OTHER_FILE_CALL) ? -1 : result;
}

static bool growing_fails(const char *call, int fd, off_t end)
{
    struct stat facts;
    return REAL(fstat64)(fd, &facts) == 0 && end <= facts.st_size ? overwriting_fails(call)
                                                                  : call_fails(call, WRITING);
}

STAND_IN(ssize_t, pwrite64, int fd, const void *data, size_t size, off_t at)
{
    return growing_fails("pwrite", fd, at + (off_t)size) ? -1 : REAL(pwrite64)(fd, data, size, at);
}

STAND_IN(int, ftruncate64, int fd, off_t size)
{
    return growing_fails("ftruncate", fd, size) ? -1 : REAL(ftruncate64)(fd, size);
}

STAND_IN(size_t, fread, void *data, size_t item, size_t count, FILE *file)
{
    if (!call_fails("fread", READING))
        return REAL(fread)(data, item, count, file);
    file->_flags |= _IO_ERR_SEEN;
    return 0;
}
