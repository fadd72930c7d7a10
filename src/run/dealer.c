#include "run/dealer.h"

#include <stdlib.h>

#include "io/journal.h"

vxm_status vxm_tickets_add(vxm_tickets *list, vxm_ticket ticket, vxm_error *error)
{
    if (list->count == list->capacity) {
        const size_t capacity = 2 * list->capacity + 16;
        vxm_ticket *items = realloc(list->items, capacity * sizeof *items);
        if (!items)
            return VXM_FAIL_MEMORY(error);
        list->items = items;
        list->capacity = capacity;
    }
    list->items[list->count++] = ticket;
    return VXM_OK;
}

vxm_status vxm_dealer_open(vxm_dealer *dealer, const vxm_course *course, vxm_error *error)
{
    *dealer = (vxm_dealer){.lot = vxm_rank(&course->link)};
    pthread_mutex_init(&dealer->lock, NULL);
    return vxm_desk_open(&dealer->desk, course, error);
}

vxm_status vxm_dealer_close(vxm_dealer *dealer, vxm_status status, vxm_error *error)
{
    pthread_mutex_destroy(&dealer->lock);
    free(dealer->returned.items);
    return vxm_desk_close(&dealer->desk, status, error);
}

static vxm_status result_has_tile(const vxm_course *course, const vxm_port *result, int64_t tile,
                                  bool *has, vxm_error *error)
{
    const vxm_writer *writer = result->writer;
    *has = writer && writer->is_finished;
    if (*has || !writer || !writer->journal)
        return VXM_OK;
    const vxm_region region = vxm_locate_tile(&course->plan->pass, tile);
    vxm_box box = {.start = {0}};
    for (int i = 0; i < result->image.ndim; i++) {
        const vxm_range range = region.along[result->image.order[i]].ranges[0];
        box.start[i] = range.start;
        box.count[i] = range.count;
    }
    const vxm_crew crew = {course->pool, course->write_lanes, .cancel = &course->monitor->stop};
    return vxm_journal_holds(writer->journal, &box, &crew, has, error);
}

static vxm_status is_finished(const vxm_course *course, int64_t tile, bool *finished,
                              vxm_error *error)
{
    const int results = course->plan->pass.result_count;
    *finished = results > 0;
    for (int r = 0; r < results; r++) {
        bool has;
        VXM_TRY(result_has_tile(course, &course->results[r], tile, &has, error));
        *finished &= has;
    }
    return VXM_OK;
}

static vxm_status next_tile(vxm_dealer *self, int64_t *tile, vxm_error *error)
{
    const vxm_pass *pass = &self->desk.course->plan->pass;
    const vxm_lots *lots = &self->desk.course->lots;
    for (*tile = -1; self->lot < lots->count; self->next_in_lot = 0) {
        *tile = vxm_tile_of_lot(pass, lots, self->lot, self->next_in_lot++);
        if (*tile >= 0)
            break;
        const int64_t last = self->lot;
        VXM_TRY(vxm_desk_draw(&self->desk, &self->lot, error));
        atomic_fetch_add(&self->lots_passed, vxm_min(self->lot, lots->count) - last - 1);
    }
    return VXM_OK;
}

static vxm_status deal(vxm_dealer *self, vxm_ticket *ticket, vxm_error *error)
{
    const vxm_course *course = self->desk.course;
    if (self->returned.count) {
        *ticket = self->returned.items[--self->returned.count];
        return VXM_OK;
    }
    *ticket = (vxm_ticket){.tile = -1};
    for (bool finished = true; finished; atomic_fetch_add(&self->tiles_skipped, finished)) {
        if (atomic_load(&course->monitor->stop))
            return VXM_FAIL_CANCELLED(error);
        VXM_TRY(next_tile(self, &ticket->tile, error));
        if (ticket->tile < 0)
            break;
        VXM_TRY(is_finished(course, ticket->tile, &finished, error));
    }
    return VXM_OK;
}

vxm_status vxm_deal(vxm_dealer *dealer, vxm_ticket *ticket, vxm_error *error)
{
    pthread_mutex_lock(&dealer->lock);
    const vxm_status status = deal(dealer, ticket, error);
    pthread_mutex_unlock(&dealer->lock);
    return status;
}

double vxm_share_spared(vxm_dealer *dealer)
{
    const vxm_course *course = dealer->desk.course;
    return (double)atomic_load(&dealer->lots_passed) / (double)course->lots.count +
           (double)atomic_load(&dealer->tiles_skipped) /
               (double)vxm_tile_count(&course->plan->pass);
}
