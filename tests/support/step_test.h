/* What a file of tests/steps says about its step, and all that it needs for that. */
#ifndef SUPPORT_STEP_TEST_H
#define SUPPORT_STEP_TEST_H

#include "support/backends.h"
#include "support/cases.h"
#include "support/draft.h"
#include "support/harness.h"
#include "support/job.h"
#include "support/reference.h"

typedef struct step_test {
    const char *name;
    /* Turns `data` from the step's input into its result, or returns false to refuse the input. */
    bool (*reference)(const step_call *call, reference *data);
    const row *rows; /* this list and the next two end with {0} */
    const known_result *known;
    /* Further tests. A step that has no `reference` and `rows` must have these or `known`. */
    const struct CMUnitTest *tests;
    CMFixtureFunction set_up, tear_down; /* round all of `tests` */
    /* Makes a row's image0 and image1. Default: a random image that broadcasts. */
    image (*operand)(const step_case *c, vxm_image_info input, dice *d);

    /* For random pipelines: a call that suits `state->info`, or an empty phrase if none does. */
    phrase (*draw)(draft *state, const char *name);
    /* Steps of one kind, such as "voxel", share one chance of being drawn. Default: the name. */
    const char *kind;
    bool varies_by_backend; /* in its last bits */
} step_test;

/* `STEP_TEST(blur) = {.name = "blur", ...};` adds a test before main runs, so no list names it. */
#define STEP_TEST(id)                                              \
    static const step_test id##_test;                              \
    __attribute__((constructor)) static void add_##id##_test(void) \
    {                                                              \
        add_step_test(&id##_test, __FILE__);                       \
    }                                                              \
    static const step_test id##_test

enum { MAX_STEP_TESTS = 256 };

typedef struct step_test_entry {
    const step_test *test;
    const char *file; /* such as "gaussian.c" */
} step_test_entry;

/* Sorted by name, so that a seed draws the same pipeline whatever the order of linking. */
extern step_test_entry step_tests[MAX_STEP_TESTS];
extern size_t step_test_count;

/* Lets `tests` that several steps share leave out the cases of the others. */
extern const step_test *step_under_test;

void add_step_test(const step_test *test, const char *path);
/* By a step's name, or its whole text. NULL if there is none. */
const step_test *find_step_test(const char *step);

#endif
