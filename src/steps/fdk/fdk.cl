/* Cone-beam back-projection. A thread keeps the sums of one pixel in VXM_CONE_SLICES slices. For
 * each view, its block copies the patch of the detector that they fall on to shared memory. The
 * sums are in the scratch buffer. */
#include "kernel/gpu.h"
#include "steps/fdk/cone.h"

/* Build only for: 32 bits. */

/* A patch holds each pixel with its rise to the next row, column by column. Half a warp takes 4 x 4
 * pixels, which fall on about five columns of two rows, and with this pitch in different banks. A
 * patch suffices up to a magnification of about 1.9. Beyond it, threads read the view itself. */
enum { PATCH_COLUMNS = 44, PATCH_ROWS = 80, PITCH = 83 };
enum { WARPS = VXM_BLOCK_THREADS / VXM_WARP, ROWS_AT_ONCE = 5 };

/* As first column, first row, columns and rows. */
INLINE int4 patch_of(const vxm_cone_arguments *cone, vxm_cone_view view, int32_t top, int32_t left)
{
    float least = INFINITY, most = -INFINITY;
    int32_t lowest = 1 << 30, highest = -lowest;
    EACH(corner, 4) {
        const shadow at =
            shadow_of(cone, view, min(top + corner / 2 * (VXM_CONE_SIDE - 1), cone->rows - 1),
                      min(left + corner % 2 * (VXM_CONE_SIDE - 1), cone->columns - 1));
        least = fmin(least, at.column);
        most = fmax(most, at.column);
        lowest = min(lowest, (int32_t)(at.row >> VXM_ROW_BITS));
        highest = max(highest, (int32_t)((at.row + (int64_t)at.step * (VXM_CONE_SLICES - 1)) >>
                                         VXM_ROW_BITS));
    }
    const float last = (float)(cone->width - 1);
    const bool is_seen = most >= 0 && least <= last && highest >= 0 && lowest < cone->height;
    int4 patch;
    patch.x = (int32_t)fmin(fmax(least, 0.0F), last);
    patch.y = lowest;
    patch.z = is_seen ? min((int32_t)fmin(most, last) + 2 - patch.x, (int32_t)PATCH_COLUMNS) : 0;
    patch.w = min(highest + 1 - lowest, (int32_t)PATCH_ROWS);
    return patch;
}

/* Reads a constant count of pixels down a column. What lies outside the rows and columns that are
 * held gets no weight, so the nearest value can stand for it. */
INLINE void read_column(float *values, const int count, const vxm_cone_arguments *cone,
                        GLOBAL const char *frame, int32_t row, int32_t column)
{
    const int32_t held = row - cone->first_held, last = cone->held_rows - 1;
    frame += min(max(held, 0), last) * cone->in_row + min(column, cone->width - 1) * sizeof(float);
    EACH(i, count) {
        values[i] = *(GLOBAL const float *)frame;
        if ((uint32_t)(held + i) < (uint32_t)last)
            frame += cone->in_row;
    }
}

INLINE void copy_patch(const vxm_cone_arguments *cone, GLOBAL const char *frame, int4 patch,
                       IN_SHARED float2 *to)
{
    NO_UNROLL
    for (int32_t column = THREAD % VXM_WARP; column < patch.z; column += VXM_WARP) {
        NO_UNROLL
        for (int32_t row = THREAD / VXM_WARP * ROWS_AT_ONCE; row < patch.w;
             row += ROWS_AT_ONCE * WARPS) {
            float values[ROWS_AT_ONCE + 1];
            read_column(values, ROWS_AT_ONCE + 1, cone, frame, patch.y + row, patch.x + column);
            EACH(i, ROWS_AT_ONCE) {
                float2 both;
                both.x = values[i];
                both.y = values[i + 1] - values[i];
                to[column * PITCH + row + i] = both;
            }
        }
    }
}

/* `row` counts from the patch's first. With `is_cut`, only rows from `lowest` to `highest` count.
 */
INLINE void add_from_patch(float *sums, IN_SHARED const float2 *column, uint32_t row, uint32_t step,
                           const float *weights, const bool is_cut, uint32_t lowest,
                           uint32_t highest)
{
    EACH(k, VXM_CONE_SLICES) {
        float sum = sums[k];
        EACH(side, 2) {
            const float2 both = column[side * PITCH + (row >> VXM_ROW_BITS)];
            sum = add_between(sum, weights[side], past_row(row), both.x, both.y);
        }
        sums[k] = !is_cut || (row >= lowest && row <= highest) ? sum : sums[k];
        row += step;
    }
}

/* Unrolled, this rare case would take long to compile. So the sums rotate through their registers.
 */
INLINE void add_from_frame(float *sums, const vxm_cone_arguments *cone, GLOBAL const char *frame,
                           const shadow *at, int32_t column, const float *weights)
{
    int64_t row = at->row;
    NO_UNROLL
    for (int turn = 0; turn < VXM_CONE_SLICES; turn++) {
        float sum = sums[0], values[2];
        EACH(side, 2) {
            read_column(values, 2, cone, frame, (int32_t)(row >> VXM_ROW_BITS), column + side);
            sum = add_between(sum, weights[side], past_row((uint32_t)row), values[0],
                              values[1] - values[0]);
        }
        sum = row >= 0 && row <= last_row_of(cone) ? sum : sums[0];
        EACH(k, VXM_CONE_SLICES - 1)
            sums[k] = sums[k + 1];
        sums[VXM_CONE_SLICES - 1] = sum;
        row += at->step;
    }
}

INLINE void add_view(float *sums, const vxm_cone_arguments *cone, const shadow *at,
                     GLOBAL const char *frame, int4 patch, IN_SHARED const float2 *copy)
{
    float weights[2];
    const int32_t column = weigh_columns(at, weights), within = column - patch.x;
    const int64_t end = at->row + (int64_t)at->step * (VXM_CONE_SLICES - 1),
                  last = last_row_of(cone);
    /* Within a patch, the low 32 bits of two rows are enough for their difference. */
    const uint32_t origin = (uint32_t)patch.y << VXM_ROW_BITS, row = (uint32_t)at->row - origin;
    if (within < 0 || within + 1 >= patch.z || (int32_t)(at->row >> VXM_ROW_BITS) < patch.y ||
        (int32_t)(end >> VXM_ROW_BITS) >= patch.y + patch.w)
        add_from_frame(sums, cone, frame, at, column, weights);
    else if (at->row >= 0 && end <= last)
        add_from_patch(sums, copy + within * PITCH, row, at->step, weights, false, 0, 0);
    else
        add_from_patch(sums, copy + within * PITCH, row, at->step, weights, true,
                       at->row >= 0 ? 0 : 0 - origin,
                       (uint32_t)(end <= last ? end : last) - origin);
}

CROWDED_KERNEL(cone_back_project, VXM_BLOCK_THREADS, 3, const vxm_cone_arguments a)
{
    SHARED float2 copy[PATCH_COLUMNS * PITCH];
    SHARED int4 patches[VXM_CONE_VIEWS];
    const uint32_t across = (a.columns + VXM_CONE_SIDE - 1) / VXM_CONE_SIDE,
                   down = (a.rows + VXM_CONE_SIDE - 1) / VXM_CONE_SIDE;
    const int32_t left = BLOCK % across * VXM_CONE_SIDE,
                  top = BLOCK / across % down * VXM_CONE_SIDE;
    const int32_t slice = BLOCK / across / down * VXM_CONE_SLICES;
    const int32_t lane = THREAD % VXM_WARP, warp = THREAD / VXM_WARP;
    const int32_t column = left + warp % 2 * 8 + lane / 16 * 4 + lane % 4,
                  row = top + warp / 2 * 4 + lane / 4 % 4;
    const int32_t slices = row < a.rows && column < a.columns ? a.slices - slice : 0;
    vxm_cone_arguments cone = a;
    cone.first_slice += slice;
    GLOBAL const vxm_cone_view *views = (GLOBAL const vxm_cone_view *)(table + a.views);
    if (THREAD < a.view_count)
        patches[THREAD] = patch_of(&cone, views[THREAD], top, left);
    GLOBAL char *state =
        scratch + a.sums + slice * a.sums_slice + row * a.sums_row + column * sizeof(float);
    float sums[VXM_CONE_SLICES];
    EACH(k, VXM_CONE_SLICES)
        sums[k] = k < slices ? *(GLOBAL float *)(state + k * a.sums_slice) : 0;
    for (int32_t v = 0; v < a.view_count; v++) {
        const shadow at = shadow_of(&cone, views[v], row, column);
        BARRIER();
        GLOBAL const char *frame = in + a.in + v * a.in_view;
        const int4 patch = patches[v];
        copy_patch(&cone, frame, patch, copy);
        BARRIER();
        if (slices > 0 && meets_detector(&cone, &at, VXM_CONE_SLICES))
            add_view(sums, &cone, &at, frame, patch, copy);
    }
    bool is_valid = true;
    EACH(k, VXM_CONE_SLICES)
        if (k < slices) {
            *(GLOBAL float *)(state + k * a.sums_slice) = sums[k];
            is_valid &= is_finite(sums[k]);
        }
    if (!is_valid)
        ATOMIC_MAX((GLOBAL uint32_t *)(table + a.flag), 1U);
}
