#include "run/transfer.h"

#include "base/bulk_copy.h"

/* Less is over before the kind of copy matters, and a small result is better left in the cache. */
#define SMALLEST_BULK VXM_MIB
/* Such a block has left the cores' own caches by the time that it is sent. A card reads it fastest
 * from the shared one, unless traffic the other way drives it out. */
#define SMALLEST_CACHED (12 * VXM_MIB)

static void source_index(const vxm_channel *channel, int axis, int64_t first, int64_t *start,
                         int64_t *step)
{
    const vxm_feed *feed = channel->feed;
    *step = feed ? feed->step[axis] : 1;
    *start = (feed ? feed->origin[axis] : 0) + first * *step;
}

vxm_view vxm_channel_view(const vxm_channel *channel, const int64_t *first, const int64_t *count)
{
    vxm_view view = vxm_endpoint_view(channel->endpoint);
    for (int a = 0; a < VXM_AXES; a++) {
        int64_t start, step;
        source_index(channel, a, first[a], &start, &step);
        vxm_view_narrow(&view, a, start, count[a]);
        view.layout.stride[a] *= step;
    }
    return view;
}

/* Reads or writes a view of host memory, in the endpoint's own axis order. */
static vxm_status move_on_host(const vxm_channel *channel, const int64_t *first, vxm_view view,
                               vxm_error *error)
{
    const vxm_endpoint *endpoint = channel->endpoint;
    vxm_box box = {.start = {0}};
    int64_t strides[VXM_MAX_AXES] = {0};
    for (int i = 0; i < endpoint->image.ndim; i++) {
        const int a = endpoint->image.order[i];
        source_index(channel, a, first[a], &box.start[i], &box.step[i]);
        box.count[i] = view.count[a];
        strides[i] = view.layout.stride[a];
        /* Readers only go forwards, so a reversed axis is filled from its far end. */
        if (box.step[i] < 0) {
            box.start[i] += (box.count[i] - 1) * box.step[i];
            box.step[i] = -box.step[i];
            view.layout.offset += (box.count[i] - 1) * strides[i];
            strides[i] = -strides[i];
        }
    }
    char *data = vxm_view_at(&view, NULL);
    vxm_threads threads = channel->site.threads;
    const int64_t bytes = vxm_view_voxels(&view) * vxm_item_bytes(view.type);
    if (channel->route == VXM_THROUGH_STAGING &&
        vxm_traits_of(endpoint).place == VXM_IN_HOST_ARRAY && bytes >= SMALLEST_BULK)
        threads.copy = channel->is_one_way && bytes >= SMALLEST_CACHED ? vxm_copy_prefetching
                                                                       : vxm_copy_past_cache;
    const vxm_work_limits before =
        vxm_limit_work((vxm_work_limits){threads.cancel, threads.read_ahead});
    const vxm_status status =
        channel->feed
            ? endpoint->reader->ops->read(endpoint->reader, &box, data, strides, &threads, error)
            : endpoint->writer->ops->write(endpoint->writer, &box, data, strides, &threads, error);
    vxm_limit_work(before);
    return status;
}

/* One block of a box on its way through a ring. */
typedef struct staged_block {
    int64_t first[VXM_AXES];
    vxm_view on_host, on_device;
    void **fence;
} staged_block;

static vxm_view view_of_block(const vxm_block_walk *blocks, const int64_t *first, vxm_view view,
                              int64_t *block_first)
{
    for (int a = 0; a < VXM_AXES; a++) {
        block_first[a] = first[a] + blocks->first[a];
        vxm_view_narrow(&view, a, blocks->first[a], blocks->count[a]);
    }
    return view;
}

static staged_block take_block(vxm_ring *ring, const vxm_block_walk *blocks, const int64_t *first,
                               const vxm_view *view)
{
    staged_block block = {.on_host = vxm_dense_view(ring->staging.host, ring->next * ring->capacity,
                                                    view->type, blocks->count),
                          .fence = &ring->fences[ring->next]};
    block.on_device = view_of_block(blocks, first, *view, block.first);
    ring->next = (ring->next + 1) % VXM_RING_BLOCKS;
    return block;
}

/* Queues a copy for each run that is contiguous on the device, and the block's fence. */
static vxm_status send_block(const vxm_channel *channel, staged_block block, vxm_error *error)
{
    vxm_device *device = channel->site.device;
    vxm_view *far = &block.on_device;
    vxm_merge_axes((vxm_view *[]){far, &block.on_host}, 2);
    const int64_t bytes = far->count[VXM_X] * vxm_item_bytes(far->type);
    int64_t index[VXM_AXES] = {0};
    do {
        char *near = vxm_view_at(&block.on_host, index);
        const int64_t offset = vxm_view_offset(far, index);
        VXM_TRY(channel->feed
                    ? device->ops->upload(device, far->memory, offset, near, bytes, error)
                    : device->ops->download(device, near, far->memory, offset, bytes, error));
    } while (vxm_next_index(VXM_X, far->count, index));
    return device->ops->mark(device, channel->site.queue, block.fence, error);
}

static vxm_status load_staged(const vxm_channel *channel, const int64_t *first,
                              const vxm_view *view, vxm_error *error)
{
    vxm_ring *ring = &channel->worker->uploads;
    const vxm_endpoint_traits end = vxm_traits_of(channel->endpoint);
    vxm_block_walk blocks =
        vxm_cut_blocks(VXM_AXES, view->count, end.chunk, ring->block / vxm_item_bytes(view->type));
    do {
        const staged_block block = take_block(ring, &blocks, first, view);
        VXM_TRY(vxm_await_fence(channel->site.device, *block.fence, error));
        VXM_TRY(move_on_host(channel, block.first, block.on_host, error));
        VXM_TRY(send_block(channel, block, error));
    } while (vxm_next_block(&blocks));
    return VXM_OK;
}

static vxm_status store_staged(const vxm_channel *channel, const int64_t *first,
                               const vxm_view *view, vxm_write_progress *stored, vxm_error *error)
{
    vxm_ring *ring = &channel->worker->downloads;
    const vxm_endpoint_traits end = vxm_traits_of(channel->endpoint);
    stored->block_voxels = ring->block / vxm_item_bytes(view->type);
    vxm_block_walk blocks = vxm_cut_blocks(VXM_AXES, view->count, end.chunk, stored->block_voxels);
    staged_block flying[VXM_RING_BLOCKS];
    bool more = true;
    for (int64_t sent = 0, written = 0; more || written < sent; written++) {
        for (; more && sent < written + VXM_RING_BLOCKS; more = vxm_next_block(&blocks), sent++) {
            flying[sent % VXM_RING_BLOCKS] = take_block(ring, &blocks, first, view);
            VXM_TRY(send_block(channel, flying[sent % VXM_RING_BLOCKS], error));
        }
        const staged_block *block = &flying[written % VXM_RING_BLOCKS];
        VXM_TRY(vxm_await_fence(channel->site.device, *block->fence, error));
        VXM_TRY(move_on_host(channel, block->first, block->on_host, error));
        stored->blocks++;
    }
    return VXM_OK;
}

vxm_status vxm_load_box(const vxm_channel *channel, const int64_t *first, const vxm_view *view,
                        vxm_error *error)
{
    if (channel->route == VXM_THROUGH_STAGING)
        return load_staged(channel, first, view, error);
    if (channel->route == VXM_THROUGH_MEMORY)
        return move_on_host(channel, first, *view, error);
    const vxm_view array = vxm_channel_view(channel, first, view->count);
    return vxm_copy_view(&channel->site, view, &array, error);
}

static vxm_status store_whole(const vxm_channel *channel, const int64_t *first,
                              const vxm_view *view, vxm_write_progress *stored, vxm_error *error)
{
    if (channel->route == VXM_THROUGH_STAGING)
        return store_staged(channel, first, view, stored, error);
    if (channel->route == VXM_THROUGH_MEMORY)
        return move_on_host(channel, first, *view, error);
    const vxm_view array = vxm_channel_view(channel, first, view->count);
    VXM_TRY(vxm_copy_view(&channel->site, &array, view, error));
    return channel->site.device->ops->finish(channel->site.device, channel->site.queue, error);
}

vxm_status vxm_store_box(const vxm_channel *channel, const int64_t *first, const vxm_view *view,
                         vxm_write_progress *stored, vxm_error *error)
{
    if (!stored->blocks)
        return store_whole(channel, first, view, stored, error);
    const vxm_endpoint_traits end = vxm_traits_of(channel->endpoint);
    vxm_block_walk blocks = vxm_cut_blocks(VXM_AXES, view->count, end.chunk, stored->block_voxels);
    int64_t number = 0;
    do {
        if (number++ < stored->blocks)
            continue;
        int64_t block_first[VXM_AXES];
        const vxm_view block = view_of_block(&blocks, first, *view, block_first);
        vxm_write_progress of_block = {.blocks = 0};
        const vxm_status status = store_whole(channel, block_first, &block, &of_block, error);
        stored->is_unknown = status != VXM_OK && of_block.blocks;
        VXM_TRY(status);
        stored->blocks++;
    } while (vxm_next_block(&blocks));
    return VXM_OK;
}
