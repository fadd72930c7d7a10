/* What `histogram` or `stats` found. */
#ifndef VXM_BASE_MEASUREMENTS_H
#define VXM_BASE_MEASUREMENTS_H

#include <stdlib.h>

#include "base/status.h"

typedef struct vxm_measurements {
    vxm_image_info groups; /* the axes that it was taken apart along, and the voxels' type */
    size_t count;
    vxm_measurement *each; /* in C order; all of one kind, and with as many bins */
    void *storage[2];      /* what they point into */
} vxm_measurements;

static inline void vxm_measurements_clear(vxm_measurements *found)
{
    free(found->each);
    free(found->storage[0]);
    free(found->storage[1]);
}

static inline double vxm_bin_edge(const vxm_measurement *histogram, int64_t edge)
{
    return edge == histogram->bins ? histogram->high
                                   : (double)edge * histogram->step + histogram->low;
}

#endif
