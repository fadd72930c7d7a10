#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "arguments.h"
#include "interrupt.h"

static exit_status dispatch(const char **words, size_t count)
{
    arguments given;
    TRY(arguments_parse(words, count, &given));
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

int main(int argc, char **argv)
{
    interrupt_install();
    const exit_status status = dispatch((const char **)argv + 1, argc > 0 ? (size_t)argc - 1 : 0);
    if (status != EXIT_DONE)
        return status;
    if (fflush(stdout) != 0)
        return FAIL(EXIT_FAILED, "cannot write to standard output: %s", strerror(errno));
    if (ferror(stdout))
        return FAIL(EXIT_FAILED, "cannot write to standard output");
    return EXIT_DONE;
}
