#include "io/tables/decimal.h"

#include <math.h>
#include <string.h>

#include "base/text.h"

typedef unsigned __int128 wide;

/* Ten times a fraction of this many bits still fits in a `wide`. */
enum { MAX_FRACTION_BITS = 124, SIGNIFICAND_BITS = 53, MAX_PLAIN_ZEROS = 3 };

static char *print_text(char *to, const char *text)
{
    return mempcpy(to, text, strlen(text));
}

char *vxm_print_count(char *to, uint64_t count)
{
    char digits[20];
    size_t first = sizeof digits;
    do {
        digits[--first] = (char)('0' + count % 10);
        count /= 10;
    } while (count);
    return mempcpy(to, digits + first, sizeof digits - first);
}

/* Adds digits of rest / 2^bits until they lie less than `below` under it or `above` over it. */
static char *print_fraction(char *to, wide rest, int bits, wide below, wide above)
{
    const wide one = (wide)1 << bits;
    for (;;) {
        rest *= 10;
        below *= 10;
        above *= 10;
        const int digit = (int)(rest >> bits);
        rest &= one - 1;
        const bool may_stop = rest < below, may_round_up = one - rest < above;
        *to++ = (char)('0' + digit + (may_round_up && (!may_stop || rest > one / 2)));
        if (may_stop || may_round_up)
            return to;
    }
}

/* Turns 0.0000123 into 1.23e-05. */
static char *shorten_zeros(char *start, char *end)
{
    const char *digits = start + 2;
    while (*digits == '0')
        digits++;
    const int zeros = (int)(digits - start) - 2;
    if (zeros <= MAX_PLAIN_ZEROS)
        return end;
    const size_t decimals = (size_t)(end - digits) - 1;
    start[0] = digits[0];
    memmove(start + 2, digits + 1, decimals);
    end = start + (decimals ? decimals + 2 : 1);
    return vxm_print_count(print_text(end, zeros < 9 ? "e-0" : "e-"), (uint64_t)zeros + 1);
}

static char *print_slowly(char *to, double value)
{
    const vxm_string words = vxm_number_string(value);
    to = print_text(to, words.text);
    return strpbrk(words.text, ".e") ? to : print_text(to, ".0");
}

char *vxm_print_real(char *to, double value)
{
    if (isnan(value))
        return print_text(to, "nan");
    if (signbit(value))
        *to++ = '-';
    value = fabs(value);
    if (isinf(value))
        return print_text(to, "inf");
    int exponent;
    const double significand = frexp(value, &exponent);
    /* The unit is a quarter of the last place, as the gap below a power of two is half as wide. */
    const int bits = SIGNIFICAND_BITS + 2 - exponent;
    if (exponent > SIGNIFICAND_BITS || bits > MAX_FRACTION_BITS)
        return print_slowly(to, value);
    const wide scaled = (uint64_t)(significand * 0x1p55);
    const wide fraction = scaled & (((wide)1 << bits) - 1);
    char *end = vxm_print_count(to, (uint64_t)value);
    if (!fraction)
        return print_text(end, ".0");
    *end++ = '.';
    end = print_fraction(end, fraction, bits, significand == 0.5 ? 1 : 2, 2);
    return value < 1 ? shorten_zeros(to, end) : end;
}
