/* Channels in OME-Zarr's "omero" attribute, the stage's position in its translation, and all the
 * labels in our own attribute. */
#include <math.h>
#include <stdio.h>

#include "io/formats/zarr/zarr.h"
#include "io/meta/labels_json.h"
#include "io/meta/units.h"

/* The format demands a colour and a display window, so a channel without them gets white and the
 * type's range, or 0 to 1 for floats. */
static vxm_index_label default_label(vxm_type type)
{
    const bool is_signed = type == VXM_INT8 || type == VXM_INT16 || type == VXM_INT32;
    const int bits = type < VXM_FLOAT32 ? 8 * (int)vxm_type_size(type) - is_signed : 1;
    const double high = ldexp(1, bits) - 1;
    return (vxm_index_label){.colour = 0xffffff, .range = {is_signed ? -high - 1 : 0, high}};
}

/* Viewers edit "omero", so it counts. In a store of ours, a default there counts only if our own
 * attribute, which gave `stated`, has that item too. */
static vxm_index_label read_channel(const json_t *channel, const vxm_index_label *stated,
                                    vxm_type type)
{
    const vxm_index_label usual = default_label(type);
    const json_t *window = json_object_get(channel, "window"),
                 *start = json_object_get(window, "start"), *end = json_object_get(window, "end");
    vxm_index_label label = {.name = (char *)vxm_json_string(channel, "label"),
                             .range = {json_number_value(start), json_number_value(end)}};
    label.has_colour = vxm_parse_colour(vxm_json_string(channel, "color"), &label.colour) &&
                       (stated->has_colour || label.colour != usual.colour);
    label.has_range =
        json_is_number(start) && json_is_number(end) &&
        (stated->has_range || label.range[0] != usual.range[0] || label.range[1] != usual.range[1]);
    return label;
}

static vxm_status read_channels(const json_t *channels, bool is_ours, vxm_reader *reader,
                                vxm_error *error)
{
    if (json_array_size(channels) != (size_t)vxm_length_along(&reader->info, 'c'))
        return VXM_OK;
    const vxm_index_label otherwise = {.has_colour = !is_ours, .has_range = !is_ours};
    vxm_labels *labels = &reader->metadata.labels[vxm_labels_slot('c')], own = *labels;
    vxm_status status = VXM_OK;
    *labels = (vxm_labels){0};
    for (size_t c = 0; c < json_array_size(channels) && status == VXM_OK; c++)
        status =
            vxm_labels_add(labels,
                           read_channel(json_array_get(channels, c),
                                        own.count ? &own.items[c] : &otherwise, reader->info.type),
                           error);
    vxm_labels_clear(&own);
    return status;
}

/* Another program's translation is the stage's position. Ours may be just where a crop was cut. */
static vxm_status read_stage(bool is_ours, vxm_reader *reader, vxm_error *error)
{
    vxm_metadata *metadata = &reader->metadata;
    const vxm_labels *own = vxm_labels_along(metadata, &reader->info, 'p');
    const double micrometres = vxm_length_ratio(reader->info.unit, "um");
    vxm_stage_position stage = {.at = {NAN, NAN, NAN}};
    for (int i = 0; i < 3 && metadata->has_origin && micrometres > 0; i++) {
        const int a = vxm_axis_position(&reader->info, (char)('x' + i));
        if (a < 0 || !(reader->info.spacing[a] > 0))
            continue;
        stage.at[i] = metadata->origin[i] * micrometres;
        stage.is_known |= !is_ours && stage.at[i] != 0;
        /* A coarser level has a translation of its own. */
        if (own->count && isfinite(vxm_stage_as_origin(metadata, &reader->info, i)))
            own->items->stage.at[i] = stage.at[i];
    }
    return own->count ? VXM_OK : vxm_add_stage(metadata, stage, error);
}

vxm_status vxm_ngff_read_labels(const vxm_zarr_node *group, vxm_reader *reader, vxm_error *error)
{
    const json_t *nested = json_object_get(json_object_get(group->attributes, "ome"), "omero"),
                 *omero = nested ? nested : json_object_get(group->attributes, "omero");
    const bool is_ours = json_object_get(group->attributes, "voxmill_version") != NULL;
    VXM_TRY(vxm_labels_from_json(json_object_get(group->attributes, "voxmill"), &reader->info,
                                 &reader->metadata, error));
    VXM_TRY(read_channels(json_object_get(omero, "channels"), is_ours, reader, error));
    return read_stage(is_ours, reader, error);
}

static json_t *describe_channel(const vxm_index_label *label, vxm_type type)
{
    const vxm_index_label usual = default_label(type);
    const double *range = label->has_range ? label->range : usual.range;
    /* A viewer's slider runs from min to max. */
    const double *limits = type < VXM_FLOAT32 ? usual.range : range;
    char colour[16];
    snprintf(colour, sizeof colour, "%06X", label->has_colour ? label->colour : usual.colour);
    return json_pack("{ss* ss sb s{sf sf sf sf}}", "label", label->name, "color", colour, "active",
                     1, "window", "min", fmin(limits[0], range[0]), "max",
                     fmax(limits[1], range[1]), "start", range[0], "end", range[1]);
}

static int add_channels(json_t *attributes, const vxm_file_request *request)
{
    const vxm_labels *labels = vxm_labels_along(request->metadata, &request->info, 'c');
    bool says_any = vxm_labels_have_names(labels) || vxm_labels_have_colours(labels);
    for (int64_t c = 0; c < labels->count; c++)
        says_any |= labels->items[c].has_range;
    if (!says_any)
        return 0;
    json_t *channels = json_array();
    int failures = 0;
    for (int64_t c = 0; c < labels->count; c++)
        failures |= json_array_append_new(channels,
                                          describe_channel(&labels->items[c], request->info.type));
    return failures |
           json_object_set_new(attributes, "omero", json_pack("{so}", "channels", channels));
}

int vxm_ngff_add_labels(json_t *attributes, const vxm_file_request *request)
{
    json_t *nested = json_object_get(attributes, "ome"),
           *own = vxm_labels_to_json(request->metadata, &request->info);
    json_t *others = json_object_get(attributes, "voxmill");
    const int failures =
        !own || add_channels(nested ? nested : attributes, request) ||
        (others ? json_object_update(others, own)
                : json_object_size(own) && json_object_set(attributes, "voxmill", own));
    json_decref(own);
    return failures;
}
