/* Output names with numbered fields, such as "out/f_{z:04d}.tif". {{ and }} are plain braces. */
#ifndef VXM_IO_LAYOUT_NAME_PATTERN_H
#define VXM_IO_LAYOUT_NAME_PATTERN_H

#include "io/storage/pending.h"

enum { VXM_MAX_FIELDS = 8 };

typedef struct vxm_name_field {
    char letter;
    int width;
    int64_t count; /* of the numbers that it is about to take, for vxm_name_pattern_find */
} vxm_name_field;

typedef struct vxm_name_pattern {
    int field_count;
    vxm_name_field fields[VXM_MAX_FIELDS];
    vxm_strings texts; /* before each field, and after the last */
} vxm_name_pattern;

/* The caller clears `texts`, also after a failure. */
vxm_status vxm_name_pattern_parse(const char *path, vxm_name_pattern *pattern, vxm_error *error);
/* Puts `name` for each {name} in the path. `filled` is NULL if there is none; the caller frees it.
 */
vxm_status vxm_fill_result_name(const char *path, const char *name, char **filled,
                                vxm_error *error);
/* The name with one number for each field; empty if it is too long. */
vxm_path vxm_name_pattern_fill(const vxm_name_pattern *pattern, const int64_t *numbers);
/* Adds the existing paths that a series of this pattern could have left. A number that outgrows
 * both its padding and its count must follow on from the others: a date is no frame number. */
vxm_status vxm_name_pattern_find(const vxm_name_pattern *pattern, vxm_strings *paths,
                                 vxm_error *error);

#endif
