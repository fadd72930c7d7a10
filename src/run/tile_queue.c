#include "run/tile_queue.h"

#include <stdlib.h>

vxm_status vxm_work_items_add(vxm_work_items *list, vxm_work_item work_item, vxm_error *error)
{
    if (list->count == list->capacity) {
        const size_t capacity = 2 * list->capacity + 16;
        vxm_work_item *items = realloc(list->items, capacity * sizeof *items);
        if (!items)
            return VXM_FAIL_MEMORY(error);
        list->items = items;
        list->capacity = capacity;
    }
    list->items[list->count++] = work_item;
    return VXM_OK;
}

vxm_status vxm_tile_queue_open(vxm_tile_queue *tile_queue, const vxm_pass_run *run,
                               vxm_error *error)
{
    *tile_queue = (vxm_tile_queue){.batch = vxm_rank(&run->link)};
    pthread_mutex_init(&tile_queue->lock, NULL);
    return vxm_coordinator_open(&tile_queue->coordinator, run, error);
}

vxm_status vxm_tile_queue_close(vxm_tile_queue *tile_queue, vxm_status status, vxm_error *error)
{
    pthread_mutex_destroy(&tile_queue->lock);
    free(tile_queue->returned.items);
    return vxm_coordinator_close(&tile_queue->coordinator, status, error);
}

static vxm_status result_has_tile(const vxm_pass_run *run, int r, int64_t tile, bool *has,
                                  vxm_error *error)
{
    const vxm_endpoint *result = &run->results[r];
    *has = false;
    if (!result->writer)
        return VXM_OK;
    int64_t position[VXM_AXES];
    vxm_locate_tile(&run->plan->pass, tile, position);
    const vxm_bounds bounds = vxm_box_of_result(&run->plan->pass, r, position, -1);
    vxm_box box = {.start = {0}};
    for (int i = 0; i < result->image.ndim; i++) {
        box.start[i] = bounds.first[result->image.order[i]];
        box.count[i] = bounds.count[result->image.order[i]];
    }
    const vxm_threads threads = {run->pool, run->write_threads, .cancel = &run->monitor->stop};
    return vxm_writer_holds(result->writer, &box, &threads, has, error);
}

static vxm_status is_finished(const vxm_pass_run *run, int64_t tile, bool *finished,
                              vxm_error *error)
{
    const int results = run->plan->pass.result_count;
    *finished = results > 0;
    for (int r = 0; r < results; r++) {
        bool has;
        VXM_TRY(result_has_tile(run, r, tile, &has, error));
        *finished &= has;
    }
    return VXM_OK;
}

static vxm_status next_tile(vxm_tile_queue *self, int64_t *tile, vxm_error *error)
{
    const vxm_pass *pass = &self->coordinator.run->plan->pass;
    const vxm_batches *batches = &self->coordinator.run->batches;
    for (*tile = -1; self->batch < batches->count; self->next_in_batch = 0) {
        *tile = vxm_tile_of_batch(pass, batches, self->batch, self->next_in_batch++);
        if (*tile >= 0)
            break;
        const int64_t last = self->batch;
        VXM_TRY(vxm_next_batch_number(&self->coordinator, &self->batch, error));
        atomic_fetch_add(&self->batches_passed, vxm_min(self->batch, batches->count) - last - 1);
    }
    return VXM_OK;
}

static vxm_status pop_item(vxm_tile_queue *self, vxm_work_item *work_item, vxm_error *error)
{
    const vxm_pass_run *run = self->coordinator.run;
    if (self->returned.count) {
        *work_item = self->returned.items[--self->returned.count];
        return VXM_OK;
    }
    *work_item = (vxm_work_item){.tile = -1};
    for (bool finished = true; finished; atomic_fetch_add(&self->tiles_skipped, finished)) {
        if (atomic_load(&run->monitor->stop))
            return VXM_FAIL_CANCELLED(error);
        VXM_TRY(next_tile(self, &work_item->tile, error));
        if (work_item->tile < 0)
            break;
        VXM_TRY(is_finished(run, work_item->tile, &finished, error));
        /* A global reduction needs every tile, even one whose results are stored already. */
        if (finished && run->plan->pass.reduces_globally) {
            work_item->slabs_stored = INT64_MAX;
            break;
        }
    }
    return VXM_OK;
}

vxm_status vxm_tile_queue_pop(vxm_tile_queue *tile_queue, vxm_work_item *work_item,
                              vxm_error *error)
{
    pthread_mutex_lock(&tile_queue->lock);
    const vxm_status status = pop_item(tile_queue, work_item, error);
    pthread_mutex_unlock(&tile_queue->lock);
    return status;
}

double vxm_share_spared(vxm_tile_queue *tile_queue)
{
    const vxm_pass_run *run = tile_queue->coordinator.run;
    return (double)atomic_load(&tile_queue->batches_passed) / (double)run->batches.count +
           (double)atomic_load(&tile_queue->tiles_skipped) /
               (double)vxm_tile_count(&run->plan->pass);
}
