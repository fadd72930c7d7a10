#include "io/format.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

enum { SNIFFED_BYTES = 512 };

static bool recognises_tiff(const unsigned char *start, int64_t length)
{
    return length >= 4 && (!memcmp(start, "II*\0", 4) || !memcmp(start, "MM\0*", 4) ||
                           !memcmp(start, "II+\0", 4) || !memcmp(start, "MM\0+", 4));
}

static const vxm_format formats[] = {
    {
        .title = "TIFF",
        .extensions = (const char *const[]){".tif", ".tiff", NULL},
        .recognises = recognises_tiff,
#ifdef VXM_HAVE_TIFF
        .ops = &vxm_tiff_ops,
#endif
        .package = "libtiff-dev, libjansson-dev and pkg-config,",
    },
};

static vxm_words format_words(void)
{
    vxm_words words = {""};
    for (size_t f = 0; f < VXM_COUNT_OF(formats); f++) {
        const size_t length = strlen(words.text);
        snprintf(words.text + length, sizeof words.text - length, "%s%s (%s)", f ? ", " : "",
                 formats[f].title, formats[f].extensions[0]);
    }
    return words;
}

const vxm_format *vxm_format_of_name(const char *path)
{
    const size_t length = strlen(path);
    for (size_t f = 0; f < VXM_COUNT_OF(formats); f++)
        for (const char *const *ending = formats[f].extensions; *ending; ending++)
            if (length >= strlen(*ending) && !strcasecmp(path + length - strlen(*ending), *ending))
                return &formats[f];
    return NULL;
}

static vxm_status detect(const vxm_file *file, const vxm_format **format, vxm_error *error)
{
    unsigned char start[SNIFFED_BYTES];
    const int64_t length = vxm_file_read_some(file, start, sizeof start, 0);
    if (length < 0)
        return VXM_FAIL_SYSTEM(error, errno, "%s: cannot read", file->name);
    if (length == 0)
        return VXM_FAIL(error, VXM_ERROR_IO, "%s: the file is empty: copy or export it again",
                        file->name);
    for (size_t f = 0; f < VXM_COUNT_OF(formats); f++) {
        *format = &formats[f];
        if (formats[f].recognises(start, length))
            return VXM_OK;
    }
    const vxm_format *claimed = vxm_format_of_name(file->name);
    if (claimed)
        return VXM_FAIL(error, VXM_ERROR_IO,
                        "%s: not a %s file despite its name, or damaged: copy or export it again",
                        file->name, claimed->title);
    return VXM_FAIL(error, VXM_ERROR_IO,
                    "%s: not an image format that voxmill reads: convert it to %s, or put @ "
                    "before a list of files",
                    file->name, format_words().text);
}

bool vxm_looks_like_image(const char *path)
{
    vxm_file file = {0};
    const vxm_format *format;
    const bool known =
        vxm_file_open(path, &file, NULL) == VXM_OK && detect(&file, &format, NULL) == VXM_OK;
    vxm_file_close(&file);
    return known;
}

static vxm_status check_built(const vxm_format *format, const char *path, vxm_error *error)
{
    if (format->ops)
        return VXM_OK;
    return VXM_FAIL(error, VXM_ERROR_IO,
                    "%s: this build of voxmill has no %s support: install %s and build it again",
                    path, format->title, format->package);
}

vxm_status vxm_format_open(const char *path, vxm_strings *warnings, vxm_opened_file *opened,
                           vxm_error *error)
{
    vxm_file file = {0};
    VXM_TRY(vxm_file_open(path, &file, error));
    *opened = (vxm_opened_file){.id = file.id};
    vxm_strings unwanted = {0};
    vxm_status status = detect(&file, &opened->format, error);
    if (status == VXM_OK)
        status = check_built(opened->format, path, error);
    if (status == VXM_OK)
        status = opened->format->ops->open(&file, warnings ? warnings : &unwanted, opened, error);
    else
        vxm_file_close(&file);
    vxm_strings_clear(&unwanted);
    return status;
}

vxm_status vxm_format_for_output(const char *path, const char *compress, const vxm_format **format,
                                 vxm_error *error)
{
    *format = vxm_format_of_name(path);
    if (!*format)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "%s: unknown output format: use the extension of %s for an image, or .json "
                        "or .csv for a measurement",
                        path, format_words().text);
    if (strcasestr(strrchr(path, '/') ? strrchr(path, '/') : path, ".ome.tif"))
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT, "%s: OME-TIFF cannot be written: leave out .ome",
                        path);
    VXM_TRY(check_built(*format, path, error));
    const vxm_status status = (*format)->ops->check_compression(compress, error);
    if (status != VXM_OK)
        vxm_prefix_message(error, path);
    return status;
}
