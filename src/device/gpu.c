#include "device/gpu.h"

#include <stdio.h>

static vxm_gpu *gpu_of(vxm_device *device)
{
    return (vxm_gpu *)device;
}

vxm_status vxm_gpu_check(const vxm_device *device, int code, const char *doing, vxm_error *error)
{
    const vxm_gpu_calls *calls = ((const vxm_gpu *)device)->calls;
    if (!code)
        return VXM_OK;
    return VXM_FAIL(error, calls->is_out_of_memory(code) ? VXM_ERROR_MEMORY : VXM_ERROR_DEVICE,
                    "device %s: %s failed: %s", device->id, doing, calls->describe(code).text);
}

static vxm_gpu *enter(vxm_device *device)
{
    vxm_gpu *gpu = gpu_of(device);
    if (gpu->calls->enter)
        gpu->calls->enter(gpu);
    return gpu;
}

static vxm_gpu *enter_with_work(vxm_device *device, vxm_queue queue)
{
    gpu_of(device)->busy[queue] = true;
    return enter(device);
}

static void leave(const vxm_gpu *gpu)
{
    if (gpu->calls->leave)
        gpu->calls->leave();
}

static vxm_status leave_with(const vxm_gpu *gpu, int code, const char *doing, vxm_error *error)
{
    leave(gpu);
    return vxm_gpu_check(&gpu->base, code, doing, error);
}

static vxm_status allocate(vxm_device *device, int64_t bytes, void **memory, vxm_error *error)
{
    vxm_gpu *gpu = enter(device);
    return leave_with(gpu, gpu->calls->allocate(gpu, (size_t)bytes, memory), "allocating memory",
                      error);
}

static void release(vxm_device *device, void *memory, int64_t bytes)
{
    vxm_gpu *gpu = enter(device);
    gpu->calls->release(gpu, memory, bytes);
    leave(gpu);
}

static vxm_status allocate_staging(vxm_device *device, int64_t bytes, vxm_staging *staging,
                                   vxm_error *error)
{
    vxm_gpu *gpu = enter(device);
    return leave_with(gpu, gpu->calls->allocate_staging(gpu, (size_t)bytes, staging),
                      "pinning host memory", error);
}

static void release_staging(vxm_device *device, vxm_staging *staging)
{
    vxm_gpu *gpu = enter(device);
    gpu->calls->release_staging(gpu, staging);
    leave(gpu);
}

static vxm_status upload(vxm_device *device, void *memory, int64_t offset, const void *host,
                         int64_t bytes, vxm_error *error)
{
    const vxm_gpu *gpu = enter_with_work(device, VXM_UPLOAD);
    const int code =
        gpu->calls->upload(gpu->queues[VXM_UPLOAD], memory, (size_t)offset, host, (size_t)bytes);
    return leave_with(gpu, code, "uploading", error);
}

static vxm_status download(vxm_device *device, void *host, void *memory, int64_t offset,
                           int64_t bytes, vxm_error *error)
{
    const vxm_gpu *gpu = enter_with_work(device, VXM_DOWNLOAD);
    const int code = gpu->calls->download(gpu->queues[VXM_DOWNLOAD], host, memory, (size_t)offset,
                                          (size_t)bytes);
    return leave_with(gpu, code, "downloading", error);
}

static vxm_status launch_kernel(vxm_device *device, vxm_queue queue, const vxm_launch *launch,
                                vxm_error *error)
{
    vxm_gpu *gpu = enter_with_work(device, queue);
    void *kernel;
    const vxm_status status =
        vxm_kernel_cache_get(&gpu->kernels, device, queue, launch, &kernel, error);
    const int code = status == VXM_OK ? gpu->calls->launch(gpu, queue, kernel, launch) : 0;
    VXM_TRY(leave_with(gpu, code, launch->kernel, error));
    return status;
}

static vxm_status mark(vxm_device *device, vxm_queue queue, void **fence, vxm_error *error)
{
    if (!gpu_of(device)->busy[queue])
        return VXM_OK;
    const vxm_gpu *gpu = enter(device);
    return leave_with(gpu, gpu->calls->mark(gpu->queues[queue], fence), "recording an event",
                      error);
}

static vxm_status wait_for(vxm_device *device, void *fence, vxm_error *error)
{
    const vxm_gpu *gpu = enter(device);
    return leave_with(gpu, gpu->calls->wait(fence), "queued work", error);
}

static void release_fence(vxm_device *device, void *fence)
{
    const vxm_gpu *gpu = enter(device);
    gpu->calls->release_fence(fence);
    leave(gpu);
}

static vxm_status finish(vxm_device *device, vxm_queue queue, vxm_error *error)
{
    if (!gpu_of(device)->busy[queue])
        return VXM_OK;
    vxm_gpu *gpu = enter(device);
    const int code = gpu->calls->finish(gpu->queues[queue]);
    gpu->busy[queue] = code != 0;
    return leave_with(gpu, code, "queued work", error);
}

static vxm_status peek(vxm_device *device, void *host, void *memory, int64_t offset, int64_t bytes,
                       vxm_error *error)
{
    const vxm_gpu *gpu = enter_with_work(device, VXM_COMPUTE);
    const int code =
        gpu->calls->download(gpu->queues[VXM_COMPUTE], host, memory, (size_t)offset, (size_t)bytes);
    VXM_TRY(leave_with(gpu, code, "downloading", error));
    return finish(device, VXM_COMPUTE, error);
}

static int64_t free_bytes(vxm_device *device)
{
    vxm_gpu *gpu = enter(device);
    const int64_t bytes = gpu->calls->free_bytes(gpu);
    leave(gpu);
    return bytes;
}

static void close_device(vxm_device *device)
{
    vxm_gpu *gpu = enter(device);
    /* This also releases the events of kernels that have not been timed yet. */
    if (gpu->calls->kernel_seconds)
        (void)gpu->calls->kernel_seconds(device);
    vxm_kernel_cache_clear(&gpu->kernels);
    for (int queue = 0; queue < VXM_QUEUE_COUNT; queue++)
        if (gpu->queues[queue])
            gpu->calls->release_queue(gpu->queues[queue]);
    leave(gpu);
    gpu->calls->close(gpu);
}

vxm_status vxm_gpu_open(vxm_gpu *gpu, const vxm_gpu_calls *calls, const vxm_device_entry *entry,
                        vxm_device **device, vxm_error *error)
{
    gpu->calls = calls;
    gpu->ops = (vxm_device_ops){.allocate = allocate,
                                .release = release,
                                .allocate_staging = allocate_staging,
                                .release_staging = release_staging,
                                .upload = upload,
                                .download = download,
                                .peek = peek,
                                .launch = launch_kernel,
                                .mark = mark,
                                .wait = wait_for,
                                .release_fence = release_fence,
                                .finish = finish,
                                .kernel_seconds = calls->kernel_seconds,
                                .free_bytes = free_bytes,
                                .close = close_device};
    gpu->base.ops = &gpu->ops;
    gpu->base.spends_host_memory = entry->is_integrated;
    snprintf(gpu->base.id, sizeof gpu->base.id, "%s", entry->id);
    vxm_kernel_cache_init(&gpu->kernels, &calls->loader);
    enter(&gpu->base);
    int code = 0;
    for (int queue = 0; queue < VXM_QUEUE_COUNT && !code; queue++)
        code = calls->create_queue(gpu, (vxm_queue)queue, &gpu->queues[queue]);
    const vxm_status status = leave_with(gpu, code, "starting", error);
    if (status == VXM_OK)
        *device = &gpu->base;
    else
        close_device(&gpu->base);
    return status;
}
