#include "steps/regions/intensities.h"

#include <stdlib.h>
#include <string.h>

#include "steps/measure/statistics.h"

#define VXM_BITS 64
#include "steps/regions/fixed_point.h"

/* A block's sum must fit one word. A percentile's digits are as long as its counters allow. */
enum {
    MOST_SUM_BITS = 46,
    SHORTEST_DIGIT = 4,
    LONGEST_DIGIT = 11,
    USUAL_COUNTERS = 1 << 19,
    VOXELS_A_COUNTER = 64
};
enum { MOST_DIGIT_ROUNDS = 64 / SHORTEST_DIGIT };

__extension__ typedef unsigned __int128 wide_sum;

typedef struct gathering {
    const vxm_region_index *index;
    vxm_overlay overlay;
    vxm_intensity_layout layout;
    double percents[VXM_MAX_NUMBERS];
    vxm_node *first, *sums, *digits[MOST_DIGIT_ROUNDS];
    int round, round_count; /* of the digits */
} gathering;

static bool is_float(const vxm_intensity_layout *layout)
{
    return layout->type >= VXM_FLOAT32;
}

static int key_bits(const vxm_intensity_layout *layout)
{
    return layout->type == VXM_FLOAT64 ? 64 : 32;
}

static int64_t row_count(const gathering *self)
{
    return vxm_size_mul(vxm_row_count(self->index), self->overlay.copies);
}

/* ---- Reading a row ---- */

typedef struct extremes {
    uint64_t lowest, highest, count;
} extremes;

static extremes extremes_of(const vxm_intensity_layout *layout, const uint64_t *state, int64_t row,
                            uint64_t voxels)
{
    const uint64_t *words = state + row * layout->row_words[0];
    const uint64_t count = is_float(layout) ? words[layout->words[0].count] : voxels;
    return key_bits(layout) == 64 ? (extremes){~words[1], words[0], count}
                                  : (extremes){~words[0] >> 32, words[0] & UINT32_MAX, count};
}

static double number_of(uint64_t ordered, vxm_type type)
{
    if (type != VXM_FLOAT32)
        return value_of_key(ordered, type, 0);
    const uint32_t bits = (uint32_t)vxm_bits_of_key(ordered, 32);
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static wide_sum sum_at(const uint64_t *words, bool is_wide)
{
    return words[0] | (wide_sum)(is_wide ? words[1] : 0) << 64;
}

/* Integers of up to 16 bits in objects of usual size, whose sums a double holds exactly. A table
 * may have millions of rows, and this spares each the wide division and the long doubles. */
static void read_short_sums(vxm_type type, uint64_t count, uint64_t sum, uint64_t squares,
                            vxm_datum *cells)
{
    const wide_sum scatter = (wide_sum)count * squares - (wide_sum)sum * sum;
    cells[0].real = (double)((int64_t)sum - (int64_t)(count * key_bias(type)));
    cells[1].real = cells[0].real / (double)(int64_t)count;
    cells[2].real = sqrt((double)(int64_t)(scatter >> 32) * 0x1p32 + (uint32_t)scatter) /
                    (double)(int64_t)count;
}

static void read_sums(const vxm_intensity_layout *layout, extremes found, wide_sum sum,
                      wide_sum squares, vxm_datum *cells)
{
    const wide_sum middle = sum / found.count;
    const long double count = (long double)found.count,
                      rest = (long double)(sum - middle * found.count);
    /* The squares about a whole number near the mean are exact, although their terms wrap round. */
    squares += middle * middle * found.count - 2 * middle * sum;
    vxm_sum_scale scale = {.lowest = -(int64_t)key_bias(layout->type)};
    int unit = 0;
    if (is_float(layout)) {
        scale = scale_of_keys(found.lowest, found.highest, key_bits(layout), layout->sum_bits);
        unit = scale.exponent - (key_bits(layout) == 64 ? 1023 : 127) - 60;
    }
    __extension__ const __int128 total =
        (__int128)(sum << scale.shift) + (__int128)scale.lowest * found.count;
    cells[0].real = (double)ldexpl((long double)total, unit);
    cells[1].real = (double)ldexpl((long double)total / count, unit);
    cells[2].real = (double)ldexpl(
        sqrtl(fmaxl((long double)squares - rest * rest / count, 0) / count), unit + scale.shift);
}

void vxm_read_intensities(const vxm_intensity_layout *layout, uint64_t *const *parts, int64_t row,
                          uint64_t voxels, vxm_datum *cells)
{
    const extremes found = extremes_of(layout, parts[VXM_EXTREMES_STATE], row, voxels);
    if (!found.count) {
        for (int i = 0; i < VXM_INTENSITY_FIGURES + layout->percent_count; i++)
            cells[i].real = i ? NAN : 0;
        return;
    }
    const int round = is_float(layout);
    const vxm_intensity_words *at = &layout->words[round];
    const uint64_t *words = parts[round] + row * layout->row_words[round];
    if (layout->type <= VXM_INT16 && found.count < (uint64_t)1 << 31)
        read_short_sums(layout->type, found.count, words[at->sum], words[at->squares], cells);
    else
        read_sums(layout, found, sum_at(words + at->sum, at->sum_is_wide),
                  sum_at(words + at->squares, at->squares_are_wide), cells);
    cells[3].real = number_of(found.lowest, layout->type);
    cells[4].real = number_of(found.highest, layout->type);
    for (int p = 0; p < layout->percent_count; p++)
        cells[VXM_INTENSITY_FIGURES + p].real = number_of(
            parts[VXM_PERCENTILE_KEYS][2 * (row * layout->percent_count + p)], layout->type);
}

/* ---- Between the rounds ---- */

static vxm_status set_up_first(vxm_node *node, vxm_error *error)
{
    const gathering *self = node->table;
    vxm_give_rows(self->first, row_count(self));
    return vxm_give_index(self->first, self->index, 0, NULL, error);
}

static vxm_status set_up_sums(vxm_node *node, vxm_error *error)
{
    const gathering *self = node->table;
    const vxm_value *state = node->needs[0];
    vxm_give_rows(self->sums, row_count(self));
    VXM_TRY(vxm_give_index(self->sums, self->index, state->bytes, NULL, error));
    memcpy(vxm_extra_of(self->sums), state->data, (size_t)state->bytes);
    return VXM_OK;
}

/* The node's result has the two keys of each search, and then its rank among the keys between them.
 */
static vxm_status set_up_digits(vxm_node *node, vxm_error *error)
{
    gathering *self = node->table;
    const int64_t searches = row_count(self) * self->layout.percent_count;
    const uint64_t *keys = node->results[0]->data;
    if (self->round == self->round_count)
        return VXM_OK;
    vxm_node *next = self->digits[self->round],
             *last = self->round ? self->digits[self->round - 1] : NULL;
    self->round++;
    bool is_open = false;
    for (int64_t s = 0; s < searches; s++)
        is_open |= keys[2 * s] < keys[2 * s + 1];
    next->reduction.state_bytes = 0;
    if (!is_open)
        return VXM_OK;
    const int64_t voxels = vxm_product(next->in.shape, VXM_AXES),
                  counters = vxm_min(USUAL_COUNTERS, voxels / VOXELS_A_COUNTER);
    const int bits = (int)vxm_clamp(bit_length((uint64_t)(counters / searches)) - 1, SHORTEST_DIGIT,
                                    LONGEST_DIGIT);
    vxm_table_of(next)->arguments.digit_bits = bits;
    vxm_give_rows(next, searches << bits);
    VXM_TRY(vxm_give_index(next, self->index, 16 * searches, last, error));
    memcpy(vxm_extra_of(next), keys, 16 * (size_t)searches);
    return VXM_OK;
}

static vxm_status start_percentiles(vxm_node *node, vxm_error *error)
{
    const gathering *self = node->table;
    const int asked = self->layout.percent_count;
    const int64_t searches = vxm_size_mul(row_count(self), asked);
    const vxm_value *geometry = node->needs[1];
    const int64_t geometry_words = vxm_table_of(geometry->node)->arguments.row_words;
    uint64_t *keys = node->results[0]->data = calloc((size_t)searches + 1, 24);
    if (!keys)
        return VXM_FAIL_MEMORY(error);
    node->results[0]->bytes = 24 * searches;
    for (int64_t s = 0; s < searches; s++) {
        const int64_t row = s / asked;
        const uint64_t voxels =
            ((const uint64_t *)geometry->data)[row % vxm_row_count(self->index) * geometry_words];
        const extremes found = extremes_of(&self->layout, node->needs[0]->data, row, voxels);
        if (!found.count)
            continue;
        keys[2 * s] = found.lowest;
        keys[2 * s + 1] = found.highest;
        keys[2 * searches + s] = vxm_rank_of_percent(self->percents[s % asked], found.count);
    }
    return set_up_digits(node, error);
}

static vxm_status note_digits(vxm_node *node, vxm_error *error)
{
    const gathering *self = node->table;
    const int64_t searches = row_count(self) * self->layout.percent_count;
    vxm_value *state = node->needs[0], *before = node->needs[1];
    uint64_t *keys = node->results[0]->data = before->data;
    node->results[0]->bytes = before->bytes;
    before->data = NULL;
    const int bits = vxm_table_of(state->node)->arguments.digit_bits;
    for (int64_t s = 0; s < searches && state->data; s++) {
        uint64_t *low = &keys[2 * s], *high = low + 1, *rank = &keys[2 * searches + s], digit = 0;
        const uint64_t *counts = (const uint64_t *)state->data + (s << bits);
        const int shift = digit_shift(*low, *high, bits);
        for (; digit < (*high - *low) >> shift && *rank >= counts[digit]; digit++)
            *rank -= counts[digit];
        *low += digit << shift;
        *high = *low + LOWER(*high - *low, ((uint64_t)1 << shift) - 1);
    }
    return set_up_digits(node, error);
}

/* ---- The nodes ---- */

static vxm_intensity_layout lay_out(const vxm_region_index *index, vxm_type type, int percent_count)
{
    int64_t shape[3];
    vxm_volume_shape(&index->volume, index->labels->image->shape, shape);
    const int count_bits = bit_length((uint64_t)vxm_product(shape, 3));
    vxm_intensity_layout layout = {type, (int)vxm_min(MOST_SUM_BITS, (126 - count_bits) / 2),
                                   .percent_count = percent_count};
    const int key_words = key_bits(&layout) / 32, round = is_float(&layout);
    const int bits = round ? layout.sum_bits + 1 : 8 * (int)vxm_type_size(type);
    layout.words[0] = (vxm_intensity_words){0, key_words, -1, -1, 0, 0};
    layout.row_words[0] = key_words + 1;
    vxm_intensity_words *words = &layout.words[round];
    *words = (vxm_intensity_words){-round, -1, !round, .sum_is_wide = bits + count_bits > 64,
                                   .squares_are_wide = 2 * bits + count_bits > 64};
    words->squares = words->sum + 1 + words->sum_is_wide;
    layout.row_words[round] = words->squares + 1 + words->squares_are_wide;
    return layout;
}

static vxm_status add_round(gathering *self, vxm_region_kernel kernel, vxm_value *after,
                            vxm_node **node, vxm_error *error)
{
    const vxm_overlay *overlay = &self->overlay;
    VXM_TRY(vxm_add_region_node(overlay->image, kernel, self->index, after, node, error));
    vxm_region_arguments *a = &vxm_table_of(*node)->arguments;
    memcpy(a->volume_stride, overlay->volume_stride, sizeof a->volume_stride);
    memcpy(a->copy_stride, overlay->copy_stride, sizeof a->copy_stride);
    a->sum_bits = self->layout.sum_bits;
    a->percent_count = self->layout.percent_count;
    return vxm_add_operand(*node, self->index->labels, &overlay->labels, error);
}

static vxm_status add_figures(gathering *self, int round, const vxm_operator *setting_up,
                              vxm_value *need, vxm_node **node, vxm_error *error)
{
    vxm_value *ready;
    VXM_TRY(vxm_add_region_function(setting_up, need, NULL, self, &ready, error));
    VXM_TRY(add_round(self, VXM_TAKE_INTENSITIES, ready, node, error));
    vxm_region_table *table = (*node)->table;
    const vxm_intensity_words words = table->arguments.words = self->layout.words[round];
    table->arguments.row_words = self->layout.row_words[round];
    if (!round)
        memset(table->mergings, key_bits(&self->layout) == 64 ? VXM_MAX_WORDS : VXM_MAX_HALVES,
               (size_t)key_bits(&self->layout) / 32);
    if (words.sum_is_wide)
        table->mergings[words.sum] = VXM_ADD_WIDE;
    if (words.squares_are_wide)
        table->mergings[words.squares] = VXM_ADD_WIDE;
    return VXM_OK;
}

vxm_status vxm_add_intensities(const vxm_region_index *index, const vxm_overlay *overlay,
                               vxm_value *geometry, const vxm_argument *percents,
                               vxm_intensities *made, vxm_error *error)
{
    static const vxm_operator first = {.kind = VXM_HOST_FUNCTION, .compute = set_up_first},
                              sums = {.kind = VXM_HOST_FUNCTION, .compute = set_up_sums},
                              starting = {.kind = VXM_HOST_FUNCTION, .compute = start_percentiles},
                              noting = {.kind = VXM_HOST_FUNCTION, .compute = note_digits};
    gathering *self = vxm_graph_allocate(geometry->node->graph, sizeof *self);
    if (!self)
        return VXM_FAIL_MEMORY(error);
    const vxm_type type = overlay->image->image->type;
    *self = (gathering){index, *overlay, .layout = lay_out(index, type, percents->count)};
    memcpy(self->percents, percents->numbers, sizeof self->percents);
    *made = (vxm_intensities){.layout = self->layout};
    VXM_TRY(add_figures(self, 0, &first, index->ready, &self->first, error));
    vxm_value *state = made->parts[VXM_EXTREMES_STATE] = self->first->results[0];
    if (is_float(&self->layout)) {
        VXM_TRY(add_figures(self, 1, &sums, state, &self->sums, error));
        made->parts[VXM_SUMS_STATE] = self->sums->results[0];
    }
    if (!percents->count)
        return VXM_OK;
    vxm_value **keys = &made->parts[VXM_PERCENTILE_KEYS];
    VXM_TRY(vxm_add_region_function(&starting, state, geometry, self, keys, error));
    self->round_count = 8 * (int)vxm_type_size(type) / SHORTEST_DIGIT;
    for (int round = 0; round < self->round_count; round++) {
        VXM_TRY(add_round(self, VXM_COUNT_LABEL_DIGITS, *keys, &self->digits[round], error));
        VXM_TRY(vxm_add_region_function(&noting, self->digits[round]->results[0], *keys, self, keys,
                                        error));
    }
    return VXM_OK;
}
