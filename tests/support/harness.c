#include "support/harness.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { FAILURES_SHOWN = 20 };

static atomic_int failure_count;

static bool is_set(const char *variable)
{
    const char *value = getenv(variable);
    return value && strcmp(value, "1") == 0;
}

bool quick_run(void)
{
    return is_set("VOXMILL_TEST_QUICK");
}

bool large_run(void)
{
    return is_set("VOXMILL_TEST_LARGE");
}

bool case_is_wanted(const char *label)
{
    const char *wanted = getenv("VOXMILL_TEST_CASE");
    return !wanted || strstr(label, wanted);
}

bool all_cases_are_wanted(void)
{
    return case_is_wanted("");
}

int seed_count(int usual)
{
    const char *asked = getenv("VOXMILL_TEST_SEEDS");
    return asked ? (int)strtol(asked, NULL, 10) : usual;
}

void force_cuts(int seed)
{
    const char *variable = "VOXMILL_RANDOM_CUTS";
    if ((seed ? setenv(variable, phrase_of("%d", seed).text, 1) : unsetenv(variable)) != 0)
        give_up("cannot change %s", variable);
}

int draw_cuts(dice *d)
{
    return dice_one_in(d, 2) ? 0 : (int)dice_between(d, 1, 9999);
}

void note_failure(const char *format, ...)
{
    if (atomic_fetch_add(&failure_count, 1) >= FAILURES_SHOWN)
        return;
    char message[4096];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    fflush(stdout);
    fprintf(stderr, "FAILED %s\n", message);
}

bool expect_ok(const char *label, vxm_status status, const vxm_error *error)
{
    if (status != VXM_OK)
        note_failure("%s: status %d: %s", label, status, error->message);
    return status == VXM_OK;
}

void expect_error(const char *label, vxm_status status, const vxm_error *error, vxm_status wanted,
                  const char *words)
{
    if (status != wanted)
        note_failure("%s: status %d, not %d: %s", label, status, wanted,
                     status == VXM_OK ? "it succeeded" : error->message);
    else if (!error->message[0] || strchr(error->message, '\n') || !strstr(error->message, words))
        note_failure("%s: the message \"%s\" should be one line with \"%s\"", label, error->message,
                     words);
}

int check_noted_failures(void **state)
{
    const int count = atomic_exchange(&failure_count, 0);
    if (count)
        fprintf(stderr, "%d failures in this test\n", count);
    return count ? -1 : 0;
}
