#include <stdlib.h>
#include <string.h>

#include "steps/compose.h"
#include "steps/fit_exponential/exponential_fit_shared.h"
#include "steps/match/operands.h"

enum { TIMES, SKIP, METHOD, AXIS, RESULT };
enum { NONLINEAR, LOGARITHMIC };
enum { MOST_ECHOES = 4096 };

static const char *const method_names[] = {"nonlinear", "log", NULL};
static const char *const result_names[] = {"t2", "amplitude", "r2", NULL};

static const vxm_parameter parameters[] = {
    [TIMES] = {.name = "times",
               .kind = VXM_OPERAND,
               .is_column = true,
               .passes_unit = true,
               .bare = true,
               .help = "Of the echoes, as numbers with commas or a column; t2 has their unit. "
                       "Default: the file's echo times, in ms."},
    [SKIP] = {.name = "skip",
              .kind = VXM_INTEGER,
              .highest = MOST_ECHOES,
              .default_text = "0",
              .help = "Leave out so many echoes at the start. The first of a spin-echo train is "
                      "often too low."},
    [METHOD] = {.name = "method",
                .kind = VXM_CHOICE,
                .choices = method_names,
                .default_text = "nonlinear",
                .help =
                    "nonlinear is least squares, as scipy.optimize.curve_fit. log is a straight "
                    "line through the logarithms, which the noise in late echoes biases."},
    [AXIS] = VXM_SIGNAL_AXIS_PARAMETER("echoes"),
    [RESULT] = {.name = "result",
                .kind = VXM_CHOICE,
                .choices = result_names,
                .help =
                    "The one result to keep, so that more steps may follow. Default: all three."},
};

static vxm_status fit(const vxm_call *call, vxm_error *error)
{
    return VXM_SIMD_PICK(vxm_fit_exponentials, call->site.isa, call->node->bits)(call, error);
}

/* In ms. As in water-t2, a first EchoTime below 1 is in seconds. */
static vxm_status read_echo_times(const vxm_value *scan, double *times, int64_t *count,
                                  vxm_error *error)
{
    double *stored = NULL;
    vxm_metadata metadata;
    vxm_status status = vxm_metadata_of(scan, &metadata, error);
    if (status == VXM_OK)
        status = vxm_metadata_numbers(&metadata, "EchoTime", &stored, count, error);
    vxm_metadata_clear(&metadata);
    if (!stored)
        return status;
    bool are_seconds = true;
    for (int64_t n = 0; n < *count; n++)
        are_seconds &= stored[n] < 1;
    for (int64_t n = 0; n < vxm_min(*count, MOST_ECHOES); n++)
        times[n] = are_seconds ? 1000 * stored[n] : stored[n];
    free(stored);
    return status;
}

static vxm_status find_times(const vxm_value *scan, const vxm_argument *given, int axis,
                             double *times, vxm_error *error)
{
    int64_t count = given->image ? vxm_product(given->image->image->shape, VXM_AXES) : given->count;
    if (given->choice == ':')
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "times must be a file, or numbers with commas, not '%s'", given->text);
    if (given->text)
        memcpy(times, given->image ? given->column : given->numbers,
               (size_t)vxm_min(count, MOST_ECHOES) * sizeof *times);
    else
        VXM_TRY(read_echo_times(scan, times, &count, error));
    if (!count)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "the echo times are not known: give times=, or put EchoTime in a JSON "
                        "sidecar beside the NIfTI file");
    if (count != scan->image->shape[axis])
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "%s has %lld echo times, but the data, %s, has %lld along %c: give one for "
                        "each with times=",
                        given->text ? given->text : "the file", (long long)count,
                        vxm_image_string(scan->image).text, (long long)scan->image->shape[axis],
                        scan->image->letter[axis]);
    return VXM_OK;
}

static vxm_status make_table(vxm_node *node, vxm_exponential_fit settings, const double *times,
                             vxm_error *error)
{
    double latest = -INFINITY, sum = 0;
    settings.earliest = INFINITY;
    for (int n = 0; n < settings.echo_count; n++) {
        settings.earliest = fmin(settings.earliest, times[n]);
        latest = fmax(latest, times[n]);
        sum += times[n];
    }
    settings.span = latest - settings.earliest;
    if (!(fabs(sum) < 1e30 && settings.span > 1e-30))
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "the echo times must be finite, and not all the same");
    VXM_TRY(vxm_node_table(node, (int64_t)sizeof settings + settings.echo_count * node->bits / 8,
                           error));
    vxm_exponential_fit *table = memcpy(node->table, &settings, sizeof settings);
    for (int n = 0; n < settings.echo_count; n++) {
        const double share = (times[n] - settings.earliest) / settings.span;
        if (node->bits == 64)
            ((double *)(table + 1))[n] = share;
        else
            ((float *)(table + 1))[n] = (float)share;
    }
    return VXM_OK;
}

static vxm_status build(vxm_value **image, const vxm_argument *values, vxm_error *error)
{
    static const vxm_operator fitting = {.run = {fit, fit}};
    int axis;
    VXM_TRY(vxm_find_echo_axis(*image, &values[AXIS], &axis, error));
    const vxm_image *scan = (*image)->image;
    const int64_t skipped = (int64_t)values[SKIP].numbers[0], count = scan->shape[axis] - skipped;
    if (count < 2 || scan->shape[axis] > MOST_ECHOES)
        return VXM_FAIL(
            error, VXM_ERROR_ARGUMENT,
            "it takes 2 to %d echoes, but the data, %s, has %lld along %c: check axis and skip",
            MOST_ECHOES, vxm_image_string(scan).text, (long long)vxm_max(count, 0),
            scan->letter[axis]);
    double times[MOST_ECHOES];
    VXM_TRY(find_times(*image, &values[TIMES], axis, times, error));
    if (skipped)
        VXM_TRY(vxm_crop(image, scan->letter[axis],
                         &(vxm_argument){.slice = {skipped, .step = 1, .has_start = true}}, error));
    vxm_node *node;
    VXM_TRY(vxm_add_node(&fitting, image, &node, error));
    node->footprint[axis] = vxm_whole_axis(count);
    vxm_image_drop_axis(&node->out, axis);
    node->out.type = vxm_computed_type(scan->type);
    node->bits = node->out.type == VXM_FLOAT64 ? 64 : 32;
    const vxm_exponential_fit settings = {
        .axis = axis,
        .echo_count = (int32_t)count,
        .round_count = values[METHOD].choice == NONLINEAR ? VXM_GAUSS_NEWTON_ROUNDS : 0,
        .first_result = values[RESULT].choice};
    node->operations = 50 * (settings.round_count + 3);
    (*image)->name = result_names[settings.first_result];
    while (!values[RESULT].text && result_names[node->result_count])
        VXM_TRY(vxm_add_result(node, result_names[node->result_count], node->out.type, error));
    return make_table(node, settings, times + skipped, error);
}

const vxm_step vxm_step_fit_exponential = {
    .name = "fit-exponential",
    .summary = "Fit a decay A exp(-t / T) to each voxel's echoes",
    .help = "The results are t2, the amplitude at time 0, and r2, the coefficient of "
            "determination. They are float32, or float64 for float64 data, and NaN where a voxel "
            "has fewer than two positive echoes or does not decay by 0.1%. For muscle use "
            "water-t2: fat and stimulated echoes make this T2 far too long.",
    .example = "fit-exponential times=echoes.txt result=t2",
    VXM_PARAMETERS(parameters),
    .build = build,
};
