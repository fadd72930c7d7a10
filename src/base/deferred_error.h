/* Failures of the system that a caller could take for an answer: a read that fails looks like an
 * attribute that is absent, and a failed stat like a file that is not there. Within a watch they
 * are noted where they happen, and fail the work before anything comes of it. */
#ifndef VXM_BASE_DEFERRED_ERROR_H
#define VXM_BASE_DEFERRED_ERROR_H

#include <stdbool.h>

#include "base/status.h"

typedef struct vxm_watch {
    vxm_status status;
    vxm_error error;
} vxm_watch;

/* Returns NULL if the thread has a watch already, which then goes on. */
vxm_watch *vxm_begin_watch(vxm_watch *room);
void vxm_end_watch(vxm_watch *const *begun);
/* Keeps this thread's first deferred error until the end of the outermost such block. */
#define VXM_WATCH                                                             \
    vxm_watch watch_room_;                                                    \
    __attribute__((cleanup(vxm_end_watch), unused)) vxm_watch *const watch_ = \
        vxm_begin_watch(&watch_room_)

/* VXM_FAIL_MEMORY notes one itself, and so does VXM_FAIL_SYSTEM unless its errno value is an
 * answer, as "no such file" is. */
void vxm_defer_error(vxm_status status, const vxm_error *error);
bool vxm_is_deferrable(int code);
/* The deferred error if there was one, since it is the cause of whatever followed; otherwise
 * `status`. */
vxm_status vxm_deferred_error_or(vxm_status status, vxm_error *error);

/* The errno value of a failed read of a remote file. Its cause is kept for the thread, and
 * vxm_set_system_message gives that in place of its own words. Noting it also defers it. */
enum { VXM_REMOTE_FAILURE = 4000 };
void vxm_note_remote_failure(vxm_status status, const vxm_error *error);
vxm_status vxm_remote_failure(vxm_error *error);

#endif
