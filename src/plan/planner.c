#include "plan/planner.h"

#include <stdlib.h>

#include "plan/planning.h"

vxm_status vxm_find_live_nodes(const vxm_graph *graph, vxm_value *const *outputs, int count,
                               vxm_cone *live, vxm_error *error)
{
    vxm_value **roots = malloc((size_t)(count + graph->value_count) * sizeof(vxm_value *));
    if (!roots)
        return VXM_FAIL_MEMORY(error);
    for (int i = 0; i < count; i++)
        roots[i] = outputs[i];
    for (int v = 0; v < graph->value_count; v++)
        if (vxm_kind_of(graph->values[v]) == VXM_HOST_FUNCTION)
            roots[count++] = graph->values[v];
    vxm_find_cone(live, roots, count, NULL);
    free(roots);
    return VXM_OK;
}

/* Gives each store the nearest place that has room for as long as it is in use. */
static void locate_stores(vxm_planning *self, vxm_task_list *list)
{
    int64_t room[2];
    vxm_room_for_stores(self->resources, room);
    list->room_on_host = room[VXM_IN_HOST_MEMORY];
    for (int n = 0; n < self->node_count; n++)
        for (int i = 0; i < self->nodes[n]->need_count; i++)
            self->notes[self->nodes[n]->needs[i]->id].is_needed_on_host = true;
    for (int t = 0; t < list->count; t++) {
        const vxm_task *task = &list->tasks[t];
        for (int i = 0; i < task->target_count; i++) {
            const vxm_value *value = task->targets[i];
            if (!vxm_is_store(task, i))
                continue;
            const bool draws = self->resources->seed;
            int64_t open[] = {room[VXM_IN_DEVICE_MEMORY], room[VXM_IN_HOST_MEMORY]};
            if (task->spills || self->notes[value->id].is_needed_on_host ||
                (draws && vxm_draw(self, 2)))
                open[VXM_IN_DEVICE_MEMORY] = 0;
            if (task->spills || (draws && vxm_draw(self, 2)))
                open[VXM_IN_HOST_MEMORY] = 0;
            const vxm_location location =
                vxm_location_for(self, vxm_stored_bytes(value, self->decisions), open);
            self->decisions[value->id].location = location;
            if (location != VXM_ON_DISK)
                room[location] -= vxm_stored_bytes(value, self->decisions);
        }
        for (int v = 0; v < self->goal->graph->value_count; v++) {
            const vxm_decision *decision = &self->decisions[v];
            if (list->last_use[v] == t && decision->reason && decision->location != VXM_ON_DISK)
                room[decision->location] +=
                    vxm_stored_bytes(self->goal->graph->values[v], self->decisions);
        }
    }
}

static vxm_status find_boxes(vxm_planning *self, vxm_error *error)
{
    vxm_region *regions;
    VXM_TRY(vxm_find_needed_regions(self->goal, true, &regions, error));
    for (int v = 0; v < self->goal->graph->value_count; v++) {
        const vxm_region *region = &regions[vxm_id_of(self->goal->graph->values[v]->node)];
        for (int a = 0; a < VXM_AXES; a++) {
            self->decisions[v].box.first[a] = region->along[a].ranges[0].start;
            self->decisions[v].box.count[a] = region->along[a].ranges[0].count;
        }
    }
    free(regions);
    return VXM_OK;
}

static vxm_status decide(vxm_planning *self, vxm_task_list *list, vxm_error *error)
{
    const vxm_cone *live = self->goal->live;
    for (int r = 0; r < live->read_count; r++)
        self->nodes[self->node_count++] = live->reads[r]->node;
    for (int n = 0; n < live->node_count; n++)
        self->nodes[self->node_count++] = live->nodes[n];
    VXM_TRY(find_boxes(self, error));
    vxm_choose_sweeps(self);
    vxm_store_what_is_needed_whole(self);
    VXM_TRY(vxm_cut_to_fit(self, error));
    vxm_spill_inputs(self);
    /* A small store costs less than the tiles that branches force on a pass, so those come first.
     */
    for (int joins = 0; joins < 2; joins++) {
        VXM_TRY(vxm_order_tasks(self, joins, error));
        while (self->pass_count > 1 && vxm_store_repeated_work(self, !joins)) {
            VXM_TRY(vxm_cut_to_fit(self, error));
            VXM_TRY(vxm_order_tasks(self, joins, error));
        }
    }
    for (int v = 0; v < self->goal->graph->value_count; v++)
        self->decisions[v].task = self->decisions[v].sweep_task = -1;
    for (int p = 0; p < self->pass_count; p++) {
        const vxm_task *pass = &self->passes[p];
        if (vxm_is_sweep(pass))
            self->decisions[vxm_id_of(pass->host)].sweep_task = p;
        else if (pass->host)
            self->decisions[vxm_id_of(pass->host)].task = p;
        for (int t = 0; t < pass->target_count; t++) {
            vxm_decision *decision = &self->decisions[vxm_id_of(pass->targets[t]->node)];
            decision->task = p;
            decision->position = t;
        }
    }
    VXM_TRY(vxm_list_tasks(self->goal, list, error));
    locate_stores(self, list);
    return VXM_OK;
}

vxm_status vxm_plan_job(const vxm_goal *goal, const vxm_resources *resources, vxm_plan *trial,
                        vxm_task_list *list, vxm_error *error)
{
    const size_t values = (size_t)goal->graph->value_count;
    list->decisions = calloc(values, sizeof *list->decisions);
    vxm_planning self = {goal,
                         resources,
                         list->decisions,
                         .notes = calloc(values, sizeof *self.notes),
                         .nodes = malloc(values * sizeof(vxm_node *)),
                         .passes = malloc(2 * values * sizeof *self.passes),
                         .trial = trial,
                         .shares = malloc(values * sizeof(double)),
                         .random = resources->seed};
    vxm_status status = vxm_cone_init(&self.cone, goal->graph, error);
    if (status == VXM_OK)
        status = self.decisions && self.notes && self.nodes && self.passes && self.shares
                     ? decide(&self, list, error)
                     : VXM_FAIL_MEMORY(error);
    vxm_pass_clear(&trial->pass);
    free(self.shares);
    free(self.passes);
    free(self.nodes);
    free(self.notes);
    vxm_cone_clear(&self.cone);
    return status;
}
