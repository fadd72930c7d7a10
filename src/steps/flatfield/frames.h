/* Taking flats and darks through the steps that the data has been through. */
#ifndef VXM_STEPS_FLATFIELD_FRAMES_H
#define VXM_STEPS_FLATFIELD_FRAMES_H

#include "steps/step.h"

/* Applies to `*frames` what each step between `data` and its source, or the value where the two
 * branch, does to a single frame, or with `whole` those steps as they are. */
vxm_status vxm_replay_steps(const vxm_value *data, bool whole, vxm_value **frames,
                            vxm_error *error);
/* Whether those steps would change a frame that holds one number. */
bool vxm_steps_change_constants(const vxm_value *data);

#endif
