/* The arithmetic on one voxel, written once for every back end. A file that includes this is built
 * twice: `real` and `key` have VXM_BITS bits. */
#ifndef VXM_KERNEL_SCALAR_H
#define VXM_KERNEL_SCALAR_H

#include "kernel/shared.h"

#if VXM_BITS == 32
typedef float real;
typedef uint32_t key;
#define REAL_TYPE VXM_FLOAT32
#define ROUNDER 0x1.8p23F
#define QUIET_NAN_BITS 0x7fc00000U
#define CASE_FLOAT64(body)
#else
typedef double real;
typedef uint64_t key;
#define REAL_TYPE VXM_FLOAT64
#define ROUNDER 0x1.8p52
#define QUIET_NAN_BITS 0x7ff8000000000000UL
#define CASE_FLOAT64(body) CASE_OF(VXM_FLOAT64, double, body)
#endif

#define KEY_SIGN ((key)1 << (VXM_BITS - 1))
#define KEY_NAN (~(key)0)

#define CASE_OF(value, c_type, body) \
    case value: {                    \
        typedef c_type voxel;        \
        body;                        \
    } break;

/* Runs the statements with `voxel` as the C type of `type`. Only 64-bit code meets float64.
 * OpenCL 1.2 has no variadic macros, so any comma in them must stand inside parentheses. */
#define WITH_VOXEL_TYPE(type, body)         \
    switch (type) {                         \
        CASE_OF(VXM_UINT8, uint8_t, body)   \
        CASE_OF(VXM_INT8, int8_t, body)     \
        CASE_OF(VXM_UINT16, uint16_t, body) \
        CASE_OF(VXM_INT16, int16_t, body)   \
        CASE_OF(VXM_UINT32, uint32_t, body) \
        CASE_OF(VXM_INT32, int32_t, body)   \
        CASE_FLOAT64(body)                  \
    default: {                              \
        typedef float voxel;                \
        body;                               \
    }                                       \
    }

#ifdef VXM_NO_FLOAT64

#define WITH_ANY_TYPE WITH_VOXEL_TYPE

/* Rounds half to even, as a cast does. */
INLINE float AS_REAL(double number)
{
    const uint32_t sign = (uint32_t)(number.bits >> 32) & 0x80000000U;
    const uint64_t fraction = number.bits & 0xfffffffffffffUL;
    const int exponent = (int)(number.bits >> 52 & 0x7ff) - (1023 - 127);
    if (exponent >= 0xff)
        return as_float(
            sign | (exponent == 0x7ff - (1023 - 127) && fraction ? QUIET_NAN_BITS : 0x7f800000U));
    /* A denormal float loses more than the usual 29 bits. A carry raises the exponent. */
    const int lost = clamp(30 - exponent, 29, 54);
    const uint64_t digits = fraction | 1UL << 52;
    const uint64_t rounded = (digits + (1UL << (lost - 1)) - 1 + (digits >> lost & 1)) >> lost;
    return as_float(sign | (((uint32_t)max(exponent - 1, 0) << 23) + (uint32_t)rounded));
}

#else

/* The same, in 32-bit code too for float64. */
#define WITH_ANY_TYPE(type, body)   \
    if ((type) == VXM_FLOAT64) {    \
        typedef double voxel;       \
        body;                       \
    } else {                        \
        WITH_VOXEL_TYPE(type, body) \
    }

/* Of a double among a kernel's arguments. */
#define AS_REAL(number) ((real)(number))

#endif

INLINE int size_of_type(int type)
{
    return type == VXM_FLOAT64 ? 8 : type >= VXM_UINT32 ? 4 : type >= VXM_UINT16 ? 2 : 1;
}

typedef union real_bits {
    real value;
    key bits;
} real_bits;

/* Which NaN an operation gives depends on the hardware, and on the order in which a compiler puts
 * the operands. Computed voxels all get the same one, so that equal results have equal bits. */
INLINE real settle_nan(real value)
{
    real_bits quiet;
    quiet.bits = QUIET_NAN_BITS;
    return isnan(value) ? quiet.value : value;
}

INLINE bool is_finite(real value)
{
#if defined(VXM_ON_GPU) || VXM_BITS == 64
    return fabs(value) < (real)INFINITY;
#else
    return fabsf(value) < INFINITY;
#endif
}

INLINE real clamp_value(real value, real low, real high)
{
    value = value < low ? low : value;
    return value > high ? high : value;
}

INLINE real round_value(real value, real low, real high)
{
    /* Adding ROUNDER pushes the fraction out of the significand, half to even, and leaves no -0. */
    return (clamp_value(isnan(value) ? 0 : value, low, high) + ROUNDER) - ROUNDER;
}

/* -ln of a positive number or NaN. It is written out so that every back end gives the same bits:
 * with value = m 2^e and m near 1, ln m = 2 atanh((m - 1) / (m + 1)). */
#define DEFINE_NEGLOG(name, number, integer, digits, bias, root_half, lift, terms)         \
    INLINE number name(number value)                                                       \
    {                                                                                      \
        union {                                                                            \
            number value;                                                                  \
            integer bits;                                                                  \
        } both;                                                                            \
        const bool small = value < 1 / (number)(lift);                                     \
        both.value = small ? value * (number)(lift) : value;                               \
        const integer shifted = both.bits + (((integer)(bias) << (digits)) - (root_half)); \
        const int exponent = (int)(shifted >> (digits)) - (bias) - (small ? 60 : 0);       \
        both.bits = (shifted & (((integer)1 << (digits)) - 1)) + (root_half);              \
        const number s = (1 - both.value) / (1 + both.value), square = s * s;              \
        number series = 0;                                                                 \
        UNROLL                                                                             \
        for (int k = 2 * (terms)-1; k > 0; k -= 2)                                         \
            series = series * square + (number)2 / (number)k;                              \
        const number result = s * series - (number)exponent * (number)0.6931471805599453;  \
        return value < (number)INFINITY ? result : -value;                                 \
    }

DEFINE_NEGLOG(neglog_float, float, uint32_t, 23, 127, 0x3f3504f3U, 0x1p60F, 5)
#if VXM_BITS == 64
DEFINE_NEGLOG(neglog_double, double, uint64_t, 52, 1023, 0x3fe6a09e667f3bcdUL, 0x1p60, 11)
#else
#define neglog_double neglog_float
#endif

/* Applies `op` to values[0 .. count), with `operand` an expression in i. */
#define APPLY_OP(op, values, count, operand, EACH)                                                \
    do {                                                                                          \
        const real low = AS_REAL((op).a), high = AS_REAL((op).b);                                 \
        if ((op).code == VXM_OP_ADD) {                                                            \
            EACH(i, count)                                                                        \
                (values)[i] = settle_nan((values)[i] + (operand));                                \
        } else if ((op).code == VXM_OP_SUBTRACT) {                                                \
            EACH(i, count)                                                                        \
                (values)[i] = settle_nan((values)[i] - (operand));                                \
        } else if ((op).code == VXM_OP_MULTIPLY) {                                                \
            EACH(i, count)                                                                        \
                (values)[i] = settle_nan((values)[i] * (operand));                                \
        } else if ((op).code == VXM_OP_DIVIDE) {                                                  \
            EACH(i, count)                                                                        \
                (values)[i] = settle_nan((values)[i] / (operand));                                \
        } else if ((op).code == VXM_OP_CLAMP) {                                                   \
            EACH(i, count)                                                                        \
                (values)[i] = clamp_value((values)[i], low, high);                                \
        } else if ((op).code == VXM_OP_ROUND) {                                                   \
            EACH(i, count)                                                                        \
                (values)[i] = round_value((values)[i], low, high);                                \
        } else if ((op).code == VXM_OP_FILL) {                                                    \
            EACH(i, count)                                                                        \
                (values)[i] = is_finite((values)[i]) ? (values)[i] : low;                         \
        } else if ((op).code == VXM_OP_NEGLOG && (VXM_BITS == 32 || (op).narrow)) {               \
            EACH(i, count)                                                                        \
                (values)[i] = (float)(values)[i] <= (float)low                                    \
                                  ? high                                                          \
                                  : settle_nan(neglog_float((float)(values)[i]));                 \
        } else if (VXM_BITS == 64 && (op).code == VXM_OP_NEGLOG) {                                \
            EACH(i, count)                                                                        \
                (values)[i] = (values)[i] <= low ? high : settle_nan(neglog_double((values)[i])); \
        }                                                                                         \
        if (VXM_BITS == 64 && (op).narrow) {                                                      \
            EACH(i, count)                                                                        \
                (values)[i] = (real)(float)(values)[i];                                           \
        }                                                                                         \
    } while (0)

/* Keys are unsigned integers in the order of the voxels, so that selecting among voxels of any
 * type is exact. An integer's key fills as many bits as the integer. Xor with `flip`, 0 or all
 * ones, reverses the order; NaN has the highest key either way. */

INLINE key key_of_real(real value, key flip)
{
    real_bits both;
    both.value = value;
    const key ordered = both.bits ^ (((key)0 - (both.bits >> (VXM_BITS - 1))) | KEY_SIGN);
    return isnan(value) ? KEY_NAN : ordered ^ flip;
}

INLINE key key_bias(int type)
{
    return type == VXM_INT8    ? 0x80U
           : type == VXM_INT16 ? 0x8000U
           : type == VXM_INT32 ? 0x80000000U
                               : 0;
}

/* Inside WITH_VOXEL_TYPE. `zero` is -0, or +0 to give both zeros one key. */
#define KEY_OF_VOXEL(value, type, flip, zero)                     \
    ((voxel)0.5F != 0 ? key_of_real((real)(value) + (zero), flip) \
                      : ((key)(int64_t)(value) + key_bias(type)) ^ (flip))

INLINE real real_of_key(key ordered, key flip)
{
    const key plain = ordered ^ flip;
    real_bits both;
    both.bits = ordered == KEY_NAN ? QUIET_NAN_BITS : plain & KEY_SIGN ? plain ^ KEY_SIGN : ~plain;
    return both.value;
}

INLINE int64_t integer_of_key(key ordered, int type, key flip)
{
    return (int64_t)(ordered ^ flip) - (int64_t)key_bias(type);
}

#ifndef VXM_NO_FLOAT64

INLINE double quiet_nan(void)
{
    union {
        uint64_t bits;
        double value;
    } quiet;
    quiet.bits = 0x7ff8000000000000UL;
    return quiet.value;
}

/* A double holds a voxel of any type exactly. */
INLINE double value_of_key(key ordered, int type, key flip)
{
    return type < VXM_FLOAT32 ? (double)integer_of_key(ordered, type, flip)
                              : (double)real_of_key(ordered, flip);
}

#endif

#endif
