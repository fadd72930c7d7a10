/* A dictionary in front of the search of `match`. */
#include <stdlib.h>
#include <string.h>

#include "graph/tally.h"
#include "steps/compose.h"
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
enum { MAX_SIGNALS = 1 << 18, LEAST_FAT_VOXELS = 10, LEAST_FOR_A_SHARE = 100 };
#define MANY_ON_LIMITS 0.05

#define USUAL_FAT_T2 151

static const char *const auto_names[] = {"auto", NULL};
static const char *const unit_names[] = {"fraction", "percent", NULL};
static const char *const result_names[] = {"t2", "b1", "ff", "score", NULL};
/* After those that users can name come three that only the checks of the data use. */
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
    double *times = NULL;
    int64_t count = 0;
    vxm_metadata metadata;
    vxm_status status = vxm_metadata_of(node->input, &metadata, error);
    if (status == VXM_OK)
        status = vxm_metadata_numbers(&metadata, "EchoTime", &times, &count, error);
    vxm_metadata_clear(&metadata);
    if (status == VXM_OK)
        status = check_echo_times(times, count, node->in.shape[axis], sequence->echoes, error);
    if (status == VXM_OK)
        sequence->spacing = times[0] < 1 ? 1000 * times[0] : times[0];
    free(times);
    return status;
}

/* The table of the host function that reads one profile. */
typedef struct profile {
    double *angles;
    int count;
    const char *parameter, *text;
} profile;

static vxm_status check_angles(const profile *self, vxm_error *error)
{
    for (int i = 0; i < self->count; i++)
        if (!isfinite(self->angles[i]))
            return VXM_FAIL(error, VXM_ERROR_ARGUMENT, "%s %s: angle %d is not finite",
                            self->parameter, self->text, i + 1);
    return VXM_OK;
}

static vxm_status read_angles(vxm_node *node, vxm_error *error)
{
    const profile *self = node->table;
    memcpy(self->angles, node->needs[0]->data, (size_t)self->count * sizeof(double));
    return check_angles(self, error);
}

static vxm_status add_profile(vxm_node *search, const vxm_argument *values, int p,
                              vxm_sequence *sequence, vxm_error *error)
{
    static const vxm_operator reading = {.kind = VXM_HOST_FUNCTION, .compute = read_angles};
    const vxm_image_info info =
        values[p].image ? vxm_info_of(values[p].image) : (vxm_image_info){.ndim = 0};
    const int64_t count = vxm_product(info.shape, info.ndim);
    if (count > VXM_MAX_POSITIONS ||
        (info.ndim && count != info.shape[0] && count != info.shape[info.ndim - 1]))
        return VXM_FAIL(
            error, VXM_ERROR_ARGUMENT, "%s %s is %s: give one row or column of up to %d angles",
            parameters[p].name, values[p].text, vxm_shape_string(&info).text, VXM_MAX_POSITIONS);
    if (p == REFOCUSING && count != sequence->positions)
        return VXM_FAIL(
            error, VXM_ERROR_ARGUMENT,
            "excitation-profile has %d angles, but refocusing-profile has %lld: give as many",
            sequence->positions, (long long)count);
    sequence->positions = (int)count;
    profile *self = vxm_graph_allocate(search->graph, sizeof *self);
    if (!self)
        return VXM_FAIL_MEMORY(error);
    *self = (profile){p == EXCITATION ? sequence->excitation : sequence->refocusing, (int)count,
                      parameters[p].name, values[p].text};
    self->angles[0] = values[p].numbers[0];
    if (!values[p].image)
        return check_angles(self, error);
    vxm_node *node;
    VXM_TRY(vxm_add_host_function(&reading, &values[p].image, 1, self, &node, error));
    return vxm_add_need(search, node->results[0], error);
}

static vxm_steps_between steps_of(const vxm_argument *value)
{
    return (vxm_steps_between){value->numbers[0], value->numbers[1], (int64_t)value->numbers[2]};
}

static vxm_status make_table(vxm_node *node, const vxm_argument *values, int axis, int result,
                             vxm_error *error)
{
    const int64_t length = node->in.shape[axis],
                  echoes = values[ECHOES].text ? (int64_t)values[ECHOES].numbers[0] : length;
    if (echoes > length || echoes < 2 || echoes > VXM_MAX_ECHOES)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "%s, but the data, %s, has %lld along %c: check axis and echoes",
                        echoes > length ? "more echoes are asked for" : "it takes 2 to 256 echoes",
                        vxm_image_string(&node->in).text, (long long)length, node->in.letter[axis]);
    const vxm_matching matching = {.length = (int32_t)echoes,
                                   .squares = true,
                                   .results = {result_kinds[result], VXM_B1, VXM_FF, VXM_SCORE},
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
    for (int p = EXCITATION; p <= REFOCUSING && values[p].text; p++)
        VXM_TRY(add_profile(node, values, p, &tissues->sequence, error));
    return VXM_OK;
}

/* Adds a search whose first result is `result`, an index of result_kinds. */
static vxm_status add_search(vxm_value **image, const vxm_argument *values, int axis, int result,
                             vxm_error *error)
{
    vxm_node *node;
    VXM_TRY(vxm_add_node(&vxm_dictionary_search, image, &node, error));
    VXM_TRY(make_table(node, values, axis, result, error));
    node->out.type = VXM_FLOAT32;
    const vxm_matching *matching = node->table;
    const int64_t entries = matching->results[0] >= VXM_VOTE
                                ? 1
                                : VXM_FAT_FRACTIONS * matching->t2.count * matching->b1.count;
    const vxm_image_info rows = {sizeof rows, VXM_FLOAT32, 2, .shape = {entries, matching->length}},
                         list = {sizeof list, VXM_INT32, 1, .shape = {entries}};
    const bool keyed = values[FF_MAP].text;
    vxm_argument dictionary = {.text = "as simulated"}, keys = dictionary;
    VXM_TRY(vxm_add_generated(node->graph, &rows, vxm_read_entries, node->table, &dictionary.image,
                              error));
    if (keyed)
        VXM_TRY(
            vxm_add_generated(node->graph, &list, vxm_read_keys, node->table, &keys.image, error));
    return vxm_set_up_search(node, axis, &dictionary, keyed ? &keys : NULL,
                             keyed ? &values[FF_MAP] : NULL, "ff-map", error);
}

/* Sums over the axes of the search's result, which leaves only the echoes, if the image has them.
 */
static vxm_status sum_voxels(const vxm_node *search, vxm_value **image, vxm_error *error)
{
    return vxm_project_over(image, VXM_SUM, vxm_image_to_info(&search->out).axes, error);
}

/* Makes the search wait for a host function of these sums, which gets the search as its table. */
static vxm_status add_check(vxm_node *search, const vxm_operator *op, vxm_value **sums, int count,
                            vxm_error *error)
{
    for (int i = 0; i < count; i++)
        VXM_TRY(sum_voxels(search, &sums[i], error));
    vxm_node *node;
    VXM_TRY(vxm_add_host_function(op, sums, count, search, &node, error));
    return vxm_add_need(search, node->results[0], error);
}

static double sum_of(const vxm_node *check, int i)
{
    return *(const double *)check->needs[i]->data;
}

static vxm_status check_fraction(vxm_node *node, vxm_error *error)
{
    if (sum_of(node, 0) > 0)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "ff-map is above 1.5 in most of the fitted voxels, so it is no fraction: "
                        "say ff-unit=percent if it goes to 100, or else rescale it");
    return VXM_OK;
}

static vxm_status check_percentage(vxm_node *node, vxm_error *error)
{
    if (sum_of(node, 1) > 0)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "ff-map is above 150 in many of the fitted voxels, so it is no "
                        "percentage: rescale it, as with divide 10 if it goes to 1000");
    return sum_of(node, 0) != 0 ? VXM_OK
                                : vxm_warn(node, error,
                                           "ff-map is nowhere above 1.5: leave out ff-unit=percent "
                                           "if it is a fraction");
}

static vxm_status add_unit_check(vxm_node *search, const vxm_argument *values, vxm_error *error)
{
    static const vxm_operator checks[] = {
        [FRACTION] = {.kind = VXM_HOST_FUNCTION, .compute = check_fraction},
        [PERCENT] = {.kind = VXM_HOST_FUNCTION, .compute = check_percentage}};
    const int unit = values[FF_UNIT].choice, count = unit == PERCENT ? 2 : 1;
    vxm_value *votes[] = {search->input, search->input};
    for (int i = 0; i < count; i++)
        VXM_TRY(add_search(&votes[i], values, search->reduction.axis, VOTE + i, error));
    return add_check(search, &checks[unit], votes, count, error);
}

/* Needs the number of voxels that are fat, and the sum of their signals. */
static vxm_status fit_fat(vxm_node *node, vxm_error *error)
{
    const vxm_node *search = node->table;
    vxm_tissues *tissues = search->table;
    const long long count = (long long)sum_of(node, 0);
    if (count < LEAST_FAT_VOXELS)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "fat-t2=auto needs %d voxels of over 90%% fat, but there are %lld: give a "
                        "number, such as fat-t2=151",
                        LEAST_FAT_VOXELS, count);
    /* Rounded to what is reported, so that giving that number repeats the result. */
    tissues->fat_t2 = rint(100 * vxm_fit_fat_t2(&tissues->sequence, node->needs[1]->data)) / 100;
    double *found;
    const vxm_found_entry entry = {node->step, parameters[FAT_T2].name, .count = 1,
                                   .value = node->results[0]->id};
    VXM_TRY(vxm_found_add(&node->graph->found, entry, &found, error));
    *found = tissues->fat_t2;
    return vxm_warn(node, error, "used fat-t2=%s, as fitted to %lld voxels of fat",
                    vxm_number_string(tissues->fat_t2).text, count);
}

static vxm_status add_fat_fit(vxm_node *search, const vxm_argument *values, vxm_error *error)
{
    static const vxm_operator fitting = {.kind = VXM_HOST_FUNCTION, .compute = fit_fat};
    vxm_value *is_fat = search->input, *signals = search->input;
    VXM_TRY(add_search(&is_fat, values, search->reduction.axis, IS_FAT, error));
    VXM_TRY(vxm_fill_nan(&signals, 0, error));
    vxm_node *masked;
    VXM_TRY(vxm_add_node(&vxm_per_voxel, &signals, &masked, error));
    VXM_TRY(vxm_add_operand(masked, is_fat, NULL, error));
    masked->program[masked->op_count++] = (vxm_op){.code = VXM_OP_MULTIPLY, .operand = 0};
    masked->out.type = VXM_FLOAT64;
    masked->bits = 64;
    VXM_TRY(add_check(search, &fitting, (vxm_value *[]){is_fat, signals}, 2, error));
    /* The fit uses the slice profiles, and need not be tried with a map in the wrong unit. */
    vxm_node *fit = search->needs[search->need_count - 1]->node;
    for (int n = 0; n < search->need_count - 1; n++)
        VXM_TRY(vxm_add_need(fit, search->needs[n], error));
    return VXM_OK;
}

static vxm_status warn_of_limits(vxm_node *node, vxm_error *error)
{
    const vxm_steps_between *t2 = &((const vxm_matching *)node->table)->t2;
    const uint64_t *counts = node->needs[0]->data;
    const double share = (double)counts[VXM_ON_T2_LIMIT] / (double)counts[VXM_WITH_T2];
    if (counts[VXM_WITH_T2] < LEAST_FOR_A_SHARE || share < MANY_ON_LIMITS)
        return VXM_OK;
    return vxm_warn(
        node, error,
        "%.0f%% of the fits are at %s or %s ms, the limits of the grid, so their T2 may "
        "lie beyond: leave those voxels out, or widen t2=",
        100 * share, vxm_number_string(t2->first).text, vxm_number_string(t2->last).text);
}

/* A grid of one or two values has nothing but limits. */
static vxm_status add_limit_warning(vxm_node *search, vxm_error *error)
{
    static const vxm_operator warning = {.kind = VXM_HOST_FUNCTION, .compute = warn_of_limits};
    if (((const vxm_matching *)search->table)->t2.count < 3)
        return VXM_OK;
    VXM_TRY(vxm_add_tally(search, VXM_T2_COUNTS, error));
    return vxm_add_host_function(&warning, &search->tally, 1, search->table, &(vxm_node *){NULL},
                                 error);
}

static vxm_status find_echo_axis(const vxm_value *scan, const vxm_argument *given, int *axis,
                                 vxm_error *error)
{
    VXM_TRY(vxm_find_echo_axis(scan, given, axis, error));
    const vxm_grid echoes = vxm_grid_of(scan, vxm_source_axis(scan, *axis));
    if (echoes.first != 0 || echoes.step != 1 || echoes.blends || echoes.picks)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "the model needs every echo from the first on, but a step before has "
                        "skipped or moved some: remove it; echoes= leaves out the last ones");
    return VXM_OK;
}

static vxm_status build(vxm_value **image, const vxm_argument *values, vxm_error *error)
{
    int axis;
    VXM_TRY(find_echo_axis(*image, &values[AXIS], &axis, error));
    VXM_TRY(add_search(image, values, axis, values[RESULT].choice, error));
    vxm_node *search = (*image)->node;
    (*image)->name = result_names[values[RESULT].choice];
    while (!values[RESULT].text && result_names[search->result_count])
        VXM_TRY(vxm_add_result(search, result_names[search->result_count], VXM_FLOAT32, error));
    VXM_TRY(vxm_warn_if_no_match(
        search,
        values[FF_MAP].text
            ? "no voxel was fitted: each has its largest echo below noise, or no finite value in "
              "ff-map"
            : "no voxel was fitted, since each has its largest echo below noise: lower that",
        error));
    VXM_TRY(add_limit_warning(search, error));
    if (values[FF_MAP].image || (values[FF_MAP].text && values[FF_UNIT].choice == FRACTION))
        VXM_TRY(add_unit_check(search, values, error));
    return values[FAT_T2].count ? VXM_OK : add_fat_fit(search, values, error);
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
    .build = build,
};
