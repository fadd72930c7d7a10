/* tifffile's description: a JSON object with the shape and, often, the axes. */
#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "io/formats/tiff/metadata.h"
#include "io/meta/labels_json.h"

/* Old versions wrote shape=(4, 5, 6). */
static json_t *load_old_form(const char *at)
{
    json_t *shape = json_array();
    for (char *end = NULL; isdigit((unsigned char)*at); at = end + strspn(end, "L, "))
        json_array_append_new(shape, json_integer(strtoll(at, &end, 10)));
    return json_pack("{s:o}", "shape", shape);
}

static double size_of(const json_t *value)
{
    return fabs(json_number_value(value));
}

static bool parse_shape(const json_t *root, vxm_tiff_metadata *metadata)
{
    const json_t *shape = json_object_get(root, "shape");
    const char *axes = json_string_value(json_object_get(root, "axes"));
    const size_t ndim = json_array_size(shape);
    if (!json_is_array(shape) || ndim > VXM_TIFF_MAX_DIMENSIONS)
        return false;
    for (size_t d = 0; d < ndim; d++) {
        const double length = json_number_value(json_array_get(shape, d));
        if (length < 1 || length > 1e15)
            return false;
        metadata->shape[d] = (int64_t)length;
        metadata->letters[d] =
            axes && strlen(axes) == ndim ? (char)toupper((unsigned char)axes[d]) : 'Q';
    }
    metadata->ndim = (int)ndim;
    return true;
}

/* We write a spacing for each axis letter. Others write one for z, as ImageJ does. */
static void parse_calibration(const json_t *root, const vxm_tiff_tags *tags,
                              vxm_tiff_metadata *metadata)
{
    const json_t *spacing = json_object_get(root, "spacing");
    vxm_tiff_calibrate(json_string_value(json_object_get(root, "unit")), size_of(spacing), tags,
                       metadata);
    if (json_is_object(spacing)) {
        metadata->t_spacing = size_of(json_object_get(spacing, "t"));
        metadata->z_spacing = size_of(json_object_get(spacing, "z"));
        metadata->y_spacing = size_of(json_object_get(spacing, "y"));
        metadata->x_spacing = size_of(json_object_get(spacing, "x"));
    }
}

void vxm_shaped_parse(const char *description, const vxm_tiff_tags *tags, const vxm_tiff_page *page,
                      vxm_tiff_metadata *metadata)
{
    const bool old_form = !strncmp(description, "shape=(", 7);
    if (!old_form && (*description != '{' || !strstr(description, "\"shape\":")))
        return;
    metadata->source = "tifffile";
    json_t *root = old_form
                       ? load_old_form(description + 7)
                       : vxm_json_parse(description, JSON_DECODE_INT_AS_REAL, &(json_error_t){0});
    if (parse_shape(root, metadata)) {
        const int64_t voxels = vxm_product(metadata->shape, metadata->ndim);
        const int64_t on_a_page = page->height * page->width * page->samples;
        metadata->promised_pages = voxels % on_a_page ? 0 : voxels / on_a_page;
        metadata->may_share_directory = true;
        metadata->must_share_directory = json_is_true(json_object_get(root, "truncated"));
    } else if (!strstr(description, "\"axes\":")) {
        /* Some other program's JSON, or a shape with nothing to lose. */
        metadata->source = NULL;
    }
    parse_calibration(root, tags, metadata);
    json_decref(root);
}

vxm_status vxm_shaped_read_labels(const char *description, const vxm_image_info *info,
                                  vxm_metadata *labels, vxm_error *error)
{
    json_t *root = *description == '{' && strstr(description, VXM_LABELS_KEY)
                       ? vxm_json_parse(description, 0, &(json_error_t){0})
                       : NULL;
    const vxm_status status =
        vxm_labels_from_json(json_object_get(root, VXM_LABELS_KEY), info, labels, error);
    json_decref(root);
    return status;
}

vxm_status vxm_shaped_describe(const vxm_file_request *request, char **description,
                               vxm_error *error)
{
    const vxm_image_info *info = &request->info;
    json_t *shape = json_array(), *spacing = json_object();
    char axes[sizeof info->axes] = {0};
    int failures = 0;
    for (int a = 0; a < info->ndim; a++) {
        axes[a] = (char)(info->axes[a] - 'a' + 'A');
        failures |= json_array_append_new(shape, json_integer(info->shape[a]));
        if (info->spacing[a] > 0 && isfinite(info->spacing[a]))
            failures |= json_object_set_new(spacing, (const char[]){info->axes[a], '\0'},
                                            json_real(info->spacing[a]));
    }
    json_t *root = json_pack("{s:o, s:s, s:o, s:o}", "shape", shape, "axes", axes, "spacing",
                             spacing, "unit", vxm_json_text(info->unit));
    json_t *labels = vxm_labels_to_json(request->metadata, info);
    failures |=
        !labels || (json_object_size(labels) && json_object_set(root, VXM_LABELS_KEY, labels));
    json_decref(labels);
    if (!failures)
        return vxm_json_dump(vxm_json_sign(root, request), 0, description, error);
    json_decref(root);
    return VXM_FAIL_MEMORY(error);
}
