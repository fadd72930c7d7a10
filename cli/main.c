#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "arguments.h"
#include "interrupt.h"
#include "ranks.h"

static bool is_for_all_ranks(const arguments *given)
{
    for (option_id id = OPTION_HELP; id < OPTION_COUNT; id++)
        if (given->values[id])
            return false;
    return (given->command->run == command_run || given->command->run == command_batch) &&
           !given->values[OPTION_EXPLAIN];
}

static exit_status dispatch(const char **words, size_t count)
{
    arguments given;
    TRY(arguments_parse(words, count, &given));
    if (ranks_own() && !is_for_all_ranks(&given))
        return EXIT_DONE;
    if (given.values[OPTION_HELP])
        print_help(given.command);
    else if (given.values[OPTION_VERSION])
        printf("voxmill %s\n", vxm_version());
    else if (given.values[OPTION_MAN])
        print_manual();
    else if (given.values[OPTION_COMPLETION])
        print_completion();
    else
        return given.command->run(&given);
    return EXIT_DONE;
}

static exit_status flush_output(void)
{
    if (fflush(stdout) != 0)
        return FAIL(EXIT_FAILED, "cannot write to standard output: %s", strerror(errno));
    if (ferror(stdout))
        return FAIL(EXIT_FAILED, "cannot write to standard output");
    return EXIT_DONE;
}

int main(int argc, char **argv)
{
    interrupt_install();
    exit_status status = ranks_start(&argc, &argv);
    if (status == EXIT_DONE)
        status = dispatch((const char **)argv + 1, argc > 0 ? (size_t)argc - 1 : 0);
    return ranks_finish(status == EXIT_DONE ? flush_output() : status);
}
