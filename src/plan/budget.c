/* The memory that a pass needs. These are upper bounds, which every slab keeps to. */
#include "plan/budget.h"

#include <stdlib.h>
#include <string.h>

/* Large enough to share among threads, small enough to pin quickly. */
#define STAGING_BLOCK (16 * VXM_MIB)
#define LARGEST_DECODING_BLOCK (64 * VXM_MIB)

static vxm_route route_of(const vxm_endpoint_traits *end, bool in_place, const vxm_device *device)
{
    if (end->place == VXM_IN_CUDA_ARRAY)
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
    return route_of(end, end->addressable && !pass->wraps && pass->feeds[feed].step[VXM_X] == 1,
                    device);
}

vxm_route vxm_result_route(const vxm_constraints *constraints, int result, const vxm_device *device)
{
    return route_of(&constraints->results[result], constraints->results[result].addressable,
                    device);
}

static void measure_axis(const vxm_pass *pass, int a, vxm_extents *extents)
{
    const int64_t shape = vxm_pass_shape(pass)[a];
    vxm_extent extent = {pass->tile[a], (double)shape, (double)vxm_ceil_div(shape, pass->tile[a])};
    extents->of[pass->stage_count][a] = extent;
    /* A wrapped span is one run round the end of the axis, and grows as one, until a change of
     * length parts its two ends. */
    int64_t runs = 1;
    bool wrapped = false;
    for (int s = pass->stage_count - 1; s >= 0; s--) {
        const vxm_stage *stage = &pass->stages[s];
        const int64_t out_length = stage->node.out.shape[a];
        a = vxm_input_axis(&stage->node, a);
        const vxm_footprint *footprint = &stage->node.footprint[a];
        const int64_t length = stage->node.in.shape[a], step = llabs(footprint->step);
        if (vxm_stage_reduces(stage) && a == stage->node.reduction.axis &&
            !stage->node.reduction.entries) {
            extent = (vxm_extent){stage->depth, (double)length,
                                  (double)vxm_ceil_div(length, stage->depth)};
        } else if (vxm_is_window(footprint)) {
            wrapped |= footprint->border == VXM_WRAP;
            extent.largest +=
                runs + wrapped > VXM_MAX_SPAN_RANGES ? length : runs * (footprint->width - 1);
            extent.total += (extent.cuts - 1) * (double)(footprint->width - 1);
        } else {
            extent.largest = (extent.largest - 1) * step + footprint->width;
            extent.total = (extent.total - extent.cuts) * (double)step +
                           extent.cuts * (double)footprint->width;
            if (wrapped && length != out_length) {
                runs++;
                wrapped = false;
            }
        }
        extent.largest = vxm_min(extent.largest, length);
        extent.total = fmin(extent.total, extent.cuts * (double)extent.largest);
        extents->of[s][a] = extent;
    }
}

void vxm_measure_extents(const vxm_pass *pass, vxm_extents *extents)
{
    for (int a = 0; a < VXM_AXES; a++)
        measure_axis(pass, a, extents);
}

void vxm_feed_extents(const vxm_pass *pass, const vxm_extents *extents, int feed, vxm_extent *along)
{
    const vxm_feed *fed = &pass->feeds[feed];
    for (int a = 0; a < VXM_AXES; a++) {
        const int64_t length = fed->image.shape[a];
        along[a] = length == 1 || fed->whole >> a & 1 ? (vxm_extent){length, (double)length, 1}
                                                      : extents->of[fed->stage + 1][a];
    }
    if (!fed->listed)
        return;
    /* A list that does not fit comes again for each tile. */
    const int64_t depth = pass->stages[fed->stage].depth, entries = fed->image.shape[VXM_Y];
    const double rounds = depth < entries ? (double)vxm_tile_count(pass) : 1;
    along[VXM_Y] = (vxm_extent){depth, rounds * (double)entries,
                                rounds * (double)vxm_ceil_div(entries, depth)};
}

static void largest_counts(const vxm_extent *along, int64_t *count)
{
    for (int a = 0; a < VXM_AXES; a++)
        count[a] = along[a].largest;
}

int64_t vxm_largest_voxels(const vxm_extent *along)
{
    int64_t count[VXM_AXES];
    largest_counts(along, count);
    return vxm_product(count, VXM_AXES);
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
            pass->stages[s].surveys
                ? node->survey_bytes
                : node->reduction.planes * largest_bytes(extents->of[s + 1], node->reduction.type);
        offset = vxm_size_add(offset, vxm_round_up(bytes, 64));
    }
    return offset;
}

static void measure_stages(const vxm_pass *pass, const vxm_extents *extents, int thread_count,
                           int64_t *buffers)
{
    for (int s = 0; s < pass->stage_count; s++) {
        const vxm_node *node = &pass->stages[s].node;
        if (node->step->scratch_bytes) {
            int64_t in[VXM_AXES], out[VXM_AXES];
            largest_counts(extents->of[s], in);
            largest_counts(extents->of[s + 1], out);
            if (node->reduction.entries)
                in[node->reduction.axis] = pass->stages[s].depth;
            buffers[VXM_SCRATCH] = vxm_max(buffers[VXM_SCRATCH],
                                           node->step->scratch_bytes(node, in, out, thread_count));
        }
        if (s + 1 < pass->stage_count && !pass->stages[s].into_reduction)
            buffers[VXM_WORK + s % 2] = vxm_max(buffers[VXM_WORK + s % 2],
                                                largest_bytes(extents->of[s + 1], node->out.type));
    }
    buffers[VXM_STATES] = vxm_state_offset(pass, extents, pass->stage_count);
}

/* Takes the slots for one end, and returns the bytes that go through staging at a time. */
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
    for (int f = 0; f < pass->feed_count; f++) {
        const vxm_type type = pass->feeds[f].image.type;
        vxm_extent along[VXM_AXES];
        vxm_feed_extents(pass, extents, f, along);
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
                                           extents->of[pass->stage_count], pass->result_types[r]));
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
