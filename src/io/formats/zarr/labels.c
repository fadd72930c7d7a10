/* Channels in OME-Zarr's "omero" attribute, and time stamps in our own. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "io/formats/zarr/zarr.h"

/* Six hexadecimal digits; some writers put # before them. */
static bool parse_colour(const char *text, uint32_t *colour)
{
    text += *text == '#';
    *colour = (uint32_t)strtoul(text, NULL, 16);
    return strlen(text) == 6 && strspn(text, "0123456789abcdefABCDEF") == 6;
}

vxm_status vxm_ngff_read_labels(const vxm_zarr_node *group, vxm_reader *reader, vxm_error *error)
{
    const json_t *nested = json_object_get(json_object_get(group->attributes, "ome"), "omero");
    const json_t *channels =
        json_object_get(nested ? nested : json_object_get(group->attributes, "omero"), "channels");
    const json_t *stamps =
        json_object_get(json_object_get(group->attributes, "voxmill"), "time_stamps");
    vxm_labels *labels = reader->metadata.labels;
    if (json_array_size(channels) != (size_t)vxm_length_along(&reader->info, 'c'))
        channels = NULL;
    if (json_array_size(stamps) != (size_t)vxm_length_along(&reader->info, 't'))
        stamps = NULL;
    for (size_t c = 0; c < json_array_size(channels); c++) {
        const json_t *channel = json_array_get(channels, c);
        vxm_index_label label = {.name = (char *)vxm_json_string(channel, "label")};
        label.has_colour = parse_colour(vxm_json_string(channel, "color"), &label.colour);
        VXM_TRY(vxm_labels_add(&labels[vxm_labels_slot('c')], label, error));
    }
    for (size_t t = 0; t < json_array_size(stamps); t++) {
        const json_t *stamp = json_array_get(stamps, t);
        const vxm_index_label label = {.has_time = json_is_number(stamp),
                                       .seconds = json_number_value(stamp)};
        VXM_TRY(vxm_labels_add(&labels[vxm_labels_slot('t')], label, error));
    }
    return VXM_OK;
}

/* The format demands a colour and a display window, so the defaults are white and the type's range,
 * or 0 to 1 for floats. */
static json_t *describe_channel(const vxm_index_label *label, vxm_type type)
{
    const bool is_signed = type == VXM_INT8 || type == VXM_INT16 || type == VXM_INT32;
    const int bits = type < VXM_FLOAT32 ? 8 * (int)vxm_type_size(type) - is_signed : 1;
    const json_int_t high = ((json_int_t)1 << bits) - 1, low = is_signed ? -high - 1 : 0;
    char colour[16];
    snprintf(colour, sizeof colour, "%06X", label->has_colour ? label->colour : 0xffffff);
    return json_pack("{ss* ss sb s{sI sI sI sI}}", "label", label->name, "color", colour, "active",
                     1, "window", "min", low, "max", high, "start", low, "end", high);
}

int vxm_ngff_add_channels(json_t *attributes, const vxm_file_request *request)
{
    const vxm_labels *labels = vxm_labels_along(request->metadata, &request->info, 'c');
    if (!vxm_labels_have_names(labels) && !vxm_labels_have_colours(labels))
        return 0;
    json_t *channels = json_array();
    int failures = 0;
    for (int64_t c = 0; c < labels->count; c++)
        failures |= json_array_append_new(channels,
                                          describe_channel(&labels->items[c], request->info.type));
    return failures |
           json_object_set_new(attributes, "omero", json_pack("{so}", "channels", channels));
}

int vxm_ngff_add_time_stamps(json_t *ours, const vxm_file_request *request)
{
    const vxm_labels *labels = vxm_labels_along(request->metadata, &request->info, 't');
    if (!vxm_labels_have_times(labels))
        return 0;
    json_t *stamps = json_array();
    int failures = 0;
    for (int64_t t = 0; t < labels->count; t++)
        failures |= json_array_append_new(stamps, json_real(labels->items[t].seconds));
    return failures | json_object_set_new(ours, "time_stamps", stamps);
}
