#include "run/stages.h"

#include <string.h>

/* Narrows the input to what one range of the output needs, or describes its window. */
static void aim_input(vxm_call *call, int axis, const vxm_span *held, const vxm_subregion *part)
{
    const vxm_node *node = call->node;
    const vxm_footprint *footprint = &node->footprint[axis];
    const vxm_range out = {part->first[node->follows[axis]], part->count[node->follows[axis]]};
    const vxm_range reached =
        node->affine[axis]
            ? vxm_affine_range(node->affine[axis], node->in.shape[axis], part->first, part->count)
            : vxm_reached(footprint, out);
    const vxm_span wanted = vxm_span_of(out.start, out.count);
    vxm_span span = vxm_is_window(footprint) ? vxm_needed(footprint, node->in.shape[axis], &wanted)
                                             : vxm_span_of(reached.start, reached.count);
    /* A window that wraps round the axis finds its two ends wherever the buffer has them. */
    if (span.range_count > 1)
        span = *held;
    else
        vxm_view_narrow(&call->in, axis, vxm_span_position(held, span.ranges[0].start),
                        span.ranges[0].count);
    vxm_window *window = &call->window[axis];
    *window = (vxm_window){.first = reached.start,
                           .length = node->in.shape[axis],
                           .border = footprint->border,
                           .positions = (int32_t)reached.count};
    for (int r = 0; r < span.range_count; r++) {
        window->range_start[r] = span.ranges[r].start;
        window->range_count[r] = (int32_t)span.ranges[r].count;
    }
}

/* What the stages of one slab share. */
typedef struct slab_run {
    const vxm_plan *plan;
    const vxm_worker *worker;
    const vxm_slab *slab;
    const vxm_view *results;
} slab_run;

static const vxm_region *region_of(const slab_run *self, vxm_edge edge)
{
    return &self->slab->regions[vxm_region_number(&self->plan->pass, edge)];
}

static void aim_operand(vxm_view *view, const vxm_operand *operand, const vxm_region *held,
                        const vxm_subregion *part)
{
    for (int a = 0; a < VXM_AXES; a++) {
        if (operand->value->image->shape[a] == 1)
            view->layout.stride[a] = 0;
        if (operand->access[a] == VXM_FOLLOWS)
            vxm_view_narrow(view, a, vxm_span_position(&held->along[a], part->first[a]),
                            part->count[a]);
    }
}

/* Kernels fill one box, so a wrapped region takes a call for each of its parts. */
static vxm_status call_on_subregions(const slab_run *self, int s, const vxm_kernels *kernels,
                                     const vxm_call *whole, vxm_error *error)
{
    vxm_kernel *kernel = whole->site.device->runs_on_host ? kernels->cpu : kernels->gpu;
    const vxm_stage *stage = &self->plan->pass.stages[s];
    const vxm_node *node = &stage->node;
    const vxm_region *in = region_of(self, stage->input), *out = region_of(self, (vxm_edge){s, 0});
    vxm_subregion part = vxm_first_subregion(out);
    do {
        vxm_call call = *whole;
        memcpy(call.first, part.first, sizeof call.first);
        for (int a = 0; a < VXM_AXES; a++) {
            if (!vxm_reduces_in_order(stage) || a != node->reduction.axis) {
                aim_input(&call, a, &in->along[a], &part);
                continue;
            }
            /* The input may hold more than the slab, for a window that reads it too. */
            if (!node->reduction.entries)
                vxm_view_narrow(&call.in, a, vxm_span_position(&in->along[a], out->slab.start),
                                out->slab.count);
            call.window[a].first = out->slab.start;
            if (!node->out.letter[node->follows[a]])
                call.first[node->follows[a]] = out->slab.start;
        }
        for (int r = 0; r < node->result_count; r++)
            call.out[r] = vxm_view_of_subregion(call.out[r], &part);
        for (int n = 0; n < node->operand_count; n++)
            aim_operand(&call.operand[n], &node->operands[n], region_of(self, stage->operands[n]),
                        &part);
        if (vxm_reduces_in_order(stage))
            call.state = vxm_view_of_subregion(call.state, &part);
        vxm_held_indices *held = call.site.held;
        held->used = false;
        const vxm_status status = kernel(&call, error);
        /* Any other kernel may have written over them. */
        held->valid = held->used && status == VXM_OK;
        VXM_TRY(status);
    } while (vxm_next_subregion(out, &part));
    return VXM_OK;
}

static vxm_view region_view(void *memory, int64_t offset, vxm_type type, const vxm_region *region)
{
    int64_t count[VXM_AXES];
    vxm_region_counts(region, count);
    return vxm_dense_view(memory, offset, type, count);
}

static vxm_view flat_state(const vxm_plan *plan, const vxm_worker *worker, int stage, vxm_type type,
                           int64_t count)
{
    return vxm_dense_view(worker->buffers[VXM_STATES],
                          vxm_state_offset(&plan->pass, &plan->extents, stage), type,
                          (int64_t[]){1, 1, 1, 1, 1, count});
}

vxm_view vxm_global_state(const vxm_plan *plan, const vxm_worker *worker, int stage)
{
    return flat_state(plan, worker, stage, VXM_FLOAT64,
                      plan->pass.stages[stage].node.reduction.state_bytes / 8);
}

/* Puts the state of the ordered reduction at stage `s` into the call. With `may_clear`, it zeroes
 * the state if the slab is the reduction's first. */
static vxm_status attach_state(const slab_run *self, int s, bool may_clear, vxm_call *call,
                               vxm_error *error)
{
    const vxm_reduction *reduction = &self->plan->pass.stages[s].node.reduction;
    const vxm_region *region = region_of(self, (vxm_edge){s, 0});
    const vxm_view start = flat_state(self->plan, self->worker, s, reduction->type, 1);
    call->state = region_view(start.memory, start.layout.offset, reduction->type, region);
    call->state_pitch = vxm_view_voxels(&call->state) * vxm_item_bytes(reduction->type);
    if (!may_clear || !vxm_is_first_slab(region))
        return VXM_OK;
    vxm_view planes = start;
    planes.count[VXM_X] = vxm_view_voxels(&call->state) * reduction->planes;
    return vxm_copy_view(&call->site, &planes, NULL, error);
}

/* The first of the pass's results that is this edge, or -1. */
static int result_at(const vxm_pass *pass, vxm_edge edge)
{
    for (int r = 0; r < pass->result_count; r++)
        if (pass->results[r].stage == edge.stage && pass->results[r].index == edge.index)
            return r;
    return -1;
}

static vxm_view view_of(const slab_run *self, vxm_edge edge)
{
    const vxm_pass *pass = &self->plan->pass;
    if (edge.stage == VXM_FEED)
        return self->slab->feeds[edge.index];
    const int result = result_at(pass, edge), work = pass->stages[edge.stage].work[edge.index];
    if (result >= 0)
        return self->results[result];
    return region_view(work < 0 ? NULL : self->worker->buffers[VXM_WORK + work], 0,
                       vxm_edge_type(pass, edge), region_of(self, edge));
}

static vxm_call prepare_call(const slab_run *self, int s, const vxm_site *site)
{
    const vxm_stage *stage = &self->plan->pass.stages[s];
    const vxm_node *node = &stage->node;
    const bool on_host = site->device->runs_on_host;
    vxm_call call = {.site = *site,
                     .node = node,
                     .in = view_of(self, stage->input),
                     .epilogue = {.program = stage->program_offset,
                                  .op_count = node->op_count,
                                  .type = node->out.type},
                     .scratch = self->worker->buffers[VXM_SCRATCH],
                     .table = on_host ? node->table : self->worker->buffers[VXM_TABLES],
                     .table_offset = on_host ? 0 : stage->table_offset};
    for (int r = 0; r < node->result_count; r++)
        call.out[r] = view_of(self, (vxm_edge){s, r});
    for (int n = 0; n < node->operand_count; n++)
        call.operand[n] = view_of(self, stage->operands[n]);
    return call;
}

static vxm_status run_stage(const slab_run *self, int s, vxm_call *call, vxm_error *error)
{
    const vxm_stage *stage = &self->plan->pass.stages[s];
    const vxm_operator *op = stage->node.op;
    if (vxm_reduces_globally(stage))
        call->state = vxm_global_state(self->plan, self->worker, s);
    if (stage->into_reduction) {
        VXM_TRY(attach_state(self, s + 1, true, call, error));
        call->out[0] = call->state;
        call->out[0].layout.stride[stage[1].node.reduction.axis] = 0;
        call->epilogue.extremum = stage[1].node.reduction.extremum;
    }
    if (!vxm_reduces_in_order(stage))
        return call_on_subregions(self, s, &op->run, call, error);
    const bool is_updated = s > 0 && stage[-1].into_reduction;
    VXM_TRY(attach_state(self, s, !is_updated, call, error));
    if (!is_updated)
        VXM_TRY(call_on_subregions(self, s, &op->run, call, error));
    return vxm_is_last_slab(stage, region_of(self, (vxm_edge){s, 0}))
               ? call_on_subregions(self, s, &op->finish, call, error)
               : VXM_OK;
}

vxm_status vxm_execute_slab(const vxm_plan *plan, const vxm_worker *worker, const vxm_site *site,
                            const vxm_slab *slab, const vxm_view *results, vxm_error *error)
{
    const slab_run self = {plan, worker, slab, results};
    for (int s = 0; s < plan->pass.stage_count; s++) {
        if (vxm_is_empty(region_of(&self, (vxm_edge){s, 0})))
            continue;
        vxm_call call = prepare_call(&self, s, site);
        VXM_TRY(run_stage(&self, s, &call, error));
    }
    /* A value that goes to two places is computed into the first. */
    for (int r = 0; r < plan->pass.result_count; r++) {
        const int first = result_at(&plan->pass, plan->pass.results[r]);
        if (first != r && (slab->ends_tile || vxm_result_streams(&plan->pass, r)))
            VXM_TRY(vxm_copy_view(site, &results[r], &results[first], error));
    }
    return VXM_OK;
}
