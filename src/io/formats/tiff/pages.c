#include "io/formats/tiff/pages.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/arrays.h"
#include "io/formats/tiff/tags.h"
#include "io/layout/raw.h"

/* Whole strips decompress faster, so only larger ones go by scanline. */
#define LARGEST_WHOLE_STRIP (4 * VXM_MIB)
#define CODEC_STATE_BYTES (128 * VXM_KIB)
#define LARGEST_CODEC_WINDOW (8 * VXM_MIB)

static int short_tag(TIFF *tiff, uint32_t tag, uint16_t absent)
{
    uint16_t value;
    return TIFFGetField(tiff, tag, &value) ? value : absent;
}

static int64_t long_tag(TIFF *tiff, uint32_t tag, uint32_t absent)
{
    uint32_t value;
    return TIFFGetField(tiff, tag, &value) ? value : absent;
}

static bool find_type(int format, int bits, vxm_type *type)
{
    const bool is_signed = format == SAMPLEFORMAT_INT;
    if (format == SAMPLEFORMAT_IEEEFP) {
        *type = bits == 64 ? VXM_FLOAT64 : VXM_FLOAT32;
        return bits == 16 || bits == 32 || bits == 64;
    }
    if (!is_signed && format != SAMPLEFORMAT_UINT && format != SAMPLEFORMAT_VOID)
        return false;
    if (bits <= 8)
        *type = is_signed ? VXM_INT8 : VXM_UINT8;
    else if (bits <= 16)
        *type = is_signed ? VXM_INT16 : VXM_UINT16;
    else if (bits <= 32)
        *type = is_signed ? VXM_INT32 : VXM_UINT32;
    else
        *type = VXM_FLOAT64;
    return bits == 8 || bits == 16 || bits == 32 || bits == 64 ||
           (!is_signed && bits > 0 && bits < 16);
}

static vxm_status describe_samples(vxm_tiff_handle *handle, vxm_tiff_page *page, vxm_error *error)
{
    TIFF *tiff = handle->tiff;
    const char *name = handle->file->name;
    const int format = short_tag(tiff, TIFFTAG_SAMPLEFORMAT, SAMPLEFORMAT_UINT);
    if (!find_type(format, page->bits, &page->type)) {
        const char *kind = format == SAMPLEFORMAT_IEEEFP       ? "floating-point"
                           : format >= SAMPLEFORMAT_COMPLEXINT ? "complex"
                                                               : "integer";
        return VXM_FAIL(error, VXM_ERROR_IO,
                        "%s: %d-bit %s samples are not supported: save the image as 8-, 16- or "
                        "32-bit integers, or as floats",
                        name, page->bits, kind);
    }
    if (page->bits == 64 && format != SAMPLEFORMAT_IEEEFP)
        page->wide_kind = format == SAMPLEFORMAT_INT ? 'i' : 'u';
    if (!TIFFIsCODECConfigured((uint16_t)page->compression))
        return VXM_FAIL(error, VXM_ERROR_IO,
                        "%s: compression %d is not supported by this libtiff: save the image with "
                        "deflate, LZW or none",
                        name, page->compression);
    const int colours = short_tag(tiff, TIFFTAG_PHOTOMETRIC, PHOTOMETRIC_MINISBLACK);
    uint16_t across = 1, down = 1;
    if (colours == PHOTOMETRIC_YCBCR && page->compression == COMPRESSION_JPEG && !page->planar)
        TIFFSetField(tiff, TIFFTAG_JPEGCOLORMODE, JPEGCOLORMODE_RGB);
    else if (colours == PHOTOMETRIC_YCBCR)
        TIFFGetFieldDefaulted(tiff, TIFFTAG_YCBCRSUBSAMPLING, &across, &down);
    if (across != 1 || down != 1 || colours == PHOTOMETRIC_LOGL || colours == PHOTOMETRIC_LOGLUV)
        return VXM_FAIL(error, VXM_ERROR_IO,
                        "%s: subsampled or logarithmic colour is not supported: save the image as "
                        "RGB or grey",
                        name);
    if (long_tag(tiff, TIFFTAG_IMAGEDEPTH, 1) > 1)
        return VXM_FAIL(error, VXM_ERROR_IO,
                        "%s: volumetric pages (ImageDepth) are not supported: save the image with "
                        "one page a frame",
                        name);
    return VXM_OK;
}

static bool decodes_rows(int compression)
{
    return compression == COMPRESSION_LZW || compression == COMPRESSION_DEFLATE ||
           compression == COMPRESSION_ADOBE_DEFLATE || compression == COMPRESSION_PACKBITS ||
           compression == COMPRESSION_ZSTD || compression == COMPRESSION_LZMA ||
           compression == COMPRESSION_JPEG;
}

/* LSM gives a compressed strip the byte count that it had before compression. An LZW stream marks
 * its own end, so libtiff's count becomes the longest that the stream can be within the file. */
static void correct_lsm_counts(const vxm_tiff_handle *handle, int64_t chunk_bytes)
{
    TIFF *tiff = handle->tiff;
    const uint64_t size = (uint64_t)handle->file->size,
                   longest = (uint64_t)chunk_bytes * 3 / 2 + 16;
    uint64_t *counts;
    if (!TIFFGetField(tiff, TIFFTAG_STRIPBYTECOUNTS, &counts) || !counts)
        return;
    for (uint32_t s = 0; s < TIFFNumberOfStrips(tiff); s++) {
        const uint64_t offset = TIFFGetStrileOffset(tiff, s);
        if (TIFFGetStrileByteCount(tiff, s) && offset < size)
            counts[s] = longest < size - offset ? longest : size - offset;
    }
}

vxm_status vxm_tiff_describe_page(vxm_tiff_handle *handle, int64_t index, vxm_tiff_page *page,
                                  vxm_error *error)
{
    TIFF *tiff = handle->tiff;
    *page = (vxm_tiff_page){.height = long_tag(tiff, TIFFTAG_IMAGELENGTH, 0),
                            .width = long_tag(tiff, TIFFTAG_IMAGEWIDTH, 0),
                            .samples = short_tag(tiff, TIFFTAG_SAMPLESPERPIXEL, 1),
                            .bits = short_tag(tiff, TIFFTAG_BITSPERSAMPLE, 1),
                            .compression = short_tag(tiff, TIFFTAG_COMPRESSION, COMPRESSION_NONE),
                            .tiled = TIFFIsTiled(tiff)};
    page->planar =
        page->samples > 1 && short_tag(tiff, TIFFTAG_PLANARCONFIG, 0) == PLANARCONFIG_SEPARATE;
    VXM_TRY(describe_samples(handle, page, error));
    page->chunk_width = page->tiled ? long_tag(tiff, TIFFTAG_TILEWIDTH, 0) : page->width;
    page->chunk_height =
        page->tiled ? long_tag(tiff, TIFFTAG_TILELENGTH, 0)
                    : vxm_min(page->height, long_tag(tiff, TIFFTAG_ROWSPERSTRIP, UINT32_MAX));
    page->row_bytes =
        vxm_ceil_div(page->chunk_width * (page->planar ? 1 : page->samples) * page->bits, 8);
    const int64_t chunk_bytes = vxm_size_mul(page->row_bytes, page->chunk_height);
    const uint64_t decoded_row = page->tiled ? TIFFTileRowSize64(tiff) : TIFFScanlineSize64(tiff);
    if (!vxm_tiff_page_bytes(page) || !page->chunk_height || !page->chunk_width ||
        decoded_row != (uint64_t)page->row_bytes ||
        vxm_max(chunk_bytes, vxm_tiff_page_bytes(page)) > (int64_t)1 << 48)
        return VXM_FAIL_TIFF(error, handle, index);
    if (handle->is_lsm && page->compression == COMPRESSION_LZW && !page->tiled)
        correct_lsm_counts(handle, chunk_bytes);
    page->plain_bytes = page->compression == COMPRESSION_NONE &&
                        short_tag(tiff, TIFFTAG_FILLORDER, FILLORDER_MSB2LSB) == FILLORDER_MSB2LSB;
    page->by_scanline =
        !page->tiled && chunk_bytes > LARGEST_WHOLE_STRIP && decodes_rows(page->compression);
    return VXM_OK;
}

int64_t vxm_tiff_page_bytes(const vxm_tiff_page *page)
{
    const int64_t factors[] = {page->height, page->width, page->samples,
                               (int64_t)vxm_type_size(page->type)};
    return vxm_product(factors, VXM_COUNT_OF(factors));
}

bool vxm_tiff_pages_match(const vxm_tiff_page *a, const vxm_tiff_page *b)
{
    return a->height == b->height && a->width == b->width && a->samples == b->samples &&
           a->planar == b->planar && a->type == b->type && a->wide_kind == b->wide_kind;
}

void vxm_tiff_note_display(TIFF *tiff, const vxm_tiff_page *page, bool is_first,
                           vxm_display *display)
{
    const int colours = page->samples == 1
                            ? short_tag(tiff, TIFFTAG_PHOTOMETRIC, PHOTOMETRIC_MINISBLACK)
                            : PHOTOMETRIC_MINISBLACK;
    const int orientation = short_tag(tiff, TIFFTAG_ORIENTATION, ORIENTATION_TOPLEFT);
    uint16_t *map[3];
    const int size = colours == PHOTOMETRIC_PALETTE && page->type == VXM_UINT8 &&
                             TIFFGetField(tiff, TIFFTAG_COLORMAP, &map[0], &map[1], &map[2])
                         ? 1 << page->bits
                         : 0;
    const size_t bytes = (size_t)size * sizeof **map;
    if (is_first) {
        *display = (vxm_display){.min_is_white = true, .palette_size = size};
        uint16_t extra_count = 0, *extras = NULL;
        if (TIFFGetField(tiff, TIFFTAG_EXTRASAMPLES, &extra_count, &extras) && extra_count == 1 &&
            extras[0] != EXTRASAMPLE_UNSPECIFIED)
            display->alpha = VXM_CLAIMED_ALPHA;
        display->orientation = orientation == ORIENTATION_TOPLEFT ? 0 : orientation;
        for (int c = 0; c < 3 && size; c++)
            memcpy(display->palette[c], map[c], bytes);
    }
    display->min_is_white &= colours == PHOTOMETRIC_MINISWHITE;
    if (display->orientation != orientation)
        display->orientation = 0;
    for (int c = 0; c < 3 && display->palette_size; c++) {
        if (size != display->palette_size || memcmp(display->palette[c], map[c], bytes) != 0) {
            display->palette_size = 0;
            memset(display->palette, 0, sizeof display->palette);
        }
    }
}

bool vxm_tiff_is_thumbnail_or_mask(TIFF *tiff)
{
    return long_tag(tiff, TIFFTAG_SUBFILETYPE, 0) & (FILETYPE_REDUCEDIMAGE | FILETYPE_MASK);
}

vxm_status vxm_tiff_find_first_page(vxm_tiff_handle *handle, vxm_error *error)
{
    const uint64_t first = TIFFCurrentDirOffset(handle->tiff);
    while (vxm_tiff_is_thumbnail_or_mask(handle->tiff)) {
        const bool last = TIFFLastDirectory(handle->tiff);
        if (!(last ? TIFFSetSubDirectory(handle->tiff, first) : TIFFReadDirectory(handle->tiff)))
            return VXM_FAIL_TIFF(error, handle, 0);
        if (last)
            break;
    }
    return VXM_OK;
}

static int64_t thread_bytes_for(const vxm_tiff_page *page, int64_t chunks, int64_t largest_stored)
{
    const int64_t chunk = page->row_bytes * page->chunk_height;
    const int64_t band = vxm_min(chunk, vxm_max(VXM_TIFF_BAND_BYTES, page->row_bytes));
    const int64_t unpacked_row = page->chunk_width * page->samples * (int64_t)sizeof(float);
    int64_t bytes = 2 * chunks * (int64_t)sizeof(uint64_t) + unpacked_row;
    if (page->plain_bytes)
        return bytes + band;
    /* libtiff holds a compressed chunk whole, even to decode one row of it. */
    bytes += CODEC_STATE_BYTES + largest_stored + (page->by_scanline ? band : chunk);
    if (page->compression == COMPRESSION_ZSTD || page->compression == COMPRESSION_LZMA)
        return bytes + vxm_min(chunk, LARGEST_CODEC_WINDOW);
    return decodes_rows(page->compression) ? bytes : bytes + chunk;
}

vxm_status vxm_tiff_check_decodable(const vxm_tiff_handle *handle, const vxm_tiff_page *page,
                                    vxm_error *error)
{
    if (page->compression != COMPRESSION_PACKBITS)
        return VXM_OK;
    vxm_tiff_tags tags;
    vxm_status status = vxm_tiff_read_tags(handle, &tags, error);
    if (status == VXM_OK && tags.predictor > PREDICTOR_NONE)
        status = VXM_FAIL(error, VXM_ERROR_IO,
                          "%s: PackBits with a predictor is not supported: save the image with "
                          "deflate, LZW or no compression",
                          handle->file->name);
    vxm_tiff_clear_tags(&tags);
    return status;
}

/* No stream of that kind decodes to more than this many times its size. */
static int64_t best_ratio(int compression)
{
    switch (compression) {
    case COMPRESSION_PACKBITS:
        return 64;
    case COMPRESSION_DEFLATE:
    case COMPRESSION_ADOBE_DEFLATE:
        return 1032;
    case COMPRESSION_LZW:
        return 4096;
    case COMPRESSION_ZSTD:
    case COMPRESSION_LZMA:
        return 32768;
    default:
        return INT64_MAX;
    }
}

vxm_status vxm_tiff_inspect_chunks(vxm_tiff_handle *handle, int64_t index,
                                   const vxm_tiff_page *page, vxm_tiff_pages *pages,
                                   vxm_error *error)
{
    TIFF *tiff = handle->tiff;
    const int64_t down = vxm_ceil_div(page->height, page->chunk_height);
    const int64_t chunks = page->tiled ? TIFFNumberOfTiles(tiff) : TIFFNumberOfStrips(tiff);
    const uint64_t size = (uint64_t)handle->file->size;
    uint64_t run_end = TIFFGetStrileOffset(tiff, 0), largest = 0;
    pages->direct &=
        page->plain_bytes && !page->tiled && page->bits == 8 * (int)vxm_type_size(page->type);
    for (int64_t c = 0; c < chunks; c++) {
        const uint64_t offset = TIFFGetStrileOffset(tiff, (uint32_t)c);
        const uint64_t stored = TIFFGetStrileByteCount(tiff, (uint32_t)c);
        const int64_t rows =
            page->tiled ? page->chunk_height
                        : vxm_min(page->chunk_height, page->height - c % down * page->chunk_height);
        const uint64_t needed =
            page->compression == COMPRESSION_NONE ? (uint64_t)(rows * page->row_bytes) : stored;
        if (offset > size || needed > size - offset) {
            pages->truncated = true;
            return VXM_OK;
        }
        if (!offset || !stored || stored < needed)
            return VXM_FAIL(
                error, VXM_ERROR_IO,
                "%s: part of page %lld was never written: copy or export the file again",
                handle->file->name, (long long)index + 1);
        if (rows * page->row_bytes > vxm_size_mul((int64_t)needed, best_ratio(page->compression)))
            return VXM_FAIL(error, VXM_ERROR_IO,
                            "%s: page %lld is damaged (%lld bytes cannot decompress to %s): copy "
                            "or export the file again",
                            handle->file->name, (long long)index + 1, (long long)needed,
                            vxm_size_string(rows * page->row_bytes).text);
        pages->direct &= offset == run_end;
        run_end = offset + needed;
        largest = needed > largest ? needed : largest;
    }
    pages->tallest_chunk = vxm_max(
        pages->tallest_chunk, page->plain_bytes ? 1 : vxm_min(page->chunk_height, page->height));
    pages->compressed |= page->compression != COMPRESSION_NONE;
    pages->thread_bytes =
        vxm_max(pages->thread_bytes, thread_bytes_for(page, chunks, (int64_t)largest));
    return VXM_OK;
}

vxm_string vxm_tiff_page_string(const vxm_tiff_page *page)
{
    vxm_string words, samples = {""};
    if (page->samples > 1)
        snprintf(samples.text, sizeof samples.text, " x %d%s", (int)page->samples,
                 page->planar ? " planar" : "");
    snprintf(words.text, sizeof words.text, "%lld x %lld%.32s %s", (long long)page->height,
             (long long)page->width, samples.text,
             !page->wide_kind         ? vxm_type_name(page->type)
             : page->wide_kind == 'i' ? "int64"
                                      : "uint64");
    return words;
}

static bool grow(int64_t **offsets, int64_t count)
{
    int64_t *grown = VXM_GROWN(*offsets, count);
    *offsets = grown ? grown : *offsets;
    return grown != NULL;
}

static vxm_status add_page(vxm_tiff_handle *handle, const vxm_tiff_page *page,
                           vxm_tiff_pages *pages, vxm_error *error)
{
    const vxm_tiff_page *first = &pages->first;
    if (!vxm_tiff_pages_match(page, first))
        return VXM_FAIL(error, VXM_ERROR_IO,
                        "%s: page %lld is %s but page 1 is %s, so they form no stack: save pages "
                        "of different size or type as separate files",
                        handle->file->name, (long long)pages->count + 1,
                        vxm_tiff_page_string(page).text, vxm_tiff_page_string(first).text);
    VXM_TRY(vxm_tiff_inspect_chunks(handle, pages->count, page, pages, error));
    if (pages->truncated)
        return VXM_OK;
    vxm_tiff_note_display(handle->tiff, page, pages->count == 0, &pages->display);
    if (!grow(&pages->directories, pages->count) || !grow(&pages->voxels, pages->count))
        return VXM_FAIL_MEMORY(error);
    pages->directories[pages->count] = (int64_t)TIFFCurrentDirOffset(handle->tiff);
    pages->voxels[pages->count++] = (int64_t)TIFFGetStrileOffset(handle->tiff, 0);
    return VXM_OK;
}

/* A page that calls itself reduced but is just like the first is a frame all the same, except in
 * LSM, whose thumbnails are 128 pixels wide however small the frames are. */
static bool is_frame(const vxm_tiff_handle *handle, const vxm_tiff_page *first)
{
    TIFF *tiff = handle->tiff;
    return !vxm_tiff_is_thumbnail_or_mask(tiff) ||
           (!handle->is_lsm && !(long_tag(tiff, TIFFTAG_SUBFILETYPE, 0) & FILETYPE_MASK) &&
            long_tag(tiff, TIFFTAG_IMAGELENGTH, 0) == first->height &&
            long_tag(tiff, TIFFTAG_IMAGEWIDTH, 0) == first->width &&
            short_tag(tiff, TIFFTAG_SAMPLESPERPIXEL, 1) == first->samples &&
            short_tag(tiff, TIFFTAG_BITSPERSAMPLE, 1) == first->bits);
}

/* Cameras and electron microscopes add an 8-bit picture for viewers that cannot show their data,
 * and do not always mark it. A page that could be an image in its own right is none. */
static bool is_preview(const vxm_tiff_page *page, const vxm_tiff_page *data)
{
    const bool is_smaller = page->height < data->height && page->width < data->width;
    const bool is_tiny = 4 * page->height <= data->height && 4 * page->width <= data->width;
    const bool is_shallower = data->bits > 8;
    const bool adds_colour = page->samples >= 3 && data->samples == 1;
    return page->bits == 8 && (is_tiny || is_smaller + is_shallower + adds_colour >= 2);
}

static vxm_status add_later_pages(vxm_tiff_handle *handle, const vxm_tiff_promise *promise,
                                  vxm_tiff_pages *pages, vxm_error *error)
{
    while (!pages->truncated && !handle->hit_end && !TIFFLastDirectory(handle->tiff)) {
        *handle->complaint.text = '\0';
        const bool read = TIFFReadDirectory(handle->tiff);
        if (handle->system_error || (!read && !handle->hit_end))
            return VXM_FAIL_TIFF(error, handle, pages->count);
        if (handle->hit_end || !is_frame(handle, &pages->first))
            continue;
        vxm_tiff_page page;
        VXM_TRY(vxm_tiff_describe_page(handle, pages->count, &page, error));
        if (promise->ends_at_other_page && !vxm_tiff_pages_match(&page, &pages->first))
            break;
        if (!pages->has_preview && pages->count == 1 && is_preview(&pages->first, &page)) {
            vxm_tiff_clear_pages(pages);
            *pages = (vxm_tiff_pages){.has_preview = true};
            break;
        }
        if (!pages->has_preview && TIFFLastDirectory(handle->tiff) &&
            is_preview(&page, &pages->first))
            pages->has_preview = true;
        else
            VXM_TRY(add_page(handle, &page, pages, error));
    }
    /* libtiff takes a link that is cut short for the end of the chain. */
    pages->truncated |= handle->hit_end;
    return VXM_OK;
}

/* Frames with no directory of their own follow the first one's voxels. */
static void add_following_frames(const vxm_tiff_promise *promise, vxm_tiff_pages *pages)
{
    const int64_t start = pages->voxels[0];
    pages->count = vxm_clamp((promise->room_end - start) / vxm_tiff_page_bytes(&pages->first), 1,
                             promise->pages);
    free(pages->voxels);
    pages->voxels = NULL;
    pages->share_directory = true;
    pages->start = start;
    pages->pitch = vxm_tiff_page_bytes(&pages->first);
}

static void find_even_spacing(vxm_tiff_pages *pages)
{
    const int64_t bytes = vxm_tiff_page_bytes(&pages->first);
    const int64_t pitch = pages->count > 1 ? pages->voxels[1] - pages->voxels[0] : bytes;
    if (pitch < bytes)
        return;
    for (int64_t p = 2; p < pages->count; p++)
        if (pages->voxels[p] - pages->voxels[p - 1] != pitch)
            return;
    pages->start = pages->voxels[0];
    pages->pitch = pitch;
    free(pages->voxels);
    pages->voxels = NULL;
}

void vxm_tiff_end_list(vxm_tiff_pages *pages)
{
    if (!pages->direct)
        return;
    pages->thread_bytes = VXM_RAW_THREAD_BYTES;
    find_even_spacing(pages);
}

vxm_status vxm_tiff_list_pages(vxm_tiff_handle *handle, const vxm_tiff_promise *promise,
                               vxm_tiff_pages *pages, vxm_error *error)
{
    pages->direct = true;
    pages->swapped = TIFFIsByteSwapped(handle->tiff);
    VXM_TRY(vxm_tiff_describe_page(handle, 0, &pages->first, error));
    VXM_TRY(add_page(handle, &pages->first, pages, error));
    if (pages->count == 0)
        return VXM_OK;
    /* Beyond 4 GiB, some versions of ImageJ link to a second directory at a wrapped offset. */
    const int64_t end = vxm_size_add(
        pages->voxels[0], vxm_size_mul(promise->pages, vxm_tiff_page_bytes(&pages->first)));
    const bool unlinkable = promise->may_share_directory && pages->direct && end > UINT32_MAX &&
                            !handle->big && handle->file->size > UINT32_MAX;
    if (!unlinkable)
        VXM_TRY(add_later_pages(handle, promise, pages, error));
    if (!pages->direct)
        return VXM_OK;
    pages->thread_bytes = VXM_RAW_THREAD_BYTES;
    if (promise->may_share_directory && pages->count == 1 && promise->pages > 1)
        add_following_frames(promise, pages);
    else
        find_even_spacing(pages);
    return VXM_OK;
}

void vxm_tiff_clear_pages(vxm_tiff_pages *pages)
{
    free(pages->directories);
    free(pages->voxels);
}
