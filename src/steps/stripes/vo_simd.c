/* Vo's filters on the CPU, as phases whose tasks are strips, runs of views, or ranks. So even one
 * sinogram occupies every thread. */
#include "steps/stripes/strips.h"

/* Build only for: 32 bits. */

typedef struct vo_job vo_job;

/* What a task is given. */
typedef struct sinogram {
    const vxm_call *call;
    const vxm_vo *vo;
    int64_t number, pitch;
    int views, width, padded_width;
    float *values, *smooth, *runs, *rough, *ratios, *divisors;
    uint32_t *order;
    vxm_gap *gaps;
    void *room; /* the thread's own */
} sinogram;

typedef void phase(const sinogram *s, int part);

struct vo_job {
    const vxm_call *call;
    vxm_vo_scratch at;
    int64_t first, count; /* the sinograms in hand */
    phase *work;
    int64_t parts; /* of each */
};

static vxm_status run_task(void *user, int64_t task, int thread, vxm_error *error)
{
    const vo_job *job = user;
    const vxm_call *call = job->call;
    const vxm_vo_scratch *at = &job->at;
    char *own = (char *)call->scratch + task / job->parts * at->sinogram_bytes;
    const sinogram s = {.call = call,
                        .vo = call->node->table,
                        .number = job->first + task / job->parts,
                        .pitch = at->pitch,
                        .views = (int)call->in.count[VXM_Z],
                        .width = (int)call->in.count[VXM_X],
                        .padded_width = (int)at->strips * STRIP,
                        .values = (float *)(own + at->values),
                        .smooth = (float *)(own + at->smooth),
                        .runs = (float *)(own + at->runs),
                        .rough = (float *)(own + at->rough),
                        .ratios = (float *)(own + at->ratios),
                        .divisors = (float *)(own + at->divisors),
                        .order = (uint32_t *)(own + at->order),
                        .gaps = (vxm_gap *)(own + at->gaps),
                        .room = (char *)call->scratch + at->at_once * at->sinogram_bytes +
                                thread * at->room_bytes};
    job->work(&s, (int)(task % job->parts));
    return VXM_OK;
}

static vxm_status run_phase(vo_job *job, phase *work, int64_t parts, vxm_error *error)
{
    job->work = work;
    job->parts = parts;
    return vxm_parallel(&job->call->site.threads, job->count * parts, run_task, job, error);
}

static int columns_in(const sinogram *s, int strip)
{
    return (int)vxm_min(STRIP, s->width - strip * STRIP);
}

static float *column_at(const sinogram *s, int64_t x)
{
    return s->values + x / STRIP * s->pitch + x % STRIP;
}

/* ---- To and from the strips, STRIP views at a time ---- */

static void read_views(const sinogram *s, int part)
{
    const int64_t stride = s->call->in.layout.stride[VXM_Z];
    const char *top = vxm_sinogram_at(&s->call->in, s->number) + part * STRIP * stride;
    const int count = (int)vxm_min(STRIP, s->views - part * STRIP);
    key_vector not_finite = {0};
    EACH(strip, s->padded_width / STRIP) {
        float *square = s->values + strip * s->pitch + part * STRIP * STRIP;
        const char *from = top + strip * CACHE_LINE;
        const int columns = columns_in(s, (int)strip);
        if (count < STRIP || columns < STRIP) {
            memset(square, 0, STRIP * CACHE_LINE);
            EACH(view, count)
                memcpy(square + view * STRIP, from + view * stride, columns * sizeof(float));
        } else {
            EACH(view, STRIP) {
                prefetch((uintptr_t)(square + 2 * s->pitch + view * STRIP));
                memcpy(square + view * STRIP, from + view * stride, CACHE_LINE);
            }
        }
        for (int i = 0; i < STRIP * STRIP; i += LANES)
            not_finite |= (key_vector)(load_floats(square + i) * 0.0F != 0.0F);
    }
    if (any_bits((bit_vector)not_finite))
        __atomic_store_n(&((vxm_vo *)s->call->node->table)->flag, 1, __ATOMIC_RELAXED);
}

static void write_views(const sinogram *s, int part)
{
    const vxm_view *out = &s->call->out[0];
    const int64_t stride = out->layout.stride[VXM_Z], first = s->call->first[VXM_X];
    const int64_t count = vxm_min(STRIP, out->count[VXM_Z] - part * STRIP);
    char *top = vxm_sinogram_at(out, s->number) + part * STRIP * stride;
    for (int64_t x = 0, columns; x < out->count[VXM_X]; x += columns) {
        columns = vxm_min(STRIP - (first + x) % STRIP, out->count[VXM_X] - x);
        const float *from =
            column_at(s, first + x) + (s->call->first[VXM_Z] + part * STRIP) * STRIP;
        EACH(view, count) {
            char *to = top + view * stride + x * (int64_t)sizeof(float);
            prefetch((uintptr_t)(from + 2 * s->pitch + view * STRIP));
            if (columns == STRIP)
                memcpy(to, from + view * STRIP, CACHE_LINE);
            else
                memcpy(to, from + view * STRIP, (size_t)columns * sizeof(float));
        }
    }
}

/* ---- Finding stripes ---- */

static double sum_of_parts(const double *parts, int step)
{
    double sum = 0;
    EACH(part, VXM_SUM_PARTS)
        sum += parts[part * step];
    return sum;
}

static vxm_limits fit_limits(const sinogram *s)
{
    float *sorted = s->room;
    uint32_t *order = (uint32_t *)(sorted + s->width * STRIP);
    EACH(i, s->width * STRIP)
        sorted[i] = s->ratios[i / STRIP];
    sort_strip(sorted, order, s->width, 1, false, order + s->width * STRIP);
    const int fitted = vxm_fitted_ratios(s->width);
    double sums[VXM_SUM_PARTS] = {0}, moments[VXM_SUM_PARTS] = {0};
    for (int i = 0; i < fitted; i++) {
        const float ratio = sorted[(s->width / 4 + i) * STRIP];
        sums[i % VXM_SUM_PARTS] += ratio;
        moments[i % VXM_SUM_PARTS] += ratio * (i - (fitted - 1) * 0.5);
    }
    return vxm_fit_limits(sum_of_parts(sums, 1), sum_of_parts(moments, 1), sorted[0],
                          sorted[(s->width - 1) * STRIP], s->width, s->vo->snr);
}

/* ---- dead ---- */

static void measure_roughness(const sinogram *s, int strip)
{
    for (int first = 0; first < s->views; first += VXM_ROUGH_RUN) {
        const int count = (int)vxm_min(VXM_ROUGH_RUN, s->views - first);
        for (int x = strip * STRIP; x < (strip + 1) * STRIP; x += LANES) {
            const float *column = column_at(s, x);
            vector run[VXM_ROUGH_RUN + VXM_ROUGH_WINDOW - 1], sum = {0};
            vxm_walk walk = vxm_walk_from(first - VXM_ROUGH_BEFORE, s->views);
            EACH(i, VXM_ROUGH_RUN + VXM_ROUGH_WINDOW - 1)
                run[i] = load_floats(column + vxm_walk_on(&walk, s->views) * STRIP);
            EACH(i, count) {
                vector deviation;
                prefetch((uintptr_t)(column + (first + 2 * VXM_ROUGH_RUN + i) * STRIP));
                VXM_DEVIATION(deviation, run + i);
                sum += (vector)((key_vector)deviation & ~KEY_SIGN);
            }
            store_vector(s->runs + (int64_t)(first / VXM_ROUGH_RUN) * s->padded_width + x, sum);
        }
    }
    double sums[STRIP] = {0};
    EACH(run, vxm_ceil_div(s->views, VXM_ROUGH_RUN))
        EACH(x, STRIP)
            sums[x] += s->runs[run * s->padded_width + strip * STRIP + x];
    EACH(x, STRIP)
        s->rough[strip * STRIP + x] = vxm_saturate(sums[x]);
}

static void find_gaps(const sinogram *s, int part)
{
    smooth_row(s->ratios, s->rough, s->width, s->vo->large, s->room);
    EACH(x, s->width)
        s->ratios[x] = vxm_column_ratio(s->rough[x], s->ratios[x]);
    const vxm_limits limits = fit_limits(s);
    int dead_count = 0;
    for (int x = 0; x < s->width; x++)
        dead_count += vxm_is_dead(s->ratios, x, s->width, limits);
    for (int x = 0; x < s->width; x++)
        s->gaps[x] = vxm_gap_at(s->ratios, x, s->width, limits, dead_count);
}

static void fill_gaps(const sinogram *s, int strip)
{
    for (int x = strip * STRIP; x < strip * STRIP + columns_in(s, strip); x++) {
        const vxm_gap gap = s->gaps[x];
        if (gap.left == x)
            continue;
        const float *left = column_at(s, gap.left), *right = column_at(s, gap.right);
        float *dead = column_at(s, x);
        for (int i = 0; i < s->views * STRIP; i += STRIP)
            dead[i] = vxm_interpolate(left[i], right[i], gap.share);
    }
}

/* ---- large ---- */

static void sort_columns(const sinogram *s, int strip)
{
    sort_strip(s->values + strip * s->pitch, s->order + strip * s->pitch, s->views,
               columns_in(s, strip), false, s->room);
}

static void smooth_widely(const sinogram *s, int part)
{
    smooth_ranks(s->smooth + part * LANES * STRIP, s->values + part * LANES * STRIP, s->pitch,
                 s->width, s->vo->large, s->room);
}

static void sum_ranks(double *restrict parts, const float *restrict strip, int views)
{
    const int trimmed = vxm_trimmed_ranks(views);
    EACH(i, views - 2 * trimmed) {
        const float *line = strip + (trimmed + i) * STRIP;
        double *part = parts + i % VXM_SUM_PARTS * STRIP;
        prefetch_ahead(line);
#pragma GCC unroll 1
        EACH(x, STRIP)
            part[x] += line[x];
    }
}

static void compare_means(const sinogram *s, int strip)
{
    _Alignas(64) double own[VXM_SUM_PARTS * STRIP] = {0}, smoothed[VXM_SUM_PARTS * STRIP] = {0};
    sum_ranks(own, s->values + strip * s->pitch, s->views);
    sum_ranks(smoothed, s->smooth + strip * s->pitch, s->views);
    EACH(x, STRIP)
        s->ratios[strip * STRIP + x] =
            vxm_column_ratio(sum_of_parts(own + x, STRIP), sum_of_parts(smoothed + x, STRIP));
}

static void find_divisors(const sinogram *s, int part)
{
    const vxm_limits limits = fit_limits(s);
    for (int x = 0; x < s->padded_width; x++)
        s->divisors[x] = x < s->width ? vxm_divisor_at(s->ratios, x, s->width, limits) : 1;
}

/* Dividing can make values equal or reverse their order, so `sorting` must sort them again. Adding
 * 0 turns -0 into 0, as a sort does. */
static void level_columns(const sinogram *s, int strip)
{
    float *values = s->values + strip * s->pitch, divisors[STRIP];
    const float *smooth = s->smooth + strip * s->pitch, *given = s->divisors + strip * STRIP;
    EACH(x, STRIP)
        divisors[x] = given[x] != 0 ? given[x] : 1;
    for (int i = 0; i < s->views * STRIP; i += LANES) {
        prefetch_ahead(values + i);
        store_vector(values + i,
                     load_floats(values + i) / load_floats(divisors + i % STRIP) + 0.0F);
    }
    EACH(x, STRIP)
        for (int64_t i = x; given[x] == 0 && i < s->views * STRIP; i += STRIP)
            values[i] = smooth[i];
    if (s->vo->smooths_sorted)
        sort_strip(values, s->order + strip * s->pitch, s->views, columns_in(s, strip), true,
                   s->room);
}

/* ---- sorting ---- */

static void smooth_in_place(const sinogram *s, int part)
{
    float *ranks = s->values + part * LANES * STRIP;
    smooth_ranks(ranks, ranks, s->pitch, s->width, s->vo->size, s->room);
}

static void unsort_columns(const sinogram *s, int strip)
{
    float *values = s->values + strip * s->pitch, *unsorted = s->room;
    const uint32_t *order = s->order + strip * s->pitch;
    const int columns = columns_in(s, strip);
    for (int i = 0; i < s->views * STRIP; i += STRIP) {
        prefetch_ahead(order + i);
        prefetch_ahead(values + i);
        UNROLL
        for (int x = 0; x < STRIP; x++)
            if (x < columns)
                unsorted[(size_t)order[i + x] * STRIP + x] = values[i + x];
    }
    memcpy(values, unsorted, (size_t)s->views * CACHE_LINE);
}

static vxm_status filter_sinograms(vo_job *job, vxm_error *error)
{
    const vxm_vo *vo = job->call->node->table;
    const int64_t views = job->call->in.count[VXM_Z], strips = job->at.strips;
    const bool sorts = vo->levels_large || vo->smooths_sorted;
    const struct {
        bool is_needed;
        phase *work;
        int64_t parts;
    } phases[] = {{true, read_views, vxm_ceil_div(views, STRIP)},
                  {vo->fills_dead, measure_roughness, strips},
                  {vo->fills_dead, find_gaps, 1},
                  {vo->fills_dead, fill_gaps, strips},
                  {sorts, sort_columns, strips},
                  {vo->levels_large, smooth_widely, vxm_ceil_div(views, LANES)},
                  {vo->levels_large, compare_means, strips},
                  {vo->levels_large, find_divisors, 1},
                  {vo->levels_large, level_columns, strips},
                  {vo->smooths_sorted, smooth_in_place, vxm_ceil_div(views, LANES)},
                  {sorts, unsort_columns, strips},
                  {true, write_views, vxm_ceil_div(job->call->out[0].count[VXM_Z], STRIP)}};
    for (size_t p = 0; p < VXM_COUNT_OF(phases); p++)
        if (phases[p].is_needed)
            VXM_TRY(run_phase(job, phases[p].work, phases[p].parts, error));
    return VXM_OK;
}

vxm_status VXM_SIMD(vxm_vo_on_cpu)(const vxm_call *call, vxm_error *error)
{
    vo_job job = {.call = call,
                  .at =
                      vxm_lay_out_vo(call->node->table, call->in.count, call->site.threads.count)};
    const int64_t count = vxm_count_sinograms(call->in.count);
    for (; job.first < count; job.first += job.count) {
        job.count = vxm_min(job.at.at_once, count - job.first);
        VXM_TRY(filter_sinograms(&job, error));
    }
    return VXM_OK;
}
