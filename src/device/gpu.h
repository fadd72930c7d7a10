/* A device behind a GPU driver. The operations of vxm_device_ops, the wording of their errors and
 * the cache of kernels are written once, over the calls that each driver supplies. */
#ifndef VXM_DEVICE_GPU_H
#define VXM_DEVICE_GPU_H

#include "base/sizes.h"
#include "device/catalog.h"
#include "device/kernel_cache.h"

typedef struct vxm_gpu vxm_gpu;

/* Each int is the driver's own error code, and 0 for success. A `queue` is the driver's handle. */
typedef struct vxm_gpu_calls {
    vxm_string (*describe)(int code);
    bool (*is_out_of_memory)(int code);
    /* These two surround each of the calls below, except `close`. They may be NULL. */
    void (*enter)(vxm_gpu *gpu);
    void (*leave)(void);

    int (*create_queue)(vxm_gpu *gpu, vxm_queue which, void **queue);
    void (*release_queue)(void *queue);
    int (*finish)(void *queue);
    int (*allocate)(vxm_gpu *gpu, size_t bytes, void **memory);
    void (*release)(vxm_gpu *gpu, void *memory, int64_t bytes);
    int (*allocate_staging)(vxm_gpu *gpu, size_t bytes, vxm_staging *staging);
    void (*release_staging)(vxm_gpu *gpu, vxm_staging *staging);
    int64_t (*free_bytes)(vxm_gpu *gpu);
    int (*upload)(void *queue, void *memory, size_t offset, const void *host, size_t bytes);
    int (*download)(void *queue, void *host, void *memory, size_t offset, size_t bytes);
    int (*mark)(void *queue, void **fence);
    int (*wait)(void *fence);
    void (*release_fence)(void *fence);

    vxm_kernel_loader loader;
    int (*launch)(vxm_gpu *gpu, vxm_queue which, void *kernel, const vxm_launch *launch);
    /* As in vxm_device_ops; may be NULL. */
    double (*kernel_seconds)(vxm_device *device);
    /* Releases the context once its queues and kernels are gone, and frees the device. */
    void (*close)(vxm_gpu *gpu);
} vxm_gpu_calls;

/* The first member of a back end's device. */
struct vxm_gpu {
    vxm_device base;
    vxm_device_ops ops;
    const vxm_gpu_calls *calls;
    void *queues[VXM_QUEUE_COUNT];
    /* Whether a queue has had work since it was last waited for. Even on an idle queue, each event
     * and each wait costs microseconds. */
    bool busy[VXM_QUEUE_COUNT];
    vxm_kernel_cache kernels;
};

/* Completes a device whose context and properties in `base` are set. Closes it after a failure. */
vxm_status vxm_gpu_open(vxm_gpu *gpu, const vxm_gpu_calls *calls, const vxm_device_entry *entry,
                        vxm_device **device, vxm_error *error);
/* Turns a driver's code into the message "device cuda:0: DOING failed: ...". */
vxm_status vxm_gpu_check(const vxm_device *device, int code, const char *doing, vxm_error *error);

#endif
