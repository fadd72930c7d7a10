/* Open files whose reads and writes either complete or say what went wrong. */
#ifndef VXM_IO_STORAGE_FILE_H
#define VXM_IO_STORAGE_FILE_H

#include "base/hash.h"
#include "base/pool.h"
#include "base/sizes.h"
#include "io/storage/input_stamps.h"

typedef struct vxm_file_id {
    dev_t device;
    ino_t inode;
} vxm_file_id;

typedef struct vxm_remote_file {
    uint64_t serial;  /* under which its blocks are cached; 0 for a file that has a descriptor */
    uint64_t version; /* that each block must be of */
} vxm_remote_file;

/* Start from {0}. */
typedef struct vxm_file {
    char *name; /* for messages; NULL unless the file is open */
    int fd;
    vxm_file_id id;
    int64_t size; /* when it was opened */
    uint64_t fingerprint;
    int64_t changed_at;        /* see vxm_time_of_change */
    int64_t size_limit;        /* writing beyond it would raise SIGXFSZ */
    int64_t bulk_bytes;        /* written so far in long runs; it paces the write-back */
    bool is_scratch;           /* it need never reach the disk */
    struct vxm_gunzip *gunzip; /* if set, reads see what the file decompresses to */
    vxm_remote_file remote;
} vxm_file;

uint64_t vxm_fingerprint(const struct stat *file);

/* Opens a regular file, or an admitted URL, for reading. */
vxm_status vxm_file_open(const char *path, vxm_file *file, vxm_error *error);
/* Takes over `fd`, also on failure. */
vxm_status vxm_file_adopt(int fd, const char *name, vxm_file *file, vxm_error *error);
/* Closes a file that was written: network file systems report a full disk only then. Its write-back
 * is started, but not awaited. */
vxm_status vxm_file_finish(vxm_file *file, vxm_error *error);
void vxm_file_close(vxm_file *file);

/* Gives up the descriptor of a file that is read, and gets one for the same file again. */
void vxm_file_suspend(vxm_file *file);
vxm_status vxm_file_copy_suspended(const vxm_file *file, vxm_file *copy, vxm_error *error);
vxm_status vxm_file_resume(vxm_file *file, vxm_error *error);

/* Returns fewer bytes only at the end of the file, and -1 with errno set on failure: EBADMSG for
 * damaged gzip data, and VXM_REMOTE_FAILURE for a remote file. */
int64_t vxm_file_read_some(const vxm_file *file, void *data, int64_t bytes, int64_t offset);
vxm_status vxm_file_read(const vxm_file *file, void *data, int64_t bytes, int64_t offset,
                         vxm_error *error);
vxm_status vxm_file_write(const vxm_file *file, const void *data, int64_t bytes, int64_t offset,
                          vxm_error *error);
/* Copies a file into an empty one on the same file system, which may let them share its blocks. */
vxm_status vxm_file_copy(const vxm_file *from, const vxm_file *to, const atomic_bool *cancel,
                         vxm_error *error);
/* Grows an empty file, so that a full disk shows before any work is done. */
vxm_status vxm_file_reserve(const vxm_file *file, int64_t bytes, vxm_error *error);
/* Gives the disk blocks of a range back, where the file system can. */
void vxm_file_punch_hole(const vxm_file *file, int64_t offset, int64_t bytes);
/* Fails if the file system of `fd` is known to have less room than `bytes`. A remote output
 * only passes through it. */
vxm_status vxm_check_room(int fd, const char *name, int64_t bytes, vxm_error *error);

/* Words the errno value `code` of a failed write, with what to do about it. */
void vxm_set_write_message(vxm_error *error, int code, const char *name);
#define VXM_FAIL_WRITE(error, code, name) (vxm_set_write_message(error, code, name), VXM_ERROR_IO)
#define VXM_FAIL_CHANGED(error, name) \
    VXM_FAIL(error, VXM_ERROR_IO,     \
             "%s: the file changed while it was being read: run the job again", name)
#define VXM_FAIL_VANISHED(error, name)                                                            \
    VXM_FAIL(error, VXM_ERROR_IO,                                                                 \
             "%s: removed or renamed while it was being read: put it back and run the job again", \
             name)
#define VXM_FAIL_DAMAGED(error, name, what) \
    VXM_FAIL(error, VXM_ERROR_IO, "%s: %s is damaged: copy or export the file again", name, what)
#define VXM_FAIL_TRUNCATED(error, name) \
    VXM_FAIL(error, VXM_ERROR_IO, "%s: the file is truncated: copy or export it again", name)

#endif
