/* A network of minima and maxima that is right for every input of zeros and ones is right for all
 * inputs. Here the 64 bits of a word are 64 such inputs at once. */
#include <string.h>

#include "base/sizes.h"
#include "median_networks.h"
#include "steps/median/merges.h"
#include "support/harness.h"

enum { MOST_INPUTS = 27, WORD_INPUTS = 6, LONGEST = 9 };

typedef uint64_t item;
#define LOWER(a, b) ((a) & (b))
#define HIGHER(a, b) ((a) | (b))
#define OTHER(a, b, lower, count) ((a) ^ (b) ^ (lower))
#define ROW_AT(list, i) row[i]
#define LIST_AT(list, rank) lists[list][rank]

#define DEFINE_MEDIAN(LISTS, LENGTH)                             \
    static item median_##LISTS##_of_##LENGTH(const item *inputs) \
    {                                                            \
        item lists[LISTS][LENGTH], median;                       \
        for (int list = 0; list < LISTS; list++) {               \
            const item *row = inputs + list * LENGTH;            \
            SORT_##LENGTH(lists[list], ROW_AT);                  \
        }                                                        \
        SELECT_##LISTS##_OF_##LENGTH(median, LIST_AT);           \
        return median;                                           \
    }

DEFINE_MEDIAN(3, 3)
DEFINE_MEDIAN(5, 5)
DEFINE_MEDIAN(3, 9)

/* The first inputs run through all their cases within a word, and the others from word to word. */
static void prove(item (*median)(const item *), int count)
{
    item inputs[MOST_INPUTS] = {0}, with_at_least[MOST_INPUTS] = {0};
    for (int bit = 0; bit < 64; bit++) {
        for (int i = 0; i < WORD_INPUTS; i++)
            inputs[i] |= (item)(bit >> i & 1) << bit;
        for (int ones = 0; ones <= __builtin_popcount((unsigned)bit); ones++)
            with_at_least[ones] |= (item)1 << bit;
    }
    for (uint32_t rest = 0; rest < 1U << (count - WORD_INPUTS); rest++) {
        for (int i = WORD_INPUTS; i < count; i++)
            inputs[i] = (item)0 - (rest >> (i - WORD_INPUTS) & 1);
        const int lacking = count / 2 + 1 - __builtin_popcount(rest);
        if (median(inputs) != with_at_least[lacking > 0 ? lacking : 0])
            fail_msg("the median of %d is wrong where the later inputs are %x", count, rest);
    }
}

/* Every way to fill sorted lists so that they hold just too few ones for a majority, or just
 * enough. A network that is right for those is right for all, since more ones never give it a lower
 * result. */
typedef struct trial {
    item (*select)(item lists[][LONGEST]);
    int side, ones[LONGEST], cases;
    item lists[LONGEST][LONGEST], majority;
    int64_t total;
} trial;

static void try_cases(trial *t)
{
    assert_true(t->select(t->lists) == t->majority);
    memset(t->lists, 0, sizeof t->lists);
    t->total += t->cases;
    t->majority = 0;
    t->cases = 0;
}

static void fill_lists(trial *t, int list, int lacking)
{
    for (int ones = 0; list < t->side && ones <= t->side; ones++) {
        t->ones[list] = ones;
        if (ones <= lacking && lacking - ones - 1 <= (t->side - 1 - list) * t->side)
            fill_lists(t, list + 1, lacking - ones);
    }
    if (list < t->side)
        return;
    for (int l = 0; l < t->side; l++)
        if (t->ones[l])
            t->lists[l][t->side - t->ones[l]] |= (item)1 << t->cases;
    t->majority |= (item)!lacking << t->cases;
    if (++t->cases == 64)
        try_cases(t);
}

/* A trial marks only the first one of each list. */
#define DEFINE_SELECTION(SIDE)                              \
    static item select_##SIDE(item lists[][LONGEST])        \
    {                                                       \
        for (int list = 0; list < SIDE; list++)             \
            for (int rank = 1; rank < SIDE; rank++)         \
                lists[list][rank] |= lists[list][rank - 1]; \
        item median;                                        \
        SELECT_##SIDE##_OF_##SIDE(median, LIST_AT);         \
        return median;                                      \
    }

DEFINE_SELECTION(7)
DEFINE_SELECTION(9)

static int64_t prove_selection(item (*select)(item lists[][LONGEST]), int side)
{
    trial t = {.select = select, .side = side};
    fill_lists(&t, 0, side * side / 2 + 1);
    try_cases(&t);
    return t.total;
}

static void small_networks_are_right_for_every_input(void **state)
{
    prove(median_3_of_3, 9);
    prove(median_5_of_5, 25);
    prove(median_3_of_9, 27);
}

/* The counts are the two middle coefficients of (1 + x + ... + x^n)^n. The sort of 9 is proved with
 * 3 x 3 x 3. */
static void large_networks_are_right_for_every_input(void **state)
{
    for (unsigned bits = 0; bits < 1 << 7; bits++) {
        item row[7], sorted[7];
        for (int i = 0; i < 7; i++)
            row[i] = bits >> i & 1;
        SORT_7(sorted, ROW_AT);
        for (int i = 0; i < 7; i++)
            assert_int_equal(sorted[i], i >= 7 - __builtin_popcount(bits));
    }
    assert_int_equal(prove_selection(select_7, 7), 269024);
    if (!quick_run())
        assert_int_equal(prove_selection(select_9, 9), 90867600);
}

static void runs_are_sorted_and_merged_for_every_input(void **state)
{
    for (unsigned bits = 0; bits < 1 << 16; bits++) {
        item lists[2][8], both[16];
        for (int list = 0; list < 2; list++) {
            item row[8];
            for (int i = 0; i < 8; i++)
                row[i] = bits >> (8 * list + i) & 1;
            SORT_8(lists[list], ROW_AT);
        }
        MERGE_8(both, LIST_AT);
        for (int i = 0; i < 16; i++)
            assert_int_equal(both[i], i >= 16 - __builtin_popcount(bits));
    }
}

/* A sorted run of zeros and ones is known by its number of zeros. The ones are spread at random,
 * and are just a majority, or just not. */
static void lists_of_merges_find_the_middle(void **state)
{
    enum { RUN = VXM_MERGED_RUN };
    static vxm_merge room[VXM_MOST_MERGED * 4];
    dice d = dice_from_text("merges");
    for (int keys = 1; keys <= VXM_MOST_MERGED; keys += keys < 200 || keys > 2030 ? 1 : 7) {
        assert_true(vxm_most_merges(keys) <= (int64_t)VXM_COUNT_OF(room));
        const vxm_merges merges = vxm_list_merges(keys, room);
        assert_true(merges.end - room <= vxm_most_merges(keys));
        for (int trial_number = 0; trial_number < 40; trial_number++) {
            int zeros[VXM_MOST_MERGED / RUN] = {0};
            const int middle_is_zero = trial_number % 2;
            for (int left = keys / 2 + middle_is_zero; left;) {
                const int run = (int)dice_between(&d, 0, keys - 1) / RUN;
                const int free_places = (int)vxm_min(RUN, keys - run * RUN) - zeros[run];
                const int added =
                    (int)vxm_min(vxm_min(left, free_places), 1 + trial_number / 2 % RUN);
                zeros[run] += added;
                left -= added;
            }
            for (const vxm_merge *merge = merges.first; merge < merges.end; merge++) {
                const int both = zeros[merge->low] + zeros[merge->high];
                zeros[merge->low] = (int)vxm_min(both, RUN);
                zeros[merge->high] = both - zeros[merge->low];
            }
            assert_int_equal(zeros[keys / 2 / RUN] > keys / 2 % RUN, middle_is_zero);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(small_networks_are_right_for_every_input),
                                       cmocka_unit_test(large_networks_are_right_for_every_input),
                                       cmocka_unit_test(runs_are_sorted_and_merged_for_every_input),
                                       cmocka_unit_test(lists_of_merges_find_the_middle)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
