/* CUDA devices, through the driver API and their primary contexts. */
#include <stdio.h>
#include <stdlib.h>

#include "base/sizes.h"
#include "device/catalog.h"
#include "device/cuda_driver.h"
#include "device/kernel_cache.h"

typedef struct cuda_device {
    vxm_device base;
    int handle;
    void *context;
    void *streams[VXM_QUEUE_COUNT];
    /* Whether a stream has had work since it was last waited for. Even on an idle stream, each
     * event and each wait costs microseconds. */
    bool busy[VXM_QUEUE_COUNT];
    vxm_kernel_cache kernels;
} cuda_device;

static vxm_cuda_driver driver;
static bool driver_loaded;
static pid_t loading_process;

static void load_driver(void)
{
    static const char *const names[] = {VXM_CUDA_FUNCTIONS(VXM_CUDA_NAME) NULL};
    loading_process = getpid();
    driver_loaded = vxm_load_driver("libcuda.so.1", names, &driver);
}

static const char *describe(int code)
{
    const char *words = NULL;
    driver.cuGetErrorString(code, &words);
    return words ? words : "unknown error";
}

/* After a failure, `has_card` says whether there seems to be one all the same. */
static vxm_status start_driver(bool *has_card, vxm_error *error)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_driver);
    *has_card = driver_loaded || access("/dev/nvidiactl", F_OK) == 0;
    if (!driver_loaded)
        return VXM_FAIL(error, VXM_ERROR_DEVICE,
                        "no NVIDIA driver (libcuda.so.1): install it if there is an NVIDIA card");
    VXM_TRY(vxm_check_not_forked(loading_process, error));
    const int code = driver.cuInit(0);
    *has_card = code != CUDA_ERROR_NO_DEVICE && code != CUDA_ERROR_STUB_LIBRARY;
    if (code)
        return VXM_FAIL(error, VXM_ERROR_DEVICE, "the NVIDIA driver says: %s; %s", describe(code),
                        *has_card ? "check nvidia-smi, and reboot if the driver has been updated"
                                  : "check nvidia-smi and CUDA_VISIBLE_DEVICES");
    return VXM_OK;
}

static vxm_status check(const vxm_device *device, int code, const char *doing, vxm_error *error)
{
    if (!code)
        return VXM_OK;
    return VXM_FAIL(error, code == CUDA_ERROR_OUT_OF_MEMORY ? VXM_ERROR_MEMORY : VXM_ERROR_DEVICE,
                    "device %s: %s failed: %s", device->id, doing, describe(code));
}

/* Calls come from any thread, whose own current context must survive them. */
static cuda_device *enter(vxm_device *device)
{
    cuda_device *self = (cuda_device *)device;
    driver.cuCtxPushCurrent_v2(self->context);
    return self;
}

static vxm_status leave(const vxm_device *device, int code, const char *doing, vxm_error *error)
{
    void *popped;
    driver.cuCtxPopCurrent_v2(&popped);
    return check(device, code, doing, error);
}

static void *enter_queue(vxm_device *device, vxm_queue queue)
{
    cuda_device *self = enter(device);
    self->busy[queue] = true;
    return self->streams[queue];
}

static vxm_status allocate(vxm_device *device, int64_t bytes, void **memory, vxm_error *error)
{
    enter(device);
    return leave(device, driver.cuMemAlloc_v2(memory, (size_t)bytes), "allocating memory", error);
}

static void release(vxm_device *device, void *memory, int64_t bytes)
{
    enter(device);
    leave(device, driver.cuMemFree_v2(memory), "freeing memory", NULL);
}

static vxm_status allocate_staging(vxm_device *device, int64_t bytes, vxm_staging *staging,
                                   vxm_error *error)
{
    enter(device);
    const int code = driver.cuMemHostAlloc(&staging->handle, (size_t)bytes, 0);
    staging->host = staging->handle;
    return leave(device, code, "pinning host memory", error);
}

static void release_staging(vxm_device *device, vxm_staging *staging)
{
    enter(device);
    leave(device, driver.cuMemFreeHost(staging->handle), "freeing pinned memory", NULL);
}

static vxm_status upload(vxm_device *device, void *memory, int64_t offset, const void *host,
                         int64_t bytes, vxm_error *error)
{
    void *stream = enter_queue(device, VXM_UPLOAD);
    return leave(device,
                 driver.cuMemcpyHtoDAsync_v2((char *)memory + offset, host, (size_t)bytes, stream),
                 "uploading", error);
}

static vxm_status download(vxm_device *device, void *host, void *memory, int64_t offset,
                           int64_t bytes, vxm_error *error)
{
    void *stream = enter_queue(device, VXM_DOWNLOAD);
    return leave(device,
                 driver.cuMemcpyDtoHAsync_v2(host, (char *)memory + offset, (size_t)bytes, stream),
                 "downloading", error);
}

static vxm_status load_module(vxm_device *device, const vxm_gpu_module *module, void **handle,
                              vxm_error *error)
{
    return check(device, driver.cuModuleLoadData(handle, module->fatbin), "loading kernels", error);
}

static vxm_status load_kernel(vxm_device *device, void *module, const char *name, void **handle,
                              vxm_error *error)
{
    return check(device, driver.cuModuleGetFunction(handle, module, name), name, error);
}

static void release_loaded(void *handle, bool is_module)
{
    if (is_module)
        driver.cuModuleUnload(handle);
}

static vxm_status launch_kernel(vxm_device *device, vxm_queue queue, const vxm_launch *launch,
                                vxm_error *error)
{
    cuda_device *self = (cuda_device *)device;
    void *stream = enter_queue(device, queue), *kernel, *arguments[VXM_LAUNCH_BUFFERS + 1];
    for (int i = 0; i < VXM_LAUNCH_BUFFERS; i++)
        arguments[i] = (void *)&launch->buffers[i];
    arguments[VXM_LAUNCH_BUFFERS] = (void *)launch->arguments;
    const vxm_status status =
        vxm_kernel_cache_get(&self->kernels, device, queue, launch, &kernel, error);
    int code = 0;
    if (status == VXM_OK)
        code = driver.cuLaunchKernel(kernel, (unsigned)launch->blocks, 1, 1,
                                     (unsigned)launch->threads, 1, 1, 0, stream, arguments, NULL);
    VXM_TRY(leave(device, code, launch->kernel, error));
    return status;
}

static vxm_status mark(vxm_device *device, vxm_queue queue, void **fence, vxm_error *error)
{
    if (!((cuda_device *)device)->busy[queue])
        return VXM_OK;
    void *stream = enter(device)->streams[queue];
    int code = *fence ? 0 : driver.cuEventCreate(fence, CU_EVENT_DISABLE_TIMING);
    if (!code)
        code = driver.cuEventRecord(*fence, stream);
    return leave(device, code, "recording an event", error);
}

static vxm_status wait_for(vxm_device *device, void *fence, vxm_error *error)
{
    enter(device);
    return leave(device, driver.cuEventSynchronize(fence), "queued work", error);
}

static void release_fence(vxm_device *device, void *fence)
{
    enter(device);
    leave(device, driver.cuEventDestroy_v2(fence), "freeing an event", NULL);
}

static vxm_status finish(vxm_device *device, vxm_queue queue, vxm_error *error)
{
    cuda_device *self = (cuda_device *)device;
    if (!self->busy[queue])
        return VXM_OK;
    enter(device);
    const int code = driver.cuStreamSynchronize(self->streams[queue]);
    self->busy[queue] = code != 0;
    return leave(device, code, "queued work", error);
}

static int64_t free_bytes(vxm_device *device)
{
    size_t available = 0, total;
    enter(device);
    leave(device, driver.cuMemGetInfo_v2(&available, &total), "asking for free memory", NULL);
    return (int64_t)available;
}

static void close_device(vxm_device *device)
{
    cuda_device *self = enter(device);
    vxm_kernel_cache_clear(&self->kernels);
    for (int queue = 0; queue < VXM_QUEUE_COUNT; queue++)
        if (self->streams[queue])
            driver.cuStreamDestroy_v2(self->streams[queue]);
    leave(device, 0, "closing", NULL);
    driver.cuDevicePrimaryCtxRelease_v2(self->handle);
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
                                   .free_bytes = free_bytes,
                                   .close = close_device};

static int attribute(int handle, int which)
{
    int value = 0;
    driver.cuDeviceGetAttribute(&value, which, handle);
    return value;
}

static vxm_status open_device(const vxm_device_entry *entry, vxm_device **device, vxm_error *error)
{
    static const vxm_kernel_loader loader = {load_module, load_kernel, release_loaded};
    cuda_device *self = calloc(1, sizeof *self);
    if (!self)
        return VXM_FAIL_MEMORY(error);
    int code = driver.cuDeviceGet(&self->handle, entry->index);
    if (!code)
        code = driver.cuDevicePrimaryCtxRetain(&self->context, self->handle);
    if (code) {
        free(self);
        return VXM_FAIL(error, VXM_ERROR_DEVICE, "device %s: cannot start: %s", entry->id,
                        describe(code));
    }
    self->base = (vxm_device){
        .ops = &ops,
        .spends_host_memory = entry->is_integrated,
        .cuda_ordinal = entry->index,
        .multiprocessors = attribute(self->handle, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT),
        .suits_large_kernels = true,
        .largest_allocation = entry->memory,
        .operations_per_ns = entry->operations_per_ns,
        .float64_slowdown = (int)vxm_max(
            1, attribute(self->handle, CU_DEVICE_ATTRIBUTE_SINGLE_TO_DOUBLE_PRECISION_PERF_RATIO))};
    snprintf(self->base.id, sizeof self->base.id, "%s", entry->id);
    vxm_kernel_cache_init(&self->kernels, &loader);
    enter(&self->base);
    for (int queue = 0; queue < VXM_QUEUE_COUNT && !code; queue++)
        code = driver.cuStreamCreate(&self->streams[queue], CU_STREAM_NON_BLOCKING);
    const vxm_status status = leave(&self->base, code, "creating a stream", error);
    if (status == VXM_OK)
        *device = &self->base;
    else
        close_device(&self->base);
    return status;
}

/* The build says which toolkit made the kernels (0 for none), and the oldest card that they suit.
 */
static void check_kernels_suit(vxm_device_entry *entry, int handle)
{
    const int capability = 10 * attribute(handle, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
                           attribute(handle, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
    int version = 0;
    driver.cuDriverGetVersion(&version);
    /* Machine code runs on any driver of the toolkit's major version; PTX needs one as new. */
    const bool native = capability >= VXM_CUDA_FIRST_NATIVE && capability <= VXM_CUDA_LAST_NATIVE;
    const int needed = native ? VXM_CUDA_VERSION / 1000 * 1000 : VXM_CUDA_VERSION;
    const char *why = NULL;
    if (!VXM_CUDA_VERSION)
        why = "this build has no CUDA kernels: install nvcc and build again, or use opencl";
    else if (capability < VXM_CUDA_OLDEST)
        why = "the card is too old for the nvcc of this build: use an older nvcc, or opencl";
    else if (version < needed)
        why = "the driver is older than the nvcc of this build: update the driver, or use opencl";
    entry->available = !why;
    snprintf(entry->note, sizeof entry->note, "%s", why ? why : "");
}

static vxm_status list_devices(vxm_device_list *list, vxm_error *error)
{
    bool has_card;
    vxm_error why;
    if (start_driver(&has_card, &why) != VXM_OK) {
        vxm_device_entry *entry = vxm_device_list_add(list, &vxm_cuda_backend, -1);
        if (entry) {
            entry->is_nvidia = has_card;
            snprintf(entry->note, sizeof entry->note, "%.255s", why.message);
        }
        return VXM_OK;
    }
    int count = 0;
    if (driver.cuDeviceGetCount(&count) || !count)
        return VXM_FAIL(error, VXM_ERROR_DEVICE,
                        "the NVIDIA driver finds no card: check CUDA_VISIBLE_DEVICES");
    for (int index = 0; index < count; index++) {
        vxm_device_entry *entry = vxm_device_list_add(list, &vxm_cuda_backend, index);
        int handle = 0;
        size_t memory = 0;
        if (!entry)
            break;
        driver.cuDeviceGet(&handle, index);
        driver.cuDeviceGetName(entry->name, sizeof entry->name, handle);
        driver.cuDeviceTotalMem_v2(&memory, handle);
        entry->memory = (int64_t)memory;
        entry->is_gpu = entry->is_nvidia = true;
        entry->is_integrated = attribute(handle, CU_DEVICE_ATTRIBUTE_INTEGRATED);
        entry->operations_per_ns =
            vxm_gpu_rate(128LL * attribute(handle, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT),
                         entry->is_integrated);
        check_kernels_suit(entry, handle);
    }
    return VXM_OK;
}

const vxm_backend vxm_cuda_backend = {"cuda", list_devices, open_device};

vxm_status vxm_cuda_locate(const void *address, int *ordinal, vxm_error *error)
{
    bool has_card;
    VXM_TRY(start_driver(&has_card, error));
    if (driver.cuPointerGetAttribute(ordinal, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, address))
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT, "the array's data is not in CUDA memory");
    return VXM_OK;
}

vxm_status vxm_cuda_await_stream(int ordinal, void *stream, vxm_error *error)
{
    int handle = 0;
    void *context = NULL;
    int code = driver.cuDeviceGet(&handle, ordinal);
    if (!code)
        code = driver.cuDevicePrimaryCtxRetain(&context, handle);
    if (!code) {
        driver.cuCtxPushCurrent_v2(context);
        code = driver.cuStreamSynchronize(stream);
        driver.cuCtxPopCurrent_v2(&context);
        driver.cuDevicePrimaryCtxRelease_v2(handle);
    }
    return code
               ? VXM_FAIL(error, VXM_ERROR_DEVICE, "device cuda:%d: the caller's stream failed: %s",
                          ordinal, describe(code))
               : VXM_OK;
}
