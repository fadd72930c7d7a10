/* exp, log, log10 and pow within 2 ulp. They use only correctly rounded operations of the working
 * precision, so every back end gives the same bits. They have no branches, so loops vectorise. */
#ifndef VXM_STEPS_EXPR_EXPONENTIAL_H
#define VXM_STEPS_EXPR_EXPONENTIAL_H

#include "steps/expr/exact.h"

#define ONE_OVER(number) ((real)(1.0 / (number)))
/* The high part is short enough that its product with any exponent is exact. */
#define LN2_HIGH REAL(0x1.62e4p-1, 0x1.62e42fefa38p-1)
#define LN2_LOW REAL(0x1.7f7d1cp-20, 0x1.ef35793c7673p-45)
/* Beyond this, exp is 0 or infinite. */
#define EXP_LIMIT REAL(110, 760)

/* coefficients[0] + coefficients[1] x + ..., with a constant count. */
INLINE real polynomial(real x, const real *coefficients, const int count)
{
    real sum = coefficients[count - 1];
    UNROLL
    for (int n = count - 2; n >= 0; n--)
        sum = sum * x + coefficients[n];
    return sum;
}

/* 1/first + x/(first + 2) + x^2/(first + 4) + ...: the tail of the series of atanh and atan. */
INLINE real odd_series(real x, const int first, const int count)
{
    real sum = 1 / (real)(first + 2 * (count - 1));
    UNROLL
    for (int n = count - 2; n >= 0; n--)
        sum = sum * x + 1 / (real)(first + 2 * n);
    return sum;
}

/* Adding ROUNDER leaves a whole number in the lowest bits, without a conversion. */
INLINE real power_of_two(real whole)
{
    return from_bits((bits_of(whole + ROUNDER) + EXPONENT_BIAS) << FRACTION_BITS);
}

/* With x = k ln 2 + r, exp x is 2^k times the Taylor series of r. */
INLINE real exp_of_extended(extended x)
{
    const real series[] = {ONE_OVER(2),        ONE_OVER(6),         ONE_OVER(24),
                           ONE_OVER(120),      ONE_OVER(720),       ONE_OVER(5040),
                           ONE_OVER(40320),    ONE_OVER(362880),    ONE_OVER(3628800),
                           ONE_OVER(39916800), ONE_OVER(479001600), ONE_OVER(6227020800.0)};
    const real high = clamp_value(x.high, -EXP_LIMIT, EXP_LIMIT);
    const real low = magnitude(x.high) < EXP_LIMIT ? x.low : 0;
    const real k = (high * (real)1.4426950408889634 + ROUNDER) - ROUNDER;
    const extended r = ordered_sum(high - k * LN2_HIGH, low - k * LN2_LOW);
    const real tail = r.high * (r.high * polynomial(r.high, series, PICK(7, 12)) + r.low) + r.low;
    const extended start = ordered_sum(1, r.high);
    /* 2^k may be out of range where the result is not, so it is applied in two factors. */
    const real part = (k * (real)0.5 + ROUNDER) - ROUNDER;
    return (start.high + (start.low + tail)) * power_of_two(part) * power_of_two(k - part);
}

INLINE real exponential(real x)
{
    return exp_of_extended(extended_of(x, 0));
}

/* A positive number as 2^exponent (1 + excess), with 1 + excess between sqrt(1/2) and sqrt(2). */
typedef struct log_argument {
    real exponent, excess;
} log_argument;

INLINE log_argument reduce_for_log(real x)
{
    const key root_half = PICK(0x3f3504f3U, 0x3fe6a09e667f3bcdUL);
    const bool may_be_subnormal = x < (real)0x1p-60;
    const key moved = bits_of(may_be_subnormal ? x * (real)0x1p60 : x) + (bits_of(1) - root_half);
    log_argument reduced;
    reduced.exponent = (from_bits(bits_of(ROUNDER) + (moved >> FRACTION_BITS)) - ROUNDER) -
                       (may_be_subnormal ? (real)(EXPONENT_BIAS + 60) : (real)EXPONENT_BIAS);
    reduced.excess = from_bits((moved & FRACTION_MASK) + root_half) - 1;
    return reduced;
}

/* Of a positive finite number. With s = f / (2 + f), ln(1 + f) = 2 atanh s. Its first term is
 * written as f - s f, so that the rounding of s touches only a small correction. */
INLINE extended rough_log(real x)
{
    const log_argument reduced = reduce_for_log(x);
    const real f = reduced.excess, s = f / (2 + f), square = s * s;
    const real correction = s * (f - 2 * square * odd_series(square, 3, PICK(5, 10)));
    const extended start = ordered_sum(reduced.exponent * LN2_HIGH, f);
    return ordered_sum(start.high, (start.low + reduced.exponent * LN2_LOW) - correction);
}

/* The same with some 12 bits more, because pow multiplies the error by up to EXP_LIMIT. Here
 * 2 atanh s = 2 s + s^3 (2/3 + tail), and only the tail has the working precision. */
INLINE extended precise_log(real x)
{
    const log_argument reduced = reduce_for_log(x);
    const real f = reduced.excess;
    const extended divisor = ordered_sum(2, f);
    const real quotient = f / divisor.high;
    const extended back = exact_product(quotient, divisor.high);
    const extended s = extended_of(
        quotient, (((f - back.high) - back.low) - quotient * divisor.low) / divisor.high);
    const extended square = extended_product(s, s);
    extended factor = ordered_sum(REAL(0x1.555556p-1, 0x1.5555555555555p-1),
                                  2 * square.high * odd_series(square.high, 5, PICK(6, 12)));
    factor.low += REAL(-0x1.555556p-26, 0x1.5555555555555p-55);
    const extended rest = extended_product(extended_product(square, s), factor);
    const extended series = ordered_sum(2 * s.high, rest.high);
    const extended sum = ordered_sum(reduced.exponent * LN2_HIGH, series.high);
    return ordered_sum(sum.high, (sum.low + (series.low + (2 * s.low + rest.low))) +
                                     reduced.exponent * LN2_LOW);
}

/* `result` where x is positive and finite, and otherwise what every logarithm gives. */
INLINE real with_log_limits(real x, real result)
{
    result = x < (real)INFINITY ? result : x;
    result = x < 0 ? from_bits(QUIET_NAN_BITS) : result;
    return x == 0 ? -(real)INFINITY : result;
}

INLINE real natural_log(real x)
{
    return with_log_limits(x, rough_log(x).high);
}

INLINE real decimal_log(real x)
{
    const extended one_over_ln10 = extended_of(REAL(0x1.bcb7b2p-2, 0x1.bcb7b1526e50ep-2),
                                               REAL(-0x1.5b235ep-27, 0x1.95355baaafad3p-57));
    const extended product = extended_product(rough_log(x), one_over_ln10);
    return with_log_limits(x, product.high + product.low);
}

/* With the special values of C's pow, which are NumPy's. */
INLINE real power(real x, real y)
{
    const real size = magnitude(x), not_a_number = from_bits(QUIET_NAN_BITS);
    /* A larger exponent gives 0, 1 or infinity all the same, and would overflow the product. */
    const real limited = clamp_value(y, -(real)0x1p70, (real)0x1p70);
    const extended logarithm = precise_log(size), product = exact_product(logarithm.high, limited);
    real result = exp_of_extended(extended_of(product.high, product.low + logarithm.low * limited));
    const real of_zero = y < 0 ? (real)INFINITY : 0, of_infinity = y < 0 ? 0 : (real)INFINITY;
    result = size == 0 ? of_zero : result;
    result = size == (real)INFINITY ? of_infinity : result;
    const real halved = y * (real)0.5;
    const real if_whole = nearest_whole(halved) != halved ? times_sign(result, x) : result;
    const real if_fraction = (x < 0) & (x > -(real)INFINITY) ? not_a_number : result;
    result = nearest_whole(y) == y ? if_whole : if_fraction;
    result = isnan(x) || isnan(y) ? not_a_number : result;
    return (x == 1) | (y == 0) ? 1 : result;
}

#endif
