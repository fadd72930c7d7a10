/* Refusing a job at its start if its stores will not fit on the disk, or its sweeps in the caps. */
#include <sys/statvfs.h>

#include "run/execution.h"

static int64_t bytes_on_disk(const vxm_execution *self, const vxm_task *task, int target)
{
    const vxm_value *value = task->targets[target];
    return vxm_is_store(task, target) && self->list.decisions[value->id].location == VXM_ON_DISK
               ? vxm_stored_bytes(value, self->list.decisions)
               : 0;
}

vxm_status vxm_check_scratch_room(vxm_execution *self, const bool *is_finished, vxm_error *error)
{
    if (self->explanation || self->job->is_dry_run)
        return VXM_OK;
    const vxm_task *tasks = self->list.tasks;
    const vxm_sink *sink = vxm_first_file_sink(self->job);
    /* An earlier run may have written all of the first unfinished task's stores, and those before.
     */
    int first = 0;
    while (sink && sink->resume && first < self->list.count &&
           (is_finished[first++] || tasks[first - 1].host))
        ;
    int64_t most = 0;
    for (int now = first; now < self->list.count; now++) {
        int64_t bytes = 0;
        if (vxm_is_sweep(&tasks[now]) && !is_finished[now])
            VXM_TRY(vxm_foresee_sweeps(self, &tasks[now], &bytes, error));
        for (const vxm_task *task = tasks + first; task <= tasks + now; task++)
            for (int t = 0; t < task->target_count; t++)
                if (self->list.last_use[task->targets[t]->id] >= now)
                    bytes = vxm_size_add(bytes, bytes_on_disk(self, task, t));
        most = vxm_max(most, bytes);
    }
    struct statvfs disk;
    if (!most || statvfs(vxm_scratch_folder(self).text, &disk) != 0)
        return VXM_OK;
    const int64_t room = vxm_size_mul((int64_t)disk.f_bavail, (int64_t)disk.f_frsize);
    /* Some network file systems report no size at all. */
    if (most <= room || !disk.f_blocks)
        return VXM_OK;
    return VXM_FAIL(
        error, VXM_ERROR_IO,
        "%s: the job needs %s of scratch room, but only %s is free: name another folder "
        "with --scratch, or raise --memory",
        vxm_scratch_folder(self).text, vxm_size_string(most).text, vxm_size_string(room).text);
}
