/* Choosing the nodes that take their volumes in sweeps: see graph/sweep.h. */
#include "graph/sweep.h"
#include "plan/planning.h"

/* Of a cap, the share that is certain to be left beside stores, staging and codecs. */
#define VOLUME_SHARE 0.45

static bool is_in_place(const vxm_endpoint_traits *end, const vxm_device *device)
{
    return vxm_route_of(end, end->addressable, device) == VXM_IN_PLACE;
}

/* What a device holds for one volume. */
typedef struct volume_bytes {
    int64_t scratch, images, largest;
} volume_bytes;

/* A node that is the whole job may use the caller's arrays where they lie. */
static volume_bytes measure_volume(const vxm_planning *self, const vxm_node *node,
                                   const int64_t *count, const vxm_device *device)
{
    const vxm_resources *resources = self->resources;
    const bool is_alone = vxm_kind_of(node->input) == VXM_SOURCE && self->goal->output_count == 1 &&
                          self->goal->outputs[0] == node->results[0];
    const int64_t scratch =
        node->op->scratch_bytes(node, count, count, device->runs_on_host ? resources->threads : 0);
    volume_bytes bytes = {scratch, 0, scratch};
    for (int i = -2; i < node->operand_count; i++) {
        const vxm_value *value = i == -2   ? node->results[0]
                                 : i == -1 ? node->input
                                           : node->operands[i].value;
        const int64_t size = vxm_product(count, VXM_AXES) * vxm_item_bytes(value->image->type);
        if (!is_alone || i >= 0 ||
            !is_in_place(i == -2 ? resources->outputs : &resources->sources[value->id], device))
            bytes.images += size;
        bytes.largest = vxm_max(bytes.largest, size);
    }
    return bytes;
}

static bool volume_fits(const vxm_planning *self, const vxm_node *node)
{
    const vxm_resources *resources = self->resources;
    const vxm_bounds *box = &self->decisions[vxm_id_of(node)].box;
    int64_t count[VXM_AXES];
    bool are_several = false;
    for (int a = 0; a < VXM_AXES; a++) {
        count[a] = vxm_takes_whole_axis(node, a) ? node->in.shape[a] : 1;
        are_several |= !vxm_takes_whole_axis(node, a) && box->count[a] > 1;
    }
    if (vxm_product(count, VXM_AXES) > VXM_MAX_VIEW_VOXELS)
        return false;
    double on_host = 0;
    for (int w = 0; w < resources->worker_count; w++) {
        const vxm_budget *worker = &resources->workers[w];
        const volume_bytes bytes = measure_volume(self, node, count, worker->device);
        /* The next volume is loaded while this one is in use. */
        const double needed = (double)(bytes.scratch + (1 + are_several) * bytes.images);
        if (needed > VOLUME_SHARE * (double)worker->memory ||
            bytes.largest > worker->device->largest_allocation)
            return false;
        on_host += worker->device->spends_host_memory * needed;
    }
    return on_host <= VOLUME_SHARE * (double)resources->memory;
}

static void store_input(vxm_planning *self, const vxm_value *value)
{
    if (vxm_kind_of(value) != VXM_SOURCE)
        vxm_store(self, value, VXM_CUT);
    else if (self->resources->sources[value->id].compressed)
        vxm_store(self, value, VXM_SPILLED);
}

void vxm_choose_sweeps(vxm_planning *self)
{
    for (int n = 0; n < self->node_count; n++) {
        const vxm_node *node = self->nodes[n];
        const bool is_drawn = node->sweeps && self->resources->seed && vxm_draw(self, 2);
        if (!node->sweeps || (!is_drawn && volume_fits(self, node)))
            continue;
        vxm_decision *decision = &self->decisions[vxm_id_of(node)];
        decision->reason = VXM_SWEPT;
        decision->deepest_slab = is_drawn ? 1 : node->in.shape[node->sweeps->axis];
        while (is_drawn && !vxm_draw(self, 3))
            decision->deepest_slab *= 2;
        for (int a = 0; a < VXM_AXES; a++) {
            if (!vxm_takes_whole_axis(node, a))
                continue;
            decision->box.first[a] = 0;
            decision->box.count[a] = node->in.shape[a];
        }
        store_input(self, node->input);
        for (int i = 0; i < node->operand_count; i++)
            store_input(self, node->operands[i].value);
    }
}
