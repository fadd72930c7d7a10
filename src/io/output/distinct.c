#include "io/output/distinct.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "io/formats/registry.h"
#include "io/output/output.h"
#include "io/storage/storage.h"

/* Stands for a numbered field in a path. */
#define FIELD '\1'

/* What one output takes up. */
typedef struct claim {
    const vxm_output_place *place;
    vxm_path file;
    vxm_path sidecar; /* empty if the format has none */
    vxm_path dataset; /* for a table, its group; empty unless other outputs may share the file */
    bool exists;
    vxm_file_id id;
} claim;

/* "/a/b/", however the part spells it. */
static vxm_path normal_part(const char *part)
{
    vxm_path path = {"/"};
    for (size_t end = 1; *part;) {
        const size_t length = strcspn(part, "/");
        if (length && !(length == 1 && *part == '.') && end + length + 2 <= sizeof path.text) {
            memcpy(path.text + end, part, length);
            end += length;
            path.text[end++] = '/';
        }
        part += length + (part[length] == '/');
    }
    return path;
}

static vxm_status describe(claim *self, const vxm_output_name *name, vxm_error *error)
{
    vxm_text text = {0};
    for (int f = 0; f <= name->pattern.field_count; f++)
        vxm_text_add(&text, "%s%s", f ? (char[]){FIELD, '\0'} : "", name->pattern.texts.items[f]);
    char *file;
    VXM_TRY(vxm_text_finish(&text, &file, error));
    self->file = vxm_canonical_path(file);
    const vxm_entry entry = vxm_entry_at(file);
    self->exists = entry.kind != VXM_ABSENT;
    self->id = entry.id;
    const vxm_format *format = vxm_format_of_name(name->file);
    const bool has_sidecar = format && format->ops && format->ops->sidecar_name;
    char *sidecar = has_sidecar ? format->ops->sidecar_name(file) : NULL;
    if (sidecar)
        self->sidecar = vxm_canonical_path(sidecar);
    const vxm_status status = has_sidecar && !sidecar ? VXM_FAIL_MEMORY(error) : VXM_OK;
    free(sidecar);
    free(file);
    /* A series replaces its files whole, so it cannot share them. */
    if (format && format->writes_parts && !name->pattern.field_count) {
        self->dataset = normal_part(name->part);
        if (!self->dataset.text[1] && !self->place->is_table)
            self->dataset = normal_part(VXM_DEFAULT_PART);
    }
    return status;
}

static bool may_be_digit(char c)
{
    return c == FIELD || isdigit((unsigned char)c);
}

/* Whether some numbers in the fields make both paths equal, or one a folder above the other. */
static bool may_overlap(const char *one, const char *other)
{
    for (; *one && *one == *other && *one != FIELD; one++)
        other++;
    if (!*one || !*other)
        return *one == *other || *one == '/' || *other == '/';
    if ((*one != FIELD && *other != FIELD) || !may_be_digit(*one) || !may_be_digit(*other))
        return false;
    /* Each side has given one digit, after which a field may end or go on. */
    return may_overlap(one + 1, other + 1) || (*one == FIELD && may_overlap(one, other + 1)) ||
           (*other == FIELD && may_overlap(one + 1, other));
}

static bool overlap(const vxm_path *one, const vxm_path *other)
{
    return *one->text && *other->text && may_overlap(one->text, other->text);
}

/* A table's group may hold other outputs, but an image's dataset cannot. */
static bool is_in_the_way(const claim *outer, const claim *inner)
{
    const char *path = outer->dataset.text;
    return outer->place->is_table ? !strcmp(path, inner->dataset.text)
                                  : !strncmp(path, inner->dataset.text, strlen(path));
}

static vxm_status check_pair(const claim *one, const claim *other, vxm_error *error)
{
    const char *first = one->place->path, *second = other->place->path;
    const bool is_same = !strcmp(one->file.text, other->file.text);
    if (is_same && *one->dataset.text && *other->dataset.text) {
        if (!is_in_the_way(one, other) && !is_in_the_way(other, one))
            return VXM_OK;
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "%s and %s: two outputs in one dataset: give each its own path after ::",
                        first, second);
    }
    const bool is_linked = one->exists && other->exists && one->id.device == other->id.device &&
                           one->id.inode == other->id.inode;
    if (is_linked || (is_same && *one->file.text))
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "%s and %s: two outputs in one file: give each its own name", first,
                        second);
    if (overlap(&one->file, &other->file))
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "%s and %s: one output lies within the other, or may have the name of one "
                        "of its files: rename one",
                        first, second);
    if (overlap(&one->sidecar, &other->sidecar) || overlap(&one->sidecar, &other->file) ||
        overlap(&one->file, &other->sidecar))
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "%s and %s: both need one .json file, since a NIfTI image has its sidecar "
                        "there: rename one",
                        first, second);
    return VXM_OK;
}

vxm_status vxm_check_distinct(const vxm_output_place *places, size_t count, vxm_error *error)
{
    size_t files = 0;
    for (size_t i = 0; i < count; i++)
        files += places[i].path != NULL;
    if (files < 2)
        return VXM_OK;
    VXM_WATCH;
    claim *claims = calloc(files, sizeof *claims), *next = claims;
    vxm_status status = claims ? VXM_OK : VXM_FAIL_MEMORY(error);
    for (size_t i = 0; i < count && status == VXM_OK; i++) {
        if (!places[i].path)
            continue;
        vxm_output_name name;
        next->place = &places[i];
        status = vxm_output_name_parse(places[i].path, &name, error);
        if (status == VXM_OK)
            status = describe(next, &name, error);
        vxm_output_name_clear(&name);
        for (const claim *earlier = claims; earlier < next && status == VXM_OK; earlier++)
            status = check_pair(earlier, next, error);
        next++;
    }
    free(claims);
    return vxm_deferred_error_or(status, error);
}
