#include "plan/pipeline.h"

#include <stdlib.h>
#include <string.h>

#include "plan/arguments.h"
#include "plan/tokens.h"

vxm_status vxm_find_step(const vxm_step *const *registry, const char *name, size_t *index,
                         vxm_error *error)
{
    const char *names[VXM_MAX_STEPS + VXM_WORD_COUNT + 1] = {NULL};
    for (int i = 0; i < VXM_MAX_STEPS && registry[i]; i++)
        names[i] = registry[i]->name;
    int count = 0;
    while (names[count])
        count++;
    for (int w = 0; w < VXM_WORD_COUNT; w++)
        names[count + w] = vxm_words[w].name;
    const int found = vxm_find_name(name, names);
    if (found < 0 && strchr(name, ' '))
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "unknown step '%s': quote the whole pipeline as one word, or none of it",
                        name);
    if (found < 0)
        return VXM_FAIL_UNKNOWN(error, "step", name, names);
    *index = found < count ? (size_t)found : VXM_WORD_AS + (size_t)(found - count);
    return VXM_OK;
}

const vxm_step *vxm_step_numbered(const vxm_step *const *registry, size_t number)
{
    if (number >= VXM_WORD_AS)
        return number <= VXM_WORD_WRITE ? &vxm_words[number - VXM_WORD_AS] : NULL;
    for (size_t i = 0; i < number; i++)
        if (!registry[i])
            return NULL;
    return registry[number];
}

/* Text may look like KEY=VALUE: a==1 does. It is that only with a parameter's name and a single =.
 */
static bool is_bare_text(char *word, const char *const *names)
{
    char *equals = word + vxm_key_length(word);
    if (equals == word || equals[1] == '=')
        return true;
    *equals = '\0';
    const bool is_key = vxm_find_name(word, names) >= 0;
    *equals = '=';
    return !is_key;
}

static vxm_status take_argument(const vxm_step *const *registry, vxm_invocation *invocation,
                                char *word, vxm_error *error)
{
    const vxm_step *step = invocation->step;
    const char *names[VXM_MAX_PARAMETERS + 1] = {NULL};
    for (int p = 0; p < step->parameter_count; p++)
        names[p] = step->parameters[p].name;
    const bool takes_text =
        step->parameter_count && step->parameters[0].bare && step->parameters[0].kind == VXM_TEXT;
    const size_t key_length = takes_text && !invocation->values[0].text && is_bare_text(word, names)
                                  ? 0
                                  : vxm_key_length(word);
    int p = 0;
    if (key_length) {
        word[key_length] = '\0';
        p = vxm_find_name(word, names);
        if (p < 0)
            return VXM_FAIL_UNKNOWN(error, "parameter", word, names);
        if (invocation->values[p].text)
            return VXM_FAIL(error, VXM_ERROR_ARGUMENT, "%s is given twice", names[p]);
        word += key_length + 1;
    } else if (!step->parameter_count || !step->parameters[0].bare || invocation->values[0].text) {
        size_t index;
        const bool is_step = vxm_find_step(registry, word, &index, NULL) == VXM_OK;
        return VXM_FAIL(
            error, VXM_ERROR_ARGUMENT, "unexpected '%s': %s", word,
            is_step ? "put ! between steps"
            : takes_text
                ? "put text with spaces in quotes, and write further parameters as key=value"
                : "write further parameters as key=value, with no spaces");
    }
    return vxm_parse_argument(&step->parameters[p], word, &invocation->values[p], error);
}

static bool is_given(const vxm_parameter *parameter, const vxm_argument *value)
{
    return value->text && value->text != parameter->default_text;
}

/* A choice is spelled as its parameter lists it. An operand may be a file instead. */
static const char *spelling_of(const vxm_parameter *parameter, const vxm_argument *value)
{
    return parameter->choices && !value->count && parameter->kind != VXM_OPERAND
               ? parameter->choices[value->choice]
               : value->text;
}

static void write_text(const vxm_invocation *invocation, vxm_text *text)
{
    const vxm_step *step = invocation->step;
    vxm_text_add(text, "%s%s", text->length ? " ! " : "", step->name);
    for (int p = 0; p < step->parameter_count; p++) {
        const vxm_parameter *parameter = &step->parameters[p];
        const vxm_argument *value = &invocation->values[p];
        if (!is_given(parameter, value))
            continue;
        if (parameter->bare && !vxm_key_length(value->text))
            vxm_text_add(text, " ");
        else
            vxm_text_add(text, " %s=", parameter->name);
        vxm_text_add_quoted(text, spelling_of(parameter, value));
    }
}

static vxm_status parse_step(const vxm_step *const *registry, char **tokens, size_t count,
                             vxm_invocation *invocation, vxm_text *text, vxm_error *error)
{
    const vxm_step *step = invocation->step;
    for (size_t i = 0; i < count; i++)
        VXM_TRY(take_argument(registry, invocation, tokens[i] + 1, error));
    write_text(invocation, text);
    for (int p = 0; p < step->parameter_count; p++) {
        const vxm_parameter *parameter = &step->parameters[p];
        vxm_argument *value = &invocation->values[p];
        if (!value->text && parameter->required)
            return VXM_FAIL(error, VXM_ERROR_ARGUMENT, "%s is missing: write it as in '%s'",
                            parameter->name, step->example);
        if (!value->text && parameter->default_text)
            VXM_TRY(vxm_parse_argument(parameter, parameter->default_text, value, error));
    }
    return step->check && !vxm_has_units(step, invocation->values)
               ? step->check(invocation->values, error)
               : VXM_OK;
}

static vxm_status add_step(const vxm_step *const *registry, vxm_pipeline *pipeline, char **tokens,
                           size_t count, vxm_text *text, vxm_error *error)
{
    size_t index;
    VXM_TRY(vxm_find_step(registry, tokens[0] + 1, &index, error));
    const vxm_step *step = vxm_step_numbered(registry, index);
    pipeline->word_count += vxm_is_word(step);
    if (pipeline->step_count - pipeline->word_count == VXM_MAX_STEPS ||
        pipeline->word_count > VXM_MAX_WORDS)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "a pipeline has at most %d steps, and %d of as, from and write",
                        VXM_MAX_STEPS, VXM_MAX_WORDS);
    vxm_invocation *grown =
        realloc(pipeline->steps, (size_t)(pipeline->step_count + 1) * sizeof *grown);
    if (!grown)
        return VXM_FAIL_MEMORY(error);
    pipeline->steps = grown;
    vxm_invocation *invocation = &grown[pipeline->step_count++];
    *invocation = (vxm_invocation){.step = step};
    const vxm_status status = parse_step(registry, tokens + 1, count - 1, invocation, text, error);
    if (status != VXM_OK)
        vxm_prefix_message(error, step->name);
    return status;
}

static vxm_status parse_tokens(const vxm_step *const *registry, vxm_pipeline *pipeline,
                               vxm_text *text, vxm_error *error)
{
    char **tokens = pipeline->tokens.items;
    bool after_bang = false;
    for (size_t at = 0, end; at < pipeline->tokens.count; at = end) {
        end = at + 1;
        if (tokens[at][0] == VXM_TOKEN_WORD) {
            while (end < pipeline->tokens.count && tokens[end][0] == VXM_TOKEN_WORD)
                end++;
            VXM_TRY(add_step(registry, pipeline, tokens + at, end - at, text, error));
            after_bang = false;
        } else if (tokens[at][0] == VXM_TOKEN_BANG) {
            if (after_bang || !pipeline->step_count)
                return VXM_FAIL(error, VXM_ERROR_ARGUMENT, "a step is missing before a !");
            after_bang = true;
        }
    }
    if (after_bang)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT, "a step is missing after the last !");
    return vxm_check_names(pipeline, error);
}

/* Takes over the tokens, which splitting gave with `status`. */
static vxm_status build(const vxm_step *const *registry, vxm_status status, vxm_strings *tokens,
                        vxm_pipeline **pipeline, vxm_error *error)
{
    vxm_pipeline *made = calloc(1, sizeof *made);
    if (!made) {
        vxm_strings_clear(tokens);
        return VXM_FAIL_MEMORY(error);
    }
    made->tokens = *tokens;
    vxm_text text = {0};
    if (status == VXM_OK)
        status = parse_tokens(registry, made, &text, error);
    if (status == VXM_OK)
        status = vxm_text_finish(&text, &made->text, error);
    free(text.data);
    if (status == VXM_OK)
        *pipeline = made;
    else
        vxm_pipeline_free(made);
    return status;
}

static vxm_status check_length(const char *const *words, size_t count, vxm_error *error)
{
    size_t length = 0;
    for (size_t i = 0; i < count && words[i]; i++)
        length += (i > 0) + strlen(words[i]);
    if (length <= VXM_LONGEST_PIPELINE)
        return VXM_OK;
    return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                    "a pipeline's text has at most %s, not %zu bytes: shorten it",
                    vxm_size_string(VXM_LONGEST_PIPELINE).text, length);
}

vxm_status vxm_pipeline_parse_with(const vxm_step *const *registry, const char *text,
                                   vxm_pipeline **pipeline, vxm_error *error)
{
    VXM_REQUIRE(text && pipeline, error);
    VXM_TRY(check_length(&text, 1, error));
    vxm_strings tokens = {0};
    return build(registry, vxm_split_text(text, false, &tokens, error), &tokens, pipeline, error);
}

vxm_status vxm_pipeline_parse(const char *text, vxm_pipeline **pipeline, vxm_error *error)
{
    return vxm_pipeline_parse_with(vxm_steps, text, pipeline, error);
}

vxm_status vxm_pipeline_from_words(const char *const *words, size_t count, vxm_pipeline **pipeline,
                                   vxm_error *error)
{
    VXM_REQUIRE((words || !count) && pipeline, error);
    VXM_TRY(check_length(words, count, error));
    vxm_strings tokens = {0};
    return build(vxm_steps, vxm_split_words(words, count, &tokens, error), &tokens, pipeline,
                 error);
}

vxm_status vxm_pipeline_load(const char *path, vxm_pipeline **pipeline, vxm_error *error)
{
    VXM_REQUIRE(path && pipeline, error);
    char *text;
    VXM_TRY(vxm_read_text_up_to(path, VXM_LONGEST_PIPELINE, &text, error));
    vxm_strings tokens = {0};
    const vxm_status status =
        build(vxm_steps, vxm_split_text(text, true, &tokens, error), &tokens, pipeline, error);
    free(text);
    if (status == VXM_OK && !(*pipeline)->step_count) {
        vxm_pipeline_free(*pipeline);
        *pipeline = NULL;
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT, "%s: the file has no step: write one a line",
                        path);
    }
    if (status != VXM_OK)
        vxm_prefix_message(error, path);
    return status;
}

vxm_status vxm_pipeline_bind(vxm_pipeline *pipeline, const char *name, const vxm_source *source,
                             vxm_error *error)
{
    VXM_REQUIRE(pipeline && name && source, error);
    vxm_strings *names = &pipeline->bound_names;
    size_t at = 0;
    while (at < names->count && strcmp(names->items[at], name) != 0)
        at++;
    if (at == names->count) {
        const vxm_source **grown = realloc(pipeline->bound_sources, (at + 1) * sizeof(void *));
        if (!grown)
            return VXM_FAIL_MEMORY(error);
        pipeline->bound_sources = grown;
        VXM_TRY(vxm_strings_add(names, error, "%s", name));
    }
    pipeline->bound_sources[at] = source;
    return VXM_OK;
}

const vxm_source *vxm_pipeline_bound(const vxm_pipeline *pipeline, const char *name)
{
    for (size_t i = 0; i < pipeline->bound_names.count; i++)
        if (strcmp(pipeline->bound_names.items[i], name) == 0)
            return pipeline->bound_sources[i];
    return NULL;
}

const char *vxm_pipeline_text(const vxm_pipeline *pipeline)
{
    return pipeline ? pipeline->text : NULL;
}

static vxm_status mark_as_file(char **name, vxm_error *error)
{
    vxm_text text = {0};
    vxm_text_add(&text, "./%s", *name);
    free(*name);
    *name = NULL;
    return vxm_text_finish(&text, name, error);
}

vxm_status vxm_pipeline_text_renaming(const vxm_pipeline *pipeline, vxm_rename_fn *rename_image,
                                      char **written, vxm_error *error)
{
    vxm_text text = {0};
    vxm_status status = VXM_OK;
    for (int s = 0; s < pipeline->step_count && status == VXM_OK; s++) {
        vxm_invocation copy = pipeline->steps[s];
        char *names[VXM_MAX_PARAMETERS] = {NULL};
        for (int p = 0; p < copy.step->parameter_count && status == VXM_OK; p++) {
            if (!vxm_names_file(pipeline, &pipeline->steps[s], p) ||
                !is_given(&copy.step->parameters[p], &copy.values[p]))
                continue;
            status = rename_image(copy.values[p].text, &names[p], error);
            /* Without its folder, ./mask would read as the result of that name. */
            if (status == VXM_OK && copy.step != &vxm_words[VXM_WRITE] &&
                vxm_find_naming(pipeline, names[p]))
                status = mark_as_file(&names[p], error);
            copy.values[p].text = names[p];
        }
        if (status == VXM_OK)
            write_text(&copy, &text);
        for (int p = 0; p < VXM_MAX_PARAMETERS; p++)
            free(names[p]);
    }
    if (status == VXM_OK)
        status = vxm_text_finish(&text, written, error);
    free(text.data);
    return status;
}

size_t vxm_pipeline_step(const vxm_pipeline *pipeline, size_t position)
{
    size_t step = SIZE_MAX;
    if (pipeline && position < (size_t)pipeline->step_count)
        (void)vxm_find_step(vxm_steps, pipeline->steps[position].step->name, &step, NULL);
    return step;
}

const char *vxm_pipeline_value(const vxm_pipeline *pipeline, size_t position, size_t parameter)
{
    if (!pipeline || position >= (size_t)pipeline->step_count)
        return NULL;
    const vxm_invocation *invocation = &pipeline->steps[position];
    if (parameter >= (size_t)invocation->step->parameter_count)
        return NULL;
    const vxm_parameter *described = &invocation->step->parameters[parameter];
    const vxm_argument *value = &invocation->values[parameter];
    if (!is_given(described, value))
        return NULL;
    return spelling_of(described, value);
}

void vxm_pipeline_free(vxm_pipeline *pipeline)
{
    if (!pipeline)
        return;
    vxm_strings_clear(&pipeline->tokens);
    vxm_strings_clear(&pipeline->bound_names);
    free(pipeline->bound_sources);
    free(pipeline->answers);
    free(pipeline->steps);
    free(pipeline->text);
    free(pipeline);
}
