/* The reference, cases and random calls of expr. tests/python/test_expr.py compares its grammar
 * with Python's, and measures its functions in ulp. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "support/step_test.h"

/* One voxel. Each formula casts every result to `type`, which is float32 or float64. */
typedef struct voxel {
    vxm_type type;
    double a, b, ix, iy, iz, it;
} voxel;

#define R(value) cast_to(v->type, value)

static double chain(const voxel *v)
{
    const double scaled = R(R(3 - v->a) * R(0.1));
    return scaled < -2 ? -2 : scaled > 900 ? 900 : scaled;
}

static double chain_with_operand(const voxel *v)
{
    return R(R(v->b - R(v->a / 7)) * v->b);
}

static double quotient(const voxel *v)
{
    return R(R(v->a - v->b) / R(v->a + v->b));
}

static double band(const voxel *v)
{
    return (R(0.5) < v->a && v->a <= 100) || isnan(v->a);
}

static double choice(const voxel *v)
{
    return v->a > v->b ? R(sqrt(fabs(v->a))) : R(R(v->b * v->b) - floor(v->a));
}

static double position(const voxel *v)
{
    return R(v->a + R(v->ix + 4200 * v->iy));
}

static double depth(const voxel *v)
{
    return fmod(v->iz, 2) != 0 ? v->a : -v->iz;
}

static double moment(const voxel *v)
{
    return R(v->a * v->it);
}

static double wave(const voxel *v)
{
    return sin(v->a);
}

static double decibels(const voxel *v)
{
    return 10 * log10(v->a);
}

static const struct formula {
    const char *text;
    double (*compute)(const voxel *v);
    bool is_mask, is_rounded;
} formulas[] = {{"clip((3-a)*0.1,-2,900)", chain, false, false},
                {"(image0-a/7)*image0", chain_with_operand, false, false},
                {"(a-image0)/(a+image0)", quotient, false, false},
                {"(0.5<a<=100)or(isnan(a))", band, true, false},
                {"where(a>image0,abs(a)**0.5,image0**2-floor(a))", choice, false, false},
                {"a+(ix+4200*iy)", position, false, false},
                {"where(iz%2,a,-iz)", depth, false, false},
                {"a*it", moment, false, false},
                {"sin(a)", wave, false, true},
                {"10*log10(a)", decibels, false, true}};

static const struct formula *formula_of(const char *text)
{
    for (size_t f = 0; f < COUNT_OF(formulas); f++)
        if (!strncmp(text, formulas[f].text, strlen(formulas[f].text)))
            return &formulas[f];
    give_up("there is no reference for 'expr %s'", text);
}

static bool needs_float64(vxm_type type)
{
    return type == VXM_FLOAT64 || type == VXM_INT32 || type == VXM_UINT32;
}

static double operand_at(const image *operand, const vxm_image_info *data, const int64_t *at)
{
    int64_t offset = 0;
    for (int a = 0; a < operand->info.ndim; a++)
        if (operand->info.shape[a] > 1)
            offset += at[find_axis(data, operand->info.axes[a])] * axis_stride(&operand->info, a);
    return image_get(operand, offset);
}

static bool apply_expr(const step_call *call, reference *data)
{
    const struct formula *formula = formula_of(call->text + strlen("expr "));
    const image *operand = strstr(formula->text, "image0") ? call->operand : NULL;
    const bool wide =
        needs_float64(data->info.type) || (operand && needs_float64(operand->info.type));
    voxel v = {.type = wide ? VXM_FLOAT64 : VXM_FLOAT32};
    double *indices[] = {&v.ix, &v.iy, &v.iz, &v.it};
    int axes[4];
    for (int n = 0; n < 4; n++) {
        axes[n] = named_axis(&data->info, "xyzt"[n]);
        if (axes[n] < 0 && strstr(formula->text, phrase_of("i%c", "xyzt"[n]).text))
            return false;
    }
    vxm_type type = formula->is_mask ? VXM_UINT8 : v.type;
    for (int t = 0; t < TYPE_COUNT; t++)
        if (!strcmp(call_value(call, "type", ""), traits[t].name))
            type = (vxm_type)t;
    int64_t at[VXM_MAX_AXES] = {0}, i = 0;
    do {
        v.a = data->values[i];
        v.b = operand ? operand_at(operand, &data->info, at) : 0;
        for (int n = 0; n < 4; n++)
            *indices[n] = axes[n] < 0 ? 0 : (double)at[axes[n]];
        data->magnitudes[i] = 0;
        data->values[i++] = cast_to(type, formula->compute(&v));
    } while (next_position(data->info.ndim, data->info.shape, at));
    data->info.type = type;
    if (formula->is_rounded)
        mark_computed(data);
    return true;
}

static const char *const shapes[] = {"t2 z3 c2 y5 x7", "x1",          "y5 x1",       "t5 y3 x7",
                                     "x5 y7 z3 t2",    "z2 y3 x4099", "z3 y35 x131", NULL};

static const char *const movies[] = {"t5 y3 x7", NULL};

static const row rows[] = {
    {"clip((3-a)*0.1,-2,900);(0.5<a<=100)or(isnan(a));sin(a);10*log10(a)", few_shapes, EACH_ONCE},
    {"(image0-a/7)*image0;(a-image0)/(a+image0)", few_shapes, EACH_ONCE},
    {"where(a>image0,abs(a)**0.5,image0**2-floor(a))", shapes, EACH_ONCE},
    {"a*it type=uint8;a*it type=int8;a*it type=uint16;a*it type=int16;a*it type=uint32;"
     "a*it type=int32;a*it type=float32;a*it type=float64",
     movies, EACH_ONCE},
    {"a+(ix+4200*iy);where(iz%2,a,-iz);a*it", shapes, EACH_ONCE},
    {0}};

static const known_result known[] = {
    {"expr a==1", "y1 x3", {0, 1, NAN}, {0, 1, 0}, 0},
    {"expr -a**2**3", "y1 x2", {2, -1}, {-256, -1}, 0},
    {"expr a//-2", "y1 x3", {7, -7, 4}, {-4, 3, -2}, 0},
    {"expr a%-2", "y1 x3", {7, -7, 4.5}, {-1, -1, -1.5}, 0},
    {"expr round(a)", "y1 x4", {0.5, 1.5, 2.5, -3.5}, {0, 2, 2, -4}, 0},
    {"expr 'not 1 < a < 3 or a > 1.5'", "y1 x4", {0, 1.25, 2, 3}, {1, 0, 1, 1}, 0},
    {"expr a**3+log10(1000*a)", "y1 x3", {1, 10, 100}, {4, 1004, 1000005}, 0},
    {0}};

static phrase draw(draft *state, const char *name)
{
    dice *d = &state->dice;
    static const char *const texts[] = {"clip((3-a)*0.1,-2,900)", "(0.5<a<=100)or(isnan(a))",
                                        "sin(a)", "10*log10(a)"};
    if (depth_of(state) > 1 && dice_one_in(d, 4))
        return phrase_of("%s where(iz%%2,a,-iz)", name);
    if (length_of(state, 'y') && length_of(state, 'x') && dice_one_in(d, 4))
        return phrase_of("%s a+(ix+4200*iy)", name);
    if (dice_one_in(d, 2))
        return phrase_of("%s %s", name, DICE_PICK(d, texts));
    const operand_form form = (operand_form)dice_between(d, OPERAND_FRAME, OPERAND_PARTIAL);
    const phrase operand = draw_operand(state, operand_info(state->info, form, d));
    return phrase_of("%s (a-%s)/(a+%s)", name, operand.text, operand.text);
}

static void text_survives_a_round_trip(void **state)
{
    static const char *const texts[] = {"a==1", "type==1", "text==a", "a-b==1", "a != 1", "-a"};
    for (size_t t = 0; t < COUNT_OF(texts); t++) {
        vxm_pipeline *first, *second;
        vxm_error error;
        assert_ok(vxm_pipeline_from_words((const char *[]){"expr", texts[t], "type=int8"}, 3,
                                          &first, &error),
                  &error);
        assert_ok(vxm_pipeline_parse(vxm_pipeline_text(first), &second, &error), &error);
        assert_string_equal(vxm_pipeline_value(second, 0, 0), texts[t]);
        assert_string_equal(vxm_pipeline_value(second, 0, 1), "int8");
        vxm_pipeline_free(first);
        vxm_pipeline_free(second);
    }
}

static void expect_refusal(const char *text, int column, const char *words)
{
    vxm_pipeline *pipeline;
    vxm_error error;
    assert_int_equal(vxm_pipeline_from_words((const char *[]){"expr", text}, 2, &pipeline, &error),
                     VXM_ERROR_ARGUMENT);
    if (!strstr(error.message, words) ||
        (column && !strstr(error.message, phrase_of("column %d of", column).text)))
        fail_msg("'%.60s' gave: %s", text, error.message);
}

static void mistakes_are_found_at_their_column(void **state)
{
    expect_refusal("a +", 4, "the text ends");
    expect_refusal(" ", 2, "the text ends");
    expect_refusal("a * (1 + a", 5, "never closed");
    expect_refusal("a)", 2, "closes nothing");
    expect_refusal("a a", 3, "expected an operator, not 'a'");
    expect_refusal("a < not a", 5, "not 'not'");
    expect_refusal("(a > 0) & (a < 9)", 9, "write 'and'");
    expect_refusal("a | a", 3, "write 'or'");
    expect_refusal("a^2", 2, "write **");
    expect_refusal("~a", 1, "write 'not'");
    expect_refusal("a=1", 2, "write ==");
    expect_refusal("a if a else 0", 3, "write where(");
    expect_refusal("1 + 2a", 5, "'2a' is not a decimal number");
    expect_refusal("a * 1e999", 5, "'1e999'");
    expect_refusal("a * 0,5", 6, "write 2.5");
    expect_refusal("1 + np.log(a)", 5, "did you mean 'log'");
    expect_refusal("round(a, 2)", 1, "write round(X)");
    expect_refusal("where(a, 1)", 1, "has 2 arguments");
    expect_refusal("max()", 1, "has 0 arguments");
    expect_refusal("a\xc2\xa0\xe2\x88\x92 1", 3, "U+2212");
}

/* `before` and `after`, each that many times, round an `a`. */
static const char *nested(const char *before, const char *after, int count)
{
    static char text[8192];
    char *end = text;
    for (int n = 0; n <= 2 * count; n++)
        end = stpcpy(end, n < count ? before : n == count ? "a" : after);
    return text;
}

static void length_and_nesting_have_limits(void **state)
{
    static const struct {
        const char *before, *after;
        int most;
        const char *words;
    } forms[] = {{"(", ")", 64, "at most 64 deep"},       {"abs(", ")", 64, "at most 64 deep"},
                 {"-", "", 64, "at most 64 deep"},        {"not ", "", 64, "at most 64 deep"},
                 {"a**", "", 64, "at most 64 deep"},      {"a+", "", 2047, "at most 4096 bytes"},
                 {"0<(", ")<1", 10, "at most 8192 terms"}};
    for (size_t f = 0; f < COUNT_OF(forms); f++) {
        const char *words[] = {"expr", nested(forms[f].before, forms[f].after, forms[f].most)};
        vxm_pipeline *pipeline;
        vxm_error error;
        assert_ok(vxm_pipeline_from_words(words, 2, &pipeline, &error), &error);
        vxm_pipeline_free(pipeline);
        expect_refusal(nested(forms[f].before, forms[f].after, forms[f].most + 1), 0,
                       forms[f].words);
    }
}

static const struct CMUnitTest tests[] = {cmocka_unit_test(text_survives_a_round_trip),
                                          cmocka_unit_test(mistakes_are_found_at_their_column),
                                          cmocka_unit_test(length_and_nesting_have_limits),
                                          {0}};

STEP_TEST(expr) = {
    .name = "expr",
    .reference = apply_expr,
    .rows = rows,
    .known = known,
    .tests = tests,
    .draw = draw,
};
