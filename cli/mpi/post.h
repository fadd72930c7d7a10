/* Messages over MPI, from any thread. Waiting is by polling, so that it can be given up, and so
 * that it leaves the cores to the work. An error of MPI's own ends the job, as is its default. */
#ifndef CLI_MPI_POST_H
#define CLI_MPI_POST_H

#include "run/cluster.h"

/* Asked while waiting; true gives up. */
typedef bool post_quit_fn(const void *user);

/* Takes over the data. Returns true once the other end has it. */
bool post_send(int tag, vxm_message message, post_quit_fn *quits, const void *user);
/* Sends a message that may never be received, without waiting. It is never freed. */
void post_drop(int tag, vxm_message message);
/* From message->rank, which it then sets to the sender. `quits` is asked only until a message is
 * there; `abandons` is asked while that comes in. */
bool post_receive(int tag, vxm_message *message, post_quit_fn *quits, post_quit_fn *abandons,
                  const void *user);

#endif
