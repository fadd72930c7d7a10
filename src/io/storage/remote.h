/* Remote files, which are read by ranges. Opening one fetches its first block. */
#ifndef VXM_IO_STORAGE_REMOTE_H
#define VXM_IO_STORAGE_REMOTE_H

#include "io/storage/http.h"
#include "io/storage/storage.h"

#define VXM_REMOTE_BLOCK (256 * VXM_KIB)
/* The `device` in the id of a remote file. */
#define VXM_REMOTE_DEVICE ((dev_t)-1)

enum { VXM_REMEMBERED_FILES = 24 };

/* The first blocks that a thread has lately asked for. */
typedef struct vxm_opening {
    struct vxm_first_block {
        char *name;
        uint64_t hash;
        vxm_request *request;
        vxm_file copy; /* the whole file, from a server that ignores Range */
    } files[VXM_REMEMBERED_FILES];
    int count;
} vxm_opening;

vxm_opening *vxm_begin_opening(vxm_opening *room);
void vxm_end_opening(vxm_opening *const *begun);
/* Until the end of the outermost such block, looking a remote file up or opening it again costs no
 * request. Formats ask about the same few files many times while they open an image. */
#define VXM_OPENING                                                                 \
    vxm_opening opening_room_;                                                      \
    __attribute__((cleanup(vxm_end_opening), unused)) vxm_opening *const opening_ = \
        vxm_begin_opening(&opening_room_)

/* Within such a block, asks for a remote file ahead of time, so that several waits overlap. */
void vxm_expect_file(const char *name);
/* The server's time, in seconds, when it gave the file; 0 if it did not say. */
vxm_status vxm_server_time(const char *name, int64_t *seconds, vxm_error *error);

vxm_file_id vxm_remote_id(const char *name);

/* For vxm_storage_ops. */
vxm_status vxm_remote_look_up(const char *name, bool follows_link, vxm_entry *entry,
                              vxm_error *error);
vxm_status vxm_remote_open(const char *name, vxm_file *file, vxm_error *error);

#endif
