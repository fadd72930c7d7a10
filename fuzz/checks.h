/* What must hold for any input, beyond what the sanitizers see. */
#ifndef FUZZ_CHECKS_H
#define FUZZ_CHECKS_H

#include <stdbool.h>

#include "voxmill.h"

/* A failure must be one line, and not for want of memory. */
bool succeeded(vxm_status status, const vxm_error *error);
/* The names are refused, or give a sound image whose corners are read or refused. Returns whether
 * they were opened. */
bool check_image(const char *const *names, size_t count);

#endif
