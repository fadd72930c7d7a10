/* How deep the slabs of sweeps and their pieces are, within the caps. */
#include <stdlib.h>
#include <string.h>

#include "run/sweeper.h"

/* Pinning staging memory takes long, so a piece goes in several blocks, unless those would be too
 * small for the bus. */
#define STAGING_BLOCK (16 * VXM_MIB)
#define SMALL_STAGING_BLOCK (4 * VXM_MIB)
/* On the CPU a piece should stay in the cache, but along an inner axis it costs a read for each
 * frame. On a GPU each one costs a wait. */
#define CPU_PIECE_BYTES (4 * VXM_MIB)
#define INNER_PIECE_BYTES (16 * VXM_MIB)
#define GPU_PIECE_BYTES (128 * VXM_MIB)

/* A first visit looks ahead by this share of its slab, and at most by the size of a large object.
 */
enum { AHEAD_SHARE = 4, FARTHEST_AHEAD = 64 };
/* A slab has a position of its own, and one of each neighbour's. */
enum { THINNEST = 3 };

static int64_t length_of(const vxm_sweeper *self)
{
    return self->count[self->node->sweeps->axis];
}

void vxm_count_positions(const vxm_sweeper *self, int64_t positions, int64_t *count)
{
    memcpy(count, self->count, sizeof self->count);
    count[self->node->sweeps->axis] = positions;
}

static int64_t voxels_in(const vxm_sweeper *self, int64_t positions)
{
    return vxm_size_mul(vxm_product(self->count, VXM_AXES) / length_of(self), positions);
}

static int64_t most_entries(const vxm_sweeper *self, int64_t positions)
{
    int last = VXM_X;
    while (!vxm_takes_whole_axis(self->node, last))
        last--;
    int64_t count[VXM_AXES];
    vxm_count_positions(self, positions, count);
    return vxm_most_entries(count, count[last], self->node->sweeps->entry_voxels);
}

int64_t vxm_entries_within(const vxm_sweeper *self, int64_t start, int64_t end)
{
    return self->entries_before ? self->entries_before[end] - self->entries_before[start]
                                : most_entries(self, end - start);
}

int64_t vxm_face_offset(const vxm_sweeper *self, int face)
{
    int64_t offset = 0;
    for (int f = 0; f < face; f++)
        offset += vxm_round_up(most_entries(self, 1) * self->node->sweeps->face_entry_bytes[f], 8);
    return offset;
}

static int64_t slab_bytes(const vxm_sweeper *self, int64_t positions, int64_t entries)
{
    int64_t count[VXM_AXES];
    vxm_count_positions(self, positions, count);
    const int threads = self->worker->device->runs_on_host ? self->execution->context->threads : 0;
    return voxels_in(self, positions) > VXM_MAX_VIEW_VOXELS
               ? INT64_MAX
               : self->node->sweeps->slab_bytes(self->node, count, entries, threads);
}

static int64_t input_item_bytes(const vxm_node *node, int input)
{
    return vxm_item_bytes((input ? node->operands[input - 1].value : node->input)->image->type);
}

static int64_t piece_depth_for(const vxm_sweeper *self, int64_t depth)
{
    const vxm_node *node = self->node;
    int64_t item = vxm_item_bytes(node->out.type);
    for (int i = 0; i <= node->operand_count; i++)
        item += input_item_bytes(node, i);
    const bool is_on_host = self->worker->device->runs_on_host;
    const int64_t ample = !is_on_host              ? GPU_PIECE_BYTES
                          : node->sweeps->is_inner ? INNER_PIECE_BYTES
                                                   : CPU_PIECE_BYTES;
    return node->sweeps->keeps_input ? depth
                                     : vxm_max(1, vxm_min(depth / (is_on_host ? 8 : 2),
                                                          ample / item / voxels_in(self, 1)));
}

vxm_requirement vxm_sweep_requirement(const vxm_sweeper *self, int64_t depth)
{
    const vxm_node *node = self->node;
    vxm_requirement requirement = {.buffers[VXM_SCRATCH] =
                                       slab_bytes(self, depth, most_entries(self, depth))};
    if (requirement.buffers[VXM_SCRATCH] == INT64_MAX)
        return (vxm_requirement){.device_bytes = INT64_MAX, .largest_buffer = INT64_MAX};
    const int64_t voxels = voxels_in(self, piece_depth_for(self, depth));
    requirement.buffers[VXM_RESULT_SLOTS] =
        vxm_max(voxels * vxm_item_bytes(node->out.type), vxm_face_offset(self, VXM_FACES));
    for (int i = 0; i <= node->operand_count; i++)
        requirement.buffers[VXM_FEED_SLOTS + i] = voxels * input_item_bytes(node, i);
    for (int b = 0; b < VXM_BUFFER_COUNT; b++) {
        requirement.device_bytes += requirement.buffers[b];
        requirement.largest_buffer = vxm_max(requirement.largest_buffer, requirement.buffers[b]);
    }
    return requirement;
}

static vxm_status refuse(const vxm_sweeper *self, int64_t room, bool is_hosts, vxm_error *error)
{
    const int64_t least =
        vxm_sweep_requirement(self, vxm_min(THINNEST, length_of(self))).device_bytes;
    const char letter = self->node->in.letter[self->node->sweeps->axis];
    if (least == INT64_MAX)
        return VXM_FAIL(
            error, VXM_ERROR_MEMORY,
            "%s: three positions along %c hold more than 2^30 voxels: crop or bin first",
            self->node->step, letter);
    return VXM_FAIL(error, VXM_ERROR_MEMORY,
                    "%s: the memory cap leaves %s, but three positions along %c need %s: raise %s",
                    self->node->step, vxm_size_string(room).text, letter,
                    vxm_size_string(least).text,
                    is_hosts ? "--memory" : "--device-memory, or use the cpu");
}

/* Of so many positions that a slab holds, those beyond its own. */
static int64_t ahead_of(const vxm_sweeper *self, int64_t positions)
{
    return self->node->sweeps->order == VXM_UNTIL_SETTLED
               ? vxm_clamp(positions / AHEAD_SHARE, 1, FARTHEST_AHEAD)
               : 1;
}

/* Takes the deepest slabs that fit, of which there are the fewest to visit again. */
static vxm_status choose_depth(vxm_sweeper *self, int64_t deepest, vxm_requirement *requirement,
                               vxm_error *error)
{
    vxm_execution *execution = self->execution;
    const vxm_device *device = self->worker->device;
    vxm_context_budgets(execution->context, &execution->device_set, execution->budgets);
    int64_t on_host = vxm_max(0, execution->context->memory - vxm_memory_held(execution));
    const int64_t block =
        device->in_host_memory
            ? 0
            : vxm_clamp(on_host / 16 / VXM_RING_BLOCKS / 64 * 64, 64, STAGING_BLOCK);
    on_host = vxm_max(0, on_host - 2 * block * VXM_RING_BLOCKS);
    const int64_t on_device =
        execution->budgets[0].memory - execution->stored_bytes[VXM_IN_DEVICE_MEMORY];
    const bool is_hosts = device->spends_host_memory && on_host <= on_device;
    const int64_t room = is_hosts ? on_host : on_device;
    self->depth = 0;
    for (int64_t step = (int64_t)1 << 30; step; step /= 2) {
        if (self->depth + step > vxm_min(deepest + 2, length_of(self)))
            continue;
        const vxm_requirement needed = vxm_sweep_requirement(self, self->depth + step);
        if (needed.device_bytes <= room && needed.device_bytes < INT64_MAX &&
            needed.largest_buffer <= device->largest_allocation)
            self->depth += step;
    }
    if (self->depth < vxm_min(THINNEST, length_of(self)))
        return refuse(self, room, is_hosts, error);
    self->piece_depth = piece_depth_for(self, self->depth);
    *requirement = vxm_sweep_requirement(self, self->depth);
    int64_t largest = 0;
    for (int b = VXM_RESULT_SLOTS; b < VXM_BUFFER_COUNT; b++)
        largest = vxm_max(largest, requirement->buffers[b]);
    requirement->upload_block = requirement->download_block = vxm_min(
        block, vxm_round_up(vxm_max(largest / 8, vxm_min(largest, SMALL_STAGING_BLOCK)), 64));
    return VXM_OK;
}

vxm_status vxm_estimate_faces(vxm_sweeper *self, int64_t deepest, int64_t *bytes, vxm_error *error)
{
    VXM_TRY(choose_depth(self, deepest, &(vxm_requirement){0}, error));
    /* Stores may yet take their share of the room, and a slab also holds its neighbours' faces. */
    const int64_t held = self->depth - self->depth / VXM_STORE_SHARE,
                  own = vxm_max(1, held - 1 - ahead_of(self, held));
    *bytes = vxm_size_mul(length_of(self) / own, vxm_face_offset(self, VXM_GUESSED_FACE));
    return VXM_OK;
}

/* If an allocation fails all the same, it tries slabs of half the depth. */
vxm_status vxm_provide_for_sweeps(vxm_sweeper *self, int64_t deepest, vxm_error *error)
{
    vxm_requirement requirement;
    VXM_TRY(choose_depth(self, deepest, &requirement, error));
    if (self->execution->explanation)
        return VXM_OK;
    vxm_context_release_buffers(self->execution->context);
    const vxm_status status = vxm_worker_provide(self->worker, &requirement, &(bool){false}, error);
    return status == VXM_ERROR_MEMORY && self->depth > THINNEST
               ? vxm_provide_for_sweeps(self, vxm_max(1, self->depth / 2 - 1), error)
               : status;
}

static int64_t farthest_from(const vxm_sweeper *self, int64_t first)
{
    const int64_t room = slab_bytes(self, self->depth, most_entries(self, self->depth));
    int64_t end = vxm_min(first + self->depth, length_of(self));
    while (self->entries_before && end < length_of(self) &&
           slab_bytes(self, end + 1 - first, vxm_entries_within(self, first, end + 1)) <= room)
        end++;
    return end;
}

static vxm_swept_slab slab_from(const vxm_sweeper *self, int64_t start)
{
    const int64_t farthest = farthest_from(self, vxm_max(start - 1, 0));
    const int64_t ahead = farthest == length_of(self) ? 0 : ahead_of(self, farthest - start);
    return (vxm_swept_slab){start, farthest - ahead, farthest, .is_visited = false};
}

vxm_status vxm_cut_slabs(vxm_sweeper *self, vxm_error *error)
{
    self->slab_count = 0;
    for (int64_t start = 0; start < length_of(self); start = slab_from(self, start).end)
        self->slab_count++;
    free(self->slabs);
    if (!(self->slabs = malloc((size_t)vxm_max(self->slab_count, 1) * sizeof *self->slabs)))
        return VXM_FAIL_MEMORY(error);
    for (int64_t s = 0; s < self->slab_count; s++)
        self->slabs[s] = slab_from(self, s ? self->slabs[s - 1].end : 0);
    return VXM_OK;
}
