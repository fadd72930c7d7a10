#include "io/meta/labels_json.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

bool vxm_parse_colour(const char *text, uint32_t *colour)
{
    text += *text == '#';
    if (strlen(text) != 6 || strspn(text, "0123456789abcdefABCDEF") != 6)
        return false;
    *colour = (uint32_t)strtoul(text, NULL, 16);
    return true;
}

static json_t *name_to_json(const vxm_index_label *label)
{
    return label->name ? json_string(label->name) : json_null();
}

static json_t *colour_to_json(const vxm_index_label *label)
{
    char text[16];
    snprintf(text, sizeof text, "#%06X", label->colour);
    return label->has_colour ? json_string(text) : json_null();
}

static json_t *range_to_json(const vxm_index_label *label)
{
    return label->has_range ? vxm_json_numbers(label->range, 2) : json_null();
}

static json_t *time_to_json(const vxm_index_label *label)
{
    return label->has_time && isfinite(label->seconds) ? json_real(label->seconds) : json_null();
}

static const char *const coordinates[] = {"x", "y", "z"};
static const char *const varying_keys[] = {"varies_along_t", "varies_along_c", "varies_along_z"};

static json_t *stage_to_json(const vxm_index_label *label)
{
    const vxm_stage_position *stage = &label->stage;
    if (!stage->is_known ||
        !(isfinite(stage->at[0]) || isfinite(stage->at[1]) || isfinite(stage->at[2])))
        return json_null();
    json_t *made = json_object();
    int failures = 0;
    for (int i = 0; i < 3; i++)
        if (isfinite(stage->at[i]))
            failures |= json_object_set_new(made, coordinates[i], json_real(stage->at[i]));
    failures |=
        json_object_set_new(made, "unit", stage->lacks_unit ? json_null() : json_string("um"));
    if (stage->z_step != 0 && isfinite(stage->at[2]))
        failures |= json_object_set_new(made, "z_step", json_real(stage->z_step));
    for (int along = 0; along < 3; along++) {
        char letters[4] = "";
        for (int i = 0; i < 3; i++)
            if (stage->varies[along][i] && isfinite(stage->at[i]))
                letters[strlen(letters)] = *coordinates[i];
        if (*letters)
            failures |= json_object_set_new(made, varying_keys[along], json_string(letters));
    }
    if (failures)
        json_decref(made);
    return failures ? NULL : made;
}

static void name_from_json(const json_t *item, vxm_index_label *label)
{
    label->name = (char *)json_string_value(item);
}

static void colour_from_json(const json_t *item, vxm_index_label *label)
{
    label->has_colour =
        json_is_string(item) && vxm_parse_colour(json_string_value(item), &label->colour);
}

static void range_from_json(const json_t *item, vxm_index_label *label)
{
    label->has_range = vxm_json_read_numbers(item, label->range, 2);
}

static void time_from_json(const json_t *item, vxm_index_label *label)
{
    label->has_time = json_is_number(item);
    label->seconds = json_number_value(item);
}

static void stage_from_json(const json_t *item, vxm_index_label *label)
{
    label->stage =
        (vxm_stage_position){.is_known = json_is_object(item),
                             .lacks_unit = strcmp(vxm_json_string(item, "unit"), "um") != 0,
                             .z_step = json_number_value(json_object_get(item, "z_step"))};
    for (int i = 0; i < 3; i++) {
        const json_t *number = json_object_get(item, coordinates[i]);
        label->stage.at[i] = json_is_number(number) ? json_number_value(number) : NAN;
        for (int along = 0; along < 3; along++)
            label->stage.varies[along][i] =
                strstr(vxm_json_string(item, varying_keys[along]), coordinates[i]) != NULL;
    }
}

/* Each is a list with an item for each index of its axis. */
static const struct member {
    const char *key;
    char letter;
    json_t *(*to_json)(const vxm_index_label *label);
    void (*from_json)(const json_t *item, vxm_index_label *label);
} members[] = {{"channels", 'c', name_to_json, name_from_json},
               {"colors", 'c', colour_to_json, colour_from_json},
               {"display_ranges", 'c', range_to_json, range_from_json},
               {"time_stamps", 't', time_to_json, time_from_json},
               {"stage_positions", 'p', stage_to_json, stage_from_json}};

static int add_member(json_t *object, const struct member *member, const vxm_labels *labels)
{
    json_t *list = json_array();
    int failures = !list;
    bool says_any = false;
    for (int64_t i = 0; i < labels->count; i++) {
        json_t *item = member->to_json(&labels->items[i]);
        says_any |= !json_is_null(item);
        /* So that the names are a list of texts. */
        const bool is_unnamed = json_is_null(item) && member->to_json == name_to_json;
        failures |= json_array_append_new(list, is_unnamed ? json_string("") : item);
    }
    if (says_any && (member->letter != 't' || vxm_labels_have_times(labels)))
        failures |= json_object_set(object, member->key, list);
    json_decref(list);
    return failures;
}

static json_t *to_json(const vxm_metadata *metadata, const vxm_image_info *info, const char *key)
{
    json_t *object = json_object();
    for (const struct member *at = members; metadata && at < members + VXM_COUNT_OF(members);
         at++) {
        if ((!key || !strcmp(key, at->key)) &&
            add_member(object, at, vxm_labels_along(metadata, info, at->letter)) != 0) {
            json_decref(object);
            return NULL;
        }
    }
    return object;
}

json_t *vxm_labels_to_json(const vxm_metadata *metadata, const vxm_image_info *info)
{
    return to_json(metadata, info, NULL);
}

vxm_status vxm_labels_to_text(const vxm_metadata *metadata, const vxm_image_info *info,
                              const char *key, char **text, vxm_error *error)
{
    json_t *object = to_json(metadata, info, key);
    *text = NULL;
    if (!object || json_object_size(object))
        return vxm_json_dump(object, JSON_COMPACT, text, error);
    json_decref(object);
    return VXM_OK;
}

vxm_status vxm_labels_from_json(const json_t *object, const vxm_image_info *info,
                                vxm_metadata *metadata, vxm_error *error)
{
    for (const struct member *at = members; at < members + VXM_COUNT_OF(members); at++) {
        const json_t *list = json_object_get(object, at->key);
        if (json_array_size(list) != (size_t)vxm_length_along(info, at->letter))
            continue;
        const vxm_labels *old = vxm_labels_along(metadata, info, at->letter);
        vxm_labels made = {0}, *kept = &metadata->labels[vxm_labels_slot(at->letter)];
        vxm_status status = VXM_OK;
        for (size_t i = 0; i < json_array_size(list) && status == VXM_OK; i++) {
            vxm_index_label label = old->count ? old->items[i] : (vxm_index_label){.name = NULL};
            at->from_json(json_array_get(list, i), &label);
            status = vxm_labels_add(&made, label, error);
        }
        vxm_labels_clear(kept);
        *kept = made;
        VXM_TRY(status);
    }
    return VXM_OK;
}

vxm_status vxm_labels_from_text(const char *text, const vxm_image_info *info,
                                vxm_metadata *metadata, vxm_error *error)
{
    json_t *object = text ? vxm_json_parse(text, 0, &(json_error_t){0}) : NULL;
    const vxm_status status = vxm_labels_from_json(object, info, metadata, error);
    json_decref(object);
    return status;
}
