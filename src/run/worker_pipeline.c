#include "run/worker_pipeline.h"

#include <stdlib.h>
#include <string.h>

static vxm_site site_of(const vxm_worker_pipeline *pipeline, vxm_queue queue)
{
    const vxm_pass_run *run = pipeline->run;
    const int thread_count[] = {[VXM_UPLOAD] = run->plan->constraints.read_threads,
                                [VXM_COMPUTE] = run->plan->constraints.compute_threads,
                                [VXM_DOWNLOAD] = run->write_threads};
    return (vxm_site){.device = pipeline->worker->device,
                      .queue = queue,
                      .threads = {run->pool, thread_count[queue], .cancel = &run->monitor->stop,
                                  .read_ahead = run->plan->constraints.read_ahead},
                      .isa = run->isa,
                      .held = &pipeline->worker->indices};
}

static vxm_channel feed_channel(const vxm_worker_pipeline *pipeline, int feed)
{
    const vxm_plan *plan = pipeline->run->plan;
    return (vxm_channel){
        &pipeline->run->feeds[feed],
        &plan->pass.feeds[feed],
        vxm_feed_route(&plan->pass, &plan->constraints, feed, pipeline->worker->device),
        pipeline->worker,
        site_of(pipeline, VXM_UPLOAD),
        .is_one_way = !plan->pass.result_count || vxm_slabs_per_store(&plan->pass) > 1};
}

static vxm_channel result_channel(const vxm_worker_pipeline *pipeline, int result)
{
    return (vxm_channel){
        &pipeline->run->results[result], NULL,
        vxm_result_route(&pipeline->run->plan->constraints, result, pipeline->worker->device),
        pipeline->worker, .site = site_of(pipeline, VXM_DOWNLOAD)};
}

vxm_status vxm_worker_pipeline_init(vxm_worker_pipeline *pipeline, const vxm_pass_run *run,
                                    vxm_worker *worker, vxm_error *error)
{
    const vxm_pass *pass = &run->plan->pass;
    const size_t regions = (size_t)pass->feed_count + (size_t)pass->stage_count;
    pipeline->run = run;
    pipeline->worker = worker;
    pipeline->held = calloc((size_t)pass->feed_count, sizeof *pipeline->held);
    pipeline->slabs[0].regions = malloc(2 * regions * sizeof(vxm_region));
    if (!pipeline->held || !pipeline->slabs[0].regions)
        return VXM_FAIL_MEMORY(error);
    pipeline->slabs[1].regions = pipeline->slabs[0].regions + regions;
    VXM_TRY(vxm_worker_send_tables(worker, pass, error));
    const vxm_site site = site_of(pipeline, VXM_COMPUTE);
    for (int s = 0; s < pass->stage_count; s++) {
        if (!vxm_reduces_globally(&pass->stages[s]))
            continue;
        const vxm_view state = vxm_global_state(run->plan, worker, s);
        VXM_TRY(vxm_copy_view(&site, &state, NULL, error));
    }
    return VXM_OK;
}

void vxm_worker_pipeline_clear(vxm_worker_pipeline *pipeline)
{
    for (int queue = 0; pipeline->worker && queue < VXM_QUEUE_COUNT; queue++)
        pipeline->worker->device->ops->finish(pipeline->worker->device, (vxm_queue)queue, NULL);
    free(pipeline->held);
    free(pipeline->slabs[0].regions);
}

bool vxm_worker_moves_data(const vxm_worker_pipeline *pipeline)
{
    const vxm_pass *pass = &pipeline->run->plan->pass;
    bool moves = false;
    for (int f = 0; f < pass->feed_count; f++)
        moves |= feed_channel(pipeline, f).route != VXM_IN_PLACE;
    for (int r = 0; r < pass->result_count; r++)
        moves |= result_channel(pipeline, r).route != VXM_IN_PLACE;
    return moves;
}

/* How many of the region's first frames the last slab holds too, or -1 if it holds just these. */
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

static vxm_status load_feed(vxm_worker_pipeline *pipeline, int feed, const vxm_region *region,
                            vxm_view *view, vxm_error *error)
{
    const vxm_channel channel = feed_channel(pipeline, feed);
    vxm_held_feed *held = &pipeline->held[feed];
    vxm_subregion part = vxm_first_subregion(region);
    if (channel.route == VXM_IN_PLACE) {
        *view = vxm_channel_view(&channel, part.first, part.count);
        return VXM_OK;
    }
    const int64_t kept = frames_held(held, region);
    if (kept < 0) {
        *view = held->view;
        return VXM_OK;
    }
    /* The other slot was last used two slabs ago or earlier, and so is free. */
    const int slot = held->valid && !held->slot;
    int64_t count[VXM_AXES];
    vxm_region_counts(region, count);
    *view = vxm_dense_view(pipeline->worker->buffers[VXM_FEED_SLOTS + 2 * feed + slot], 0,
                           channel.endpoint->image.type, count);
    if (kept)
        VXM_TRY(keep_frames(&channel, held, region, *view, kept, error));
    do {
        const int64_t skipped = part.range[VXM_Z] == 0 ? kept : 0;
        vxm_view rest = vxm_view_of_subregion(*view, &part);
        vxm_view_narrow(&rest, VXM_Z, skipped, part.count[VXM_Z] - skipped);
        part.first[VXM_Z] += skipped;
        if (rest.count[VXM_Z])
            VXM_TRY(vxm_load_box(&channel, part.first, &rest, error));
    } while (vxm_next_subregion(region, &part));
    *held = (vxm_held_feed){*region, *view, slot, true};
    return VXM_OK;
}

static vxm_status read_into_result(const vxm_worker_pipeline *pipeline, const vxm_slab *slab,
                                   vxm_error *error)
{
    const vxm_channel feed = feed_channel(pipeline, 0), result = result_channel(pipeline, 0);
    const vxm_bounds box =
        vxm_box_of_result(&pipeline->run->plan->pass, 0, slab->position, slab->number);
    const vxm_view view = vxm_channel_view(&result, box.first, box.count);
    return vxm_load_box(&feed, vxm_first_subregion(slab->regions).first, &view, error);
}

vxm_status vxm_worker_load(vxm_worker_pipeline *pipeline, int64_t turn, int64_t tile, int64_t slab,
                           vxm_error *error)
{
    const vxm_pass *pass = &pipeline->run->plan->pass;
    vxm_slab *loading = &pipeline->slabs[turn % 2];
    vxm_locate_tile(pass, tile, loading->position);
    loading->number = slab;
    vxm_locate_slab(pass, loading->position, slab, loading->regions);
    loading->ends_tile = slab + 1 == vxm_slabs_per_tile(pass);
    if (pipeline->run->plan->constraints.reads_into_result)
        return read_into_result(pipeline, loading, error);
    for (int f = 0; f < pass->feed_count; f++)
        if (!vxm_is_empty(&loading->regions[f]))
            VXM_TRY(load_feed(pipeline, f, &loading->regions[f], &loading->feeds[f], error));
    vxm_device *device = pipeline->worker->device;
    return device->ops->mark(device, VXM_UPLOAD, &pipeline->worker->loaded[turn % 2], error);
}

static void place_results(const vxm_worker_pipeline *pipeline, const vxm_slab *slab,
                          int64_t tile_turn, int64_t store_turn, vxm_finished_slab *finished)
{
    const vxm_pass *pass = &pipeline->run->plan->pass;
    finished->number = slab->number;
    for (int r = 0; r < pass->result_count; r++) {
        const vxm_bounds box = vxm_box_of_result(pass, r, slab->position, slab->number);
        const bool streams = vxm_result_streams(pass, r);
        finished->is_due[r] = streams || slab->ends_tile;
        memcpy(finished->first[r], box.first, sizeof box.first);
        const vxm_channel channel = result_channel(pipeline, r);
        void *slot =
            pipeline->worker
                ->buffers[VXM_RESULT_SLOTS + 2 * r + (streams ? store_turn : tile_turn) % 2];
        finished->views[r] =
            channel.route == VXM_IN_PLACE
                ? vxm_channel_view(&channel, box.first, box.count)
                : vxm_dense_view(slot, 0, vxm_edge_type(pass, pass->results[r]), box.count);
    }
}

vxm_status vxm_worker_compute(vxm_worker_pipeline *pipeline, int64_t turn, int64_t tile_turn,
                              int64_t store_turn, vxm_error *error)
{
    const vxm_site site = site_of(pipeline, VXM_COMPUTE);
    const vxm_slab *slab = &pipeline->slabs[turn % 2];
    const bool is_stored = slab->ends_tile || pipeline->run->plan->pass.streams;
    vxm_finished_slab unstored,
        *finished = is_stored ? &pipeline->finished[store_turn % 2] : &unstored;
    place_results(pipeline, slab, tile_turn, store_turn, finished);
    if (pipeline->run->plan->constraints.reads_into_result)
        return VXM_OK;
    VXM_TRY(vxm_await_fence(site.device, pipeline->worker->loaded[turn % 2], error));
    const double start = vxm_now();
    VXM_TRY(vxm_execute_slab(pipeline->run->plan, pipeline->worker, &site, slab, finished->views,
                             error));
    VXM_TRY(site.device->ops->finish(site.device, VXM_COMPUTE, error));
    pipeline->compute_seconds += site.device->ops->kernel_seconds
                                     ? site.device->ops->kernel_seconds(site.device)
                                     : vxm_now() - start;
    return VXM_OK;
}

vxm_status vxm_worker_store(vxm_worker_pipeline *pipeline, int64_t store_turn, vxm_work_item *item,
                            vxm_error *error)
{
    const vxm_finished_slab *finished = &pipeline->finished[store_turn % 2];
    if (finished->number < item->slabs_stored)
        return VXM_OK;
    VXM_TRY(vxm_check_sources(pipeline->run->guarded, pipeline->run->guarded_count, error));
    for (int r = item->results_stored; r < pipeline->run->plan->pass.result_count; r++) {
        const vxm_channel channel = result_channel(pipeline, r);
        if (finished->is_due[r] && channel.route != VXM_IN_PLACE)
            VXM_TRY(vxm_store_box(&channel, finished->first[r], &finished->views[r], &item->of_next,
                                  error));
        /* Field by field, since the loading thread reads item->tile for the tile's next slab. */
        item->of_next = (vxm_write_progress){0};
        item->results_stored = r + 1;
    }
    item->results_stored = 0;
    item->slabs_stored = finished->number + 1;
    return VXM_OK;
}
