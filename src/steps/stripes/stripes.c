/* remove-stripes. */
#include <stdlib.h>

#include "steps/compose.h"
#include "steps/stripes/vo_cpu.h"
#include "steps/stripes/wavelet.h"
#include "steps/tomography/views.h"

enum { METHOD, SIZE, LARGE_SIZE, SNR, SIGMA, DEPTH };
enum { SORTING, LARGE, DEAD, ALL, WAVELET };
enum { WIDEST_WINDOW = 9999 };

static const char *const method_names[] = {
    [SORTING] = "sorting", [LARGE] = "large",     [DEAD] = "dead",
    [ALL] = "all",         [WAVELET] = "wavelet", NULL};

static const vxm_parameter parameters[] = {
    [METHOD] = {.name = "method",
                .kind = VXM_CHOICE,
                .choices = method_names,
                .default_text = "sorting",
                .bare = true,
                .help = "sorting removes narrow stripes, large removes wide ones, and dead "
                        "interpolates columns that are stuck or flicker. all is dead, large and "
                        "sorting in turn. wavelet damps what hardly changes with the angle."},
    [SIZE] = {.name = "size",
              .kind = VXM_INTEGER,
              .lowest = 1,
              .highest = WIDEST_WINDOW,
              .default_text = "21",
              .help = "The window of sorting, in columns: over twice as wide as the stripes."},
    [LARGE_SIZE] = {.name = "large",
                    .kind = VXM_INTEGER,
                    .lowest = 1,
                    .highest = WIDEST_WINDOW,
                    .default_text = "51",
                    .help = "The window of large and dead, in columns."},
    [SNR] = {.name = "snr",
             .kind = VXM_NUMBER,
             .lowest = 1e-6,
             .highest = 1e9,
             .default_text = "3",
             .help = "How far a column must stand out for large and dead to replace it. A lower "
                     "number replaces more columns."},
    [SIGMA] = {.name = "sigma",
               .kind = VXM_NUMBER,
               .lowest = 1e-6,
               .highest = 100,
               .default_text = "1",
               .help = "For wavelet: the width of the damped band, in cycles over all views. A "
                       "higher number also removes stripes that drift, and more of the sample."},
    [DEPTH] = {.name = "depth",
               .kind = VXM_INTEGER,
               .lowest = 1,
               .highest = VXM_DEEPEST_WAVELET,
               .default_text = "4",
               .help = "For wavelet: the number of levels. It removes stripes of up to about "
                       "2^depth columns."},
};

static vxm_status vo_on_cpu(const vxm_call *call, vxm_error *error)
{
    return VXM_SIMD_OF(vxm_vo_on_cpu, call->site.isa, 32)(call, error);
}

static int64_t vo_scratch(const vxm_node *node, const int64_t *in, const int64_t *out,
                          int thread_count)
{
    return thread_count ? vxm_lay_out_vo(node->table, in, thread_count).bytes
                        : vxm_vo_gpu_scratch(node, in);
}

static const vxm_operator vo_operator = {
    .run = {vo_on_cpu, vxm_vo_on_gpu}, .scratch_bytes = vo_scratch, .needs_float64 = true};

static vxm_status set_up_vo(vxm_node *node, const vxm_argument *values, vxm_error *error)
{
    const int method = values[METHOD].choice;
    VXM_TRY(vxm_node_table(node, sizeof(vxm_vo), error));
    vxm_vo *vo = node->table;
    vo->fills_dead = method == DEAD || method == ALL;
    vo->levels_large = method == LARGE || method == ALL;
    vo->smooths_sorted = method == SORTING || method == ALL;
    vo->size = vo->smooths_sorted ? (int32_t)values[SIZE].numbers[0] : 1;
    vo->large = method != SORTING ? (int32_t)values[LARGE_SIZE].numbers[0] : 1;
    vo->snr = values[SNR].numbers[0];
    const double levels = vxm_sort_levels((int)node->in.shape[VXM_Z]);
    const double sort = 2 * levels * levels;
    node->operations +=
        30 + vo->levels_large * (sort + 4 * vo->large) + vo->smooths_sorted * (sort + 4 * vo->size);
    return VXM_OK;
}

/* `large size=81` is an easy slip, and would give the default's result without a word. */
static vxm_status warn_of_unused(const vxm_node *node, const vxm_argument *values, vxm_error *error)
{
    static const unsigned used[] = {[SORTING] = 1 << SIZE,
                                    [LARGE] = 1 << LARGE_SIZE | 1 << SNR,
                                    [DEAD] = 1 << LARGE_SIZE | 1 << SNR,
                                    [ALL] = 1 << SIZE | 1 << LARGE_SIZE | 1 << SNR,
                                    [WAVELET] = 1 << SIGMA | 1 << DEPTH};
    static const char *const takes[] = {[SORTING] = "size",
                                        [LARGE] = "large and snr",
                                        [DEAD] = "large and snr",
                                        [ALL] = "size, large and snr",
                                        [WAVELET] = "sigma and depth"};
    const int method = values[METHOD].choice;
    for (int p = SIZE; p <= DEPTH; p++)
        if (!(used[method] >> p & 1) &&
            values[p].numbers[0] != strtod(parameters[p].default_text, NULL))
            VXM_TRY(vxm_warn(node, error, "%s=%s has no effect: the method %s takes %s",
                             parameters[p].name, values[p].text, method_names[method],
                             takes[method]));
    return VXM_OK;
}

/* The defaults are for some 2,000 columns. On far fewer they take the sample itself for stripes. */
static vxm_status warn_of_wide_default(const vxm_node *node, const vxm_argument *values,
                                       vxm_error *error)
{
    const vxm_vo *vo = node->table;
    const int64_t width = node->in.shape[VXM_X];
    for (int p = LARGE_SIZE; p >= SIZE; p--)
        if (values[p].text == parameters[p].default_text &&
            5 * (int64_t)(p == SIZE ? vo->size : vo->large) > vxm_max(width, 5))
            return vxm_warn(
                node, error,
                "the default %s=%s is wide for %lld columns, and may smear dense parts near "
                "the axis: compare %s",
                parameters[p].name, values[p].text, (long long)width,
                p == SIZE            ? "size=3"
                : vo->smooths_sorted ? "size=3 large=5"
                                     : "large=5");
    return VXM_OK;
}

static vxm_status build(vxm_value **image, const vxm_argument *values, vxm_error *error)
{
    const vxm_image *given = (*image)->image;
    if (given->type != VXM_FLOAT32)
        VXM_TRY(vxm_convert(image, VXM_FLOAT32, error));
    VXM_TRY(vxm_as_projections(image, error));
    const int64_t *shape = (*image)->image->shape;
    if (vxm_max(shape[VXM_Z], shape[VXM_X]) > 1 << VXM_ORDER_BITS)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "the image, %s, has more than 2^20 views or columns: bin or crop it first",
                        vxm_image_string(given).text);
    const bool is_wavelet = values[METHOD].choice == WAVELET;
    vxm_node *node;
    VXM_TRY(vxm_add_node(is_wavelet ? &vxm_wavelet_operator : &vo_operator, image, &node, error));
    node->footprint[VXM_Z] = vxm_whole_axis(shape[VXM_Z]);
    node->footprint[VXM_X] = vxm_whole_axis(shape[VXM_X]);
    VXM_TRY(is_wavelet ? vxm_set_up_wavelet(node, values[SIGMA].numbers[0],
                                            (int)values[DEPTH].numbers[0], error)
                       : set_up_vo(node, values, error));
    node->refusal = "the image has NaN or infinite values, which would spoil the columns round "
                    "them: put fill-nan before this step";
    VXM_TRY(warn_of_unused(node, values, error));
    if (!is_wavelet)
        VXM_TRY(warn_of_wide_default(node, values, error));
    return given->letter[VXM_Z] ? VXM_OK : vxm_add_move(image, given, error);
}

const vxm_step vxm_step_remove_stripes = {
    .name = "remove-stripes",
    .summary = "Remove the stripes in sinograms that become rings in slices",
    .help = "Each row of the detector is filtered on its own, with all its views. A yx or zx image "
            "is one sinogram. sorting, large, dead and all follow Vo et al. 2018, with a stable "
            "sort, and wavelet follows Münch et al. 2009, with db15. Every type is first converted "
            "to float32, which is the result's type. NaN and infinite values are refused.",
    .example = "remove-stripes all",
    VXM_PARAMETERS(parameters),
    .build = build,
};
