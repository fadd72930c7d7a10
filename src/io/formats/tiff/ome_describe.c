/* The OME-XML of a file that we write. It names no file, so that it survives renaming. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "io/formats/tiff/ome.h"
#include "io/meta/labels_json.h"

#define SCHEMA "http://www.openmicroscopy.org/Schemas/OME/2016-06"

bool vxm_is_ome_name(const char *name)
{
    static const char *const endings[] = {".ome.tif", ".ome.tiff", ".ome.btf", ".ome.tf2",
                                          ".ome.tf8"};
    for (size_t i = 0; i < VXM_COUNT_OF(endings); i++)
        if (vxm_ends_with(name, endings[i]))
            return true;
    return false;
}

/* OME takes t, c and z in any order, so they keep the image's own. */
void vxm_ome_axis_order(const vxm_image_info *info, char letters[VXM_MAX_AXES + 1])
{
    *letters++ = 'p';
    for (const char *letter = "tcz"; *letter; letter++)
        if (vxm_axis_position(info, *letter) < 0)
            *letters++ = *letter;
    for (int a = 0; a < info->ndim; a++)
        if (strchr("tcz", info->axes[a]))
            *letters++ = info->axes[a];
    memcpy(letters, "yx", sizeof "yx");
}

static char capital(char letter)
{
    return (char)(letter - 'a' + 'A');
}

static double spacing_along(const vxm_image_info *info, char letter)
{
    const int a = vxm_axis_position(info, letter);
    return a >= 0 && info->spacing[a] > 0 && isfinite(info->spacing[a]) ? info->spacing[a] : 0;
}

/* NULL if OME has no such unit. Naming none would mean micrometres. */
static const char *unit_in_xml(const char *name)
{
    static const char *const renamed[][2] = {
        {"", "reference frame"}, {"um", "&#181;m"}, {"angstrom", "&#197;"}, {"inch", "in"}};
    static const char *const plain[] = {"km", "hm", "dam", "m",    "dm", "cm",   "mm", "nm",
                                        "pm", "fm", "am",  "thou", "li", "in",   "ft", "yd",
                                        "mi", "ua", "ly",  "pc",   "pt", "pixel"};
    char unit[VXM_UNIT_BYTES];
    vxm_spell_unit(name, unit);
    for (size_t i = 0; i < VXM_COUNT_OF(renamed); i++)
        if (!strcmp(unit, renamed[i][0]))
            return renamed[i][1];
    for (size_t i = 0; i < VXM_COUNT_OF(plain); i++)
        if (!strcmp(unit, plain[i]))
            return plain[i];
    return NULL;
}

static vxm_status check_holds(const char *name, const vxm_image_info *info, vxm_error *error)
{
    if (vxm_axis_position(info, 'y') < 0 || vxm_axis_position(info, 'x') < 0)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "%s: OME-TIFF needs a y and an x axis, but the result is %s: leave .ome "
                        "out of the name",
                        name, vxm_shape_string(info).text);
    const int64_t height = vxm_length_along(info, 'y'), width = vxm_length_along(info, 'x');
    if (vxm_max(vxm_max(height, width), vxm_product(info->shape, info->ndim) / (height * width)) >
        INT32_MAX)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "%s: %s is too long for OME-TIFF, which counts to 2^31: crop or bin it",
                        name, vxm_shape_string(info).text);
    if (!unit_in_xml(info->unit) &&
        spacing_along(info, 'z') + spacing_along(info, 'y') + spacing_along(info, 'x') > 0)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "%s: OME-TIFF has no unit '%s' for the voxel size: leave .ome out of the "
                        "name",
                        name, info->unit);
    return VXM_OK;
}

/* Only printable ASCII is left, which is all that a TIFF description should hold. */
static void add_escaped(vxm_text *xml, const char *text)
{
    while (*text) {
        uint32_t code;
        const int length = vxm_utf8_decode(text, &code);
        text += length ? length : 1;
        const bool control =
            (code < ' ' && code != '\t' && code != '\n') || (code >= 0x7f && code < 0xa0);
        if (!length || control || code == 0xfffe || code == 0xffff)
            code = 0xfffd;
        if (code >= ' ' && code < 0x7f && !strchr("<>&\"", (int)code))
            vxm_text_add(xml, "%c", (int)code);
        else
            vxm_text_add(xml, "&#%u;", code);
    }
}

static void add_annotation(vxm_text *xml, const char *key, const char *text)
{
    vxm_text_add(xml, "<M K=\"%s\">", key);
    add_escaped(xml, text);
    vxm_text_add(xml, "</M>");
}

static void add_channel(vxm_text *xml, const vxm_labels *labels, long long position, long long c)
{
    vxm_text_add(xml, "<Channel ID=\"Channel:%lld:%lld\"", position, c);
    if (*vxm_label_name(labels, c)) {
        vxm_text_add(xml, " Name=\"");
        add_escaped(xml, vxm_label_name(labels, c));
        vxm_text_add(xml, "\"");
    }
    if (labels->count && labels->items[c].has_colour)
        vxm_text_add(xml, " Color=\"%d\"", (int32_t)(labels->items[c].colour << 8 | 0xff));
    vxm_text_add(xml, " SamplesPerPixel=\"1\"/>");
}

/* Only the first plane of a time point is known to have its stamp. */
static void add_plane(vxm_text *xml, const vxm_image_info *info, const vxm_labels *times,
                      const vxm_stage_position *stage, const int64_t *tcz)
{
    vxm_text_add(xml, "<Plane TheZ=\"%lld\" TheT=\"%lld\" TheC=\"%lld\"", (long long)tcz[2],
                 (long long)tcz[0], (long long)tcz[1]);
    if (times && !tcz[1] && !tcz[2])
        vxm_text_add(xml, " DeltaT=\"%s\" DeltaTUnit=\"s\"",
                     vxm_number_string(times->items[tcz[0]].seconds).text);
    for (int i = 0; i < 3; i++) {
        const double at = vxm_stage_at(
            stage, tcz, spacing_along(info, 'z') * vxm_length_ratio(info->unit, "um"), i);
        if (isfinite(at))
            vxm_text_add(xml, " Position%c=\"%s\" Position%cUnit=\"%s\"", 'X' + i,
                         vxm_number_string(at).text, 'X' + i,
                         unit_in_xml(stage->lacks_unit ? "" : "um"));
    }
    vxm_text_add(xml, "/>");
}

/* With a stage position, every plane is listed, in the order of the pages. If that would make too
 * much XML, it is only the first of each time point, and the second channel and slice. */
static void add_planes(vxm_text *xml, const vxm_file_request *request, const char *order,
                       int64_t position)
{
    enum { MAX_LISTED_PLANES = 1 << 16 };
    const vxm_image_info *info = &request->info;
    const vxm_labels *times = vxm_labels_along(request->metadata, info, 't'),
                     *positions = vxm_labels_along(request->metadata, info, 'p');
    const vxm_stage_position stage = positions->count ? positions->items[position].stage
                                                      : (vxm_stage_position){.is_known = false};
    times = vxm_labels_have_times(times) ? times : NULL;
    int64_t lengths[3], index[3] = {0, 0, 0}, tcz[3];
    for (int a = 0; a < 3; a++)
        lengths[a] = vxm_length_along(info, order[a]);
    if (stage.is_known && vxm_product(lengths, 3) * positions->count <= MAX_LISTED_PLANES) {
        do {
            for (int a = 0; a < 3; a++)
                tcz[a] = index[strchr(order, VXM_STAGE_AXES[a]) - order];
            add_plane(xml, info, times, &stage, tcz);
        } while (vxm_next_index(3, lengths, index));
        return;
    }
    const int64_t first_planes = times ? times->count : stage.is_known;
    for (int64_t t = 0; t < first_planes; t++)
        add_plane(xml, info, times, &stage, (const int64_t[]){t, 0, 0});
    for (int a = times != NULL; a < 3 && stage.is_known; a++)
        if (vxm_length_along(info, VXM_STAGE_AXES[a]) > 1)
            add_plane(xml, info, times, &stage, (const int64_t[]){a == 0, a == 1, a == 2});
}

static void add_calibration(vxm_text *xml, const vxm_image_info *info)
{
    for (const char *letter = "xyz"; *letter; letter++)
        if (spacing_along(info, *letter) > 0)
            vxm_text_add(xml, " PhysicalSize%c=\"%s\" PhysicalSize%cUnit=\"%s\"", capital(*letter),
                         vxm_number_string(spacing_along(info, *letter)).text, capital(*letter),
                         unit_in_xml(info->unit));
    if (spacing_along(info, 't') > 0)
        vxm_text_add(xml, " TimeIncrement=\"%s\" TimeIncrementUnit=\"s\"",
                     vxm_number_string(spacing_along(info, 't')).text);
}

static void add_image(vxm_text *xml, const vxm_file_request *request, long long position)
{
    const vxm_image_info *info = &request->info;
    char order[VXM_MAX_AXES + 1];
    vxm_ome_axis_order(info, order);
    const long long channels = vxm_length_along(info, 'c');
    const long long frames = channels * vxm_length_along(info, 'z') * vxm_length_along(info, 't');
    vxm_text_add(xml, "<Image ID=\"Image:%lld\"", position);
    if (vxm_length_along(info, 'p') > 1)
        vxm_text_add(xml, " Name=\"Pos%lld\"", position);
    vxm_text_add(xml,
                 "><Pixels ID=\"Pixels:%lld\" DimensionOrder=\"XY%c%c%c\" Type=\"%s\" "
                 "BigEndian=\"%s\"",
                 position, capital(order[3]), capital(order[2]), capital(order[1]),
                 vxm_ome_type_name(info->type),
                 __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__ ? "true" : "false");
    for (const char *letter = "xyzct"; *letter; letter++)
        vxm_text_add(xml, " Size%c=\"%lld\"", capital(*letter),
                     (long long)vxm_length_along(info, *letter));
    add_calibration(xml, info);
    vxm_text_add(xml, ">");
    for (long long c = 0; c < channels; c++)
        add_channel(xml, vxm_labels_along(request->metadata, info, 'c'), position, c);
    vxm_text_add(xml, "<TiffData IFD=\"%lld\" PlaneCount=\"%lld\"/>", position * frames, frames);
    add_planes(xml, request, order + 1, position);
    vxm_text_add(xml, "</Pixels><AnnotationRef ID=\"Annotation:0\"/></Image>");
}

vxm_status vxm_ome_describe(const vxm_file_request *request, char **description, vxm_error *error)
{
    const vxm_image_info *info = &request->info;
    VXM_TRY(check_holds(request->name, info, error));
    const int64_t positions = vxm_length_along(info, 'p');
    char *ranges;
    VXM_TRY(vxm_labels_to_text(request->metadata, info, "display_ranges", &ranges, error));
    vxm_text xml = {0};
    vxm_text_add(&xml, "<?xml version=\"1.0\" encoding=\"UTF-8\"?><OME xmlns=\"" SCHEMA "\" "
                       "xmlns:xsi=\"http://www.w3.org/2001/XMLSchema-instance\" "
                       "xsi:schemaLocation=\"" SCHEMA " " SCHEMA "/ome.xsd\" "
                       "Creator=\"voxmill " VXM_VERSION "\">");
    for (int64_t p = 0; p < positions; p++)
        add_image(&xml, request, p);
    vxm_text_add(&xml, "<StructuredAnnotations>"
                       "<MapAnnotation ID=\"Annotation:0\" Namespace=\"voxmill\"><Value>");
    if (ranges)
        add_annotation(&xml, VXM_LABELS_KEY, ranges);
    free(ranges);
    add_annotation(&xml, "voxmill_pipeline", request->pipeline);
    if (*request->rescale)
        add_annotation(&xml, "voxmill_rescale", request->rescale);
    if (*request->found)
        add_annotation(&xml, "voxmill_found", request->found);
    if (vxm_objects_of(request))
        add_annotation(&xml, "voxmill_labels", vxm_objects_names[vxm_objects_of(request)]);
    add_annotation(&xml, "voxmill_version", VXM_VERSION);
    if (positions > 1)
        add_annotation(&xml, "voxmill_positions", vxm_number_string((double)positions).text);
    vxm_text_add(&xml, "</Value></MapAnnotation></StructuredAnnotations></OME>");
    return vxm_text_finish(&xml, description, error);
}
