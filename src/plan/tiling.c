/* Choosing tiles. Starting from the whole image, one extent at a time is halved: the one that frees
 * memory most cheaply while a cap is exceeded, and then any that saves time. */
#include <stdlib.h>

#include "plan/batches.h"

/* Slabs are kept below these sizes unless that costs much, so that memory does not grow with the
 * job and progress is steady. */
#define CPU_SLAB (64 * VXM_MIB)
#define LARGE_SLAB (256 * VXM_MIB)
#define RESIDENT_SLAB (2 * VXM_GIB)
#define TOLERATED_SLOWDOWN 1.25
#define TOLERATED_REREADING 2.0
/* A GPU cannot be interrupted within a slab. */
#define LONGEST_GPU_SLAB_NS 150e6
/* This holds at any cost, since the driver of a card with a display ends a kernel after 2 s. */
#define LONGEST_LAUNCH_NS 400e6

/* A search for tiles would cost a pass this short more than it could gain. */
#define BRIEF_PASS_NS 300e3

#define FAIR_SHRINKING 0.8
#define WORTHWHILE_TRADE 0.98

typedef enum shortage { NONE, HOST_MEMORY, DEVICE_MEMORY, ALLOCATION, VOXELS } shortage;

typedef struct verdict {
    shortage shortage;
    int worker;
    int64_t needed;
    bool oversized;
    double launch_ns; /* of the longest kernel on any GPU, but at least the limit */
    double bulk;      /* shrinks whenever any buffer or view does */
    vxm_estimate estimate;
} verdict;

static int64_t preferred_slab(const vxm_plan *plan, const vxm_device *device)
{
    if (device->spends_host_memory)
        return vxm_feed_route(&plan->pass, &plan->constraints, 0, device) == VXM_IN_PLACE ||
                       plan->constraints.feeds[0].is_remote
                   ? LARGE_SLAB
                   : CPU_SLAB;
    return plan->constraints.feeds[0].place == VXM_IN_DEVICE_ARRAY
               ? RESIDENT_SLAB
               : vxm_min(LARGE_SLAB, plan->constraints.host_memory / 2);
}

static verdict judge(vxm_plan *plan)
{
    const vxm_pass *pass = &plan->pass;
    const vxm_constraints *constraints = &plan->constraints;
    verdict found = {.shortage = NONE, .launch_ns = LONGEST_LAUNCH_NS};
    vxm_measure_extents(pass, plan->regions, &plan->extents);
    for (int s = 0; s < pass->feed_count + pass->stage_count; s++) {
        if (s < pass->feed_count && pass->feeds[s].operand)
            continue;
        const int64_t voxels = vxm_largest_voxels(plan->extents.of[s]);
        found.bulk += (double)voxels;
        if (voxels > VXM_MAX_VIEW_VOXELS)
            found.shortage = VOXELS;
    }
    const int64_t slab_bytes =
        vxm_largest_voxels(plan->extents.of[0]) * vxm_item_bytes(pass->feeds[0].image.type);
    int64_t host_bytes = 0;
    vxm_requirement requirement = {.device_bytes = 0};
    for (int w = constraints->worker_count - 1; w >= 0; w--) {
        const vxm_budget *worker = &constraints->workers[w];
        vxm_measure_requirement(pass, constraints, &plan->extents, w, &requirement);
        host_bytes = vxm_size_add(host_bytes, requirement.host_bytes);
        found.oversized |= slab_bytes > preferred_slab(plan, worker->device);
        found.launch_ns = fmax(
            found.launch_ns, vxm_longest_launch_nanoseconds(pass, &plan->extents, worker->device));
        /* Second slots come with the first cut, and must not make it look like no progress. */
        for (int b = 0; b < VXM_FEED_SLOTS + 2 * pass->feed_count;
             b += b < VXM_RESULT_SLOTS ? 1 : 2)
            found.bulk += (double)requirement.buffers[b] * (b < VXM_RESULT_SLOTS ? 1 : 2);
        const bool over_cap = requirement.device_bytes > worker->memory;
        if (over_cap || requirement.largest_buffer > worker->device->largest_allocation) {
            found.shortage = over_cap ? DEVICE_MEMORY : ALLOCATION;
            found.worker = w;
            found.needed = over_cap ? requirement.device_bytes : requirement.largest_buffer;
        }
    }
    if (host_bytes > constraints->host_memory) {
        found.shortage = HOST_MEMORY;
        found.needed = host_bytes;
    }
    found.estimate = vxm_estimate_pass(pass, constraints, &plan->extents, &requirement);
    const double slabs = (double)vxm_tile_count(pass) * (double)vxm_slabs_per_tile(pass);
    found.oversized |= !constraints->workers[0].device->runs_on_host &&
                       found.estimate.compute_nanoseconds > slabs * LONGEST_GPU_SLAB_NS;
    return found;
}

/* For each axis of the domain one extent can be chosen: the depth of the slabs if a reduction takes
 * that axis in order, and otherwise the tile's. */
typedef struct knob {
    int64_t *extent;
    int64_t smallest, length;
    bool of_tile;
} knob;

static knob knob_of(vxm_plan *plan, int axis)
{
    vxm_pass *pass = &plan->pass;
    for (int s = pass->stage_count - 1, a = axis; s >= 0; s--) {
        vxm_stage *stage = &pass->stages[s];
        a = vxm_input_axis(&stage->node, a);
        if (!stage->is_sliced || stage->node.reduction.axis != a)
            continue;
        const int64_t length = vxm_reduction_length(&stage->node);
        return (knob){&stage->depth, stage->smallest_depth, length, false};
    }
    return (knob){&pass->tile[axis], pass->smallest_tile[axis],
                  plan->constraints.largest_tile[axis], true};
}

static void set_extents(vxm_plan *plan, bool smallest)
{
    for (int a = 0; a < VXM_AXES; a++) {
        const knob turned = knob_of(plan, a);
        *turned.extent = smallest ? turned.smallest : turned.length;
    }
}

static int64_t halved(const vxm_plan *plan, int axis, int64_t extent)
{
    const int64_t unit = plan->constraints.rank_count > 1 ? plan->constraints.unit[axis] : 1;
    const bool is_depth = axis == VXM_Z;
    int64_t grain = 1;
    for (int s = plan->pass.stage_count - 1; s >= 0; s--) {
        grain = vxm_max(grain, plan->pass.stages[s].node.grain[axis]);
        axis = vxm_input_axis(&plan->pass.stages[s].node, axis);
    }
    int64_t chunk = plan->constraints.feeds[0].chunk[axis];
    if (unit > 1 && extent > unit)
        chunk = unit;
    else if (extent > grain && (chunk < grain || chunk >= extent))
        chunk = grain;
    /* Otherwise, frames that share a chunk of the result would wait for each other in its writer.
     */
    if (chunk == 1 && is_depth && plan->pass.result_count)
        chunk = vxm_max(1, plan->constraints.results[0].chunk[VXM_Z]);
    const int64_t half = vxm_ceil_div(extent, 2);
    return extent > chunk ? vxm_round_up(half, chunk) : half;
}

static bool leaves_worker_idle(const vxm_plan *plan)
{
    return vxm_tile_count(&plan->pass) <
           (int64_t)plan->constraints.worker_count * plan->constraints.rank_count;
}

static bool leaves_rank_idle(const vxm_plan *plan)
{
    return plan->constraints.rank_count > 1 &&
           vxm_smallest_batches(&plan->pass, &plan->constraints).count <
               plan->constraints.rank_count;
}

/* Halves an extent; with `until_smaller`, as often as it takes to free a fair share of the memory,
 * since a tile whose halo spans the axis needs as much input as the whole. */
/* Halos add up over several filters, until small tiles would make the planner cut the pass. A large
 * tile is better than a store. */
static bool piles_up_halos(const vxm_plan *plan, const verdict *then)
{
    int filters = 0;
    for (int s = 0; s < plan->pass.stage_count; s++) {
        const vxm_footprint *footprint = plan->pass.stages[s].node.footprint;
        filters += vxm_is_window(&footprint[VXM_Z]) || vxm_is_window(&footprint[VXM_Y]);
    }
    return filters > 2 && then->estimate.operations > TOLERATED_SLOWDOWN * plan->uncut.operations;
}

/* The inputs of an affine access overlap the more, the thinner its tiles are. A large tile is
 * better than reading them many times. */
static bool rereads_too_much(const vxm_plan *plan, const verdict *now, const verdict *then)
{
    bool is_affine = false;
    for (int s = 0; s < plan->pass.stage_count; s++)
        for (int a = 0; a < VXM_AXES; a++)
            is_affine |= plan->pass.stages[s].node.affine[a] != NULL;
    return is_affine &&
           then->estimate.read_bytes >
               fmax(TOLERATED_REREADING * plan->uncut.read_bytes, now->estimate.read_bytes);
}

static verdict shrink(vxm_plan *plan, int axis, const verdict *now, bool until_smaller)
{
    const knob turned = knob_of(plan, axis);
    int64_t *extent = turned.extent;
    verdict then;
    do {
        *extent = vxm_max(halved(plan, axis, *extent), turned.smallest);
        then = judge(plan);
    } while (until_smaller && *extent > turned.smallest && then.bulk > FAIR_SHRINKING * now->bulk);
    return then;
}

/* Shrinks the best extent other than `spared`, if there is one that must or should be. */
static bool cut_once(vxm_plan *plan, verdict *now, int spared)
{
    const bool needs_batches = leaves_rank_idle(plan),
               needs_tiles = !needs_batches && leaves_worker_idle(plan);
    const bool must_shrink = now->shortage != NONE;
    double best_score = INFINITY;
    int64_t *best = NULL, best_extent = 0;
    verdict best_verdict = *now;
    for (int a = 0; a < VXM_AXES; a++) {
        const knob turned = knob_of(plan, a);
        const int64_t extent = *turned.extent;
        if (extent <= turned.smallest || a == spared)
            continue;
        const verdict then = shrink(plan, a, now, must_shrink);
        const double slowdown = then.estimate.nanoseconds / now->estimate.nanoseconds;
        /* A cut that brings second slots may not fit, but further cuts then will. */
        const bool spreads = needs_tiles || (needs_batches && extent > plan->constraints.unit[a]);
        const bool shortens =
            then.launch_ns < now->launch_ns &&
            then.launch_ns <= fmax(LONGEST_LAUNCH_NS, FAIR_SHRINKING * now->launch_ns);
        const bool wanted = must_shrink || slowdown < 1 || shortens ||
                            (spreads && turned.of_tile) ||
                            (now->oversized && slowdown < TOLERATED_SLOWDOWN &&
                             !piles_up_halos(plan, &then) && !rereads_too_much(plan, now, &then));
        /* Among equals, outer axes go first, which keeps frames whole. */
        const double loss = slowdown - 1 + 1e-4 * (a + 1);
        const double score = loss < 0 ? loss : loss / fmax(log(now->bulk / then.bulk), 1e-6);
        if (wanted && score < best_score) {
            best_score = score;
            best = turned.extent;
            best_extent = *turned.extent;
            best_verdict = then;
        }
        *turned.extent = extent;
    }
    if (best)
        *best = best_extent;
    *now = best_verdict;
    return best != NULL;
}

/* Under a tight cap an early cut may prove a poor one. This undoes one at the others' expense. */
static bool trade_once(vxm_plan *plan, verdict *now)
{
    int64_t before[VXM_AXES];
    for (int a = 0; a < VXM_AXES; a++)
        before[a] = *knob_of(plan, a).extent;
    for (int a = 0; a < VXM_AXES; a++) {
        const knob grown = knob_of(plan, a);
        if (before[a] == grown.length)
            continue;
        *grown.extent = vxm_min(2 * before[a], grown.length);
        verdict then = judge(plan);
        while (then.shortage != NONE && cut_once(plan, &then, a))
            ;
        if (then.shortage == NONE && then.oversized <= now->oversized &&
            then.launch_ns <= now->launch_ns && !leaves_worker_idle(plan) &&
            !leaves_rank_idle(plan) &&
            then.estimate.nanoseconds < WORTHWHILE_TRADE * now->estimate.nanoseconds) {
            *now = then;
            return true;
        }
        for (int b = 0; b < VXM_AXES; b++)
            *knob_of(plan, b).extent = before[b];
    }
    return false;
}

static vxm_status refuse(const vxm_plan *plan, const verdict *smallest, vxm_error *error)
{
    const vxm_budget *worker = &plan->constraints.workers[smallest->worker];
    const vxm_string needed = vxm_size_string(smallest->needed);
    if (smallest->shortage == HOST_MEMORY)
        return VXM_FAIL(error, VXM_ERROR_MEMORY,
                        "the memory cap leaves %s, but the smallest tile needs %s: raise --memory",
                        vxm_size_string(plan->constraints.host_memory).text, needed.text);
    if (smallest->shortage == DEVICE_MEMORY)
        return VXM_FAIL(error, VXM_ERROR_MEMORY,
                        "device %s may use %s of memory, but the smallest tile needs %s: raise "
                        "--device-memory, or use the cpu",
                        worker->device->id, vxm_size_string(worker->memory).text, needed.text);
    if (smallest->shortage == ALLOCATION)
        return VXM_FAIL(error, VXM_ERROR_MEMORY,
                        "device %s allocates at most %s at once, but the smallest tile needs %s: "
                        "use the cpu",
                        worker->device->id,
                        vxm_size_string(worker->device->largest_allocation).text, needed.text);
    return VXM_FAIL(
        error, VXM_ERROR_MEMORY,
        "one voxel of the result needs more than 2^30 of the input at once: use smaller "
        "windows, or bin first");
}

/* Scratch memory that grows with the CPU's threads must leave room for the tiles. */
static void limit_threads(vxm_plan *plan)
{
    vxm_constraints *constraints = &plan->constraints;
    for (int w = 0; w < constraints->worker_count; w++) {
        const vxm_budget *worker = &constraints->workers[w];
        const int64_t share =
            vxm_min(worker->memory, constraints->host_memory / constraints->worker_count);
        const int threads = constraints->compute_threads;
        vxm_requirement alone, requirement;
        constraints->compute_threads = 1;
        vxm_measure_requirement(&plan->pass, constraints, &plan->extents, w, &alone);
        constraints->compute_threads = threads;
        while (worker->device->runs_on_host && constraints->compute_threads > 1) {
            vxm_measure_requirement(&plan->pass, constraints, &plan->extents, w, &requirement);
            if (requirement.buffers[VXM_SCRATCH] <=
                    vxm_size_add(alone.buffers[VXM_SCRATCH], share / 8) &&
                requirement.device_bytes <= share)
                break;
            constraints->compute_threads /= 2;
        }
    }
}

vxm_status vxm_choose_tiles(vxm_plan *plan, vxm_error *error)
{
    set_extents(plan, false);
    verdict now = judge(plan);
    plan->uncut = now.estimate;
    const bool whole_fits = now.shortage == NONE;
    const bool is_brief =
        now.estimate.nanoseconds < BRIEF_PASS_NS && !now.oversized && !leaves_worker_idle(plan);
    /* The variable is for timing kernels, whose launches would dominate in the small tiles that
     * suit the bus. */
    if (whole_fits && plan->constraints.worker_count == 1 &&
        (is_brief || getenv("VOXMILL_ONE_TILE"))) {
        plan->estimate = now.estimate;
        return VXM_OK;
    }
    if (!whole_fits) {
        set_extents(plan, true);
        vxm_measure_extents(&plan->pass, plan->regions, &plan->extents);
        limit_threads(plan);
        set_extents(plan, false);
        now = judge(plan);
    }
    while (cut_once(plan, &now, -1))
        ;
    while (!whole_fits && now.shortage == NONE && trade_once(plan, &now))
        ;
    if (now.shortage != NONE && !whole_fits)
        return refuse(plan, &now, error);
    if (now.shortage != NONE)
        set_extents(plan, false);
    plan->estimate = judge(plan).estimate;
    return VXM_OK;
}
