/* What each of expr's functions computes, as an expression in x and y for every back end. */
#ifndef VXM_STEPS_EXPR_FUNCTIONS_H
#define VXM_STEPS_EXPR_FUNCTIONS_H

#include "steps/expr/expr_shared.h"
#include "steps/expr/trigonometric.h"

#if defined(VXM_ON_GPU) || VXM_BITS == 64
#define SQUARE_ROOT sqrt
#else
#define SQUARE_ROOT sqrtf
#endif

#define MASK(condition) ((condition) ? (real)1 : (real)0)
#define CONSTANT_OF(instruction) PICK((instruction).narrow, (instruction).wide)

/* SHORT(code, result) and LONG(code, result) differ only in the size of their code.
 * GUARDED(code, is_usual, step, usual, rare, result) has an intermediate `value` of type `step`,
 * which is `usual` where `is_usual` holds, and is otherwise found more slowly by `rare`. */
// clang-format off
#define EXPR_FUNCTIONS(SHORT, LONG, GUARDED)                                                \
    SHORT(VXM_EXPR_NEGATE, -x)                                                              \
    SHORT(VXM_EXPR_SQUARE, x * x)                                                           \
    SHORT(VXM_EXPR_ABS, magnitude(x))                                                       \
    SHORT(VXM_EXPR_SQRT, SQUARE_ROOT(x))                                                    \
    SHORT(VXM_EXPR_EXP, exponential(x))                                                     \
    SHORT(VXM_EXPR_LOG, natural_log(x))                                                     \
    LONG(VXM_EXPR_LOG10, decimal_log(x))                                                    \
    GUARDED(VXM_EXPR_SIN, is_small_angle(x), reduced_angle,                                 \
            reduce_small_angle(magnitude(x)), reduce_large_angle(magnitude(x)),             \
            times_sign(sine_of(value, 0), x))                                               \
    GUARDED(VXM_EXPR_COS, is_small_angle(x), reduced_angle,                                 \
            reduce_small_angle(magnitude(x)), reduce_large_angle(magnitude(x)),             \
            sine_of(value, 1))                                                              \
    SHORT(VXM_EXPR_FLOOR, whole_below(x))                                                   \
    SHORT(VXM_EXPR_CEIL, -whole_below(-x))                                                  \
    SHORT(VXM_EXPR_ROUND, nearest_whole(x))                                                 \
    SHORT(VXM_EXPR_ISNAN, MASK(isnan(x)))                                                   \
    SHORT(VXM_EXPR_ISFINITE, MASK(is_finite(x)))                                            \
    SHORT(VXM_EXPR_NOT, MASK(x == 0))                                                       \
    SHORT(VXM_EXPR_ADD, x + y)                                                              \
    SHORT(VXM_EXPR_SUBTRACT, x - y)                                                         \
    SHORT(VXM_EXPR_MULTIPLY, x * y)                                                         \
    SHORT(VXM_EXPR_DIVIDE, x / y)                                                           \
    GUARDED(VXM_EXPR_FLOOR_DIVIDE, has_short_quotient(x, y), real,                          \
            short_remainder(x, y), long_remainder(x, y), floored_quotient(x, y, value))     \
    GUARDED(VXM_EXPR_MODULO, has_short_quotient(x, y), real,                                \
            short_remainder(x, y), long_remainder(x, y), floored_remainder(y, value))       \
    LONG(VXM_EXPR_POWER, power(x, y))                                                       \
    LONG(VXM_EXPR_ATAN2, arc_tangent(x, y))                                                 \
    SHORT(VXM_EXPR_MIN, y < x || isnan(y) ? y : x)                                          \
    SHORT(VXM_EXPR_MAX, y > x || isnan(y) ? y : x)                                          \
    SHORT(VXM_EXPR_LESS, MASK(x < y))                                                       \
    SHORT(VXM_EXPR_AT_MOST, MASK(x <= y))                                                   \
    SHORT(VXM_EXPR_EQUAL, MASK(x == y))                                                     \
    SHORT(VXM_EXPR_UNEQUAL, MASK(x != y))                                                   \
    SHORT(VXM_EXPR_AND, MASK((x != 0) & (y != 0)))                                          \
    SHORT(VXM_EXPR_OR, MASK((x != 0) | (y != 0)))
// clang-format on

#endif
