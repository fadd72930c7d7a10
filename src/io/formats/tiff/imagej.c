/* ImageJ's description: key=value lines with Java's escapes. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "io/formats/tiff/imagej_tags.h"
#include "io/formats/tiff/metadata.h"
#include "io/meta/labels_json.h"

/* ImageJ shows no more channels than this in colour at once. */
enum { MAX_COMPOSITE_CHANNELS = 7 };

size_t vxm_put_utf8(uint32_t code, char *to)
{
    const size_t length = code < 0x80 ? 1 : code < 0x800 ? 2 : code < 0x10000 ? 3 : 4;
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
            length += vxm_put_utf8((uint32_t)strtoul(digits, NULL, 16), value.text + length);
            at += 6;
        } else if (bytes) {
            memcpy(value.text + length, at, bytes);
            length += bytes;
            at += bytes;
        } else {
            /* Old versions wrote Latin-1. */
            length += vxm_put_utf8((unsigned char)*at++, value.text + length);
        }
    }
    while (length && value.text[length - 1] == ' ')
        value.text[--length] = '\0';
    return value;
}

/* Where the value starts; the empty text if there is no such line. */
static const char *value_of(const char *description, const char *key)
{
    const size_t length = strlen(key);
    for (const char *line = description; *line; line += strspn(line, "\r\n ")) {
        if (!strncmp(line, key, length) && line[length] == '=')
            return line + length + 1 + strspn(line + length + 1, " ");
        line += strcspn(line, "\r\n");
    }
    return "";
}

static vxm_string text_of(const char *description, const char *key)
{
    const char *value = value_of(description, key);
    return unescape(value, value + strcspn(value, "\r\n"));
}

static bool number_of(const char *description, const char *key, double *number)
{
    return vxm_parse_number(text_of(description, key).text, number) && isfinite(*number);
}

/* 0 if there is none. Some converters write a negative spacing for a stack taken downwards. */
static double size_of(const char *description, const char *key)
{
    double value;
    return number_of(description, key, &value) ? fabs(value) : 0;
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

/* Gives the rows and columns of a side view their own names again. */
static void parse_side_view(const char *description, vxm_tiff_metadata *metadata)
{
    const vxm_string axes = text_of(description, "voxmill_frame");
    char *frame = strstr(metadata->letters, "YX");
    if ((strcmp(axes.text, "zx") != 0 && strcmp(axes.text, "zy") != 0) ||
        count_of(description, "slices") > 1)
        return;
    frame[0] = 'Z';
    metadata->z_spacing = metadata->y_spacing;
    metadata->y_spacing = metadata->x_spacing;
    frame[1] = axes.text[1] == 'y' ? 'Y' : 'X';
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
    parse_side_view(description, metadata);
}

static const char *const origin_keys[] = {"xorigin", "yorigin", "zorigin"};

/* ImageJ's origin is the index at which the coordinates are 0. */
static vxm_stage_position parse_origin(const char *description, const vxm_image_info *info)
{
    vxm_stage_position stage = {.at = {NAN, NAN, NAN}};
    for (int i = 0; i < 3; i++) {
        const int a = vxm_axis_position(info, (char)('x' + i));
        const double size = a < 0 ? 0 : info->spacing[a] * vxm_length_ratio(info->unit, "um");
        double index = 0;
        stage.is_known |= size > 0 && number_of(description, origin_keys[i], &index);
        if (size > 0)
            stage.at[i] = 0 - index * size;
    }
    if (!strcmp(text_of(description, "inverty").text, "true"))
        stage.at[1] = NAN;
    return stage;
}

vxm_status vxm_imagej_read_labels(const vxm_tiff_handle *handle, const vxm_tiff_tags *tags,
                                  const vxm_image_info *info, bool is_as_stored,
                                  vxm_metadata *labels, vxm_error *error)
{
    const char *description = tags->descriptions[0], *own = value_of(description, VXM_LABELS_KEY);
    if (strncmp(description, "ImageJ=", 7) != 0)
        return VXM_OK;
    /* ImageJ leaves our lines out when it saves the file again, so they are never stale. */
    if (*value_of(description, "voxmill_version")) {
        char *text = strndup(own, strcspn(own, "\n"));
        const vxm_status status =
            text ? vxm_labels_from_text(text, info, labels, error) : VXM_FAIL_MEMORY(error);
        free(text);
        return status;
    }
    VXM_TRY(vxm_add_stage(labels, parse_origin(description, info), error));
    vxm_labels *channels = &labels->labels[vxm_labels_slot('c')];
    vxm_index_label label = {.name = NULL};
    const int64_t count = vxm_length_along(info, 'c');
    label.has_range = count == 1 && number_of(description, "min", &label.range[0]) &&
                      number_of(description, "max", &label.range[1]);
    for (int64_t c = 0; c < count && count == count_of(description, "channels"); c++)
        VXM_TRY(vxm_labels_add(channels, label, error));
    if (channels->count)
        VXM_TRY(vxm_imagej_read_tags(handle, tags, channels, error));
    for (int64_t c = 0; c < channels->count; c++) {
        double *range = channels->items[c].range;
        range[0] -= vxm_imagej_offset(info->type);
        range[1] -= vxm_imagej_offset(info->type);
        channels->items[c].has_range &=
            is_as_stored && range[0] < range[1] && isfinite(range[1] - range[0]);
    }
    return VXM_OK;
}

vxm_image_info vxm_imagej_view(const vxm_image_info *info)
{
    vxm_image_info shown = *info;
    const int z = vxm_axis_position(info, 'z'), y = vxm_axis_position(info, 'y'),
              x = vxm_axis_position(info, 'x');
    if (z >= 0 && (y < 0) != (x < 0)) {
        shown.axes[z] = 'y';
        shown.axes[y < 0 ? x : y] = 'x';
    }
    return shown;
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

/* JSON in ASCII is one line already. Readers look for texts such as "images=" anywhere, so an
 * equals sign in a name is escaped. */
static void add_json(vxm_text *description, const char *json)
{
    vxm_text_add(description, VXM_LABELS_KEY "=");
    for (size_t length; *json; json += length + (json[length] != '\0')) {
        length = strcspn(json, "=");
        vxm_text_add(description, "%.*s%s", (int)length, json, json[length] ? "\\u003D" : "\n");
    }
}

static void add_spacing(vxm_text *description, const char *key, const vxm_image_info *info,
                        char letter)
{
    const int a = vxm_axis_position(info, letter);
    if (a >= 0 && info->spacing[a] > 0)
        vxm_text_add(description, "%s=%s\n", key, vxm_number_string(info->spacing[a]).text);
}

static void add_number(vxm_text *description, const char *key, double number)
{
    if (isfinite(number))
        vxm_text_add(description, "%s=%s\n", key, vxm_number_string(number).text);
}

/* The lines that ImageJ itself reads. Several channels have their ranges in its tags instead. */
static void add_labels(vxm_text *description, const vxm_file_request *request,
                       const vxm_image_info *shown)
{
    const vxm_image_info *info = &request->info;
    const vxm_labels *channels = vxm_labels_along(request->metadata, info, 'c');
    for (int i = 0; i < 2 && channels->count == 1 && channels->items->has_range; i++)
        add_number(description, i ? "max" : "min",
                   channels->items->range[i] + vxm_imagej_offset(info->type));
    for (int a = 0; a < info->ndim; a++) {
        const int own = vxm_spatial_number(info->axes[a]);
        if (own >= 0 && info->spacing[a] > 0)
            add_number(description, origin_keys[vxm_spatial_number(shown->axes[a])],
                       0 - vxm_stage_as_origin(request->metadata, info, own) / info->spacing[a]);
    }
}

vxm_status vxm_imagej_describe(const vxm_file_request *request, char **description,
                               vxm_error *error)
{
    const vxm_image_info shown = vxm_imagej_view(&request->info), *info = &shown;
    char *labels;
    VXM_TRY(vxm_labels_to_text(request->metadata, &request->info, NULL, &labels, error));
    const long long channels = vxm_length_along(info, 'c'), slices = vxm_length_along(info, 'z'),
                    frames = vxm_length_along(info, 't');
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
    const bool has_colours =
        request->metadata &&
        vxm_labels_have_colours(vxm_labels_along(request->metadata, info, 'c'));
    if (channels > 1)
        vxm_text_add(&text, "mode=%s\n",
                     channels <= MAX_COMPOSITE_CHANNELS ? "composite"
                     : has_colours                      ? "color"
                                                        : "grayscale");
    if (info->unit[0])
        add_text(&text, "unit", info->unit);
    add_spacing(&text, "spacing", info, 'z');
    add_spacing(&text, "finterval", info, 't');
    if (request->metadata)
        add_labels(&text, request, info);
    if (strcmp(shown.axes, request->info.axes) != 0)
        add_text(&text, "voxmill_frame", strchr(request->info.axes, 'x') ? "zx" : "zy");
    if (labels)
        add_json(&text, labels);
    free(labels);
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
