#include "support/mock_device.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "support/harness.h"

enum { SENTINEL_BYTES = 256, SENTINEL = 0xfe, POISON = 0xff };

#define REPORTED_BYTES ((int64_t)1 << 30)

const char *const mock_call_names[MOCK_CALL_COUNT] = {
    "allocate", "allocate_staging", "upload", "download", "mark", "wait", "finish"};

typedef struct mock_block {
    struct mock_block *next;
    char *data;
    int64_t bytes;
} mock_block;

typedef struct mock_copy {
    struct mock_copy *next;
    char *to;
    const char *from;
    int64_t bytes;
} mock_copy;

typedef struct mock_fence {
    mock_queue *queue;
    int64_t position;
} mock_fence;

typedef enum copy_fate { PERFORM, DISCARD } copy_fate;

static void advance(mock_queue *queue, int64_t position, copy_fate fate)
{
    for (; queue->done < position && queue->first; queue->done++) {
        mock_copy *copy = queue->first;
        queue->first = copy->next;
        if (fate == PERFORM)
            memcpy(copy->to, copy->from, (size_t)copy->bytes);
        free(copy);
    }
}

static mock_device *enter(vxm_device *device)
{
    mock_device *mock = (mock_device *)device;
    pthread_mutex_lock(&mock->lock);
    if (mock->longest_delay_us && dice_one_in(&mock->dice, 4)) {
        const int64_t delay = dice_between(&mock->dice, 0, mock->longest_delay_us);
        pthread_mutex_unlock(&mock->lock);
        usleep((useconds_t)delay);
        pthread_mutex_lock(&mock->lock);
        mock_queue *queue = &mock->queues[dice_between(&mock->dice, 0, VXM_QUEUE_COUNT - 1)];
        advance(queue, dice_between(&mock->dice, queue->done, queue->queued), PERFORM);
    }
    return mock;
}

static vxm_status leave(mock_device *mock, vxm_status status, vxm_error *error)
{
    pthread_mutex_unlock(&mock->lock);
    if (status != VXM_OK && error)
        snprintf(error->message, sizeof error->message, MOCK_COMPLAINT);
    return status;
}

static bool call_fails(mock_device *mock, mock_call kind)
{
    const int64_t number = ++mock->calls[kind], failing = mock->failing_call[kind];
    return failing && (number == failing || (number > failing && mock->keeps_failing));
}

static void check_sentinels(const mock_device *mock, const mock_block *block)
{
    for (int i = 0; i < SENTINEL_BYTES; i++) {
        if ((unsigned char)block->data[-1 - i] != SENTINEL ||
            (unsigned char)block->data[block->bytes + i] != SENTINEL) {
            note_failure("%s: a write outside a buffer of %" PRId64 " bytes", mock->label,
                         block->bytes);
            return;
        }
    }
}

static char *add_block(mock_memory *memory, int64_t bytes)
{
    void *allocation;
    if (bytes > memory->capacity - memory->bytes ||
        posix_memalign(&allocation, SENTINEL_BYTES,
                       SENTINEL_BYTES + (size_t)bytes + SENTINEL_BYTES) != 0)
        return NULL;
    mock_block *block = allocate(1, sizeof *block);
    *block = (mock_block){memory->blocks, (char *)allocation + SENTINEL_BYTES, bytes};
    memset(allocation, SENTINEL, SENTINEL_BYTES);
    memset(block->data, POISON, (size_t)bytes);
    memset(block->data + bytes, SENTINEL, SENTINEL_BYTES);
    memory->blocks = block;
    memory->bytes += bytes;
    if (memory->bytes > memory->peak_bytes)
        memory->peak_bytes = memory->bytes;
    if (memory->total && (memory->total->bytes += bytes) > memory->total->peak_bytes)
        memory->total->peak_bytes = memory->total->bytes;
    return block->data;
}

static bool block_holds(const mock_block *block, const char *address, int64_t bytes)
{
    const uintptr_t offset = (uintptr_t)address - (uintptr_t)block->data;
    return offset <= (uintptr_t)block->bytes && bytes <= block->bytes - (int64_t)offset;
}

static void forbid_copies_in(mock_device *mock, const mock_block *block)
{
    for (int q = 0; q < VXM_QUEUE_COUNT; q++) {
        mock_queue *queue = &mock->queues[q];
        for (const mock_copy *copy = queue->first; copy; copy = copy->next) {
            if (block_holds(block, copy->to, 1) || block_holds(block, copy->from, 1)) {
                note_failure("%s: a buffer was released under a queued copy", mock->label);
                advance(queue, queue->queued, DISCARD);
                break;
            }
        }
    }
}

/* Returns the block's size. */
static int64_t remove_block(mock_device *mock, mock_memory *memory, const void *data)
{
    mock_block **link = &memory->blocks;
    while (*link && (*link)->data != data)
        link = &(*link)->next;
    mock_block *block = *link;
    if (!block)
        give_up("%s: a buffer was released that the device does not hold", mock->label);
    const int64_t bytes = block->bytes;
    check_sentinels(mock, block);
    forbid_copies_in(mock, block);
    *link = block->next;
    memory->bytes -= bytes;
    if (memory->total)
        memory->total->bytes -= bytes;
    free(block->data - SENTINEL_BYTES);
    free(block);
    return bytes;
}

static vxm_status mock_allocate(vxm_device *device, int64_t bytes, void **memory, vxm_error *error)
{
    mock_device *mock = enter(device);
    if (bytes < 1 || bytes > device->largest_allocation)
        note_failure("%s: an allocation of %" PRId64 " bytes", mock->label, bytes);
    char *data = call_fails(mock, MOCK_ALLOCATE) ? NULL : add_block(&mock->memory, bytes);
    if (data)
        *memory = data;
    return leave(mock, data ? VXM_OK : VXM_ERROR_MEMORY, error);
}

static void mock_release(vxm_device *device, void *memory, int64_t bytes)
{
    mock_device *mock = enter(device);
    if (remove_block(mock, &mock->memory, memory) != bytes)
        note_failure("%s: a buffer was released with another size than its own", mock->label);
    leave(mock, VXM_OK, NULL);
}

static vxm_status mock_allocate_staging(vxm_device *device, int64_t bytes, vxm_staging *staging,
                                        vxm_error *error)
{
    mock_device *mock = enter(device);
    char *data = call_fails(mock, MOCK_ALLOCATE_STAGING) ? NULL : add_block(&mock->staging, bytes);
    if (data)
        *staging = (vxm_staging){data, data};
    return leave(mock, data ? VXM_OK : VXM_ERROR_MEMORY, error);
}

static void mock_release_staging(vxm_device *device, vxm_staging *staging)
{
    mock_device *mock = enter(device);
    remove_block(mock, &mock->staging, staging->handle);
    leave(mock, VXM_OK, NULL);
}

static char *device_address(const mock_device *mock, char *memory, int64_t offset, int64_t bytes)
{
    for (const mock_block *block = mock->memory.blocks; block; block = block->next)
        if (block->data == memory && bytes > 0 && block_holds(block, memory + offset, bytes))
            return memory + offset;
    give_up("%s: a copy of %" PRId64 " bytes at %" PRId64 " lies outside its buffer", mock->label,
            bytes, offset);
}

static void enqueue(mock_queue *queue, char *to, const char *from, int64_t bytes)
{
    /* A real copy may start at once, so whatever was at its destination is gone. */
    memset(to, POISON, (size_t)bytes);
    mock_copy *copy = allocate(1, sizeof *copy);
    *copy = (mock_copy){NULL, to, from, bytes};
    *(queue->first ? &queue->last->next : &queue->first) = copy;
    queue->last = copy;
    queue->queued++;
}

static vxm_status mock_upload(vxm_device *device, void *memory, int64_t offset, const void *host,
                              int64_t bytes, vxm_error *error)
{
    mock_device *mock = enter(device);
    if (call_fails(mock, MOCK_UPLOAD))
        return leave(mock, VXM_ERROR_DEVICE, error);
    enqueue(&mock->queues[VXM_UPLOAD], device_address(mock, memory, offset, bytes), host, bytes);
    mock->uploaded_bytes += bytes;
    return leave(mock, VXM_OK, error);
}

static vxm_status mock_download(vxm_device *device, void *host, void *memory, int64_t offset,
                                int64_t bytes, vxm_error *error)
{
    mock_device *mock = enter(device);
    if (call_fails(mock, MOCK_DOWNLOAD))
        return leave(mock, VXM_ERROR_DEVICE, error);
    enqueue(&mock->queues[VXM_DOWNLOAD], host, device_address(mock, memory, offset, bytes), bytes);
    mock->downloaded_bytes += bytes;
    return leave(mock, VXM_OK, error);
}

static vxm_status mock_mark(vxm_device *device, vxm_queue queue, void **fence, vxm_error *error)
{
    mock_device *mock = enter(device);
    if (call_fails(mock, MOCK_MARK))
        return leave(mock, VXM_ERROR_DEVICE, error);
    if (!*fence) {
        *fence = allocate(1, sizeof(mock_fence));
        mock->fence_count++;
    }
    *(mock_fence *)*fence = (mock_fence){&mock->queues[queue], mock->queues[queue].queued};
    return leave(mock, VXM_OK, error);
}

/* A failed wait loses its copies, so that to ignore the failure gives a wrong result. */
static vxm_status wait_for(mock_device *mock, mock_call kind, mock_fence fence, vxm_error *error)
{
    const bool fails = call_fails(mock, kind);
    advance(fence.queue, fence.position, fails ? DISCARD : PERFORM);
    return leave(mock, fails ? VXM_ERROR_DEVICE : VXM_OK, error);
}

static vxm_status mock_wait(vxm_device *device, void *fence, vxm_error *error)
{
    mock_device *mock = enter(device);
    return wait_for(mock, MOCK_WAIT, *(mock_fence *)fence, error);
}

static vxm_status mock_finish(vxm_device *device, vxm_queue queue, vxm_error *error)
{
    mock_device *mock = enter(device);
    const mock_fence end = {&mock->queues[queue], mock->queues[queue].queued};
    return wait_for(mock, MOCK_FINISH, end, error);
}

static void mock_release_fence(vxm_device *device, void *fence)
{
    mock_device *mock = enter(device);
    mock->fence_count -= fence != NULL;
    free(fence);
    leave(mock, VXM_OK, NULL);
}

static int64_t mock_free_bytes(vxm_device *device)
{
    mock_device *mock = enter(device);
    const int64_t bytes = REPORTED_BYTES - mock->memory.bytes;
    leave(mock, VXM_OK, NULL);
    return bytes;
}

static void mock_close(vxm_device *device)
{
    mock_device *mock = (mock_device *)device;
    if (mock->closed)
        give_up("%s: the device was closed twice", mock->label);
    mock_check_idle(mock);
    if (mock->memory.blocks || mock->staging.blocks || mock->fence_count)
        note_failure("%s: leaked %" PRId64 " bytes of memory, %" PRId64 " of staging and %" PRId64
                     " fences",
                     mock->label, mock->memory.bytes, mock->staging.bytes, mock->fence_count);
    mock->closed = true;
    pthread_mutex_destroy(&mock->lock);
}

void mock_open(mock_device *mock, const char *label, uint64_t seed)
{
    static const vxm_device_ops ops = {
        .allocate = mock_allocate,
        .release = mock_release,
        .allocate_staging = mock_allocate_staging,
        .release_staging = mock_release_staging,
        .upload = mock_upload,
        .download = mock_download,
        .mark = mock_mark,
        .wait = mock_wait,
        .release_fence = mock_release_fence,
        .finish = mock_finish,
        .free_bytes = mock_free_bytes,
        .close = mock_close,
    };
    *mock = (mock_device){
        .device = {.ops = &ops,
                   .id = "mock",
                   .name = "a device for tests",
                   .runs_on_host = true,
                   .cuda_ordinal = -1,
                   .largest_allocation = REPORTED_BYTES,
                   .operations_per_ns = VXM_THREAD_OPERATIONS_PER_NS},
        .label = label,
        .memory.capacity = REPORTED_BYTES,
        .staging.capacity = REPORTED_BYTES,
        .dice = {seed},
    };
    pthread_mutex_init(&mock->lock, NULL);
}

void mock_check_idle(mock_device *mock)
{
    pthread_mutex_lock(&mock->lock);
    for (int q = 0; q < VXM_QUEUE_COUNT; q++) {
        if (mock->queues[q].first)
            note_failure("%s: a copy outlived its run on queue %d", mock->label, q);
        advance(&mock->queues[q], mock->queues[q].queued, DISCARD);
    }
    for (const mock_block *block = mock->memory.blocks; block; block = block->next)
        check_sentinels(mock, block);
    for (const mock_block *block = mock->staging.blocks; block; block = block->next)
        check_sentinels(mock, block);
    pthread_mutex_unlock(&mock->lock);
}
