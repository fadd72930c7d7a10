/* Making a pass of steps. */
#include "plan/pass.h"

#include <stdlib.h>
#include <string.h>

/* A trip through memory takes about as long as this many operations. */
#define MEMORY_OPERATIONS 16

static vxm_node identity_node(const vxm_step *step, const vxm_image *in)
{
    vxm_node node = {
        .step = step, .in = *in, .out = *in, .bits = 32, .operations = MEMORY_OPERATIONS};
    for (int a = 0; a < VXM_AXES; a++) {
        node.follows[a] = a;
        node.footprint[a] = (vxm_footprint){.step = 1, .width = 1, .border = VXM_NO_BORDER};
    }
    return node;
}

vxm_status vxm_chain_add(vxm_chain *chain, const vxm_invocation *invocation, vxm_binder *binder,
                         vxm_strings *warnings, vxm_error *error)
{
    for (int part = 0; !part || chain->nodes[chain->count - 1].continues; part++) {
        if (chain->count == VXM_MAX_STEPS)
            return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                            "a pipeline has at most %d steps, counting each iteration",
                            VXM_MAX_STEPS);
        vxm_node *grown = realloc(chain->nodes, (size_t)(chain->count + 1) * sizeof *grown);
        if (!grown)
            return VXM_FAIL_MEMORY(error);
        chain->nodes = grown;
        vxm_node *node = &grown[chain->count++];
        *node = identity_node(invocation->step, &chain->image);
        node->binder = binder;
        node->part = part;
        VXM_TRY(invocation->step->bind(node, invocation->values, warnings, error));
        node->binder = NULL;
        chain->image = node->out;
    }
    return VXM_OK;
}

static vxm_image with_usual_places(const vxm_image *image, bool as_frames)
{
    const vxm_image_info info = vxm_image_to_info(image);
    const vxm_image usual = vxm_image_from_info(&info);
    if (!as_frames || usual.letter[VXM_Z] != 'z' || (usual.letter[VXM_Y] && usual.letter[VXM_X]))
        return usual;
    return vxm_image_moved(&usual, usual.letter[VXM_Y]
                                       ? (const int[]){VXM_P, VXM_T, VXM_C, VXM_Y, VXM_X, VXM_Z}
                                       : (const int[]){VXM_P, VXM_T, VXM_C, VXM_Y, VXM_Z, VXM_X});
}

vxm_status vxm_chain_place_axes(vxm_chain *chain, bool as_frames, vxm_error *error)
{
    const vxm_image *now = &chain->image, wanted = with_usual_places(now, as_frames);
    if (!memcmp(now->letter, wanted.letter, sizeof wanted.letter))
        return VXM_OK;
    vxm_invocation move = {.step = &vxm_step_move_axes};
    double *places = move.values[0].numbers;
    for (int a = 0; a < now->ndim; a++)
        places[now->order[a]] = wanted.order[a];
    /* An absent axis may still be long in the stages before, so it needs a place too. */
    for (int a = 0, spare = 0; a < VXM_AXES; a++) {
        while (!now->letter[a] && wanted.letter[spare])
            spare++;
        if (!now->letter[a])
            places[a] = spare++;
    }
    return vxm_chain_add(chain, &move, NULL, NULL, error);
}

void vxm_chain_clear(vxm_chain *chain)
{
    for (int n = 0; n < chain->count; n++)
        free(chain->nodes[n].table);
    free(chain->nodes);
}

int vxm_count_selections(const vxm_node *nodes, int count)
{
    int selections = 0;
    while (selections < count && nodes[selections].step->selects)
        selections++;
    return selections;
}

static bool can_join(const vxm_node *first, const vxm_node *next)
{
    if (!next->step->per_voxel || first->op_count + next->op_count > VXM_MAX_OPS ||
        first->more_result_count)
        return false;
    if (first->step->per_voxel)
        return first->operand_count + next->operand_count <= VXM_MAX_MAP_OPERANDS;
    return first->step->has_epilogue && first->bits == 32 && next->bits == 32 &&
           !next->operand_count;
}

static void join(vxm_node *first, const vxm_node *next)
{
    for (int n = 0; n < next->op_count; n++) {
        vxm_op op = next->program[n];
        if (op.operand >= 0)
            op.operand = (int16_t)(op.operand + first->operand_count);
        first->program[first->op_count++] = op;
    }
    for (int n = 0; n < next->operand_count; n++)
        first->operands[first->operand_count++] = next->operands[n];
    first->bits = (int)vxm_max(first->bits, next->bits);
    first->out = next->out;
    first->operations += next->op_count;
}

static vxm_status copy_voxels(const vxm_call *call, vxm_error *error)
{
    return vxm_copy_view(&call->site, &call->out[0], &call->in, error);
}

static void add_stages(vxm_pass *pass, const vxm_node *nodes, int count, bool surveys)
{
    vxm_stage *last = NULL;
    for (int n = 0; n < count; n++) {
        const vxm_node *node = &nodes[n];
        if (surveys && n == count - 1) {
            vxm_stage *stage = &pass->stages[pass->stage_count++];
            *stage = (vxm_stage){identity_node(node->step, &node->in), 1, .surveys = true};
            stage->node.bits = node->bits;
            if (node->surveys_sides) {
                stage->node.in = stage->node.out = node->operands[0].image;
                stage->node.operands[0] = node->operands[1];
                stage->node.operand_count = node->operand_count - 1;
            }
            stage->node.survey_bytes = node->survey_bytes;
            stage->node.table = node->table;
            stage->node.table_bytes = node->table_bytes;
        } else if (last && can_join(&last->node, node)) {
            join(&last->node, node);
            last->step_count++;
        } else {
            if (last && last->node.step->has_epilogue && last->node.bits == 32)
                last->into_reduction = node->reduction.extremum != 0;
            last = &pass->stages[pass->stage_count++];
            *last = (vxm_stage){*node, 1, .depth = vxm_reduction_length(node)};
        }
    }
}

static vxm_feed *add_feed(vxm_pass *pass, int input, int stage, const vxm_image *image)
{
    vxm_feed *feed = &pass->feeds[pass->feed_count++];
    *feed = (vxm_feed){.input = input, .stage = stage, .image = *image, .step = {1, 1, 1, 1, 1, 1}};
    return feed;
}

static vxm_status connect_stages(vxm_pass *pass, vxm_error *error)
{
    for (int s = 0; s < pass->stage_count; s++) {
        vxm_stage *stage = &pass->stages[s];
        const vxm_node *node = &stage->node;
        for (int n = 0; n < node->operand_count; n++) {
            if (pass->feed_count == VXM_MAX_FEEDS)
                return VXM_FAIL(error, VXM_ERROR_ARGUMENT, "a pipeline names at most %d images",
                                VXM_MAX_FEEDS - 1);
            stage->feeds[n] = pass->feed_count;
            vxm_feed *feed = add_feed(pass, node->operands[n].input, s, &node->operands[n].image);
            feed->whole = node->operands[n].whole;
            feed->listed = node->operands[n].listed;
        }
        for (int a = 0; a < VXM_AXES; a++)
            pass->wraps |=
                vxm_is_window(&node->footprint[a]) && node->footprint[a].border == VXM_WRAP;
        stage->program_offset = pass->table_bytes;
        stage->table_offset = stage->program_offset + node->op_count * (int64_t)sizeof(vxm_op);
        pass->table_bytes = vxm_round_up(stage->table_offset + node->table_bytes, 16);
    }
    return VXM_OK;
}

vxm_status vxm_pass_init(vxm_pass *pass, const vxm_image *image, const vxm_node *nodes, int count,
                         bool surveys, vxm_error *error)
{
    static const vxm_step copy = {.name = "copy", .run = {copy_voxels, copy_voxels}};
    memset(pass, 0, sizeof *pass);
    pass->stages = calloc((size_t)count + 1, sizeof *pass->stages);
    if (!pass->stages)
        return VXM_FAIL_MEMORY(error);
    vxm_feed *feed = add_feed(pass, 0, -1, image);
    pass->selected_count = vxm_count_selections(nodes, count);
    for (int n = 0; n < pass->selected_count; n++) {
        const vxm_feed before = *feed;
        feed->image = vxm_image_moved(&before.image, nodes[n].follows);
        for (int a = 0; a < VXM_AXES; a++) {
            const vxm_footprint *footprint = &nodes[n].footprint[a];
            feed->origin[nodes[n].follows[a]] =
                before.origin[a] + before.step[a] * footprint->origin;
            feed->step[nodes[n].follows[a]] = before.step[a] * footprint->step;
        }
        image = &nodes[n].out;
    }
    add_stages(pass, nodes + pass->selected_count, count - pass->selected_count, surveys);
    if (!pass->stage_count)
        pass->stages[pass->stage_count++].node = identity_node(&copy, image);
    const vxm_node *last = &pass->stages[pass->stage_count - 1].node;
    pass->result_count = surveys ? 0 : 1 + last->more_result_count;
    for (int r = 0; r < pass->result_count; r++)
        pass->result_types[r] = r ? last->more_results[r - 1].type : last->out.type;
    memcpy(pass->tile, last->out.shape, sizeof pass->tile);
    return connect_stages(pass, error);
}

void vxm_pass_clear(vxm_pass *pass)
{
    free(pass->stages);
    pass->stages = NULL;
}
