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
    self->keeps_one_model = true;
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

static int position_of(const vxm_device_set *device_set, const vxm_worker *worker)
{
    int w = 0;
    while (w < device_set->count && device_set->workers[w] != worker)
        w++;
    return w;
}

static void remove_worker(vxm_device_set *device_set, int w)
{
    for (device_set->count--; w < device_set->count; w++)
        device_set->workers[w] = device_set->workers[w + 1];
}

/* A device without float64 needs the CPU beside it. That comes first, since sweeps take the first
 * worker. */
static vxm_status add_stand_in(vxm_execution *self, vxm_error *error)
{
    vxm_device_set *device_set = &self->device_set, with_cpu = {.count = 0};
    bool is_needed = false;
    for (int w = 0; w < device_set->count; w++)
        is_needed |= device_set->workers[w]->device->lacks_float64;
    if (!is_needed)
        return VXM_OK;
    for (int w = 0; w < device_set->count && !with_cpu.count; w++) {
        if (device_set->workers[w]->device->runs_on_host) {
            with_cpu.workers[with_cpu.count++] = device_set->workers[w];
            remove_worker(device_set, w);
        }
    }
    if (!with_cpu.count) {
        VXM_TRY(vxm_context_open_devices(self->context, NULL, &with_cpu, error));
        self->stand_in = with_cpu.workers[0];
    }
    for (int w = 0; w < device_set->count && with_cpu.count < VXM_MAX_DEVICES; w++)
        with_cpu.workers[with_cpu.count++] = device_set->workers[w];
    *device_set = with_cpu;
    return VXM_OK;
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
    VXM_TRY(add_stand_in(self, error));
    self->reported = self->device_set;
    for (int w = 0; w < self->device_set.count; w++)
        VXM_TRY(vxm_report_add_device(self->report, self->device_set.workers[w]->device->id,
                                      vxm_rank(&self->link), (vxm_tally){0}, error));
    return VXM_OK;
}

static bool needs_float64(const vxm_node *node)
{
    bool needs = node->op->needs_float64 || node->bits == 64 || node->in.type == VXM_FLOAT64 ||
                 node->out.type == VXM_FLOAT64;
    for (int n = 0; n < node->operand_count; n++)
        needs |= node->operands[n].value->image->type == VXM_FLOAT64;
    return needs;
}

vxm_status vxm_choose_pass_devices(vxm_execution *self, const vxm_task *task, vxm_error *error)
{
    vxm_device_set *devices = &self->pass_devices;
    /* A spill only copies, which a GPU would slow down. */
    if (task->spills)
        return vxm_context_open_devices(self->context, NULL, devices, error);
    *devices = self->device_set;
    if (devices->count == 1)
        return VXM_OK;
    vxm_find_cone(&self->cone, task->targets, task->target_count, self->list.decisions);
    bool is_demanding = false;
    for (int n = 0; n < self->cone.node_count; n++) {
        const vxm_node *node = self->cone.nodes[n];
        /* If one pass over such a node may fall to the CPU, all of them must. */
        is_demanding |= needs_float64(node) || (node->op->varies && self->keeps_one_model);
    }
    for (int w = devices->count - 1; w >= 0 && devices->count > 1; w--)
        if (is_demanding ? devices->workers[w]->device->lacks_float64
                         : devices->workers[w] == self->stand_in)
            remove_worker(devices, w);
    return VXM_OK;
}

void vxm_drop_worker(vxm_execution *self, int worker)
{
    vxm_device_set *devices = &self->pass_devices;
    remove_worker(&self->device_set, position_of(&self->device_set, devices->workers[worker]));
    remove_worker(devices, worker);
    self->plan->constraints.worker_count = devices->count;
    for (int w = worker; w < devices->count; w++)
        self->budgets[w] = self->budgets[w + 1];
}

vxm_tally *vxm_tally_of_worker(const vxm_execution *self, int worker)
{
    const int place = position_of(&self->reported, self->pass_devices.workers[worker]);
    return &self->report->devices[place].tally;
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
