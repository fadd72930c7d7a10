#include "io/meta/sidecar.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "io/meta/json.h"

/* The keys that may have an entry for each volume. */
static const struct {
    const char *key;
    bool always_a_list;
} lists[] = {{"EchoTime", false},         {"EchoNumber", false},
             {"InversionTime", false},    {"FlipAngle", false},
             {"TriggerTime", false},      {"PostLabelingDelay", false},
             {"LabelingDuration", false}, {"RepetitionTimePreparation", false},
             {"VolumeTiming", true},      {"FrameTimesStart", true},
             {"FrameDuration", true}};

#define SLICE_TIMES "SliceTiming"
#define SLICE_DIRECTION "SliceEncodingDirection"
#define PHASE_DIRECTION "PhaseEncodingDirection"
#define PHASE_AXIS "PhaseEncodingAxis"

/* BIDS spells these i, j and k, with a minus behind for backwards. */
typedef struct direction {
    char axis; /* 0 if it is not known */
    bool backwards;
} direction;

static direction direction_of(const json_t *root, const char *key)
{
    const char *text = json_string_value(json_object_get(root, key));
    if (!text || *text < 'i' || *text > 'k')
        return (direction){0, false};
    return (direction){(char)(*text - 'i' + 'x'), text[1] == '-'};
}

static void set_direction(json_t *root, const char *key, direction to)
{
    const char text[] = {(char)(to.axis - 'x' + 'i'), to.backwards ? '-' : '\0', '\0'};
    if (vxm_spatial_number(to.axis) < 0 || json_object_set_new(root, key, json_string(text)) != 0)
        json_object_del(root, key);
}

/* Backwards means that the slice times begin with the last slice. */
static direction slice_direction(const json_t *root)
{
    const direction given = direction_of(root, SLICE_DIRECTION);
    return given.axis ? given : (direction){'z', false};
}

static char phase_axis(const json_t *root)
{
    const char axis = direction_of(root, PHASE_DIRECTION).axis;
    return axis ? axis : direction_of(root, PHASE_AXIS).axis;
}

json_t *vxm_sidecar_parse(const char *sidecar)
{
    return vxm_json_parse(sidecar, 0, &(json_error_t){0});
}

/* For the calls that return -1 only when memory is short. */
static bool succeeds(int result)
{
    if (result != 0)
        (void)VXM_FAIL_MEMORY(NULL);
    return result == 0;
}

vxm_status vxm_sidecar_numbers(const char *sidecar, const char *key, double **numbers,
                               int64_t *count, vxm_error *error)
{
    json_t *root = vxm_sidecar_parse(sidecar);
    const json_t *value = json_object_get(root, key);
    *count = json_is_number(value) ? 1 : (int64_t)json_array_size(value);
    *numbers = root ? calloc((size_t)*count + 1, sizeof **numbers) : NULL;
    if (*numbers && json_is_number(value))
        **numbers = json_number_value(value);
    else if (!*numbers || !vxm_json_read_numbers(value, *numbers, *count))
        *count = 0;
    json_decref(root);
    return *numbers ? VXM_OK : VXM_FAIL_MEMORY(error);
}

static bool is_whole(const vxm_grid *grid, int64_t length)
{
    return grid->count == length && grid->step == 1 && !grid->blends && !grid->dropped &&
           !grid->picks;
}

static void cut_list(json_t *root, const char *key, const vxm_grid *grid, int64_t length,
                     bool backwards)
{
    const json_t *list = json_object_get(root, key);
    if (!json_is_array(list) || is_whole(grid, length))
        return;
    if (grid->blends || json_array_size(list) != (size_t)length ||
        !vxm_grid_is_within(grid, length)) {
        json_object_del(root, key);
        return;
    }
    json_t *picked = json_array();
    for (int64_t i = 0; picked && i < grid->count; i++) {
        const int64_t at = (int64_t)vxm_grid_index(grid, backwards ? grid->count - 1 - i : i);
        succeeds(json_array_append(
            picked, json_array_get(list, (size_t)(backwards ? length - 1 - at : at))));
    }
    succeeds(json_object_set_new(root, key, picked));
}

/* The one of t, c and p that is as long as the list, or -1. */
static int position_of_list(const json_t *list, const vxm_image_info *stored)
{
    int found = -1;
    for (int a = 0; a < stored->ndim; a++) {
        if (vxm_spatial_number(stored->axes[a]) >= 0 ||
            json_array_size(list) != (size_t)stored->shape[a])
            continue;
        if (found >= 0)
            return -1;
        found = a;
    }
    return found;
}

static void regrid_volumes(json_t *root, const vxm_image_info *stored, const vxm_grid *grids)
{
    /* BIDS takes this as the time between volumes, unless those are echoes. */
    const int t = vxm_axis_position(stored, 't');
    if (t >= 0 && grids[t].step != 1 && !grids[t].dropped &&
        position_of_list(json_object_get(root, "EchoTime"), stored) != t)
        json_object_del(root, "RepetitionTime");
    bool all_whole = true;
    for (int a = 0; a < stored->ndim; a++)
        all_whole &=
            vxm_spatial_number(stored->axes[a]) >= 0 || is_whole(&grids[a], stored->shape[a]);
    for (size_t l = 0; l < VXM_COUNT_OF(lists) && !all_whole; l++) {
        const char *key = lists[l].key;
        if (!json_is_array(json_object_get(root, key)))
            continue;
        const int a = position_of_list(json_object_get(root, key), stored);
        if (a < 0) {
            json_object_del(root, key);
            continue;
        }
        cut_list(root, key, &grids[a], stored->shape[a], false);
        if (grids[a].dropped && !lists[l].always_a_list &&
            json_object_set(root, key, json_array_get(json_object_get(root, key), 0)) != 0)
            json_object_del(root, key);
    }
}

static void regrid_slices(json_t *root, const vxm_image_info *stored, const vxm_grid *grids)
{
    const direction slices = slice_direction(root);
    const int a = vxm_axis_position(stored, slices.axis);
    if (a < 0)
        return;
    cut_list(root, SLICE_TIMES, &grids[a], stored->shape[a], slices.backwards);
    if (grids[a].blends)
        json_object_del(root, "SliceThickness");
    if (fabs(grids[a].step) != 1)
        json_object_del(root, "SpacingBetweenSlices");
}

/* Distortion is corrected by a shift in voxels, which is the field times the readout time, or times
 * the echo spacing and the image's length. */
static void regrid_phase(json_t *root, const vxm_image_info *stored, const vxm_grid *grids)
{
    const int a = phase_axis(root) ? vxm_axis_position(stored, phase_axis(root)) : -1;
    if (a < 0)
        return;
    const direction phase = direction_of(root, PHASE_DIRECTION);
    if (phase.axis && grids[a].step < 0)
        set_direction(root, PHASE_DIRECTION, (direction){phase.axis, !phase.backwards});
    if (fabs(grids[a].step) != 1)
        json_object_del(root, "TotalReadoutTime");
    if (fabs(grids[a].step) * (double)grids[a].count != (double)stored->shape[a])
        json_object_del(root, "EffectiveEchoSpacing");
    if (grids[a].count != stored->shape[a])
        json_object_del(root, "ReconMatrixPE");
}

vxm_status vxm_sidecar_regrid(const char *sidecar, const vxm_image_info *stored,
                              const vxm_grid *grids, char **result, vxm_error *error)
{
    json_t *root = vxm_sidecar_parse(sidecar);
    regrid_volumes(root, stored, grids);
    regrid_slices(root, stored, grids);
    regrid_phase(root, stored, grids);
    return vxm_json_dump(root, 0, result, error);
}

static vxm_status replace(char **sidecar, json_t *root, vxm_error *error)
{
    free(*sidecar);
    *sidecar = NULL;
    return vxm_json_dump(root, 0, sidecar, error);
}

vxm_status vxm_sidecar_rename(char **sidecar, const vxm_image_info *stored, const char *letters,
                              vxm_error *error)
{
    static const char *const keys[] = {SLICE_DIRECTION, PHASE_DIRECTION, PHASE_AXIS};
    json_t *root = vxm_sidecar_parse(*sidecar);
    for (size_t k = 0; k < VXM_COUNT_OF(keys); k++) {
        const bool times_slices = k == 0 && json_object_get(root, SLICE_TIMES);
        const direction was = times_slices ? slice_direction(root) : direction_of(root, keys[k]);
        const int a = was.axis ? vxm_axis_position(stored, was.axis) : -1;
        if (a < 0 || letters[a] == was.axis)
            continue;
        set_direction(root, keys[k], (direction){letters[a], was.backwards});
        if (times_slices && vxm_spatial_number(letters[a]) < 0)
            json_object_del(root, SLICE_TIMES);
    }
    return replace(sidecar, root, error);
}

/* A key that the sidecar lacks is not added. */
static vxm_status correct(char **sidecar, json_t *root, const char *key, double value,
                          vxm_error *error)
{
    if (value > 0 && json_object_get(root, key) &&
        json_object_set_new(root, key, json_real(value)) != 0) {
        json_decref(root);
        return VXM_FAIL_MEMORY(error);
    }
    return replace(sidecar, root, error);
}

vxm_status vxm_sidecar_set_spacing(char **sidecar, const double *sizes, double millimetres,
                                   vxm_error *error)
{
    json_t *root = vxm_sidecar_parse(*sidecar);
    return correct(sidecar, root, "SpacingBetweenSlices",
                   millimetres * sizes[vxm_spatial_number(slice_direction(root).axis)], error);
}

vxm_status vxm_sidecar_set_interval(char **sidecar, const vxm_image_info *info, vxm_error *error)
{
    json_t *root = vxm_sidecar_parse(*sidecar);
    const int t = vxm_axis_position(info, 't');
    const bool are_echoes = position_of_list(json_object_get(root, "EchoTime"), info) == t;
    json_object_del(root, "VolumeTiming");
    return correct(sidecar, root, "RepetitionTime", are_echoes ? 0 : info->spacing[t], error);
}

static bool same_value(const json_t *one, const json_t *other)
{
    return json_is_number(one) && json_is_number(other)
               ? json_number_value(one) == json_number_value(other)
               : json_equal(one, other);
}

static bool covers(const json_t *value, int64_t length)
{
    return json_is_number(value) || json_array_size(value) == (size_t)length;
}

static bool add_entries(json_t *list, json_t *value, int64_t length)
{
    for (int64_t i = 0; i < length; i++)
        if (!succeeds(json_array_append(
                list, json_is_array(value) ? json_array_get(value, (size_t)i) : value)))
            return false;
    return true;
}

/* Whether the key may have an entry for each index of that axis. */
static bool runs_along(const json_t *root, const char *key, char axis)
{
    if (!strcmp(key, SLICE_TIMES))
        return axis == slice_direction(root).axis;
    for (size_t l = 0; l < VXM_COUNT_OF(lists); l++)
        if (!strcmp(key, lists[l].key))
            return vxm_spatial_number(axis) < 0;
    return false;
}

/* What differs between the files, as the echo time of one file an echo does, becomes a list. NULL
 * if no value holds for both. */
static json_t *join_values(json_t *first, int64_t first_length, json_t *second,
                           int64_t second_length)
{
    if (json_is_number(first) && same_value(first, second))
        return json_incref(first);
    if (!covers(first, first_length) || !covers(second, second_length))
        return NULL;
    json_t *list = json_array();
    if (add_entries(list, first, first_length) && add_entries(list, second, second_length))
        return list;
    json_decref(list);
    return NULL;
}

vxm_status vxm_sidecar_join(char **sidecar, char join, int64_t length_before, const char *next,
                            int64_t length, vxm_error *error)
{
    json_t *all = vxm_sidecar_parse(*sidecar), *more = next ? vxm_sidecar_parse(next) : NULL;
    json_t *joined = json_object();
    const direction slices = slice_direction(all), next_slices = slice_direction(more);
    for (void *at = json_object_iter(all); at; at = json_object_iter_next(all, at)) {
        const char *key = json_object_iter_key(at);
        json_t *ours = json_object_iter_value(at), *theirs = json_object_get(more, key);
        const bool of_slices = !strcmp(key, SLICE_TIMES);
        if (of_slices &&
            (slices.axis != next_slices.axis || slices.backwards != next_slices.backwards))
            continue;
        /* A list of another length is along another axis. */
        json_t *value = NULL;
        if (runs_along(all, key, join) && (of_slices || covers(theirs, length)))
            value = of_slices && slices.backwards
                        ? join_values(theirs, length, ours, length_before)
                        : join_values(ours, length_before, theirs, length);
        else if (same_value(ours, theirs))
            value = json_incref(ours);
        if (value)
            succeeds(json_object_set_new(joined, key, value));
    }
    /* Each file counts these from its own start. */
    if (join == 't')
        json_object_del(joined, "VolumeTiming");
    if (join == phase_axis(all)) {
        json_object_del(joined, "EffectiveEchoSpacing");
        json_object_del(joined, "ReconMatrixPE");
    }
    json_decref(all);
    json_decref(more);
    return replace(sidecar, joined, error);
}
