/* Turning a cone of nodes into feeds and stages. */
#include "plan/pass.h"

#include <stdlib.h>
#include <string.h>

/* What is known of one value of the graph. */
typedef struct usage {
    int uses; /* by nodes and as a target */
    bool is_target;
    bool feeds_nodes; /* some node takes it */
    bool is_input;    /* it is the first input of a node that does more than select */
    bool is_placed;   /* `edge` is set */
    vxm_edge edge;
} usage;

typedef struct builder {
    vxm_pass *pass;
    const vxm_cone *cone;
    const vxm_decision *decisions;
    usage *values;
    bool keeps_chain;
} builder;

static vxm_status refuse(vxm_error *error, const char *what, int limit)
{
    return VXM_FAIL(error, VXM_ERROR_ARGUMENT, "one pass has at most %d %s", limit, what);
}

static void count_uses(builder *self, vxm_value *const *targets, int count)
{
    for (int t = 0; t < count; t++) {
        self->values[targets[t]->id].uses++;
        self->values[targets[t]->id].is_target = true;
    }
    for (int n = 0; n < self->cone->node_count; n++) {
        const vxm_node *node = self->cone->nodes[n];
        self->values[node->input->id].is_input |= !node->op->selects;
        for (int i = -1; i < node->operand_count; i++) {
            usage *used = &self->values[(i < 0 ? node->input : node->operands[i].value)->id];
            used->uses++;
            used->feeds_nodes = true;
        }
    }
}

/* A crop of an image that is read whole anyway is cheaper as a stage, so `shares` leaves it out. */
static bool can_be_read(const builder *self, const vxm_value *value, bool shares)
{
    for (; self->cone->marks[value->id] != VXM_READ; value = value->node->input) {
        const vxm_node *node = value->node;
        if (!node->op->selects ||
            (shares && node->op != &vxm_move_operator && self->values[node->input->id].is_input))
            return false;
    }
    return true;
}

static void select_from(const builder *self, const vxm_value *value, vxm_feed *feed)
{
    if (self->cone->marks[value->id] == VXM_READ) {
        *feed = (vxm_feed){.stored = value,
                           .places = {VXM_P, VXM_T, VXM_C, VXM_Z, VXM_Y, VXM_X},
                           .image = *value->image,
                           .step = {1, 1, 1, 1, 1, 1}};
        const vxm_decision *decision = &self->decisions[value->id];
        feed->is_from_store = decision->reason == VXM_SWEPT ||
                              (decision->reason && !self->values[value->id].is_target);
        for (int a = 0; a < VXM_AXES && feed->is_from_store; a++) {
            feed->origin[a] = -decision->box.first[a];
            feed->image.shape[a] = decision->box.count[a];
        }
        return;
    }
    const vxm_node *node = value->node;
    vxm_feed before;
    select_from(self, node->input, &before);
    *feed = (vxm_feed){before.stored, .is_from_store = before.is_from_store,
                       .image = vxm_image_moved(&before.image, node->follows)};
    for (int a = 0; a < VXM_AXES; a++) {
        const vxm_footprint *footprint = &node->footprint[a];
        feed->places[a] = node->follows[before.places[a]];
        feed->origin[node->follows[a]] = before.origin[a] + before.step[a] * footprint->origin;
        feed->step[node->follows[a]] = before.step[a] * footprint->step;
    }
}

/* All the stages that take such an operand share its feed, as iterations do their PSF. */
static bool is_taken_whole(const vxm_operand *operand)
{
    bool is_whole = operand != NULL;
    for (int a = 0; a < VXM_AXES && is_whole; a++)
        is_whole = operand->access[a] == VXM_WHOLE;
    return is_whole;
}

static vxm_status add_feed(builder *self, const vxm_value *value, const vxm_operand *operand,
                           vxm_edge *edge, vxm_error *error)
{
    vxm_pass *pass = self->pass;
    for (int f = 0; f < pass->feed_count && is_taken_whole(operand); f++) {
        *edge = (vxm_edge){VXM_FEED, f};
        if (pass->feeds[f].selected == value && is_taken_whole(pass->feeds[f].operand))
            return VXM_OK;
    }
    if (pass->feed_count == VXM_MAX_FEEDS)
        return refuse(error, "inputs", VXM_MAX_FEEDS);
    *edge = (vxm_edge){VXM_FEED, pass->feed_count};
    vxm_feed *feed = &pass->feeds[pass->feed_count++];
    select_from(self, value, feed);
    feed->selected = value;
    feed->operand = operand;
    feed->first_use = -1;
    return VXM_OK;
}

static bool can_fuse(const vxm_node *first, const vxm_node *next)
{
    if (!next->op->per_voxel || first->op_count + next->op_count > VXM_MAX_OPS ||
        first->result_count > 1)
        return false;
    if (first->op->per_voxel)
        return first->operand_count + next->operand_count <= VXM_MAX_MAP_OPERANDS;
    return first->op->has_epilogue && first->bits == 32 && next->bits == 32 && !next->operand_count;
}

static void fuse(vxm_stage *stage, const vxm_node *next, const vxm_edge *operands)
{
    vxm_node *first = &stage->node;
    for (int n = 0; n < next->op_count; n++) {
        vxm_op op = next->program[n];
        if (op.operand >= 0)
            op.operand = (int16_t)(op.operand + first->operand_count);
        first->program[first->op_count++] = op;
    }
    for (int n = 0; n < next->operand_count; n++) {
        stage->operands[first->operand_count] = operands[n];
        first->operands[first->operand_count++] = next->operands[n];
    }
    first->bits = (int)vxm_max(first->bits, next->bits);
    first->out = next->out;
    first->operations += next->op_count;
    stage->last = next;
    stage->node_count++;
}

static vxm_status add_stage(vxm_pass *pass, vxm_edge input, vxm_stage **stage, vxm_error *error)
{
    if (pass->stage_count == VXM_MAX_STAGES)
        return refuse(error, "stages", VXM_MAX_STAGES);
    *stage = &pass->stages[pass->stage_count++];
    **stage = (vxm_stage){.input = input, .last_use = -1};
    return VXM_OK;
}

static vxm_status place(builder *self, const vxm_value *value, vxm_edge *edge, vxm_error *error);

static vxm_status place_operand(builder *self, const vxm_node *node, const vxm_operand *operand,
                                vxm_edge *edge, vxm_error *error)
{
    const vxm_value *value = operand->value;
    const bool shares_read = !self->keeps_chain && self->values[value->id].is_input;
    if (!vxm_is_voxelwise(node, operand) && !can_be_read(self, value, false))
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT, "a broadcast operand needs a pass of its own");
    if (can_be_read(self, value, false) && !(shares_read && vxm_is_voxelwise(node, operand)))
        return add_feed(self, value, operand, edge, error);
    self->pass->branches = true;
    return place(self, value, edge, error);
}

/* Operands come before the first input, so that this is the last stage and can be fused. */
static vxm_status place_node(builder *self, const vxm_node *node, vxm_error *error)
{
    vxm_pass *pass = self->pass;
    vxm_edge input, operands[VXM_MAX_OPERANDS] = {{0}};
    for (int n = 0; n < node->operand_count; n++)
        VXM_TRY(place_operand(self, node, &node->operands[n], &operands[n], error));
    VXM_TRY(place(self, node->input, &input, error));
    vxm_stage *stage = input.stage != VXM_FEED && input.stage == pass->stage_count - 1 &&
                               self->values[node->input->id].uses == 1
                           ? &pass->stages[input.stage]
                           : NULL;
    if (stage && can_fuse(&stage->node, node)) {
        fuse(stage, node, operands);
    } else {
        if (stage && stage->node.op->has_epilogue && stage->node.bits == 32)
            stage->into_reduction = node->reduction.extremum != 0;
        VXM_TRY(add_stage(pass, input, &stage, error));
        stage->node = *node;
        stage->last = node;
        stage->node_count = 1;
        stage->depth = vxm_reduction_length(node);
        memcpy(stage->operands, operands, sizeof operands);
        /* It gives no image, so its region is that of its input. */
        if (vxm_reduces_globally(stage))
            stage->node.out = node->in;
    }
    for (int r = 0; r < node->result_count; r++) {
        usage *result = &self->values[node->results[r]->id];
        result->edge = (vxm_edge){pass->stage_count - 1, r};
        result->is_placed = true;
    }
    return VXM_OK;
}

static vxm_status place(builder *self, const vxm_value *value, vxm_edge *edge, vxm_error *error)
{
    usage *known = &self->values[value->id];
    if (!known->is_placed)
        VXM_TRY(can_be_read(self, value, !self->keeps_chain)
                    ? add_feed(self, value, NULL, &known->edge, error)
                    : place_node(self, value->node, error));
    known->is_placed = true;
    *edge = known->edge;
    return VXM_OK;
}

/* Only an end of the pass writes its result for just the tile. An image that is read, or that later
 * stages need with their halos, gets a copy as its end. */
static vxm_status place_target(builder *self, const vxm_value *value, vxm_edge *edge,
                               vxm_error *error)
{
    VXM_TRY(place(self, value, edge, error));
    bool is_end = edge->stage != VXM_FEED;
    for (int r = 0; r < value->node->result_count; r++)
        is_end &= !self->values[value->node->results[r]->id].feeds_nodes;
    if (is_end)
        return VXM_OK;
    vxm_stage *stage;
    VXM_TRY(add_stage(self->pass, *edge, &stage, error));
    vxm_init_node(&stage->node, &vxm_copy_operator, value->image);
    stage->node.name = "copy";
    stage->node.result_count = 1;
    *edge = (vxm_edge){self->pass->stage_count - 1, 0};
    return VXM_OK;
}

static vxm_status place_targets(builder *self, vxm_value *const *targets, int count,
                                vxm_error *error)
{
    vxm_pass *pass = self->pass;
    const vxm_value *first = targets[0];
    while (!can_be_read(self, first, !self->keeps_chain))
        first = first->node->input;
    vxm_edge edges[VXM_MAX_TARGETS];
    VXM_TRY(place(self, first, edges, error));
    for (int t = 0; t < count; t++) {
        int same = 0;
        while (targets[same] != targets[t])
            same++;
        if (same == t)
            VXM_TRY(place_target(self, targets[t], &edges[t], error));
        edges[t] = edges[same];
        pass->stages[edges[t].stage].box = self->decisions[targets[t]->id].box;
        pass->branches |= edges[t].stage != edges[0].stage;
        if (targets[t]->kind == VXM_IMAGE_VALUE)
            pass->results[pass->result_count++] = edges[t];
        else
            pass->reduces_globally = true;
    }
    return VXM_OK;
}

static void note_use(vxm_pass *pass, vxm_edge edge, int stage)
{
    if (edge.stage != VXM_FEED) {
        pass->stages[edge.stage].last_use = stage;
        return;
    }
    vxm_feed *feed = &pass->feeds[edge.index];
    feed->first_use = feed->first_use < 0 ? stage : feed->first_use;
    feed->last_use = stage;
}

static void connect_stages(vxm_pass *pass)
{
    for (int s = 0; s < pass->stage_count; s++) {
        vxm_stage *stage = &pass->stages[s];
        const vxm_node *node = &stage->node;
        note_use(pass, stage->input, s);
        for (int n = 0; n < node->operand_count; n++)
            note_use(pass, stage->operands[n], s);
        for (int a = 0; a < VXM_AXES; a++)
            pass->wraps |=
                vxm_is_window(&node->footprint[a]) && node->footprint[a].border == VXM_WRAP;
        stage->program_offset = pass->table_bytes;
        /* Kernels load parts of a table as vectors of 16 bytes. */
        stage->table_offset =
            vxm_round_up(stage->program_offset + node->op_count * (int64_t)sizeof(vxm_op), 16);
        pass->table_bytes = vxm_round_up(stage->table_offset + node->table_bytes, 16);
    }
}

/* A buffer is free again once the last stage that reads it has run. */
static vxm_status assign_buffers(vxm_pass *pass, vxm_error *error)
{
    int free_from[VXM_WORK_BUFFERS] = {0};
    for (int s = 0; s < pass->stage_count; s++) {
        vxm_stage *stage = &pass->stages[s];
        for (int r = 0; r < stage->node.result_count; r++) {
            bool needs_buffer = !stage->into_reduction && !vxm_reduces_globally(stage);
            for (int i = 0; i < pass->result_count; i++)
                needs_buffer &= pass->results[i].stage != s || pass->results[i].index != r;
            int buffer = 0;
            while (needs_buffer && buffer < VXM_WORK_BUFFERS && free_from[buffer] > s)
                buffer++;
            if (buffer == VXM_WORK_BUFFERS)
                return refuse(error, "images at a time", VXM_WORK_BUFFERS);
            stage->work[r] = needs_buffer ? buffer : -1;
            if (needs_buffer)
                free_from[buffer] = (int)vxm_max(stage->last_use, s) + 1;
        }
    }
    return VXM_OK;
}

/* Every end must have a voxel in every tile. */
static void find_domain(vxm_pass *pass)
{
    for (int a = 0; a < VXM_AXES; a++) {
        int64_t shortest = INT64_MAX;
        for (const vxm_stage *stage = pass->stages; stage < pass->stages + pass->stage_count;
             stage++) {
            if (stage->last_use < 0) {
                pass->domain[a] = vxm_max(pass->domain[a], stage->box.count[a]);
                shortest = vxm_min(shortest, stage->box.count[a]);
            }
            /* A reduction makes all that it leaves of its axis at once. */
            if (vxm_reduces_in_order(stage) && stage->node.reduction.axis == a &&
                stage->node.out.shape[a] > 1)
                shortest = 1;
        }
        pass->tile[a] = pass->domain[a];
        pass->smallest_tile[a] =
            pass->branches
                ? vxm_ceil_div(pass->domain[a], vxm_min(shortest, VXM_MAX_BRANCHING_CUTS))
                : 1;
    }
}

/* Whether what the node needs along one axis depends on where its output lies along another. */
static bool mixes_axes(const vxm_node *node)
{
    bool mixes = node->op == &vxm_move_operator;
    for (int a = 0; a < VXM_AXES; a++) {
        mixes |= node->follows[a] != a;
        for (int other = 0; node->affine[a] && other < VXM_AXES; other++)
            mixes |= other != a && node->affine[a]->slope[other];
    }
    return mixes;
}

static vxm_status connect(vxm_pass *pass, vxm_error *error)
{
    connect_stages(pass);
    find_domain(pass);
    pass->sliced = -1;
    for (int s = 0; s < pass->stage_count; s++) {
        vxm_stage *stage = &pass->stages[s];
        if (pass->branches && mixes_axes(&stage->node))
            return VXM_FAIL(error, VXM_ERROR_ARGUMENT, "a pass that branches cannot move axes");
        stage->is_sliced = !pass->branches && vxm_reduces_in_order(stage);
        stage->smallest_depth = 1;
    }
    if (pass->branches)
        vxm_slice_branches(pass);
    return assign_buffers(pass, error);
}

vxm_status vxm_pass_init(vxm_pass *pass, vxm_cone *cone, vxm_value *const *targets, int count,
                         const vxm_decision *decisions, vxm_error *error)
{
    pass->stages = NULL;
    if (count > VXM_MAX_TARGETS)
        return refuse(error, "results", VXM_MAX_TARGETS);
    vxm_find_cone(cone, targets, count, decisions);
    /* Placing nodes is recursive, so a cone that cannot fuse into few enough stages ends here. */
    if (cone->node_count > 4 * VXM_MAX_STAGES)
        return refuse(error, "stages", VXM_MAX_STAGES);
    const vxm_node *first = targets[0]->node;
    pass->stage_count = pass->feed_count = pass->result_count = 0;
    pass->branches = pass->streams = pass->wraps = pass->reduces_globally = false;
    pass->table_bytes = 0;
    memset(pass->domain, 0, sizeof pass->domain);
    pass->stages =
        malloc((size_t)vxm_min(cone->node_count + count, VXM_MAX_STAGES) * sizeof *pass->stages);
    builder self = {pass, cone, decisions, calloc((size_t)first->graph->value_count, sizeof(usage)),
                    decisions[first->results[0]->id].keeps_chain};
    vxm_status status = pass->stages && self.values ? VXM_OK : VXM_FAIL_MEMORY(error);
    if (status == VXM_OK) {
        count_uses(&self, targets, count);
        status = place_targets(&self, targets, count, error);
    }
    free(self.values);
    return status == VXM_OK ? connect(pass, error) : status;
}

void vxm_pass_clear(vxm_pass *pass)
{
    free(pass->stages);
    pass->stages = NULL;
}
