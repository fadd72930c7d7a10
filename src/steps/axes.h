/* Nodes that change where voxels lie but not their values, and the pairing of two images' axes. */
#ifndef VXM_STEPS_AXES_H
#define VXM_STEPS_AXES_H

#include "steps/step.h"

/* Moves the axes to the places, among the six, that a file with those axes would have, or with
 * `as_frames` the last two space axes to y and x. So a step does the same in a pipeline as on its
 * own. It adds no node if they are there. */
vxm_status vxm_place_axes(vxm_value **image, bool as_frames, vxm_error *error);

/* Lines an operand up with the image by its axes' names. False unless each axis then has the
 * image's length, or 1. */
bool vxm_align_operand(const vxm_value *value, const vxm_value *data, vxm_image *operand);
/* Repeats `*image` along each axis that it lacks or has of length 1, and that `other` has longer.
 * Call it for every operand before vxm_align_operand. It adds no node if there is no such axis. */
vxm_status vxm_broadcast_to(vxm_value **image, const vxm_value *other, vxm_error *error);

/* Fails if the value's source may be a colour picture that nothing has labelled. `user` is what
 * needs to know its axes. */
vxm_status vxm_check_guessed_axes(const vxm_value *value, const char *user, vxm_error *error);

#endif
