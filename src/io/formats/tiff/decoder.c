#include "io/formats/tiff/decoder.h"

#include <stdlib.h>
#include <string.h>

#include "io/layout/raw.h"

/* One strip or tile, and what is wanted of it. */
typedef struct chunk {
    uint32_t index;
    int64_t top, left, height;
    vxm_tiff_part part;
} chunk;

vxm_status vxm_tiff_decoder_create(const vxm_file *file, vxm_tiff_decoder **decoder,
                                   vxm_error *error)
{
    vxm_tiff_decoder *made = calloc(1, sizeof *made);
    if (!made)
        return VXM_FAIL_MEMORY(error);
    made->page_index = -1;
    const vxm_status status = vxm_tiff_handle_read(&made->handle, file, error);
    if (status == VXM_OK)
        *decoder = made;
    else
        vxm_tiff_decoder_free(made);
    return status;
}

vxm_status vxm_tiff_decoder_create_in(const vxm_tiff_set *set, size_t member,
                                      vxm_tiff_decoder **decoder, vxm_error *error)
{
    vxm_file file = {0};
    vxm_status status = vxm_tiff_set_open_member(set, member, &file, error);
    if (status == VXM_OK)
        status = vxm_tiff_decoder_create(&file, decoder, error);
    if (status != VXM_OK) {
        vxm_file_close(&file);
        return status;
    }
    (*decoder)->own_file = file;
    (*decoder)->member = member;
    (*decoder)->handle.file = &(*decoder)->own_file;
    return VXM_OK;
}

void vxm_tiff_decoder_free(vxm_tiff_decoder *decoder)
{
    vxm_tiff_handle_close(&decoder->handle);
    vxm_file_close(&decoder->own_file);
    free(decoder->band);
    free(decoder->unpacked_row);
    free(decoder);
}

static vxm_status make_room(char **buffer, int64_t *capacity, int64_t bytes, vxm_error *error)
{
    if (*buffer && bytes <= *capacity)
        return VXM_OK;
    free(*buffer);
    *buffer = calloc((size_t)bytes, 1);
    *capacity = bytes;
    return *buffer ? VXM_OK : VXM_FAIL_MEMORY(error);
}

static vxm_status turn_to(vxm_tiff_decoder *decoder, const vxm_tiff_pages *pages, int64_t index,
                          vxm_error *error)
{
    vxm_tiff_handle *handle = &decoder->handle;
    if (decoder->page_index == index)
        return VXM_OK;
    if (!vxm_tiff_go_to(handle, pages->directories[index]))
        return VXM_FAIL_TIFF(error, handle, index);
    vxm_tiff_page *page = &decoder->page;
    VXM_TRY(vxm_tiff_describe_page(handle, index, page, error));
    if (!vxm_tiff_pages_match(page, &pages->first))
        return VXM_FAIL_CHANGED(error, handle->file->name);
    decoder->page_index = index;
    decoder->strip = -1;
    return VXM_OK;
}

/* Packed samples run from the highest bit down, whatever the file's byte order. */
static void unpack_row(const vxm_tiff_page *page, const unsigned char *from, int64_t count,
                       void *to)
{
    const int bits = page->bits;
    uint32_t pending = 0;
    int pending_bits = 0;
    for (int64_t i = 0; i < count; i++) {
        if (bits == 16) {
            uint16_t half;
            memcpy(&half, from + 2 * i, sizeof half);
            ((float *)to)[i] = vxm_widen_half(half);
            continue;
        }
        for (; pending_bits < bits; pending_bits += 8)
            pending = pending << 8 | *from++;
        pending_bits -= bits;
        const uint32_t value = pending >> pending_bits & ((1u << bits) - 1);
        if (bits < 8)
            ((uint8_t *)to)[i] = (uint8_t)value;
        else
            ((uint16_t *)to)[i] = (uint16_t)value;
    }
}

static bool is_packed(const vxm_tiff_page *page)
{
    return page->bits != 8 * (int)vxm_type_size(page->type);
}

/* Copies what is wanted of the rows from `top` up to `bottom`, which the band holds. */
static vxm_status deliver(vxm_tiff_decoder *decoder, const chunk *from, int64_t top, int64_t bottom,
                          vxm_error *error)
{
    const vxm_tiff_page *page = &decoder->page;
    const vxm_tiff_part *part = &from->part;
    char *to = part->data;
    const vxm_selection rows = vxm_selection_within(part->rows, top, bottom, &to);
    if (!rows.count)
        return VXM_OK;
    const int64_t item = (int64_t)vxm_type_size(page->type);
    const int64_t samples = page->planar ? 1 : page->samples;
    const int64_t counts[] = {rows.count, part->columns.count, part->samples.count};
    const int64_t to_strides[] = {rows.stride, part->columns.stride, part->samples.stride};
    const int64_t from_strides[] = {rows.step * page->row_bytes,
                                    part->columns.step * samples * item, part->samples.step * item};
    const int64_t skipped =
        ((part->columns.start - from->left) * samples + (page->planar ? 0 : part->samples.start)) *
        item;
    const char *row = decoder->band + (rows.start - top) * page->row_bytes;
    if (!is_packed(page))
        return vxm_copy_strided(NULL, 3, counts, (size_t)item, to, to_strides, row + skipped,
                                from_strides, error);
    VXM_TRY(make_room(&decoder->unpacked_row, &decoder->unpacked_bytes,
                      page->chunk_width * samples * item, error));
    const int64_t needed = (vxm_selection_last(&part->columns) + 1 - from->left) * samples;
    for (int64_t r = 0; r < rows.count; r++) {
        unpack_row(page, (const unsigned char *)row + r * from_strides[0], needed,
                   decoder->unpacked_row);
        VXM_TRY(vxm_copy_strided(NULL, 2, counts + 1, (size_t)item, to + r * rows.stride,
                                 to_strides + 1, decoder->unpacked_row + skipped, from_strides + 1,
                                 error));
    }
    return VXM_OK;
}

static vxm_status check_decoded(vxm_tiff_decoder *decoder, bool succeeded, vxm_error *error)
{
    if (succeeded && !*decoder->handle.complaint.text)
        return VXM_OK;
    return VXM_FAIL_TIFF(error, &decoder->handle, decoder->page_index);
}

/* Whether the caller wants the whole chunk, laid out as it is decoded. */
static bool decodes_in_place(const vxm_tiff_page *page, const chunk *from)
{
    const vxm_tiff_part *part = &from->part;
    const int64_t item = (int64_t)vxm_type_size(page->type);
    const int64_t samples = page->planar ? 1 : page->samples;
    return !is_packed(page) && (uintptr_t)part->data % (uintptr_t)item == 0 &&
           part->rows.count == from->height && part->rows.stride == page->row_bytes &&
           part->columns.count == page->chunk_width && part->columns.stride == samples * item &&
           part->samples.count == samples && (samples == 1 || part->samples.stride == item);
}

/* Some writers pad the last strip to full height. When libtiff gives such a strip to libdeflate, it
 * reports success but leaves the end unwritten. */
static tmsize_t read_strip(const vxm_tiff_page *page, TIFF *tiff, const chunk *from, char *to)
{
    const int64_t bytes = from->height * page->row_bytes;
    uint32_t full_height;
    int usual;
    if ((page->compression == COMPRESSION_ADOBE_DEFLATE ||
         page->compression == COMPRESSION_DEFLATE) &&
        TIFFGetField(tiff, TIFFTAG_ROWSPERSTRIP, &full_height) && full_height != UINT32_MAX &&
        from->height < full_height && TIFFGetField(tiff, TIFFTAG_DEFLATE_SUBCODEC, &usual)) {
        TIFFSetField(tiff, TIFFTAG_DEFLATE_SUBCODEC, DEFLATE_SUBCODEC_ZLIB);
        const tmsize_t got = TIFFReadEncodedStrip(tiff, from->index, to, bytes);
        TIFFSetField(tiff, TIFFTAG_DEFLATE_SUBCODEC, usual);
        return got;
    }
    return TIFFReadEncodedStrip(tiff, from->index, to, bytes);
}

static vxm_status decode_whole(vxm_tiff_decoder *decoder, const chunk *from, vxm_error *error)
{
    TIFF *tiff = decoder->handle.tiff;
    const int64_t bytes = from->height * decoder->page.row_bytes;
    const bool in_place = decodes_in_place(&decoder->page, from);
    if (!in_place)
        VXM_TRY(make_room(&decoder->band, &decoder->band_bytes, bytes, error));
    char *to = in_place ? from->part.data : decoder->band;
    const tmsize_t got = decoder->page.tiled ? TIFFReadEncodedTile(tiff, from->index, to, bytes)
                                             : read_strip(&decoder->page, tiff, from, to);
    VXM_TRY(check_decoded(decoder, got == bytes, error));
    return in_place ? VXM_OK : deliver(decoder, from, from->top, from->top + from->height, error);
}

static vxm_status fill_band(vxm_tiff_decoder *decoder, const chunk *from, int64_t top,
                            int64_t bottom, vxm_error *error)
{
    const vxm_tiff_page *page = &decoder->page;
    TIFF *tiff = decoder->handle.tiff;
    if (page->plain_bytes) {
        const int64_t bytes = (bottom - top) * page->row_bytes;
        const int64_t start = (int64_t)(TIFFGetStrileOffset(tiff, from->index) & INT64_MAX / 2);
        VXM_TRY(vxm_file_read(decoder->handle.file, decoder->band, bytes,
                              start + (top - from->top) * page->row_bytes, error));
        if (TIFFIsByteSwapped(tiff) && page->bits % 8 == 0)
            vxm_swap_bytes(decoder->band, bytes, page->bits / 8);
        return VXM_OK;
    }
    const uint16_t plane = page->planar ? (uint16_t)from->part.samples.start : 0;
    for (int64_t row = top; row < bottom; row++) {
        char *to = decoder->band + (row - top) * page->row_bytes;
        VXM_TRY(
            check_decoded(decoder, TIFFReadScanline(tiff, to, (uint32_t)row, plane) > 0, error));
    }
    decoder->strip = from->index;
    decoder->next_row = bottom;
    return VXM_OK;
}

static vxm_status decode_in_bands(vxm_tiff_decoder *decoder, const chunk *from,
                                  const atomic_bool *cancel, vxm_error *error)
{
    const vxm_tiff_page *page = &decoder->page;
    const vxm_selection *rows = &from->part.rows;
    const int64_t band_rows = vxm_clamp(VXM_TIFF_BAND_BYTES / page->row_bytes, 1, from->height);
    VXM_TRY(make_room(&decoder->band, &decoder->band_bytes, band_rows * page->row_bytes, error));
    /* A compressed strip can only be entered at its top, or where the last call left it. */
    int64_t top = rows->start;
    if (!page->plain_bytes)
        top = decoder->strip == from->index && decoder->next_row <= top ? decoder->next_row
                                                                        : from->top;
    for (const int64_t end = vxm_selection_last(rows) + 1; top < end; top += band_rows) {
        VXM_TRY(vxm_check_cancel(cancel, error));
        const int64_t bottom = vxm_min(end, top + band_rows);
        VXM_TRY(fill_band(decoder, from, top, bottom, error));
        VXM_TRY(deliver(decoder, from, top, bottom, error));
    }
    return VXM_OK;
}

vxm_status vxm_tiff_decode(vxm_tiff_decoder *decoder, const vxm_tiff_pages *pages,
                           const vxm_tiff_part *part, const atomic_bool *cancel, vxm_error *error)
{
    VXM_TRY(turn_to(decoder, pages, part->page, error));
    *decoder->handle.complaint.text = '\0';
    const vxm_tiff_page *page = &decoder->page;
    const int64_t height = page->chunk_height, width = page->chunk_width;
    const int64_t down = vxm_ceil_div(page->height, height);
    const int64_t across = vxm_ceil_div(page->width, width);
    const int64_t plane = page->planar ? part->samples.start : 0;
    const int64_t last_row = vxm_selection_last(&part->rows);
    const int64_t last_column = vxm_selection_last(&part->columns);
    for (int64_t j = part->rows.start / height; j <= last_row / height; j++) {
        for (int64_t i = part->columns.start / width; i <= last_column / width; i++) {
            chunk at = {(uint32_t)((plane * down + j) * across + i), j * height, i * width,
                        page->tiled ? height : vxm_min(height, page->height - j * height), *part};
            at.part.rows = vxm_selection_within(part->rows, at.top, at.top + height, &at.part.data);
            at.part.columns =
                vxm_selection_within(part->columns, at.left, at.left + width, &at.part.data);
            if (!at.part.rows.count || !at.part.columns.count)
                continue;
            VXM_TRY(page->plain_bytes || page->by_scanline
                        ? decode_in_bands(decoder, &at, cancel, error)
                        : decode_whole(decoder, &at, error));
        }
    }
    return VXM_OK;
}
