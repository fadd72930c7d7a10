/* Stopping cleanly on SIGINT, SIGTERM and SIGHUP. */
#ifndef CLI_INTERRUPT_H
#define CLI_INTERRUPT_H

#include <stdbool.h>

/* From now on a signal ends the process at once, as interrupted. */
void interrupt_install(void);
/* From now on there are files to clean up, so a signal is only noted. */
void interrupt_defer(void);
/* Undoes one interrupt_defer. After the last, a signal that was noted ends the process. */
void interrupt_resume(void);
/* After a signal, interrupt_raise, or the failure of another rank. */
bool interrupt_pending(void);
void interrupt_raise(void);

#endif
