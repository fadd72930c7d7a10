#include "batch_devices.h"

#include <stdlib.h>
#include <string.h>

#include "ranks.h"

/* Judges the jobs by the first input that the pipeline can run on. */
static vxm_status choose(vxm_context *context, const job_settings *settings,
                         const text_list *inputs, char **chosen, vxm_error *error)
{
    for (size_t i = 0; i < inputs->count; i++) {
        const char *name = inputs->items[i];
        vxm_source *source = NULL;
        vxm_status status = vxm_source_open(&name, 1, &settings->opening, &source, error);
        if (status == VXM_OK)
            status = vxm_context_choose_devices(context, source, settings->pipeline, inputs->count,
                                                chosen, error);
        vxm_source_free(source);
        if (status == VXM_OK)
            return VXM_OK;
    }
    return vxm_context_choose_devices(context, NULL, settings->pipeline, inputs->count, chosen,
                                      error);
}

static vxm_status choose_ids(const job_settings *settings, const text_list *inputs,
                             batch_devices *devices, vxm_error *error)
{
    text_list *ids = &devices->ids;
    char *chosen = NULL;
    vxm_status status = vxm_context_create(&settings->context, &devices->chooser, error);
    if (status == VXM_OK) {
        ranks_join(devices->chooser);
        status = choose(devices->chooser, settings, inputs, &chosen, error);
    }
    for (size_t i = 0; status == VXM_OK && vxm_context_warning(devices->chooser, i); i++)
        console_message("warning: %s", vxm_context_warning(devices->chooser, i));
    for (char *rest = chosen;
         status == VXM_OK && rest && (ranks_own() || ids->count < inputs->count);)
        text_list_take(ids, allocated(strdup(strsep(&rest, ","))));
    vxm_free(chosen);
    return status;
}

/* Part `index` of `count`. Never 0, which would ask for the default. */
static uint64_t share(uint64_t whole, size_t index, size_t count)
{
    const uint64_t part = whole / count + (index < whole % count);
    return part > 0 ? part : 1;
}

static vxm_context_options worker_options(vxm_context_options whole, const text_list *ids,
                                          size_t worker)
{
    size_t on_same_device = 1;
    for (size_t other = 0; other < ids->count; other++)
        on_same_device += other != worker && !strcmp(ids->items[other], ids->items[worker]);
    vxm_context_options part = whole;
    part.devices = ids->items[worker];
    part.memory = share(whole.memory, worker, ids->count);
    part.threads = (int)share((uint64_t)whole.threads, worker, ids->count);
    part.device_memory = (whole.device_memory + on_same_device - 1) / on_same_device;
    return part;
}

exit_status batch_devices_open(const job_settings *settings, const text_list *inputs,
                               batch_devices *devices)
{
    vxm_error error;
    vxm_context_options whole = settings->context;
    TRY(console_outcome(vxm_context_defaults(&whole, &error), &error));
    TRY(console_outcome(choose_ids(settings, inputs, devices, &error), &error));

    devices->contexts = allocated(calloc(devices->ids.count + 1, sizeof(vxm_context *)));
    for (size_t i = 0; i < devices->ids.count; i++) {
        const vxm_context_options part = worker_options(whole, &devices->ids, i);
        TRY(console_outcome(vxm_context_create(&part, &devices->contexts[i], &error), &error));
    }
    return EXIT_DONE;
}

void batch_devices_close(batch_devices *devices)
{
    for (size_t i = 0; devices->contexts && i < devices->ids.count; i++)
        vxm_context_free(devices->contexts[i]);
    free(devices->contexts);
    vxm_context_free(devices->chooser);
    text_list_clear(&devices->ids);
}
