/* Taking flats and darks through the steps that the data has been through. */
#ifndef VXM_STEPS_FLATFIELD_FRAMES_H
#define VXM_STEPS_FLATFIELD_FRAMES_H

#include "steps/step.h"

/* Applies to `*frames` what each step between `data` and its source, or the value where the two
 * branch, does to a single frame, or with `whole` those steps as they are. */
vxm_status vxm_replay_steps(const vxm_value *data, bool whole, vxm_value **frames,
                            vxm_error *error);
/* Whether frames of that shape from the data's source could go through those steps. */
bool vxm_can_replay_steps(const vxm_value *data, const vxm_image *frames);
/* Whether those steps would change a frame that holds one number. */
bool vxm_steps_change_constants(const vxm_value *data);

/* The number in the scan of a frame of the data, which lies between two if frames were binned. The
 * data's source must have frame numbers. */
double vxm_frame_number(const vxm_value *data, int64_t z);

#endif
