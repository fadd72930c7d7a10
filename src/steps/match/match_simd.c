/* Entries and voxels are listed by group, in rising order. A task takes a block of one group's
 * voxels, a lane each, through that group's entries, a few at a time. It lists the rounds whose
 * scores come near a lane's best so far, and at the end judges those that are still near. */
#include "graph/tally.h"
#include "kernel/rows.h"
#include "steps/match/match.h"

/* Build only for: 32 bits. */

enum { ENTRIES, VOXELS };
/* As many sums as fit in the registers beside their operands. */
enum { VECTORS = VECTOR_BYTES == 64 ? 4 : 2, AT_ONCE = 6, BLOCK = VECTORS * LANES };
enum { SHORTLIST_ROUNDS = 64 };
enum { SAMPLES_AHEAD = 32, TASK_VALUES = 1 << 16, SAMPLES_BETWEEN_GLANCES = 1 << 18 };

_Static_assert((int)BLOCK <= (int)VXM_MATCH_BLOCK, "a block must fit its scratch memory");

typedef struct search {
    const vxm_call *call;
    vxm_match_arguments a;
    char *scratch;
    const char *keys;
    int64_t share; /* of the entries or voxels, for a task that prepares them */
} search;

#define PLACE(type, offset) ((type *)(job->scratch + job->a.places.offset))

static double map_value_at(const search *job, const int64_t *index)
{
    const vxm_view *map = &job->call->operand[VXM_KEY_MAP];
    return job->a.matching.has_map ? value_at(vxm_view_at(map, index), map->type)
                                   : job->a.matching.key;
}

/* Whether the entry can win. Only the squares of float64 need scaling to stay in range, and a power
 * of two changes no bit of the row. */
INLINE bool prepare_entry(float *restrict row, vxm_entry_scales *scales, const char *from,
                          int64_t step, int type, int length)
{
    const double scale = type == VXM_FLOAT64 ? scale_of(from, step, type, length, -INFINITY) : 1,
                 norm = norm_of(from, step, type, length, scale, 0), factor = 1 / norm;
    if (!(norm > 0 && norm < INFINITY))
        return false;
    *scales = (vxm_entry_scales){scale, factor};
    WITH_ANY_TYPE(type, EACH(k, length) row[k] = narrowed(scaled(SAMPLE(k), scale, 0) * factor))
    return true;
}

static vxm_status prepare_entries(void *user, int64_t task, int thread, vxm_error *error)
{
    const search *job = user;
    const vxm_view *dictionary = &job->call->operand[VXM_DICTIONARY];
    const int length = job->a.matching.length, type = dictionary->type;
    const int64_t step = dictionary->layout.stride[VXM_X],
                  end = vxm_min(job->a.places.counts[ENTRIES], (task + 1) * job->share);
    const char *first = vxm_view_at(dictionary, NULL);
    for (int64_t entry = task * job->share; entry < end; entry++) {
        const char *from = first + entry * dictionary->layout.stride[VXM_Y];
        float *row = PLACE(float, rows[ENTRIES]) + entry * length;
        vxm_entry_scales *scales = PLACE(vxm_entry_scales, scales) + entry;
        const bool counts =
            type == VXM_FLOAT32 && step == sizeof(float)
                ? prepare_entry(row, scales, from, sizeof(float), VXM_FLOAT32, length)
                : prepare_entry(row, scales, from, step, type, length);
        PLACE(vxm_mark, marks[ENTRIES])[entry].group = counts ? 0 : -1;
    }
    return VXM_OK;
}

static void group_entries(const search *job)
{
    const vxm_match_arguments *a = &job->a;
    int32_t *slots = PLACE(int32_t, slots), last_group = -1;
    double last_key = NAN;
    for (int32_t entry = 0; entry < a->places.counts[ENTRIES] && a->matching.keyed; entry++) {
        vxm_mark *mark = PLACE(vxm_mark, marks[ENTRIES]) + entry;
        const double own = value_at(job->keys + entry * a->key_step, a->keys_type);
        if (mark->group < 0 || isnan(own)) {
            mark->group = -1;
            continue;
        }
        /* Entries mostly come sorted by key. */
        mark->group = own == last_key ? last_group
                                      : find_group(slots, a->places.slot_mask, job->keys,
                                                   a->key_step, a->keys_type, own);
        last_key = own;
        last_group = mark->group >= 0 ? mark->group : entry;
        if (mark->group >= 0)
            continue;
        uint32_t slot = slot_of(own, a->places.slot_mask);
        while (slots[slot])
            slot = (slot + 1) & (uint32_t)a->places.slot_mask;
        slots[slot] = entry + 1;
        mark->group = entry;
    }
}

static vxm_status mark_voxels(void *user, int64_t task, int thread, vxm_error *error)
{
    const search *job = user;
    const vxm_match_arguments *a = &job->a;
    const int64_t *count = job->call->state.count,
                  end = vxm_min(a->places.counts[VOXELS], (task + 1) * job->share);
    int64_t index[VXM_AXES];
    vxm_unflatten(task * job->share, count, index);
    for (int64_t number = task * job->share; number < end;
         number++, vxm_next_index(VXM_AXES, count, index)) {
        const int32_t group =
            !a->matching.keyed
                ? 0
                : find_group(PLACE(int32_t, slots), a->places.slot_mask, job->keys, a->key_step,
                             a->keys_type, key_of_voxel(&a->matching, map_value_at(job, index)));
        const bool counts =
            group >= 0 && scale_of(vxm_view_at(&job->call->in, index), a->in_step, a->in_type,
                                   a->matching.length, a->matching.noise) != 0;
        PLACE(vxm_mark, marks[VOXELS])[number].group = counts ? group : -1;
    }
    return VXM_OK;
}

/* Returns the number of items. */
static int32_t fill_lists(const search *job)
{
    const vxm_match_places *places = &job->a.places;
    vxm_group *groups = PLACE(vxm_group, groups), totals = {0};
    for (int of = ENTRIES; of <= VOXELS; of++)
        for (vxm_mark *mark = PLACE(vxm_mark, marks[of]), *end = mark + places->counts[of];
             mark < end; mark++)
            if (mark->group >= 0)
                mark->rank =
                    of == VOXELS ? groups[mark->group].voxels++ : groups[mark->group].entries++;
    for (int32_t g = 0; g < places->group_count; g++) {
        groups[g].first_entry = totals.entries;
        groups[g].first_voxel = totals.voxels;
        totals.entries += groups[g].entries;
        totals.voxels += groups[g].voxels;
        for (int32_t rank = 0; groups[g].entries && rank < groups[g].voxels; rank += BLOCK)
            PLACE(vxm_mark, items)[totals.first_item++] = (vxm_mark){g, rank};
    }
    for (int of = ENTRIES; of <= VOXELS; of++) {
        for (int32_t number = 0; number < places->counts[of]; number++) {
            const vxm_mark mark = PLACE(vxm_mark, marks[of])[number];
            if (mark.group >= 0)
                PLACE(int32_t, lists[of])
            [(of == VOXELS ? groups[mark.group].first_voxel : groups[mark.group].first_entry) +
                mark.rank] = number;
        }
    }
    return totals.first_item;
}

/* The rounds of AT_ONCE entries that may hold the winner of some lane of one vector. */
typedef struct shortlist {
    vector scores[SHORTLIST_ROUNDS][AT_ONCE], highest[SHORTLIST_ROUNDS];
    const int32_t *entries[SHORTLIST_ROUNDS];
    int count;
} shortlist;

/* The search for one block of voxels. */
typedef struct contest {
    /* For each lane, its best float32 score, and the least that can still win. */
    vector best[VECTORS], least[VECTORS], margins[VECTORS];
    shortlist shortlists[VECTORS];
    const search *job;
    const int32_t *end; /* of the group's list of entries */
    const char *signals[BLOCK];
    double scales[BLOCK];
    winner winners[BLOCK];
} contest;

INLINE bool any_reaches(vector scores, vector least)
{
    return any_bits((bit_vector)(scores >= least));
}

/* Entries that wait for their exact score, while their rows are fetched. */
typedef struct finalists {
    int32_t entries[BLOCK], lanes[BLOCK];
    int count;
} finalists;

static const char *row_of(const search *job, int32_t entry)
{
    const vxm_layout *layout = &job->a.dictionary;
    return (const char *)job->call->operand[VXM_DICTIONARY].memory + layout->offset +
           entry * layout->stride[VXM_Y];
}

static void score_finalists(contest *self, finalists *waiting)
{
    const search *job = self->job;
    const vxm_match_arguments *a = &job->a;
    /* The usual case as constants, for which the compiler makes a loop without switches. */
    const vxm_match_arguments floats = {.matching.length = a->matching.length,
                                        .in_step = sizeof(float),
                                        .in_type = VXM_FLOAT32,
                                        .dictionary.stride[VXM_X] = sizeof(float),
                                        .dictionary_type = VXM_FLOAT32};
    const bool are_floats = !a->matching.squares && a->in_step == sizeof(float) &&
                            a->in_type == VXM_FLOAT32 && a->dictionary_type == VXM_FLOAT32 &&
                            a->dictionary.stride[VXM_X] == sizeof(float);
    EACH(f, waiting->count) {
        const int32_t entry = waiting->entries[f], i = waiting->lanes[f];
        const vxm_entry_scales scales = PLACE(vxm_entry_scales, scales)[entry];
        const char *signal = self->signals[i], *row = row_of(job, entry);
        const double score = are_floats ? exact_score(&floats, signal, self->scales[i], row, scales)
                                        : exact_score(a, signal, self->scales[i], row, scales);
        self->winners[i] = better_of(self->winners[i], (winner){score, a->first_entry + entry + 1});
    }
    waiting->count = 0;
}

/* Scores in float64 whatever on the shortlist can still win, and empties it. */
static void judge(contest *self, int v)
{
    const search *job = self->job;
    shortlist *listed = &self->shortlists[v];
    finalists waiting;
    waiting.count = 0;
    for (int r = 0; r < listed->count; r++) {
        if (!any_reaches(listed->highest[r], self->least[v]))
            continue;
        EACH(e, vxm_min(AT_ONCE, self->end - listed->entries[r])) {
            const int32_t entry = listed->entries[r][e];
            for (unsigned lanes = lanes_set((key_vector)(listed->scores[r][e] >= self->least[v]));
                 lanes; lanes &= lanes - 1) {
                prefetch((uintptr_t)row_of(job, entry));
                prefetch((uintptr_t)row_of(job, entry) + CACHE_LINE);
                prefetch((uintptr_t)(PLACE(vxm_entry_scales, scales) + entry));
                waiting.entries[waiting.count] = entry;
                waiting.lanes[waiting.count++] = v * LANES + __builtin_ctz(lanes);
                if (waiting.count == BLOCK)
                    score_finalists(self, &waiting);
            }
        }
    }
    score_finalists(self, &waiting);
    listed->count = 0;
}

/* Drops the rounds that have fallen behind. Only if most remain are they judged already. */
static __attribute__((noinline)) void make_room(contest *self, int v)
{
    shortlist *listed = &self->shortlists[v];
    int kept = 0;
    for (int r = 0; r < listed->count; r++) {
        if (!any_reaches(listed->highest[r], self->least[v]))
            continue;
        memmove(listed->scores[kept], listed->scores[r], sizeof listed->scores[r]);
        listed->highest[kept] = listed->highest[r];
        listed->entries[kept++] = listed->entries[r];
    }
    listed->count = kept;
    if (kept > SHORTLIST_ROUNDS / 4 * 3)
        judge(self, v);
}

INLINE void score_entries(contest *self, const float *block, const float *rows, const int32_t *list,
                          int32_t count, int length, const int vectors)
{
    for (int32_t first = 0; first < count; first += AT_ONCE) {
        const float *weights[AT_ONCE];
        vector scores[AT_ONCE][VECTORS];
        UNROLL
        for (int e = 0; e < AT_ONCE; e++) {
            /* A last, short round repeats an entry. */
            weights[e] = rows + (int64_t)list[vxm_min(first + e, count - 1)] * length;
            UNROLL
            for (int v = 0; v < vectors; v++)
                scores[e][v] = splat(0);
        }
        for (int64_t k = 0; k < length; k++) {
            UNROLL
            for (int e = 0; e < AT_ONCE; e++) {
                UNROLL
                for (int v = 0; v < vectors; v++)
                    scores[e][v] = multiply_add_vector(
                        (vector)load_bits((const char *)(block + k * BLOCK + v * LANES)),
                        splat(weights[e][k]), scores[e][v]);
            }
        }
        bool is_full = false;
        UNROLL
        for (int v = 0; v < vectors; v++) {
            vector highest = scores[0][v];
            UNROLL
            for (int e = 1; e < AT_ONCE; e++)
                highest = higher_reals(highest, scores[e][v]);
            if (!any_reaches(highest, self->least[v]))
                continue;
            self->best[v] = higher_reals(highest, self->best[v]);
            self->least[v] = self->best[v] - self->margins[v];
            shortlist *listed = &self->shortlists[v];
            UNROLL
            for (int e = 0; e < AT_ONCE; e++)
                listed->scores[listed->count][e] = scores[e][v];
            listed->highest[listed->count] = highest;
            listed->entries[listed->count++] = list + first;
            is_full |= listed->count == SHORTLIST_ROUNDS;
        }
        for (int v = 0; is_full && v < vectors; v++)
            if (self->shortlists[v].count == SHORTLIST_ROUNDS)
                make_room(self, v);
    }
}

/* A lane without a voxel gets a best score that no entry reaches. */
static void start_contest(contest *self, const float *block, int length, int64_t count)
{
    EACH(v, VECTORS) {
        vector squares = splat(0);
        EACH(k, length) {
            const vector samples = (vector)load_bits((const char *)(block + k * BLOCK + v * LANES));
            squares = multiply_add_vector(samples, samples, squares);
        }
        EACH(i, LANES) {
            const bool has_voxel = v * LANES + i < count;
            self->margins[v][i] = has_voxel ? margin_of(squares[i], length) : 0;
            self->best[v][i] = has_voxel ? -INFINITY : INFINITY;
        }
        self->least[v] = self->best[v];
        self->shortlists[v].count = 0;
    }
    memset(self->winners, 0, sizeof self->winners);
}

static vxm_status search_block(void *user, int64_t task, int thread, vxm_error *error)
{
    const search *job = user;
    const vxm_call *call = job->call;
    const vxm_matching *matching = &job->a.matching;
    const vxm_mark item = PLACE(vxm_mark, items)[task];
    const vxm_group group = PLACE(vxm_group, groups)[item.group];
    const int length = matching->length, type = call->in.type;
    const int64_t count = vxm_min(BLOCK, group.voxels - item.rank), step = job->a.in_step;
    float *block = PLACE(float, rows[VOXELS]) + (int64_t)thread * VXM_MATCH_BLOCK * length;
    char *states[BLOCK];
    contest self;
    self.job = job;
    self.end = PLACE(int32_t, lists[ENTRIES]) + group.first_entry + group.entries;
    if (count < BLOCK)
        memset(block, 0, (size_t)length * BLOCK * sizeof *block);
    /* A group's voxels are scattered. */
    EACH(i, count) {
        int64_t index[VXM_AXES];
        vxm_unflatten(PLACE(int32_t, lists[VOXELS])[group.first_voxel + item.rank + i],
                      call->state.count, index);
        self.signals[i] = vxm_view_at(&call->in, index);
        states[i] = vxm_view_at(&call->state, index);
        EACH(k, vxm_min(length, SAMPLES_AHEAD))
            prefetch((uintptr_t)(self.signals[i] + k * step));
    }
    EACH(i, count) {
        const char *from = self.signals[i];
        const double scale = self.scales[i] = scale_of(from, step, type, length, matching->noise);
        WITH_ANY_TYPE(type, EACH(k, length) block[k * BLOCK + i] =
                                narrowed(scaled(SAMPLE(k), scale, matching->squares)))
    }
    start_contest(&self, block, length, count);
    /* With long signals, or many near ties, the group's entries take seconds. */
    const int32_t stretch = AT_ONCE * (1 + SAMPLES_BETWEEN_GLANCES / AT_ONCE / length);
    for (int32_t first = 0; first < group.entries; first += stretch) {
        if (call->site.threads.cancel && atomic_load(call->site.threads.cancel))
            return VXM_FAIL_CANCELLED(error);
        const int32_t *list = PLACE(int32_t, lists[ENTRIES]) + group.first_entry + first,
                      taken = (int32_t)vxm_min(stretch, group.entries - first);
        const float *rows = PLACE(float, rows[ENTRIES]);
        if (count <= BLOCK / 2)
            score_entries(&self, block, rows, list, taken, length, VECTORS / 2);
        else if (count <= BLOCK - LANES)
            score_entries(&self, block, rows, list, taken, length, VECTORS - 1);
        else
            score_entries(&self, block, rows, list, taken, length, VECTORS);
    }
    EACH(v, VECTORS)
        judge(&self, (int)v);
    EACH(i, count)
        raise_state(states[i], call->state_pitch, self.winners[i]);
    return VXM_OK;
}

static search search_of(const vxm_call *call)
{
    search job = {call, vxm_match_describe(call), call->scratch, NULL, 0};
    job.keys = job.a.matching.keyed ? vxm_view_at(&call->operand[VXM_KEYS], NULL) : NULL;
    job.share = vxm_max(1, TASK_VALUES / job.a.matching.length);
    return job;
}

vxm_status VXM_SIMD(vxm_match_search)(const vxm_call *call, vxm_error *error)
{
    search job = search_of(call);
    const vxm_threads *threads = &call->site.threads;
    memset(job.scratch, 0, (size_t)job.a.places.cleared);
    VXM_TRY(vxm_parallel(threads, vxm_ceil_div(job.a.places.counts[ENTRIES], job.share),
                         prepare_entries, &job, error));
    group_entries(&job);
    VXM_TRY(vxm_parallel(threads, vxm_ceil_div(job.a.places.counts[VOXELS], job.share), mark_voxels,
                         &job, error));
    const int32_t items = fill_lists(&job);
    if (items)
        __atomic_store_n(&((vxm_matching *)call->node->table)->flag, 1, __ATOMIC_RELAXED);
    return vxm_parallel(threads, items, search_block, &job, error);
}

static vxm_status store_results(void *user, int64_t task, int thread, vxm_error *error)
{
    const search *job = user;
    const vxm_call *call = job->call;
    const vxm_match_arguments *a = &job->a;
    const int64_t *count = call->state.count,
                  end = vxm_min(a->places.counts[VOXELS], (task + 1) * job->share);
    int64_t index[VXM_AXES];
    uint64_t tally[VXM_T2_COUNTS] = {0};
    vxm_unflatten(task * job->share, count, index);
    for (int64_t number = task * job->share; number < end;
         number++, vxm_next_index(VXM_AXES, count, index)) {
        const winner best = winner_at(vxm_view_at(&call->state, index), call->state_pitch);
        for (int which = 0; which < call->node->tally_count; which++)
            tally[which] += is_tallied(&a->matching, which, best);
        for (int r = 0; r < call->node->result_count; r++) {
            const double value =
                result_of(&a->matching, a->matching.results[r], best, vxm_view_at(&call->in, index),
                          a->in_step, a->in_type, map_value_at(job, index));
            WITH_ANY_TYPE(call->out[r].type,
                          *(voxel *)vxm_view_at(&call->out[r], index) = (voxel)value)
        }
    }
    for (int which = 0; which < call->node->tally_count; which++)
        vxm_tally_add(call->node, which, tally[which]);
    return VXM_OK;
}

vxm_status VXM_SIMD(vxm_match_results)(const vxm_call *call, vxm_error *error)
{
    search job = search_of(call);
    return vxm_parallel(&call->site.threads, vxm_ceil_div(job.a.places.counts[VOXELS], job.share),
                        store_results, &job, error);
}
