/* Random numbers that depend only on a counter, so that any voxel can be drawn on its own. */
#ifndef DEMO_NOISE_H
#define DEMO_NOISE_H

#include <stdint.h>

/* The finaliser of SplitMix64. */
static inline uint64_t scramble(uint64_t n)
{
    n = (n + 1) * 0x9e3779b97f4a7c15u;
    n = (n ^ n >> 30) * 0xbf58476d1ce4e5b9u;
    n = (n ^ n >> 27) * 0x94d049bb133111ebu;
    return n ^ n >> 31;
}

static inline float uniform(uint64_t *counter, float low, float high)
{
    return low + (high - low) * (float)(scramble(++*counter) >> 40) * 0x1p-24f;
}

/* Close to a standard normal: the sum of four uniform numbers. */
static inline float noise_at(uint64_t voxel)
{
    const uint64_t bits = scramble(voxel);
    const uint64_t sum =
        (bits & 0xffff) + (bits >> 16 & 0xffff) + (bits >> 32 & 0xffff) + (bits >> 48);
    return ((float)sum * 0x1p-16f - 2) * 1.7320508f;
}

#endif
