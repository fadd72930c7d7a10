/* A child process that answers requests on a socket, and hands bulk data over in shared memory.
 *
 * The child finds the socket as descriptor 3 and the memory as descriptor 4. Its standard streams
 * are /dev/null. It runs in the root folder, so that no file of the current one is taken for a
 * program or module, and in a session of its own, so that Ctrl-C reaches only us. */
#ifndef VXM_IO_STORAGE_CHILD_H
#define VXM_IO_STORAGE_CHILD_H

#include <stdatomic.h>
#include <sys/types.h>

#include "base/text.h"

#define VXM_CHILD_SHARED_BYTES (4 * VXM_MIB)

typedef struct vxm_child {
    pid_t process;
    int socket;
    char *shared;
} vxm_child;

enum { VXM_CHILD_MAX_WORDS = 18 };
/* What vxm_child_stop says if the shell found no such program. */
#define VXM_CHILD_NOT_FOUND "exit status 127"

/* `words` end with NULL. A program without a folder is looked for beside our own, and then on the
 * PATH. Returns 0 or an errno value. */
int vxm_child_start(const char *const *words, vxm_child *child);
/* Ends the process. Returns how it ended, such as "Segmentation fault" or "exit status 1". */
vxm_string vxm_child_stop(vxm_child *child);
/* After a fork, leaves the process to the parent. */
void vxm_child_disown(vxm_child *child);

/* A failure shows at the next vxm_child_receive. */
void vxm_child_send(const vxm_child *child, const char *request);
/* Whether a reply, or the end of the process, is waiting. */
bool vxm_child_has_news(const vxm_child *child);
/* Waits for one reply, which comes after its length as a uint32_t. The caller frees `reply`, which
 * is NULL if the process has ended. */
vxm_status vxm_child_receive(const vxm_child *child, const atomic_bool *cancel, char **reply,
                             vxm_error *error);

/* The name by which a child finds our file `name`. The caller frees it. */
vxm_status vxm_child_path(const char *name, char **path, vxm_error *error);

#endif
