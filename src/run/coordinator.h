/* Rank 0's coordinator: a thread that serves the other ranks during a pass. It numbers their
 * batches, and writes the results that they cannot write themselves. */
#ifndef VXM_RUN_COORDINATOR_H
#define VXM_RUN_COORDINATOR_H

#include "run/worker_pipeline.h"

typedef struct vxm_coordinator {
    const vxm_pass_run *run;
    atomic_int_fast64_t next_batch;
    pthread_t thread;
    bool has_thread;
    vxm_status status;
    vxm_error error;
} vxm_coordinator;

/* Every rank opens and closes it, and so does a process on its own. */
vxm_status vxm_coordinator_open(vxm_coordinator *coordinator, const vxm_pass_run *run,
                                vxm_error *error);
/* Takes the outcome of this rank's part. Rank 0 waits until all have done theirs. */
vxm_status vxm_coordinator_close(vxm_coordinator *coordinator, vxm_status status, vxm_error *error);
/* A number that no rank has had. Each starts with the batch of its own number. One call at a time.
 */
vxm_status vxm_next_batch_number(vxm_coordinator *coordinator, int64_t *batch, vxm_error *error);

/* A writer that passes its boxes to rank 0's writer of that result, whose chunks it is told. */
vxm_status vxm_remote_writer_open(const vxm_link *link, int result, const vxm_image *image,
                                  const int64_t *chunk, vxm_writer **writer, vxm_error *error);

#endif
