/* Numbers as text, quickly enough for millions of them, and the same in any locale. */
#ifndef VXM_IO_TABLES_DECIMAL_H
#define VXM_IO_TABLES_DECIMAL_H

#include <stdint.h>

enum { VXM_LONGEST_NUMBER = 48 };

/* Both return the end of the text, which has no terminator. */
char *vxm_print_count(char *to, uint64_t count);
/* The shortest text that reads back as `value`, and as a float: 5.0, 0.1, 1e-07, -inf, nan. */
char *vxm_print_real(char *to, double value);

#endif
