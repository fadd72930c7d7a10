/* Stand-ins for the library's own allocations, put in place by the linker's --wrap. Those within
 * libtiff, libhdf5 and the codecs never fail here: not all of them would survive it. */
#include <errno.h>
#include <jansson.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "system/failing_calls.h"

#define WRAP(type, name, ...)        \
    type __real_##name(__VA_ARGS__); \
    type __wrap_##name(__VA_ARGS__); \
    type __wrap_##name(__VA_ARGS__)

enum { MAX_HELD = 1 << 16 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static uintptr_t held[MAX_HELD];
static int held_count;
static atomic_int threads;

static void *hold(void *block)
{
    if (!block || !calls_may_fail())
        return block;
    pthread_mutex_lock(&lock);
    if (held_count == MAX_HELD)
        give_up("too many blocks are allocated");
    /* Disguised, so that LeakSanitizer can still say where a lost block came from. */
    held[held_count++] = ~(uintptr_t)block;
    pthread_mutex_unlock(&lock);
    return block;
}

static void let_go(const void *block)
{
    pthread_mutex_lock(&lock);
    int at = held_count - 1;
    while (at >= 0 && held[at] != ~(uintptr_t)block)
        at--;
    if (at >= 0)
        held[at] = held[--held_count];
    pthread_mutex_unlock(&lock);
}

int64_t held_allocations(void)
{
    return held_count + threads;
}

WRAP(void *, malloc, size_t size)
{
    return call_fails("malloc", ALLOCATION) ? NULL : hold(__real_malloc(size));
}

WRAP(void *, calloc, size_t count, size_t size)
{
    return call_fails("calloc", ALLOCATION) ? NULL : hold(__real_calloc(count, size));
}

WRAP(void *, realloc, void *block, size_t size)
{
    if (call_fails("realloc", ALLOCATION))
        return NULL;
    let_go(block);
    return hold(__real_realloc(block, size));
}

WRAP(void, free, void *block)
{
    let_go(block);
    __real_free(block);
}

WRAP(int, posix_memalign, void **block, size_t alignment, size_t size)
{
    const int code = call_fails("posix_memalign", ALLOCATION)
                         ? ENOMEM
                         : __real_posix_memalign(block, alignment, size);
    if (!code)
        hold(*block);
    return code;
}

WRAP(char *, strdup, const char *text)
{
    return call_fails("strdup", ALLOCATION) ? NULL : hold(__real_strdup(text));
}

WRAP(char *, strndup, const char *text, size_t length)
{
    return call_fails("strndup", ALLOCATION) ? NULL : hold(__real_strndup(text, length));
}

WRAP(int, vasprintf, char **text, const char *format, va_list arguments)
{
    const int length =
        call_fails("asprintf", ALLOCATION) ? -1 : __real_vasprintf(text, format, arguments);
    if (length >= 0)
        hold(*text);
    return length;
}

WRAP(int, asprintf, char **text, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    const int length = __wrap_vasprintf(text, format, arguments);
    va_end(arguments);
    return length;
}

/* What a build with _FORTIFY_SOURCE calls in their place. */
WRAP(int, __vasprintf_chk, char **text, int flag, const char *format, va_list arguments)
{
    return __wrap_vasprintf(text, format, arguments);
}

WRAP(int, __asprintf_chk, char **text, int flag, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    const int length = __wrap_vasprintf(text, format, arguments);
    va_end(arguments);
    return length;
}

WRAP(void *, mmap64, void *at, size_t size, int protection, int flags, int fd, off_t offset)
{
    void *pages = call_fails("mmap", ALLOCATION)
                      ? MAP_FAILED
                      : __real_mmap64(at, size, protection, flags, fd, offset);
    return pages == MAP_FAILED ? pages : hold(pages);
}

WRAP(int, munmap, void *pages, size_t size)
{
    let_go(pages);
    return __real_munmap(pages, size);
}

WRAP(int, pthread_create, pthread_t *thread, const pthread_attr_t *attributes,
     void *(*body)(void *), void *user)
{
    const int code = call_fails("pthread_create", ALLOCATION)
                         ? EAGAIN
                         : __real_pthread_create(thread, attributes, body, user);
    threads += !code;
    return code;
}

WRAP(int, pthread_join, pthread_t thread, void **result)
{
    threads--;
    return __real_pthread_join(thread, result);
}

/* Here rather than among the other file calls, since it may allocate. */
WRAP(char *, realpath, const char *path, char *full)
{
    if (call_fails("realpath", OTHER_FILE_CALL))
        return NULL;
    return full ? __real_realpath(path, full) : hold(__real_realpath(path, NULL));
}

WRAP(char *, __realpath_chk, const char *path, char *full, size_t room)
{
    return __wrap_realpath(path, full);
}

/* jansson's parser drops a character when its buffer cannot grow, so it fails only as a whole. */
static _Thread_local bool is_parsing;

static void *allocate_for_json(size_t size)
{
    return !is_parsing && call_fails("jansson", ALLOCATION) ? NULL : hold(__real_malloc(size));
}

WRAP(json_t *, json_loads, const char *text, size_t flags, json_error_t *why)
{
    if (call_fails("json_loads", ALLOCATION)) {
        if (why)
            *why = (json_error_t){.line = -1};
        return NULL;
    }
    is_parsing = true;
    json_t *root = __real_json_loads(text, flags, why);
    is_parsing = false;
    return root;
}

void include_json_allocations(void)
{
    json_set_alloc_funcs(allocate_for_json, __wrap_free);
}
