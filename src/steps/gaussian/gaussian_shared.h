/* Every back end filters along z, then x, then y, and takes the taps in order with fused
 * multiply-adds. So they all give the same bits, whichever kernel does a pass. */
#ifndef VXM_STEPS_GAUSSIAN_SHARED_H
#define VXM_STEPS_GAUSSIAN_SHARED_H

#include "kernel/shared.h"

/* The plane kernel: its largest radius, and the outputs that a block makes at a time. */
enum {
    VXM_PLANE_RADIUS = 32,
    VXM_PLANE_COLUMNS = 64,
    VXM_PLANE_ROWS = 32,
    VXM_PLANE_THREADS = 128
};

/* What all GPU kernels need. The unfiltered voxels, to subtract from, are in the buffer side0. */
typedef struct vxm_blur_pass {
    vxm_layout in, out, original;
    vxm_epilogue epilogue;
    uint32_t count[VXM_AXES];
    int32_t in_type;
    int32_t original_type; /* -1 if nothing is subtracted */
} vxm_blur_pass;

/* Except in blur_rows, the pass's layouts step a batch at a time along the filtered axis, which
 * comes at `slot`. */
typedef struct vxm_line_arguments {
    vxm_blur_pass pass;
    int64_t in_step, out_step, original_step;
    int64_t indices, weights; /* offsets in the scratch and table buffers */
    int32_t slot, length, radius, height;
} vxm_line_arguments;

#define VXM_STACK_RADII(X) X(1) X(2) X(3) X(4) X(5) X(6) X(7) X(8)
enum { VXM_STACK_RADIUS = 8 };

/* The pass counts runs of `depth` frames, and fours of columns. */
typedef struct vxm_stack_arguments {
    vxm_blur_pass pass;
    int64_t in_step, out_step, indices;
    int32_t frames, depth;
    float weights[2 * VXM_STACK_RADIUS + 2]; /* from the last tap to the first */
} vxm_stack_arguments;

/* The pass counts blocks, in the order p, t, c, y, x, z. */
typedef struct vxm_plane_arguments {
    vxm_blur_pass pass;
    int64_t y_indices, x_indices;
    int32_t height, width, y_radius, x_radius;
    int32_t block_height, unused;
    /* As arguments they are constants, which a multiply-add reads with no instruction more. */
    float y_weights[2 * VXM_PLANE_RADIUS + 1], x_weights[2 * VXM_PLANE_RADIUS + 1];
} vxm_plane_arguments;

/* The volume kernels: the largest radius in a frame and along z, the columns and frames of a block,
 * and the percentage of the card's work that must be of use for two passes to be slower. Each
 * also takes radii in a frame that are up to VXM_VOLUME_SLACK smaller. */
#define VXM_VOLUME_SHAPES(X) \
    X(4, 4, 64, 32, 55)      \
    X(8, 8, 64, 32, 60) X(12, 4, 128, 8, 85) X(16, 4, 128, 8, 80) X(20, 4, 128, 8, 75)
/* A choice within the loop costs a sixth of the time, so the commonest epilogues have their own
 * kernels. Each shape comes in these forms, in this order. */
enum { VXM_STORED, VXM_SUBTRACTED_AND_PROJECTED, VXM_ANY_EPILOGUE, VXM_EPILOGUES };
#define VXM_VOLUME_EPILOGUES(X, r, z, c, f, type) \
    X(r, z, c, f, type, STORED)                   \
    X(r, z, c, f, type, SUBTRACTED_AND_PROJECTED) X(r, z, c, f, type, ANY_EPILOGUE)
#define VXM_VOLUME_FORMS(X, r, z, c, f) \
    VXM_VOLUME_EPILOGUES(X, r, z, c, f, uint16_t) VXM_VOLUME_EPILOGUES(X, r, z, c, f, float)
enum {
    VXM_VOLUME_RADIUS = 20,
    VXM_VOLUME_Z_RADIUS = 8,
    VXM_VOLUME_SLACK = 3,
    VXM_VOLUME_STAGES = 3
};

/* The pass counts blocks, in the order p, t, c, y, x, z. */
typedef struct vxm_volume_arguments {
    vxm_blur_pass pass;
    int64_t indices[3];
    int32_t frames, height, width, z_radius, radius, block_height;
    uint32_t frame_voxels, unused; /* from one frame of the input to the next */
    float z_weights[2 * VXM_VOLUME_Z_RADIUS + 2], weights[2 * VXM_VOLUME_RADIUS + 2];
} vxm_volume_arguments;

#endif
