/* The rounds of the global statistics, and what follows from each. */
#include "steps/measure/statistics.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

/* A table for each value of each of more groups would take more than a second pass does. */
enum { MAX_GROUPS = 1 << 20, MAX_GROUPS_BY_VALUE = 16 };
/* More tables than this of 16-bit digits would crowd the memory cap. */
enum { MAX_LONG_TABLES = 32 };

__extension__ typedef __int128 wide_integer;

vxm_search *vxm_statistics_searches(const vxm_statistics *statistics, int64_t group)
{
    return (vxm_search *)(statistics->figures + statistics->group_count) +
           group * statistics->questions.percent_count;
}

void *vxm_statistics_room(const vxm_statistics *statistics, int64_t group)
{
    return (char *)vxm_statistics_searches(statistics, statistics->group_count) +
           group * statistics->questions.bytes_a_group;
}

int vxm_statistics_first_alike(const vxm_statistics *statistics, int64_t group, int search)
{
    const vxm_search *searches = vxm_statistics_searches(statistics, group);
    int first = 0;
    while (first < search && searches[first].prefix != searches[search].prefix)
        first++;
    return first;
}

static int digits_of(const vxm_statistics *statistics)
{
    return (int)vxm_ceil_div(8 * vxm_item_bytes(statistics->groups.type), statistics->digit_bits);
}

static int work_of(const vxm_statistics *statistics, int round)
{
    const vxm_questions *asked = &statistics->questions;
    if (statistics->by_value)
        return round ? 0 : VXM_TAKE_DIGITS;
    return (asked->extremes && round == 0 ? VXM_TAKE_EXTREMES : 0) |
           (asked->sums && round == 1 ? VXM_TAKE_SUMS : 0) |
           (asked->percent_count && round < digits_of(statistics) ? VXM_TAKE_DIGITS : 0) |
           (asked->lay_out_bins && round == asked->extremes ? VXM_TAKE_BINS : 0);
}

static double value_of(uint64_t key, vxm_type type)
{
    const uint64_t sign = (uint64_t)1 << (8 * vxm_type_size(type) - 1);
    const uint64_t bits = key & sign ? key ^ sign : ~key;
    if (type == VXM_FLOAT64)
        return (vxm_double_bits){.bits = bits}.value;
    if (type != VXM_FLOAT32)
        return (double)key -
               (type == VXM_INT8 || type == VXM_INT16 || type == VXM_INT32 ? (double)sign : 0);
    const uint32_t narrow = (uint32_t)bits;
    float value;
    memcpy(&value, &narrow, sizeof value);
    return value;
}

/* Then the counts of the values are the result, and need not leave the device. */
static bool has_a_bin_for_each_value(const vxm_statistics *statistics)
{
    const vxm_bins *bins = &statistics->figures[0].bins;
    return statistics->by_value && statistics->questions.lay_out_bins &&
           !statistics->questions.extremes && bins->step == 1 &&
           bins->low == value_of(0, statistics->groups.type) &&
           bins->count == 1 << statistics->digit_bits;
}

/* Sets the state's size for the round that comes next. */
static vxm_status plan_round(vxm_statistics *statistics, vxm_reduction *next, vxm_error *error)
{
    statistics->work = work_of(statistics, statistics->round);
    statistics->tables = statistics->table_length = 0;
    if (statistics->work & VXM_TAKE_DIGITS) {
        statistics->tables = statistics->round ? statistics->questions.percent_count : 1;
        statistics->table_length = (int64_t)1 << statistics->digit_bits;
    }
    if (statistics->work & VXM_TAKE_BINS && statistics->questions.lay_out_bins) {
        VXM_TRY(statistics->questions.lay_out_bins(statistics, error));
        statistics->tables = 1;
        statistics->table_length = statistics->figures[0].bins.count;
    }
    const int64_t counts = statistics->group_count * statistics->tables * statistics->table_length;
    if (counts > VXM_MAX_VIEW_VOXELS)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "%lld groups would need more than 2^30 counters: name fewer axes in per",
                        (long long)statistics->group_count);
    next->final_counts =
        statistics->work & VXM_TAKE_BINS || has_a_bin_for_each_value(statistics) ? counts : 0;
    next->state_bytes = 8 * (statistics->group_count * VXM_HEAD_WORDS + counts);
    return VXM_OK;
}

/* The power of two that brings `size` just below 2^bits. */
static double scale_for(double size, int bits)
{
    int exponent;
    frexp(size, &exponent);
    return ldexp(1, (int)vxm_min(bits - exponent, 1000));
}

vxm_gathering vxm_statistics_gathering(const vxm_statistics *statistics, int64_t group, int table)
{
    const vxm_figures *figures = &statistics->figures[group];
    vxm_gathering gathering = {
        .bins = figures->bins,
        .type = (int32_t)statistics->groups.type,
        .head = 8 * group * VXM_HEAD_WORDS,
        .counts = 8 * (statistics->group_count * VXM_HEAD_WORDS +
                       (group * statistics->tables + table) * statistics->table_length)};
    if (statistics->work & VXM_TAKE_DIGITS) {
        gathering.bins.count = (int32_t)statistics->table_length;
        gathering.shift = (digits_of(statistics) - 1 - statistics->round) * statistics->digit_bits;
        gathering.prefix = statistics->round
                               ? vxm_statistics_searches(statistics, group)[table].prefix
                                     << statistics->digit_bits
                               : 0;
    }
    if (statistics->work & VXM_TAKE_SUMS && figures->count) {
        gathering.centre = figures->min / 2 + figures->max / 2;
        gathering.scale = scale_for(fmax(-figures->min, figures->max), VXM_LIMB_BITS);
        gathering.spread_scale =
            scale_for(fmax(figures->max - gathering.centre, gathering.centre - figures->min),
                      VXM_LIMB_BITS / 2);
    }
    return gathering;
}

static void note_extremes(vxm_figures *figures, const uint64_t *head, uint64_t voxels)
{
    figures->count = voxels - figures->nan - figures->below - figures->above;
    figures->max = figures->count ? value_of(head[VXM_HIGHEST], VXM_FLOAT64) : NAN;
    figures->min = figures->count ? value_of(~head[VXM_LOWEST], VXM_FLOAT64) : NAN;
    figures->mean = figures->std = NAN;
}

static wide_integer total_of(const uint64_t *words)
{
    const wide_integer word = (wide_integer)1 << 32;
    return ((int64_t)words[1] * word + words[0]) * ((wide_integer)1 << VXM_LIMB_BITS) +
           (int64_t)words[3] * word + words[2];
}

static void note_sums(vxm_figures *figures, const uint64_t *head, const vxm_gathering *gathering)
{
    const long double count = (long double)figures->count, unit = 0x1p-40L / gathering->scale;
    const wide_integer sum = total_of(head + VXM_SUMS),
                       centre = (wide_integer)(gathering->centre / unit);
    const long double offset = (long double)(sum - centre * (wide_integer)figures->count) * unit /
                               count * gathering->spread_scale;
    const long double squares = (long double)total_of(head + VXM_SUMS + 4) * 0x1p-40L / count;
    figures->sum = (double)((long double)sum * unit);
    figures->mean = (double)((long double)sum * unit / count);
    figures->std = (double)(sqrtl(fmaxl(squares - offset * offset, 0)) / gathering->spread_scale);
}

static void note_values(vxm_figures *figures, const uint64_t *counts, int64_t length, vxm_type type)
{
    const int64_t lowest = (int64_t)value_of(0, type);
    wide_integer sum = 0;
    int64_t first = 0, last = length - 1;
    while (first < last && !counts[first])
        first++;
    while (last > first && !counts[last])
        last--;
    for (int64_t key = first; key <= last; key++) {
        figures->count += counts[key];
        sum += (wide_integer)counts[key] * (lowest + key);
    }
    const long double mean = (long double)sum / figures->count;
    long double squares = 0;
    for (int64_t key = first; key <= last; key++)
        squares += (long double)counts[key] * (lowest + key - mean) * (lowest + key - mean);
    figures->min = (double)(lowest + first);
    figures->max = (double)(lowest + last);
    figures->sum = (double)sum;
    figures->mean = (double)mean;
    figures->std = (double)sqrtl(squares / figures->count);
}

uint64_t vxm_rank_of_percent(double percent, uint64_t count)
{
    return (uint64_t)fmin(fmax(ceil((double)count * (percent / 100) - 1), 0), (double)count - 1);
}

/* From the last search to the first, whose table the others may share. */
static void note_digits(vxm_statistics *statistics, int64_t group, const uint64_t *counts)
{
    const vxm_figures *figures = &statistics->figures[group];
    for (int s = statistics->questions.percent_count - 1; s >= 0; s--) {
        vxm_search *search = &vxm_statistics_searches(statistics, group)[s];
        const uint64_t *table =
            counts + vxm_statistics_first_alike(statistics, group, s) * statistics->table_length;
        search->value = NAN;
        if (!figures->count)
            continue;
        if (!statistics->round)
            search->rank = figures->below +
                           vxm_rank_of_percent(statistics->questions.percents[s], figures->count);
        int64_t digit = 0;
        for (; digit + 1 < statistics->table_length && search->rank >= table[digit]; digit++)
            search->rank -= table[digit];
        search->prefix = search->prefix << statistics->digit_bits | (uint64_t)digit;
        search->value = value_of(search->prefix, statistics->groups.type);
    }
}

/* Replaces the counts of values in `state` by those of the bins. */
static vxm_status bin_values(vxm_statistics *statistics, vxm_value *state, vxm_error *error)
{
    VXM_TRY(statistics->questions.lay_out_bins(statistics, error));
    const int64_t bins = statistics->figures[0].bins.count;
    const uint64_t *values =
        (const uint64_t *)state->data + statistics->group_count * VXM_HEAD_WORDS;
    uint64_t *counts = calloc((size_t)(statistics->group_count * bins), sizeof *counts);
    if (!counts)
        return VXM_FAIL_MEMORY(error);
    for (int64_t group = 0; group < statistics->group_count;
         group++, values += statistics->table_length) {
        vxm_figures *figures = &statistics->figures[group];
        for (int64_t key = 0; key < statistics->table_length; key++) {
            if (!values[key])
                continue;
            const int32_t bin =
                vxm_bin_of(&figures->bins, value_of((uint64_t)key, statistics->groups.type));
            *(bin < bins                ? &counts[group * bins + bin]
              : bin == bins + VXM_BELOW ? &figures->below
                                        : &figures->above) += values[key];
        }
    }
    free(state->data);
    state->data = counts;
    return VXM_OK;
}

static void note_group(vxm_statistics *statistics, const vxm_node *round, int64_t group,
                       const char *state)
{
    vxm_figures *figures = &statistics->figures[group];
    const vxm_gathering gathering = vxm_statistics_gathering(statistics, group, 0);
    const uint64_t *head = (const uint64_t *)(state + gathering.head);
    if (statistics->work & (VXM_TAKE_EXTREMES | VXM_TAKE_BINS)) {
        figures->nan = head[VXM_NANS];
        figures->below = head[VXM_BELOW];
        figures->above = head[VXM_ABOVE];
    }
    if (statistics->work & VXM_TAKE_EXTREMES)
        note_extremes(figures, head, (uint64_t)statistics->group_voxels);
    if (statistics->work & VXM_TAKE_SUMS && figures->count)
        note_sums(figures, head, &gathering);
    if (statistics->by_value && !round->reduction.final_counts)
        note_values(figures, (const uint64_t *)(state + gathering.counts), statistics->table_length,
                    round->in.type);
    if (statistics->work & VXM_TAKE_DIGITS)
        note_digits(statistics, group, (const uint64_t *)(state + gathering.counts));
}

static vxm_status finish_round(vxm_node *node, vxm_error *error)
{
    vxm_statistics *statistics = node->table;
    vxm_value *state = node->needs[0];
    const vxm_reduction *round = &state->node->reduction;
    for (int64_t group = 0; group < statistics->group_count; group++)
        note_group(statistics, state->node, group, state->data);
    const uint64_t *counts = NULL;
    if (statistics->by_value && statistics->questions.lay_out_bins && !round->final_counts) {
        VXM_TRY(bin_values(statistics, state, error));
        counts = state->data;
    } else if (round->final_counts && state->bytes == round->state_bytes) {
        counts = (const uint64_t *)state->data + statistics->group_count * VXM_HEAD_WORDS;
    }
    if (!work_of(statistics, ++statistics->round))
        return statistics->questions.conclude(node, counts, error);
    return plan_round(statistics, &statistics->rounds[statistics->round]->reduction, error);
}

static void merge(const vxm_node *node, void *state, const void *other)
{
    const int64_t head_words = ((const vxm_statistics *)node->table)->group_count * VXM_HEAD_WORDS;
    uint64_t *ours = state;
    const uint64_t *theirs = other;
    for (int64_t i = 0; i < head_words; i++)
        ours[i] = i % VXM_HEAD_WORDS > VXM_LOWEST ? ours[i] + theirs[i]
                  : ours[i] > theirs[i]           ? ours[i]
                                                  : theirs[i];
    for (int64_t i = head_words; i < node->reduction.state_bytes / 8; i++)
        ours[i] += theirs[i];
}

static vxm_status add_round(vxm_statistics *statistics, int round, vxm_value *image,
                            vxm_value **noted, vxm_error *error)
{
    static const vxm_operator gathering = {.kind = VXM_GLOBAL_REDUCTION,
                                           .run = {vxm_statistics_gather, vxm_statistics_gather},
                                           .scratch_bytes = vxm_statistics_scratch,
                                           .merge = merge,
                                           .needs_float64 = true};
    static const vxm_operator noting = {.kind = VXM_HOST_FUNCTION, .compute = finish_round};
    vxm_node *node;
    VXM_TRY(vxm_add_node(&gathering, &image, &node, error));
    statistics->rounds[round] = node;
    node->out = statistics->groups;
    node->table = statistics;
    node->operations += statistics->questions.operations;
    if (round) {
        /* An estimate for the planner, until the round before has been noted. */
        node->reduction.state_bytes = statistics->rounds[0]->reduction.state_bytes;
        VXM_TRY(vxm_add_need(node, *noted, error));
    } else {
        VXM_TRY(plan_round(statistics, &node->reduction, error));
    }
    VXM_TRY(vxm_add_host_function(&noting, &image, 1, statistics, &node, error));
    *noted = node->results[0];
    return VXM_OK;
}

static bool is_named(const char *per, const vxm_image *image, int axis)
{
    const char *letter = vxm_same_name(per, "none") ? "" : per;
    for (; *letter; letter++)
        if (tolower((unsigned char)*letter) == image->letter[axis] ||
            (tolower((unsigned char)*letter) == 'z' && axis == VXM_Z))
            break;
    return *letter && image->letter[axis];
}

vxm_status vxm_start_statistics(const vxm_value *data, const vxm_argument *per,
                                const vxm_questions *questions, vxm_statistics **made,
                                vxm_error *error)
{
    vxm_image groups = *data->image;
    for (int a = 0; a < VXM_AXES; a++)
        if (!is_named(per->text, data->image, a))
            vxm_image_drop_axis(&groups, a);
    const int64_t count = vxm_product(groups.shape, VXM_AXES);
    if (count > MAX_GROUPS)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT, "per=%s makes more than 2^20 groups of %s",
                        per->text, vxm_image_string(data->image).text);
    const int64_t each =
        (int64_t)(sizeof(vxm_figures) + (size_t)questions->percent_count * sizeof(vxm_search));
    const int64_t bytes =
        (int64_t)sizeof(vxm_statistics) + count * (each + questions->bytes_a_group);
    vxm_statistics *statistics = *made = vxm_graph_allocate(data->node->graph, bytes);
    if (!statistics)
        return VXM_FAIL_MEMORY(error);
    statistics->bytes = bytes;
    statistics->questions = *questions;
    statistics->questions.extremes |= questions->percent_count > 0;
    statistics->groups = groups;
    statistics->group_count = count;
    statistics->group_voxels = vxm_product(data->image->shape, VXM_AXES) / count;
    return VXM_OK;
}

vxm_status vxm_add_statistics(vxm_value **image, const vxm_argument *per,
                              const vxm_questions *questions, vxm_statistics **made,
                              vxm_error *error)
{
    vxm_value *data = *image;
    VXM_TRY(vxm_start_statistics(data, per, questions, made, error));
    vxm_statistics *statistics = *made;
    const int64_t count = statistics->group_count;
    const int type_bits = 8 * (int)vxm_type_size(statistics->groups.type);
    const int64_t tables = count * (type_bits > 16 ? questions->percent_count : 1);
    statistics->digit_bits = type_bits == 8 || tables > MAX_LONG_TABLES ? 8 : 16;
    statistics->by_value = type_bits == statistics->digit_bits &&
                           (statistics->questions.extremes || questions->lay_out_bins) &&
                           (count <= MAX_GROUPS_BY_VALUE || questions->percent_count);
    /* Bins that do not depend on the data are checked at once. */
    if (statistics->by_value && questions->lay_out_bins && !questions->extremes)
        VXM_TRY(questions->lay_out_bins(statistics, error));
    for (int round = 0; work_of(statistics, round); round++)
        VXM_TRY(add_round(statistics, round, data, image, error));
    return VXM_OK;
}
