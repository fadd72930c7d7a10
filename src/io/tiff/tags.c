#include "io/tiff/tags.h"

#include <stdlib.h>
#include <string.h>

#include "io/tiff/chain.h"

#define LONGEST_DESCRIPTION (4 * VXM_MIB)

enum {
    TAG_METAMORPH_PLANES = 33629,
    TAG_FLUOVIEW = 34361,
    TAG_ZEISS_LSM = 34412,
    TAG_MICRO_MANAGER = 51123,
    MOST_ENTRIES = 4096
};

typedef struct directory {
    const vxm_file *file;
    bool big_endian;
    int word; /* the bytes of an offset or a count */
} directory;

static int64_t number_at(const directory *from, const unsigned char *bytes, int size)
{
    return vxm_tiff_number(bytes, size, from->big_endian);
}

/* Reads the first `wanted` bytes of a value of `size` bytes, which lies in its entry if it fits. */
static vxm_status read_value(const directory *from, const unsigned char *field, int64_t size,
                             void *value, int64_t wanted, vxm_error *error)
{
    if (size > from->word)
        return vxm_file_read(from->file, value, wanted, number_at(from, field, from->word), error);
    memcpy(value, field, (size_t)wanted);
    return VXM_OK;
}

static vxm_status read_text(const directory *from, const unsigned char *field, int64_t count,
                            char **text, vxm_error *error)
{
    const int64_t length = vxm_min(count, LONGEST_DESCRIPTION);
    *text = calloc((size_t)length + 1, 1);
    return *text ? read_value(from, field, count, *text, length, error) : VXM_FAIL_MEMORY(error);
}

static vxm_status read_pixel_size(const directory *from, const unsigned char *field, double *size,
                                  vxm_error *error)
{
    unsigned char fraction[8];
    VXM_TRY(read_value(from, field, sizeof fraction, fraction, sizeof fraction, error));
    const int64_t pixels = number_at(from, fraction, 4), units = number_at(from, fraction + 4, 4);
    *size = pixels ? (double)units / (double)pixels : 0;
    return VXM_OK;
}

static vxm_status read_entry(const directory *from, const unsigned char *entry, vxm_tiff_tags *tags,
                             vxm_error *error)
{
    const int64_t tag = number_at(from, entry, 2), type = number_at(from, entry + 2, 2);
    const int64_t count = number_at(from, entry + 4, from->word);
    const unsigned char *field = entry + 4 + from->word;
    const int small = (int)number_at(from, field, type == TIFF_LONG ? 4 : 2);
    char **description = &tags->descriptions[tags->descriptions[0] != NULL];
    switch (tag) {
    case TIFFTAG_IMAGEDESCRIPTION:
        return *description ? VXM_OK : read_text(from, field, count, description, error);
    case TIFFTAG_XRESOLUTION:
    case TIFFTAG_YRESOLUTION:
        if (type != TIFF_RATIONAL || count != 1)
            break;
        return read_pixel_size(from, field,
                               tag == TIFFTAG_XRESOLUTION ? &tags->x_pixel : &tags->y_pixel, error);
    case TIFFTAG_RESOLUTIONUNIT:
        tags->resolution_unit = small;
        break;
    case TIFFTAG_PREDICTOR:
        tags->predictor = small;
        break;
    case TAG_METAMORPH_PLANES:
        tags->maker = "MetaMorph";
        tags->metamorph_planes = count;
        break;
    case TAG_FLUOVIEW:
        tags->maker = "FluoView";
        break;
    case TAG_ZEISS_LSM:
        tags->maker = "Zeiss LSM";
        tags->offsets_may_wrap = true;
        break;
    case TAG_MICRO_MANAGER:
        tags->maker = "Micro-Manager";
        break;
    }
    return VXM_OK;
}

vxm_status vxm_tiff_read_tags(const vxm_tiff_handle *handle, vxm_tiff_tags *tags, vxm_error *error)
{
    *tags = (vxm_tiff_tags){0};
    unsigned char counted[8];
    const directory from = {handle->file, TIFFIsBigEndian(handle->tiff), handle->big ? 8 : 4};
    const int count_size = handle->big ? 8 : 2, entry_size = 4 + 2 * from.word;
    const int64_t offset = (int64_t)TIFFCurrentDirOffset(handle->tiff);
    VXM_TRY(vxm_file_read(from.file, counted, count_size, offset, error));
    const int64_t count = vxm_min(number_at(&from, counted, count_size), MOST_ENTRIES);
    unsigned char *entries = calloc((size_t)count + 1, (size_t)entry_size);
    vxm_status status =
        entries ? vxm_file_read(from.file, entries, count * entry_size, offset + count_size, error)
                : VXM_FAIL_MEMORY(error);
    for (int64_t i = 0; i < count && status == VXM_OK; i++)
        status = read_entry(&from, entries + i * entry_size, tags, error);
    free(entries);
    const char *software = NULL;
    if (TIFFGetField(handle->tiff, TIFFTAG_SOFTWARE, &software) && !strncmp(software, "SI.", 3))
        tags->maker = "ScanImage";
    return status;
}

void vxm_tiff_clear_tags(vxm_tiff_tags *tags)
{
    free(tags->descriptions[0]);
    free(tags->descriptions[1]);
}
