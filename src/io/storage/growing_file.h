/* A file in the folder of an unfinished output that is written once, from its start to its end. It
 * is open only during a call, so any number of them may be growing. */
#ifndef VXM_IO_STORAGE_GROWING_FILE_H
#define VXM_IO_STORAGE_GROWING_FILE_H

#include "io/storage/journal.h"

/* Start from {0}. */
typedef struct vxm_growing_file {
    int64_t size;
    uint64_t checksum; /* the journal's: of the whole blocks so far, and at last of the file */
} vxm_growing_file;

/* The first call empties the file, or makes it and its folders. `path` lies in the journal's
 * folder, and `name` is the output that messages speak of. */
vxm_status vxm_append_to_file(const vxm_journal *journal, const char *path, const char *name,
                              vxm_growing_file *file, const void *data, int64_t bytes, bool is_last,
                              vxm_error *error);

#endif
