/* The refusal of a folder that holds several series, with a glob pattern for each. */
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

#include "io/formats/series/name_series.h"

/* A message holds 1024 bytes, and the way out must fit behind the list. */
enum { MAX_LISTED = 12, MAX_LIST_BYTES = 400 };

/* What stands for a number that varies, from the plainest to the most exact. */
typedef enum wildcard {
    ANYTHING,
    ENDS_IN_DIGIT,
    DIGIT_AT_EACH_END,
    EACH_DIGIT,
    WILDCARDS
} wildcard;

static void add_literal(vxm_text *text, const char *start, const char *end)
{
    for (; start < end; start++)
        vxm_text_add(text, strchr("*?[", *start) ? "[%c]" : "%c", *start);
}

static bool is_spelled_alike(vxm_name_group group, int column)
{
    const vxm_name_number *first = &group.names->numbers[column];
    for (size_t i = 1; i < group.count; i++) {
        const vxm_name_number *number = &group.names[i].numbers[column];
        if (number->end - number->start != first->end - first->start ||
            memcmp(group.names[i].name + number->start, group.names->name + first->start,
                   (size_t)(first->end - first->start)) != 0)
            return false;
    }
    return true;
}

static vxm_status make_pattern(vxm_name_group group, int folder_length, wildcard kind,
                               char **pattern, vxm_error *error)
{
    static const char *const wildcards[] = {"*", "*[0-9]", "[0-9]*[0-9]"};
    const char *name = group.names->name, *done = name + folder_length;
    vxm_text text = {0};
    for (int column = 0; column < group.names->count; column++) {
        const vxm_name_number *number = &group.names->numbers[column];
        if (is_spelled_alike(group, column))
            continue;
        add_literal(&text, done, name + number->start);
        if (kind != EACH_DIGIT)
            vxm_text_add(&text, "%s", wildcards[kind]);
        for (int at = number->start; kind == EACH_DIGIT && at < number->end; at++)
            vxm_text_add(&text, name[at] >= '0' && name[at] <= '9' ? "[0-9]" : "%c", name[at]);
        done = name + number->end;
    }
    add_literal(&text, done, done + strlen(done));
    return vxm_text_finish(&text, pattern, error);
}

/* How many names the pattern matches outside the group, or misses inside it. */
static size_t count_mistakes(const vxm_numbering *numbering, vxm_name_group group,
                             const char *pattern)
{
    size_t mistakes = 0;
    for (const vxm_numbered_name *each = numbering->names;
         each < numbering->names + numbering->count; each++)
        mistakes += (fnmatch(pattern, each->name + numbering->folder_length, FNM_PATHNAME) == 0) !=
                    (each >= group.names && each < group.names + group.count);
    return mistakes;
}

/* Adds the plainest pattern that matches just the group, or else the one that comes nearest. */
static vxm_status add_pattern(const vxm_numbering *numbering, vxm_name_group group,
                              vxm_strings *patterns, vxm_error *error)
{
    char *best = NULL;
    size_t fewest = SIZE_MAX;
    vxm_status status = VXM_OK;
    for (int kind = ANYTHING; kind < WILDCARDS && fewest && status == VXM_OK; kind++) {
        char *pattern = NULL;
        status = make_pattern(group, numbering->folder_length, (wildcard)kind, &pattern, error);
        const size_t mistakes = pattern ? count_mistakes(numbering, group, pattern) : SIZE_MAX;
        free(mistakes < fewest ? best : pattern);
        if (mistakes < fewest) {
            best = pattern;
            fewest = mistakes;
        }
    }
    if (status == VXM_OK)
        status = vxm_strings_add(patterns, error, "%s", best);
    free(best);
    return status;
}

static int compare_without_counter(const void *left, const void *right, void *counter)
{
    const vxm_numbered_name *a = left, *b = right;
    const int words = strcmp(a->words, b->words), skipped = *(const int *)counter;
    for (int column = 0; !words && skipped >= 0 && column < a->count; column++)
        if (column != skipped && a->numbers[column].value != b->numbers[column].value)
            return a->numbers[column].value < b->numbers[column].value ? -1 : 1;
    return words;
}

/* Keeps the MAX_LISTED largest groups, largest first, and returns how many there are in all. */
static size_t find_largest(const vxm_numbering *numbering, int counter, vxm_name_group *largest)
{
    size_t groups = 0;
    for (size_t first = 0; first < numbering->count; groups++) {
        vxm_name_group group = {numbering->names + first, 1};
        while (first + group.count < numbering->count &&
               !compare_without_counter(group.names, group.names + group.count, &counter))
            group.count++;
        first += group.count;
        int place = MAX_LISTED;
        for (; place > 0 && group.count > largest[place - 1].count; place--)
            if (place < MAX_LISTED)
                largest[place] = largest[place - 1];
        if (place < MAX_LISTED)
            largest[place] = group;
    }
    return groups;
}

vxm_status vxm_describe_mixture(vxm_numbering *numbering, int counter, const char *cause,
                                vxm_error *mixture, vxm_error *error)
{
    if (counter >= 0)
        qsort_r(numbering->names, numbering->count, sizeof *numbering->names,
                compare_without_counter, &counter);
    vxm_name_group largest[MAX_LISTED] = {{NULL, 0}};
    const size_t groups = find_largest(numbering, counter, largest);
    vxm_strings patterns = {0};
    vxm_text text = {0};
    vxm_status status = VXM_OK;
    for (size_t g = 0;
         g < MAX_LISTED && largest[g].count && text.length < MAX_LIST_BYTES && status == VXM_OK;
         g++) {
        status = add_pattern(numbering, largest[g], &patterns, error);
        if (status == VXM_OK)
            vxm_text_add(&text, "%s'%s' (%zu file%s)", g ? ", " : "", patterns.items[g],
                         largest[g].count, largest[g].count == 1 ? "" : "s");
    }
    if (patterns.count < groups)
        vxm_text_add(&text, " and %zu more", groups - patterns.count);
    const int length = numbering->folder_length;
    const char *folder = numbering->names->name;
    if (groups > 1 && patterns.count)
        vxm_text_add(&text, ": pick one group, as in '%.*s%s', name the files in a list,", length,
                     folder, patterns.items[0]);
    else
        vxm_text_add(&text, ": name the files in a list,");
    if (status == VXM_OK && text.failed)
        status = VXM_FAIL_MEMORY(error);
    if (status == VXM_OK)
        vxm_set_message(mixture, "%.*s: %s: %s or say --join z to take all in numerical order",
                        length ? length : 1, length ? folder : ".", cause, text.data);
    free(text.data);
    vxm_strings_clear(&patterns);
    return status;
}
