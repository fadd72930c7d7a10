/* Matching the names that users type, and suggesting one for a misspelling. */
#include <stdlib.h>
#include <string.h>

#include "base/text.h"

enum { LONGEST_COMPARED = 48 };

static int plain(char c)
{
    if (c == '_')
        return '-';
    return c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c;
}

bool vxm_same_name(const char *a, const char *b)
{
    while (*a && plain(*a) == plain(*b)) {
        a++;
        b++;
    }
    return !*a && !*b;
}

int vxm_find_name(const char *word, const char *const *names)
{
    for (int i = 0; names[i]; i++)
        if (vxm_same_name(word, names[i]))
            return i;
    return -1;
}

/* Insertions, deletions, substitutions and swaps of neighbours each count once. */
static int64_t edit_distance(const char *a, const char *b)
{
    const int m = (int)strnlen(a, LONGEST_COMPARED), n = (int)strnlen(b, LONGEST_COMPARED);
    int64_t d[LONGEST_COMPARED + 1][LONGEST_COMPARED + 1] = {{0}};
    for (int i = 0; i <= m; i++) {
        for (int j = 0; j <= n; j++) {
            if (i == 0 || j == 0) {
                d[i][j] = i + j;
                continue;
            }
            d[i][j] = vxm_min(vxm_min(d[i - 1][j], d[i][j - 1]) + 1,
                              d[i - 1][j - 1] + (plain(a[i - 1]) != plain(b[j - 1])));
            if (i > 1 && j > 1 && plain(a[i - 1]) == plain(b[j - 2]) &&
                plain(a[i - 2]) == plain(b[j - 1]))
                d[i][j] = vxm_min(d[i][j], d[i - 2][j - 2] + 1);
        }
    }
    return d[m][n];
}

const char *vxm_nearest_name(const char *word, const char *const *names)
{
    if (!word || !names)
        return NULL;
    const int64_t length = (int64_t)strlen(word);
    int64_t best = (length + 1) / 3 + 1;
    const char *nearest = NULL;
    for (int i = 0; names[i]; i++) {
        const int64_t distance = edit_distance(word, names[i]);
        if (distance < best) {
            best = distance;
            nearest = names[i];
        }
    }
    for (int i = 0; names[i] && !nearest && length >= 3; i++)
        if (strcasestr(names[i], word) || (strlen(names[i]) >= 3 && strcasestr(word, names[i])))
            nearest = names[i];
    return nearest;
}

void vxm_set_unknown_name(vxm_error *error, const char *what, const char *word,
                          const char *const *names)
{
    const char *nearest = vxm_nearest_name(word, names);
    if (nearest) {
        vxm_set_message(error, "unknown %s '%s': did you mean '%s'?", what, word, nearest);
        return;
    }
    vxm_text list = {0};
    for (int i = 0; names[i]; i++)
        vxm_text_add(&list, "%s%s", i ? ", " : "", names[i]);
    vxm_set_message(error, "unknown %s '%s': choose from %s", what, word,
                    list.data ? list.data : "");
    free(list.data);
}
