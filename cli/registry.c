#include "registry.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

size_t next_step_or_word(size_t step)
{
    return step + 1 == vxm_step_count() ? VXM_WORD_AS : step + 1;
}

/* Neither of these can fail for an index that the registry gave. */
vxm_step_info step_at(size_t step)
{
    vxm_step_info info = VXM_INIT(vxm_step_info);
    vxm_step_describe(step, &info, NULL);
    return info;
}

vxm_parameter_info parameter_at(size_t step, size_t parameter)
{
    vxm_parameter_info info = VXM_INIT(vxm_parameter_info);
    vxm_parameter_describe(step, parameter, &info, NULL);
    return info;
}

void print_signature(size_t step)
{
    const vxm_step_info info = step_at(step);
    fputs(info.name, stdout);
    for (size_t i = 0; i < info.parameter_count; i++) {
        const vxm_parameter_info parameter = parameter_at(step, i);
        fputs(parameter.required ? " " : " [", stdout);
        for (const char *c = parameter.name; *c; c++)
            putchar(parameter.bare ? toupper((unsigned char)*c) : *c);
        if (!parameter.bare)
            printf("=%s", parameter.default_text ? parameter.default_text : "");
        fputs(parameter.required ? "" : "]", stdout);
    }
    putchar('\n');
}

void print_values(const vxm_parameter_info *parameter, const char *quote)
{
    if (!parameter->choices)
        fputs(parameter->kind, stdout);
    else if (strcmp(parameter->kind, "choice") != 0)
        printf("%s or ", strcmp(parameter->kind, "operand") != 0 ? "number" : "operand");
    for (size_t i = 0; parameter->choices && parameter->choices[i]; i++)
        printf("%s%s%s%s", i ? ", " : "", quote, parameter->choices[i], quote);
}
