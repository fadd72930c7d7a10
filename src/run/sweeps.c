/* Taking a node's volumes slab by slab, from stores to a store, on the job's first worker: see
 * graph/sweep.h. Under MPI each rank does so for itself. */
#include <stdlib.h>
#include <string.h>

#include "graph/sweep.h"
#include "io/layout/raw.h"
#include "run/execution.h"

#define STAGING_BLOCK (16 * VXM_MIB)

enum { FACES = VXM_MAX_PLANES, PLANE_BUFFER = VXM_RESULT_SLOTS };
/* What is known of a slab in a sweep that goes on until it is settled. */
enum { IS_WRITTEN = 1, IS_SETTLED = 2 };

/* An image that is read or written, and the index in its value of its first voxel. */
typedef struct placed_image {
    vxm_endpoint endpoint;
    int64_t origin[VXM_AXES];
} placed_image;

typedef struct sweeper {
    vxm_execution *execution;
    const vxm_node *node;
    vxm_worker *worker;
    placed_image inputs[1 + VXM_MAX_OPERANDS];
    placed_image planes[VXM_MAX_PLANES + 1];  /* and then the faces, one on each row */
    int64_t first[VXM_AXES], count[VXM_AXES]; /* of the present volume */
    vxm_store in_memory[VXM_MAX_PLANES + 1];  /* those of the planes that have room there */
    int64_t depth, slab_count, bytes_in_memory;
    uint8_t *states; /* for each slab */
} sweeper;

static vxm_site site_of(const sweeper *self, vxm_queue queue)
{
    const vxm_pass_run *run = &self->execution->run;
    const int64_t threads = self->execution->context->threads;
    return (vxm_site){
        .device = self->worker->device,
        .queue = queue,
        .threads = {run->pool,
                    (int)(queue == VXM_COMPUTE
                              ? threads
                              : vxm_min(threads, VXM_FREE_THREAD_BYTES / VXM_RAW_THREAD_BYTES)),
                    .cancel = &run->monitor->stop},
        .isa = run->isa,
        .held = &self->worker->indices};
}

/* `first` is the index of the view's first voxel in the image's value. */
static vxm_status transfer(const sweeper *self, const placed_image *image, vxm_queue queue,
                           const int64_t *first, const vxm_view *view, vxm_error *error)
{
    static const vxm_feed whole = {.step = {1, 1, 1, 1, 1, 1}};
    vxm_endpoint endpoint = image->endpoint;
    const bool loads = queue == VXM_UPLOAD;
    endpoint.reader = loads ? endpoint.reader : NULL;
    endpoint.writer = loads ? NULL : endpoint.writer;
    const vxm_endpoint_traits traits = vxm_traits_of(&endpoint);
    const vxm_channel channel = {&endpoint, loads ? &whole : NULL,
                                 vxm_route_of(&traits, false, self->worker->device), self->worker,
                                 .site = site_of(self, queue)};
    int64_t within[VXM_AXES];
    for (int a = 0; a < VXM_AXES; a++)
        within[a] = first[a] - image->origin[a];
    return loads ? vxm_load_box(&channel, within, view, error)
                 : vxm_store_box(&channel, within, view, &(vxm_write_progress){0}, error);
}

/* ---- One visit ---- */

/* The positions of a slab along the axis of the sweeps, and the first that its views hold. */
typedef struct slab_range {
    int64_t start, count, first_held;
} slab_range;

static slab_range held_range(const vxm_visit *visit, slab_range own)
{
    return (slab_range){own.first_held, visit->has_before + own.count + visit->has_after,
                        own.first_held};
}

static vxm_status load_input(const sweeper *self, int input, const int64_t *first,
                             const int64_t *count, bool is_used, vxm_view *view, vxm_error *error)
{
    const vxm_node *node = self->node;
    const vxm_image *image = (input ? node->operands[input - 1].value : node->input)->image;
    int64_t own_first[VXM_AXES], own_count[VXM_AXES];
    for (int a = 0; a < VXM_AXES; a++) {
        own_first[a] = image->shape[a] > 1 ? first[a] : 0;
        own_count[a] = image->shape[a] > 1 ? count[a] : 1;
    }
    *view =
        vxm_dense_view(self->worker->buffers[VXM_FEED_SLOTS + input], 0, image->type, own_count);
    if (is_used)
        VXM_TRY(transfer(self, &self->inputs[input], VXM_UPLOAD, own_first, view, error));
    for (int a = 0; a < VXM_AXES; a++) {
        view->layout.stride[a] *= own_count[a] == count[a];
        view->count[a] = count[a];
    }
    return VXM_OK;
}

/* Loads or stores some positions of a plane. With VXM_COMPUTE it zeroes them instead. */
static vxm_status move_plane(const sweeper *self, const vxm_call *call, int plane, vxm_queue queue,
                             slab_range range, vxm_error *error)
{
    const int axis = self->node->sweeps->axis;
    vxm_view view = call->out[plane];
    vxm_view_narrow(&view, axis, range.start - range.first_held, range.count);
    int64_t first[VXM_AXES];
    memcpy(first, self->first, sizeof first);
    first[axis] = range.start;
    return queue == VXM_COMPUTE ? vxm_copy_view(&call->site, &view, NULL, error)
                                : transfer(self, &self->planes[plane], queue, first, &view, error);
}

static vxm_status move_face(const sweeper *self, const vxm_call *call, vxm_queue queue,
                            int64_t slab, vxm_error *error)
{
    const vxm_view view =
        vxm_dense_view(call->out[0].memory, call->visit->face_offset, VXM_UINT8,
                       (int64_t[]){1, 1, 1, 1, 1, self->node->sweeps->face_bytes});
    return transfer(self, &self->planes[FACES], queue, (int64_t[]){0, 0, 0, 0, slab, 0}, &view,
                    error);
}

static vxm_status load_planes(const sweeper *self, const vxm_call *call, int64_t slab,
                              slab_range own, vxm_error *error)
{
    const vxm_visit *visit = call->visit;
    const vxm_sweep *sweeps = self->node->sweeps->each, *sweep = &sweeps[visit->sweep];
    const slab_range before = {own.start - 1, 1, own.first_held};
    if (sweep->order == VXM_UNTIL_SETTLED) {
        /* The first round goes forward, so it has written only what lies before the slab. */
        const bool is_written = self->states[slab] & IS_WRITTEN;
        for (const vxm_sweep *writer = sweeps; writer <= sweep; writer++)
            VXM_TRY(move_plane(self, call, writer->plane,
                               writer < sweep || is_written ? VXM_UPLOAD : VXM_COMPUTE,
                               held_range(visit, own), error));
        if (is_written)
            return VXM_OK;
        VXM_TRY(self->worker->device->ops->finish(self->worker->device, VXM_COMPUTE, error));
    }
    if (visit->has_before)
        VXM_TRY(move_plane(self, call, sweep->plane, VXM_UPLOAD, before, error));
    return visit->has_after && sweep->order != VXM_UNTIL_SETTLED
               ? move_face(self, call, VXM_UPLOAD, slab + 1, error)
               : VXM_OK;
}

static vxm_status visit_slab(const sweeper *self, vxm_visit *visit, int64_t slab, vxm_error *error)
{
    const vxm_node *node = self->node;
    const vxm_sweeps *sweeps = node->sweeps;
    const vxm_sweep *sweep = &sweeps->each[visit->sweep];
    vxm_device *device = self->worker->device;
    if (atomic_load(&self->execution->run.monitor->stop))
        return VXM_FAIL_CANCELLED(error);
    visit->has_before = slab > 0 && sweep->order != VXM_BACKWARD;
    visit->has_after = slab + 1 < self->slab_count;
    visit->changed = 0;
    visit->face_offset = 0;
    const int64_t start = slab * self->depth;
    const slab_range own = {start, vxm_min(self->depth, self->count[sweeps->axis] - start),
                            start - visit->has_before};
    int64_t first[VXM_AXES], count[VXM_AXES];
    memcpy(first, self->first, sizeof first);
    memcpy(count, self->count, sizeof count);
    first[sweeps->axis] = own.first_held;
    count[sweeps->axis] = held_range(visit, own).count;

    vxm_call call = {.site = site_of(self, VXM_COMPUTE),
                     .node = node,
                     .visit = visit,
                     .scratch = self->worker->buffers[VXM_SCRATCH]};
    for (int i = 0; i <= node->operand_count; i++)
        VXM_TRY(load_input(self, i, first, count, !(sweep->unused_inputs >> i & 1),
                           i ? &call.operand[i - 1] : &call.in, error));
    for (int p = 0; p < sweeps->plane_count; p++) {
        call.out[p] = vxm_dense_view(self->worker->buffers[PLANE_BUFFER], visit->face_offset,
                                     sweeps->plane_types[p], count);
        visit->face_offset +=
            vxm_round_up(vxm_view_voxels(&call.out[p]), 8) * vxm_item_bytes(call.out[p].type);
    }
    VXM_TRY(load_planes(self, &call, slab, own, error));
    VXM_TRY(device->ops->finish(device, VXM_UPLOAD, error));
    VXM_TRY((device->runs_on_host ? node->op->run.cpu : node->op->run.gpu)(&call, error));
    VXM_TRY(device->ops->finish(device, VXM_COMPUTE, error));
    /* Along an inner axis the slab's own part is one run for each outer position, and each would be
     * a copy from the device. With the neighbours' positions, which are unchanged, it is a single
     * one. */
    const slab_range stored = sweeps->is_inner ? held_range(visit, own) : own;
    return sweep->order == VXM_BACKWARD
               ? move_face(self, &call, VXM_DOWNLOAD, slab, error)
               : move_plane(self, &call, sweep->plane, VXM_DOWNLOAD, stored, error);
}

/* ---- The order of the visits ---- */

/* To and fro, so that a change travels the whole volume either way in one round. */
static vxm_status settle(const sweeper *self, vxm_visit *visit, int64_t progress, vxm_error *error)
{
    uint8_t *states = memset(self->states, 0, (size_t)self->slab_count);
    for (bool is_forward = true, has_visited = true; has_visited; is_forward = !is_forward) {
        has_visited = false;
        for (int64_t i = 0; i < self->slab_count; i++) {
            const int64_t slab = is_forward ? i : self->slab_count - 1 - i;
            if (states[slab] & IS_SETTLED)
                continue;
            VXM_TRY(visit_slab(self, visit, slab, error));
            atomic_fetch_add(&self->execution->run.monitor->done, states[slab] ? 0 : progress);
            states[slab] = IS_WRITTEN | IS_SETTLED;
            if (visit->has_before && visit->changed & VXM_CHANGED_FIRST)
                states[slab - 1] &= ~IS_SETTLED;
            if (visit->has_after && visit->changed & VXM_CHANGED_LAST)
                states[slab + 1] &= ~IS_SETTLED;
            has_visited = true;
        }
    }
    return VXM_OK;
}

/* `progress` is what each slab counts for in each sweep. */
static vxm_status sweep_volume(const sweeper *self, int64_t progress, vxm_error *error)
{
    for (int s = 0; s < self->node->sweeps->count; s++) {
        const vxm_sweep_order order = self->node->sweeps->each[s].order;
        vxm_visit visit = {.sweep = s};
        if (order == VXM_UNTIL_SETTLED)
            VXM_TRY(settle(self, &visit, progress, error));
        for (int64_t i = 0; order != VXM_UNTIL_SETTLED && i < self->slab_count; i++) {
            const int64_t slab = order == VXM_FORWARD ? i : self->slab_count - 1 - i;
            if (slab > 0 || order == VXM_FORWARD)
                VXM_TRY(visit_slab(self, &visit, slab, error));
            atomic_fetch_add(&self->execution->run.monitor->done, progress);
        }
    }
    return VXM_OK;
}

static vxm_status sweep_volumes(sweeper *self, int64_t bytes, vxm_error *error)
{
    const vxm_node *node = self->node;
    const vxm_bounds *box = &self->execution->list.decisions[node->results[0]->id].box;
    int64_t volumes[VXM_AXES], index[VXM_AXES] = {0};
    for (int a = 0; a < VXM_AXES; a++)
        volumes[a] = box->count[a] / self->count[a];
    const int64_t visits = vxm_product(volumes, VXM_AXES) * self->slab_count * node->sweeps->count;
    do {
        for (int a = 0; a < VXM_AXES; a++) {
            self->first[a] = box->first[a] + index[a];
            for (int p = 1; p < node->sweeps->plane_count; p++)
                self->planes[p].origin[a] = self->first[a];
        }
        VXM_TRY(sweep_volume(self, bytes / visits, error));
    } while (vxm_next_index(VXM_AXES, volumes, index));
    atomic_fetch_add(&self->execution->run.monitor->done, bytes % visits);
    return VXM_OK;
}

/* ---- Memory ---- */

static vxm_slab_bytes bytes_at_depth(const sweeper *self, int64_t depth)
{
    const vxm_sweeps *sweeps = self->node->sweeps;
    int64_t count[VXM_AXES];
    memcpy(count, self->count, sizeof count);
    count[sweeps->axis] = vxm_min(depth + 2, count[sweeps->axis]);
    const bool on_host = self->worker->device->runs_on_host;
    return vxm_measure_slab(self->node, count, sweeps->plane_count,
                            on_host ? self->execution->context->threads : 0);
}

static vxm_status refuse(const sweeper *self, int64_t room, bool is_hosts, vxm_error *error)
{
    const vxm_slab_bytes least = bytes_at_depth(self, 1);
    const char letter = self->node->in.letter[self->node->sweeps->axis];
    if (least.total == INT64_MAX)
        return VXM_FAIL(
            error, VXM_ERROR_MEMORY,
            "%s: three positions along %c hold more than 2^30 voxels: crop or bin first",
            self->node->step, letter);
    return VXM_FAIL(error, VXM_ERROR_MEMORY,
                    "%s: the memory cap leaves %s, but three positions along %c need %s: raise %s",
                    self->node->step, vxm_size_string(room).text, letter,
                    vxm_size_string(least.total).text,
                    is_hosts ? "--memory" : "--device-memory, or use the cpu");
}

/* Takes the deepest slabs that fit, of which there are the fewest to visit again. */
static vxm_status choose_depth(sweeper *self, int64_t deepest, vxm_requirement *requirement,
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
        const vxm_slab_bytes bytes = bytes_at_depth(self, self->depth + step);
        if (self->depth + step <= deepest && bytes.total <= room && bytes.total < INT64_MAX &&
            bytes.largest <= device->largest_allocation)
            self->depth += step;
    }
    if (!self->depth)
        return refuse(self, room, is_hosts, error);
    self->slab_count = vxm_ceil_div(self->count[self->node->sweeps->axis], self->depth);
    const vxm_slab_bytes bytes = bytes_at_depth(self, self->depth);
    const int64_t used = vxm_min(block, vxm_round_up(bytes.largest, 64));
    *requirement = (vxm_requirement){.upload_block = used, .download_block = used};
    requirement->buffers[VXM_SCRATCH] = bytes.scratch;
    requirement->buffers[PLANE_BUFFER] = bytes.planes;
    memcpy(&requirement->buffers[VXM_FEED_SLOTS], bytes.inputs, sizeof bytes.inputs);
    return VXM_OK;
}

/* If an allocation fails all the same, it tries slabs of half the depth. */
static vxm_status provide(sweeper *self, int64_t deepest, vxm_error *error)
{
    vxm_requirement requirement;
    VXM_TRY(choose_depth(self, deepest, &requirement, error));
    if (self->execution->explanation)
        return VXM_OK;
    vxm_context_release_buffers(self->execution->context);
    const vxm_status status = vxm_worker_provide(self->worker, &requirement, &(bool){false}, error);
    return status == VXM_ERROR_MEMORY && self->depth > 1 ? provide(self, self->depth / 2, error)
                                                         : status;
}

static vxm_status open_plane(sweeper *self, int plane, vxm_type type, const int64_t *shape,
                             vxm_error *error)
{
    vxm_image_info info = {sizeof info, type, VXM_AXES, .axes = "ptczyx"};
    memcpy(info.shape, shape, sizeof info.shape);
    self->planes[plane].endpoint.image = vxm_image_from_info(&info);
    const int64_t bytes = vxm_image_size(&self->planes[plane].endpoint.image);
    vxm_execution *execution = self->execution;
    /* Slabs on a card leave the host's memory to the stores and the staging. */
    if (self->worker->device->spends_host_memory ||
        vxm_memory_held(execution) + self->bytes_in_memory + bytes >
            execution->context->memory / 4 * 3)
        return vxm_open_nameless_store(execution, &self->planes[plane].endpoint, error);
    self->bytes_in_memory += bytes;
    self->in_memory[plane].endpoint = self->planes[plane].endpoint;
    const vxm_status status = vxm_open_memory_store(&self->in_memory[plane], error);
    self->planes[plane].endpoint = self->in_memory[plane].endpoint;
    return status;
}

static placed_image image_of(const vxm_execution *execution, const vxm_value *value)
{
    if (!execution->stores[value->id].is_open)
        return (placed_image){.endpoint = vxm_endpoint_of_source(value)};
    placed_image image = {.endpoint = execution->stores[value->id].endpoint};
    memcpy(image.origin, execution->list.decisions[value->id].box.first, sizeof image.origin);
    return image;
}

static vxm_status open_and_sweep(sweeper *self, int64_t bytes, vxm_error *error)
{
    const vxm_node *node = self->node;
    const vxm_sweeps *sweeps = node->sweeps;
    for (int i = 0; i <= node->operand_count; i++)
        self->inputs[i] = image_of(self->execution, i ? node->operands[i - 1].value : node->input);
    self->planes[0] = image_of(self->execution, node->results[0]);
    for (int p = 1; p < sweeps->plane_count; p++)
        VXM_TRY(open_plane(self, p, sweeps->plane_types[p], self->count, error));
    if (sweeps->face_bytes)
        VXM_TRY(open_plane(self, FACES, VXM_UINT8,
                           (int64_t[]){1, 1, 1, 1, self->slab_count, sweeps->face_bytes}, error));
    self->states = malloc((size_t)self->slab_count);
    return self->states ? sweep_volumes(self, bytes, error) : VXM_FAIL_MEMORY(error);
}

static void explain(const sweeper *self, const vxm_task *task)
{
    const vxm_node *node = self->node;
    vxm_execution *execution = self->execution;
    execution->operations +=
        node->operations *
        (double)vxm_product(self->execution->list.decisions[node->results[0]->id].box.count,
                            VXM_AXES);
    vxm_text_add(
        execution->explanation,
        "pass %d: %d sweeps of %s, since a volume does not fit\n"
        "  slabs:   %lld of %lld along %c, in %s on %s\n",
        execution->report->passes, node->sweeps->count, node->name, (long long)self->slab_count,
        (long long)self->depth, node->in.letter[node->sweeps->axis],
        vxm_size_string(bytes_at_depth(self, self->depth).total).text, self->worker->device->id);
    vxm_explain_targets(execution, task);
}

vxm_status vxm_take_sweeps(vxm_execution *execution, const vxm_task *task, vxm_error *error)
{
    const vxm_node *node = task->host;
    sweeper self = {execution, node, .worker = execution->device_set.workers[0]};
    for (int a = 0; a < VXM_AXES; a++)
        self.count[a] = vxm_takes_whole_axis(node, a) ? node->in.shape[a] : 1;
    VXM_TRY(vxm_open_store(execution, task, node->results[0], error));
    VXM_TRY(provide(&self, execution->list.decisions[node->results[0]->id].deepest_slab, error));
    execution->report->passes += task->bytes > 0;
    if (execution->explanation)
        explain(&self, task);
    if (execution->explanation || execution->job->is_dry_run)
        return VXM_OK;
    const vxm_status status = open_and_sweep(&self, task->bytes, error);
    /* After a failure, queued copies may still use the stores. */
    for (int queue = 0; queue < VXM_QUEUE_COUNT; queue++)
        self.worker->device->ops->finish(self.worker->device, (vxm_queue)queue, NULL);
    self.worker->indices.valid = false;
    for (int p = 1; p <= FACES; p++) {
        vxm_close_endpoint(&self.planes[p].endpoint);
        free(self.in_memory[p].resident.array.data);
    }
    free(self.states);
    return status;
}
