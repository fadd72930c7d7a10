#include "io/layout/write_buffers.h"

#include <stdlib.h>

#include "io/layout/spill.h"

#define DISK_BLOCK (4 * VXM_KIB)

/* Lies at the start of the buffer itself. */
typedef struct vxm_idle_buffer {
    struct vxm_idle_buffer *next;
    int64_t capacity;
} idle_buffer;

void vxm_buffers_allow_waiting(vxm_write_buffers *buffers)
{
    pthread_mutex_lock(&buffers->lock);
    buffers->waiting_limit = buffers->allowance;
    pthread_mutex_unlock(&buffers->lock);
}

static void free_idle(vxm_write_buffers *self, int64_t limit)
{
    while (self->idle && self->allocated > limit) {
        idle_buffer *first = self->idle;
        self->idle = first->next;
        self->allocated -= first->capacity;
        free(first);
    }
}

/* The smallest that is large enough, unless most of it would be wasted. NULL if there is none. */
static idle_buffer **find_idle(vxm_write_buffers *self, int64_t capacity)
{
    idle_buffer **best = NULL;
    for (idle_buffer **link = &self->idle; *link; link = &(*link)->next) {
        if ((*link)->capacity == capacity)
            return link;
        if ((*link)->capacity > capacity &&
            (*link)->capacity < (best ? (*best)->capacity : 2 * capacity))
            best = link;
    }
    return best;
}

vxm_status vxm_buffers_take(vxm_write_buffers *buffers, vxm_buffer_use use, int64_t bytes,
                            vxm_buffer *buffer, vxm_error *error)
{
    *buffer = (vxm_buffer){.data = NULL};
    pthread_mutex_lock(&buffers->lock);
    idle_buffer **idle = find_idle(buffers, vxm_encoded_bound(bytes));
    const int64_t capacity = idle ? (*idle)->capacity : vxm_encoded_bound(bytes);
    const bool is_allowed =
        use == VXM_WORKING || buffers->in_use[use] + capacity <= buffers->waiting_limit;
    if (is_allowed) {
        buffers->in_use[use] += capacity;
        buffers->most_working = vxm_max(buffers->most_working, buffers->in_use[VXM_WORKING]);
    }
    if (is_allowed && idle) {
        *buffer = (vxm_buffer){(char *)*idle, bytes, capacity};
        *idle = (*idle)->next;
    } else if (is_allowed) {
        /* Idle buffers of other sizes must not add to what the planner has counted. */
        buffers->allocated += capacity;
        free_idle(buffers, buffers->most_working + buffers->waiting_limit);
        *buffer = (vxm_buffer){malloc((size_t)capacity), bytes, capacity};
    }
    pthread_mutex_unlock(&buffers->lock);
    return is_allowed && !buffer->data ? VXM_FAIL_MEMORY(error) : VXM_OK;
}

void vxm_buffers_return(vxm_write_buffers *buffers, vxm_buffer_use use, vxm_buffer *buffer)
{
    idle_buffer *returned = (idle_buffer *)buffer->data;
    if (!returned)
        return;
    pthread_mutex_lock(&buffers->lock);
    *returned = (idle_buffer){buffers->idle, buffer->capacity};
    buffers->idle = returned;
    buffers->in_use[use] -= buffer->capacity;
    pthread_mutex_unlock(&buffers->lock);
    *buffer = (vxm_buffer){.data = NULL};
}

/* Only whole blocks can be given back to the disk, but padding would multiply small parts. */
static bool takes_whole_blocks(int64_t bytes)
{
    return bytes >= 4 * DISK_BLOCK;
}

vxm_status vxm_buffers_reserve(vxm_write_buffers *buffers, const char *folder, const char *name,
                               int64_t bytes, int64_t *offset, vxm_error *error)
{
    const int64_t grain = takes_whole_blocks(bytes) ? DISK_BLOCK : 1;
    pthread_mutex_lock(&buffers->lock);
    const vxm_status status =
        buffers->file.name ? VXM_OK : vxm_open_nameless(folder, name, &buffers->file, error);
    *offset = vxm_round_up(buffers->file_end, grain);
    buffers->file_end = *offset + vxm_round_up(bytes, grain);
    pthread_mutex_unlock(&buffers->lock);
    return status;
}

void vxm_buffers_release(const vxm_write_buffers *buffers, int64_t offset, int64_t bytes)
{
    if (takes_whole_blocks(bytes))
        vxm_file_punch_hole(&buffers->file, offset, vxm_round_up(bytes, DISK_BLOCK));
}

void vxm_buffers_clear(vxm_write_buffers *buffers)
{
    free_idle(buffers, 0);
    vxm_file_close(&buffers->file);
}
