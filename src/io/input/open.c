/* Opening an input, which is one file or a series. */
#include <stdlib.h>
#include <string.h>

#include "io/formats/registry.h"
#include "io/formats/series/name_series.h"
#include "io/formats/series/series.h"
#include "io/input/gathered.h"
#include "io/input/identity.h"
#include "io/input/input.h"
#include "io/input/input_names.h"
#include "io/storage/remote.h"
#include "io/storage/unfinished.h"

static bool belongs_to(const vxm_reader *set, const char *set_name, const char *name,
                       vxm_entry *file)
{
    char *path, *part;
    if (vxm_split_name(name, &path, &part, NULL) != VXM_OK)
        return false;
    const char *colons = strstr(set_name, "::");
    const bool belongs = !strcmp(part, colons ? colons + 2 : "") &&
                         (*file = vxm_entry_at(path)).kind && vxm_reader_uses_file(set, file->id);
    free(path);
    free(part);
    return belongs;
}

/* Adds to `name` the part that also covers the images in the files of `others`. A part that the
 * name has already stays. */
static vxm_status cover_files(const vxm_format *format, vxm_reader *others, char **name,
                              vxm_error *error)
{
    char *path, *own, *part = NULL, *suffix = NULL;
    VXM_TRY(vxm_split_name(*name, &path, &own, error));
    vxm_reader_sort_files(others);
    vxm_status status = format->ops->part_covering(path, others, &part, error);
    if (status == VXM_OK && part)
        status = vxm_merge_suffixes(own, part, &suffix, error);
    char *covering = NULL;
    if (status == VXM_OK && suffix) {
        vxm_text text = {0};
        vxm_text_add(&text, "%s::%s", path, suffix);
        status = vxm_text_finish(&text, &covering, error);
    }
    if (status == VXM_OK && covering) {
        free(*name);
        *name = covering;
    }
    free(path);
    free(own);
    free(part);
    free(suffix);
    return status;
}

/* Any file of a set opens all of it, so only the first is kept. Does nothing unless the first name
 * of all is of a set. */
static vxm_status keep_one_of_each_set(vxm_strings *names, vxm_error *error)
{
    for (size_t first = 0; first + 1 < names->count; first++) {
        vxm_opened_file opened;
        VXM_TRY(vxm_format_open(names->items[first], NULL, &opened, error));
        const bool is_set = opened.reader->joins_files;
        vxm_reader dropped = {.id_count = 0};
        vxm_status status = VXM_OK;
        size_t kept = first + 1;
        for (size_t i = kept; i < names->count; i++) {
            vxm_entry file;
            if (status == VXM_OK && is_set &&
                belongs_to(opened.reader, names->items[first], names->items[i], &file)) {
                status = vxm_reader_note_file(&dropped, &file, error);
                free(names->items[i]);
            } else {
                names->items[kept++] = names->items[i];
            }
        }
        names->count = kept;
        vxm_reader_free(opened.reader);
        if (status == VXM_OK && dropped.id_count && opened.format->ops->part_covering)
            status = cover_files(opened.format, &dropped, &names->items[first], error);
        free(dropped.ids);
        VXM_TRY(status);
        if (!is_set)
            break;
    }
    return VXM_OK;
}

static vxm_status open_expanded(vxm_input_files *files, char join, vxm_strings *warnings,
                                vxm_reader **reader, vxm_error *error)
{
    const size_t named = files->images.count;
    VXM_TRY(keep_one_of_each_set(&files->images, error));
    if (files->images.count > 1)
        VXM_TRY(vxm_refuse_half_placed(files->images.items[0], error));
    /* A set's metadata say what its files are, so only the name that stands for it counts. */
    if (*files->mixture.message && files->images.count < named)
        VXM_TRY(vxm_find_mixture(&files->images, 0, &files->mixture, error));
    if (*files->mixture.message && !join)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT, "%s", files->mixture.message);
    if (!files->lists.count && files->images.count == named)
        VXM_TRY(vxm_warn_of_gaps(&files->images, warnings, error));
    vxm_reader noted = {.names_hash = 0};
    vxm_opened_file opened = {.reader = NULL};
    vxm_status status = vxm_reader_note_names(&noted, &files->images, error);
    if (status == VXM_OK)
        status =
            files->images.count == 1
                ? vxm_format_open(files->images.items[0], warnings, &opened, error)
                : vxm_series_reader_open(&files->images, join, warnings, &opened.reader, error);
    if (status != VXM_OK) {
        vxm_strings_clear(&noted.stores);
        return status;
    }
    opened.reader->names_hash = noted.names_hash;
    opened.reader->stores = noted.stores;
    if (*files->mixture.message)
        status = vxm_strings_add(&opened.reader->mixture, error, "%s", files->mixture.message);
    /* These may be all that a job takes from the file. */
    vxm_reader *const fields[] = {opened.reader->scan.flats, opened.reader->scan.darks};
    for (size_t f = 0; f < VXM_COUNT_OF(fields); f++)
        if (fields[f])
            fields[f]->names_hash = vxm_mix_hash(noted.names_hash, opened.reader->fingerprint);
    /* Of a list only the names count, since a job script may write it anew. */
    for (size_t i = 0; files->lists.count && i < files->images.count && status == VXM_OK; i++)
        opened.reader->fingerprint =
            vxm_hash_text(opened.reader->fingerprint, basename(files->images.items[i]));
    for (size_t i = 0; i < files->lists.count && status == VXM_OK; i++) {
        const vxm_entry list = vxm_entry_at(files->lists.items[i]);
        if (list.kind)
            status = vxm_reader_note_id(opened.reader, list.id, error);
    }
    vxm_reader_sort_files(opened.reader);
    status = vxm_deferred_error_or(status, error);
    if (status == VXM_OK)
        *reader = opened.reader;
    else
        vxm_reader_free(opened.reader);
    return status;
}

vxm_status vxm_reader_open(const char *const *names, size_t count, char join,
                           const vxm_open_options *options, vxm_strings *warnings,
                           vxm_reader **reader, vxm_error *error)
{
    join = vxm_folded(join);
    if (join && !strchr("ptczyx", join))
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "cannot join files along '%c': use one of p, t, c, z, y and x", join);
    VXM_WATCH;
    VXM_OPENING;
    vxm_input_files files = {0};
    bool is_gathered;
    vxm_status status = vxm_open_gathered(names, count, false, join, options, warnings,
                                          &is_gathered, reader, error);
    if (status == VXM_OK && !is_gathered)
        status = vxm_expand_inputs(names, count, options, warnings, &files, error);
    if (status == VXM_OK && (files.lists.count || files.has_urls))
        status = vxm_open_gathered((const char *const *)files.images.items, files.images.count,
                                   true, join, NULL, warnings, &is_gathered, reader, error);
    if (status == VXM_OK && !is_gathered)
        status = open_expanded(&files, join, warnings, reader, error);
    vxm_strings_clear(&files.images);
    vxm_strings_clear(&files.lists);
    return status == VXM_OK ? VXM_OK : vxm_deferred_error_or(status, error);
}
