/* An item is a segment. The scratch buffer starts with the voxels. */
#include "kernel/items.h"
#include "steps/moments/moments_shared.h"

#if VXM_BITS == 32
typedef int64_t number;
#else
typedef double number;
#endif

ITEM_KERNEL(lay_out_voxels, vxm_moment_arguments)
{
    uint32_t index[VXM_AXES];
    const int count = find_segment(&a->items, item, index);
    GLOBAL number *to = (GLOBAL number *)scratch + offset_by_strides(a->stride, index);
    const int32_t first = (int32_t)index[VXM_X],
                  z = vxm_window_index(&a->window[0], (int32_t)index[VXM_Z]),
                  y = vxm_window_index(&a->window[1], (int32_t)index[VXM_Y]);
    const int32_t left = vxm_window_index(&a->window[2], first), last = (count - 1) * SEGMENT_STEP;
    const bool is_plain = left >= 0 && vxm_window_index(&a->window[2], first + last) == left + last;
    index[VXM_Z] = (uint32_t)HIGHER(z, 0);
    index[VXM_Y] = (uint32_t)HIGHER(y, 0);
    index[VXM_X] = 0;
    GLOBAL const char *row = in + offset_of_index(&a->in, index);
    WITH_VOXEL_TYPE(
        a->in_type, EACH_PLACE(i, count) {
            const int32_t x = is_plain ? left + i : vxm_window_index(&a->window[2], first + i);
            to[i] = (z | y | x) < 0 ? 0 : (number)((GLOBAL const voxel *)row)[x];
        })
}

INLINE double moment_of(const vxm_moment_arguments *a, number sum, number squares)
{
    const double count = (double)a->count;
    if (a->result == VXM_WINDOW_MEAN)
        return (double)sum / count;
    const double variance = (double)squares / count - ((double)sum / count) * ((double)sum / count);
    return variance < 0 ? 0 : a->result == VXM_WINDOW_STD ? sqrt(variance) : variance;
}

ITEM_KERNEL(sum_windows, vxm_moment_arguments)
{
    uint32_t index[VXM_AXES];
    const int count = find_segment(&a->items, item, index);
    const int64_t middle = a->corner + offset_by_strides(a->stride, index);
    GLOBAL const number *voxels = (GLOBAL const number *)scratch + middle;
    GLOBAL const number *earlier = voxels + HIGHER(a->sums, 0);
    number centres[SEGMENT], sums[SEGMENT], squares[SEGMENT];
    EACH_VOXEL(i, count) {
        /* A mean needs no centre, and an infinite one would make it NaN. */
        centres[OWN(i)] = a->result == VXM_WINDOW_MEAN ? 0 : voxels[i];
        sums[OWN(i)] = squares[OWN(i)] = 0;
    }
    const number each = (number)a->each_count;
    for (int n = 0; n < a->line_count; n++) {
        const vxm_moment_line line = ((GLOBAL const vxm_moment_line *)(table + a->lines))[n];
        int64_t at = line.z * a->stride[VXM_Z] + line.y * a->stride[VXM_Y] + line.x;
        for (int k = 0; k < line.count; k++, at += a->step) {
            if (a->sums < 0) {
                EACH_VOXEL(i, count) {
                    const number apart = voxels[at + i] - centres[OWN(i)];
                    sums[OWN(i)] += apart;
                    squares[OWN(i)] += apart * apart;
                }
                continue;
            }
            EACH_VOXEL(i, count) {
                const number apart = voxels[at + i] - centres[OWN(i)],
                             moved = earlier[at + i] + each * apart;
                sums[OWN(i)] += moved;
                squares[OWN(i)] += earlier[a->cells + at + i] + apart * (earlier[at + i] + moved);
            }
        }
    }
    GLOBAL char *to = out + offset_of_index(&a->out, index);
    GLOBAL number *next = (GLOBAL number *)scratch + middle + a->next_sums;
    if (!a->is_last) {
        EACH_VOXEL(i, count) {
            next[i] = sums[OWN(i)];
            next[a->cells + i] = squares[OWN(i)];
        }
    } else if (VXM_BITS == 64 && a->out_type == VXM_FLOAT64) {
        EACH_VOXEL(i, count)
            ((GLOBAL real *)to)[i] = settle_nan((real)moment_of(a, sums[OWN(i)], squares[OWN(i)]));
    } else {
        EACH_VOXEL(i, count)
            ((GLOBAL float *)to)[i] =
                (float)settle_nan((real)moment_of(a, sums[OWN(i)], squares[OWN(i)]));
    }
}
