/* Noticing that an input has changed since it was opened. An open descriptor goes on reading a file
 * that was removed, and nothing in a read shows that its bytes were rewritten. */
#ifndef VXM_IO_STORAGE_INPUT_STAMPS_H
#define VXM_IO_STORAGE_INPUT_STAMPS_H

#include <sys/stat.h>

#include "base/text.h"

typedef struct vxm_origin {
    char *path;     /* absolute, since the current folder may change */
    size_t name_at; /* where in it the name starts that was given */
    uint64_t fingerprint;
} vxm_origin;

/* The files that an image is read from. Start from {0}. */
typedef struct vxm_input_stamps {
    vxm_origin *each;
    size_t count;
} vxm_input_stamps;

vxm_status vxm_input_stamps_add(vxm_input_stamps *all, const char *name, uint64_t fingerprint,
                                vxm_error *error);
vxm_status vxm_input_stamps_add_all(vxm_input_stamps *all, const vxm_input_stamps *more,
                                    vxm_error *error);
/* Fails, naming it, if one of them is gone or has another size or time of change. */
vxm_status vxm_input_stamps_check(const vxm_input_stamps *all, vxm_error *error);
void vxm_input_stamps_clear(vxm_input_stamps *all);

/* For files that are too many to list: a time, in nanoseconds, that nothing in this folder has been
 * changed after so far. */
int64_t vxm_time_in(const char *folder);
/* When its content last changed. */
int64_t vxm_time_of_change(const struct stat *file);

#endif
