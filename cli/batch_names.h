/* The inputs of a batch, and the outputs that each one gets. */
#ifndef CLI_BATCH_NAMES_H
#define CLI_BATCH_NAMES_H

#include "arguments.h"
#include "text.h"

typedef struct batch_names {
    text_list inputs;
    text_list outputs; /* `per_job` for each input in turn */
    size_t per_job;
} batch_names;

/* Adds the `patterns` to `outputs`, with `stem` for each {stem}. */
void batch_name_outputs(const text_list *patterns, const char *stem, text_list *outputs);

/* Expands patterns and lists, and refuses jobs that would get in each other's way. `names` starts
 * from {0}, and the caller clears it whatever the outcome. */
exit_status batch_names_collect(const arguments *given, const text_list *patterns,
                                batch_names *names);
void batch_names_clear(batch_names *names);

#endif
