/* Moving rows between interleaved channels, as in RGB, and a plane for each, at the speed of SIMD.
 */
#ifndef VXM_BASE_INTERLEAVE_H
#define VXM_BASE_INTERLEAVE_H

#include <stdbool.h>
#include <stdint.h>

typedef struct vxm_interleaving {
    int64_t item;         /* 1, 2 or 4 bytes */
    int64_t channels;     /* 2, 3 or 4 */
    int64_t plane_stride; /* in bytes */
    bool to_planes;
} vxm_interleaving;

enum { VXM_INTERLEAVED_RUN = 64 };

/* Copies `count` pixels, which are at least VXM_INTERLEAVED_RUN, with no need of alignment. */
void vxm_interleave_row(const vxm_interleaving *how, char *to, const char *from, int64_t count);
/* The same for pixels of three channels, whose order is reversed, as from BGR to RGB. */
void vxm_reverse_channels(int64_t item, char *to, const char *from, int64_t count);

#endif
