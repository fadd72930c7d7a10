/* The memory that a pass needs. These are upper bounds, which every slab keeps to. */
#include "plan/budget.h"

#include <stdlib.h>
#include <string.h>

/* Large enough to share among threads, small enough to pin quickly. */
#define STAGING_BLOCK (16 * VXM_MIB)
#define LARGEST_DECODING_BLOCK (64 * VXM_MIB)

vxm_endpoint_traits vxm_traits_of_feed(const vxm_endpoint_traits *stored, const vxm_feed *feed,
                                       bool spills)
{
    vxm_endpoint_traits moved = *stored;
    moved.addressable &= feed->places[VXM_X] == VXM_X;
    for (int a = 0; a < VXM_AXES; a++) {
        const int place = feed->places[a];
        moved.chunk[place] =
            spills && feed->step[place] > 0 ? stored->sequential_chunk[a] : stored->chunk[a];
    }
    return moved;
}

vxm_route vxm_route_of(const vxm_endpoint_traits *end, bool in_place, const vxm_device *device)
{
    if (end->place == VXM_IN_DEVICE_ARRAY)
        return in_place ? VXM_IN_PLACE : VXM_ON_DEVICE;
    if (!device->in_host_memory)
        return VXM_THROUGH_STAGING;
    return in_place ? VXM_IN_PLACE : VXM_THROUGH_MEMORY;
}

vxm_route vxm_feed_route(const vxm_pass *pass, const vxm_constraints *constraints, int feed,
                         const vxm_device *device)
{
    /* The ranges that `wrap` needs must be packed together. */
    const vxm_endpoint_traits *end = &constraints->feeds[feed];
    return vxm_route_of(end, end->addressable && !pass->wraps && pass->feeds[feed].step[VXM_X] == 1,
                        device);
}

vxm_route vxm_result_route(const vxm_constraints *constraints, int result, const vxm_device *device)
{
    const vxm_endpoint_traits *end = &constraints->results[result];
    return vxm_route_of(end, end->addressable || constraints->reads_into_result, device);
}

static int64_t largest_bytes(const vxm_extent *along, vxm_type type)
{
    return vxm_largest_voxels(along) * vxm_item_bytes(type);
}

int64_t vxm_state_offset(const vxm_pass *pass, const vxm_extents *extents, int stage)
{
    int64_t offset = 0;
    for (int s = 0; s < stage; s++) {
        const vxm_node *node = &pass->stages[s].node;
        const int64_t bytes =
            node->reduction.state_bytes +
            node->reduction.planes *
                largest_bytes(vxm_extents_out(pass, extents, s), node->reduction.type);
        offset = vxm_size_add(offset, vxm_round_up(bytes, 64));
    }
    return offset;
}

static void measure_stages(const vxm_pass *pass, const vxm_extents *extents, int thread_count,
                           int64_t *buffers)
{
    for (int s = 0; s < pass->stage_count; s++) {
        const vxm_node *node = &pass->stages[s].node;
        if (node->op->scratch_bytes) {
            int64_t in[VXM_AXES], out[VXM_AXES];
            vxm_largest_counts(vxm_extents_in(pass, extents, s), in);
            vxm_largest_counts(vxm_extents_out(pass, extents, s), out);
            if (node->reduction.entries)
                in[node->reduction.axis] = pass->stages[s].depth;
            buffers[VXM_SCRATCH] =
                vxm_max(buffers[VXM_SCRATCH], node->op->scratch_bytes(node, in, out, thread_count));
        }
        for (int r = 0; r < node->result_count; r++) {
            const int work = pass->stages[s].work[r];
            if (work >= 0)
                buffers[VXM_WORK + work] = vxm_max(
                    buffers[VXM_WORK + work], largest_bytes(vxm_extents_out(pass, extents, s),
                                                            vxm_edge_type(pass, (vxm_edge){s, r})));
        }
    }
    buffers[VXM_STATES] = vxm_state_offset(pass, extents, pass->stage_count);
}

/* Takes the slots for one endpoint, and returns the bytes that go through staging at a time. */
static int64_t take_slots(int64_t *slots, vxm_route route, const vxm_extent *along, vxm_type type)
{
    if (route == VXM_IN_PLACE)
        return 0;
    slots[0] = largest_bytes(along, type);
    for (int a = 0; a < VXM_AXES; a++)
        if (along[a].cuts > 1)
            slots[1] = slots[0];
    return route == VXM_THROUGH_STAGING ? slots[0] : 0;
}

static int64_t block_for(int64_t bytes, int64_t wanted, int64_t affordable)
{
    /* Little data goes in one block; more goes in several, so that filling overlaps sending. */
    const int64_t share = vxm_max(vxm_min(bytes, VXM_MIB), bytes / VXM_RING_BLOCKS);
    const int64_t block = vxm_min(vxm_round_up(wanted > STAGING_BLOCK ? bytes : share, 64), wanted);
    return vxm_min(block, vxm_max(64, affordable / 64 * 64));
}

void vxm_measure_requirement(const vxm_pass *pass, const vxm_constraints *constraints,
                             const vxm_extents *extents, int worker, vxm_requirement *requirement)
{
    const vxm_device *device = constraints->workers[worker].device;
    memset(requirement, 0, sizeof *requirement);
    measure_stages(pass, extents, device->runs_on_host ? constraints->compute_threads : 0,
                   requirement->buffers);
    requirement->buffers[VXM_TABLES] = device->runs_on_host ? 0 : pass->table_bytes;

    int64_t uploaded = 0, downloaded = 0, wanted = STAGING_BLOCK;
    for (int f = 0; f < pass->feed_count && !constraints->reads_into_result; f++) {
        const vxm_type type = pass->feeds[f].image.type;
        const vxm_extent *along = extents->of[f];
        uploaded = vxm_max(uploaded,
                           take_slots(&requirement->buffers[VXM_FEED_SLOTS + 2 * f],
                                      vxm_feed_route(pass, constraints, f, device), along, type));
        /* A block must hold a chunk for every thread that decodes into it. */
        const int64_t chunk =
            vxm_product(constraints->feeds[f].chunk, VXM_AXES) * vxm_item_bytes(type);
        wanted =
            vxm_max(wanted, vxm_max(chunk, vxm_min(vxm_size_mul(chunk, constraints->read_threads),
                                                   LARGEST_DECODING_BLOCK)));
    }
    for (int r = 0; r < pass->result_count; r++)
        downloaded =
            vxm_max(downloaded, take_slots(&requirement->buffers[VXM_RESULT_SLOTS + 2 * r],
                                           vxm_result_route(constraints, r, device),
                                           vxm_extents_out(pass, extents, pass->results[r].stage),
                                           vxm_edge_type(pass, pass->results[r])));
    const int64_t affordable = constraints->host_memory / constraints->worker_count /
                               VXM_RING_BLOCKS / (device->spends_host_memory ? 8 : 2);
    requirement->upload_block = block_for(uploaded, vxm_round_up(wanted, 64), affordable);
    requirement->download_block = block_for(downloaded, STAGING_BLOCK, affordable);

    for (int b = 0; b < VXM_FEED_SLOTS + 2 * pass->feed_count; b++) {
        requirement->device_bytes =
            vxm_size_add(requirement->device_bytes, requirement->buffers[b]);
        requirement->largest_buffer = vxm_max(requirement->largest_buffer, requirement->buffers[b]);
    }
    requirement->host_bytes =
        vxm_size_add(VXM_RING_BLOCKS * (requirement->upload_block + requirement->download_block),
                     device->spends_host_memory ? requirement->device_bytes : 0);
}
