/* Opening a file, and what its attributes say of an image. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "io/formats/hdf5/columns.h"
#include "io/formats/hdf5/reading.h"
#include "io/meta/labels_json.h"
#include "io/meta/units.h"

/* "zyx", "theta:y:x" or a list of names. False unless there is one for each axis. */
static bool read_names(hid_t object, const char *attribute, int ndim, vxm_string *names)
{
    vxm_hdf5_text first = vxm_hdf5_get_text(object, attribute, 0);
    const bool are_letters =
        strlen(first.text) == (size_t)ndim && !first.text[strspn(first.text, "ptczyxPTCZYX")];
    const bool is_list = !are_letters && !strpbrk(first.text, ":,");
    char *rest = first.text;
    bool any = false;
    for (int a = 0; a < ndim; a++) {
        const vxm_hdf5_text item = vxm_hdf5_get_text(object, attribute, a);
        const char *name = is_list ? item.text : are_letters ? first.text + a : strsep(&rest, ":,");
        if (!name)
            return false;
        snprintf(names[a].text, sizeof names[a].text, "%.*s", are_letters ? 1 : 100,
                 name + strspn(name, " "));
        any |= *name != '\0';
    }
    return any;
}

/* ilastik's and VIGRA's: JSON, of which only the keys matter. */
static bool read_axis_tags(hid_t dataset, int ndim, vxm_string *names)
{
    const vxm_hdf5_text tags = vxm_hdf5_get_text(dataset, "axistags", 0);
    int found = 0;
    for (const char *at = tags.text; (at = strstr(at, "\"key\"")) && found < ndim; found++) {
        at += 5 + strspn(at + 5, ": \"");
        snprintf(names[found].text, sizeof names[found].text, "%.*s", (int)strcspn(at, "\""), at);
    }
    return found == ndim;
}

/* The values that a list of `count` numbers stands for. */
static vxm_status read_list(hid_t file, const char *path, hid_t dataset, int64_t count,
                            double *values, vxm_error *error)
{
    vxm_stored stored = vxm_stored_of(VXM_FLOAT64);
    VXM_TRY(vxm_hdf5_read_packing(file, path, dataset, &stored, error));
    if (!vxm_hdf5_read_all(dataset, H5T_NATIVE_DOUBLE, values))
        return VXM_FAIL_HDF5(error, path, "read");
    const int64_t stride = sizeof *values;
    if (stored.slope == 0)
        return VXM_OK;
    return vxm_unpack(&stored, path, 1, &count, values, &stride, values, &stride, error);
}

/* From an NXdata axis whose positions are evenly spaced. */
static void read_positions(hid_t file, const char *path, int a, vxm_image_info *info)
{
    enum { MOST = 1 << 20 };
    VXM_HANDLE axis = H5Dopen2(file, path, H5P_DEFAULT);
    const vxm_hdf5_text unit = vxm_hdf5_get_unit(axis);
    int64_t count[VXM_MAX_AXES];
    if (!*unit.text || vxm_hdf5_shape(axis, count) != 1 || *count != info->shape[a] || *count < 2 ||
        *count > MOST)
        return;
    double *places = malloc((size_t)*count * sizeof *places);
    bool even = places && read_list(file, path, axis, *count, places, NULL) == VXM_OK;
    const double step = even ? (places[*count - 1] - places[0]) / (double)(*count - 1) : 0;
    for (int64_t i = 0; even && i < *count; i++)
        even = fabs(places[i] - places[0] - (double)i * step) <= 0.01 * fabs(step);
    free(places);
    const bool spatial = vxm_spatial_number(info->axes[a]) >= 0;
    if (even && spatial && !*info->unit && vxm_length_ratio(unit.text, "um") > 0)
        vxm_spell_unit(unit.text, info->unit);
    if (even && (spatial || info->axes[a] == 't'))
        info->spacing[a] = fabs(step) * (spatial ? vxm_length_ratio(unit.text, info->unit)
                                                 : vxm_seconds_in(unit.text));
}

void vxm_hdf5_read_axes(const vxm_hdf5_input *input, const char *path, hid_t dataset,
                        vxm_reader *reader)
{
    vxm_image_info *info = &reader->info;
    VXM_HANDLE group = H5Gopen2(input->file, vxm_hdf5_parent(path).text, H5P_DEFAULT);
    const int ndim = info->ndim;
    const bool is_signal = vxm_hdf5_is_signal(input->file, path);
    vxm_string words[VXM_MAX_AXES] = {{""}};
    const char *const names[] = {words[0].text, words[1].text, words[2].text,
                                 words[3].text, words[4].text, words[5].text};
    if (ndim == 3 &&
        !strcmp(vxm_hdf5_get_text(dataset, "INTERLACE_MODE", 0).text, "INTERLACE_PIXEL"))
        memcpy(info->axes, "yxc", 4);
    else if (vxm_is_velox_image(input->file, path, dataset))
        memcpy(info->axes, "yxt", 4);
    else if (read_names(dataset, "axes", ndim, words) ||
             read_names(dataset, "DIMENSION_LABELS", ndim, words) ||
             read_axis_tags(dataset, ndim, words) ||
             (is_signal && read_names(group, "axes", ndim, words)))
        vxm_name_axes(info, names);
    reader->is_bare = !info->axes[0];
    vxm_image_info named = *info;
    if (vxm_check_info(&named, NULL) != VXM_OK)
        return;
    memcpy(info->axes, named.axes, sizeof named.axes);
    if (vxm_hdf5_get_numbers(dataset, "spacing", info->spacing, ndim) &&
        H5Aexists(dataset, "voxmill_version") > 0) {
        vxm_spell_unit(vxm_hdf5_get_text(dataset, "spacing_unit", 0).text, info->unit);
        return;
    }
    memset(info->spacing, 0, sizeof info->spacing);
    double sizes[3];
    for (int count = 2; count <= 3; count++) {
        for (int a = 0; a < ndim && vxm_hdf5_get_numbers(dataset, "element_size_um", sizes, count);
             a++) {
            const int spatial = vxm_spatial_number(info->axes[a]);
            info->spacing[a] = spatial >= 0 && spatial < count ? sizes[count - 1 - spatial] : 0;
            vxm_spell_unit("um", info->unit);
        }
    }
    if (is_signal && !*info->unit &&
        (read_names(group, "axes", ndim, words) || read_names(dataset, "axes", ndim, words)))
        for (int a = 0; a < ndim; a++)
            read_positions(input->file, vxm_hdf5_join(vxm_hdf5_parent(path).text, names[a]).text, a,
                           info);
}

vxm_status vxm_hdf5_read_list(hid_t file, const char *path, int64_t count, double **values,
                              vxm_error *error)
{
    VXM_HANDLE dataset = H5Dopen2(file, path, H5P_DEFAULT);
    int64_t shape[VXM_MAX_AXES];
    if (vxm_hdf5_shape(dataset, shape) != 1 || *shape != count)
        return VXM_OK;
    VXM_HANDLE settings = H5Dget_create_plist(dataset);
    if (H5Pget_layout(settings) != H5D_VIRTUAL && !H5Dget_storage_size(dataset))
        return VXM_OK;
    *values = calloc((size_t)count, sizeof **values);
    return *values ? read_list(file, path, dataset, count, *values, error) : VXM_FAIL_MEMORY(error);
}

vxm_status vxm_hdf5_read_angles(hid_t file, const char *path, int64_t count, double **angles,
                                vxm_error *error)
{
    VXM_HANDLE dataset = H5Dopen2(file, path, H5P_DEFAULT);
    int64_t shape[VXM_MAX_AXES];
    if (vxm_hdf5_shape(dataset, shape) != 1 || *shape != count)
        return VXM_OK;
    if (count > VXM_MAX_SCAN_FRAMES)
        return VXM_FAIL(error, VXM_ERROR_IO,
                        "%s: %s has %lld angles, but a scan has at most 2^24 frames: split it, or "
                        "remove the angles",
                        vxm_hdf5_file_name(dataset).text, path, (long long)count);
    VXM_TRY(vxm_hdf5_read_list(file, path, count, angles, error));
    const bool in_radians = *angles && !strncasecmp(vxm_hdf5_get_unit(dataset).text, "rad", 3);
    for (int64_t i = 0; i < count && in_radians; i++)
        (*angles)[i] *= 180 / M_PI;
    return VXM_OK;
}

/* They lie beside the dataset itself, wherever a link to it is. */
static vxm_status read_own_angles(hid_t file, const char *path, hid_t dataset, const char *name,
                                  vxm_metadata *metadata, vxm_error *error)
{
    H5L_info_t link;
    H5O_info_t about;
    const vxm_hdf5_text beside = vxm_hdf5_join(vxm_hdf5_parent(path).text, name);
    if ((H5Lget_info(file, path, &link, H5P_DEFAULT) >= 0 && link.type == H5L_TYPE_HARD &&
         vxm_hdf5_has_link(file, beside.text)) ||
        H5Oget_info2(dataset, &about, H5O_INFO_BASIC) < 0)
        return vxm_hdf5_read_angles(file, beside.text, metadata->angle_count, &metadata->angles,
                                    error);
    /* A handle that no path led to is named by a search of the file that holds it. */
    VXM_HANDLE itself = H5Oopen_by_addr(dataset, about.addr);
    VXM_HANDLE holder = H5Iget_file_id(dataset);
    vxm_hdf5_text home = {""};
    H5Iget_name(itself, home.text, sizeof home.text);
    return vxm_hdf5_read_angles(holder, vxm_hdf5_join(vxm_hdf5_parent(home.text).text, name).text,
                                metadata->angle_count, &metadata->angles, error);
}

/* `channel_names` is the plainer of the two, so it is the one that users edit. */
static vxm_status read_labels(hid_t dataset, vxm_reader *reader, vxm_error *error)
{
    char *text = vxm_hdf5_get_whole_text(dataset, VXM_LABELS_KEY);
    const vxm_status status = vxm_labels_from_text(text, &reader->info, &reader->metadata, error);
    free(text);
    VXM_TRY(status);
    vxm_labels *labels = &reader->metadata.labels[vxm_labels_slot('c')];
    const int64_t count = vxm_length_along(&reader->info, 'c');
    if (count > VXM_HDF5_MAX_CHANNEL_NAMES || H5Aexists(dataset, "channel_names") <= 0)
        return VXM_OK;
    vxm_labels stated = *labels;
    vxm_status named = VXM_OK;
    *labels = (vxm_labels){0};
    for (int c = 0; c < count && named == VXM_OK; c++) {
        vxm_hdf5_text name = vxm_hdf5_get_text(dataset, "channel_names", c);
        vxm_index_label label =
            c < stated.count ? stated.items[c] : (vxm_index_label){.name = NULL};
        label.name = name.text;
        named = vxm_labels_add(labels, label, error);
    }
    vxm_labels_clear(&stated);
    return named;
}

/* A dataset of stats has the axes of its groups, and a general table's column is just a list. */
static void note_column(hid_t dataset, vxm_reader *reader)
{
    const vxm_hdf5_text groups = vxm_hdf5_get_text(dataset, "per", 0);
    const bool is_of_groups =
        *groups.text && vxm_rename_axes(&reader->info, groups.text, NULL) == VXM_OK;
    const vxm_hdf5_text table = vxm_hdf5_get_text(dataset, VXM_HDF5_TABLE, 0);
    if (is_of_groups ||
        (reader->info.ndim == 1 && *table.text && strcmp(table.text, "histogram") != 0))
        reader->column = VXM_COLUMN;
    reader->is_bare &= !is_of_groups;
}

vxm_status vxm_hdf5_read_metadata(const vxm_hdf5_input *input, const char *path, vxm_reader *reader,
                                  vxm_error *error)
{
    VXM_HANDLE dataset = H5Dopen2(input->file, path, H5P_DEFAULT);
    vxm_metadata *metadata = &reader->metadata;
    if (H5Aexists(dataset, "voxmill_version") <= 0)
        return VXM_OK;
    note_column(dataset, reader);
    for (int f = 0; f < 2; f++) {
        double affine[VXM_AFFINE_NUMBERS], code;
        if (vxm_hdf5_get_numbers(dataset, f ? "sform" : "qform", affine, VXM_AFFINE_NUMBERS) &&
            vxm_hdf5_get_numbers(dataset, f ? "sform_code" : "qform_code", &code, 1) && code > 0 &&
            code < 100)
            *(f ? &metadata->sform : &metadata->qform) = vxm_form_of_affine((int)code, affine);
    }
    metadata->has_origin = vxm_hdf5_get_numbers(dataset, "origin_xyz", metadata->origin, 3);
    double number;
    if (vxm_hdf5_get_numbers(dataset, "energy_kev", &number, 1))
        metadata->beam.energy = vxm_usable_spacing(number);
    if (vxm_hdf5_get_numbers(dataset, "distance_m", &number, 1))
        metadata->beam.distance = vxm_usable_spacing(number);
    metadata->beam.pixel_is_at_sample =
        vxm_hdf5_get_numbers(dataset, "pixel_is_at_sample", &number, 1) && number == 1;
    metadata->objects = vxm_objects_named(vxm_hdf5_get_text(dataset, "voxmill_labels", 0).text);
    VXM_TRY(read_labels(dataset, reader, error));
    const vxm_hdf5_text angles = vxm_hdf5_get_text(dataset, "rotation_angle", 0);
    const int stack = vxm_stack_position(&reader->info);
    if (!*angles.text || stack < 0 || metadata->angles)
        return VXM_OK;
    metadata->angle_count = reader->info.shape[stack];
    return read_own_angles(input->file, path, dataset, angles.text, metadata, error);
}

/* A dataset that is still open would keep its settings when it is opened with ours. */
static bool is_group(hid_t file, const char *path)
{
    VXM_HANDLE named = H5Oopen(file, path, H5P_DEFAULT);
    return named >= 0 && H5Iget_type(named) == H5I_GROUP;
}

static vxm_status open_image(const vxm_hdf5_input *input, const char *part, vxm_hdf5_choice *choice,
                             vxm_reader **reader, vxm_error *error)
{
    if (strstr(part, "&slice="))
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "%s: a name takes no slice: start the pipeline with crop", input->name);
    const vxm_string level = vxm_imaris_find_level(input->file, part);
    if (*level.text)
        return vxm_imaris_open(input, part, level.text, reader, error);
    const vxm_hdf5_text path = vxm_hdf5_join(part, "");
    choice->data = path;
    const bool is_chosen = is_group(input->file, path.text);
    if (is_chosen)
        VXM_TRY(vxm_hdf5_choose(input, path.text, choice, error));
    const char *frames = *choice->blocks.text ? choice->blocks.text : choice->data.text;
    VXM_TRY(*choice->blocks.text ? vxm_dectris_open(input, frames, reader, error)
            : *choice->scan.text ? vxm_hdf5_open_scan(input, choice, reader, error)
                                 : vxm_hdf5_open_dataset(input, frames, reader, error));
    if (!*choice->scan.text && (is_chosen || !strncmp(frames, "/entry/data/data", 16)))
        vxm_hdf5_read_detector(input, frames, &(*reader)->info);
    return *choice->blocks.text ? VXM_OK : vxm_hdf5_read_metadata(input, frames, *reader, error);
}

vxm_status vxm_hdf5_open(vxm_file *file, const char *part, vxm_strings *warnings,
                         vxm_opened_file *opened, vxm_error *error)
{
    VXM_HDF5_TURN;
    VXM_HANDLE handle = vxm_hdf5_file(file->name, H5F_ACC_RDONLY, true);
    vxm_hdf5_choice choice = {.data = {""}};
    const vxm_hdf5_input input = {.file = handle,
                                  .name = file->name,
                                  .warnings = warnings,
                                  .fills_missing = opened->reading.fills_missing};
    const vxm_status status = handle < 0
                                  ? VXM_FAIL_HDF5(error, file->name, "open")
                                  : open_image(&input, part, &choice, &opened->reader, error);
    if (status != VXM_OK)
        vxm_reader_free(opened->reader);
    vxm_strings_clear(&choice.aliases);
    vxm_file_close(file);
    return status;
}
