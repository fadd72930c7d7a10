/* The reference, cases and random calls of match and keyed-argmax against their definitions, on
 * every back end and however they are cut. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "support/step_test.h"

/* The signals lie along t, or along x if there is no t. */
typedef struct search {
    vxm_type type;
    const char *shape;
    fill fill;
    int entries; /* 0 for keyed-argmax */
    int keys;    /* how many different ones; 0 for none */
    /* If not 0, entries and signals are decays whose time constants span this share. Then many
     * entries tie in float32. */
    double spread;
} search;

typedef struct problem {
    image signals, dictionary, keys, map;
    int64_t length, stride;
} problem;

static double signal_at(const problem *p, int64_t voxel, int64_t k)
{
    return image_get(&p->signals,
                     (voxel / p->stride * p->length + k) * p->stride + voxel % p->stride);
}

static double cosine(const problem *p, int64_t voxel, int64_t entry)
{
    long double product = 0, signal = 0, norm = 0;
    for (int64_t k = 0; k < p->length; k++) {
        const long double s = signal_at(p, voxel, k),
                          d = image_get(&p->dictionary, entry * p->length + k);
        product += s * d;
        signal += s * s;
        norm += d * d;
    }
    return (double)(product / sqrtl(signal) / sqrtl(norm));
}

static bool shares_key(const problem *p, int64_t voxel, int64_t entry)
{
    return image_get(&p->keys, entry) == image_get(&p->map, voxel);
}

/* Keys are far apart, and the map has one that no entry has. */
static image random_keys(vxm_image_info info, int count, dice *d)
{
    image keys = image_create(info);
    for (int64_t i = 0; i < voxel_count(&info); i++)
        image_set(&keys, i, (double)(dice_between(d, 0, count - 1) * 7 - 14));
    return keys;
}

static void fill_with_decays(image *rows, int64_t length, int64_t stride, double spread, dice *d)
{
    for (int64_t line = 0; line < voxel_count(&rows->info) / length; line++) {
        const double constant = (double)length / 3 * (1 + spread * dice_fraction(d));
        for (int64_t k = 0; k < length; k++)
            image_set(rows, (line / stride * length + k) * stride + line % stride,
                      exp(-(double)k / constant));
    }
}

static problem make_problem(const search *c, dice *d)
{
    problem p = {.signals = image_random(info_of(c->type, c->shape), c->fill, d), .stride = 1};
    vxm_image_info map = p.signals.info;
    const int axis = find_axis(&map, strchr(c->shape, 't') ? 't' : 'x');
    p.length = map.shape[axis];
    for (int a = axis + 1; a < map.ndim; a++)
        p.stride *= map.shape[a];
    drop_axis(&map, axis);
    map.type = dice_one_in(d, 2) ? VXM_INT16 : VXM_FLOAT32;
    p.map = random_keys(map, c->keys + 1, d);
    const int64_t entries = c->entries ? c->entries : p.length;
    p.keys = random_keys(info_of(VXM_INT32, phrase_of("x%" PRId64, entries).text),
                         c->keys + !c->keys, d);
    const vxm_image_info rows =
        info_of(c->spread > 0 ? c->type : (vxm_type)dice_between(d, 0, TYPE_COUNT - 1),
                phrase_of("y%" PRId64 " x%" PRId64, entries, p.length).text);
    p.dictionary = image_random(rows, c->fill, d);
    if (c->spread > 0) {
        fill_with_decays(&p.signals, p.length, p.stride, c->spread, d);
        fill_with_decays(&p.dictionary, p.length, 1, c->spread, d);
    }
    /* The last third repeats the first, so that it must never win. */
    const int64_t third = entries / 3, copies = entries - third;
    for (int64_t e = 0; e < third && c->entries; e++) {
        image_set(&p.keys, copies + e, image_get(&p.keys, e));
        for (int64_t k = 0; k < p.length; k++)
            image_set(&p.dictionary, (copies + e) * p.length + k,
                      image_get(&p.dictionary, e * p.length + k));
    }
    return p;
}

static void check_match(const char *label, const problem *p, const image *index, const image *score)
{
    const int64_t entries = voxel_count(&p->keys.info);
    /* The winner is the best in float64, whose own rounding this allows for. */
    const double allowed = 1e-14, rounded = score->info.type == VXM_FLOAT32 ? 6e-8 : allowed;
    for (int64_t v = 0; v < voxel_count(&index->info); v++) {
        double best = NAN;
        for (int64_t e = 0; e < entries; e++)
            best = shares_key(p, v, e) ? fmax(best, cosine(p, v, e)) : best;
        const int64_t winner = (int64_t)image_get(index, v);
        const double claimed = image_get(score, v);
        const bool right = isnan(best) ? winner == -1 && isnan(claimed)
                                       : winner >= 0 && winner < entries - entries / 3 &&
                                             shares_key(p, v, winner) &&
                                             best - cosine(p, v, winner) <= allowed &&
                                             fabs(claimed - best) <= rounded;
        if (!right) {
            note_failure("%s: voxel %" PRId64 " has entry %" PRId64 " at %.9g; the best is %.9g",
                         label, v, winner, claimed, best);
            return;
        }
    }
}

enum { ABOVE = 1, NONE = -7 };

static void check_argmax(const char *label, const problem *p, const image *index)
{
    for (int64_t v = 0; v < voxel_count(&index->info); v++) {
        double best = ABOVE, wanted = NONE;
        for (int64_t k = 0; k < p->length; k++) {
            if (shares_key(p, v, k) && signal_at(p, v, k) > best) {
                best = signal_at(p, v, k);
                wanted = (double)k;
            }
        }
        if (image_get(index, v) != wanted) {
            note_failure("%s: pixel %" PRId64 " is %g, not %g", label, v, image_get(index, v),
                         wanted);
            return;
        }
    }
}

enum { CAP_LEVELS = 6 };
static vxm_context *capped_contexts[MAX_BACKENDS][CAP_LEVELS];

/* With two workers, and the first cap from a small one up that holds a tile. */
static outcome run_capped(const job *work, const backend *target)
{
    const phrase devices = phrase_of("%s,%s", target->device, target->device);
    for (int level = 0;; level++) {
        const uint64_t cap = (uint64_t)1 << (16 + 2 * level);
        const vxm_context_options options = {sizeof options, devices.text,        cap, cap,
                                             .threads = 3,   .simd = target->simd};
        vxm_context **context = &capped_contexts[target - backends][level];
        vxm_error error;
        if (!*context)
            assert_ok(vxm_context_create(&options, context, &error), &error);
        outcome got = job_run(work, *context);
        if (got.status != VXM_ERROR_MEMORY || level == CAP_LEVELS - 1)
            return got;
        image_free(&got.result);
    }
}

static int close_contexts(void **state)
{
    for (size_t b = 0; b < backend_count; b++)
        for (int level = 0; level < CAP_LEVELS; level++)
            vxm_context_free(capped_contexts[b][level]);
    memset(capped_contexts, 0, sizeof capped_contexts);
    return 0;
}

/* Every back end must give the bits of the first, `first`. */
static void check_backend(const char *case_label, const search *c, const problem *p,
                          const backend *target, image *first, dice *d)
{
    const char *axis = strchr(c->shape, 't') ? "t" : "x",
               *keyed = c->keys ? "keys=image1 key-map=image2" : "";
    const phrase label = phrase_of("%s on %s", case_label, target->name);
    outcome got[2] = {0};
    bool ran = true;
    for (int r = 0; r < (c->entries ? 2 : 1); r++) {
        const phrase step =
            c->entries
                ? phrase_of("match image0 %s axis=%s result=%s", keyed, axis, r ? "score" : "index")
                : phrase_of("keyed-argmax %s axis=%s above=%d none=%d", keyed, axis, ABOVE, NONE);
        job work = {label.text, step.text, &p->signals,
                    .operands = {&p->dictionary, &p->keys, &p->map}};
        job_shuffle_layouts(&work, target->cuda_ordinal, d);
        got[r] = job_run(&work, target->context);
        ran &= expect_ok(label.text, got[r].status, &got[r].error);
        job_shuffle_layouts(&work, -1, d);
        outcome capped = run_capped(&work, target);
        if (ran)
            expect_bits(phrase_of("%s, capped", label.text).text, &capped, &got[r].result,
                        NANS_ARE_EQUAL);
        image_free(&capped.result);
    }
    if (ran && first[0].data) {
        for (int r = 0; r < (c->entries ? 2 : 1); r++)
            expect_bits(label.text, &got[r], &first[r], NANS_ARE_EQUAL);
    } else if (ran && c->entries) {
        check_match(label.text, p, &got[0].result, &got[1].result);
    } else if (ran) {
        check_argmax(label.text, p, &got[0].result);
    }
    const bool is_kept = ran && !first[0].data;
    for (int r = 0; r < 2; r++) {
        if (is_kept)
            first[r] = got[r].result;
        else
            image_free(&got[r].result);
    }
}

static void check_search(search c)
{
    const phrase label = phrase_of("[%s %s | %s | %d entries, %d keys]", traits[c.type].name,
                                   c.shape, fill_names[c.fill], c.entries, c.keys);
    if (!case_is_wanted(label.text) ||
        find_step_test(c.entries ? "match" : "keyed-argmax") != step_under_test)
        return;
    dice d = dice_from_text(label.text);
    problem p = make_problem(&c, &d);
    image first[2] = {0};
    for (size_t b = 0; b < backend_count; b++)
        check_backend(label.text, &c, &p, &backends[b], first, &d);
    image *const all[] = {&p.signals, &p.dictionary, &p.keys, &p.map, &first[0], &first[1]};
    for (size_t i = 0; i < COUNT_OF(all); i++)
        image_free(all[i]);
}

static void every_type_and_kind_of_data(void **state)
{
    for (int i = 0; i < (quick_run() ? 2 : TYPE_COUNT + FILL_COUNT); i++) {
        const vxm_type type = i < TYPE_COUNT ? (vxm_type)i : i % 2 ? VXM_FLOAT32 : VXM_FLOAT64;
        check_search((search){type, "t5 y7 x21", (fill)(i % FILL_COUNT), 150, i % 2 * 3, 0});
        check_search(
            (search){type, i % 2 ? "t40 y7 x21" : "y50 x70", (fill)(i % FILL_COUNT), 0, 4, 0});
    }
}

static void lengths_and_counts_around_the_tiles(void **state)
{
    static const search cases[] = {
        {VXM_FLOAT32, "y129 x2", FILL_NOISE, 129, 0, 0},
        {VXM_FLOAT32, "y1 x3", FILL_NOISE, 1, 0, 0},
        {VXM_UINT16, "z2 t17 y3 x5", FILL_NOISE, 300, 100, 0},
        {VXM_INT16, "y40 x32", FILL_WIDE, 128, 1, 0},
        {VXM_FLOAT32, "t33 y2 x65", FILL_FEW_NON_FINITE, 130, 2, 0},
        {VXM_INT16, "y9 x1000", FILL_WIDE, 40, 0, 0},
        {VXM_FLOAT32, "t2500 y2 x3", FILL_NOISE, 20, 2, 0},
        {VXM_UINT8, "y3000 x4", FILL_WIDE, 1500, 1400, 0},
        {VXM_FLOAT32, "t3000 y5 x9", FILL_TIES, 0, 50, 0},
        {VXM_FLOAT32, "y9 x30000", FILL_NOISE, 0, 3, 0},
    };
    for (size_t i = 0; i < (quick_run() ? 5 : COUNT_OF(cases)); i++)
        check_search(cases[i]);
}

static void entries_that_float32_cannot_tell_apart(void **state)
{
    static const search cases[] = {
        {VXM_FLOAT64, "y70 x17", FILL_NOISE, 6000, 0, 0.01},
        {VXM_FLOAT32, "t17 y3 x45", FILL_NOISE, 9000, 2, 3},
        {VXM_FLOAT32, "y5 x300", FILL_NOISE, 4500, 0, 0.3},
        {VXM_FLOAT64, "y130 x9", FILL_NOISE, 700, 0, 1e-4},
    };
    for (size_t i = 0; i < (quick_run() ? 1 : COUNT_OF(cases)); i++)
        check_search(cases[i]);
}

static void a_dictionary_larger_than_the_cap(void **state)
{
    check_search((search){VXM_FLOAT32, "t8 y2 x5", FILL_WIDE, 60000, 0, 0});
    check_search((search){VXM_UINT16, "t8 y4 x9", FILL_NOISE, 60000, 5, 0});
}

static const struct CMUnitTest tests[] = {NOTING_TEST(every_type_and_kind_of_data),
                                          NOTING_TEST(lengths_and_counts_around_the_tiles),
                                          NOTING_TEST(entries_that_float32_cannot_tell_apart),
                                          NOTING_TEST(a_dictionary_larger_than_the_cap),
                                          {0}};

static phrase draw_match(draft *state, const char *name)
{
    if (depth_of(state) < 2)
        return (phrase){""};
    const phrase shape = phrase_of("y20 x%" PRId64, depth_of(state));
    const phrase dictionary = draw_operand(state, info_of(VXM_FLOAT32, shape.text));
    return phrase_of("match %s axis=%c result=%s", dictionary.text, stack_axis_of(state),
                     dice_one_in(&state->dice, 2) ? "index" : "score");
}

static phrase draw_keyed_argmax(draft *state, const char *name)
{
    if (depth_of(state) < 2)
        return (phrase){""};
    const phrase shape = phrase_of("x%" PRId64, depth_of(state));
    const phrase keys =
        give_operand(state, random_keys(info_of(VXM_INT32, shape.text), 3, &state->dice));
    return phrase_of("keyed-argmax %s key-map=0 axis=%c", keys.text, stack_axis_of(state));
}

STEP_TEST(match) = {
    .name = "match",
    .tests = tests,
    .tear_down = close_contexts,
    .draw = draw_match,
    .kind = "search",
};

STEP_TEST(keyed_argmax) = {
    .name = "keyed-argmax",
    .tests = tests,
    .tear_down = close_contexts,
    .draw = draw_keyed_argmax,
    .kind = "search",
};
