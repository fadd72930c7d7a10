#include "io/formats/series/checks.h"

#include <math.h>
#include <string.h>

#include "io/meta/placement.h"
#include "io/meta/units.h"

static void compare_voxel_size(vxm_series_checks *checks, size_t index, const vxm_image_info *file)
{
    /* Headers round, and an electron microscope's pixel size drifts with its focus. */
    static const double rounding = 1e-4, drift = 1e-2;
    const vxm_image_info *first = &checks->joined->info;
    for (int a = 0; a < first->ndim; a++) {
        const int b = vxm_axis_position(file, first->axes[a]);
        if (b < 0)
            continue;
        const double ratio = first->axes[a] == 't' ? 1 : vxm_length_ratio(file->unit, first->unit);
        const double theirs = file->spacing[b] * ratio, apart = fabs(first->spacing[a] - theirs);
        const bool differs =
            first->spacing[a] > 0 ? apart > rounding * first->spacing[a] : file->spacing[b] > 0;
        if (differs && !checks->other_voxel_size)
            checks->other_voxel_size = index;
        /* A file that states no size contradicts none. */
        checks->spacing_differs[a] |= file->spacing[b] > 0 && apart > drift * first->spacing[a];
    }
}

/* Whether each of the file's axes runs within 45 degrees of the first file's. */
static bool runs_alike(const vxm_form *first, const vxm_form *own)
{
    for (int c = 0; c < 3; c++) {
        double dot = 0;
        for (int i = 0; i < 3; i++)
            dot += first->columns[c][i] * own->columns[c][i];
        if (dot < M_SQRT1_2 * vxm_column_length(first, c) * vxm_column_length(own, c))
            return false;
    }
    return true;
}

/* The file must lie where the first does, or where the joined axis has got to. Positions, which
 * are joined along p, may lie anywhere. */
static vxm_status compare_place(vxm_series_checks *checks, size_t index, const vxm_reader *file,
                                char join, int64_t start, vxm_error *error)
{
    const vxm_form *first = vxm_best_form(&checks->joined->metadata),
                   *own = vxm_best_form(&file->metadata);
    if (!first || !own)
        return VXM_OK;
    vxm_form next = *first;
    const int along = vxm_spatial_number(join);
    for (int i = 0; i < 3 && along >= 0; i++)
        next.origin[i] += (double)start * first->columns[along][i];
    const char *unit = checks->joined->info.unit;
    const vxm_lattice theirs = vxm_lattice_of(own, &file->info);
    if (vxm_lies_on(&theirs, first, unit) || vxm_lies_on(&theirs, &next, unit))
        return VXM_OK;
    char *const *paths = checks->paths->items;
    if (join != 'p' && !runs_alike(first, own))
        return VXM_FAIL(error, VXM_ERROR_IO,
                        "%s: is stored in another orientation than %s, so their voxels do not "
                        "match: reorient it, as with fslreorient2std, or keep them apart with "
                        "--join p",
                        paths[index], paths[0]);
    if (!checks->join_given)
        return VXM_FAIL(error, VXM_ERROR_IO,
                        "%s: has another affine than %s%s: resample it, or say --join %c to join "
                        "the voxels as stored",
                        paths[index], paths[0],
                        along >= 0 ? ", or a slice before it is missing" : "", join);
    checks->other_place = checks->other_place ? checks->other_place : index;
    return VXM_OK;
}

static vxm_status compare_display(vxm_series_checks *checks, size_t index, const vxm_display *own,
                                  char join, vxm_error *error)
{
    const vxm_display *first = &checks->joined->metadata.display;
    checks->palette_differs |= first->palette_size != own->palette_size ||
                               memcmp(first->palette, own->palette, sizeof own->palette) != 0;
    /* Orientation 1 is TIFF's default. */
    const bool turned = vxm_max(first->orientation, 1) != vxm_max(own->orientation, 1);
    if (!turned && first->min_is_white == own->min_is_white)
        return VXM_OK;
    if (!checks->join_given)
        return VXM_FAIL(error, VXM_ERROR_IO,
                        "%s: is marked to be shown %s against %s: save them alike, or say --join "
                        "%c to join the voxels as stored",
                        checks->paths->items[index], turned ? "turned or mirrored" : "inverted",
                        checks->paths->items[0], join);
    checks->other_display = checks->other_display ? checks->other_display : index;
    return VXM_OK;
}

static void compare_stages(const vxm_series_checks *checks, const vxm_reader *file, char join,
                           int64_t start)
{
    static const vxm_stage_position unknown;
    const vxm_labels *ours = &checks->joined->metadata.labels[vxm_labels_slot('p')],
                     *theirs = &file->metadata.labels[vxm_labels_slot('p')];
    for (int64_t p = 0; p < ours->count; p++)
        vxm_stage_compare(&ours->items[p].stage,
                          p < theirs->count ? &theirs->items[p].stage : &unknown, join, start);
}

/* Along an axis that is not joined, the series keeps the labels that all its files share. */
static void compare_labels(vxm_series_checks *checks, size_t index, const vxm_reader *file,
                           char join)
{
    for (int slot = 0; slot < VXM_MAX_AXES; slot++) {
        if (slot == vxm_labels_slot(join))
            continue;
        if (vxm_labels_intersect(&checks->joined->metadata.labels[slot],
                                 &file->metadata.labels[slot]) &&
            !checks->other_names)
            checks->other_names = index;
    }
}

vxm_status vxm_series_check_file(vxm_series_checks *checks, size_t index, const vxm_reader *file,
                                 char join, int64_t start, vxm_error *error)
{
    compare_voxel_size(checks, index, &file->info);
    compare_labels(checks, index, file, join);
    compare_stages(checks, file, join, start);
    VXM_TRY(compare_place(checks, index, file, join, start, error));
    return compare_display(checks, index, &file->metadata.display, join, error);
}

vxm_status vxm_series_checks_finish(const vxm_series_checks *checks, vxm_strings *warnings,
                                    vxm_error *error)
{
    vxm_image_info *info = &checks->joined->info;
    vxm_display *display = &checks->joined->metadata.display;
    char *const *paths = checks->paths->items;
    if (checks->palette_differs)
        display->palette_size = 0;
    if (checks->other_display) {
        *display = (vxm_display){.orientation = 0};
        VXM_TRY(vxm_strings_add(warnings, error,
                                "%s: is marked to be shown otherwise than %s: the voxels are "
                                "joined as stored, without such marks",
                                paths[checks->other_display], paths[0]));
    }
    if (checks->other_names)
        VXM_TRY(vxm_strings_add(warnings, error,
                                "%s: names its channels or columns otherwise than %s: they are "
                                "joined by position, without the names that differ",
                                paths[checks->other_names], paths[0]));
    /* An affine includes the voxel size, which must stay the one that goes with it. */
    if (checks->other_place)
        return vxm_strings_add(warnings, error,
                               "%s: has another affine than %s, whose own is used: the voxels "
                               "are joined as stored, so resample it if they should match",
                               paths[checks->other_place], paths[0]);
    if (!checks->other_voxel_size)
        return VXM_OK;
    char lost[VXM_MAX_AXES + 1] = "";
    bool has_length = false;
    for (int a = 0; a < info->ndim; a++) {
        if (checks->spacing_differs[a] && info->spacing[a] > 0) {
            lost[strlen(lost)] = info->axes[a];
            info->spacing[a] = 0;
            /* The origin was in the unit of that size. */
            checks->joined->metadata.has_origin &= info->axes[a] == 't';
        }
        has_length |= info->spacing[a] > 0 && info->axes[a] != 't';
    }
    if (*lost && !has_length && !vxm_best_form(&checks->joined->metadata))
        *info->unit = '\0';
    return vxm_strings_add(warnings, error, "%s: has another voxel size than %s, %s%s",
                           paths[checks->other_voxel_size], paths[0],
                           *lost ? "so the series has none along " : "whose own is used", lost);
}
