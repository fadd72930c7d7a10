#include "device/catalog.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "device/machine.h"

typedef enum choice { CPU, CUDA, OPENCL, AUTO, ALL } choice;

static const char *const choice_names[] = {"cpu", "cuda", "opencl", "auto", "all", NULL};
static const vxm_backend *const backends[] = {&vxm_cpu_backend, &vxm_cuda_backend,
                                              &vxm_opencl_backend};

vxm_status vxm_check_not_forked(pid_t loader, vxm_error *error)
{
    if (loader == getpid())
        return VXM_OK;
    return VXM_FAIL(error, VXM_ERROR_DEVICE,
                    "its driver was started before this process forked, and does not survive that: "
                    "spawn new processes rather than fork, or use the cpu");
}

bool vxm_load_driver(const char *library, const char *const *names, void *functions)
{
    void *handle = dlopen(library, RTLD_NOW | RTLD_LOCAL);
    for (size_t i = 0; handle && names[i]; i++) {
        void *function = dlsym(handle, names[i]);
        if (!function) {
            dlclose(handle);
            return false;
        }
        memcpy((char *)functions + i * sizeof function, &function, sizeof function);
    }
    return handle != NULL;
}

vxm_device_entry *vxm_device_list_add(vxm_device_list *list, const vxm_backend *backend, int index)
{
    if (list->count == VXM_MAX_DEVICES)
        return NULL;
    vxm_device_entry *entry = &list->entries[list->count++];
    *entry = (vxm_device_entry){.backend = backend, .index = index, .available = index >= 0};
    if (index < 0 || backend == &vxm_cpu_backend)
        snprintf(entry->id, sizeof entry->id, "%s", backend->name);
    else
        snprintf(entry->id, sizeof entry->id, "%s:%d", backend->name, index);
    return entry;
}

double vxm_gpu_rate(int64_t lanes, bool is_integrated)
{
    /* An integrated GPU has a lower clock, and waits for the machine's memory. */
    const double rate = (double)vxm_max(lanes, 64) * (is_integrated ? 0.3 : 0.6);
    return rate < VXM_GPU_OPERATIONS_PER_NS ? rate : VXM_GPU_OPERATIONS_PER_NS;
}

/* Starting a driver is slow, so each is asked only when needed, and once. */
static void survey(vxm_device_list *found, const vxm_backend *backend)
{
    for (int i = 0; i < found->count; i++)
        if (found->entries[i].backend == backend)
            return;
    vxm_error why;
    if (backend->list(found, &why) == VXM_OK)
        return;
    vxm_device_entry *entry = vxm_device_list_add(found, backend, -1);
    if (entry)
        snprintf(entry->note, sizeof entry->note, "%.*s", (int)sizeof entry->note - 1, why.message);
}

/* Reads one name from the list, and moves `names` past it: to NULL after the last. */
static vxm_status next_name(const char **names, choice *chosen, int *index, vxm_error *error)
{
    const char *start = *names + strspn(*names, " "), *comma = strchr(start, ',');
    size_t length = comma ? (size_t)(comma - start) : strlen(start);
    while (length && start[length - 1] == ' ')
        length--;
    *names = comma ? comma + 1 : NULL;
    char word[64];
    snprintf(word, sizeof word, "%.*s", (int)vxm_min((int64_t)length, 63), start);
    char *digits = strchr(word, ':');
    if (digits)
        *digits++ = '\0';
    const int position = vxm_find_name(word, choice_names);
    if (position < 0)
        return VXM_FAIL_UNKNOWN(error, "device", word, choice_names);
    *chosen = (choice)position;
    *index = -1;
    if (!digits)
        return VXM_OK;
    const size_t digit_count = strspn(digits, "0123456789");
    if ((*chosen != CUDA && *chosen != OPENCL) || !digit_count || digit_count > 9 ||
        digits[digit_count])
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "device '%s:%s': write cpu, cuda, opencl, cuda:N or opencl:N", word,
                        digits);
    *index = (int)strtol(digits, NULL, 10);
    return VXM_OK;
}

vxm_status vxm_check_device_names(const char *names, vxm_error *error)
{
    while (names) {
        choice chosen;
        int index;
        VXM_TRY(next_name(&names, &chosen, &index, error));
    }
    return VXM_OK;
}

static vxm_status take(vxm_device_list *selected, const vxm_device_entry *entry, vxm_error *error)
{
    if (selected->count == VXM_MAX_DEVICES)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT, "more than %d devices are named",
                        VXM_MAX_DEVICES);
    selected->entries[selected->count++] = *entry;
    return VXM_OK;
}

static bool has_usable_gpu(const vxm_device_list *found, const vxm_backend *backend)
{
    for (int i = 0; i < found->count; i++) {
        const vxm_device_entry *entry = &found->entries[i];
        if (entry->backend == backend && entry->available && entry->is_gpu)
            return true;
    }
    return false;
}

static vxm_status take_named(vxm_device_list *found, const vxm_backend *backend, int index,
                             vxm_device_list *selected, vxm_error *error)
{
    survey(found, backend);
    /* A bare back end means its GPUs, and its other devices only where it has none. */
    const bool only_gpus = index < 0 && has_usable_gpu(found, backend);
    const int before = selected->count;
    const char *why = "no such device: 'voxmill devices' lists those present";
    for (int i = 0; i < found->count; i++) {
        const vxm_device_entry *entry = &found->entries[i];
        if (entry->backend != backend || (index >= 0 && entry->index >= 0 && entry->index != index))
            continue;
        if (!entry->available)
            why = entry->note;
        else if (entry->is_gpu || !only_gpus)
            VXM_TRY(take(selected, entry, error));
    }
    if (selected->count > before)
        return VXM_OK;
    if (index < 0)
        return VXM_FAIL(error, VXM_ERROR_DEVICE, "device %s: %s", backend->name, why);
    return VXM_FAIL(error, VXM_ERROR_DEVICE, "device %s:%d: %s", backend->name, index, why);
}

static bool suits_auto(const vxm_device_entry *entry, bool cuda_works)
{
    const bool twin = cuda_works && entry->is_nvidia && entry->backend != &vxm_cuda_backend;
    return entry->available && entry->is_gpu && !entry->gives_other_bits && !twin;
}

/* Nobody counts on an integrated GPU, so only a card is worth a warning. */
static void warn_of_unused_card(const vxm_device_list *found, vxm_device_list *selected)
{
    for (const vxm_device_entry *entry = found->entries; entry < found->entries + found->count;
         entry++) {
        if (!suits_auto(entry, false) &&
            (entry->is_nvidia || (entry->is_gpu && !entry->is_integrated))) {
            snprintf(selected->warning, sizeof selected->warning, "device %s is not used: %s",
                     entry->id, entry->note);
            return;
        }
    }
}

vxm_status vxm_take_best_gpus(const vxm_device_list *found, vxm_device_list *selected,
                              vxm_error *error)
{
    const bool cuda_works = has_usable_gpu(found, &vxm_cuda_backend);
    /* Beside a card, an integrated GPU would only hold up the last tile and take the host's memory.
     */
    const int before = selected->count;
    for (int integrated = 0; integrated < 2 && selected->count == before; integrated++) {
        for (int i = 0; i < found->count; i++) {
            vxm_device_entry entry = found->entries[i];
            entry.is_optional = true;
            if (suits_auto(&entry, cuda_works) && entry.is_integrated == integrated)
                VXM_TRY(take(selected, &entry, error));
        }
        if (selected->count == before && !integrated)
            warn_of_unused_card(found, selected);
    }
    return VXM_OK;
}

static vxm_status take_gpus(vxm_device_list *found, vxm_device_list *selected, vxm_error *error)
{
    survey(found, &vxm_cuda_backend);
    /* Merely loading an OpenCL CPU driver takes tens of megabytes. */
    if (vxm_machine_may_have_gpu(has_usable_gpu(found, &vxm_cuda_backend)))
        survey(found, &vxm_opencl_backend);
    return vxm_take_best_gpus(found, selected, error);
}

static vxm_status select_from(vxm_device_list *found, const char *names, vxm_device_list *selected,
                              vxm_error *error)
{
    while (names) {
        choice chosen;
        int index;
        VXM_TRY(next_name(&names, &chosen, &index, error));
        if (chosen < AUTO) {
            VXM_TRY(take_named(found, backends[chosen], index, selected, error));
            continue;
        }
        const int before = selected->count;
        VXM_TRY(take_gpus(found, selected, error));
        if (chosen == ALL || selected->count == before)
            VXM_TRY(take_named(found, &vxm_cpu_backend, -1, selected, error));
    }
    return VXM_OK;
}

vxm_status vxm_select_devices(const char *names, vxm_device_list *selected, vxm_error *error)
{
    vxm_device_list *found = calloc(1, sizeof *found);
    if (!found)
        return VXM_FAIL_MEMORY(error);
    selected->count = 0;
    selected->warning[0] = '\0';
    const vxm_status status = select_from(found, names, selected, error);
    free(found);
    return status;
}

vxm_status vxm_device_list_create(vxm_device_list **list, vxm_error *error)
{
    if (!list)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT, "vxm_device_list_create: list is NULL");
    *list = calloc(1, sizeof **list);
    if (!*list)
        return VXM_FAIL_MEMORY(error);
    for (size_t i = 0; i < VXM_COUNT_OF(backends); i++)
        survey(*list, backends[i]);
    return VXM_OK;
}

size_t vxm_device_list_count(const vxm_device_list *list)
{
    return list ? (size_t)list->count : 0;
}

vxm_status vxm_device_list_get(const vxm_device_list *list, size_t index, vxm_device_info *info,
                               vxm_error *error)
{
    if (index >= vxm_device_list_count(list))
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT, "there is no device number %zu", index);
    const vxm_device_entry *entry = &list->entries[index];
    const vxm_device_info ours = {.id = entry->id,
                                  .backend = entry->backend->name,
                                  .name = entry->name,
                                  .note = entry->note,
                                  .memory = (uint64_t)entry->memory,
                                  .available = entry->available,
                                  .is_gpu = entry->is_gpu};
    return vxm_export_struct(info, &ours, sizeof ours, error);
}

void vxm_device_list_free(vxm_device_list *list)
{
    free(list);
}
