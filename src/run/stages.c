#include "run/stages.h"

#include <string.h>

/* Narrows the input to what one range of the output needs, or describes its window. */
static void aim_input(vxm_call *call, int axis, const vxm_span *held, vxm_range out)
{
    const vxm_footprint *footprint = &call->node->footprint[axis];
    const vxm_range reached = vxm_reached(footprint, out);
    vxm_span span = *held;
    if (!vxm_is_window(footprint)) {
        vxm_view_narrow(&call->in, axis, vxm_span_position(held, reached.start), reached.count);
        span = vxm_span_of(reached.start, reached.count);
    }
    vxm_window *window = &call->window[axis];
    *window = (vxm_window){.first = reached.start,
                           .length = call->node->in.shape[axis],
                           .border = footprint->border,
                           .positions = (int32_t)reached.count};
    for (int r = 0; r < span.range_count; r++) {
        window->range_start[r] = span.ranges[r].start;
        window->range_count[r] = (int32_t)span.ranges[r].count;
    }
}

/* Kernels fill one box, so a wrapped region takes a call for each of its parts. */
static vxm_status call_on_subregions(const vxm_stage *stage, const vxm_kernels *kernels,
                                     const vxm_call *whole, const vxm_region *regions,
                                     vxm_error *error)
{
    vxm_kernel *kernel = whole->site.device->runs_on_host ? kernels->cpu : kernels->gpu;
    const vxm_node *node = &stage->node;
    vxm_subregion part = vxm_first_subregion(&regions[1]);
    do {
        vxm_call call = *whole;
        memcpy(call.first, part.first, sizeof call.first);
        for (int a = 0; a < VXM_AXES; a++) {
            if (vxm_stage_reduces(stage) && a == node->reduction.axis)
                call.first[a] = regions[0].slab.start;
            else
                aim_input(&call, a, &regions[0].along[a],
                          (vxm_range){part.first[node->follows[a]], part.count[node->follows[a]]});
        }
        for (int r = 0; r <= node->more_result_count; r++)
            call.out[r] = vxm_view_of_subregion(call.out[r], &part);
        for (int n = 0; n < node->operand_count; n++)
            for (int a = 0; a < VXM_AXES; a++)
                if (!(node->operands[n].whole >> a & 1))
                    vxm_view_narrow(&call.operand[n], a, part.packed[a], part.count[a]);
        if (vxm_stage_reduces(stage))
            call.state = vxm_view_of_subregion(call.state, &part);
        vxm_held_indices *held = call.site.held;
        held->used = false;
        const vxm_status status = kernel(&call, error);
        /* Any other kernel may have written over them. */
        held->valid = held->used && status == VXM_OK;
        VXM_TRY(status);
    } while (vxm_next_subregion(&regions[1], &part));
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

vxm_view vxm_survey_state(const vxm_plan *plan, const vxm_worker *worker)
{
    const int last = plan->pass.stage_count - 1;
    return flat_state(plan, worker, last, VXM_FLOAT64,
                      plan->pass.stages[last].node.survey_bytes / 8);
}

/* Puts the state of the reduction at stage `s` into the call, and clears it if the slab is its
 * first.
 */
static vxm_status attach_state(const vxm_plan *plan, const vxm_worker *worker, const vxm_slab *slab,
                               int s, bool may_clear, vxm_call *call, vxm_error *error)
{
    const vxm_stage *stage = &plan->pass.stages[s];
    const vxm_reduction *reduction = &stage->node.reduction;
    const vxm_view start = flat_state(plan, worker, s, reduction->type, 1);
    call->state =
        region_view(start.memory, start.layout.offset, reduction->type, &slab->regions[s + 1]);
    call->state_pitch = vxm_view_voxels(&call->state) * vxm_item_bytes(reduction->type);
    if (!may_clear || !vxm_is_first_slab(stage, &slab->regions[s]))
        return VXM_OK;
    vxm_view planes = start;
    planes.count[VXM_X] = vxm_view_voxels(&call->state) * reduction->planes;
    return vxm_copy_view(&call->site, &planes, NULL, error);
}

static vxm_call prepare_call(const vxm_stage *stage, const vxm_worker *worker, const vxm_site *site,
                             const vxm_slab *slab)
{
    const vxm_node *node = &stage->node;
    const bool on_host = site->device->runs_on_host;
    vxm_call call = {.site = *site,
                     .node = node,
                     .epilogue = {.program = stage->program_offset,
                                  .op_count = node->op_count,
                                  .type = node->out.type},
                     .scratch = worker->buffers[VXM_SCRATCH],
                     .table = on_host ? node->table : worker->buffers[VXM_TABLES],
                     .table_offset = on_host ? 0 : stage->table_offset};
    for (int n = 0; n < node->operand_count; n++) {
        call.operand[n] = slab->feeds[stage->feeds[n]];
        for (int a = 0; a < VXM_AXES; a++)
            if (node->operands[n].image.shape[a] == 1)
                call.operand[n].layout.stride[a] = 0;
    }
    return call;
}

static vxm_status run_stage(const vxm_plan *plan, const vxm_worker *worker, const vxm_slab *slab,
                            int s, vxm_call *call, vxm_error *error)
{
    const vxm_stage *stage = &plan->pass.stages[s];
    const vxm_step *step = stage->node.step;
    const vxm_region *regions = &slab->regions[s];
    if (stage->surveys) {
        call->state = vxm_survey_state(plan, worker);
        return call_on_subregions(stage, &step->survey->gather, call, regions, error);
    }
    if (stage->into_reduction) {
        VXM_TRY(attach_state(plan, worker, slab, s + 1, true, call, error));
        call->out[0] = call->state;
        call->out[0].layout.stride[stage[1].node.reduction.axis] = 0;
        call->epilogue.extremum = stage[1].node.reduction.extremum;
    }
    if (!vxm_stage_reduces(stage))
        return call_on_subregions(stage, &step->run, call, regions, error);
    const bool fed = s > 0 && stage[-1].into_reduction;
    VXM_TRY(attach_state(plan, worker, slab, s, !fed, call, error));
    if (!fed)
        VXM_TRY(call_on_subregions(stage, &step->run, call, regions, error));
    return vxm_is_last_slab(stage, regions)
               ? call_on_subregions(stage, &step->finish, call, regions, error)
               : VXM_OK;
}

vxm_status vxm_execute_slab(const vxm_plan *plan, const vxm_worker *worker, const vxm_site *site,
                            const vxm_slab *slab, const vxm_view *results, vxm_error *error)
{
    const vxm_pass *pass = &plan->pass;
    vxm_view current = slab->feeds[0];
    for (int s = 0; s < slab->stage_count; s++) {
        const vxm_stage *stage = &pass->stages[s];
        vxm_call call = prepare_call(stage, worker, site, slab);
        call.in = current;
        if (s + 1 < pass->stage_count)
            call.out[0] = region_view(worker->buffers[VXM_WORK + s % 2], 0, stage->node.out.type,
                                      &slab->regions[s + 1]);
        else
            memcpy(call.out, results, (size_t)pass->result_count * sizeof *results);
        VXM_TRY(run_stage(plan, worker, slab, s, &call, error));
        current = call.out[0];
    }
    return VXM_OK;
}
