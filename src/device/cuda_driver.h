/* The part of the CUDA driver's ABI that we use, so that building needs no toolkit. Handles and
 * device addresses are both 64 bits wide, and are held as pointers. */
#ifndef VXM_DEVICE_CUDA_DRIVER_H
#define VXM_DEVICE_CUDA_DRIVER_H

#include <stddef.h>

enum {
    CUDA_ERROR_OUT_OF_MEMORY = 2,
    CUDA_ERROR_STUB_LIBRARY = 34,
    CUDA_ERROR_NO_DEVICE = 100,
    CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT = 16,
    CU_DEVICE_ATTRIBUTE_INTEGRATED = 18,
    CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR = 75,
    CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR = 76,
    CU_DEVICE_ATTRIBUTE_SINGLE_TO_DOUBLE_PRECISION_PERF_RATIO = 87,
    CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL = 9,
    CU_STREAM_NON_BLOCKING = 1,
    CU_EVENT_DISABLE_TIMING = 2
};

// clang-format off
#define VXM_CUDA_FUNCTIONS(X) \
    X(cuInit, unsigned) \
    X(cuDriverGetVersion, int *) \
    X(cuGetErrorString, int, const char **) \
    X(cuDeviceGetCount, int *) \
    X(cuDeviceGet, int *, int) \
    X(cuDeviceGetName, char *, int, int) \
    X(cuDeviceGetAttribute, int *, int, int) \
    X(cuDeviceTotalMem_v2, size_t *, int) \
    X(cuDevicePrimaryCtxRetain, void **, int) \
    X(cuDevicePrimaryCtxRelease_v2, int) \
    X(cuCtxPushCurrent_v2, void *) \
    X(cuCtxPopCurrent_v2, void **) \
    X(cuMemGetInfo_v2, size_t *, size_t *) \
    X(cuMemAlloc_v2, void **, size_t) \
    X(cuMemFree_v2, void *) \
    X(cuMemHostAlloc, void **, size_t, unsigned) \
    X(cuMemFreeHost, void *) \
    X(cuMemcpyHtoDAsync_v2, void *, const void *, size_t, void *) \
    X(cuMemcpyDtoHAsync_v2, void *, void *, size_t, void *) \
    X(cuPointerGetAttribute, void *, int, const void *) \
    X(cuStreamCreate, void **, unsigned) \
    X(cuStreamSynchronize, void *) \
    X(cuStreamDestroy_v2, void *) \
    X(cuEventCreate, void **, unsigned) \
    X(cuEventRecord, void *, void *) \
    X(cuEventSynchronize, void *) \
    X(cuEventDestroy_v2, void *) \
    X(cuModuleLoadData, void **, const void *) \
    X(cuModuleGetFunction, void **, void *, const char *) \
    X(cuModuleUnload, void *) \
    X(cuLaunchKernel, void *, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, \
      unsigned, void *, void **, void **)
// clang-format on

#define VXM_CUDA_MEMBER(name, ...) int (*name)(__VA_ARGS__);
#define VXM_CUDA_NAME(name, ...) #name,

typedef struct vxm_cuda_driver {
    VXM_CUDA_FUNCTIONS(VXM_CUDA_MEMBER)
} vxm_cuda_driver;

#endif
