#include "support/common.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void give_up(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    fflush(stdout);
    vfprintf(stderr, format, arguments);
    va_end(arguments);
    fputc('\n', stderr);
    _Exit(EXIT_FAILURE);
}

void *allocate(int64_t count, size_t item)
{
    void *memory = calloc(count > 0 ? (size_t)count : 1, item);
    if (!memory)
        give_up("the test is out of memory");
    return memory;
}

phrase phrase_of(const char *format, ...)
{
    phrase made;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(made.text, sizeof made.text, format, arguments);
    va_end(arguments);
    return made;
}

void phrase_add(phrase *to, const char *format, ...)
{
    const size_t length = strlen(to->text);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(to->text + length, sizeof to->text - length, format, arguments);
    va_end(arguments);
}

dice dice_from_text(const char *text)
{
    dice d = {0};
    for (; *text; text++) {
        const uint64_t mixed = dice_bits(&d);
        d.state = mixed ^ (unsigned char)*text;
    }
    return d;
}

/* SplitMix64. */
uint64_t dice_bits(dice *d)
{
    uint64_t bits = d->state += 0x9e3779b97f4a7c15;
    bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
    return bits ^ (bits >> 31);
}

int64_t dice_between(dice *d, int64_t low, int64_t high)
{
    return low + (int64_t)(dice_bits(d) % (uint64_t)(high - low + 1));
}

bool dice_one_in(dice *d, int64_t n)
{
    return dice_between(d, 1, n) == 1;
}

double dice_fraction(dice *d)
{
    return (double)(dice_bits(d) >> 11) * 0x1p-53;
}

/* fontconfig keeps its settings behind offsets, which LeakSanitizer does not take for pointers. */
__attribute__((weak)) const char *__lsan_default_suppressions(void); // NOLINT

const char *__lsan_default_suppressions(void) // NOLINT
{
    return "leak:libfontconfig\n";
}
