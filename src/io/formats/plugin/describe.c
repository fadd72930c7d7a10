/* What a plug-in says of an image, as the reader's description and metadata. */
#include <math.h>

#include "io/formats/plugin/reading.h"
#include "io/meta/units.h"

enum { NIFTI_SCANNER_CODE = 1 };

bool vxm_plugin_read_integers(const json_t *list, int64_t *integers, size_t count)
{
    bool is_valid = json_array_size(list) == count;
    for (size_t i = 0; i < count && is_valid; i++) {
        integers[i] = json_integer_value(json_array_get(list, i));
        is_valid = json_is_integer(json_array_get(list, i)) && integers[i] >= 0;
    }
    return is_valid;
}

static vxm_stage_position read_stage(const json_t *xyz)
{
    vxm_stage_position stage = {.is_known = false};
    for (size_t i = 0; i < 3; i++) {
        const json_t *number = json_array_get(xyz, i);
        stage.at[i] = json_is_number(number) ? json_number_value(number) : NAN;
        stage.is_known |= json_is_number(number);
    }
    return stage;
}

static vxm_status read_labels(const json_t *list, vxm_labels *labels, vxm_error *error)
{
    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *item = json_array_get(list, i), *colour = json_object_get(item, "colour"),
                     *seconds = json_object_get(item, "seconds");
        const vxm_index_label label = {.name = (char *)vxm_json_string(item, "name"),
                                       .has_colour = json_is_integer(colour),
                                       .colour = (uint32_t)json_integer_value(colour) & 0xffffff,
                                       .has_time = json_is_number(seconds),
                                       .seconds = json_number_value(seconds),
                                       .stage = read_stage(json_object_get(item, "position"))};
        VXM_TRY(vxm_labels_add(labels, label, error));
    }
    return VXM_OK;
}

static vxm_status read_metadata(const json_t *description, vxm_metadata *metadata, vxm_error *error)
{
    double affine[VXM_AFFINE_NUMBERS];
    if (vxm_json_read_numbers(json_object_get(description, "affine"), affine, VXM_AFFINE_NUMBERS))
        metadata->sform = vxm_form_of_affine(NIFTI_SCANNER_CODE, affine);
    metadata->display.orientation =
        (int)vxm_clamp(json_integer_value(json_object_get(description, "orientation")), 0, 8);
    const json_t *labels = json_object_get(description, "labels");
    for (const char *letter = "ptc"; *letter; letter++)
        VXM_TRY(read_labels(json_object_get(labels, (const char[]){*letter, '\0'}),
                            &metadata->labels[vxm_labels_slot(*letter)], error));
    return VXM_OK;
}

static double spacing_along(const json_t *description, char letter)
{
    const json_t *spacing = json_object_get(description, "spacing");
    return vxm_usable_spacing(
        json_number_value(json_object_get(spacing, (const char[]){letter, '\0'})));
}

vxm_status vxm_plugin_describe(const json_t *description, vxm_plugin_reader *made, vxm_error *error)
{
    vxm_reader *reader = &made->reader;
    vxm_image_info *info = &reader->info;
    const char *axes = vxm_json_string(description, "axes");
    const size_t ndim = strlen(axes);
    if (ndim > VXM_MAX_AXES ||
        !vxm_plugin_read_integers(json_object_get(description, "shape"), info->shape, ndim) ||
        !vxm_plugin_read_integers(json_object_get(description, "chunk"), reader->chunk, ndim) ||
        !vxm_parse_dtype(vxm_json_string(description, "dtype"), &made->stored))
        return VXM_FAIL_DESCRIPTION(error, made);
    info->ndim = (int)ndim;
    for (size_t a = 0; a < ndim; a++) {
        info->axes[a] = axes[a];
        info->spacing[a] = spacing_along(description, axes[a]);
        reader->chunk[a] = vxm_clamp(reader->chunk[a], 1, info->shape[a]);
    }
    vxm_spell_unit(vxm_json_string(description, "unit"), info->unit);
    reader->z_spacing = spacing_along(description, 'z');
    reader->t_spacing = spacing_along(description, 't');
    VXM_TRY(vxm_settle_info(info, &made->stored, made->name, error));
    return read_metadata(description, &reader->metadata, error);
}
