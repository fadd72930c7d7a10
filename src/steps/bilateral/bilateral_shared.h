/* A weight is 2 ^ (spatial * distance^2 - (range * difference)^2), and a result is the centre plus
 * the weighted mean of the differences. Values are halved first, so that none of those overflows.
 */
#ifndef VXM_STEPS_BILATERAL_SHARED_H
#define VXM_STEPS_BILATERAL_SHARED_H

#include "kernel/shared.h"

/* The tiled GPU kernel: its largest radius, and the outputs of a block and of a thread. */
enum { VXM_TILED_RADIUS = 15, VXM_TILED_COLUMNS = 32, VXM_TILED_ROWS = 64, VXM_TILED_BATCH = 8 };

typedef struct vxm_bilateral {
    double spatial, range;
    int32_t radius[2]; /* along y and x */
    int32_t flips, in_type;
} vxm_bilateral;

/* A rectangle of the call's outputs, and where that lies in the whole frame. */
typedef struct vxm_bilateral_part {
    int64_t in_frame[2], frame[2];
    int32_t first[2], count[2];
} vxm_bilateral_part;

typedef struct vxm_bilateral_arguments {
    vxm_bilateral bilateral;
    vxm_bilateral_part part;
    vxm_layout in, out;
    int64_t indices[2];
    uint32_t count[VXM_AXES];
    int32_t out_type, unused;
} vxm_bilateral_arguments;

#ifdef VXM_BITS
#include "kernel/scalar.h"

#if defined(VXM_ON_GPU) || VXM_BITS == 64
#define exp2_of exp2
#else
#define exp2_of exp2f
#endif

INLINE real half_at(GLOBAL const char *frame, int64_t row_step, int32_t row, int32_t column,
                    int type)
{
    real value = 0;
    if (row >= 0 && column >= 0) {
        WITH_VOXEL_TYPE(type,
                        value = (real)((GLOBAL const voxel *)(frame + row * row_step))[column])
    }
    return value / 2;
}

/* The offset that stands for `offset` at output i of the part. */
INLINE int flipped(int offset, int i, int axis, const vxm_bilateral *filter,
                   const vxm_bilateral_part *part)
{
    const int64_t at = part->in_frame[axis] + i + offset;
    return filter->flips && (at < 0 || at >= part->frame[axis]) ? -offset : offset;
}

/* Output (y, x) of the part, for any radius and border. The indices are the call's. */
INLINE real filter_pixel(GLOBAL const char *frame, int64_t row_step, GLOBAL const int32_t *rows,
                         GLOBAL const int32_t *columns, int y, int x, const vxm_bilateral *filter,
                         const vxm_bilateral_part *part)
{
    rows += part->first[0] + y + filter->radius[0];
    columns += part->first[1] + x + filter->radius[1];
    const real centre = half_at(frame, row_step, *rows, *columns, filter->in_type);
    real sum = 0, total = 0;
    for (int i = -filter->radius[0]; i <= filter->radius[0]; i++) {
        const int32_t row = rows[flipped(i, y, 0, filter, part)];
        real row_sum = 0, row_total = 0;
        for (int j = -filter->radius[1]; j <= filter->radius[1]; j++) {
            const int32_t column = columns[flipped(j, x, 1, filter, part)];
            const real difference = half_at(frame, row_step, row, column, filter->in_type) - centre;
            const real scaled = difference * AS_REAL(filter->range);
            const real weight =
                exp2_of(AS_REAL(filter->spatial) * (real)(i * i + j * j) - scaled * scaled);
            row_sum += weight * difference;
            row_total += weight;
        }
        sum += row_sum;
        total += row_total;
    }
    return settle_nan(2 * (centre + sum / total));
}

#endif
#endif
