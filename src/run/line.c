#include "run/line.h"

#include <stdlib.h>
#include <string.h>

static vxm_site site_of(const vxm_line *line, vxm_queue queue)
{
    const vxm_course *course = line->course;
    const int lanes[] = {[VXM_UPLOAD] = course->plan->setting.read_lanes,
                         [VXM_COMPUTE] = course->plan->setting.compute_lanes,
                         [VXM_DOWNLOAD] = course->write_lanes};
    return (vxm_site){.device = line->worker->device,
                      .queue = queue,
                      .crew = {course->pool, lanes[queue], .cancel = &course->monitor->stop},
                      .isa = course->isa,
                      .held = &line->worker->indices};
}

static vxm_channel feed_channel(const vxm_line *line, int feed)
{
    const vxm_plan *plan = line->course->plan;
    return (vxm_channel){&line->course->feeds[feed],
                         &plan->pass.feeds[feed],
                         vxm_feed_route(&plan->pass, &plan->setting, feed, line->worker->device),
                         line->worker,
                         site_of(line, VXM_UPLOAD),
                         .is_one_way =
                             !plan->pass.result_count || vxm_pieces_per_tile(&plan->pass) > 1};
}

static vxm_channel result_channel(const vxm_line *line, int result)
{
    return (vxm_channel){
        &line->course->results[result], NULL,
        vxm_result_route(&line->course->plan->setting, result, line->worker->device), line->worker,
        .site = site_of(line, VXM_DOWNLOAD)};
}

vxm_status vxm_line_init(vxm_line *line, const vxm_course *course, vxm_worker *worker,
                         vxm_error *error)
{
    const vxm_pass *pass = &course->plan->pass;
    const size_t regions = (size_t)pass->stage_count + 1;
    line->course = course;
    line->worker = worker;
    line->held = calloc((size_t)pass->feed_count, sizeof *line->held);
    line->pieces[0].regions = malloc(2 * regions * sizeof(vxm_region));
    if (!line->held || !line->pieces[0].regions)
        return VXM_FAIL_MEMORY(error);
    line->pieces[1].regions = line->pieces[0].regions + regions;
    VXM_TRY(vxm_worker_send_tables(worker, pass, error));
    if (pass->result_count)
        return VXM_OK;
    const vxm_site site = site_of(line, VXM_COMPUTE);
    const vxm_view state = vxm_survey_state(course->plan, worker);
    return vxm_copy_view(&site, &state, NULL, error);
}

void vxm_line_clear(vxm_line *line)
{
    for (int queue = 0; line->worker && queue < VXM_QUEUE_COUNT; queue++)
        line->worker->device->ops->finish(line->worker->device, (vxm_queue)queue, NULL);
    free(line->held);
    free(line->pieces[0].regions);
}

bool vxm_line_moves_data(const vxm_line *line)
{
    const vxm_pass *pass = &line->course->plan->pass;
    bool moves = false;
    for (int f = 0; f < pass->feed_count; f++)
        moves |= feed_channel(line, f).route != VXM_IN_PLACE;
    for (int r = 0; r < pass->result_count; r++)
        moves |= result_channel(line, r).route != VXM_IN_PLACE;
    return moves;
}

/* How many of the region's first frames the last piece holds too, or -1 if it holds just these. */
static int64_t frames_held(const vxm_held_feed *held, const vxm_region *region)
{
    if (!held->valid)
        return 0;
    for (int a = 0; a < VXM_AXES; a++)
        if (a != VXM_Z && !vxm_same_span(&held->region.along[a], &region->along[a]))
            return 0;
    const vxm_span *before = &held->region.along[VXM_Z], *now = &region->along[VXM_Z];
    if (vxm_same_span(before, now))
        return -1;
    const vxm_range old = before->ranges[0], wanted = now->ranges[0];
    return wanted.start < old.start
               ? 0
               : vxm_clamp(old.start + old.count - wanted.start, 0, wanted.count);
}

/* Halo frames are copied within the device, so that they cross the bus and are decoded once. */
static vxm_status keep_frames(const vxm_channel *channel, const vxm_held_feed *held,
                              const vxm_region *region, vxm_view to, int64_t frames,
                              vxm_error *error)
{
    vxm_device *device = channel->site.device;
    vxm_view from = held->view;
    vxm_view_narrow(
        &from, VXM_Z,
        vxm_span_position(&held->region.along[VXM_Z], region->along[VXM_Z].ranges[0].start),
        frames);
    vxm_view_narrow(&to, VXM_Z, 0, frames);
    /* A copy on the host is not queued behind the uploads that it needs. */
    if (device->runs_on_host)
        VXM_TRY(device->ops->finish(device, VXM_UPLOAD, error));
    return vxm_copy_view(&channel->site, &to, &from, error);
}

static vxm_status load_feed(vxm_line *line, int feed, const vxm_region *region, vxm_view *view,
                            vxm_error *error)
{
    const vxm_channel channel = feed_channel(line, feed);
    vxm_held_feed *held = &line->held[feed];
    vxm_part part = vxm_first_part(region);
    if (channel.route == VXM_IN_PLACE) {
        *view = vxm_channel_view(&channel, part.first, part.count);
        return VXM_OK;
    }
    const int64_t kept = frames_held(held, region);
    if (kept < 0) {
        *view = held->view;
        return VXM_OK;
    }
    /* The other slot was last used two pieces ago or earlier, and so is free. */
    const int slot = held->valid && !held->slot;
    int64_t count[VXM_AXES];
    vxm_region_counts(region, count);
    *view = vxm_dense_view(line->worker->buffers[VXM_FEED_SLOTS + 2 * feed + slot], 0,
                           channel.port->image.type, count);
    if (kept)
        VXM_TRY(keep_frames(&channel, held, region, *view, kept, error));
    do {
        const int64_t skipped = part.range[VXM_Z] == 0 ? kept : 0;
        vxm_view rest = vxm_view_of_part(*view, &part);
        vxm_view_narrow(&rest, VXM_Z, skipped, part.count[VXM_Z] - skipped);
        part.first[VXM_Z] += skipped;
        if (rest.count[VXM_Z])
            VXM_TRY(vxm_load_box(&channel, part.first, &rest, error));
    } while (vxm_next_part(region, &part));
    *held = (vxm_held_feed){*region, *view, slot, true};
    return VXM_OK;
}

vxm_status vxm_line_load(vxm_line *line, int64_t turn, int64_t tile, int64_t piece,
                         vxm_error *error)
{
    const vxm_pass *pass = &line->course->plan->pass;
    vxm_piece *loading = &line->pieces[turn % 2];
    loading->stage_count = vxm_locate_piece(pass, tile, piece, loading->regions);
    loading->ends_tile = piece + 1 == vxm_pieces_per_tile(pass);
    for (int f = 0; f < pass->feed_count && pass->feeds[f].stage < loading->stage_count; f++) {
        const vxm_region region = vxm_feed_region(pass, f, loading->regions);
        VXM_TRY(load_feed(line, f, &region, &loading->feeds[f], error));
    }
    vxm_device *device = line->worker->device;
    return device->ops->mark(device, VXM_UPLOAD, &line->worker->loaded[turn % 2], error);
}

static void place_results(const vxm_line *line, const vxm_piece *piece, int64_t tile_turn,
                          vxm_finished_tile *tile)
{
    const vxm_pass *pass = &line->course->plan->pass;
    const vxm_part box = vxm_first_part(&piece->regions[pass->stage_count]);
    memcpy(tile->first, box.first, sizeof tile->first);
    for (int r = 0; r < pass->result_count; r++) {
        const vxm_channel channel = result_channel(line, r);
        void *slot = line->worker->buffers[VXM_RESULT_SLOTS + 2 * r + tile_turn % 2];
        tile->views[r] = channel.route == VXM_IN_PLACE
                             ? vxm_channel_view(&channel, box.first, box.count)
                             : vxm_dense_view(slot, 0, pass->result_types[r], box.count);
    }
}

vxm_status vxm_line_compute(vxm_line *line, int64_t turn, int64_t tile_turn, vxm_error *error)
{
    const vxm_site site = site_of(line, VXM_COMPUTE);
    const vxm_piece *piece = &line->pieces[turn % 2];
    vxm_finished_tile unfinished,
        *tile = piece->ends_tile ? &line->tiles[tile_turn % 2] : &unfinished;
    place_results(line, piece, tile_turn, tile);
    VXM_TRY(vxm_await_fence(site.device, line->worker->loaded[turn % 2], error));
    const double start = vxm_now();
    VXM_TRY(vxm_execute_piece(line->course->plan, line->worker, &site, piece, tile->views, error));
    VXM_TRY(site.device->ops->finish(site.device, VXM_COMPUTE, error));
    line->compute_seconds += site.device->ops->kernel_seconds
                                 ? site.device->ops->kernel_seconds(site.device)
                                 : vxm_now() - start;
    return VXM_OK;
}

vxm_status vxm_line_store(vxm_line *line, int64_t tile_turn, vxm_ticket *ticket, vxm_error *error)
{
    const vxm_finished_tile *tile = &line->tiles[tile_turn % 2];
    VXM_TRY(vxm_check_sources(line->course->guarded, line->course->guarded_count, error));
    for (int r = ticket->results_stored; r < line->course->plan->pass.result_count; r++) {
        const vxm_channel channel = result_channel(line, r);
        if (channel.route != VXM_IN_PLACE)
            VXM_TRY(vxm_store_box(&channel, tile->first, &tile->views[r], &ticket->of_next, error));
        *ticket = (vxm_ticket){ticket->tile, .results_stored = r + 1};
    }
    return VXM_OK;
}
