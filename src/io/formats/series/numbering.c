/* The order of file names. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "io/formats/series/name_numbers.h"
#include "io/formats/series/numbering.h"

static int compare_naturally(const void *left, const void *right)
{
    return strverscmp(*(char *const *)left, *(char *const *)right);
}

void vxm_sort_naturally(vxm_strings *names, size_t first)
{
    if (names->count > first)
        qsort(names->items + first, names->count - first, sizeof *names->items, compare_naturally);
}

/* Reads two names from left to right, so that z1_DAPI and z1_GFP both come before z2_DAPI. */
static int compare_across_groups(const void *left, const void *right)
{
    const vxm_numbered_name *a = left, *b = right;
    const vxm_name_number *ours = a->numbers, *theirs = b->numbers;
    for (size_t at = 0; a->words[at] || b->words[at]; at++) {
        if (a->words[at] != b->words[at])
            return (unsigned char)a->words[at] - (unsigned char)b->words[at];
        if (a->words[at] != VXM_NUMBER_MARK)
            continue;
        if (ours->value != theirs->value)
            return ours->value < theirs->value ? -1 : 1;
        ours++;
        theirs++;
    }
    return strcmp(a->name, b->name);
}

/* The first column in which the names' numbers differ, or their count if there is none. */
static int deciding_column(const vxm_numbered_name *a, const vxm_numbered_name *b)
{
    int column = 0;
    while (column < a->count && a->numbers[column].value == b->numbers[column].value &&
           a->numbers[column].fraction == b->numbers[column].fraction)
        column++;
    return column;
}

static vxm_status refuse_two_orders(vxm_name_group group, vxm_error *error)
{
    for (int column = 0; column < group.names->count; column++) {
        if (!vxm_column_is_doubtful(group, column))
            continue;
        for (size_t i = 1; i < group.count; i++) {
            const vxm_numbered_name *a = &group.names[i - 1], *b = &group.names[i];
            const vxm_name_number *ours = &a->numbers[column], *theirs = &b->numbers[column];
            if (deciding_column(a, b) == column && floorl(ours->value) == floorl(theirs->value) &&
                ours->fraction > theirs->fraction)
                return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                                "%s: comes before %s if their numbers are fractions, but after it "
                                "if they count as versions do: give the order in a list, as "
                                "@list.txt",
                                a->name, b->name);
        }
    }
    return VXM_OK;
}

static vxm_status put_in_order(vxm_numbering *numbering, char **names, vxm_error *error)
{
    for (size_t first = 0; first < numbering->count;) {
        const vxm_name_group group = vxm_group_at(numbering, first);
        VXM_TRY(refuse_two_orders(group, error));
        first += group.count;
    }
    const vxm_numbered_name *unnumbered = vxm_unnumbered_name(numbering);
    if (unnumbered)
        *names++ = unnumbered->name;
    else if (vxm_group_at(numbering, 0).count < numbering->count)
        qsort(numbering->names, numbering->count, sizeof *numbering->names, compare_across_groups);
    for (size_t i = 0; i < numbering->count; i++)
        if (&numbering->names[i] != unnumbered)
            *names++ = numbering->names[i].name;
    return VXM_OK;
}

vxm_status vxm_sort_by_numbers(vxm_strings *names, size_t first, vxm_error *error)
{
    if (names->count < first + 2)
        return VXM_OK;
    vxm_numbering numbering;
    vxm_status status =
        vxm_numbering_read(names->items + first, names->count - first, &numbering, error);
    if (status == VXM_OK)
        status = put_in_order(&numbering, names->items + first, error);
    vxm_numbering_clear(&numbering);
    return status;
}
