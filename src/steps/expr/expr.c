/* The step expr: its parameters, and what the names in its text stand for. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "steps/axes.h"
#include "steps/compose.h"
#include "steps/expr/nodes.h"

enum { TEXT, TYPE };

/* The longest axis whose indices are all exact in float32. */
enum { LONGEST_FLOAT32_AXIS = 1 << 24 };

static const vxm_parameter parameters[] = {
    [TEXT] = {.name = "text",
              .kind = VXM_TEXT,
              .required = true,
              .bare = true,
              .help = "The expression, in quotes: at most 4096 bytes, nested at most 64 deep."},
    [TYPE] = {.name = "type",
              .kind = VXM_CHOICE,
              .choices = vxm_type_names,
              .help = "Converts the result as convert does. It does not change the precision in "
                      "which the expression is computed."},
};

static const struct {
    const char *name, *meaning;
    vxm_term term;
} own_names[] = {{"a", "the current image", {.kind = VXM_TERM_IMAGE, .source = 0}},
                 {"ix", "an index", {.kind = VXM_TERM_INDEX, .source = 0}},
                 {"iy", "an index", {.kind = VXM_TERM_INDEX, .source = 1}},
                 {"iz", "an index", {.kind = VXM_TERM_INDEX, .source = 2}},
                 {"it", "an index", {.kind = VXM_TERM_INDEX, .source = 3}},
                 {"pi", "a constant", {.kind = VXM_TERM_NUMBER, .number = M_PI}},
                 {"nan", "a constant", {.kind = VXM_TERM_NUMBER, .number = NAN}},
                 {"inf", "a constant", {.kind = VXM_TERM_NUMBER, .number = INFINITY}}};

static vxm_status check(const vxm_argument *values, vxm_error *error)
{
    vxm_tree tree;
    const vxm_status status = vxm_parse_expression(values[TEXT].text, &tree, error);
    free(tree.terms);
    return status;
}

/* Puts in `term` what its name stands for. */
static vxm_status resolve(vxm_expression *expression, const char *text, vxm_term *term,
                          vxm_error *error)
{
    vxm_expr_image *images = expression->images;
    const vxm_graph *graph = images[0].value->node->graph;
    const int start = term->start, length = term->length;
    /* A second look-up could add the image to the graph again. */
    for (const vxm_term *earlier = expression->tree.terms; earlier < term; earlier++) {
        if (earlier->length == length &&
            !memcmp(text + earlier->start, text + start, (size_t)length)) {
            *term = *earlier;
            return VXM_OK;
        }
    }
    char name[VXM_EXPR_MAX_BYTES + 1];
    snprintf(name, sizeof name, "%.*s", length, text + start);
    vxm_value *value = NULL;
    vxm_error problem;
    const vxm_status status = graph->look_up(graph->user, name, &value, &problem);
    if (status != VXM_OK) {
        vxm_set_column_message(error, text, start, "%s", problem.message);
        return status;
    }
    for (size_t n = 0; n < VXM_COUNT_OF(own_names); n++) {
        if (strcmp(name, own_names[n].name) != 0)
            continue;
        if (value && (own_names[n].term.kind != VXM_TERM_IMAGE || value != images[0].value))
            return VXM_FAIL_AT_COLUMN(error, text, start,
                                      "%s is both %s and a named result: give the result another "
                                      "name",
                                      name, own_names[n].meaning);
        *term = own_names[n].term;
        term->start = start;
        term->length = length;
        return VXM_OK;
    }
    if (!value && vxm_is_function_name(name))
        return VXM_FAIL_AT_COLUMN(error, text, start, "%s is a function: write %s(...)", name,
                                  name);
    if (!value)
        return VXM_FAIL_AT_COLUMN(error, text, start,
                                  "unknown name '%.60s': the current image is a, and another is "
                                  "named beforehand with 'as NAME' or 'from FILE ! as NAME'",
                                  name);
    if (value->kind != VXM_IMAGE_VALUE)
        return VXM_FAIL_AT_COLUMN(error, text, start, "%.60s is a table, not an image", name);
    term->kind = VXM_TERM_IMAGE;
    term->source = 0;
    while (term->source < expression->image_count && images[term->source].value != value)
        term->source++;
    if (term->source == expression->image_count)
        images[expression->image_count++].value = value;
    return VXM_OK;
}

/* Finds how an image or an index lies on the axes of the result, and the precision that it needs.
 */
static vxm_status lay_out(vxm_expression *expression, const char *text, const vxm_term *term,
                          vxm_error *error)
{
    const vxm_image *whole = expression->images[0].value->image;
    if (term->kind == VXM_TERM_INDEX) {
        int *axis = &expression->index_axis[term->source];
        vxm_error problem;
        if (vxm_image_axis(whole, "xyzt"[term->source], axis, &problem) != VXM_OK)
            return VXM_FAIL_AT_COLUMN(error, text, term->start, "%s", problem.message);
        VXM_TRY(vxm_check_guessed_axes(expression->images[0].value, "an index", error));
        if (whole->shape[*axis] > LONGEST_FLOAT32_AXIS)
            expression->bits = 64;
    } else if (term->kind == VXM_TERM_IMAGE && term->source > 0) {
        vxm_expr_image *image = &expression->images[term->source];
        const vxm_image_info info = vxm_info_of(image->value);
        if (!vxm_align_operand(image->value, expression->images[0].value, &image->laid_out))
            return VXM_FAIL_AT_COLUMN(error, text, term->start,
                                      "%.*s is %s but the image is %s: axes of one name must have "
                                      "the same length, or a length of 1",
                                      (int)vxm_min(term->length, 60), text + term->start,
                                      vxm_shape_string(&info).text, vxm_image_string(whole).text);
        if (!vxm_fits_float32(info.type))
            expression->bits = 64;
    }
    return VXM_OK;
}

static vxm_status build_tree(vxm_expression *expression, const char *text, vxm_value **image,
                             vxm_error *error)
{
    vxm_tree *tree = &expression->tree;
    vxm_expr_image *images = calloc((size_t)tree->count + 1, sizeof *images);
    expression->images = images;
    if (!images)
        return VXM_FAIL_MEMORY(error);
    images[expression->image_count++] = (vxm_expr_image){.value = *image, .continues_input = true};
    for (int t = 0; t < tree->count; t++)
        if (tree->terms[t].kind == VXM_TERM_NAME)
            VXM_TRY(resolve(expression, text, &tree->terms[t], error));
    for (int n = 1; n < expression->image_count; n++)
        VXM_TRY(vxm_broadcast_to(&images[0].value, images[n].value, error));
    images[0].laid_out = *images[0].value->image;
    expression->bits = vxm_fits_float32(images[0].laid_out.type) ? 32 : 64;
    for (int t = 0; t < tree->count; t++)
        VXM_TRY(lay_out(expression, text, &tree->terms[t], error));
    vxm_fold_constants(tree, expression->bits);
    return vxm_add_expression(expression, image, error);
}

static vxm_status build(vxm_value **image, const vxm_argument *values, vxm_error *error)
{
    vxm_expression expression = {0};
    vxm_status status = vxm_parse_expression(values[TEXT].text, &expression.tree, error);
    if (status == VXM_OK)
        status = build_tree(&expression, values[TEXT].text, image, error);
    free(expression.tree.terms);
    free(expression.images);
    if (status != VXM_OK || !values[TYPE].text ||
        (vxm_type)values[TYPE].choice == (*image)->image->type)
        return status;
    return vxm_convert(image, (vxm_type)values[TYPE].choice, error);
}

const vxm_step vxm_step_expr = {
    .name = "expr",
    .summary = "Compute an expression voxel by voxel",
    .help = "a is the current image, and other names are named results, which broadcast by axis "
            "name. ix, iy, iz and it are indices in the whole image, and pi, nan and inf are "
            "constants. The grammar is Python's: + - * / // % **, comparisons, and, or, not, and "
            "the functions abs, sqrt, exp, log, log10, sin, cos, atan2, floor, ceil, round, min, "
            "max, clip, where, isnan and isfinite. The result is float32, or float64 if an image "
            "is float64 or a 32-bit integer. A comparison or a logical result is a uint8 mask of "
            "0 and 1.",
    .example = "expr 'where(a > 0.1, log(a), nan)'",
    VXM_PARAMETERS(parameters),
    .check = check,
    .build = build,
};
