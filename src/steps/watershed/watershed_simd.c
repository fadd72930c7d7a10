/* The stages and their rounds, on the CPU and on a GPU. The CPU relaxes a tile with a queue. */
#include "kernel/simd.h"
#include "steps/watershed/flood.h"
#include "steps/watershed/watershed.cl"

VXM_GPU_MODULES(watershed);

/* Looking at the notes makes a GPU wait, and a round without work costs it less. */
enum { GPU_ROUNDS_A_LOOK = 4 };

/* One thread's tile. Cells of the halo have a rule of 0. */
typedef struct tile_memory {
    key *cells, *rules;
    uint32_t *queue;
    uint8_t *states;
    int32_t count;
} tile_memory;

enum { QUEUED = 1, CHANGED = 2 };

/* No other thread writes these, so they need no atomic operations. */
INLINE void load_own_cells(const vxm_flood_arguments *a, char *out, int64_t voxel, int32_t count,
                           key *restrict cells)
{
    const uint32_t *restrict values = (const uint32_t *)VALUES + voxel;
    const uint32_t negates = a->stage == VXM_BASINS ? ~0U : 0;
    if (has_wide_values(a))
        memcpy(cells, (const key *)VALUES + voxel, (size_t)count * sizeof(key));
    else
        for (int32_t x = 0; x < count; x++)
            cells[x] = (values[x] ^ negates) - negates;
}

/* A tile's rows are too short for the hardware to foresee. */
INLINE void prefetch_row(const vxm_flood_arguments *a, char *out, char *scratch, int64_t voxel,
                         int32_t count)
{
    const int64_t item = has_wide_values(a) ? 8 : 4;
    for (int64_t x = -1; voxel >= 0 && x < count + CACHE_LINE / 4; x += CACHE_LINE / 4) {
        prefetch((uintptr_t)VALUES + (uintptr_t)((voxel + x) * item));
        prefetch((uintptr_t)RULES + (uintptr_t)(voxel + x) * sizeof(key));
    }
}

/* Queues those of the cells that have a rule, and returns the queue's new length. */
INLINE int32_t queue_cells(const tile_memory *tile, int32_t length, int32_t first, int32_t end)
{
    for (int32_t cell = first; cell < end; cell += LANES) {
        const key_vector rules = (key_vector)load_bits((const char *)(tile->rules + cell));
        const unsigned wanted = (1U << LOWER(end - cell, LANES)) - 1;
        for (unsigned bits = lanes_set((key_vector)(rules != 0)) & wanted; bits; bits &= bits - 1) {
            tile->queue[length++] = (uint32_t)(cell + TRAILING_ZEROS(bits));
            tile->states[cell + TRAILING_ZEROS(bits)] = QUEUED;
        }
    }
    return length;
}

/* Returns the length of the queue, which gets the voxels that have a rule: all of them, or if the
 * tile `was_settled` those on its faces. */
INLINE int32_t load_tile(const vxm_flood_arguments *a, char *out, char *scratch,
                         const tile_place *place, const tile_memory *tile, bool was_settled)
{
    const int32_t own = LOWER(1 << a->tile_bits[2], a->shape[2] - place->corner[2]),
                  depth = a->cells[0] - 2 * a->halo[0], height = a->cells[1] - 2 * a->halo[1];
    memset(tile->cells, 0, (size_t)tile->count * sizeof(key));
    memset(tile->rules, 0, (size_t)tile->count * sizeof(key));
    memset(tile->states, 0, (size_t)tile->count);
    int32_t length = 0;
    for (int32_t z = -a->halo[0]; z < depth + a->halo[0]; z++) {
        for (int32_t y = -a->halo[1]; y < height + a->halo[1]; y++) {
            const int64_t voxel = voxel_in_tile(a, place, z, y, 0);
            const int32_t cell = cell_in_tile(a, z, y, 0);
            if (voxel < 0)
                continue;
            prefetch_row(a, out, scratch, voxel_in_tile(a, place, z + 1, y, 0), own);
            if (place->corner[2])
                tile->cells[cell - 1] = load_value(a, out, voxel - 1);
            if (place->corner[2] + own < a->shape[2])
                tile->cells[cell + own] = load_value(a, out, voxel + own);
            if (z < 0 || z == depth || y < 0 || y == height) {
                for (int32_t x = 0; x < own; x++)
                    tile->cells[cell + x] = load_value(a, out, voxel + x);
                continue;
            }
            load_own_cells(a, out, voxel, own, tile->cells + cell);
            memcpy(tile->rules + cell, RULES + voxel, (size_t)own * sizeof(key));
            const bool is_face = !z || z == depth - 1 || (a->halo[1] && (!y || y == height - 1));
            if (was_settled && !is_face && own > 1)
                length = queue_cells(tile, queue_cells(tile, length, cell, cell + 1),
                                     cell + own - 1, cell + own);
            else
                length = queue_cells(tile, length, cell, cell + own);
        }
    }
    return length;
}

INLINE void drain_queue(const vxm_flood_arguments *a, const tile_memory *tile, int32_t length)
{
    key *restrict cells = tile->cells;
    const key *restrict rules = tile->rules;
    uint8_t *restrict states = tile->states;
    for (int32_t head = 0, tail = length; head != tail; head = head == tile->count ? 0 : head + 1) {
        const int32_t cell = (int32_t)tile->queue[head];
        const key rule = rules[cell], named = a->stage == VXM_LEVELS ? ~(key)0 : rule;
        key best = 0;
        for (int n = 0; n < a->neighbours; n++) {
            const key theirs = cells[cell + a->in_tile[n]] & (0 - (named >> n & 1));
            best = HIGHER(best, theirs);
        }
        best = offer_of(a, best, rule);
        states[cell] &= CHANGED;
        if (best <= cells[cell])
            continue;
        cells[cell] = best;
        states[cell] = CHANGED;
        for (int n = 0; n < a->neighbours; n++) {
            const int32_t other = cell + a->in_tile[n];
            /* The neighbours are listed so that opposite ones add up to the last. */
            const key theirs = rules[other];
            const bool takes = a->stage == VXM_LEVELS ? theirs > cells[other]
                                                      : theirs >> (a->neighbours - 1 - n) & 1;
            const bool joins = takes & (best > cells[other]) & !(states[other] & QUEUED);
            states[other] |= joins;
            tile->queue[tail] = (uint32_t)other;
            tail += joins;
            tail = tail > tile->count ? 0 : tail;
        }
    }
}

INLINE uint32_t store_tile(const vxm_flood_arguments *a, char *out, const tile_place *place,
                           const tile_memory *tile)
{
    uint32_t changes = 0;
    const int32_t width = a->cells[2] - 2 * a->halo[2];
    for (int32_t z = 0; z < a->cells[0] - 2 * a->halo[0]; z++) {
        for (int32_t y = 0; y < a->cells[1] - 2 * a->halo[1]; y++) {
            const int64_t voxel = voxel_in_tile(a, place, z, y, 0);
            const int32_t cell = cell_in_tile(a, z, y, 0);
            const uint8_t *states = tile->states + cell;
            for (const uint8_t *at = states;
                 (at = memchr(at, CHANGED, (size_t)(states + width - at)));) {
                for (; at < states + width && *at; at++) {
                    const int32_t x = (int32_t)(at - states);
                    put_value(a, out, voxel + x, tile->cells[cell + x]);
                    changes |= changes_at(a, place, z, y, x);
                }
            }
        }
    }
    return changes;
}

static void relax_tiles(const void *user, int64_t first, int64_t end, int thread)
{
    const vxm_launch *launch = user;
    const vxm_flood_arguments copy = *(const vxm_flood_arguments *)launch->arguments, *a = &copy;
    char *out = launch->buffers[VXM_OUT_BUFFER], *scratch = launch->buffers[VXM_SCRATCH_BUFFER];
    tile_memory tile = {.count = a->cells[0] * a->cells[1] * a->cells[2]};
    tile.cells = (key *)(scratch + a->notes + VXM_FLOOD_NOTES +
                         thread * vxm_flood_thread_bytes(a, VXM_BITS));
    tile.rules = tile.cells + tile.count;
    tile.queue = (uint32_t *)(tile.rules + tile.count);
    tile.states = (uint8_t *)(tile.queue + tile.count + 1);
    for (int64_t turn = first; turn < end; turn++) {
        /* To and fro. A tile that an earlier one wakes is taken in the same round, and only then.
         */
        const uint32_t number = (uint32_t)(a->round % 2 ? turn : a->items.total - 1 - turn);
        const uint32_t stamp = __atomic_exchange_n(STAMPS + number, 0, __ATOMIC_SEQ_CST);
        if (!stamp)
            continue;
        const tile_place place = place_of_tile(a, number);
        drain_queue(a, &tile, load_tile(a, out, scratch, &place, &tile, stamp == 2));
        const uint32_t changes = store_tile(a, out, &place, &tile);
        for (int n = 0; n < a->neighbours; n++)
            wake_neighbour(a, scratch, number, &place, changes, n);
    }
}

static vxm_status settle(const vxm_call *call, vxm_launch *launch, vxm_flood_arguments *a,
                         vxm_error *error)
{
    const vxm_site *site = &call->site;
    const bool on_host = site->device->runs_on_host;
    const int64_t tiles = (a->notes - a->stamps) / 4;
    const vxm_view in =
        vxm_with_volume_last(&((const vxm_flooding *)call->node->table)->volume, call->in);
    VXM_TRY(vxm_clear_bytes(site, call->scratch, a->stamps, 4 * tiles + VXM_FLOOD_NOTES, error));
    VXM_TRY(vxm_run_segments(site, launch, ITEMS(make_rules), in.count, 4, error));
    launch->kernel = "relax_tiles";
    launch->blocks = a->items.total = (uint32_t)vxm_count_flood_tiles(a, call->in.count);
    uint32_t notes[2] = {1, 0};
    for (a->round = 1; notes[0] >= (uint32_t)a->round;) {
        if (site->threads.cancel && atomic_load(site->threads.cancel))
            return VXM_FAIL_CANCELLED(error);
        for (int i = 0; i < (on_host ? 1 : GPU_ROUNDS_A_LOOK); i++, a->round++)
            VXM_TRY(on_host ? vxm_for_ranges(site, launch->blocks, a->tiles[2], relax_tiles, launch,
                                             error)
                            : site->device->ops->launch(site->device, site->queue, launch, error));
        VXM_TRY(vxm_peek(site, notes, call->scratch, a->notes, sizeof notes, error));
    }
    if (call->visit && !(a->is_flat && a->stage == VXM_LEVELS))
        call->visit->changed = notes[1];
    return VXM_OK;
}

vxm_status VXM_SIMD(vxm_flood)(const vxm_call *call, vxm_error *error)
{
    const vxm_flooding *flooding = call->node->table;
    const vxm_visit *visit = call->visit;
    vxm_flood_arguments a =
        vxm_lay_out_flood(call->node, call->in.count, visit, call->site.device->runs_on_host);
    a.relief = vxm_with_volume_last(&flooding->volume, call->in).layout;
    a.seeds = vxm_with_volume_last(&flooding->volume, call->operand[0]).layout;
    a.mask = vxm_with_volume_last(&flooding->volume, call->operand[1]).layout;
    vxm_launch launch = vxm_call_launch(call, OWN_MODULE(watershed), NULL, &a, sizeof a);
    if (visit) {
        for (int stage = 0; stage < VXM_FLOOD_STAGES; stage++)
            a.planes[stage] = call->out[call->node->sweeps->each[stage].plane].layout.offset;
        a.stage = visit->sweep;
        a.slab_axis = call->node->sweeps->is_inner;
        a.has_before = visit->has_before;
        a.has_after = visit->has_after;
        return settle(call, &launch, &a, error);
    }
    launch.buffers[VXM_OUT_BUFFER] = call->scratch;
    for (a.stage = 0; a.stage < VXM_FLOOD_STAGES; a.stage++)
        VXM_TRY(settle(call, &launch, &a, error));
    int64_t first[VXM_AXES];
    const vxm_view out = vxm_wanted_part(call, &flooding->volume, first);
    vxm_view made = vxm_dense_view(call->scratch, a.planes[VXM_BASINS], VXM_UINT32,
                                   vxm_with_volume_last(&flooding->volume, call->in).count);
    for (int axis = 0; axis < VXM_AXES; axis++)
        vxm_view_narrow(&made, axis, first[axis], out.count[axis]);
    return vxm_copy_view(&call->site, &out, &made, error);
}
