/* Writes the median's networks of minima and maxima as C macros.
 *
 * A window is a few lists, each sorted once by Batcher's odd-even merges as it enters. For each
 * output they are sorted across as well, which leaves a band of candidates along the diagonal.
 * Those are sorted along slanting lines and then all together. Whatever does not lead to their
 * middle, or never changes it, is left out. No work but the sorted lists is shared between outputs.
 */
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

/* Room for the largest: 11 lists of 11 have 36,168 cases, and 5 of 25 the longest lists. */
enum { MAX_LISTS = 11, MAX_RANKS = 25, LONGEST = 125, MAX_NODES = 4096, CASE_WORDS = 566 };

typedef enum operation { INPUT, LOWER, HIGHER, SAME } operation;

/* An input is element b of list a. A node that is the SAME is just a. */
static struct node {
    operation operation;
    int a, b;
    bool needed;
} nodes[MAX_NODES];
static int node_count;

typedef struct list {
    int count, at[LONGEST];
} list;

static int add(operation what, int a, int b)
{
    nodes[node_count] = (struct node){what, a, b, false};
    return node_count++;
}

static list every(int stride, const list *from, int first, int end)
{
    list taken = {0};
    for (int i = first; i < end; i += stride)
        taken.at[taken.count++] = from->at[i];
    return taken;
}

static void put_in_order(list *to, int a, int b)
{
    to->at[to->count++] = add(LOWER, a, b);
    to->at[to->count++] = add(HIGHER, a, b);
}

static list merge(list a, list b)
{
    list both = {0};
    if (!a.count || !b.count)
        return a.count ? a : b;
    if (a.count + b.count == 2) {
        put_in_order(&both, a.at[0], b.at[0]);
        return both;
    }
    const list even = merge(every(2, &a, 0, a.count), every(2, &b, 0, b.count));
    const list odd = merge(every(2, &a, 1, a.count), every(2, &b, 1, b.count));
    both.at[both.count++] = even.at[0];
    for (int i = 0; both.count < a.count + b.count; i++) {
        if (i < odd.count && i + 1 < even.count)
            put_in_order(&both, odd.at[i], even.at[i + 1]);
        else
            both.at[both.count++] = i < odd.count ? odd.at[i] : even.at[i + 1];
    }
    return both;
}

static list sort(list all)
{
    const int half = all.count / 2;
    return half ? merge(sort(every(1, &all, 0, half)), sort(every(1, &all, half, all.count))) : all;
}

static list input(int which, int length)
{
    list made = {0};
    for (; made.count < length; made.count++)
        made.at[made.count] = add(INPUT, which, made.count);
    return made;
}

/* A network is right if it is so for all zeros and ones. Each bit of a word is one such case. */
static uint64_t cells[CASE_WORDS][MAX_LISTS][MAX_RANKS];
static int case_count;

static int case_words(void)
{
    return (case_count + 63) / 64;
}

static void clear_cases(void)
{
    memset(cells, 0, (size_t)case_words() * sizeof *cells);
    case_count = 0;
}

static void set_cell(int which, int rank)
{
    cells[case_count / 64][which][rank] |= (uint64_t)1 << case_count % 64;
}

/* The matrices that are sorted both ways, with just too few ones for a majority or just enough. */
static void add_close_cases(int lists, int length, int *ones, int done, int total)
{
    const int excess = total - lists * length / 2;
    for (int n = done ? ones[done - 1] : 0; done < lists && n <= length; n++) {
        ones[done] = n;
        add_close_cases(lists, length, ones, done + 1, total + n);
    }
    if (done < lists || excess < 0 || excess > 1)
        return;
    for (int l = 0; l < lists; l++)
        for (int rank = length - ones[l]; rank < length; rank++)
            set_cell(l, rank);
    case_count++;
}

static uint64_t value_of(const struct node *node, const uint64_t *values, int word)
{
    const uint64_t a = values[node->a], b = values[node->b];
    return node->operation == INPUT    ? cells[word][node->a][node->b]
           : node->operation == LOWER  ? a & b
           : node->operation == HIGHER ? a | b
                                       : a;
}

static uint64_t values[CASE_WORDS][MAX_NODES], right[CASE_WORDS][MAX_LISTS];

static int origin(int n)
{
    return nodes[n].operation == SAME ? nodes[n].a : n;
}

/* The values of the nodes before n must be known. */
static bool can_stand_for(int other, int n, const list *results)
{
    for (int w = 0; w < case_words(); w++) {
        uint64_t *value = values[w];
        value[n] = value[other];
        if (value[n] == value_of(&nodes[n], value, w))
            continue;
        for (int later = n + 1; later < node_count; later++)
            value[later] = value_of(&nodes[later], value, w);
        for (int r = 0; r < results->count; r++)
            if (value[results->at[r]] != right[w][r])
                return false;
    }
    return true;
}

/* Replaces each node from `first` on by one of its inputs, if that changes no result in any case.
 */
static void thin_out(int first, list *results)
{
    for (int w = 0; w < case_words(); w++) {
        for (int n = 0; n < node_count; n++)
            values[w][n] = value_of(&nodes[n], values[w], w);
        for (int r = 0; r < results->count; r++)
            right[w][r] = values[w][results->at[r]];
    }
    for (int n = first; n < node_count; n++) {
        const int a = origin(nodes[n].a), b = origin(nodes[n].b);
        nodes[n] = can_stand_for(a, n, results)   ? (struct node){SAME, a, 0, false}
                   : can_stand_for(b, n, results) ? (struct node){SAME, b, 0, false}
                                                  : (struct node){nodes[n].operation, a, b, false};
        for (int w = 0; w < case_words(); w++)
            values[w][n] = value_of(&nodes[n], values[w], w);
    }
    for (int r = 0; r < results->count; r++)
        results->at[r] = origin(results->at[r]);
}

/* Places [first, end) of the lists' elements of one rank, in order. */
static list sort_across(int lists, int rank, int first, int end)
{
    list across = {0};
    for (; across.count < lists; across.count++)
        across.at[across.count] = add(INPUT, across.count, rank);
    for (clear_cases(); case_count < 1 << lists; case_count++)
        for (int l = 0; l < lists; l++)
            if (case_count >> l & 1)
                set_cell(l, rank);
    const int first_node = node_count;
    across = sort(across);
    across = every(1, &across, first, end);
    thin_out(first_node, &across);
    return across;
}

/* The lines on which `of_rank` * rank + `of_list` * list is the same. */
typedef struct slope {
    int of_rank, of_list;
} slope;

static void sort_along(slope along, list *band, const int *ranks, const int *lists)
{
    for (int line = 0; line <= (along.of_rank + along.of_list) * MAX_RANKS; line++) {
        list places = {0}, taken = {0};
        for (int i = 0; i < band->count; i++) {
            if (along.of_rank * ranks[i] + along.of_list * lists[i] == line) {
                places.at[places.count++] = i;
                taken.at[taken.count++] = band->at[i];
            }
        }
        taken = sort(taken);
        for (int i = 0; i < taken.count; i++)
            band->at[places.at[i]] = taken.at[i];
    }
}

static int select_median(int lists, int length)
{
    const int most = lists * length / 2 + 1;
    int ones[MAX_LISTS], band_ranks[LONGEST], band_lists[LONGEST];
    node_count = 0;
    list band = {0};
    for (int rank = 0; rank < length; rank++) {
        /* Any other has too many below it, or above it, to be the middle. */
        const int start = lists - most / (length - rank), end = most / (rank + 1);
        const int first = start > 0 ? start : 0;
        const list across = sort_across(lists, rank, first, end < lists ? end : lists);
        for (int i = 0; i < across.count; i++) {
            band_ranks[band.count] = rank;
            band_lists[band.count] = first + i;
            band.at[band.count++] = across.at[i];
        }
    }
    const int first_node = node_count;
    sort_along((slope){1, length / lists}, &band, band_ranks, band_lists);
    if (lists == length)
        sort_along((slope){2, 1}, &band, band_ranks, band_lists);
    else if (lists > 3)
        sort_along((slope){1, 3}, &band, band_ranks, band_lists);
    list middle = {1, {sort(band).at[band.count / 2]}};
    clear_cases();
    add_close_cases(lists, length, ones, 0, 0);
    thin_out(first_node, &middle);
    return middle.at[0];
}

/* Returns the operations that this adds. */
static int need(int n)
{
    if (nodes[n].needed)
        return 0;
    nodes[n].needed = true;
    return nodes[n].operation == INPUT ? 0 : 1 + need(nodes[n].a) + need(nodes[n].b);
}

/* The needed node that is the lower of the same two, or -1. */
static int lower_twin(int n)
{
    const struct node *twin = &nodes[n - 1];
    return nodes[n].operation == HIGHER && twin->operation == LOWER && twin->needed &&
                   twin->a == nodes[n].a && twin->b == nodes[n].b
               ? n - 1
               : -1;
}

static void print_nodes(void)
{
    puts("    do { \\");
    for (int n = 0, pairs = 0; n < node_count; n++) {
        const struct node *node = &nodes[n];
        if (!node->needed)
            continue;
        printf("        const item n%d = ", n);
        if (node->operation == INPUT)
            printf("AT(%d, %d); \\\n", node->a, node->b);
        else if (lower_twin(n) >= 0)
            printf("OTHER(n%d, n%d, n%d, %d); \\\n", node->a, node->b, lower_twin(n), pairs++);
        else
            printf("%s(n%d, n%d); \\\n", node->operation == LOWER ? "LOWER" : "HIGHER", node->a,
                   node->b);
    }
}

/* Of one list, or of two that are sorted already. */
static void print_sort(int lists, int length)
{
    node_count = 0;
    const list first = input(0, length);
    const list sorted = lists == 1 ? sort(first) : merge(first, input(1, length));
    int operations = 0;
    for (int i = 0; i < sorted.count; i++)
        operations += need(sorted.at[i]);
    printf("\n/* %d operations */\n#define %s_%d(sorted, AT) \\\n", operations,
           lists == 1 ? "SORT" : "MERGE", length);
    print_nodes();
    for (int i = 0; i < sorted.count; i++)
        printf("        (sorted)[%d] = n%d; \\\n", i, sorted.at[i]);
    puts("    } while (0)");
}

static void print_selection(int lists, int length)
{
    const int result = select_median(lists, length);
    printf("\n/* %d operations */\n#define SELECT_%d_OF_%d(median, AT) \\\n", need(result), lists,
           length);
    print_nodes();
    printf("        (median) = n%d; \\\n    } while (0)\n", result);
}

/* With any argument, the networks that only the CPU has room for. */
int main(int count, char **arguments)
{
    puts("/* Generated by generators/median_networks.c. The user defines item, LOWER and HIGHER.\n"
         " * OTHER(a, b, lower, count) is HIGHER(a, b) too, for the count-th pair whose lower is "
         "known.\n"
         " * AT(list, rank) gives an input; for a sort, the list is 0. */");
    if (count > 1) {
        print_sort(1, 11);
        print_selection(11, 11);
        print_sort(1, 25);
        print_selection(5, 25);
        return fflush(stdout) != 0;
    }
    for (int size = 3; size <= 9; size += 2) {
        print_sort(1, size);
        print_selection(size, size);
    }
    print_selection(3, 9);
    print_sort(1, 8);
    print_sort(2, 8);
    return fflush(stdout) != 0;
}
