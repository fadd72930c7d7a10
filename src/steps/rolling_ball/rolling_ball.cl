/* Unless a kernel says otherwise, an item is a segment. */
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
    EACH_PLACE(i, count)
        to[i] = lowest_in_cell(a, frame, y * a->ball.shrink, (x + i) * a->ball.shrink, a->type);
}

/* A dilation is an erosion of the negated centres. One that touches nothing supports nothing. */
INLINE float rolled_to(const vxm_ball_arguments *a, float lowest)
{
    return lowest < (float)INFINITY ? 0 - lowest : a->dilates ? (float)NAN : lowest;
}

/* The cap is symmetric, so the lower of the cells at one height stands for them all. */
#ifdef VXM_ON_GPU

/* An item is some rows of one column, which slide down the cap in registers. The last item of a
 * column overlaps the one before it. */
ITEM_KERNEL(roll_ball, vxm_ball_arguments)
{
    enum { ROWS = VXM_BALL_ROWS };
    uint32_t index[VXM_AXES];
    split_number(item, a->items.count, index, VXM_X);
    index[VXM_Y] = LOWER(index[VXM_Y] * ROWS, (uint32_t)(a->rolled_rows - ROWS));
    const int reach = a->ball.reach, width = 2 * reach + 1, pitch = (int)a->stride[VXM_Y];
    const int64_t diagonal = reach * (a->stride[VXM_Y] + 1);
    GLOBAL float *from = (GLOBAL float *)scratch + offset_by_strides(a->stride, index) +
                         a->dilates * (a->cells + diagonal);
    float lowest[ROWS], under[ROWS];
    EACH(i, ROWS)
        lowest[i] = (float)INFINITY;
    for (int x = 0; x <= reach; x++) {
        GLOBAL const float *heights = (GLOBAL const float *)(table + a->cap) + x * width;
        GLOBAL const float *left = from + x, *right = from + 2 * reach - x;
        EACH(i, ROWS - 1)
            under[i] = fmin(left[i * pitch], right[i * pitch]);
        for (int y = 0; y < width; y += ROWS) {
            EACH(k, ROWS) {
                if (y + k < width) {
                    const int below = (y + k + ROWS - 1) * pitch;
                    const float height = heights[y + k];
                    under[(k + ROWS - 1) % ROWS] = fmin(left[below], right[below]);
                    EACH(i, ROWS)
                        lowest[i] = fmin(lowest[i], under[(k + i) % ROWS] - height);
                }
            }
        }
    }
    EACH(i, ROWS)
        from[a->cells + diagonal + i * pitch] = rolled_to(a, lowest[i]);
}

#else

ITEM_KERNEL(roll_ball, vxm_ball_arguments)
{
    uint32_t index[VXM_AXES];
    const int count = find_segment(&a->items, item, index), reach = a->ball.reach;
    const int64_t pitch = a->stride[VXM_Y], diagonal = reach * (pitch + 1);
    float *middle = (float *)scratch + offset_by_strides(a->stride, index) + diagonal +
                    a->dilates * (a->cells + diagonal);
    const float *cap = (const float *)(table + a->cap);
    float lowest[SEGMENT];
    EACH_VOXEL(i, count)
        lowest[i] = INFINITY;
    for (int y = 0; y <= reach; y++) {
        for (int x = 0; x <= reach; x++) {
            const float *above = middle - y * pitch, *below = middle + y * pitch;
            const float height = cap[(reach + y) * (2 * reach + 1) + reach + x];
            EACH_VOXEL(i, count) {
                const float upper = LOWER(above[i - x], above[i + x]),
                            lower = LOWER(below[i - x], below[i + x]);
                const float room = LOWER(upper, lower) - height;
                lowest[i] = LOWER(room, lowest[i]);
            }
        }
    }
    EACH_VOXEL(i, count)
        middle[a->cells + i] = rolled_to(a, lowest[i]);
}

#endif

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
    EACH_PLACE(i, count) {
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
