/* Operations on reals that lose nothing: bits, signs, whole numbers, remainders, and sums and
 * products with their rounding errors. None needs fused multiply-add, so SSE2 agrees too. */
#ifndef VXM_STEPS_EXPR_EXACT_H
#define VXM_STEPS_EXPR_EXACT_H

#include "kernel/scalar.h"

/* A constant for each precision. */
#if VXM_BITS == 32
#define PICK(narrow, wide) (narrow)
#else
#define PICK(narrow, wide) (wide)
#endif
#define REAL(narrow, wide) ((real)PICK(narrow, wide))

enum { FRACTION_BITS = PICK(23, 52), EXPONENT_BIAS = PICK(127, 1023) };

/* Every real of this size or more is a whole number. */
#define WHOLE_FROM REAL(0x1p23, 0x1p52)
#define FRACTION_MASK (((key)1 << FRACTION_BITS) - 1)

INLINE key bits_of(real value)
{
    real_bits both;
    both.value = value;
    return both.bits;
}

INLINE real from_bits(key bits)
{
    real_bits both;
    both.bits = bits;
    return both.value;
}

INLINE real magnitude(real value)
{
    return from_bits(bits_of(value) & ~KEY_SIGN);
}

/* Negates `value` if the sign bit of `other` is set. */
INLINE real times_sign(real value, real other)
{
    return from_bits(bits_of(value) ^ (bits_of(other) & KEY_SIGN));
}

/* Half to even. */
INLINE real nearest_whole(real value)
{
    const real size = magnitude(value);
    return times_sign(size < WHOLE_FROM ? (size + WHOLE_FROM) - WHOLE_FROM : size, value);
}

INLINE real whole_below(real value)
{
    const real whole = nearest_whole(value);
    return whole > value ? whole - 1 : whole;
}

/* A number of twice the precision: high + low, where `low` is much the smaller. */
typedef struct extended {
    real high, low;
} extended;

INLINE extended extended_of(real high, real low)
{
    extended both;
    both.high = high;
    both.low = low;
    return both;
}

/* Knuth's two-sum. */
INLINE extended exact_sum(real a, real b)
{
    const real sum = a + b, from_b = sum - a;
    return extended_of(sum, (a - (sum - from_b)) + (b - from_b));
}

/* The same in half the operations, where |a| >= |b| or a is 0. */
INLINE extended ordered_sum(real a, real b)
{
    const real sum = a + b;
    return extended_of(sum, (a - sum) + b);
}

/* Veltkamp's split: both parts have half the bits, so that products of them are exact. */
INLINE extended in_halves(real value)
{
    const real spread = value * REAL(0x1p12 + 1, 0x1p27 + 1), high = spread - (spread - value);
    return extended_of(high, value - high);
}

/* Dekker's product. It is exact unless it comes near overflow or underflow. */
INLINE extended exact_product(real a, real b)
{
    const extended x = in_halves(a), y = in_halves(b);
    const real product = a * b;
    return extended_of(product, (((x.high * y.high - product) + x.high * y.low) + x.low * y.high) +
                                    x.low * y.low);
}

INLINE extended extended_product(extended a, extended b)
{
    const extended product = exact_product(a.high, b.high);
    return extended_of(product.high, product.low + (a.high * b.low + a.low * b.high));
}

/* ---- Python's % and // ---- */

/* Whether short_remainder takes these: the quotient is a small number, or NaN. */
INLINE bool has_short_quotient(real x, real y)
{
    const real size = magnitude(y);
    return (size > (real)0x1p-60) & (size < (real)0x1p60) & !(magnitude(x) >= size * WHOLE_FROM);
}

/* C's fmod. */
INLINE real short_remainder(real x, real y)
{
    const real dividend = magnitude(x), divisor = magnitude(y);
    const extended taken = exact_product(whole_below(dividend / divisor), divisor);
    /* Negative if the division was rounded up to a whole number. */
    const real rest = (dividend - taken.high) - taken.low;
    return times_sign(rest < 0 ? rest + divisor : rest, x);
}

/* C's fmod of any arguments, by long division in base 2. */
INLINE real long_remainder(real x, real y)
{
    const real divisor = magnitude(y);
    real rest = magnitude(x), multiple = divisor;
    if (!is_finite(x) || !(divisor > 0))
        return from_bits(QUIET_NAN_BITS);
    if (rest < divisor)
        return x;
    while (multiple + multiple <= rest)
        multiple += multiple;
    for (;;) {
        rest = rest >= multiple ? rest - multiple : rest;
        if (multiple == divisor)
            return times_sign(rest, x);
        multiple *= (real)0.5;
    }
}

/* x % y, which has the sign of y, given rest = fmod(x, y). */
INLINE real floored_remainder(real y, real rest)
{
    const real moved = (rest < 0) != (y < 0) ? rest + y : rest;
    return rest == 0 ? times_sign(0, y) : moved;
}

/* x // y, given rest = fmod(x, y). It is not floor(x / y): 1 // 0.1 is 9. */
INLINE real floored_quotient(real x, real y, real rest)
{
    const real truncated = (x - rest) / y, plain = x / y;
    const real quotient = (rest != 0) & ((rest < 0) != (y < 0)) ? truncated - 1 : truncated;
    const real below = whole_below(quotient);
    const real whole = quotient - below > (real)0.5 ? below + 1 : below;
    const real with_sign = quotient == 0 ? times_sign(0, plain) : whole;
    return y == 0 ? plain : with_sign;
}

#endif
