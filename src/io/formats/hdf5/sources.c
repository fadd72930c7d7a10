/* What must be there before the library is trusted with a read: given a virtual dataset whose
 * source is gone, or a raw file that is too short, it returns zeros. */
#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "io/formats/hdf5/filters.h"
#include "io/formats/hdf5/mappings.h"
#include "io/formats/hdf5/reading.h"
#include "io/storage/local_files.h"
#include "io/storage/storage.h"

enum { DEEPEST = 8, SPARE_DESCRIPTORS = 64 };
/* Of sources that %b numbers, so many in a row may be missing and later ones still be found. */
enum { MAX_BLOCK_GAP = 1000 };

typedef struct inspection {
    const char *name;
    vxm_reader *reader;
    hid_t access;  /* the dataset's, which libhdf5 opens its sources with too */
    void *sources; /* a tree of those seen so far, since many mappings may share one */
    int64_t files, block_gap;
    vxm_error *error;
} inspection;

typedef struct known_source {
    char *name;   /* FILE::DATASET */
    char *holder; /* the file that has it, after any link; NULL if the dataset is missing */
    vxm_frame_map frames;
} known_source;

static int compare_sources(const void *left, const void *right)
{
    return strcmp(((const known_source *)left)->name, ((const known_source *)right)->name);
}

static void free_source(void *held)
{
    known_source *source = held;
    free(source->name);
    free(source->holder);
    vxm_frame_map_clear(&source->frames);
    free(source);
}

static bool try_path(vxm_hdf5_text *path, const char *folder, int folder_length, const char *name)
{
    if (snprintf(path->text, sizeof path->text, "%.*s%s%s", folder_length, folder,
                 folder_length ? "/" : "", name) >= (int)sizeof path->text)
        return false;
    /* A file that a server refuses is not missing: opening it gives the cause. */
    vxm_entry entry;
    return vxm_look_up(path->text, &entry, NULL) == VXM_OK ? entry.kind : vxm_is_url(path->text);
}

static bool try_beside(vxm_hdf5_text *path, const char *file, const char *name)
{
    const char *slash = strrchr(file, '/');
    return try_path(path, file, slash ? (int)(slash - file) : 0, name);
}

/* In the order in which the library looks. */
static bool locate(const char *holder, const char *source, vxm_hdf5_text *path)
{
    if (!strcmp(source, "."))
        return try_path(path, "", 0, holder);
    if (strstr(source, "://"))
        return false;
    if (vxm_is_url(holder))
        return try_beside(path, holder, *source == '/' ? strrchr(source, '/') + 1 : source);
    if (*source == '/' && try_path(path, "", 0, source))
        return true;
    source = *source == '/' ? strrchr(source, '/') + 1 : source;
    for (const char *prefix = getenv("HDF5_VDS_PREFIX"); prefix && *prefix;
         prefix += strspn(prefix, ":")) {
        const int length = (int)strcspn(prefix, ":"),
                  origin = strncmp(prefix, "${ORIGIN}", 9) ? 0 : 9;
        vxm_hdf5_text below;
        snprintf(below.text, sizeof below.text, ".%.*s/%.2000s",
                 (int)vxm_clamp(length - origin, 0, 2000), prefix + origin, source);
        if (origin ? try_beside(path, holder, below.text) : try_path(path, prefix, length, source))
            return true;
        prefix += length;
    }
    return try_beside(path, holder, source) || try_path(path, "", 0, source) ||
           try_beside(path, vxm_canonical_path(holder).text, source);
}

/* Undoes %%, and puts `block` for %b. Returns whether there is a %b. */
static bool expand(const char *pattern, int64_t block, vxm_hdf5_text *name)
{
    enum { LONGEST_NUMBER = 24 };
    bool is_numbered = false;
    char *to = name->text;
    for (const char *from = pattern; *from && to < name->text + sizeof name->text - LONGEST_NUMBER;
         from++) {
        const bool escaped = *from == '%' && from[1];
        from += escaped;
        is_numbered |= escaped && *from == 'b';
        if (escaped && *from == 'b')
            to += snprintf(to, LONGEST_NUMBER, "%lld", (long long)block);
        else
            *to++ = *from;
    }
    *to = '\0';
    return is_numbered;
}

static vxm_status inspect_raw_files(inspection *self, hid_t dataset, hid_t settings)
{
    const int count = H5Pget_external_count(settings);
    if (count <= 0)
        return VXM_OK;
    if (vxm_is_url(vxm_hdf5_file_name(dataset).text))
        return VXM_FAIL_OUTSIDE(self->error, self->name);
    VXM_HANDLE space = H5Dget_space(dataset);
    VXM_HANDLE type = H5Dget_type(dataset);
    VXM_HANDLE access = H5Dget_access_plist(dataset);
    vxm_hdf5_text prefix = {""};
    H5Pget_efile_prefix(access, prefix.text, sizeof prefix.text);
    hsize_t left = (hsize_t)H5Sget_simple_extent_npoints(space) * H5Tget_size(type);
    for (int i = 0; i < count && left; i++) {
        vxm_hdf5_text name = {""}, path;
        off_t offset;
        hsize_t bytes;
        if (H5Pget_external(settings, (unsigned)i, sizeof name.text - 1, name.text, &offset,
                            &bytes) < 0)
            return VXM_FAIL_HDF5(self->error, self->name, "read");
        bytes = bytes < left ? bytes : left;
        left -= bytes;
        const int length = *name.text == '/' ? 0 : (int)strlen(prefix.text);
        if (vxm_is_url(name.text) || !try_path(&path, prefix.text, length, name.text))
            return VXM_FAIL(self->error, VXM_ERROR_IO,
                            "%s: its raw file %s is missing: put it back, or set "
                            "HDF5_EXTFILE_PREFIX to its folder",
                            self->name, name.text);
        const int64_t size = vxm_entry_at(path.text).size;
        if (size < offset || (hsize_t)(size - offset) < bytes)
            return VXM_FAIL(self->error, VXM_ERROR_IO,
                            "%s: its raw file %s is truncated: copy that file again", self->name,
                            path.text);
        VXM_TRY(vxm_reader_note_path(self->reader, path.text, self->error));
    }
    return VXM_OK;
}

static vxm_status inspect(inspection *self, hid_t dataset, vxm_frame_map *frames, int depth);

/* One virtual dataset, which may itself be a source. */
typedef struct virtual_dataset {
    vxm_hdf5_text holder, last_file;
    vxm_virtual_frames frames;
    int depth;
} virtual_dataset;

static vxm_status note_source(inspection *self, virtual_dataset *outer, const vxm_hdf5_text *path,
                              const known_source *source, bool is_new)
{
    if (!source->holder || !strcmp(outer->last_file.text, path->text))
        return VXM_OK;
    self->files += is_new;
    outer->last_file = *path;
    VXM_TRY(vxm_reader_note_path(self->reader, path->text, self->error));
    return vxm_reader_note_path(self->reader, source->holder, self->error);
}

static vxm_status open_source(inspection *self, virtual_dataset *outer, const vxm_hdf5_text *path,
                              const char *inside, known_source *source)
{
    VXM_HANDLE file = vxm_hdf5_file(path->text, H5F_ACC_RDONLY, true);
    if (file < 0)
        return VXM_FAIL_HDF5(self->error, path->text, "open");
    VXM_HANDLE dataset = H5Dopen2(file, inside, self->access);
    if (dataset < 0)
        return VXM_OK;
    source->holder = strdup(vxm_hdf5_file_name(dataset).text);
    if (!source->holder)
        return VXM_FAIL_MEMORY(self->error);
    VXM_TRY(note_source(self, outer, path, source, true));
    VXM_TRY(vxm_frame_map_init(&source->frames, dataset, NULL, source->name, self->error));
    VXM_TRY(vxm_frame_map_find_chunks(&source->frames, dataset, self->error));
    return inspect(self, dataset, &source->frames, outer->depth + 1);
}

/* `source` is NULL if its file is missing. */
static vxm_status find_source(inspection *self, virtual_dataset *outer, const char *file,
                              const char *inside, const known_source **source)
{
    vxm_hdf5_text path;
    *source = NULL;
    if (vxm_is_url(outer->holder.text) && strstr(file, "://"))
        return VXM_FAIL_OUTSIDE(self->error, self->name);
    if (!locate(outer->holder.text, file, &path))
        return VXM_OK;
    known_source *made = calloc(1, sizeof *made);
    if (!made || asprintf(&made->name, "%s::%s", path.text, inside) < 0) {
        free(made);
        return VXM_FAIL_MEMORY(self->error);
    }
    known_source *const *seen = tfind(made, &self->sources, compare_sources);
    if (seen) {
        free_source(made);
        *source = *seen;
        return note_source(self, outer, &path, *seen, false);
    }
    /* It joins the tree only afterwards, so that a circle of sources reaches DEEPEST. */
    vxm_status status = open_source(self, outer, &path, inside, made);
    if (status == VXM_OK && !tsearch(made, &self->sources, compare_sources))
        status = VXM_FAIL_MEMORY(self->error);
    if (status == VXM_OK)
        *source = made;
    else
        free_source(made);
    return status;
}

/* Keeps the cause of the earliest frame that is missing. */
static vxm_status blame(inspection *self, virtual_dataset *outer, int64_t frame, const char *file,
                        const known_source *source)
{
    char **cause = &outer->frames.map->cause;
    if (*cause && frame >= outer->frames.first_fault)
        return VXM_OK;
    outer->frames.first_fault = frame;
    free(*cause);
    const int length = !source ? asprintf(cause, "source file %s is missing", file)
                       : source->frames.cause
                           ? asprintf(cause, "%s", source->frames.cause)
                           : asprintf(cause, "source %s %s", source->name,
                                      source->holder ? "lacks frames" : "is missing");
    if (length >= 0)
        return VXM_OK;
    *cause = NULL;
    return VXM_FAIL_MEMORY(self->error);
}

static vxm_status inspect_mapping(inspection *self, virtual_dataset *outer, hid_t settings,
                                  size_t number)
{
    vxm_hdf5_text file_pattern = {""}, inside_pattern = {""}, file, inside;
    H5Pget_virtual_filename(settings, number, file_pattern.text, sizeof file_pattern.text - 1);
    H5Pget_virtual_dsetname(settings, number, inside_pattern.text, sizeof inside_pattern.text - 1);
    VXM_HANDLE filled = H5Pget_virtual_vspace(settings, number);
    VXM_HANDLE taken = H5Pget_virtual_srcspace(settings, number);
    if (filled < 0)
        return VXM_FAIL_HDF5(self->error, self->name, "read");
    for (int64_t block = 0, gap = 0, widest = 0; gap <= MAX_BLOCK_GAP; block++) {
        const bool is_numbered =
            expand(file_pattern.text, block, &file) + expand(inside_pattern.text, block, &inside);
        const known_source *source;
        VXM_TRY(find_source(self, outer, file.text, inside.text, &source));
        const bool is_there = source && source->holder;
        vxm_mapping_outcome outcome;
        VXM_TRY(vxm_virtual_frames_add(&outer->frames,
                                       &(vxm_mapping){filled, taken, is_numbered ? block : -1},
                                       is_there ? &source->frames : NULL, &outcome, self->error));
        if (is_there && !outcome.fits)
            return VXM_FAIL(self->error, VXM_ERROR_IO,
                            "%s: the virtual dataset's source %s is not of the size that it "
                            "expects: copy that file again",
                            self->name, source->name);
        if (outcome.first_fault < INT64_MAX || (!is_there && !block))
            VXM_TRY(blame(self, outer, outcome.first_fault, file.text, source));
        if (!is_numbered)
            break;
        gap = is_there ? 0 : gap + 1;
        widest = vxm_max(widest, gap);
        /* libhdf5 has ended the dataset at a missing block, although this one follows. */
        if (is_there && outcome.is_outside)
            self->block_gap = vxm_max(self->block_gap, widest);
    }
    return VXM_OK;
}

static vxm_status inspect_mappings(inspection *self, hid_t dataset, hid_t settings,
                                   vxm_frame_map *frames, int depth)
{
    size_t mappings = 0;
    if (H5Pget_virtual_count(settings, &mappings) < 0)
        return VXM_FAIL_HDF5(self->error, self->name, "read");
    if (depth == DEEPEST)
        return VXM_FAIL(self->error, VXM_ERROR_IO,
                        "%s: its virtual datasets are each other's sources: correct them",
                        self->name);
    virtual_dataset outer = {.holder = vxm_hdf5_file_name(dataset), .depth = depth};
    vxm_status status = vxm_virtual_frames_begin(&outer.frames, frames, self->error);
    for (size_t m = 0; m < mappings && status == VXM_OK; m++)
        status = inspect_mapping(self, &outer, settings, m);
    if (status == VXM_OK)
        vxm_virtual_frames_finish(&outer.frames);
    free(outer.frames.mapped);
    return status;
}

static vxm_status inspect(inspection *self, hid_t dataset, vxm_frame_map *frames, int depth)
{
    VXM_HANDLE settings = H5Dget_create_plist(dataset);
    VXM_TRY(inspect_raw_files(self, dataset, settings));
    vxm_reader *reader = self->reader;
    hsize_t chunk[H5S_MAX_RANK];
    const int ndim =
        H5Pget_nfilters(settings) > 0 ? H5Pget_chunk(settings, H5S_MAX_RANK, chunk) : 0;
    reader->compressed |= ndim > 0;
    /* The library decodes a chunk whole, however little of it lies in the image. */
    VXM_HANDLE type = H5Dget_type(dataset);
    int64_t chunk_bytes = ndim > 0 ? (int64_t)H5Tget_size(type) : 0;
    for (int a = 0; a < ndim; a++)
        chunk_bytes = vxm_size_mul(chunk_bytes, (int64_t)chunk[a]);
    VXM_TRY(vxm_hdf5_provide_filters(settings, chunk_bytes, self->name, self->error));
    reader->thread_bytes = vxm_max(reader->thread_bytes, vxm_size_mul(chunk_bytes, 2));
    for (int back = 1; back <= ndim && back <= reader->info.ndim; back++)
        reader->chunk[reader->info.ndim - back] =
            vxm_min((int64_t)chunk[ndim - back], reader->info.shape[reader->info.ndim - back]);
    return frames->is_virtual ? inspect_mappings(self, dataset, settings, frames, depth) : VXM_OK;
}

vxm_status vxm_hdf5_check_sources(hid_t dataset, hid_t access, const char *name, vxm_reader *reader,
                                  vxm_frame_map *frames, int64_t *block_gap, vxm_error *error)
{
    inspection self = {.name = name, .reader = reader, .access = access, .error = error};
    const vxm_status status = inspect(&self, dataset, frames, 0);
    tdestroy(self.sources, free_source);
    VXM_TRY(status);
    *block_gap = self.block_gap;
    /* The library keeps every source open, and takes one that it cannot open as missing. */
    const int64_t needed =
        self.files > 1 ? vxm_limit_for_open_files(self.files + SPARE_DESCRIPTORS) : 0;
    if (needed)
        return VXM_FAIL(error, VXM_ERROR_IO,
                        "%s: the virtual dataset has more source files than may be open at once: "
                        "run 'ulimit -n %lld' first",
                        name, (long long)needed);
    return VXM_OK;
}
