/* Every step against its reference: type x border x shape x data x layout x back end. */
#include <float.h>
#include <math.h>
#include <string.h>

#include "support/backends.h"
#include "support/harness.h"
#include "support/job.h"
#include "support/reference.h"

/* ---- The table ---- */

/* A quick run takes only the first and the last shape of each list. */
static const char *const frames[] = {
    "z3 y13 x17",     "x1",      "x7",       "y11",       "y1 x1",
    "y2 x3",          "y5 x1",   "t2 z3",    "y7 x11 c3", "x5 y7 z3 t2",
    "t2 z2 c2 y5 x7", "y517 x9", "y3 x4099", "y64 x256",  "z2 y131 x133",
    "y37 x67",        NULL};
static const char *const volumes[] = {"z5 y7 x11",   "z1 y1 x1",    "z2 y3 x1",
                                      "z13 y1 x2",   "z7 x5",       "z3 c2 y5 x7",
                                      "t7 y3 x5",    "t5 c2 y3 x7", "t2 z3 c2 y5 x7",
                                      "z5 y7 x3 c3", "x5 y7 z3 t2", "p2 t2 c2 z3 y2 x3",
                                      "z131 y3 x5",  "z4 y16 x128", "z3 y33 x131",
                                      "z19 y35 x67", NULL};
static const char *const few_frames[] = {"z2 y5 x3", "y3 x131", "y131 x5 c2", "y71 x137", NULL};
static const char *const few_volumes[] = {"z3 y2 x5", "t2 z67 y3 x2", "z41 y9 x67", NULL};
static const char *const long_rows[] = {"y2 x7", "y1 x4201", "y3 x601", NULL};
static const char *const long_columns[] = {"y7 x2", "y1201 x3", NULL};
static const char *const long_stacks[] = {"z7 y1 x2", "z1201 y1 x3", NULL};
static const char *const stacks_to_project[] = {
    "z5 y7 x11",   "z1 y1 x1",       "z1",          "z8",          "z2 y3 x1",
    "t6 y3 x5",    "t2 z4 c2 y5 x7", "z6 y7 x3 c3", "x5 y7 z4 t2", "z4100 y1 x3",
    "z3 y2 x4099", "z33 y16 x64",    "z70 y9 x67",  NULL};
static const char *const rows_to_project[] = {"z3 y6 x11", "y1 x1",    "x5 y4 c3",
                                              "y5 x4100",  "y517 x66", NULL};
static const char *const hyperstacks[] = {"p2 t3 c2 z2 y3 x5", "x3 y2 z3 c4 t5 p2", NULL};
static const char *const operand_shapes[] = {
    "z3 y5 x7",    "x1",         "x67",         "y1 x1",
    "y13 x17",     "y7 x5 c3",   "x5 y7 z3 t2", "t2 z3 c2 y5 x7",
    "z2 y3 x4099", "z2 y32 x64", "z3 y35 x131", NULL};
static const char *const few_shapes[] = {"z3 y13 x17", "x1", "y37 x259", NULL};
static const char *const croppable[] = {"z7 y11 x13",  "z1 y1 x1",    "z2 y3 x2",
                                        "t5 y6 x7",    "x9 y7 z5 t2", "z3 y7 x5 c3",
                                        "z2 y3 x4099", "z5 y37 x131", NULL};
/* Across the GPU's tiles of 128 x 64 and the CPU's strips of 2048. */
static const char *const tiled_frames[] = {"z2 y5 x3", "y1 x1",    "y7 x11 c3", "y130 x5",
                                           "y3 x2051", "y67 x131", NULL};
static const char *const tiled_volumes[] = {"z3 y2 x5",    "z1 y1 x1",    "t2 z3 c2 y5 x7",
                                            "t7 y3 x5",    "z2 y2 x2051", "z37 y3 x2",
                                            "z3 y66 x130", NULL};
static const char *const aligned_frames[] = {"z2 y11 x16", "y1 x8", "t2 z3 y8 x24", "y37 x2056",
                                             NULL};
static const char *const aligned_stacks[] = {"z37 y3 x8", "y1 x4", "t2 z3 c2 y2 x12", "z6 y5 x1028",
                                             NULL};
static const char *const small_frames[] = {"z2 y5 x3", "y1 x1", "y19 x37", NULL};
static const char *const tiny_frames[] = {"z2 y3 x5", NULL};
static const char *const small_volumes[] = {"z3 y2 x5", "z7 y9 x11", NULL};
static const char *const wide_frames[] = {"y9 x7", "y32 x133", NULL};
static const char *const plain_frames[] = {
    "z3 y13 x17",  "y1 x1",       "y7 x5 c3",   "x5 y7 z3 t2", "t2 z3 c2 y5 x7",
    "t4 c2 y5 x7", "z2 y3 x4099", "z2 y32 x64", "z3 y35 x131", NULL};
static const char *const movies[] = {"t23 y5 x7",    "z4 y1 x1",    "t20 y3 x2", "t9 z3 c2 y5 x7",
                                     "z21 c2 y3 x5", "x5 y7 z4 t6", "z3 y2 x3",  "z4100 y1 x3",
                                     "t6 y2 x2051",  "z41 y9 x67",  NULL};

typedef enum coverage {
    EACH_ONCE = 0,   /* each type and each border */
    EACH_PAIR = 1,   /* each type with each border, on small shapes */
    EACH_KERNEL = 2, /* a quick run too takes each type that has a kernel of its own */
    ODD_FLOATS = 4,  /* ties, zeros and NaN in plenty, on small shapes */
    TAME_FLOATS = 8  /* none so far apart that the order of a long sum would show */
} coverage;

typedef struct row {
    const char *steps;     /* separated by spaces */
    const char *arguments; /* separated by semicolons; each goes with each of the steps */
    const char *const *shapes;
    unsigned coverage;
} row;

#define BLURS "gaussian subtract-background"
#define ARITHMETIC "add subtract multiply divide"
#define PROJECTIONS(axis) \
    "max" axis ";min" axis ";sum" axis ";mean" axis ";std" axis ";median" axis ";argmax" axis

static const row table[] = {
    {BLURS, "1.5", frames, EACH_PAIR},
    {BLURS, "1,0.5,2", volumes, EACH_PAIR},
    {BLURS, "0.25;5", frames, EACH_ONCE},
    {BLURS, "0;0.1;0,2;2,0;8;8.25;1,20;20,1", few_frames, EACH_ONCE},
    {BLURS, "1.3,2.6 truncate=3;2 truncate=0.7;0.9 truncate=6", few_frames, EACH_ONCE},
    {BLURS, "1,5,5;2,2,2", volumes, EACH_ONCE},
    {BLURS, "0.25,1,1;0.5,1,0;0.75,1,1;1,0,1;1.25,1,1;1.5,1,1;1.75,1,1;2,1,1", aligned_stacks,
     EACH_KERNEL},
    {BLURS, "0,0,0;0,1,1;0.25,0,0;3,0,1;1,2,0;8,1,1;8.25,0,0;12,9,9", few_volumes, EACH_ONCE},
    {BLURS, "0,130", long_rows, EACH_ONCE},
    {BLURS, "0,16;0,16.25;30", wide_frames, EACH_ONCE},
    {BLURS, "130,0.5", long_columns, EACH_ONCE},
    {BLURS, "130,0,0", long_stacks, EACH_ONCE},
    {"project", PROJECTIONS(""), stacks_to_project, EACH_ONCE},
    {"project", PROJECTIONS(" axis=y") ";" PROJECTIONS(" axis=x"), rows_to_project, EACH_ONCE},
    {"project", PROJECTIONS(" axis=t") ";max axis=c;mean axis=c;median axis=p", hyperstacks,
     EACH_ONCE},
    {ARITHMETIC, "3;-0.1;0;1e20", few_shapes, EACH_ONCE},
    {ARITHMETIC, "image0", operand_shapes, EACH_ONCE},
    {"convert", "uint8;int8;uint16;int16;uint32;int32;float32;float64", few_shapes, EACH_ONCE},
    {"clip",
     "0;max=0;50 max=1000;-1.5 max=100.5;0.1 max=1e10;300;max=-200;min=-1e30 max=1e30;"
     "16777217 max=2147483647;7 max=7",
     few_shapes, EACH_ONCE},
    {"crop",
     "x=1:;y=1:-1 x=2:-2;z=::2 y=1::3 x=::5;x=::-1;z=::-1 y=-2:0:-2 x=5::-3;z=0;y=-1;"
     "z=1 y=2 x=-2;x=-100:100 y=:1000:2;y=100:-100:-1;x=3:3;x=20",
     croppable, EACH_ONCE},
    {"crop", "t=1: c=0;c=::-1 t=-1 z=1:;t=::2 z=0 y=1 x=1:", hyperstacks, EACH_ONCE},
    {"bin", "1;2;3,2 op=sum;1,5 op=mean", frames, EACH_ONCE},
    {"bin", "2,2,2;3,1,1 op=sum;2,3,4", volumes, EACH_ONCE},
    {"bin", "35,67;1,130 op=sum;70,1", few_frames, EACH_ONCE},
    {"median", "3;2", frames, EACH_PAIR | EACH_KERNEL | ODD_FLOATS},
    {"median", "3", aligned_frames, EACH_PAIR | EACH_KERNEL},
    {"median", "1;4;5;7;9;11;15;1,5", tiled_frames, EACH_PAIR | EACH_KERNEL | ODD_FLOATS},
    {"median", "3,3,3", volumes, EACH_PAIR | EACH_KERNEL | ODD_FLOATS},
    {"median", "3,1,1;2,3,4;5,5,5", tiled_volumes, EACH_KERNEL | ODD_FLOATS},
    {"median", "5,1;3,5;1,3,3;6;11;13;24;31;32,41;51;63,64;2,130;255,1;256,1", small_frames,
     EACH_KERNEL | ODD_FLOATS},
    {"median", "1,1,1;5,5,5;7,7,7;9,9,9;20,1,1;3,5,5;2,3,23;3,30,5;2048,1,1", small_volumes,
     ODD_FLOATS},
    {"outliers", "30;0 kind=both", tiled_frames, EACH_PAIR | EACH_KERNEL | ODD_FLOATS},
    {"outliers", "1 size=5 kind=dark;30.5 size=2 kind=both;20 size=3,3,3 kind=both", tiled_volumes,
     EACH_KERNEL | ODD_FLOATS},
    {"outliers",
     "0 size=1;20 size=4 kind=bright;20 size=7 kind=both;20 size=9 kind=dark;20 size=15 kind=both;"
     "20 size=1,5;20 size=41;127.99999999 kind=both;3e9 kind=both",
     small_frames, EACH_KERNEL | ODD_FLOATS},
    {"outliers", "20 size=3,1,1 kind=both;20 size=5,5,5", small_volumes, ODD_FLOATS},
    {"fill-nan", ";-0.1;median", frames, EACH_ONCE},
    {"bilateral", "1 delta=50 radius=1", frames, EACH_PAIR},
    {"bilateral", "2 delta=50", tiled_frames, EACH_PAIR | EACH_KERNEL},
    {"bilateral", "6 delta=100;5 delta=100 radius=16", wide_frames, EACH_KERNEL},
    {"bilateral", "20 delta=100 radius=41;50 delta=100 radius=129", tiny_frames, EACH_KERNEL},
    {"bilateral",
     "1.5 delta=15 radius=2 presmooth=true;0.3 delta=1e-30;1 delta=1e30 presmooth=false;"
     "2 delta=1e9 radius=3;1 delta=80 iterations=2;2 delta=60 iterations=3 presmooth=true",
     small_frames, EACH_PAIR},
    {"flatfield",
     "image0;image0 dark=image1;image0 dark=100 min=-0.5;2000.5 dark=image1 max=0.7;7 dark=7;"
     "image0 dark=image1 reduce=none min=1e-9 max=200 prepared=true",
     plain_frames, EACH_KERNEL},
    {"flatfield", "image0 dark=image1 reduce=mean;image0 dark=image1 reduce=median", plain_frames,
     TAME_FLOATS},
    {"flatfield", "image0 dark=image1;image0 dark=3 min=0 max=2", aligned_stacks,
     EACH_PAIR | EACH_KERNEL | TAME_FLOATS},
    {"flatfield", "image0 interpolate=true;image0 interpolate=false prepared=false", small_frames,
     EACH_ONCE},
    {"normalize", ";to=1;y=1:4 x=2:-1 to=mean;x=:3 to=-2.5;y=5:5", plain_frames, TAME_FLOATS},
    {"neglog", ";0;1e-40;900", few_shapes, EACH_KERNEL},
    {"rescale", "uint8;int8;uint16;int16;uint32;int32;float32;float64", few_shapes, EACH_ONCE},
    {"rescale",
     "uint8 min=0 max=510;int16 min=-1.5 max=1100;uint16 min=-1e10;float32 max=1e10;"
     "uint8 percentiles=0.1,99.9;uint16 percentiles=25,70",
     few_shapes, EACH_KERNEL},
    {"rescale", "uint8;uint8 per=none;int16 per=tz;uint16 percentiles=10,90 per=pc", hyperstacks,
     EACH_ONCE},
    {"switch-time",
     "result=time;result=step;1 direction=rise result=time;2 direction=fall result=step;"
     "3 direction=fall threshold=20.25 result=time;2 direction=auto threshold=mean result=time;"
     "1 axis=z threshold=mean result=time;2 axis=z result=step",
     movies, TAME_FLOATS},
};

/* ---- One case ---- */

typedef struct step_case {
    const char *step;
    const char *shape;
    vxm_type type;
    fill fill;
} step_case;

/* test_measurements.c, test_matching.c and python/package/test_water_t2.py have their cases. */
#define TESTED_ELSEWHERE "histogram stats keyed-argmax match water-t2"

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

/* A flat or dark: as the data for reduce=none, a stack for another reduce=, else one frame. */
static image random_field(const step_case *c, vxm_image_info input, dice *d)
{
    const bool whole = strstr(c->step, "reduce=none"), keeps_channels = dice_one_in(d, 2);
    phrase shape = {""};
    if (!whole && strstr(c->step, "reduce="))
        phrase_add(&shape, "z%d ", (int)dice_between(d, 2, 5));
    for (int a = 0; a < input.ndim; a++)
        if (whole || strchr(keeps_channels ? "cyx" : "yx", input.axes[a]))
            phrase_add(&shape, "%c%d ", input.axes[a], (int)input.shape[a]);
    const vxm_type type =
        dice_one_in(d, 2) ? c->type : (vxm_type)dice_between(d, 0, TYPE_COUNT - 1);
    const bool tame = type != c->type && traits[type].is_float;
    return image_random(info_of(type, shape.text), tame ? FILL_FEW_NON_FINITE : c->fill, d);
}

/* The label seeds everything else, so that a case is the same when run alone. */
static void check_case(const step_case *c)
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
        const bool is_field = strstr(c->step, "flatfield");
        operands[i] = is_field ? random_field(c, info, &d) : random_operand(c, info, &d);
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

/* ---- Walking the table ---- */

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

/* Whether `word` stands in `text` between spaces, semicolons or equals signs. */
static bool mentions(const char *text, const char *word)
{
    for (const char *at = text; (at = strstr(at, word)); at++)
        if ((at == text || strchr(" ;=", at[-1])) && strchr(" ;=", at[strlen(word)]))
            return true;
    return false;
}

static void check_row(const row *r, size_t step, const char *name)
{
    phrase list = phrase_of("%s", r->arguments);
    char *rest = list.text;
    for (const char *each; (each = strsep(&rest, ";"));)
        for (size_t s = 0; r->shapes[s]; s++)
            if (!quick_run() || s == 0 || !r->shapes[s + 1])
                check_shape(step, phrase_of("%s %s", name, each).text, r->shapes[s], r->coverage);
}

static void check_choices_have_rows(size_t step, const char *name, const char *arguments)
{
    vxm_parameter_info parameter = VXM_INIT(vxm_parameter_info);
    for (size_t p = 0; vxm_parameter_describe(step, p, &parameter, NULL) == VXM_OK; p++) {
        if (!parameter.choices || strcmp(parameter.name, "border") == 0)
            continue;
        for (const char *const *choice = parameter.choices; *choice; choice++)
            if (!mentions(arguments, *choice))
                note_failure("no row has %s %s=%s", name, parameter.name, *choice);
    }
}

static void step_matches_its_reference(void **state)
{
    const char *name = *state;
    size_t step;
    vxm_error error;
    assert_ok(vxm_step_find(name, &step, &error), &error);
    phrase arguments = {""};
    for (size_t r = 0; r < COUNT_OF(table); r++) {
        if (mentions(table[r].steps, name)) {
            check_row(&table[r], step, name);
            phrase_add(&arguments, "%s;", table[r].arguments);
        }
    }
    if (mentions(TESTED_ELSEWHERE, name))
        return;
    if (!arguments.text[0])
        note_failure("the step %s has no row in the table", name);
    check_choices_have_rows(step, name, arguments.text);
}

/* ---- Other cases ---- */

static void rows_name_registered_steps(void **state)
{
    for (size_t r = 0; r < COUNT_OF(table); r++) {
        phrase list = phrase_of("%s", table[r].steps);
        char *rest;
        size_t step;
        vxm_error error;
        for (char *name = strtok_r(list.text, " ", &rest); name; name = strtok_r(NULL, " ", &rest))
            expect_ok(name, vxm_step_find(name, &step, &error), &error);
    }
}

/* Kernels are specialised by radius, and may pad a window with zeros, which would spread a NaN. */
static void every_small_radius_reaches_exactly_as_far(void **state)
{
    static const char *const borders[] = {"reflect", "mirror", "nearest", "wrap", "constant"};
    static const vxm_type types[] = {VXM_FLOAT32, VXM_UINT16, VXM_FLOAT64};
    for (int radius = 1; radius <= 34; radius++) {
        const double sigma = radius / 4.0;
        const char *border = borders[radius % 5];
        const phrase in_frame = phrase_of("gaussian %g border=%s", sigma, border);
        const phrase in_stack = phrase_of("gaussian %g,0,0 border=%s", sigma, border);
        for (size_t t = 0; t < (quick_run() ? 1 : COUNT_OF(types)); t++) {
            check_case(&(step_case){in_frame.text, "y101 x139", types[t], FILL_FEW_NON_FINITE});
            check_case(&(step_case){in_stack.text, "z101 y2 x5", types[t], FILL_FEW_NON_FINITE});
        }
    }
}

static void every_small_window_reaches_exactly_as_far(void **state)
{
    static const char *const borders[] = {"reflect", "mirror", "nearest", "wrap", "constant"};
    static const vxm_type types[] = {VXM_FLOAT32, VXM_UINT16, VXM_UINT8};
    for (int size = 1; size <= 17; size++) {
        const char *border = borders[size % 5];
        const phrase median = phrase_of("median %d border=%s", size, border);
        const phrase bilateral =
            phrase_of("bilateral 9 delta=99 radius=%d border=%s", size, border);
        for (size_t t = 0; t < (quick_run() ? 1 : COUNT_OF(types)); t++)
            check_case(&(step_case){median.text, "y37 x71", types[t], FILL_FEW_NON_FINITE});
        check_case(&(step_case){bilateral.text, "y37 x71", VXM_FLOAT32, FILL_FEW_NON_FINITE});
    }
}

#define MEDIAN_ROWS                           \
    {                                         \
        9, 1, 7, 3, 4, 12, 2, 8, 6, 5, 11, 10 \
    }
#define FOUR_ROWS(...)                                     \
    {                                                      \
        __VA_ARGS__, __VA_ARGS__, __VA_ARGS__, __VA_ARGS__ \
    }
#define SWITCHING                              \
    {                                          \
        10, 11, 10, 12, 10, 50, 51, 49, 50, 52 \
    }

static void known_vectors_hold(void **state)
{
    enum { LONGEST = 24 };
    static const struct {
        const char *step, *shape;
        double input[LONGEST], output[LONGEST], tolerance;
    } vectors[] = {
        {"gaussian 0,1 border=nearest",
         "y1 x6",
         {100, 0, 0, 0, 1000, 0},
         {70.081004, 34.484688, 59.846809, 242.428015, 398.956852, 241.971446},
         1e-3},
        /* Weights that sum to a little over 1 would make infinity of this. */
        {"gaussian 0,2 border=nearest",
         "y1 x6",
         {FLT_MAX, FLT_MAX, FLT_MAX, FLT_MAX, FLT_MAX, FLT_MAX},
         {FLT_MAX, FLT_MAX, FLT_MAX, FLT_MAX, FLT_MAX, FLT_MAX},
         1e-5 * FLT_MAX},
        {"convert uint8", "y1 x6", {0.5, 1.5, 2.5, -3, 300, NAN}, {0, 2, 2, 0, 255, 0}, 0},
        {"convert int32",
         "y1 x6",
         {-0.5, -1.5, 0x1p31, -0x1p32, INFINITY, NAN},
         {0, -2, INT32_MAX, INT32_MIN, INT32_MAX, 0},
         0},
        {"median 3", "y3 x4", MEDIAN_ROWS, {9, 7, 3, 3, 6, 6, 7, 8, 6, 6, 10, 10}, 0},
        {"median 3 border=mirror", "y3 x4", MEDIAN_ROWS, {9, 4, 7, 3, 5, 6, 7, 7, 6, 5, 8, 8}, 0},
        {"median 2", "y3 x4", MEDIAN_ROWS, {9, 9, 7, 7, 9, 9, 7, 7, 6, 6, 11, 10}, 0},
        {"bilateral 1.5 delta=15 radius=2 border=flip", "y4 x6",
         FOUR_ROWS(0, 10, 20, 100, 110, 120),
         FOUR_ROWS(7.473758, 10, 14.590621, 105.409379, 110, 112.526242), 1e-3},
        {"bilateral 1.5 delta=15 radius=2 border=flip presmooth=true", "y4 x6",
         FOUR_ROWS(0, 10, 20, 100, 110, 120),
         FOUR_ROWS(18.127508, 32.560615, 41.969715, 78.030285, 87.439385, 101.872492), 1e-3},
        {"flatfield 110 dark=10", "y1 x2", {60, 5}, {0.5, -0.05}, 5e-7},
        {"flatfield 10 dark=10", "y1 x1", {11}, {1e9}, 1e4},
        {"flatfield 10 dark=10", "y1 x1", {10}, {0}, 0},
        {"switch-time 2 direction=rise result=time", "z10 y1 x1", SWITCHING, {5}, 0},
        {"switch-time 2 direction=rise result=step", "z10 y1 x1", SWITCHING, {39.5}, 0},
    };
    for (size_t v = 0; v < COUNT_OF(vectors); v++) {
        image input = image_create(info_of(VXM_FLOAT32, vectors[v].shape));
        for (int i = 0; i < voxel_count(&input.info); i++)
            image_set(&input, i, vectors[v].input[i]);
        const job work = {.pipeline = vectors[v].step, .input = &input};
        for (size_t b = 0; b < backend_count; b++) {
            outcome got = job_run(&work, backends[b].context);
            const bool ran = expect_ok(work.pipeline, got.status, &got.error);
            for (int i = 0; ran && i < voxel_count(&got.result.info); i++)
                if (!(fabs(image_get(&got.result, i) - vectors[v].output[i]) <=
                      vectors[v].tolerance))
                    note_failure("%s on %s: voxel %d is %.9g, not %.9g", work.pipeline,
                                 backends[b].name, i, image_get(&got.result, i),
                                 vectors[v].output[i]);
            image_free(&got.result);
        }
        image_free(&input);
    }
}

/* The CPU writes results of 16 MiB and more past its caches, except with SSE2: the reference. */
static void streamed_medians_are_the_same(void **state)
{
    static const struct {
        const char *pipeline, *shape;
        vxm_type type;
        fill kind;
    } cases[] = {{"median 3", "y4099 x1031", VXM_FLOAT32, FILL_FEW_NON_FINITE},
                 {"median 3", "z2 y2050 x2048", VXM_UINT16, FILL_WIDE},
                 {"median 3", "y8193 x1025", VXM_INT16, FILL_WIDE},
                 {"median 3", "y27001 x641", VXM_UINT8, FILL_WIDE},
                 {"outliers 50", "y2050 x4099", VXM_UINT16, FILL_NOISE}};
    for (size_t c = 0; backends[0].simd && c < (quick_run() ? 1 : COUNT_OF(cases)); c++) {
        dice d = dice_from_text(cases[c].shape);
        const phrase label = phrase_of("%s on %s", cases[c].pipeline, cases[c].shape);
        if (!case_is_wanted(label.text))
            continue;
        image input = image_random(info_of(cases[c].type, cases[c].shape), cases[c].kind, &d);
        job work = {.label = label.text, .pipeline = cases[c].pipeline, .input = &input};
        outcome wanted = job_run(&work, backends[0].context);
        for (size_t b = 1; b < backend_count && backends[b].simd; b++)
            for (int shifted = 0; shifted < 2; shifted++) {
                work.output_layout = shifted ? LAYOUT_SHIFTED : LAYOUT_DENSE;
                outcome got = job_run(&work, backends[b].context);
                expect_bits(label.text, &got, &wanted.result, NAN_BITS_COUNT);
                image_free(&got.result);
            }
        image_free(&wanted.result);
        image_free(&input);
    }
}

int main(void)
{
    enum { MAX_TESTS = 128 };
    struct CMUnitTest tests[MAX_TESTS] = {
        NOTING_TEST(rows_name_registered_steps),
        NOTING_TEST(known_vectors_hold),
        NOTING_TEST(streamed_medians_are_the_same),
        NOTING_TEST(every_small_radius_reaches_exactly_as_far),
        NOTING_TEST(every_small_window_reaches_exactly_as_far),
    };
    size_t count = 0;
    while (tests[count].name)
        count++;
    for (size_t step = 0; step < vxm_step_count(); step++) {
        vxm_step_info info = VXM_INIT(vxm_step_info);
        if (count == MAX_TESTS || vxm_step_describe(step, &info, NULL) != VXM_OK)
            give_up("cannot list step %zu", step);
        tests[count++] = (struct CMUnitTest){.name = info.name,
                                             .test_func = step_matches_its_reference,
                                             .teardown_func = check_noted_failures,
                                             .initial_state = (void *)info.name};
    }
    return _cmocka_run_group_tests("steps", tests, count, open_backends, close_backends);
}
