/* Putting the tasks in order, and joining those that can share their reads and nodes in one pass.
 */
#include <stdlib.h>

#include "plan/planning.h"

/* A flag is known only once every pass that runs its node is over, which is certain at the end. */
enum { LAST_LEVELS = 2 * VXM_MAX_NODES };
/* A task tries to join at most this many passes, which bounds the time to plan. */
enum { MAX_ATTEMPTS = 4 };
/* Users count on several outputs coming from one read, so their pass may be this much slower. */
#define TOLERATED_FOR_OUTPUTS 2.0
#define UNNOTICED_NS 100e6

static int level_of(const vxm_planning *self, const vxm_node *node)
{
    return self->notes[vxm_id_of(node)].level;
}

static bool is_swept(const vxm_planning *self, const vxm_node *node)
{
    return self->decisions[vxm_id_of(node)].reason == VXM_SWEPT;
}

/* The lowest level at which a task can use the value. */
static int first_level_with(const vxm_planning *self, const vxm_value *value)
{
    const bool has_own_task = value->kind != VXM_IMAGE_VALUE || vxm_kind_of(value) == VXM_STACK ||
                              self->decisions[value->id].reason != VXM_NOT_STORED;
    return level_of(self, value->node) + (vxm_is_flag_or_tally(value)
                                              ? LAST_LEVELS
                                              : has_own_task && !is_swept(self, value->node));
}

static void find_levels(vxm_planning *self)
{
    for (int n = 0; n < self->node_count; n++) {
        const vxm_node *node = self->nodes[n];
        int64_t level = node->input ? first_level_with(self, node->input) : 0;
        for (int i = 0; i < node->operand_count; i++)
            level = vxm_max(level, first_level_with(self, node->operands[i].value));
        for (int i = 0; i < node->need_count; i++)
            level = vxm_max(level, first_level_with(self, node->needs[i]));
        /* Its sweeps come a level before the pass that copies its result to outputs. */
        self->notes[vxm_id_of(node)].level = (int)level + is_swept(self, node);
    }
}

static const vxm_node *first_node(const vxm_task *task)
{
    return task->host ? task->host : task->targets[0]->node;
}

static int level_of_task(const vxm_planning *self, const vxm_task *task)
{
    return level_of(self, first_node(task)) - vxm_is_sweep(task);
}

static int count_outputs(const vxm_task *task)
{
    int count = 0;
    for (int t = 0; t < task->target_count; t++)
        count += task->outputs[t] >= 0;
    return count;
}

/* Whether `other` computes or reads any image on the way to the task's first target. */
static bool covers_part_of(vxm_planning *self, const vxm_task *other, const vxm_task *task)
{
    vxm_find_cone(&self->cone, other->targets, other->target_count, self->decisions);
    for (const vxm_value *value = task->targets[0];; value = value->node->input) {
        if (self->cone.marks[value->id])
            return true;
        if (!value->node->input || (value != task->targets[0] && self->decisions[value->id].reason))
            return false;
    }
}

/* A rank writes whole files of a result, which tiles line up with only on the domain's own grid. */
static bool suits_ranks(const vxm_planning *self)
{
    const vxm_pass *pass = &self->trial->pass;
    for (int r = 0; r < pass->result_count && self->resources->rank_count > 1; r++)
        for (int a = 0; a < VXM_AXES; a++)
            if (pass->stages[pass->results[r].stage].box.count[a] != pass->domain[a] &&
                pass->smallest_tile[a] < pass->domain[a])
                return false;
    return true;
}

static bool is_worth_joining(vxm_planning *self, const vxm_task *joint, const vxm_task *first,
                             const vxm_task *second)
{
    const bool has_outputs = count_outputs(joint) > 0;
    vxm_find_cone(&self->cone, joint->targets, joint->target_count, self->decisions);
    if (self->resources->seed ? vxm_draw(self, 4) : !has_outputs && vxm_is_tiny(self, &self->cone))
        return false;
    vxm_trial together, apart[2];
    if (!vxm_try_pass(self, joint, &together) || !suits_ranks(self))
        return false;
    if (self->resources->seed || together.nanoseconds == 0 ||
        !vxm_try_pass(self, first, &apart[0]) || !vxm_try_pass(self, second, &apart[1]))
        return true;
    const double separately = apart[0].nanoseconds + apart[1].nanoseconds;
    return together.operations <=
               VXM_TOLERATED_WASTE * (apart[0].operations + apart[1].operations) &&
           together.nanoseconds <=
               (has_outputs ? fmax(TOLERATED_FOR_OUTPUTS * separately, UNNOTICED_NS) : separately);
}

/* Nothing waits for a task that only writes outputs, so it may join a later pass too. */
static bool join_some_pass(vxm_planning *self, vxm_node *node, const vxm_task *task)
{
    const int level = level_of(self, node);
    const int latest = count_outputs(task) == task->target_count ? LAST_LEVELS - 1 : level;
    for (int p = self->pass_count - 1, attempts = 0; p >= 0 && attempts < MAX_ATTEMPTS; p--) {
        vxm_task *pass = &self->passes[p];
        const int its_level = level_of_task(self, pass);
        if (pass->host || pass->spills || pass->targets[0]->is_sample || its_level < level ||
            its_level > latest ||
            !(covers_part_of(self, pass, task) || covers_part_of(self, task, pass)))
            continue;
        attempts++;
        vxm_task joint = *pass;
        if (vxm_add_targets(self->goal, self->decisions, node, &joint) &&
            is_worth_joining(self, &joint, pass, task)) {
            *pass = joint;
            return true;
        }
    }
    return false;
}

static vxm_status add_task(vxm_planning *self, vxm_node *node, bool only_writes, bool joins,
                           vxm_error *error)
{
    const vxm_node_kind kind = node->op->kind;
    if (is_swept(self, node) && !only_writes)
        self->passes[self->pass_count++] = (vxm_task){.host = node};
    vxm_task task = {.host = kind == VXM_HOST_FUNCTION || kind == VXM_STACK ? node : NULL};
    if (!task.host && !vxm_add_targets(self->goal, self->decisions, node, &task))
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "%s: its results go to more than %d outputs and stores: write fewer copies",
                        node->step, VXM_MAX_TARGETS);
    if ((!task.host && !task.target_count) ||
        only_writes != (!task.host && count_outputs(&task) == task.target_count))
        return VXM_OK;
    if (task.host || task.spills || task.targets[0]->is_sample || !joins ||
        !join_some_pass(self, node, &task))
        self->passes[self->pass_count++] = task;
    return VXM_OK;
}

vxm_status vxm_order_tasks(vxm_planning *self, bool joins, vxm_error *error)
{
    find_levels(self);
    self->pass_count = 0;
    for (int n = 0; n < self->node_count; n++)
        VXM_TRY(add_task(self, self->nodes[n], false, joins, error));
    /* The highest levels first, so that the outputs of lower ones find those passes to join. */
    for (int done = INT32_MAX, level; done > 0; done = level) {
        level = 0;
        for (int i = 0; i < self->goal->output_count; i++)
            if (level_of(self, self->goal->outputs[i]->node) < done)
                level = (int)vxm_max(level, level_of(self, self->goal->outputs[i]->node));
        for (int n = 0; n < self->node_count; n++)
            if (level_of(self, self->nodes[n]) == level)
                VXM_TRY(add_task(self, self->nodes[n], true, joins, error));
    }
    /* An insertion sort by level, which is stable. */
    for (int p = 1; p < self->pass_count; p++) {
        const vxm_task task = self->passes[p];
        int at = p;
        for (; at && level_of_task(self, &self->passes[at - 1]) > level_of_task(self, &task); at--)
            self->passes[at] = self->passes[at - 1];
        self->passes[at] = task;
    }
    return VXM_OK;
}
