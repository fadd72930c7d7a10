/* Which of a machine's GPUs "auto" takes, and what its cgroup leaves of the memory. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "device/catalog.h"
#include "device/machine.h"
#include "support/harness.h"

/* A letter for each GPU: d is a discrete card, i an integrated GPU, z a card that gives other bits,
 * and u one that cannot be used. Returns the letters of those taken, and the warning. */
static phrase choose_among(const char *gpus)
{
    vxm_device_list *found = calloc(2, sizeof *found), *taken = found + 1;
    assert_non_null(found);
    for (int i = 0; gpus[i]; i++) {
        vxm_device_entry *entry = vxm_device_list_add(found, &vxm_opencl_backend, i);
        entry->is_gpu = true;
        entry->is_integrated = gpus[i] == 'i';
        entry->gives_other_bits = gpus[i] == 'z';
        entry->available = gpus[i] != 'u';
        entry->note[0] = gpus[i];
    }
    vxm_error error;
    assert_ok(vxm_take_best_gpus(found, taken, &error), &error);
    phrase letters = phrase_of("%s", "");
    for (int i = 0; i < taken->count; i++)
        phrase_add(&letters, "%c", gpus[taken->entries[i].index]);
    phrase_add(&letters, "|%s", taken->warning);
    free(found);
    return letters;
}

static void auto_takes_the_best_gpus_that_give_the_same_bits(void **state)
{
    static const char *const cases[][2] = {{"dd", "dd|"},
                                           {"idz", "d|"},
                                           {"i", "i|"},
                                           {"", "|"},
                                           {"z", "|device opencl:0 is not used: z"},
                                           {"iu", "i|device opencl:1 is not used: u"}};
    for (size_t c = 0; c < COUNT_OF(cases); c++)
        assert_string_equal(choose_among(cases[c][0]).text, cases[c][1]);
}

static void an_integrated_gpu_is_rated_below_a_card(void **state)
{
    assert_true(vxm_gpu_rate(24 * 8, true) < 8 * VXM_THREAD_OPERATIONS_PER_NS);
    assert_true(vxm_gpu_rate(20 * 128, false) < VXM_GPU_OPERATIONS_PER_NS / 4);
    assert_true(vxm_gpu_rate(132 * 128, false) == VXM_GPU_OPERATIONS_PER_NS);
}

static int64_t free_under(const char *max, const char *high)
{
    const char *const files[][2] = {{"memory.max", max},
                                    {"memory.high", high},
                                    {"memory.current", "300"},
                                    {"memory.stat", "anon 200\nfile 100"}};
    char folder[] = "cgroup-XXXXXX";
    assert_non_null(mkdtemp(folder));
    for (size_t f = 0; f < COUNT_OF(files); f++) {
        FILE *file = fopen(phrase_of("%s/%s", folder, files[f][0]).text, "w");
        assert_non_null(file);
        fprintf(file, "%s\n", files[f][1]);
        fclose(file);
    }
    const int64_t bytes = vxm_cgroup_free_bytes(folder);
    for (size_t f = 0; f < COUNT_OF(files); f++)
        unlink(phrase_of("%s/%s", folder, files[f][0]).text);
    rmdir(folder);
    return bytes;
}

static void both_limits_of_a_cgroup_count(void **state)
{
    assert_int_equal(free_under("max", "1000"), 800);
    assert_int_equal(free_under("700", "1000"), 500);
    assert_int_equal(free_under("700", "max"), 500);
    assert_int_equal(free_under("max", "max"), INT64_MAX);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(auto_takes_the_best_gpus_that_give_the_same_bits),
        cmocka_unit_test(an_integrated_gpu_is_rated_below_a_card),
        cmocka_unit_test(both_limits_of_a_cgroup_count),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
