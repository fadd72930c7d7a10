/* A stable sort of the columns of a strip. */
#include "steps/stripes/strips.h"

/* Build only for: 32 bits. */

/* An item is a double whose significand holds a value's key above its number. So no two are equal,
 * and every instruction set has their minimum and maximum. */
typedef double item __attribute__((vector_size(VECTOR_BYTES)));
typedef uint64_t item_bits __attribute__((vector_size(VECTOR_BYTES)));
typedef float item_values __attribute__((vector_size(VECTOR_BYTES / 2)));
typedef uint32_t item_words __attribute__((vector_size(VECTOR_BYTES / 2)));
#define ITEM_EXPONENT 0x4330000000000000U

enum {
    ITEM_LANES = LANES / 2,
    /* 16 KiB of items, which stay in the first-level cache through all the rounds that fit them. */
    BLOCK_BITS = VECTOR_BYTES == 64   ? 8
                 : VECTOR_BYTES == 32 ? 9
                                      : 10
};

INLINE void order_items(item *low, item *high)
{
    const item a = *low, b = *high;
#if defined(X86)
    *low = X86(min_pd)(a, b);
    *high = X86(max_pd)(a, b);
#elif defined(__x86_64__)
    *low = _mm_min_pd(a, b);
    *high = _mm_max_pd(a, b);
#elif defined(__aarch64__)
    *low = vminq_f64(a, b);
    *high = vmaxq_f64(a, b);
#else
    *low = (item)lower_64((bit_vector)a, (bit_vector)b);
    *high = (item)higher_64((bit_vector)a, (bit_vector)b);
#endif
}

#include "steps/stripes/bitonic.h"

INLINE item_bits widen(item_words words)
{
#if VECTOR_BYTES == 64
    return (item_bits)_mm512_cvtepu32_epi64((__m256i)words);
#elif VECTOR_BYTES == 32
    return (item_bits)_mm256_cvtepu32_epi64((__m128i)words);
#else
    return __builtin_convertvector(words, item_bits);
#endif
}

static void load_items(item *items, const float *values, const uint32_t *order, int length,
                       bool is_numbered)
{
    for (int i = 0; i < length; i++) {
        prefetch_ahead(values + i * STRIP);
        prefetch_ahead(order + i * STRIP);
        item_values floats;
        memcpy(&floats, values + i * STRIP, sizeof floats);
        item_words numbers = (uint32_t)i + (item_words){0};
        if (is_numbered)
            memcpy(&numbers, order + i * STRIP, sizeof numbers);
        /* Adding 0 makes the two zeros equal. */
        const item_words bits = (item_words)(floats + 0.0F);
        const item_words keys = bits ^ (-(bits >> 31) | KEY_SIGN);
        items[spaced(i)] = (item)(widen(keys) << VXM_ORDER_BITS | widen(numbers) | ITEM_EXPONENT);
    }
}

static void store_items(float *values, uint32_t *order, const item *items, int length)
{
    for (int i = 0; i < length; i++) {
        const item_bits both = (item_bits)items[spaced(i)];
        const item_words keys = __builtin_convertvector(both >> VXM_ORDER_BITS, item_words);
        const item_words bits = keys ^ (((keys >> 31) - 1) | KEY_SIGN);
        const item_words numbers =
            __builtin_convertvector(both, item_words) & ((1U << VXM_ORDER_BITS) - 1);
        memcpy(values + i * STRIP, &bits, sizeof bits);
        memcpy(order + i * STRIP, &numbers, sizeof numbers);
    }
}

/* In this and what follows, the items from `end` on are padding or belong to another block. */
static void sort_groups(item *items, int first, int end)
{
    for (; first < end; first += GROUP) {
        item group[GROUP], *at = items + spaced(first);
        UNROLL
        for (int j = 0; j < GROUP; j++)
            group[j] = at[j];
        sort_group(group);
        UNROLL
        for (int j = 0; j < GROUP; j++)
            at[j] = group[j];
    }
}

INLINE void merge_groups(item *items, int first, int end, merge_round now)
{
    int64_t places[GROUP / 2];
    UNROLL
    for (int j = 0; j < GROUP / 2; j++)
        places[j] = spaced(j << now.shift);
    const int half = GROUP / 2 << now.shift;
    for (int number = first / GROUP, lower; (lower = lower_start(number, now.shift)) < end;
         number++) {
        item group[GROUP], *low = items + spaced(lower);
        item *high = items + spaced(upper_start(lower, now) + half);
        UNROLL
        for (int j = 0; j < GROUP / 2; j++) {
            group[j] = low[places[j]];
            group[GROUP / 2 + j] = high[places[j]];
        }
        merge_group(group, now);
        UNROLL
        for (int j = 0; j < GROUP / 2; j++) {
            low[places[j]] = group[j];
            high[places[j]] = group[GROUP / 2 + j];
        }
    }
}

/* Each kind of round gets a loop without branches. */
static void take_round(item *items, int first, int end, merge_round now)
{
    if (now.mirrors)
        merge_groups(items, first, end, (merge_round){now.shift, GROUP_BITS, true});
    else if (now.stages == GROUP_BITS)
        merge_groups(items, first, end, (merge_round){now.shift, GROUP_BITS, false});
    else if (now.stages == 1)
        merge_groups(items, first, end, (merge_round){0, 1, false});
    else if (now.stages == 2)
        merge_groups(items, first, end, (merge_round){0, 2, false});
    else
        merge_groups(items, first, end, (merge_round){0, 3, false});
}

static void finish_level(item *items, int first, int end, merge_round now)
{
    for (; now.stages; now = round_below(now.shift))
        take_round(items, first, end, now);
}

static void sort_items(item *items, int length, int levels)
{
    enum { BLOCK = 1 << BLOCK_BITS };
    for (int first = 0; first < length; first += BLOCK) {
        const int end = (int)vxm_min(first + BLOCK, length);
        sort_groups(items, first, end);
        for (int level = GROUP_BITS + 1; level <= levels && level <= BLOCK_BITS; level++)
            finish_level(items, first, end, first_round(level));
    }
    for (int level = BLOCK_BITS + 1; level <= levels; level++) {
        merge_round now = first_round(level);
        for (; now.shift + now.stages > BLOCK_BITS; now = round_below(now.shift))
            take_round(items, 0, length, now);
        for (int first = 0; first < length; first += BLOCK)
            finish_level(items, first, (int)vxm_min(first + BLOCK, length), now);
    }
}

/* Of LANES columns. */
static bool are_in_order(const float *values, const uint32_t *order, int length)
{
    key_vector descends = {0};
    for (int i = 0; i < (length - 1) * STRIP; i += STRIP) {
        prefetch_ahead(order + i);
        const vector value = load_floats(values + i), next = load_floats(values + i + STRIP);
        const key_vector number = (key_vector)load_bits((const char *)(order + i));
        const key_vector next_number = (key_vector)load_bits((const char *)(order + i + STRIP));
        descends |= (key_vector)((value > next) | ((value == next) & (number > next_number)));
    }
    return !any_bits((bit_vector)descends);
}

void sort_strip(float *values, uint32_t *order, int length, int columns, bool is_numbered,
                void *room)
{
    item *items = room;
    const int levels = vxm_sort_levels(length);
    for (int i = length; i < 1 << levels; i++)
        items[spaced(i)] = (double)INFINITY + (item){0};
    bool is_sorted = false;
    for (int x = 0; x < columns; x += ITEM_LANES) {
        if (is_numbered && x % LANES == 0)
            is_sorted = are_in_order(values + x, order + x, length);
        if (is_sorted)
            continue;
        load_items(items, values + x, order + x, length, is_numbered);
        sort_items(items, length, levels);
        store_items(values + x, order + x, items, length);
    }
}
