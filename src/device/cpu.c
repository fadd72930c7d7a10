/* The CPU as a device. Its work is done by the time a call returns, so its queues are empty. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "base/memory.h"
#include "device/catalog.h"
#include "device/machine.h"

static vxm_status allocate(vxm_device *device, int64_t bytes, void **memory, vxm_error *error)
{
    if (!(*memory = vxm_allocate_buffer(bytes)))
        return VXM_FAIL(error, VXM_ERROR_MEMORY, "cannot allocate %s of host memory",
                        vxm_size_string(bytes).text);
    return VXM_OK;
}

static void release(vxm_device *device, void *memory, int64_t bytes)
{
    /* malloc may keep a freed block resident, which would count against the next run's cap. */
    if (bytes >= VXM_HUGE_PAGE)
        madvise(memory, (size_t)(bytes / VXM_HUGE_PAGE * VXM_HUGE_PAGE), MADV_DONTNEED);
    free(memory);
}

static vxm_status mark(vxm_device *device, vxm_queue queue, void **fence, vxm_error *error)
{
    return VXM_OK;
}

static vxm_status finish(vxm_device *device, vxm_queue queue, vxm_error *error)
{
    return VXM_OK;
}

static int64_t free_bytes(vxm_device *device)
{
    return INT64_MAX;
}

static void close_device(vxm_device *device)
{
    free(device);
}

static const vxm_device_ops ops = {.allocate = allocate,
                                   .release = release,
                                   .mark = mark,
                                   .finish = finish,
                                   .free_bytes = free_bytes,
                                   .close = close_device};

static vxm_status list_devices(vxm_device_list *list, vxm_error *error)
{
    vxm_isa isa;
    VXM_TRY(vxm_machine_isa("", &isa, error));
    vxm_device_entry *entry = vxm_device_list_add(list, &vxm_cpu_backend, 0);
    if (entry) {
        vxm_machine_cpu_name(entry->name, sizeof entry->name);
        snprintf(entry->note, sizeof entry->note, "%d threads, %s", vxm_machine_threads(),
                 vxm_isa_name(isa));
        entry->memory = vxm_machine_free_bytes();
    }
    return VXM_OK;
}

static vxm_status open_device(const vxm_device_entry *entry, vxm_device **device, vxm_error *error)
{
    *device = malloc(sizeof **device);
    if (!*device)
        return VXM_FAIL_MEMORY(error);
    **device = (vxm_device){.ops = &ops,
                            .runs_on_host = true,
                            .in_host_memory = true,
                            .spends_host_memory = true,
                            .cuda_ordinal = -1,
                            .largest_allocation = INT64_MAX,
                            .operations_per_ns = VXM_THREAD_OPERATIONS_PER_NS};
    return VXM_OK;
}

const vxm_backend vxm_cpu_backend = {"cpu", list_devices, open_device};
