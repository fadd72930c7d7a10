#include "io/formats/tiff/tags.h"

#include <stdlib.h>
#include <string.h>

#include "io/codec/codec.h"

#define LONGEST_DESCRIPTION (4 * VXM_MIB)

enum {
    TAG_GEL_ENCODING = 33445,
    TAG_GEL_SCALE = 33446,
    TAG_STK_SETTINGS = 33628,
    TAG_STK_PLANES = 33629,
    TAG_STK_WAVELENGTHS = 33630,
    TAG_FLUOVIEW = 34361,
    TAG_MICRO_MANAGER = 51123,
    MAX_ENTRIES = 4096
};

typedef struct directory {
    const vxm_file *file;
    bool big_endian;
    int word; /* the bytes of an offset or a count */
    int64_t voxels;
} directory;

int32_t vxm_tiff_int32_at(const unsigned char *bytes)
{
    return (int32_t)(uint32_t)vxm_load_unsigned(bytes, 4, false);
}

double vxm_tiff_double_at(const unsigned char *bytes)
{
    double value;
    memcpy(&value, &(uint64_t){vxm_little_endian(bytes, 8)}, sizeof value);
    return value;
}

static int64_t number_at(const directory *from, const unsigned char *bytes, int size)
{
    return vxm_load_unsigned(bytes, size, from->big_endian);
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

static vxm_status read_inverse(const directory *from, const unsigned char *field, double *inverse,
                               vxm_error *error)
{
    unsigned char fraction[8];
    VXM_TRY(read_value(from, field, sizeof fraction, fraction, sizeof fraction, error));
    const int64_t above = number_at(from, fraction, 4), below = number_at(from, fraction + 4, 4);
    *inverse = above ? (double)below / (double)above : 0;
    return VXM_OK;
}

static void note_extent(const directory *from, int64_t at, int64_t bytes, vxm_tiff_tags *tags)
{
    tags->end = vxm_max(tags->end, at + bytes);
    if (at > from->voxels)
        tags->after_voxels = vxm_min(tags->after_voxels, at);
}

static vxm_status read_entry(const directory *from, const unsigned char *entry, vxm_tiff_tags *tags,
                             vxm_error *error)
{
    const int64_t tag = number_at(from, entry, 2), type = number_at(from, entry + 2, 2);
    const int64_t count = number_at(from, entry + 4, from->word);
    const unsigned char *field = entry + 4 + from->word;
    const int small = (int)number_at(from, field, type == TIFF_LONG ? 4 : 2);
    char **description = &tags->descriptions[tags->descriptions[0] != NULL];
    const vxm_tiff_record record = {number_at(from, field, from->word), count};
    const int64_t bytes = type <= TIFF_IFD8 ? count * TIFFDataWidth((TIFFDataType)type) : 0;
    const bool is_in_file = bytes <= from->word || bytes <= from->file->size - record.at;
    if (bytes > from->word && is_in_file) {
        note_extent(from, record.at, bytes, tags);
        tags->value_bytes += bytes;
    }
    switch (tag) {
    case TIFFTAG_SOFTWARE:
        return tags->software || !is_in_file
                   ? VXM_OK
                   : read_text(from, field, vxm_min(count, bytes), &tags->software, error);
    case TIFFTAG_IMAGEDESCRIPTION:
        return *description ? VXM_OK : read_text(from, field, count, description, error);
    case TIFFTAG_XRESOLUTION:
    case TIFFTAG_YRESOLUTION:
        if (type != TIFF_RATIONAL || count != 1)
            break;
        return read_inverse(from, field,
                            tag == TIFFTAG_XRESOLUTION ? &tags->x_pixel : &tags->y_pixel, error);
    case TIFFTAG_RESOLUTIONUNIT:
        tags->resolution_unit = small;
        break;
    case TIFFTAG_PREDICTOR:
        tags->predictor = small;
        break;
    case TAG_GEL_ENCODING:
        tags->gel_encoding = small;
        break;
    case TAG_GEL_SCALE:
        return type == TIFF_RATIONAL && count == 1
                   ? read_inverse(from, field, &tags->gel_divisor, error)
                   : VXM_OK;
    case TAG_STK_SETTINGS:
        tags->stk_settings = record;
        break;
    case TAG_STK_PLANES:
        tags->stk_planes = record;
        break;
    case TAG_STK_WAVELENGTHS:
        tags->stk_wavelengths = record;
        break;
    case TAG_FLUOVIEW:
        tags->fluoview = record;
        break;
    case VXM_TIFF_TAG_LSM:
        tags->lsm = record;
        break;
    case VXM_TIFF_TAG_IMAGEJ_COUNTS:
        tags->imagej_counts = record;
        break;
    case VXM_TIFF_TAG_IMAGEJ_ENTRIES:
        tags->imagej_entries = record;
        break;
    case TIFFTAG_COLORMAP:
        tags->colour_map = record;
        break;
    case TAG_MICRO_MANAGER:
        tags->is_micromanager = true;
        break;
    }
    return VXM_OK;
}

vxm_status vxm_tiff_read_tags(const vxm_tiff_handle *handle, vxm_tiff_tags *tags, vxm_error *error)
{
    *tags = (vxm_tiff_tags){.after_voxels = handle->file->size};
    unsigned char counted[8];
    const directory from = {handle->file, TIFFIsBigEndian(handle->tiff), handle->big ? 8 : 4,
                            (int64_t)(TIFFGetStrileOffset(handle->tiff, 0) & INT64_MAX)};
    const int count_size = handle->big ? 8 : 2, entry_size = 4 + 2 * from.word;
    const int64_t offset = (int64_t)TIFFCurrentDirOffset(handle->tiff);
    VXM_TRY(vxm_file_read(from.file, counted, count_size, offset, error));
    const int64_t count = vxm_min(number_at(&from, counted, count_size), MAX_ENTRIES);
    const int64_t bytes = count_size + count * entry_size + from.word;
    note_extent(&from, offset, bytes, tags);
    unsigned char *entries = calloc((size_t)count + 1, (size_t)entry_size);
    vxm_status status =
        entries ? vxm_file_read(from.file, entries, count * entry_size, offset + count_size, error)
                : VXM_FAIL_MEMORY(error);
    for (int64_t i = 0; i < count && status == VXM_OK; i++)
        status = read_entry(&from, entries + i * entry_size, tags, error);
    free(entries);
    /* tifffile puts a copy of the values after each directory, even if that uses earlier ones. */
    tags->end = vxm_max(tags->end, offset + bytes + tags->value_bytes);
    return status;
}

void vxm_tiff_clear_tags(vxm_tiff_tags *tags)
{
    free(tags->descriptions[0]);
    free(tags->descriptions[1]);
    free(tags->software);
}
