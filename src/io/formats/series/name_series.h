/* Whether file names are those of one series: the same words, and numbers that rise together. */
#ifndef VXM_IO_FORMATS_SERIES_NAME_SERIES_H
#define VXM_IO_FORMATS_SERIES_NAME_SERIES_H

#include "io/formats/series/name_numbers.h"

/* Looks at the names from `first` on. Unless they are one series, `mixture` gets a refusal that
 * lists their groups with a pattern for each; otherwise its message is emptied. */
vxm_status vxm_find_mixture(const vxm_strings *names, size_t first, vxm_error *mixture,
                            vxm_error *error);
/* Whether the names differ only in a number that they call a channel, as ch00 and ch01 do. */
vxm_status vxm_names_count_channels(const vxm_strings *names, bool *channels, vxm_error *error);
/* Adds one warning if a counter in the names skips some numbers. */
vxm_status vxm_warn_of_gaps(const vxm_strings *names, vxm_strings *warnings, vxm_error *error);

/* Words the refusal: `cause`, the groups, and the way out. A `counter` other than -1 splits the
 * numbering's only group into those whose names differ in that column alone, and reorders it. */
vxm_status vxm_describe_mixture(vxm_numbering *numbering, int counter, const char *cause,
                                vxm_error *mixture, vxm_error *error);

#endif
