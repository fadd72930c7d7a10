#include "support/draft.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "support/step_test.h"

int64_t length_of(const draft *state, char letter)
{
    const int axis = find_axis(&state->info, letter);
    return axis < 0 ? 0 : state->info.shape[axis];
}

char stack_axis_of(const draft *state)
{
    return length_of(state, 'z') ? 'z' : 't';
}

int64_t depth_of(const draft *state)
{
    return length_of(state, stack_axis_of(state));
}

bool has_frames(const draft *state)
{
    return length_of(state, 'y') && length_of(state, 'x');
}

const char *draw_border(draft *state)
{
    static const char *const borders[] = {"reflect", "mirror", "nearest",
                                          "wrap",    "wrap",   "constant"};
    return DICE_PICK(&state->dice, borders);
}

phrase draw_nothing(draft *state, const char *name)
{
    return (phrase){""};
}

phrase draw_projection(draft *state, const char *op)
{
    dice *d = &state->dice;
    if (state->info.ndim == 0)
        return (phrase){""};
    if (depth_of(state) && !dice_one_in(d, 3))
        return phrase_of("project %s", op);
    return phrase_of("project %s axis=%c", op,
                     state->info.axes[dice_between(d, 0, state->info.ndim - 1)]);
}

phrase give_operand(draft *state, image operand)
{
    state->operand = operand;
    return phrase_of("image%d", state->position);
}

phrase draw_operand(draft *state, vxm_image_info info)
{
    info.type = (vxm_type)dice_between(&state->dice, 0, TYPE_COUNT - 1);
    return give_operand(state, image_random(info, FILL_NOISE, &state->dice));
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

image draw_input(draft *state, fill *kind)
{
    static const fill fills[] = {FILL_NOISE, FILL_NOISE,          FILL_NOISE,
                                 FILL_WIDE,  FILL_FEW_NON_FINITE, FILL_EDGES};
    state->info = draw_input_info(&state->dice);
    *kind = DICE_PICK(&state->dice, fills);
    return image_random(state->info, *kind, &state->dice);
}

/* Drops a space axis, which changes what the axes that are left mean to the steps after it. */
static phrase draw_drop(draft *state)
{
    const char letter = "zzyx"[dice_between(&state->dice, 0, 3)];
    if (!length_of(state, letter))
        return (phrase){""};
    return dice_one_in(&state->dice, 2)
               ? phrase_of("project max axis=%c", letter)
               : phrase_of("crop %c=%" PRId64, letter, length_of(state, letter) / 2);
}

static const char *kind_of(const step_test *test)
{
    return test->kind ? test->kind : test->name;
}

bool is_measurement(const char *step)
{
    const step_test *test = find_step_test(step);
    return test && strcmp(kind_of(test), "measurement") == 0;
}

static int64_t steps_of_kind(const char *kind)
{
    int64_t count = 0;
    for (size_t t = 0; t < step_test_count; t++)
        count += strcmp(kind_of(step_tests[t].test), kind) == 0;
    return count;
}

static const step_test *draw_test(dice *d, const char *wish)
{
    if (find_step_test(wish))
        return find_step_test(wish);
    const bool any = strcmp(wish, "?") == 0;
    if (!any && steps_of_kind(wish) == 0)
        give_up("no step has the name or kind '%s'", wish);
    for (;;) {
        const step_test *test = step_tests[dice_between(d, 0, (int64_t)step_test_count - 1)].test;
        /* Keeping one draw in as many as the kind has steps makes all kinds equally likely. */
        if (any ? !is_measurement(test->name) && dice_one_in(d, steps_of_kind(kind_of(test)))
                : strcmp(kind_of(test), wish) == 0)
            return test;
    }
}

static vxm_status describe_result(const draft *state, const char *step,
                                  const vxm_image_info *operand_shape, vxm_image_info *result,
                                  vxm_error *error)
{
    vxm_source *input = unreadable_source(state->info);
    vxm_source *operand = operand_shape ? unreadable_source(*operand_shape) : NULL;
    vxm_pipeline *pipeline = NULL;
    vxm_status status = vxm_pipeline_parse(step, &pipeline, error);
    if (status == VXM_OK && operand)
        status =
            vxm_pipeline_bind(pipeline, phrase_of("image%d", state->position).text, operand, error);
    if (status == VXM_OK)
        status = vxm_result_info(input, pipeline, result, error);
    vxm_pipeline_free(pipeline);
    vxm_source_free(operand);
    vxm_source_free(input);
    return status;
}

bool step_suits(const draft *state, const char *step, const vxm_image_info *operand)
{
    vxm_image_info result = VXM_INIT(vxm_image_info);
    vxm_error error;
    return describe_result(state, step, operand, &result, &error) == VXM_OK;
}

static void advance(draft *state, const char *step)
{
    vxm_image_info result = VXM_INIT(vxm_image_info);
    vxm_error error;
    if (describe_result(state, step, state->operand.data ? &state->operand.info : NULL, &result,
                        &error) != VXM_OK)
        give_up("'%s' was drawn for %s: %s", step, info_phrase(&state->info).text, error.message);
    const char axis = stack_axis_of(state);
    const int64_t depth = depth_of(state);
    state->info = result;
    /* These two can do so and leave their number as it is. */
    state->has_moved_frames |= strstr(step, "crop") == step ||
                               strstr(step, "reconstruct") == step ||
                               axis != stack_axis_of(state) || depth != depth_of(state);
}

phrase draw_step(draft *state, const char *wish)
{
    const step_test *test = NULL;
    phrase step;
    state->operand = (image){0};
    if (strcmp(wish, "drop") == 0) {
        step = draw_drop(state);
    } else if (strcmp(wish, "extremum") == 0) {
        step = draw_projection(state, dice_one_in(&state->dice, 2) ? "max" : "min");
    } else {
        test = draw_test(&state->dice, wish);
        step = test->draw(state, test->name);
    }
    if (!step.text[0])
        return draw_step(state, "voxel");
    state->varies_by_backend |= test && test->varies_by_backend;
    if (!test || !is_measurement(test->name))
        advance(state, step.text);
    return step;
}
