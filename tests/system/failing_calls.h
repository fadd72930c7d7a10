/* Makes the n-th allocation or file call fail, and counts what is left allocated or open. */
#ifndef SYSTEM_FAILING_CALLS_H
#define SYSTEM_FAILING_CALLS_H

#include "support/common.h"

typedef enum call_kind { ALLOCATION, READING, WRITING, OTHER_FILE_CALL } call_kind;

enum { CALL_KINDS = OTHER_FILE_CALL + 1, KILLED = 77 };

typedef struct fault {
    const char *call; /* the function that failed first; NULL if none did */
    call_kind kind;
    int64_t calls; /* made in all */
} fault;

/* Counts from 1. `for_good` goes on failing: every allocation, every read, every write that needs
 * more of the disk, or every call of the same other function. */
void fail_call(int64_t number, bool for_good);
fault stop_failing(void);
/* Ends the process with the status KILLED, and no tidying up, in place of the n-th call of that
 * function or, given NULL, of any that changes a file. */
void die_at_call(const char *call, int64_t number);

/* As on NFS, renameat2 and extended attributes are then refused. */
extern bool acts_like_nfs;

/* For the stand-ins: counts the call, and sets errno if it is to fail. */
bool call_fails(const char *call, call_kind kind);
/* The same for a write over bytes that a file has already, which a full disk still takes. */
bool overwriting_fails(const char *call);
bool calls_may_fail(void);

/* Blocks, mappings and threads that were got while calls could fail, and are still held. */
int64_t held_allocations(void);
/* Lets jansson's allocations fail and be counted too. */
void include_json_allocations(void);
int open_descriptors(void);

#endif
