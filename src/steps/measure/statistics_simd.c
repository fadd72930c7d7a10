/* The 32-bit build takes extremes and digits of voxels up to that size; the 64-bit one all else. */
#include <pthread.h>

#include "kernel/rows.h"
#include "steps/measure/statistics.h"

enum { TASK_VOXELS = 64 * STRETCH, CACHED_COUNTS = 1 << 16, AHEAD = 32 };

typedef struct statistics_job {
    const vxm_call *call;
    vxm_gathering gathering;
    int work;
    pthread_mutex_t lock; /* of the head */
} statistics_job;

static void take_extremes(uint64_t *head, const char *from, int type, int64_t count)
{
    _Alignas(64) key keys[STRETCH];
    load_keys(keys, from, type, size_of_type(type), count, 0, 0);
    const bool is_float = type >= VXM_FLOAT32;
    const key bottom = key_of_real(-(real)INFINITY, 0), top = key_of_real((real)INFINITY, 0);
    key highest = 0, lowest = KEY_NAN;
    EACH(i, count) {
        highest = keys[i] > highest ? keys[i] : highest;
        lowest = keys[i] < lowest ? keys[i] : lowest;
    }
    if (is_float && (lowest == bottom || highest >= top)) {
        key nans = 0, below = 0, above = 0;
        highest = 0;
        lowest = KEY_NAN;
        EACH(i, count) {
            const key value = keys[i], odd = (key)0 - ((value == bottom) | (value >= top));
            nans += value == KEY_NAN;
            below += value == bottom;
            above += value == top;
            highest = (value & ~odd) > highest ? value & ~odd : highest;
            lowest = (value | odd) < lowest ? value | odd : lowest;
        }
        head[VXM_NANS] += nans;
        head[VXM_BELOW] += below;
        head[VXM_ABOVE] += above;
    }
    if (lowest > highest)
        return;
    const uint64_t found[] = {vxm_key_of_double(value_of_key(highest, type, 0)),
                              ~vxm_key_of_double(value_of_key(lowest, type, 0))};
    for (int w = VXM_HIGHEST; w <= VXM_LOWEST; w++)
        head[w] = found[w] > head[w] ? found[w] : head[w];
}

static void take_sums(uint64_t *head, const char *from, const vxm_gathering gathering,
                      int64_t count)
{
    _Alignas(64) real values[STRETCH];
    uint64_t limbs[4] = {0};
    load_reals(values, from, gathering.type, size_of_type(gathering.type), count);
    EACH(i, count)
        vxm_add_to_sums(limbs, values[i], &gathering);
    for (int w = 0; w < 8; w++)
        head[VXM_SUMS + w] += vxm_word_of_limb(limbs[w / 2], w % 2);
}

/* Returns how many of the keys have the prefix. */
static int64_t find_digits(int32_t *restrict found, const char *from, const vxm_gathering gathering,
                           int64_t count)
{
    _Alignas(64) key keys[STRETCH];
    load_keys(keys, from, gathering.type, size_of_type(gathering.type), count, 0, 0);
    if (gathering.shift + __builtin_ctz((unsigned)gathering.bins.count) >=
        8 * size_of_type(gathering.type)) {
        EACH(i, count)
            found[i] = (int32_t)(keys[i] >> gathering.shift);
        return count;
    }
    int64_t kept = 0;
    EACH(i, count) {
        const key digit = (keys[i] >> gathering.shift) ^ (key)gathering.prefix;
        found[kept] = (int32_t)digit;
        kept += digit < (key)gathering.bins.count;
    }
    return kept;
}

typedef double doubles __attribute__((vector_size(VECTOR_BYTES)));
typedef int64_t longs __attribute__((vector_size(VECTOR_BYTES)));
typedef int32_t narrowed __attribute__((vector_size(VECTOR_BYTES / 2)));

INLINE longs choose(longs where, longs these, longs others)
{
    return (these & where) | (others & ~where);
}

/* Checks every estimate against its edges at once, and looks again at the few that fail. */
static void find_bins(int32_t *restrict found, const char *from, const vxm_gathering gathering,
                      int64_t count)
{
    enum { AT_ONCE = VECTOR_BYTES / 8 };
    const double rounder = 0x1.8p52;
    _Alignas(64) real values[STRETCH];
    const vxm_bins bins = gathering.bins;

    load_reals(values, from, gathering.type, size_of_type(gathering.type), count);
    longs doubts = {0};
    int64_t done = 0;
    for (; VXM_BITS == 64 && done + AT_ONCE <= count; done += AT_ONCE) {
        const doubles value = (doubles)load_bits((const char *)(values + done));
        const doubles shifted = (value - bins.low) * bins.scale - 0.5 + rounder,
                      bin = shifted - rounder;
        const longs holds = (value >= bin * bins.step + bins.low) &
                            (value < (bin + 1) * bins.step + bins.low) & (bin < bins.count);
        const longs beyond = (longs){0} + bins.count;
        longs counter = (longs)shifted | ~holds;
        counter = choose(value < bins.low, beyond + VXM_BELOW, counter);
        counter = choose(value > bins.high, beyond + VXM_ABOVE, counter);
        const narrowed counters = __builtin_convertvector(counter, narrowed);
        memcpy(found + done, &counters, sizeof counters);
        doubts |= counter;
    }
    for (int64_t i = any_bits((bit_vector)(doubts & 0x80000000)) ? 0 : done; i < count; i++)
        if (i >= done || found[i] < 0)
            found[i] = vxm_bin_of(&bins, values[i]);
}

static uint32_t *table_of(const statistics_job *job, int thread)
{
    return (uint32_t *)((char *)job->call->scratch +
                        (thread - 1) * vxm_thread_table_bytes(job->gathering.bins.count));
}

static uint64_t *state_at(const statistics_job *job, int64_t offset)
{
    return (uint64_t *)(vxm_view_at(&job->call->state, NULL) + offset);
}

/* The first thread counts straight into the state. */
static void count_stretch(const statistics_job *job, uint64_t *head, const char *from,
                          int64_t count, int thread)
{
    _Alignas(64) int32_t found[STRETCH];
    const int32_t length = job->gathering.bins.count;
    const bool is_long = length > CACHED_COUNTS;
    if (job->work == VXM_TAKE_BINS)
        find_bins(found, from, job->gathering, count);
    else
        count = find_digits(found, from, job->gathering, count);
    if (thread) {
        uint32_t *table = table_of(job, thread);
        EACH(i, count) {
            if (is_long && i + AHEAD < count)
                __builtin_prefetch(&table[found[i + AHEAD]], 1);
            table[found[i]]++;
        }
        return;
    }
    uint64_t *counts = state_at(job, job->gathering.counts);
    EACH(i, count) {
        if (is_long && i + AHEAD < count)
            __builtin_prefetch(&counts[vxm_min(found[i + AHEAD], length)], 1);
        ++*(found[i] < length ? &counts[found[i]] : &head[found[i] - length]);
    }
}

static vxm_status statistics_task(void *user, int64_t task, int thread, vxm_error *error)
{
    statistics_job *job = user;
    const vxm_view *in = &job->call->in;
    const int64_t end = vxm_min((task + 1) * TASK_VOXELS, vxm_view_voxels(in));
    uint64_t ours[VXM_HEAD_WORDS] = {0}, *head = state_at(job, job->gathering.head);
    for (int64_t at = task * TASK_VOXELS, count; at < end; at += count) {
        int64_t index[VXM_AXES];
        vxm_unflatten(at, in->count, index);
        count = vxm_min(vxm_min(STRETCH, end - at), in->count[VXM_X] - index[VXM_X]);
        if (job->work == VXM_TAKE_EXTREMES)
            take_extremes(ours, vxm_view_at(in, index), in->type, count);
        else if (job->work == VXM_TAKE_SUMS)
            take_sums(ours, vxm_view_at(in, index), job->gathering, count);
        else
            count_stretch(job, ours, vxm_view_at(in, index), count, thread);
    }
    pthread_mutex_lock(&job->lock);
    for (int w = 0; w < VXM_HEAD_WORDS; w++)
        head[w] = w > VXM_LOWEST ? head[w] + ours[w] : head[w] > ours[w] ? head[w] : ours[w];
    pthread_mutex_unlock(&job->lock);
    return VXM_OK;
}

static vxm_status add_tables_task(void *user, int64_t task, int thread, vxm_error *error)
{
    const statistics_job *job = user;
    const int64_t length = job->gathering.bins.count, first = task * TASK_VOXELS;
    uint64_t *restrict counts = state_at(job, job->gathering.counts);
    for (int other = 1; other < job->call->site.threads.count; other++) {
        const uint32_t *restrict table = table_of(job, other);
        for (int64_t i = first; i < vxm_min(first + TASK_VOXELS, length); i++)
            counts[i] += table[i];
        for (int w = VXM_NANS; !task && w <= VXM_ABOVE; w++)
            state_at(job, job->gathering.head)[w] += table[length + w];
    }
    return VXM_OK;
}

vxm_status VXM_SIMD(vxm_gather)(const vxm_call *call, const vxm_gathering *gathering, int work,
                                vxm_error *error)
{
    const int64_t voxels = vxm_view_voxels(&call->in), length = gathering->bins.count;
    const bool counts = work == VXM_TAKE_DIGITS || work == VXM_TAKE_BINS;
    vxm_call shared = *call;
    vxm_threads *threads = &shared.site.threads;
    statistics_job job = {&shared, *gathering, work, PTHREAD_MUTEX_INITIALIZER};
    if (counts)
        threads->count = (int)vxm_counting_threads(voxels, length, threads->count);
    if (counts && threads->count > 1)
        memset(call->scratch, 0, (size_t)((threads->count - 1) * vxm_thread_table_bytes(length)));
    VXM_TRY(vxm_parallel(threads, vxm_ceil_div(voxels, TASK_VOXELS), statistics_task, &job, error));
    return vxm_parallel(threads, counts ? vxm_ceil_div(length, TASK_VOXELS) : 0, add_tables_task,
                        &job, error);
}
