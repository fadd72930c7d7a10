/* The leader's desk: a thread that serves the other ranks during a pass. It numbers their lots, and
 * writes the results that they cannot write themselves. */
#ifndef VXM_RUN_DESK_H
#define VXM_RUN_DESK_H

#include "run/line.h"

typedef struct vxm_desk {
    const vxm_course *course;
    atomic_int_fast64_t next_lot;
    pthread_t thread;
    bool has_thread;
    vxm_status status;
    vxm_error error;
} vxm_desk;

/* Every rank opens and closes it, and so does a process on its own. */
vxm_status vxm_desk_open(vxm_desk *desk, const vxm_course *course, vxm_error *error);
/* Takes the outcome of this rank's part. The leader waits until all have done theirs. */
vxm_status vxm_desk_close(vxm_desk *desk, vxm_status status, vxm_error *error);
/* A number that no rank has had. Each starts with the lot of its own number. One call at a time. */
vxm_status vxm_desk_draw(vxm_desk *desk, int64_t *lot, vxm_error *error);

/* A writer that passes its boxes to the leader's writer of that result, whose chunks it is told. */
vxm_status vxm_funnel_open(const vxm_link *link, int result, const vxm_image *image,
                           const int64_t *chunk, vxm_writer **writer, vxm_error *error);

#endif
