#include "steps/regions/relabel.h"

#include <string.h>

#include "steps/masks/masks.h"
#include "steps/regions/index.h"

typedef struct relabelling {
    vxm_region_index *index;
    vxm_object_rule rule;
    vxm_node *target;
} relabelling;

static vxm_status choose_labels(vxm_node *node, vxm_error *error)
{
    const relabelling *self = node->table;
    const vxm_region_index *index = self->index;
    const vxm_object_rule *rule = &self->rule;
    VXM_TRY(vxm_give_index(self->target, index, 4 * vxm_row_count(index), NULL, error));
    uint32_t *replacements = vxm_extra_of(self->target);
    const uint64_t *words = node->needs[0]->data;
    for (int64_t v = 0; v < index->volume_count; v++) {
        for (uint32_t row = index->first_rows[v], kept = 0; row < index->first_rows[v + 1];
             row++, words += VXM_INDEX_PRODUCTS) {
            const uint64_t size = words[VXM_VOXEL_COUNT];
            if (size && size >= rule->least && size <= rule->most &&
                !vxm_touches_faces(words, &index->volume, index->labels->image->shape, rule->faces))
                replacements[row] = rule->renumbers
                                        ? ++kept
                                        : vxm_label_of_row(index->keys, index->first_rows, v, row);
        }
    }
    return VXM_OK;
}

static vxm_status add_map(relabelling *self, const vxm_operator *setting_up, vxm_value *need,
                          vxm_region_kernel kernel, vxm_value **labels, vxm_error *error)
{
    vxm_value *ready;
    VXM_TRY(vxm_add_region_function(setting_up, need, NULL, self, &ready, error));
    VXM_TRY(vxm_add_region_node(*labels, kernel, self->index, ready, &self->target, error));
    self->target->meaning = vxm_labels_over((*labels)->image, &self->index->volume) |
                            (self->rule.renumbers ? VXM_IS_COUNTED : 0);
    *labels = self->target->results[0];
    return VXM_OK;
}

vxm_status vxm_keep_labels(vxm_value **labels, const vxm_volume_axes *volume,
                           const vxm_object_rule *rule, vxm_error *error)
{
    static const vxm_operator choosing = {.kind = VXM_HOST_FUNCTION, .compute = choose_labels};
    relabelling *self = vxm_graph_allocate((*labels)->node->graph, sizeof *self);
    if (!self)
        return VXM_FAIL_MEMORY(error);
    self->rule = *rule;
    vxm_value *geometry;
    VXM_TRY(vxm_as_labels(labels, error));
    VXM_TRY(vxm_add_region_index(*labels, volume, true, &self->index, error));
    VXM_TRY(vxm_add_geometry(self->index, false, &geometry, error));
    return add_map(self, &choosing, geometry, VXM_REPLACE_LABELS, labels, error);
}

static vxm_status give_highest(vxm_node *node, vxm_error *error)
{
    const relabelling *self = node->table;
    const int64_t bytes = 4 * self->index->volume_count;
    VXM_TRY(vxm_give_index(self->target, self->index, bytes, NULL, error));
    memcpy(vxm_extra_of(self->target), self->index->highest, (size_t)bytes);
    return VXM_OK;
}

vxm_status vxm_append_labels(vxm_value **labels, vxm_value *further, const vxm_volume_axes *volume,
                             vxm_error *error)
{
    static const vxm_operator giving = {.kind = VXM_HOST_FUNCTION, .compute = give_highest};
    relabelling *self = vxm_graph_allocate((*labels)->node->graph, sizeof *self);
    if (!self)
        return VXM_FAIL_MEMORY(error);
    VXM_TRY(vxm_add_region_index(*labels, volume, false, &self->index, error));
    VXM_TRY(add_map(self, &giving, self->index->ready, VXM_APPEND_LABELS, labels, error));
    self->target->refusal = "a volume has more than 4294967295 objects, which uint32 cannot number";
    return vxm_add_operand(self->target, further, NULL, error);
}
