/* Running medians across the columns of a plane. A thread keeps its window sorted. At each column
 * it drops one value and inserts one, in four instructions a slot and with no branch. */
#include "steps/stripes/stripes_gpu.h"
#include "steps/stripes/vo_shared.h"

/* Build only for: 32 bits. */

/* A window starts full of infinities, which are the first values to leave it. */
typedef struct slide {
    GLOBAL const float *from;
    GLOBAL float *to;
    vxm_walk entering, leaving;
    int x, end; /* x is the output whose window is complete once the next value has entered */
    int first;
} slide;

INLINE bool start_slide(slide *s, GLOBAL char *scratch, const vxm_sliding_arguments *a)
{
    const uint32_t thread = BLOCK * VXM_SLIDING_THREADS + THREAD, line = thread / a->ranks;
    const uint32_t sinogram = line / a->segments;
    const int64_t start = (int64_t)sinogram * a->width * a->pitch + thread % a->ranks;
    s->from = (GLOBAL const float *)(scratch + a->from) + start;
    s->to = (GLOBAL float *)(scratch + a->to) + start;
    s->first = (int)(line % a->segments) * a->segment_length;
    s->end = min(s->first + a->segment_length, a->width);
    s->x = s->first - (a->size - 1);
    s->entering = s->leaving = vxm_walk_from(s->first - a->size / 2, a->width);
    return sinogram < (uint32_t)a->sinogram_count;
}

INLINE float load_next(const slide *s, vxm_walk *walk, const vxm_sliding_arguments *a)
{
    return s->from[(int64_t)vxm_walk_on(walk, a->width) * a->pitch];
}

/* What a slot holds once a value has left. FMA_IF copies in the multiply-add units, which are
 * otherwise idle, but takes more registers. */
INLINE float kept_in_slot(float here, float above, float leaving, bool has_registers)
{
    if (has_registers)
        return FMA_IF(here >= leaving, above, 1.0F, 0.0F, here);
    return here < leaving ? here : above;
}

/* `window(i)` is slot i, and `EACH_SLOT` a loop over them. Values are loaded a column ahead. */
#define SLIDE(window, slots, EACH_SLOT, has_registers)                                        \
    slide s;                                                                                  \
    if (!start_slide(&s, scratch, &a))                                                        \
        return;                                                                               \
    EACH_SLOT(i, slots)                                                                       \
    window(i) = i < (slots) / 2 - a.size / 2 ? -INFINITY : INFINITY;                          \
    float entering = load_next(&s, &s.entering, &a), leaving = INFINITY;                      \
    NO_UNROLL                                                                                 \
    for (; s.x < s.end; s.x++) {                                                              \
        const float next_entering = load_next(&s, &s.entering, &a);                           \
        const float next_leaving = s.x >= s.first ? load_next(&s, &s.leaving, &a) : INFINITY; \
        float below = -INFINITY, here = window(0);                                            \
        EACH_SLOT(i, (slots)-1)                                                               \
        {                                                                                     \
            const float above = window(i + 1);                                                \
            const float kept = kept_in_slot(here, above, leaving, has_registers);             \
            window(i) = fmax(below, fmin(entering, kept));                                    \
            below = kept;                                                                     \
            here = above;                                                                     \
        }                                                                                     \
        window((slots)-1) = fmax(below, entering);                                            \
        if (s.x >= s.first)                                                                   \
            s.to[(int64_t)s.x * a.pitch] = window((slots) / 2);                               \
        entering = next_entering;                                                             \
        leaving = next_leaving;                                                               \
    }

#define IN_REGISTERS(i) registers[i]
#define REGISTER_KERNEL(slots)                                             \
    CROWDED_KERNEL(slide_##slots, VXM_SLIDING_THREADS, 512 / (slots + 40), \
                   const vxm_sliding_arguments a)                          \
    {                                                                      \
        float registers[slots];                                            \
        SLIDE(IN_REGISTERS, slots, EACH, slots <= 160)                     \
    }

VXM_WINDOW_SLOTS(REGISTER_KERNEL)

/* For larger windows. Those of a block's threads are interleaved. */
#define IN_MEMORY(i) memory[(i)*VXM_SLIDING_THREADS]
#define EACH_BY_8(i, count) _Pragma("unroll 8") for (int i = 0; i < (count); i++)

KERNEL(slide_any, VXM_SLIDING_THREADS, const vxm_sliding_arguments a)
{
    GLOBAL float *memory = (GLOBAL float *)(scratch + a.windows) +
                           (int64_t)BLOCK * VXM_SLIDING_THREADS * a.size + THREAD;
    SLIDE(IN_MEMORY, a.size, EACH_BY_8, false)
}
