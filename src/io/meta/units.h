/* Units of length and time. */
#ifndef VXM_IO_META_UNITS_H
#define VXM_IO_META_UNITS_H

#include <stdbool.h>

#include "base/status.h"

enum { VXM_UNIT_BYTES = 32 };

/* Up to three numbers in one unit, which is empty for plain numbers. */
typedef struct vxm_lengths {
    int count;
    double numbers[3];
    char unit[VXM_UNIT_BYTES];
} vxm_lengths;

/* Reads text such as "2,0.5,0.5um" or "0,800nm,1um", into the last unit that it names. A unit on
 * the last number alone applies to all; any other mix with plain numbers but 0 is refused. `name`
 * is for messages. */
vxm_status vxm_parse_lengths(const char *name, const char *text, vxm_lengths *lengths,
                             vxm_error *error);

/* How many of `to` make one of `from`; 0 if that is not known. */
double vxm_length_ratio(const char *from, const char *to);
/* 0 if that is not known. */
double vxm_seconds_in(const char *unit);
/* Whether the text starts with a unit that laboratories use, as kA/m does. */
bool vxm_is_common_unit(const char *text);
/* Our spelling of a known unit of length; of any other, as many printable characters as fit. */
void vxm_spell_unit(const char *name, char unit[VXM_UNIT_BYTES]);

/* 0, for unknown, in place of a spacing that is negative or that a change of unit made endless. */
double vxm_usable_spacing(double spacing);

#endif
