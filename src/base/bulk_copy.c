#include "base/bulk_copy.h"

#include <stdint.h>
#include <string.h>

enum { LINE = 64 };

void *vxm_copy_prefetching(void *to, const void *from, size_t bytes)
{
    enum { SOURCE_AHEAD = 4096, TARGET_AHEAD = 2048 };
    char *target = to;
    const char *source = from;
    size_t at = 0;
    for (; at + SOURCE_AHEAD < bytes; at += LINE) {
        __builtin_prefetch(source + at + SOURCE_AHEAD, 0, 2);
        __builtin_prefetch(target + at + TARGET_AHEAD, 1);
        memcpy(target + at, source + at, LINE);
    }
    memcpy(target + at, source + at, bytes - at);
    return to;
}

#if defined(__SSE2__)
#include <emmintrin.h>

/* The hardware prefetches within each page, so several fronts keep more reads in flight. */
enum { FRONTS = 4, AHEAD = 1024, SHORTEST = 2048 };

static inline void stream_line(char *to, const char *from)
{
    for (size_t i = 0; i < LINE; i += sizeof(__m128i))
        _mm_stream_si128((__m128i *)(to + i), _mm_loadu_si128((const __m128i *)(from + i)));
}

void *vxm_copy_past_cache(void *to, const void *from, size_t bytes)
{
    if (bytes < SHORTEST)
        return memcpy(to, from, bytes);
    char *target = to;
    const char *source = from;
    const size_t head = -(uintptr_t)to % LINE, share = (bytes - head) / FRONTS / LINE * LINE,
                 end = head + FRONTS * share;
    memcpy(target, source, head);
    for (size_t first = head; first < head + share; first += LINE) {
        for (size_t at = first; at < end; at += share) {
            if (at + AHEAD < bytes)
                _mm_prefetch(source + at + AHEAD, _MM_HINT_T1);
            stream_line(target + at, source + at);
        }
    }
    memcpy(target + end, source + end, bytes - end);
    _mm_sfence();
    return to;
}
#else
void *vxm_copy_past_cache(void *to, const void *from, size_t bytes)
{
    return memcpy(to, from, bytes);
}
#endif
