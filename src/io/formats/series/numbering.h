/* Putting the files of a series in order. */
#ifndef VXM_IO_FORMATS_SERIES_NUMBERING_H
#define VXM_IO_FORMATS_SERIES_NUMBERING_H

#include "base/text.h"

/* Sorts the names from `first` on so that 9 comes before 10. */
void vxm_sort_naturally(vxm_strings *names, size_t first);
/* The same with signs, fractions and exponents, and with a name that lacks the number first. Fails
 * if the numbers can be read in two ways that give different orders. */
vxm_status vxm_sort_by_numbers(vxm_strings *names, size_t first, vxm_error *error);

#endif
