/* An operator is the code of a node. Its kernels compute the views that they are given: they do not
 * allocate, synchronise or do I/O, and never learn how the image was cut. */
#ifndef VXM_GRAPH_OPERATOR_H
#define VXM_GRAPH_OPERATOR_H

#include "graph/node.h"

typedef struct vxm_call {
    vxm_site site;
    const vxm_node *node;
    /* Along x, voxels are adjacent in every view but a broadcast operand. `in` holds just what
     * `out` needs, except along an axis with a window, where `window` says what lies where.
     * Along any other, window.first is the index in the whole input of in's first voxel. */
    vxm_view in, out[VXM_MAX_NODE_RESULTS], operand[VXM_MAX_OPERANDS];
    vxm_window window[VXM_AXES];
    /* The index in the whole result of out's first voxel; along an axis that an ordered reduction
     * drops, of the slab's first. */
    int64_t first[VXM_AXES];
    vxm_view state;      /* an ordered reduction's first plane, or a global one's bytes */
    int64_t state_pitch; /* the bytes between planes */
    vxm_epilogue epilogue;
    struct vxm_visit *visit; /* NULL except in a sweep: see graph/sweep.h */
    void *scratch;
    void *table; /* the device's copy of node->table starts at table_offset in this */
    int64_t table_offset;
} vxm_call;

typedef vxm_status vxm_kernel(const vxm_call *call, vxm_error *error);

typedef struct vxm_kernels {
    vxm_kernel *cpu, *gpu;
} vxm_kernels;

typedef struct vxm_operator {
    vxm_node_kind kind;
    vxm_kernels run;    /* of a reduction: takes `in` into `state` */
    vxm_kernels finish; /* of an ordered reduction: makes `out` of `state` */
    /* For views of at most these counts, with that many CPU threads, or 0 on a GPU. Along the axis
     * of a reduction with entries, `in` counts those. May be NULL. */
    int64_t (*scratch_bytes)(const vxm_node *node, const int64_t *in, const int64_t *out,
                             int thread_count);
    /* Of a global reduction: adds another worker's state. */
    void (*merge)(const vxm_node *node, void *state, const void *other);
    /* Of a host function: reads the `data` of node->needs. */
    vxm_status (*compute)(vxm_node *node, vxm_error *error);
    bool per_voxel;    /* the node is just its program, so neighbours fuse */
    bool has_epilogue; /* its kernels store their results through call->epilogue */
    bool selects;      /* it only picks voxels, so a reader can do it */
    bool paces;        /* its GPU kernel keeps each launch short itself, however large the views */
    bool varies;       /* its last bits depend on the back end */
    /* Its GPU kernels use float64 or 64-bit atomics even in a node of 32 bits. */
    bool needs_float64;
} vxm_operator;

/* A launch with the call's buffers and these arguments. */
vxm_launch vxm_call_launch(const vxm_call *call, const vxm_gpu_module *module, const char *kernel,
                           const void *arguments, size_t argument_bytes);
/* The scratch memory that vxm_write_indices takes for outputs of these counts. */
int64_t vxm_indices_bytes(const vxm_node *node, const int64_t *out);

#endif
