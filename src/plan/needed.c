/* The part of each value that a job's outputs depend on, inferred backwards through the graph. */
#include <stdlib.h>

#include "plan/planner.h"

static vxm_region whole(const vxm_image *image)
{
    vxm_region region = {.slab = {0, 0}};
    for (int a = 0; a < VXM_AXES; a++)
        region.along[a] = vxm_span_of(0, image->shape[a]);
    return region;
}

static void require(vxm_region *regions, const vxm_value *value, const vxm_region *needed,
                    bool as_box)
{
    vxm_add_to_region(&regions[value->node->results[0]->id], needed, as_box);
}

vxm_status vxm_find_needed_regions(const vxm_goal *goal, bool as_boxes, vxm_region **found,
                                   vxm_error *error)
{
    vxm_region *regions = *found = calloc((size_t)goal->graph->value_count, sizeof *regions),
               needed;
    if (!regions)
        return VXM_FAIL_MEMORY(error);
    for (int i = 0; i < goal->output_count; i++) {
        needed = whole(goal->outputs[i]->image);
        require(regions, goal->outputs[i], &needed, true);
    }
    for (int n = goal->live->node_count - 1; n >= 0; n--) {
        const vxm_node *node = goal->live->nodes[n];
        vxm_region *out = &regions[node->results[0]->id];
        for (int i = 0; i < node->need_count; i++) {
            needed = whole(node->needs[i]->image);
            if (node->needs[i]->kind == VXM_IMAGE_VALUE)
                require(regions, node->needs[i], &needed, true);
        }
        if (!node->input)
            continue;
        if (node->op->kind == VXM_GLOBAL_REDUCTION)
            *out = whole(&node->in);
        out->slab = (vxm_range){0, node->reduction.entries};
        vxm_needed_region(node, out, &needed);
        require(regions, node->input, &needed, as_boxes);
        for (const vxm_operand *operand = node->operands;
             operand < node->operands + node->operand_count; operand++) {
            needed = vxm_operand_region(operand, out);
            /* An operand that is computed may be stored, and a store is a box. */
            require(regions, operand->value, &needed, as_boxes || operand->value->node->input);
        }
    }
    return VXM_OK;
}
