#include "ending.h"

#include <mpi.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "../interrupt.h"
#include "../ranks.h"
#include "../text.h"
#include "post.h"

/* After a failure, how long a rank waits for the others before it has MPI kill them. */
static const double PATIENCE_SECONDS = 10;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct {
    exit_status status; /* of the first failure known here */
    double failed_at;
    int farewells;
} job;

static bool at_once(const void *user)
{
    return true;
}

static bool never(const void *user)
{
    return false;
}

/* Its first byte is the status. */
static vxm_message message_of(int to, exit_status status, const char *text)
{
    char *data = text_format(" %s", text);
    const vxm_message message = {to, data, (int64_t)strlen(data) + 1};
    *data = (char)status;
    return message;
}

static exit_status status_of(const vxm_message *message)
{
    return (exit_status)(unsigned char)*message->data;
}

/* Call with the lock held. */
static void note_failure(exit_status status)
{
    if (status == EXIT_DONE || job.status != EXIT_DONE)
        return;
    job.status = status;
    job.failed_at = clock_seconds();
    for (int rank = 1; rank < ranks_count() && !ranks_own(); rank++)
        post_drop(TAG_STOP, message_of(rank, status, ""));
}

bool ranks_have_failed(void)
{
    const bool leads = !ranks_own();
    pthread_mutex_lock(&lock);
    for (vxm_message heard = {.rank = VXM_ANY_RANK};
         post_receive(leads ? TAG_FAREWELL : TAG_STOP, &heard, at_once, never, NULL);
         heard.rank = VXM_ANY_RANK) {
        job.farewells += leads;
        if (leads && status_of(&heard) != EXIT_DONE && job.status == EXIT_DONE) {
            console_message("%s", heard.data + 1);
            console_hold();
        }
        note_failure(status_of(&heard));
        free(heard.data);
    }
    const bool failed = job.status != EXIT_DONE;
    pthread_mutex_unlock(&lock);
    return failed;
}

/* From here on, no other thread runs. */
static bool is_overdue(const void *user)
{
    if (interrupt_pending())
        note_failure(EXIT_INTERRUPTED);
    return job.status != EXIT_DONE && clock_seconds() > job.failed_at + PATIENCE_SECONDS;
}

static bool lead_ending(void)
{
    while (job.farewells < ranks_count() - 1) {
        if (is_overdue(NULL))
            return false;
        usleep(1000);
    }
    for (int rank = 1; rank < ranks_count(); rank++)
        if (!post_send(TAG_VERDICT, message_of(rank, job.status, ""), is_overdue, NULL))
            return false;
    return true;
}

static bool follow_ending(exit_status own)
{
    char node[MPI_MAX_PROCESSOR_NAME];
    int length;
    MPI_Get_processor_name(node, &length);
    char *text = text_format("rank %d on %s: %s", ranks_own(), node, console_held());
    vxm_message verdict = {.rank = 0};
    const bool is_heard = post_send(TAG_FAREWELL, message_of(0, own, text), is_overdue, NULL);
    if (!is_heard && own != EXIT_DONE)
        fprintf(stderr, "voxmill: %s\n", text);
    free(text);
    if (!is_heard || !post_receive(TAG_VERDICT, &verdict, is_overdue, never, NULL))
        return false;
    job.status = status_of(&verdict);
    free(verdict.data);
    return true;
}

exit_status ranks_finish(exit_status own)
{
    /* The launcher signals the others as soon as one has ended with a failure. */
    interrupt_defer();
    note_failure(own);
    if (!(ranks_own() ? follow_ending(own) : lead_ending()))
        MPI_Abort(MPI_COMM_WORLD, (int)job.status);
    if (job.status == EXIT_DONE || ranks_count() == 1) {
        MPI_Finalize();
        return job.status;
    }
    /* Messages may be half sent, and MPI_Finalize would wait for them. */
    fflush(NULL);
    _exit((int)job.status);
}
