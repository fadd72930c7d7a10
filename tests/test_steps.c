/* Runs the tests that the files of tests/steps declare.
 * usage: test_steps [STEP | FILE]     such as "outliers" or "median.c"; default: all */
#include <stdio.h>
#include <string.h>

#include "support/step_test.h"

static void each_step_has_a_test(void **state)
{
    for (size_t step = 0; step < vxm_step_count(); step++) {
        vxm_step_info info = VXM_INIT(vxm_step_info);
        vxm_error error;
        assert_ok(vxm_step_describe(step, &info, &error), &error);
        const step_test *test = find_step_test(info.name);
        if (!test)
            note_failure("no file of tests/steps has a STEP_TEST named %s", info.name);
        else if (!test->draw || !((test->reference && test->rows) || test->known || test->tests))
            note_failure(
                "the test of %s needs `draw`, and `reference` and `rows`, `known` or `tests`",
                info.name);
    }
}

static void each_test_has_a_step(void **state)
{
    for (size_t t = 0; t < step_test_count; t++) {
        size_t step;
        vxm_error error;
        expect_ok(step_tests[t].file, vxm_step_find(step_tests[t].test->name, &step, &error),
                  &error);
    }
}

/* Whether `word` stands in `text` between spaces, semicolons or equals signs. */
static bool mentions(const char *text, const char *word)
{
    for (const char *at = text; (at = strstr(at, word)); at++)
        if ((at == text || strchr(" ;=", at[-1])) && strchr(" ;=", at[strlen(word)]))
            return true;
    return false;
}

static bool has_row_with(const step_test *test, const char *word)
{
    for (const row *r = test->rows; r->arguments; r++)
        if (mentions(r->arguments, word))
            return true;
    return false;
}

/* check_row itself goes through the choices of `border`. */
static void each_choice_has_a_row(void **state)
{
    const step_test *test = *state;
    size_t step;
    vxm_error error;
    assert_ok(vxm_step_find(test->name, &step, &error), &error);
    vxm_parameter_info parameter = VXM_INIT(vxm_parameter_info);
    for (size_t p = 0; vxm_parameter_describe(step, p, &parameter, NULL) == VXM_OK; p++) {
        if (!parameter.choices || strcmp(parameter.name, "border") == 0)
            continue;
        for (const char *const *choice = parameter.choices; *choice; choice++)
            if (!has_row_with(test, *choice))
                note_failure("no row has %s %s=%s", test->name, parameter.name, *choice);
    }
}

static void rows_match_the_reference(void **state)
{
    const step_test *test = *state;
    for (const row *r = test->rows; r->arguments; r++)
        check_row(test->name, r);
}

static void known_results_hold(void **state)
{
    const step_test *test = *state;
    for (const known_result *known = test->known; known->step; known++)
        check_known_result(known);
}

#define TEST_OF_STEP(function, test)                              \
    (struct CMUnitTest) cmocka_unit_test_prestate_setup_teardown( \
        function, NULL, check_noted_failures, (void *)(test))

/* Returns the number of tests that failed. */
static int run_tests_of(const step_test *test)
{
    struct CMUnitTest tests[3];
    size_t count = 0;
    if (test->rows) {
        tests[count++] = TEST_OF_STEP(each_choice_has_a_row, test);
        tests[count++] = TEST_OF_STEP(rows_match_the_reference, test);
    }
    if (test->known)
        tests[count++] = TEST_OF_STEP(known_results_hold, test);
    step_under_test = test;
    printf("Step %s\n", test->name);
    int failed = count ? _cmocka_run_group_tests(test->name, tests, count, NULL, NULL) : 0;
    if (test->tests) {
        for (count = 0; test->tests[count].name;)
            count++;
        failed +=
            _cmocka_run_group_tests(test->name, test->tests, count, test->set_up, test->tear_down);
    }
    return failed;
}

static bool is_chosen(const step_test_entry *entry, const char *choice)
{
    return !choice || strcmp(choice, entry->test->name) == 0 || strcmp(choice, entry->file) == 0;
}

int main(int argc, char **argv)
{
    const char *choice = argc > 1 ? argv[1] : NULL;
    const struct CMUnitTest registry[] = {NOTING_TEST(each_step_has_a_test),
                                          NOTING_TEST(each_test_has_a_step)};
    int failed = cmocka_run_group_tests(registry, NULL, NULL), chosen = 0;
    open_backends(NULL);
    for (size_t t = 0; t < step_test_count; t++) {
        if (!is_chosen(&step_tests[t], choice))
            continue;
        failed += run_tests_of(step_tests[t].test);
        chosen++;
    }
    close_backends(NULL);
    if (!chosen)
        give_up("tests/steps has no test of '%s'", choice);
    return failed > 0;
}
