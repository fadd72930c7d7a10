/* The processes that carry out one command together. voxmill is always alone (alone/ranks.c), and
 * voxmill-mpi has as many ranks as were started (mpi/). Rank 0 leads, and only it prints. */
#ifndef CLI_RANKS_H
#define CLI_RANKS_H

#include <stdbool.h>

#include "console.h"

exit_status ranks_start(int *argc, char ***argv);
/* Every rank calls this with its own outcome, and gets that of the whole. */
exit_status ranks_finish(exit_status own);

int ranks_own(void);
int ranks_count(void);
/* Whether another rank has failed. Work must ask often, and stop if so. */
bool ranks_have_failed(void);

/* Replaces the default memory and threads with this rank's share of its node's. */
exit_status ranks_share_node(vxm_context_options *options);
/* The context then has this rank's share of the GPUs, and shares the tiles of each run. */
void ranks_join(vxm_context *context);
int ranks_of_device(const vxm_report *report, size_t index);

/* Both fail once the command is to stop. The sender gives up the data, which is from malloc, and
 * the receiver frees it. The leader receives from any rank, and the others from the leader. */
bool ranks_send(int to, void *data, size_t bytes);
void *ranks_receive(int *from, size_t *bytes);

#endif
