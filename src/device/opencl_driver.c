/* Finding OpenCL devices. They are numbered across platforms, GPUs first. */
#include "device/opencl_driver.h"

#include <pthread.h>
#include <stdio.h>
#include <string.h>

#include "base/sizes.h"

#define VXM_OPENCL_NAME(name) #name,

enum { MAX_PLATFORMS = 16, NVIDIA_VENDOR = 0x10de, AMD_VENDOR = 0x1002 };

vxm_opencl_driver vxm_cl;

/* Some drivers crash when two threads enumerate them at once, so it is done with the loading. */
static struct {
    bool loaded;
    pid_t process;
    cl_uint count;
    cl_device_id ids[VXM_MAX_DEVICES];
} found;

static void add_devices(cl_platform_id platform, bool gpus)
{
    cl_device_id ids[VXM_MAX_DEVICES];
    cl_uint count = 0;
    if (vxm_cl.clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, VXM_MAX_DEVICES, ids, &count))
        return;
    for (cl_uint i = 0; i < count && i < VXM_MAX_DEVICES && found.count < VXM_MAX_DEVICES; i++)
        if (((vxm_opencl_number(ids[i], CL_DEVICE_TYPE) & CL_DEVICE_TYPE_GPU) != 0) == gpus)
            found.ids[found.count++] = ids[i];
}

/* Khronos's loader cuts this list apart where it lies, which would hide all but the first driver
 * from child processes. */
static cl_uint list_platforms(cl_platform_id *platforms)
{
    char *drivers = getenv("OCL_ICD_FILENAMES"), *whole = drivers ? strdup(drivers) : NULL;
    cl_uint count = 0;
    if (vxm_cl.clGetPlatformIDs(MAX_PLATFORMS, platforms, &count))
        count = 0;
    if (whole && strcmp(drivers, whole) != 0)
        memcpy(drivers, whole, strlen(whole) + 1);
    free(whole);
    return count;
}

static void load_driver(void)
{
    static const char *const names[] = {VXM_OPENCL_FUNCTIONS(VXM_OPENCL_NAME) NULL};
    found.process = getpid();
    found.loaded = vxm_load_driver("libOpenCL.so.1", names, &vxm_cl);
    cl_platform_id platforms[MAX_PLATFORMS];
    const cl_uint count = found.loaded ? list_platforms(platforms) : 0;
    for (int gpus = 1; gpus >= 0; gpus--)
        for (cl_uint i = 0; i < count && i < MAX_PLATFORMS; i++)
            add_devices(platforms[i], gpus);
}

uint64_t vxm_opencl_number(cl_device_id id, cl_device_info property)
{
    union {
        cl_uint narrow;
        cl_ulong wide;
    } value = {.wide = 0};
    size_t size = 0;
    if (vxm_cl.clGetDeviceInfo(id, property, sizeof value, &value, &size))
        return 0;
    return size == sizeof value.narrow ? value.narrow : value.wide;
}

bool vxm_opencl_is_pocl(cl_device_id id)
{
    char version[256] = "";
    vxm_cl.clGetDeviceInfo(id, CL_DEVICE_VERSION, sizeof version - 1, version, NULL);
    return strcasestr(version, "pocl") != NULL;
}

bool vxm_opencl_lacks_float64(cl_device_id id)
{
    char extensions[16384] = "";
    vxm_cl.clGetDeviceInfo(id, CL_DEVICE_EXTENSIONS, sizeof extensions - 1, extensions, NULL);
    return getenv("VOXMILL_NO_FLOAT64") || !vxm_opencl_number(id, CL_DEVICE_DOUBLE_FP_CONFIG) ||
           !strstr(extensions, "cl_khr_int64_extended_atomics");
}

static const char *why_unusable(cl_device_id id)
{
    if (!vxm_opencl_number(id, CL_DEVICE_AVAILABLE) ||
        !vxm_opencl_number(id, CL_DEVICE_COMPILER_AVAILABLE))
        return "its driver reports it as unavailable, or has no compiler";
    if (!vxm_opencl_number(id, CL_DEVICE_ENDIAN_LITTLE) ||
        vxm_opencl_number(id, CL_DEVICE_MAX_WORK_GROUP_SIZE) < 256 ||
        vxm_opencl_number(id, CL_DEVICE_LOCAL_MEM_SIZE) < 48 * VXM_KIB)
        return "the kernels need groups of 256 threads and 48 KiB of local memory: use the cpu";
    return NULL;
}

static bool rounds_as_the_cpu(cl_device_id id)
{
    const uint64_t needed = CL_FP_DENORM | CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT;
    return (vxm_opencl_number(id, CL_DEVICE_SINGLE_FP_CONFIG) & needed) == needed;
}

/* Each vendor calls another part of its GPU a compute unit. Intel's is the smallest. */
static int64_t count_lanes(cl_device_id id)
{
    const uint64_t vendor = vxm_opencl_number(id, CL_DEVICE_VENDOR_ID);
    return (int64_t)vxm_opencl_number(id, CL_DEVICE_MAX_COMPUTE_UNITS) *
           (vendor == NVIDIA_VENDOR ? 128
            : vendor == AMD_VENDOR  ? 64
                                    : 8);
}

static vxm_status list_devices(vxm_device_list *list, vxm_error *error)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_driver);
    if (!found.loaded)
        return VXM_FAIL(error, VXM_ERROR_DEVICE,
                        "no OpenCL loader (libOpenCL.so.1): install ocl-icd-libopencl1 and your "
                        "GPU's OpenCL driver");
    if (!found.count)
        return VXM_FAIL(error, VXM_ERROR_DEVICE,
                        "no OpenCL platform has a device: install your GPU's OpenCL driver, or "
                        "pocl-opencl-icd for the CPU");
    VXM_TRY(vxm_check_not_forked(found.process, error));
    for (cl_uint index = 0; index < found.count; index++) {
        cl_device_id id = found.ids[index];
        vxm_device_entry *entry = vxm_device_list_add(list, &vxm_opencl_backend, (int)index);
        if (!entry)
            break;
        vxm_cl.clGetDeviceInfo(id, CL_DEVICE_NAME, sizeof entry->name, entry->name, NULL);
        entry->memory = (int64_t)vxm_opencl_number(id, CL_DEVICE_GLOBAL_MEM_SIZE);
        entry->is_gpu = vxm_opencl_number(id, CL_DEVICE_TYPE) & CL_DEVICE_TYPE_GPU;
        entry->is_nvidia = vxm_opencl_number(id, CL_DEVICE_VENDOR_ID) == NVIDIA_VENDOR;
        const char *why = why_unusable(id);
        entry->available = !why;
        entry->is_integrated = vxm_opencl_number(id, CL_DEVICE_HOST_UNIFIED_MEMORY);
        entry->operations_per_ns = vxm_gpu_rate(count_lanes(id), entry->is_integrated);
        entry->gives_other_bits = !rounds_as_the_cpu(id);
        snprintf(entry->note, sizeof entry->note, "%s",
                 why              ? why
                 : !entry->is_gpu ? "not a GPU: used only when asked for by name"
                 : entry->gives_other_bits
                     ? "it flushes denormals or divides inexactly, so its last bits differ: name "
                       "it in --devices to use it all the same"
                 : vxm_opencl_lacks_float64(id)
                     ? "it has no 64-bit floats or atomics: the cpu takes the steps that need them"
                     : "");
    }
    return VXM_OK;
}

static vxm_status open_device(const vxm_device_entry *entry, vxm_device **device, vxm_error *error)
{
    return vxm_opencl_open(entry, found.ids[entry->index], device, error);
}

const vxm_backend vxm_opencl_backend = {"opencl", list_devices, open_device};
