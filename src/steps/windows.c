#include "steps/windows.h"

vxm_status vxm_check_window(const vxm_argument *values, vxm_error *error)
{
    const vxm_argument *size = &values[VXM_BOX_SIZE];
    if (!size->text == !values[VXM_BALL_RADIUS].text)
        return VXM_FAIL(
            error, VXM_ERROR_ARGUMENT,
            "give the size of a box, as in 5, or the radius of a ball, as in radius=2%s",
            size->text ? ", not both" : "");
    for (int i = 0; i < size->count; i++)
        if (fmod(size->numbers[i], 2) == 0)
            return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                            "size must be odd, so that the box has a middle, not %s", size->text);
    return VXM_OK;
}

vxm_status vxm_window_shape_of(const vxm_value *image, const vxm_argument *values,
                               vxm_window_shape *shape, vxm_error *error)
{
    shape->is_ball = !values[VXM_BOX_SIZE].text;
    VXM_TRY(vxm_spread_zyx(&(vxm_node){.in = *image->image}, &values[shape->is_ball],
                           !shape->is_ball, shape->radius, error));
    for (int w = 0; w < 3 && !shape->is_ball; w++)
        shape->radius[w] = (shape->radius[w] - 1) / 2;
    return VXM_OK;
}

static bool holds(const vxm_window_shape *shape, const int32_t *zyx)
{
    double sum = 0;
    for (int w = 0; w < 3; w++) {
        const double part = zyx[w] / fmax(shape->radius[w], 0.5);
        sum = shape->is_ball ? sum + part * part : fmax(sum, part);
    }
    return sum <= 1 + 1e-12;
}

int32_t vxm_window_reach(const vxm_window_shape *shape, int w)
{
    int32_t zyx[3] = {0};
    zyx[w] = (int32_t)shape->radius[w] + 1;
    return zyx[w] - !holds(shape, zyx);
}

int32_t vxm_row_reach(const vxm_window_shape *shape, int32_t z, int32_t y)
{
    int32_t inside = -1, outside = vxm_window_reach(shape, 2) + 1;
    while (outside - inside > 1) {
        const int32_t middle = (inside + outside) / 2;
        *(holds(shape, (int32_t[]){z, y, middle}) ? &inside : &outside) = middle;
    }
    return inside;
}
