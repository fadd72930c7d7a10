/* Running a pass. Workers pull tiles from one queue. Each has a thread that loads, one that
 * computes and one that stores, so that all of these overlap. */
#include <stdlib.h>

#include "run/line.h"

enum { LOADER, COMPUTER, STORER, ROLES };

typedef struct schedule schedule;

typedef struct shift {
    vxm_line line;
    schedule *all;
    int64_t first_tile;
    /* Guarded by the schedule's lock. */
    int64_t pieces_loaded, pieces_computed, tiles_computed, tiles_stored;
    bool ended[ROLES];
    pthread_t threads[ROLES];
    int thread_count;
} shift;

struct schedule {
    const vxm_course *course;
    int64_t tile_count, pieces_per_tile;
    atomic_int_fast64_t next_tile;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    int64_t pieces_done, progress_before;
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
 * has ended or the pass has failed. */
static bool await(shift *self, const int64_t *counter, int64_t value, int role)
{
    schedule *all = self->all;
    pthread_mutex_lock(&all->lock);
    while (*counter <= value && !self->ended[role] && all->status == VXM_OK)
        pthread_cond_wait(&all->changed, &all->lock);
    const bool reached = *counter > value && all->status == VXM_OK;
    pthread_mutex_unlock(&all->lock);
    return reached;
}

static void end_role(shift *self, int role, vxm_status status, const vxm_error *error)
{
    schedule *all = self->all;
    pthread_mutex_lock(&all->lock);
    self->ended[role] = true;
    if (status != VXM_OK && all->status == VXM_OK) {
        all->status = status;
        if (all->error)
            *all->error = *error;
        atomic_store(&all->course->monitor->stop, true);
    }
    pthread_mutex_unlock(&all->lock);
    pthread_cond_broadcast(&all->changed);
}

static vxm_status compute_piece(schedule *all, shift *self, int64_t turn, vxm_error *error)
{
    vxm_monitor *monitor = all->course->monitor;
    if (atomic_load(&monitor->stop))
        return VXM_FAIL_CANCELLED(error);
    VXM_TRY(vxm_line_compute(&self->line, turn, turn / all->pieces_per_tile, error));
    pthread_mutex_lock(&all->lock);
    self->pieces_computed++;
    self->tiles_computed = self->pieces_computed / all->pieces_per_tile;
    const double share =
        (double)++all->pieces_done / (double)(all->tile_count * all->pieces_per_tile);
    atomic_store(&monitor->done,
                 all->progress_before + (int64_t)(share * (double)all->course->progress_bytes));
    pthread_mutex_unlock(&all->lock);
    pthread_cond_broadcast(&all->changed);
    return VXM_OK;
}

static vxm_status load_all(shift *self, vxm_error *error)
{
    schedule *all = self->all;
    int64_t tile = self->first_tile;
    for (int64_t turn = 0; await(self, &self->pieces_computed, turn - 2, COMPUTER); turn++) {
        const int64_t piece = turn % all->pieces_per_tile;
        /* A tile is taken only when there is room for it, so that a faster worker gets more. */
        if (turn && !piece)
            tile = atomic_fetch_add(&all->next_tile, 1);
        if (tile >= all->tile_count)
            break;
        VXM_TRY(vxm_line_load(&self->line, turn, tile, piece, error));
        advance(all, &self->pieces_loaded);
    }
    return VXM_OK;
}

static vxm_status compute_all(shift *self, vxm_error *error)
{
    const int64_t pieces = self->all->pieces_per_tile;
    for (int64_t turn = 0; await(self, &self->pieces_loaded, turn, LOADER); turn++) {
        if ((turn + 1) % pieces == 0 &&
            !await(self, &self->tiles_stored, turn / pieces - 2, STORER))
            break;
        VXM_TRY(compute_piece(self->all, self, turn, error));
    }
    return VXM_OK;
}

static vxm_status store_all(shift *self, vxm_error *error)
{
    for (int64_t turn = 0; await(self, &self->tiles_computed, turn, COMPUTER); turn++) {
        VXM_TRY(vxm_line_store(&self->line, turn, error));
        advance(self->all, &self->tiles_stored);
    }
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

static void run_overlapped(shift *shifts, int count)
{
    static void *(*const bodies[ROLES])(void *) = {loader, computer, storer};
    for (shift *self = shifts; self < shifts + count; self++) {
        while (self->thread_count < ROLES && vxm_thread_start(&self->threads[self->thread_count],
                                                              bodies[self->thread_count], self))
            self->thread_count++;
        vxm_error error;
        if (self->thread_count < ROLES)
            end_role(self, self->thread_count, VXM_FAIL_THREAD(&error), &error);
    }
    for (shift *self = shifts; self < shifts + count; self++)
        for (int t = 0; t < self->thread_count; t++)
            pthread_join(self->threads[t], NULL);
}

/* With nothing to overlap, threads would only add latency. */
static vxm_status run_in_turn(schedule *all, shift *self, vxm_error *error)
{
    const int64_t pieces = all->pieces_per_tile;
    for (int64_t turn = 0; turn < all->tile_count * pieces; turn++) {
        VXM_TRY(vxm_line_load(&self->line, turn, turn / pieces, turn % pieces, error));
        VXM_TRY(compute_piece(all, self, turn, error));
        if ((turn + 1) % pieces == 0)
            VXM_TRY(vxm_line_store(&self->line, turn / pieces, error));
    }
    return VXM_OK;
}

static vxm_status run_shifts(schedule *all, shift *shifts, int count, vxm_error *error)
{
    for (int w = 0; w < count; w++) {
        shifts[w].all = all;
        shifts[w].first_tile = w;
        VXM_TRY(vxm_line_init(&shifts[w].line, all->course, all->course->workers[w], error));
    }
    if (all->tile_count * all->pieces_per_tile == 1 ||
        (count == 1 && !vxm_line_moves_data(&shifts[0].line)))
        return run_in_turn(all, &shifts[0], error);
    run_overlapped(shifts, count);
    return all->status;
}

vxm_status vxm_run_course(const vxm_course *course, vxm_tally *tallies, vxm_error *error)
{
    const int count = course->plan->setting.worker_count;
    shift *shifts = calloc((size_t)count, sizeof *shifts);
    if (!shifts)
        return VXM_FAIL_MEMORY(error);
    schedule all = {.course = course,
                    .tile_count = vxm_tile_count(&course->plan->pass),
                    .pieces_per_tile = vxm_pieces_per_tile(&course->plan->pass),
                    .next_tile = count,
                    .progress_before = atomic_load(&course->monitor->done),
                    .error = error};
    pthread_mutex_init(&all.lock, NULL);
    pthread_cond_init(&all.changed, NULL);
    const vxm_status status = run_shifts(&all, shifts, count, error);
    for (int w = 0; w < count; w++) {
        tallies[w].tiles += shifts[w].tiles_computed;
        tallies[w].compute_seconds += shifts[w].line.compute_seconds;
        vxm_line_clear(&shifts[w].line);
    }
    pthread_cond_destroy(&all.changed);
    pthread_mutex_destroy(&all.lock);
    free(shifts);
    return status;
}

static vxm_status rehearse(vxm_line *line, vxm_error *error)
{
    const int64_t last = vxm_pieces_per_tile(&line->course->plan->pass) - 1;
    for (int turn = 0; turn <= (last > 0); turn++) {
        VXM_TRY(vxm_line_load(line, turn, 0, turn * last, error));
        VXM_TRY(vxm_line_compute(line, turn, 0, error));
    }
    return vxm_line_store(line, 0, error);
}

vxm_status vxm_rehearse_course(const vxm_course *course, vxm_error *error)
{
    vxm_status status = VXM_OK;
    for (int w = 0; w < course->plan->setting.worker_count && status == VXM_OK; w++) {
        vxm_line line = {.course = course};
        status = vxm_line_init(&line, course, course->workers[w], error);
        if (status == VXM_OK)
            status = rehearse(&line, error);
        vxm_line_clear(&line);
    }
    return status;
}
