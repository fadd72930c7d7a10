/* Python's grammar of expressions, by recursive descent. Each parse_ function leaves the root of
 * what it has read as the tree's last term. */
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "steps/expr/lexer.h"

typedef struct parser {
    const char *text;
    vxm_expr_token token; /* the next to be read */
    vxm_tree *tree;
    int capacity, nesting;
    vxm_error *error;
} parser;

#define FAIL_AT(p, at, ...) VXM_FAIL_AT_COLUMN((p)->error, (p)->text, at, __VA_ARGS__)

/* From the loosest to the tightest. */
enum { OR_LEVEL, AND_LEVEL, COMPARISON_LEVEL, SUM_LEVEL, PRODUCT_LEVEL };

typedef struct infix {
    const char *symbol;
    int level;
    vxm_expr_code code;
    bool swapped;
} infix;

static const infix infixes[] = {{"or", OR_LEVEL, VXM_EXPR_OR, false},
                                {"and", AND_LEVEL, VXM_EXPR_AND, false},
                                {"<", COMPARISON_LEVEL, VXM_EXPR_LESS, false},
                                {">", COMPARISON_LEVEL, VXM_EXPR_LESS, true},
                                {"<=", COMPARISON_LEVEL, VXM_EXPR_AT_MOST, false},
                                {">=", COMPARISON_LEVEL, VXM_EXPR_AT_MOST, true},
                                {"==", COMPARISON_LEVEL, VXM_EXPR_EQUAL, false},
                                {"!=", COMPARISON_LEVEL, VXM_EXPR_UNEQUAL, false},
                                {"+", SUM_LEVEL, VXM_EXPR_ADD, false},
                                {"-", SUM_LEVEL, VXM_EXPR_SUBTRACT, false},
                                {"*", PRODUCT_LEVEL, VXM_EXPR_MULTIPLY, false},
                                {"/", PRODUCT_LEVEL, VXM_EXPR_DIVIDE, false},
                                {"//", PRODUCT_LEVEL, VXM_EXPR_FLOOR_DIVIDE, false},
                                {"%", PRODUCT_LEVEL, VXM_EXPR_MODULO, false}};

/* A function of several arguments takes them one at a time: the second through `code`, and any
 * later ones through `later`. So clip(x, low, high) is min(max(x, low), high). */
typedef struct function {
    const char *name, *usage;
    int fewest, most;
    vxm_expr_code code, later;
} function;

// clang-format off
#define OF_ONE(name, code) {name, name "(X)", 1, 1, code, code}
// clang-format on

static const function functions[] = {
    OF_ONE("abs", VXM_EXPR_ABS),
    OF_ONE("sqrt", VXM_EXPR_SQRT),
    OF_ONE("exp", VXM_EXPR_EXP),
    OF_ONE("log", VXM_EXPR_LOG),
    OF_ONE("log10", VXM_EXPR_LOG10),
    OF_ONE("sin", VXM_EXPR_SIN),
    OF_ONE("cos", VXM_EXPR_COS),
    {"atan2", "atan2(Y, X)", 2, 2, VXM_EXPR_ATAN2, VXM_EXPR_ATAN2},
    OF_ONE("floor", VXM_EXPR_FLOOR),
    OF_ONE("ceil", VXM_EXPR_CEIL),
    OF_ONE("round", VXM_EXPR_ROUND),
    {"min", "min(X, Y, ...); the steps project and stats give an image's own", 2, INT_MAX,
     VXM_EXPR_MIN, VXM_EXPR_MIN},
    {"max", "max(X, Y, ...); the steps project and stats give an image's own", 2, INT_MAX,
     VXM_EXPR_MAX, VXM_EXPR_MAX},
    {"clip", "clip(X, LOW, HIGH)", 3, 3, VXM_EXPR_MAX, VXM_EXPR_MIN},
    {"where", "where(CONDITION, YES, NO)", 3, 3, VXM_EXPR_WHERE, VXM_EXPR_WHERE},
    OF_ONE("isnan", VXM_EXPR_ISNAN),
    OF_ONE("isfinite", VXM_EXPR_ISFINITE)};

static const function *function_named(const char *name)
{
    for (size_t f = 0; f < VXM_COUNT_OF(functions); f++)
        if (!strcmp(functions[f].name, name))
            return &functions[f];
    return NULL;
}

bool vxm_is_function_name(const char *name)
{
    return function_named(name) != NULL;
}

static bool sees(const parser *p, const char *word)
{
    return vxm_token_is(p->text, &p->token, word);
}

static vxm_status advance(parser *p)
{
    return vxm_next_token(p->text, &p->token, p->error);
}

static int last_term(const parser *p)
{
    return p->tree->count - 1;
}

static vxm_status add_term(parser *p, vxm_term term)
{
    vxm_tree *tree = p->tree;
    if (tree->count == VXM_EXPR_MAX_TERMS)
        return FAIL_AT(p, p->token.start,
                       "an expression has at most %d terms, counting twice those in the middle of "
                       "a chained comparison: split it over several steps",
                       VXM_EXPR_MAX_TERMS);
    if (tree->count == p->capacity) {
        p->capacity = p->capacity ? 2 * p->capacity : 16;
        vxm_term *grown = realloc(tree->terms, (size_t)p->capacity * sizeof *grown);
        if (!grown)
            return VXM_FAIL_MEMORY(p->error);
        tree->terms = grown;
    }
    tree->terms[tree->count++] = term;
    return VXM_OK;
}

static vxm_status add_function(parser *p, vxm_expr_code code, const int *children, int count)
{
    vxm_term term = {.code = code,
                     .child_count = count,
                     .is_mask = (code >= VXM_EXPR_ISNAN && code <= VXM_EXPR_NOT) ||
                                (code >= VXM_EXPR_LESS && code <= VXM_EXPR_OR)};
    memcpy(term.children, children, (size_t)count * sizeof *children);
    return add_term(p, term);
}

/* Adds a copy of the terms from `first` to `root`, which are one subtree. */
static vxm_status repeat_terms(parser *p, int first, int root)
{
    const int shift = p->tree->count - first;
    for (int t = first; t <= root; t++) {
        vxm_term term = p->tree->terms[t];
        for (int c = 0; c < term.child_count; c++)
            term.children[c] += shift;
        VXM_TRY(add_term(p, term));
    }
    return VXM_OK;
}

static vxm_status refuse_token(const parser *p, const char *expected)
{
    const int at = p->token.start;
    if (p->token.kind == VXM_END_TOKEN)
        return FAIL_AT(p, at, "the text ends where %s is expected", expected);
    if (sees(p, "if"))
        return FAIL_AT(p, at, "there is no 'if': write where(CONDITION, YES, NO)");
    return FAIL_AT(p, at, "expected %s, not '%.*s'", expected, (int)vxm_min(p->token.length, 40),
                   p->text + at);
}

static vxm_status parse_level(parser *p, int level);

static vxm_status parse_whole(parser *p)
{
    return parse_level(p, OR_LEVEL);
}

/* Passes the present token, such as ( or -, and reads what it governs. */
static vxm_status parse_nested(parser *p, vxm_status (*parse)(parser *))
{
    if (p->nesting == VXM_EXPR_MAX_NESTING)
        return FAIL_AT(p, p->token.start,
                       "an expression nests at most %d deep: split it over several steps",
                       VXM_EXPR_MAX_NESTING);
    p->nesting++;
    VXM_TRY(advance(p));
    VXM_TRY(parse(p));
    p->nesting--;
    return VXM_OK;
}

static vxm_status close_bracket(parser *p, int opened_at, const char *expected)
{
    if (p->token.kind == VXM_END_TOKEN)
        return FAIL_AT(p, opened_at, "this ( is never closed");
    return sees(p, ")") ? advance(p) : refuse_token(p, expected);
}

static vxm_status find_function(const parser *p, const vxm_expr_token *token,
                                const function **found)
{
    char name[48];
    snprintf(name, sizeof name, "%.*s", token->length, p->text + token->start);
    *found = function_named(name);
    if (*found)
        return VXM_OK;
    const char *names[VXM_COUNT_OF(functions) + 1] = {NULL};
    for (size_t f = 0; f < VXM_COUNT_OF(functions); f++)
        names[f] = functions[f].name;
    vxm_error unknown;
    vxm_set_unknown_name(&unknown, "function", name, names);
    return FAIL_AT(p, token->start, "%s", unknown.message);
}

/* Whether the present token, a ( or a comma, is followed by another argument. */
static bool has_argument(const parser *p)
{
    vxm_expr_token next = p->token;
    return vxm_next_token(p->text, &next, NULL) != VXM_OK || !vxm_token_is(p->text, &next, ")");
}

static vxm_status parse_call(parser *p, const vxm_expr_token *name)
{
    const function *called;
    VXM_TRY(find_function(p, name, &called));
    const int opened_at = p->token.start;
    int children[3] = {0}, waiting = 0, count = 0;
    do {
        if (!has_argument(p)) {
            VXM_TRY(advance(p));
            break;
        }
        VXM_TRY(parse_nested(p, parse_whole));
        children[waiting++] = last_term(p);
        count++;
        if (waiting == (called->code == VXM_EXPR_WHERE ? 3 : called->most == 1 ? 1 : 2)) {
            VXM_TRY(add_function(p, count > 2 ? called->later : called->code, children, waiting));
            children[0] = last_term(p);
            waiting = called->most > 1;
        }
    } while (sees(p, ","));
    VXM_TRY(close_bracket(p, opened_at, "an operator, a comma or )"));
    if (count >= called->fewest && count <= called->most)
        return VXM_OK;
    return FAIL_AT(p, name->start, "%s has %d argument%s: write %s", called->name, count,
                   count == 1 ? "" : "s", called->usage);
}

static vxm_status parse_atom(parser *p)
{
    const vxm_expr_token token = p->token;
    if (sees(p, "(")) {
        VXM_TRY(parse_nested(p, parse_whole));
        return close_bracket(p, token.start, "an operator or )");
    }
    if (token.kind != VXM_NUMBER_TOKEN && token.kind != VXM_NAME_TOKEN)
        return refuse_token(p, "a number, a name or (");
    VXM_TRY(advance(p));
    if (token.kind == VXM_NUMBER_TOKEN)
        return add_term(p, (vxm_term){.kind = VXM_TERM_NUMBER, .number = token.number});
    if (sees(p, "("))
        return parse_call(p, &token);
    return add_term(
        p, (vxm_term){.kind = VXM_TERM_NAME, .start = token.start, .length = token.length});
}

/* ** binds tighter than a sign on its left, and looser than one on its right: -a ** -2. */
static vxm_status parse_factor(parser *p)
{
    if (sees(p, "+"))
        return parse_nested(p, parse_factor);
    if (sees(p, "-")) {
        VXM_TRY(parse_nested(p, parse_factor));
        return add_function(p, VXM_EXPR_NEGATE, (int[]){last_term(p)}, 1);
    }
    VXM_TRY(parse_atom(p));
    if (!sees(p, "**"))
        return VXM_OK;
    const int base = last_term(p);
    VXM_TRY(parse_nested(p, parse_factor));
    return add_function(p, VXM_EXPR_POWER, (int[]){base, last_term(p)}, 2);
}

static const infix *infix_at(const parser *p, int level)
{
    for (size_t i = 0; i < VXM_COUNT_OF(infixes); i++)
        if (infixes[i].level == level && sees(p, infixes[i].symbol))
            return &infixes[i];
    return NULL;
}

/* a < b < c is (a < b) and (b < c). */
static vxm_status parse_comparison(parser *p)
{
    if (sees(p, "not")) {
        VXM_TRY(parse_nested(p, parse_comparison));
        return add_function(p, VXM_EXPR_NOT, (int[]){last_term(p)}, 1);
    }
    VXM_TRY(parse_level(p, SUM_LEVEL));
    int so_far = -1;
    for (const infix *op; (op = infix_at(p, COMPARISON_LEVEL));) {
        const int left = last_term(p);
        VXM_TRY(advance(p));
        VXM_TRY(parse_level(p, SUM_LEVEL));
        const int right = last_term(p);
        VXM_TRY(add_function(p, op->code,
                             (int[]){op->swapped ? right : left, op->swapped ? left : right}, 2));
        if (so_far >= 0)
            VXM_TRY(add_function(p, VXM_EXPR_AND, (int[]){so_far, last_term(p)}, 2));
        so_far = last_term(p);
        if (infix_at(p, COMPARISON_LEVEL))
            VXM_TRY(repeat_terms(p, left + 1, right));
    }
    return VXM_OK;
}

static vxm_status parse_level(parser *p, int level)
{
    if (level == COMPARISON_LEVEL)
        return parse_comparison(p);
    if (level > PRODUCT_LEVEL)
        return parse_factor(p);
    VXM_TRY(parse_level(p, level + 1));
    for (const infix *op; (op = infix_at(p, level));) {
        const int left = last_term(p);
        VXM_TRY(advance(p));
        VXM_TRY(parse_level(p, level + 1));
        VXM_TRY(add_function(p, op->code, (int[]){left, last_term(p)}, 2));
    }
    return VXM_OK;
}

vxm_status vxm_parse_expression(const char *text, vxm_tree *tree, vxm_error *error)
{
    *tree = (vxm_tree){0};
    parser p = {.text = text, .tree = tree, .error = error};
    if (strnlen(text, VXM_EXPR_MAX_BYTES + 1) > VXM_EXPR_MAX_BYTES)
        return FAIL_AT(&p, VXM_EXPR_MAX_BYTES,
                       "an expression has at most %d bytes: split it over several steps",
                       VXM_EXPR_MAX_BYTES);
    VXM_TRY(advance(&p));
    VXM_TRY(parse_whole(&p));
    if (sees(&p, ")"))
        return FAIL_AT(&p, p.token.start, "this ) closes nothing");
    if (sees(&p, ","))
        return FAIL_AT(&p, p.token.start,
                       "a comma stands only between a function's arguments: write 2.5, not 2,5");
    return p.token.kind == VXM_END_TOKEN ? VXM_OK : refuse_token(&p, "an operator");
}
