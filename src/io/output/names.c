/* What the name of an output says: its format, its fields and its part. */
#include <stdlib.h>
#include <string.h>

#include "base/deferred_error.h"
#include "io/formats/registry.h"
#include "io/output/output.h"

static const vxm_format *format_of_output(const char *name)
{
    vxm_output_name parsed;
    (void)vxm_output_name_parse(name, &parsed, NULL);
    const vxm_format *format = parsed.file ? vxm_format_of_name(parsed.file) : NULL;
    vxm_output_name_clear(&parsed);
    return format;
}

bool vxm_is_image_name(const char *path)
{
    return format_of_output(path) != NULL;
}

bool vxm_holds_parts(const char *path)
{
    const vxm_format *format = format_of_output(path);
    return format && format->writes_parts;
}

vxm_status vxm_check_layout(const char *path, const vxm_layout_options *layout, vxm_error *error)
{
    VXM_WATCH;
    const vxm_format *format = format_of_output(path);
    VXM_TRY(vxm_deferred_error_or(VXM_OK, error));
    const bool holds_levels =
        format && format->ops && format->ops->holds_levels && format->ops->holds_levels(path);
    if (layout->levels && layout->levels != 1 && !holds_levels)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "%s: cannot hold a pyramid: write .ome.zarr or .ome.tif, or leave out "
                        "--levels",
                        path);
    if (layout->chunk_count && !(format && format->is_folder))
        return VXM_FAIL(
            error, VXM_ERROR_ARGUMENT,
            "%s: only the chunks of Zarr can be set: write .zarr, or leave out --chunks", path);
    return VXM_OK;
}

vxm_status vxm_name_within(const char *output, const char *name, char **path, vxm_error *error)
{
    char *file, *part;
    VXM_TRY(vxm_split_name(output, &file, &part, error));
    const vxm_format *format = vxm_format_of_name(file);
    vxm_text text = {0};
    *path = NULL;
    if (format && format->writes_parts)
        vxm_text_add(&text, "%s::%s/%s", file, part, name);
    free(file);
    free(part);
    return format && format->writes_parts ? vxm_text_finish(&text, path, error) : VXM_OK;
}

vxm_status vxm_output_name_parse(const char *name, vxm_output_name *parsed, vxm_error *error)
{
    *parsed = (vxm_output_name){.file = NULL};
    char *file, *part;
    VXM_TRY(vxm_split_name(name, &file, &part, error));
    const vxm_format *format = vxm_format_of_name(file);
    vxm_status status = VXM_OK;
    /* In an output, only a format with parts gives the separator a meaning. */
    if (*part && !(format && format->writes_parts)) {
        if (format && !vxm_format_of_name(name))
            status = VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                              "%s: a %s output holds one image: leave out ::%s, or write HDF5",
                              file, format->title, part);
        free(file);
        file = strdup(name);
        *part = '\0';
    }
    parsed->file = file;
    if (status == VXM_OK)
        status =
            file ? vxm_name_pattern_parse(part, &parsed->within, error) : VXM_FAIL_MEMORY(error);
    free(part);
    VXM_TRY(status);
    if (parsed->within.field_count)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "%s: a field numbers files, not datasets: move it before ::", name);
    parsed->part = parsed->within.texts.items[0];
    return vxm_name_pattern_parse(file, &parsed->pattern, error);
}

void vxm_output_name_clear(vxm_output_name *parsed)
{
    free(parsed->file);
    vxm_strings_clear(&parsed->pattern.texts);
    vxm_strings_clear(&parsed->within.texts);
}
