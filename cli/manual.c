/* The manual page, made from the commands, the options and the step registry. */
#include <stdio.h>

#include "arguments.h"
#include "registry.h"

/* Escaped, so that it prints as it stands and can be pasted into a shell. */
static void print_text(const char *text)
{
    for (fputs("\\&", stdout); *text; text++) {
        if (*text == '\\' || *text == '\'' || *text == '-')
            fputs(*text == '\\' ? "\\e" : *text == '-' ? "\\-" : "\\(aq", stdout);
        else
            putchar(*text);
    }
}

static void print_line(const char *before, const char *text, const char *after)
{
    fputs(before, stdout);
    print_text(text);
    puts(after);
}

static void print_commands(void)
{
    puts(".SH SYNOPSIS\n.nf");
    for (const command *shown = commands; shown < commands + COMMAND_COUNT; shown++) {
        printf("\\fBvoxmill %s\\fR", shown->name);
        print_line(" ", shown->usage, "");
    }
    puts(".fi\n.SH COMMANDS");
    for (const command *shown = commands; shown < commands + COMMAND_COUNT; shown++) {
        print_line(".TP\n.B ", shown->name, "");
        print_line("", shown->help, "");
        print_line(".IP\nExample: voxmill ", shown->example, "");
    }
}

static void print_options(void)
{
    puts(".SH OPTIONS");
    for (const option *shown = options; shown < options + OPTION_COUNT; shown++) {
        fputs(".TP\n\\fB", stdout);
        if (shown->letter)
            printf("\\-%c, ", shown->letter);
        fputs("\\-\\-", stdout);
        print_text(shown->name);
        print_line("\\fR ", shown->value ? shown->value : "", "");
        print_line("", shown->help, "");
    }
}

static void print_step(size_t step)
{
    const vxm_step_info info = step_at(step);
    print_line(".SS ", info.name, "");
    print_signature(step);
    print_line(".PP\n", info.summary, ".");
    print_line("", info.help, "");
    for (size_t i = 0; i < info.parameter_count; i++) {
        const vxm_parameter_info parameter = parameter_at(step, i);
        printf(".TP\n\\fB%s\\fR: ", parameter.name);
        print_values(&parameter, "");
        print_line("\n", parameter.help, "");
    }
    print_line(".PP\nExample: ", info.example, "");
}

void print_manual(void)
{
    printf(".TH VOXMILL 1 \"\" \"voxmill %s\"\n.nh\n.ad l\n", vxm_version());
    puts(".SH NAME\nvoxmill \\- stream image stacks through a pipeline of steps, on GPUs or the "
         "CPU");
    print_commands();
    print_options();
    puts(".SH STEPS\nSteps are separated by !. A parameter in capitals may be given without its "
         "key, and one in brackets may be left out. The words as, from and write stand where steps "
         "do, and let a pipeline branch.");
    for (size_t step = 0; step != SIZE_MAX; step = next_step_or_word(step))
        print_step(step);
    puts(".SH EXIT STATUS\n0 done, 2 a wrong command line or pipeline, 1 any other failure, 130 "
         "interrupted.");
}
