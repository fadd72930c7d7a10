#include "arguments.h"

#include <ctype.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "text.h"

#define COMMAND_CHOICES "choose run, batch, info, devices or steps, or see 'voxmill --help'"

/* "-", "-5" and "-.5" are values. */
static bool is_option(const char *word)
{
    return word[0] == '-' && word[1] && word[1] != '.' && !isdigit((unsigned char)word[1]);
}

static exit_status refuse_option(const char *word, size_t length)
{
    const char *names[OPTION_COUNT + 1] = {NULL};
    for (int id = 0; id < OPTION_COUNT; id++)
        names[id] = options[id].name;
    char *written = allocated(strndup(word, length));
    const char *nearest = vxm_nearest_name(written + strspn(written, "-"), names);
    if (nearest)
        console_message("unknown option '%s': did you mean '--%s'?", written, nearest);
    else
        console_message("unknown option '%s': see 'voxmill --help'", written);
    free(written);
    return EXIT_USAGE;
}

static int find_option(const char *word, size_t length)
{
    for (int id = 0; id < OPTION_COUNT; id++) {
        const option *known = &options[id];
        if (word[1] == '-'
                ? length - 2 == strlen(known->name) && !strncmp(word + 2, known->name, length - 2)
                : length == 2 && word[1] == known->letter)
            return id;
    }
    return -1;
}

/* In "expr -a", the word is the step's text and no unknown option. */
static bool is_expression(const char *word, const char *before)
{
    return before && !strcmp(before, "expr") && word[1] != '-' &&
           find_option(word, strcspn(word, "=")) < 0;
}

/* Reads the option at words[*at], and leaves *at on the last word that belongs to it. */
static exit_status take_option(const char **words, size_t count, size_t *at, arguments *given)
{
    const char *word = words[*at];
    const size_t length = strcspn(word, "=");
    const int id = find_option(word, length);
    if (id < 0)
        return refuse_option(word, length);

    const char *value = word[length] ? word + length + 1 : NULL;
    if (!options[id].value) {
        if (value)
            return FAIL(EXIT_USAGE, "%.*s takes no value", (int)length, word);
        given->values[id] = "";
        return EXIT_DONE;
    }
    if (!value && *at + 1 < count && !is_option(words[*at + 1]))
        value = words[++*at];
    if (!value || !*value)
        return FAIL(EXIT_USAGE, "%.*s needs a value: write %.*s %s", (int)length, word, (int)length,
                    word, options[id].value);
    /* Others may be overridden, as in an alias; a second one of these would drop work silently. */
    if (given->values[id] && (id == OPTION_OUTPUT || id == OPTION_PIPELINE))
        return FAIL(EXIT_USAGE, "%.*s is given twice: give it once", (int)length, word);
    given->values[id] = value;
    return EXIT_DONE;
}

static exit_status take_command(const char *word, arguments *given)
{
    if (!strcmp(word, "help")) {
        given->values[OPTION_HELP] = "";
        return EXIT_DONE;
    }
    const char *names[COMMAND_COUNT + 1] = {NULL};
    for (int i = 0; i < COMMAND_COUNT; i++) {
        names[i] = commands[i].name;
        if (!strcmp(word, names[i])) {
            given->command = &commands[i];
            return EXIT_DONE;
        }
    }
    const char *nearest = vxm_nearest_name(word, names);
    if (nearest)
        return FAIL(EXIT_USAGE, "unknown command '%s': did you mean '%s'?", word, nearest);
    return FAIL(EXIT_USAGE, "unknown command '%s': " COMMAND_CHOICES, word);
}

static exit_status check_options_apply(const arguments *given)
{
    if (!given->command)
        return FAIL(EXIT_USAGE, "no command: " COMMAND_CHOICES);
    const char *name = given->command->name;
    for (int id = 0; id < OPTION_COUNT; id++)
        if (given->values[id] && !(given->command->options & OPTION_BIT(id)))
            return FAIL(EXIT_USAGE, "'%s' does not take --%s: see 'voxmill %s --help'", name,
                        options[id].name, name);
    return EXIT_DONE;
}

exit_status arguments_parse(const char **words, size_t count, arguments *given)
{
    *given = (arguments){.operands = words};
    bool options_ended = false;
    size_t kept = 0;
    for (size_t at = 0; at < count; at++) {
        if (!options_ended && !strcmp(words[at], "--")) {
            options_ended = true;
        } else if (!options_ended && is_option(words[at]) &&
                   !is_expression(words[at], kept ? words[kept - 1] : NULL)) {
            TRY(take_option(words, count, &at, given));
        } else if (!given->command) {
            TRY(take_command(words[at], given));
        } else {
            words[kept++] = words[at];
            given->operand_count += !given->values[OPTION_OUTPUT];
        }
    }
    given->pipeline = words + given->operand_count;
    given->pipeline_count = kept - given->operand_count;
    if (given->values[OPTION_HELP] || given->values[OPTION_VERSION] || given->values[OPTION_MAN] ||
        given->values[OPTION_COMPLETION])
        return EXIT_DONE;
    return check_options_apply(given);
}
