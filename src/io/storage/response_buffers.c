#include "io/storage/response_buffers.h"

#include <pthread.h>
#include <stdbool.h>
#include <stdlib.h>

#include "base/memory.h"

/* malloc itself uses smaller ones again. */
#define SMALLEST_KEPT (128 * VXM_KIB)

/* Lies at the start of the buffer itself. */
typedef struct idle_buffer {
    struct idle_buffer *next;
    int64_t capacity;
} idle_buffer;

static struct {
    pthread_mutex_t lock;
    idle_buffer *first;
    int64_t bytes, limit;
} idle = {.lock = PTHREAD_MUTEX_INITIALIZER};

static void lock_for_fork(void)
{
    pthread_mutex_lock(&idle.lock);
}

static void unlock(void)
{
    pthread_mutex_unlock(&idle.lock);
}

static void watch_forks(void)
{
    pthread_atfork(lock_for_fork, unlock, unlock);
}

static void lock(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_forks);
    pthread_mutex_lock(&idle.lock);
}

static idle_buffer *remove_at(idle_buffer **link)
{
    idle_buffer *buffer = *link;
    *link = buffer->next;
    idle.bytes -= buffer->capacity;
    return buffer;
}

static void free_down_to(int64_t bytes)
{
    while (idle.first && idle.bytes > bytes)
        free(remove_at(&idle.first));
}

char *vxm_take_response_buffer(int64_t *capacity)
{
    const int64_t needed = *capacity;
    if (needed < SMALLEST_KEPT)
        return vxm_allocate_buffer(needed);
    lock();
    idle_buffer **link = &idle.first;
    while (*link && ((*link)->capacity < needed || (*link)->capacity - needed > needed / 8))
        link = &(*link)->next;
    idle_buffer *found = *link ? remove_at(link) : NULL;
    /* Compressed chunks differ a little in size, so a new buffer has room for the next ones too. */
    *capacity = found ? found->capacity : vxm_size_add(needed, needed / 16);
    /* Idle buffers of other sizes must not add to those in use. */
    if (!found)
        free_down_to(idle.bytes - *capacity);
    unlock();
    return found ? (char *)found : vxm_allocate_buffer(*capacity);
}

void vxm_return_response_buffer(char *data, int64_t capacity)
{
    lock();
    const bool is_kept = data && capacity >= SMALLEST_KEPT && capacity <= idle.limit - idle.bytes;
    if (is_kept) {
        *(idle_buffer *)data = (idle_buffer){idle.first, capacity};
        idle.first = (idle_buffer *)data;
        idle.bytes += capacity;
    }
    unlock();
    if (!is_kept)
        free(data);
}

void vxm_keep_response_buffers(int64_t bytes)
{
    lock();
    free_down_to(idle.limit = bytes);
    unlock();
}
