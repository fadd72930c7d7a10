/* The kernels of convolution_shared.h. An item is a group of columns in a few planes of a block. */
#include "steps/deconvolve/convolution_shared.h"
#include "steps/fft/spectra_items.h"

/* Build only for: 32 bits. */

#ifdef VXM_ON_GPU
enum { SUMMED_PLANES = VXM_GPU_SUMMED_PLANES };
#else
enum { SUMMED_PLANES = VXM_CPU_SUMMED_PLANES };
#endif

/* The axes of the items. */
enum { BLOCK_AXIS = VXM_C, ROW_AXIS, PLANE_AXIS, GROUP_AXIS };

/* An item is a segment of a row. A value above 1e24 could overflow in a quotient. */
ITEM_KERNEL(subtract_background, vxm_data_arguments)
{
    uint32_t index[VXM_AXES];
    const int count = find_segment(&a->items, item, index);
    GLOBAL const char *from = in + offset_of_index(&a->in, index);
    GLOBAL float *to = (GLOBAL float *)(out + offset_of_index(&a->out, index));
    int is_odd = 0;
    WITH_ANY_TYPE(
        a->in_type, EACH_VOXEL(i, count) {
            const float value = (float)((GLOBAL const voxel *)from)[i] - a->background;
            is_odd |= !(value > -1e24F) | !(value < 1e24F);
            to[i] = value > 0 ? value : 0;
        })
    if (is_odd)
        ATOMIC_MAX((GLOBAL uint32_t *)(table + a->flag), 1U);
}

INLINE int32_t held_index(GLOBAL const char *scratch, const vxm_convolving *a, const int w,
                          int32_t position)
{
    return position < a->positions[w]
               ? ((GLOBAL const int32_t *)(scratch + a->indices[w]))[position]
               : -1;
}

/* Where a tap of the window lies in the PSF, or -1. A convolution takes it backwards. */
INLINE int32_t psf_index(const vxm_convolving *a, const int w, int32_t tap)
{
    const int32_t index =
        a->psf_shape[w] / 2 + (a->divides ? a->radius[w] - tap : tap - a->radius[w]);
    return index >= 0 && index < a->psf_shape[w] ? index : -1;
}

INLINE float psf_at(GLOBAL const char *psf, const vxm_convolving *a, int32_t z, int32_t y,
                    int32_t x)
{
    z = psf_index(a, 0, z);
    y = psf_index(a, 1, y);
    x = psf_index(a, 2, x);
    return (z | y | x) < 0 ? 0
                           : *(GLOBAL const float *)(psf + a->psf + z * a->psf_stride[0] +
                                                     y * a->psf_stride[1] + x * a->psf_stride[2]);
}

/* Here an item has one plane. */
ITEM_KERNEL(load_psf, vxm_convolving)
{
    uint32_t index[VXM_AXES];
    split_number(item, a->items.count, index, GROUP_AXIS);
    const int32_t plane = (int32_t)index[PLANE_AXIS], row = (int32_t)index[ROW_AXIS],
                  left = (int32_t)index[GROUP_AXIS] * GROUP;
    fft_value taps = complex_zero();
    if (row <= 2 * a->radius[1] && left <= 2 * a->radius[2]) {
        EACH_IN_GROUP(i)
            LANE(taps.re, i) = a->scale * psf_at(operand1, a, plane, row, left + i);
    }
    spectra_row(scratch, &a->psf_planes, 0, plane, row)[index[GROUP_AXIS]] = taps;
}

/* The group from that window position on, in each of the item's planes. */
INLINE void load_group(GLOBAL const char *row, GLOBAL const char *scratch, const vxm_convolving *a,
                       int32_t position, int planes, fft_real *values)
{
    const int32_t first = held_index(scratch, a, 2, position),
                  last = held_index(scratch, a, 2, position + GROUP - 1);
    UNROLL
    for (int p = 0; p < VXM_PLANES_AT_ONCE; p++) {
        GLOBAL const float *voxels = (GLOBAL const float *)(row + p * a->in_plane);
        values[p] = FFT_SPLAT(0.0F);
        if (p >= planes)
            continue;
        /* Indices rise by at most 1, so this holds just where no border intervenes. */
        if (first >= 0 && last == first + GROUP - 1) {
            values[p] = FLOAT_GROUP(voxels + first);
        } else if (GROUP > 1) {
            EACH_IN_GROUP(i) {
                const int32_t column = held_index(scratch, a, 2, position + i);
                LANE(values[p], i) = column < 0 ? 0 : voxels[column];
            }
        }
    }
}

ITEM_KERNEL(load_blocks, vxm_convolving)
{
    uint32_t index[VXM_AXES];
    split_number(item, a->items.count, index, GROUP_AXIS);
    const int32_t block = a->first_block + (int32_t)index[BLOCK_AXIS],
                  down = block / a->blocks_across;
    const int32_t left = 2 * (block - down * a->blocks_across) * a->kept_columns +
                         (int32_t)index[GROUP_AXIS] * GROUP;
    const int32_t y = held_index(scratch, a, 1, down * a->kept_rows + (int32_t)index[ROW_AXIS]);
    const int32_t done = (int32_t)index[PLANE_AXIS] * VXM_PLANES_AT_ONCE,
                  planes = a->plane_count - done, plane = a->first_plane + done;
    GLOBAL const char *row = in + a->in + plane * a->in_plane + HIGHER(y, 0) * a->in_row;
    fft_real re[VXM_PLANES_AT_ONCE], im[VXM_PLANES_AT_ONCE];
    load_group(row, scratch, a, left, y < 0 ? 0 : planes, re);
    load_group(row, scratch, a, left + a->kept_columns, y < 0 ? 0 : planes, im);
    UNROLL
    for (int p = 0; p < VXM_PLANES_AT_ONCE; p++)
        if (p < planes)
            spectra_row(scratch, &a->blocks, index[BLOCK_AXIS], plane + p,
                        index[ROW_AXIS])[index[GROUP_AXIS]] = complex_of(re[p], im[p]);
}

INLINE fft_value plane_at(GLOBAL const fft_value *first, GLOBAL const char *scratch,
                          const vxm_convolving *a, int32_t position)
{
    const int32_t plane = held_index(scratch, a, 0, position);
    if (plane < 0)
        return complex_zero();
    GLOBAL const fft_value *value = first + plane * (a->blocks.count[VXM_OF_COLUMNS] / GROUP);
    return complex_of(value->re, value->im);
}

/* Of a plane of results: the sum of its two blocks' means. */
INLINE GLOBAL float *level_of(GLOBAL char *scratch, const vxm_convolving *a, uint32_t block,
                              int32_t plane)
{
    return (GLOBAL float *)(scratch + a->levels) + block * (uint32_t)a->plane_count + plane;
}

/* The window slides through registers. The planes of a row follow each other in memory. */
ITEM_KERNEL(sum_planes, vxm_convolving)
{
    enum { TURN = VXM_PLANES_AT_ONCE, WINDOW = SUMMED_PLANES + TURN - 1 };
    uint32_t index[VXM_AXES];
    split_number(item, a->items.count, index, GROUP_AXIS);
    const int32_t done = (int32_t)index[PLANE_AXIS] * SUMMED_PLANES, first = a->first_plane + done,
                  groups = a->blocks.count[VXM_OF_COLUMNS] / GROUP;
    GLOBAL const fft_value *planes =
        spectra_row(scratch, &a->blocks, index[BLOCK_AXIS], 0, index[ROW_AXIS]) + index[GROUP_AXIS];
    GLOBAL const fft_value *taps =
        spectra_row(scratch, &a->psf_planes, 0, 0, index[ROW_AXIS]) + index[GROUP_AXIS];
    fft_value sums[SUMMED_PLANES], window[WINDOW];
    UNROLL
    for (int i = 0; i < SUMMED_PLANES; i++) {
        sums[i] = complex_zero();
        if (i + TURN < WINDOW)
            window[i + TURN] = plane_at(planes, scratch, a, first + i);
    }
    for (int k = 0; k <= 2 * a->radius[0]; k += TURN) {
        UNROLL
        for (int i = 0; i < WINDOW - TURN; i++)
            window[i] = complex_of(window[i + TURN].re, window[i + TURN].im);
        UNROLL
        for (int i = WINDOW - TURN; i < WINDOW; i++)
            window[i] = plane_at(planes, scratch, a, first + k + i);
        UNROLL
        for (int j = 0; j < TURN; j++) {
            const fft_value tap = complex_of(taps[(k + j) * groups].re, taps[(k + j) * groups].im);
            UNROLL
            for (int i = 0; i < SUMMED_PLANES; i++)
                sums[i] = add_conjugate_product(sums[i], window[i + j], tap);
        }
    }
    GLOBAL fft_value *to =
        spectra_row(scratch, &a->results, index[BLOCK_AXIS], done, index[ROW_AXIS]) +
        index[GROUP_AXIS];
    UNROLL
    for (int i = 0; i < SUMMED_PLANES; i++)
        if (done + i < a->plane_count)
            to[i * groups] = complex_of(sums[i].re, sums[i].im);
    if (index[ROW_AXIS] || index[GROUP_AXIS])
        return;
    for (int i = 0; i < LOWER(SUMMED_PLANES, a->plane_count - done); i++) {
        const vxm_complex means = column_of(to + i * groups, 0);
        *level_of(scratch, a, index[BLOCK_AXIS], done + i) = means.re + means.im;
    }
}

INLINE float product_of(float estimate, float correlation)
{
    const float product = estimate * correlation;
    return product >= VXM_LEAST_ESTIMATE ? product : 0;
}

ITEM_KERNEL(store_blocks, vxm_convolving)
{
    uint32_t index[VXM_AXES];
    split_number(item, a->items.count, index, GROUP_AXIS);
    const int32_t block = a->first_block + (int32_t)index[BLOCK_AXIS],
                  down = block / a->blocks_across;
    const int32_t y = down * a->kept_rows + (int32_t)index[ROW_AXIS] - a->skipped[1];
    const int32_t column = (int32_t)index[GROUP_AXIS] * GROUP,
                  done = (int32_t)index[PLANE_AXIS] * VXM_PLANES_AT_ONCE;
    if (y < 0 || y >= a->out_count[1])
        return;
    int32_t left[2], first[2], end[2];
    float results[VXM_PLANES_AT_ONCE][2][GROUP];
    UNROLL
    for (int side = 0; side < 2; side++) {
        left[side] = (2 * (block - down * a->blocks_across) + side) * a->kept_columns + column -
                     a->skipped[2];
        first[side] = HIGHER(0, -left[side]);
        end[side] = LOWER(LOWER(GROUP, a->kept_columns - column), a->out_count[2] - left[side]);
    }
    /* All loads come before the first store, so that a GPU has them under way together. */
    UNROLL
    for (int p = 0; p < VXM_PLANES_AT_ONCE; p++) {
        const int32_t plane = LOWER(done + p, a->plane_count - 1), z = a->first_plane + plane;
        GLOBAL const float *blurs =
            (GLOBAL const float *)(spectra_row(scratch, &a->results, index[BLOCK_AXIS], plane,
                                               index[ROW_AXIS]) +
                                   index[GROUP_AXIS]);
        GLOBAL const float *other =
            (GLOBAL const float *)(operand0 + a->other + z * a->other_plane + y * a->other_row);
        const float least = HIGHER(
            VXM_LEAST_BLUR, VXM_BLUR_NOISE * *level_of(scratch, a, index[BLOCK_AXIS], plane));
        UNROLL
        for (int side = 0; side < 2; side++) {
            const int32_t x = left[side];
            if (a->divides) {
                EACH_WANTED(i, first[side], end[side],
                            results[p][side][i] =
                                other[x + i] / HIGHER(blurs[side * GROUP + i], least))
            } else {
                EACH_WANTED(i, first[side], end[side],
                            results[p][side][i] = product_of(other[x + i], blurs[side * GROUP + i]))
            }
        }
    }
    UNROLL
    for (int p = 0; p < VXM_PLANES_AT_ONCE; p++) {
        GLOBAL float *to =
            (GLOBAL float *)(out + a->out + (a->first_plane + done + p) * a->out_plane +
                             y * a->out_row);
        UNROLL
        for (int side = 0; side < 2; side++) {
            EACH_WANTED(i, first[side], done + p < a->plane_count ? end[side] : 0,
                        to[left[side] + i] = results[p][side][i])
        }
    }
}
