/* Running a pass. Workers pull tiles from one tile queue. Each has a thread that loads, one that
 * computes and one that stores, so that all of these overlap. If a device fails, the others make
 * its tiles in a further round. */
#include <stdlib.h>

#include "run/tile_queue.h"

enum { LOADER, COMPUTER, STORER, ROLES };
/* Each role is at most two tiles ahead of the next. */
enum { MAX_IN_HAND = 2 * ROLES };

typedef struct schedule schedule;

/* What a worker has done in one round. */
typedef struct counts {
    int64_t tiles_taken;
    /* Guarded by the schedule's lock. */
    int64_t slabs_loaded, slabs_computed, stores_due, stores_done;
    int64_t tiles_stored;
    bool ended[ROLES];
} counts;

typedef struct shift {
    vxm_worker_pipeline pipeline;
    schedule *all;
    counts round;
    vxm_work_item in_hand[MAX_IN_HAND];
    vxm_work_items
        gathered; /* the tiles in its global reductions, whose states are lost with the device */
    int64_t tiles_made;
    bool is_lost; /* guarded by the lock */
    vxm_error why_lost;
    pthread_t threads[ROLES];
    int thread_count;
} shift;

struct schedule {
    const vxm_pass_run *run;
    vxm_tile_queue tile_queue;
    shift *shifts;
    int shift_count;
    int64_t tile_count, slabs_per_tile, slabs_per_store;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    int shifts_left;
    int64_t slabs_done, progress_before;
    vxm_status status;
    vxm_error *error;
};

static void advance(schedule *all, int64_t *counter)
{
    pthread_mutex_lock(&all->lock);
    ++*counter;
    pthread_mutex_unlock(&all->lock);
    pthread_cond_broadcast(&all->changed);
}

/* Waits until `*counter` is above `value`. False if it never will be, because the role that counts
 * has ended, or the device or the pass has failed. */
static bool await(shift *self, const int64_t *counter, int64_t value, int role)
{
    schedule *all = self->all;
    pthread_mutex_lock(&all->lock);
    while (*counter <= value && !self->round.ended[role] && !self->is_lost && all->status == VXM_OK)
        pthread_cond_wait(&all->changed, &all->lock);
    const bool reached = *counter > value && !self->is_lost && all->status == VXM_OK;
    pthread_mutex_unlock(&all->lock);
    return reached;
}

static void end_role(shift *self, int role, vxm_status status, const vxm_error *error)
{
    schedule *all = self->all;
    pthread_mutex_lock(&all->lock);
    self->round.ended[role] = true;
    if (status == VXM_ERROR_DEVICE && !self->is_lost && all->shifts_left > 1) {
        self->is_lost = true;
        self->why_lost = *error;
        all->shifts_left--;
    }
    const bool is_borne = status == VXM_OK || (status == VXM_ERROR_DEVICE && self->is_lost);
    if (!is_borne && all->status == VXM_OK) {
        all->status = status;
        if (all->error)
            *all->error = *error;
        atomic_store(&all->run->monitor->stop, true);
    }
    pthread_mutex_unlock(&all->lock);
    pthread_cond_broadcast(&all->changed);
}

static vxm_work_item *work_item_of(shift *self, int64_t tile_turn)
{
    return &self->in_hand[tile_turn % MAX_IN_HAND];
}

static vxm_status take_tile(shift *self, vxm_error *error)
{
    schedule *all = self->all;
    vxm_work_item *work_item = work_item_of(self, self->round.tiles_taken);
    VXM_TRY(vxm_tile_queue_pop(&all->tile_queue, work_item, error));
    if (work_item->tile < 0)
        return VXM_OK;
    self->round.tiles_taken++;
    return VXM_OK;
}

/* Takes the next tile if the slab starts one. Sets `loaded` unless there is none. */
static vxm_status load_slab(shift *self, int64_t turn, bool *loaded, vxm_error *error)
{
    const int64_t tile_turn = turn / self->all->slabs_per_tile;
    const int64_t slab = turn % self->all->slabs_per_tile;
    /* A tile is taken only when there is room for it, so that a faster worker gets more. */
    if (turn && !slab)
        VXM_TRY(take_tile(self, error));
    *loaded = tile_turn < self->round.tiles_taken;
    return *loaded ? vxm_worker_load(&self->pipeline, turn, work_item_of(self, tile_turn)->tile,
                                     slab, error)
                   : VXM_OK;
}

static vxm_status store_results(shift *self, int64_t store_turn, vxm_error *error)
{
    schedule *all = self->all;
    vxm_work_item *item = work_item_of(self, self->round.tiles_stored);
    VXM_TRY(vxm_check_refusals(&self->pipeline, error));
    VXM_TRY(vxm_worker_store(&self->pipeline, store_turn, item, error));
    if ((store_turn + 1) * all->slabs_per_store % all->slabs_per_tile == 0) {
        if (all->run->plan->pass.reduces_globally && all->shift_count > 1)
            VXM_TRY(vxm_work_items_add(&self->gathered, *item, error));
        self->round.tiles_stored++;
    }
    advance(all, &self->round.stores_done);
    return VXM_OK;
}

static vxm_status compute_slab(schedule *all, shift *self, int64_t turn, vxm_error *error)
{
    vxm_monitor *monitor = all->run->monitor;
    if (atomic_load(&monitor->stop))
        return VXM_FAIL_CANCELLED(error);
    VXM_TRY(vxm_worker_compute(&self->pipeline, turn, turn / all->slabs_per_tile,
                               turn / all->slabs_per_store, error));
    pthread_mutex_lock(&all->lock);
    self->round.slabs_computed++;
    self->round.stores_due = self->round.slabs_computed / all->slabs_per_store;
    const double share =
        fmin(1, vxm_share_spared(&all->tile_queue) +
                    (double)++all->slabs_done / (double)(all->tile_count * all->slabs_per_tile));
    atomic_store(&monitor->done,
                 all->progress_before + (int64_t)(share * (double)all->run->progress_bytes));
    pthread_mutex_unlock(&all->lock);
    pthread_cond_broadcast(&all->changed);
    return VXM_OK;
}

static vxm_status load_all(shift *self, vxm_error *error)
{
    for (int64_t turn = 0; await(self, &self->round.slabs_computed, turn - 2, COMPUTER); turn++) {
        bool loaded;
        VXM_TRY(load_slab(self, turn, &loaded, error));
        if (!loaded)
            break;
        advance(self->all, &self->round.slabs_loaded);
    }
    return VXM_OK;
}

static vxm_status compute_all(shift *self, vxm_error *error)
{
    const int64_t slabs = self->all->slabs_per_store;
    for (int64_t turn = 0; await(self, &self->round.slabs_loaded, turn, LOADER); turn++) {
        if ((turn + 1) % slabs == 0 &&
            !await(self, &self->round.stores_done, turn / slabs - 2, STORER))
            break;
        VXM_TRY(compute_slab(self->all, self, turn, error));
    }
    return VXM_OK;
}

static vxm_status store_all(shift *self, vxm_error *error)
{
    for (int64_t turn = 0; await(self, &self->round.stores_due, turn, COMPUTER); turn++)
        VXM_TRY(store_results(self, turn, error));
    return VXM_OK;
}

#define ROLE_THREAD(name, role, work)                     \
    static void *name(void *self)                         \
    {                                                     \
        vxm_error error;                                  \
        end_role(self, role, work(self, &error), &error); \
        return NULL;                                      \
    }

ROLE_THREAD(loader, LOADER, load_all)
ROLE_THREAD(computer, COMPUTER, compute_all)
ROLE_THREAD(storer, STORER, store_all)

static void start_threads(shift *self)
{
    static void *(*const bodies[ROLES])(void *) = {loader, computer, storer};
    while (self->thread_count < ROLES &&
           vxm_thread_start(&self->threads[self->thread_count], bodies[self->thread_count], self))
        self->thread_count++;
    vxm_error error;
    if (self->thread_count < ROLES)
        end_role(self, self->thread_count, VXM_FAIL_THREAD(&error), &error);
}

static vxm_status run_in_turn(shift *self, vxm_error *error)
{
    const int64_t slabs = self->all->slabs_per_store;
    for (int64_t turn = 0;; turn++) {
        bool loaded;
        VXM_TRY(load_slab(self, turn, &loaded, error));
        if (!loaded)
            return VXM_OK;
        VXM_TRY(compute_slab(self->all, self, turn, error));
        if ((turn + 1) % slabs == 0)
            VXM_TRY(store_results(self, turn / slabs, error));
    }
}

/* Ends when the tile queue has no tile left. */
static vxm_status run_round(schedule *all, vxm_error *error)
{
    shift *const end = all->shifts + all->shift_count;
    for (shift *self = all->shifts; self < end; self++) {
        self->round = (counts){.tiles_taken = 0};
        if (!self->is_lost)
            VXM_TRY(take_tile(self, error));
    }
    /* With nothing to overlap, threads would only add latency. */
    const bool in_turn = all->tile_count * all->slabs_per_tile == 1 ||
                         (all->shift_count == 1 && !vxm_worker_moves_data(&all->shifts->pipeline));
    for (shift *self = all->shifts; self < end; self++) {
        vxm_error why;
        if (self->round.tiles_taken && in_turn)
            end_role(self, COMPUTER, run_in_turn(self, &why), &why);
        else if (self->round.tiles_taken)
            start_threads(self);
    }
    for (shift *self = all->shifts; self < end; self++)
        while (self->thread_count)
            pthread_join(self->threads[--self->thread_count], NULL);
    return all->status;
}

static vxm_status end_round(shift *self, vxm_error *error)
{
    vxm_work_items *returned = &self->all->tile_queue.returned;
    self->tiles_made += self->round.tiles_stored;
    if (!self->is_lost)
        return VXM_OK;
    if (!self->all->run->plan->pass.result_count)
        self->tiles_made = 0;
    while (self->gathered.count)
        VXM_TRY(vxm_work_items_add(returned, self->gathered.items[--self->gathered.count], error));
    for (int64_t turn = self->round.tiles_stored; turn < self->round.tiles_taken; turn++) {
        if (work_item_of(self, turn)->of_next.is_unknown)
            return VXM_FAIL(error, VXM_ERROR_DEVICE, "%s", self->why_lost.message);
        VXM_TRY(vxm_work_items_add(returned, *work_item_of(self, turn), error));
    }
    return VXM_OK;
}

static vxm_status run_shifts(schedule *all, vxm_error *error)
{
    for (int w = 0; w < all->shift_count && all->status == VXM_OK; w++) {
        vxm_error why;
        shift *self = &all->shifts[w];
        self->all = all;
        end_role(self, LOADER,
                 vxm_worker_pipeline_init(&self->pipeline, all->run, all->run->workers[w], &why),
                 &why);
    }
    VXM_TRY(all->status);
    do {
        VXM_TRY(run_round(all, error));
        for (int w = 0; w < all->shift_count; w++)
            VXM_TRY(end_round(&all->shifts[w], error));
    } while (all->tile_queue.returned.count);
    return VXM_OK;
}

vxm_status vxm_warn_of_loss(vxm_strings *warnings, const vxm_worker *worker, const vxm_error *why,
                            vxm_error *error)
{
    return vxm_strings_add(warnings, error, "%s: the other devices did the work of %s",
                           why->message, worker->device->id);
}

vxm_status vxm_run_pass(const vxm_pass_run *run, vxm_outcome *outcome, vxm_strings *warnings,
                        vxm_error *error)
{
    const int count = run->plan->constraints.worker_count;
    schedule all = {.run = run,
                    .shifts = calloc((size_t)count, sizeof *all.shifts),
                    .shift_count = count,
                    .shifts_left = count,
                    .tile_count = vxm_tile_count(&run->plan->pass),
                    .slabs_per_tile = vxm_slabs_per_tile(&run->plan->pass),
                    .slabs_per_store = vxm_slabs_per_store(&run->plan->pass),
                    .progress_before = atomic_load(&run->monitor->done),
                    .error = error};
    if (!all.shifts)
        return VXM_FAIL_MEMORY(error);
    pthread_mutex_init(&all.lock, NULL);
    pthread_cond_init(&all.changed, NULL);
    vxm_status status = vxm_tile_queue_open(&all.tile_queue, run, error);
    if (status == VXM_OK)
        status = run_shifts(&all, error);
    outcome->tiles_skipped = atomic_load(&all.tile_queue.tiles_skipped);
    for (int w = 0; w < count; w++) {
        shift *self = &all.shifts[w];
        outcome->tallies[w] = (vxm_tally){self->tiles_made, self->pipeline.compute_seconds};
        outcome->is_lost[w] = self->is_lost;
        if (self->is_lost && status == VXM_OK)
            status = vxm_warn_of_loss(warnings, run->workers[w], &self->why_lost, error);
        vxm_worker_pipeline_clear(&self->pipeline);
        free(self->gathered.items);
    }
    status = vxm_tile_queue_close(&all.tile_queue, status, error);
    if (status == VXM_OK)
        atomic_store(&run->monitor->done, all.progress_before + run->progress_bytes);
    pthread_cond_destroy(&all.changed);
    pthread_mutex_destroy(&all.lock);
    free(all.shifts);
    return status;
}

static vxm_status dry_run(vxm_worker_pipeline *pipeline, vxm_error *error)
{
    const int64_t last = vxm_slabs_per_tile(&pipeline->run->plan->pass) - 1;
    for (int turn = 0; turn <= (last > 0); turn++) {
        VXM_TRY(vxm_worker_load(pipeline, turn, 0, turn * last, error));
        VXM_TRY(vxm_worker_compute(pipeline, turn, 0, 0, error));
    }
    return vxm_worker_store(pipeline, 0, &(vxm_work_item){.tile = 0}, error);
}

vxm_status vxm_dry_run_pass(const vxm_pass_run *run, vxm_error *error)
{
    vxm_status status = VXM_OK;
    for (int w = 0; w < run->plan->constraints.worker_count && status == VXM_OK; w++) {
        vxm_worker_pipeline pipeline = {.run = run};
        status = vxm_worker_pipeline_init(&pipeline, run, run->workers[w], error);
        if (status == VXM_OK)
            status = dry_run(&pipeline, error);
        vxm_worker_pipeline_clear(&pipeline);
    }
    return status;
}
