/* Zeiss LSM. Its record counts each axis, and a page holds all the channels of one plane. */
#include <string.h>

#include "io/formats/tiff/makers.h"

/* Offsets in the record. Old versions end it before POSITIONS. */
enum {
    RECORD_SIZE = 4,
    HEIGHT = 12,
    SLICES = 16,
    CHANNELS = 20,
    TIMES = 24,
    VOXEL_SIZE = 40, /* x, y and z, in metres */
    SCAN_TYPE = 88,
    INTERVAL = 112,
    POSITIONS = 264,
    TILES = 268,
    RECORD_BYTES = 272
};

static int64_t count_at(const unsigned char *record, int offset)
{
    return vxm_max(1, vxm_tiff_int32_at(record + offset));
}

/* A page's rows are slices in an x-z scan, and times in a line or point scan. */
static char letter_of_rows(const unsigned char *record, const vxm_tiff_page *page)
{
    static const char by_scan_type[] = "YZTYZTYYZZT";
    const unsigned type = record[SCAN_TYPE];
    const char letter = type < strlen(by_scan_type) ? by_scan_type[type] : 'Y';
    if (count_at(record, HEIGHT) == 1 && letter != 'Y' &&
        count_at(record, letter == 'Z' ? SLICES : TIMES) == page->height)
        return letter;
    return 'Y';
}

vxm_status vxm_lsm_read(vxm_tiff_handle *handle, const vxm_tiff_tags *tags,
                        const vxm_tiff_pages *pages, vxm_tiff_metadata *metadata, vxm_error *error)
{
    unsigned char record[RECORD_BYTES] = {0};
    const int64_t bytes =
        vxm_min(vxm_min(RECORD_BYTES, tags->lsm.count), handle->file->size - tags->lsm.at);
    if (bytes <= SCAN_TYPE)
        return VXM_OK;
    VXM_TRY(vxm_file_read(handle->file, record, bytes, tags->lsm.at, error));
    if (memcmp(record, "LI", 2) != 0)
        return VXM_OK;
    const int64_t size = vxm_clamp(vxm_tiff_int32_at(record + RECORD_SIZE), SCAN_TYPE + 2, bytes);
    memset(record + size, 0, (size_t)(RECORD_BYTES - size));
    for (size_t a = 0; a < 3; a++)
        vxm_tiff_set_spacing(metadata, "xyz"[a],
                             1e6 * vxm_tiff_double_at(record + VOXEL_SIZE + 8 * a), "um");
    metadata->t_spacing = vxm_tiff_double_at(record + INTERVAL);
    const vxm_tiff_page *page = &pages->first;
    const char rows = letter_of_rows(record, page);
    vxm_tiff_add_dimension(metadata, 'P', count_at(record, TILES) * count_at(record, POSITIONS));
    vxm_tiff_add_dimension(metadata, 'T', rows == 'T' ? 1 : count_at(record, TIMES));
    vxm_tiff_add_dimension(metadata, 'Z', rows == 'Z' ? 1 : count_at(record, SLICES));
    vxm_tiff_add_dimension(metadata, 'C', page->samples > 1 ? 1 : count_at(record, CHANNELS));
    vxm_tiff_end_dimensions(metadata, page);
    *strchr(metadata->letters, 'Y') = rows;
    if (metadata->promised_pages < pages->count)
        vxm_tiff_clear_dimensions(metadata);
    return VXM_OK;
}
