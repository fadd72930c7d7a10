/* The wavelet filter on the CPU. */
#include "kernel/rows.h"
#include "steps/stripes/wavelet.h"

/* Build only for: 32 bits. */

enum {
    SET = VXM_WEIGHT_SET,
    BAND = VXM_WAVELET_BAND,
    /* The sums that are held in registers: for so many weights, and two vectors of columns. */
    WEIGHTS = VECTOR_BYTES == 64 ? 8 : 4
};

typedef struct wavelet_job {
    const vxm_call *call;
    const vxm_wavelet *wavelet;
    int64_t first; /* of the sinograms in hand */
    int64_t parts; /* the tasks for each */
    float *rooms;
} wavelet_job;

static float *profile_at(const wavelet_job *job, int64_t task, int64_t component)
{
    const vxm_wavelet *wavelet = job->wavelet;
    return (float *)job->call->scratch +
           (task / job->parts * wavelet->components + component) * wavelet->pitch;
}

static const float *weights_at(const vxm_wavelet *wavelet, int32_t offset)
{
    return (const float *)((const char *)wavelet + offset);
}

/* Sums a band of `count` rows, `pitch` values apart, by each weight of their sets. */
static void weigh_rows(float sums[SET][BAND], const float *rows, int64_t pitch, int64_t count,
                       const float *weights)
{
    for (int x = 0; x < BAND; x += 2 * LANES) {
        for (int first = 0; first < SET; first += WEIGHTS) {
            vector left[WEIGHTS] = {{0}}, right[WEIGHTS] = {{0}};
            EACH(r, count) {
                const vector a = (vector)load_once((const char *)(rows + r * pitch + x));
                const vector b = (vector)load_once((const char *)(rows + r * pitch + x + LANES));
                UNROLL
                for (int i = 0; i < WEIGHTS; i++) {
                    const vector weight = splat(weights[r * SET + first + i]);
                    left[i] = multiply_add_vector(weight, a, left[i]);
                    right[i] = multiply_add_vector(weight, b, right[i]);
                }
            }
            UNROLL
            for (int i = 0; i < WEIGHTS; i++) {
                store_vector(sums[first + i] + x, left[i]);
                store_vector(sums[first + i] + x + LANES, right[i]);
            }
        }
    }
}

static vxm_status project_band(void *user, int64_t task, int thread, vxm_error *error)
{
    const wavelet_job *job = user;
    const vxm_wavelet *wavelet = job->wavelet;
    const vxm_view *in = &job->call->in;
    const int64_t views = in->count[VXM_Z], stride = in->layout.stride[VXM_Z];
    const int64_t x = task % job->parts * BAND, columns = vxm_min(BAND, in->count[VXM_X] - x);
    const char *top =
        vxm_sinogram_at(in, job->first + task / job->parts) + x * (int64_t)sizeof(float);
    _Alignas(64) float run[VXM_PROJECTED_RUN * BAND], sums[SET][BAND];
    if (columns < BAND)
        memset(run, 0, sizeof run);
    EACH(component, wavelet->components)
        memset(profile_at(job, task, component) + x, 0, sizeof *sums);
    int not_finite = 0;
    for (int64_t first = 0; first < views; first += VXM_PROJECTED_RUN) {
        const int64_t count = vxm_min(VXM_PROJECTED_RUN, views - first);
        EACH(view, count) {
            const char *from = top + (first + view) * stride;
            for (size_t line = 0; line <= sizeof *sums; line += CACHE_LINE)
                prefetch((uintptr_t)from + 8 * stride + line);
            memcpy(run + view * BAND, from, (size_t)columns * sizeof(float));
        }
        EACH(i, count * BAND)
            not_finite |= !is_finite(run[i]);
        for (int64_t set = 0; set < wavelet->components; set += SET) {
            weigh_rows(sums, run, BAND, count,
                       weights_at(wavelet, wavelet->analysis) + set * views + first * SET);
            EACH(i, vxm_min(SET, wavelet->components - set)) {
                float *profile = profile_at(job, task, set + i) + x;
                EACH(c, BAND)
                    profile[c] += sums[i][c];
            }
        }
    }
    if (not_finite)
        __atomic_store_n(&((vxm_wavelet *)job->call->node->table)->flag, 1, __ATOMIC_RELAXED);
    return VXM_OK;
}

static void add_scaled(float *restrict sums, const float *restrict values, float tap, int count)
{
    EACH(i, count)
        sums[i] = multiply_add(tap, values[i], sums[i]);
}

/* `room` gets the even and the odd values that the taps read, apart. */
static void halve(float *to, const float *from, int width, const float *taps, float *room)
{
    const int count = (width + 1) / 2, padded = count + VXM_WAVELET_TAPS / 2 - 1;
    for (int i = 0, j = vxm_first_tapped(0, 2 * count); i < padded; i++) {
        room[i] = from[j];
        room[padded + i] = from[j + 1 < width ? j + 1 : j];
        j = j + 2 < 2 * count ? j + 2 : 0;
    }
    memset(to, 0, (size_t)count * sizeof *to);
    for (int t = 0; t < VXM_WAVELET_TAPS; t++)
        add_scaled(to, room + t % 2 * padded + t / 2, taps[t], count);
}

static void double_up(float *to, const float *from, int width, const float *taps, float *room)
{
    enum { REACH = VXM_WAVELET_TAPS / 2 - 1 };
    const int count = (width + 1) / 2;
    for (int i = count + REACH - 1, j = vxm_last_tapping(width - 1, count); i >= 0; i--) {
        room[i] = from[j];
        j = (j ? j : count) - 1;
    }
    float *sums = room + count + REACH;
    memset(sums, 0, 2 * (size_t)count * sizeof *sums);
    for (int t = 0; t < VXM_WAVELET_TAPS; t++)
        add_scaled(sums + t % 2 * count, room + REACH - t / 2, taps[t], count);
    EACH(x, width)
        to[x] = sums[x % 2 * count + x / 2];
}

static vxm_status filter_profile(void *user, int64_t task, int thread, vxm_error *error)
{
    const wavelet_job *job = user;
    const vxm_wavelet *wavelet = job->wavelet;
    const int32_t *start = wavelet->start;
    const int64_t component = task % job->parts;
    float *profile = profile_at(job, task, component);
    float *room = job->rooms + thread * vxm_wavelet_room(wavelet);
    int own = 0;
    while (component >= wavelet->first[own + 1])
        own++;
    for (int level = 0; level <= own; level++)
        halve(profile + start[level + 1], profile + start[level], wavelet->width[level],
              level == own ? wavelet->high : wavelet->low, room);
    for (int level = own; level >= 0; level--)
        double_up(profile + start[level], profile + start[level + 1], wavelet->width[level],
                  level == own ? wavelet->high : wavelet->low, room);
    return VXM_OK;
}

/* For one set of views. */
static vxm_status subtract_profiles(void *user, int64_t task, int thread, vxm_error *error)
{
    const wavelet_job *job = user;
    const vxm_wavelet *wavelet = job->wavelet;
    const vxm_view *in = &job->call->in, *out = &job->call->out[0];
    const int64_t first_view = job->call->first[VXM_Z], first_column = job->call->first[VXM_X];
    const int64_t set = (first_view / SET + task % job->parts) * SET;
    const int64_t end_view = vxm_min(set + SET, first_view + out->count[VXM_Z]);
    const int64_t end_column = first_column + out->count[VXM_X];
    const char *from = vxm_sinogram_at(in, job->first + task / job->parts);
    char *to = vxm_sinogram_at(out, job->first + task / job->parts);
    _Alignas(64) float sums[SET][BAND];
    for (int64_t band = first_column / BAND * BAND; band < end_column; band += BAND) {
        weigh_rows(sums, profile_at(job, task, 0) + band, wavelet->pitch, wavelet->components,
                   weights_at(wavelet, wavelet->synthesis) + set * wavelet->components);
        const int64_t x = vxm_max(band, first_column), count = vxm_min(band + BAND, end_column) - x;
        for (int64_t view = vxm_max(set, first_view); view < end_view; view++) {
            const float *pixels = (const float *)(from + view * in->layout.stride[VXM_Z]) + x;
            float *results =
                (float *)(to + (view - first_view) * out->layout.stride[VXM_Z]) + x - first_column;
            EACH(c, count)
                results[c] = settle_nan(pixels[c] - sums[view - set][x - band + c]);
        }
    }
    return VXM_OK;
}

vxm_status VXM_SIMD(vxm_wavelet_on_cpu)(const vxm_call *call, vxm_error *error)
{
    const vxm_wavelet *wavelet = call->node->table;
    const int64_t count = vxm_count_sinograms(call->in.count), first_view = call->first[VXM_Z];
    const int64_t at_once = vxm_sinograms_at_once(call->in.count, call->site.threads.count);
    const struct {
        vxm_task_fn work;
        int64_t parts;
    } phases[] = {
        {project_band, vxm_ceil_div(call->in.count[VXM_X], BAND)},
        {filter_profile, wavelet->components},
        {subtract_profiles, vxm_ceil_div(first_view % SET + call->out[0].count[VXM_Z], SET)}};
    wavelet_job job = {.call = call,
                       .wavelet = wavelet,
                       .rooms =
                           (float *)call->scratch + at_once * wavelet->components * wavelet->pitch};
    for (; job.first < count; job.first += at_once) {
        for (size_t p = 0; p < VXM_COUNT_OF(phases); p++) {
            job.parts = phases[p].parts;
            VXM_TRY(vxm_parallel(&call->site.threads,
                                 vxm_min(at_once, count - job.first) * job.parts, phases[p].work,
                                 &job, error));
        }
    }
    return VXM_OK;
}
