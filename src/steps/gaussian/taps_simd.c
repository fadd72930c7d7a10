#include "steps/gaussian/taps.h"

/* Sums in flight: enough to hide the latency of a multiply-add, few enough for the registers. */
enum { WIDE = 8, ACROSS = VECTOR_BYTES == 64 ? 4 : 2 };

INLINE void combine_vectors(real *to, const char *const *rows, const taps *along, int type,
                            int64_t at, const int vectors)
{
    const int64_t item = size_of_type(type);
    vector sums[WIDE];
    UNROLL
    for (int v = 0; v < vectors; v++)
        sums[v] = along->weights[0] * load_vector(rows[0] + (at + v * LANES) * item, type);
    for (int64_t k = 1; k < along->count; k++) {
        const vector weight = splat(along->weights[k]);
        const char *row = rows[k] + at * item;
        UNROLL
        for (int v = 0; v < vectors; v++)
            sums[v] =
                multiply_add_vector(weight, load_vector(row + v * LANES * item, type), sums[v]);
    }
    UNROLL
    for (int v = 0; v < vectors; v++)
        store_vector(to + at + v * LANES, sums[v]);
}

INLINE void combine_as(real *to, const char *const *rows, const taps *along, int type,
                       int64_t count)
{
    int64_t at = 0;
    for (; at + WIDE * LANES <= count; at += WIDE * LANES)
        combine_vectors(to, rows, along, type, at, WIDE);
    for (; at + WIDE / 2 * LANES <= count; at += WIDE / 2 * LANES)
        combine_vectors(to, rows, along, type, at, WIDE / 2);
    for (; at < count; at += LANES)
        combine_vectors(to, rows, along, type, vxm_min(at, count - LANES), 1);
}

void combine(real *to, const char *const *rows, const taps *along, int type, int64_t count)
{
#define COMBINE_AS(constant)                          \
    case constant:                                    \
        combine_as(to, rows, along, constant, count); \
        break;
    switch (type) {
        COMBINE_AS(VXM_UINT8)
        COMBINE_AS(VXM_INT8)
        COMBINE_AS(VXM_UINT16)
        COMBINE_AS(VXM_INT16)
        COMBINE_AS(VXM_UINT32)
        COMBINE_AS(VXM_INT32)
#if VXM_BITS == 64
        COMBINE_AS(VXM_FLOAT32)
#endif
    default:
        combine_as(to, rows, along, REAL_TYPE, count);
    }
}

/* Walks upcoming rows in even steps, one for each tap of each round of sums. */
typedef struct prefetcher {
    upcoming rows;
    int64_t step, done;
} prefetcher;

INLINE prefetcher start_prefetching(const upcoming *next, int64_t rows, int64_t steps)
{
    return (prefetcher){*next, vxm_ceil_div(rows * next->row_bytes, steps), 0};
}

/* Returns where a round's prefetches start. */
INLINE uintptr_t next_round(prefetcher *self, const taps *along)
{
    if (self->done >= self->rows.row_bytes) {
        self->rows.address += (uintptr_t)self->rows.stride;
        self->done = 0;
    }
    self->done += self->step * along->count;
    return self->rows.address + (uintptr_t)(self->done - self->step * along->count);
}

/* Where the inputs of a patch of ROWS x ACROSS sums lie: input j of column v is `apart` times v
 * bytes after rows[j] + `at`, or if `transposed` after `base` + j vectors. */
typedef struct patch {
    const char *const *rows;
    const char *base;
    int64_t at, apart;
    bool transposed;
} patch;

/* Feeds input j to the sums of rows [first, last]. Row r's weight was row r - 1's for the input
 * before, so the weights move along in registers. */
INLINE void take_input(vector sums[ROWS][ACROSS], vector *weights, const patch *from,
                       const taps *along, int64_t j, const int first, const int last,
                       const bool opens)
{
    const char *input = from->transposed ? from->base + j * VECTOR_BYTES : from->rows[j] + from->at;
    /* The rows are too many for the hardware to follow. */
    if (!from->transposed && ACROSS * VECTOR_BYTES == 64)
        __builtin_prefetch(input + 64);
    UNROLL
    for (int r = last; r >= first; r--)
        weights[r] = r ? weights[r - 1] : splat(along->weights[j]);
    UNROLL
    for (int v = 0; v < ACROSS; v++) {
        const vector value = load_vector(input + v * from->apart, REAL_TYPE);
        UNROLL
        for (int r = first; r <= last; r++)
            sums[r][v] = opens && r == last ? weights[r] * value
                                            : multiply_add_vector(weights[r], value, sums[r][v]);
    }
}

/* The rows of a patch share their inputs, so each load feeds ROWS multiply-adds. */
INLINE void sum_patch(vector sums[ROWS][ACROSS], const patch from, const taps *along,
                      prefetcher *ahead)
{
    const int64_t count = along->count;
    const uintptr_t address = next_round(ahead, along), step = (uintptr_t)ahead->step;
    vector weights[ROWS];
    UNROLL
    for (int r = 0; r < ROWS; r++) {
        prefetch(address + r * step);
        take_input(sums, weights, &from, along, r, 0, r, true);
    }
    int64_t j = ROWS;
    for (; j + ROWS <= count; j += ROWS) {
        UNROLL
        for (int r = 0; r < ROWS; r++) {
            if (r % (8 / ACROSS) == 0)
                prefetch(address + (j + r) * step);
            take_input(sums, weights, &from, along, j + r, 0, ROWS - 1, false);
        }
    }
    for (; j < count; j++) {
        prefetch(address + j * step);
        take_input(sums, weights, &from, along, j, 0, ROWS - 1, false);
    }
    UNROLL
    for (int r = 1; r < ROWS; r++)
        take_input(sums, weights, &from, along, count - 1 + r, r, ROWS - 1, false);
}

void combine_rows(char *to, int64_t pitch, const char *const *rows, const taps *along,
                  int64_t count, const upcoming *next)
{
    prefetcher ahead = start_prefetching(next, ROWS, count / (ACROSS * LANES) * along->count);
    for (int64_t at = 0; at < count; at += ACROSS * LANES) {
        vector sums[ROWS][ACROSS];
        sum_patch(sums, (patch){rows, NULL, at * (int64_t)sizeof(real), VECTOR_BYTES, false}, along,
                  &ahead);
        UNROLL
        for (int r = 0; r < ROWS; r++) {
            UNROLL
            for (int v = 0; v < ACROSS; v++)
                store_vector((real *)(to + r * pitch) + at + v * LANES, settle_nans(sums[r][v]));
        }
    }
}

#ifdef HAS_TRANSPOSE
/* With a line in each lane, the taps along x are whole aligned vectors, as those along y are. */
static void filter_transposed(char *const *to, const band *from, const taps *along, int64_t count,
                              char *columns, const upcoming *next)
{
    prefetcher ahead = start_prefetching(next, BAND, count / LANES * along->count);
    vector square[LANES], sums[ROWS][ACROSS];
    int64_t turned = 0;
    for (int64_t at = 0; at < count; at += LANES) {
        for (; turned < at + LANES + along->count - 1; turned += LANES) {
            const bool direct = turned >= from->start && turned < from->end;
            const char *first = direct ? from->input + (turned - from->start) * sizeof(real)
                                       : from->lines + turned * sizeof(real);
            const int64_t pitch = direct ? from->input_pitch : from->pitch;
            UNROLL
            for (int i = 0; i < LANES; i++)
                square[i] = load_vector(first + i * pitch, REAL_TYPE);
            transpose(square);
            UNROLL
            for (int i = 0; i < LANES; i++)
                store_vector((real *)columns + (turned + i) * LANES, square[i]);
        }
        sum_patch(sums, (patch){NULL, columns + at * VECTOR_BYTES, 0, ROWS * VECTOR_BYTES, true},
                  along, &ahead);
        UNROLL
        for (int i = 0; i < LANES; i++)
            square[i] = sums[i % ROWS][i / ROWS];
        transpose(square);
        UNROLL
        for (int i = 0; i < LANES; i++)
            store_vector((real *)to[i] + at, square[i]);
    }
}
#endif

void filter_band(char *const *to, const band *from, int64_t rows, const taps *along, int64_t count,
                 char *spare, const upcoming *next)
{
#ifdef HAS_TRANSPOSE
    /* Lines past `rows` fill rows of the ring that nothing reads. */
    if (transposes(rows, along)) {
        filter_transposed(to, from, along, count, spare, next);
        return;
    }
#endif
    const char **shifted = (const char **)spare;
    for (int64_t i = 0; i < rows; i++) {
        for (int64_t k = 0; k < along->count; k++)
            shifted[k] = from->lines + i * from->pitch + k * (int64_t)sizeof(real);
        combine((real *)to[i], shifted, along, REAL_TYPE, count);
    }
}
