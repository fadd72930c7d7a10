#include "support/cuda_memory.h"

#include <dlfcn.h>
#include <string.h>

#include "support/common.h"

/* A device address is a 64-bit integer, which is passed as a pointer is. */
static struct {
    int (*cuInit)(unsigned flags);
    int (*cuDeviceGet)(int *device, int ordinal);
    int (*cuDevicePrimaryCtxRetain)(void **context, int device);
    int (*cuCtxPushCurrent_v2)(void *context);
    int (*cuCtxPopCurrent_v2)(void **context);
    int (*cuCtxSynchronize)(void);
    int (*cuMemAlloc_v2)(char **memory, size_t bytes);
    int (*cuMemFree_v2)(char *memory);
    int (*cuMemcpyHtoD_v2)(char *memory, const void *host, size_t bytes);
    int (*cuMemcpyDtoH_v2)(void *host, char *memory, size_t bytes);
} driver;

static void check(int result, const char *name)
{
    if (result != 0)
        give_up("%s failed with CUDA error %d", name, result);
}

#define CALL(name, ...) check(driver.name(__VA_ARGS__), #name)

static void load_function(void *library, const char *name, void *function)
{
    void *address = dlsym(library, name);
    if (!address)
        give_up("libcuda.so.1 lacks %s", name);
    memcpy(function, &address, sizeof address);
}

static void load_driver(void)
{
    void *library = dlopen("libcuda.so.1", RTLD_NOW);
    if (!library)
        give_up("%s", dlerror());
#define LOAD(name) load_function(library, #name, &driver.name)
    LOAD(cuInit);
    LOAD(cuDeviceGet);
    LOAD(cuDevicePrimaryCtxRetain);
    LOAD(cuCtxPushCurrent_v2);
    LOAD(cuCtxPopCurrent_v2);
    LOAD(cuCtxSynchronize);
    LOAD(cuMemAlloc_v2);
    LOAD(cuMemFree_v2);
    LOAD(cuMemcpyHtoD_v2);
    LOAD(cuMemcpyDtoH_v2);
    CALL(cuInit, 0);
}

/* The primary context is never released: its memory would go with it. */
static void enter_device(int ordinal)
{
    if (!driver.cuInit)
        load_driver();
    int device;
    void *context;
    CALL(cuDeviceGet, &device, ordinal);
    CALL(cuDevicePrimaryCtxRetain, &context, device);
    CALL(cuCtxPushCurrent_v2, context);
}

static void leave_device(void)
{
    void *context;
    CALL(cuCtxPopCurrent_v2, &context);
}

char *cuda_copy_of(int ordinal, const void *host, size_t bytes)
{
    enter_device(ordinal);
    char *memory;
    CALL(cuMemAlloc_v2, &memory, bytes);
    CALL(cuMemcpyHtoD_v2, memory, host, bytes);
    check(driver.cuCtxSynchronize(), "cuCtxSynchronize");
    leave_device();
    return memory;
}

void cuda_take_back(int ordinal, void *host, char *memory, size_t bytes)
{
    enter_device(ordinal);
    CALL(cuMemcpyDtoH_v2, host, memory, bytes);
    CALL(cuMemFree_v2, memory);
    leave_device();
}
