/* ScanImage, from version 3 on. Its header has lines such as "SI.hChannels.channelSave = [1;2]",
 * under names that differ between versions. The pages run through the saved channels, the frames of
 * one slice, the slices with any flyback frames, and then the volumes. */
#include <math.h>
#include <string.h>

#include "io/formats/tiff/makers.h"

#define NAMES(...) ((const char *const[]){__VA_ARGS__, NULL})

const char *vxm_scanimage_header(const vxm_tiff_tags *tags)
{
    const char *software = tags->software, *description = tags->descriptions[0];
    if (software && (!strncmp(software, "SI.", 3) || strstr(software, "hChannels")))
        return software;
    if (description &&
        (strstr(description, "scanimage.SI") || strstr(description, "SI.hChannels.") ||
         strstr(description, "state.configPath") || strstr(description, "state.acq.")))
        return description;
    return NULL;
}

/* The value of the first of the settings that the text has, or NULL. A name may be the last parts
 * of a longer one. */
static const char *value_of(const char *text, const char *const *names)
{
    for (; *names; names++) {
        for (const char *at = strstr(text, *names); at; at = strstr(at + 1, *names)) {
            const char *after = at + strlen(*names);
            after += strspn(after, " ");
            if (*after == '=' && (at == text || strchr(".\r\n ", at[-1])))
                return after + 1 + strspn(after + 1, " ");
        }
    }
    return NULL;
}

static double number_of(const char *text, const char *const *names, double absent)
{
    const char *value = value_of(text, names);
    double number;
    if (value && (!strncmp(value, "true", 4) || !strncmp(value, "false", 5)))
        return *value == 't';
    return value && vxm_scan_number(value, &number) ? number : absent;
}

/* A count that is endless, as that of a run which is stopped by hand, is taken as absent. */
static int64_t count_of(const char *text, const char *const *names, int64_t absent)
{
    const double number = number_of(text, names, -1);
    return number >= 0 && number < INT32_MAX ? (int64_t)number : absent;
}

static bool has_word(const char *text, const char *name, const char *quoted)
{
    const char *value = value_of(text, NAMES(name));
    return value && !strncmp(value, quoted, strlen(quoted));
}

/* 0 if the header does not say. */
static int64_t count_channels(const char *header)
{
    const char *at = value_of(header, NAMES("hChannels.channelSave", "channelsSave"));
    if (!at)
        return count_of(header, NAMES("acq.numberOfChannelsSave"), 0);
    int64_t count = 0;
    for (double number; (at = vxm_scan_number(at + strspn(at, "[;, "), &number));)
        count++;
    return count;
}

/* All counts are of saved frames, each of which has a page for every channel. */
typedef struct volume {
    bool is_fast; /* the focus sweeps while the scanner runs on */
    int64_t slices, repeats, flyback;
    int64_t averaged; /* scanned frames in each saved one */
} volume;

/* A sweep has frames for the way back, which are saved too. */
static bool plan_sweep(const char *header, volume *plan)
{
    if (count_of(header, NAMES("hFastZ.discardFlybackFrames", "fastZDiscardFlybackFrames"), 1))
        plan->flyback =
            count_of(header, NAMES("hFastZ.numDiscardFlybackFrames", "fastZNumDiscardFrames"), 0);
    const int64_t period = count_of(
        header, NAMES("hStackManager.numFramesPerVolumeWithFlyback", "hFastZ.numFramesPerVolume"),
        0);
    const int64_t imaged =
        count_of(header, NAMES("hStackManager.numFramesPerVolume"), period - plan->flyback);
    if (period)
        plan->flyback = period - imaged;
    /* Versions without stack modes cannot stay on a slice, and do not count a list of depths. */
    if (!value_of(header, NAMES("hStackManager.stackMode")) || !plan->repeats)
        plan->repeats = 1;
    if (period && count_of(header, NAMES("hFastZ.useArbitraryZs"), 0))
        plan->slices = imaged;
    return plan->flyback >= 0 &&
           (!period || imaged == plan->slices * plan->repeats ||
            (imaged == 1 && plan->slices == 1)) &&
           (plan->averaged == 1 || plan->slices + plan->flyback == 1);
}

/* Returns false if the header contradicts itself or lacks a count. The file has `frames` frames. */
static bool plan_volume(const char *header, int64_t frames, volume *plan)
{
    *plan = (volume){.slices = 1, .repeats = 1};
    plan->averaged = vxm_max(1, count_of(header,
                                         NAMES("hScan2D.logAverageFactor", "acqNumAveragedFrames",
                                               "acq.numAvgFramesSave"),
                                         1));
    if (!count_of(header, NAMES("hStackManager.enable"), 1))
        return true;
    plan->is_fast = count_of(header, NAMES("hFastZ.enable", "fastZEnable"), 0) ||
                    has_word(header, "hStackManager.stackMode", "'fast'");
    plan->repeats =
        count_of(header,
                 NAMES("hStackManager.framesPerSlice", "acqNumFrames", "acq.numberOfFrames"), 0) /
        plan->averaged;
    plan->slices = count_of(header,
                            NAMES("hStackManager.actualNumSlices", "hStackManager.numSlices",
                                  "stackNumSlices", "acq.numberOfZSlices"),
                            plan->repeats == frames);
    if (plan->is_fast && !plan_sweep(header, plan))
        return false;
    if ((plan->slices == 1 && !plan->flyback) || (!plan->repeats && plan->slices == frames))
        plan->repeats = 1;
    return plan->slices > 0 && plan->repeats > 0;
}

/* A long run is split into files, without regard to where a volume ends. */
static bool starts_with_volume(const vxm_tiff_tags *tags, const volume *plan, int64_t period)
{
    const char *frame = tags->descriptions[0] ? tags->descriptions[0] : "";
    const int64_t number =
        count_of(frame, NAMES("frameNumberAcquisition", "frameNumbers", "Frame Number"), 1);
    return number < 1 || (number - 1) / plan->averaged % period == 0;
}

static void calibrate(const char *header, const volume *plan, int64_t period,
                      vxm_tiff_metadata *metadata)
{
    const bool is_uneven = count_of(header, NAMES("hFastZ.useArbitraryZs"), 0) ||
                           has_word(header, "hStackManager.stackDefinition", "'arbitrary'");
    if (plan->slices > 1 && !is_uneven)
        vxm_tiff_set_spacing(
            metadata, 'z',
            fabs(number_of(
                header,
                NAMES("hStackManager.actualStackZStepSize", "stackZStepSize", "acq.zStepSize"), 0)),
            "um");
    const double rate = number_of(header, NAMES("scanFrameRate", "acq.frameRate"), 0);
    const double frame = rate > 0 ? (double)plan->averaged / rate : 0;
    const double volume_rate = number_of(header, NAMES("hRoiManager.scanVolumeRate"), 0);
    if (period == 1 || plan->repeats > 1)
        metadata->t_spacing = frame;
    else if (plan->is_fast)
        metadata->t_spacing = volume_rate > 0 ? 1 / volume_rate : frame * (double)period;
}

vxm_status vxm_scanimage_read(vxm_tiff_handle *handle, const vxm_tiff_tags *tags,
                              const vxm_tiff_pages *pages, vxm_tiff_metadata *metadata,
                              vxm_error *error)
{
    const char *header = vxm_scanimage_header(tags);
    const int64_t channels = count_channels(header);
    volume plan;
    const int64_t frames = channels ? pages->count / channels : 0;
    if (!frames || !plan_volume(header, frames, &plan))
        return VXM_OK;
    const int64_t period = plan.slices * plan.repeats + plan.flyback;
    calibrate(header, &plan, period, metadata);
    const int64_t volumes = (frames + plan.flyback) / period;
    /* A stack that was stopped early has fewer slices, unless its frames were averaged after all.
     */
    const int64_t slices = volumes ? plan.slices : frames / plan.repeats;
    if (!slices || !starts_with_volume(tags, &plan, period) ||
        (plan.repeats > 1 && (frames > period || (!volumes && frames == plan.slices))))
        return VXM_OK;
    if (plan.repeats == 1)
        vxm_tiff_add_dimension(metadata, 'T', vxm_max(1, volumes));
    if (volumes > 1)
        metadata->skipped[metadata->ndim] = plan.flyback;
    vxm_tiff_add_dimension(metadata, 'Z', slices);
    if (plan.repeats > 1)
        vxm_tiff_add_dimension(metadata, 'T', plan.repeats);
    vxm_tiff_add_dimension(metadata, 'C', channels);
    vxm_tiff_end_dimensions(metadata, &pages->first);
    metadata->spare_pages =
        pages->count - channels * (volumes > 1 ? volumes * period : slices * plan.repeats);
    metadata->is_cut_off =
        pages->count > channels * (volumes ? volumes * period : slices * plan.repeats);
    return VXM_OK;
}
