/* Taking a node's volumes slab by slab, from stores to a store, on the job's first worker: see
 * graph/sweep.h. Under MPI each rank does so for itself. */
#include <stdlib.h>
#include <string.h>

#include "run/sweeper.h"

/* `progress` is what each position counts for. */
static vxm_status visit(vxm_sweeper *self, int64_t number, vxm_visit *state, int64_t progress,
                        vxm_error *error)
{
    vxm_swept_slab *slab = &self->slabs[number];
    VXM_TRY(vxm_visit_slab(self, slab, state, error));
    atomic_fetch_add(&self->execution->run.monitor->done, progress * (slab->end - slab->start));
    return VXM_OK;
}

static vxm_status go_back_and_forth(vxm_sweeper *self, int64_t progress, vxm_error *error)
{
    vxm_visit state = {.paints = false};
    for (int64_t s = self->slab_count - 1; s > 0; s--)
        VXM_TRY(visit(self, s, &state, progress / 2, error));
    state.paints = true;
    for (int64_t s = 0; s < self->slab_count; s++)
        VXM_TRY(visit(self, s, &state, s ? progress - progress / 2 : progress, error));
    return VXM_OK;
}

/* To and fro, so that a change travels the whole volume either way in one round. */
static vxm_status settle(vxm_sweeper *self, int64_t progress, vxm_error *error)
{
    const vxm_job *job = self->execution->job;
    vxm_visit state = {.paints = true};
    for (bool is_forward = true, has_visited = true; has_visited; is_forward = !is_forward) {
        /* Faces that stem from an input's earlier contents may never settle. */
        VXM_TRY(vxm_check_sources(job->sources, job->input_count, error));
        has_visited = false;
        for (int64_t i = 0; i < self->slab_count; i++) {
            const int64_t s = is_forward ? i : self->slab_count - 1 - i;
            if (self->slabs[s].is_settled)
                continue;
            VXM_TRY(visit(self, s, &state, self->slabs[s].is_visited ? 0 : progress, error));
            has_visited = true;
        }
    }
    return VXM_OK;
}

static vxm_status sweep_volumes(vxm_sweeper *self, int64_t bytes, vxm_error *error)
{
    const vxm_sweeps *sweeps = self->node->sweeps;
    const vxm_bounds *box = &self->execution->list.decisions[self->node->results[0]->id].box;
    int64_t volumes[VXM_AXES], index[VXM_AXES] = {0};
    for (int a = 0; a < VXM_AXES; a++)
        volumes[a] = box->count[a] / self->count[a];
    const int64_t positions = vxm_product(volumes, VXM_AXES) * self->count[sweeps->axis];
    do {
        for (int a = 0; a < VXM_AXES; a++)
            self->first[a] = box->first[a] + index[a];
        self->faces.allotted = 0;
        if (self->entries_before)
            VXM_TRY(vxm_survey_volume(self, error));
        VXM_TRY(vxm_cut_slabs(self, error));
        VXM_TRY((sweeps->order == VXM_UNTIL_SETTLED ? settle : go_back_and_forth)(
            self, bytes / positions, error));
    } while (vxm_next_index(VXM_AXES, volumes, index));
    atomic_fetch_add(&self->execution->run.monitor->done, bytes % positions);
    return VXM_OK;
}

static vxm_placed_image image_of(const vxm_execution *execution, const vxm_value *value)
{
    if (!execution->stores[value->id].is_open)
        return (vxm_placed_image){.endpoint = vxm_endpoint_of_source(value)};
    vxm_placed_image image = {.endpoint = execution->stores[value->id].endpoint};
    memcpy(image.origin, execution->list.decisions[value->id].box.first, sizeof image.origin);
    return image;
}

static vxm_status open_and_sweep(vxm_sweeper *self, int64_t bytes, vxm_error *error)
{
    const vxm_node *node = self->node;
    const int64_t length = self->count[node->sweeps->axis];
    for (int i = 0; i <= node->operand_count; i++)
        self->inputs[i] = image_of(self->execution, i ? node->operands[i - 1].value : node->input);
    self->result = image_of(self->execution, node->results[0]);
    VXM_TRY(vxm_face_file_open(&self->faces, vxm_scratch_folder(self->execution).text, error));
    if (self->depth < vxm_min(node->sweeps->ample_depth, length) &&
        !(self->entries_before = calloc((size_t)length + 1, sizeof *self->entries_before)))
        return VXM_FAIL_MEMORY(error);
    return sweep_volumes(self, bytes, error);
}

static void explain(const vxm_sweeper *self, const vxm_task *task)
{
    const vxm_node *node = self->node;
    vxm_execution *execution = self->execution;
    execution->operations +=
        node->operations *
        (double)vxm_product(self->execution->list.decisions[node->results[0]->id].box.count,
                            VXM_AXES);
    vxm_text_add(execution->explanation,
                 "pass %d: sweeps of %s, since a volume does not fit\n"
                 "  slabs:   at least %lld along %c, in %s on %s\n",
                 execution->report->passes, node->name, (long long)self->depth,
                 node->in.letter[node->sweeps->axis],
                 vxm_size_string(vxm_sweep_requirement(self, self->depth).device_bytes).text,
                 self->worker->device->id);
    vxm_explain_targets(execution, task);
}

static vxm_sweeper sweeper_of(vxm_execution *execution, const vxm_node *node)
{
    vxm_sweeper self = {execution, node, .worker = execution->device_set.workers[0]};
    for (int a = 0; a < VXM_AXES; a++)
        self.count[a] = vxm_takes_whole_axis(node, a) ? node->in.shape[a] : 1;
    return self;
}

static int64_t deepest_of(const vxm_sweeper *self)
{
    return self->execution->list.decisions[self->node->results[0]->id].deepest_slab;
}

vxm_status vxm_foresee_sweeps(vxm_execution *execution, const vxm_task *task, int64_t *disk_bytes,
                              vxm_error *error)
{
    vxm_sweeper self = sweeper_of(execution, task->host);
    return vxm_estimate_faces(&self, deepest_of(&self), disk_bytes, error);
}

vxm_status vxm_take_sweeps(vxm_execution *execution, const vxm_task *task, vxm_error *error)
{
    vxm_sweeper self = sweeper_of(execution, task->host);
    VXM_TRY(vxm_open_store(execution, task, self.node->results[0], error));
    VXM_TRY(vxm_provide_for_sweeps(&self, deepest_of(&self), error));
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
    vxm_face_file_close(&self.faces);
    free(self.entries_before);
    free(self.slabs);
    return status;
}
