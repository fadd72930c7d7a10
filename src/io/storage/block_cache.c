#include "io/storage/block_cache.h"

#include <errno.h>
#include <string.h>

#include "io/storage/remote.h"

enum { FEWEST_BLOCKS = 32, MAX_BLOCKS = 256 };
/* A reader that skips up to so many blocks still goes in order: they take about as long as a
 * request does. */
enum { LONGEST_SKIP = 8 };

typedef struct block {
    vxm_request *request;
    uint64_t serial, last_use;
    int64_t number;
    int64_t streak; /* how many blocks were read in order up to this one; 0 until it is read */
} block;

static struct {
    pthread_mutex_t lock;
    block blocks[MAX_BLOCKS];
    int count;
    uint64_t clock;
} cache = {.lock = PTHREAD_MUTEX_INITIALIZER};

/* Requests that were under way at a fork never end in the child. */
static void forget_blocks(void)
{
    pthread_mutex_init(&cache.lock, NULL);
    cache.count = 0;
}

static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, forget_blocks);
}

static void drop(block *old)
{
    vxm_request_release(old->request);
    *old = cache.blocks[--cache.count];
}

static block *find(const vxm_file *file, int64_t number)
{
    for (block *at = cache.blocks; at < cache.blocks + cache.count; at++)
        if (at->serial == file->remote.serial && at->number == number)
            return at;
    return NULL;
}

static int64_t capacity(void)
{
    return vxm_clamp(vxm_current_work().read_ahead / VXM_REMOTE_BLOCK, FEWEST_BLOCKS, MAX_BLOCKS);
}

/* Asks for the block unless it is there or `request` is it. */
static block *use(const vxm_file *file, int64_t number, vxm_request *request)
{
    block *found = find(file, number);
    while (!found && cache.count >= capacity()) {
        block *oldest = cache.blocks;
        for (block *at = cache.blocks; at < cache.blocks + cache.count; at++)
            oldest = at->last_use < oldest->last_use ? at : oldest;
        drop(oldest);
    }
    if (!found) {
        const vxm_request_options range = {VXM_GET_RANGE, number * VXM_REMOTE_BLOCK,
                                           .bytes = VXM_REMOTE_BLOCK};
        found = &cache.blocks[cache.count++];
        *found =
            (block){request ? vxm_request_retain(request) : vxm_request_start(file->name, range),
                    file->remote.serial, .number = number};
    }
    found->last_use = ++cache.clock;
    return found;
}

void vxm_cache_first_block(const vxm_file *file, vxm_request *request)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_forks);
    pthread_mutex_lock(&cache.lock);
    use(file, 0, request);
    pthread_mutex_unlock(&cache.lock);
}

void vxm_drop_blocks(const vxm_file *file)
{
    pthread_mutex_lock(&cache.lock);
    for (int i = cache.count - 1; i >= 0; i--)
        if (cache.blocks[i].serial == file->remote.serial)
            drop(&cache.blocks[i]);
    pthread_mutex_unlock(&cache.lock);
}

/* Also asks for the blocks up to `last`, and for more the longer the reader has gone in order. */
static vxm_request *take(const vxm_file *file, int64_t number, int64_t last)
{
    pthread_mutex_lock(&cache.lock);
    int64_t streak = 1;
    for (const block *at = cache.blocks; at < cache.blocks + cache.count; at++)
        if (at->serial == file->remote.serial && at->number < number &&
            at->number >= number - LONGEST_SKIP)
            streak = vxm_max(streak, at->streak + 1);
    block *wanted = use(file, number, NULL);
    vxm_request *request = vxm_request_retain(wanted->request);
    const int64_t ahead = vxm_max(last - number, wanted->streak ? 0 : 4 * (streak - 1));
    wanted->streak = streak;
    const int64_t end = vxm_min(number + 1 + vxm_min(ahead, capacity() / 2),
                                vxm_ceil_div(file->size, VXM_REMOTE_BLOCK));
    for (int64_t next = number + 1; next < end; next++)
        use(file, next, NULL);
    pthread_mutex_unlock(&cache.lock);
    return request;
}

static vxm_status copy_from(const vxm_file *file, vxm_request *request, char *data, int64_t bytes,
                            int64_t within, vxm_error *error)
{
    const vxm_response *response;
    VXM_TRY(vxm_request_wait(request, &response, error));
    if (response->is_absent)
        return VXM_FAIL_VANISHED(error, file->name);
    if (response->version != file->remote.version || response->size != file->size ||
        response->length < within + bytes)
        return VXM_FAIL_CHANGED(error, file->name);
    memcpy(data, response->data + within, (size_t)bytes);
    return VXM_OK;
}

int64_t vxm_cached_read(const vxm_file *file, void *data, int64_t bytes, int64_t offset)
{
    bytes = vxm_clamp(file->size - offset, 0, bytes);
    vxm_error error;
    /* Some callers read on after a failure, and would wait for a dead server each time. */
    vxm_status status = vxm_deferred_error_or(VXM_OK, &error);
    for (int64_t at = offset, end = offset + bytes, taken; at < end && status == VXM_OK;
         at += taken) {
        taken = vxm_min(end - at, VXM_REMOTE_BLOCK - at % VXM_REMOTE_BLOCK);
        vxm_request *request = take(file, at / VXM_REMOTE_BLOCK, (end - 1) / VXM_REMOTE_BLOCK);
        status = copy_from(file, request, (char *)data + (at - offset), taken,
                           at % VXM_REMOTE_BLOCK, &error);
        vxm_request_release(request);
    }
    if (status == VXM_OK)
        return bytes;
    /* The next job on this file asks the server afresh. */
    vxm_drop_blocks(file);
    vxm_note_remote_failure(status, &error);
    errno = VXM_REMOTE_FAILURE;
    return -1;
}
