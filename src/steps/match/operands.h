/* What the steps that look along an axis by key have in common. */
#ifndef VXM_STEPS_MATCH_OPERANDS_H
#define VXM_STEPS_MATCH_OPERANDS_H

#include "steps/step.h"

// clang-format off
#define VXM_SIGNAL_AXIS_PARAMETER(what)                                                            \
    {.name = "axis", .kind = VXM_AXIS,                                                             \
     .help = "The axis of the " what ", which is dropped. Default: t, else z; for two axes, the last."}
// clang-format on

vxm_status vxm_signal_axis(const vxm_value *image, const vxm_argument *value, int *axis,
                           vxm_error *error);
/* The same for a scan, whose axes must have been named if that is in doubt. */
vxm_status vxm_find_echo_axis(const vxm_value *scan, const vxm_argument *given, int *axis,
                              vxm_error *error);
/* Adds an operand that has its entries along y and their `length` values along x. It must have
 * `entries` unless that is 0. */
vxm_status vxm_add_list(vxm_node *node, const vxm_argument *value, const char *name,
                        int64_t entries, int64_t length, vxm_error *error);
/* Adds an operand with a value for each voxel of the node's output. */
vxm_status vxm_add_map(vxm_node *node, const vxm_argument *value, const char *name,
                       vxm_error *error);

#endif
