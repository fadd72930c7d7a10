/* Giving the images of a DICOM series their places by echo time, position and time. */
#include <math.h>
#include <stddef.h>
#include <stdlib.h>

#include "io/formats/dicom/dicom.h"
#include "io/meta/json.h"

enum { SCANNER_COORDINATES = 1 }; /* NIfTI's code */

static double dot(const double *a, const double *b)
{
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2];
}

/* Returns whether the frame has a place: a position, a pixel size and two unit vectors. */
static bool find_normal(const vxm_dicom_frame *frame, double *normal)
{
    const double *x = frame->orientation, *y = x + 3;
    for (int i = 0; i < 3; i++)
        normal[i] = x[(i + 1) % 3] * y[(i + 2) % 3] - x[(i + 2) % 3] * y[(i + 1) % 3];
    const double length = sqrt(dot(normal, normal));
    if (!(fabs(length - 1) < 0.01)) {
        /* Slices that have positions alone can still be ordered. */
        normal[0] = normal[1] = 0;
        normal[2] = 1;
        return false;
    }
    for (int i = 0; i < 3; i++)
        normal[i] /= length;
    return frame->has_position && frame->pixel_spacing[0] > 0 && frame->pixel_spacing[1] > 0;
}

/* ---- Order ---- */

static int compare_echo_times(const void *left, const void *right)
{
    const vxm_dicom_image *a = left, *b = right;
    return VXM_COMPARE(a->frame->echo_time, b->frame->echo_time);
}

static int compare_depths(const void *left, const void *right)
{
    const vxm_dicom_image *a = left, *b = right;
    return VXM_COMPARE(a->depth, b->depth);
}

/* Times of day are written HHMMSS. */
enum { MORNING = 60000, EVENING = 180000, DAY = 240000 };

static double key_of(const vxm_dicom_image *image, int key)
{
    return image->frame->order[key] + (key == VXM_DICOM_TIME && image->is_after_midnight ? DAY : 0);
}

/* Anonymisers remove the date, or set one for all files. */
static void mark_midnight(vxm_dicom_series *series)
{
    bool has_evening = false;
    for (int64_t i = 0; i < series->count; i++) {
        const double time = series->images[i].frame->order[VXM_DICOM_TIME];
        has_evening |= time >= EVENING && time < DAY;
    }
    for (int64_t i = 0; i < series->count; i++)
        series->images[i].is_after_midnight =
            has_evening && series->images[i].frame->order[VXM_DICOM_TIME] < MORNING;
}

static int compare_keys(const vxm_dicom_image *a, const vxm_dicom_image *b)
{
    if (a->echo != b->echo || a->slice != b->slice)
        return a->echo != b->echo ? VXM_COMPARE(a->echo, b->echo) : VXM_COMPARE(a->slice, b->slice);
    if (!a->frame->has_position && a->frame->instance != b->frame->instance)
        return VXM_COMPARE(a->frame->instance, b->frame->instance);
    for (int k = 0; k < VXM_DICOM_ORDER_KEYS; k++)
        if (key_of(a, k) != key_of(b, k))
            return VXM_COMPARE(key_of(a, k), key_of(b, k));
    return 0;
}

static int64_t frame_number(const vxm_dicom_image *image)
{
    return image->frame - (const vxm_dicom_frame *)(image->file->header + 1);
}

/* Frames that nothing tells apart stay as stored, with any copy of one next to it. */
static int compare_places(const void *left, const void *right)
{
    const vxm_dicom_image *a = left, *b = right;
    if (a->frame->has_position || a->echo != b->echo || a->frame->instance != b->frame->instance) {
        const int order = compare_keys(a, b);
        if (order)
            return order;
    }
    const uint64_t ours = a->file->header->instance_hash, theirs = b->file->header->instance_hash;
    return ours == theirs && frame_number(a) != frame_number(b)
               ? VXM_COMPARE(frame_number(a), frame_number(b))
               : VXM_COMPARE(a->file, b->file);
}

static bool have_same_bytes(const vxm_dicom_image *a, const vxm_dicom_image *b)
{
    vxm_file ours = {0}, theirs = {0};
    char some[2][1 << 14];
    bool same = a->frame->bytes == b->frame->bytes &&
                vxm_dicom_pixels_of(a)->storage != VXM_DICOM_WHOLE_FILE &&
                vxm_file_open(a->file->path, &ours, NULL) == VXM_OK &&
                vxm_file_open(b->file->path, &theirs, NULL) == VXM_OK;
    for (int64_t at = 0, bytes; same && at < a->frame->bytes; at += bytes) {
        bytes = vxm_min(sizeof *some, a->frame->bytes - at);
        same = vxm_file_read(&ours, some[0], bytes, a->frame->offset + at, NULL) == VXM_OK &&
               vxm_file_read(&theirs, some[1], bytes, b->frame->offset + at, NULL) == VXM_OK &&
               !memcmp(some[0], some[1], (size_t)bytes);
    }
    vxm_file_close(&ours);
    vxm_file_close(&theirs);
    return same;
}

/* Scripts and anonymisers give one UID to different images, so that alone proves nothing. */
static bool is_copy(const vxm_dicom_image *a, const vxm_dicom_image *b)
{
    return a->file->header->instance_hash &&
           a->file->header->instance_hash == b->file->header->instance_hash &&
           frame_number(a) == frame_number(b) && !compare_keys(a, b) && have_same_bytes(a, b);
}

static vxm_status sort_images(vxm_dicom_series *series, const double *normal, vxm_strings *warnings,
                              vxm_error *error)
{
    vxm_dicom_image *images = series->images;
    const size_t count = (size_t)series->count;
    const bool by_depth =
        images->frame->has_position && !vxm_dicom_pixels_of(images)->mosaic_slices;
    const double same_depth = fmax(1e-6, 0.01 * images->frame->pixel_spacing[0]);
    for (size_t i = 0; i < count; i++)
        images[i].depth = by_depth ? dot(images[i].frame->position, normal) : 0;
    qsort(images, count, sizeof *images, compare_echo_times);
    for (size_t i = 1; i < count; i++)
        images[i].echo = images[i - 1].echo +
                         (images[i].frame->echo_time - images[i - 1].frame->echo_time > 1e-3);
    series->echoes = images[count - 1].echo + 1;
    qsort(images, count, sizeof *images, compare_depths);
    for (size_t i = 1; i < count; i++)
        images[i].slice =
            images[i - 1].slice + (images[i].depth - images[i - 1].depth > same_depth);
    series->slices = images[count - 1].slice + 1;
    mark_midnight(series);
    qsort(images, count, sizeof *images, compare_places);
    series->count = 1;
    for (size_t i = 1; i < count; i++) {
        const vxm_dicom_image *last = &images[series->count - 1];
        if (is_copy(last, &images[i]))
            continue;
        if (last->frame->has_position && last->file != images[i].file &&
            !compare_keys(last, &images[i]))
            return VXM_FAIL(error, VXM_ERROR_IO,
                            "%s: has the position, echo time, time and number of %s, so their "
                            "order is unknown: leave one out",
                            images[i].file->path, last->file->path);
        images[series->count++] = images[i];
    }
    return (size_t)series->count == count
               ? VXM_OK
               : vxm_strings_add(warnings, error,
                                 "left out %lld DICOM images that are copies of others",
                                 (long long)count - (long long)series->count);
}

static vxm_status count_repeats(vxm_dicom_series *series, vxm_error *error)
{
    series->times = series->count / series->echoes / series->slices;
    bool is_full = series->times * series->echoes * series->slices == series->count;
    for (int64_t i = 0; is_full && i < series->count; i++)
        is_full =
            series->images[i].echo * series->slices + series->images[i].slice == i / series->times;
    if (!is_full)
        return VXM_FAIL(error, VXM_ERROR_IO,
                        "%s: its %lld images do not fill %lld slice positions at %lld echo times "
                        "evenly, so some are missing: export the whole series again",
                        series->name, (long long)series->count, (long long)series->slices,
                        (long long)series->echoes);
    /* Without positions the frames are slices, unless the file says that they are a film. */
    const vxm_dicom_image *first = series->images;
    if (!first->frame->has_position && !(first->frame->frame_time > 0) &&
        !vxm_dicom_pixels_of(first)->mosaic_slices) {
        series->slices = series->times;
        series->times = 1;
    }
    return VXM_OK;
}

/* ---- Geometry ---- */

/* Finds the step from one slice to the next, and fails unless every image lies where that puts it.
 */
static vxm_status find_step(const vxm_dicom_series *series, const double *normal, double *step,
                            vxm_strings *warnings, vxm_error *error)
{
    const vxm_dicom_frame *first = series->images->frame,
                          *last = vxm_dicom_image_at(series, 0, 0, series->slices - 1)->frame;
    /* Without positions, nothing says that the frames are one stack. */
    const double stated =
        first->has_position * fabs(first->slice_spacing ? first->slice_spacing : first->thickness);
    for (int i = 0; i < 3; i++)
        step[i] = first->has_position && series->slices > 1
                      ? (last->position[i] - first->position[i]) / (double)(series->slices - 1)
                      : stated * normal[i];
    /* Some scanners round positions to 0.01 mm. */
    const double gap = dot(step, normal),
                 tolerance = gap > 0 ? fmin(0.1 * gap, fmax(0.01 * gap, 0.02)) : 0.02;
    double worst = 0, least = INFINITY, most = 0;
    for (int64_t n = 0; first->has_position && n < series->count; n++) {
        const vxm_dicom_image *image = &series->images[n];
        double off[3];
        for (int i = 0; i < 3; i++)
            off[i] =
                image->frame->position[i] - first->position[i] - (double)image->slice * step[i];
        worst = fmax(worst, sqrt(dot(off, off)));
        if (n && image->slice > image[-1].slice) {
            least = fmin(least, image->depth - image[-1].depth);
            most = fmax(most, image->depth - image[-1].depth);
        }
    }
    if (worst <= tolerance)
        return VXM_OK;
    if (vxm_dicom_pixels_of(series->images)->mosaic_slices)
        return vxm_strings_add(warnings, error,
                               "the scanner moved the slices between volumes: the affine is that "
                               "of the first");
    if (most - least > tolerance / 2)
        return VXM_FAIL(error, VXM_ERROR_IO,
                        "%s: its slices are unevenly spaced, %.6g to %.6g mm apart: add any that "
                        "are missing, or resample it with dcm2niix",
                        series->name, least, most);
    return VXM_FAIL(error, VXM_ERROR_IO,
                    "%s: its slices are uneven, up to %.3g mm off a regular grid: name the files "
                    "of one stack alone",
                    series->name, worst);
}

/* A mosaic states the corner of its whole picture, as if that were centred on the first slice. */
static vxm_status place(const vxm_dicom_image *first, const double *normal, const double *step,
                        vxm_metadata *metadata, vxm_strings *warnings, vxm_error *error)
{
    const vxm_dicom_frame *frame = first->frame;
    const vxm_dicom_pixels *pixels = vxm_dicom_pixels_of(first);
    const double margin = (1 - 1.0 / vxm_dicom_tiles_across(pixels)) / 2,
                 back = pixels->mosaic_runs_backwards ? pixels->mosaic_slices - 1 : 0,
                 gap = dot(step, normal);
    vxm_form form = {.code = SCANNER_COORDINATES};
    for (int i = 0; i < 3; i++) {
        /* DICOM's x and y point left and back, and NIfTI's right and forward. */
        const double sign = i < 2 ? -1 : 1;
        form.columns[0][i] = sign * frame->orientation[i] * frame->pixel_spacing[1];
        form.columns[1][i] = sign * frame->orientation[3 + i] * frame->pixel_spacing[0];
        form.columns[2][i] = sign * (gap > 0 ? step[i] : normal[i]);
        form.origin[i] =
            sign * frame->position[i] - back * form.columns[2][i] +
            margin * (pixels->columns * form.columns[0][i] + pixels->rows * form.columns[1][i]);
    }
    metadata->sform = form;
    if (sqrt(dot(step, step)) > gap * (1 + 1e-5))
        return vxm_strings_add(warnings, error,
                               "the slices are sheared, as by a tilted gantry: only the affine "
                               "says so, and they are not resampled");
    metadata->qform = form;
    return VXM_OK;
}

static void add_axis(vxm_image_info *info, char letter, int64_t length, double spacing)
{
    if (length == 1 && letter != 'y' && letter != 'x')
        return;
    info->axes[info->ndim] = letter;
    info->spacing[info->ndim] = spacing;
    info->shape[info->ndim++] = length;
    if (spacing > 0 && letter != 't')
        strcpy(info->unit, "mm");
}

/* ---- Timing ---- */

static double number_at(const vxm_dicom_image *image, size_t member)
{
    return *(const double *)((const char *)image->frame + member);
}

/* The member of the frames, in units of `unit`: one number, or a list by echo or by time point.
 * Nothing is set if the files do not state it. */
static bool set_timing(json_t *root, const char *key, const vxm_dicom_series *series, size_t member,
                       double unit)
{
    const double first = number_at(series->images, member);
    bool by_echo = false, by_time = false;
    for (int64_t e = 0; e < series->echoes; e++) {
        for (int64_t t = 0; t < series->times; t++) {
            const double number = number_at(vxm_dicom_image_at(series, t, e, 0), member);
            by_echo |= number != number_at(vxm_dicom_image_at(series, t, 0, 0), member);
            by_time |= number != number_at(vxm_dicom_image_at(series, 0, e, 0), member);
        }
    }
    if (by_echo == by_time)
        return by_echo || !(first > 0) || !json_object_set_new(root, key, json_real(first / unit));
    json_t *list = json_array();
    bool is_set = !json_object_set_new(root, key, list);
    for (int64_t i = 0; is_set && i < (by_echo ? series->echoes : series->times); i++)
        is_set = !json_array_append_new(
            list,
            json_real(number_at(vxm_dicom_image_at(series, by_time * i, by_echo * i, 0), member) /
                      unit));
    return is_set;
}

/* By the names and units of BIDS. */
static vxm_status make_sidecar(const vxm_dicom_series *series, char **sidecar, vxm_error *error)
{
    static const struct {
        const char *key;
        size_t member;
        double unit;
    } keys[] = {{"EchoTime", offsetof(vxm_dicom_frame, echo_time), 1000},
                {"RepetitionTime", offsetof(vxm_dicom_frame, repetition_time), 1000},
                {"InversionTime", offsetof(vxm_dicom_frame, inversion_time), 1000},
                {"FlipAngle", offsetof(vxm_dicom_frame, flip_angle), 1},
                {"SliceThickness", offsetof(vxm_dicom_frame, thickness), 1}};
    json_t *root = json_object();
    for (size_t k = 0; root && k < VXM_COUNT_OF(keys); k++) {
        if (!set_timing(root, keys[k].key, series, keys[k].member, keys[k].unit)) {
            json_decref(root);
            root = NULL;
        }
    }
    if (!root || json_object_size(root))
        return vxm_json_dump(root, 0, sidecar, error);
    json_decref(root);
    return VXM_OK;
}

/* Whether the first of the counters that tell the time points apart rises unevenly. */
static bool skips_time_points(const vxm_dicom_series *series)
{
    static const int counters[] = {VXM_DICOM_TEMPORAL_POSITION, VXM_DICOM_ACQUISITION,
                                   VXM_DICOM_INSTANCE};
    const vxm_dicom_image *images = series->images;
    for (size_t c = 0; c < VXM_COUNT_OF(counters) && series->times > 2; c++) {
        const int key = counters[c];
        const double step = key_of(&images[1], key) - key_of(&images[0], key);
        if (step == 0)
            continue;
        for (int64_t t = 2; t < series->times; t++)
            if (key_of(&images[t], key) - key_of(&images[t - 1], key) != step)
                return true;
        break;
    }
    return false;
}

/* In seconds, or 0. The repetition time is that of whole volumes only in echo-planar scans. */
static double time_step(const vxm_dicom_series *series)
{
    const vxm_dicom_frame *first = series->images->frame, *second = series->images[1].frame,
                          *last = series->images[series->times - 1].frame;
    const double triggered =
        (last->trigger_time - first->trigger_time) / (double)(series->times - 1);
    if (first->frame_time > 0)
        return first->frame_time / 1000;
    if (triggered > 0)
        return fabs(second->trigger_time - first->trigger_time - triggered) < 0.1 * triggered
                   ? triggered / 1000
                   : 0;
    return first->is_echo_planar && first->inversion_time == last->inversion_time
               ? first->repetition_time / 1000
               : 0;
}

vxm_status vxm_dicom_arrange(vxm_dicom_series *series, vxm_strings *warnings, vxm_reader *reader,
                             vxm_error *error)
{
    double normal[3], step[3];
    const bool is_placed = find_normal(series->images->frame, normal);
    VXM_TRY(sort_images(series, normal, warnings, error));
    VXM_TRY(count_repeats(series, error));
    VXM_TRY(find_step(series, normal, step, warnings, error));
    const vxm_dicom_image *first = series->images;
    const vxm_dicom_pixels *pixels = vxm_dicom_pixels_of(first);
    const bool has_both = series->times > 1 && series->echoes > 1;
    const int across = vxm_dicom_tiles_across(pixels);
    if (pixels->rows % across || pixels->columns % across)
        return VXM_FAIL_DAMAGED(error, first->file->path, "its mosaic");
    if (has_both && pixels->samples > 1)
        return VXM_FAIL(error, VXM_ERROR_IO,
                        "%s: has colours, echoes and time points: name the files of one echo",
                        series->name);
    vxm_image_info *info = &reader->info;
    reader->z_spacing = dot(step, normal);
    const bool has_gap = skips_time_points(series);
    if (has_gap)
        VXM_TRY(vxm_strings_add(warnings, error,
                                "%s: its time points are numbered with a gap, so some seem to be "
                                "missing: it has no time interval",
                                series->name));
    add_axis(info, 't', series->times, series->times > 1 && !has_gap ? time_step(series) : 0);
    add_axis(info, has_both ? 'c' : 't', series->echoes, 0);
    add_axis(info, 'z', series->slices * vxm_max(pixels->mosaic_slices, 1), reader->z_spacing);
    add_axis(info, 'y', pixels->rows / across, first->frame->pixel_spacing[0]);
    add_axis(info, 'x', pixels->columns / across, first->frame->pixel_spacing[1]);
    add_axis(info, 'c', pixels->samples, 0);
    reader->metadata.display.min_is_white = pixels->min_is_white;
    if (is_placed)
        VXM_TRY(place(first, normal, step, &reader->metadata, warnings, error));
    return make_sidecar(series, &reader->metadata.sidecar, error);
}
