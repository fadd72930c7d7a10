#include "io/meta/stage.h"

#include <math.h>
#include <string.h>

enum { Z = 2 };

/* A stage that stands still reads back within this many micrometres. */
static const double jitter = 0.05;

void vxm_stage_compare(vxm_stage_position *first, const vxm_stage_position *later, char letter,
                       int64_t index)
{
    const int along = (int)strcspn(VXM_STAGE_AXES, (const char[]){letter, '\0'});
    if (!first->is_known || along == 3)
        return;
    const bool is_stated = later->is_known && later->lacks_unit == first->lacks_unit;
    for (int i = 0; i < 3; i++) {
        first->varies[along][i] |= is_stated && later->varies[along][i];
        const double moved = is_stated ? later->at[i] - first->at[i] : NAN,
                     step = moved / (double)index;
        if (along != Z || i != Z) {
            first->varies[along][i] |= !(fabs(moved) <= (first->lacks_unit ? 0 : jitter));
            continue;
        }
        /* A z that stays the same is the stage's, under a piezo that moves the focus. */
        first->varies[Z][Z] |=
            !isfinite(step) || (first->z_step != 0 && fabs(step - first->z_step) * (double)index >
                                                          fmax(jitter, 0.1 * fabs(step)));
        first->z_step = isfinite(step) ? step : 0;
    }
}

/* NaN if it is unknown. */
static double step_of(const vxm_stage_position *stage, int coordinate, double micrometres)
{
    if (coordinate == Z && stage->z_step != 0)
        return stage->z_step;
    return micrometres > 0 && !stage->lacks_unit ? micrometres : NAN;
}

void vxm_stage_regrid(vxm_stage_position *stage, char letter, const vxm_grid *grid,
                      double micrometres)
{
    const int along = (int)strcspn(VXM_STAGE_AXES, (const char[]){letter, '\0'}),
              own = letter - 'x';
    const double first = vxm_grid_index(grid, 0);
    for (int i = 0; i < 3 && along < 3; i++) {
        if (stage->varies[along][i] && first != 0)
            stage->at[i] = NAN;
        stage->varies[along][i] &= grid->count > 1;
    }
    if (own < 0)
        return;
    const double step = step_of(stage, own, micrometres);
    if (first != 0)
        stage->at[own] += first * step;
    /* Only slices have positions of their own, which can say that the axis runs backwards. */
    if (grid->step < 0 && own != Z)
        stage->at[own] = NAN;
    if (own == Z && (grid->step < 0 || stage->z_step != 0))
        stage->z_step = isfinite(step * grid->step) && grid->count > 1 ? step * grid->step : 0;
}

double vxm_stage_at(const vxm_stage_position *stage, const int64_t *tcz, double z_micrometres,
                    int coordinate)
{
    for (int along = 0; along < 3; along++)
        if (!stage->is_known || (tcz[along] && stage->varies[along][coordinate]))
            return NAN;
    return coordinate == Z && tcz[Z]
               ? stage->at[Z] + (double)tcz[Z] * step_of(stage, Z, z_micrometres)
               : stage->at[coordinate];
}
