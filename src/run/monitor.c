#include "run/monitor.h"

#include <time.h>

#include "base/sizes.h"

enum { REPORT_INTERVAL_NS = 100 * 1000 * 1000, NS_PER_SECOND = 1000 * 1000 * 1000 };

typedef struct watched {
    vxm_work_fn work;
    void *user;
    const atomic_bool *cancel;
    vxm_error *error;
    vxm_status status;
    bool ended;
    pthread_mutex_t lock;
    pthread_cond_t changed;
} watched;

static void *do_work(void *user)
{
    watched *self = user;
    vxm_limit_work((vxm_work_limits){.cancel = self->cancel});
    self->status = self->work(self->user, self->error);
    pthread_mutex_lock(&self->lock);
    self->ended = true;
    pthread_cond_signal(&self->changed);
    pthread_mutex_unlock(&self->lock);
    return NULL;
}

static bool ends_soon(watched *self)
{
    struct timespec until;
    clock_gettime(CLOCK_MONOTONIC, &until);
    until.tv_sec += (until.tv_nsec + REPORT_INTERVAL_NS) / NS_PER_SECOND;
    until.tv_nsec = (until.tv_nsec + REPORT_INTERVAL_NS) % NS_PER_SECOND;
    pthread_mutex_lock(&self->lock);
    if (!self->ended)
        pthread_cond_timedwait(&self->changed, &self->lock, &until);
    const bool ended = self->ended;
    pthread_mutex_unlock(&self->lock);
    return ended;
}

static void report(vxm_monitor *monitor)
{
    const int64_t total = atomic_load(&monitor->total);
    const int64_t done = vxm_min(atomic_load(&monitor->done), total);
    if (monitor->progress(monitor->user, (uint64_t)done, (uint64_t)total))
        atomic_store(&monitor->stop, true);
}

static vxm_status watch(vxm_monitor *monitor, vxm_work_fn work, void *user, vxm_error *error)
{
    watched self = {.work = work, .user = user, .cancel = &monitor->stop, .error = error};
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(&self.changed, &attributes);
    pthread_condattr_destroy(&attributes);
    pthread_mutex_init(&self.lock, NULL);
    pthread_t thread;
    if (vxm_thread_start(&thread, do_work, &self)) {
        while (!ends_soon(&self))
            if (!atomic_load(&monitor->stop))
                report(monitor);
        pthread_join(thread, NULL);
    } else {
        self.status = VXM_FAIL_THREAD(error);
    }
    pthread_cond_destroy(&self.changed);
    pthread_mutex_destroy(&self.lock);
    return self.status;
}

vxm_status vxm_monitor_run(vxm_monitor *monitor, bool brief, vxm_work_fn work, void *user,
                           vxm_error *error)
{
    if (!monitor->progress)
        return work(user, error);
    report(monitor);
    if (atomic_load(&monitor->stop))
        return VXM_FAIL_CANCELLED(error);
    VXM_TRY(brief ? work(user, error) : watch(monitor, work, user, error));
    if (monitor->goes_on)
        return atomic_load(&monitor->stop) ? VXM_FAIL_CANCELLED(error) : VXM_OK;
    /* The output is in place, so it is too late to cancel. */
    atomic_store(&monitor->done, INT64_MAX);
    report(monitor);
    return VXM_OK;
}
