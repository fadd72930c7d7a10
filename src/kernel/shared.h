/* What the host and the kernels both read. Members are ordered so that no compiler pads them. */
#ifndef VXM_KERNEL_SHARED_H
#define VXM_KERNEL_SHARED_H

#include "kernel/dialect.h"

/* Kernels see every image with these six axes, absent ones of length 1. Z is the stack axis. */
enum { VXM_P, VXM_T, VXM_C, VXM_Z, VXM_Y, VXM_X, VXM_AXES };

/* The voxels that one GPU thread handles at a time, and the usual threads in a block. */
enum { VXM_BATCH = 16, VXM_BLOCK_THREADS = 256, VXM_WARP = 32 };

/* Positions in VXM_BUFFERS. */
enum { VXM_IN_BUFFER, VXM_OUT_BUFFER, VXM_TABLE_BUFFER, VXM_SCRATCH_BUFFER, VXM_OPERAND_BUFFER };

enum { VXM_MAX_SPAN_RANGES = 4, VXM_MAX_MAP_OPERANDS = 2 };

/* In bytes, from the start of a buffer. */
typedef struct vxm_layout {
    int64_t offset;
    int64_t stride[VXM_AXES];
} vxm_layout;

/* The arguments of an item kernel start with this: see kernel/items.h. */
typedef struct vxm_items {
    uint32_t total, count[VXM_AXES];
    uint32_t width; /* in voxels, if the items are segments of rows */
} vxm_items;

/* The voxels of such a segment. */
enum { VXM_GPU_SEGMENT = 8, VXM_CPU_SEGMENT = 256 };

enum { VXM_REFLECT, VXM_MIRROR, VXM_NEAREST, VXM_WRAP, VXM_CONSTANT };

/* Where a filter finds the positions of its window along one axis. The buffer holds some ranges of
 * the axis back to back; position 0 is the first that the first output needs. */
typedef struct vxm_window {
    int64_t first;  /* the index of position 0 in the whole axis; may lie outside it */
    int64_t length; /* of the whole axis */
    int64_t range_start[VXM_MAX_SPAN_RANGES];
    int32_t range_count[VXM_MAX_SPAN_RANGES];
    int32_t border;
    int32_t positions;
} vxm_window;

/* The index inside the axis that stands for `index`; -1 for the constant border's zero. */
INLINE int64_t vxm_apply_border(int64_t index, int64_t length, int border)
{
    if (index >= 0 && index < length)
        return index;
    if (border == VXM_CONSTANT)
        return -1;
    if (border == VXM_NEAREST || length == 1)
        return index < 0 ? 0 : length - 1;
    const int64_t period = border == VXM_WRAP     ? length
                           : border == VXM_MIRROR ? 2 * length - 2
                                                  : 2 * length;
    int64_t phase = index % period;
    if (phase < 0)
        phase += period;
    return phase < length ? phase : period - phase - (border == VXM_REFLECT);
}

/* The buffer's index for a window position; -1 where the value is zero or the window has ended. */
INLINE int32_t vxm_window_index(const vxm_window *window, int32_t position)
{
    if (position >= window->positions)
        return -1;
    const int64_t index =
        vxm_apply_border(window->first + position, window->length, window->border);
    int32_t found = -1, before = 0;
    UNROLL
    for (int r = 0; r < VXM_MAX_SPAN_RANGES; r++) {
        const int64_t within = index - window->range_start[r];
        if (within >= 0 && within < window->range_count[r])
            found = before + (int32_t)within;
        before += window->range_count[r];
    }
    return found;
}

enum {
    VXM_OP_KEEP,
    VXM_OP_ADD,
    VXM_OP_SUBTRACT,
    VXM_OP_MULTIPLY,
    VXM_OP_DIVIDE,
    VXM_OP_CLAMP, /* to [a, b] */
    VXM_OP_ROUND, /* half to even, saturating to [a, b], NaN to 0 */
    VXM_OP_FILL,  /* NaN and infinities become a */
    VXM_OP_NEGLOG /* b for values up to a */
};

/* One instruction of a per-voxel program. */
typedef struct vxm_op {
    double a, b;
    int32_t code;
    int16_t operand; /* the operand that stands in for `a`, or -1 */
    /* The result is a float32. Rounding it again in a 64-bit program gives the same bits as the
     * 32-bit operation, which is why fusing steps of mixed precision changes nothing. */
    int16_t narrow;
} vxm_op;

/* How a kernel hands on its results: through a program, then into the output. */
typedef struct vxm_epilogue {
    int64_t program; /* its offset in the table buffer */
    int32_t op_count;
    int32_t type;
    /* The output is the state of a maximum (1) or minimum (-1) projection, not an image. */
    int32_t extremum;
    int32_t unused;
} vxm_epilogue;

typedef struct vxm_map_arguments {
    vxm_layout in, out, operand[VXM_MAX_MAP_OPERANDS];
    vxm_epilogue epilogue;
    uint32_t count[VXM_AXES]; /* with x in warps */
    int32_t width, in_type, operand_type[VXM_MAX_MAP_OPERANDS];
} vxm_map_arguments;

typedef struct vxm_copy_arguments {
    vxm_layout in, out;
    uint32_t count[VXM_AXES];
    int32_t item, zero;
} vxm_copy_arguments;

/* A block of `transpose` moves a square of this side. */
enum { VXM_TRANSPOSED_SIDE = 64 };

/* The input's voxels are adjacent along x here, and the output's along y. */
typedef struct vxm_transpose_arguments {
    vxm_layout in, out;
    uint32_t count[VXM_AXES]; /* with y and x in squares */
    int32_t height, width, item, unused;
} vxm_transpose_arguments;

/* For z, y and x: the window, and where its table of indices starts among all of them. */
typedef struct vxm_index_arguments {
    vxm_window window[3];
    int32_t start[4];
} vxm_index_arguments;

#endif
