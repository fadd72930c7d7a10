/* CUDA devices, through the driver API and their primary contexts. */
#include <stdio.h>
#include <stdlib.h>

#include "device/cuda_driver.h"
#include "device/gpu.h"

typedef struct cuda_device {
    vxm_gpu gpu;
    int handle;
    void *context;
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

static vxm_string describe(int code)
{
    const char *words = NULL;
    driver.cuGetErrorString(code, &words);
    vxm_string text;
    snprintf(text.text, sizeof text.text, "%s", words ? words : "unknown error");
    return text;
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
        return VXM_FAIL(error, VXM_ERROR_DEVICE, "the NVIDIA driver says: %s; %s",
                        describe(code).text,
                        *has_card ? "check nvidia-smi, and reboot if the driver has been updated"
                                  : "check nvidia-smi and CUDA_VISIBLE_DEVICES");
    return VXM_OK;
}

static bool is_out_of_memory(int code)
{
    return code == CUDA_ERROR_OUT_OF_MEMORY;
}

/* Calls come from any thread, whose own current context must survive them. */
static void enter(vxm_gpu *gpu)
{
    driver.cuCtxPushCurrent_v2(((cuda_device *)gpu)->context);
}

static void leave(void)
{
    void *popped;
    driver.cuCtxPopCurrent_v2(&popped);
}

static int create_queue(vxm_gpu *gpu, vxm_queue which, void **queue)
{
    return driver.cuStreamCreate(queue, CU_STREAM_NON_BLOCKING);
}

static void release_queue(void *queue)
{
    driver.cuStreamDestroy_v2(queue);
}

static int finish(void *queue)
{
    return driver.cuStreamSynchronize(queue);
}

static int allocate(vxm_gpu *gpu, size_t bytes, void **memory)
{
    return driver.cuMemAlloc_v2(memory, bytes);
}

static void release(vxm_gpu *gpu, void *memory, int64_t bytes)
{
    driver.cuMemFree_v2(memory);
}

static int allocate_staging(vxm_gpu *gpu, size_t bytes, vxm_staging *staging)
{
    const int code = driver.cuMemHostAlloc(&staging->handle, bytes, 0);
    staging->host = staging->handle;
    return code;
}

static void release_staging(vxm_gpu *gpu, vxm_staging *staging)
{
    driver.cuMemFreeHost(staging->handle);
}

static int64_t free_bytes(vxm_gpu *gpu)
{
    size_t available = 0, total;
    driver.cuMemGetInfo_v2(&available, &total);
    return (int64_t)available;
}

static int upload(void *queue, void *memory, size_t offset, const void *host, size_t bytes)
{
    return driver.cuMemcpyHtoDAsync_v2((char *)memory + offset, host, bytes, queue);
}

static int download(void *queue, void *host, void *memory, size_t offset, size_t bytes)
{
    return driver.cuMemcpyDtoHAsync_v2(host, (char *)memory + offset, bytes, queue);
}

static int mark(void *queue, void **fence)
{
    const int code = *fence ? 0 : driver.cuEventCreate(fence, CU_EVENT_DISABLE_TIMING);
    return code ? code : driver.cuEventRecord(*fence, queue);
}

static int wait_for(void *fence)
{
    return driver.cuEventSynchronize(fence);
}

static void release_fence(void *fence)
{
    driver.cuEventDestroy_v2(fence);
}

static vxm_status load_module(vxm_device *device, const vxm_gpu_module *module, void **handle,
                              vxm_error *error)
{
    return vxm_gpu_check(device, driver.cuModuleLoadData(handle, module->fatbin), "loading kernels",
                         error);
}

static vxm_status load_kernel(vxm_device *device, void *module, const char *name, void **handle,
                              vxm_error *error)
{
    return vxm_gpu_check(device, driver.cuModuleGetFunction(handle, module, name), name, error);
}

static void release_loaded(void *handle, bool is_module)
{
    if (is_module)
        driver.cuModuleUnload(handle);
}

static int launch_kernel(vxm_gpu *gpu, vxm_queue which, void *kernel, const vxm_launch *launch)
{
    void *arguments[VXM_LAUNCH_BUFFERS + 1];
    for (int i = 0; i < VXM_LAUNCH_BUFFERS; i++)
        arguments[i] = (void *)&launch->buffers[i];
    arguments[VXM_LAUNCH_BUFFERS] = (void *)launch->arguments;
    return driver.cuLaunchKernel(kernel, (unsigned)launch->blocks, 1, 1, (unsigned)launch->threads,
                                 1, 1, 0, gpu->queues[which], arguments, NULL);
}

static void close_device(vxm_gpu *gpu)
{
    driver.cuDevicePrimaryCtxRelease_v2(((cuda_device *)gpu)->handle);
    free(gpu);
}

static const vxm_gpu_calls calls = {.describe = describe,
                                    .is_out_of_memory = is_out_of_memory,
                                    .enter = enter,
                                    .leave = leave,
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
                                    .close = close_device};

static int attribute(int handle, int which)
{
    int value = 0;
    driver.cuDeviceGetAttribute(&value, which, handle);
    return value;
}

static vxm_status open_device(const vxm_device_entry *entry, vxm_device **device, vxm_error *error)
{
    cuda_device *self = calloc(1, sizeof *self);
    if (!self)
        return VXM_FAIL_MEMORY(error);
    int code = driver.cuDeviceGet(&self->handle, entry->index);
    if (!code)
        code = driver.cuDevicePrimaryCtxRetain(&self->context, self->handle);
    if (code) {
        free(self);
        return VXM_FAIL(error, VXM_ERROR_DEVICE, "device %s: cannot start: %s", entry->id,
                        describe(code).text);
    }
    self->gpu.base = (vxm_device){
        .cuda_ordinal = entry->index,
        .multiprocessors = attribute(self->handle, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT),
        .suits_large_kernels = true,
        .largest_allocation = entry->memory,
        .operations_per_ns = entry->operations_per_ns,
        .float64_slowdown = (int)vxm_max(
            1, attribute(self->handle, CU_DEVICE_ATTRIBUTE_SINGLE_TO_DOUBLE_PRECISION_PERF_RATIO))};
    return vxm_gpu_open(&self->gpu, &calls, entry, device, error);
}

/* Machine code for 8.6 also runs on 8.7 and 8.9, but on no other major version. */
static bool has_machine_code(int capability)
{
    static const int built[] = {VXM_CUDA_BUILT}; /* ends with 0 */
    for (const int *at = built; *at; at++)
        if (*at / 10 == capability / 10 && *at <= capability)
            return true;
    return false;
}

/* The build says which toolkit made the kernels (0 for none), and the oldest card that their PTX
 * suits. */
static void check_kernels_suit(vxm_device_entry *entry, int handle)
{
    const int capability = 10 * attribute(handle, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
                           attribute(handle, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
    int version = 0;
    driver.cuDriverGetVersion(&version);
    /* Machine code runs on any driver of the toolkit's major version; PTX needs one as new. */
    const bool native = has_machine_code(capability);
    const int needed = native ? VXM_CUDA_VERSION / 1000 * 1000 : VXM_CUDA_VERSION;
    const char *why = NULL;
    if (!VXM_CUDA_VERSION)
        why = "this build has no CUDA kernels: install nvcc and build again, or use opencl";
    else if (!native && capability < VXM_CUDA_PTX)
        why = "the card is too old for this build: build again with an nvcc that knows it, or use "
              "opencl";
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
                          ordinal, describe(code).text)
               : VXM_OK;
}
