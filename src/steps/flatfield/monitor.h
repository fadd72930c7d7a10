/* The beam's intensity during each frame of the data and of the flats. */
#ifndef VXM_STEPS_FLATFIELD_MONITOR_H
#define VXM_STEPS_FLATFIELD_MONITOR_H

#include "steps/step.h"

/* Images along the stack axis, as shares of the flats' mean intensity. */
typedef struct vxm_intensities {
    vxm_value *data;  /* NULL if no monitor is asked for */
    vxm_value *flats; /* also NULL if all flats have the same */
} vxm_intensities;

/* The last three are the arguments of flatfield. */
vxm_status vxm_find_intensities(const vxm_value *data, const vxm_argument *flat,
                                const vxm_argument *monitor, const vxm_argument *flat_monitor,
                                vxm_intensities *found, vxm_error *error);

/* Whether the argument asks for a monitor: it is true, or gives the values. */
bool vxm_wants_monitor(const vxm_argument *monitor);

#endif
