#include "io/format.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "io/gunzip.h"
#include "io/probe.h"

enum { SNIFFED_BYTES = 1024 };

#define WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})
#define HOLDS(at, magic) \
    (length >= (at) + (int64_t)sizeof(magic) - 1 && !memcmp(start + (at), magic, sizeof(magic) - 1))
#define HDF5_MAGIC "\x89HDF\r\n\x1a\n"

static bool recognises_tiff(const unsigned char *start, int64_t length)
{
    return HOLDS(0, "II*\0") || HOLDS(0, "MM\0*") || HOLDS(0, "II+\0") || HOLDS(0, "MM\0+");
}

static bool recognises_hdf5(const unsigned char *start, int64_t length)
{
    return HOLDS(0, HDF5_MAGIC) || HOLDS(512, HDF5_MAGIC);
}

static bool recognises_nifti(const unsigned char *start, int64_t length)
{
    return HOLDS(344, "n+1\0") || HOLDS(344, "ni1\0") || HOLDS(4, "n+2\0") || HOLDS(4, "ni2\0");
}

static bool recognises_png(const unsigned char *start, int64_t length)
{
    return HOLDS(0, "\x89PNG\r\n\x1a\n");
}

static bool recognises_npy(const unsigned char *start, int64_t length)
{
    return HOLDS(0, "\x93NUMPY");
}

/* Files from before 2000 have no magic, but the same plain order of axes. */
static bool recognises_mrc(const unsigned char *start, int64_t length)
{
    return length >= SNIFFED_BYTES && (HOLDS(208, "MAP") || HOLDS(64, "\1\0\0\0\2\0\0\0\3\0\0\0") ||
                                       HOLDS(64, "\0\0\0\1\0\0\0\2\0\0\0\3"));
}

static const vxm_format formats[] = {
    {
        .title = "TIFF",
        .extensions = WORDS(".tif", ".tiff", ".btf", ".tf2", ".tf8"),
        .recognises = recognises_tiff,
#ifdef VXM_HAVE_TIFF
        .ops = &vxm_tiff_ops,
#endif
        .package = "libtiff-dev, libjansson-dev, libexpat1-dev",
        .reads_pages = true,
        .reads_parts = true,
    },
    {
        .title = "HDF5",
        .extensions = WORDS(".h5", ".hdf5", ".hdf", ".nxs", ".nx", ".nx5"),
        .recognises = recognises_hdf5,
#ifdef VXM_HAVE_HDF5
        .ops = &vxm_hdf5_ops,
#endif
        .package = "libhdf5-dev",
        .reads_parts = true,
        .writes_parts = true,
    },
    {
        .title = "Zarr",
        .extensions = WORDS(".zarr", ".zarr/"),
#ifdef VXM_HAVE_ZARR
        .ops = &vxm_zarr_ops,
#endif
        .package = "libjansson-dev",
        .versions = WORDS("2", "3", "0.4", "0.5"),
        .is_folder = true,
        .reads_parts = true,
    },
    {
        .title = "NIfTI",
        .extensions = WORDS(".nii", ".nii.gz"),
        .recognises = recognises_nifti,
#ifdef VXM_HAVE_NIFTI
        .ops = &vxm_nifti_ops,
#endif
        .package = "libnifti2-dev, zlib1g-dev, libjansson-dev",
        .versions = WORDS("1", "2"),
        .may_be_gzipped = true,
    },
    {
        .title = "NumPy",
        .extensions = WORDS(".npy"),
        .recognises = recognises_npy,
        .ops = &vxm_npy_ops,
        .may_be_gzipped = true,
    },
    {
        .title = "PNG",
        .extensions = WORDS(".png"),
        .recognises = recognises_png,
#ifdef VXM_HAVE_PNG
        .ops = &vxm_png_ops,
#endif
        .package = "libpng-dev",
    },
    {
        .title = "MRC",
        .extensions = WORDS(".mrc", ".map", ".mrcs", ".rec", ".st", ".ccp4"),
        .recognises = recognises_mrc,
        .ops = &vxm_mrc_ops,
        .may_be_gzipped = true,
    },
};

static const vxm_format headerless = {.title = "raw",
                                      .ops = &(const vxm_format_ops){.open = vxm_headerless_open},
                                      .reads_parts = true};

/* Not in the table, since text beside a series of images is no part of it. */
static const vxm_format csv = {
    .title = "CSV", .ops = &(const vxm_format_ops){.open = vxm_csv_open}, .reads_parts = true};

static vxm_string format_words(void)
{
    vxm_string words = {""};
    for (size_t f = 0; f < VXM_COUNT_OF(formats); f++) {
        const size_t length = strlen(words.text);
        snprintf(words.text + length, sizeof words.text - length, "%s%s", f ? ", " : "",
                 formats[f].extensions[0]);
    }
    return words;
}

const vxm_format *vxm_format_of_name(const char *path)
{
    for (size_t f = 0; f < VXM_COUNT_OF(formats); f++)
        for (const char *const *ending = formats[f].extensions; *ending; ending++)
            if (vxm_ends_with(path, *ending))
                return &formats[f];
    return NULL;
}

const char *vxm_zarr_marker(const char *folder)
{
    static const char *const markers[] = {"zarr.json", ".zarray", ".zgroup", NULL};
    for (const char *const *marker = markers; *marker; marker++) {
        char path[PATH_MAX];
        struct stat facts;
        if (snprintf(path, sizeof path, "%s/%s", folder, *marker) < PATH_MAX &&
            vxm_stat(path, &facts) == 0)
            return *marker;
    }
    return NULL;
}

static const vxm_format *recognise(const vxm_file *file, const unsigned char *start, int64_t length)
{
    /* DICOM may begin with a TIFF header that covers only some of its frames. */
    if (HOLDS(128, "DICM"))
        return NULL;
    for (size_t f = 0; f < VXM_COUNT_OF(formats); f++)
        if (formats[f].recognises && formats[f].recognises(start, length))
            return &formats[f];
    /* HDF5 may follow a user block of any power of two. */
    for (int64_t at = SNIFFED_BYTES; at < file->size && !file->gunzip; at *= 2) {
        unsigned char magic[sizeof HDF5_MAGIC - 1];
        if (vxm_file_read_some(file, magic, sizeof magic, at) == sizeof magic &&
            !memcmp(magic, HDF5_MAGIC, sizeof magic))
            return vxm_format_of_name(".h5");
    }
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

static vxm_status detect(vxm_file *file, const vxm_format **format, vxm_error *error)
{
    unsigned char start[SNIFFED_BYTES];
    if (file->size == 0)
        return VXM_FAIL(error, VXM_ERROR_IO, "%s: the file is empty: copy or export it again",
                        file->name);
    VXM_TRY(vxm_gunzip_attach(file, error));
    const int64_t length = vxm_file_read_some(file, start, sizeof start, 0);
    if (length <= 0)
        VXM_TRY(vxm_file_read(file, start, sizeof start, 0, error));
    *format = recognise(file, start, length);
    if (!*format)
        VXM_TRY(refuse_half_of_a_pair(file->name, error));
    if (!*format && file->gunzip)
        VXM_TRY(vxm_refuse_foreign(file->name, error));
    if (file->gunzip && !(*format && (*format)->may_be_gzipped))
        return VXM_FAIL(
            error, VXM_ERROR_IO,
            "%s: only NIfTI, MRC and NumPy files are read through gzip: unpack it with gunzip",
            file->name);
    if (*format)
        return VXM_OK;
    *format = &csv;
    if (vxm_ends_with(file->name, ".csv") || vxm_ends_with(file->name, ".tsv") ||
        vxm_ends_with(file->name, ".txt"))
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
                    file->name, format_words().text);
}

bool vxm_looks_like_image(const char *path)
{
    vxm_file file = {0};
    const vxm_format *format;
    const bool known = vxm_file_open(path, &file, NULL) == VXM_OK &&
                       detect(&file, &format, NULL) == VXM_OK && format != &csv;
    vxm_file_close(&file);
    return known;
}

static vxm_status check_built(const vxm_format *format, const char *path, vxm_error *error)
{
    if (format->ops)
        return VXM_OK;
    return VXM_FAIL(error, VXM_ERROR_IO,
                    "%s: this build of voxmill has no %s support: install %s and pkg-config, and "
                    "build it again",
                    path, format->title, format->package);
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
    VXM_TRY(vxm_file_open(path, file, error));
    *format = &headerless;
    return strncmp(part, VXM_RAW_PART, strlen(VXM_RAW_PART)) ? detect(file, format, error) : VXM_OK;
}

static vxm_status open_part(const char *path, char *part, vxm_strings *warnings,
                            vxm_opened_file *opened, vxm_error *error)
{
    vxm_file file = {0};
    *opened = (vxm_opened_file){.reader = NULL};
    VXM_TRY(vxm_take_reading(part, &opened->reading, error));
    vxm_status status = open_and_detect(path, part, &file, &opened->format, error);
    if (status == VXM_OK)
        status = check_built(opened->format, path, error);
    if (status == VXM_OK && *part && !opened->format->reads_parts)
        status =
            VXM_FAIL(error, VXM_ERROR_ARGUMENT, "%s: a %s file holds one image: leave out ::%s",
                     path, opened->format->title, part);
    if (status == VXM_OK && *opened->reading.pages && !opened->format->reads_pages)
        status = VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                          "%s: only a TIFF has pages, and this is %s: leave out --pages", path,
                          opened->format->title);
    struct stat facts;
    if (status == VXM_OK && fstat(file.fd, &facts) != 0)
        status = VXM_FAIL_SYSTEM(error, errno, "%s: cannot open", path);
    if (status != VXM_OK) {
        vxm_file_close(&file);
        return status;
    }
    VXM_TRY(opened->format->ops->open(&file, part, warnings, opened, error));
    status = vxm_reader_note_file(opened->reader, &facts, error);
    if (status == VXM_OK && !opened->format->is_folder)
        status = vxm_input_stamps_add(&opened->reader->input_stamps, path, &facts, error);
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
    char *path, *part;
    VXM_TRY(vxm_split_name(name, &path, &part, error));
    vxm_strings unwanted = {0};
    const vxm_status status = open_part(path, part, warnings ? warnings : &unwanted, opened, error);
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
    *format = vxm_format_of_name(path);
    if (!*format)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "%s: unknown output format: use one of %s for an image, or .json "
                        "or .csv for a measurement",
                        path, format_words().text);
    VXM_TRY(check_built(*format, path, error));
    const vxm_status status = check_options(*format, compress, version, error);
    if (status != VXM_OK)
        vxm_prefix_message(error, path);
    return status;
}
