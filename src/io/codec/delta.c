#include "io/codec/delta.h"

#include <string.h>

static bool is_summable(const vxm_stored *type)
{
    if (type->bytes > 8 || type->bytes & (type->bytes - 1))
        return false;
    return type->kind == 'f' ? type->bytes >= 4 : type->kind == 'i' || type->kind == 'u';
}

bool vxm_can_undo_delta(const vxm_stored *sums, const vxm_stored *differences)
{
    return is_summable(sums) && is_summable(differences) &&
           (sums->kind == 'f') == (differences->kind == 'f') && differences->bytes <= sums->bytes;
}

#define SUM_AS(sum_type, difference_type)                                         \
    do {                                                                          \
        sum_type sum = 0;                                                         \
        for (int64_t i = 0; i < count; i++) {                                     \
            difference_type difference;                                           \
            memcpy(&difference, from + i * sizeof difference, sizeof difference); \
            sum = (sum_type)(sum + (sum_type)difference);                         \
            memcpy(to + i * sizeof sum, &sum, sizeof sum);                        \
        }                                                                         \
    } while (0)

/* Integers are summed as unsigned ones, which wrap round as NumPy's do. */
#define SUM_INTEGERS(difference_type)          \
    do {                                       \
        if (sum_bytes == 1)                    \
            SUM_AS(uint8_t, difference_type);  \
        else if (sum_bytes == 2)               \
            SUM_AS(uint16_t, difference_type); \
        else if (sum_bytes == 4)               \
            SUM_AS(uint32_t, difference_type); \
        else                                   \
            SUM_AS(uint64_t, difference_type); \
    } while (0)

static void add_up(int sum_bytes, char *to, const vxm_stored *differences, const char *from,
                   int64_t count)
{
    switch (differences->kind * 16 + differences->bytes) {
    case 'f' * 16 + 4:
        if (sum_bytes == 4)
            SUM_AS(float, float);
        else
            SUM_AS(double, float);
        break;
    case 'f' * 16 + 8:
        SUM_AS(double, double);
        break;
    case 'u' * 16 + 1:
        SUM_INTEGERS(uint8_t);
        break;
    case 'i' * 16 + 1:
        SUM_INTEGERS(int8_t);
        break;
    case 'u' * 16 + 2:
        SUM_INTEGERS(uint16_t);
        break;
    case 'i' * 16 + 2:
        SUM_INTEGERS(int16_t);
        break;
    case 'u' * 16 + 4:
        SUM_INTEGERS(uint32_t);
        break;
    case 'i' * 16 + 4:
        SUM_INTEGERS(int32_t);
        break;
    default:
        SUM_AS(uint64_t, uint64_t);
    }
}

void vxm_undo_delta(const vxm_stored *sums, char *to, const vxm_stored *differences, char *from,
                    int64_t count)
{
    if (differences->swapped)
        vxm_swap_bytes(from, count * differences->bytes, differences->bytes);
    add_up(sums->bytes, to, differences, from, count);
    if (sums->swapped)
        vxm_swap_bytes(to, count * sums->bytes, sums->bytes);
}
