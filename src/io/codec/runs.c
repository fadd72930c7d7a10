#include "io/codec/runs.h"

#include <string.h>

enum { BLOCK = 64, FILL = 32 };

static uint64_t word_at(const char *at)
{
    uint64_t word;
    memcpy(&word, at, sizeof word);
    return word;
}

/* A bit for the first byte of each voxel in a block that differs from the voxel before it. */
static uint64_t changes_in(const char *block, int item)
{
    uint8_t differs[BLOCK];
    for (int i = 0; i < BLOCK; i++)
        differs[i] = block[i] != block[i - item];
    uint64_t bits = 0;
    for (int i = 0; i < BLOCK; i += 8)
        bits |= word_at((const char *)differs + i) * 0x0102040810204080U >> 56 << i;
    bits |= item > 1 ? bits >> 1 : 0;
    bits |= item > 2 ? bits >> 2 : 0;
    return bits & UINT64_MAX / ((1U << item) - 1);
}

int64_t vxm_find_runs(char *voxels, int64_t bytes, int item, vxm_voxel_run *runs, int64_t most)
{
    const uint32_t mask = UINT32_MAX >> (32 - 8 * item), repeat = UINT32_MAX / mask;
    /* The last voxel goes on through the slack, so that no run starts there. */
    for (int64_t i = bytes; i < bytes + VXM_RUN_SLACK; i++)
        voxels[i] = voxels[i - item];
    int64_t count = 0;
    runs[count++] = (vxm_voxel_run){0, ((uint32_t)word_at(voxels) & mask) * repeat};
    for (int64_t block = item; block < bytes; block += BLOCK) {
        for (uint64_t bits = changes_in(voxels + block, item); bits; bits &= bits - 1) {
            if (count >= most)
                return 0;
            const int64_t start = block + __builtin_ctzll(bits);
            runs[count++] = (vxm_voxel_run){(uint32_t)start,
                                            ((uint32_t)word_at(voxels + start) & mask) * repeat};
        }
    }
    return count;
}

/* Each run is written in whole pieces, whose excess the next one covers. */
void vxm_expand_runs(const vxm_voxel_run *runs, int64_t count, char *voxels, int64_t first,
                     int64_t end)
{
    int64_t r = 0;
    for (int64_t step = (int64_t)1 << (63 - __builtin_clzll((uint64_t)count)); step; step /= 2)
        r += r + step < count && runs[r + step].start <= first ? step : 0;
    for (int64_t start = first, next; start < end; start = next, r++) {
        uint32_t piece[FILL / sizeof(uint32_t)];
        for (size_t i = 0; i < FILL / sizeof *piece; i++)
            piece[i] = runs[r].pattern;
        next = r + 1 < count && runs[r + 1].start < end ? runs[r + 1].start : end;
        for (int64_t at = start; at < next; at += FILL)
            memcpy(voxels + at, piece, FILL);
    }
}
