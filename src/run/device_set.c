/* The workers of a job. */
#include <string.h>

#include "run/execution.h"

/* Reserving this much in memory-backed files takes a good part of a GPU's start. */
#define SLOW_TO_RESERVE (256 * VXM_MIB)

/* Passes that compute the same voxels must agree on them, whichever worker takes a tile. */
static vxm_status keep_one_model(vxm_execution *self, vxm_error *error)
{
    vxm_job *job = self->job;
    vxm_device_set *device_set = &self->device_set;
    const char *first_varying = NULL, *varying = NULL;
    for (int n = 0; n < job->live.node_count; n++) {
        const vxm_node *node = job->live.nodes[n];
        if (node->op->varies && !first_varying)
            first_varying = node->step;
        /* What follows it may make it part of several passes. */
        if (first_varying && (node->op->kind == VXM_GLOBAL_REDUCTION ? vxm_job_readings(job) > 1
                                                                     : vxm_waits_for_data(node)))
            varying = first_varying;
    }
    if (!varying)
        return VXM_OK;
    VXM_TRY(vxm_check_rank_models(self, varying, error));
    const vxm_device *first = device_set->workers[0]->device;
    const int before = device_set->count;
    device_set->count = 0;
    for (int w = 0; w < before; w++)
        if (device_set->workers[w]->device->ops == first->ops &&
            !strcmp(device_set->workers[w]->device->name, first->name))
            device_set->workers[device_set->count++] = device_set->workers[w];
    if (device_set->count == before)
        return VXM_OK;
    return vxm_strings_add(
        &job->warnings, error,
        "only devices like %s were used, so that %s gave the same bits in every pass", first->id,
        varying);
}

static vxm_status open_devices(const vxm_execution *self, vxm_workload *workload,
                               vxm_device_set *device_set, vxm_error *error)
{
    VXM_TRY(vxm_job_workload(self->job, self->context, workload, error));
    workload->wants_gpu = self->job->is_dry_run;
    return vxm_context_open_devices(self->context, workload, device_set, error);
}

vxm_status vxm_choose_devices(vxm_execution *self, vxm_error *error)
{
    vxm_workload workload;
    VXM_TRY(open_devices(self, &workload, &self->device_set, error));
    const vxm_strings *warnings = &self->context->warnings;
    for (size_t i = 0; i < warnings->count; i++)
        VXM_TRY(vxm_strings_add(&self->job->warnings, error, "%s", warnings->items[i]));
    if (!self->explanation)
        vxm_context_note(self->context, &workload);
    VXM_TRY(keep_one_model(self, error));
    for (int w = 0; w < self->device_set.count; w++) {
        self->places[w] = w;
        VXM_TRY(vxm_report_add_device(self->report, self->device_set.workers[w]->device->id,
                                      vxm_rank(&self->link), (vxm_tally){0}, error));
    }
    return VXM_OK;
}

/* What fails here fails again, and is reported, when the device set is chosen. */
static void *start_devices(void *user)
{
    vxm_workload workload;
    vxm_device_set device_set;
    (void)open_devices(user, &workload, &device_set, NULL);
    return NULL;
}

bool vxm_open_devices_early(vxm_execution *self, pthread_t *thread)
{
    const vxm_sink *sink = vxm_first_file_sink(self->job);
    int64_t bytes = 0;
    for (int i = 0; i < self->job->output_count; i++)
        bytes += vxm_image_size(self->job->outputs[i].value->image);
    struct stat older;
    return !self->explanation && sink && !sink->resume && bytes >= SLOW_TO_RESERVE &&
           (sink->overwrite || lstat(sink->path, &older) != 0) &&
           vxm_thread_start(thread, start_devices, self);
}
