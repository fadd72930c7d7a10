#ifndef VXM_STEPS_MATCH_H
#define VXM_STEPS_MATCH_H

#include "steps/match/match_shared.h"
#include "steps/match/operands.h"

/* The voxels that a CPU thread matches at once, at most. */
enum { VXM_MATCH_BLOCK = 64 };

/* Makes the node, whose table starts with a vxm_matching, a search of the dictionary. The table has
 * its length and results set. `keys` and `map` may both be NULL; `map_name` is that parameter's. */
vxm_status vxm_match_bind(vxm_node *node, int axis, const vxm_argument *dictionary,
                          const vxm_argument *keys, const vxm_argument *map, const char *map_name,
                          vxm_error *error);

/* On the CPU, the voxels' rows are a block for each thread. */
vxm_match_places vxm_match_lay_out(const vxm_matching *matching, int64_t entries, int64_t voxels,
                                   int thread_count);
/* What all the kernels need of a call. */
vxm_match_arguments vxm_match_describe(const vxm_call *call);

int64_t vxm_match_scratch(const vxm_node *node, const int64_t *in, const int64_t *out,
                          int thread_count);
vxm_kernel vxm_match_take, vxm_match_finish;
#define VXM_MATCH_KERNELS                                                        \
    .scratch_bytes = vxm_match_scratch, .run = {vxm_match_take, vxm_match_take}, \
    .finish = {vxm_match_finish, vxm_match_finish}

VXM_SIMD_VERSIONS(vxm_kernel, vxm_match_search);
VXM_SIMD_VERSIONS(vxm_kernel, vxm_match_results);

vxm_argmax_arguments vxm_argmax_describe(const vxm_call *call);
VXM_SIMD_VERSIONS(vxm_kernel, vxm_argmax_take);
VXM_SIMD_VERSIONS(vxm_kernel, vxm_argmax_finish);

#endif
