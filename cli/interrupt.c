#include "interrupt.h"

#include <signal.h>
#include <stdatomic.h>
#include <unistd.h>

#include "ranks.h"

static atomic_int deferrals;
static atomic_bool pending;

static void exit_interrupted(void)
{
    static const char message[] = "voxmill: interrupted\n";
    const ssize_t written = write(STDERR_FILENO, message, sizeof message - 1);
    (void)written;
    _exit(EXIT_INTERRUPTED);
}

static void on_signal(int number)
{
    atomic_store(&pending, true);
    if (!atomic_load(&deferrals))
        exit_interrupted();
}

static int is_interrupted(void)
{
    return atomic_load(&pending);
}

void interrupt_install(void)
{
    vxm_set_interrupt_check(is_interrupted);
    struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_RESTART}, hangup;
    sigemptyset(&action.sa_mask);
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
    /* Under nohup it is ignored, and must stay so. */
    if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler != SIG_IGN)
        sigaction(SIGHUP, &action, NULL);

    /* These become write errors, which are reported and cleaned up after. */
    signal(SIGXFSZ, SIG_IGN);
    signal(SIGPIPE, SIG_IGN);
}

void interrupt_defer(void)
{
    atomic_fetch_add(&deferrals, 1);
}

void interrupt_resume(void)
{
    if (atomic_fetch_sub(&deferrals, 1) == 1 && atomic_load(&pending))
        exit_interrupted();
}

bool interrupt_pending(void)
{
    return ranks_have_failed() || atomic_load(&pending);
}

void interrupt_raise(void)
{
    atomic_store(&pending, true);
}
