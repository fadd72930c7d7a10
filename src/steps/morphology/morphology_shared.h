/* Erosion, and as its mirror image dilation. Voxels become unsigned keys of their own size, of
 * which the lowest wins. NaN gets the highest.
 *
 * The long sides of a box take van Herk's method. What is left of it, or a ball, is taken from its
 * widest part inwards: the lowest keys so far are eroded along x down to the next width, take in
 * the rows of that width, and so on. That needs no table of running minima. */
#ifndef VXM_STEPS_MORPHOLOGY_SHARED_H
#define VXM_STEPS_MORPHOLOGY_SHARED_H

#include "kernel/shared.h"

/* A GPU's thread holds a strip: that many rows of one column, or twice as many of narrow keys. A
 * block leaves a margin of columns on each side, so a wider window takes several pieces. */
enum { VXM_STRIP_ROWS = 16, VXM_WIDEST_MARGIN = 64 };

/* For the CPU. z and y count from the first row of an output's window. */
typedef struct vxm_window_row {
    int32_t z, y, radius;
} vxm_window_row;

/* For a GPU. A piece is a stretch of columns, `x` from the middle, of the two planes `z` from it.
 * If `first_height` is not -1, the turn starts a piece with the rows that far up and down. It then
 * takes in the keys `near` and `far` columns on, and last the rows up to `height`. */
typedef struct vxm_erosion_turn {
    int32_t z, x, first_height, near, far, height;
} vxm_erosion_turn;

typedef struct vxm_key_code {
    uint64_t sign, flip;    /* the highest bit; and what every voxel is xor-ed with */
    uint64_t negative_flip; /* what negative floats are xor-ed with too */
    uint64_t infinity;      /* bits below the sign that exceed this are NaN */
    uint64_t highest;
} vxm_key_code;

#define VXM_IS_NAN_BITS(type, code, bits) \
    ((type)((bits) & (type)((code).sign - 1)) > (type)(code).infinity)
#define VXM_KEY_OF_BITS(type, code, bits)      \
    (VXM_IS_NAN_BITS(type, code, bits)         \
         ? (type)(code).highest                \
         : (type)((bits) ^ (type)(code).flip ^ \
                  ((bits) & (type)(code).sign ? (type)(code).negative_flip : (type)0)))
#define VXM_BITS_OF_KEY(type, code, key) \
    (type)(                              \
        (key) ^ (type)(code).flip ^      \
        (((key) ^ (type)(code).flip) & (type)(code).sign ? (type)(code).negative_flip : (type)0))

/* The table of the node, which the turns and then the rows follow. */
typedef struct vxm_erosion {
    vxm_key_code code;
    /* If this is not 0, the result is its difference from the operand, and at most this. */
    uint64_t largest_difference;
    int32_t radius[3];
    int32_t herk[3], gpu_herk[3]; /* the widths that van Herk's method takes, or 1 */
    int32_t item, row_count, turn_count;
} vxm_erosion;

/* A kernel reads voxels, or the keys that the one before it has made, by `in_code`. The node's own
 * input, for its NaN, is the second operand. */
typedef struct vxm_erosion_arguments {
    vxm_erosion erosion;
    vxm_key_code in_code;
    vxm_layout in, out, subtracted, middle;
    int64_t turns; /* their offset in the table buffer */
    uint32_t count[VXM_AXES];
    int32_t first[3], held[3]; /* where the first output lies in `in`, and the lengths of that */
    int32_t outputs[3];
    int32_t axis, columns, margin; /* the last two are of a block */
} vxm_erosion_arguments;

#endif
