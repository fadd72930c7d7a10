/* Writes the median's networks of minima and maxima as C macros.
 *
 * A window is a few lists, each sorted once by Batcher's odd-even merges as it enters. For each
 * output the lists are merged into two, the middle of those is picked, and whatever does not lead
 * there is left out. */
#include <stdbool.h>
#include <stdio.h>

enum { LONGEST = 81, MOST_NODES = 4096 };

typedef enum operation { INPUT, LOWER, HIGHER } operation;

/* An input is element b of list a. */
static struct node {
    operation operation;
    int a, b;
    bool needed;
} nodes[MOST_NODES];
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

static list merge_inputs(int first, int count, int length)
{
    if (count == 1)
        return input(first, length);
    const list left = merge_inputs(first, count / 2, length);
    return merge(left, merge_inputs(first + count / 2, count - count / 2, length));
}

/* The lowest of the highest values of every way to take half of them from the two starts. */
static int middle(const list *a, const list *b)
{
    const int half = (a->count + b->count + 1) / 2;
    int best = -1;
    for (int i = 0; i <= a->count && i <= half; i++) {
        const int j = half - i;
        if (j > b->count)
            continue;
        const int last = !i   ? b->at[j - 1]
                         : !j ? a->at[i - 1]
                              : add(HIGHER, a->at[i - 1], b->at[j - 1]);
        best = best < 0 ? last : add(LOWER, best, last);
    }
    return best;
}

static int middle_of_three(int a, int b, int c)
{
    const int low = add(LOWER, a, b), high = add(HIGHER, a, b);
    return add(HIGHER, low, add(LOWER, high, c));
}

/* With `split` 0, the shorter way that only 3 x 3 has. */
static int select_median(int lists, int length, int split)
{
    node_count = 0;
    if (split) {
        const list a = merge_inputs(0, split, length),
                   b = merge_inputs(split, lists - split, length);
        return middle(&a, &b);
    }
    const list a = input(0, 3), b = input(1, 3), c = input(2, 3);
    const int low = add(HIGHER, add(HIGHER, a.at[0], b.at[0]), c.at[0]);
    const int high = add(LOWER, add(LOWER, a.at[2], b.at[2]), c.at[2]);
    return middle_of_three(low, high, middle_of_three(a.at[1], b.at[1], c.at[1]));
}

/* Returns the operations that this adds. */
static int need(int n)
{
    if (nodes[n].needed)
        return 0;
    nodes[n].needed = true;
    return nodes[n].operation == INPUT ? 0 : 1 + need(nodes[n].a) + need(nodes[n].b);
}

static void print_nodes(void)
{
    puts("    do { \\");
    for (int n = 0; n < node_count; n++) {
        const struct node *node = &nodes[n];
        if (node->needed && node->operation == INPUT)
            printf("        const item n%d = AT(%d, %d); \\\n", n, node->a, node->b);
        else if (node->needed)
            printf("        const item n%d = %s(n%d, n%d); \\\n", n,
                   node->operation == LOWER ? "LOWER" : "HIGHER", node->a, node->b);
    }
}

static void print_sort(int length)
{
    node_count = 0;
    const list sorted = sort(input(0, length));
    int operations = 0;
    for (int i = 0; i < length; i++)
        operations += need(sorted.at[i]);
    printf("\n/* %d operations */\n#define SORT_%d(sorted, AT) \\\n", operations, length);
    print_nodes();
    for (int i = 0; i < length; i++)
        printf("        (sorted)[%d] = n%d; \\\n", i, sorted.at[i]);
    puts("    } while (0)");
}

static void print_selection(int lists, int length)
{
    int best = 1, fewest = MOST_NODES;
    for (int split = lists * length == 9 ? 0 : 1; split < lists; split++) {
        const int operations = need(select_median(lists, length, split));
        if (operations < fewest) {
            fewest = operations;
            best = split;
        }
    }
    const int result = select_median(lists, length, best);
    printf("\n/* %d operations */\n#define SELECT_%d_OF_%d(median, AT) \\\n", need(result), lists,
           length);
    print_nodes();
    printf("        (median) = n%d; \\\n    } while (0)\n", result);
}

int main(void)
{
    puts("/* Generated by generators/median_networks.c. The user defines item, LOWER and HIGHER.\n"
         " * AT(list, rank) gives an input; for a sort, the list is 0. */");
    for (int size = 3; size <= 9; size += 2) {
        print_sort(size);
        print_selection(size, size);
    }
    print_selection(3, 9);
    return fflush(stdout) != 0;
}
