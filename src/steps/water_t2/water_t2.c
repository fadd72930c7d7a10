/* A dictionary in front of the search of `match`. */
#include <stdlib.h>
#include <string.h>

#include "steps/water_t2/dictionary.h"

enum {
    ECHO_SPACING,
    T2,
    B1,
    FAT_T2,
    NOISE,
    ECHOES,
    FF_MAP,
    FF_UNIT,
    EXCITATION,
    REFOCUSING,
    AXIS,
    RESULT,
    PARAMETER_COUNT
};
enum { FRACTION, PERCENT };
enum { MAX_SIGNALS = 1 << 18, LEAST_FAT_VOXELS = 10 };

#define USUAL_FAT_T2 151

extern const vxm_step vxm_step_water_t2;

static const char *const auto_names[] = {"auto", NULL};
static const char *const unit_names[] = {"fraction", "percent", NULL};
static const char *const result_names[] = {"t2", "b1", "ff", "score", NULL};
/* After those that users can name come three for the passes before. */
enum { IS_FAT = 4, VOTE, EXCESS };
static const int32_t result_kinds[] = {VXM_T2,
                                       VXM_B1,
                                       VXM_FF,
                                       VXM_SCORE,
                                       [IS_FAT] = VXM_IS_FAT,
                                       [VOTE] = VXM_VOTE,
                                       [EXCESS] = VXM_EXCESS};

static const vxm_parameter parameters[] = {
    [ECHO_SPACING] = {.name = "echo-spacing",
                      .kind = VXM_NUMBER,
                      .lowest = 0.1,
                      .highest = 1e4,
                      .help = "In ms. Default: the first EchoTime of the JSON sidecar, where one "
                              "below 1 is in seconds."},
    [T2] = {.name = "t2",
            .kind = VXM_NUMBERS,
            .lowest = 1e-3,
            .highest = 1e6,
            .default_text = "20,80,60",
            .help = "The water T2s to try, in ms: first, last and count."},
    [B1] = {.name = "b1",
            .kind = VXM_NUMBERS,
            .lowest = 1e-3,
            .highest = 1e6,
            .default_text = "0.5,1.2,20",
            .help = "The factors on both flip angles to try: first, last and count."},
    [FAT_T2] = {.name = "fat-t2",
                .kind = VXM_NUMBER_OR_CHOICE,
                .choices = auto_names,
                .lowest = 1e-3,
                .highest = 1e6,
                .default_text = "151",
                .help = "In ms. auto fits it to the mean of the voxels that are over 90% fat, and "
                        "reports it as a warning."},
    [NOISE] = {.name = "noise",
               .kind = VXM_NUMBER,
               .lowest = -INFINITY,
               .highest = INFINITY,
               .default_text = "300",
               .help = "Voxels whose largest echo is below this are not fitted."},
    [ECHOES] = {.name = "echoes",
                .kind = VXM_INTEGER,
                .lowest = 2,
                .highest = VXM_MAX_ECHOES,
                .help = "Use only the first so many. Default: all."},
    [FF_MAP] = {.name = "ff-map",
                .kind = VXM_OPERAND,
                .is_placed = true,
                .is_map = true,
                .help = "A known fat fraction for each voxel, on the scan's grid, or one for all. "
                        "Only that whole percentage is tried."},
    [FF_UNIT] = {.name = "ff-unit",
                 .kind = VXM_CHOICE,
                 .choices = unit_names,
                 .default_text = "fraction",
                 .help = "Whether ff-map runs to 1 or to 100."},
    [EXCITATION] = {.name = "excitation-profile",
                    .kind = VXM_OPERAND,
                    .help = "A text file of flip angles across the slice, in degrees. Default: a "
                            "Hann-windowed sinc."},
    [REFOCUSING] = {.name = "refocusing-profile",
                    .kind = VXM_OPERAND,
                    .help = "The same for the refocusing pulses, with as many angles."},
    [AXIS] = VXM_SIGNAL_AXIS_PARAMETER("echoes"),
    [RESULT] = {.name = "result",
                .kind = VXM_CHOICE,
                .choices = result_names,
                .help =
                    "The one result to keep, so that more steps may follow. Default: all four."},
};

static vxm_status check(const vxm_argument *values, vxm_error *error)
{
    for (int p = T2; p <= B1; p++) {
        const double *numbers = values[p].numbers;
        if (values[p].count != 3 || numbers[2] != floor(numbers[2]) || numbers[0] > numbers[1] ||
            (numbers[2] == 1 && numbers[0] != numbers[1]))
            return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                            "%s must be first,last,count in rising order, such as %s, not %s",
                            parameters[p].name, parameters[p].default_text, values[p].text);
    }
    if (values[T2].numbers[2] * values[B1].numbers[2] > MAX_SIGNALS)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "t2 and b1 give more than %d pairs: lower their counts", MAX_SIGNALS);
    if (!values[EXCITATION].text != !values[REFOCUSING].text)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "excitation-profile and refocusing-profile go together: give both");
    return VXM_OK;
}

/* The model has echo n at n times the spacing. Scanners round the times that they write. */
static vxm_status check_echo_times(const double *times, int64_t count, int64_t length, int echoes,
                                   vxm_error *error)
{
    if (!count || !(times[0] > 0))
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "the echo times are not known: give echo-spacing=MS, or put EchoTime in a "
                        "JSON sidecar beside the NIfTI file");
    if (count > 1 && count != length)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "the sidecar has %lld echo times, but the data has %lld echoes: correct "
                        "it, or give axis= or echo-spacing=MS",
                        (long long)count, (long long)length);
    for (int n = 1; n < echoes && n < count; n++)
        if (!(fabs(times[n] - times[n - 1] - times[0]) <= 0.02 * times[0]))
            return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                            "the echo times are uneven: the first is %s, but echo %d is at %s "
                            "after %s: give echoes= or echo-spacing=MS",
                            vxm_number_string(times[0]).text, n + 1,
                            vxm_number_string(times[n]).text, vxm_number_string(times[n - 1]).text);
    return VXM_OK;
}

static vxm_status find_spacing(const vxm_node *node, int axis, vxm_sequence *sequence,
                               vxm_error *error)
{
    double *times;
    int64_t count;
    vxm_status status =
        node->binder->sidecar_numbers(node->binder, "EchoTime", &times, &count, error);
    if (status == VXM_OK)
        status = check_echo_times(times, count, node->in.shape[axis], sequence->echoes, error);
    if (status == VXM_OK)
        sequence->spacing = times[0] < 1 ? 1000 * times[0] : times[0];
    free(times);
    return status;
}

static vxm_status read_profiles(const vxm_node *node, const vxm_argument *values,
                                vxm_sequence *sequence, vxm_error *error)
{
    for (int p = EXCITATION; p <= REFOCUSING; p++) {
        const vxm_image_info *info = values[p].image;
        double *angles = p == EXCITATION ? sequence->excitation : sequence->refocusing;
        const int64_t count = info ? vxm_product(info->shape, info->ndim) : 1;
        if (info && (count > VXM_MAX_POSITIONS || (info->ndim && count != info->shape[0] &&
                                                   count != info->shape[info->ndim - 1])))
            return VXM_FAIL(
                error, VXM_ERROR_ARGUMENT, "%s %s is %s: give one row or column of up to %d angles",
                parameters[p].name, values[p].text, vxm_shape_string(info).text, VXM_MAX_POSITIONS);
        if (p == REFOCUSING && count != sequence->positions)
            return VXM_FAIL(
                error, VXM_ERROR_ARGUMENT,
                "excitation-profile has %d angles, but refocusing-profile has %lld: give as many",
                sequence->positions, (long long)count);
        sequence->positions = (int)count;
        angles[0] = values[p].numbers[0];
        if (info)
            VXM_TRY(node->binder->fetch(node->binder, &values[p], angles, error));
        for (int64_t i = 0; i < count; i++)
            if (!isfinite(angles[i]))
                return VXM_FAIL(error, VXM_ERROR_ARGUMENT, "%s %s: angle %lld is not finite",
                                parameters[p].name, values[p].text, (long long)i + 1);
    }
    return VXM_OK;
}

static vxm_steps_between steps_of(const vxm_argument *value)
{
    return (vxm_steps_between){value->numbers[0], value->numbers[1], (int64_t)value->numbers[2]};
}

static vxm_status make_table(vxm_node *node, const vxm_argument *values, int axis, vxm_error *error)
{
    const int64_t length = node->in.shape[axis],
                  echoes = values[ECHOES].text ? (int64_t)values[ECHOES].numbers[0] : length;
    if (echoes > length || echoes < 2 || echoes > VXM_MAX_ECHOES)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "%s, but the data, %s, has %lld along %c: check axis and echoes",
                        echoes > length ? "more echoes are asked for" : "it takes 2 to 256 echoes",
                        vxm_image_string(&node->in).text, (long long)length, node->in.letter[axis]);
    const vxm_matching matching = {
        .length = (int32_t)echoes,
        .squares = true,
        .results = {result_kinds[values[RESULT].choice], VXM_B1, VXM_FF, VXM_SCORE},
        .noise = values[NOISE].numbers[0],
        .key_scale = values[FF_UNIT].choice == PERCENT ? 1 : 100,
        .t2 = steps_of(&values[T2]),
        .b1 = steps_of(&values[B1])};
    VXM_TRY(vxm_node_table(node, vxm_tissues_bytes(&matching), error));
    node->table_bytes = sizeof matching;
    vxm_tissues *tissues = node->table;
    tissues->matching = matching;
    tissues->fat_t2 = values[FAT_T2].count ? values[FAT_T2].numbers[0] : USUAL_FAT_T2;
    tissues->sequence.echoes = matching.length;
    tissues->sequence.spacing = values[ECHO_SPACING].numbers[0];
    if (!values[ECHO_SPACING].text)
        VXM_TRY(find_spacing(node, axis, &tissues->sequence, error));
    vxm_use_sinc_profile(&tissues->sequence);
    return values[EXCITATION].text ? read_profiles(node, values, &tissues->sequence, error)
                                   : VXM_OK;
}

static vxm_status bind_search(vxm_node *node, const vxm_argument *values, int axis,
                              vxm_error *error)
{
    const vxm_matching *matching = node->table;
    const int64_t entries = matching->results[0] >= VXM_VOTE
                                ? 1
                                : VXM_FAT_FRACTIONS * matching->t2.count * matching->b1.count;
    const vxm_image_info rows = {sizeof rows, VXM_FLOAT32, 2, .shape = {entries, matching->length}},
                         list = {sizeof list, VXM_INT32, 1, .shape = {entries}};
    const bool keyed = values[FF_MAP].text;
    vxm_argument dictionary, keys;
    VXM_TRY(node->binder->generate(node->binder, &rows, vxm_read_entries, node->table, &dictionary,
                                   error));
    if (keyed)
        VXM_TRY(
            node->binder->generate(node->binder, &list, vxm_read_keys, node->table, &keys, error));
    return vxm_match_bind(node, axis, &dictionary, keyed ? &keys : NULL,
                          keyed ? &values[FF_MAP] : NULL, "ff-map", error);
}

/* Has the step run before itself, for one of the results that only it can ask for. */
static vxm_status derive_map(const vxm_node *node, const vxm_argument *values, int result,
                             vxm_operand *side, vxm_error *error)
{
    vxm_argument changed[PARAMETER_COUNT];
    memcpy(changed, values, sizeof changed);
    changed[RESULT] = (vxm_argument){.text = "", .choice = result};
    /* The job's metadata has lost its echo times by now. */
    changed[ECHO_SPACING] = (vxm_argument){
        .text = "", .numbers = {((const vxm_tissues *)node->table)->sequence.spacing}};
    VXM_TRY(node->binder->derive(node->binder, VXM_OWN_INPUT, false, false, side, error));
    return node->binder->extend_by(node->binder, side, &vxm_step_water_t2, changed, error);
}

/* Makes the side's sum over all voxels one of the node's figures. */
static vxm_status add_figure(vxm_node *node, vxm_operand side, vxm_error *error)
{
    char letters[VXM_AXES + 1] = "";
    for (int a = 0; a < node->out.ndim; a++)
        letters[a] = node->out.letter[node->out.order[a]];
    node->figures[node->figure_count] = side;
    return vxm_derive_projection(node, &node->figures[node->figure_count++], "sum", letters, error);
}

/* As `multiply`, with a float32 operand that lacks the axis `choice`, whichever that is. */
static vxm_status bind_mask(vxm_node *node, const vxm_argument *mask, vxm_strings *warnings,
                            vxm_error *error)
{
    vxm_operand *side = &node->operands[node->operand_count++];
    *side = (vxm_operand){.input = mask->input, .image = node->in};
    side->image.type = VXM_FLOAT32;
    vxm_image_drop_axis(&side->image, mask->choice);
    node->program[node->op_count++] = (vxm_op){.code = VXM_OP_MULTIPLY, .operand = 0};
    node->out.type = VXM_FLOAT64;
    node->bits = 64;
    return VXM_OK;
}

static const vxm_step masking = {
    .name = "multiply", .parameter_count = 1, .bind = bind_mask, VXM_PER_VOXEL};

/* How many voxels are fat, and the sum of their signals. */
static vxm_status derive_fat(vxm_node *node, const vxm_argument *values, vxm_error *error)
{
    vxm_operand is_fat = {.input = 0}, count = is_fat, signals = is_fat;
    VXM_TRY(derive_map(node, values, IS_FAT, &is_fat, error));
    VXM_TRY(node->binder->derive(node->binder, is_fat.input, false, false, &count, error));
    VXM_TRY(add_figure(node, count, error));
    VXM_TRY(node->binder->derive(node->binder, VXM_OWN_INPUT, false, false, &signals, error));
    VXM_TRY(node->binder->extend(node->binder, &signals, "fill-nan 0", error));
    VXM_TRY(node->binder->extend_by(
        node->binder, &signals, &masking,
        &(vxm_argument){.input = is_fat.input, .choice = node->reduction.axis}, error));
    return add_figure(node, signals, error);
}

static vxm_status bind(vxm_node *node, const vxm_argument *values, vxm_strings *warnings,
                       vxm_error *error)
{
    /* A scan has fewer echoes than columns, so such a t is the x of an array from nibabel. */
    const bool is_doubtful =
        !values[AXIS].text ||
        (values[AXIS].choice == 't' && node->in.shape[node->in.order[0]] > node->in.shape[VXM_X]);
    if (node->binder->axes_are_guessed && is_doubtful)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "the array does not say which axis has the echoes: name its axes "
                        "(nibabel's are xyzt), or give axis=x for the last");
    int axis;
    VXM_TRY(vxm_signal_axis(node, &values[AXIS], &axis, error));
    if (values[RESULT].choice < IS_FAT && !node->binder->keeps_start(node->binder, axis))
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "the model needs every echo from the first on, but a step before has "
                        "skipped or moved some: remove it; echoes= leaves out the last ones");
    VXM_TRY(make_table(node, values, axis, error));
    VXM_TRY(bind_search(node, values, axis, error));
    node->out.type = VXM_FLOAT32;
    if (values[RESULT].choice >= IS_FAT)
        return VXM_OK;
    node->name = result_names[values[RESULT].choice];
    while (!values[RESULT].text && result_names[node->more_result_count + 1]) {
        node->more_results[node->more_result_count] =
            (vxm_result){result_names[node->more_result_count + 1], VXM_FLOAT32};
        node->more_result_count++;
    }
    node->unless_flag =
        values[FF_MAP].text
            ? "no voxel was fitted: each has its largest echo below noise, or no finite value in "
              "ff-map"
            : "no voxel was fitted, since each has its largest echo below noise: lower that";
    vxm_tissues *tissues = node->table;
    tissues->checks_unit =
        values[FF_MAP].image || (values[FF_MAP].text && values[FF_UNIT].choice == FRACTION);
    tissues->fits_fat = !values[FAT_T2].count;
    const int last_check = values[FF_UNIT].choice == PERCENT ? EXCESS : VOTE;
    for (int check = VOTE; tissues->checks_unit && check <= last_check; check++) {
        vxm_operand votes = {.input = 0};
        VXM_TRY(derive_map(node, values, check, &votes, error));
        VXM_TRY(add_figure(node, votes, error));
    }
    return tissues->fits_fat ? derive_fat(node, values, error) : VXM_OK;
}

static vxm_status settle(vxm_node *node, double *const *figures, vxm_findings *findings,
                         vxm_error *error)
{
    vxm_tissues *tissues = node->table;
    if (tissues->checks_unit && tissues->matching.key_scale == 1) {
        if (**figures++ == 0)
            VXM_TRY(vxm_strings_add(findings->warnings, error,
                                    "water-t2: ff-map is nowhere above 1.5: leave out "
                                    "ff-unit=percent if it is a fraction"));
        if (**figures++ > 0)
            return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                            "ff-map is above 150 in many of the fitted voxels, so it is no "
                            "percentage: rescale it, as with divide 10 if it goes to 1000");
    } else if (tissues->checks_unit && **figures++ > 0)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "ff-map is above 1.5 in most of the fitted voxels, so it is no fraction: "
                        "say ff-unit=percent if it goes to 100, or else rescale it");
    if (!tissues->fits_fat)
        return VXM_OK;
    const long long count = (long long)*figures[0];
    if (count < LEAST_FAT_VOXELS)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "fat-t2=auto needs %d voxels of over 90%% fat, but there are %lld: give a "
                        "number, such as fat-t2=151",
                        LEAST_FAT_VOXELS, count);
    /* To what is reported, so that giving that number repeats the result. */
    tissues->fat_t2 = rint(100 * vxm_fit_fat_t2(&tissues->sequence, figures[1])) / 100;
    return vxm_strings_add(findings->warnings, error,
                           "water-t2: used fat-t2=%s, as fitted to %lld voxels of fat",
                           vxm_number_string(tissues->fat_t2).text, count);
}

const vxm_step vxm_step_water_t2 = {
    .name = "water-t2",
    .summary = "Map muscle water T2, B1 and fat fraction from a multi-echo spin-echo scan",
    .help =
        "Each voxel's squared echoes are matched with those of simulated mixtures of water and "
        "fat. The results, all float32, are t2 in ms, b1, ff from 0 to 1, and score, the cosine. "
        "All are NaN where a voxel is not fitted, and t2 is where ff is 1. For research, not "
        "diagnosis.",
    .example = "water-t2 echo-spacing=10 t2=20,80,13 b1=0.6,1.2,4 ff-map=0.1 result=t2",
    VXM_PARAMETERS(parameters),
    .check = check,
    .bind = bind,
    .settle = settle,
    VXM_MATCH_KERNELS,
};
