/* Shell completion: tables from the commands, the options and the registry, and a fixed script. */
#include <stdio.h>

#include "arguments.h"
#include "registry.h"

/* It splits the line itself, since bash would also split at = and :. */
static const char script[] =
    "_voxmill() {\n"
    "    local line=${COMP_LINE:0:COMP_POINT} word previous= command= step= output= offers=\n"
    "    local current=${line##* } -\n"
    "    set -f\n"
    "    line=${line% *}\n"
    "    [[ $line == *' '* ]] && line=${line#* } || line=\n"
    "    for word in $line; do\n"
    "        if [[ $previous == -o || $previous == --output || $word == --output=* ]]; then\n"
    "            output=yes\n"
    "        elif [[ $word == '!' || $word == '\\!' ]]; then\n"
    "            step=\n"
    "        elif [[ $word != -* && -z $(_voxmill_words \"$previous\") ]]; then\n"
    "            if [[ -z $command ]]; then\n"
    "                command=$word\n"
    "            elif [[ -n $output && -z $step ]]; then\n"
    "                step=step:$word\n"
    "            fi\n"
    "        fi\n"
    "        [[ $word == -* ]] && previous=$word || previous=\n"
    "    done\n"
    "    offers=$(_voxmill_words \"$previous\")\n"
    "    if [[ -n $offers ]]; then\n"
    "        [[ $offers == any ]] && offers=\n"
    "    elif [[ $current == -* ]]; then\n"
    "        offers=$(_voxmill_words \"options:$command\")\n"
    "    elif [[ -z $command ]]; then\n"
    "        offers=$(_voxmill_words commands)\n"
    "    elif [[ $current == *=* ]]; then\n"
    "        offers=$(_voxmill_words \"$step:${current%%=*}\")\n"
    "        current=${current#*=}\n"
    "    elif [[ -n $step ]]; then\n"
    "        offers=$(_voxmill_words \"$step\")\n"
    "    elif [[ -n $output || $command == steps ]]; then\n"
    "        offers=$(_voxmill_words steps)\n"
    "    fi\n"
    "    COMPREPLY=($(compgen -W \"$offers\" -- \"$current\"))\n"
    "    [[ ${COMPREPLY[*]} == *= ]] && compopt -o nospace 2>/dev/null\n"
    "    return 0\n"
    "}\n"
    "complete -o default -F _voxmill voxmill\n";

static void print_option_names(const char *owner, unsigned chosen)
{
    printf("    options:%s) echo", owner);
    for (int id = 0; id < OPTION_COUNT; id++)
        if (chosen & OPTION_BIT(id))
            printf(" --%s", options[id].name);
    puts(" ;;");
}

static void print_commands_and_options(void)
{
    fputs("    commands) echo", stdout);
    for (int i = 0; i < COMMAND_COUNT; i++)
        printf(" %s", commands[i].name);
    puts(" ;;");
    print_option_names("", ~(OPTION_BIT(OPTION_HELP) - 1));
    for (int i = 0; i < COMMAND_COUNT; i++)
        print_option_names(commands[i].name, commands[i].options | OPTION_BIT(OPTION_HELP));
    for (int id = 0; id < OPTION_COUNT; id++) {
        if (!options[id].value)
            continue;
        printf("    --%s", options[id].name);
        if (options[id].letter)
            printf("|-%c", options[id].letter);
        printf(") echo %s ;;\n", id == OPTION_DEVICES ? "auto all cpu cuda opencl" : "any");
    }
}

static void print_choices(const vxm_parameter_info *parameter)
{
    for (size_t i = 0; parameter->choices && parameter->choices[i]; i++)
        printf(" %s", parameter->choices[i]);
}

static void print_step(size_t step)
{
    const vxm_step_info info = step_at(step);
    printf("    step:%s) echo", info.name);
    for (size_t i = 0; i < info.parameter_count; i++) {
        const vxm_parameter_info parameter = parameter_at(step, i);
        if (parameter.bare)
            print_choices(&parameter);
        else
            printf(" %s=", parameter.name);
    }
    puts(" ;;");
    for (size_t i = 0; i < info.parameter_count; i++) {
        const vxm_parameter_info parameter = parameter_at(step, i);
        if (!parameter.choices)
            continue;
        printf("    step:%s:%s) echo", info.name, parameter.name);
        print_choices(&parameter);
        puts(" ;;");
    }
}

void print_completion(void)
{
    puts("# Completion of voxmill for bash.\n_voxmill_words() {\n    case $1 in");
    print_commands_and_options();
    fputs("    steps) echo", stdout);
    for (size_t step = 0; step != SIZE_MAX; step = next_step_or_word(step))
        printf(" %s", step_at(step).name);
    puts(" ;;");
    for (size_t step = 0; step != SIZE_MAX; step = next_step_or_word(step))
        print_step(step);
    printf("    esac\n}\n%s", script);
}
