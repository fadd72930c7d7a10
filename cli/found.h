/* The numbers that steps have found in the data, such as the limits of `rescale`. */
#ifndef CLI_FOUND_H
#define CLI_FOUND_H

#include <stdbool.h>
#include <voxmill.h>

#include "json.h"
#include "text.h"

/* Adds an entry "STEP NAME VALUE..." for each, with tabs between. As text, ranks can send them. */
void found_list(const vxm_report *report, text_list *entries);
/* Prints the entries unless `quiet`, and adds {step, name, value} to the array for each. In a
 * batch, both also name the `input`; otherwise that is NULL. */
void found_announce(const text_list *entries, const char *input, bool quiet, json_t *array);

#endif
