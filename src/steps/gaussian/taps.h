/* Weighted sums of rows on the CPU. Each takes its taps in order, so all give the same bits. */
#ifndef VXM_STEPS_GAUSSIAN_TAPS_H
#define VXM_STEPS_GAUSSIAN_TAPS_H

#include "kernel/simd.h"
#include "steps/gaussian/gaussian.h"

#define combine VXM_SIMD(vxm_combine)
#define combine_rows VXM_SIMD(vxm_combine_rows)
#define filter_band VXM_SIMD(vxm_filter_band)

enum {
    ROWS = VXM_BLUR_ROWS_AT_ONCE,
#ifdef HAS_TRANSPOSE
    BAND = LANES,
#else
    BAND = ROWS,
#endif
    /* Rows are padded to a multiple of this many voxels. */
    GRAIN = 4 * LANES
};

typedef struct taps {
    const real *weights;
    int64_t count;
    const int32_t *indices;
} taps;

/* Rows that will be needed next. They are prefetched a little with each tap, which hides the
 * memory's latency behind the arithmetic. */
typedef struct upcoming {
    uintptr_t address;
    int64_t stride, row_bytes;
} upcoming;

/* Lines that lie `pitch` bytes apart. Positions [start, end), multiples of LANES, are instead read
 * from the input itself, where `start` lies at `input` in the first line. */
typedef struct band {
    const char *lines, *input;
    int64_t pitch, input_pitch, start, end;
} band;

INLINE bool transposes(int64_t rows, const taps *along)
{
#ifdef HAS_TRANSPOSE
    return rows > BAND / 3 && along->count >= 7;
#else
    return false;
#endif
}

/* to[i] = the weighted sum of rows[k][i], for a count of at least LANES. */
void combine(real *to, const char *const *rows, const taps *along, int type, int64_t count);
/* The same for ROWS outputs, each one row further down, of a padded count. Needs ROWS taps. */
void combine_rows(char *to, int64_t pitch, const char *const *rows, const taps *along,
                  int64_t count, const upcoming *next);
/* Filters along x `rows` lines, at most BAND, for a padded count. Only a band that `transposes` may
 * have a part in the input. `spare` has room for BAND lines, or for a pointer for each tap. */
void filter_band(char *const *to, const band *from, int64_t rows, const taps *along, int64_t count,
                 char *spare, const upcoming *next);

#endif
