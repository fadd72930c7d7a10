/* A libOpenCL.so.1 that only lists GPUs. GPUS has a letter for each: d is a sound card, z one that
 * flushes denormals, and q one that divides inexactly. */
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <stdlib.h>
#include <string.h>

cl_int clGetPlatformIDs(cl_uint room, cl_platform_id *platforms, cl_uint *count)
{
    platforms[0] = NULL;
    *count = 1;
    return CL_SUCCESS;
}

cl_int clGetDeviceIDs(cl_platform_id platform, cl_device_type type, cl_uint room, cl_device_id *ids,
                      cl_uint *count)
{
    char *gpus = getenv("GPUS");
    for (*count = 0; gpus && gpus[*count]; ++*count)
        ids[*count] = (cl_device_id)(gpus + *count);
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
    default:
        return 1U << 30;
    }
}

cl_int clGetDeviceInfo(cl_device_id id, cl_device_info property, size_t room, void *value,
                       size_t *size)
{
    static const char text[] = "cl_khr_int64_extended_atomics";
    const cl_ulong number = number_of(*(const char *)id, property);
    const int is_text = room > sizeof number;
    memcpy(value, is_text ? (const void *)text : &number, is_text ? sizeof text : sizeof number);
    if (size)
        *size = sizeof number;
    return CL_SUCCESS;
}
