/* The file that --report writes. */
#ifndef CLI_REPORT_H
#define CLI_REPORT_H

#include "arguments.h"
#include "json.h"
#include "text.h"

/* Refuses, before any work is done, a report that could not be written or would replace
 * anything but an older report, such as one of the command's `outputs`. */
exit_status report_check(const arguments *given, const text_list *outputs);

/* The keys that every report has. Takes over `devices`, `warnings` and `found`, which are arrays.
 */
json_t *report_create(double seconds, int passes, int64_t skipped, json_t *devices,
                      json_t *warnings, json_t *found);
json_t *report_device(const char *id, int rank, int64_t tiles, double compute_seconds);

/* Writes the report if the command line asks for one, and releases it. */
exit_status report_write(const arguments *given, json_t *report);

#endif
