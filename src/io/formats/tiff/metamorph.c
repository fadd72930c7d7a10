/* MetaMorph's STK and MetaSeries files. Neither counts its axes, so they follow from the channel,
 * the focus and the time that each plane records. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "io/formats/tiff/makers.h"

typedef struct plane {
    uint64_t channel; /* any number that tells channels apart */
    double z, seconds;
} plane;

/* The channel changes every `run` planes, and comes round after `count` changes. */
typedef struct channels {
    int64_t run, count;
} channels;

static bool find_channels(const plane *planes, int64_t count, channels *found)
{
    int64_t run = 1, period;
    while (run < count && planes[run].channel == planes->channel)
        run++;
    for (period = run; period < count && planes[period].channel != planes->channel;)
        period += run;
    *found = (channels){run, period / run};
    for (int64_t i = 0; i < count; i++)
        if (planes[i].channel != planes[i % period / run * run].channel ||
            (i && i % run == 0 && planes[i].channel == planes[i - 1].channel))
            return false;
    return count % period == 0;
}

/* Returns how many slices each volume has, or 0 if the focus follows no such pattern. */
static int64_t count_slices(const plane *planes, int64_t count)
{
    const double step = count > 1 ? planes[1].z - planes->z : 0;
    int64_t slices = 1;
    while (slices < count && step != 0 &&
           fabs((planes[slices].z - planes[slices - 1].z) / step - 1) < 0.5)
        slices++;
    for (int64_t i = slices; i < count; i++)
        if (!(fabs(planes[i].z - planes[i % slices].z) <= fabs(step) / 2))
            return 0;
    return count % slices ? 0 : slices;
}

/* 0 unless the planes, `stride` apart, were taken at even intervals. */
static double find_interval(const plane *planes, int64_t count, int64_t stride)
{
    const double mean =
        (planes[(count - 1) * stride].seconds - planes->seconds) / (double)vxm_max(1, count - 1);
    for (int64_t i = 1; i < count; i++) {
        const double interval = planes[i * stride].seconds - planes[(i - 1) * stride].seconds;
        if (!(fabs(interval - mean) <= 0.1 * mean + 0.001))
            return 0;
    }
    return mean;
}

/* Returns the step between slices, or 0. It leaves only the first channel's planes. */
static double arrange(plane *planes, const vxm_tiff_pages *pages, vxm_tiff_metadata *metadata)
{
    channels found;
    if (!find_channels(planes, pages->count, &found))
        return 0;
    const int64_t count = pages->count / found.count;
    for (int64_t i = 0; i < count; i++)
        planes[i] = planes[i / found.run * found.run * found.count + i % found.run];
    const int64_t slices = count_slices(planes, count), times = slices ? count / slices : 0;
    const char *order = found.run == 1        ? "TZC"
                        : found.run == slices ? "TCZ"
                        : found.run == count  ? "CTZ"
                                              : NULL;
    if (!slices || !order || (times > 1 && !(planes[count - 1].seconds > planes->seconds)))
        return 0;
    for (; *order; order++)
        vxm_tiff_add_dimension(metadata, *order,
                               *order == 'T'   ? times
                               : *order == 'Z' ? slices
                                               : found.count);
    vxm_tiff_end_dimensions(metadata, &pages->first);
    metadata->t_spacing = find_interval(planes, times, slices);
    return fabs(planes[slices - 1].z - planes->z) / (double)vxm_max(1, slices - 1);
}

/* What lies beyond the end of the file reads as zeros. */
static vxm_status read_or_zero(const vxm_file *file, void *data, int64_t bytes, int64_t at,
                               vxm_error *error)
{
    memset(data, 0, (size_t)bytes);
    const int64_t present = vxm_min(bytes, file->size - at);
    return at > 0 && present > 0 ? vxm_file_read(file, data, present, at, error) : VXM_OK;
}

static double fraction_at(const unsigned char *bytes)
{
    const int32_t below = vxm_tiff_int32_at(bytes + 4);
    return below ? vxm_tiff_int32_at(bytes) / (double)below : 0;
}

/* The settings are pairs of a number and either its value or the offset of that. */
static vxm_status read_stk_calibration(const vxm_file *file, vxm_tiff_record settings,
                                       vxm_tiff_metadata *metadata, bool *is_calibrated,
                                       vxm_error *error)
{
    enum { IS_CALIBRATED = 3, PIXEL_WIDTH, PIXEL_HEIGHT, UNIT, MAX_SETTINGS = 256 };
    unsigned char pairs[MAX_SETTINGS][8], values[UNIT + 1][VXM_UNIT_BYTES] = {{0}};
    const int64_t count = vxm_min(settings.count, MAX_SETTINGS);
    VXM_TRY(read_or_zero(file, pairs, count * (int64_t)sizeof *pairs, settings.at, error));
    *is_calibrated = false;
    for (int64_t i = 0; i < count; i++) {
        const int32_t number = vxm_tiff_int32_at(pairs[i]);
        const uint32_t value = (uint32_t)vxm_tiff_int32_at(pairs[i] + 4);
        *is_calibrated |= number == IS_CALIBRATED && value;
        if (number >= PIXEL_WIDTH && number <= UNIT)
            VXM_TRY(read_or_zero(file, values[number], VXM_UNIT_BYTES - 1, value, error));
    }
    /* The unit follows its length, and its micro sign is Latin-1. */
    char *unit = (char *)values[UNIT] + 4;
    unit[vxm_clamp(vxm_tiff_int32_at(values[UNIT]), 0, VXM_UNIT_BYTES - 5)] = '\0';
    if (*unit == '\xb5')
        *unit = 'u';
    if (*is_calibrated) {
        vxm_tiff_set_spacing(metadata, 'x', fraction_at(values[PIXEL_WIDTH]), unit);
        vxm_tiff_set_spacing(metadata, 'y', fraction_at(values[PIXEL_HEIGHT]), unit);
    }
    return VXM_OK;
}

/* A plane's record has its distance from the next, then the day and millisecond of its creation.
 * Sets `distance` to 0 unless all that have one agree. */
static vxm_status read_stk_planes(const vxm_file *file, const vxm_tiff_tags *tags, plane *planes,
                                  double *distance, vxm_error *error)
{
    enum { BATCH = 256, SECONDS_A_DAY = 86400 };
    unsigned char records[BATCH][24], wavelengths[BATCH][8];
    const int64_t count = tags->stk_planes.count;
    const int64_t wavelengths_at =
        tags->stk_wavelengths.count == count ? tags->stk_wavelengths.at : 0;
    double first_day = 0;
    bool is_even = true;
    *distance = 0;
    for (int64_t i = 0; i < count; i++) {
        if (i % BATCH == 0) {
            VXM_TRY(read_or_zero(file, records, sizeof records,
                                 tags->stk_planes.at + i * (int64_t)sizeof *records, error));
            VXM_TRY(read_or_zero(
                file, wavelengths, sizeof wavelengths,
                wavelengths_at ? wavelengths_at + i * (int64_t)sizeof *wavelengths : 0, error));
        }
        const unsigned char *record = records[i % BATCH];
        const double own = fabs(fraction_at(record)), day = vxm_tiff_int32_at(record + 8);
        is_even &= own == 0 || *distance == 0 || fabs(own - *distance) < 0.01 * *distance;
        *distance = *distance > 0 ? *distance : own;
        first_day = i ? first_day : day;
        planes[i].channel = (uint64_t)llround(1000 * fraction_at(wavelengths[i % BATCH]));
        planes[i].seconds =
            (day - first_day) * SECONDS_A_DAY + vxm_tiff_int32_at(record + 12) / 1000.0;
    }
    for (int64_t i = 0; i < count; i++)
        planes[i].z = *distance > 0 ? (double)i : 0;
    if (!is_even)
        *distance = 0;
    return VXM_OK;
}

vxm_status vxm_stk_read(vxm_tiff_handle *handle, const vxm_tiff_tags *tags,
                        const vxm_tiff_pages *pages, vxm_tiff_metadata *metadata, vxm_error *error)
{
    bool is_calibrated;
    VXM_TRY(
        read_stk_calibration(handle->file, tags->stk_settings, metadata, &is_calibrated, error));
    if (tags->stk_planes.count != pages->count)
        return VXM_OK;
    plane *planes = calloc((size_t)pages->count, sizeof *planes);
    if (!planes)
        return VXM_FAIL_MEMORY(error);
    double distance;
    const vxm_status status = read_stk_planes(handle->file, tags, planes, &distance, error);
    /* An uncalibrated stack has a distance of 1. */
    if (status == VXM_OK && arrange(planes, pages, metadata) > 0 &&
        (is_calibrated || distance != 1))
        vxm_tiff_set_spacing(metadata, 'z', distance, "um");
    free(planes);
    return status;
}

/* From an element such as <prop id="z-position" type="float" value="2.5"/>; empty if there is none.
 */
static vxm_string property(const char *description, const char *id)
{
    static const char key[] = " value=\"";
    vxm_string words;
    snprintf(words.text, sizeof words.text, "id=\"%s\"", id);
    const char *element = strstr(description, words.text);
    const char *value = element ? strstr(element, key) : NULL;
    value = value && value < element + strcspn(element, ">") ? value + strlen(key) : "";
    snprintf(words.text, sizeof words.text, "%.*s", (int)strcspn(value, "\""), value);
    return words;
}

static double number_property(const char *description, const char *id)
{
    double value;
    return vxm_parse_number(property(description, id).text, &value) ? value : 0;
}

/* The seconds since midnight in a time such as "20240131 23:59:01.5"; NaN if there is none. */
static double time_of_day(const char *text)
{
    double seconds = 0, field;
    text = strchr(text, ' ');
    for (int i = 0; i < 3; i++) {
        text = text && *text ? vxm_scan_number(text + 1, &field) : NULL;
        if (!text)
            return NAN;
        seconds = 60 * seconds + field;
    }
    return seconds;
}

/* Clears `is_one_place` if the stage visits several positions. */
static vxm_status read_metaseries_planes(vxm_tiff_handle *handle, const vxm_tiff_pages *pages,
                                         plane *planes, bool *is_one_place, vxm_error *error)
{
    enum { SECONDS_A_DAY = 86400 };
    vxm_string first_place = {""};
    for (int64_t i = 0; i < pages->count; i++) {
        const char *text = "";
        if (!vxm_tiff_go_to(handle, pages->directories[i]))
            return VXM_FAIL_TIFF(error, handle, i);
        TIFFGetField(handle->tiff, TIFFTAG_IMAGEDESCRIPTION, &text);
        const vxm_string place = property(text, "stage-label");
        first_place = i ? first_place : place;
        *is_one_place &= !strcmp(place.text, first_place.text);
        planes[i].channel = vxm_hash_text(vxm_hash_text(0, property(text, "wavelength").text),
                                          property(text, "_IllumSetting_").text);
        planes[i].z = number_property(text, "z-position");
        planes[i].seconds = time_of_day(property(text, "acquisition-time-local").text);
        /* Midnight has passed if the clock seems to run far backwards. */
        if (i)
            planes[i].seconds +=
                SECONDS_A_DAY *
                ceil((planes[i - 1].seconds - planes[i].seconds) / SECONDS_A_DAY - 0.25);
    }
    return VXM_OK;
}

vxm_status vxm_metaseries_read(vxm_tiff_handle *handle, const vxm_tiff_tags *tags,
                               const vxm_tiff_pages *pages, vxm_tiff_metadata *metadata,
                               vxm_error *error)
{
    const char *first = tags->descriptions[0];
    if (!strcmp(property(first, "spatial-calibration-state").text, "on")) {
        const vxm_string unit = property(first, "spatial-calibration-units");
        vxm_tiff_set_spacing(metadata, 'x', number_property(first, "spatial-calibration-x"),
                             unit.text);
        vxm_tiff_set_spacing(metadata, 'y', number_property(first, "spatial-calibration-y"),
                             unit.text);
    }
    if (pages->count == 1 || pages->share_directory)
        return VXM_OK;
    plane *planes = calloc((size_t)pages->count, sizeof *planes);
    if (!planes)
        return VXM_FAIL_MEMORY(error);
    bool is_one_place = true;
    const vxm_status status = read_metaseries_planes(handle, pages, planes, &is_one_place, error);
    if (status == VXM_OK && is_one_place)
        vxm_tiff_set_spacing(metadata, 'z', arrange(planes, pages, metadata), "um");
    free(planes);
    return status;
}
