/* voxmill steps: the registry as a list, as a step's help, as JSON or as Markdown. */
#include "arguments.h"
#include "json.h"
#include "registry.h"
#include "text.h"

enum { SUMMARY_COLUMN = 22, PARAMETER_INDENT = 6 };

static const char markdown_introduction[] =
    "# Steps\n\n"
    "<!-- Generated from the step registry by `make docs`: edit src/steps instead. -->\n\n"
    "A pipeline is a list of steps separated by `!`; [the command line](command-line.md#pipelines)"
    "\ngives its syntax. Below, a parameter in capitals may be given without its key, and one in\n"
    "brackets may be left out. `voxmill steps NAME` prints the same text. The words `as`, `from` "
    "and\n"
    "`write` stand where steps do, and let a pipeline [branch](pipelines.md).\n\n"
    "| Step | What it does |\n| --- | --- |\n";

static void print_list(void)
{
    for (size_t step = 0; step != SIZE_MAX; step = next_step_or_word(step)) {
        const vxm_step_info info = step_at(step);
        if (step == VXM_WORD_AS)
            puts("\nThese words stand where steps do, and let a pipeline branch:");
        printf("%-*s ", SUMMARY_COLUMN - 1, info.name);
        print_wrapped(info.summary, SUMMARY_COLUMN);
    }
    puts("\n'voxmill steps NAME' describes a step and its parameters.");
}

static void print_step(size_t step)
{
    const vxm_step_info info = step_at(step);
    print_signature(step);
    printf("\n%s.\n\n", info.summary);
    print_wrapped(info.help, 0);
    if (info.parameter_count > 0)
        puts("\nParameters:");
    for (size_t i = 0; i < info.parameter_count; i++) {
        const vxm_parameter_info parameter = parameter_at(step, i);
        printf("  %s: ", parameter.name);
        print_values(&parameter, "");
        if (parameter.default_text)
            printf(" (default %s)", parameter.default_text);
        printf("%s\n%*s", parameter.required ? " (required)" : "", PARAMETER_INDENT, "");
        print_wrapped(parameter.help, PARAMETER_INDENT);
    }
    printf("\nExample:\n  %s\n", info.example);
}

static void print_last_cell(const char *text)
{
    for (; *text; text++)
        printf("%s%c", *text == '|' ? "\\" : "", *text);
    puts(" |");
}

static void print_markdown_step(size_t step)
{
    const vxm_step_info info = step_at(step);
    printf("## %s\n\n    ", info.name);
    print_signature(step);
    printf("\n%s.\n\n%s\n", info.summary, info.help);
    if (info.parameter_count > 0)
        puts("\n| Parameter | Value | Default | Meaning |\n| --- | --- | --- | --- |");
    for (size_t i = 0; i < info.parameter_count; i++) {
        const vxm_parameter_info parameter = parameter_at(step, i);
        printf("| `%s` | ", parameter.name);
        print_values(&parameter, "`");
        if (parameter.default_text)
            printf(" | `%s` | ", parameter.default_text);
        else
            printf(" | %s | ", parameter.required ? "required" : "optional");
        print_last_cell(parameter.help);
    }
    printf("\nExample: `%s`\n", info.example);
}

static void print_markdown_page(void)
{
    fputs(markdown_introduction, stdout);
    for (size_t step = 0; step != SIZE_MAX; step = next_step_or_word(step)) {
        const vxm_step_info info = step_at(step);
        printf("| [`%s`](#%s) | ", info.name, info.name);
        print_last_cell(info.summary);
    }
    for (size_t step = 0; step != SIZE_MAX; step = next_step_or_word(step)) {
        putchar('\n');
        print_markdown_step(step);
    }
}

static json_t *parameter_to_json(const vxm_parameter_info *parameter)
{
    json_t *choices = parameter->choices ? json_array() : json_null();
    for (size_t i = 0; parameter->choices && parameter->choices[i]; i++)
        json_array_append_new(choices, json_string(parameter->choices[i]));
    return json_pack("{ss ss ss ss? so sb sb}", "name", parameter->name, "kind", parameter->kind,
                     "help", parameter->help, "default", parameter->default_text, "choices",
                     choices, "required", parameter->required, "bare", parameter->bare);
}

static json_t *step_to_json(size_t step)
{
    const vxm_step_info info = step_at(step);
    json_t *parameters = json_array();
    for (size_t i = 0; i < info.parameter_count; i++) {
        const vxm_parameter_info parameter = parameter_at(step, i);
        json_array_append_new(parameters, parameter_to_json(&parameter));
    }
    return json_pack("{ss ss ss ss so}", "name", info.name, "summary", info.summary, "help",
                     info.help, "example", info.example, "parameters", parameters);
}

static json_t *registry_to_json(void)
{
    json_t *steps = json_array();
    for (size_t step = 0; step < vxm_step_count(); step++)
        json_array_append_new(steps, step_to_json(step));
    return steps;
}

exit_status command_steps(const arguments *given)
{
    const char *json = given->values[OPTION_JSON], *markdown = given->values[OPTION_MARKDOWN];
    if (json && markdown)
        return FAIL(EXIT_USAGE, "--json and --markdown are both given: choose one");
    if (given->operand_count > 1)
        return FAIL(EXIT_USAGE, "'steps' takes one name: leave out '%s'", given->operands[1]);

    if (given->operand_count == 0) {
        if (json)
            print_json(registry_to_json(), stdout);
        else if (markdown)
            print_markdown_page();
        else
            print_list();
        return EXIT_DONE;
    }
    size_t step = 0;
    vxm_error error;
    TRY(console_outcome(vxm_step_find(given->operands[0], &step, &error), &error));
    if (json)
        print_json(step_to_json(step), stdout);
    else if (markdown)
        print_markdown_step(step);
    else
        print_step(step);
    return EXIT_DONE;
}
