/* Tomography: NXtomo, whose image_key sorts the frames of one dataset, and DataExchange, which has
 * a dataset for each kind. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "io/frames.h"
#include "io/hdf5/reading.h"
#include "io/units.h"

enum { PROJECTION, FLAT, DARK, INVALID };

/* Looks for `name` in the group and in each one above it. */
static vxm_hdf5_text find_above(hid_t file, const char *group, const char *name)
{
    for (vxm_hdf5_text at = vxm_hdf5_join(group, "");; at = vxm_hdf5_parent(at.text)) {
        const vxm_hdf5_text path = vxm_hdf5_join(at.text, name);
        if (H5Oexists_by_name(file, path.text, H5P_DEFAULT) > 0)
            return path;
        if (!at.text[1])
            return (vxm_hdf5_text){""};
    }
}

static void read_pixel_size(const vxm_hdf5_input *input, const char *group, vxm_image_info *info)
{
    static const char *const places[][2] = {
        {"x_pixel_size", "y_pixel_size"},
        {"instrument/detector/x_pixel_size", "instrument/detector/y_pixel_size"},
        {"measurement/instrument/detector/actual_pixel_size_x",
         "measurement/instrument/detector/actual_pixel_size_y"}};
    for (size_t p = 0; p < VXM_COUNT_OF(places) && !*info->unit; p++) {
        for (int i = 0; i < 2; i++) {
            VXM_HANDLE dataset = H5Dopen2(
                input->file, find_above(input->file, group, places[p][i]).text, H5P_DEFAULT);
            const vxm_hdf5_text unit = vxm_hdf5_get_unit(dataset);
            const int a = vxm_axis_position(info, (char)('x' + i));
            int64_t shape[VXM_MAX_AXES];
            const int ndim = vxm_hdf5_shape(dataset, shape);
            double size;
            if (a < 0 || ndim < 0 || ndim > 1 || vxm_product(shape, ndim) != 1 ||
                H5Dread(dataset, H5T_NATIVE_DOUBLE, H5S_ALL, H5S_ALL, H5P_DEFAULT, &size) < 0)
                continue;
            size *= vxm_length_ratio(unit.text, "um");
            if (size > 0 && isfinite(size)) {
                info->spacing[a] = size;
                vxm_spell_unit("um", info->unit);
            }
        }
    }
}

typedef struct angle_search {
    int64_t count;
    double **angles;
    vxm_status status;
    vxm_error *error;
} angle_search;

static herr_t try_as_angles(hid_t group, const char *name, const H5L_info_t *link, void *user)
{
    angle_search *self = user;
    if (strcasestr(name, "theta") || strcasestr(name, "angle") || strcasestr(name, "rot") ||
        strcasestr(name, "omega"))
        self->status = vxm_hdf5_read_angles(group, name, self->count, self->angles, self->error);
    return *self->angles || self->status != VXM_OK;
}

static const char *const angle_places[] = {"sample/rotation_angle", "rotation_angle",
                                           "data/rotation_angle"};

static vxm_status find_nxtomo_angles(const vxm_hdf5_input *input, const vxm_hdf5_choice *choice,
                                     int64_t count, double **angles, vxm_error *error)
{
    for (size_t p = 0; p < VXM_COUNT_OF(angle_places) && !*angles; p++)
        VXM_TRY(vxm_hdf5_read_angles(
            input->file, find_above(input->file, choice->scan.text, angle_places[p]).text, count,
            angles, error));
    return VXM_OK;
}

/* Beside the data in a group that plots it. */
static vxm_status find_plotted_angles(const vxm_hdf5_input *input, const vxm_hdf5_choice *choice,
                                      int64_t count, double **angles, vxm_error *error)
{
    angle_search self = {count, angles, VXM_OK, error};
    for (size_t i = 0; i < choice->aliases.count && !*angles && self.status == VXM_OK; i++) {
        VXM_HANDLE group =
            H5Gopen2(input->file, vxm_hdf5_parent(choice->aliases.items[i]).text, H5P_DEFAULT);
        if (!try_as_angles(group, vxm_hdf5_get_text(group, "axes", 0).text, NULL, &self) &&
            *vxm_hdf5_get_text(group, "signal", 0).text)
            H5Literate(group, H5_INDEX_NAME, H5_ITER_INC, NULL, try_as_angles, &self);
    }
    return self.status;
}

static vxm_status warn_of_lost_angles(const vxm_hdf5_input *input, const char *group, int64_t count,
                                      vxm_error *error)
{
    for (vxm_hdf5_text at = vxm_hdf5_join(group, "");; at = vxm_hdf5_parent(at.text)) {
        for (size_t p = 0; p < VXM_COUNT_OF(angle_places); p++) {
            const vxm_hdf5_text path = vxm_hdf5_join(at.text, angle_places[p]);
            if (!vxm_hdf5_has_link(input->file, path.text))
                continue;
            VXM_HANDLE dataset = H5Oopen(input->file, path.text, H5P_DEFAULT);
            if (dataset < 0)
                return vxm_strings_add(input->warnings, error,
                                       "%s: %s cannot be opened, so the angles are left out",
                                       input->name, path.text);
            return vxm_strings_add(
                input->warnings, error,
                "%s: %s holds neither an angle for each of the %lld frames nor one "
                "for each projection, so it is left out",
                input->name, path.text, (long long)count);
        }
        if (!at.text[1])
            return VXM_OK;
    }
}

/* From a list with an angle for each of the `count` keys, or else for each projection. */
static vxm_status find_angles(const vxm_hdf5_input *input, const vxm_hdf5_choice *choice,
                              int64_t count, vxm_reader *reader, vxm_error *error)
{
    double **angles = &reader->metadata.angles;
    const int64_t kept = reader->metadata.angle_count = reader->info.shape[0];
    VXM_TRY(find_nxtomo_angles(input, choice, count, angles, error));
    if (!*angles) {
        VXM_TRY(find_nxtomo_angles(input, choice, kept, angles, error));
        if (*angles)
            return VXM_OK;
        VXM_TRY(find_plotted_angles(input, choice, count, angles, error));
    }
    if (!*angles)
        return warn_of_lost_angles(input, choice->scan.text, count, error);
    for (int64_t i = 0; i < kept; i++)
        (*angles)[i] = (*angles)[reader->scan.projection_frames[i]];
    return VXM_OK;
}

static vxm_status read_keys(const vxm_hdf5_input *input, const char *path, int64_t frames,
                            int **keys, int64_t *count, vxm_error *error)
{
    VXM_HANDLE dataset = H5Dopen2(input->file, path, H5P_DEFAULT);
    int64_t shape[VXM_MAX_AXES];
    if (dataset < 0)
        return vxm_set_missing_message(error, input, path), VXM_ERROR_IO;
    *count = vxm_hdf5_shape(dataset, shape) == 1 ? *shape : 0;
    if (*count > VXM_MOST_SCAN_FRAMES)
        return VXM_FAIL(error, VXM_ERROR_IO,
                        "%s: %s has %lld keys, but a scan has at most 2^24 frames: name the "
                        "dataset after :: to read it unsorted",
                        input->name, path, (long long)*count);
    if (*count < frames)
        return VXM_FAIL(
            error, VXM_ERROR_IO,
            "%s: %s has %lld keys for %lld frames: name the dataset after :: to read it unsorted",
            input->name, path, (long long)*count, (long long)frames);
    *keys = calloc((size_t)*count, sizeof **keys);
    if (!*keys)
        return VXM_FAIL_MEMORY(error);
    if (H5Dread(dataset, H5T_NATIVE_INT, H5S_ALL, H5S_ALL, H5P_DEFAULT, *keys) < 0)
        return VXM_FAIL_HDF5(error, input->name, "read");
    if (*count == frames)
        return VXM_OK;
    return vxm_strings_add(input->warnings, error,
                           "%s: the scan was cut short: %lld of its %lld frames are missing",
                           input->name, (long long)(*count - frames), (long long)*count);
}

static int64_t list_frames(const int *keys, int64_t count, int key, int64_t *frames)
{
    int64_t found = 0;
    for (int64_t i = 0; i < count; i++)
        if (keys[i] == key)
            frames[found++] = i;
    return found;
}

/* Makes `*reader`, which has all the frames, one of the projections. A file of nothing but flats or
 * darks has those as its image. */
static vxm_status sort_frames(const vxm_hdf5_input *input, const int *keys, vxm_reader **reader,
                              vxm_error *error)
{
    vxm_reader *all = *reader;
    const int64_t total = all->info.shape[0];
    int64_t *frames = calloc((size_t)total, sizeof *frames), count = 0;
    int shown = PROJECTION;
    while (frames && shown < INVALID && !(count = list_frames(keys, total, shown, frames)))
        shown++;
    const vxm_status status = !frames ? VXM_FAIL_MEMORY(error)
                              : count ? vxm_frames_reader(all, frames, count, true, reader, error)
                                      : VXM_FAIL(error, VXM_ERROR_IO,
                                                 "%s: image_key marks every frame as invalid: name "
                                                 "the dataset after :: to read it unsorted",
                                                 input->name);
    vxm_scan *scan = &(*reader)->scan;
    scan->projection_frames = frames;
    VXM_TRY(status);
    scan->flat_frames = malloc((size_t)total * sizeof *frames);
    if (!scan->flat_frames)
        return VXM_FAIL_MEMORY(error);
    if ((count = list_frames(keys, total, DARK, scan->flat_frames)))
        VXM_TRY(vxm_frames_reader(all, scan->flat_frames, count, false, &scan->darks, error));
    if ((count = list_frames(keys, total, FLAT, scan->flat_frames)))
        VXM_TRY(vxm_frames_reader(all, scan->flat_frames, count, false, &scan->flats, error));
    if (shown == PROJECTION)
        return VXM_OK;
    return vxm_strings_add(input->warnings, error,
                           "%s: holds no projections, so its %s are the image", input->name,
                           shown == FLAT ? "flats" : "darks");
}

static vxm_status open_nxtomo(const vxm_hdf5_input *input, const vxm_hdf5_choice *choice,
                              const char *key_path, vxm_reader **reader, vxm_error *error)
{
    int *keys = NULL;
    int64_t count = 0;
    /* Whatever the file calls its axes, the keys go along the first. */
    memcpy((*reader)->info.axes, "zyx", 4);
    vxm_status status = read_keys(input, key_path, (*reader)->info.shape[0], &keys, &count, error);
    if (status == VXM_OK)
        status = sort_frames(input, keys, reader, error);
    free(keys);
    VXM_TRY(status);
    return find_angles(input, choice, count, *reader, error);
}

static vxm_status open_field(const vxm_hdf5_input *input, const char *group, const char *name,
                             vxm_reader *data, vxm_reader **field, vxm_error *error)
{
    const vxm_hdf5_text path = vxm_hdf5_join(group, name);
    VXM_HANDLE dataset = H5Dopen2(input->file, path.text, H5P_DEFAULT);
    int64_t shape[VXM_MAX_AXES];
    if (!vxm_hdf5_has_link(input->file, path.text) ||
        (vxm_hdf5_shape(dataset, shape) == 3 && !vxm_product(shape, 3)))
        return VXM_OK;
    VXM_TRY(vxm_hdf5_open_dataset(input, path.text, field, error));
    return vxm_reader_note_files_of(data, *field, error);
}

static vxm_status open_exchange(const vxm_hdf5_input *input, const char *group, vxm_reader *data,
                                vxm_error *error)
{
    VXM_TRY(open_field(input, group, "data_white", data, &data->scan.flats, error));
    VXM_TRY(open_field(input, group, "data_dark", data, &data->scan.darks, error));
    const vxm_hdf5_text theta = vxm_hdf5_join(group, "theta");
    const int stack = vxm_stack_position(&data->info);
    if (stack < 0 || !vxm_hdf5_has_link(input->file, theta.text))
        return VXM_OK;
    data->metadata.angle_count = data->info.shape[stack];
    VXM_TRY(vxm_hdf5_read_angles(input->file, theta.text, data->metadata.angle_count,
                                 &data->metadata.angles, error));
    if (data->metadata.angles)
        return VXM_OK;
    return vxm_strings_add(
        input->warnings, error,
        "%s: %s does not hold an angle for each of the %lld projections, so it is left out",
        input->name, theta.text, (long long)data->metadata.angle_count);
}

vxm_status vxm_hdf5_open_scan(const vxm_hdf5_input *input, const vxm_hdf5_choice *choice,
                              vxm_reader **reader, vxm_error *error)
{
    const vxm_hdf5_text keys = vxm_hdf5_join(choice->scan.text, "image_key");
    VXM_TRY(vxm_hdf5_open_dataset(input, choice->data.text, reader, error));
    VXM_TRY(vxm_hdf5_has_link(input->file, keys.text)
                ? open_nxtomo(input, choice, keys.text, reader, error)
                : open_exchange(input, choice->scan.text, *reader, error));
    read_pixel_size(input, choice->scan.text, &(*reader)->info);
    return VXM_OK;
}
