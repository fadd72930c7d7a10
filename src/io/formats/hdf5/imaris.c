/* Imaris (.ims) keeps each volume at /DataSet/ResolutionLevel L/TimePoint T/Channel C/Data, padded
 * to whole chunks, and describes them all in /DataSetInfo. Its attributes are lists of characters.
 */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "io/formats/hdf5/volumes.h"
#include "io/meta/units.h"

static vxm_string get_text(hid_t group, const char *name)
{
    char *whole = vxm_hdf5_get_whole_text(group, name);
    vxm_string text;
    snprintf(text.text, sizeof text.text, "%s", whole ? whole : "");
    free(whole);
    return text;
}

/* False unless the attribute starts with that many finite numbers. */
static bool get_numbers(hid_t group, const char *name, double *numbers, int count)
{
    const vxm_string text = get_text(group, name);
    const char *at = text.text;
    for (int i = 0; i < count && at; i++) {
        at = vxm_scan_number(at + strspn(at, " "), &numbers[i]);
        at = at && isfinite(numbers[i]) ? at : NULL;
    }
    return at && (!*at || *at == ' ');
}

/* The attribute whose name is `stem` and then `last`; NaN if it is no number. */
static double get_number(hid_t group, const char *stem, int last)
{
    vxm_string name;
    snprintf(name.text, sizeof name.text, "%s%c", stem, last);
    double number;
    return get_numbers(group, name.text, &number, 1) ||
                   vxm_hdf5_get_numbers(group, name.text, &number, 1)
               ? number
               : NAN;
}

/* The group `name` that describes the image at `path`: for /DataSet1, that in /DataSetInfo1. */
static hid_t open_description(hid_t file, const char *path, const char *name)
{
    char number[16] = "";
    vxm_string about;
    (void)sscanf(path, "/DataSet%15[0-9]", number);
    snprintf(about.text, sizeof about.text, "/DataSetInfo%s/%.100s", number, name);
    return H5Gopen2(file, about.text, H5P_DEFAULT);
}

vxm_status vxm_imaris_crop(const vxm_hdf5_input *input, const char *path, vxm_reader *reader,
                           vxm_error *error)
{
    vxm_image_info *info = &reader->info;
    if (info->ndim != 3 || strcmp(strrchr(path, '/'), "/Data") != 0)
        return VXM_OK;
    VXM_HANDLE group = H5Gopen2(input->file, vxm_hdf5_parent(path).text, H5P_DEFAULT);
    VXM_HANDLE about = open_description(input->file, path, "Image");
    const bool states_size = H5Aexists(group, "ImageSizeX") > 0;
    if (!states_size && (about < 0 || !strstr(path, "/ResolutionLevel 0/")))
        return VXM_OK;
    const vxm_string unit = get_text(about, "Unit");
    /* Some writers add an element_size_um, but with x first, so it does not count. */
    memset(info->spacing, 0, sizeof info->spacing);
    *info->unit = '\0';
    for (int a = 0; a < 3; a++) {
        const double size = states_size ? get_number(group, "ImageSize", "ZYX"[a])
                                        : get_number(about, "", "ZYX"[a]);
        if (size > (double)info->shape[a])
            return VXM_FAIL_DAMAGED(error, input->name, "the size that it states");
        if (size >= 1)
            info->shape[a] = (int64_t)size;
        const double extent =
            get_number(about, "ExtMax", "210"[a]) - get_number(about, "ExtMin", "210"[a]);
        info->spacing[a] = vxm_usable_spacing(fabs(extent) / (double)info->shape[a]);
        if (info->spacing[a] > 0)
            vxm_spell_unit(*unit.text ? unit.text : "um", info->unit);
    }
    return VXM_OK;
}

static vxm_status read_channel(hid_t file, const char *level, int64_t c, vxm_labels *channels,
                               vxm_error *error)
{
    vxm_string name;
    snprintf(name.text, sizeof name.text, "Channel %lld", (long long)c);
    VXM_HANDLE about = open_description(file, level, name.text);
    name = get_text(about, "Name");
    vxm_index_label label = {.name = strcmp(name.text, "(name not specified)") ? name.text : NULL};
    double rgb[3];
    label.has_colour = get_numbers(about, "Color", rgb, 3) &&
                       strcmp(get_text(about, "ColorMode").text, "TableColor") != 0;
    for (int i = 0; i < 3 && label.has_colour; i++)
        label.colour = label.colour << 8 | (uint32_t)lround(255 * fmin(fmax(rgb[i], 0), 1));
    label.has_range = get_numbers(about, "ColorRange", label.range, 2);
    return vxm_labels_add(channels, label, error);
}

/* From "2024-01-31 12:00:00.250", as whole seconds and the rest, so that no digit is lost. */
static bool get_time(hid_t about, int64_t t, time_t *whole, double *rest)
{
    vxm_string name;
    snprintf(name.text, sizeof name.text, "TimePoint%lld", (long long)t + 1);
    const vxm_string text = get_text(about, name.text);
    struct tm date = {0};
    const char *seconds = strptime(text.text, "%Y-%m-%d %H:%M:", &date);
    *whole = timegm(&date);
    return seconds && vxm_scan_number(seconds, rest) && *rest >= 0 && *rest < 62;
}

/* Stamps count from the first. If they are evenly spaced, that is the interval. */
static vxm_status read_times(hid_t file, const char *level, vxm_reader *reader, vxm_error *error)
{
    VXM_HANDLE about = open_description(file, level, "TimeInfo");
    vxm_labels *times = &reader->metadata.labels[vxm_labels_slot('t')];
    const int64_t count = vxm_length_along(&reader->info, 't');
    time_t first, whole;
    double first_rest, rest;
    if (count == 1 || !get_time(about, 0, &first, &first_rest))
        return VXM_OK;
    for (int64_t t = 0; t < count && get_time(about, t, &whole, &rest); t++) {
        const double seconds = round(1e6 * ((double)(whole - first) + rest - first_rest)) / 1e6;
        VXM_TRY(
            vxm_labels_add(times, (vxm_index_label){.has_time = true, .seconds = seconds}, error));
    }
    /* Converters that know no times give every point the same. */
    const double step =
        times->count < count ? 0 : times->items[count - 1].seconds / (double)(count - 1);
    bool is_even = step > 0;
    for (int64_t t = 0; t < count && is_even; t++)
        is_even = fabs(times->items[t].seconds - (double)t * step) <= 0.05 * step;
    if (is_even)
        reader->info.spacing[vxm_axis_position(&reader->info, 't')] = step;
    if (step <= 0)
        vxm_labels_clear(times);
    return VXM_OK;
}

/* The extents are the outer faces of the volume. They start at 0 if the stage is unknown. */
static vxm_status read_stage(hid_t file, const char *level, vxm_reader *reader, vxm_error *error)
{
    VXM_HANDLE about = open_description(file, level, "Image");
    const double micrometres = vxm_length_ratio(reader->info.unit, "um");
    vxm_stage_position stage = {.is_known = false};
    for (int i = 0; i < 3; i++) {
        const double low = get_number(about, "ExtMin", '0' + i),
                     size = (get_number(about, "ExtMax", '0' + i) - low) /
                            (double)vxm_length_along(&reader->info, (char)('x' + i));
        stage.at[i] = size > 0 ? (low + size / 2) * micrometres : NAN;
        stage.is_known |= size > 0 && low != 0 && micrometres > 0;
    }
    return vxm_add_stage(&reader->metadata, stage, error);
}

typedef struct numbered {
    const char *stem;
    int64_t count; /* one more than the highest number after it */
} numbered;

static herr_t count_link(hid_t group, const char *name, const H5L_info_t *link, void *user)
{
    numbered *self = user;
    if (!strncmp(name, self->stem, strlen(self->stem)))
        self->count = vxm_max(self->count,
                              vxm_min(strtoll(name + strlen(self->stem), NULL, 10), INT32_MAX) + 1);
    return 0;
}

static vxm_status count_links(const vxm_hdf5_input *input, const char *group, const char *stem,
                              int64_t *count, vxm_error *error)
{
    numbered found = {stem, 1};
    VXM_HANDLE opened = H5Gopen2(input->file, group, H5P_DEFAULT);
    if (opened < 0)
        return vxm_set_missing_message(error, input, group), VXM_ERROR_IO;
    if (H5Literate(opened, H5_INDEX_NAME, H5_ITER_NATIVE, NULL, count_link, &found) < 0)
        return VXM_FAIL_HDF5(error, input->name, "list");
    *count = found.count;
    return VXM_OK;
}

static vxm_hdf5_text path_of(const void *level, int64_t p, int64_t t, int64_t c)
{
    vxm_hdf5_text path;
    snprintf(path.text, sizeof path.text, "%s/TimePoint %lld/Channel %lld/Data",
             (const char *)level, (long long)t, (long long)c);
    return path;
}

vxm_string vxm_imaris_find_level(hid_t file, const char *part)
{
    const vxm_hdf5_text path = vxm_hdf5_join(part, "");
    const char *at = path.text;
    char image[16] = "", number[16] = "0";
    int length = 0;
    if (!strncmp(at, "/DataSet", strlen("/DataSet"))) {
        at += strlen("/DataSet");
        at += sscanf(at, "%15[0-9]", image) == 1 ? strlen(image) : 0;
    }
    if (sscanf(at, "/ResolutionLevel %15[0-9]%n", number, &length) != 1)
        (void)sscanf(at, "/level=%15[0-9]%n", number, &length);
    vxm_string level = {""}, first;
    snprintf(first.text, sizeof first.text, "/DataSet%s/ResolutionLevel 0/TimePoint 0", image);
    if ((!at[length] || !path.text[1]) && vxm_hdf5_has_link(file, first.text))
        snprintf(level.text, sizeof level.text, "/DataSet%s/ResolutionLevel %s", image, number);
    return level;
}

vxm_status vxm_imaris_open(const vxm_hdf5_input *input, const char *part, const char *level,
                           vxm_reader **reader, vxm_error *error)
{
    if (!strstr(part, "DataSet") && vxm_hdf5_has_link(input->file, "/DataSet1"))
        return VXM_FAIL(error, VXM_ERROR_IO,
                        "%s: holds several images: choose one, as in %s::/DataSet or ::/DataSet1",
                        input->name, input->name);
    int64_t levels;
    VXM_TRY(count_links(input, vxm_hdf5_parent(level).text, "ResolutionLevel ", &levels, error));
    if (!vxm_hdf5_has_link(input->file, level))
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT, "%s: has no level %s: its last is level=%lld",
                        input->name, strrchr(level, ' ') + 1, (long long)levels - 1);
    vxm_volumes volumes = {.positions = 1, .path_of = path_of, .user = level, .are_padded = true};
    VXM_TRY(count_links(input, level, "TimePoint ", &volumes.times, error));
    VXM_TRY(count_links(input, vxm_hdf5_join(level, "TimePoint 0").text, "Channel ",
                        &volumes.channels, error));
    VXM_TRY(vxm_hdf5_open_volumes(input, &volumes, reader, error));
    for (int64_t c = 0; c < volumes.channels; c++)
        VXM_TRY(read_channel(input->file, level, c,
                             &(*reader)->metadata.labels[vxm_labels_slot('c')], error));
    VXM_TRY(read_times(input->file, level, *reader, error));
    return read_stage(input->file, level, *reader, error);
}
