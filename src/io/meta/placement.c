#include "io/meta/placement.h"

#include <math.h>
#include <string.h>

#include "io/meta/units.h"

/* Headers hold float32, and a qform loses more. */
static const double share_of_a_voxel = 0.01;

const vxm_form *vxm_best_form(const vxm_metadata *metadata)
{
    return metadata->sform.code ? &metadata->sform : metadata->qform.code ? &metadata->qform : NULL;
}

double vxm_column_length(const vxm_form *form, int axis)
{
    const double *column = form->columns[axis];
    return hypot(hypot(column[0], column[1]), column[2]);
}

vxm_lattice vxm_lattice_of(const vxm_form *form, const vxm_image_info *info)
{
    vxm_lattice lattice = {.form = *form, .unit = info->unit};
    for (int i = 0; i < 3; i++)
        lattice.lengths[i] = vxm_length_along(info, (char)('x' + i));
    return lattice;
}

static double volume_of(const double *a, const double *b, const double *c)
{
    return a[0] * (b[1] * c[2] - b[2] * c[1]) - a[1] * (b[0] * c[2] - b[2] * c[0]) +
           a[2] * (b[0] * c[1] - b[1] * c[0]);
}

/* A vector of the world in voxels of the form, by Cramer's rule. */
static void in_voxels(const vxm_form *form, const double *vector, double *voxels)
{
    const double(*columns)[3] = form->columns;
    for (int i = 0; i < 3; i++)
        voxels[i] = volume_of(vector, columns[(i + 1) % 3], columns[(i + 2) % 3]) /
                    volume_of(columns[0], columns[1], columns[2]);
}

vxm_form vxm_form_with_thickness(vxm_form form)
{
    double(*columns)[3] = form.columns;
    for (int i = 0; i < 3; i++) {
        const double *a = columns[(i + 1) % 3], *b = columns[(i + 2) % 3];
        const bool is_missing = columns[i][0] == 0 && columns[i][1] == 0 && columns[i][2] == 0;
        for (int j = 0; j < 3 && is_missing; j++)
            columns[i][j] = a[(j + 1) % 3] * b[(j + 2) % 3] - a[(j + 2) % 3] * b[(j + 1) % 3];
    }
    return form;
}

vxm_form vxm_form_with_spacing(vxm_form form, const double *sizes, double ratio)
{
    if (!form.code)
        return form;
    const vxm_form old = vxm_form_with_thickness(form);
    double first_voxel[3];
    in_voxels(&old, old.origin, first_voxel);
    const bool keeps_index =
        ratio == 0 && isfinite(first_voxel[0] + first_voxel[1] + first_voxel[2]);
    for (int i = 0; i < 3; i++)
        form.origin[i] *= ratio > 0 ? ratio : 1;
    for (int c = 0; c < 3; c++) {
        const double *column = old.columns[c], length = vxm_column_length(&old, c);
        const bool is_resized = sizes[c] > 0 && length > 0;
        for (int i = 0; i < 3; i++) {
            form.columns[c][i] = is_resized ? column[i] / length * sizes[c]
                                            : form.columns[c][i] * (ratio > 0 ? ratio : 1);
            if (keeps_index && is_resized)
                form.origin[i] += first_voxel[c] * (form.columns[c][i] - column[i]);
        }
    }
    return form;
}

/* `theirs` is in voxels of `ours`. Its corners are enough to look at. */
static bool fits(const vxm_lattice *theirs, const vxm_lattice *ours, unsigned free,
                 const vxm_turn *turn)
{
    for (int i = 0; i < 3; i++) {
        const int64_t length = ours->lengths[turn->axes[i]];
        if (theirs->lengths[i] == 1 && length > 1)
            free |= 1U << turn->axes[i];
        if (theirs->lengths[i] != length && !(free >> turn->axes[i] & 1))
            return false;
    }
    for (unsigned corner = 0; corner < 8; corner++) {
        double off[3] = {theirs->form.origin[0], theirs->form.origin[1], theirs->form.origin[2]};
        for (int i = 0; i < 3; i++) {
            const double last = (double)(theirs->lengths[i] - 1),
                         index = corner >> i & 1 ? last : 0;
            for (int j = 0; j < 3; j++)
                off[j] += index * theirs->form.columns[i][j];
            off[turn->axes[i]] -= turn->reverses[i] ? last - index : index;
        }
        for (int j = 0; j < 3; j++)
            if (!(free >> j & 1) && !(fabs(off[j]) <= share_of_a_voxel))
                return false;
    }
    return true;
}

/* `theirs`, with its form in voxels of `ours`. Unknown units are taken to be the same. */
static vxm_lattice relative_to(const vxm_lattice *theirs, const vxm_lattice *ours)
{
    const double ratio = vxm_length_ratio(theirs->unit, ours->unit), scale = ratio > 0 ? ratio : 1;
    const vxm_form base = vxm_form_with_thickness(ours->form);
    vxm_lattice relative = *theirs;
    for (int i = 0; i < 4; i++) {
        double vector[3];
        for (int j = 0; j < 3; j++)
            vector[j] = i < 3 ? scale * theirs->form.columns[i][j]
                              : scale * theirs->form.origin[j] - base.origin[j];
        in_voxels(&base, vector, i < 3 ? relative.form.columns[i] : relative.form.origin);
    }
    return relative;
}

bool vxm_lies_on(const vxm_lattice *theirs, const vxm_form *form, const char *unit)
{
    static const vxm_turn as_stored = {.axes = {0, 1, 2}};
    /* Equal forms agree even if they are singular, and so have no voxels to measure in. */
    bool is_equal = !strcmp(unit, theirs->unit);
    for (int i = 0; i < 9; i++)
        is_equal &= form->columns[i / 3][i % 3] == theirs->form.columns[i / 3][i % 3] &&
                    form->origin[i % 3] == theirs->form.origin[i % 3];
    vxm_lattice ours = *theirs;
    ours.form = *form;
    ours.unit = unit;
    const vxm_lattice relative = relative_to(theirs, &ours);
    return is_equal || fits(&relative, &ours, 0, &as_stored);
}

bool vxm_find_turn(const vxm_lattice *theirs, const vxm_lattice *ours, unsigned free,
                   vxm_turn *turn)
{
    static const int permutations[][3] = {{0, 1, 2}, {1, 0, 2}, {0, 2, 1},
                                          {2, 1, 0}, {1, 2, 0}, {2, 0, 1}};
    const vxm_lattice relative = relative_to(theirs, ours);
    for (size_t p = 0; p < VXM_COUNT_OF(permutations); p++) {
        for (int i = 0; i < 3; i++) {
            turn->axes[i] = permutations[p][i];
            turn->reverses[i] = relative.form.columns[i][turn->axes[i]] < 0;
        }
        if (fits(&relative, ours, free, turn))
            return true;
    }
    return false;
}

vxm_cell vxm_cell_regrid(vxm_cell cell, const vxm_image_info *stored, const char *letters,
                         const vxm_grid *grids)
{
    for (int a = 0; a < stored->ndim; a++) {
        const int i = vxm_spatial_number(stored->axes[a]);
        if (i < 0)
            continue;
        const bool renamed = letters[a] != stored->axes[a];
        cell.is_stack &= !(renamed && stored->axes[a] == 'z');
        cell.turned |= renamed || grids[a].step < 0;
        cell.resampled |= cell.turned || grids[a].step != 1 || grids[a].blends || grids[a].dropped;
        cell.start[i] = (int32_t)vxm_min(INT32_MAX, cell.start[i] + (int64_t)grids[a].first);
    }
    return cell;
}
