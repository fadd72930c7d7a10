/* Progress and cancelling. */
#ifndef VXM_RUN_MONITOR_H
#define VXM_RUN_MONITOR_H

#include "base/pool.h"

typedef struct vxm_monitor {
    vxm_progress_fn progress;
    void *user;
    atomic_int_fast64_t done, total;
    atomic_bool stop; /* set by the callback, and by the first failure */
    bool goes_on;     /* more work follows the present one, so its end is not reported */
} vxm_monitor;

typedef vxm_status (*vxm_work_fn)(void *user, vxm_error *error);

/* Does the work while the calling thread reports progress. Brief work is not worth a thread. */
vxm_status vxm_monitor_run(vxm_monitor *monitor, bool brief, vxm_work_fn work, void *user,
                           vxm_error *error);

#endif
