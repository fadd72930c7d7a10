#include "io/formats/registry.h"

#include <ctype.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "io/formats/gather.h"
#include "io/formats/plugin/plugin.h"
#include "io/storage/gunzip.h"
#include "io/storage/remote.h"
#include "io/storage/storage.h"

/* In the order in which they are probed. HDF5 is late, since its probe searches the file. */
#define FORMATS(X) \
    X(tiff)        \
    X(zarr)        \
    X(nifti)       \
    X(npy)         \
    X(czi)         \
    X(nd2)         \
    X(lif)         \
    X(nrrd)        \
    X(metaimage)   \
    X(dm)          \
    X(jpeg)        \
    X(avi)         \
    X(mp4)         \
    X(png)         \
    X(fits)        \
    X(dicom)       \
    X(edf)         \
    X(bdv)         \
    X(hdf5)        \
    X(mrc)

#define DECLARE(name) extern const vxm_format vxm_##name##_format;
#define ADDRESS(name) &vxm_##name##_format,
FORMATS(DECLARE)
static const vxm_format *const formats[] = {FORMATS(ADDRESS)};

/* Not in the table: they have no magic, and text beside a series of images is no part of it. */
extern const vxm_format vxm_headerless_format, vxm_csv_format;

static vxm_string format_words(bool for_output)
{
    vxm_string words = {""};
    for (size_t f = 0; f < VXM_COUNT_OF(formats); f++) {
        const size_t length = strlen(words.text);
        if (!(for_output && formats[f]->is_read_only))
            snprintf(words.text + length, sizeof words.text - length, "%s%s", f ? ", " : "",
                     formats[f]->extensions[0]);
    }
    return words;
}

const vxm_format *vxm_format_of_name(const char *path)
{
    for (size_t f = 0; f < VXM_COUNT_OF(formats); f++)
        for (const char *const *ending = formats[f]->extensions; *ending; ending++)
            if (vxm_ends_with(path, *ending))
                return formats[f];
    return NULL;
}

static const char *const zarr_markers[] = {"zarr.json", ".zarray", ".zgroup", NULL};

/* A signed URL is often good for its one file only, so nothing is looked for below it. */
static bool is_remote_file(const char *name)
{
    const vxm_format *named = vxm_format_of_name(name);
    return vxm_is_url(name) && named && !named->is_folder;
}

void vxm_expect_zarr(const char *folder)
{
    if (!vxm_is_url(folder) || is_remote_file(folder))
        return;
    for (const char *const *marker = zarr_markers; *marker; marker++)
        vxm_expect_file(vxm_path_join(folder, *marker).text);
    vxm_expect_file(vxm_path_join(folder, ".zattrs").text);
}

const char *vxm_zarr_marker(const char *folder)
{
    vxm_expect_zarr(folder);
    for (const char *const *marker = zarr_markers; *marker && !is_remote_file(folder); marker++)
        if (vxm_exists(vxm_path_join(folder, *marker).text))
            return *marker;
    return NULL;
}

vxm_status vxm_check_unmarked(const char *folder, vxm_error *error)
{
    vxm_entry entry;
    for (const char *const *marker = zarr_markers; *marker && vxm_is_url(folder); marker++)
        VXM_TRY(vxm_look_up(vxm_path_join(folder, *marker).text, &entry, error));
    return VXM_OK;
}

vxm_status vxm_refuse_unmarked(const char *folder, vxm_error *error)
{
    VXM_TRY(vxm_check_unmarked(folder, error));
    return VXM_FAIL(error, VXM_ERROR_IO,
                    "%s: there is no Zarr array or group there: check the path, or copy the "
                    "store again with its hidden files",
                    folder);
}

static const vxm_format *recognise(const vxm_file *file, const unsigned char *start, int64_t length)
{
    for (size_t f = 0; f < VXM_COUNT_OF(formats); f++)
        if (formats[f]->probe && formats[f]->probe(file, start, length))
            return formats[f];
    return NULL;
}

/* NAME.img has nothing to know it by but the NAME.hdr beside it. */
static vxm_status refuse_half_of_a_pair(const char *path, vxm_error *error)
{
    char header[PATH_MAX];
    const bool packed = vxm_ends_with(path, ".img.gz");
    if (!(packed || vxm_ends_with(path, ".img")) ||
        snprintf(header, sizeof header, "%s", path) >= PATH_MAX)
        return VXM_OK;
    char *extension = header + strlen(header) - (packed ? 6 : 3);
    for (int i = 0; i < 3; i++)
        extension[i] = (extension[i] < 'a' ? "HDR" : "hdr")[i];
    if (!vxm_looks_like_image(header))
        return VXM_OK;
    return VXM_FAIL(error, VXM_ERROR_IO, "%s: holds only the voxels of a NIfTI pair: give %s", path,
                    header);
}

/* A .dat file is as often bare voxels as a table. */
static bool is_table(const char *name, const unsigned char *start, int64_t length)
{
    bool is_text = true;
    for (int64_t i = 0; i < length; i++)
        is_text &= start[i] >= ' ' || isspace(start[i]);
    const bool is_utf16 = length > 1 && start[0] == 0xff && start[1] == 0xfe;
    return vxm_ends_with(name, ".csv") || vxm_ends_with(name, ".tsv") ||
           vxm_ends_with(name, ".txt") || (vxm_ends_with(name, ".dat") && (is_text || is_utf16));
}

static vxm_status detect(vxm_file *file, const vxm_format **format, vxm_error *error)
{
    unsigned char start[VXM_PROBED_BYTES];
    if (file->size == 0)
        return VXM_FAIL(error, VXM_ERROR_IO, "%s: the file is empty: copy or export it again",
                        file->name);
    VXM_TRY(vxm_gunzip_attach(file, error));
    int64_t length = vxm_file_read_some(file, start, sizeof start, 0);
    /* This read words the failure, unless that has passed. */
    if (length <= 0) {
        length = sizeof start;
        VXM_TRY(vxm_file_read(file, start, length, 0, error));
    }
    *format = recognise(file, start, length);
    if (!*format)
        VXM_TRY(refuse_half_of_a_pair(file->name, error));
    if (!*format && file->gunzip)
        VXM_TRY(vxm_refuse_foreign(file->name, error));
    if (file->gunzip && !(*format && (*format)->may_be_gzipped))
        return VXM_FAIL(error, VXM_ERROR_IO,
                        "%s: only NIfTI, MRC, NumPy, FITS and EDF files are read through gzip: "
                        "unpack it with gunzip",
                        file->name);
    if (*format)
        return VXM_OK;
    *format = &vxm_csv_format;
    if (is_table(file->name, start, length))
        return VXM_OK;
    VXM_TRY(vxm_refuse_foreign(file->name, error));
    const vxm_format *claimed = vxm_format_of_name(file->name);
    if (claimed)
        return VXM_FAIL(error, VXM_ERROR_IO,
                        "%s: not a %s file despite its name, or damaged: copy or export it again",
                        file->name, claimed->title);
    return VXM_FAIL(error, VXM_ERROR_IO,
                    "%s: not an image format that voxmill reads (%s): convert it, give --raw "
                    "TYPE:Z,Y,X for bare voxels, or put @ before a list of files",
                    file->name, format_words(false).text);
}

const vxm_format *vxm_format_of_content(const char *path)
{
    vxm_file file = {0};
    const vxm_format *format;
    const bool known = vxm_file_open(path, &file, NULL) == VXM_OK &&
                       detect(&file, &format, NULL) == VXM_OK && format != &vxm_csv_format;
    vxm_file_close(&file);
    return known ? format : NULL;
}

bool vxm_looks_like_image(const char *path)
{
    return vxm_format_of_content(path) != NULL;
}

static vxm_status check_built(const vxm_format *format, const char *path, vxm_error *error)
{
    if (format->ops)
        return VXM_OK;
    return VXM_FAIL(error, VXM_ERROR_IO,
                    "%s: this build of voxmill has no %s support: install %s and "
                    "build it again",
                    path, format->title, format->package);
}

/* A file that no format knows by its content or its name may be for another package's plug-in. */
static vxm_status detect_or_ask_plugins(vxm_file *file, const vxm_format **format, vxm_error *error)
{
    const vxm_status detected = detect(file, format, error);
    if (detected != VXM_ERROR_IO || !file->size || vxm_format_of_name(file->name) ||
        !strchr(basename(file->name), '.'))
        return detected;
    vxm_strings extensions = {0};
    const vxm_status status = vxm_plugin_extensions(&extensions, error);
    *format = vxm_plugin_extension_of(&extensions, file->name) ? &vxm_plugin_format : NULL;
    vxm_strings_clear(&extensions);
    return status != VXM_OK || *format ? status : detected;
}

/* A store is opened by the file that marks it. */
static vxm_status open_and_detect(const char *path, const char *part, vxm_file *file,
                                  const vxm_format **format, vxm_error *error)
{
    const char *marker = vxm_zarr_marker(path);
    if (marker) {
        char inside[PATH_MAX];
        snprintf(inside, sizeof inside, "%s%s%s", path, vxm_ends_with(path, "/") ? "" : "/",
                 marker);
        *format = vxm_format_of_name(".zarr");
        return vxm_file_open(inside, file, error);
    }
    if (vxm_is_url(path) && !is_remote_file(path) && strcasestr(vxm_url_path(path).text, ".zarr"))
        return vxm_refuse_unmarked(path, error);
    VXM_TRY(vxm_file_open(path, file, error));
    *format = &vxm_headerless_format;
    return strncmp(part, VXM_RAW_PART, strlen(VXM_RAW_PART))
               ? detect_or_ask_plugins(file, format, error)
               : VXM_OK;
}

static vxm_status check_reading(const vxm_opened_file *opened, const char *path, const char *part,
                                vxm_error *error)
{
    VXM_TRY(check_built(opened->format, path, error));
    if (*part && !opened->format->reads_parts)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT, "%s: a %s file holds one image: leave out ::%s",
                        path, opened->format->title, part);
    if (*opened->reading.pages && !opened->format->reads_pages)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "%s: only a TIFF has pages, and this is %s: leave out --pages", path,
                        opened->format->title);
    return VXM_OK;
}

vxm_status vxm_format_open_gathered(const vxm_format *format, const char *name,
                                    const vxm_strings *files, char *suffix, vxm_strings *warnings,
                                    vxm_opened_file *opened, vxm_error *error)
{
    *opened = (vxm_opened_file){.format = format};
    VXM_TRY(vxm_take_reading(suffix, &opened->reading, error));
    VXM_TRY(check_reading(opened, name, suffix, error));
    VXM_TRY(format->ops->open_together(name, files, suffix, warnings, &opened->reader, error));
    vxm_reader_sort_files(opened->reader);
    return VXM_OK;
}

static vxm_status open_part(const char *path, char *part, vxm_strings *warnings,
                            vxm_opened_file *opened, vxm_error *error)
{
    vxm_file file = {0};
    *opened = (vxm_opened_file){.reader = NULL};
    VXM_TRY(vxm_take_reading(part, &opened->reading, error));
    vxm_status status = open_and_detect(path, part, &file, &opened->format, error);
    if (status == VXM_OK)
        status = check_reading(opened, path, part, error);
    /* It has the extension of another format, so vxm_gather_files passed it by. */
    if (status == VXM_OK && opened->format->is_gathered) {
        vxm_file_close(&file);
        return vxm_format_open_gathered(opened->format, path,
                                        &(vxm_strings){(char *[]){(char *)path}, 1, 1}, part,
                                        warnings, opened, error);
    }
    const vxm_entry facts = {VXM_FILE, file.id, .fingerprint = file.fingerprint};
    if (status != VXM_OK) {
        vxm_file_close(&file);
        return status;
    }
    VXM_TRY(opened->format->ops->open(&file, part, warnings, opened, error));
    status = vxm_reader_note_file(opened->reader, &facts, error);
    if (status == VXM_OK && !opened->format->is_folder)
        status =
            vxm_input_stamps_add(&opened->reader->input_stamps, path, facts.fingerprint, error);
    status = vxm_deferred_error_or(status, error);
    vxm_reader_sort_files(opened->reader);
    if (status != VXM_OK)
        vxm_reader_free(opened->reader);
    return status;
}

vxm_status vxm_format_open(const char *name, vxm_strings *warnings, vxm_opened_file *opened,
                           vxm_error *error)
{
    VXM_WATCH;
    VXM_OPENING;
    char *path, *part;
    VXM_TRY(vxm_split_name(name, &path, &part, error));
    vxm_strings unwanted = {0}, files = {0};
    warnings = warnings ? warnings : &unwanted;
    const vxm_format *gathered = NULL;
    vxm_status status = strncmp(part, VXM_RAW_PART, strlen(VXM_RAW_PART))
                            ? vxm_gather_files(path, &files, &gathered, error)
                            : VXM_OK;
    if (status == VXM_OK)
        status = gathered ? vxm_format_open_gathered(gathered, path, &files, part, warnings, opened,
                                                     error)
                          : open_part(path, part, warnings, opened, error);
    vxm_strings_clear(&files);
    vxm_strings_clear(&unwanted);
    free(path);
    free(part);
    return status == VXM_OK ? VXM_OK : vxm_deferred_error_or(status, error);
}

static vxm_status check_options(const vxm_format *format, const char *compress, const char *version,
                                vxm_error *error)
{
    if (*version && !format->versions)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "%s has no versions to choose from: leave out --format-version",
                        format->title);
    if (*version && vxm_find_name(version, format->versions) < 0)
        return VXM_FAIL_UNKNOWN(error, "format version", version, format->versions);
    if (*compress && format->ops->check_compression)
        return format->ops->check_compression(compress, error);
    const vxm_compression *chosen;
    int level;
    if (format->ops->compressions)
        return vxm_parse_compression(compress, format->ops->compressions, &chosen, &level, error);
    if (*compress && !vxm_same_name(compress, "none"))
        return VXM_FAIL(
            error, VXM_ERROR_ARGUMENT,
            "%s files cannot be compressed: leave out --compress, or write .h5, .zarr or .tif",
            format->title);
    return VXM_OK;
}

vxm_status vxm_format_for_output(const char *path, const char *compress, const char *version,
                                 const vxm_format **format, vxm_error *error)
{
    const vxm_string written = format_words(true);
    *format = vxm_format_of_name(path);
    if (!*format)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "%s: unknown output format: use one of %s for an image, or .json "
                        "or .csv for a measurement",
                        path, written.text);
    if ((*format)->is_read_only)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT, "%s: %s is read but not written: use one of %s",
                        path, (*format)->title, written.text);
    VXM_TRY(check_built(*format, path, error));
    const vxm_status status = check_options(*format, compress, version, error);
    if (status != VXM_OK)
        vxm_prefix_message(error, path);
    return status;
}
