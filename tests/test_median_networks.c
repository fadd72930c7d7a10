/* A network of minima and maxima that is right for every input of zeros and ones is right for all
 * inputs. Here the 64 bits of a word are 64 such inputs at once. */
#include "median_networks.h"
#include "support/harness.h"

enum { MOST_INPUTS = 81, WORD_INPUTS = 6, RANDOM_WORDS = 20000 };

typedef uint64_t item;
#define LOWER(a, b) ((a) & (b))
#define HIGHER(a, b) ((a) | (b))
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
DEFINE_MEDIAN(7, 7)
DEFINE_MEDIAN(9, 9)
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

/* On inputs with just too few ones for a majority, or just enough. */
static void sample(item (*median)(const item *), int count)
{
    dice d = {(uint64_t)count};
    for (int word = 0; word < RANDOM_WORDS; word++) {
        item inputs[MOST_INPUTS] = {0};
        for (int bit = 0; bit < 64; bit++)
            for (int i = 0, lacking = count / 2 + bit % 2; i < count; i++)
                if (dice_between(&d, 1, count - i) <= lacking) {
                    inputs[i] |= (item)1 << bit;
                    lacking--;
                }
        assert_true(median(inputs) == 0xaaaaaaaaaaaaaaaaU);
        if (quick_run())
            return;
    }
}

static void small_networks_are_right_for_every_input(void **state)
{
    prove(median_3_of_3, 9);
    prove(median_5_of_5, 25);
    prove(median_3_of_9, 27);
}

static void large_networks_are_right_at_random(void **state)
{
    sample(median_7_of_7, 49);
    sample(median_9_of_9, 81);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(small_networks_are_right_for_every_input),
                                       cmocka_unit_test(large_networks_are_right_at_random)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
