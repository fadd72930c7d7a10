#ifndef FUZZ_TARGETS_H
#define FUZZ_TARGETS_H

#include "folder.h"

typedef struct target {
    const char *name;
    /* The input's files are in place. `text` is its head up to any zero byte, and may be changed.
     */
    void (*take)(const struct target *self, bytes head, char *text);
    const char *file; /* that the head goes into */
} target;

/* Ends with one that has no name. */
extern const target targets[];

#endif
