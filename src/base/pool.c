#include "base/pool.h"

#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <time.h>

#include "base/sizes.h"

/* Waking a sleeper takes about as long as filling a transfer block, so threads linger for as long
 * as the bus takes to empty one. */
#define LINGER_SECONDS 500e-6

enum { LOCK_TRIES = 100 };

typedef struct batch {
    struct batch *next;
    vxm_task_fn task;
    void *user;
    const atomic_bool *cancel;
    vxm_work_limits limits;
    int64_t count;
    atomic_int_fast64_t next_task;
    int thread_count, threads_taken;
    int eligible; /* how many of the pool's first threads may help */
    atomic_int helpers;
    atomic_int status;
    vxm_error *error;
} batch;

struct vxm_pool {
    pthread_mutex_t lock;
    pthread_cond_t work_posted, helper_left;
    batch *batches;
    atomic_int posts;
    bool stopping;
    int started, numbered, capacity;
    pthread_t threads[];
};

double vxm_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

bool vxm_thread_start(pthread_t *thread, void *(*body)(void *), void *user)
{
    sigset_t blocked, previous;
    sigfillset(&blocked);
    sigdelset(&blocked, SIGSEGV);
    sigdelset(&blocked, SIGBUS);
    sigdelset(&blocked, SIGFPE);
    sigdelset(&blocked, SIGILL);
    pthread_sigmask(SIG_SETMASK, &blocked, &previous);
    const int code = pthread_create(thread, NULL, body, user);
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    return code == 0;
}

static _Thread_local vxm_work_limits current_limits;
static int (*_Atomic interrupt_check)(void);

vxm_work_limits vxm_current_work(void)
{
    return current_limits;
}

vxm_work_limits vxm_limit_work(vxm_work_limits limits)
{
    const vxm_work_limits before = current_limits;
    current_limits = limits;
    return before;
}

void vxm_set_interrupt_check(int (*check)(void))
{
    atomic_store(&interrupt_check, check);
}

bool vxm_work_is_cancelled(void)
{
    int (*const check)(void) = atomic_load(&interrupt_check);
    return current_limits.cancel ? atomic_load(current_limits.cancel) : check && check();
}

static void work_on(batch *work, int thread)
{
    while (atomic_load(&work->status) == VXM_OK) {
        const int64_t task = atomic_fetch_add(&work->next_task, 1);
        if (task >= work->count)
            return;
        vxm_error error;
        const vxm_status status = work->cancel && atomic_load(work->cancel)
                                      ? VXM_FAIL_CANCELLED(&error)
                                      : work->task(work->user, task, thread, &error);
        int expected = VXM_OK;
        if (status != VXM_OK &&
            atomic_compare_exchange_strong(&work->status, &expected, (int)status) && work->error)
            *work->error = error;
    }
}

static batch *batch_wanting_help(const vxm_pool *pool, int thread)
{
    for (batch *work = pool->batches; work; work = work->next)
        if (thread < work->eligible && work->threads_taken < work->thread_count &&
            atomic_load(&work->next_task) < work->count && atomic_load(&work->status) == VXM_OK)
            return work;
    return NULL;
}

static void linger_while(const atomic_int *counter, int value, bool equal)
{
    const double deadline = vxm_now() + LINGER_SECONDS;
    while ((atomic_load(counter) == value) == equal && vxm_now() < deadline)
        sched_yield();
}

/* A new batch brings every helper to the lock at once. Each that slept on it would have to be woken
 * by the one before. */
static void lock_briskly(vxm_pool *pool)
{
    for (int tries = 0; tries < LOCK_TRIES; tries++) {
        if (pthread_mutex_trylock(&pool->lock) == 0)
            return;
        sched_yield();
    }
    pthread_mutex_lock(&pool->lock);
}

static void *serve(void *user)
{
    vxm_pool *pool = user;
    lock_briskly(pool);
    const int number = pool->numbered++;
    while (!pool->stopping) {
        batch *work = batch_wanting_help(pool, number);
        if (!work) {
            const int posts = atomic_load(&pool->posts);
            pthread_mutex_unlock(&pool->lock);
            linger_while(&pool->posts, posts, true);
            lock_briskly(pool);
            if (atomic_load(&pool->posts) == posts && !pool->stopping)
                pthread_cond_wait(&pool->work_posted, &pool->lock);
            continue;
        }
        const int thread = work->threads_taken++;
        atomic_fetch_add(&work->helpers, 1);
        pthread_mutex_unlock(&pool->lock);
        current_limits = work->limits;
        work_on(work, thread);
        lock_briskly(pool);
        if (atomic_fetch_sub(&work->helpers, 1) == 1)
            pthread_cond_broadcast(&pool->helper_left);
    }
    pthread_mutex_unlock(&pool->lock);
    return NULL;
}

static void post(vxm_pool *pool, batch *work)
{
    lock_briskly(pool);
    /* A thread that cannot start only costs speed. */
    while (pool->started < vxm_min(pool->capacity, work->thread_count - 1) &&
           vxm_thread_start(&pool->threads[pool->started], serve, pool))
        pool->started++;
    work->next = pool->batches;
    pool->batches = work;
    atomic_fetch_add(&pool->posts, 1);
    pthread_mutex_unlock(&pool->lock);
    pthread_cond_broadcast(&pool->work_posted);
}

static void withdraw(vxm_pool *pool, batch *work)
{
    linger_while(&work->helpers, 0, false);
    lock_briskly(pool);
    batch **link = &pool->batches;
    while (*link != work)
        link = &(*link)->next;
    *link = work->next;
    while (atomic_load(&work->helpers))
        pthread_cond_wait(&pool->helper_left, &pool->lock);
    pthread_mutex_unlock(&pool->lock);
}

vxm_status vxm_parallel(const vxm_threads *threads, int64_t count, vxm_task_fn task, void *user,
                        vxm_error *error)
{
    batch work = {.task = task,
                  .user = user,
                  .cancel = threads ? threads->cancel : NULL,
                  .limits = current_limits,
                  .count = count,
                  .thread_count =
                      threads && threads->pool ? (int)vxm_min(threads->count, count) : 1,
                  .threads_taken = 1,
                  .error = error};
    if (threads && work.thread_count > 1) {
        work.eligible = VXM_POOL_THREADS_PER_SLOT * threads->count;
        post(threads->pool, &work);
        work_on(&work, 0);
        withdraw(threads->pool, &work);
    } else {
        work_on(&work, 0);
    }
    return (vxm_status)atomic_load(&work.status);
}

vxm_status vxm_pool_create(int threads, vxm_pool **pool, vxm_error *error)
{
    vxm_pool *made = calloc(1, sizeof *made + (size_t)threads * sizeof(pthread_t));
    if (!made)
        return VXM_FAIL_MEMORY(error);
    pthread_mutex_init(&made->lock, NULL);
    pthread_cond_init(&made->work_posted, NULL);
    pthread_cond_init(&made->helper_left, NULL);
    made->capacity = threads - 1;
    *pool = made;
    return VXM_OK;
}

void vxm_pool_free(vxm_pool *pool)
{
    if (!pool)
        return;
    pthread_mutex_lock(&pool->lock);
    pool->stopping = true;
    pthread_cond_broadcast(&pool->work_posted);
    pthread_mutex_unlock(&pool->lock);
    for (int i = 0; i < pool->started; i++)
        pthread_join(pool->threads[i], NULL);
    pthread_mutex_destroy(&pool->lock);
    pthread_cond_destroy(&pool->work_posted);
    pthread_cond_destroy(&pool->helper_left);
    free(pool);
}
