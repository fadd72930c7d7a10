/* A node has a limit on its operands and on its slots. A subtree that would pass either is cut off:
 * it becomes a node of its own, and an image in the tree. Its result has the working precision, so
 * a cut changes no bit. */
#include "steps/expr/nodes.h"

#include <stdlib.h>
#include <string.h>

/* The distinct images that a subtree reads. */
typedef struct reads {
    int images[3 * VXM_EXPR_IMAGES], count;
    int input; /* the latest of them that continues the input, or -1 */
    bool has_index;
} reads;

typedef struct builder {
    vxm_expression *expression;
    vxm_term *terms;
    /* For each term. */
    reads *reads;
    int *slots;
} builder;

static void add_read(const builder *b, reads *all, int image)
{
    for (int n = 0; n < all->count; n++)
        if (all->images[n] == image)
            return;
    all->images[all->count++] = image;
    if (b->expression->images[image].continues_input && image > all->input)
        all->input = image;
}

static void measure(builder *b, int t)
{
    const vxm_term *term = &b->terms[t];
    reads all = {.input = -1, .has_index = term->kind == VXM_TERM_INDEX};
    if (term->kind == VXM_TERM_IMAGE)
        add_read(b, &all, term->source);
    for (int c = 0; c < term->child_count; c++) {
        const reads *child = &b->reads[term->children[c]];
        for (int n = 0; n < child->count; n++)
            add_read(b, &all, child->images[n]);
        all.has_index |= child->has_index;
    }
    b->reads[t] = all;
    b->slots[t] = vxm_slots_needed(b->terms, b->slots, t);
}

static bool has_too_many_images(const reads *all)
{
    return all->count - (all->input >= 0) > VXM_MAX_OPERANDS;
}

/* Whether `image` lies as its own nodes would have it, and is as long as `other` on every axis. */
static bool covers(const vxm_expr_image *image, const vxm_expr_image *other)
{
    for (int a = 0; a < VXM_AXES; a++)
        if (image->laid_out.shape[a] != image->value->image->shape[a] ||
            image->laid_out.shape[a] < other->laid_out.shape[a])
            return false;
    return true;
}

/* The image that a subtree's node takes as its input. A part such as `flat - dark` is computed at
 * the size of those frames, and not at the size of `a`. */
static int choose_input(const builder *b, int t)
{
    const reads *all = &b->reads[t];
    const vxm_expr_image *images = b->expression->images;
    if (all->input >= 0 || all->has_index || t == b->expression->tree.count - 1)
        return all->input >= 0 ? all->input : 0;
    for (int n = 0; n < all->count; n++) {
        bool covers_all = true;
        for (int m = 0; m < all->count; m++)
            covers_all &= covers(&images[all->images[n]], &images[all->images[m]]);
        if (covers_all)
            return all->images[n];
    }
    return 0;
}

/* Whether interpolated values reach the term's result other than through a comparison. */
static bool is_blended(const builder *b, int t)
{
    const vxm_term *term = &b->terms[t];
    if (term->kind == VXM_TERM_IMAGE)
        return vxm_meaning_of(b->expression->images[term->source].value) & VXM_IS_BLENDED;
    bool is = false;
    for (int c = 0; c < term->child_count && !term->is_mask && !is; c++)
        is = is_blended(b, term->children[c]);
    return is;
}

static vxm_status add_subtree(const builder *b, int t, vxm_expr_image *result, vxm_error *error)
{
    const vxm_expression *expression = b->expression;
    const reads *all = &b->reads[t];
    vxm_subtree subtree = {.terms = b->terms,
                           .slots = b->slots,
                           .root = t,
                           .images = {choose_input(b, t)},
                           .image_count = 1};
    for (int n = 0; n < all->count; n++)
        if (all->images[n] != subtree.images[0])
            subtree.images[subtree.image_count++] = all->images[n];
    vxm_op ops[VXM_MAX_OPS];
    const int op_count = vxm_compile_ops(&subtree, expression->bits, ops);
    *result = expression->images[subtree.images[0]];
    vxm_node *node;
    VXM_TRY(
        vxm_add_node(op_count ? &vxm_per_voxel : &vxm_expr_operator, &result->value, &node, error));
    node->bits = expression->bits;
    node->out.type = result->laid_out.type = b->terms[t].is_mask ? VXM_UINT8
                                             : node->bits == 32  ? VXM_FLOAT32
                                                                 : VXM_FLOAT64;
    for (int n = 1; n < subtree.image_count; n++) {
        const vxm_expr_image *operand = &expression->images[subtree.images[n]];
        VXM_TRY(vxm_add_operand(node, operand->value, &operand->laid_out, error));
    }
    if (!is_blended(b, t))
        node->read_meanings &= ~(unsigned)VXM_IS_BLENDED;
    if (!op_count)
        return vxm_compile_instructions(&subtree, expression->index_axis, node, error);
    memcpy(node->program, ops, (size_t)op_count * sizeof *ops);
    node->op_count = op_count;
    return VXM_OK;
}

/* Prefers the child that continues the input, since its result then flows straight into the next
 * node, where an operand would have to be stored. Once all children are cut, a term always fits. */
static int child_to_cut(const builder *b, int t)
{
    const vxm_term *term = &b->terms[t];
    int best = term->children[0], best_score = -1;
    for (int c = 0; c < term->child_count; c++) {
        const int child = term->children[c];
        const reads *its = &b->reads[child];
        const int score = !has_too_many_images(&b->reads[t])  ? b->slots[child]
                          : its->count > 1 && its->input >= 0 ? its->count + VXM_EXPR_IMAGES
                                                              : its->count;
        if (b->terms[child].kind == VXM_TERM_FUNCTION && score > best_score) {
            best = child;
            best_score = score;
        }
    }
    return best;
}

static vxm_status add_nodes(builder *b, vxm_value **result, vxm_error *error)
{
    vxm_expression *expression = b->expression;
    for (int t = 0; t < expression->tree.count; t++) {
        measure(b, t);
        while (has_too_many_images(&b->reads[t]) || b->slots[t] > VXM_EXPR_SLOTS) {
            const int child = child_to_cut(b, t), image = expression->image_count++;
            VXM_TRY(add_subtree(b, child, &expression->images[image], error));
            b->terms[child] = (vxm_term){.kind = VXM_TERM_IMAGE, .source = image};
            measure(b, child);
            measure(b, t);
        }
    }
    vxm_expr_image whole;
    VXM_TRY(add_subtree(b, expression->tree.count - 1, &whole, error));
    *result = whole.value;
    return VXM_OK;
}

vxm_status vxm_add_expression(vxm_expression *expression, vxm_value **result, vxm_error *error)
{
    const size_t count = (size_t)expression->tree.count;
    builder b = {.expression = expression,
                 .terms = expression->tree.terms,
                 .reads = calloc(count, sizeof *b.reads),
                 .slots = calloc(count, sizeof *b.slots)};
    const vxm_status status =
        b.reads && b.slots ? add_nodes(&b, result, error) : VXM_FAIL_MEMORY(error);
    free(b.reads);
    free(b.slots);
    return status;
}
