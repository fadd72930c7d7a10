/* The reference, cases and random calls of remove-stripes. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "support/step_test.h"

/* Pixel (view, x) is at[view * width + x]. */
typedef struct sinogram {
    int64_t views, width;
    double *at;
} sinogram;

static sinogram sinogram_create(int64_t views, int64_t width)
{
    return (sinogram){views, width, allocate(views * width, sizeof(double))};
}

static int64_t reflected(int64_t index, int64_t length)
{
    while (index < 0 || index >= length)
        index = index < 0 ? -1 - index : 2 * length - 1 - index;
    return index;
}

/* ---- Vo's filters. Each rounds its result to float32, since that decides the next one's ties. */

static void running_median(double *to, const double *from, int64_t width, int64_t size)
{
    double *window = allocate(size, sizeof *window);
    for (int64_t x = 0; x < width; x++) {
        for (int64_t k = 0; k < size; k++)
            window[k] = from[reflected(x - size / 2 + k, width)];
        qsort(window, (size_t)size, sizeof *window, compare_values);
        to[x] = window[size / 2];
    }
    free(window);
}

typedef struct ranked {
    double value;
    int64_t view;
} ranked;

static int compare_ranked(const void *first, const void *second)
{
    const ranked *a = first, *b = second;
    return a->value != b->value ? (a->value > b->value) - (a->value < b->value)
                                : (a->view > b->view) - (a->view < b->view);
}

/* Gives each pixel the median of those of its rank, and each column its ratio of means. */
static sinogram smooth_by_rank(sinogram p, int64_t size, double *ratios)
{
    ranked *columns = allocate(p.views * p.width, sizeof *columns);
    for (int64_t x = 0; x < p.width; x++) {
        for (int64_t view = 0; view < p.views; view++)
            columns[x * p.views + view] = (ranked){p.at[view * p.width + x], view};
        qsort(columns + x * p.views, (size_t)p.views, sizeof *columns, compare_ranked);
    }
    const sinogram result = sinogram_create(p.views, p.width);
    double *own = allocate(4 * p.width, sizeof *own), *smooth = own + p.width;
    double *own_sums = smooth + p.width, *smooth_sums = own_sums + p.width;
    const int64_t trimmed = (int64_t)(0.1 * (double)p.views / 2);
    for (int64_t rank = 0; rank < p.views; rank++) {
        for (int64_t x = 0; x < p.width; x++)
            own[x] = columns[x * p.views + rank].value;
        running_median(smooth, own, p.width, size);
        const bool counts = rank >= trimmed && rank < p.views - trimmed;
        for (int64_t x = 0; x < p.width; x++) {
            result.at[columns[x * p.views + rank].view * p.width + x] = smooth[x];
            own_sums[x] += counts * own[x];
            smooth_sums[x] += counts * smooth[x];
        }
    }
    for (int64_t x = 0; ratios && x < p.width; x++)
        ratios[x] = smooth_sums[x] != 0 ? (float)(own_sums[x] / smooth_sums[x]) : 1;
    free(own);
    free(columns);
    return result;
}

static bool *flag_columns(const double *ratios, int64_t width, double snr)
{
    bool *flags = allocate(width, sizeof *flags);
    const int64_t first = width / 4, end = width - width / 4 - 1;
    if (end - first < 2)
        return flags;
    double *sorted = allocate(width, sizeof *sorted);
    memcpy(sorted, ratios, (size_t)width * sizeof *sorted);
    qsort(sorted, (size_t)width, sizeof *sorted, compare_values);
    const double middle = (double)(first + end - 1) / 2;
    double moment = 0, spread = 0;
    for (int64_t k = first; k < end; k++) {
        moment += ((double)k - middle) * sorted[k];
        spread += ((double)k - middle) * ((double)k - middle);
    }
    const double slope = moment / spread;
    const double low = sum_of(sorted + first, end - first) / (double)(end - first) - slope * middle;
    const double high = low + slope * (double)(width - 1), margin = snr * fmax(high - low, 1e-6);
    for (int64_t x = 0; x < width; x++)
        if ((fabs(sorted[width - 1] - high) >= margin && ratios[x] > high + margin / 2) ||
            (fabs(low - sorted[0]) >= margin && ratios[x] <= low - margin / 2))
            flags[reflected(x - 1, width)] = flags[x] = flags[reflected(x + 1, width)] = true;
    free(sorted);
    return flags;
}

static void remove_by_sorting(sinogram p, int64_t size)
{
    const sinogram smooth = smooth_by_rank(p, size, NULL);
    memcpy(p.at, smooth.at, (size_t)(p.views * p.width) * sizeof *p.at);
    free(smooth.at);
}

static void remove_large(sinogram p, int64_t size, double snr)
{
    double *ratios = allocate(p.width, sizeof *ratios);
    const sinogram smooth = smooth_by_rank(p, size, ratios);
    bool *flags = flag_columns(ratios, p.width, snr);
    for (int64_t i = 0; i < p.views * p.width; i++) {
        const double ratio = ratios[i % p.width];
        p.at[i] = flags[i % p.width] ? smooth.at[i] : (float)(p.at[i] / (ratio != 0 ? ratio : 1));
    }
    free(flags);
    free(smooth.at);
    free(ratios);
}

static void remove_dead(sinogram p, int64_t size, double snr)
{
    double *rough = allocate(2 * p.width, sizeof *rough), *ratios = rough + p.width;
    for (int64_t i = 0; i < p.views * p.width; i++) {
        double sum = 0;
        for (int64_t k = -5; k < 5; k++)
            sum += p.at[reflected(i / p.width + k, p.views) * p.width + i % p.width];
        rough[i % p.width] += fabs(10 * p.at[i] - sum);
    }
    running_median(ratios, rough, p.width, size);
    for (int64_t x = 0; x < p.width; x++)
        ratios[x] = ratios[x] != 0 ? (float)(rough[x] / ratios[x]) : 1;
    bool *dead = flag_columns(ratios, p.width, snr);
    int64_t count = 0;
    for (int64_t x = 0; x < p.width; x++) {
        dead[x] &= x >= 2 && x < p.width - 2;
        count += dead[x];
    }
    for (int64_t x = 0; x < p.width && count < p.width / 3; x++) {
        int64_t left = x, right = x;
        while (dead[left])
            left--;
        while (dead[right])
            right++;
        for (int64_t view = 0; view < p.views && dead[x]; view++) {
            double *line = p.at + view * p.width;
            const double share = (double)(x - left) / (double)(right - left);
            line[x] = (float)(line[left] + (line[right] - line[left]) * share);
        }
    }
    free(dead);
    free(rough);
}

/* ---- Münch's filter, level by level ---- */

enum { TAPS = 30 };

static const double db15[TAPS] = {
    4.538537361579e-03,  4.674339489277e-02,  2.060238639870e-01,  4.926317717081e-01,
    6.458131403574e-01,  3.390025354547e-01,  -1.932041396091e-01, -2.888825965670e-01,
    6.528295284877e-02,  1.901467140071e-01,  -3.966617655579e-02, -1.111209360372e-01,
    3.387714392351e-02,  5.478055058451e-02,  -2.576700732844e-02, -2.081005016969e-02,
    1.508391802784e-02,  5.101000360408e-03,  -6.487734560316e-03, -2.417564907616e-04,
    1.943323980382e-03,  -3.734823541376e-04, -3.595652443625e-04, 1.558964899206e-04,
    2.579269915532e-05,  -2.813329626605e-05, 3.362987181738e-06,  1.811270407941e-06,
    -6.316882325882e-07, 6.133359913306e-08};

static double tap(bool is_high, int t)
{
    return !is_high ? db15[t] : t % 2 ? -db15[TAPS - 1 - t] : db15[TAPS - 1 - t];
}

static sinogram transposed(sinogram p)
{
    const sinogram result = sinogram_create(p.width, p.views);
    for (int64_t i = 0; i < p.views * p.width; i++)
        result.at[i % p.width * p.views + i / p.width] = p.at[i];
    free(p.at);
    return result;
}

static int64_t tapped(int64_t i, int t, int64_t width)
{
    const int64_t even = width + width % 2;
    return (2 * i + t + 1 - TAPS / 2 + TAPS * even) % even;
}

/* One half of the transform along x. */
static sinogram analyse(sinogram p, bool is_high)
{
    const sinogram band = sinogram_create(p.views, (p.width + 1) / 2);
    for (int64_t i = 0; i < band.views * band.width; i++) {
        for (int t = 0; t < TAPS; t++) {
            const int64_t x = tapped(i % band.width, t, p.width);
            band.at[i] += tap(is_high, t) * p.at[i / band.width * p.width + x - (x == p.width)];
        }
    }
    return band;
}

/* Adds its transpose, and frees the band. */
static void synthesise(sinogram p, sinogram band, bool is_high)
{
    for (int64_t i = 0; i < band.views * band.width; i++) {
        for (int t = 0; t < TAPS; t++) {
            const int64_t x = tapped(i % band.width, t, p.width);
            if (x < p.width)
                p.at[i / band.width * p.width + x] += tap(is_high, t) * band.at[i];
        }
    }
    free(band.at);
}

/* A circular convolution along the views, whose transform is the Gaussian. */
static sinogram slow_part(sinogram band, double sigma)
{
    const int64_t n = band.views;
    const sinogram slow = sinogram_create(n, band.width);
    for (int64_t lag = 0; lag < n; lag++) {
        double weight = 0;
        for (int64_t k = 0; k < n; k++)
            weight += exp(-pow(fmin((double)k, (double)(n - k)) / sigma, 2) / 2) *
                      cos(2 * M_PI * (double)(k * lag) / (double)n) / (double)n;
        for (int64_t i = 0; i < n * band.width; i++)
            slow.at[i] += weight * band.at[(i + lag * band.width) % (n * band.width)];
    }
    free(band.at);
    return slow;
}

/* Replaces the sinogram by the stripes in it. */
static sinogram stripes_by_wavelet(sinogram p, double sigma, int depth)
{
    sinogram stripes = sinogram_create(p.width, p.views);
    p = transposed(p);
    if (depth) {
        const sinogram low = transposed(analyse(p, false));
        const sinogram found = sinogram_create(low.views, low.width);
        synthesise(found, slow_part(analyse(low, true), sigma), true);
        synthesise(found, stripes_by_wavelet(analyse(low, false), sigma, depth - 1), false);
        synthesise(stripes, transposed(found), false);
        free(low.at);
    }
    free(p.at);
    return transposed(stripes);
}

static void remove_by_wavelet(sinogram p, double sigma, int depth)
{
    sinogram stripes = sinogram_create(p.views, p.width);
    memcpy(stripes.at, p.at, (size_t)(p.views * p.width) * sizeof *p.at);
    stripes = stripes_by_wavelet(stripes, sigma, depth);
    for (int64_t i = 0; i < p.views * p.width; i++)
        p.at[i] -= stripes.at[i];
    free(stripes.at);
}

/* ---- The step ---- */

static bool uses(const step_call *call, const char *method)
{
    const char *given = call->bare ? call->bare : "sorting";
    return !strcmp(given, method) || (!strcmp(given, "all") && strcmp(method, "wavelet") != 0);
}

static void filter_sinogram(const step_call *call, sinogram p)
{
    const int64_t large = (int64_t)call_number(call, "large", 51);
    if (uses(call, "dead"))
        remove_dead(p, large, call_number(call, "snr", 3));
    if (uses(call, "large"))
        remove_large(p, large, call_number(call, "snr", 3));
    if (uses(call, "sorting"))
        remove_by_sorting(p, (int64_t)call_number(call, "size", 21));
    if (uses(call, "wavelet"))
        remove_by_wavelet(p, call_number(call, "sigma", 1), (int)call_number(call, "depth", 4));
}

static bool apply_remove_stripes(const step_call *call, reference *data)
{
    const vxm_image_info *info = &data->info;
    const int columns = find_axis(info, 'x');
    const int views = named_axis(info, 'z') >= 0 ? named_axis(info, 'z') : find_axis(info, 'y');
    if (views < 0 || columns < 0)
        return false;
    for (int64_t i = 0; i < voxel_count(info); i++)
        if (!isfinite(data->values[i] = cast_to(VXM_FLOAT32, data->values[i])))
            return false;
    const int64_t down = axis_stride(info, views), across = axis_stride(info, columns);
    const sinogram p = sinogram_create(info->shape[views], info->shape[columns]);
    for (int64_t start = 0; start < voxel_count(info); start++) {
        if (start / down % p.views || start / across % p.width)
            continue;
        double largest = 0;
        for (int64_t i = 0; i < p.views * p.width; i++) {
            p.at[i] = data->values[start + i / p.width * down + i % p.width * across];
            largest = fmax(largest, fabs(p.at[i]));
        }
        filter_sinogram(call, p);
        for (int64_t i = 0; i < p.views * p.width; i++) {
            const int64_t offset = start + i / p.width * down + i % p.width * across;
            data->values[offset] = p.at[i];
            data->magnitudes[offset] = uses(call, "wavelet") ? largest : 0;
        }
    }
    free(p.at);
    data->info.type = VXM_FLOAT32;
    data->precision = uses(call, "wavelet") || uses(call, "large") ? ACCURACY_RULE : 0;
    data->zeros_are_equal = true;
    return true;
}

/* With one view, one column, fewer columns than the window, and no sinogram at all. */
static const char *const odd_scans[] = {"z5 y2 x7", "y1 x9",        "y11 x1",  "x7",
                                        "z3 x4",    "x19 c2 y2 t6", "y37 x67", NULL};
static const char *const small_scans[] = {"z7 y2 x3", "z41 y2 x35", NULL};

static const row rows[] = {{";sorting size=4", odd_scans, ODD_FLOATS},
                           {"all;wavelet", odd_scans, TAME_FLOATS},
                           {"dead large=9 snr=0.4;large large=10 snr=0.4;all size=1 large=3 snr=1;"
                            "wavelet sigma=2.5 depth=7;wavelet sigma=0.1 depth=1",
                            small_scans, TAME_FLOATS},
                           {0}};

/* Noise on a pattern that changes with the view, with a gain for each column, and some columns that
 * are stuck, flicker, or belong to a wide stripe. Values have both signs, and many are equal. */
static image striped_scan(const char *shape)
{
    dice d = dice_from_text(shape);
    image scan = image_create(info_of(VXM_FLOAT32, shape));
    const int64_t width = scan.info.shape[scan.info.ndim - 1];
    const int64_t frame = voxel_count(&scan.info) / scan.info.shape[0];
    for (int64_t column = 0; column < frame; column++) {
        const double gain = column % width % 97 / 6 == 8 ? 1.6 : 1 + 0.02 * dice_fraction(&d);
        const double noise = column % 41 == 9 ? 2000 : 100;
        for (int64_t view = 0; view < scan.info.shape[0]; view++) {
            const double signal = 700 + 800 * sin(0.02 * (double)(view + column % width));
            const double value = round(gain * signal + noise * dice_fraction(&d)) / 1000;
            image_set(&scan, view * frame + column, column % 53 == 20 ? 0.25 : value);
        }
    }
    return scan;
}

/* The reference's values, and the same bits on every back end with FMA. */
static void check_scan(const char *arguments, const char *shape)
{
    const phrase step = phrase_of("remove-stripes %s", arguments);
    image scan = striped_scan(shape), with_fma = {0};
    reference wanted;
    assert_true(reference_compute(step.text, &scan, NULL, &wanted));
    for (size_t b = 0; b < backend_count; b++) {
        const phrase label = phrase_of("[%s | %s] on %s", step.text, shape, backends[b].name);
        outcome got = job_run(&(job){.label = label.text, .pipeline = step.text, .input = &scan},
                              backends[b].context);
        phrase difference;
        if (expect_ok(label.text, got.status, &got.error) &&
            !reference_accepts(&wanted, &got.result, &difference))
            note_failure("%s: %s", label.text, difference.text);
        if (backends[b].has_fma && with_fma.data)
            expect_bits(label.text, &got, &with_fma, NAN_BITS_COUNT);
        if (backends[b].has_fma && !with_fma.data)
            with_fma = got.result;
        else
            image_free(&got.result);
    }
    reference_free(&wanted);
    image_free(&with_fma);
    image_free(&scan);
}

static void striped_scans_match_the_reference(void **state)
{
    check_scan("all", "z131 y2 x150");
    check_scan("dead snr=1.5", "z70 y3 x131");
    check_scan("wavelet", "z301 y2 x141");
}

/* A GPU's block sorts 4,096 items: the views of a column, or the ratios of a sinogram's columns. */
static void sorts_reach_across_blocks(void **state)
{
    check_scan("all size=3 large=5", "z1100 x13");
    check_scan("all size=3 large=5", "z8300 x5");
    check_scan("all size=3 large=5", "z3 y2 x4200");
    if (large_run())
        check_scan("sorting size=3", "z70000 x3");
}

/* Each of the GPU's kernels, with its largest window or its smallest. */
static void windows_of_every_size(void **state)
{
    static const int sizes[] = {12, 13, 32, 33, 52, 63, 65, 112, 159, 202, 203, 600};
    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        check_scan(phrase_of("sorting size=%d", sizes[i]).text, "z3 y2 x450");
}

static void expect_same_results(const char *pipeline, const image *input, const char *other,
                                const image *other_input, const backend *target)
{
    const phrase label = phrase_of("[%s] on %s", pipeline, target->name);
    outcome got = job_run(&(job){.pipeline = pipeline, .input = input}, target->context);
    outcome wanted = job_run(&(job){.pipeline = other, .input = other_input}, target->context);
    if (expect_ok(label.text, wanted.status, &wanted.error))
        expect_bits(label.text, &got, &wanted.result, NAN_BITS_COUNT);
    image_free(&got.result);
    image_free(&wanted.result);
}

static void all_is_its_three_filters(void **state)
{
    image scan = striped_scan("z150 y2 x170");
    for (size_t b = 0; b < backend_count; b++)
        expect_same_results("remove-stripes all", &scan,
                            "remove-stripes dead ! remove-stripes large ! remove-stripes", &scan,
                            &backends[b]);
    image_free(&scan);
}

static void a_box_has_the_bits_of_the_whole(void **state)
{
    static const char *const steps[] = {"remove-stripes all", "remove-stripes wavelet"};
    const char *crop = "crop z=21:87 y=1:3 x=70:139";
    image scan = striped_scan("z90 y3 x150");
    for (size_t b = 0; b < backend_count; b++) {
        for (size_t s = 0; s < COUNT_OF(steps); s++) {
            outcome whole =
                job_run(&(job){.pipeline = steps[s], .input = &scan}, backends[b].context);
            assert_ok(whole.status, &whole.error);
            expect_same_results(phrase_of("%s ! %s", steps[s], crop).text, &scan, crop,
                                &whole.result, &backends[b]);
            image_free(&whole.result);
        }
    }
    image_free(&scan);
}

/* Also in a dead column, and outside the box that is asked for. */
static void nan_and_infinities_are_refused(void **state)
{
    static const char *const methods[] = {"sorting", "large", "dead", "all", "wavelet"};
    static const double values[] = {NAN, INFINITY, -INFINITY};
    image scan = striped_scan("y40 x70");
    for (size_t m = 0; m < COUNT_OF(methods); m++) {
        image_set(&scan, 39 * 70 + 20, values[m % COUNT_OF(values)]);
        const phrase pipeline = phrase_of("remove-stripes %s ! crop y=0:2 x=65:70", methods[m]);
        for (size_t b = 0; b < backend_count; b++) {
            outcome got =
                job_run(&(job){.pipeline = pipeline.text, .input = &scan}, backends[b].context);
            expect_error(pipeline.text, got.status, &got.error, VXM_ERROR_ARGUMENT, "fill-nan");
            image_free(&got.result);
        }
    }
    image_free(&scan);
}

static void sizes_past_the_limits_are_refused(void **state)
{
    vxm_image_info result;
    vxm_error error;
    vxm_status status =
        result_info_of("remove-stripes", info_of(VXM_UINT8, "y1048577 x2"), &result, &error);
    expect_error("views", status, &error, VXM_ERROR_ARGUMENT, "more than 2^20 views");
    status = result_info_of("remove-stripes wavelet sigma=100", info_of(VXM_UINT8, "y20000 x2"),
                            &result, &error);
    expect_error("weights", status, &error, VXM_ERROR_ARGUMENT, "lower one of them");
}

static void an_unused_parameter_draws_a_warning(void **state)
{
    static const char *const cases[][2] = {
        {"remove-stripes large size=81", "size=81 has no effect: the method large takes large"},
        {"remove-stripes sigma=2", "sigma=2 has no effect"},
        {"remove-stripes all size=5 large=7 snr=2 sigma=1.0", NULL}};
    image scan = striped_scan("y5 x9");
    for (size_t c = 0; c < COUNT_OF(cases); c++) {
        outcome got = job_run(&(job){.pipeline = cases[c][0], .input = &scan}, backends[0].context);
        expect_ok(cases[c][0], got.status, &got.error);
        if (cases[c][1] ? !strstr(got.warning.text, cases[c][1]) : *got.warning.text)
            note_failure("%s warns: '%s'", cases[c][0], got.warning.text);
        image_free(&got.result);
    }
    image_free(&scan);
}

static const struct CMUnitTest tests[] = {NOTING_TEST(striped_scans_match_the_reference),
                                          NOTING_TEST(sorts_reach_across_blocks),
                                          NOTING_TEST(windows_of_every_size),
                                          NOTING_TEST(all_is_its_three_filters),
                                          NOTING_TEST(a_box_has_the_bits_of_the_whole),
                                          NOTING_TEST(nan_and_infinities_are_refused),
                                          NOTING_TEST(sizes_past_the_limits_are_refused),
                                          NOTING_TEST(an_unused_parameter_draws_a_warning),
                                          {0}};

/* Equal values take their ranks in the order of their views. */
static const known_result known[] = {
    {"remove-stripes size=3", "y2 x3", {2, 5, 4, 1, 5, 3}, {2, 3, 4, 1, 4, 3}, 0}, {0}};

/* Floats may hold NaN, which the step refuses. */
static phrase draw(draft *state, const char *name)
{
    static const char *const methods[] = {"sorting", "large", "dead", "all", "wavelet"};
    if (traits[state->info.type].is_float || !length_of(state, 'x') ||
        !(depth_of(state) || length_of(state, 'y')))
        return phrase_of("%s", "");
    const char *method = DICE_PICK(&state->dice, methods);
    const int64_t size = dice_between(&state->dice, 2, 12);
    return phrase_of("%s %s size=%" PRId64 " large=%" PRId64 " snr=0.5", name, method, size,
                     dice_between(&state->dice, 2, 12));
}

STEP_TEST(remove_stripes) = {
    .name = "remove-stripes",
    .reference = apply_remove_stripes,
    .rows = rows,
    .known = known,
    .tests = tests,
    .draw = draw,
    .kind = "correction",
};
