/* What the commands need on top of jansson. */
#ifndef CLI_JSON_H
#define CLI_JSON_H

#include <jansson.h>
#include <stdio.h>

/* A string in which U+FFFD stands for each byte that is not UTF-8; null for NULL. */
json_t *text_to_json(const char *text);

/* Prints the value and a line end, and releases it. A failure shows in ferror(file). */
void print_json(json_t *value, FILE *file);

#endif
