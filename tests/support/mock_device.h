/* A device that is as unhelpful as the interface allows: its copies happen late, its fresh memory
 * is poisoned, and its calls fail on demand. It notes a failure for every misuse that it sees. */
#ifndef SUPPORT_MOCK_DEVICE_H
#define SUPPORT_MOCK_DEVICE_H

#include <pthread.h>

#include "device/device.h"
#include "support/common.h"

typedef enum mock_call {
    MOCK_ALLOCATE,
    MOCK_ALLOCATE_STAGING,
    MOCK_UPLOAD,
    MOCK_DOWNLOAD,
    MOCK_MARK,
    MOCK_WAIT,
    MOCK_FINISH,
    MOCK_CALL_COUNT
} mock_call;

extern const char *const mock_call_names[MOCK_CALL_COUNT];

#define MOCK_COMPLAINT "the mock device gave up"

/* What several mocks hold at one time. Only the thread that runs the job allocates. */
typedef struct mock_total {
    int64_t bytes, peak_bytes;
} mock_total;

typedef struct mock_memory {
    mock_total *total; /* may be NULL */
    struct mock_block *blocks;
    int64_t bytes, peak_bytes;
    int64_t capacity; /* allocations beyond it fail, though the device reports room for them */
} mock_memory;

typedef struct mock_queue {
    struct mock_copy *first, *last;
    int64_t queued, done;
} mock_queue;

/* A test may read and set the members between runs. */
typedef struct mock_device {
    vxm_device device;
    const char *label;
    /* At 0, a copy happens only when something waits for it. Otherwise calls sleep for up to this
     * long, and copies also happen at random. */
    int longest_delay_us;
    /* For each kind of call, the one that fails, counted from 1; 0 for none. */
    int64_t failing_call[MOCK_CALL_COUNT];
    bool keeps_failing;

    int64_t calls[MOCK_CALL_COUNT];
    int64_t uploaded_bytes, downloaded_bytes;
    mock_memory memory, staging;
    mock_queue queues[VXM_QUEUE_COUNT];
    int64_t fence_count;
    bool closed;
    dice dice;
    pthread_mutex_t lock;
} mock_device;

/* The struct stays the caller's, so that it can be read after the context has closed it. */
void mock_open(mock_device *mock, const char *label, uint64_t seed);
/* Notes a failure if a copy is still queued or a buffer's sentinels were overwritten. */
void mock_check_idle(mock_device *mock);

#endif
