/* Strings and lists of them. The command ends, with a message, when an allocation fails. */
#ifndef CLI_TEXT_H
#define CLI_TEXT_H

#include <stddef.h>

void *allocated(void *pointer) __attribute__((returns_nonnull));

/* The caller frees the result. */
char *text_format(const char *format, ...) __attribute__((format(printf, 1, 2), returns_nonnull));

typedef struct short_text {
    char text[40];
} short_text;

/* Such as "1.5 GiB". */
short_text size_text(double bytes);
/* "s" unless `count` is 1. */
const char *plural(size_t count);

/* A growing list that owns its strings; start from {0}. */
typedef struct text_list {
    char **items;
    size_t count;
    size_t capacity;
} text_list;

void text_list_take(text_list *list, char *text);
/* Adds copies of `count` strings. */
void text_list_copy(text_list *list, char *const *texts, size_t count);
void text_list_clear(text_list *list);

/* Prints `text` on stdout from column `indent`, where the cursor must be, and ends the line. */
void print_wrapped(const char *text, int indent);

#endif
