/* A network of minima and maxima that is right for every input of zeros and ones is right for all
 * inputs. Here the 64 bits of a word are 64 such inputs at once. */
#include <string.h>

#include "base/sizes.h"
#include "median_networks.h"
#include "median_networks_cpu.h"
#include "steps/median/merges.h"
#include "support/harness.h"

enum { MAX_INPUTS = 27, WORD_INPUTS = 6, MAX_LISTS = 11, LONGEST = 25 };

typedef uint64_t item;
#define LOWER(a, b) ((a) & (b))
#define HIGHER(a, b) ((a) | (b))
#define OTHER(a, b, lower, count) ((a) ^ (b) ^ (lower))
#define ROW_AT(list, i) row[i]
#define LIST_AT(list, rank) lists[list][rank]

#define DEFINE_MEDIAN(LISTS, LENGTH)                                           \
    static void median_##LISTS##_of_##LENGTH(item *median, const item *inputs) \
    {                                                                          \
        item lists[LISTS][LENGTH];                                             \
        for (int list = 0; list < LISTS; list++) {                             \
            const item *row = inputs + list * LENGTH;                          \
            SORT_##LENGTH(lists[list], ROW_AT);                                \
        }                                                                      \
        SELECT_##LISTS##_OF_##LENGTH(*median, LIST_AT);                        \
    }

DEFINE_MEDIAN(3, 3)
DEFINE_MEDIAN(5, 5)
DEFINE_MEDIAN(3, 9)

/* The first inputs run through all their cases within a word, and the others from word to word. The
 * network gives the ranks from `first` to `last` of the sorted inputs. */
static void prove(void (*network)(item *ranks, const item *inputs), int count, int first, int last)
{
    item inputs[MAX_INPUTS] = {0}, with_at_least[MAX_INPUTS + 1] = {0}, ranks[MAX_INPUTS];
    for (int bit = 0; bit < 64; bit++) {
        for (int i = 0; i < WORD_INPUTS; i++)
            inputs[i] |= (item)(bit >> i & 1) << bit;
        for (int ones = 0; ones <= __builtin_popcount((unsigned)bit); ones++)
            with_at_least[ones] |= (item)1 << bit;
    }
    for (uint32_t rest = 0; rest < 1U << (count - WORD_INPUTS); rest++) {
        for (int i = WORD_INPUTS; i < count; i++)
            inputs[i] = (item)0 - (rest >> (i - WORD_INPUTS) & 1);
        network(ranks, inputs);
        for (int rank = first; rank <= last; rank++) {
            const int lacking = count - rank - __builtin_popcount(rest);
            if (ranks[rank - first] != with_at_least[lacking > 0 ? lacking : 0])
                fail_msg("rank %d of %d is wrong where the later inputs are %x", rank, count, rest);
        }
    }
}

/* Every way to fill sorted lists so that they hold just too few ones for a majority, or just
 * enough. A network that is right for those is right for all, since more ones never give it a lower
 * result. */
typedef struct trial {
    item (*select)(item lists[][LONGEST]);
    int count, length;
    int orders; /* 0 for every order of the lists, or so many at random */
    int ones[MAX_LISTS], cases;
    item lists[MAX_LISTS][LONGEST], majority;
    int64_t total;
    dice d;
} trial;

static void try_cases(trial *t)
{
    assert_true(t->select(t->lists) == t->majority);
    memset(t->lists, 0, sizeof t->lists);
    t->total += t->cases;
    t->majority = 0;
    t->cases = 0;
}

static void add_case(trial *t, const int *ones, bool is_majority)
{
    for (int l = 0; l < t->count; l++)
        if (ones[l])
            t->lists[l][t->length - ones[l]] |= (item)1 << t->cases;
    t->majority |= (item)is_majority << t->cases;
    if (++t->cases == 64)
        try_cases(t);
}

static void add_shuffled_case(trial *t, bool is_majority)
{
    int ones[MAX_LISTS] = {0};
    for (int l = 0; l < t->count; l++) {
        const int64_t place = dice_between(&t->d, 0, l);
        ones[l] = ones[place];
        ones[place] = t->ones[l];
    }
    add_case(t, ones, is_majority);
}

static void fill_lists(trial *t, int list, int lacking)
{
    const int fewest = t->orders && list ? t->ones[list - 1] : 0;
    for (int ones = fewest; list < t->count && ones <= t->length; ones++) {
        t->ones[list] = ones;
        if (ones <= lacking && lacking - ones - 1 <= (t->count - 1 - list) * t->length)
            fill_lists(t, list + 1, lacking - ones);
    }
    if (list < t->count)
        return;
    if (!t->orders)
        add_case(t, t->ones, !lacking);
    for (int order = 0; order < t->orders; order++)
        add_shuffled_case(t, !lacking);
}

/* A trial marks only the first one of each list. */
#define DEFINE_SELECTION(LISTS, LENGTH)                             \
    static item select_##LISTS##_of_##LENGTH(item lists[][LONGEST]) \
    {                                                               \
        for (int list = 0; list < LISTS; list++)                    \
            for (int rank = 1; rank < LENGTH; rank++)               \
                lists[list][rank] |= lists[list][rank - 1];         \
        item median;                                                \
        SELECT_##LISTS##_OF_##LENGTH(median, LIST_AT);              \
        return median;                                              \
    }

DEFINE_SELECTION(7, 7)
DEFINE_SELECTION(9, 9)
DEFINE_SELECTION(11, 11)
DEFINE_SELECTION(5, 25)

/* Returns the number of cases. */
static int64_t try_selection(item (*select)(item lists[][LONGEST]), int count, int length,
                             int orders)
{
    trial t = {select, count, length, orders, .d = dice_from_text("orders")};
    fill_lists(&t, 0, count * length / 2 + 1);
    try_cases(&t);
    return t.total;
}

#define DEFINE_SORT(LENGTH)                                  \
    static void sort_##LENGTH(item *sorted, const item *row) \
    {                                                        \
        SORT_##LENGTH(sorted, ROW_AT);                       \
    }

DEFINE_SORT(7)
DEFINE_SORT(11)
DEFINE_SORT(25)

static void small_networks_are_right_for_every_input(void **state)
{
    prove(median_3_of_3, 9, 4, 4);
    prove(median_5_of_5, 25, 12, 12);
    prove(median_3_of_9, 27, 13, 13);
}

/* The counts are the two middle coefficients of (1 + x + ... + x^length)^lists. The sort of 9 is
 * proved with 3 x 3 x 3. */
static void large_networks_are_right_for_every_input(void **state)
{
    prove(sort_7, 7, 0, 6);
    prove(sort_25, 25, 0, 24);
    assert_int_equal(try_selection(select_7_of_7, 7, 7, 0), 269024);
    assert_int_equal(try_selection(select_5_of_25, 5, 25, 0), 547560);
    if (!quick_run())
        assert_int_equal(try_selection(select_9_of_9, 9, 9, 0), 90867600);
}

/* Every order would be 10^10 cases and more. There are 18,084 partitions of 60, and of 61, in a
 * square of 11. */
static void the_network_of_11_is_right_for_lists_in_random_orders(void **state)
{
    prove(sort_11, 11, 0, 10);
    assert_int_equal(try_selection(select_11_of_11, 11, 11, 64), 2 * 18084 * 64);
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
    static vxm_merge room[VXM_MAX_MERGED * 4];
    dice d = dice_from_text("merges");
    for (int keys = 1; keys <= VXM_MAX_MERGED; keys += keys < 200 || keys > 2030 ? 1 : 7) {
        assert_true(vxm_most_merges(keys) <= (int64_t)VXM_COUNT_OF(room));
        const vxm_merges merges = vxm_list_merges(keys, room);
        assert_true(merges.end - room <= vxm_most_merges(keys));
        for (int trial_number = 0; trial_number < 40; trial_number++) {
            int zeros[VXM_MAX_MERGED / RUN] = {0};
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
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(small_networks_are_right_for_every_input),
        cmocka_unit_test(large_networks_are_right_for_every_input),
        cmocka_unit_test(the_network_of_11_is_right_for_lists_in_random_orders),
        cmocka_unit_test(runs_are_sorted_and_merged_for_every_input),
        cmocka_unit_test(lists_of_merges_find_the_middle)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
