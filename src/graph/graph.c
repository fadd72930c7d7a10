#include "graph/graph.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/measurements.h"
#include "graph/lineage.h"

/* A trip through memory takes about as long as this many operations. */
#define MEMORY_OPERATIONS 16

/* Small allocations share a block of this size, unless AddressSanitizer is to watch their ends. */
#ifdef __SANITIZE_ADDRESS__
enum { BLOCK_BYTES = 0 };
#else
enum { BLOCK_BYTES = 4096 };
#endif

typedef struct allocation {
    struct allocation *next;
    size_t bytes, used;
    max_align_t data[];
} allocation;

void *vxm_graph_allocate(vxm_graph *graph, int64_t bytes)
{
    allocation *last = graph->allocations;
    if (!last || last->used + (size_t)bytes > last->bytes) {
        const size_t size = (size_t)vxm_max(bytes, BLOCK_BYTES);
        if (!(last = calloc(1, sizeof *last + size)))
            return NULL;
        *last = (allocation){graph->allocations, size, 0};
        graph->allocations = last;
    }
    char *made = (char *)last->data + last->used;
    last->used += (size_t)vxm_round_up(bytes, _Alignof(max_align_t));
    return made;
}

void vxm_graph_clear(vxm_graph *graph)
{
    for (int v = 0; v < graph->value_count; v++) {
        vxm_value *value = graph->values[v];
        if (value->kind == VXM_TABLE_VALUE && value->data)
            vxm_measurements_clear(value->data);
        free(value->data);
    }
    free(graph->values);
    vxm_found_clear(&graph->found);
    for (allocation *made = graph->allocations, *next; made; made = next) {
        next = made->next;
        free(made);
    }
}

static vxm_status add_value(vxm_node *node, vxm_value_kind kind, const vxm_image *image,
                            vxm_value **value, vxm_error *error)
{
    enum { GROWTH = 64 };
    vxm_graph *graph = node->graph;
    if (graph->value_count % GROWTH == 0) {
        vxm_value **grown =
            realloc(graph->values, (size_t)(graph->value_count + GROWTH) * sizeof(vxm_value *));
        if (!grown)
            return VXM_FAIL_MEMORY(error);
        graph->values = grown;
    }
    *value = vxm_graph_allocate(graph, sizeof **value);
    if (!*value)
        return VXM_FAIL_MEMORY(error);
    **value = (vxm_value){.kind = kind, .id = graph->value_count, .node = node, .image = image};
    graph->values[graph->value_count++] = *value;
    return VXM_OK;
}

void vxm_init_node(vxm_node *node, const vxm_operator *op, const vxm_image *in)
{
    node->op = op;
    node->in = node->out = *in;
    node->bits = 32;
    node->operations = MEMORY_OPERATIONS;
    for (int a = 0; a < VXM_AXES; a++) {
        node->follows[a] = a;
        node->footprint[a] = (vxm_footprint){.step = 1, .width = 1, .border = VXM_NO_BORDER};
    }
}

static vxm_status new_node(vxm_graph *graph, const vxm_operator *op, const vxm_image *in,
                           vxm_node **node, vxm_error *error)
{
    if (graph->node_count++ == VXM_MAX_NODES)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "a pipeline has at most %d operations, counting each iteration: run it in "
                        "two parts",
                        VXM_MAX_NODES);
    vxm_node *made = *node = vxm_graph_allocate(graph, sizeof *made);
    if (!made)
        return VXM_FAIL_MEMORY(error);
    vxm_init_node(made, op, in);
    made->graph = graph;
    made->step = graph->step;
    made->name = graph->inner_step;
    made->result_count = 1;
    const bool is_small = op->kind == VXM_GLOBAL_REDUCTION || op->kind == VXM_HOST_FUNCTION;
    return add_value(made, is_small ? VXM_SMALL_VALUE : VXM_IMAGE_VALUE, &made->out, made->results,
                     error);
}

vxm_status vxm_add_source(vxm_graph *graph, const vxm_image_info *info,
                          const vxm_source_facts *facts, vxm_value **image, vxm_error *error)
{
    static const vxm_operator source = {.kind = VXM_SOURCE};
    const vxm_image in = vxm_image_from_info(info);
    vxm_node *node;
    VXM_TRY(new_node(graph, &source, &in, &node, error));
    VXM_TRY(vxm_node_table(node, sizeof *facts, error));
    *(vxm_source_facts *)node->table = *facts;
    *image = node->results[0];
    return VXM_OK;
}

vxm_status vxm_add_generated(vxm_graph *graph, const vxm_image_info *info, vxm_box_fn generate,
                             void *user, vxm_value **image, vxm_error *error)
{
    static const vxm_metadata nothing;
    vxm_image_info *named = vxm_graph_allocate(graph, sizeof *named);
    if (!named)
        return VXM_FAIL_MEMORY(error);
    *named = *info;
    VXM_TRY(vxm_check_info(named, error));
    const vxm_source_facts facts = {
        .name = "", .stored = named, .metadata = &nothing, .generate = generate, .user = user};
    return vxm_add_source(graph, named, &facts, image, error);
}

vxm_status vxm_add_node(const vxm_operator *op, vxm_value **image, vxm_node **node,
                        vxm_error *error)
{
    VXM_TRY(new_node((*image)->node->graph, op, (*image)->image, node, error));
    (*node)->input = *image;
    (*node)->read_meanings = vxm_meaning_of(*image);
    *image = (*node)->results[0];
    return VXM_OK;
}

vxm_status vxm_node_table(vxm_node *node, int64_t bytes, vxm_error *error)
{
    node->table = vxm_graph_allocate(node->graph, bytes);
    node->table_bytes = bytes;
    return node->table ? VXM_OK : VXM_FAIL_MEMORY(error);
}

vxm_status vxm_add_operand(vxm_node *node, vxm_value *value, const vxm_image *laid_out,
                           vxm_error *error)
{
    bool moves = false;
    for (int i = 0; laid_out && i < laid_out->ndim; i++)
        moves |=
            laid_out->shape[laid_out->order[i]] > 1 && laid_out->order[i] != value->image->order[i];
    if (moves)
        VXM_TRY(vxm_add_move(&value, laid_out, error));
    node->read_meanings |= vxm_meaning_of(value);
    node->operands[node->operand_count++] = (vxm_operand){.value = value};
    return VXM_OK;
}

vxm_status vxm_add_result(vxm_node *node, const char *name, vxm_type type, vxm_error *error)
{
    vxm_image *image = vxm_graph_allocate(node->graph, sizeof *image);
    if (!image)
        return VXM_FAIL_MEMORY(error);
    *image = node->out;
    image->type = type;
    vxm_value **result = &node->results[node->result_count];
    VXM_TRY(add_value(node, VXM_IMAGE_VALUE, image, result, error));
    node->result_count++;
    (*result)->name = name;
    result[-1]->next = *result;
    return VXM_OK;
}

vxm_status vxm_add_side_value(vxm_node *node, vxm_value **side, vxm_error *error)
{
    return add_value(node, VXM_SMALL_VALUE, &node->out, side, error);
}

static vxm_status add_needs(vxm_node *node, vxm_value *const *values, int count, vxm_error *error)
{
    vxm_value **grown =
        vxm_graph_allocate(node->graph, (node->need_count + count) * (int64_t)sizeof(vxm_value *));
    if (!grown)
        return VXM_FAIL_MEMORY(error);
    for (int n = 0; n < node->need_count + count; n++)
        grown[n] = n < node->need_count ? node->needs[n] : values[n - node->need_count];
    node->needs = grown;
    node->need_count += count;
    return VXM_OK;
}

vxm_status vxm_add_need(vxm_node *node, vxm_value *value, vxm_error *error)
{
    return add_needs(node, &value, 1, error);
}

vxm_status vxm_add_host_function(const vxm_operator *op, vxm_value *const *needs, int count,
                                 void *table, vxm_node **node, vxm_error *error)
{
    VXM_TRY(new_node(needs[0]->node->graph, op, needs[0]->image, node, error));
    (*node)->table = table;
    return add_needs(*node, needs, count, error);
}

vxm_status vxm_add_stack(vxm_value *const *frames, int count, vxm_value **image, vxm_error *error)
{
    static const vxm_operator stack = {.kind = VXM_STACK};
    vxm_node *node;
    VXM_TRY(new_node(frames[0]->node->graph, &stack, frames[0]->image, &node, error));
    vxm_image_add_axis(&node->out, VXM_Z, 'z', count);
    *image = node->results[0];
    return add_needs(node, frames, count, error);
}

vxm_status vxm_warn(const vxm_node *node, vxm_error *error, const char *format, ...)
{
    if (node->graph->depth > 1)
        return VXM_OK;
    char message[sizeof error->message];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    return vxm_strings_add(node->graph->warnings, error, "%s: %s", node->step, message);
}
