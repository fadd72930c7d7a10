#include "console.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <time.h>
#include <unistd.h>

#include "text.h"

enum { BAR_CELLS = 24, DEFAULT_COLUMNS = 80 };
static const double REDRAW_SECONDS = 0.08;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct {
    bool active;
    int width; /* of what is on the screen; 0 once erased */
    double started;
    double drawn;
} bar;

static bool is_holding;
static char *held;

/* With spaces rather than an escape code, which not every terminal knows. */
static void erase_bar(void)
{
    if (bar.width > 0)
        fprintf(stderr, "\r%*s\r", bar.width, "");
    bar.width = 0;
}

void console_message(const char *format, ...)
{
    char *line = NULL;
    va_list arguments;
    va_start(arguments, format);
    if (vasprintf(&line, format, arguments) < 0)
        line = NULL;
    va_end(arguments);
    vxm_redact(line);
    for (char *c = line; c && *c; c++)
        if ((unsigned char)*c < ' ' || *c == 0x7f)
            *c = '?';

    pthread_mutex_lock(&lock);
    erase_bar();
    if (!is_holding)
        fprintf(stderr, "voxmill: %s\n", line ? line : "out of memory");
    free(held);
    held = line;
    pthread_mutex_unlock(&lock);
}

void console_hold(void)
{
    pthread_mutex_lock(&lock);
    is_holding = true;
    pthread_mutex_unlock(&lock);
}

const char *console_held(void)
{
    return held ? held : "";
}

void console_warning(const char *text)
{
    console_message("warning: %s", text);
}

void console_source_warnings(const vxm_source *source)
{
    for (size_t i = 0; vxm_source_warning(source, i); i++)
        console_warning(vxm_source_warning(source, i));
}

exit_status console_outcome(vxm_status status, const vxm_error *error)
{
    if (status == VXM_OK)
        return EXIT_DONE;
    console_message("%s", error->message);
    if (status == VXM_CANCELLED)
        return EXIT_INTERRUPTED;
    return status == VXM_ERROR_ARGUMENT ? EXIT_USAGE : EXIT_FAILED;
}

double clock_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

void progress_start(void)
{
    pthread_mutex_lock(&lock);
    bar.active = isatty(STDERR_FILENO);
    bar.started = clock_seconds();
    pthread_mutex_unlock(&lock);
}

void progress_stop(void)
{
    pthread_mutex_lock(&lock);
    erase_bar();
    bar.active = false;
    pthread_mutex_unlock(&lock);
}

static short_text time_left(double fraction, double elapsed)
{
    short_text left = {"-:--"};
    if (!(fraction > 1e-6))
        return left;
    const long seconds = (long)(elapsed * (1 - fraction) / fraction + 0.99);
    if (seconds >= 3600)
        snprintf(left.text, sizeof left.text, "%ld:%02d:%02d", seconds / 3600,
                 (int)(seconds / 60 % 60), (int)(seconds % 60));
    else
        snprintf(left.text, sizeof left.text, "%ld:%02d", seconds / 60, (int)(seconds % 60));
    return left;
}

static int terminal_columns(void)
{
    struct winsize size;
    return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col ? size.ws_col
                                                                       : DEFAULT_COLUMNS;
}

static void draw_bar(double fraction, uint64_t bytes, const char *remark, double elapsed)
{
    char cells[BAR_CELLS + 1] = "", line[256];
    for (int i = 0; i < BAR_CELLS; i++)
        cells[i] = i < (int)(fraction * BAR_CELLS) ? '#' : '.';
    const short_text rate = size_text(elapsed > 0 ? (double)bytes / elapsed : 0);
    snprintf(line, sizeof line, "%3d%% [%s] %s/s, %s left%s%s", (int)(100 * fraction), cells,
             rate.text, time_left(fraction, elapsed).text, *remark ? ", " : "", remark);

    /* A line that wrapped could not be drawn over. */
    const int room = terminal_columns() - 1, length = (int)strlen(line);
    const int width = length > bar.width ? length : bar.width;
    bar.width = width < room ? width : room;
    fprintf(stderr, "\r%-*.*s", bar.width, bar.width, line);
}

void progress_show(double fraction, uint64_t bytes, const char *remark)
{
    pthread_mutex_lock(&lock);
    const double now = clock_seconds();
    if (bar.active && !is_holding &&
        (bar.width == 0 || fraction >= 1 || now - bar.drawn >= REDRAW_SECONDS)) {
        draw_bar(fraction < 1 ? fraction : 1, bytes, remark, now - bar.started);
        bar.drawn = now;
    }
    pthread_mutex_unlock(&lock);
}
