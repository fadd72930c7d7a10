#include "support/random_pipeline.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

typedef struct draft {
    dice dice;
    random_pipeline *pipeline;
    vxm_image_info info; /* of the next step's input */
    char stack_axis;     /* of that input */
} draft;

static int64_t length_of(const draft *state, char letter)
{
    const int axis = find_axis(&state->info, letter);
    return axis < 0 ? 0 : state->info.shape[axis];
}

static vxm_image_info draw_input_info(dice *d)
{
    static const char *const orders[] = {"zyx",  "zyx",  "zyx",   "zyx", "zyx",  "yx",   "tyx",
                                         "tzyx", "zcyx", "tzcyx", "yxc", "zyxc", "tcyx", "xyzt"};
    static const vxm_type types[] = {VXM_UINT8,  VXM_INT8,  VXM_UINT16,  VXM_UINT16,  VXM_INT16,
                                     VXM_UINT32, VXM_INT32, VXM_FLOAT32, VXM_FLOAT32, VXM_FLOAT64};
    const char *axes = DICE_PICK(d, orders);
    vxm_image_info info = VXM_INIT(vxm_image_info);
    info.type = DICE_PICK(d, types);
    for (; axes[info.ndim]; info.ndim++) {
        const char letter = info.axes[info.ndim] = axes[info.ndim];
        const bool stacks = letter == 'z' || (letter == 't' && !strchr(axes, 'z'));
        info.shape[info.ndim] = strchr("yx", letter) ? 1 : dice_between(d, 1, stacks ? 40 : 3);
    }
    const double area = (double)dice_between(d, 30000, 90000) / (double)voxel_count(&info);
    const double height = ceil(sqrt(area) * exp(2 * dice_fraction(d) - 1));
    info.shape[find_axis(&info, 'y')] = (int64_t)height;
    info.shape[find_axis(&info, 'x')] = (int64_t)ceil(area / height);
    return info;
}

static const char *const borders[] = {"reflect", "mirror", "nearest", "wrap", "wrap", "constant"};

static phrase draw_blur(draft *state)
{
    static const double sigmas[] = {0, 0.3, 0.5, 0.5, 1, 1, 1.5, 2};
    dice *d = &state->dice;
    phrase step = phrase_of("%s ", dice_one_in(d, 2) ? "gaussian" : "subtract-background");
    const bool deep = length_of(state, state->stack_axis) && !dice_one_in(d, 3);
    const int64_t count = deep ? 3 : dice_between(d, 1, 2);
    for (int64_t i = 0; i < count; i++)
        phrase_add(&step, "%s%g", i ? "," : "", dice_one_in(d, 30) ? 9 : DICE_PICK(d, sigmas));
    phrase_add(&step, " border=%s", DICE_PICK(d, borders));
    return step;
}

static phrase draw_arithmetic(draft *state)
{
    static const char *const names[] = {"add", "subtract", "multiply", "divide"};
    static const double numbers[] = {3, -0.1, 0.7, 1000};
    dice *d = &state->dice;
    const char *name = DICE_PICK(d, names);
    if (dice_one_in(d, 2))
        return phrase_of("%s %g", name, DICE_PICK(d, numbers));
    const operand_form form = (operand_form)dice_between(d, OPERAND_FRAME, OPERAND_PARTIAL);
    vxm_image_info info = operand_info(state->info, form, d);
    info.type = (vxm_type)dice_between(d, 0, TYPE_COUNT - 1);
    const int index = state->pipeline->step_count;
    state->pipeline->operands[index] = image_random(info, FILL_NOISE, d);
    return phrase_of("%s image%d", name, index);
}

static phrase draw_per_voxel(draft *state)
{
    /* Wide enough to keep most of the noise, without which equal results would mean little. */
    static const char *const others[] = {
        "clip -20",        "clip max=1100",   "clip -50.5 max=1150.5", "convert uint16",
        "convert int16",   "convert int32",   "convert uint32",        "convert int8",
        "convert float32", "convert float64", "convert float64",       "convert uint8"};
    if (dice_one_in(&state->dice, 2))
        return draw_arithmetic(state);
    return phrase_of("%s", DICE_PICK(&state->dice, others));
}

static phrase draw_projection(draft *state, bool extremum)
{
    static const char *const ops[] = {"max", "min", "sum", "mean", "std", "median", "argmax"};
    dice *d = &state->dice;
    if (state->info.ndim == 0)
        return draw_per_voxel(state);
    const char *op = ops[dice_between(d, 0, extremum ? 1 : (int64_t)COUNT_OF(ops) - 1)];
    if (length_of(state, state->stack_axis) && !dice_one_in(d, 3))
        return phrase_of("project %s", op);
    return phrase_of("project %s axis=%c", op,
                     state->info.axes[dice_between(d, 0, state->info.ndim - 1)]);
}

static phrase draw_slice(int64_t length, dice *d)
{
    static const int64_t steps[] = {1, 1, 1, 2, 3, -1, -2};
    const int64_t low = dice_between(d, 0, length / 3);
    const int64_t high = length - 1 - dice_between(d, 0, (length - 1) / 3);
    const int64_t step = DICE_PICK(d, steps);
    if (dice_one_in(d, 10))
        return phrase_of("%" PRId64, low);
    if (step > 0)
        return phrase_of("%" PRId64 ":%" PRId64 ":%" PRId64, low, high + 1, step);
    return phrase_of("%" PRId64 ":%" PRId64 ":%" PRId64, high, low - length - 1, step);
}

static phrase draw_crop(draft *state)
{
    if (state->info.ndim == 0)
        return draw_per_voxel(state);
    phrase step = phrase_of("crop");
    const int64_t certain = dice_between(&state->dice, 0, state->info.ndim - 1);
    for (int a = 0; a < state->info.ndim; a++)
        if (a == certain || dice_one_in(&state->dice, 3))
            phrase_add(&step, " %c=%s", state->info.axes[a],
                       draw_slice(state->info.shape[a], &state->dice).text);
    return step;
}

/* Drops a space axis, which changes what the axes that are left mean to the steps after it. */
static phrase draw_drop(draft *state)
{
    const char letter = "zzyx"[dice_between(&state->dice, 0, 3)];
    if (!length_of(state, letter))
        return draw_per_voxel(state);
    return dice_one_in(&state->dice, 2)
               ? phrase_of("project max axis=%c", letter)
               : phrase_of("crop %c=%" PRId64, letter, length_of(state, letter) / 2);
}

static phrase draw_bin(draft *state)
{
    const char letters[] = {state->stack_axis, 'y', 'x'};
    /* Two numbers would be for z too in a side view. */
    const bool is_side_view =
        length_of(state, 'z') && !(length_of(state, 'y') && length_of(state, 'x'));
    const bool deep =
        is_side_view || (length_of(state, state->stack_axis) && dice_one_in(&state->dice, 2));
    phrase step = phrase_of("bin ");
    for (int i = deep ? 0 : 1; i < 3; i++) {
        const int64_t factor = dice_between(&state->dice, 1, 3);
        phrase_add(&step, "%" PRId64 "%s", factor <= length_of(state, letters[i]) ? factor : 1,
                   i < 2 ? "," : "");
    }
    phrase_add(&step, " op=%s", dice_one_in(&state->dice, 2) ? "sum" : "mean");
    return step;
}

static phrase draw_median(draft *state)
{
    static const char *const sizes[] = {"3", "3", "2", "5", "1,4", "7", "3,3,3", "3,1,1", "2,3,2"};
    static const char *const kinds[] = {"bright", "dark", "both"};
    dice *d = &state->dice;
    const int64_t last = length_of(state, state->stack_axis) ? (int64_t)COUNT_OF(sizes) - 1 : 5;
    const char *size = sizes[dice_between(d, 0, last)];
    phrase step = dice_one_in(d, 2)
                      ? phrase_of("median %s", size)
                      : phrase_of("outliers 20 size=%s kind=%s", size, DICE_PICK(d, kinds));
    phrase_add(&step, " border=%s", DICE_PICK(d, borders));
    return step;
}

static phrase draw_bilateral(draft *state)
{
    dice *d = &state->dice;
    const int radius = (int)dice_between(d, 1, 3), iterations = (int)dice_between(d, 1, 3);
    const bool can_flip =
        length_of(state, 'y') >= 2 * radius && length_of(state, 'x') >= 2 * radius;
    const char *border = dice_one_in(d, 3) && can_flip ? "flip" : DICE_PICK(d, borders);
    state->pipeline->varies_by_backend = true;
    return phrase_of("bilateral 1.5 delta=60 radius=%d iterations=%d presmooth=%s border=%s",
                     radius, iterations, dice_one_in(d, 3) ? "true" : "false", border);
}

static phrase draw_correction(draft *state)
{
    static const char *const plain[] = {"neglog", "neglog 50", "fill-nan 7", "fill-nan median",
                                        "rescale uint16 min=-100 max=1200"};
    static const char *const reductions[] = {"mean", "none", "median"};
    dice *d = &state->dice;
    if (dice_one_in(d, 2))
        return phrase_of("%s", DICE_PICK(d, plain));
    const bool whole = dice_one_in(d, 2);
    vxm_image_info info = operand_info(state->info, whole ? OPERAND_WHOLE : OPERAND_FRAME, d);
    info.type = (vxm_type)dice_between(d, 0, TYPE_COUNT - 1);
    const int index = state->pipeline->step_count;
    state->pipeline->operands[index] = image_random(info, FILL_NOISE, d);
    /* A median takes its frames along one axis. */
    const bool two_stacks = length_of(state, 't') && length_of(state, 'z');
    /* Prepared, as it is when the step runs alone. */
    return phrase_of("flatfield image%d dark=3 reduce=%s prepared=true", index,
                     reductions[whole ? dice_between(d, 0, two_stacks ? 1 : 2) : 0]);
}

/* The steps that need a figure of their whole input. */
static phrase draw_global(draft *state)
{
    static const char *const rescalings[] = {"uint8", "float32 per=none", "int16 per=tz",
                                             "uint16 percentiles=1,99"};
    static const char *const switches[] = {
        "result=time", "result=step", "threshold=mean result=time", "direction=fall result=time"};
    dice *d = &state->dice;
    const int64_t depth = length_of(state, state->stack_axis);
    if (depth >= 4 && dice_one_in(d, 2))
        return phrase_of("switch-time 2 axis=%c %s", state->stack_axis, DICE_PICK(d, switches));
    if (dice_one_in(d, 2))
        return phrase_of("rescale %s", DICE_PICK(d, rescalings));
    const bool to_mean = dice_one_in(d, 2);
    return phrase_of("normalize %s to=%s",
                     dice_one_in(d, 2) ? "y=:9 x=-20:" : "x=0:", to_mean ? "mean" : "100");
}

static phrase draw_step(draft *state, char kind)
{
    static const char any_kind[] = {'g', 'g', 'g', 'v', 'v', 'v', 'p', 'p', 'c',
                                    'c', 'b', 'r', 'r', 'e', 'f', 'f', 'w'};
    state->stack_axis = length_of(state, 'z') ? 'z' : 't';
    if (kind == '?')
        kind = DICE_PICK(&state->dice, any_kind);
    if (strchr("fw", kind) && !(length_of(state, 'y') && length_of(state, 'x')))
        kind = 'v';
    switch (kind) {
    case 'r':
        return draw_median(state);
    case 'e':
        return draw_bilateral(state);
    case 'f':
        return draw_correction(state);
    case 'w':
        return draw_global(state);
    case 'g':
        return draw_blur(state);
    case 'v':
        return draw_per_voxel(state);
    case 'd':
        return draw_drop(state);
    case 'p':
        return draw_projection(state, false);
    case 'm':
        return draw_projection(state, true);
    case 'c':
        return draw_crop(state);
    default:
        return draw_bin(state);
    }
}

static void append_step(draft *state, phrase step)
{
    random_pipeline *p = state->pipeline;
    /* An operand changes the result's form no more than a number does. */
    const char *formal = p->operands[p->step_count].data ? "add 1" : step.text;
    vxm_error error;
    if (result_info_of(formal, state->info, &state->info, &error) != VXM_OK)
        give_up("'%s' after '%s' on %s: %s", step.text, p->text.text,
                info_phrase(&p->input.info).text, error.message);
    phrase_add(&p->text, "%s%s", p->step_count ? " ! " : "", step.text);
    p->steps[p->step_count++] = step;
}

random_pipeline random_pipeline_create(int seed)
{
    /* A letter a step, as in draw_step. The fixed ones are what the planner fuses or finds hard. */
    static const char *const plots[] = {
        "?",    "??",  "???",  "???", "????", "?????", "??????", "gm",   "gvm",
        "gvvm", "vgv", "gmv",  "gcg", "gbg",  "cgcg",  "pp",     "gpgp", "pg?",
        "vvv",  "gp",  "rfrf", "ew",  "rcr",  "ww",    "wgm",    "fff",  "rwr",
        "cece", "gwp", "w",    "d?",  "gd??", "de",    "dgdr",   "vdw",  "drp"};
    static const fill fills[] = {FILL_NOISE, FILL_NOISE,          FILL_NOISE,
                                 FILL_WIDE,  FILL_FEW_NON_FINITE, FILL_EDGES};
    random_pipeline p = {0};
    draft state = {.dice = {(uint64_t)seed}, .pipeline = &p};
    state.info = draw_input_info(&state.dice);
    const fill kind = DICE_PICK(&state.dice, fills);
    p.input = image_random(state.info, kind, &state.dice);
    for (const char *plot = plots[(size_t)seed % COUNT_OF(plots)]; *plot; plot++)
        append_step(&state, draw_step(&state, *plot));

    p.label = phrase_of("[seed %d: %s | %s | %s]", seed, p.text.text,
                        info_phrase(&p.input.info).text, fill_names[kind]);
    for (int s = 0; s < p.step_count; s++)
        if (p.operands[s].data)
            phrase_add(&p.label, " with %s", info_phrase(&p.operands[s].info).text);
    return p;
}

job random_pipeline_job(const random_pipeline *p)
{
    job work = {.label = p->label.text, .pipeline = p->text.text, .input = &p->input};
    for (int s = 0; s < p->step_count; s++)
        work.operands[s] = p->operands[s].data ? &p->operands[s] : NULL;
    return work;
}

void random_pipeline_free(random_pipeline *p)
{
    image_free(&p->input);
    for (int s = 0; s < p->step_count; s++)
        image_free(&p->operands[s]);
}
