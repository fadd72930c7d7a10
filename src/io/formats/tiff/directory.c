#include "io/formats/tiff/directory.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <tiff.h>

#define BATCH_BYTES (256 * VXM_KIB)

static const char software[] = "voxmill " VXM_VERSION;

/* Everything is written in the machine's byte order. Without `bytes` it only measures. */
typedef struct builder {
    char *bytes;
    int64_t offset; /* of the directory in the file */
    int word;       /* the bytes of an offset or a count */
    int entries;
    int64_t entry_at, end;
} builder;

static void put(const builder *out, int64_t at, int size, int64_t value)
{
    const uint16_t as_short = (uint16_t)value;
    const uint32_t as_long = (uint32_t)value;
    const void *from = size == 2   ? (const void *)&as_short
                       : size == 4 ? (const void *)&as_long
                                   : &value;
    if (out->bytes)
        memcpy(out->bytes + at, from, (size_t)size);
}

/* Returns where the values go: into the entry if they fit, or else after the directory. */
static int64_t add_entry(builder *out, int tag, int type, int64_t count, int size)
{
    const int64_t entry = out->entry_at, field = entry + 4 + out->word, values = out->end;
    put(out, entry, 2, tag);
    put(out, entry + 2, 2, type);
    put(out, entry + 4, out->word, count);
    out->entries++;
    out->entry_at = field + out->word;
    if (count * size <= out->word)
        return field;
    put(out, field, out->word, out->offset + values);
    out->end += vxm_round_up(count * size, 2);
    return values;
}

static void add_shorts(builder *out, int tag, int64_t count, int64_t value)
{
    const int64_t at = add_entry(out, tag, TIFF_SHORT, count, 2);
    for (int64_t i = 0; i < count; i++)
        put(out, at + 2 * i, 2, value);
}

static void add_long(builder *out, int tag, int64_t value)
{
    put(out, add_entry(out, tag, TIFF_LONG, 1, 4), 4, value);
}

static void add_text(builder *out, int tag, const char *text)
{
    const size_t size = strlen(text) + 1;
    const int64_t at = add_entry(out, tag, TIFF_ASCII, (int64_t)size, 1);
    if (out->bytes)
        memcpy(out->bytes + at, text, size);
}

static void add_values(builder *out, int tag, int type, int64_t count, int size, const void *values)
{
    const int64_t at = add_entry(out, tag, type, count, size);
    if (out->bytes)
        memcpy(out->bytes + at, values, (size_t)(count * size));
}

static void add_resolution(builder *out, int tag, const uint32_t *fraction)
{
    if (!fraction[0])
        return;
    const int64_t at = add_entry(out, tag, TIFF_RATIONAL, 1, 8);
    put(out, at, 4, fraction[0]);
    put(out, at + 4, 4, fraction[1]);
}

int64_t vxm_tiff_row_bytes(const vxm_tiff_form *form)
{
    return form->width * form->samples * (int64_t)vxm_type_size(form->type);
}

int64_t vxm_tiff_strips_a_page(const vxm_tiff_form *form)
{
    return vxm_ceil_div(form->height, form->strip_height);
}

static int64_t strip_offset(const vxm_tiff_form *form, int64_t strip)
{
    return form->strip_offsets ? form->strip_offsets[strip]
                               : form->start + strip * form->height * vxm_tiff_row_bytes(form);
}

static void add_strips(builder *out, int tag, const vxm_tiff_form *form, int64_t page)
{
    const int64_t count = vxm_tiff_strips_a_page(form);
    const int64_t at = add_entry(out, tag, form->big ? TIFF_LONG8 : TIFF_LONG, count, out->word);
    for (int64_t i = 0; i < count && out->bytes; i++) {
        const int64_t offset = strip_offset(form, page * count + i);
        put(out, at + i * out->word, out->word,
            tag == TIFFTAG_STRIPOFFSETS ? offset
                                        : strip_offset(form, page * count + i + 1) - offset);
    }
}

static int sample_format(vxm_type type)
{
    if (type == VXM_FLOAT32 || type == VXM_FLOAT64)
        return SAMPLEFORMAT_IEEEFP;
    return type == VXM_INT8 || type == VXM_INT16 || type == VXM_INT32 ? SAMPLEFORMAT_INT
                                                                      : SAMPLEFORMAT_UINT;
}

/* It has an entry for each 8-bit value, however few the source had. */
static void add_palette(builder *out, const vxm_display *display)
{
    const int64_t size = VXM_COUNT_OF(display->palette[0]);
    const int64_t at = add_entry(out, TIFFTAG_COLORMAP, TIFF_SHORT, 3 * size, 2);
    for (int64_t c = 0; c < 3 && out->bytes; c++)
        memcpy(out->bytes + at + 2 * c * size, display->palette[c],
               2 * (size_t)display->palette_size);
}

static int photometric(const vxm_display *display)
{
    return display->palette_size   ? PHOTOMETRIC_PALETTE
           : display->min_is_white ? PHOTOMETRIC_MINISWHITE
                                   : PHOTOMETRIC_MINISBLACK;
}

static void add_subdirectories(builder *out, const vxm_tiff_form *form, int64_t page)
{
    const int64_t at = add_entry(out, TIFFTAG_SUBIFD, form->big ? TIFF_IFD8 : TIFF_IFD,
                                 form->reduced_count, out->word);
    for (int r = 0; r < form->reduced_count && out->bytes; r++) {
        const vxm_tiff_form *reduced = &form->reduced[r];
        put(out, at + (int64_t)r * out->word, out->word,
            reduced->directories_at + page * vxm_tiff_directory_bytes(reduced, page));
    }
}

/* In the order of the tags' numbers, as TIFF demands. */
static void add_entries(builder *out, const vxm_tiff_form *form, int64_t page)
{
    const bool is_first = page == 0 && !form->is_reduced;
    if (form->is_reduced)
        add_long(out, TIFFTAG_SUBFILETYPE, FILETYPE_REDUCEDIMAGE);
    add_long(out, TIFFTAG_IMAGEWIDTH, form->width);
    add_long(out, TIFFTAG_IMAGELENGTH, form->height);
    add_shorts(out, TIFFTAG_BITSPERSAMPLE, form->samples, 8 * (int64_t)vxm_type_size(form->type));
    add_shorts(out, TIFFTAG_COMPRESSION, 1, form->compression);
    add_shorts(out, TIFFTAG_PHOTOMETRIC, 1, photometric(&form->display));
    if (is_first)
        add_text(out, TIFFTAG_IMAGEDESCRIPTION, form->description);
    add_strips(out, TIFFTAG_STRIPOFFSETS, form, page);
    if (form->display.orientation)
        add_shorts(out, TIFFTAG_ORIENTATION, 1, form->display.orientation);
    add_shorts(out, TIFFTAG_SAMPLESPERPIXEL, 1, form->samples);
    add_long(out, TIFFTAG_ROWSPERSTRIP, form->strip_height);
    add_strips(out, TIFFTAG_STRIPBYTECOUNTS, form, page);
    add_resolution(out, TIFFTAG_XRESOLUTION, form->x_resolution);
    add_resolution(out, TIFFTAG_YRESOLUTION, form->y_resolution);
    add_shorts(out, TIFFTAG_PLANARCONFIG, 1, PLANARCONFIG_CONTIG);
    add_shorts(out, TIFFTAG_RESOLUTIONUNIT, 1, RESUNIT_NONE);
    if (is_first)
        add_text(out, TIFFTAG_SOFTWARE, software);
    if (form->predictor != PREDICTOR_NONE)
        add_shorts(out, TIFFTAG_PREDICTOR, 1, form->predictor);
    if (form->display.palette_size)
        add_palette(out, &form->display);
    else if (page == 0 && form->imagej.has_colour_map && !form->display.min_is_white)
        add_values(out, TIFFTAG_COLORMAP, TIFF_SHORT, 768, 2, form->imagej.colour_map);
    if (form->reduced_count)
        add_subdirectories(out, form, page);
    if (form->samples > 1)
        add_shorts(out, TIFFTAG_EXTRASAMPLES, form->samples - 1, EXTRASAMPLE_UNSPECIFIED);
    add_shorts(out, TIFFTAG_SAMPLEFORMAT, form->samples, sample_format(form->type));
    if (page == 0 && form->imagej.count) {
        add_values(out, VXM_TIFF_TAG_IMAGEJ_COUNTS, TIFF_LONG, form->imagej.count, 4,
                   form->imagej.counts);
        add_values(out, VXM_TIFF_TAG_IMAGEJ_ENTRIES, TIFF_BYTE, form->imagej.bytes, 1,
                   form->imagej.entries);
    }
}

/* Returns its size. `bytes`, if not NULL, are zeros. */
static int64_t build(const vxm_tiff_form *form, int64_t page, char *bytes, int64_t offset,
                     int64_t next)
{
    const int word = form->big ? 8 : 4, count_size = form->big ? 8 : 2;
    builder counter = {.word = word};
    add_entries(&counter, form, page);
    const int64_t link_at = count_size + counter.entry_at;
    builder out = {bytes, offset, word, 0, count_size, link_at + word};
    put(&out, 0, count_size, counter.entries);
    add_entries(&out, form, page);
    put(&out, link_at, word, next);
    return out.end;
}

int64_t vxm_tiff_directory_bytes(const vxm_tiff_form *form, int64_t page)
{
    return build(form, page, NULL, 0, 0);
}

static vxm_status write_header(const vxm_file *file, bool big, int64_t first_at, vxm_error *error)
{
    char header[VXM_TIFF_HEADER_BYTES] = {0};
    const builder out = {.bytes = header};
    put(&out, 0, 2, __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__ ? TIFF_BIGENDIAN : TIFF_LITTLEENDIAN);
    put(&out, 2, 2, big ? TIFF_VERSION_BIG : TIFF_VERSION_CLASSIC);
    if (big)
        put(&out, 4, 2, 8);
    put(&out, big ? 8 : 4, big ? 8 : 4, first_at);
    return vxm_file_write(file, header, sizeof header, 0, error);
}

/* Writes those of pages `first` up to `end` side by side, the last one linking to `next`. SubIFDs
 * link to none. */
static vxm_status write_run(const vxm_file *file, const vxm_tiff_form *form, int64_t first,
                            int64_t end, int64_t offset, int64_t next, vxm_error *error)
{
    const int64_t size = vxm_tiff_directory_bytes(form, first);
    char *bytes = calloc((size_t)(end - first), (size_t)size);
    if (!bytes)
        return VXM_FAIL_MEMORY(error);
    for (int64_t page = first, at = 0; page < end; page++, at += size)
        build(form, page, bytes + at, offset + at,
              form->is_reduced ? 0
              : page + 1 < end ? offset + at + size
                               : next);
    const vxm_status status = vxm_file_write(file, bytes, (end - first) * size, offset, error);
    free(bytes);
    return status;
}

/* Writes those of pages `first` up to `count`, which are of one size, from `offset` on. */
static vxm_status write_runs(const vxm_file *file, const vxm_tiff_form *form, int64_t first,
                             int64_t count, int64_t offset, vxm_error *error)
{
    const int64_t size = vxm_tiff_directory_bytes(form, 1);
    const int64_t batch = vxm_max(1, BATCH_BYTES / size);
    for (; first < count; first += batch, offset += batch * size) {
        const int64_t end = vxm_min(count, first + batch);
        VXM_TRY(write_run(file, form, first, end, offset, end < count ? offset + batch * size : 0,
                          error));
    }
    return VXM_OK;
}

vxm_status vxm_tiff_write_directories(const vxm_file *file, const vxm_tiff_form *form,
                                      int64_t count, int64_t first_at, int64_t rest_at,
                                      vxm_error *error)
{
    VXM_TRY(write_run(file, form, 0, 1, first_at, count > 1 ? rest_at : 0, error));
    VXM_TRY(write_runs(file, form, 1, count, rest_at, error));
    for (int r = 0; r < form->reduced_count; r++)
        VXM_TRY(
            write_runs(file, &form->reduced[r], 0, count, form->reduced[r].directories_at, error));
    return write_header(file, form->big, first_at, error);
}

/* By continued fractions. Java readers take both numbers as signed. */
bool vxm_tiff_resolution(double spacing, uint32_t fraction[2])
{
    double pixels[2] = {1, 0}, units[2] = {0, 1}, rest = spacing;
    for (int step = 0; step < 64; step++) {
        const double whole = floor(rest);
        const double next_pixels = whole * pixels[1] + pixels[0];
        const double next_units = whole * units[1] + units[0];
        if (!(next_pixels <= INT32_MAX && next_units <= INT32_MAX))
            break;
        pixels[0] = pixels[1];
        pixels[1] = next_pixels;
        units[0] = units[1];
        units[1] = next_units;
        if (rest == whole || next_units / next_pixels == spacing)
            break;
        rest = 1 / (rest - whole);
    }
    const bool near = pixels[1] > 0 && fabs(units[1] / pixels[1] - spacing) <= 1e-6 * spacing;
    fraction[0] = near ? (uint32_t)pixels[1] : 0;
    fraction[1] = near ? (uint32_t)units[1] : 0;
    return near;
}
