/* Text that a spreadsheet would run as a formula is written to CSV behind an apostrophe, which the
 * reader takes off again. */
#ifndef VXM_IO_FORMATS_CSV_CSV_TEXT_H
#define VXM_IO_FORMATS_CSV_CSV_TEXT_H

#include <stdbool.h>
#include <string.h>

/* Apostrophes before the formula are passed over, so that text which has them reads back too. */
static inline bool vxm_starts_formula(const char *text)
{
    text += strspn(text, "' ");
    return *text && strchr("=+-@\t\r", *text);
}

#endif
