#include "plan/words.h"

#include <stdio.h>
#include <string.h>

#include "plan/pipeline.h"

static size_t identifier_length(const char *text)
{
    static const char letters[] = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_";
    return *text >= '0' && *text <= '9' ? 0 : strspn(text, letters);
}

static vxm_status check_name(const vxm_argument *name, vxm_error *error)
{
    double number;
    if (vxm_parse_number(name->text, &number))
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT, "'%s' is a number: choose another name",
                        name->text);
    if (name->text[identifier_length(name->text)])
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "'%s' is no name: use letters, digits and _, and start with a letter",
                        name->text);
    return VXM_OK;
}

static const vxm_parameter as_parameters[] = {
    {.name = "name",
     .kind = VXM_TEXT,
     .required = true,
     .bare = true,
     .help = "Letters, digits and _. It is set once, before its use."},
};

static const vxm_parameter from_parameters[] = {
    {.name = "source",
     .kind = VXM_OPERAND,
     .required = true,
     .bare = true,
     .help = "A name, NAME.part for one of several results, or a file."},
};

static vxm_status check_source(const vxm_argument *source, vxm_error *error)
{
    return source->count ? VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                                    "%s is a number: give a name, or ./%s for a file", source->text,
                                    source->text)
                         : VXM_OK;
}

static const vxm_parameter write_parameters[] = {
    [VXM_WRITE_PATH] = {.name = "path",
                        .kind = VXM_TEXT,
                        .required = true,
                        .bare = true,
                        .help = "As for -o, with the same fields."},
    [VXM_WRITE_COMPRESS] = {.name = "compress",
                            .kind = VXM_TEXT,
                            .help = "As --compress is for -o."},
    [VXM_WRITE_VERSION] = {.name = "format-version",
                           .kind = VXM_TEXT,
                           .help = "As --format-version is for -o."},
    [VXM_WRITE_LEVELS] = {.name = "levels", .kind = VXM_TEXT, .help = "As --levels is for -o."},
    [VXM_WRITE_CHUNKS] = {.name = "chunks", .kind = VXM_TEXT, .help = "As --chunks is for -o."},
};

const vxm_step vxm_words[] = {
    [VXM_AS] = {.name = "as",
                .summary = "Name the current result",
                .help = "At the head of a pipeline it names the input. The name may then stand "
                        "wherever an image may. It wins over a file, which is then ./NAME.",
                .example = "as raw ! gaussian 20 ! as background ! from raw ! divide background",
                VXM_PARAMETERS(as_parameters),
                .check = check_name},
    [VXM_FROM] = {.name = "from",
                  .summary = "Go on from a named result, or from another input",
                  .help = "The result before it must have been named or written.",
                  .example = "as raw ! project median ! as still ! from raw ! subtract still",
                  VXM_PARAMETERS(from_parameters),
                  .check = check_source},
    [VXM_WRITE] = {.name = "write",
                   .summary = "Write the current result, and go on with it",
                   .help = "All of a job's outputs appear together, or none does.",
                   .example = "median 3 ! write clean.tif ! project max",
                   VXM_PARAMETERS(write_parameters)},
};

const vxm_invocation *vxm_find_naming(const vxm_pipeline *pipeline, const char *text)
{
    const size_t length = identifier_length(text);
    const char *rest = text + length;
    if (*rest && (*rest != '.' || rest[1 + identifier_length(rest + 1)]) &&
        strncmp(rest, "::", 2) != 0)
        return NULL;
    for (const vxm_invocation *word = pipeline->steps;
         pipeline->word_count && word < pipeline->steps + pipeline->step_count; word++) {
        const char *name = word->values[0].text;
        if (word->step == &vxm_words[VXM_AS] && !strncmp(name, text, length) && !name[length])
            return word;
    }
    return NULL;
}

static bool is_name(const vxm_pipeline *pipeline, const char *text)
{
    return !text[identifier_length(text)] && vxm_find_naming(pipeline, text);
}

bool vxm_lists_names(const vxm_pipeline *pipeline, const vxm_parameter *parameter, const char *text)
{
    char first[256];
    if (!parameter->takes_several || !text || !strchr(text, ',') || strchr(text, '/'))
        return false;
    snprintf(first, sizeof first, "%.*s", (int)strcspn(text, ","), text);
    return vxm_find_naming(pipeline, first) || vxm_pipeline_bound(pipeline, first);
}

bool vxm_names_file(const vxm_pipeline *pipeline, const vxm_invocation *invocation, int parameter)
{
    const vxm_argument *value = &invocation->values[parameter];
    if (invocation->step == &vxm_words[VXM_WRITE])
        return parameter == VXM_WRITE_PATH;
    return vxm_names_image(&invocation->step->parameters[parameter], value) &&
           !is_name(pipeline, value->text) &&
           !vxm_lists_names(pipeline, &invocation->step->parameters[parameter], value->text);
}

vxm_status vxm_check_names(const vxm_pipeline *pipeline, vxm_error *error)
{
    for (int s = 0; s < pipeline->step_count && pipeline->word_count; s++) {
        const vxm_invocation *here = &pipeline->steps[s];
        if (here->step == &vxm_words[VXM_AS] &&
            vxm_find_naming(pipeline, here->values[0].text) != here)
            return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                            "as: the name %s is set twice: choose another", here->values[0].text);
        for (int p = 0; p < here->step->parameter_count; p++) {
            const char *text = here->values[p].text;
            if (vxm_names_image(&here->step->parameters[p], &here->values[p]) &&
                is_name(pipeline, text) && vxm_find_naming(pipeline, text) > here)
                return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                                "%s: the name %s is set only later: move its `as` before this, or "
                                "write ./%s for a file",
                                here->step->name, text, text);
        }
    }
    return VXM_OK;
}
