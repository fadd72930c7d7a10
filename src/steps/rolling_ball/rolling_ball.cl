/* An item is a segment. */
#include "kernel/items.h"
#include "steps/rolling_ball/rolling_ball_shared.h"

/* Build only for: 32 bits. */

/* Where a pixel lies in the input, or the nearest that it holds. */
INLINE int64_t held_offset(const vxm_ball_arguments *a, int w, int64_t position)
{
    position -= a->first_in[w];
    return HIGHER(0, LOWER(position, a->held[w] - 1)) * a->in.stride[VXM_Y + w];
}

INLINE float third_of(float before, float middle, float after)
{
    return (before + middle + after) * (1.0F / 3);
}

/* Cells outside the frame are infinitely high, and so is NaN. */
INLINE float lowest_in_cell(const vxm_ball_arguments *a, GLOBAL const char *frame, int64_t top,
                            int64_t left, const int type)
{
    const float sign = a->ball.is_light ? -1.0F : 1.0F;
    const int64_t bottom = top < 0 ? top : LOWER(top + a->ball.shrink, a->length[0]),
                  right = left < 0 ? left : LOWER(left + a->ball.shrink, a->length[1]);
    float lowest = (float)INFINITY;
    for (int64_t x = left; x < right && top < bottom; x++) {
        const int64_t before = held_offset(a, 1, x - 1), own = held_offset(a, 1, x),
                      after = held_offset(a, 1, x + 1);
        float above = 0, middle = 0;
        for (int64_t y = top - a->ball.smooths; y < bottom + a->ball.smooths; y++) {
            GLOBAL const char *row = frame + held_offset(a, 0, y);
            float below;
            WITH_VOXEL_TYPE(type, below = sign * (float)*(GLOBAL const voxel *)(row + own);
                            if (a->ball.smooths) below =
                                third_of(sign * (float)*(GLOBAL const voxel *)(row + before), below,
                                         sign * (float)*(GLOBAL const voxel *)(row + after)))
            const float value = a->ball.smooths ? third_of(above, middle, below) : below;
            lowest = y >= top + a->ball.smooths && value < lowest ? value : lowest;
            above = middle;
            middle = below;
        }
    }
    return lowest;
}

ITEM_KERNEL(shrink_frames, vxm_ball_arguments)
{
    uint32_t index[VXM_AXES];
    const int count = find_segment(&a->items, item, index);
    GLOBAL float *to = (GLOBAL float *)scratch + offset_by_strides(a->stride, index);
    const int64_t y = a->first_cell[0] + index[VXM_Y], x = a->first_cell[1] + index[VXM_X];
    index[VXM_Y] = index[VXM_X] = 0;
    GLOBAL const char *frame = in + offset_of_index(&a->in, index);
    for (int i = 0; i < count; i++)
        to[i] = lowest_in_cell(a, frame, y * a->ball.shrink, (x + i) * a->ball.shrink, a->type);
}

/* A dilation is an erosion of the negated centres. One that touches nothing supports nothing. */
ITEM_KERNEL(roll_ball, vxm_ball_arguments)
{
    uint32_t index[VXM_AXES];
    const int count = find_segment(&a->items, item, index), width = 2 * a->ball.reach + 1;
    const int64_t diagonal = a->ball.reach * (a->stride[VXM_Y] + 1);
    GLOBAL float *from = (GLOBAL float *)scratch + offset_by_strides(a->stride, index) +
                         a->dilates * (a->cells + diagonal);
    GLOBAL const float *cap = (GLOBAL const float *)(table + a->cap);
    float lowest[SEGMENT];
    EACH_VOXEL(i, count)
        lowest[i] = (float)INFINITY;
    for (int y = 0; y < width; y++) {
        for (int x = 0; x < width; x++) {
            GLOBAL const float *under = from + y * a->stride[VXM_Y] + x;
            const float height = cap[y * width + x];
            EACH_VOXEL(i, count)
                lowest[i] = LOWER(under[i] - height, lowest[i]);
        }
    }
    EACH_VOXEL(i, count)
        from[a->cells + diagonal + i] = lowest[i] < (float)INFINITY ? 0 - lowest[i]
                                        : a->dilates                ? (float)NAN
                                                                    : lowest[i];
}

/* The first of the two cells that a pixel lies between, and its weight. */
INLINE int64_t find_cells(const vxm_ball_arguments *a, int w, int64_t position, float *weight)
{
    const int shift = 31 - LEADING_ZEROS((uint32_t)a->ball.shrink);
    const int64_t last = ((a->length[w] - 1) >> shift) - 1,
                  near = HIGHER(position - a->ball.shrink / 2, 0) >> shift;
    const int64_t cell = LOWER(near, last);
    *weight = 1.5F - ((float)(position - cell * a->ball.shrink) + 0.5F) / (float)a->ball.shrink;
    return cell;
}

ITEM_KERNEL(enlarge_background, vxm_ball_arguments)
{
    uint32_t index[VXM_AXES];
    const int count = find_segment(&a->items, item, index);
    GLOBAL float *to = (GLOBAL float *)(out + offset_of_index(&a->out, index));
    const int64_t y = a->first_out[0] + index[VXM_Y], first = a->first_out[1] + index[VXM_X];
    index[VXM_Y] = index[VXM_X] = 0;
    GLOBAL const char *from =
        in + offset_of_index(&a->in, index) + held_offset(a, 0, y) + held_offset(a, 1, first);
    float up = 1, left;
    const int64_t row = a->ball.shrink > 1 ? find_cells(a, 0, y, &up) : y;
    /* A frame of one cell has that on both sides. */
    GLOBAL const float *upper = (GLOBAL const float *)scratch + 2 * a->cells +
                                offset_by_strides(a->stride, index) +
                                (HIGHER(row, 0) - a->first_cell[0]) * a->stride[VXM_Y];
    GLOBAL const float *lower = upper + (row < 0 ? 0 : a->stride[VXM_Y]);
    for (int i = 0; i < count; i++) {
        float background;
        if (a->ball.shrink == 1) {
            background = upper[first + i - a->first_cell[1]];
        } else {
            const int64_t column = find_cells(a, 1, first + i, &left),
                          one = HIGHER(column, 0) - a->first_cell[1],
                          other = column + 1 - a->first_cell[1];
            background = (upper[one] * left + upper[other] * (1 - left)) * up +
                         (lower[one] * left + lower[other] * (1 - left)) * (1 - up);
        }
        background = a->ball.is_light ? -background : background;
        WITH_VOXEL_TYPE(a->type,
                        to[i] = settle_nan(a->ball.subtracts
                                               ? (float)((GLOBAL const voxel *)from)[i] - background
                                               : background))
    }
}
