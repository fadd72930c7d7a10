/* File names taken apart into words and numbers, with signs, fractions and exponents. */
#ifndef VXM_IO_FORMATS_SERIES_NAME_NUMBERS_H
#define VXM_IO_FORMATS_SERIES_NAME_NUMBERS_H

#include "base/text.h"

/* Stands for each number among a name's words. */
#define VXM_NUMBER_MARK '0'

typedef struct vxm_name_number {
    long double value;  /* a time stamp such as 20240105103059123 is too long for a double */
    int32_t start, end; /* in the name, with any dashes before it */
    uint32_t fraction;  /* its first nine decimals as a whole number: 25 for 1.25 */
    uint8_t dashes;     /* before it, whether they are a sign or a separator */
    uint8_t digits;     /* before the decimal mark */
    uint8_t decimals;   /* after it */
    bool has_exponent : 1;
    bool may_be_signed : 1; /* a dash here is a sign even if every name has it, as in tilt_-6 */
    bool may_be_a_pair : 1; /* its decimal mark may well part two counters, as in t1p2 or 001.2 */
} vxm_name_number;

typedef struct vxm_numbered_name {
    char *name;        /* borrowed */
    const char *words; /* in lower case, without the common folder and a known extension */
    vxm_name_number *numbers;
    int count; /* of numbers */
} vxm_numbered_name;

/* Names with the same words. Their first numbers are one column, their second numbers the next. */
typedef struct vxm_name_group {
    vxm_numbered_name *names;
    size_t count;
} vxm_name_group;

typedef struct vxm_numbering {
    vxm_numbered_name *names; /* group by group, each in the order of its numbers */
    size_t count;
    int folder_length; /* of the folder that all the names start with, with its slash */
    char *words;
    vxm_name_number *numbers;
} vxm_numbering;

/* Takes at least one name. Clear `numbering` after a failure too. */
vxm_status vxm_numbering_read(char *const *names, size_t count, vxm_numbering *numbering,
                              vxm_error *error);
void vxm_numbering_clear(vxm_numbering *numbering);
/* The group that starts at `names[first]`. */
vxm_name_group vxm_group_at(const vxm_numbering *numbering, size_t first);
/* Whether a column's numbers are not all equal. */
bool vxm_column_varies(vxm_name_group group, int column);
/* Whether a column such as 1.9, 1.10 may be two counters, in another order than as fractions. */
bool vxm_column_is_doubtful(vxm_name_group group, int column);
/* The number read as two counters, as a value that sorts 1.9 before 1.10. */
long double vxm_value_as_pair(const vxm_name_number *number);
/* The name that is all the others without their number, as img.tif beside img-1.tif; or NULL. */
const vxm_numbered_name *vxm_unnumbered_name(const vxm_numbering *numbering);

#endif
