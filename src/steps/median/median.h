#ifndef VXM_STEPS_MEDIAN_H
#define VXM_STEPS_MEDIAN_H

#include "steps/median/median_shared.h"
#include "steps/step.h"

#define VXM_MEDIAN_SIZE_HELP                                                                      \
    "The window: one number for y and x (each frame on its own), or y,x, or z,y,x. With a unit, " \
    "as in 2um, one number is for z too, and is rounded to the nearest odd size."

/* The settings of a plain median of that type, but for its window. */
vxm_median vxm_median_keys(vxm_type type);
/* For a node whose table starts with those. */
vxm_status vxm_set_median_window(vxm_node *node, const vxm_argument *size, int border,
                                 vxm_error *error);
int64_t vxm_median_scratch_bytes(const vxm_node *node, const int64_t *in, const int64_t *out,
                                 int thread_count);

/* Whether the window is a square of 3 to 9, or 3 x 3 x 3, of keys up to 32 bits. */
bool vxm_median_has_network(const vxm_median *median);
/* The CPU also has them for 11 x 11 and 5 x 5 x 5. */
bool vxm_median_has_cpu_network(const vxm_median *median);

vxm_kernel vxm_median_on_cpu, vxm_median_on_gpu;
int64_t vxm_median_gpu_scratch(const vxm_node *node, const int64_t *out);

/* How the CPU cuts a frame, and the scratch memory of one thread. */
typedef struct vxm_median_scratch {
    int64_t height, width;    /* of a task's outputs */
    int64_t band, line_bytes; /* for networks: the rows taken at once, and the room for one */
    int64_t padded, codes; /* for other windows: a task's inputs, and the values that it counts */
    bool ranks;            /* those are the inputs' ranks, not their keys */
    bool bisects;          /* it searches among codes of 16 bits, and keeps no counts */
    int64_t bytes;
} vxm_median_scratch;

enum { VXM_MEDIAN_BAND = 16, VXM_COARSE_CODES = 32, VXM_BYTE_KEYS = 256, VXM_BISECTED_ROWS = 4 };

vxm_median_scratch vxm_median_lay_out_scratch(const vxm_median *median, const int64_t *out);

VXM_SIMD_VERSIONS(vxm_kernel, vxm_median_by_network);
VXM_SIMD_VERSIONS(vxm_kernel, vxm_median_by_columns); /* only the 32-bit ones exist */
VXM_SIMD_VERSIONS(vxm_kernel, vxm_median_by_bisecting);
VXM_SIMD_VERSIONS(vxm_kernel, vxm_median_by_counting);

#endif
