/* The numbers that steps have found in the data, such as the limits of `rescale`. */
#ifndef VXM_BASE_FOUND_H
#define VXM_BASE_FOUND_H

#include <stdbool.h>

#include "base/status.h"

typedef struct vxm_found_entry {
    const char *step, *name; /* static strings */
    double *values;          /* one for each group, such as a channel */
    size_t count;
    bool is_given; /* by the user, so it is stored in the output but not reported */
    int value;     /* the id of the graph value that it was used for */
} vxm_found_entry;

/* In the order of finding; start from {0}. */
typedef struct vxm_found_list {
    vxm_found_entry *entries;
    size_t count;
} vxm_found_list;

/* Appends the entry with `entry.count` zeroed values, for the caller to fill in. */
vxm_status vxm_found_add(vxm_found_list *list, vxm_found_entry entry, double **values,
                         vxm_error *error);
void vxm_found_clear(vxm_found_list *list);

#endif
