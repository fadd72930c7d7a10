/* sin, cos and atan2 within 2 ulp, with the same bits on every back end. */
#ifndef VXM_STEPS_EXPR_TRIGONOMETRIC_H
#define VXM_STEPS_EXPR_TRIGONOMETRIC_H

#include "steps/expr/exponential.h"

#define HALF_PI_HIGH REAL(0x1.921fb6p0, 0x1.921fb54442d18p0)
#define HALF_PI_LOW REAL(-0x1.777a5cp-25, 0x1.1a62633145c07p-54)

/* An angle as quarters * pi/2 + rest, with |rest| at most about pi/4. Only the lowest two bits of
 * `quarters` count. */
typedef struct reduced_angle {
    extended rest;
    key quarters;
} reduced_angle;

/* Whether reduce_small_angle takes it. Infinities and NaN give NaN there. */
INLINE bool is_small_angle(real x)
{
    return (magnitude(x) < REAL(12800, 0x1p26)) | !is_finite(x);
}

/* Cody and Waite's reduction. pi/2 is the sum of five parts, and the first four are short enough
 * that their products with k are exact. */
INLINE reduced_angle reduce_small_angle(real size)
{
    const real shifted = size * (real)0.6366197723675814 + ROUNDER, k = shifted - ROUNDER;
    const real start =
        (size - k * REAL(0x1.92p0, 0x1.921fb54p0)) - k * REAL(0x1.fb8p-12, 0x1.10b462p-30);
    const extended third = exact_sum(start, k * REAL(0x1.5dcp-23, 0x1.cb3b398p-55));
    const extended fourth = exact_sum(third.high, k * REAL(0x1.e98p-35, 0x1.d747f24p-83));
    reduced_angle angle;
    angle.rest = ordered_sum(fourth.high, (third.low + fourth.low) -
                                              k * REAL(0x1.84698ap-48, 0x1.cd129024e088ap-115));
    angle.quarters = bits_of(shifted);
    return angle;
}

#if defined(__OPENCL_VERSION__)
#define LOOKUP_TABLE __constant
#elif defined(__CUDACC__)
#define LOOKUP_TABLE __device__ const
#else
#define LOOKUP_TABLE static const
#endif

/* 2/pi in binary. The point stands after the first word. */
LOOKUP_TABLE uint64_t two_over_pi[] = {
    0x0000000000000000UL, 0xa2f9836e4e441529UL, 0xfc2757d1f534ddc0UL, 0xdb6295993c439041UL,
    0xfe5163abdebbc561UL, 0xb7246e3a424dd2e0UL, 0x06492eea09d1921cUL, 0xfe1deb1cb129a73eUL,
    0xe88235f52ebb4484UL, 0xe99c7026b45f7e41UL, 0x3991d639835339f4UL, 0x9c845f8bbdf9283bUL,
    0x1ff897ffde05980fUL, 0xef2f118b5a0a6d1fUL, 0x6d367ecf27cb09b7UL, 0x4f463f669e5fea2dUL,
    0x7527bac7ebe5f17bUL, 0x3d0739f78a5292eaUL, 0x6bfb5fb11f8d5d08UL, 0x56033046fc7b6babUL};

/* The VXM_BITS bits of that table which start at this one. */
INLINE key bits_of_two_over_pi(int first)
{
    const int word = first / 64, shift = first % 64;
    const uint64_t bits = two_over_pi[word] << shift | two_over_pi[word + 1] >> 1 >> (63 - shift);
    return (key)(bits >> (64 - VXM_BITS));
}

enum { HALF_KEY = VXM_BITS / 2 };
#define HALF_KEY_MASK (((key)1 << HALF_KEY) - 1)

/* The bits of a * b that do not fit in a key. */
INLINE key product_overflow(key a, key b)
{
    const key a_high = a >> HALF_KEY, a_low = a & HALF_KEY_MASK;
    const key b_high = b >> HALF_KEY, b_low = b & HALF_KEY_MASK;
    const key first = a_high * b_low + (a_low * b_low >> HALF_KEY);
    const key second = a_low * b_high + (first & HALF_KEY_MASK);
    return a_high * b_high + (first >> HALF_KEY) + (second >> HALF_KEY);
}

/* Payne and Hanek's reduction: size * 2/pi modulo 4, in fixed point with two keys. The bits of 2/pi
 * before `first` would add only multiples of 4. */
INLINE reduced_angle reduce_large_angle(real size)
{
    const key significand = (bits_of(size) & FRACTION_MASK) + (FRACTION_MASK + 1);
    const int first = (int)(bits_of(size) >> FRACTION_BITS) - EXPONENT_BIAS - FRACTION_BITS + 62;
    const key middle = bits_of_two_over_pi(first + VXM_BITS), partial = significand * middle;
    const key lower =
        partial + product_overflow(significand, bits_of_two_over_pi(first + 2 * VXM_BITS));
    /* Half a quarter turn is added here and taken off below, which rounds to the nearest. */
    const key upper = significand * bits_of_two_over_pi(first) +
                      product_overflow(significand, middle) + (key)(lower < partial) +
                      (KEY_SIGN >> 2);
    /* A real holds half a key exactly. */
    const real unit = REAL(0x1p-16, 0x1p-32);
    const extended top =
        exact_sum((real)(uint32_t)(upper << 2 >> 2 >> HALF_KEY) * (4 * unit) - (real)0.5,
                  (real)(uint32_t)(upper & HALF_KEY_MASK) * (4 * unit * unit));
    const extended more =
        exact_sum(top.high, (real)(uint32_t)(lower >> HALF_KEY) * (4 * unit * unit * unit));
    const extended fraction =
        ordered_sum(more.high, (top.low + more.low) + (real)(uint32_t)(lower & HALF_KEY_MASK) *
                                                          (4 * unit * unit * unit * unit));
    reduced_angle angle;
    angle.rest = extended_product(fraction, extended_of(HALF_PI_HIGH, HALF_PI_LOW));
    angle.quarters = upper >> (VXM_BITS - 2);
    return angle;
}

/* The sine of the angle plus `more` quarter turns, from the Taylor series of sin and cos. */
INLINE real sine_of(reduced_angle angle, key more)
{
    const real odd[] = {-ONE_OVER(6),
                        ONE_OVER(120),
                        -ONE_OVER(5040),
                        ONE_OVER(362880),
                        -ONE_OVER(39916800),
                        ONE_OVER(6227020800.0),
                        -ONE_OVER(1307674368000.0),
                        ONE_OVER(355687428096000.0)};
    const real even[] = {ONE_OVER(24),
                         -ONE_OVER(720),
                         ONE_OVER(40320),
                         -ONE_OVER(3628800),
                         ONE_OVER(479001600),
                         -ONE_OVER(87178291200.0),
                         ONE_OVER(20922789888000.0)};
    const real r = angle.rest.high, low = angle.rest.low, square = r * r;
    const extended start = ordered_sum(1, square * (real)-0.5);
    const real sine = r + (r * square * polynomial(square, odd, PICK(4, 8)) + low * start.high);
    const real cosine =
        start.high +
        (start.low + (square * square * polynomial(square, even, PICK(4, 7)) - low * r));
    const key quarters = angle.quarters + more, use_cosine = (key)0 - (quarters & 1);
    const key chosen = (bits_of(cosine) & use_cosine) | (bits_of(sine) & ~use_cosine);
    return from_bits(chosen ^ ((quarters & 2) << (VXM_BITS - 2)));
}

/* With t the smaller of |x| and |y| over the larger, and c one of 0, 1/2 and 1 that is near it,
 * atan t = atan c + atan u, where u = (t - c) / (1 + c t) is small enough for the Taylor series. */
INLINE real arc_tangent(real y, real x)
{
    const real across = magnitude(x), up = magnitude(y);
    real smaller = up > across ? across : up, larger = up > across ? up : across;
    const real beside_infinity = smaller == (real)INFINITY ? 1 : 0;
    smaller = larger == (real)INFINITY ? beside_infinity : smaller;
    larger = (larger == (real)INFINITY) | (larger == 0) ? 1 : larger;
    /* Keeps the sum below from overflowing, and the halves from losing a bit. */
    real scale = larger > (real)0x1p60 ? (real)0.25 : 1;
    scale = larger < (real)0x1p-60 ? (real)0x1p60 : scale;
    smaller *= scale;
    larger *= scale;
    real c = smaller > (real)0.375 * larger ? (real)0.5 : 0;
    c = smaller > (real)0.72 * larger ? 1 : c;
    const real u = (smaller - c * larger) / (larger + c * smaller), square = u * u;
    const real tail = u * square * odd_series(-square, 3, PICK(8, 17));
    const real known_high =
        c == (real)0.5 ? REAL(0x1.dac67p-2, 0x1.dac670561bb4fp-2) : c * (HALF_PI_HIGH / 2);
    const real known_low =
        c == (real)0.5 ? REAL(0x1.586ed4p-28, 0x1.a2b7f222f65e2p-56) : c * (HALF_PI_LOW / 2);
    /* The result's size is quarters * pi/2 + direction * atan t. */
    const real side = times_sign(1, x), direction = up > across ? -side : side;
    const real quarters = up > across ? 1 : 1 - side;
    const extended start = ordered_sum(quarters * HALF_PI_HIGH, direction * known_high);
    const extended sum = ordered_sum(start.high, direction * u);
    const real size = sum.high + ((sum.low + (start.low + quarters * HALF_PI_LOW)) +
                                  direction * (known_low - tail));
    return isnan(x) || isnan(y) ? from_bits(QUIET_NAN_BITS) : times_sign(size, y);
}

#endif
