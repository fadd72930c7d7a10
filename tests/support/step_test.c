#include "support/step_test.h"

#include <string.h>

step_test_entry step_tests[MAX_STEP_TESTS];
size_t step_test_count;
const step_test *step_under_test;

void add_step_test(const step_test *test, const char *path)
{
    if (step_test_count == MAX_STEP_TESTS || find_step_test(test->name))
        give_up("%s: cannot add a test of %s", path, test->name);
    size_t at = step_test_count++;
    for (; at > 0 && strcmp(step_tests[at - 1].test->name, test->name) > 0; at--)
        step_tests[at] = step_tests[at - 1];
    step_tests[at] = (step_test_entry){test, strrchr(path, '/') + 1};
}

const step_test *find_step_test(const char *step)
{
    const phrase name = phrase_of("%.*s", (int)strcspn(step, " "), step);
    for (size_t t = 0; t < step_test_count; t++)
        if (strcmp(step_tests[t].test->name, name.text) == 0)
            return step_tests[t].test;
    return NULL;
}
