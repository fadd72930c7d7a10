/* The memory and the temporary file that all parts of one output share, such as its levels. Buffers
 * are reused, since fresh ones would fault page by page. Any thread may call these functions. */
#ifndef VXM_IO_LAYOUT_WRITE_BUFFERS_H
#define VXM_IO_LAYOUT_WRITE_BUFFERS_H

#include "io/codec/codec.h"
#include "io/storage/file.h"

/* A thread returns a working buffer before its task ends. A waiting buffer holds data for a later
 * task, and there is a limit to those. */
typedef enum vxm_buffer_use { VXM_WORKING, VXM_WAITING } vxm_buffer_use;

/* Start from VXM_WRITE_BUFFERS(). */
typedef struct vxm_write_buffers {
    pthread_mutex_t lock;
    int64_t allowance, waiting_limit; /* the latter is 0 until vxm_buffers_allow_waiting */
    int64_t in_use[2], most_working, allocated;
    struct vxm_idle_buffer *idle;
    vxm_file file; /* for data that finds no waiting buffer; opened by vxm_buffers_reserve */
    int64_t file_end;
} vxm_write_buffers;

#define VXM_WRITE_BUFFERS(bytes) \
    ((vxm_write_buffers){.lock = PTHREAD_MUTEX_INITIALIZER, .allowance = (bytes)})

/* For a writer in which data waits as a rule. It takes the allowance from the job's tiles. */
void vxm_buffers_allow_waiting(vxm_write_buffers *buffers);
/* The buffer has room for `bytes` in any encoding. Beyond the limit, a waiting buffer's `data` is
 * NULL, which is no failure. */
vxm_status vxm_buffers_take(vxm_write_buffers *buffers, vxm_buffer_use use, int64_t bytes,
                            vxm_buffer *buffer, vxm_error *error);
/* Takes a buffer without data too, and leaves it so. */
void vxm_buffers_return(vxm_write_buffers *buffers, vxm_buffer_use use, vxm_buffer *buffer);

/* Finds room in the temporary file, which lies in `folder`. Messages call it `name`. */
vxm_status vxm_buffers_reserve(vxm_write_buffers *buffers, const char *folder, const char *name,
                               int64_t bytes, int64_t *offset, vxm_error *error);
/* Gives that room back to the disk. */
void vxm_buffers_release(const vxm_write_buffers *buffers, int64_t offset, int64_t bytes);

/* Once all buffers have been returned. */
void vxm_buffers_clear(vxm_write_buffers *buffers);

#endif
