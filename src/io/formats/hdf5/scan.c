/* Tomography: NXtomo, whose image_key sorts the frames of one dataset, and DataExchange, which has
 * a dataset for each kind. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "io/formats/hdf5/reading.h"
#include "io/layout/frames.h"
#include "io/meta/units.h"

/* With optics or a cone beam, a pixel covers less of the sample than of the camera. So the camera's
 * size never stands in for the sample's, even if that is left out for lack of a unit. Returns the
 * index of the place that had a size, looking from `first` on. */
static size_t read_pixel_size(const vxm_hdf5_input *input, const char *group, size_t first,
                              vxm_image_info *info)
{
    static const char *const places[][2] = {
        {"sample/x_pixel_size", "sample/y_pixel_size"},
        {"x_pixel_size", "y_pixel_size"},
        {"instrument/detector/x_pixel_size", "instrument/detector/y_pixel_size"},
        {"measurement/instrument/detector/actual_pixel_size_x",
         "measurement/instrument/detector/actual_pixel_size_y"}};
    size_t p = first;
    for (; p < VXM_COUNT_OF(places) && !*info->unit; p++) {
        bool has_size = false;
        for (int i = 0; i < 2; i++) {
            VXM_HANDLE dataset =
                H5Dopen2(input->file, vxm_hdf5_find_above(input->file, group, places[p][i]).text,
                         H5P_DEFAULT);
            const int a = vxm_axis_position(info, (char)('x' + i));
            double size;
            if (a < 0 || !vxm_hdf5_read_number(dataset, &size) || !vxm_usable_spacing(size))
                continue;
            has_size = true;
            size =
                vxm_usable_spacing(size * vxm_length_ratio(vxm_hdf5_get_unit(dataset).text, "um"));
            if (size > 0) {
                info->spacing[a] = size;
                vxm_spell_unit("um", info->unit);
            }
        }
        if (*info->unit || (has_size && p == 0))
            return p;
    }
    return p;
}

void vxm_hdf5_read_detector(const vxm_hdf5_input *input, const char *path, vxm_image_info *info)
{
    if (*vxm_hdf5_find_above(input->file, path, "instrument/detector/detectorSpecific").text ||
        *vxm_hdf5_find_above(input->file, path, "instrument/detector/module").text)
        read_pixel_size(input, path, 1, info);
}

/* Reads the pixel size, and tells whether it is the sample's and not the detector's too. */
static bool read_pixel_sizes(const vxm_hdf5_input *input, const char *group, vxm_image_info *info)
{
    vxm_image_info detector = *info;
    if (*info->unit || read_pixel_size(input, group, 0, info) != 0 || !*info->unit)
        return false;
    read_pixel_size(input, group, 1, &detector);
    const int x = vxm_axis_position(info, 'x');
    return x >= 0 && fabs(detector.spacing[x] - info->spacing[x]) > 1e-6 * info->spacing[x];
}

typedef struct angle_search {
    hid_t file;
    vxm_hdf5_text group;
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
        self->status = vxm_hdf5_read_angles(self->file, vxm_hdf5_join(self->group.text, name).text,
                                            self->count, self->angles, self->error);
    return *self->angles || self->status != VXM_OK;
}

static const char *const angle_places[] = {"sample/rotation_angle", "rotation_angle",
                                           "data/rotation_angle"};

static vxm_status find_nxtomo_angles(const vxm_hdf5_input *input, const vxm_hdf5_choice *choice,
                                     int64_t count, double **angles, vxm_error *error)
{
    for (size_t p = 0; p < VXM_COUNT_OF(angle_places) && !*angles; p++)
        VXM_TRY(vxm_hdf5_read_angles(
            input->file, vxm_hdf5_find_above(input->file, choice->scan.text, angle_places[p]).text,
            count, angles, error));
    return VXM_OK;
}

/* Beside the data in a group that plots it. */
static vxm_status find_plotted_angles(const vxm_hdf5_input *input, const vxm_hdf5_choice *choice,
                                      int64_t count, double **angles, vxm_error *error)
{
    angle_search self = {input->file, {""}, count, angles, VXM_OK, error};
    for (size_t i = 0; i < choice->aliases.count && !*angles && self.status == VXM_OK; i++) {
        self.group = vxm_hdf5_parent(choice->aliases.items[i]);
        VXM_HANDLE group = H5Gopen2(input->file, self.group.text, H5P_DEFAULT);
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

/* From a list with an angle for each frame whose key is from `lowest` to `highest`. */
static vxm_status find_angles_of_keys(const vxm_hdf5_input *input, const vxm_hdf5_choice *choice,
                                      int lowest, int highest, double **angles, vxm_error *error)
{
    int64_t listed = 0, kept = 0;
    for (int64_t i = 0; i < input->key_count; i++)
        listed += input->keys[i] >= lowest && input->keys[i] <= highest;
    if (listed)
        VXM_TRY(find_nxtomo_angles(input, choice, listed, angles, error));
    for (int64_t i = 0, at = 0; i < input->key_count && *angles; i++) {
        if (input->keys[i] == highest)
            (*angles)[kept++] = (*angles)[at];
        at += input->keys[i] >= lowest && input->keys[i] <= highest;
    }
    return VXM_OK;
}

/* From a list with an angle for each key, or else for each projection, with or without the
 * alignment frames. */
static vxm_status find_angles(const vxm_hdf5_input *input, const vxm_hdf5_choice *choice,
                              vxm_reader *reader, vxm_error *error)
{
    double **angles = &reader->metadata.angles;
    const int64_t count = input->key_count, *frames = reader->scan.projection_frames;
    const int64_t kept = reader->metadata.angle_count = reader->info.shape[0];
    const int shown = input->keys[frames[0]];
    VXM_TRY(find_nxtomo_angles(input, choice, count, angles, error));
    if (!*angles) {
        VXM_TRY(find_nxtomo_angles(input, choice, kept, angles, error));
        if (!*angles)
            VXM_TRY(find_angles_of_keys(input, choice, shown, shown, angles, error));
        if (!*angles && shown == VXM_PROJECTION_KEY)
            VXM_TRY(find_angles_of_keys(input, choice, VXM_ALIGNMENT_KEY, shown, angles, error));
        if (*angles)
            return VXM_OK;
        VXM_TRY(find_plotted_angles(input, choice, count, angles, error));
    }
    if (!*angles)
        return warn_of_lost_angles(input, choice->scan.text, count, error);
    for (int64_t i = 0; i < kept; i++)
        (*angles)[i] = (*angles)[frames[i]];
    return VXM_OK;
}

/* The length of a dataset's axis, before any missing frames are dropped. */
static int64_t declared_frames(const vxm_hdf5_input *input, const char *path, int axis)
{
    VXM_HANDLE dataset = H5Dopen2(input->file, path, H5P_DEFAULT);
    int64_t shape[VXM_MAX_AXES];
    const int ndim = vxm_hdf5_shape(dataset, shape);
    return ndim > axis && ndim <= VXM_MAX_AXES ? shape[axis] : 0;
}

static vxm_status read_keys(const vxm_hdf5_input *input, const char *path, int **keys,
                            int64_t *count, vxm_error *error)
{
    VXM_HANDLE dataset = H5Dopen2(input->file, path, H5P_DEFAULT);
    int64_t shape[VXM_MAX_AXES];
    if (dataset < 0)
        return vxm_set_missing_message(error, input, path), VXM_ERROR_IO;
    *count = vxm_hdf5_shape(dataset, shape) == 1 ? *shape : 0;
    if (*count > VXM_MAX_SCAN_FRAMES)
        return VXM_FAIL(error, VXM_ERROR_IO,
                        "%s: %s has %lld keys, but a scan has at most 2^24 frames: name the "
                        "dataset after :: to read it unsorted",
                        input->name, path, (long long)*count);
    *keys = calloc((size_t)*count + 1, sizeof **keys);
    if (!*keys)
        return VXM_FAIL_MEMORY(error);
    if (!vxm_hdf5_read_all(dataset, H5T_NATIVE_INT, *keys))
        return VXM_FAIL_HDF5(error, input->name, "read");
    return VXM_OK;
}

/* The frames that ESRF's scans take on the way back, to check for drift, have the image_key of a
 * projection. Only image_key_control tells them apart. */
static vxm_status mark_alignment_frames(const vxm_hdf5_input *input, const char *group, int *keys,
                                        int64_t count, vxm_error *error)
{
    vxm_hdf5_text path = vxm_hdf5_join(group, "image_key_control");
    VXM_HANDLE holder = H5Gopen2(input->file, group, H5P_DEFAULT);
    if (!vxm_hdf5_has_link(input->file, path.text) && !vxm_hdf5_is_class(holder, "NXdetector"))
        path = vxm_hdf5_find_above(input->file, group, "instrument/detector/image_key_control");
    if (!vxm_hdf5_has_link(input->file, path.text))
        path = vxm_hdf5_find_above(input->file, group, "data/image_key_control");
    if (!*path.text)
        return VXM_OK;
    int *controls = NULL;
    int64_t control_count = 0;
    const vxm_status status = read_keys(input, path.text, &controls, &control_count, error);
    for (int64_t i = 0; status == VXM_OK && i < vxm_min(count, control_count); i++)
        if (controls[i] == VXM_ALIGNMENT_KEY && keys[i] == VXM_PROJECTION_KEY)
            keys[i] = VXM_ALIGNMENT_KEY;
    free(controls);
    return status;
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
    int shown = VXM_PROJECTION_KEY;
    while (frames && shown < VXM_INVALID_KEY && !(count = list_frames(keys, total, shown, frames)))
        shown++;
    const vxm_status status = !frames ? VXM_FAIL_MEMORY(error)
                              : count ? vxm_frames_reader(all, frames, count, true, reader, error)
                                      : VXM_FAIL(error, VXM_ERROR_IO,
                                                 "%s: image_key marks every frame as invalid: name "
                                                 "the dataset after :: to read it unsorted",
                                                 input->name);
    vxm_scan_fields *scan = &(*reader)->scan;
    scan->projection_frames = frames;
    VXM_TRY(status);
    scan->flat_frames = malloc((size_t)total * sizeof *frames);
    scan->dark_frames = malloc((size_t)total * sizeof *frames);
    scan->length = input->key_count;
    scan->lacks_projections = shown != VXM_PROJECTION_KEY;
    if (!scan->flat_frames || !scan->dark_frames)
        return VXM_FAIL_MEMORY(error);
    if ((count = list_frames(keys, total, VXM_DARK_KEY, scan->dark_frames)))
        VXM_TRY(vxm_frames_reader(all, scan->dark_frames, count, false, &scan->darks, error));
    if ((count = list_frames(keys, total, VXM_FLAT_KEY, scan->flat_frames)))
        VXM_TRY(vxm_frames_reader(all, scan->flat_frames, count, false, &scan->flats, error));
    if (shown == VXM_PROJECTION_KEY)
        return VXM_OK;
    return vxm_strings_add(input->warnings, error,
                           "%s: holds no projections, so its %s are the image", input->name,
                           shown == VXM_FLAT_KEY ? "flats" : "darks");
}

/* `input` has the keys. */
static vxm_status open_sorted(const vxm_hdf5_input *input, const vxm_hdf5_choice *choice,
                              const char *key_path, vxm_reader **reader, vxm_error *error)
{
    const size_t earlier_warnings = input->warnings->count;
    VXM_TRY(vxm_hdf5_open_dataset(input, choice->data.text, reader, error));
    const int64_t frames = (*reader)->info.shape[0], count = input->key_count;
    /* Keys are written ahead for all the frames, or else each just before its frame. */
    const int64_t needed =
        count <= frames + 1 ? frames : declared_frames(input, choice->data.text, 0);
    if (count < needed)
        return VXM_FAIL(
            error, VXM_ERROR_IO,
            "%s: %s has %lld keys for %lld frames: name the dataset after :: to read it unsorted",
            input->name, key_path, (long long)count, (long long)needed);
    if (count > frames && input->warnings->count == earlier_warnings)
        VXM_TRY(vxm_strings_add(input->warnings, error,
                                "%s: the scan was cut short: %lld of its %lld frames are missing",
                                input->name, (long long)(count - frames), (long long)count));
    /* Whatever the file calls its axes, the keys go along the first. */
    memcpy((*reader)->info.axes, "zyx", 4);
    VXM_TRY(sort_frames(input, input->keys, reader, error));
    VXM_TRY(vxm_hdf5_read_monitor(input, choice->scan.text, frames, *reader, error));
    return find_angles(input, choice, *reader, error);
}

static vxm_status open_nxtomo(const vxm_hdf5_input *input, const vxm_hdf5_choice *choice,
                              const char *key_path, vxm_reader **reader, vxm_error *error)
{
    int *keys = NULL;
    vxm_hdf5_input keyed = *input;
    vxm_status status = read_keys(input, key_path, &keys, &keyed.key_count, error);
    keyed.keys = keys;
    if (status == VXM_OK)
        status = mark_alignment_frames(input, choice->scan.text, keys, keyed.key_count, error);
    if (status == VXM_OK)
        status = open_sorted(&keyed, choice, key_path, reader, error);
    free(keys);
    return status;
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
    /* areaDetector makes both datasets, whether or not it takes such frames. */
    if (vxm_hdf5_is_unwritten(*field)) {
        vxm_reader_free(*field);
        *field = NULL;
        return vxm_strings_add(input->warnings, error,
                               "%s: nothing was ever written to %s, so it is left out", input->name,
                               path.text);
    }
    return vxm_reader_note_files_of(data, *field, error);
}

static vxm_status open_exchange(const vxm_hdf5_input *input, const vxm_hdf5_choice *choice,
                                vxm_reader **reader, vxm_error *error)
{
    const char *group = choice->scan.text;
    VXM_TRY(vxm_hdf5_open_dataset(input, choice->data.text, reader, error));
    vxm_reader *data = *reader;
    VXM_TRY(open_field(input, group, "data_white", data, &data->scan.flats, error));
    VXM_TRY(open_field(input, group, "data_dark", data, &data->scan.darks, error));
    const vxm_hdf5_text theta = vxm_hdf5_join(group, "theta");
    const int stack = vxm_stack_position(&data->info);
    if (stack < 0 || !vxm_hdf5_has_link(input->file, theta.text))
        return VXM_OK;
    data->metadata.angle_count = data->info.shape[stack];
    VXM_TRY(vxm_hdf5_read_angles(input->file, theta.text, data->metadata.angle_count,
                                 &data->metadata.angles, error));
    /* An aborted scan may have the angles of all that it was to take. */
    if (!data->metadata.angles)
        VXM_TRY(vxm_hdf5_read_angles(input->file, theta.text,
                                     declared_frames(input, choice->data.text, stack),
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
    VXM_TRY(vxm_hdf5_has_link(input->file, keys.text)
                ? open_nxtomo(input, choice, keys.text, reader, error)
                : open_exchange(input, choice, reader, error));
    vxm_beam *beam = &(*reader)->metadata.beam;
    /* Our own files have it as an attribute of the frames. */
    const bool was_at_sample = beam->pixel_is_at_sample;
    *beam = vxm_hdf5_read_beam(input->file, choice->scan.text);
    beam->pixel_is_at_sample =
        read_pixel_sizes(input, choice->scan.text, &(*reader)->info) || was_at_sample;
    return VXM_OK;
}
