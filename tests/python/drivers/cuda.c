/* A libcuda.so.1 whose cards keep their memory on the host and run no kernel.
 *
 * CARDS lists them, a letter each: s is sound, b busy, f full, h half full, o too old for any
 * toolkit, and l a sound one that fills up once it has been opened. DRIVER_VERSION and INIT_ERROR
 * are those of the driver, and FLOAT64_RATIO is how much slower the cards are at float64. */
#define _GNU_SOURCE
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { NO_MEMORY = 2, UNAVAILABLE = 46 };

static _Thread_local const char *current;
static int times_asked;

static int number(const char *name, int usual)
{
    const char *text = getenv(name);
    return text ? (int)strtol(text, NULL, 10) : usual;
}

static const char *card(int index)
{
    return getenv("CARDS") + index;
}

int cuInit(void)
{
    return number("INIT_ERROR", 0);
}

int cuDriverGetVersion(int *version)
{
    *version = number("DRIVER_VERSION", 999000);
    return 0;
}

int cuGetErrorString(int code, const char **text)
{
    *text = code == NO_MEMORY ? "out of memory" : code == UNAVAILABLE ? "busy" : "no luck";
    return 0;
}

int cuDeviceGetCount(int *count)
{
    *count = (int)strlen(card(0));
    return 0;
}

int cuDeviceGet(int *handle, int index)
{
    *handle = index;
    return 0;
}

int cuDeviceGetAttribute(int *value, int attribute, int handle)
{
    enum { MULTIPROCESSORS = 16, MAJOR = 75, FLOAT64_RATIO = 87 };
    *value = attribute == MULTIPROCESSORS ? 20
             : attribute == MAJOR         ? (*card(handle) == 'o' ? 2 : 9)
             : attribute == FLOAT64_RATIO ? number("FLOAT64_RATIO", 2)
                                          : 0;
    return 0;
}

int cuDeviceTotalMem_v2(size_t *bytes)
{
    *bytes = (size_t)8 << 30;
    return 0;
}

int cuDevicePrimaryCtxRetain(const char **context, int handle)
{
    *context = card(handle);
    return **context == 'b' ? UNAVAILABLE : 0;
}

int cuCtxPushCurrent_v2(const char *context)
{
    current = context;
    return 0;
}

int cuMemGetInfo_v2(size_t *available)
{
    const int is_full = *current == 'f' || (*current == 'l' && times_asked++);
    *available = (size_t)(is_full ? 40 : *current == 'h' ? 4000 : 8000) << 20;
    return 0;
}

int cuMemHostAlloc(void **memory, size_t bytes)
{
    *memory = calloc(1, bytes);
    return *memory ? 0 : NO_MEMORY;
}

int cuMemAlloc_v2(void **memory, size_t bytes)
{
    return *current == 'l' ? NO_MEMORY : cuMemHostAlloc(memory, bytes);
}

int cuMemFreeHost(void *memory)
{
    free(memory);
    return 0;
}

int cuMemFree_v2(void *memory)
{
    return cuMemFreeHost(memory);
}

int cuPointerGetAttribute(int *ordinal)
{
    *ordinal = 0;
    return 0;
}

int cuStreamSynchronize(size_t stream)
{
    enum { PER_THREAD = 2 };
    if (stream == PER_THREAD && gettid() == getpid())
        puts("the main thread awaited its stream");
    return 0;
}
