#include "io/formats/gather.h"

#include <stdlib.h>

#include "io/formats/registry.h"
#include "io/formats/series/numbering.h"
#include "io/storage/storage.h"

/* A search that meets so many other entries before the first such file is in the wrong place. */
enum { MAX_DEPTH = 8, MAX_MISSES = 2000 };
/* Beside more points than this from count_rivals, the images are a series, and sub-folders are not
 * searched. */
enum { FEW_RIVALS = 32 };

typedef struct search {
    vxm_strings *files;
    const vxm_format *format; /* NULL until a file is found */
    size_t misses;
} search;

static bool is_folder(const char *path)
{
    return !vxm_is_url(path) && vxm_entry_at(path).kind == VXM_FOLDER;
}

static vxm_status list_folder(const char *folder, vxm_strings *paths, vxm_error *error)
{
    vxm_strings names = {0};
    vxm_status status = vxm_list_names(folder, &names, error);
    for (size_t i = 0; i < names.count && status == VXM_OK; i++)
        status = vxm_strings_add(paths, error, "%s%s%s", folder,
                                 vxm_ends_with(folder, "/") ? "" : "/", names.items[i]);
    vxm_strings_clear(&names);
    return status;
}

/* A pattern that cannot be followed is reported when the inputs are expanded. */
static vxm_status list_matches(const char *pattern, vxm_strings *paths, vxm_error *error)
{
    return vxm_glob(pattern, true, paths, NULL) == VXM_ERROR_MEMORY ? VXM_FAIL_MEMORY(error)
                                                                    : VXM_OK;
}

static bool is_hidden(const char *path)
{
    const char *slash = strrchr(path, '/');
    return (slash ? slash[1] : *path) == '.';
}

/* Steps over a run of numbers, as in 0012, 1.2.840 or 3FA9, or else over one character. Returns
 * that character, or '0' for a run. */
static char next_symbol(const char **name)
{
    const char *end = *name;
    bool has_digit = false;
    for (; *end && (strchr("abcdefABCDEF", *end) || vxm_is_digit(*end) ||
                    (strchr(".-", *end) && vxm_is_digit(end[1])));
         end++)
        has_digit |= vxm_is_digit(*end);
    const char first = **name;
    *name = has_digit ? end : *name + 1;
    return (char)(has_digit ? '0' : first);
}

static bool are_named_alike(const char *one, const char *other)
{
    while (*one && *other)
        if (next_symbol(&one) != next_symbol(&other))
            return false;
    return !*one && !*other;
}

/* The extension is enough, so that a damaged file is an error rather than a gap. A file of no
 * format is added to `unknown`, which may be NULL. */
static vxm_status take_file(search *self, const char *path, vxm_strings *unknown, vxm_error *error)
{
    const vxm_format *format = vxm_format_of_name(path);
    format = format ? format : vxm_format_of_content(path);
    if (!format || !format->is_gathered) {
        self->misses++;
        return !format && unknown ? vxm_strings_add(unknown, error, "%s", path) : VXM_OK;
    }
    self->format = format;
    return vxm_strings_add(self->files, error, "%s", path);
}

/* A copy that failed leaves an empty or zeroed file. Without an extension, only its name shows that
 * it belongs with the files from `first` on. */
static vxm_status refuse_damaged(const search *self, size_t first, const vxm_strings *unknown,
                                 vxm_error *error)
{
    for (size_t u = 0; u < unknown->count; u++)
        for (size_t f = first; f < self->files->count; f++)
            if (are_named_alike(unknown->items[u], self->files->items[f]))
                return VXM_FAIL(
                    error, VXM_ERROR_IO,
                    "%s: is named like the %s files beside it, but is empty, damaged or "
                    "of another kind: copy it again, or move it away",
                    unknown->items[u], self->format->title);
    return VXM_OK;
}

/* Two points for each name with the commonest extension of another format, but one for a PNG file,
 * which is often a preview. */
static size_t count_rivals(const vxm_strings *paths)
{
    struct {
        const vxm_format *format;
        size_t points;
    } seen[64] = {{NULL, 0}};
    const vxm_format *png = vxm_format_of_name(".png");
    size_t most = 0;
    for (size_t i = 0, f; i < paths->count; i++) {
        const vxm_format *format = vxm_format_of_name(paths->items[i]);
        if (!format || format->is_gathered || is_hidden(paths->items[i]))
            continue;
        for (f = 0; seen[f].format && seen[f].format != format;)
            f++;
        seen[f].format = format;
        seen[f].points += format == png ? 1 : 2;
        most = seen[f].points > most ? seen[f].points : most;
    }
    return most;
}

/* `rivals` is count_rivals of the entries at the top, and 0 below. */
static vxm_status take_entries(search *self, vxm_strings *paths, size_t rivals, int depth,
                               vxm_error *error)
{
    vxm_sort_naturally(paths, 0);
    const size_t first = self->files->count;
    vxm_strings folders = {0}, unknown = {0};
    vxm_status status = VXM_OK;
    for (size_t i = 0; i < paths->count && status == VXM_OK; i++) {
        const char *path = paths->items[i];
        const vxm_format *named = vxm_format_of_name(path);
        if (is_hidden(path) || (named && !named->is_gathered) ||
            (!named && !self->format && self->misses > MAX_MISSES))
            continue;
        status = is_folder(path) ? vxm_strings_add(&folders, error, "%s", path)
                                 : take_file(self, path, &unknown, error);
    }
    if (status == VXM_OK)
        status = refuse_damaged(self, first, &unknown, error);
    vxm_strings_clear(&unknown);
    const bool has_only_rivals = rivals && !self->format;
    for (size_t i = 0; i < folders.count && status == VXM_OK && depth < MAX_DEPTH; i++) {
        if (!self->format && (rivals > FEW_RIVALS || self->misses++ > MAX_MISSES))
            break;
        if (vxm_zarr_marker(folders.items[i]))
            continue;
        /* A folder that may not be listed, such as lost+found, counts as empty. */
        vxm_strings inside = {0};
        if (list_folder(folders.items[i], &inside, NULL) == VXM_OK)
            status = take_entries(self, &inside, 0, depth + 1, error);
        vxm_strings_clear(&inside);
    }
    vxm_strings_clear(&folders);
    /* The images at the top may be a viewer's logo or an earlier result, or what is meant. */
    if (status == VXM_OK && has_only_rivals && self->format)
        return VXM_FAIL(
            error, VXM_ERROR_ARGUMENT,
            "%s: is %s, but a folder above it holds other images: name its own folder, or "
            "those images",
            self->files->items[first], self->format->title);
    return status;
}

vxm_status vxm_gather_files(const char *path, vxm_strings *files, const vxm_format **format,
                            vxm_error *error)
{
    VXM_WATCH;
    search self = {files, NULL, 0};
    const size_t first = files->count;
    const vxm_format *named = vxm_format_of_name(path);
    *format = NULL;
    /* It may well be a store, which then costs no further wait. */
    vxm_expect_zarr(path);
    if (named && !named->is_gathered)
        return VXM_OK;
    vxm_strings entries = {0};
    vxm_status status = VXM_OK;
    if (is_folder(path))
        status = vxm_zarr_marker(path) ? VXM_OK : list_folder(path, &entries, error);
    else if (!vxm_is_url(path) && strpbrk(path, "*?[") && !vxm_exists(path))
        status = list_matches(path, &entries, error);
    else
        status = take_file(&self, path, NULL, error);
    const size_t rivals = count_rivals(&entries);
    if (status == VXM_OK && entries.count)
        status = take_entries(&self, &entries, rivals, 0, error);
    vxm_strings_clear(&entries);
    if (2 * (files->count - first) > rivals)
        *format = self.format;
    while (!*format && files->count > first)
        free(files->items[--files->count]);
    return vxm_deferred_error_or(status, error);
}
