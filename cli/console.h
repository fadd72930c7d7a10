/* Everything that goes to stderr: errors, warnings and the progress bar. Safe from any thread. */
#ifndef CLI_CONSOLE_H
#define CLI_CONSOLE_H

#include <stdint.h>

#include "voxmill.h"

typedef enum exit_status {
    EXIT_DONE = 0,
    EXIT_FAILED = 1,
    EXIT_USAGE = 2,
    EXIT_INTERRUPTED = 130
} exit_status;

/* Erases the bar and prints one line, whatever characters the arguments hold. */
void console_message(const char *format, ...) __attribute__((format(printf, 1, 2)));
/* From then on nothing is printed, and the last message is kept; it is empty if there was none. */
void console_hold(void);
const char *console_held(void);
void console_warning(const char *text);
void console_source_warnings(const vxm_source *source);

/* A macro, so that the compiler and the analyser see which status comes back. */
#define FAIL(status, ...) (console_message(__VA_ARGS__), (status))

#define TRY(call)                          \
    do {                                   \
        const exit_status tried_ = (call); \
        if (tried_ != EXIT_DONE)           \
            return tried_;                 \
    } while (0)

/* Prints the library's message if `status` is a failure, and gives the exit status for it. */
exit_status console_outcome(vxm_status status, const vxm_error *error);

/* Seconds on a clock that never steps back. */
double clock_seconds(void);

/* The bar shows only between these two calls, and only if stderr is a terminal. */
void progress_start(void);
void progress_stop(void);
/* `bytes` of input have been dealt with; `remark` follows the figures, and may be empty. */
void progress_show(double fraction, uint64_t bytes, const char *remark);

#endif
