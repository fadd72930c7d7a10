/* Running medians along a row of vectors. Each lane keeps its window sorted. At each column it
 * drops one value and inserts one, in four instructions a slot and with no branch. */
#include "steps/stripes/strips.h"

/* Build only for: 32 bits. */

#if defined(X86)
#define LOWER(a, b) X86(min_ps)(a, b)
#define HIGHER(a, b) X86(max_ps)(a, b)
#elif defined(__x86_64__)
#define LOWER(a, b) _mm_min_ps(a, b)
#define HIGHER(a, b) _mm_max_ps(a, b)
#elif defined(__aarch64__)
#define LOWER(a, b) vminq_f32(a, b)
#define HIGHER(a, b) vmaxq_f32(a, b)
#else
#define LOWER(a, b) (-higher_reals(-(a), -(b)))
#define HIGHER(a, b) higher_reals(a, b)
#endif

/* `here` in the lanes where it is below `limit`, and `above` in the others. */
INLINE vector keep_below(vector here, vector limit, vector above)
{
#if VECTOR_BYTES == 64
    return _mm512_mask_blend_ps(_mm512_cmp_ps_mask(here, limit, _CMP_LT_OQ), above, here);
#elif VECTOR_BYTES == 32
    return _mm256_blendv_ps(above, here, _mm256_cmp_ps(here, limit, _CMP_LT_OQ));
#else
    const key_vector stays = (key_vector)(here < limit);
    return (vector)(((key_vector)here & stays) | ((key_vector)above & ~stays));
#endif
}

/* Updates a constant number of slots. `below` is what the slot before them kept. Returns what the
 * last of them kept. */
INLINE vector update_slots(vector *slots, const int count, vector below, vector leaving,
                           vector entering)
{
    vector here = (vector)load_once((const char *)slots);
    UNROLL
    for (int i = 0; i < count; i++) {
        const vector above = (vector)load_once((const char *)(slots + i + 1));
        const vector kept = keep_below(here, leaving, above);
        slots[i] = HIGHER(below, LOWER(entering, kept));
        below = kept;
        here = above;
    }
    return below;
}

INLINE void exchange(vector *window, int size, vector leaving, vector entering)
{
    vector below = splat(-INFINITY), *last = window + size - 1;
    for (; last - window >= 10; window += 10)
        below = update_slots(window, 10, below, leaving, entering);
    for (; window < last; window++)
        below = update_slots(window, 1, below, leaving, entering);
    *last = HIGHER(below, entering);
}

typedef struct slide {
    const vector *row;
    vector *window;
    int width, size;
    vxm_walk entering, leaving;
} slide;

/* The window starts full of infinities, which are the first values to leave it. */
static slide start_slide(const vector *row, vector *window, int width, int size)
{
    const vxm_walk walk = vxm_walk_from(-(size / 2), width);
    slide s = {row, window, width, size, walk, walk};
    EACH(i, size)
        window[i] = splat(INFINITY);
    for (int held = 1; held <= size; held++)
        exchange(window, held, splat(INFINITY), row[vxm_walk_on(&s.entering, width)]);
    return s;
}

INLINE vector next_median(slide *s)
{
    const vector median = s->window[s->size / 2];
    const vector leaving = s->row[vxm_walk_on(&s->leaving, s->width)];
    exchange(s->window, s->size, leaving, s->row[vxm_walk_on(&s->entering, s->width)]);
    return median;
}

/* Transposes a square of LANES lines, each that many values from the one before. */
INLINE void turn(float *to, int to_pitch, const float *from, int from_pitch)
{
#ifdef HAS_TRANSPOSE
    vector square[LANES];
    UNROLL
    for (int i = 0; i < LANES; i++)
        square[i] = load_floats(from + i * from_pitch);
    transpose(square);
    UNROLL
    for (int i = 0; i < LANES; i++)
        store_vector(to + i * to_pitch, square[i]);
#else
    EACH(i, LANES)
        EACH(j, LANES)
            to[i * to_pitch + j] = from[j * from_pitch + i];
#endif
}

void smooth_ranks(float *to, const float *from, int64_t pitch, int width, int size, void *room)
{
    const int strips = (int)vxm_ceil_div(width, STRIP);
    vector *row = room;
    EACH(strip, strips)
        for (int x = 0; x < STRIP; x += LANES)
            turn((float *)(row + strip * STRIP + x), LANES, from + strip * pitch + x, STRIP);
    slide s = start_slide(row, row + strips * STRIP, width, size);
    EACH(strip, strips) {
        vector medians[STRIP];
        EACH(x, STRIP) {
            /* Memory is idle while the window slides, and the next ranks are likely to follow. */
            if (x < LANES) {
                prefetch((uintptr_t)(from + strip * pitch + (LANES + x) * STRIP));
                prefetch((uintptr_t)(to + strip * pitch + x * STRIP));
            }
            medians[x] = next_median(&s);
        }
        for (int x = 0; x < STRIP; x += LANES)
            turn(to + strip * pitch + x, STRIP, (const float *)(medians + x), LANES);
    }
}

void smooth_row(float *to, const float *from, int width, int size, void *room)
{
    vector *row = room;
    EACH(x, width)
        row[x] = splat(from[x]);
    slide s = start_slide(row, row + width, width, size);
    EACH(x, width)
        to[x] = next_median(&s)[0];
}
