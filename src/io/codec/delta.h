/* numcodecs' Delta filter, which stores each number as its difference from the one before. */
#ifndef VXM_IO_CODEC_DELTA_H
#define VXM_IO_CODEC_DELTA_H

#include "io/codec/stored.h"

/* Both types must be integers, or both float32 or float64, and the differences no wider. */
bool vxm_can_undo_delta(const vxm_stored *sums, const vxm_stored *differences);
/* Writes the running sums, each type in its own byte order. `from` is spoilt. */
void vxm_undo_delta(const vxm_stored *sums, char *to, const vxm_stored *differences, char *from,
                    int64_t count);

#endif
