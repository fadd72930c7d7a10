#include "io/codec/shuffle.h"

#include <stdbool.h>
#include <string.h>

enum { LANE_BYTES = 16 };

static inline void move_item(char *restrict to, const char *restrict from, int64_t count, int64_t i,
                             const int item, const bool undoes)
{
#pragma GCC unroll 8
    for (int b = 0; b < item; b++)
        to[undoes ? i * item + b : b * count + i] = from[undoes ? b * count + i : i * item + b];
}

/* A loop of a fixed length becomes vector code even at -O2. */
__attribute__((always_inline)) static inline void transpose(char *restrict to,
                                                            const char *restrict from,
                                                            int64_t count, const int item,
                                                            const bool undoes)
{
    int64_t done = 0;
    for (; done + LANE_BYTES <= count; done += LANE_BYTES)
#pragma GCC unroll 1
        for (int i = 0; i < LANE_BYTES; i++)
            move_item(to, from, count, done + i, item, undoes);
    for (; done < count; done++)
        move_item(to, from, count, done, item, undoes);
}

/* Sizes that are known at compile time let the loops use vectors. */
__attribute__((always_inline)) static inline void
shuffle(char *restrict to, const char *restrict from, int64_t bytes, int item, const bool undoes)
{
    const int64_t count = bytes / item;
    if (item == 1)
        transpose(to, from, count, 1, undoes);
    else if (item == 2)
        transpose(to, from, count, 2, undoes);
    else if (item == 4)
        transpose(to, from, count, 4, undoes);
    else if (item == 8)
        transpose(to, from, count, 8, undoes);
    else
        transpose(to, from, count, item, undoes);
    memcpy(to + count * item, from + count * item, (size_t)(bytes % item));
}

void vxm_shuffle(char *restrict to, const char *restrict from, int64_t bytes, int item)
{
    shuffle(to, from, bytes, item, false);
}

void vxm_unshuffle(char *restrict to, const char *restrict from, int64_t bytes, int item)
{
    shuffle(to, from, bytes, item, true);
}

typedef uint64_t lanes __attribute__((vector_size(LANE_BYTES)));

/* Bit k of byte j of row i becomes bit i of to[8 * j + k]. Each j is a matrix of 8 x 8 bits, which
 * is transposed by swapping its off-diagonal blocks of 1, 2 and 4 bits. */
static inline void transpose_bits(char *restrict to, lanes *restrict rows)
{
    static const uint64_t masks[] = {0x5555555555555555, 0x3333333333333333, 0x0f0f0f0f0f0f0f0f};
#pragma GCC unroll 3
    for (int stage = 0; stage < 3; stage++) {
        const int width = 1 << stage;
#pragma GCC unroll 8
        for (int i = 0; i < 8; i++) {
            if (i & width)
                continue;
            const lanes differing = (rows[i] >> width ^ rows[i + width]) & masks[stage];
            rows[i] ^= differing << width;
            rows[i + width] ^= differing;
        }
    }
#pragma GCC unroll 1
    for (int j = 0; j < LANE_BYTES; j++)
#pragma GCC unroll 8
        for (int k = 0; k < 8; k++)
            to[8 * j + k] = ((const char *)rows)[k * LANE_BYTES + j];
}

void vxm_gather_bits(char *to, const char *from, int64_t count, int item)
{
    const int64_t row_bytes = count / 8, rest = row_bytes % LANE_BYTES;
    for (int b = 0; b < item; b++, from += count, to += count) {
        int64_t j = 0;
        for (; j < row_bytes - rest; j += LANE_BYTES) {
            lanes rows[8];
#pragma GCC unroll 8
            for (int i = 0; i < 8; i++)
                memcpy(&rows[i], from + i * row_bytes + j, LANE_BYTES);
            transpose_bits(to + 8 * j, rows);
        }
        if (!rest)
            continue;
        lanes rows[8] = {{0}};
        char last[sizeof rows];
        for (int i = 0; i < 8; i++)
            memcpy(&rows[i], from + i * row_bytes + j, (size_t)rest);
        transpose_bits(last, rows);
        memcpy(to + 8 * j, last, 8 * (size_t)rest);
    }
}
