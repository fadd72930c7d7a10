/* The inputs of a batch, and the output that each one gets. */
#ifndef CLI_BATCH_NAMES_H
#define CLI_BATCH_NAMES_H

#include "arguments.h"
#include "text.h"

typedef struct batch_names {
    text_list inputs;
    text_list outputs;
} batch_names;

/* `output` with `stem` for each {stem}. The caller frees it. */
char *batch_output_name(const char *output, const char *stem);

/* Expands patterns and lists, and refuses jobs that would get in each other's way. `names` starts
 * from {0}, and the caller clears it whatever the outcome. */
exit_status batch_names_collect(const arguments *given, batch_names *names);
void batch_names_clear(batch_names *names);

#endif
