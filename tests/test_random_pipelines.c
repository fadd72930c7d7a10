/* Random pipelines give the same bits however they are cut, fused, shared out and fed.
 * usage: test_random_pipelines [STEP]     with a step, a few pipelines that have it */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "support/backends.h"
#include "support/draft.h"
#include "support/harness.h"
#include "support/random_graph.h"
#include "support/random_pipeline.h"

enum { CAP_LEVELS = 7, SMALLEST_CAP = 48 << 10, MAX_SETUPS = 64 };

typedef enum capped { CAP_HOST = 1, CAP_DEVICE = 2, CAP_BOTH = 3 } capped;

/* A way to run. Contexts are slow to create on a GPU, so there is one for each cap, made when it
 * is first needed. */
typedef struct setup {
    phrase devices;
    const char *simd;
    int threads;
    capped capped;
    const backend *backend; /* NULL for a mix of them */
    vxm_context *contexts[CAP_LEVELS];
    int runs, tiled_runs, shared_runs;
} setup;

static setup setups[MAX_SETUPS];
static size_t setup_count;

static void add_setup(const char *first, const char *second, setup settings)
{
    if (setup_count == MAX_SETUPS)
        give_up("too many devices to mix");
    settings.devices = second ? phrase_of("%s,%s", first, second) : phrase_of("%s", first);
    setups[setup_count++] = settings;
}

static void add_setups_of(const backend *one)
{
    const setup alone = {.simd = one->simd, .threads = 1, .capped = CAP_HOST, .backend = one};
    setup other = alone;
    other.threads = 3;
    other.capped = one->simd ? CAP_HOST : CAP_DEVICE;
    add_setup(one->device, NULL, other);
    other.threads = 4;
    other.capped = CAP_BOTH;
    add_setup(one->device, one->device, other);
    add_setup(one->device, NULL, alone);
}

static int open_setups(void **state)
{
    open_backends(state);
    const backend *cpu = NULL;
    for (size_t b = 0; b < backend_count; b++) {
        add_setups_of(&backends[b]);
        if (backends[b].simd && backends[b].has_fma)
            cpu = &backends[b];
    }
    const setup mix = {.simd = cpu ? cpu->simd : NULL, .threads = 2, .capped = CAP_BOTH};
    for (size_t b = 0; b < backend_count; b++)
        for (size_t a = 0; a < backend_count && !backends[b].simd; a++)
            if (&backends[a] == cpu || (a < b && !backends[a].simd))
                add_setup(backends[a].device, backends[b].device, mix);
    if (cpu && !getenv("VOXMILL_TEST_DEVICES"))
        add_setup("all", NULL, mix);
    return 0;
}

static int close_setups(void **state)
{
    for (size_t s = 0; s < setup_count; s++)
        for (int level = 0; level < CAP_LEVELS; level++)
            vxm_context_free(setups[s].contexts[level]);
    return close_backends(state);
}

static uint64_t cap_at(int level)
{
    return (uint64_t)SMALLEST_CAP << (2 * level);
}

static vxm_context *context_at(setup *way, int level)
{
    vxm_context_options options = VXM_INIT(vxm_context_options);
    options.devices = way->devices.text;
    options.simd = way->simd;
    options.threads = way->threads;
    options.memory = way->capped & CAP_HOST ? cap_at(level) : 0;
    options.device_memory = way->capped & CAP_DEVICE ? cap_at(level) : 0;
    vxm_error error;
    if (!way->contexts[level] &&
        vxm_context_create(&options, &way->contexts[level], &error) != VXM_OK)
        give_up("%s: %s", way->devices.text, error.message);
    return way->contexts[level];
}

static phrase setup_phrase(const setup *way)
{
    static const char *const caps[] = {"", "host", "device", "host and device"};
    return phrase_of("%s (%s), %d threads, %s cap", way->devices.text,
                     way->simd ? way->simd : "default", way->threads, caps[way->capped]);
}

/* Takes the first cap, from a small one up, that holds a tile. */
static void check_capped(const random_pipeline *p, setup *way, const image *wanted)
{
    dice d = dice_from_text(phrase_of("%s %s", p->label.text, setup_phrase(way).text).text);
    job work = random_pipeline_job(p);
    const bool resident = dice_one_in(&d, 3) && way->backend;
    job_shuffle_layouts(&work, resident ? way->backend->cuda_ordinal : -1, &d);
    /* Tiles that are nearly all halo would take minutes of bilateral iterations. */
    const int first_level = strstr(p->text.text, "iterations=3") ? 2 : dice_one_in(&d, 3);
    const int cuts = draw_cuts(&d);
    for (int level = first_level; level < CAP_LEVELS; level++) {
        const phrase label = phrase_of("%s on %s of %" PRIu64 "K, cuts %d, %s", p->label.text,
                                       setup_phrase(way).text, cap_at(level) >> 10, cuts,
                                       job_layout_phrase(&work).text);
        work.label = label.text;
        force_cuts(cuts);
        outcome got = job_run(&work, context_at(way, level));
        force_cuts(0);
        const bool too_small = got.status == VXM_ERROR_MEMORY && level + 1 < CAP_LEVELS;
        if (!too_small)
            expect_bits(label.text, &got, wanted, way->backend ? NAN_BITS_COUNT : NANS_ARE_EQUAL);
        image_free(&got.result);
        if (!too_small) {
            way->runs++;
            way->tiled_runs += got.tiles > 1;
            way->shared_runs += got.busy_workers > 1;
            return;
        }
    }
}

static void check_step_by_step(const random_pipeline *p, const backend *target, const image *wanted)
{
    const phrase label = phrase_of("%s on %s, one step at a time", p->label.text, target->name);
    job work = random_pipeline_job(p);
    work.label = label.text;
    outcome latest = {0};
    for (int s = 0; s < p->step_count && latest.status == VXM_OK; s++) {
        image previous = latest.result;
        work.pipeline = p->steps[s].text;
        work.input = s == 0 ? &p->input : &previous;
        latest = job_run(&work, target->context);
        image_free(&previous);
    }
    expect_bits(label.text, &latest, wanted, NAN_BITS_COUNT);
    image_free(&latest.result);
}

static int forced_runs, runs_with_more_passes;

static void check_forced_cuts(const random_pipeline *p, int seed, const backend *target,
                              const outcome *uncut)
{
    const int cuts = 1 + seed * MAX_BACKENDS + (int)(target - backends);
    const phrase label =
        phrase_of("%s on %s, uncapped, cuts %d", p->label.text, target->name, cuts);
    job work = random_pipeline_job(p);
    work.label = label.text;
    force_cuts(cuts);
    outcome got = job_run(&work, target->context);
    force_cuts(0);
    expect_bits(label.text, &got, &uncut->result, NAN_BITS_COUNT);
    forced_runs++;
    runs_with_more_passes += got.passes > uncut->passes;
    image_free(&got.result);
}

/* Each seed takes every third of the setups, in turn. */
static void check_setups(const random_pipeline *p, int seed, const backend *of, const image *wanted)
{
    for (size_t s = 0; s < setup_count; s++)
        if (setups[s].backend == of && ((size_t)seed + s) % 3 == 0)
            check_capped(p, &setups[s], wanted);
}

static const char *chosen_step;

static random_pipeline pipeline_of_seed(int seed)
{
    static const char *const around[][2] = {{"", ""}, {"voxel ", " voxel"}, {"blur ", " extremum"}};
    if (!chosen_step)
        return random_pipeline_create(seed);
    const char *const *others = around[(size_t)seed / 2 % COUNT_OF(around)];
    return random_pipeline_of(seed, phrase_of("%s%s%s", others[0], chosen_step, others[1]).text);
}

static void check_seed(int seed)
{
    random_pipeline p = pipeline_of_seed(seed);
    image with_fma = {0};
    for (size_t b = 0; b < backend_count && case_is_wanted(p.label.text); b++) {
        const backend *target = &backends[b];
        const phrase label = phrase_of("%s on %s, uncapped", p.label.text, target->name);
        job work = random_pipeline_job(&p);
        work.label = label.text;
        outcome whole = job_run(&work, target->context);
        if (expect_ok(label.text, whole.status, &whole.error)) {
            check_step_by_step(&p, target, &whole.result);
            check_forced_cuts(&p, seed, target, &whole);
            check_setups(&p, seed, target, &whole.result);
            const bool comparable = target->has_fma && !p.varies_by_backend;
            if (comparable && with_fma.data) {
                expect_bits(phrase_of("%s, against the first back end with FMA", label.text).text,
                            &whole, &with_fma, NANS_ARE_EQUAL);
            } else if (comparable) {
                with_fma = whole.result;
                continue;
            }
        }
        image_free(&whole.result);
    }
    if (with_fma.data)
        check_setups(&p, seed, NULL, &with_fma);
    image_free(&with_fma);
    random_pipeline_free(&p);
}

/* Equal bits would prove little if the caps had cut nothing. */
static void check_that_jobs_were_cut(void)
{
    printf("Forced cuts: %d runs, %d with more passes\n", forced_runs, runs_with_more_passes);
    /* About 30% do: the planner draws a cut after one node in three, and many pipelines are short.
     */
    if (6 * runs_with_more_passes < forced_runs)
        note_failure("forced cuts added a pass to too few runs");
    for (size_t s = 0; s < setup_count; s++) {
        const setup *way = &setups[s];
        const phrase name = setup_phrase(way);
        printf("%s: %d runs, %d in several tiles, %d on several workers\n", name.text, way->runs,
               way->tiled_runs, way->shared_runs);
        /* A cap on the host alone need not cut the tiles of a device with memory of its own. */
        const bool must_cut = way->capped != CAP_HOST || way->simd;
        if (must_cut && 2 * way->tiled_runs <= way->runs)
            note_failure("%s: too few runs had several tiles", name.text);
        if (strchr(way->devices.text, ',') && way->shared_runs == 0)
            note_failure("%s: no run used several workers", name.text);
    }
}

static void same_bits_however_it_runs(void **state)
{
    const int seeds = seed_count(chosen_step ? 6 : quick_run() ? 30 : 180);
    for (int seed = 0; seed < seeds; seed++)
        check_seed(seed);
    if (all_cases_are_wanted() && seeds >= 100)
        check_that_jobs_were_cut();
}

/* ---- Pipelines that branch ---- */

/* Takes the first cap, from a small one up, that holds a tile. Returns whether it made several. */
static bool check_capped_graph(const random_graph *g, setup *way)
{
    dice d = dice_from_text(phrase_of("%s %s", setup_phrase(way).text, g->label.text).text);
    const int cuts = draw_cuts(&d), ordinal = dice_one_in(&d, 3) ? way->backend->cuda_ordinal : -1;
    for (int level = strstr(g->text.text, "iterations=3") ? 2 : dice_one_in(&d, 2);; level++) {
        const phrase label = phrase_of("%s on %s of %" PRIu64 "K, cuts %d", g->label.text,
                                       setup_phrase(way).text, cap_at(level) >> 10, cuts);
        force_cuts(cuts);
        const outcome got = random_graph_check(g, context_at(way, level), label.text, ordinal, d);
        force_cuts(0);
        if (got.status != VXM_ERROR_MEMORY || level + 1 == CAP_LEVELS)
            return expect_ok(label.text, got.status, &got.error) && got.tiles > got.passes;
    }
}

static void check_uncapped_graph(const random_graph *g, const backend *target, int cuts)
{
    const phrase label =
        phrase_of("%s on %s, uncapped, cuts %d", g->label.text, target->name, cuts);
    force_cuts(cuts);
    const outcome got = random_graph_check(g, target->context, label.text, target->cuda_ordinal,
                                           dice_from_text(label.text));
    force_cuts(0);
    expect_ok(label.text, got.status, &got.error);
}

/* The seeds take the back ends in turn, since those differ less than the graphs do. */
static void branches_give_the_bits_of_their_own_pipelines(void **state)
{
    const int seeds = chosen_step ? 0 : seed_count(quick_run() ? 24 : 240);
    int capped_runs = 0, tiled_runs = 0;
    for (int seed = 0; seed < seeds; seed++) {
        const backend *target = &backends[(size_t)seed % backend_count];
        random_graph g;
        random_graph_create(&g, seed, target->context);
        if (case_is_wanted(g.label.text)) {
            check_uncapped_graph(&g, target, 0);
            check_uncapped_graph(&g, target, 1 + seed);
            for (size_t s = 0; s < setup_count; s++) {
                if (setups[s].backend == target && ((size_t)seed / backend_count + s) % 3 == 0) {
                    tiled_runs += check_capped_graph(&g, &setups[s]);
                    capped_runs++;
                }
            }
        }
        random_graph_free(&g);
    }
    if (all_cases_are_wanted() && seeds >= 100 && 2 * tiled_runs <= capped_runs)
        note_failure("only %d of %d capped graphs had several tiles a pass", tiled_runs,
                     capped_runs);
}

int main(int argc, char **argv)
{
    chosen_step = argc > 1 ? argv[1] : NULL;
    /* A measurement gives no image to compare, and its own tests run it under caps. */
    if (chosen_step && is_measurement(chosen_step))
        return 0;
    const struct CMUnitTest tests[] = {NOTING_TEST(same_bits_however_it_runs),
                                       NOTING_TEST(branches_give_the_bits_of_their_own_pipelines)};
    return cmocka_run_group_tests(tests, open_setups, close_setups);
}
