#include "support/cases.h"

#include <math.h>
#include <string.h>

#include "support/step_test.h"

const char *const frame_shapes[] = {
    "z3 y13 x17",     "x1",      "x7",       "y11",       "y1 x1",
    "y2 x3",          "y5 x1",   "t2 z3",    "y7 x11 c3", "x5 y7 z3 t2",
    "t2 z2 c2 y5 x7", "y517 x9", "y3 x4099", "y64 x256",  "z2 y131 x133",
    "y37 x67",        NULL};
const char *const volume_shapes[] = {"z5 y7 x11",   "z1 y1 x1",    "z2 y3 x1",
                                     "z13 y1 x2",   "z7 x5",       "z3 c2 y5 x7",
                                     "t7 y3 x5",    "t5 c2 y3 x7", "t2 z3 c2 y5 x7",
                                     "z5 y7 x3 c3", "x5 y7 z3 t2", "p2 t2 c2 z3 y2 x3",
                                     "z131 y3 x5",  "z4 y16 x128", "z3 y33 x131",
                                     "z19 y35 x67", NULL};
const char *const few_frames[] = {"z2 y5 x3", "y3 x131", "y131 x5 c2", "y71 x137", NULL};
const char *const few_volumes[] = {"z3 y2 x5", "t2 z67 y3 x2", "z41 y9 x67", NULL};
const char *const few_shapes[] = {"z3 y13 x17", "x1", "y37 x259", NULL};
const char *const hyperstacks[] = {"p2 t3 c2 z2 y3 x5", "x3 y2 z3 c4 t5 p2", NULL};
/* Across the GPU's tiles of 128 x 64 and the CPU's strips of 2048. */
const char *const tiled_frames[] = {"z2 y5 x3", "y1 x1",    "y7 x11 c3", "y130 x5",
                                    "y3 x2051", "y67 x131", NULL};
const char *const aligned_stacks[] = {"z37 y3 x8", "y1 x4", "t2 z3 c2 y2 x12", "z6 y5 x1028", NULL};
const char *const small_frames[] = {"z2 y5 x3", "y1 x1", "y19 x37", NULL};
const char *const wide_frames[] = {"y9 x7", "y32 x133", NULL};
const char *const plain_frames[] = {"z3 y13 x17",     "y1 x1",       "y7 x5 c3",    "x5 y7 z3 t2",
                                    "t2 z3 c2 y5 x7", "t4 c2 y5 x7", "z2 y3 x4099", "z2 y32 x64",
                                    "z3 y35 x131",    NULL};

static void check_on_backend(const char *case_label, job work, const reference *wanted,
                             const backend *target)
{
    const phrase label =
        phrase_of("%s on %s, %s", case_label, target->name, job_layout_phrase(&work).text);
    work.label = label.text;
    outcome got = job_run(&work, target->context);
    phrase difference;
    if (!wanted) {
        expect_error(label.text, got.status, &got.error, VXM_ERROR_ARGUMENT, "");
    } else if (expect_ok(label.text, got.status, &got.error)) {
        if (!reference_accepts(wanted, &got.result, &difference))
            note_failure("%s: %s", label.text, difference.text);
        for (int a = 0; a < wanted->info.ndim; a++)
            if (got.result.info.spacing[a] != wanted->info.spacing[a])
                note_failure("%s: the spacing of %c is %g, not %g", label.text,
                             wanted->info.axes[a], got.result.info.spacing[a],
                             wanted->info.spacing[a]);
    }
    image_free(&got.result);
}

static image random_operand(const step_case *c, vxm_image_info input, dice *d)
{
    const operand_form form = (operand_form)dice_between(d, OPERAND_FRAME, OPERAND_PARTIAL);
    vxm_image_info info = operand_info(input, form, d);
    if (!dice_one_in(d, 3))
        info.type = (vxm_type)dice_between(d, 0, TYPE_COUNT - 1);
    /* What float32 arithmetic makes of an operand outside its range is not defined. */
    const bool narrowed = info.type == VXM_FLOAT64 && c->type != VXM_FLOAT64;
    return image_random(info, narrowed ? FILL_FEW_NON_FINITE : c->fill, d);
}

/* The label seeds everything else, so that a case is the same when run alone. */
void check_case(const step_case *c)
{
    phrase label = phrase_of("[%s | %s %s | %s]", c->step, traits[c->type].name, c->shape,
                             fill_names[c->fill]);
    if (!case_is_wanted(label.text))
        return;
    dice d = dice_from_text(label.text);
    vxm_image_info info = info_of(c->type, c->shape);
    for (int a = 0; a < info.ndim; a++)
        info.spacing[a] = 0.25 * (a + 1);
    image input = image_random(info, c->fill, &d), operands[2] = {0};
    for (size_t i = 0; i < COUNT_OF(operands); i++) {
        if (!strstr(c->step, phrase_of("image%zu", i).text))
            continue;
        const step_test *test = find_step_test(c->step);
        operands[i] = (test->operand ? test->operand : random_operand)(c, info, &d);
        phrase_add(&label, " with %s", info_phrase(&operands[i].info).text);
    }
    reference wanted;
    const bool suits = reference_compute(c->step, &input, operands, &wanted);

    job on_host = {.pipeline = c->step, .input = &input, .operands = {&operands[0], &operands[1]}};
    job_shuffle_layouts(&on_host, -1, &d);
    const bool also_resident = dice_one_in(&d, 3) || quick_run();
    for (size_t b = 0; b < backend_count; b++) {
        check_on_backend(label.text, on_host, suits ? &wanted : NULL, &backends[b]);
        if (backends[b].cuda_ordinal >= 0 && also_resident) {
            job resident = on_host;
            job_shuffle_layouts(&resident, backends[b].cuda_ordinal, &d);
            check_on_backend(label.text, resident, suits ? &wanted : NULL, &backends[b]);
        }
    }
    if (suits)
        reference_free(&wanted);
    image_free(&operands[0]);
    image_free(&operands[1]);
    image_free(&input);
}

/* The choices of the step's parameter `name`, or NULL, which counts as one choice. */
static const char *const *choices_of(size_t step, const char *name, int *count)
{
    *count = 1;
    vxm_parameter_info parameter = VXM_INIT(vxm_parameter_info);
    for (size_t p = 0; vxm_parameter_describe(step, p, &parameter, NULL) == VXM_OK; p++) {
        if (strcmp(parameter.name, name) != 0 || !parameter.choices)
            continue;
        while (parameter.choices[*count])
            ++*count;
        return parameter.choices;
    }
    return NULL;
}

/* Floats have the odd values. A window full of them would hide all else, except from a median. */
static bool is_extra_fill(fill kind, unsigned depth, bool has_window, bool small)
{
    if (depth & ODD_FLOATS && small)
        return kind >= FILL_TIES;
    return has_window || depth & TAME_FLOATS ? kind == FILL_FEW_NON_FINITE : kind >= FILL_TIES;
}

static void check_shape(size_t step, const char *text, const char *shape, unsigned depth)
{
    enum { SMALL_SHAPE = 1000 };
    int border_count;
    const char *const *borders = choices_of(step, "border", &border_count);
    const vxm_image_info info = info_of(VXM_UINT8, shape);
    const bool small = voxel_count(&info) <= SMALL_SHAPE;
    dice d = dice_from_text(phrase_of("%s %s", text, shape).text);
    const int first_border = (int)dice_between(&d, 0, border_count - 1);
    const int quick_type = (int)dice_between(&d, 0, VXM_FLOAT32);
    const int rounds = depth & EACH_PAIR && small && !quick_run() ? border_count : 1;

    for (int round = 0; round < rounds; round++) {
        for (int type = 0; type < TYPE_COUNT; type++) {
            phrase full = phrase_of("%s", text);
            if (borders)
                phrase_add(&full, " border=%s",
                           borders[(first_border + round + type) % border_count]);
            const bool is_float = traits[type].is_float;
            const fill last_of_floats = depth & TAME_FLOATS ? FILL_NOISE : FILL_WIDE;
            const fill drawn =
                (fill)dice_between(&d, FILL_NOISE, is_float ? last_of_floats : FILL_EDGES);
            const bool tuned = type == VXM_UINT8 || type == VXM_UINT16 || type == VXM_FLOAT32;
            const bool always = type == VXM_FLOAT64 || (tuned && depth & EACH_KERNEL);
            if (quick_run() && type != quick_type && !(always && small))
                continue;
            for (int kind = 0; kind < FILL_COUNT; kind++) {
                const bool odd = is_extra_fill((fill)kind, depth, borders, small);
                if (kind == (int)drawn || (is_float && odd && !quick_run()))
                    check_case(&(step_case){full.text, shape, (vxm_type)type, (fill)kind});
            }
        }
    }
}

void check_row(const char *step_name, const row *r)
{
    size_t step;
    vxm_error error;
    assert_ok(vxm_step_find(step_name, &step, &error), &error);
    phrase list = phrase_of("%s", r->arguments);
    char *rest = list.text;
    for (const char *each; (each = strsep(&rest, ";"));)
        for (size_t s = 0; r->shapes[s]; s++)
            if (!quick_run() || s == 0 || !r->shapes[s + 1])
                check_shape(step, phrase_of("%s %s", step_name, each).text, r->shapes[s],
                            r->coverage);
}

void check_known_result(const known_result *known)
{
    image input = image_create(info_of(VXM_FLOAT32, known->shape));
    for (int i = 0; i < voxel_count(&input.info); i++)
        image_set(&input, i, known->input[i]);
    const job work = {.pipeline = known->step, .input = &input};
    for (size_t b = 0; b < backend_count; b++) {
        outcome got = job_run(&work, backends[b].context);
        const bool ran = expect_ok(work.pipeline, got.status, &got.error);
        for (int i = 0; ran && i < voxel_count(&got.result.info); i++)
            if (isnan(known->output[i])
                    ? !isnan(image_get(&got.result, i))
                    : !(fabs(image_get(&got.result, i) - known->output[i]) <= known->tolerance))
                note_failure("%s on %s: voxel %d is %.9g, not %.9g", work.pipeline,
                             backends[b].name, i, image_get(&got.result, i), known->output[i]);
        image_free(&got.result);
    }
    image_free(&input);
}
