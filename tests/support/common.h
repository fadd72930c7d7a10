/* Memory, short strings and seeded random numbers for tests. */
#ifndef SUPPORT_COMMON_H
#define SUPPORT_COMMON_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define PRINTF_LIKE(format_at) __attribute__((format(printf, format_at, (format_at) + 1)))

/* For a fault of the test itself, or of the machine: no result after it would mean anything. */
_Noreturn void give_up(const char *format, ...) PRINTF_LIKE(1);
/* Zeroed, and never NULL. */
void *allocate(int64_t count, size_t item);

typedef struct phrase {
    char text[1024];
} phrase;

phrase phrase_of(const char *format, ...) PRINTF_LIKE(1);
void phrase_add(phrase *to, const char *format, ...) PRINTF_LIKE(2);

/* The same sequence on every machine; any state is a good seed. */
typedef struct dice {
    uint64_t state;
} dice;

dice dice_from_text(const char *text);
uint64_t dice_bits(dice *d);
/* From low to high, both included. */
int64_t dice_between(dice *d, int64_t low, int64_t high);
bool dice_one_in(dice *d, int64_t n);
/* In [0, 1). */
double dice_fraction(dice *d);
#define DICE_PICK(d, array) ((array)[dice_bits(d) % COUNT_OF(array)])

#endif
