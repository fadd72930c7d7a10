/* The table of the shifts that `register` finds, and the warnings about them. */
#ifndef VXM_STEPS_REGISTER_SHIFTS_H
#define VXM_STEPS_REGISTER_SHIFTS_H

#include "graph/search.h"
#include "steps/register/correlation.h"

typedef struct vxm_drift {
    vxm_correlation_settings settings;
    int64_t positions, frames;
    int upsample; /* of the table's shifts; that of the settings is a multiple of it */
    bool adds_up; /* each frame but the first was compared with the one before */
    /* What the shifts are for: the node that moves the frames, or else the answer of a search,
     * which gets the lowest and the highest along z, y and x. */
    vxm_node *target;
    vxm_answer *answer;
} vxm_drift;

/* `figures` is the result of vxm_add_correlation. `drift` must last as long as the graph. */
vxm_status vxm_add_shift_table(vxm_value *figures, vxm_drift *drift, vxm_value **table,
                               vxm_error *error);

#endif
