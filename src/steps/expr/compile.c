#include "steps/expr/compile.h"

/* ---- Constants ---- */

static double evaluate(const vxm_term *terms, const vxm_term *term)
{
    double numbers[3] = {0};
    for (int c = 0; c < term->child_count; c++)
        numbers[c] = terms[term->children[c]].number;
    if (term->code == VXM_EXPR_WHERE)
        return numbers[0] != 0 ? numbers[1] : numbers[2];
    return vxm_expr_evaluate_baseline_64(term->code, numbers[0], numbers[1]);
}

static void simplify_power(vxm_term *terms, vxm_term *term)
{
    const int base = term->children[0];
    vxm_term *exponent = &terms[term->children[1]];
    if (exponent->kind != VXM_TERM_NUMBER)
        return;
    if (exponent->number == 2 || exponent->number == 0.5) {
        term->code = exponent->number == 2 ? VXM_EXPR_SQUARE : VXM_EXPR_SQRT;
        term->child_count = 1;
    } else if (exponent->number == -1) {
        exponent->number = 1;
        *term = (vxm_term){
            .code = VXM_EXPR_DIVIDE, .children = {term->children[1], base}, .child_count = 2};
    }
}

void vxm_fold_constants(vxm_tree *tree, int bits)
{
    vxm_term *terms = tree->terms;
    for (vxm_term *term = terms; term < terms + tree->count; term++) {
        if (term->kind != VXM_TERM_FUNCTION)
            continue;
        if (term->code == VXM_EXPR_POWER)
            simplify_power(terms, term);
        bool is_constant = true;
        for (int c = 0; c < term->child_count; c++)
            is_constant &= terms[term->children[c]].kind == VXM_TERM_NUMBER;
        if (is_constant)
            *term = (vxm_term){
                .kind = VXM_TERM_NUMBER, .number = evaluate(terms, term), .is_mask = term->is_mask};
    }
    for (int t = 0; bits == 32 && t < tree->count; t++)
        terms[t].number = (float)terms[t].number;
}

/* 0 for the node's input, and from 1 for its operands. */
static int place_of_image(const vxm_subtree *subtree, const vxm_term *term)
{
    int place = 0;
    while (subtree->images[place] != term->source)
        place++;
    return place;
}

/* ---- Per-voxel programs ---- */

typedef struct op_list {
    const vxm_subtree *subtree;
    vxm_op *ops;
    int count;
    bool narrow, settles_nan;
} op_list;

static bool add_op(op_list *list, int code, double a, double b, int operand)
{
    if (list->count == VXM_MAX_OPS)
        return false;
    list->ops[list->count++] =
        (vxm_op){.a = a, .b = b, .code = code, .operand = (int16_t)operand, .narrow = list->narrow};
    list->settles_nan |= code != VXM_OP_CLAMP;
    return true;
}

static bool add_arithmetic(op_list *list, int code, const vxm_term *other)
{
    if (other->kind == VXM_TERM_NUMBER)
        return add_op(list, code, other->number, 0, -1);
    return add_op(list, code, 0, 0, place_of_image(list->subtree, other) - 1);
}

/* Where the two are equal, min and max give their first argument and VXM_OP_CLAMP the voxel. That
 * differs only in the sign of a zero. */
static bool add_bound(op_list *list, bool is_upper, const vxm_term *bound, bool bound_is_first)
{
    if (bound->kind != VXM_TERM_NUMBER || isnan(bound->number) ||
        (bound_is_first && bound->number == 0))
        return false;
    const int last = list->count - 1;
    if (is_upper && last >= 0 && list->ops[last].code == VXM_OP_CLAMP &&
        list->ops[last].b == INFINITY) {
        list->ops[last].b = bound->number;
        return true;
    }
    return add_op(list, VXM_OP_CLAMP, is_upper ? -INFINITY : bound->number,
                  is_upper ? bound->number : INFINITY, -1);
}

static bool can_be_argument(const vxm_subtree *subtree, const vxm_term *term)
{
    return term->kind == VXM_TERM_NUMBER ||
           (term->kind == VXM_TERM_IMAGE && place_of_image(subtree, term) > 0);
}

/* Succeeds for a chain: the node's input, and then operations with a number or an operand. */
static bool add_chain(op_list *list, const vxm_term *term)
{
    const vxm_term *terms = list->subtree->terms;
    if (term->kind != VXM_TERM_FUNCTION)
        return term->kind == VXM_TERM_IMAGE && place_of_image(list->subtree, term) == 0;
    if (term->code == VXM_EXPR_NEGATE)
        return add_chain(list, &terms[term->children[0]]) &&
               add_op(list, VXM_OP_MULTIPLY, -1, 0, -1);
    if (term->child_count != 2)
        return false;
    const bool swapped = !can_be_argument(list->subtree, &terms[term->children[1]]);
    const vxm_term *other = &terms[term->children[!swapped]];
    if (!can_be_argument(list->subtree, other) || !add_chain(list, &terms[term->children[swapped]]))
        return false;
    switch (term->code) {
    case VXM_EXPR_ADD:
        return add_arithmetic(list, VXM_OP_ADD, other);
    case VXM_EXPR_SUBTRACT:
        return swapped ? add_op(list, VXM_OP_MULTIPLY, -1, 0, -1) &&
                             add_arithmetic(list, VXM_OP_ADD, other)
                       : add_arithmetic(list, VXM_OP_SUBTRACT, other);
    case VXM_EXPR_MULTIPLY:
        return add_arithmetic(list, VXM_OP_MULTIPLY, other);
    case VXM_EXPR_DIVIDE:
        return !swapped && add_arithmetic(list, VXM_OP_DIVIDE, other);
    case VXM_EXPR_MIN:
    case VXM_EXPR_MAX:
        return add_bound(list, term->code == VXM_EXPR_MIN, other, swapped);
    default:
        return false;
    }
}

int vxm_compile_ops(const vxm_subtree *subtree, int bits, vxm_op *ops)
{
    op_list list = {.subtree = subtree, .ops = ops, .narrow = bits == 32};
    if (subtree->image_count > 1 + VXM_MAX_MAP_OPERANDS ||
        !add_chain(&list, &subtree->terms[subtree->root]))
        return 0;
    /* The interpreter gives every NaN the same bits. Of the ops, only arithmetic does. */
    return list.settles_nan || add_op(&list, VXM_OP_MULTIPLY, 1, 0, -1) ? list.count : 0;
}

/* ---- Instructions for the interpreter ---- */

/* Lists the children that must be computed, in that order, and returns their count. All but the
 * last wait in slots. Numbers, images and indices are fetched where they are used. */
static int order_children(const vxm_term *terms, const int *slots, const vxm_term *term, int *order)
{
    /* The condition of `where` comes last, since the machine holds only one. */
    const int first = term->code == VXM_EXPR_WHERE;
    int count = 0;
    for (int c = first; c < term->child_count; c++)
        if (terms[term->children[c]].kind == VXM_TERM_FUNCTION)
            order[count++] = c;
    /* Sethi and Ullman's rule: the child that needs more slots goes first, while more are free. */
    if (count == 2 && slots[term->children[order[1]]] > slots[term->children[order[0]]]) {
        order[0]++;
        order[1]--;
    }
    if (first || !count)
        order[count++] = 0;
    return count;
}

int vxm_slots_needed(const vxm_term *terms, const int *slots, int term)
{
    if (terms[term].kind != VXM_TERM_FUNCTION)
        return 0;
    int order[3], needed = 0;
    const int count = order_children(terms, slots, &terms[term], order);
    for (int n = 0; n < count; n++)
        needed = (int)vxm_max(needed, n + slots[terms[term].children[order[n]]]);
    return needed;
}

typedef struct assembler {
    const vxm_subtree *subtree;
    const int *index_axis;
    vxm_expr_program *program; /* NULL while the instructions are only counted */
    int64_t count;
    double operations;
} assembler;

static double operations_of(int code)
{
    static const uint8_t beyond_two[VXM_EXPR_CODES] = {
        [VXM_EXPR_SQRT] = 8,    [VXM_EXPR_DIVIDE] = 8,        [VXM_EXPR_EXP] = 40,
        [VXM_EXPR_LOG] = 45,    [VXM_EXPR_LOG10] = 65,        [VXM_EXPR_SIN] = 65,
        [VXM_EXPR_COS] = 65,    [VXM_EXPR_FLOOR_DIVIDE] = 75, [VXM_EXPR_MODULO] = 50,
        [VXM_EXPR_POWER] = 230, [VXM_EXPR_ATAN2] = 85};
    return 2 + beyond_two[code];
}

static void emit(assembler *output, int code, vxm_expr_instruction instruction)
{
    instruction.code = (uint8_t)code;
    if (output->program)
        output->program->instructions[output->count] = instruction;
    output->count++;
    output->operations += operations_of(code);
}

static vxm_expr_instruction fetching(assembler *output, const vxm_term *term)
{
    if (term->kind == VXM_TERM_NUMBER)
        return (vxm_expr_instruction){
            .argument = VXM_EXPR_CONSTANT, .wide = term->number, .narrow = (float)term->number};
    if (term->kind == VXM_TERM_INDEX && output->program)
        output->program->index_axis[term->source] = output->index_axis[term->source];
    const int place = term->kind == VXM_TERM_INDEX ? VXM_EXPR_IMAGES + term->source
                                                   : place_of_image(output->subtree, term);
    return (vxm_expr_instruction){.argument = VXM_EXPR_SOURCE, .place = (uint8_t)place};
}

/* Leaves the term's value in the accumulator, and uses only slots from `free_slot` on. */
static void emit_term(assembler *output, const vxm_term *term, int free_slot)
{
    const vxm_term *terms = output->subtree->terms;
    if (term->kind != VXM_TERM_FUNCTION) {
        emit(output, VXM_EXPR_LOAD, fetching(output, term));
        return;
    }
    vxm_expr_instruction children[3] = {0};
    for (int c = 0; c < term->child_count; c++)
        if (terms[term->children[c]].kind != VXM_TERM_FUNCTION)
            children[c] = fetching(output, &terms[term->children[c]]);
    int order[3];
    const int last = order_children(terms, output->subtree->slots, term, order) - 1;
    for (int n = 0; n < last; n++) {
        const uint8_t slot = (uint8_t)(free_slot + n);
        emit_term(output, &terms[term->children[order[n]]], slot);
        emit(output, VXM_EXPR_SAVE, (vxm_expr_instruction){.place = slot});
        children[order[n]] = (vxm_expr_instruction){.argument = VXM_EXPR_SLOT, .place = slot};
    }
    emit_term(output, &terms[term->children[order[last]]], free_slot + last);
    if (term->code == VXM_EXPR_WHERE) {
        emit(output, VXM_EXPR_TEST, (vxm_expr_instruction){0});
        emit(output, VXM_EXPR_LOAD, children[1]);
        emit(output, VXM_EXPR_WHERE, children[2]);
        return;
    }
    vxm_expr_instruction other = children[!order[last]];
    other.swapped = (uint8_t)order[last];
    emit(output, term->code, other);
}

vxm_status vxm_compile_instructions(const vxm_subtree *subtree, const int *index_axis,
                                    vxm_node *node, vxm_error *error)
{
    const vxm_term *root = &subtree->terms[subtree->root];
    assembler counting = {.subtree = subtree, .index_axis = index_axis}, writing = counting;
    emit_term(&counting, root, 0);
    VXM_TRY(vxm_node_table(node,
                           (int64_t)sizeof(vxm_expr_program) +
                               counting.count * (int64_t)sizeof(vxm_expr_instruction),
                           error));
    writing.program = node->table;
    writing.program->count = counting.count;
    for (int n = 0; n < VXM_EXPR_INDICES; n++)
        writing.program->index_axis[n] = -1;
    emit_term(&writing, root, 0);
    node->operations += counting.operations;
    return VXM_OK;
}
