#include "device/kernel_cache.h"

#include <stdlib.h>
#include <string.h>

typedef struct vxm_loaded {
    struct vxm_loaded *older;
    const vxm_gpu_module *module;
    const char *kernel; /* empty for the module itself */
    vxm_queue queue;
    void *handle;
} vxm_loaded;

void vxm_kernel_cache_init(vxm_kernel_cache *cache, const vxm_kernel_loader *loader)
{
    *cache = (vxm_kernel_cache){.loader = loader};
    pthread_mutex_init(&cache->lock, NULL);
}

static vxm_status find_or_load(vxm_kernel_cache *cache, vxm_device *device, vxm_loaded wanted,
                               void *module, void **handle, vxm_error *error)
{
    for (const vxm_loaded *loaded = cache->newest; loaded; loaded = loaded->older) {
        if (loaded->module == wanted.module && loaded->queue == wanted.queue &&
            strcmp(loaded->kernel, wanted.kernel) == 0) {
            *handle = loaded->handle;
            return VXM_OK;
        }
    }
    vxm_loaded *added = malloc(sizeof *added);
    if (!added)
        return VXM_FAIL_MEMORY(error);
    const vxm_status status =
        module ? cache->loader->load_kernel(device, module, wanted.kernel, handle, error)
               : cache->loader->load_module(device, wanted.module, handle, error);
    if (status != VXM_OK) {
        free(added);
        return status;
    }
    *added = wanted;
    added->handle = *handle;
    added->older = cache->newest;
    cache->newest = added;
    return VXM_OK;
}

vxm_status vxm_kernel_cache_get(vxm_kernel_cache *cache, vxm_device *device, vxm_queue queue,
                                const vxm_launch *launch, void **kernel, vxm_error *error)
{
    pthread_mutex_lock(&cache->lock);
    void *module = NULL;
    vxm_loaded wanted = {.module = launch->module, .kernel = ""};
    vxm_status status = find_or_load(cache, device, wanted, NULL, &module, error);
    wanted.kernel = launch->kernel;
    wanted.queue = queue;
    if (status == VXM_OK)
        status = find_or_load(cache, device, wanted, module, kernel, error);
    pthread_mutex_unlock(&cache->lock);
    return status;
}

void vxm_kernel_cache_clear(vxm_kernel_cache *cache)
{
    while (cache->newest) {
        vxm_loaded *loaded = cache->newest;
        cache->newest = loaded->older;
        cache->loader->release(loaded->handle, !*loaded->kernel);
        free(loaded);
    }
    pthread_mutex_destroy(&cache->lock);
}
