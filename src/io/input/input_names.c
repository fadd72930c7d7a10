#include "io/input/input_names.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "io/formats/plugin/plugin.h"
#include "io/formats/registry.h"
#include "io/formats/series/name_series.h"
#include "io/formats/series/numbering.h"
#include "io/storage/unfinished.h"

static bool exists(const char *path)
{
    return vxm_link_at(path).kind;
}

/* A Zarr store counts as a file. */
static bool is_folder(const char *path)
{
    return vxm_entry_at(path).kind == VXM_FOLDER && !vxm_zarr_marker(path);
}

/* Hidden names cover .DS_Store, the ._ twins that macOS leaves, and our own unfinished outputs. */
static bool is_candidate(const char *path)
{
    const char *slash = strrchr(path, '/');
    return (slash ? slash[1] : path[0]) != '.' && !is_folder(path);
}

/* How likely a format's files are to be previews of the others in their folder. */
static int preview_rank(const vxm_format *format)
{
    static const char *const previews[] = {".png", ".jpg", ".avi", ".mp4", NULL};
    return vxm_find_name(format->extensions[0], previews) + 1;
}

/* The format that most of the names have, or NULL. So a preview.png is no frame of a TIFF series.
 * `rival` is another one that may as well be meant, or NULL. */
static const vxm_format *commonest_format(const vxm_strings *paths, size_t first,
                                          const vxm_format **rival)
{
    enum { MAX_FORMATS = 32 };
    const vxm_format *seen[MAX_FORMATS] = {NULL};
    size_t counts[MAX_FORMATS] = {0}, best = 0;
    for (size_t i = first; i < paths->count; i++) {
        const vxm_format *format = vxm_format_of_name(paths->items[i]);
        if (!format || !is_candidate(paths->items[i]))
            continue;
        size_t f = 0;
        while (seen[f] && seen[f] != format)
            f++;
        seen[f] = format;
        /* Previews lose a tie, and the table's order settles any other. */
        const int worse = preview_rank(format) - preview_rank(seen[best]);
        if (++counts[f] > counts[best] ||
            (counts[f] == counts[best] && (worse ? worse < 0 : format < seen[best])))
            best = f;
    }
    /* Previews are no rival, and win only by a clear majority. */
    for (size_t f = 0; seen[f]; f++) {
        const int worse = preview_rank(seen[f]) - preview_rank(seen[best]);
        if (f != best && worse <= 0 && (worse ? 2 : 1) * counts[f] >= counts[best])
            *rival = seen[f];
    }
    return seen[best];
}

static vxm_status refuse_imageless(const char *name, const vxm_strings *paths, size_t first,
                                   vxm_error *error)
{
    for (size_t i = first; i < paths->count; i++)
        if (is_candidate(paths->items[i]))
            VXM_TRY(vxm_refuse_foreign(paths->items[i], error));
    return VXM_FAIL(error, VXM_ERROR_IO,
                    "%s: no image files found there: check the name (sub-folders are not searched)",
                    name);
}

/* Moves the files of other packages' plug-ins to the front, at `kept`, and counts them there. */
static vxm_status keep_plugins_files(vxm_strings *paths, size_t *kept, vxm_error *error)
{
    vxm_strings extensions = {0};
    const vxm_status status = vxm_plugin_extensions(&extensions, error);
    for (size_t i = *kept; i < paths->count; i++) {
        char *path = paths->items[i];
        if (is_candidate(path) && vxm_plugin_extension_of(&extensions, path)) {
            paths->items[i] = paths->items[*kept];
            paths->items[(*kept)++] = path;
        }
    }
    vxm_strings_clear(&extensions);
    return status;
}

/* Extensions decide, so that a damaged image is an error and a backup copy is no second frame.
 * Only where none has a known extension does content decide. */
static vxm_status keep_images(const char *name, bool headerless, vxm_strings *paths, size_t first,
                              vxm_strings *warnings, vxm_error *error)
{
    const vxm_format *rival = NULL,
                     *format = headerless ? NULL : commonest_format(paths, first, &rival);
    if (rival)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "%s: holds both %s and %s images: pick one format with a pattern, such as "
                        "'*%s' or '*%s'",
                        name, format->title, rival->title, format->extensions[0],
                        rival->extensions[0]);
    vxm_sort_naturally(paths, first);
    bool warned = false;
    size_t kept = first;
    for (size_t i = first; i < paths->count; i++) {
        char *path = paths->items[i];
        const vxm_format *named = vxm_format_of_name(path);
        const bool image =
            is_candidate(path) && (headerless || named || vxm_looks_like_image(path));
        if (image && (headerless || named == format)) {
            paths->items[i] = paths->items[kept];
            paths->items[kept++] = path;
        } else if (image && !warned) {
            VXM_TRY(vxm_strings_add(warnings, error,
                                    "%s: left out for its extension, though it holds an image: "
                                    "%s if it belongs to the series",
                                    path, named ? "name the files in a list" : "rename it"));
            warned = true;
        }
    }
    if (kept == first)
        VXM_TRY(keep_plugins_files(paths, &kept, error));
    if (kept == first)
        return refuse_imageless(name, paths, first, error);
    while (paths->count > kept)
        free(paths->items[--paths->count]);
    return VXM_OK;
}

static vxm_status add_folder(const char *folder, vxm_strings *paths, vxm_error *error)
{
    const char *slash = folder[strlen(folder) - 1] == '/' ? "" : "/";
    vxm_strings names = {0};
    vxm_status status = vxm_list_names(folder, &names, error);
    for (size_t i = 0; i < names.count && status == VXM_OK; i++)
        status = vxm_strings_add(paths, error, "%s%s%s", folder, slash, names.items[i]);
    vxm_strings_clear(&names);
    return status;
}

static vxm_status add_matches(const char *pattern, vxm_strings *paths, vxm_error *error)
{
    const size_t before = paths->count;
    VXM_TRY(vxm_glob(pattern, true, paths, error));
    if (paths->count == before)
        return VXM_FAIL(error, VXM_ERROR_IO, "%s: no file matches: check the pattern", pattern);
    return VXM_OK;
}

static vxm_status add_url(const char *url, vxm_strings *paths, vxm_error *error)
{
    char *name;
    VXM_TRY(vxm_url_admit(url, &name, error));
    const vxm_status status = vxm_strings_add(paths, error, "%s", name);
    free(name);
    return status;
}

static bool is_pattern(const char *name)
{
    return strpbrk(name, "*?[") && !exists(name);
}

static vxm_status add_path(const char *path, bool headerless, vxm_strings *paths,
                           vxm_strings *warnings, vxm_error *error)
{
    const size_t first = paths->count;
    if (!*path)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT, "an input's name is empty: name a file");
    if (vxm_is_url(path))
        return add_url(path, paths, error);
    VXM_TRY(vxm_refuse_partial(path, error));
    if (is_folder(path) && (vxm_ends_with(path, ".zarr") || vxm_ends_with(path, ".zarr/")))
        return VXM_FAIL(error, VXM_ERROR_IO,
                        "%s: not a Zarr store, having no zarr.json, .zarray or .zgroup: copy it "
                        "again with its hidden files",
                        path);
    if (is_folder(path))
        VXM_TRY(add_folder(path, paths, error));
    else if (is_pattern(path))
        VXM_TRY(add_matches(path, paths, error));
    else
        return vxm_strings_add(paths, error, "%s", path);
    VXM_TRY(keep_images(path, headerless, paths, first, warnings, error));
    VXM_TRY(vxm_sort_by_numbers(paths, first, error));
    for (size_t i = first; i < paths->count; i++)
        VXM_TRY(vxm_refuse_partial(paths->items[i], error));
    /* The caller sees to longer series, however they were named. */
    return paths->count == first + 1 ? vxm_refuse_half_placed(paths->items[first], error) : VXM_OK;
}

typedef struct expansion {
    vxm_input_files *files;
    vxm_strings *warnings;
    const char *list; /* that is being read, or NULL */
    const char *part; /* with any options, for names that lack their own */
} expansion;

static vxm_status add_name(const expansion *self, const char *name, vxm_error *error);

static vxm_status add_listed(void *user, const char *name, size_t line, int found, vxm_error *error)
{
    const expansion *self = user;
    if (found)
        return add_name(self, name, error);
    return VXM_FAIL(error, VXM_ERROR_IO,
                    "%s: line %zu: no such file, '%s': give one path a line, absolute or relative "
                    "to the list",
                    self->list, line, name);
}

static vxm_status add_with_part(const expansion *self, const char *path, const char *part,
                                vxm_error *error)
{
    if (!self->list && path[0] == '@' && path[1] && !exists(path)) {
        VXM_TRY(vxm_strings_add(&self->files->lists, error, "%s", path + 1));
        return vxm_read_list(path + 1, add_listed,
                             &(expansion){self->files, self->warnings, path + 1, part}, error);
    }
    vxm_strings *images = &self->files->images;
    size_t i = images->count;
    self->files->has_urls |= vxm_is_url(path);
    VXM_TRY(add_path(path, !strncmp(part, VXM_RAW_PART, strlen(VXM_RAW_PART)), images,
                     self->warnings, error));
    if (!self->list && !*self->files->mixture.message)
        VXM_TRY(vxm_find_mixture(images, i, &self->files->mixture, error));
    for (; *part && i < images->count; i++) {
        char *whole;
        if (asprintf(&whole, "%s::%s", images->items[i], part) < 0)
            return VXM_FAIL_MEMORY(error);
        free(images->items[i]);
        images->items[i] = whole;
    }
    return VXM_OK;
}

static vxm_status add_name(const expansion *self, const char *name, vxm_error *error)
{
    char *path, *own, *part = NULL;
    VXM_TRY(vxm_split_name(name, &path, &own, error));
    vxm_status status = vxm_merge_suffixes(own, self->part, &part, error);
    if (status == VXM_OK)
        status = add_with_part(self, path, part, error);
    free(path);
    free(own);
    free(part);
    return status;
}

/* URLs that differ only in their queries have no order but the one in which they were given. */
static vxm_status sort_names(vxm_strings *names, vxm_error *error)
{
    uint64_t *hashes = vxm_is_url(names->items[0]) ? calloc(names->count, sizeof *hashes) : NULL;
    if (!hashes && vxm_is_url(names->items[0]))
        return VXM_FAIL_MEMORY(error);
    bool has_twins = false;
    for (size_t i = 0; hashes && i < names->count && !has_twins; i++) {
        hashes[i] = vxm_url_hash(names->items[i]);
        for (size_t earlier = 0; earlier < i; earlier++)
            has_twins |= hashes[earlier] == hashes[i];
    }
    free(hashes);
    return has_twins ? VXM_OK : vxm_sort_by_numbers(names, 0, error);
}

vxm_status vxm_expand_inputs(const char *const *names, size_t count,
                             const vxm_open_options *options, vxm_strings *warnings,
                             vxm_input_files *files, vxm_error *error)
{
    if (count == 0)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT, "no input: name a file, folder or pattern");
    char *part;
    VXM_TRY(vxm_suffix_of_options(options, &part, error));
    vxm_status status = VXM_OK;
    for (size_t i = 0; i < count && status == VXM_OK; i++)
        status = add_name(&(expansion){files, warnings, NULL, part}, names[i], error);
    free(part);
    if (status == VXM_OK && count > 1 && !files->lists.count)
        status = sort_names(&files->images, error);
    return status;
}
