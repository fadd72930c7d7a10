/* Streams rows out of a buffer while a loop is still filling it, so that memory is read and written
 * at once. Streaming without a lag would stall the loads that share the stores' low address bits.
 */
#ifndef VXM_STEPS_MEDIAN_TRAIL_H
#define VXM_STEPS_MEDIAN_TRAIL_H

#include "kernel/simd.h"

enum { TRAILED_ROWS = 4, TRAIL_LAG = 512 };

typedef struct trail {
    char *to[TRAILED_ROWS];
    int64_t head[TRAILED_ROWS]; /* where a row's streamed lines start */
    int64_t bytes, lag;
} trail;

/* The first `unready` bytes of a row wait for the finish, as does all of it without `follows`. */
INLINE trail start_trail(char *to, int64_t step, int64_t unready, bool follows)
{
    trail t = {.lag = follows ? TRAIL_LAG : INT64_MAX};
    for (int y = 0; y < TRAILED_ROWS; y++) {
        t.to[y] = to + y * step;
        t.head[y] = unready + (int64_t)(-(uintptr_t)(t.to[y] + unready) % CACHE_LINE);
    }
    return t;
}

INLINE void extend_trail(trail *t, const char *from, int64_t step)
{
    UNROLL
    for (int y = 0; y < TRAILED_ROWS; y++) {
        const int64_t at = t->head[y] + t->bytes;
        stream_lines(t->to[y] + at, from + y * step + at, CACHE_LINE);
    }
    t->bytes += CACHE_LINE;
}

INLINE void finish_trail(const trail *t, const char *from, int64_t step, int64_t row_bytes)
{
    for (int y = 0; y < TRAILED_ROWS; y++) {
        const int64_t rest = t->head[y] + t->bytes;
        stream_row(t->to[y], from + y * step, t->head[y]);
        stream_row(t->to[y] + rest, from + y * step + rest, row_bytes - rest);
        /* Later rows will share their first lines with a neighbour, which have to be fetched. */
        prefetch((uintptr_t)t->to[y] + 2 * TRAILED_ROWS * (uintptr_t)(t->to[1] - t->to[0]));
    }
}

#endif
