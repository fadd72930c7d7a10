#include "run/context.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "io/storage/response_buffers.h"
#include "run/testing.h"

enum { MAX_THREADS = 4096 };

vxm_status vxm_context_defaults(vxm_context_options *options, vxm_error *error)
{
    VXM_REQUIRE(options, error);
    vxm_context_options ours;
    VXM_TRY(vxm_import_struct(&ours, sizeof ours, options, error));
    if (ours.threads < 0 || ours.threads > MAX_THREADS)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT, "threads must be between 1 and %d, not %d",
                        MAX_THREADS, ours.threads);
    if (!ours.threads)
        ours.threads = vxm_machine_threads();
    if (!ours.memory)
        ours.memory = (uint64_t)vxm_clamp(vxm_machine_free_bytes() / 4, 8 * VXM_MIB, 8 * VXM_GIB);
    return vxm_export_struct(options, &ours, sizeof ours, error);
}

static int64_t cap_of(uint64_t bytes)
{
    return bytes && bytes < INT64_MAX / 2 ? (int64_t)bytes : INT64_MAX / 2;
}

static vxm_status configure(vxm_context *context, const vxm_context_options *theirs, bool selects,
                            vxm_error *error)
{
    vxm_context_options options;
    VXM_TRY(vxm_import_struct(&options, sizeof options, theirs, error));
    VXM_TRY(vxm_context_defaults(&options, error));
    context->memory = cap_of(options.memory);
    context->device_memory = cap_of(options.device_memory);
    context->threads = options.threads;
    VXM_TRY(vxm_machine_isa(options.simd, &context->isa, error));
    struct stat folder;
    if (options.scratch && (stat(options.scratch, &folder) != 0 || !S_ISDIR(folder.st_mode)))
        return VXM_FAIL(error, VXM_ERROR_IO, "%s: the scratch folder does not exist: create it",
                        options.scratch);
    context->scratch = options.scratch ? strdup(options.scratch) : NULL;
    if (options.scratch && !context->scratch)
        return VXM_FAIL_MEMORY(error);
    context->automatic = selects && (!options.devices || vxm_same_name(options.devices, "auto"));
    if (selects && !context->automatic) {
        VXM_TRY(vxm_check_device_names(options.devices, error));
        VXM_TRY(vxm_select_devices(options.devices, &context->selected, error));
    }
    return vxm_pool_create(context->threads, &context->pool, error);
}

static vxm_status create(const vxm_context_options *options, bool selects, vxm_context **context,
                         vxm_error *error)
{
    vxm_context *made = calloc(1, sizeof *made);
    if (!made)
        return VXM_FAIL_MEMORY(error);
    pthread_mutex_init(&made->lock, NULL);
    made->process = getpid();
    const vxm_status status = configure(made, options, selects, error);
    if (status == VXM_OK)
        *context = made;
    else
        vxm_context_free(made);
    return status;
}

vxm_status vxm_context_create(const vxm_context_options *options, vxm_context **context,
                              vxm_error *error)
{
    VXM_REQUIRE(context, error);
    return create(options, true, context, error);
}

vxm_status vxm_context_adopt(const vxm_context_options *options, vxm_device *const *devices,
                             size_t count, vxm_context **context, vxm_error *error)
{
    vxm_context *made = NULL;
    vxm_status status = create(options, false, &made, error);
    for (size_t i = 0; i < count; i++) {
        if (status != VXM_OK) {
            devices[i]->ops->close(devices[i]);
            continue;
        }
        vxm_device_entry *entry = &made->selected.entries[made->selected.count++];
        snprintf(entry->id, sizeof entry->id, "%s", devices[i]->id);
        status = vxm_worker_create(devices[i], &made->workers[i], error);
    }
    if (status == VXM_OK)
        *context = made;
    else
        vxm_context_free(made);
    return status;
}

vxm_status vxm_context_check_process(const vxm_context *context, vxm_error *error)
{
    if (context->process == getpid())
        return VXM_OK;
    return VXM_FAIL(error, VXM_ERROR_DEVICE,
                    "the context was made before this process forked: make a new one");
}

/* Like the workers' buffers, those for reading ahead stay until a pass has no room for them. A
 * context that reads from no server leaves them to those that do. */
static void keep_responses(vxm_context *context, int64_t bytes)
{
    if (bytes || context->keeps_responses)
        vxm_keep_response_buffers(bytes);
    context->keeps_responses = bytes > 0;
}

void vxm_context_free(vxm_context *context)
{
    /* After a fork, its threads would be awaited in vain. */
    if (!context || context->process != getpid())
        return;
    for (int i = 0; i < context->selected.count; i++)
        if (context->workers[i])
            vxm_worker_free(context->workers[i]);
    if (context->cpu)
        vxm_worker_free(context->cpu);
    keep_responses(context, 0);
    vxm_strings_clear(&context->warnings);
    vxm_pool_free(context->pool);
    pthread_mutex_destroy(&context->lock);
    free(context->scratch);
    free(context);
}

void vxm_context_budgets(const vxm_context *context, const vxm_device_set *device_set,
                         vxm_budget *budgets)
{
    for (int w = 0; w < device_set->count; w++) {
        const vxm_worker *worker = device_set->workers[w];
        int sharers = 1;
        for (int other = 0; other < device_set->count; other++)
            sharers += other != w &&
                       strcmp(device_set->workers[other]->device->id, worker->device->id) == 0;
        /* The host's cap is the CPU's. A GPU keeps some room for its driver and other programs. */
        const int64_t memory = worker->device->in_host_memory
                                   ? INT64_MAX
                                   : vxm_min(context->device_memory, worker->free_at_start / 8 * 7);
        budgets[w] = (vxm_budget){worker->device, memory / sharers};
    }
}

static vxm_device_set all_workers(const vxm_context *context)
{
    vxm_device_set all = {.count = 0};
    if (context->cpu)
        all.workers[all.count++] = context->cpu;
    for (int i = 0; i < context->selected.count && all.count < VXM_MAX_DEVICES; i++)
        if (context->workers[i])
            all.workers[all.count++] = context->workers[i];
    return all;
}

void vxm_context_release_buffers(vxm_context *context)
{
    const vxm_device_set all = all_workers(context);
    for (int i = 0; i < all.count; i++)
        vxm_worker_release(all.workers[i]);
    keep_responses(context, 0);
}

void vxm_context_make_room(vxm_context *context, const vxm_device_set *device_set,
                           const vxm_plan *plan)
{
    const vxm_device_set all = all_workers(context);
    int64_t host_total = 0, device_bytes, host_bytes;
    for (int i = 0; i < all.count; i++) {
        int w = 0;
        while (w < device_set->count && device_set->workers[w] != all.workers[i])
            w++;
        vxm_requirement requirement;
        if (w < device_set->count)
            vxm_measure_requirement(&plan->pass, &plan->constraints, &plan->extents, w,
                                    &requirement);
        vxm_worker_holding(all.workers[i], w < device_set->count ? &requirement : NULL,
                           &device_bytes, &host_bytes);
        host_total += host_bytes;
        if (w < device_set->count && device_bytes > plan->constraints.workers[w].memory)
            vxm_worker_release(all.workers[i]);
    }
    if (host_total > plan->constraints.host_memory)
        vxm_context_release_buffers(context);
    keep_responses(context, plan->constraints.read_ahead * device_set->count);
}
