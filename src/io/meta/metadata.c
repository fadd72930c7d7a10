#include "io/meta/metadata.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/deferred_error.h"
#include "io/meta/placement.h"
#include "io/meta/sidecar.h"
#include "io/meta/units.h"

static const char axis_letters[] = "ptczyx";

void vxm_metadata_clear(vxm_metadata *metadata)
{
    free(metadata->angles);
    free(metadata->monitor);
    free(metadata->sidecar);
    for (int slot = 0; slot < VXM_MAX_AXES; slot++)
        vxm_labels_clear(&metadata->labels[slot]);
    *metadata = (vxm_metadata){.angles = NULL};
}

int vxm_labels_slot(char letter)
{
    return (int)(strchr(axis_letters, letter) - axis_letters);
}

const vxm_labels *vxm_labels_along(const vxm_metadata *metadata, const vxm_image_info *info,
                                   char letter)
{
    static const vxm_labels none;
    const vxm_labels *labels = &metadata->labels[vxm_labels_slot(letter)];
    return labels->count == vxm_length_along(info, letter) ? labels : &none;
}

vxm_status vxm_add_stage(vxm_metadata *metadata, vxm_stage_position stage, vxm_error *error)
{
    return stage.is_known ? vxm_labels_add(&metadata->labels[vxm_labels_slot('p')],
                                           (vxm_index_label){.stage = stage}, error)
                          : VXM_OK;
}

double vxm_stage_as_origin(const vxm_metadata *metadata, const vxm_image_info *info, int coordinate)
{
    const vxm_labels *positions = vxm_labels_along(metadata, info, 'p');
    const int a = vxm_axis_position(info, (char)('x' + coordinate));
    const double micrometres = vxm_length_ratio(info->unit, "um");
    if (positions->count != 1 || a < 0 || !(info->spacing[a] * micrometres > 0))
        return NAN;
    const vxm_stage_position *stage = &positions->items->stage;
    return stage->is_known && !stage->lacks_unit && (coordinate < 2 || stage->z_step >= 0)
               ? stage->at[coordinate] / micrometres
               : NAN;
}

bool vxm_stored_origin(const vxm_metadata *metadata, const vxm_image_info *info, double *xyz)
{
    bool is_known = metadata->has_origin;
    for (int i = 0; i < 3; i++) {
        const double stage = vxm_stage_as_origin(metadata, info, i);
        xyz[i] = isfinite(stage) ? stage : metadata->has_origin ? metadata->origin[i] : 0;
        is_known |= isfinite(stage);
    }
    return is_known;
}

vxm_status vxm_metadata_numbers(const vxm_metadata *metadata, const char *key, double **numbers,
                                int64_t *count, vxm_error *error)
{
    if (metadata->sidecar)
        return vxm_sidecar_numbers(metadata->sidecar, key, numbers, count, error);
    return VXM_OK;
}

static char letter_of(const char *name)
{
    static const char *const words[] = {"p", "position", "t", "time",       "c", "channel",
                                        "z", "theta",    "z", "theta_dark", "z", "theta_white",
                                        "y", "row",      "x", "column",     NULL};
    const int found = name ? vxm_find_name(name, words) : -1;
    return found < 0 ? '\0' : words[found / 2 * 2][0];
}

void vxm_name_axes(vxm_image_info *info, const char *const *names)
{
    char letters[sizeof info->axes] = {0};
    bool known = false;
    /* Before the rows and columns of a detector, x and y are the positions of a stage. */
    const bool ends_in_frame =
        info->ndim > 2 && !letter_of(names[info->ndim - 1]) && !letter_of(names[info->ndim - 2]);
    for (int a = 0; a < info->ndim; a++) {
        const char letter = letter_of(names[a]);
        if (ends_in_frame && (letter == 'x' || letter == 'y'))
            continue;
        if (letter && memchr(letters, letter, sizeof letters))
            return;
        letters[a] = letter;
        known |= letter != 0;
    }
    const char *left = "xyztcp";
    for (int a = info->ndim - 1; a >= 0 && known; a--) {
        while (!letters[a] && memchr(letters, *left, sizeof letters))
            left++;
        info->axes[a] = letters[a] = letters[a] ? letters[a] : *left;
    }
}

int vxm_stack_position(const vxm_image_info *info)
{
    const int z = vxm_axis_position(info, 'z');
    return z >= 0 ? z : vxm_axis_position(info, 't');
}

int vxm_spatial_number(char letter)
{
    return letter >= 'x' && letter <= 'z' ? letter - 'x' : -1;
}

void vxm_form_to_affine(const vxm_form *form, double *affine)
{
    for (int i = 0; i < VXM_AFFINE_NUMBERS; i++)
        affine[i] = i % 4 == 3 ? form->origin[i / 4] : form->columns[i % 4][i / 4];
}

vxm_form vxm_form_of_affine(int code, const double *affine)
{
    vxm_form form = {.code = code};
    for (int i = 0; i < VXM_AFFINE_NUMBERS; i++)
        *(i % 4 == 3 ? &form.origin[i / 4] : &form.columns[i % 4][i / 4]) = affine[i];
    return form;
}

void vxm_trace_renaming(const vxm_image_info *stored, const char *letters, int *was)
{
    bool taken[3] = {false, false, false};
    was[0] = was[1] = was[2] = -1;
    for (int a = 0; a < stored->ndim; a++) {
        const int before = vxm_spatial_number(stored->axes[a]),
                  now = vxm_spatial_number(letters[a]);
        if (before >= 0 && now >= 0) {
            was[now] = before;
            taken[before] = true;
        }
    }
    for (int now = 0; now < 3; now++) {
        for (int before = 0; before < 3 && was[now] < 0; before++) {
            was[now] = taken[before] ? -1 : before;
            taken[before] = true;
        }
    }
}

static vxm_form regrid_form(const vxm_form *from, const vxm_grid *xyz, const int *was)
{
    vxm_form to = *from;
    for (int now = 0; now < 3; now++) {
        for (int i = 0; i < 3; i++) {
            to.origin[i] += xyz[was[now]].first * from->columns[was[now]][i];
            to.columns[now][i] = xyz[was[now]].step * from->columns[was[now]][i];
        }
    }
    return to;
}

static vxm_status regrid_angles(const vxm_metadata *from, const vxm_grid *grid, vxm_metadata *to,
                                vxm_error *error)
{
    to->angles = malloc((size_t)grid->count * sizeof *to->angles);
    if (!to->angles)
        return VXM_FAIL_MEMORY(error);
    to->angle_count = grid->count;
    for (int64_t i = 0; i < grid->count; i++) {
        const double at = vxm_grid_index(grid, i), beyond = at - floor(at);
        const double *angle = &from->angles[(int64_t)at];
        to->angles[i] =
            beyond > 0 ? angle[0] + beyond * remainder(angle[1] - angle[0], 360) : angle[0];
    }
    return VXM_OK;
}

static vxm_status regrid_monitor(const vxm_metadata *from, const vxm_grid *grid, vxm_metadata *to,
                                 vxm_error *error)
{
    to->monitor = malloc((size_t)grid->count * sizeof *to->monitor);
    if (!to->monitor)
        return VXM_FAIL_MEMORY(error);
    to->monitor_count = grid->count;
    for (int64_t i = 0; i < grid->count; i++)
        to->monitor[i] = from->monitor[(int64_t)vxm_grid_index(grid, i)];
    return VXM_OK;
}

/* Labels stay with their axis when it is renamed. */
static vxm_status regrid_labels(const vxm_metadata *from, const vxm_image_info *stored,
                                const char *letters, const vxm_grid *grids, vxm_metadata *to,
                                vxm_error *error)
{
    static const vxm_grid absent = {.step = 1, .count = 1};
    for (int slot = 0; slot < VXM_MAX_AXES; slot++) {
        const char letter = axis_letters[slot];
        const int a = vxm_axis_position(stored, letter);
        if (a >= 0 || !memchr(letters, letter, (size_t)stored->ndim))
            VXM_TRY(vxm_labels_regrid(
                vxm_labels_along(from, stored, letter), a < 0 ? &absent : &grids[a],
                &to->labels[a < 0 ? slot : vxm_labels_slot(letters[a])], error));
    }
    return VXM_OK;
}

/* The stage's x, y and z are those of the file, so an axis that is renamed loses its own. */
static void regrid_stage(vxm_stage_position *stage, const vxm_metadata *from,
                         const vxm_image_info *stored, const char *letters, const vxm_grid *grids)
{
    for (int a = 0; a < stored->ndim && stage->is_known; a++) {
        const int before = vxm_spatial_number(stored->axes[a]),
                  now = vxm_spatial_number(letters[a]);
        const double micrometres = now >= 0 && from->corrected_spacing[now] > 0
                                       ? from->corrected_spacing[now] * from->corrected_micrometres
                                       : stored->spacing[a] * vxm_length_ratio(stored->unit, "um");
        vxm_stage_regrid(stage, stored->axes[a], &grids[a], micrometres);
        const size_t along = strcspn(VXM_STAGE_AXES, (const char[]){stored->axes[a], '\0'});
        for (int i = 0; i < 3 && letters[a] != stored->axes[a]; i++)
            if (i == before || i == now || (along < 3 && stage->varies[along][i]))
                stage->at[i] = NAN;
    }
}

/* A source without an origin starts at 0, so that a crop of it lies where it was cut from. */
static void regrid_origin(const vxm_metadata *from, const vxm_grid *xyz, const double *spacing,
                          const int *was, vxm_metadata *to)
{
    bool moves = false, reverses = false;
    for (int now = 0; now < 3; now++) {
        const int before = was[now];
        const double step = from->steps[before] > 0 ? from->steps[before] : 1;
        to->origin[now] = (from->has_origin ? from->origin[before] : 0) +
                          xyz[before].first * (spacing[before] > 0 ? spacing[before] : step);
        to->steps[now] = step * fabs(xyz[before].step);
        moves |= xyz[before].first != 0 && !xyz[before].dropped;
        reverses |= xyz[before].step < 0;
    }
    /* An origin and a positive spacing cannot describe a reversed axis. */
    to->has_origin = (from->has_origin || moves) && !reverses;
    to->origin_is_assumed = from->origin_is_assumed || !from->has_origin;
}

static vxm_fourth_axis regrid_fourth_axis(vxm_fourth_axis axis, const vxm_image_info *stored,
                                          const char *letters, const vxm_grid *grids)
{
    for (int a = 0; a < stored->ndim; a++) {
        if (stored->axes[a] != 't' && letters[a] != 't')
            continue;
        /* A time interval is positive, so no offset describes a reversed series. */
        if (stored->axes[a] != letters[a] || (!axis.spectral_unit && grids[a].step < 0))
            return (vxm_fourth_axis){0};
        axis.offset +=
            grids[a].first * (axis.spectral_unit ? axis.spectral_step : stored->spacing[a]);
        axis.spectral_step *= grids[a].step;
    }
    return axis;
}

/* Whether the result has that axis of the source, under the same name. */
static bool keeps_axis(const vxm_image_info *stored, const char *letters, const vxm_grid *grids,
                       char letter)
{
    const int a = vxm_axis_position(stored, letter);
    return a >= 0 && letters[a] == letter && !grids[a].dropped;
}

vxm_status vxm_metadata_regrid(const vxm_metadata *from, const vxm_image_info *stored,
                               const char *letters, const vxm_grid *grids, vxm_metadata *to,
                               vxm_error *error)
{
    vxm_grid xyz[3] = {{.step = 1}, {.step = 1}, {.step = 1}};
    double spacing[3] = {0, 0, 0};
    for (int a = 0; a < stored->ndim; a++) {
        const int before = vxm_spatial_number(stored->axes[a]);
        if (before >= 0) {
            xyz[before] = grids[a];
            spacing[before] = stored->spacing[a];
        }
    }
    int was[3];
    vxm_trace_renaming(stored, letters, was);
    for (int a = 0; a < stored->ndim; a++) {
        const int now = vxm_spatial_number(letters[a]);
        if (now >= 0 && from->corrected_spacing[now] > 0) {
            xyz[was[now]] = grids[a];
            spacing[was[now]] = from->corrected_spacing[now];
        }
    }
    *to = (vxm_metadata){.qform = regrid_form(&from->qform, xyz, was),
                         .sform = regrid_form(&from->sform, xyz, was),
                         .uncorrected = regrid_form(&from->uncorrected, xyz, was),
                         .cell = vxm_cell_regrid(from->cell, stored, letters, grids),
                         .display = from->display,
                         .beam = from->beam,
                         .was_nifti2 = from->was_nifti2,
                         .fourth_axis =
                             regrid_fourth_axis(from->fourth_axis, stored, letters, grids)};
    regrid_origin(from, xyz, spacing, was, to);
    /* These marks say which way the stored rows and columns run. */
    const bool keeps_y = keeps_axis(stored, letters, grids, 'y');
    to->cell.inverts_y &= keeps_y;
    if (!keeps_y || !keeps_axis(stored, letters, grids, 'x'))
        to->display.orientation = 0;
    const int stack = vxm_stack_position(stored);
    vxm_image_info renamed = *stored;
    memcpy(renamed.axes, letters, (size_t)stored->ndim);
    if (from->angles && stack >= 0 && stack == vxm_stack_position(&renamed) &&
        !grids[stack].dropped && vxm_grid_is_within(&grids[stack], from->angle_count))
        VXM_TRY(regrid_angles(from, &grids[stack], to, error));
    if (from->monitor && stack >= 0 && !grids[stack].blends &&
        vxm_grid_is_within(&grids[stack], from->monitor_count))
        VXM_TRY(regrid_monitor(from, &grids[stack], to, error));
    VXM_TRY(regrid_labels(from, stored, letters, grids, to, error));
    const vxm_labels *positions = &to->labels[vxm_labels_slot('p')];
    for (int64_t p = 0; p < positions->count; p++)
        regrid_stage(&positions->items[p].stage, from, stored, letters, grids);
    VXM_WATCH;
    if (from->sidecar)
        VXM_TRY(vxm_sidecar_regrid(from->sidecar, stored, grids, &to->sidecar, error));
    if (to->sidecar)
        VXM_TRY(vxm_sidecar_rename(&to->sidecar, stored, letters, error));
    VXM_TRY(vxm_deferred_error_or(VXM_OK, error));
    if (to->sidecar && !strcmp(to->sidecar, "{}")) {
        free(to->sidecar);
        to->sidecar = NULL;
    }
    return VXM_OK;
}

const char *const vxm_objects_names[] = {"", "volumes", "frames", "time", NULL};

vxm_objects vxm_objects_named(const char *name)
{
    return name ? (vxm_objects)vxm_max(0, vxm_find_name(name, vxm_objects_names)) : VXM_NO_OBJECTS;
}
