/* Calling a format's library in a child process. A shim is a small program around such a library,
 * embedded in ours. On damaged files GDCM and cfitsio abort, print and allocate without bound, and
 * linking them would double the time that the command takes to start.
 *
 * A shim opens no files: it asks for bytes, which come from a vxm_file. */
#ifndef VXM_IO_STORAGE_SHIM_H
#define VXM_IO_STORAGE_SHIM_H

#include "io/storage/file.h"

/* The private memory of a shim's process before it takes a request. */
#define VXM_SHIM_BYTES (8 * VXM_MIB)

/* One for each program, defined by cmake/shim.c.in. */
typedef struct vxm_shim {
    const char *library; /* for messages */
    const char *program, *program_end;
    _Atomic(struct vxm_shim_process *) idle[256];
} vxm_shim;

typedef struct vxm_shim_call {
    const vxm_file *file;
    const char *subject; /* what is called damaged if the library fails, such as "its header" */
    const void *request;
    int64_t request_bytes;
    int64_t data_bytes; /* how much it is to decode; the limits on memory and time grow with it */
    /* If `reply` is set, it is filled with exactly `reply_bytes`. Otherwise the call sets both, and
     * the caller frees `reply`, also after a failure. */
    void *reply;
    int64_t reply_bytes;
} vxm_shim_call;

/* Several threads may call at once, and each gets a process. */
vxm_status vxm_call_shim(vxm_shim *shim, vxm_shim_call *call, vxm_error *error);

#endif
