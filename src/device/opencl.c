/* One opened OpenCL device. */
#include <stdio.h>
#include <stdlib.h>

#include "base/sizes.h"
#include "device/kernel_cache.h"
#include "device/opencl_driver.h"

enum { MAX_TIMED = 64 };

typedef struct opencl_device {
    vxm_device base;
    cl_device_id id;
    cl_context context;
    cl_command_queue queues[VXM_QUEUE_COUNT];
    vxm_kernel_cache kernels;
    int64_t unallocated; /* OpenCL cannot say what is free */
    bool is_pocl;
    cl_event timed[MAX_TIMED]; /* the kernels that are not yet in `seconds` */
    int timed_count;
    double seconds;
} opencl_device;

/* PoCL 3 miscounts its references to a kernel that two queues run at once, and aborts. One kernel
 * fills the CPU anyway, so its launches take turns throughout the process. */
static pthread_mutex_t pocl_turn = PTHREAD_MUTEX_INITIALIZER;

static opencl_device *self_of(vxm_device *device)
{
    return (opencl_device *)device;
}

static vxm_status check(const vxm_device *device, cl_int code, const char *doing, vxm_error *error)
{
    if (code == CL_SUCCESS)
        return VXM_OK;
    const bool full = code == CL_MEM_OBJECT_ALLOCATION_FAILURE || code == CL_OUT_OF_HOST_MEMORY ||
                      code == CL_INVALID_BUFFER_SIZE;
    return VXM_FAIL(error, full ? VXM_ERROR_MEMORY : VXM_ERROR_DEVICE,
                    "device %s: %s failed: %sOpenCL error %d", device->id, doing,
                    full ? "out of memory, " : "", code);
}

static vxm_status allocate(vxm_device *device, int64_t bytes, void **memory, vxm_error *error)
{
    opencl_device *self = self_of(device);
    cl_int code;
    cl_mem buffer =
        vxm_cl.clCreateBuffer(self->context, CL_MEM_READ_WRITE, (size_t)bytes, NULL, &code);
    if (code == CL_SUCCESS) {
        /* Drivers allocate on first use: fail now, while smaller tiles can still be planned. */
        const char byte = 0;
        code = vxm_cl.clEnqueueWriteBuffer(self->queues[VXM_COMPUTE], buffer, CL_TRUE, 0, 1, &byte,
                                           0, NULL, NULL);
        if (code != CL_SUCCESS)
            vxm_cl.clReleaseMemObject(buffer);
    }
    if (code == CL_OUT_OF_RESOURCES)
        code = CL_MEM_OBJECT_ALLOCATION_FAILURE;
    VXM_TRY(check(device, code, "allocating memory", error));
    self->unallocated -= bytes;
    *memory = buffer;
    return VXM_OK;
}

static void release(vxm_device *device, void *memory, int64_t bytes)
{
    vxm_cl.clReleaseMemObject(memory);
    self_of(device)->unallocated += bytes;
}

/* A mapped host-side buffer is how OpenCL drivers hand out pinned memory. */
static vxm_status allocate_staging(vxm_device *device, int64_t bytes, vxm_staging *staging,
                                   vxm_error *error)
{
    opencl_device *self = self_of(device);
    cl_int code;
    cl_mem buffer = vxm_cl.clCreateBuffer(self->context, CL_MEM_READ_WRITE | CL_MEM_ALLOC_HOST_PTR,
                                          (size_t)bytes, NULL, &code);
    if (code == CL_SUCCESS) {
        staging->host = vxm_cl.clEnqueueMapBuffer(self->queues[VXM_COMPUTE], buffer, CL_TRUE,
                                                  CL_MAP_READ | CL_MAP_WRITE, 0, (size_t)bytes, 0,
                                                  NULL, NULL, &code);
        if (code != CL_SUCCESS)
            vxm_cl.clReleaseMemObject(buffer);
    }
    staging->handle = buffer;
    return check(device, code, "pinning host memory", error);
}

static void release_staging(vxm_device *device, vxm_staging *staging)
{
    cl_command_queue queue = self_of(device)->queues[VXM_COMPUTE];
    vxm_cl.clEnqueueUnmapMemObject(queue, staging->handle, staging->host, 0, NULL, NULL);
    vxm_cl.clFinish(queue);
    vxm_cl.clReleaseMemObject(staging->handle);
}

static vxm_status upload(vxm_device *device, void *memory, int64_t offset, const void *host,
                         int64_t bytes, vxm_error *error)
{
    return check(device,
                 vxm_cl.clEnqueueWriteBuffer(self_of(device)->queues[VXM_UPLOAD], memory, CL_FALSE,
                                             (size_t)offset, (size_t)bytes, host, 0, NULL, NULL),
                 "uploading", error);
}

static vxm_status download(vxm_device *device, void *host, void *memory, int64_t offset,
                           int64_t bytes, vxm_error *error)
{
    return check(device,
                 vxm_cl.clEnqueueReadBuffer(self_of(device)->queues[VXM_DOWNLOAD], memory, CL_FALSE,
                                            (size_t)offset, (size_t)bytes, host, 0, NULL, NULL),
                 "downloading", error);
}

static vxm_status load_module(vxm_device *device, const vxm_gpu_module *module, void **handle,
                              vxm_error *error)
{
    cl_program program = NULL;
    const vxm_status status =
        vxm_opencl_build(self_of(device)->context, self_of(device)->id, module, &program, error);
    if (status != VXM_OK)
        vxm_prefix_message(error, device->id);
    *handle = program;
    return status;
}

static vxm_status load_kernel(vxm_device *device, void *module, const char *name, void **handle,
                              vxm_error *error)
{
    cl_int code;
    *handle = vxm_cl.clCreateKernel(module, name, &code);
    return check(device, code, name, error);
}

static void release_loaded(void *handle, bool is_module)
{
    if (is_module)
        vxm_cl.clReleaseProgram(handle);
    else
        vxm_cl.clReleaseKernel(handle);
}

static void count_timed(opencl_device *self)
{
    for (cl_event *event = self->timed; event < self->timed + self->timed_count; event++) {
        cl_ulong start, end;
        if (!vxm_cl.clWaitForEvents(1, event) &&
            !vxm_cl.clGetEventProfilingInfo(*event, CL_PROFILING_COMMAND_START, sizeof start,
                                            &start, NULL) &&
            !vxm_cl.clGetEventProfilingInfo(*event, CL_PROFILING_COMMAND_END, sizeof end, &end,
                                            NULL))
            self->seconds += 1e-9 * (double)(end - start);
        vxm_cl.clReleaseEvent(*event);
    }
    self->timed_count = 0;
}

/* Drivers take longer to start and await a short kernel than the kernel takes. */
static double kernel_seconds(vxm_device *device)
{
    opencl_device *self = self_of(device);
    count_timed(self);
    const double seconds = self->seconds;
    self->seconds = 0;
    return seconds;
}

static vxm_status launch_kernel(vxm_device *device, vxm_queue queue, const vxm_launch *launch,
                                vxm_error *error)
{
    opencl_device *self = self_of(device);
    void *kernel;
    VXM_TRY(vxm_kernel_cache_get(&self->kernels, device, queue, launch, &kernel, error));
    cl_int code = vxm_cl.clSetKernelArg(kernel, VXM_LAUNCH_BUFFERS, launch->argument_bytes,
                                        launch->arguments);
    for (cl_uint i = 0; i < VXM_LAUNCH_BUFFERS && code == CL_SUCCESS; i++)
        code = vxm_cl.clSetKernelArg(kernel, i, sizeof launch->buffers[i], &launch->buffers[i]);
    const size_t group = (size_t)launch->threads, grid = (size_t)launch->blocks * group;
    VXM_TRY(check(device, code, launch->kernel, error));
    if (queue == VXM_COMPUTE && self->timed_count == MAX_TIMED)
        count_timed(self);
    cl_event *event = queue == VXM_COMPUTE ? &self->timed[self->timed_count] : NULL;
    if (self->is_pocl)
        pthread_mutex_lock(&pocl_turn);
    code = vxm_cl.clEnqueueNDRangeKernel(self->queues[queue], kernel, 1, NULL, &grid, &group, 0,
                                         NULL, event);
    if (event && code == CL_SUCCESS)
        self->timed_count++;
    if (self->is_pocl) {
        if (code == CL_SUCCESS)
            code = vxm_cl.clFinish(self->queues[queue]);
        pthread_mutex_unlock(&pocl_turn);
    }
    return check(device, code, launch->kernel, error);
}

static void release_fence(vxm_device *device, void *fence)
{
    vxm_cl.clReleaseEvent(fence);
}

static vxm_status mark(vxm_device *device, vxm_queue queue, void **fence, vxm_error *error)
{
    if (*fence)
        release_fence(device, *fence);
    cl_command_queue commands = self_of(device)->queues[queue];
    cl_event event = NULL;
    cl_int code = vxm_cl.clEnqueueMarkerWithWaitList(commands, 0, NULL, &event);
    *fence = event;
    if (code == CL_SUCCESS)
        code = vxm_cl.clFlush(commands);
    return check(device, code, "recording an event", error);
}

static vxm_status wait_for(vxm_device *device, void *fence, vxm_error *error)
{
    cl_event event = fence;
    return check(device, vxm_cl.clWaitForEvents(1, &event), "queued work", error);
}

static vxm_status finish(vxm_device *device, vxm_queue queue, vxm_error *error)
{
    return check(device, vxm_cl.clFinish(self_of(device)->queues[queue]), "queued work", error);
}

static int64_t free_bytes(vxm_device *device)
{
    return self_of(device)->unallocated;
}

static void close_device(vxm_device *device)
{
    opencl_device *self = self_of(device);
    count_timed(self);
    vxm_kernel_cache_clear(&self->kernels);
    for (int queue = 0; queue < VXM_QUEUE_COUNT; queue++)
        if (self->queues[queue])
            vxm_cl.clReleaseCommandQueue(self->queues[queue]);
    if (self->context)
        vxm_cl.clReleaseContext(self->context);
    free(self);
}

static const vxm_device_ops ops = {.allocate = allocate,
                                   .release = release,
                                   .allocate_staging = allocate_staging,
                                   .release_staging = release_staging,
                                   .upload = upload,
                                   .download = download,
                                   .launch = launch_kernel,
                                   .mark = mark,
                                   .wait = wait_for,
                                   .release_fence = release_fence,
                                   .finish = finish,
                                   .kernel_seconds = kernel_seconds,
                                   .free_bytes = free_bytes,
                                   .close = close_device};

vxm_status vxm_opencl_open(const vxm_device_entry *entry, cl_device_id id, vxm_device **device,
                           vxm_error *error)
{
    static const vxm_kernel_loader loader = {load_module, load_kernel, release_loaded};
    opencl_device *self = calloc(1, sizeof *self);
    if (!self)
        return VXM_FAIL_MEMORY(error);
    self->base = (vxm_device){
        .ops = &ops,
        .spends_host_memory = vxm_opencl_number(id, CL_DEVICE_HOST_UNIFIED_MEMORY),
        .cuda_ordinal = -1,
        .multiprocessors = (int)vxm_opencl_number(id, CL_DEVICE_MAX_COMPUTE_UNITS),
        .largest_allocation = (int64_t)vxm_opencl_number(id, CL_DEVICE_MAX_MEM_ALLOC_SIZE),
        .operations_per_ns =
            entry->is_gpu ? entry->operations_per_ns : VXM_THREAD_OPERATIONS_PER_NS,
        .float64_slowdown = entry->is_gpu ? VXM_USUAL_FLOAT64_SLOWDOWN : 0};
    snprintf(self->base.id, sizeof self->base.id, "%s", entry->id);
    self->id = id;
    self->is_pocl = vxm_opencl_is_pocl(id);
    self->unallocated = entry->memory;
    vxm_kernel_cache_init(&self->kernels, &loader);
    cl_int code;
    self->context = vxm_cl.clCreateContext(NULL, 1, &id, NULL, NULL, &code);
    for (int queue = 0; queue < VXM_QUEUE_COUNT && code == CL_SUCCESS; queue++)
        self->queues[queue] = vxm_cl.clCreateCommandQueue(
            self->context, id, queue == VXM_COMPUTE ? CL_QUEUE_PROFILING_ENABLE : 0, &code);
    const vxm_status status = check(&self->base, code, "starting", error);
    if (status == VXM_OK)
        *device = &self->base;
    else
        close_device(&self->base);
    return status;
}
