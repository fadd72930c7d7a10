/* ImageJ's description: key=value lines with Java's escapes. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "io/formats/tiff/metadata.h"

/* ImageJ shows no more channels than this in colour at once. */
enum { MAX_COMPOSITE_CHANNELS = 7 };

static size_t put_utf8(uint32_t code, char *to)
{
    const size_t length = code < 0x80 ? 1 : code < 0x800 ? 2 : 3;
    for (size_t i = length - 1; i > 0; i--, code >>= 6)
        to[i] = (char)(0x80 | (code & 0x3f));
    to[0] = (char)(length == 1 ? code : (0xff00u >> length) | code);
    return length;
}

static vxm_string unescape(const char *at, const char *end)
{
    vxm_string value = {""};
    size_t length = 0;
    while (at < end && length + 5 < sizeof value.text) {
        uint32_t code;
        const size_t bytes = (size_t)vxm_utf8_decode(at, &code);
        if (!strncmp(at, "\\u", 2) && strspn(at + 2, "0123456789abcdefABCDEF") >= 4) {
            const char digits[] = {at[2], at[3], at[4], at[5], '\0'};
            length += put_utf8((uint32_t)strtoul(digits, NULL, 16), value.text + length);
            at += 6;
        } else if (bytes) {
            memcpy(value.text + length, at, bytes);
            length += bytes;
            at += bytes;
        } else {
            /* Old versions wrote Latin-1. */
            length += put_utf8((unsigned char)*at++, value.text + length);
        }
    }
    while (length && value.text[length - 1] == ' ')
        value.text[--length] = '\0';
    return value;
}

/* Empty if there is no such line. */
static vxm_string text_of(const char *description, const char *key)
{
    const size_t length = strlen(key);
    for (const char *line = description; *line; line += strspn(line, "\r\n ")) {
        const char *end = line + strcspn(line, "\r\n");
        if (!strncmp(line, key, length) && line[length] == '=')
            return unescape(line + length + 1 + strspn(line + length + 1, " "), end);
        line = end;
    }
    return (vxm_string){""};
}

/* 0 if there is none. Some converters write a negative spacing for a stack taken downwards. */
static double size_of(const char *description, const char *key)
{
    double value;
    const bool found = vxm_parse_number(text_of(description, key).text, &value);
    return found && isfinite(value) ? fabs(value) : 0;
}

static int64_t count_of(const char *description, const char *key)
{
    return (int64_t)fmax(1, fmin(size_of(description, key), 1e15));
}

static void parse_shape(const char *description, const vxm_tiff_page *page,
                        vxm_tiff_metadata *metadata)
{
    const int64_t images = count_of(description, "images");
    int64_t lengths[] = {count_of(description, "channels"), count_of(description, "slices"),
                         count_of(description, "frames")};
    /* Bio-Formats counts the samples of a colour page as channels. */
    if (lengths[0] == page->samples && (page->planar || images != vxm_product(lengths, 3)))
        lengths[0] = 1;
    if (vxm_product(lengths, 3) == 1 && !page->planar)
        lengths[1] = images;
    const vxm_string stated = text_of(description, "order");
    const bool is_order = strlen(stated.text) == 3 && strchr(stated.text, 'c') &&
                          strchr(stated.text, 'z') && strchr(stated.text, 't');
    const char *fastest_first = is_order ? stated.text : "czt";
    for (int i = 2; i >= 0; i--) {
        const int which = fastest_first[i] == 'c' ? 0 : fastest_first[i] == 'z' ? 1 : 2;
        vxm_tiff_add_dimension(metadata, "CZT"[which], lengths[which]);
    }
    vxm_tiff_end_dimensions(metadata, page);
    if (!page->planar && images > metadata->promised_pages)
        metadata->promised_pages = images;
}

/* Analyze > Calibrate, which is also how ImageJ keeps signed 16-bit images in unsigned pages. */
static void parse_curve(const char *description, vxm_tiff_curve *curve)
{
    double function;
    if (!vxm_parse_number(text_of(description, "cf").text, &function))
        return;
    curve->is_given = true;
    curve->function = function >= 0 && function < 1000 ? (int)function : -1;
    curve->clips_at_zero = !strcmp(text_of(description, "zeroclip").text, "true");
    for (char key[] = "c0"; curve->count < VXM_TIFF_MAX_COEFFICIENTS; key[1]++, curve->count++)
        if (!vxm_parse_number(text_of(description, key).text, &curve->coefficients[curve->count]))
            break;
}

/* y and z may have units of their own. */
static double into_unit(const char *description, const char *key, const char *unit)
{
    const vxm_string own = text_of(description, key);
    return own.text[0] ? vxm_length_ratio(own.text, unit) : 1;
}

void vxm_imagej_parse(const char *description, const vxm_tiff_tags *tags, const vxm_tiff_page *page,
                      vxm_tiff_metadata *metadata)
{
    if (strncmp(description, "ImageJ=", 7) != 0 && strncmp(description, "SCIFIO=", 7) != 0)
        return;
    metadata->source = "ImageJ";
    metadata->may_share_directory = true;
    parse_curve(description, &metadata->curve);
    parse_shape(description, page, metadata);
    vxm_tiff_calibrate(text_of(description, "unit").text, size_of(description, "spacing"), tags,
                       metadata);
    metadata->y_spacing *= into_unit(description, "yunit", metadata->unit);
    /* ImageJ leaves out a spacing of 1; we leave out one that is unknown. */
    metadata->z_spacing_is_implied = text_of(description, "unit").text[0] && metadata->unit[0] &&
                                     count_of(description, "slices") > 1 &&
                                     !text_of(description, "spacing").text[0] &&
                                     !text_of(description, "voxmill_version").text[0];
    if (metadata->z_spacing_is_implied)
        metadata->z_spacing = 1;
    metadata->z_spacing *= into_unit(description, "zunit", metadata->unit);
    const vxm_string time_unit = text_of(description, "tunit");
    metadata->t_spacing = size_of(description, "finterval") *
                          (time_unit.text[0] ? vxm_seconds_in(time_unit.text) : 1);
}

/* Only printable ASCII is left, so that no text can start a line of its own. */
static void add_text(vxm_text *description, const char *key, const char *text)
{
    vxm_text_add(description, "%s=", key);
    while (*text) {
        uint32_t code;
        const int length = vxm_utf8_decode(text, &code);
        if (!length)
            code = 0xfffd;
        text += length ? length : 1;
        if (code >= ' ' && code < 0x7f && code != '\\')
            vxm_text_add(description, "%c", (int)code);
        else if (code < 0x10000)
            vxm_text_add(description, "\\u%04X", code);
        else
            vxm_text_add(description, "\\u%04X\\u%04X", 0xd800 + ((code - 0x10000) >> 10),
                         0xdc00 + (code & 0x3ff));
    }
    vxm_text_add(description, "\n");
}

static long long length_along(const vxm_image_info *info, char letter)
{
    const int a = vxm_axis_position(info, letter);
    return a < 0 ? 1 : info->shape[a];
}

static void add_spacing(vxm_text *description, const char *key, const vxm_image_info *info,
                        char letter)
{
    const int a = vxm_axis_position(info, letter);
    if (a >= 0 && info->spacing[a] > 0)
        vxm_text_add(description, "%s=%s\n", key, vxm_number_string(info->spacing[a]).text);
}

vxm_status vxm_imagej_describe(const vxm_file_request *request, char **description,
                               vxm_error *error)
{
    const vxm_image_info *info = &request->info;
    const long long channels = length_along(info, 'c'), slices = length_along(info, 'z'),
                    frames = length_along(info, 't');
    vxm_text text = {0};
    /* ImageJ takes the first "images=" that it finds anywhere, so ours precedes all free text. */
    vxm_text_add(&text, "ImageJ=1.11a\nimages=%lld\n", channels * slices * frames);
    if (channels > 1)
        vxm_text_add(&text, "channels=%lld\n", channels);
    if (slices > 1)
        vxm_text_add(&text, "slices=%lld\n", slices);
    if (frames > 1)
        vxm_text_add(&text, "frames=%lld\n", frames);
    if ((channels > 1) + (slices > 1) + (frames > 1) > 1)
        vxm_text_add(&text, "hyperstack=true\n");
    if (channels > 1)
        vxm_text_add(&text, "mode=%s\n",
                     channels <= MAX_COMPOSITE_CHANNELS ? "composite" : "grayscale");
    if (info->unit[0])
        add_text(&text, "unit", info->unit);
    add_spacing(&text, "spacing", info, 'z');
    add_spacing(&text, "finterval", info, 't');
    add_text(&text, "voxmill_pipeline", request->pipeline);
    if (*request->rescale)
        add_text(&text, "voxmill_rescale", request->rescale);
    if (*request->found)
        add_text(&text, "voxmill_found", request->found);
    if (vxm_objects_of(request))
        add_text(&text, "voxmill_labels", vxm_objects_names[vxm_objects_of(request)]);
    add_text(&text, "voxmill_version", VXM_VERSION);
    return vxm_text_finish(&text, description, error);
}
