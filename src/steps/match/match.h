#ifndef VXM_STEPS_MATCH_H
#define VXM_STEPS_MATCH_H

#include "steps/match/match_shared.h"
#include "steps/match/operands.h"

/* The voxels that a CPU thread matches at once, at most. */
enum { VXM_MATCH_BLOCK = 64 };

extern const vxm_operator vxm_dictionary_search;
/* Completes a node of that operator, whose table starts with a vxm_matching that has its length and
 * results set. `keys` and `map` may both be NULL; `map_name` is that parameter's. */
vxm_status vxm_set_up_search(vxm_node *node, int axis, const vxm_argument *dictionary,
                             const vxm_argument *keys, const vxm_argument *map,
                             const char *map_name, vxm_error *error);
vxm_status vxm_warn_if_no_match(vxm_node *search, const char *warning, vxm_error *error);

/* On the CPU, the voxels' rows are a block for each thread. */
vxm_match_places vxm_match_lay_out(const vxm_matching *matching, int64_t entries, int64_t voxels,
                                   int thread_count);
/* What all the kernels need of a call. */
vxm_match_arguments vxm_match_describe(const vxm_call *call);

VXM_SIMD_VERSIONS(vxm_kernel, vxm_match_search);
VXM_SIMD_VERSIONS(vxm_kernel, vxm_match_results);

vxm_argmax_arguments vxm_argmax_describe(const vxm_call *call);
VXM_SIMD_VERSIONS(vxm_kernel, vxm_argmax_take);
VXM_SIMD_VERSIONS(vxm_kernel, vxm_argmax_finish);

#endif
