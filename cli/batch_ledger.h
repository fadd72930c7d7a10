/* A batch's list of jobs, and what has come of them. The leader keeps it. Safe from any thread. */
#ifndef CLI_BATCH_LEDGER_H
#define CLI_BATCH_LEDGER_H

#include <pthread.h>
#include <stdbool.h>

#include "batch_names.h"
#include "json.h"

/* Whoever holds one clears its names. */
typedef struct batch_task {
    size_t index;
    text_list names; /* the input, and then the outputs */
} batch_task;

/* A worker, and what it has done. */
typedef struct batch_tally {
    int rank, worker;
    char device[24];
    int64_t jobs, tiles;
    double compute_seconds;
} batch_tally;

/* It holds no pointer, since ranks send it. */
typedef struct batch_result {
    size_t index;
    vxm_status status;
    bool is_skipped;   /* as finished before */
    bool is_handed_on; /* its device has failed, and another will do it */
    int passes;
    size_t found_count; /* the last of its messages are entries of found_list */
    batch_tally tally;
} batch_result;

typedef struct batch_ledger {
    const batch_names *names;
    pthread_mutex_t lock;
    size_t taken;
    size_t finished; /* the next two included */
    size_t failed, skipped;
    bool has_mismatch;
    int passes;
    batch_tally *tallies; /* in the order of ranks and workers */
    size_t tally_count;
    json_t *warnings, *found;
    bool is_quiet;
    char **errors; /* one for each job; NULL unless it failed */
} batch_ledger;

void ledger_init(batch_ledger *ledger, const batch_names *names, bool is_quiet);
void ledger_clear(batch_ledger *ledger);

void ledger_add_tally(batch_ledger *ledger, const batch_tally *tally);
bool ledger_take(batch_ledger *ledger, batch_task *task);
/* `messages` are the job's warnings and found numbers or, if it failed, its error. They are
 * printed. */
void ledger_record(batch_ledger *ledger, const batch_result *result, const text_list *messages);
/* With `unfinished` jobs' worth of those under way. */
void ledger_show_progress(batch_ledger *ledger, double unfinished, uint64_t bytes);

/* These are for after the last job. */
exit_status ledger_list_failures(const batch_ledger *ledger);
exit_status ledger_conclude(const batch_ledger *ledger, const arguments *given, double seconds);

#endif
