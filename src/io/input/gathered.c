#include "io/input/gathered.h"

#include <stdlib.h>

#include "io/formats/gather.h"
#include "io/formats/registry.h"
#include "io/formats/series/series.h"
#include "io/input/identity.h"
#include "io/storage/storage.h"

typedef struct gathering {
    vxm_strings names; /* with the lines of lists in place of those */
    vxm_strings files, lists;
    const vxm_format *format;
    char *suffix;    /* of the options, and of the input if that is one name */
    bool has_others; /* a name stands for something else, which ends the search */
    bool has_parts;  /* one of several names picks a series of its own */
    bool takes_urls;
    int depth; /* 0 for the only name, and more for one of several */
} gathering;

static vxm_status add_name(gathering *self, const char *name, vxm_error *error);

static vxm_status add_listed(void *user, const char *name, size_t line, int found, vxm_error *error)
{
    gathering *self = user;
    self->has_others |= !found || *name == '@';
    return add_name(self, name, error);
}

static vxm_status add_path(gathering *self, const char *path, const char *part, vxm_error *error)
{
    self->has_parts |= self->depth && *part;
    if (!self->depth) {
        char *merged;
        VXM_TRY(vxm_merge_suffixes(part, self->suffix, &merged, error));
        free(self->suffix);
        self->suffix = merged;
    }
    self->has_others |= strstr(part, VXM_RAW_PART) || strstr(self->suffix, VXM_RAW_PART) ||
                        (vxm_is_url(path) && !self->takes_urls);
    if (self->has_others)
        return VXM_OK;
    if (path[0] == '@' && path[1] && !vxm_exists(path)) {
        /* A list in a pipe can be read only once, which is left to vxm_expand_inputs. */
        self->has_others = (self->depth++ && *part) || vxm_is_url(path + 1) ||
                           vxm_entry_at(path + 1).kind != VXM_FILE;
        if (self->has_others)
            return VXM_OK;
        VXM_TRY(vxm_strings_add(&self->lists, error, "%s", path + 1));
        return vxm_read_list(path + 1, add_listed, self, error);
    }
    VXM_TRY(vxm_gather_files(path, &self->files, &self->format, error));
    self->has_others |= !self->format;
    return vxm_strings_add(&self->names, error, "%s%s%s", path, self->depth && *part ? "::" : "",
                           self->depth ? part : "");
}

static vxm_status add_name(gathering *self, const char *name, vxm_error *error)
{
    if (self->has_others)
        return VXM_OK;
    char *path, *part;
    VXM_TRY(vxm_split_name(name, &path, &part, error));
    const vxm_status status = add_path(self, path, part, error);
    free(path);
    free(part);
    return status;
}

/* The headers put all the files in order. Only names that hold different series are joined as they
 * were given, if --join or their ::N asks for that. */
static vxm_status open_names(gathering *self, const char *name, char join, vxm_strings *warnings,
                             vxm_reader **reader, vxm_error *error)
{
    const bool are_several = self->names.count > 1;
    if (!self->has_parts) {
        vxm_opened_file opened;
        const vxm_status status = vxm_format_open_gathered(self->format, name, &self->files,
                                                           self->suffix, warnings, &opened, error);
        if (status == VXM_OK)
            *reader = opened.reader;
        if (status != VXM_ERROR_ARGUMENT || !join || !are_several || *self->suffix)
            return status;
    }
    if (are_several)
        return vxm_series_reader_open(&self->names, join, warnings, reader, error);
    vxm_opened_file opened;
    VXM_TRY(vxm_format_open(self->names.items[0], warnings, &opened, error));
    *reader = opened.reader;
    return VXM_OK;
}

static vxm_status note_names(const gathering *self, vxm_reader *reader, vxm_error *error)
{
    for (size_t i = 0; i < self->lists.count; i++) {
        const vxm_entry list = vxm_entry_at(self->lists.items[i]);
        if (list.kind)
            VXM_TRY(vxm_reader_note_id(reader, list.id, error));
    }
    vxm_reader_sort_files(reader);
    return vxm_deferred_error_or(vxm_reader_note_names(reader, &self->files, error), error);
}

vxm_status vxm_open_gathered(const char *const *names, size_t count, bool are_admitted, char join,
                             const vxm_open_options *options, vxm_strings *warnings,
                             bool *is_gathered, vxm_reader **reader, vxm_error *error)
{
    gathering self = {.depth = count > 1, .takes_urls = are_admitted};
    vxm_status status = vxm_suffix_of_options(options, &self.suffix, error);
    for (size_t i = 0; i < count && status == VXM_OK; i++)
        status = add_name(&self, names[i], error);
    *is_gathered = status == VXM_OK && self.format && !self.has_others;
    vxm_reader *opened = NULL;
    if (*is_gathered)
        status = open_names(&self,
                            count > 1          ? "the named files"
                            : self.lists.count ? names[0]
                                               : self.names.items[0],
                            join, warnings, &opened, error);
    if (opened && (status = note_names(&self, opened, error)) == VXM_OK)
        *reader = opened;
    else
        vxm_reader_free(opened);
    vxm_strings_clear(&self.names);
    vxm_strings_clear(&self.files);
    vxm_strings_clear(&self.lists);
    free(self.suffix);
    return status;
}
