/* The reference, cases and random calls of reconstruct, for its methods fourier and direct. */
#include <complex.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "support/step_test.h"

/* Gridding is within this of the sum of waves that it stands for, relative to the largest sample.
 */
#define GRIDDING_ERROR 1e-3

typedef struct geometry {
    int64_t view_count, width, size, padded, left;
    double center, step; /* the angles are multiples of `step` degrees */
    bool is_half, pads_with_zeros, sums_waves;
    const char *filter;
} geometry;

static double window_of(const char *filter, double f)
{
    if (!strcmp(filter, "shepp-logan"))
        return f > 0 ? sin(M_PI * f) / (M_PI * f) : 1;
    if (!strcmp(filter, "cosine"))
        return cos(M_PI * f);
    if (!strcmp(filter, "hamming"))
        return 0.54 + 0.46 * cos(2 * M_PI * f);
    return !strcmp(filter, "hann") ? 0.5 + 0.5 * cos(2 * M_PI * f) : 1;
}

static double padded_sample(const geometry *g, const double *samples, int64_t i)
{
    const int64_t j = i - g->left, nearest = j < 0 ? 0 : j >= g->width ? g->width - 1 : j;
    if (j != nearest && g->pads_with_zeros)
        return 0;
    const double last = (double)g->width - 1;
    const double reach = g->center < last / 2 ? g->center : g->center - last;
    const double t = g->is_half ? fmax(-1, fmin(1, ((double)nearest - g->center) / reach)) : 1;
    return samples[nearest] * (1 + sin(M_PI / 2 * t)) / 2;
}

/* The filtered row at position u is the real part of the sum of waves[k] exp(2 pi i k u / padded).
 */
static void find_waves(const geometry *g, const double *samples, const double complex *circle,
                       double complex *waves)
{
    const int64_t padded = g->padded;
    for (int64_t k = 0; k <= padded / 2; k++)
        waves[k] = 0;
    for (int64_t i = 0; i < padded; i++) {
        const double sample = padded_sample(g, samples, i);
        for (int64_t k = 0; k <= padded / 2; k++)
            waves[k] += sample * conj(circle[i * k % padded]);
    }
    for (int64_t k = 0; k <= padded / 2; k++) {
        double ramp = 0.25;
        for (int64_t i = 1; i < padded / 2; i += 2)
            ramp -= 2 * creal(circle[i * k % padded]) / (M_PI * M_PI * (double)(i * i));
        waves[k] *= ramp * window_of(g->filter, (double)k / (double)padded) *
                    (k > 0 && k < padded / 2 ? 2 : 1) / (double)padded;
    }
}

static double sum_waves(const geometry *g, const double complex *waves, double complex turn)
{
    double complex sum = 0;
    for (int64_t k = g->padded / 2; k >= 0; k--)
        sum = sum * turn + waves[k];
    return creal(sum);
}

/* Views that are 180 degrees apart, or 360 in a half acquisition, share their weight. */
static double weight_of(const geometry *g)
{
    return (g->is_half ? 2 : 1) * M_PI / (double)g->view_count;
}

/* `sinogram` and `slice` are in C order. */
static void reconstruct_slice(const geometry *g, const double *sinogram, double *slice)
{
    const int64_t padded = g->padded, n = g->size;
    double complex *circle = calloc(2 * (size_t)padded, sizeof *circle), *waves = circle + padded;
    double *filtered = calloc((size_t)padded, sizeof *filtered);
    for (int64_t i = 0; i < padded; i++)
        circle[i] = cexp(2 * M_PI * I * (double)i / (double)padded);
    for (int64_t v = 0; v < g->view_count; v++) {
        find_waves(g, sinogram + v * g->width, circle, waves);
        for (int64_t i = 0; i < padded && !g->sums_waves; i++)
            filtered[i] = sum_waves(g, waves, circle[i]);
        for (int64_t k = 0; k <= padded / 2; k++)
            waves[k] *= pow(window_of("shepp-logan", (double)k / (double)padded), 2);
        const double angle = (double)v * g->step * M_PI / 180;
        for (int64_t i = 0; i < n * n; i++) {
            const int64_t r = i / n;
            const double x = (double)(i % n) - (double)(n - 1) / 2,
                         y = (double)(n - 1) / 2 - (double)r;
            const double u = (double)g->left + g->center + x * cos(angle) + y * sin(angle);
            double value =
                g->sums_waves ? sum_waves(g, waves, cexp(2 * M_PI * I * u / (double)padded)) : 0;
            for (int64_t j = (int64_t)floor(u); j < (int64_t)floor(u) + 2 && !g->sums_waves; j++)
                value += j >= 0 && j < padded ? (1 - fabs(u - (double)j)) * filtered[j] : 0;
            slice[i] += weight_of(g) * value;
        }
    }
    free(filtered);
    free(circle);
}

/* False for a call that must be refused. The angles are 0:180 or 0:360. */
static bool read_geometry(const step_call *call, const vxm_image_info *info, geometry *g)
{
    const double turn = strtod(call_value(call, "angles", "") + 2, NULL);
    *g = (geometry){.view_count = info->shape[named_axis(info, 'z')],
                    .width = info->shape[named_axis(info, 'x')],
                    .center = call_number(call, "center", 0),
                    .pads_with_zeros = !strcmp(call_value(call, "pad", ""), "zero"),
                    .sums_waves = !call->bare || !strcmp(call->bare, "fourier"),
                    .filter = call_value(call, "filter", "ramp")};
    g->step = turn / (double)g->view_count;
    const double last = (double)g->width - 1, near = fmin(g->center, last - g->center);
    const char *half = call_value(call, "half", "auto");
    const bool is_full_turn = turn == 360 && g->step <= 10;
    g->is_half = !strcmp(half, "true") ||
                 (!strcmp(half, "auto") && is_full_turn && near < 0.3 * (double)g->width);
    const int64_t zeros = g->is_half ? (int64_t)ceil(last - 2 * near) : 0;
    for (g->padded = 64; g->padded < 2 * (g->width + zeros);)
        g->padded *= 2;
    g->left = (g->padded - g->width - zeros) / 2 + (g->center < last / 2 ? zeros : 0);
    g->size = (int64_t)call_number(call, "size",
                                   g->is_half ? 2 * floor(last - near) + 1 : (double)g->width);
    return near >= 0 && (!g->is_half || (is_full_turn && near >= 2));
}

static void mask_and_scale(const step_call *call, const geometry *g, reference *slices)
{
    static const char *const units[] = {"um", "mm", "cm", "m"};
    static const double micrometres[] = {1, 1e3, 1e4, 1e6};
    const double pixel = call_number(call, "pixel", 0);
    double scale = 1;
    for (size_t i = 0; i < COUNT_OF(units); i++)
        if (!strcmp(call_value(call, "unit", ""), units[i]))
            scale = micrometres[i] / pixel;
    double *zyx = slices->info.spacing + slices->info.ndim - 3;
    for (int a = 0; a < 3 && pixel > 0; a++)
        zyx[a] = zyx[a] / zyx[2] * pixel;
    const char *mask = call_value(call, "mask", "none");
    const double other = (double)g->width - 1 - g->center, middle = (double)(g->size - 1) / 2;
    const double radius = g->is_half ? fmax(g->center, other) : fmin(g->center, other);
    for (int64_t i = 0; i < voxel_count(&slices->info); i++) {
        const double x = (double)(i % g->size) - middle,
                     y = (double)(i / g->size % g->size) - middle;
        slices->values[i] *= scale;
        slices->magnitudes[i] *= scale;
        if (strcmp(mask, "none") != 0 && x * x + y * y > radius * radius)
            slices->values[i] = strcmp(mask, "nan") ? 0 : NAN;
    }
}

/* For images that end in zyx. */
static bool apply_reconstruct(const step_call *call, reference *data)
{
    geometry g;
    if (!read_geometry(call, &data->info, &g))
        return false;
    for (int64_t i = 0; i < voxel_count(&data->info); i++)
        if (!(fabs(data->values[i]) <= 1e30))
            return false;
    vxm_image_info info = data->info;
    const int z = info.ndim - 3;
    const int64_t rows = info.shape[z + 1], pixels = g.size * g.size;
    info.type = VXM_FLOAT32;
    info.shape[z] = rows;
    info.shape[z + 1] = info.shape[z + 2] = g.size;
    info.spacing[z] = info.spacing[z + 1];
    info.spacing[z + 1] = info.spacing[z + 2];
    reference slices = reference_create(info);
    double *sinogram = calloc((size_t)(g.view_count * g.width), sizeof *sinogram);
    for (int64_t s = 0; s < voxel_count(&info) / pixels; s++) {
        double largest = 0;
        for (int64_t i = 0; i < g.view_count * g.width; i++) {
            const int64_t view = s / rows * g.view_count + i / g.width;
            sinogram[i] = data->values[(view * rows + s % rows) * g.width + i % g.width];
            largest = fmax(largest, fabs(sinogram[i]));
        }
        reconstruct_slice(&g, sinogram, slices.values + s * pixels);
        for (int64_t i = 0; i < pixels; i++)
            slices.magnitudes[s * pixels + i] = largest;
    }
    free(sinogram);
    mask_and_scale(call, &g, &slices);
    reference_replace(data, slices);
    data->precision = g.sums_waves ? GRIDDING_ERROR : ACCURACY_RULE;
    return true;
}

/* The reference is slow, so each call has one shape and one type, not a row of them. */
static void slices_match_the_reference(void **state)
{
    static const step_case cases[] = {
        {"center=17.3 angles=0:180", "z21 y9 x37", VXM_FLOAT32, FILL_NOISE},
        {"center=0.5 angles=0:180 filter=hann", "z2 y1 x2", VXM_UINT16, FILL_WIDE},
        {"center=3 angles=0:180 pad=zero size=12", "t2 c2 z5 y3 x6", VXM_UINT8, FILL_NOISE},
        {"center=35 angles=0:180 filter=cosine size=65", "z17 y2 x70", VXM_INT32, FILL_WIDE},
        {"center=40.25 angles=0:180 filter=hamming size=33", "z4 y5 x81", VXM_FLOAT64, FILL_NOISE},
        {"center=4.6 angles=0:360 filter=shepp-logan", "z37 y1 x24", VXM_FLOAT32, FILL_TIES},
        {"center=12.5 angles=0:360 half=true mask=nan", "z36 y2 x21", VXM_FLOAT32, FILL_NOISE},
        {"center=4 angles=0:360 half=false mask=zero", "z36 y1 x20", VXM_INT16, FILL_NOISE},
        {"center=4 angles=0:180 unit=cm pixel=2um", "z7 y2 x9", VXM_FLOAT32, FILL_NOISE},
        {"center=4 angles=0:180 unit=um pixel=0.5um", "z7 y2 x9", VXM_FLOAT32, FILL_NOISE},
        {"center=4 angles=0:180", "z7 y2 x9", VXM_FLOAT32, FILL_FEW_NON_FINITE},
        {"center=9 angles=0:180", "z7 y2 x9", VXM_FLOAT32, FILL_NOISE},
        {"center=4 angles=0:180 half=true", "z40 y2 x9", VXM_FLOAT32, FILL_NOISE},
        {"center=1 angles=0:360", "z40 y2 x9", VXM_FLOAT32, FILL_NOISE}};
    for (size_t i = 0; i < 2 * COUNT_OF(cases); i++) {
        step_case c = cases[i / 2];
        const phrase step = phrase_of("reconstruct %s %s", i % 2 ? "direct" : "fourier", c.step);
        c.step = step.text;
        check_case(&c);
    }
}

/* Rows and lines of the grid beyond 4096 do not fit a GPU's shared memory. */
static void long_lines_give_the_same_bits_everywhere(void **state)
{
    static const char *const pipelines[] = {
        "reconstruct direct center=2099.7 angles=0:180 size=40",
        "reconstruct center=2099.7 angles=0:180 size=2050 ! crop y=1000:1019 x=7:"};
    dice d = dice_from_text("long lines");
    image input = image_random(info_of(VXM_FLOAT32, "z3 y1 x4200"), FILL_NOISE, &d);
    for (size_t p = 0; p < (quick_run() ? 1 : COUNT_OF(pipelines)); p++) {
        const job work = {.label = pipelines[p], .pipeline = pipelines[p], .input = &input};
        image first = {.data = NULL};
        for (size_t b = 0; b < backend_count; b++) {
            if (!backends[b].has_fma)
                continue;
            outcome got = job_run(&work, backends[b].context);
            if (first.data) {
                expect_bits(backends[b].name, &got, &first, NAN_BITS_COUNT);
                image_free(&got.result);
            } else if (expect_ok(work.label, got.status, &got.error)) {
                first = got.result;
            }
        }
        image_free(&first);
    }
    image_free(&input);
}

static const struct CMUnitTest tests[] = {NOTING_TEST(slices_match_the_reference),
                                          NOTING_TEST(long_lines_give_the_same_bits_everywhere),
                                          {0}};

/* Floats may hold a NaN, which would be refused. */
static phrase draw(draft *state, const char *name)
{
    const int64_t width = length_of(state, 'x');
    if (traits[state->info.type].is_float || depth_of(state) < 2 || !width)
        return phrase_of("%s", "");
    return phrase_of("reconstruct %s center=%g angles=0:180 size=%" PRId64 " mask=%s",
                     dice_one_in(&state->dice, 2) ? "direct" : "fourier",
                     (double)dice_between(&state->dice, 0, 4 * (width - 1)) / 4,
                     dice_between(&state->dice, 1, width < 40 ? 2 * width : 80),
                     dice_one_in(&state->dice, 3) ? "zero" : "none");
}

STEP_TEST(reconstruct) = {
    .name = "reconstruct",
    .reference = apply_reconstruct,
    .tests = tests,
    .draw = draw,
};
