/* The scratch file in which sweeps keep their faces, as a row of bytes that grows. It notes whether
 * a write has changed anything. */
#ifndef VXM_RUN_FACE_FILE_H
#define VXM_RUN_FACE_FILE_H

#include "io/storage/editing.h"
#include "run/endpoints.h"

typedef struct vxm_byte_range {
    int64_t offset, bytes;
} vxm_byte_range;

typedef struct vxm_face_file {
    vxm_reader reader;
    vxm_writer writer;
    vxm_endpoint endpoint; /* its reader is NULL until the file is open */
    vxm_file file;
    int64_t written; /* beyond this there is nothing to compare with */
    int64_t allotted;
    bool has_changed;
} vxm_face_file;

vxm_status vxm_face_file_open(vxm_face_file *self, const char *folder, vxm_error *error);
void vxm_face_file_close(vxm_face_file *self);

#endif
