#include "plan/cone.h"

#include <stdlib.h>
#include <string.h>

vxm_status vxm_cone_init(vxm_cone *cone, const vxm_graph *graph, vxm_error *error)
{
    const size_t values = (size_t)graph->value_count;
    *cone = (vxm_cone){.nodes = malloc(values * (sizeof(vxm_node *) + sizeof(vxm_value *) + 1))};
    if (!cone->nodes)
        return VXM_FAIL_MEMORY(error);
    cone->reads = (vxm_value **)(cone->nodes + values);
    cone->marks = memset(cone->reads + values, 0, values);
    return VXM_OK;
}

void vxm_cone_clear(vxm_cone *cone)
{
    free(cone->nodes);
}

static void mark_results(vxm_cone *cone, const vxm_node *node, uint8_t mark)
{
    for (int r = 0; r < node->result_count; r++)
        cone->marks[node->results[r]->id] = mark;
}

typedef struct search {
    vxm_cone *cone;
    vxm_value *const *targets;
    int count;
    const vxm_decision *decisions;
} search;

static bool is_read(const search *self, const vxm_value *value)
{
    if (vxm_kind_of(value) == VXM_SOURCE || !self->decisions)
        return vxm_kind_of(value) == VXM_SOURCE;
    if (vxm_is_flag_or_tally(value) || self->decisions[value->id].reason == VXM_SWEPT)
        return true;
    for (int t = 0; t < self->count; t++)
        if (self->targets[t]->node == value->node)
            return false;
    return value->kind != VXM_IMAGE_VALUE || vxm_kind_of(value) == VXM_STACK ||
           self->decisions[value->id].reason != VXM_NOT_STORED;
}

static void visit(const search *self, vxm_value *value)
{
    vxm_cone *cone = self->cone;
    vxm_node *node = value->node;
    if (is_read(self, value) && !cone->marks[value->id]) {
        cone->marks[value->id] = VXM_READ;
        cone->reads[cone->read_count++] = value;
    }
    if (is_read(self, value) || cone->marks[node->results[0]->id] == VXM_COMPUTED)
        return;
    for (int n = 0; n < node->need_count; n++)
        visit(self, node->needs[n]);
    if (node->input)
        visit(self, node->input);
    for (int n = 0; n < node->operand_count; n++)
        visit(self, node->operands[n].value);
    mark_results(cone, node, VXM_COMPUTED);
    cone->nodes[cone->node_count++] = node;
}

void vxm_find_cone(vxm_cone *cone, vxm_value *const *targets, int count,
                   const vxm_decision *decisions)
{
    while (cone->node_count)
        mark_results(cone, cone->nodes[--cone->node_count], 0);
    while (cone->read_count)
        cone->marks[cone->reads[--cone->read_count]->id] = 0;
    const search self = {cone, targets, count, decisions};
    for (int t = 0; t < count; t++)
        visit(&self, targets[t]);
}

bool vxm_is_voxelwise(const vxm_node *node, const vxm_operand *operand)
{
    bool follows = node->op->kind == VXM_MAP || node->op->kind == VXM_GLOBAL_REDUCTION;
    for (int a = 0; a < VXM_AXES; a++)
        follows &=
            (operand->access[a] == VXM_FOLLOWS || (node->sweeps && !node->footprint[a].step)) &&
            operand->value->image->shape[a] == node->out.shape[a];
    return follows;
}

double vxm_coverage(const vxm_node *node)
{
    double share = 1;
    for (int a = 0; a < VXM_AXES && node->op->selects; a++)
        share *= (double)node->out.shape[node->follows[a]] / (double)node->in.shape[a];
    return share;
}

double vxm_operations_once(const vxm_cone *cone, vxm_value *const *targets, int count,
                           const vxm_decision *decisions, double *shares)
{
    for (int r = 0; r < cone->read_count; r++)
        shares[cone->reads[r]->node->results[0]->id] = 0;
    for (int n = 0; n < cone->node_count; n++)
        shares[cone->nodes[n]->results[0]->id] = cone->nodes[n]->op->kind == VXM_GLOBAL_REDUCTION;
    for (int t = 0; t < count; t++)
        if (targets[t]->kind == VXM_IMAGE_VALUE)
            shares[targets[t]->node->results[0]->id] =
                (double)vxm_stored_bytes(targets[t], decisions) /
                (double)vxm_image_size(targets[t]->image);
    double operations = 0;
    for (int n = cone->node_count - 1; n >= 0; n--) {
        const vxm_node *node = cone->nodes[n];
        const double share = fmin(1, shares[node->results[0]->id]);
        for (int i = 0; i < node->need_count; i++)
            shares[node->needs[i]->node->results[0]->id] += node->needs[i]->kind == VXM_IMAGE_VALUE;
        if (!node->input)
            continue;
        if (!node->op->selects)
            operations += share * node->operations * (double)vxm_product(node->in.shape, VXM_AXES);
        shares[node->input->node->results[0]->id] += share * vxm_coverage(node);
        for (int i = 0; i < node->operand_count; i++)
            shares[node->operands[i].value->node->results[0]->id] +=
                vxm_is_voxelwise(node, &node->operands[i]) ? share : 1;
    }
    return operations;
}
