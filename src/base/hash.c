#include "base/hash.h"

#include <endian.h>
#include <string.h>

enum { LANES = 8, STRIDE = LANES * 8 };

uint64_t vxm_hash_text(uint64_t hash, const char *text)
{
    for (; text && *text; text++)
        hash = vxm_mix_hash(hash, (unsigned char)*text);
    return vxm_mix_hash(hash, 256);
}

/* In lanes, so that the multiplications overlap. */
uint64_t vxm_hash_bytes(uint64_t hash, const void *data, int64_t bytes)
{
    const unsigned char *from = data;
    uint64_t lanes[LANES] = {1, 2, 3, 4, 5, 6, 7, 8};
    int64_t at = 0;
    for (; at + STRIDE <= bytes; at += STRIDE) {
#pragma GCC unroll 8
        for (int64_t lane = 0; lane < LANES; lane++) {
            uint64_t word;
            memcpy(&word, from + at + 8 * lane, sizeof word);
            lanes[lane] = vxm_mix_hash(lanes[lane], le64toh(word));
        }
    }
    for (int lane = 0; lane < LANES; lane++)
        hash = vxm_mix_hash(hash, lanes[lane]);
    for (; at < bytes; at++)
        hash = vxm_mix_hash(hash, from[at]);
    return vxm_mix_hash(hash, (uint64_t)bytes);
}
