/* cmocka, the switches in the environment, and failures that let a test go on. */
#ifndef SUPPORT_HARNESS_H
#define SUPPORT_HARNESS_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "support/common.h"
#include "voxmill.h"

/* $VOXMILL_TEST_QUICK=1 asks for a subset that takes a few seconds. */
bool quick_run(void);
/* $VOXMILL_TEST_LARGE=1 asks for what takes minutes, or gigabytes of disk, too. */
bool large_run(void);
/* Whether a case's label holds $VOXMILL_TEST_CASE, if that is set. */
bool case_is_wanted(const char *label);
bool all_cases_are_wanted(void);
/* $VOXMILL_TEST_SEEDS, if that is set. */
int seed_count(int usual);

/* Sets $VOXMILL_RANDOM_CUTS for the runs that follow; a seed of 0 unsets it. */
void force_cuts(int seed);
/* A seed for force_cuts, which is 0 half of the time. */
int draw_cuts(dice *d);

/* Counts a failure, and prints the first few of each test. Any thread may call it. */
void note_failure(const char *format, ...) PRINTF_LIKE(1);
/* Notes a failure unless the status is VXM_OK. */
bool expect_ok(const char *label, vxm_status status, const vxm_error *error);
/* Notes a failure unless the status is `wanted` and the message is one line that holds `words`. */
void expect_error(const char *label, vxm_status status, const vxm_error *error, vxm_status wanted,
                  const char *words);
/* Fails the test that has just run if it noted any failure. */
int check_noted_failures(void **state);
#define NOTING_TEST(function) cmocka_unit_test_teardown(function, check_noted_failures)

/* Ends the test at once unless the status is VXM_OK. */
#define assert_ok(call, error)                \
    do {                                      \
        if ((call) != VXM_OK)                 \
            fail_msg("%s", (error)->message); \
    } while (0)

#endif
