/* A libOpenCL.so.1 that only lists GPUs. GPUS has a letter for each: d is a sound card, z one that
 * flushes denormals, q one that divides inexactly, and n one without float64. */
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <stdlib.h>
#include <string.h>

cl_int clGetPlatformIDs(cl_uint num_entries, cl_platform_id *platforms, cl_uint *num_platforms)
{
    platforms[0] = NULL;
    *num_platforms = 1;
    return CL_SUCCESS;
}

cl_int clGetDeviceIDs(cl_platform_id platform, cl_device_type type, cl_uint num_entries,
                      cl_device_id *devices, cl_uint *num_devices)
{
    char *gpus = getenv("GPUS");
    for (*num_devices = 0; gpus && gpus[*num_devices]; ++*num_devices)
        devices[*num_devices] = (cl_device_id)(gpus + *num_devices);
    return CL_SUCCESS;
}

static cl_ulong number_of(char gpu, cl_device_info property)
{
    switch (property) {
    case CL_DEVICE_TYPE:
        return CL_DEVICE_TYPE_GPU;
    case CL_DEVICE_SINGLE_FP_CONFIG:
        return (gpu == 'z' ? 0 : CL_FP_DENORM) |
               (gpu == 'q' ? 0 : CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT);
    case CL_DEVICE_DOUBLE_FP_CONFIG:
        return gpu != 'n';
    default:
        return 1U << 30;
    }
}

cl_int clGetDeviceInfo(cl_device_id device, cl_device_info param_name, size_t param_value_size,
                       void *param_value, size_t *param_value_size_ret)
{
    static const char text[] = "cl_khr_int64_extended_atomics";
    const cl_ulong number = number_of(*(const char *)device, param_name);
    const int is_text = param_value_size > sizeof number;
    memcpy(param_value, is_text ? (const void *)text : &number,
           is_text ? sizeof text : sizeof number);
    if (param_value_size_ret)
        *param_value_size_ret = sizeof number;
    return CL_SUCCESS;
}
