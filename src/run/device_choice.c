/* Choosing the devices for a job, and opening them. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "run/context.h"

/* What starting and shutting down add to a process, on a data-centre card. */
#define GPU_START_SECONDS 0.3
#define GPU_CALL_SECONDS 100e-6
#define BUS_BYTES_PER_SECOND 20e9

/* A card with less free memory than this is full. */
#define LEAST_CARD_MEMORY (128 * VXM_MIB)
/* One with this much has room for the tiles of most jobs. */
#define AMPLE_CARD_MEMORY (2 * VXM_GIB)
#define SECONDS_LEFT_OUT 10.0

/* With fewer GPUs than ranks, each rank gets one, and shares it. */
static void keep_share_of_gpus(vxm_context *context)
{
    vxm_device_list *list = &context->selected;
    const vxm_cluster *cluster = context->cluster;
    int gpus = 0, kept = 0;
    for (int i = 0; i < list->count; i++)
        gpus += list->entries[i].backend && list->entries[i].backend != &vxm_cpu_backend;
    if (!cluster || !gpus)
        return;
    const int shares = (int)vxm_min(gpus, cluster->gpu_seats);
    for (int i = 0, gpu = 0; i < list->count; i++)
        if (list->entries[i].backend == &vxm_cpu_backend ||
            gpu++ % shares == cluster->gpu_seat % shares)
            list->entries[kept++] = list->entries[i];
    list->count = kept;
}

void vxm_context_join(vxm_context *context, const vxm_cluster *cluster)
{
    context->cluster = cluster->count > 1 ? cluster : NULL;
    keep_share_of_gpus(context);
}

static double gpu_seconds(const vxm_workload *workload)
{
    return GPU_CALL_SECONDS + workload->bytes / BUS_BYTES_PER_SECOND;
}

bool vxm_cpu_ends_first(const vxm_workload *workload, bool gpu_started)
{
    return !workload->wants_gpu &&
           workload->cpu_seconds < (gpu_started ? gpu_seconds(workload) : GPU_START_SECONDS);
}

void vxm_context_note(vxm_context *context, const vxm_workload *workload)
{
    context->seconds_lost += fmax(0, workload->cpu_seconds - gpu_seconds(workload));
}

static bool is_slower_than_cpu(const vxm_context *context, const vxm_device_entry *entry)
{
    return entry->is_integrated &&
           entry->operations_per_ns < VXM_THREAD_OPERATIONS_PER_NS * context->threads;
}

static vxm_status refuse_array(int ordinal, vxm_error *error)
{
    vxm_device_list *list = malloc(sizeof *list);
    if (!list)
        return VXM_FAIL_MEMORY(error);
    char id[24];
    snprintf(id, sizeof id, "cuda:%d", ordinal);
    vxm_error why;
    const bool is_usable = vxm_select_devices(id, list, &why) == VXM_OK;
    free(list);
    if (is_usable)
        return VXM_FAIL(error, VXM_ERROR_DEVICE,
                        "an array lies on %s, which is not among the devices in use: name it", id);
    return VXM_FAIL(error, VXM_ERROR_DEVICE, "an array lies on a card that cannot be used: %s",
                    why.message);
}

/* Marks the selected devices that the job should use; none means the context's own CPU worker. */
static vxm_status choose(vxm_context *context, const vxm_workload *workload, bool *chosen,
                         vxm_error *error)
{
    const int ordinal = workload->cuda_ordinal;
    memset(chosen, 0, VXM_MAX_DEVICES * sizeof *chosen);
    vxm_strings_clear(&context->warnings);
    bool started = context->seconds_lost > GPU_START_SECONDS;
    for (int i = 0; i < context->selected.count; i++)
        started |= context->workers[i] != NULL;
    if (context->automatic && ordinal < 0 && vxm_cpu_ends_first(workload, started))
        return VXM_OK;
    if (context->automatic && !context->selected.count) {
        VXM_TRY(vxm_select_devices("auto", &context->selected, error));
        keep_share_of_gpus(context);
    }
    bool any = false;
    for (int i = 0; i < context->selected.count; i++) {
        const vxm_device_entry *entry = &context->selected.entries[i];
        chosen[i] = ordinal < 0 ? !(context->automatic && is_slower_than_cpu(context, entry))
                                : entry->backend == &vxm_cuda_backend && entry->index == ordinal;
        any |= chosen[i];
    }
    if (!any && ordinal >= 0)
        return refuse_array(ordinal, error);
    /* A job that is over before a GPU would have started has lost nothing. */
    if (*context->selected.warning && !vxm_cpu_ends_first(workload, false))
        return vxm_strings_add(&context->warnings, error, "%s", context->selected.warning);
    return VXM_OK;
}

static vxm_status open_worker(const vxm_device_entry *entry, vxm_worker **worker, vxm_error *error)
{
    vxm_device *device;
    VXM_TRY(entry->backend->open(entry, &device, error));
    snprintf(device->id, sizeof device->id, "%s", entry->id);
    snprintf(device->name, sizeof device->name, "%s", entry->name);
    return vxm_worker_create(device, worker, error);
}

static void leave_out(vxm_context *context, int i, const char *why)
{
    vxm_device_entry *entry = &context->selected.entries[i];
    snprintf(entry->note, sizeof entry->note, "%.255s", why);
    context->left_out_until[i] = vxm_now() + SECONDS_LEFT_OUT;
    if (context->workers[i])
        vxm_worker_free(context->workers[i]);
    context->workers[i] = NULL;
}

typedef struct opening {
    vxm_context *context;
    bool may_leave_out;
    int indices[VXM_MAX_DEVICES];
} opening;

static vxm_status open_task(void *user, int64_t task, int thread, vxm_error *error)
{
    const opening *self = user;
    const int i = self->indices[task];
    const vxm_device_entry *entry = &self->context->selected.entries[i];
    vxm_error why;
    const vxm_status status = open_worker(entry, &self->context->workers[i], &why);
    if (status == VXM_OK)
        return VXM_OK;
    if (!self->may_leave_out || !entry->is_optional)
        return VXM_FAIL(error, status, "%s", why.message);
    leave_out(self->context, i, why.message);
    return VXM_OK;
}

bool vxm_is_crowded(const vxm_context *context, const vxm_device_set *device_set,
                    const vxm_worker *worker)
{
    /* All workers take the same tiles, so the one with the least room sets them for the others. */
    int64_t enough = LEAST_CARD_MEMORY;
    for (int w = 0; w < device_set->count; w++)
        if (!device_set->workers[w]->device->in_host_memory)
            enough = vxm_max(enough,
                             vxm_min(device_set->workers[w]->free_at_start / 4, AMPLE_CARD_MEMORY));
    return worker->is_optional &&
           worker->free_at_start / 8 * 7 < vxm_min(enough, context->device_memory);
}

static void gather(const vxm_context *context, const bool *chosen, vxm_device_set *device_set)
{
    device_set->count = 0;
    for (int i = 0; i < context->selected.count; i++)
        if (chosen[i] && context->workers[i])
            device_set->workers[device_set->count++] = context->workers[i];
}

/* Opens the chosen devices, and unmarks those that it leaves out. */
static vxm_status open_chosen(vxm_context *context, bool may_leave_out, bool *chosen,
                              vxm_error *error)
{
    opening closed = {context, may_leave_out, {0}};
    int closed_count = 0;
    for (int i = 0; i < context->selected.count; i++)
        if (chosen[i] && !context->workers[i] &&
            !(may_leave_out && vxm_now() < context->left_out_until[i]))
            closed.indices[closed_count++] = i;
    /* Each card takes a good part of a second. */
    const vxm_threads threads = {.pool = context->pool, .count = context->threads};
    VXM_TRY(vxm_parallel(&threads, closed_count, open_task, &closed, error));
    for (int i = 0; i < context->selected.count; i++) {
        const vxm_device_entry *entry = &context->selected.entries[i];
        vxm_worker *worker = context->workers[i];
        if (chosen[i] && worker) {
            vxm_device_set device_set;
            vxm_error why;
            gather(context, chosen, &device_set);
            worker->is_optional = may_leave_out && entry->is_optional;
            if (!vxm_is_crowded(context, &device_set, worker))
                continue;
            vxm_set_message(&why, "device %s: only %s of its memory is free", entry->id,
                            vxm_size_string(worker->free_at_start).text);
            leave_out(context, i, why.message);
        }
        if (chosen[i])
            VXM_TRY(vxm_strings_add(&context->warnings, error,
                                    "%s, so it was left out: see which other program is using it",
                                    entry->note));
        chosen[i] = false;
    }
    return VXM_OK;
}

vxm_status vxm_context_name_devices(vxm_context *context, const vxm_workload *workload,
                                    vxm_text *ids, vxm_error *error)
{
    bool chosen[VXM_MAX_DEVICES], optional[VXM_MAX_DEVICES] = {false};
    VXM_TRY(choose(context, workload, chosen, error));
    const vxm_device_entry *entries = context->selected.entries;
    for (int i = 0; i < context->selected.count; i++)
        optional[i] = chosen[i] && entries[i].is_optional;
    VXM_TRY(open_chosen(context, workload->cuda_ordinal < 0, optional, error));
    for (int i = 0; i < context->selected.count; i++)
        if (entries[i].is_optional ? optional[i] : chosen[i])
            vxm_text_add(ids, "%s%s", ids->length ? "," : "", entries[i].id);
    if (!ids->length)
        vxm_text_add(ids, "cpu");
    return VXM_OK;
}

const char *vxm_context_warning(const vxm_context *context, size_t index)
{
    return context && index < context->warnings.count ? context->warnings.items[index] : NULL;
}

vxm_status vxm_context_open_devices(vxm_context *context, const vxm_workload *workload,
                                    vxm_device_set *device_set, vxm_error *error)
{
    bool chosen[VXM_MAX_DEVICES] = {false};
    if (workload) {
        VXM_TRY(choose(context, workload, chosen, error));
        VXM_TRY(open_chosen(context, workload->cuda_ordinal < 0, chosen, error));
    }
    gather(context, chosen, device_set);
    if (device_set->count)
        return VXM_OK;
    if (!context->cpu) {
        vxm_device_entry entry = {.backend = &vxm_cpu_backend, .id = "cpu"};
        vxm_machine_cpu_name(entry.name, sizeof entry.name);
        VXM_TRY(open_worker(&entry, &context->cpu, error));
    }
    device_set->workers[device_set->count++] = context->cpu;
    return VXM_OK;
}
