/* OME-Zarr's attributes, in both directions, and beside them what only we read. */
#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "io/formats/zarr/zarr.h"
#include "io/meta/units.h"

static const char *const length_names[] = {"micrometer", "nanometer", "millimeter", "centimeter",
                                           "meter",      "picometer", "angstrom",   "inch"};

const json_t *vxm_ngff_multiscale(const vxm_zarr_node *group)
{
    const json_t *nested =
        json_object_get(json_object_get(group->attributes, "ome"), "multiscales");
    return group->array
               ? NULL
               : json_array_get(nested ? nested : json_object_get(group->attributes, "multiscales"),
                                0);
}

const json_t *vxm_ngff_level(const vxm_zarr_node *group, const char *folder)
{
    const json_t *levels = json_object_get(vxm_ngff_multiscale(group), "datasets");
    for (size_t l = 0; l < json_array_size(levels); l++) {
        const vxm_path path =
            vxm_path_join(group->folder.text, vxm_json_string(json_array_get(levels, l), "path"));
        if (vxm_same_place(path.text, folder))
            return json_array_get(levels, l);
    }
    return NULL;
}

vxm_status vxm_ngff_check_version(const vxm_zarr_node *group, vxm_error *error)
{
    const json_t *given = json_object_get(json_object_get(group->attributes, "ome"), "version");
    if (!given)
        given = json_object_get(vxm_ngff_multiscale(group), "version");
    const vxm_string number = vxm_number_string(json_number_value(given));
    const char *version = json_is_string(given) ? json_string_value(given) : number.text;
    /* Drafts go on after the number, as in 0.5-dev and 0.6rc0. */
    if (!given || json_is_null(given) ||
        (!strncmp(version, "0.", 2) && version[2] >= '1' && version[2] <= '6' &&
         !isdigit((unsigned char)version[3])))
        return VXM_OK;
    return VXM_FAIL(error, VXM_ERROR_IO,
                    "%s: is OME-Zarr %s, and voxmill reads 0.1 to 0.6: save it in one of those, or "
                    "get a later voxmill",
                    group->folder.text, version);
}

/* Where a voxel lies: its index times `scale`, plus `shift`. */
typedef struct placement {
    int ndim;
    double scale[VXM_MAX_AXES], shift[VXM_MAX_AXES];
    bool moves;      /* there was a translation */
    bool is_unknown; /* there was one that we cannot apply, such as an affine */
} placement;

static void apply_all(placement *place, const json_t *transformations);

static void apply(placement *place, const json_t *transformation)
{
    const char *type = vxm_json_string(transformation, "type");
    double numbers[VXM_MAX_AXES];
    const bool scales =
        vxm_json_read_numbers(json_object_get(transformation, "scale"), numbers, place->ndim);
    if (scales || vxm_json_read_numbers(json_object_get(transformation, "translation"), numbers,
                                        place->ndim)) {
        place->moves |= !scales;
        for (int a = 0; a < place->ndim; a++) {
            place->scale[a] *= scales ? numbers[a] : 1;
            place->shift[a] = scales ? place->shift[a] * numbers[a] : place->shift[a] + numbers[a];
        }
    } else if (!strcmp(type, "sequence")) {
        apply_all(place, json_object_get(transformation, "transformations"));
    } else if (strcmp(type, "identity") != 0 && strcmp(type, "translation") != 0) {
        place->is_unknown = true;
    }
}

static void apply_all(placement *place, const json_t *transformations)
{
    for (size_t t = 0; t < json_array_size(transformations); t++)
        apply(place, json_array_get(transformations, t));
}

/* The coordinate system at a transformation's "input" or "output". Drafts give its name alone. */
static const json_t *system_at(const json_t *multiscale, const json_t *transformation,
                               const char *end)
{
    const json_t *systems = json_object_get(multiscale, "coordinateSystems"),
                 *given = json_object_get(transformation, end);
    const char *name =
        json_is_string(given) ? json_string_value(given) : vxm_json_string(given, "name");
    for (size_t s = 0; s < json_array_size(systems); s++)
        if (!strcmp(vxm_json_string(json_array_get(systems, s), "name"), name))
            return json_array_get(systems, s);
    return NULL;
}

static bool has_unit_of_length(const json_t *system)
{
    const json_t *axes = json_object_get(system, "axes");
    for (size_t a = 0; a < json_array_size(axes); a++)
        if (vxm_length_ratio(vxm_json_string(json_array_get(axes, a), "unit"), "um") > 0)
            return true;
    return false;
}

/* From 0.6 on, the levels lead to a coordinate system that has the axes. The image's own
 * transformations lead on to others, such as an atlas, and count only if they bring the units. */
static const json_t *find_system(const json_t *multiscale, const json_t *level, placement *place)
{
    const json_t *systems = json_object_get(multiscale, "coordinateSystems"),
                 *own = json_object_get(level, "coordinateTransformations"),
                 *further = json_object_get(multiscale, "coordinateTransformations");
    const json_t *system =
        system_at(multiscale, json_array_get(own, json_array_size(own) - 1), "output");
    if (!system && json_array_size(systems) == 1)
        system = json_array_get(systems, 0);
    for (size_t t = 0; t < json_array_size(further) && system && !has_unit_of_length(system); t++) {
        const json_t *step = json_array_get(further, t),
                     *next = system_at(multiscale, step, "output");
        placement moved = *place;
        apply(&moved, step);
        if (system_at(multiscale, step, "input") == system && has_unit_of_length(next) &&
            !moved.is_unknown) {
            *place = moved;
            system = next;
        }
    }
    return system;
}

static void read_axes(const json_t *axes, vxm_image_info *info)
{
    const char *names[VXM_MAX_AXES];
    for (size_t a = 0; a < (size_t)info->ndim; a++) {
        const json_t *axis = json_array_get(axes, a);
        const char *type = vxm_json_string(axis, "type");
        names[a] = json_is_string(axis) ? json_string_value(axis)
                   : !strcmp(type, "time") || !strcmp(type, "channel")
                       ? type
                       : vxm_json_string(axis, "name");
    }
    vxm_name_axes(info, names);
}

static vxm_status read_our_own(const json_t *ours, vxm_reader *reader, vxm_error *error)
{
    vxm_metadata *metadata = &reader->metadata;
    for (int f = 0; f < 2; f++) {
        const json_t *form = json_object_get(ours, f ? "sform" : "qform");
        double affine[VXM_AFFINE_NUMBERS];
        if (vxm_json_read_numbers(json_object_get(form, "affine"), affine, VXM_AFFINE_NUMBERS))
            *(f ? &metadata->sform : &metadata->qform) =
                vxm_form_of_affine((int)json_integer_value(json_object_get(form, "code")), affine);
    }
    metadata->beam =
        (vxm_beam){vxm_usable_spacing(json_number_value(json_object_get(ours, "energy_kev"))),
                   vxm_usable_spacing(json_number_value(json_object_get(ours, "distance_m"))),
                   json_is_true(json_object_get(ours, "pixel_is_at_sample"))};
    const json_t *angles = json_object_get(ours, "rotation_angle");
    const int stack = vxm_stack_position(&reader->info);
    if (stack < 0 || json_array_size(angles) != (size_t)reader->info.shape[stack])
        return VXM_OK;
    metadata->angle_count = reader->info.shape[stack];
    metadata->angles = malloc((size_t)metadata->angle_count * sizeof *metadata->angles);
    for (size_t i = 0; metadata->angles && i < json_array_size(angles); i++)
        metadata->angles[i] = json_is_number(json_array_get(angles, i))
                                  ? json_number_value(json_array_get(angles, i))
                                  : NAN;
    return metadata->angles ? VXM_OK : VXM_FAIL_MEMORY(error);
}

/* Other programs mark labels in the format's own way. */
static vxm_objects read_objects(const json_t *attributes, vxm_type type)
{
    const json_t *ours = json_object_get(attributes, "voxmill_labels"),
                 *ome = json_object_get(attributes, "ome");
    if (!ours && type < VXM_FLOAT32 && json_object_get(ome ? ome : attributes, "image-label"))
        return VXM_OBJECTS_IN_VOLUMES;
    return vxm_objects_named(json_string_value(ours));
}

vxm_status vxm_ngff_read(const vxm_zarr_node *group, const json_t *level, vxm_reader *reader,
                         vxm_error *error)
{
    const json_t *multiscale = vxm_ngff_multiscale(group),
                 *axes = json_object_get(multiscale, "axes");
    vxm_image_info *info = &reader->info;
    placement place = {.ndim = info->ndim, .scale = {1, 1, 1, 1, 1, 1}};
    apply_all(&place, json_object_get(level, "coordinateTransformations"));
    if (!axes && json_object_get(multiscale, "coordinateSystems")) {
        axes = json_object_get(find_system(multiscale, level, &place), "axes");
        if (!axes)
            return VXM_FAIL_DAMAGED(error, group->folder.text, "its list of coordinate systems");
    } else {
        apply_all(&place, json_object_get(multiscale, "coordinateTransformations"));
    }
    if (axes && json_array_size(axes) != (size_t)info->ndim)
        return VXM_FAIL(error, VXM_ERROR_IO,
                        "%s: names %zu axes, but its array has %d: correct its attributes",
                        group->folder.text, json_array_size(axes), info->ndim);
    read_axes(axes, info);
    const double *scale = place.scale, *shift = place.shift;
    reader->metadata.has_origin = place.moves && !place.is_unknown;
    for (int a = VXM_MAX_AXES - 1; a >= 0 && !place.is_unknown; a--) {
        if (a >= info->ndim)
            continue;
        const char *unit = vxm_json_string(json_array_get(axes, (size_t)a), "unit");
        const int spatial = vxm_spatial_number(info->axes[a]);
        /* The format demands a scale, so 1 without a unit is its way to say nothing. */
        double ratio = *unit || scale[a] != 1;
        if (spatial >= 0 && *unit && !*info->unit)
            vxm_spell_unit(unit, info->unit);
        if (*unit)
            ratio = spatial >= 0 ? vxm_length_ratio(unit, info->unit) : vxm_seconds_in(unit);
        if ((spatial >= 0 || info->axes[a] == 't'))
            info->spacing[a] = vxm_usable_spacing(scale[a] * ratio);
        if (spatial >= 0)
            reader->metadata.origin[spatial] = shift[a] * (ratio > 0 ? ratio : 1);
    }
    double *origin = reader->metadata.origin;
    if (!isfinite(origin[0] + origin[1] + origin[2])) {
        reader->metadata.has_origin = false;
        origin[0] = origin[1] = origin[2] = 0;
    }
    VXM_TRY(vxm_ngff_read_labels(group, reader, error));
    const bool is_full = level == json_array_get(json_object_get(multiscale, "datasets"), 0);
    reader->metadata.objects = read_objects(group->attributes, info->type);
    return is_full ? read_our_own(json_object_get(group->attributes, "voxmill"), reader, error)
                   : VXM_OK;
}

static const char *unit_name(const char *unit)
{
    for (size_t u = 0; u < VXM_COUNT_OF(length_names); u++)
        if (vxm_length_ratio(unit, length_names[u]) == 1)
            return length_names[u];
    return NULL;
}

vxm_status vxm_ngff_order(const vxm_file_request *request, int *order, int *ndim,
                          vxm_strings *warnings, vxm_error *error)
{
    const vxm_image_info *info = &request->info;
    int spatial = 0;
    *ndim = 0;
    for (const char *letter = "tczyx"; *letter; letter++) {
        const int a = vxm_axis_position(info, *letter);
        if (a >= 0)
            order[(*ndim)++] = a;
        spatial += a >= 0 && vxm_spatial_number(*letter) >= 0;
    }
    if (*ndim < info->ndim)
        order[*ndim] = vxm_axis_position(info, 'p');
    if (vxm_length_along(info, 'p') > 1)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "%s: OME-Zarr cannot hold the p axis of %s: put {p} in the name for a "
                        "store each, keep one position with 'crop "
                        "p=0', or write .h5",
                        request->name, vxm_shape_string(info).text);
    if (spatial < 2)
        return VXM_FAIL(
            error, VXM_ERROR_ARGUMENT,
            "%s: OME-Zarr needs two axes of space, and the result is %s: write .h5 or .npy",
            request->name, vxm_shape_string(info).text);
    if (!*info->unit || unit_name(info->unit))
        return VXM_OK;
    return vxm_strings_add(warnings, error,
                           "%s: OME-Zarr cannot hold the unit '%s', so the voxel size has none",
                           request->name, info->unit);
}

static json_t *describe_form(const vxm_form *form)
{
    double affine[VXM_AFFINE_NUMBERS];
    vxm_form_to_affine(form, affine);
    return form->code ? json_pack("{si so}", "code", form->code, "affine",
                                  vxm_json_numbers(affine, VXM_AFFINE_NUMBERS))
                      : json_null();
}

/* A voxel of a lower level lies in the middle of those that it is made of. */
static json_t *describe_level(const vxm_file_request *request, const vxm_levels *levels, int level,
                              const int *order, int ndim)
{
    double scale[VXM_MAX_AXES], shift[VXM_MAX_AXES], origin[3];
    const bool has_origin = vxm_stored_origin(request->metadata, &request->info, origin);
    for (int i = 0; i < ndim; i++) {
        const int spatial = vxm_spatial_number(request->info.axes[order[i]]);
        const double first = vxm_scale_along(request, order[i]);
        scale[i] = first * (double)levels->each[level].factor[order[i]];
        shift[i] = spatial >= 0 ? origin[spatial] : 0;
        if (level)
            shift[i] += (scale[i] - first) / 2;
    }
    json_t *scaling = json_pack("{ss so}", "type", "scale", "scale", vxm_json_numbers(scale, ndim));
    json_t *moves = level || has_origin ? json_pack("[o {ss so}]", scaling, "type", "translation",
                                                    "translation", vxm_json_numbers(shift, ndim))
                                        : json_pack("[o]", scaling);
    return json_pack("{ss so}", "path", vxm_number_string(level).text, "coordinateTransformations",
                     moves);
}

static json_t *describe_multiscale(const vxm_file_request *request, const vxm_levels *levels,
                                   const int *order, int ndim)
{
    const vxm_image_info *info = &request->info;
    json_t *axes = json_array(), *datasets = json_array();
    int failures = 0;
    for (int i = 0; i < ndim; i++) {
        const char letter = info->axes[order[i]];
        const int spatial = vxm_spatial_number(letter);
        const bool known = info->spacing[order[i]] > 0 && letter != 'c';
        const char *unit = !known ? NULL : spatial >= 0 ? unit_name(info->unit) : "second";
        json_t *axis = json_pack("{ss# ss}", "name", &letter, 1, "type",
                                 spatial >= 0    ? "space"
                                 : letter == 't' ? "time"
                                                 : "channel");
        if (unit)
            failures |= json_object_set_new(axis, "unit", json_string(unit));
        failures |= json_array_append_new(axes, axis);
    }
    for (int level = 0; level < levels->count; level++)
        failures |=
            json_array_append_new(datasets, describe_level(request, levels, level, order, ndim));
    const char *slash = strrchr(request->name, '/');
    json_t *multiscale = json_pack(
        "{so so so}", "name", failures ? NULL : vxm_json_text(slash ? slash + 1 : request->name),
        "axes", axes, "datasets", datasets);
    const char *method = levels->each->next.takes_first ? "nearest" : "mean";
    if (levels->count == 1 || json_object_set_new(multiscale, "type", json_string(method)) == 0)
        return multiscale;
    json_decref(multiscale);
    return NULL;
}

json_t *vxm_ngff_attributes(const vxm_file_request *request, const vxm_levels *levels,
                            const int *order, int ndim, int zarr_version)
{
    const vxm_metadata *metadata = request->metadata;
    json_t *multiscale = describe_multiscale(request, levels, order, ndim);
    int failures =
        zarr_version == 2 ? json_object_set_new(multiscale, "version", json_string("0.4")) : 0;
    json_t *attributes = zarr_version == 2 ? json_pack("{s[o]}", "multiscales", multiscale)
                                           : json_pack("{s{ss s[o]}}", "ome", "version", "0.5",
                                                       "multiscales", multiscale);
    if (metadata->qform.code || metadata->sform.code || metadata->angles)
        failures |= json_object_set_new(
            attributes, "voxmill",
            json_pack("{so so so}", "qform", describe_form(&metadata->qform), "sform",
                      describe_form(&metadata->sform), "rotation_angle",
                      metadata->angles ? vxm_json_numbers(metadata->angles, metadata->angle_count)
                                       : json_null()));
    json_t *ours = json_object_get(attributes, "voxmill");
    if (metadata->angles && metadata->beam.energy)
        failures |= json_object_set_new(ours, "energy_kev", json_real(metadata->beam.energy));
    if (metadata->angles && metadata->beam.distance)
        failures |= json_object_set_new(ours, "distance_m", json_real(metadata->beam.distance));
    if (metadata->angles && metadata->beam.pixel_is_at_sample)
        failures |= json_object_set_new(ours, "pixel_is_at_sample", json_true());
    failures |= vxm_ngff_add_labels(attributes, request);
    if (!failures)
        return vxm_json_sign(attributes, request);
    json_decref(attributes);
    return NULL;
}
