/* A batch on several ranks: the others get their jobs from the leader's ledger. */
#ifndef CLI_BATCH_RANKS_H
#define CLI_BATCH_RANKS_H

#include "batch_ledger.h"

/* The leader answers one message of the others. False once they have all left, or on a stop. */
bool batch_serve(batch_ledger *ledger, int *ranks_working);

/* The others, from any thread. */
bool batch_ask_leader(const batch_tally *asker, batch_task *task);
void batch_tell_leader(const batch_result *result, const text_list *messages);
void batch_leave_leader(void);

#endif
