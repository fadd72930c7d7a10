/* Units of length and time. */
#ifndef VXM_IO_UNITS_H
#define VXM_IO_UNITS_H

enum { VXM_UNIT_BYTES = 32 };

/* How many of `to` make one of `from`; 0 if that is not known. */
double vxm_length_ratio(const char *from, const char *to);
/* 0 if that is not known. */
double vxm_seconds_in(const char *unit);
/* Our spelling of a known unit of length; of any other, as many printable characters as fit. */
void vxm_spell_unit(const char *name, char unit[VXM_UNIT_BYTES]);

/* 0, for unknown, in place of a spacing that is negative or that a change of unit made endless. */
double vxm_usable_spacing(double spacing);

#endif
