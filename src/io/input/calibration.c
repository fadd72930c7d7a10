#include "io/input/calibration.h"

#include <math.h>
#include <string.h>

#include "io/meta/placement.h"
#include "io/meta/sidecar.h"
#include "io/meta/units.h"

static vxm_status parse_spacing(const char *text, vxm_lengths *given, vxm_error *error)
{
    VXM_TRY(vxm_parse_lengths("spacing", text, given, error));
    bool is_usable = *given->unit;
    for (int i = 0; i < given->count; i++)
        is_usable &= vxm_usable_spacing(given->numbers[i]) > 0;
    return is_usable ? VXM_OK
                     : VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                                "spacing must be z,y,x or y,x, each above 0, with a unit, as in "
                                "2,0.5,0.5um, not '%s'",
                                text);
}

/* The new voxel size along x, y and z; 0 where it is not given. The numbers are for the image's
 * last space axes, and only a z before y and x may be left out. */
static vxm_status assign_to_axes(const vxm_lengths *given, const char *text,
                                 const vxm_image_info *info, double *xyz, vxm_error *error)
{
    int axes = 0;
    for (int i = 0; i < 3; i++) {
        if (vxm_axis_position(info, (char)('x' + i)) < 0)
            continue;
        axes++;
        xyz[i] = axes <= given->count ? given->numbers[given->count - axes] : 0;
    }
    if (given->count > axes)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "spacing %s: the image is %s, with %d axes of space: give a number for "
                        "each, or rename its axes with --axes",
                        text, vxm_shape_string(info).text, axes);
    if (given->count < vxm_min(axes, 2))
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "spacing %s: give z,y,x or y,x, as in 2,0.5,0.5um or 0.5,0.5um", text);
    return VXM_OK;
}

/* `sizes` and `before` are the new and the old voxel size along the file's own x, y and z, and
 * `ratio` turns the file's unit into the new one. The first voxel keeps its place in the world. If
 * that place was in no known unit, or counted in voxels, it keeps its distance from 0 in voxels. */
static void move_placement(vxm_metadata *metadata, const double *sizes, const double *before,
                           double ratio)
{
    if (vxm_best_form(metadata))
        metadata->uncorrected = *vxm_best_form(metadata);
    metadata->qform = vxm_form_with_spacing(metadata->qform, sizes, ratio);
    metadata->sform = vxm_form_with_spacing(metadata->sform, sizes, ratio);
    for (int i = 0; i < 3; i++) {
        if (sizes[i] > 0 && (ratio == 0 || before[i] == 0 || metadata->cell.by_start))
            metadata->origin[i] *= sizes[i] / (before[i] > 0 ? before[i] : 1);
        else
            metadata->origin[i] *= ratio;
    }
}

static vxm_status set_spacing(vxm_reader *reader, const char *text, vxm_image_info *info,
                              vxm_error *error)
{
    vxm_metadata *metadata = &reader->metadata;
    vxm_lengths given;
    double xyz[3] = {0, 0, 0}, sizes[3], before[3];
    VXM_TRY(parse_spacing(text, &given, error));
    VXM_TRY(assign_to_axes(&given, text, info, xyz, error));
    const double ratio = vxm_length_ratio(info->unit, given.unit);
    const int z = vxm_axis_position(info, 'z');
    const bool keeps_z = z >= 0 && xyz[2] == 0;
    if (keeps_z && ratio == 0 && (info->spacing[z] > 0 || vxm_best_form(metadata)))
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "spacing %s: the file's spacing along z has no known unit, so it cannot "
                        "stand beside these: give z,y,x",
                        text);
    metadata->z_spacing_is_implied &= keeps_z;
    int was[3];
    vxm_trace_renaming(&reader->info, info->axes, was);
    for (int i = 0; i < 3; i++) {
        const int a = vxm_axis_position(info, (char)('x' + i));
        sizes[was[i]] = xyz[i];
        before[was[i]] = a < 0 ? 0 : info->spacing[a];
        if (a >= 0)
            metadata->corrected_spacing[i] = info->spacing[a] =
                xyz[i] > 0 ? xyz[i] : ratio * info->spacing[a];
    }
    metadata->corrected_micrometres = vxm_length_ratio(given.unit, "um");
    move_placement(metadata, sizes, before, ratio);
    memcpy(info->unit, given.unit, sizeof info->unit);
    if (metadata->sidecar)
        VXM_TRY(vxm_sidecar_set_spacing(&metadata->sidecar, sizes,
                                        vxm_length_ratio(given.unit, "mm"), error));
    return VXM_OK;
}

static vxm_status set_interval(vxm_reader *reader, double seconds, vxm_image_info *info,
                               vxm_error *error)
{
    vxm_metadata *metadata = &reader->metadata;
    const int t = vxm_axis_position(info, 't');
    if (!vxm_usable_spacing(seconds))
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT, "interval must be above 0 seconds, not %s",
                        vxm_number_string(seconds).text);
    if (t < 0)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "interval %s: the image is %s, without a t axis: name one with --axes",
                        vxm_number_string(seconds).text, vxm_shape_string(info).text);
    info->spacing[t] = seconds;
    /* The file's own time stamps, or its unit of frequency, would contradict the interval. */
    vxm_labels_clear(&metadata->labels[vxm_labels_slot('t')]);
    if (metadata->fourth_axis.spectral_unit)
        metadata->fourth_axis = (vxm_fourth_axis){0};
    if (reader->info.axes[t] != 't')
        return VXM_OK;
    reader->info.spacing[t] = seconds;
    if (metadata->sidecar)
        VXM_TRY(vxm_sidecar_set_interval(&metadata->sidecar, &reader->info, error));
    return VXM_OK;
}

vxm_status vxm_calibrate(vxm_reader *reader, const vxm_open_options *options, vxm_image_info *info,
                         vxm_error *error)
{
    if (!options->spacing && options->interval == 0)
        return VXM_OK;
    if (options->spacing)
        VXM_TRY(set_spacing(reader, options->spacing, info, error));
    if (options->interval != 0)
        VXM_TRY(set_interval(reader, options->interval, info, error));
    uint64_t hash = vxm_hash_text(1, info->unit);
    for (int a = 0; a < info->ndim; a++) {
        uint64_t bits;
        memcpy(&bits, &info->spacing[a], sizeof bits);
        hash = vxm_mix_hash(hash, bits);
    }
    reader->calibration_hash = hash;
    return VXM_OK;
}
