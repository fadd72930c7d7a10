/* Vo's filters on the CPU. */
#ifndef VXM_STEPS_STRIPES_VO_CPU_H
#define VXM_STEPS_STRIPES_VO_CPU_H

#include "steps/stripes/stripes.h"
#include "steps/stripes/vo_shared.h"

enum { STRIP = 16 };

/* Offsets within the scratch memory of one sinogram. After that of all that are taken at once comes
 * each thread's room. */
typedef struct vxm_vo_scratch {
    int64_t values, smooth, order; /* planes of strips */
    int64_t runs, rough, ratios, gaps, divisors;
    int64_t sinogram_bytes, room_bytes;
    int64_t strips, pitch; /* the values from one strip to the next */
    int64_t at_once, bytes;
} vxm_vo_scratch;

static inline vxm_vo_scratch vxm_lay_out_vo(const vxm_vo *vo, const int64_t *in, int thread_count)
{
    const int64_t views = in[VXM_Z], width = vxm_round_up(in[VXM_X], STRIP);
    /* An odd number of lines puts the strips in different cache sets. */
    vxm_vo_scratch at = {.strips = width / STRIP,
                         .pitch = (vxm_round_up(views, STRIP) + 1) * STRIP,
                         .at_once = vxm_sinograms_at_once(in, thread_count)};
    const int64_t plane = at.strips * at.pitch;
    int64_t *end = &at.sinogram_bytes;
    at.values = vxm_reserve(end, plane, sizeof(float));
    at.smooth = vxm_reserve(end, vo->levels_large ? plane : 0, sizeof(float));
    at.order = vxm_reserve(end, vo->levels_large || vo->smooths_sorted ? plane : 0, sizeof(float));
    at.runs = vxm_reserve(end, vxm_ceil_div(views, VXM_ROUGH_RUN) * width, sizeof(float));
    at.rough = vxm_reserve(end, width, sizeof(float));
    at.ratios = vxm_reserve(end, width, sizeof(float));
    at.gaps = vxm_reserve(end, width, sizeof(vxm_gap));
    at.divisors = vxm_reserve(end, width, sizeof(float));
    /* In lines: a sort's items with their gaps, and before them the ratios and their order, as
     * strips; or a row of ranks and a window. */
    const int64_t items = (int64_t)1 << vxm_sort_levels((int)vxm_max(views, width));
    const int64_t lines = vxm_max(2 * width + items + (items >> VXM_SORT_GROUP_BITS),
                                  width + vxm_max(vo->size, vo->large));
    at.room_bytes = lines * STRIP * (int64_t)sizeof(float);
    at.bytes = at.at_once * at.sinogram_bytes + thread_count * at.room_bytes;
    return at;
}

VXM_SIMD_VERSIONS(vxm_kernel, vxm_vo_on_cpu); /* only the 32-bit ones exist */

#endif
