#include "steps/regions/region_node.h"

#include <string.h>

static vxm_status run(const vxm_call *call, vxm_error *error)
{
    return VXM_SIMD_PICK(vxm_run_region_kernel, call->site.isa, call->node->bits)(call, error);
}

static uint64_t higher_part(uint64_t one, uint64_t other, uint64_t part)
{
    return (one & part) > (other & part) ? one & part : other & part;
}

static void merge(const vxm_node *node, void *state, const void *other)
{
    const vxm_region_table *table = node->table;
    uint64_t *ours = state;
    const uint64_t *theirs = other;
    for (int64_t i = 0, word = 0; i < node->reduction.state_bytes / 8; i++) {
        const vxm_merging merging = table->mergings[word];
        word = word + 1 == table->arguments.row_words ? 0 : word + 1;
        if (merging == VXM_MAX_HALVES)
            ours[i] = higher_part(ours[i], theirs[i], UINT32_MAX) |
                      higher_part(ours[i], theirs[i], ~(uint64_t)UINT32_MAX);
        else if (merging == VXM_MAX_WORDS)
            ours[i] = higher_part(ours[i], theirs[i], UINT64_MAX);
        else if (merging == VXM_OR_WORDS)
            ours[i] |= theirs[i];
        else if (__builtin_add_overflow(ours[i], theirs[i], &ours[i]) && merging == VXM_ADD_WIDE)
            ours[i + 1]++;
    }
}

vxm_status vxm_add_region_node(vxm_value *input, vxm_region_kernel kernel,
                               const vxm_region_index *index, vxm_value *after, vxm_node **node,
                               vxm_error *error)
{
    static const vxm_operator mapping = {.run = {run, run}, .needs_float64 = true},
                              reducing = {.kind = VXM_GLOBAL_REDUCTION,
                                          .run = {run, run},
                                          .merge = merge,
                                          .needs_float64 = true};
    const bool maps = kernel == VXM_REPLACE_LABELS || kernel == VXM_APPEND_LABELS;
    VXM_TRY(vxm_add_node(maps ? &mapping : &reducing, &input, node, error));
    VXM_TRY(vxm_node_table(*node, sizeof(vxm_region_table), error));
    vxm_region_table *table = (*node)->table;
    const vxm_volume_axes *volume = &index->volume;
    table->kernel = kernel;
    table->arguments =
        (vxm_region_arguments){.depth_axis = volume->axes[0] < VXM_Y ? volume->axes[0] : -1,
                               .row_words = 1,
                               .type = (*node)->in.type};
    memcpy(table->arguments.volume_stride, index->volume_stride, sizeof index->volume_stride);
    (*node)->bits = (*node)->in.type == VXM_FLOAT64 ? 64 : 32;
    (*node)->operations += kernel == VXM_FIND_HIGHEST ? 0 : 20;
    /* For the planner, until the labels are known. */
    (*node)->reduction.state_bytes = maps ? 0 : 8;
    return after ? vxm_add_need(*node, after, error) : VXM_OK;
}

vxm_status vxm_give_index(vxm_node *node, const vxm_region_index *index, int64_t extra_bytes,
                          vxm_node *spare, vxm_error *error)
{
    vxm_region_table head = *vxm_table_of(node);
    vxm_region_arguments *a = &head.arguments;
    a->rows = vxm_row_count(index);
    a->has_keys = index->keys != NULL;
    a->key_shift = index->key_shift;
    a->first_rows = sizeof head;
    a->keys = a->first_rows + 4 * (index->volume_count + 1);
    a->extra = vxm_round_up(a->keys + 4 * a->rows * a->has_keys, 8);
    node->table_bytes = vxm_size_add(a->extra, extra_bytes);
    const bool reuses = spare && vxm_table_of(spare)->capacity >= node->table_bytes;
    head.capacity = reuses ? vxm_table_of(spare)->capacity : node->table_bytes;
    char *table = reuses ? spare->table : vxm_graph_allocate(node->graph, head.capacity);
    if (!table)
        return VXM_FAIL_MEMORY(error);
    node->table = memcpy(table, &head, sizeof head);
    memcpy(table + a->first_rows, index->first_rows, (size_t)(a->keys - a->first_rows));
    if (index->keys)
        memcpy(table + a->keys, index->keys, 4 * (size_t)a->rows);
    return VXM_OK;
}

void *vxm_extra_of(const vxm_node *node)
{
    return (char *)node->table + vxm_table_of(node)->arguments.extra;
}

void vxm_give_rows(vxm_node *node, int64_t rows)
{
    node->reduction.state_bytes =
        vxm_size_mul(vxm_max(rows, 1), 8 * (int64_t)vxm_table_of(node)->arguments.row_words);
}

vxm_status vxm_add_region_function(const vxm_operator *op, vxm_value *one, vxm_value *other,
                                   void *table, vxm_value **result, vxm_error *error)
{
    vxm_node *node;
    VXM_TRY(vxm_add_host_function(op, (vxm_value *[]){one ? one : other, other},
                                  one && other ? 2 : 1, table, &node, error));
    *result = node->results[0];
    return VXM_OK;
}
