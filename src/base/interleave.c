#include "base/interleave.h"

#include <string.h>

#define INLINE static inline __attribute__((always_inline))

/* The compiler vectorises a loop of this fixed length between arrays that cannot overlap. */
enum { RUN = VXM_INTERLEAVED_RUN, MAX_CHANNELS = 4 };

#define DEFINE_MOVE(name, type)                                                             \
    INLINE void name(const vxm_interleaving *how, char *to, const char *from, int channels) \
    {                                                                                       \
        type pixels[RUN * MAX_CHANNELS], planes[MAX_CHANNELS][RUN];                         \
        if (how->to_planes) {                                                               \
            memcpy(pixels, from, (size_t)channels * sizeof *planes);                        \
            for (int i = 0; i < RUN; i++)                                                   \
                _Pragma("GCC unroll 4") for (int c = 0; c < channels; c++) planes[c][i] =   \
                    pixels[i * channels + c];                                               \
            for (int c = 0; c < channels; c++)                                              \
                memcpy(to + c * how->plane_stride, planes[c], sizeof *planes);              \
        } else {                                                                            \
            for (int c = 0; c < channels; c++)                                              \
                memcpy(planes[c], from + c * how->plane_stride, sizeof *planes);            \
            for (int i = 0; i < RUN; i++)                                                   \
                _Pragma("GCC unroll 4") for (int c = 0; c < channels; c++)                  \
                    pixels[i * channels + c] = planes[c][i];                                \
            memcpy(to, pixels, (size_t)channels * sizeof *planes);                          \
        }                                                                                   \
    }

DEFINE_MOVE(move_run_8, uint8_t)
DEFINE_MOVE(move_run_16, uint16_t)
DEFINE_MOVE(move_run_32, uint32_t)

/* A last run that is too short overlaps the one before it. */
INLINE void move_row(const vxm_interleaving *how, char *to, const char *from, int64_t count,
                     int channels)
{
    const int64_t to_step = how->to_planes ? how->item : how->item * channels,
                  from_step = how->to_planes ? how->item * channels : how->item;
    for (int64_t done = 0; done < count; done += RUN) {
        const int64_t at = done + RUN > count ? count - RUN : done;
        if (how->item == 1)
            move_run_8(how, to + at * to_step, from + at * from_step, channels);
        else if (how->item == 2)
            move_run_16(how, to + at * to_step, from + at * from_step, channels);
        else
            move_run_32(how, to + at * to_step, from + at * from_step, channels);
    }
}

INLINE void move_any_row(vxm_interleaving how, char *to, const char *from, int64_t count)
{
    if (how.channels == 2)
        move_row(&how, to, from, count, 2);
    else if (how.channels == 3)
        move_row(&how, to, from, count, 3);
    else
        move_row(&how, to, from, count, 4);
}

#define DEFINE_REVERSAL(name, type)                                                   \
    INLINE void name(char *to, const char *from)                                      \
    {                                                                                 \
        type given[RUN * 3], reversed[RUN * 3];                                       \
        memcpy(given, from, sizeof given);                                            \
        for (int i = 0; i < RUN; i++)                                                 \
            _Pragma("GCC unroll 3") for (int c = 0; c < 3; c++) reversed[i * 3 + c] = \
                given[i * 3 + 2 - c];                                                 \
        memcpy(to, reversed, sizeof reversed);                                        \
    }

DEFINE_REVERSAL(reverse_run_8, uint8_t)
DEFINE_REVERSAL(reverse_run_16, uint16_t)
DEFINE_REVERSAL(reverse_run_32, uint32_t)

INLINE void reverse_row(int64_t item, char *to, const char *from, int64_t count)
{
    for (int64_t done = 0; done < count; done += RUN) {
        const int64_t at = (done + RUN > count ? count - RUN : done) * 3 * item;
        if (item == 1)
            reverse_run_8(to + at, from + at);
        else if (item == 2)
            reverse_run_16(to + at, from + at);
        else
            reverse_run_32(to + at, from + at);
    }
}

#ifdef __x86_64__
/* x86-64's baseline has no shuffle of bytes. */
__attribute__((target("ssse3"))) static void move_with_ssse3(const vxm_interleaving *how, char *to,
                                                             const char *from, int64_t count)
{
    move_any_row(*how, to, from, count);
}

__attribute__((target("ssse3"))) static void reverse_with_ssse3(int64_t item, char *to,
                                                                const char *from, int64_t count)
{
    reverse_row(item, to, from, count);
}
#endif

void vxm_interleave_row(const vxm_interleaving *how, char *to, const char *from, int64_t count)
{
#ifdef __x86_64__
    if (__builtin_cpu_supports("ssse3")) {
        move_with_ssse3(how, to, from, count);
        return;
    }
#endif
    move_any_row(*how, to, from, count);
}

void vxm_reverse_channels(int64_t item, char *to, const char *from, int64_t count)
{
#ifdef __x86_64__
    if (__builtin_cpu_supports("ssse3")) {
        reverse_with_ssse3(item, to, from, count);
        return;
    }
#endif
    reverse_row(item, to, from, count);
}
