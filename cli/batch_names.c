#include "batch_names.h"

#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "paths.h"

static const char stem_field[] = "{stem}";

static int compare_naturally(const void *a, const void *b)
{
    return strverscmp(*(const char *const *)a, *(const char *const *)b);
}

static char *file_of(const char *name, char **part)
{
    char *path = NULL, *unwanted = NULL;
    vxm_split_name(name, &path, part ? part : &unwanted, NULL);
    vxm_free(unwanted);
    return allocated(path);
}

/* A pattern without a match stays as it is, and fails as a job like any missing file. */
static void add_matches(const char *name, text_list *inputs)
{
    glob_t found = {0};
    char *part, *pattern = file_of(name, &part);
    if (path_is_url(pattern) || access(pattern, F_OK) == 0 ||
        glob(pattern, GLOB_NOSORT, NULL, &found) != 0) {
        text_list_take(inputs, allocated(strdup(name)));
    } else {
        qsort(found.gl_pathv, found.gl_pathc, sizeof *found.gl_pathv, compare_naturally);
        for (size_t i = 0; i < found.gl_pathc; i++) {
            char *match;
            text_list_take(inputs, allocated(asprintf(&match, "%s%s%s", found.gl_pathv[i],
                                                      *part ? "::" : "", part) < 0
                                                 ? NULL
                                                 : match));
        }
    }
    globfree(&found);
    vxm_free(pattern);
    vxm_free(part);
}

/* A name that is nowhere to be found fails as a job too. */
static vxm_status add_listed(void *inputs, const char *name, size_t line, int found,
                             vxm_error *error)
{
    add_matches(name, inputs);
    return VXM_OK;
}

static bool drop_ending(char *name, const char *ending)
{
    char *dot = strrchr(name, '.');
    const bool drops = dot && dot != name && (!ending || !strcasecmp(dot, ending));
    if (drops)
        *dot = '\0';
    return drops;
}

/* A folder keeps its whole name: the dot in "scan.2" starts no extension. */
static char *stem_of(const char *input)
{
    char *path = file_of(input, NULL);
    const bool is_folder = path_is_folder(path);
    if (path_is_url(path)) {
        path[strcspn(path, "?")] = '\0';
        vxm_redact(path);
    }
    for (size_t length = strlen(path); length > 1 && path[length - 1] == '/'; length--)
        path[length - 1] = '\0';
    if (!strcmp(basename(path), ".") || !strcmp(basename(path), "..")) {
        char *resolved = path_resolve(path);
        free(path);
        path = resolved;
    }
    char *stem = allocated(strdup(basename(path)));
    if (!is_folder)
        drop_ending(stem, ".gz");
    if (drop_ending(stem, is_folder ? ".zarr" : NULL))
        drop_ending(stem, ".ome");
    free(path);
    return stem;
}

static char *fill_stem(const char *output, const char *stem)
{
    const size_t field_length = strlen(stem_field), length = strlen(output);
    char *name = allocated(malloc(length + length / field_length * 2 * strlen(stem) + 1));
    char *end = name;
    while (*output) {
        if (!strncmp(output, stem_field, field_length)) {
            /* Doubled, a brace in the stem starts no field. */
            for (const char *c = stem; *c; c++) {
                *end++ = *c;
                if (*c == '{' || *c == '}')
                    *end++ = *c;
            }
            output += field_length;
            continue;
        }
        if (!strncmp(output, "{{", 2))
            *end++ = *output++;
        *end++ = *output++;
    }
    *end = '\0';
    return name;
}

void batch_name_outputs(const text_list *patterns, const char *stem, text_list *outputs)
{
    for (size_t i = 0; i < patterns->count; i++)
        text_list_take(outputs, fill_stem(patterns->items[i], stem));
}

/* A resolved path that a job reads, or the pattern of those that it writes. */
typedef struct claim {
    char *path;
    size_t job;
    const char *written; /* the output's name; NULL for an input */
} claim;

static int compare_claims(const void *a, const void *b)
{
    const claim *first = a, *second = b;
    const int order = strcmp(first->path, second->path);
    return order ? order : (first->job > second->job) - (first->job < second->job);
}

/* Where the sorted claims that begin with the first `length` bytes of `path` start. */
static size_t first_with_prefix(const claim *claims, size_t count, const char *path, size_t length)
{
    size_t low = 0;
    while (low < count) {
        const size_t middle = low + (count - low) / 2;
        if (strncmp(claims[middle].path, path, length) < 0)
            low = middle + 1;
        else
            count = middle;
    }
    return low;
}

/* A claim of a job other than `job` that the pattern stands for. */
static const claim *find_rival(const claim *claims, size_t count, const char *pattern, size_t job)
{
    const size_t fixed = strcspn(pattern, PATH_FIELD), length = fixed + !pattern[fixed];
    for (size_t i = first_with_prefix(claims, count, pattern, length);
         i < count && !strncmp(claims[i].path, pattern, length); i++)
        if (claims[i].job != job && path_matches(pattern, claims[i].path))
            return &claims[i];
    return NULL;
}

static exit_status check_output(const batch_names *names, const claim *claims, size_t count,
                                const claim *output)
{
    const char *input = names->inputs.items[output->job], *name = output->written;
    const claim *rival = find_rival(claims, count, output->path, output->job);
    if (rival && rival->written)
        return FAIL(EXIT_USAGE,
                    "%s and %s would both write %s: put {stem} in the output, and run inputs of "
                    "one name in separate batches",
                    input, names->inputs.items[rival->job], name);
    if (rival)
        return FAIL(EXIT_USAGE, "the output of %s would replace the input %s: write elsewhere",
                    input, names->inputs.items[rival->job]);

    char *folder = allocated(strndup(output->path, strrchr(output->path, '/') - output->path));
    rival = find_rival(claims, count, folder, output->job);
    free(folder);
    if (rival && !rival->written)
        return FAIL(EXIT_USAGE, "the output of %s would land in the input %s: write elsewhere",
                    input, names->inputs.items[rival->job]);
    return EXIT_DONE;
}

static size_t count_claims(const batch_names *names)
{
    return names->inputs.count + names->outputs.count;
}

/* Sorted, and ended by one without a path. */
static claim *list_claims(const batch_names *names)
{
    const size_t count = count_claims(names);
    claim *claims = allocated(calloc(count + 1, sizeof *claims));
    for (size_t i = 0; i < names->inputs.count; i++) {
        char *file = file_of(names->inputs.items[i], NULL);
        claims[i] = (claim){path_resolve(file), i, NULL};
        vxm_free(file);
    }
    for (size_t i = 0; i < names->outputs.count; i++) {
        const char *output = names->outputs.items[i];
        claims[names->inputs.count + i] = (claim){path_pattern(output), i / names->per_job, output};
    }
    qsort(claims, count, sizeof *claims, compare_claims);
    return claims;
}

static void free_claims(claim *claims)
{
    for (claim *each = claims; each->path; each++)
        free(each->path);
    free(claims);
}

static exit_status check_collisions(const batch_names *names)
{
    const size_t count = count_claims(names);
    claim *claims = list_claims(names);
    exit_status status = EXIT_DONE;
    for (size_t i = 0; i < count && status == EXIT_DONE; i++)
        if (claims[i].written)
            status = check_output(names, claims, count, &claims[i]);
    free_claims(claims);
    return status;
}

/* A pattern may match what an earlier run has written beside its inputs. If such a file is no
 * output of this batch after all, the job that it belongs to fails. */
static void leave_out_outputs(batch_names *names)
{
    const size_t jobs = names->inputs.count;
    claim *claims = list_claims(names);
    bool *is_output = allocated(calloc(jobs + 1, sizeof *is_output));
    for (size_t i = 1; claims[i - 1].path && claims[i].path; i++)
        if (!claims[i].written != !claims[i - 1].written && claims[i].job != claims[i - 1].job &&
            !strcmp(claims[i].path, claims[i - 1].path))
            is_output[claims[claims[i].written ? i - 1 : i].job] = true;
    batch_names kept = {.per_job = names->per_job};
    for (size_t i = 0; i < jobs; i++) {
        if (is_output[i])
            continue;
        text_list_copy(&kept.inputs, &names->inputs.items[i], 1);
        text_list_copy(&kept.outputs, &names->outputs.items[i * kept.per_job], kept.per_job);
    }
    batch_names_clear(names);
    *names = kept;
    free(is_output);
    free_claims(claims);
}

exit_status batch_names_collect(const arguments *given, const text_list *patterns,
                                batch_names *names)
{
    names->per_job = patterns->count;
    for (size_t i = 0; i < given->operand_count; i++) {
        const char *word = given->operands[i];
        vxm_error error;
        if (word[0] == '@' && access(word, F_OK) != 0)
            TRY(console_outcome(vxm_read_list(word + 1, add_listed, &names->inputs, &error),
                                &error));
        else
            add_matches(word, &names->inputs);
    }
    for (size_t i = 0; i < names->inputs.count; i++) {
        char *stem = stem_of(names->inputs.items[i]);
        batch_name_outputs(patterns, stem, &names->outputs);
        free(stem);
    }
    if (given->values[OPTION_RESUME] && !given->values[OPTION_OVERWRITE])
        leave_out_outputs(names);
    return check_collisions(names);
}

void batch_names_clear(batch_names *names)
{
    text_list_clear(&names->inputs);
    text_list_clear(&names->outputs);
}
