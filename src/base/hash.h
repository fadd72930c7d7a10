/* Hashes that tell things apart, but resist no attack. They are stored, so they never change. */
#ifndef VXM_BASE_HASH_H
#define VXM_BASE_HASH_H

#include <stdint.h>

static inline uint64_t vxm_mix_hash(uint64_t hash, uint64_t more)
{
    hash = (hash ^ more) * 0x9e3779b97f4a7c15U;
    return hash ^ hash >> 29;
}

/* NULL counts as empty. */
uint64_t vxm_hash_text(uint64_t hash, const char *text);
uint64_t vxm_hash_bytes(uint64_t hash, const void *data, int64_t bytes);

#endif
