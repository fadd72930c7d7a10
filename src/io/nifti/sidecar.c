#include "io/nifti/sidecar.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "io/json.h"

/* The lists that have an entry for each volume or for each slice. */
static const struct {
    const char *key;
    char axis;
} lists[] = {{"EchoTime", 't'},         {"InversionTime", 't'},
             {"FlipAngle", 't'},        {"VolumeTiming", 't'},
             {"TriggerTime", 't'},      {"PostLabelingDelay", 't'},
             {"LabelingDuration", 't'}, {"RepetitionTimePreparation", 't'},
             {"FrameTimesStart", 't'},  {"FrameDuration", 't'},
             {"SliceTiming", 'z'}};

char *vxm_sidecar_name(const char *image)
{
    const char *slash = strrchr(image, '/'), *base = slash ? slash + 1 : image;
    size_t length = strlen(base) - (vxm_ends_with(base, ".gz") ? 3 : 0);
    const char *dot = memrchr(base, '.', length);
    length = (size_t)((dot ? dot : base + length) - image);
    char *name;
    return asprintf(&name, "%.*s.json", (int)length, image) < 0 ? NULL : name;
}

static bool exists(const char *path)
{
    struct stat facts;
    return stat(path, &facts) == 0;
}

vxm_status vxm_sidecar_read(const char *image, vxm_reader *reader, vxm_strings *warnings,
                            vxm_error *error)
{
    char *name = vxm_sidecar_name(image);
    if (!name)
        return VXM_FAIL_MEMORY(error);
    if (!exists(name))
        memcpy(name + strlen(name) - 4, "JSON", 5);
    json_t *root = NULL;
    vxm_error why;
    vxm_status status = vxm_reader_note_path(reader, name, error);
    if (status == VXM_OK && exists(name))
        status = vxm_json_load(name, &root, &why) == VXM_OK
                     ? vxm_json_dump(root, 0, &reader->metadata.sidecar, error)
                     : vxm_strings_add(warnings, error, "the sidecar is not used: %s", why.message);
    free(name);
    return status;
}

vxm_status vxm_sidecar_numbers(const char *sidecar, const char *key, double **numbers,
                               int64_t *count, vxm_error *error)
{
    json_t *root = json_loads(sidecar, 0, NULL);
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
    return grid->count == length && grid->step == 1 && !grid->blends && !grid->dropped;
}

static json_t *pick(const json_t *list, const vxm_grid *grid)
{
    if (grid->dropped)
        return json_incref(json_array_get(list, (size_t)grid->first));
    json_t *picked = json_array();
    for (int64_t i = 0; i < grid->count; i++)
        json_array_append(picked,
                          json_array_get(list, (size_t)(grid->first + (double)i * grid->step)));
    return picked;
}

vxm_status vxm_sidecar_regrid(const char *sidecar, const vxm_image_info *stored,
                              const vxm_grid *grids, char **result, vxm_error *error)
{
    json_t *root = json_loads(sidecar, 0, NULL);
    for (size_t l = 0; l < VXM_COUNT_OF(lists); l++) {
        const int a = vxm_axis_position(stored, lists[l].axis);
        const json_t *list = json_object_get(root, lists[l].key);
        if (a < 0 || !json_is_array(list) || is_whole(&grids[a], stored->shape[a]))
            continue;
        const bool picks = !grids[a].blends && json_array_size(list) == (size_t)stored->shape[a];
        if (!picks || json_object_set_new(root, lists[l].key, pick(list, &grids[a])) != 0)
            json_object_del(root, lists[l].key);
    }
    /* BIDS takes this as the time between volumes, unless those are echoes. */
    const int t = vxm_axis_position(stored, 't');
    if (t >= 0 && grids[t].step != 1 && !grids[t].dropped &&
        !json_is_array(json_object_get(root, "EchoTime")))
        json_object_del(root, "RepetitionTime");
    return vxm_json_dump(root, 0, result, error);
}

/* What differs between the files, as the echo time of one file an echo does, becomes a list. */
static void join_key(json_t *all, int64_t files_before, const json_t *next, const char *key)
{
    json_t *before = json_object_get(all, key), *more = json_object_get(next, key);
    if (!before || (json_is_number(before) && json_is_number(more) &&
                    json_number_value(before) == json_number_value(more)))
        return;
    json_t *list = json_is_array(before) ? json_incref(before) : json_array();
    for (int64_t i = 0; i < files_before && list != before; i++)
        json_array_append(list, before);
    if ((json_is_array(more) ? json_array_extend(list, more) : json_array_append(list, more)) !=
            0 ||
        json_object_set(all, key, list) != 0)
        json_object_del(all, key);
    json_decref(list);
}

vxm_status vxm_sidecar_join(char **sidecar, int64_t files_before, const char *next,
                            vxm_error *error)
{
    json_t *all = json_loads(*sidecar, 0, NULL), *more = next ? json_loads(next, 0, NULL) : NULL;
    for (size_t l = 0; l < VXM_COUNT_OF(lists); l++)
        if (lists[l].axis == 't')
            join_key(all, files_before, more, lists[l].key);
    json_decref(more);
    free(*sidecar);
    return vxm_json_dump(all, 0, sidecar, error);
}

/* As when scan.nii.gz is unpacked to scan.nii. */
static bool says_the_same(const char *path, const char *sidecar)
{
    json_t *theirs = NULL, *ours = json_loads(sidecar, 0, NULL);
    const bool same =
        exists(path) && vxm_json_load(path, &theirs, NULL) == VXM_OK && json_equal(ours, theirs);
    json_decref(ours);
    json_decref(theirs);
    return same;
}

vxm_status vxm_sidecar_check(const vxm_file_request *request, const vxm_output_request *output,
                             vxm_strings *warnings, vxm_error *error)
{
    VXM_TRY(vxm_check_replaceable(request->name, output, error));
    const char *sidecar = request->metadata->sidecar;
    char *name = vxm_sidecar_name(request->name);
    vxm_status status = name ? VXM_OK : VXM_FAIL_MEMORY(error);
    if (name && sidecar && !says_the_same(name, sidecar))
        status = vxm_check_replaceable(name, output, error);
    else if (name && !sidecar && exists(name))
        status = vxm_strings_add(warnings, error,
                                 "%s: stays as it is, and will be taken as the output's sidecar: "
                                 "remove it unless it is one",
                                 name);
    free(name);
    return status;
}

static vxm_status stage_sidecar(const char *name, const vxm_file_request *request,
                                vxm_partial_file *partial, vxm_error *error)
{
    char *text;
    /* Fifteen digits give back the decimals that scanners write. */
    VXM_TRY(vxm_json_dump(json_loads(request->metadata->sidecar, 0, NULL),
                          JSON_INDENT(2) | JSON_REAL_PRECISION(15), &text, error));
    const size_t length = strlen(text);
    text[length] = '\n';
    vxm_strings made_folders = {0};
    vxm_file file = {0};
    vxm_status status =
        vxm_partial_file_create(partial, request->folder, name, &made_folders, &file, error);
    if (status == VXM_OK)
        status = vxm_file_write(&file, text, (int64_t)length + 1, 0, error);
    if (status == VXM_OK)
        status = vxm_file_finish(&file, error);
    vxm_file_close(&file);
    vxm_strings_clear(&made_folders);
    free(text);
    return status;
}

vxm_status vxm_sidecar_publish(vxm_partial_file *image, const vxm_file_request *request,
                               const atomic_bool *cancel, vxm_error *error)
{
    char *name = vxm_sidecar_name(request->name);
    vxm_partial_file partial = {0};
    vxm_status status = name ? VXM_OK : VXM_FAIL_MEMORY(error);
    if (name && request->metadata->sidecar && !says_the_same(name, request->metadata->sidecar))
        status = stage_sidecar(name, request, &partial, error);
    if (status == VXM_OK)
        status = vxm_partial_file_publish(image, request->name, request->overwrite, error);
    if (status == VXM_OK && partial.path)
        status = vxm_partial_file_publish(&partial, name, request->overwrite, error);
    vxm_partial_file_close(&partial);
    free(name);
    return status;
}
