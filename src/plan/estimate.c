/* A rough model of the time that a pass takes. It only has to rank the ways of cutting one pass,
 * and to tell a short job from a long one. Times are in nanoseconds. */
#include <stdlib.h>

#include "plan/batches.h"

#define STAGED_BYTE 0.03
#define COPIED_BYTE 0.1
#define ON_DEVICE_BYTE 0.001
#define DECODED_BYTE 4.0
/* Written to a scratch file, and read from it again. */
#define GATHERED_BYTE 1.0
#define FILE_RUN 1500.0
#define ARRAY_RUN 30.0
#define ROUND_TRIP 50e6 /* to a server */
#define CPU_STAGE 100e3
#define GPU_STAGE 40e3
/* Getting a byte of buffer, which keeps tiles from growing for no gain. */
#define HOST_BUFFER_BYTE 0.05
#define GPU_BUFFER_BYTE 0.0001
/* An array on the card has no copies to hide a cut behind. */
#define RESIDENT_BUFFER_BYTE 0.00002
/* Starting on a row costs as much as this many voxels of it. */
#define ROW_VOXELS 48.0
#define PREPARED_VALUE 200.0
/* One GPU thread takes a line of a reduction in order. */
#define GPU_REDUCED_VALUE 30.0

/* The work of an affine access goes by the outputs, and not by the box round their inputs. */
static double affine_work(const vxm_node *node, int axis, double outputs)
{
    return outputs * (double)node->in.shape[axis] / (double)node->out.shape[node->follows[axis]];
}

static double count_operations(const vxm_pass *pass, const vxm_extents *extents, double row_voxels)
{
    double operations = 0;
    for (int s = 0; s < pass->stage_count; s++) {
        const vxm_node *node = &pass->stages[s].node;
        const vxm_extent *in = vxm_extents_in(pass, extents, s),
                         *out = vxm_extents_out(pass, extents, s);
        if (s && pass->stages[s - 1].into_reduction)
            continue;
        double voxels = 1;
        for (int a = 0; a < VXM_AXES; a++) {
            /* Filters take z first, and so only read its halo. */
            double total =
                a == VXM_Z && vxm_is_window(&node->footprint[a]) ? out[a].total : in[a].total;
            /* But a filter by blocks transforms each frame of its halo, and only the rest back. */
            if (a == VXM_Z && node->footprint[VXM_X].block)
                total = (in[a].total + out[a].total) / 2;
            if (node->affine[a])
                total = affine_work(node, a, out[node->follows[a]].total);
            if (row_voxels > 0 && node->grain[a])
                voxels *=
                    (double)vxm_round_up(out[a].largest, node->grain[a]) / (double)out[a].largest;
            /* A stage takes only its own part of an image that others need more of. */
            if (pass->branches && node->footprint[a].step && !node->footprint[a].block)
                total = fmin(total, out[a].total * (double)llabs(node->footprint[a].step) +
                                        out[a].cuts * (double)(node->footprint[a].width - 1));
            if (a == VXM_X)
                total += (in[a].cuts - 1) * row_voxels;
            /* Each slab of a reduction reads and writes its state. */
            if (row_voxels > 0 && vxm_reduces_in_order(&pass->stages[s]) &&
                a == node->reduction.axis)
                total += 2 * (in[a].cuts - 1);
            voxels *= total;
        }
        operations += voxels * node->operations;
        /* Each slab prepares both its voxels and its entries. */
        if (row_voxels > 0 && node->reduction.entries)
            operations +=
                PREPARED_VALUE *
                (voxels * (double)vxm_ceil_div(node->reduction.entries, pass->stages[s].depth) +
                 (double)vxm_tile_count(pass) * (double)node->reduction.entries *
                     (double)in[node->reduction.axis].largest);
    }
    return operations;
}

double vxm_longest_launch_nanoseconds(const vxm_pass *pass, const vxm_extents *extents,
                                      const vxm_device *device)
{
    double longest = 0;
    for (int s = 0; s < pass->stage_count && device->float64_slowdown; s++) {
        const vxm_stage *stage = &pass->stages[s];
        const vxm_node *node = &stage->node;
        if (node->op->paces)
            continue;
        const vxm_extent *in = vxm_extents_in(pass, extents, s),
                         *out = vxm_extents_out(pass, extents, s);
        /* Keys may spare a search most of its entries, but need not. */
        double operations = node->reduction.entries ? (double)stage->depth / 2 : node->operations;
        /* A filter works on its halo only along y, whose rows it first filters along x. */
        for (int a = 0; a < VXM_AXES; a++) {
            const int to = node->follows[a];
            const int64_t made = vxm_round_up(out[to].largest, vxm_max(node->grain[to], 1));
            if (node->affine[a])
                operations *= affine_work(node, a, (double)made);
            else
                operations *=
                    (double)(a != VXM_Y && vxm_is_window(&node->footprint[a]) ? out : in)[a]
                        .largest;
        }
        longest = fmax(longest, operations * (node->bits == 64 ? device->float64_slowdown : 1) /
                                    device->operations_per_ns);
        if (vxm_reduces_in_order(stage) && !node->reduction.entries)
            longest = fmax(longest, (double)stage->depth * GPU_REDUCED_VALUE);
    }
    return longest;
}

/* Whether a worker's next slab is its last one's neighbour along z, and keeps their overlap. */
static bool keeps_overlap(const vxm_pass *pass, const vxm_constraints *constraints)
{
    for (int s = 0; s < pass->stage_count; s++) {
        const vxm_stage *stage = &pass->stages[s];
        /* Under a shear, the next slab needs other rows or columns. */
        for (int a = VXM_Y; a < VXM_AXES && stage->node.mapping; a++)
            if (stage->node.affine[a] && stage->node.affine[a]->slope[VXM_Z])
                return false;
        if (vxm_reduces_in_order(stage) && stage->depth < vxm_reduction_length(&stage->node))
            return stage->node.reduction.axis == VXM_Z;
    }
    return constraints->worker_count == 1 && constraints->rank_count == 1;
}

typedef struct traffic {
    double bytes, kept_bytes, runs, decoded_bytes, chunks_at_once;
} traffic;

static traffic measure_traffic(const vxm_extent *along, const int64_t *shape, const int64_t *step,
                               const int64_t *chunk, vxm_type type, double fresh_z)
{
    traffic moved = {.bytes = (double)vxm_type_size(type), .runs = 1, .chunks_at_once = 1};
    moved.decoded_bytes = moved.bytes;
    bool contiguous = true;
    for (int a = VXM_AXES - 1; a >= 0; a--) {
        const double total = along[a].total * (a == VXM_Z ? fresh_z : 1), size = (double)chunk[a];
        const double stride = fmin((double)llabs(step[a]), size);
        const bool aligned = along[a].largest % chunk[a] == 0 && total == (double)shape[a];
        const double decoded = fmin(total * stride + (aligned ? 0 : along[a].cuts * (size - 1)),
                                    along[a].cuts * (double)shape[a]);
        moved.bytes *= total;
        moved.runs *= contiguous ? along[a].cuts : total;
        moved.decoded_bytes *= decoded;
        moved.chunks_at_once *= fmax(1, decoded / along[a].cuts / size);
        contiguous &= along[a].largest == shape[a];
    }
    moved.kept_bytes = moved.bytes * (1 / fresh_z - 1);
    return moved;
}

static traffic feed_traffic(const vxm_pass *pass, const vxm_constraints *constraints,
                            const vxm_extents *extents, int f)
{
    const vxm_feed *feed = &pass->feeds[f];
    const vxm_extent *along = extents->of[f];
    const int64_t length = feed->selected->image->shape[VXM_Z];
    const double fresh_z =
        keeps_overlap(pass, constraints) ? fmin(1, (double)length / along[VXM_Z].total) : 1;
    return measure_traffic(along, feed->image.shape, feed->step, constraints->feeds[f].chunk,
                           feed->image.type, fresh_z);
}

static double moving_time(const traffic *moved, const vxm_endpoint_traits *end, vxm_route route,
                          const vxm_constraints *constraints)
{
    if (route == VXM_IN_PLACE)
        return 0;
    if (route == VXM_ON_DEVICE)
        return (moved->bytes + moved->kept_bytes) * ON_DEVICE_BYTE;
    const double thread_count = constraints->read_threads;
    double time = route == VXM_THROUGH_STAGING
                      ? moved->bytes * STAGED_BYTE + moved->kept_bytes * ON_DEVICE_BYTE
                      : (moved->bytes + moved->kept_bytes) * COPIED_BYTE;
    time += moved->runs * (end->place == VXM_IN_STREAM ? FILE_RUN : ARRAY_RUN) / thread_count;
    if (end->compressed)
        time += moved->decoded_bytes * DECODED_BYTE / fmin(thread_count, moved->chunks_at_once);
    return time;
}

/* Unless tiles are as deep as the result's chunks, those are gathered on disk. A series of
 * sinograms has a file for each row, with all its frames, so that none is then finished before the
 * end. */
static double gathering_time(const traffic *moved, const vxm_extent *along,
                             const vxm_endpoint_traits *result)
{
    if (along[VXM_Z].largest >= result->chunk[VXM_Z] || along[VXM_Y].total <= 1)
        return 0;
    const double files = result->chunk[VXM_Y] == 1 ? along[VXM_Y].total : 0;
    return moved->bytes * GATHERED_BYTE + files * along[VXM_Z].cuts * FILE_RUN;
}

vxm_estimate vxm_estimate_pass(const vxm_pass *pass, const vxm_constraints *constraints,
                               const vxm_extents *extents, const vxm_requirement *first_requirement)
{
    static const int64_t ones[VXM_AXES] = {1, 1, 1, 1, 1, 1};
    vxm_estimate estimate = {.operations = count_operations(pass, extents, 0)};
    const double effort = count_operations(pass, extents, ROW_VOXELS);
    const double tiles = (double)vxm_tile_count(pass);
    const double slabs = tiles * (double)vxm_slabs_per_tile(pass);
    traffic fed[VXM_MAX_FEEDS];
    for (int f = 0; f < pass->feed_count; f++) {
        fed[f] = feed_traffic(pass, constraints, extents, f);
        estimate.read_bytes += fed[f].bytes;
        estimate.decoded_bytes[f] = fed[f].bytes;
        if (!constraints->feeds[f].compressed)
            continue;
        /* A chunk larger than a staging block is decoded for each block. */
        const int64_t chunk = vxm_product(constraints->feeds[f].chunk, VXM_AXES);
        const int64_t voxels = vxm_min(chunk, vxm_largest_voxels(extents->of[f]));
        if (first_requirement->upload_block)
            fed[f].decoded_bytes *=
                (double)vxm_ceil_div(voxels * vxm_item_bytes(pass->feeds[f].image.type),
                                     first_requirement->upload_block);
        estimate.decoded_bytes[f] = fed[f].decoded_bytes;
    }

    double rate = 0, slowest = 0;
    for (int w = constraints->worker_count - 1; w >= 0; w--) {
        const vxm_device *device = constraints->workers[w].device;
        const double compute = effort / device->operations_per_ns /
                               (device->runs_on_host ? constraints->compute_threads : 1);
        double reading = 0, writing = 0;
        for (int f = 0; f < pass->feed_count; f++)
            reading += moving_time(&fed[f], &constraints->feeds[f],
                                   vxm_feed_route(pass, constraints, f, device), constraints) +
                       constraints->feeds[f].is_remote * slabs * ROUND_TRIP;
        for (int r = 0; r < pass->result_count; r++) {
            const int end = pass->results[r].stage;
            const traffic moved =
                measure_traffic(vxm_extents_out(pass, extents, end), pass->stages[end].box.count,
                                ones, ones, vxm_edge_type(pass, pass->results[r]), 1);
            writing += moving_time(&moved, &constraints->results[r],
                                   vxm_result_route(constraints, r, device), constraints);
            writing += gathering_time(&moved, vxm_extents_out(pass, extents, end),
                                      &constraints->results[r]);
        }
        /* The first slab and the last tile have nothing to overlap with. */
        const double alone =
            compute + reading + writing + fmin(compute, reading) / slabs +
            fmin(compute + reading, writing) / tiles +
            slabs * pass->stage_count * (device->runs_on_host ? CPU_STAGE : GPU_STAGE);
        rate += 1 / alone;
        slowest = fmax(slowest, alone);
        estimate.compute_nanoseconds = compute;
    }
    const double buffer_byte = constraints->workers[0].device->spends_host_memory ? HOST_BUFFER_BYTE
                               : constraints->feeds[0].place == VXM_IN_DEVICE_ARRAY
                                   ? RESIDENT_BUFFER_BYTE
                                   : GPU_BUFFER_BYTE;
    /* The others wait while the last tile, or the last batch, is made. */
    const double waiting =
        constraints->rank_count > 1
            ? 1 / rate / (double)vxm_smallest_batches(pass, constraints).count / 2
            : 0;
    estimate.nanoseconds = 1 / rate / constraints->rank_count +
                           fmax(waiting, constraints->worker_count > 1 ? slowest / tiles / 2 : 0) +
                           (double)first_requirement->device_bytes * buffer_byte;
    return estimate;
}
