/* The reference, cases and random calls of histogram and stats against their reference, on every
 * back end and however they are cut. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "support/measurement.h"
#include "support/reference_groups.h"
#include "support/step_test.h"

/* ---- The reference, from each group's sorted values ---- */

enum { MAX_BINS = 1 << 24 };

typedef struct measurements {
    int64_t count;
    vxm_measurement *groups;
} measurements;

/* As reference_compute. Not static, since python/test_reference.py calls these two. */
bool reference_measure(const char *step, const image *input, measurements *result);
void measurements_free(measurements *result);

static void take_stats(const step_call *call, const sample *s, vxm_measurement *m)
{
    long double sum = 0, squares = 0;
    for (int64_t i = 0; i < s->count; i++)
        sum += s->sorted[i];
    const long double mean = sum / s->count;
    for (int64_t i = 0; i < s->count; i++)
        squares += (s->sorted[i] - mean) * (s->sorted[i] - mean);
    m->count = (uint64_t)s->count;
    m->infinite = s->minus_infinite + s->plus_infinite;
    m->min = percentile_of(s, 0);
    m->max = percentile_of(s, 100);
    m->sum = (double)sum;
    m->mean = (double)mean;
    m->std = (double)sqrtl(squares / s->count);

    const char *text = call->bare ? call->bare : "";
    double *percents = allocate((int64_t)strlen(text), sizeof *percents);
    double *found = allocate((int64_t)strlen(text), sizeof *found);
    for (char *end; *text; text = end + (*end == ','), m->percentile_count++) {
        percents[m->percentile_count] = strtod(text, &end);
        found[m->percentile_count] = percentile_of(s, percents[m->percentile_count]);
    }
    m->percents = percents;
    m->percentiles = found;
}

/* Returns the bins that this group alone would have. */
static double choose_range(const step_call *call, const sample *s, vxm_measurement *m)
{
    const char *range = call_value(call, "range", NULL);
    const double width = call_number(call, "width", 0);
    char *comma;
    if (range) {
        m->low = strtod(range, &comma);
        m->high = strtod(comma + 1, NULL);
    } else {
        m->low = s->count ? percentile_of(s, 0) : 0;
        m->high = s->count ? percentile_of(s, 100) : 1;
    }
    if (width > 0)
        return floor((m->high - m->low) / width) + 1;
    if (m->low == m->high) {
        m->low -= 0.5;
        m->high += 0.5;
    }
    return call->bare ? strtod(call->bare, NULL) : 256;
}

/* False if two edges coincide. */
static bool count_bins(const step_call *call, const sample *s, int64_t bins, vxm_measurement *m)
{
    const double width = call_number(call, "width", 0);
    uint64_t *counts = allocate(bins, sizeof *counts);
    m->counts = counts;
    m->bins = bins;
    m->step = width > 0 ? width : (m->high - m->low) / (double)bins;
    if (width > 0)
        m->high = (double)bins * width + m->low;
    m->below = s->minus_infinite;
    m->above = s->plus_infinite;
    for (int64_t i = 0, bin = 0; i < s->count; i++) {
        while (bin + 1 < bins && s->sorted[i] >= reference_edge(m, bin + 1))
            bin++;
        if (s->sorted[i] < m->low)
            m->below++;
        else if (s->sorted[i] > m->high)
            m->above++;
        else
            counts[bin]++;
    }
    for (int64_t bin = 0; bin < bins; bin++)
        if (!(reference_edge(m, bin) < reference_edge(m, bin + 1)))
            return false;
    return true;
}

bool reference_measure(const char *step, const image *input, measurements *result)
{
    phrase text = phrase_of("%s", step);
    const step_call call = parse_call(text.text, NULL);
    const bool is_histogram = strcmp(call.name, "histogram") == 0;
    const int64_t count = group_count(&input->info, per_letters(&call));
    reference data = reference_of(input);
    sample *samples = allocate(count, sizeof *samples);
    *result = (measurements){count, allocate(count, sizeof *result->groups)};
    double bins = 0;
    for (int64_t g = 0; g < count; g++) {
        samples[g] = sample_create(&data, per_letters(&call), g);
        result->groups[g].kind = is_histogram ? VXM_HISTOGRAM : VXM_STATS;
        result->groups[g].nan = samples[g].nan;
        if (is_histogram)
            bins = fmax(bins, choose_range(&call, &samples[g], &result->groups[g]));
        else
            take_stats(&call, &samples[g], &result->groups[g]);
    }
    bool suits = bins <= MAX_BINS;
    for (int64_t g = 0; g < count; g++) {
        if (is_histogram && suits)
            suits = count_bins(&call, &samples[g], (int64_t)bins, &result->groups[g]);
        free(samples[g].sorted);
    }
    free(samples);
    reference_free(&data);
    if (!suits)
        measurements_free(result);
    return suits;
}

void measurements_free(measurements *result)
{
    for (int64_t g = 0; g < result->count; g++) {
        free((void *)result->groups[g].counts);
        free((void *)result->groups[g].percents);
        free((void *)result->groups[g].percentiles);
    }
    free(result->groups);
    *result = (measurements){0};
}

/* ---- One run ---- */

typedef struct measuring {
    phrase label;
    const char *pipeline;
    const image *input;
    layout layout;
    int cuda_ordinal;
} measuring;

static vxm_status run_into(const measuring *work, vxm_context *context, const vxm_sink *sink,
                           vxm_report **report, vxm_error *error)
{
    endpoint input = {
        .label = work->label.text, .layout = work->layout, .cuda_ordinal = work->cuda_ordinal};
    vxm_source *source = end_open_source(&input, work->input);
    vxm_pipeline *pipeline = NULL;
    *report = NULL;
    vxm_status status = vxm_pipeline_parse(work->pipeline, &pipeline, error);
    if (status == VXM_OK)
        status = vxm_run(context, source, pipeline, sink, NULL, report, error);
    vxm_pipeline_free(pipeline);
    end_close_source(&input, source, work->input);
    return status;
}

static vxm_status run(const measuring *work, vxm_context *context, vxm_report **report,
                      vxm_error *error)
{
    vxm_sink *sink;
    if (vxm_sink_to_report(NULL, 0, &sink, error) != VXM_OK)
        give_up("%s", error->message);
    const vxm_status status = run_into(work, context, sink, report, error);
    vxm_sink_free(sink);
    return status;
}

/* ---- Comparing ---- */

/* What a case must give: the reference's figures, and the very sums of its first run. */
typedef struct expectation {
    measurements reference;
    bool suits;
    vxm_report *first;
} expectation;

/* Takes over the report. */
static void judge(const char *label, vxm_status status, const vxm_error *error, vxm_report *report,
                  expectation *wanted)
{
    if (!wanted->suits) {
        expect_error(label, status, error, VXM_ERROR_ARGUMENT, "histogram");
    } else if (expect_ok(label, status, error) &&
               expect_near(label, "the number of groups",
                           (double)vxm_report_measurement_count(report),
                           (double)wanted->reference.count, 0)) {
        for (int64_t g = 0; g < wanted->reference.count; g++) {
            phrase group = phrase_of("%s, group %" PRId64, label, g);
            const vxm_measurement got = group_in(report, g);
            compare_measurements(group.text, &got, &wanted->reference.groups[g], 1e-12);
            if (wanted->first && got.kind == VXM_STATS) {
                const vxm_measurement first = group_in(wanted->first, g);
                phrase_add(&group, ", against the first run");
                compare_measurements(group.text, &got, &first, 0);
            }
        }
        if (!wanted->first) {
            wanted->first = report;
            return;
        }
    }
    vxm_report_free(report);
}

/* ---- Ways to run ---- */

enum { CAP_LEVELS = 7, SMALLEST_CAP = 64 << 10 };

typedef struct threads {
    phrase devices;
    const char *simd;
    int threads;
    vxm_context *contexts[CAP_LEVELS];
    int runs, tiled_runs;
} threads;

static threads thread_sets[2 * MAX_BACKENDS + 1];
static size_t threads_count;

static int open_threads(void **state)
{
    phrase everyone = {""};
    threads_count = 0;
    for (size_t b = 0; b < backend_count; b++) {
        const char *device = backends[b].device;
        thread_sets[threads_count++] =
            (threads){phrase_of("%s", device), backends[b].simd, .threads = 1};
        if (backends[b].simd && b + 1 < backend_count && backends[b + 1].simd)
            continue;
        thread_sets[threads_count++] = (threads){phrase_of("%s,%s", device, device), .threads = 4};
        phrase_add(&everyone, "%s%s", everyone.text[0] ? "," : "", device);
    }
    thread_sets[threads_count++] = (threads){everyone, .threads = 3};
    return 0;
}

static int close_threads(void **state)
{
    for (size_t c = 0; c < threads_count; c++)
        for (int level = 0; level < CAP_LEVELS; level++)
            vxm_context_free(thread_sets[c].contexts[level]);
    return 0;
}

/* Takes the first cap, from a small one up, that holds the counters and a tile. */
static void check_capped(measuring work, threads *team, expectation *wanted)
{
    const phrase start = work.label;
    /* The CPU reads most arrays where they lie, in one tile whatever the cap. */
    work.layout = team->runs % 2 ? work.layout : LAYOUT_CALLBACK;
    for (int level = 0; level < CAP_LEVELS; level++) {
        vxm_context_options options = VXM_INIT(vxm_context_options);
        options.devices = team->devices.text;
        options.simd = team->simd;
        options.threads = team->threads;
        options.memory = options.device_memory = (uint64_t)SMALLEST_CAP << (2 * level);
        vxm_error error;
        if (!team->contexts[level] &&
            vxm_context_create(&options, &team->contexts[level], &error) != VXM_OK)
            give_up("%s: %s", team->devices.text, error.message);
        work.label = phrase_of("%s on %s (%s), caps of %" PRIu64 "K, %s", start.text,
                               team->devices.text, team->simd ? team->simd : "default",
                               options.memory >> 10, layout_names[work.layout]);
        vxm_report *report;
        const vxm_status status = run(&work, team->contexts[level], &report, &error);
        if (status == VXM_ERROR_MEMORY && level + 1 < CAP_LEVELS)
            continue;
        int64_t tiles = 0, taken;
        for (size_t worker = 0; report && vxm_report_device(report, worker, &taken); worker++)
            tiles += taken;
        team->runs++;
        team->tiled_runs += report && tiles > vxm_report_passes(report);
        judge(work.label.text, status, &error, report, wanted);
        return;
    }
}

typedef enum cutting { WHOLE, ALSO_CAPPED } cutting;

/* `measured` is what the pipeline's last step gets. */
static void check_pipeline(const char *pipeline, const image *input, const image *measured,
                           const char *data_name, cutting cuts)
{
    const phrase label =
        phrase_of("[%s | %s | %s]", pipeline, info_phrase(&input->info).text, data_name);
    const char *last = strrchr(pipeline, '!') ? strrchr(pipeline, '!') + 2 : pipeline;
    if (!case_is_wanted(label.text) || find_step_test(last) != step_under_test)
        return;
    dice d = dice_from_text(label.text);
    expectation wanted = {0};
    wanted.suits = reference_measure(last, measured, &wanted.reference);
    for (size_t b = 0; b < backend_count; b++) {
        const int ordinal = backends[b].cuda_ordinal;
        for (int resident = 0; resident <= (ordinal >= 0); resident++) {
            measuring work = {label, pipeline, input,
                              resident ? random_cuda_layout(&d) : random_host_layout(&d), ordinal};
            phrase_add(&work.label, " on %s, %s", backends[b].name, layout_names[work.layout]);
            vxm_report *report;
            vxm_error error;
            const vxm_status status = run(&work, backends[b].context, &report, &error);
            judge(work.label.text, status, &error, report, &wanted);
        }
    }
    for (size_t c = 0; c < threads_count && cuts == ALSO_CAPPED; c++)
        check_capped((measuring){label, pipeline, input, random_host_layout(&d), -1},
                     &thread_sets[c], &wanted);
    vxm_report_free(wanted.first);
    measurements_free(&wanted.reference);
}

/* `steps` are separated by semicolons. */
static void check_steps(const char *steps, const image *input, const char *data_name, cutting cuts)
{
    phrase list = phrase_of("%s", steps);
    char *rest;
    for (char *step = strtok_r(list.text, ";", &rest); step; step = strtok_r(NULL, ";", &rest))
        check_pipeline(step, input, input, data_name, cuts);
}

static image random_image(vxm_type type, const char *shape, fill kind)
{
    dice d = dice_from_text(shape);
    return image_random(info_of(type, shape), kind, &d);
}

static void check_random(const char *steps, vxm_type type, const char *shape, fill kind,
                         cutting cuts)
{
    image input = random_image(type, shape, kind);
    check_steps(steps, &input, fill_names[kind], cuts);
    image_free(&input);
}

/* ---- Cases ---- */

#define STATS "stats 0,0.01,25,50,70,99.9,100"

static void every_type_and_kind_of_data(void **state)
{
    for (int type = 0; type < TYPE_COUNT; type++) {
        for (int kind = 0; kind < FILL_COUNT; kind++) {
            const fill usual = traits[type].is_float ? FILL_FEW_NON_FINITE : FILL_WIDE;
            if (kind == (int)usual)
                check_random(
                    "histogram 5000;histogram 65536 range=0,65536;histogram 1e6;"
                    "histogram 65536 range=-32768,32768 per=z;histogram 256 range=-128,128",
                    (vxm_type)type, "z3 y37 x131", usual, WHOLE);
            if (kind == (int)usual || !quick_run())
                check_random("histogram;histogram 1;histogram 7 range=-1,2.5;"
                             "histogram 256 range=0,256;histogram width=2.5 range=-10,1100;"
                             "stats;" STATS,
                             (vxm_type)type, "z3 y37 x131", (fill)kind, WHOLE);
        }
    }
}

static void awkward_shapes(void **state)
{
    static const char *const shapes[] = {"x1",       "x2",       "y3 x1",     "x4099",
                                         "y517 x9",  "t2 z3",    "y64 x256",  "x5 y7 z3 t2",
                                         "y7 x5 c3", "y3 x4099", "z131 y3 x5"};
    static const vxm_type types[] = {VXM_UINT8, VXM_UINT16, VXM_FLOAT32, VXM_FLOAT64};
    for (size_t s = 0; s < COUNT_OF(shapes); s++)
        for (size_t t = 0; t < COUNT_OF(types); t++)
            if (!quick_run() || t == s % COUNT_OF(types))
                check_random("histogram;histogram width=3;" STATS, types[t], shapes[s], FILL_NOISE,
                             WHOLE);
}

/* Each edge, as the type holds it, and its neighbours on either side. */
static image edges_image(vxm_type type, const vxm_measurement *bins, int64_t stride)
{
    const int64_t edges = bins->bins / stride + 1;
    image picture = image_create(info_of(type, phrase_of("y3 x%" PRId64, edges).text));
    for (int64_t i = 0; i < edges; i++) {
        const double edge = reference_edge(bins, i + 1 < edges ? i * stride : bins->bins);
        double near[3] = {round(edge) - 1, round(edge), round(edge) + 1};
        for (int k = 0; k < 3 && traits[type].is_float; k++) {
            const double towards[] = {-INFINITY, edge, INFINITY};
            near[k] = type == VXM_FLOAT64 ? nextafter(edge, towards[k])
                                          : nextafterf((float)edge, (float)towards[k]);
        }
        for (int k = 0; k < 3; k++)
            image_set(&picture, k * edges + i,
                      fmax(traits[type].lowest, fmin(near[k], traits[type].highest)));
    }
    return picture;
}

static void values_on_and_next_to_edges(void **state)
{
    static const struct {
        vxm_type type;
        double low, high;
    } ranges[] = {
        {VXM_FLOAT32, -0.1, 0.7},    {VXM_FLOAT64, 1.0 / 3, 1e3},  {VXM_UINT16, 10, 60010},
        {VXM_FLOAT32, 0, 1},         {VXM_FLOAT32, 1000, 1000.5},  {VXM_FLOAT32, -3e38, 3e38},
        {VXM_FLOAT32, 0, 1e-38},     {VXM_FLOAT64, -1e150, 1e140}, {VXM_INT32, -2e9, 2e9},
        {VXM_UINT32, 4.2e9, 4.29e9},
    };
    static const int64_t bin_counts[] = {256, 5000, 65536, 1000000};
    for (size_t r = 0; r < (quick_run() ? 3 : COUNT_OF(ranges)); r++) {
        for (size_t b = 0; b < COUNT_OF(bin_counts); b++) {
            vxm_measurement bins = {
                .bins = bin_counts[b], .low = ranges[r].low, .high = ranges[r].high};
            bins.step = (bins.high - bins.low) / (double)bins.bins;
            const bool thorough = r == 0 && !quick_run();
            image input = edges_image(ranges[r].type, &bins, thorough ? 1 : 1 + bins.bins / 10000);
            const phrase step = phrase_of("histogram %" PRId64 " range=%.17g,%.17g", bins.bins,
                                          bins.low, bins.high);
            check_steps(step.text, &input, "edges", thorough ? ALSO_CAPPED : WHOLE);
            image_free(&input);
        }
    }
}

/* More in one bin than a 16-bit counter holds, and neighbours in one 32-bit word. */
static void constant_and_peaked_data(void **state)
{
    static const vxm_type types[] = {VXM_UINT16, VXM_FLOAT32, VXM_UINT8, VXM_INT32, VXM_FLOAT64};
    for (size_t t = 0; t < (quick_run() ? 2 : COUNT_OF(types)); t++) {
        for (int spread = 0; spread <= 2; spread += 2) {
            image input = image_create(info_of(types[t], "z2 y300 x701"));
            dice d = {1};
            for (int64_t i = voxel_count(&input.info) - 1; i >= 0; i--)
                image_set(&input, i, 100 + (double)dice_between(&d, 0, spread));
            check_steps("histogram;histogram 5000 range=0,5000;histogram 65536 range=0,65536;"
                        "histogram 1e6 range=0,1000;histogram width=1;" STATS,
                        &input, spread ? "peaked" : "constant", WHOLE);
            image_free(&input);
        }
    }
}

static void data_without_finite_values(void **state)
{
    static const struct {
        const char *name;
        double values[3];
    } kinds[] = {{"all NaN", {NAN, -NAN, NAN}},
                 {"infinite", {INFINITY, -INFINITY, INFINITY}},
                 {"one finite value", {NAN, -INFINITY, 7}}};
    for (size_t k = 0; k < COUNT_OF(kinds); k++) {
        for (vxm_type type = VXM_FLOAT32; type <= VXM_FLOAT64; type++) {
            image input = image_create(info_of(type, "y37 x67"));
            for (int64_t i = voxel_count(&input.info) - 1; i >= 0; i--)
                image_set(&input, i, kinds[k].values[i % 3]);
            check_steps("histogram;histogram 9 range=-5,10;histogram width=0.25;" STATS, &input,
                        kinds[k].name, WHOLE);
            image_free(&input);
        }
    }
}

static void bins_too_fine_or_too_many_are_refused(void **state)
{
    check_random("histogram 1e6 range=1e15,1.0000000001e15;histogram width=1e-6", VXM_FLOAT32,
                 "y5 x7", FILL_NOISE, WHOLE);
}

static void groups_are_measured_apart(void **state)
{
    static const char *const shapes[] = {"t2 z3 c2 y5 x7", "y37 x5 c3", "p2 t2 c2 z3 y2 x3",
                                         "x5 y7 z3 t2", "z70 y3 x5"};
    static const char *const pers[] = {"c", "none", "t", "z", "tc", "cz", "ptcz"};
    static const vxm_type types[] = {VXM_UINT16, VXM_FLOAT32, VXM_INT8, VXM_FLOAT64};
    for (size_t s = 0; s < (quick_run() ? 2 : COUNT_OF(shapes)); s++) {
        for (size_t p = 0; p < COUNT_OF(pers); p++) {
            const phrase steps = phrase_of("histogram 10 per=%s;histogram width=7 per=%s;%s per=%s",
                                           pers[p], pers[p], STATS, pers[p]);
            check_random(steps.text, types[(s + p) % COUNT_OF(types)], shapes[s],
                         FILL_FEW_NON_FINITE, WHOLE);
        }
    }
}

/* Values that share their leading bits, so that each pass of a refinement decides something. */
static void percentiles_of_close_values_are_exact(void **state)
{
    static const struct {
        vxm_type type;
        double start, step;
    } series[] = {{VXM_FLOAT32, 1, 0x1p-23},       {VXM_FLOAT32, -0x1p-134, 0x1p-149},
                  {VXM_FLOAT64, -1, -0x1p-52},     {VXM_FLOAT64, 1, 0x1p-33},
                  {VXM_UINT32, 0x1p31 - 50000, 1}, {VXM_INT32, -50000, 1}};
    for (size_t s = 0; s < COUNT_OF(series); s++) {
        image input = image_create(info_of(series[s].type, "y100 x200"));
        dice d = {s};
        for (int64_t i = voxel_count(&input.info) - 1; i >= 0; i--)
            image_set(&input, i,
                      series[s].start + series[s].step * (double)dice_between(&d, 0, 99999));
        check_steps("stats 99.995,0.005,7,29,50,50,57,58,33.3333,1e-9", &input,
                    phrase_of("close to %g", series[s].start).text, WHOLE);
        image_free(&input);
    }
}

static void any_cap_and_any_workers_give_the_same(void **state)
{
    static const struct {
        vxm_type type;
        const char *shape;
        fill fill;
    } inputs[] = {{VXM_FLOAT32, "z9 c2 y131 x133", FILL_FEW_NON_FINITE},
                  {VXM_UINT16, "z19 y131 x259", FILL_NOISE},
                  {VXM_FLOAT64, "y301 x401", FILL_WIDE},
                  {VXM_FLOAT32, "y3 x70001", FILL_WIDE},
                  {VXM_UINT8, "y401 x401 c3", FILL_WIDE},
                  {VXM_INT32, "t3 z5 y67 x131", FILL_WIDE}};
    for (size_t i = 0; i < (quick_run() ? 1 : COUNT_OF(inputs)); i++)
        check_random("histogram;histogram 5000 per=z;stats;stats per=tz;" STATS, inputs[i].type,
                     inputs[i].shape, inputs[i].fill, ALSO_CAPPED);
    for (size_t c = 0; c < threads_count && all_cases_are_wanted(); c++)
        if (4 * thread_sets[c].tiled_runs < thread_sets[c].runs)
            note_failure("%s: only %d of %d runs had several tiles", thread_sets[c].devices.text,
                         thread_sets[c].tiled_runs, thread_sets[c].runs);
}

/* With this many groups a digit has 8 bits. */
static void percentiles_of_many_frames_are_exact(void **state)
{
    for (vxm_type type = VXM_UINT8; type <= VXM_FLOAT64; type++)
        if (!quick_run() || type == VXM_INT16)
            check_random("stats 0,12.5,50,100 per=z", type, "z33 y131 x133",
                         type < VXM_FLOAT32 ? FILL_WIDE : FILL_EDGES, ALSO_CAPPED);
}

/* A tile's halo must not be counted. These steps give the same bits with and without FMA. */
static void earlier_steps_are_measured(void **state)
{
    static const char *const earlier[] = {"median 3,3,3", "crop y=5:-5:2 c=1", "project max",
                                          "outliers 50 size=5 ! rescale uint8"};
    image input = random_image(VXM_FLOAT32, "z9 c2 y67 x133", FILL_FEW_NON_FINITE);
    for (size_t e = 0; e < (quick_run() ? 1 : COUNT_OF(earlier)); e++) {
        outcome got = job_run(&(job){.pipeline = earlier[e], .input = &input}, backends[0].context);
        if (expect_ok(earlier[e], got.status, &got.error)) {
            check_pipeline(phrase_of("%s ! histogram", earlier[e]).text, &input, &got.result,
                           "few-non-finite", ALSO_CAPPED);
            check_pipeline(phrase_of("%s ! %s", earlier[e], STATS).text, &input, &got.result,
                           "few-non-finite", ALSO_CAPPED);
        }
        image_free(&got.result);
    }
    image_free(&input);
}

static void counts_can_go_to_an_array(void **state)
{
    enum { BINS = 100, GROUPS = 3, COUNTS = BINS * GROUPS };
    image input = random_image(VXM_FLOAT32, "c3 y37 x67", FILL_NOISE);
    const measuring work = {{"counts in an array"}, "histogram 100", &input, LAYOUT_DENSE, -1};
    measurements wanted;
    assert_true(reference_measure(work.pipeline, &input, &wanted));
    for (size_t b = 0; b < backend_count; b++) {
        for (int64_t capacity = COUNTS - 1; capacity <= COUNTS; capacity++) {
            uint64_t counts[COUNTS + 1];
            memset(counts, 0xff, sizeof counts);
            vxm_array array = VXM_INIT(vxm_array);
            array.data = counts;
            vxm_sink *sink;
            vxm_report *report;
            vxm_error error;
            assert_ok(vxm_sink_to_report(&array, capacity, &sink, &error), &error);
            const vxm_status status = run_into(&work, backends[b].context, sink, &report, &error);
            if (capacity < COUNTS)
                expect_error(backends[b].name, status, &error, VXM_ERROR_ARGUMENT, "");
            else if (expect_ok(backends[b].name, status, &error))
                for (int g = 0; g < GROUPS; g++) {
                    vxm_measurement got = group_in(report, g);
                    assert_null(got.counts);
                    got.counts = counts + g * BINS;
                    compare_measurements(backends[b].name, &got, &wanted.groups[g], 0);
                }
            assert_true(counts[capacity] == UINT64_MAX);
            vxm_report_free(report);
            vxm_sink_free(sink);
        }
    }
    measurements_free(&wanted);
    image_free(&input);
}

static const struct CMUnitTest tests[] = {NOTING_TEST(every_type_and_kind_of_data),
                                          NOTING_TEST(awkward_shapes),
                                          NOTING_TEST(constant_and_peaked_data),
                                          NOTING_TEST(data_without_finite_values),
                                          NOTING_TEST(bins_too_fine_or_too_many_are_refused),
                                          NOTING_TEST(groups_are_measured_apart),
                                          NOTING_TEST(percentiles_of_close_values_are_exact),
                                          NOTING_TEST(percentiles_of_many_frames_are_exact),
                                          NOTING_TEST(any_cap_and_any_workers_give_the_same),
                                          NOTING_TEST(values_on_and_next_to_edges),
                                          NOTING_TEST(earlier_steps_are_measured),
                                          NOTING_TEST(counts_can_go_to_an_array),
                                          {0}};

static phrase draw(draft *state, const char *name)
{
    static const char *const histograms[] = {"", "50 range=0,1200", "7 per=none", "20 per=tz"};
    static const char *const statistics[] = {"", "1,50,99", "per=none", "25 per=tz"};
    dice *d = &state->dice;
    return phrase_of("%s %s", name,
                     strcmp(name, "stats") == 0 ? DICE_PICK(d, statistics)
                                                : DICE_PICK(d, histograms));
}

STEP_TEST(histogram) = {
    .name = "histogram",
    .tests = tests,
    .set_up = open_threads,
    .tear_down = close_threads,
    .draw = draw,
    .kind = "measurement",
};

STEP_TEST(stats) = {
    .name = "stats",
    .tests = tests,
    .set_up = open_threads,
    .tear_down = close_threads,
    .draw = draw,
    .kind = "measurement",
};
