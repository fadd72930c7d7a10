/* The list of tasks that a set of decisions amounts to. */
#include <stdlib.h>
#include <string.h>

#include "graph/lineage.h"
#include "plan/planning.h"

/* A pass over a store of this size counts in the progress, however much larger the input was. */
#define LONG_PASS_BYTES (64 * VXM_MIB)

static bool add_target(vxm_task *task, vxm_value *value, int output)
{
    if (task->target_count == VXM_MAX_TARGETS)
        return false;
    task->outputs[task->target_count] = output;
    task->targets[task->target_count++] = value;
    return true;
}

bool vxm_add_targets(const vxm_goal *goal, const vxm_decision *decisions, vxm_node *node,
                     vxm_task *task)
{
    bool fits = true;
    for (int r = 0; r < node->result_count; r++) {
        vxm_value *result = node->results[r];
        const vxm_store_reason reason = decisions[result->id].reason;
        if ((reason && reason != VXM_SWEPT) || node->op->kind == VXM_GLOBAL_REDUCTION)
            fits &= add_target(task, result, -1);
        task->spills |= reason == VXM_SPILLED;
        for (int i = 0; i < goal->output_count; i++)
            if (goal->outputs[i] == result)
                fits &= add_target(task, result, i);
    }
    return fits;
}

static int64_t voxels_of(const vxm_value *value)
{
    return vxm_product(value->image->shape, VXM_AXES);
}

/* The bytes that are read for this target, if they are the data or a store that stands for it. */
static int64_t bytes_of_data(const vxm_value *target, const vxm_cone *cone,
                             const vxm_decision *decisions)
{
    if (target->is_sample)
        return 0;
    const vxm_value *read = target, *selected = target;
    for (; cone->marks[read->id] != VXM_READ; read = read->node->input)
        if (!read->node->op->selects)
            selected = read->node->input;
    const vxm_store_reason reason = decisions[read->id].reason;
    const bool stands_for_data = vxm_kind_of(read) == VXM_SOURCE || reason == VXM_SPILLED ||
                                 ((reason == VXM_CUT || reason == VXM_SWEPT) &&
                                  (voxels_of(read) >= voxels_of(vxm_source_of(read)) ||
                                   vxm_stored_bytes(read, decisions) >= LONG_PASS_BYTES));
    const bool counts = (vxm_facts_of(read)->is_data && stands_for_data) ||
                        decisions[target->id].reason == VXM_SPILLED;
    return counts ? vxm_stored_bytes(selected, decisions) : 0;
}

static vxm_status find_reads(vxm_task_list *list, vxm_task *task, vxm_cone *cone, vxm_error *error)
{
    vxm_value *inputs[1 + VXM_MAX_OPERANDS], **reads = cone->reads;
    if (vxm_is_sweep(task)) {
        reads = inputs;
        inputs[task->read_count++] = task->host->input;
        for (int i = 0; i < task->host->operand_count; i++)
            inputs[task->read_count++] = task->host->operands[i].value;
        task->bytes = vxm_stored_bytes(task->targets[0], list->decisions);
    } else if (task->host) {
        reads = task->host->needs;
        task->read_count = task->host->need_count;
    } else {
        vxm_find_cone(cone, task->targets, task->target_count, list->decisions);
        task->read_count = cone->read_count;
    }
    task->reads = malloc((size_t)task->read_count * sizeof(vxm_value *));
    if (!task->reads)
        return VXM_FAIL_MEMORY(error);
    memcpy(task->reads, reads, (size_t)task->read_count * sizeof(vxm_value *));
    const int position = (int)(task - list->tasks);
    for (int t = 0; t < task->target_count; t++) {
        if (!task->host)
            task->bytes =
                vxm_max(task->bytes, bytes_of_data(task->targets[t], cone, list->decisions));
        list->last_use[task->targets[t]->id] = position;
    }
    for (int r = 0; r < task->read_count; r++) {
        const vxm_node *node = task->reads[r]->node;
        list->last_use[task->reads[r]->id] = position;
        /* A stack is read from the stores of its frames. */
        for (int n = 0; node->op->kind == VXM_STACK && n < node->need_count; n++)
            list->last_use[node->needs[n]->id] = position;
    }
    return VXM_OK;
}

static void clear_tasks(vxm_task_list *list)
{
    for (int t = 0; list->tasks && t < list->count; t++)
        free(list->tasks[t].reads);
    free(list->tasks);
    free(list->last_use);
}

vxm_status vxm_list_tasks(const vxm_goal *goal, vxm_task_list *list, vxm_error *error)
{
    const vxm_graph *graph = goal->graph;
    clear_tasks(list);
    list->count = 0;
    for (int v = 0; v < graph->value_count; v++)
        list->count = (int)vxm_max(
            list->count, vxm_max(list->decisions[v].task, list->decisions[v].sweep_task) + 1);
    list->tasks = calloc((size_t)list->count + 1, sizeof *list->tasks);
    list->last_use = malloc((size_t)graph->value_count * sizeof *list->last_use);
    if (!list->tasks || !list->last_use)
        return VXM_FAIL_MEMORY(error);
    for (int position = 0; position < VXM_MAX_TARGETS; position++) {
        for (int v = 0; v < graph->value_count; v++) {
            const vxm_decision *decision = &list->decisions[v];
            vxm_node *node = graph->values[v]->node;
            list->last_use[v] = -1;
            if (decision->sweep_task >= 0)
                list->tasks[decision->sweep_task] =
                    (vxm_task){node, {node->results[0]}, {-1}, .target_count = 1};
            if (decision->task < 0 || decision->position != position)
                continue;
            if (node->op->kind == VXM_HOST_FUNCTION || node->op->kind == VXM_STACK)
                list->tasks[decision->task].host = node;
            else
                vxm_add_targets(goal, list->decisions, node, &list->tasks[decision->task]);
        }
    }
    vxm_cone cone;
    vxm_status status = vxm_cone_init(&cone, graph, error);
    for (int t = 0; t < list->count && status == VXM_OK; t++)
        status = find_reads(list, &list->tasks[t], &cone, error);
    vxm_cone_clear(&cone);
    return status;
}

void vxm_task_list_clear(vxm_task_list *list)
{
    clear_tasks(list);
    free(list->decisions);
}
