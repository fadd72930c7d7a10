/* The node that floods a relief from seeds. */
#ifndef VXM_STEPS_FLOOD_H
#define VXM_STEPS_FLOOD_H

#include "steps/masks/masks.h"
#include "steps/volumes.h"
#include "steps/watershed/watershed_shared.h"

typedef struct vxm_flooding {
    vxm_volume_axes volume;
    int connectivity;
    bool inverts;
    bool is_flat; /* the relief is constant in the mask, so every level is known */
} vxm_flooding;

/* Replaces the relief by the labels. The seeds are uint32, and any mask uint8. */
vxm_status vxm_add_flood(vxm_value **relief, vxm_flooding flooding, const vxm_beside *seeds,
                         const vxm_beside *mask, vxm_error *error);

/* For a volume or a slab of these counts, with room for so many entries: all but the layouts. */
vxm_flood_arguments vxm_lay_out_flood(const vxm_node *node, const int64_t *count, int64_t entries,
                                      bool is_slab, bool on_host);
int64_t vxm_count_flood_tiles(const vxm_flood_arguments *a, const int64_t *count);
int64_t vxm_flood_thread_bytes(const vxm_flood_arguments *a, int bits);
VXM_SIMD_VERSIONS(vxm_kernel, vxm_flood);

#endif
