/* A pool of threads that several callers may use at once. */
#ifndef VXM_BASE_POOL_H
#define VXM_BASE_POOL_H

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>

#include "base/status.h"

typedef struct vxm_pool vxm_pool;

/* `threads` counts the caller's own. The others start when they first have work. */
vxm_status vxm_pool_create(int threads, vxm_pool **pool, vxm_error *error);
void vxm_pool_free(vxm_pool *pool);

/* A share of `count` threads draws on at most this many times `count` of the pool's, which leaves
 * room for a reader and a writer at once. If all of the pool took turns in a small share, malloc
 * would come to hold a codec's freed buffers for every one of them. */
enum { VXM_POOL_THREADS_PER_SLOT = 2 };

/* A share of a pool. */
typedef struct vxm_threads {
    vxm_pool *pool;            /* NULL for the calling thread alone */
    int count;                 /* the most tasks that may run at once */
    const atomic_bool *cancel; /* may be NULL; once true, no further task starts */
    void *(*copy)(void *, const void *, size_t); /* for vxm_copy_strided; NULL for memcpy */
    int64_t read_ahead; /* the bytes that a read may fetch from a server before it needs them */
} vxm_threads;

/* These take NULL too. */
static inline const atomic_bool *vxm_cancel_of(const vxm_threads *threads)
{
    return threads ? threads->cancel : NULL;
}

static inline vxm_status vxm_check_cancel(const atomic_bool *cancel, vxm_error *error)
{
    return cancel && atomic_load(cancel) ? VXM_FAIL_CANCELLED(error) : VXM_OK;
}

/* `cancel` and `read_ahead` for code that is reached through another library's callbacks, and so is
 * given no vxm_threads. The tasks of vxm_parallel inherit them. */
typedef struct vxm_work_limits {
    const atomic_bool *cancel;
    int64_t read_ahead;
} vxm_work_limits;

vxm_work_limits vxm_current_work(void);
/* Sets the calling thread's, and returns those that it had. */
vxm_work_limits vxm_limit_work(vxm_work_limits limits);
/* By the flag, or by the check of vxm_set_interrupt_check. */
bool vxm_work_is_cancelled(void);

/* `thread` is below threads->count, and no two tasks of one call have the same thread at
 * once. */
typedef vxm_status (*vxm_task_fn)(void *user, int64_t task, int thread, vxm_error *error);

/* Runs tasks 0 to count - 1, started in order, and returns when none is running. The first failure
 * stops the rest and is returned. `threads` may be NULL. */
vxm_status vxm_parallel(const vxm_threads *threads, int64_t count, vxm_task_fn task, void *user,
                        vxm_error *error);

/* Starts a thread with asynchronous signals blocked, which leaves them to the host program. */
bool vxm_thread_start(pthread_t *thread, void *(*body)(void *), void *user);
#define VXM_FAIL_THREAD(error) \
    VXM_FAIL(error, VXM_ERROR_MEMORY, "cannot start a thread: check ulimit -u")

/* Seconds on a clock that never steps. */
double vxm_now(void);

#endif
