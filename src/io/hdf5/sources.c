/* What must be there before the library is trusted with a read: given a virtual dataset whose
 * source is gone, or a raw file that is too short, it returns zeros. */
#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

#include "io/hdf5/reading.h"
#include "io/probe.h"

enum { DEEPEST = 8, SPARE_DESCRIPTORS = 64 };

static const struct {
    H5Z_filter_t filter;
    vxm_codec codec;
    const char *name, *package;
} filters[] = {{H5Z_FILTER_DEFLATE, VXM_ZLIB, "deflate", "libhdf5-dev"},
               {H5Z_FILTER_SHUFFLE, VXM_SHUFFLE, "shuffle", "libhdf5-dev"},
               {H5Z_FILTER_FLETCHER32, VXM_FLETCHER32, "fletcher32", "libhdf5-dev"},
               {32001, VXM_BLOSC, "blosc", "hdf5-filter-plugin-blosc-serial"},
               {32015, VXM_ZSTD, "zstd", "hdf5plugin"},
               {307, VXM_NO_CODEC, "bzip2", "hdf5-filter-plugin"},
               {32000, VXM_LZF, "lzf", "bitshuffle"},
               {32004, VXM_NO_CODEC, "lz4", "hdf5-filter-plugin"},
               {32008, VXM_NO_CODEC, "bitshuffle", "bitshuffle"},
               {32013, VXM_NO_CODEC, "zfp", "hdf5-filter-plugin-zfp-serial"},
               {32026, VXM_NO_CODEC, "blosc2", "hdf5plugin"}};

vxm_codec vxm_codec_of_filter(H5Z_filter_t filter)
{
    for (size_t f = 0; f < VXM_COUNT_OF(filters); f++)
        if (filters[f].filter == filter && !vxm_codec_lacks(filters[f].codec))
            return filters[f].codec;
    return VXM_NO_CODEC;
}

H5Z_filter_t vxm_filter_of_codec(vxm_codec codec)
{
    size_t f = 0;
    while (filters[f].codec != codec)
        f++;
    return filters[f].filter;
}

static vxm_status check_filters(hid_t settings, const char *name, vxm_error *error)
{
    for (int i = 0; i < H5Pget_nfilters(settings); i++) {
        vxm_words own = {""};
        const H5Z_filter_t filter = H5Pget_filter2(settings, (unsigned)i, NULL, NULL, NULL,
                                                   sizeof own.text, own.text, NULL);
        if (H5Zfilter_avail(filter) > 0)
            continue;
        const char *title = *own.text ? own.text : "without a name", *package = "hdf5plugin";
        for (size_t f = 0; f < VXM_COUNT_OF(filters); f++) {
            title = filters[f].filter == filter ? filters[f].name : title;
            package = filters[f].filter == filter ? filters[f].package : package;
        }
        return VXM_FAIL(
            error, VXM_ERROR_IO,
            "%s: needs the HDF5 filter %s (%d), which is not installed: install the package %s, "
            "and set HDF5_PLUGIN_PATH to the folder of its plug-ins unless it is the system's",
            name, title, filter, package);
    }
    return VXM_OK;
}

typedef struct inspection {
    const char *name;
    vxm_reader *reader;
    int64_t files;
    vxm_error *error;
} inspection;

static bool try_path(vxm_hdf5_text *path, const char *folder, int folder_length, const char *name)
{
    struct stat facts;
    return snprintf(path->text, sizeof path->text, "%.*s%s%s", folder_length, folder,
                    folder_length ? "/" : "", name) < (int)sizeof path->text &&
           vxm_stat(path->text, &facts) == 0;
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
    char *real = realpath(holder, NULL);
    const bool found = try_beside(path, holder, source) || try_path(path, "", 0, source) ||
                       (real && try_beside(path, real, source));
    free(real);
    return found;
}

/* Undoes %%, and takes the first of the blocks that %b numbers. Returns whether there is a %b. */
static bool unescape(char *name)
{
    bool is_pattern = false;
    char *to = name;
    for (const char *from = name; *from; from++) {
        const bool escaped = *from == '%' && from[1];
        from += escaped;
        is_pattern |= escaped && *from == 'b';
        *to++ = (char)(escaped && *from == 'b' ? '0' : *from);
    }
    *to = '\0';
    return is_pattern;
}

static bool covers(hid_t settings, size_t mapping, hid_t source)
{
    VXM_HANDLE held = H5Dget_space(source);
    VXM_HANDLE taken = H5Pget_virtual_srcspace(settings, mapping);
    VXM_HANDLE filled = H5Pget_virtual_vspace(settings, mapping);
    const hssize_t wanted = H5Sget_select_npoints(filled);
    /* A mapping without an end takes what there is. */
    if (wanted <= 0)
        return true;
    if (H5Sget_select_type(taken) == H5S_SEL_ALL)
        return H5Sget_simple_extent_npoints(held) == wanted;
    hsize_t first[H5S_MAX_RANK], last[H5S_MAX_RANK], extents[H5S_MAX_RANK];
    const int ndim = H5Sget_simple_extent_dims(held, extents, NULL);
    bool inside =
        ndim == H5Sget_simple_extent_ndims(taken) && H5Sget_select_bounds(taken, first, last) >= 0;
    for (int a = 0; a < ndim && inside; a++)
        inside = last[a] < extents[a];
    return inside;
}

static vxm_status inspect_raw_files(inspection *self, hid_t dataset, hid_t settings)
{
    const int count = H5Pget_external_count(settings);
    if (count <= 0)
        return VXM_OK;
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
        struct stat facts;
        if (H5Pget_external(settings, (unsigned)i, sizeof name.text - 1, name.text, &offset,
                            &bytes) < 0)
            return VXM_FAIL_HDF5(self->error, self->name, "read");
        bytes = bytes < left ? bytes : left;
        left -= bytes;
        const int length = *name.text == '/' ? 0 : (int)strlen(prefix.text);
        if (!try_path(&path, prefix.text, length, name.text) || vxm_stat(path.text, &facts) != 0)
            return VXM_FAIL(self->error, VXM_ERROR_IO,
                            "%s: its raw file %s is missing: put it back, or set "
                            "HDF5_EXTFILE_PREFIX to its folder",
                            self->name, name.text);
        if (facts.st_size < offset || (hsize_t)(facts.st_size - offset) < bytes)
            return VXM_FAIL(self->error, VXM_ERROR_IO,
                            "%s: its raw file %s is truncated: copy that file again", self->name,
                            path.text);
        VXM_TRY(vxm_reader_note_path(self->reader, path.text, self->error));
    }
    return VXM_OK;
}

static vxm_status inspect(inspection *self, hid_t dataset, int depth);

static vxm_status inspect_mapping(inspection *self, hid_t dataset, hid_t settings, size_t mapping,
                                  vxm_hdf5_text *last, int depth)
{
    vxm_hdf5_text source = {""}, inside = {""}, path;
    H5Pget_virtual_filename(settings, mapping, source.text, sizeof source.text - 1);
    H5Pget_virtual_dsetname(settings, mapping, inside.text, sizeof inside.text - 1);
    const bool is_pattern = unescape(source.text) + unescape(inside.text);
    if (!locate(vxm_hdf5_file_name(dataset).text, source.text, &path))
        return VXM_FAIL(self->error, VXM_ERROR_IO,
                        "%s: the virtual dataset's source file %s is missing: put it back, or set "
                        "HDF5_VDS_PREFIX to its folder",
                        self->name, source.text);
    VXM_HANDLE file = vxm_hdf5_file(path.text, H5F_ACC_RDONLY, true);
    if (file < 0)
        return VXM_FAIL_HDF5(self->error, path.text, "open");
    VXM_HANDLE part = H5Dopen2(file, inside.text, H5P_DEFAULT);
    if (part < 0 || (!is_pattern && !covers(settings, mapping, part)))
        return VXM_FAIL(self->error, VXM_ERROR_IO,
                        "%s: the virtual dataset's source %s::%s is %s: copy that file again",
                        self->name, path.text, inside.text,
                        part < 0 ? "missing" : "not of the size that it expects");
    if (strcmp(last->text, path.text) != 0) {
        self->files++;
        *last = path;
        VXM_TRY(vxm_reader_note_path(self->reader, path.text, self->error));
        VXM_TRY(vxm_reader_note_path(self->reader, vxm_hdf5_file_name(part).text, self->error));
    }
    return inspect(self, part, depth + 1);
}

static vxm_status inspect(inspection *self, hid_t dataset, int depth)
{
    VXM_HANDLE settings = H5Dget_create_plist(dataset);
    VXM_TRY(check_filters(settings, self->name, self->error));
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
    reader->lane_bytes = vxm_max(reader->lane_bytes, vxm_size_mul(chunk_bytes, 2));
    for (int back = 1; back <= ndim && back <= reader->info.ndim; back++)
        reader->chunk[reader->info.ndim - back] =
            vxm_min((int64_t)chunk[ndim - back], reader->info.shape[reader->info.ndim - back]);
    size_t mappings = 0;
    if (H5Pget_layout(settings) != H5D_VIRTUAL || H5Pget_virtual_count(settings, &mappings) < 0)
        return VXM_OK;
    if (depth == DEEPEST)
        return VXM_FAIL(self->error, VXM_ERROR_IO,
                        "%s: its virtual datasets are each other's sources: correct them",
                        self->name);
    vxm_hdf5_text last = {""};
    for (size_t m = 0; m < mappings; m++)
        VXM_TRY(inspect_mapping(self, dataset, settings, m, &last, depth));
    return VXM_OK;
}

static int64_t open_descriptors(void)
{
    DIR *listing = opendir("/proc/self/fd");
    int64_t count = 0;
    while (listing && readdir(listing))
        count++;
    if (listing)
        closedir(listing);
    return count;
}

vxm_status vxm_hdf5_check_sources(hid_t dataset, const char *name, vxm_reader *reader,
                                  vxm_error *error)
{
    inspection self = {name, reader, 0, error};
    VXM_TRY(inspect(&self, dataset, 0));
    /* The library keeps every source open, and takes one that it cannot open as missing. */
    const int64_t needed = self.files > 1 ? self.files + open_descriptors() + SPARE_DESCRIPTORS : 0;
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0 && limit.rlim_cur < (rlim_t)needed)
        return VXM_FAIL(error, VXM_ERROR_IO,
                        "%s: the virtual dataset has more source files than may be open at once: "
                        "run 'ulimit -n %lld' first",
                        name, (long long)needed);
    return VXM_OK;
}
