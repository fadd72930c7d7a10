/* What lies under a name. A failure that is no answer is also noted as a deferred error. */
#ifndef VXM_IO_STORAGE_STORAGE_H
#define VXM_IO_STORAGE_STORAGE_H

#include "base/deferred_error.h"
#include "io/storage/pending.h"

typedef enum vxm_entry_kind { VXM_ABSENT, VXM_FILE, VXM_SPECIAL } vxm_entry_kind;

typedef struct vxm_entry {
    vxm_entry_kind kind;
    vxm_file_id id;
    int64_t size;
    uint64_t fingerprint; /* changes with the content */
} vxm_entry;

/* VXM_ABSENT after a failure too. The second does not follow a link. */
vxm_entry vxm_entry_at(const char *name);
vxm_entry vxm_link_at(const char *name);

#endif
