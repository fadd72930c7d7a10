/* One opened OpenCL device. */
#include <stdio.h>
#include <stdlib.h>

#include "device/gpu.h"
#include "device/opencl_driver.h"

enum { MAX_TIMED = 64 };

typedef struct opencl_device {
    vxm_gpu gpu;
    cl_device_id id;
    cl_context context;
    int64_t unallocated; /* OpenCL cannot say what is free */
    bool is_pocl;
    cl_event timed[MAX_TIMED]; /* the kernels that are not yet in `seconds` */
    int timed_count;
    double seconds;
} opencl_device;

/* PoCL 3 miscounts its references to a kernel that two queues run at once, and aborts. One kernel
 * fills the CPU anyway, so its launches take turns throughout the process. */
static pthread_mutex_t pocl_turn = PTHREAD_MUTEX_INITIALIZER;

static opencl_device *self_of(void *device)
{
    return device;
}

static bool is_out_of_memory(int code)
{
    return code == CL_MEM_OBJECT_ALLOCATION_FAILURE || code == CL_OUT_OF_HOST_MEMORY ||
           code == CL_INVALID_BUFFER_SIZE;
}

static vxm_string describe(int code)
{
    vxm_string text;
    snprintf(text.text, sizeof text.text, "%sOpenCL error %d",
             is_out_of_memory(code) ? "out of memory, " : "", code);
    return text;
}

/* The context is joined along with the first queue. */
static int create_queue(vxm_gpu *gpu, vxm_queue which, void **queue)
{
    opencl_device *self = self_of(gpu);
    cl_int code = CL_SUCCESS;
    if (!self->context)
        code = vxm_opencl_join(self->id, &self->context);
    if (code == CL_SUCCESS)
        *queue = vxm_cl.clCreateCommandQueue(
            self->context, self->id, which == VXM_COMPUTE ? CL_QUEUE_PROFILING_ENABLE : 0, &code);
    return code;
}

static void release_queue(void *queue)
{
    vxm_cl.clReleaseCommandQueue(queue);
}

static int finish(void *queue)
{
    return vxm_cl.clFinish(queue);
}

static int allocate(vxm_gpu *gpu, size_t bytes, void **memory)
{
    opencl_device *self = self_of(gpu);
    cl_int code;
    cl_mem buffer = vxm_cl.clCreateBuffer(self->context, CL_MEM_READ_WRITE, bytes, NULL, &code);
    if (code == CL_SUCCESS) {
        /* Drivers allocate on first use: fail now, while smaller tiles can still be planned. */
        const char byte = 0;
        code = vxm_cl.clEnqueueWriteBuffer(gpu->queues[VXM_COMPUTE], buffer, CL_TRUE, 0, 1, &byte,
                                           0, NULL, NULL);
        if (code != CL_SUCCESS)
            vxm_cl.clReleaseMemObject(buffer);
    }
    if (code != CL_SUCCESS)
        return code == CL_OUT_OF_RESOURCES ? CL_MEM_OBJECT_ALLOCATION_FAILURE : code;
    self->unallocated -= (int64_t)bytes;
    *memory = buffer;
    return CL_SUCCESS;
}

static void release(vxm_gpu *gpu, void *memory, int64_t bytes)
{
    vxm_cl.clReleaseMemObject(memory);
    self_of(gpu)->unallocated += bytes;
}

/* A mapped host-side buffer is how OpenCL drivers hand out pinned memory. */
static int allocate_staging(vxm_gpu *gpu, size_t bytes, vxm_staging *staging)
{
    cl_int code;
    cl_mem buffer = vxm_cl.clCreateBuffer(
        self_of(gpu)->context, CL_MEM_READ_WRITE | CL_MEM_ALLOC_HOST_PTR, bytes, NULL, &code);
    if (code == CL_SUCCESS) {
        staging->host =
            vxm_cl.clEnqueueMapBuffer(gpu->queues[VXM_COMPUTE], buffer, CL_TRUE,
                                      CL_MAP_READ | CL_MAP_WRITE, 0, bytes, 0, NULL, NULL, &code);
        if (code != CL_SUCCESS)
            vxm_cl.clReleaseMemObject(buffer);
    }
    staging->handle = buffer;
    return code;
}

static void release_staging(vxm_gpu *gpu, vxm_staging *staging)
{
    cl_command_queue queue = gpu->queues[VXM_COMPUTE];
    vxm_cl.clEnqueueUnmapMemObject(queue, staging->handle, staging->host, 0, NULL, NULL);
    vxm_cl.clFinish(queue);
    vxm_cl.clReleaseMemObject(staging->handle);
}

static int64_t free_bytes(vxm_gpu *gpu)
{
    return self_of(gpu)->unallocated;
}

static int upload(void *queue, void *memory, size_t offset, const void *host, size_t bytes)
{
    return vxm_cl.clEnqueueWriteBuffer(queue, memory, CL_FALSE, offset, bytes, host, 0, NULL, NULL);
}

static int download(void *queue, void *host, void *memory, size_t offset, size_t bytes)
{
    return vxm_cl.clEnqueueReadBuffer(queue, memory, CL_FALSE, offset, bytes, host, 0, NULL, NULL);
}

static void release_fence(void *fence)
{
    vxm_cl.clReleaseEvent(fence);
}

static int mark(void *queue, void **fence)
{
    if (*fence)
        release_fence(*fence);
    cl_event event = NULL;
    const cl_int code = vxm_cl.clEnqueueMarkerWithWaitList(queue, 0, NULL, &event);
    *fence = event;
    return code == CL_SUCCESS ? vxm_cl.clFlush(queue) : code;
}

static int wait_for(void *fence)
{
    cl_event event = fence;
    return vxm_cl.clWaitForEvents(1, &event);
}

static vxm_status load_module(vxm_device *device, const vxm_gpu_module *module, void **handle,
                              vxm_error *error)
{
    cl_program program = NULL;
    const vxm_status status = vxm_opencl_program(self_of(device)->id, module, &program, error);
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
    return vxm_gpu_check(device, code, name, error);
}

static void release_loaded(void *handle, bool is_module)
{
    if (!is_module)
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

static int launch_kernel(vxm_gpu *gpu, vxm_queue which, void *kernel, const vxm_launch *launch)
{
    opencl_device *self = self_of(gpu);
    cl_int code = vxm_cl.clSetKernelArg(kernel, VXM_LAUNCH_BUFFERS, launch->argument_bytes,
                                        launch->arguments);
    for (cl_uint i = 0; i < VXM_LAUNCH_BUFFERS && code == CL_SUCCESS; i++)
        code = vxm_cl.clSetKernelArg(kernel, i, sizeof launch->buffers[i], &launch->buffers[i]);
    if (code != CL_SUCCESS)
        return code;
    const size_t group = (size_t)launch->threads, grid = (size_t)launch->blocks * group;
    if (which == VXM_COMPUTE && self->timed_count == MAX_TIMED)
        count_timed(self);
    cl_event *event = which == VXM_COMPUTE ? &self->timed[self->timed_count] : NULL;
    if (self->is_pocl)
        pthread_mutex_lock(&pocl_turn);
    code = vxm_cl.clEnqueueNDRangeKernel(gpu->queues[which], kernel, 1, NULL, &grid, &group, 0,
                                         NULL, event);
    if (event && code == CL_SUCCESS)
        self->timed_count++;
    if (self->is_pocl) {
        if (code == CL_SUCCESS)
            code = vxm_cl.clFinish(gpu->queues[which]);
        pthread_mutex_unlock(&pocl_turn);
    }
    return code;
}

static void close_device(vxm_gpu *gpu)
{
    if (self_of(gpu)->context)
        vxm_opencl_leave(self_of(gpu)->id);
    free(gpu);
}

static const vxm_gpu_calls calls = {.describe = describe,
                                    .is_out_of_memory = is_out_of_memory,
                                    .create_queue = create_queue,
                                    .release_queue = release_queue,
                                    .finish = finish,
                                    .allocate = allocate,
                                    .release = release,
                                    .allocate_staging = allocate_staging,
                                    .release_staging = release_staging,
                                    .free_bytes = free_bytes,
                                    .upload = upload,
                                    .download = download,
                                    .mark = mark,
                                    .wait = wait_for,
                                    .release_fence = release_fence,
                                    .loader = {load_module, load_kernel, release_loaded},
                                    .launch = launch_kernel,
                                    .kernel_seconds = kernel_seconds,
                                    .close = close_device};

vxm_status vxm_opencl_open(const vxm_device_entry *entry, cl_device_id id, vxm_device **device,
                           vxm_error *error)
{
    opencl_device *self = calloc(1, sizeof *self);
    if (!self)
        return VXM_FAIL_MEMORY(error);
    self->gpu.base = (vxm_device){
        .cuda_ordinal = -1,
        .multiprocessors = (int)vxm_opencl_number(id, CL_DEVICE_MAX_COMPUTE_UNITS),
        .lacks_float64 = vxm_opencl_lacks_float64(id),
        .largest_allocation = (int64_t)vxm_opencl_number(id, CL_DEVICE_MAX_MEM_ALLOC_SIZE),
        .operations_per_ns =
            entry->is_gpu ? entry->operations_per_ns : VXM_THREAD_OPERATIONS_PER_NS,
        .float64_slowdown = entry->is_gpu ? VXM_USUAL_FLOAT64_SLOWDOWN : 0};
    self->id = id;
    self->is_pocl = vxm_opencl_is_pocl(id);
    self->unallocated = entry->memory;
    return vxm_gpu_open(&self->gpu, &calls, entry, device, error);
}
