/* The modules and kernels that one GPU device has loaded. */
#ifndef VXM_DEVICE_KERNEL_CACHE_H
#define VXM_DEVICE_KERNEL_CACHE_H

#include <pthread.h>

#include "device/device.h"

typedef struct vxm_kernel_loader {
    vxm_status (*load_module)(vxm_device *device, const vxm_gpu_module *module, void **handle,
                              vxm_error *error);
    vxm_status (*load_kernel)(vxm_device *device, void *module, const char *name, void **handle,
                              vxm_error *error);
    void (*release)(void *handle, bool is_module);
} vxm_kernel_loader;

typedef struct vxm_kernel_cache {
    const vxm_kernel_loader *loader;
    pthread_mutex_t lock;
    struct vxm_loaded *newest;
} vxm_kernel_cache;

void vxm_kernel_cache_init(vxm_kernel_cache *cache, const vxm_kernel_loader *loader);
/* Each queue has its own kernel objects, since OpenCL keeps the arguments in them. */
vxm_status vxm_kernel_cache_get(vxm_kernel_cache *cache, vxm_device *device, vxm_queue queue,
                                const vxm_launch *launch, void **kernel, vxm_error *error);
void vxm_kernel_cache_clear(vxm_kernel_cache *cache);

#endif
