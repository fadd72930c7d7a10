/* Erosion, and as its mirror image dilation. Voxels become unsigned keys of their own size, of
 * which the lowest wins. They are laid out with a margin of the highest key, which NaN gets too.
 *
 * A box is first eroded along z and y by van Herk's method. What is left of it, or a ball, is a
 * list of rows, the widest first. An output row takes in the rows of one width, is eroded along x
 * down to the next width, and so on: one read for each row of the ball, and no table of running
 * minima. */
#ifndef VXM_STEPS_MORPHOLOGY_SHARED_H
#define VXM_STEPS_MORPHOLOGY_SHARED_H

#include "kernel/shared.h"

/* The keys of a row that a GPU's thread holds, and so the widest row that a block can erode. */
enum { VXM_ROW_KEYS = 8, VXM_LARGEST_ROW_RADIUS = 511 };

/* z and y count from the first row of an output's window. */
typedef struct vxm_window_row {
    int32_t z, y, radius;
} vxm_window_row;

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

/* The table of the node, which the rows follow. */
typedef struct vxm_erosion {
    vxm_key_code code;
    int32_t radius[3];
    int32_t herk[3]; /* the widths that van Herk's method takes, or 1 */
    int32_t item, row_count;
} vxm_erosion;

typedef struct vxm_erosion_arguments {
    vxm_erosion erosion;
    vxm_layout in, out;
    int64_t from, to;             /* offsets of the keys in the scratch buffer */
    int64_t rows;                 /* their offset in the table buffer */
    int64_t key_stride[VXM_AXES]; /* in keys */
    uint32_t count[VXM_AXES];
    int32_t before[3], held[3]; /* the margin before the input's voxels, and how many those are */
    int32_t axis, length, outputs; /* the last is of a block along x */
    int32_t unused;
} vxm_erosion_arguments;

/* An erosion by `left` more, of keys that have had `done` so far, takes in those at this distance
 * and at twice that. All three are even or 0 in the end, since a row shrinks on both sides. */
INLINE int32_t vxm_next_shift(int32_t done, int32_t left)
{
    return done + 1 < left / 2 ? done + 1 : left / 2;
}

#endif
