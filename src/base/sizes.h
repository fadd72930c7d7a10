/* Arithmetic on sizes, and sizes as people write them. */
#ifndef VXM_BASE_SIZES_H
#define VXM_BASE_SIZES_H

#include <stdint.h>

#define VXM_KIB ((int64_t)1 << 10)
#define VXM_MIB ((int64_t)1 << 20)
#define VXM_GIB ((int64_t)1 << 30)
#define VXM_COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

static inline int64_t vxm_min(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static inline int64_t vxm_max(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

static inline int64_t vxm_clamp(int64_t value, int64_t low, int64_t high)
{
    return vxm_max(low, vxm_min(value, high));
}

/* Sums and products of sizes stop at INT64_MAX, which fits no budget, rather than overflow. */
static inline int64_t vxm_size_add(int64_t a, int64_t b)
{
    int64_t sum;
    return __builtin_add_overflow(a, b, &sum) ? INT64_MAX : sum;
}

static inline int64_t vxm_size_mul(int64_t a, int64_t b)
{
    int64_t product;
    return __builtin_mul_overflow(a, b, &product) ? INT64_MAX : product;
}

static inline int64_t vxm_ceil_div(int64_t a, int64_t b)
{
    return a / b + (a % b != 0);
}

static inline int64_t vxm_round_up(int64_t a, int64_t multiple)
{
    return vxm_size_mul(vxm_ceil_div(a, multiple), multiple);
}

static inline int64_t vxm_product(const int64_t *counts, int n)
{
    int64_t product = 1;
    for (int i = 0; i < n; i++)
        product = vxm_size_mul(product, counts[i]);
    return product;
}

/* The least common multiple of two extents, but at most `length`. */
static inline int64_t vxm_common_extent(int64_t a, int64_t b, int64_t length)
{
    int64_t divisor = a;
    for (int64_t rest = b; rest;) {
        const int64_t next = divisor % rest;
        divisor = rest;
        rest = next;
    }
    return vxm_min(vxm_size_mul(a / divisor, b), length);
}

/* Returned by value, for use inside a message: vxm_size_string(n).text is "1.5 GiB". */
typedef struct vxm_string {
    char text[160];
} vxm_string;

vxm_string vxm_size_string(int64_t bytes);

#endif
