/* A partial block repeats its voxels until it is whole, which leaves their mean as it is. */
#include "io/layout/downsample.h"

#include <math.h>
#include <string.h>

/* The rows that one row is made from: two along y, in each of one or two frames. */
enum { MAX_ROWS = 4 };

/* Makes `count` voxels, each from a pair in each of the rows. Rows need not be aligned. */
typedef void row_fn(char *restrict to, const char *const *rows, int64_t count);

/* A pair is loaded as one word of twice the width, which has room for the sum, so that the vector
 * loop needs no shuffles. Flipping the sign bit makes a signed type unsigned; it adds an even
 * number, so ties still go to the even side. */
#define INTEGER_MEANS(name, voxel, word, sign_bit, frames)                             \
    TARGET static void name(char *restrict to, const char *const *rows, int64_t count) \
    {                                                                                  \
        enum { BITS = 8 * sizeof(voxel), SHIFT = (frames) + 1 };                       \
        const char *const from[MAX_ROWS] = {rows[0], rows[1], rows[2], rows[3]};       \
        for (int64_t i = 0; i < count; i++) {                                          \
            word sum = 0;                                                              \
            for (int r = 0; r < 2 * (frames); r++) {                                   \
                word pair;                                                             \
                memcpy(&pair, from[r] + i * (int64_t)sizeof pair, sizeof pair);        \
                pair ^= (word)((word)(sign_bit) << BITS | (sign_bit));                 \
                sum += (word)((voxel)pair + (word)(pair >> BITS));                     \
            }                                                                          \
            sum += (word)(2 * (frames)-1 + ((word)(sum >> SHIFT) & 1));                \
            const voxel mean = (voxel)((word)(sum >> SHIFT) ^ (sign_bit));             \
            memcpy(to + i * (int64_t)sizeof mean, &mean, sizeof mean);                 \
        }                                                                              \
    }

/* Sums are doubles, taken pairwise so that equal voxels keep their value. Doubles are scaled first,
 * lest their sum overflow. The sign of a NaN would depend on how the compiler orders operands. */
#define FLOAT_MEANS(name, voxel, frames)                                                       \
    TARGET static void name(char *restrict to, const char *const *rows, int64_t count)         \
    {                                                                                          \
        const char *const from[MAX_ROWS] = {rows[0], rows[1], rows[2], rows[3]};               \
        const double weight = 0.25 / (frames), first = sizeof(voxel) == 8 ? weight : 1;        \
        for (int64_t i = 0; i < count; i++) {                                                  \
            double sums[MAX_ROWS] = {0};                                                       \
            for (int r = 0; r < 2 * (frames); r++) {                                           \
                voxel left, right;                                                             \
                memcpy(&left, from[r] + 2 * i * (int64_t)sizeof left, sizeof left);            \
                memcpy(&right, from[r] + (2 * i + 1) * (int64_t)sizeof right, sizeof right);   \
                sums[r] = first * left + first * right;                                        \
            }                                                                                  \
            const double sum =                                                                 \
                (frames) == 1 ? sums[0] + sums[1] : (sums[0] + sums[1]) + (sums[2] + sums[3]); \
            voxel mean = (voxel)(sum * (weight / first));                                      \
            mean = isnan(mean) ? NAN : mean;                                                   \
            memcpy(to + i * (int64_t)sizeof mean, &mean, sizeof mean);                         \
        }                                                                                      \
    }

#define FIRSTS(name, voxel)                                                                \
    TARGET static void name(char *restrict to, const char *const *rows, int64_t count)     \
    {                                                                                      \
        const char *from = rows[0];                                                        \
        for (int64_t i = 0; i < count; i++)                                                \
            memcpy(to + i * (int64_t)sizeof(voxel), from + 2 * i * (int64_t)sizeof(voxel), \
                   sizeof(voxel));                                                         \
    }

#define INTEGER_ROWS(name, voxel, word, sign_bit)        \
    INTEGER_MEANS(name##_of_4, voxel, word, sign_bit, 1) \
    INTEGER_MEANS(name##_of_8, voxel, word, sign_bit, 2) \
    FIRSTS(name##_first, voxel)
#define FLOAT_ROWS(name, voxel)        \
    FLOAT_MEANS(name##_of_4, voxel, 1) \
    FLOAT_MEANS(name##_of_8, voxel, 2) \
    FIRSTS(name##_first, voxel)
#define ROWS_OF(name)                          \
    {                                          \
        name##_first, name##_of_4, name##_of_8 \
    }

/* A table that has, for each type, the first voxel and the means over one frame and over two. */
#define ROW_FUNCTIONS(table)                                                            \
    INTEGER_ROWS(table##_uint8, uint8_t, uint16_t, 0U)                                  \
    INTEGER_ROWS(table##_int8, uint8_t, uint16_t, 0x80U)                                \
    INTEGER_ROWS(table##_uint16, uint16_t, uint32_t, 0U)                                \
    INTEGER_ROWS(table##_int16, uint16_t, uint32_t, 0x8000U)                            \
    INTEGER_ROWS(table##_uint32, uint32_t, uint64_t, 0U)                                \
    INTEGER_ROWS(table##_int32, uint32_t, uint64_t, 0x80000000U)                        \
    FLOAT_ROWS(table##_float32, float)                                                  \
    FLOAT_ROWS(table##_float64, double)                                                 \
    static row_fn *const table[][3] = {                                                 \
        [VXM_UINT8] = ROWS_OF(table##_uint8),     [VXM_INT8] = ROWS_OF(table##_int8),   \
        [VXM_UINT16] = ROWS_OF(table##_uint16),   [VXM_INT16] = ROWS_OF(table##_int16), \
        [VXM_UINT32] = ROWS_OF(table##_uint32),   [VXM_INT32] = ROWS_OF(table##_int32), \
        [VXM_FLOAT32] = ROWS_OF(table##_float32), [VXM_FLOAT64] = ROWS_OF(table##_float64)};

#define TARGET
ROW_FUNCTIONS(baseline)
#ifdef VXM_HAVE_AVX
#undef TARGET
#define TARGET __attribute__((target("avx2")))
ROW_FUNCTIONS(avx2)
#endif

static row_fn *const *row_functions(vxm_type type)
{
#ifdef VXM_HAVE_AVX
    if (__builtin_cpu_supports("avx2"))
        return avx2[type];
#endif
    return baseline[type];
}

static void make_row(row_fn *make, char *to, const char *const *rows, int64_t width, int64_t item)
{
    make(to, rows, width / 2);
    if (width % 2 == 0)
        return;
    char pairs[MAX_ROWS][2 * sizeof(double)];
    const char *repeated[MAX_ROWS];
    for (int r = 0; r < MAX_ROWS; r++) {
        memcpy(pairs[r], rows[r] + (width - 1) * item, (size_t)item);
        memcpy(pairs[r] + item, pairs[r], (size_t)item);
        repeated[r] = pairs[r];
    }
    make(to + width / 2 * item, repeated, 1);
}

void vxm_downsample(const vxm_image_info *info, const vxm_halving *halving, const int64_t *count,
                    char *to, const int64_t *to_strides, const char *from,
                    const int64_t *from_strides)
{
    const int x = vxm_axis_position(info, 'x'), y = vxm_axis_position(info, 'y'),
              z = vxm_axis_position(info, 'z');
    const int frames = z >= 0 && halving->along[z] ? 2 : 1;
    row_fn *make = row_functions(info->type)[halving->takes_first ? 0 : frames];
    int64_t row_counts[VXM_MAX_AXES] = {0}, index[VXM_MAX_AXES] = {0};
    for (int a = 0; a < info->ndim; a++)
        row_counts[a] = a == x ? 1 : vxm_ceil_div(count[a], 1 + halving->along[a]);
    do {
        char *row = to;
        const char *first = from;
        for (int a = 0; a < info->ndim; a++) {
            row += index[a] * to_strides[a];
            first += (1 + halving->along[a]) * index[a] * from_strides[a];
        }
        const int64_t down = y >= 0 && 2 * index[y] + 1 < count[y] ? from_strides[y] : 0,
                      back = frames == 2 && 2 * index[z] + 1 < count[z] ? from_strides[z] : 0;
        const char *const rows[] = {first, first + down, first + back, first + back + down};
        make_row(make, row, rows, x < 0 ? 1 : count[x], (int64_t)vxm_type_size(info->type));
    } while (vxm_next_index(info->ndim, row_counts, index));
}
