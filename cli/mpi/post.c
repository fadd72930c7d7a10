#include "post.h"

#include <mpi.h>
#include <pthread.h>
#include <sched.h>
#include <stdlib.h>
#include <time.h>

#include "../text.h"

enum { EAGER_POLLS = 64, PAUSE_STEP_NS = 10000, LONGEST_PAUSE_NS = 1000000 };

/* Not every MPI takes calls from several threads at once. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static void pause_after(long polls)
{
    const long pause = (polls - EAGER_POLLS) * PAUSE_STEP_NS;
    if (pause <= 0)
        sched_yield();
    else
        nanosleep(&(struct timespec){0, pause < LONGEST_PAUSE_NS ? pause : LONGEST_PAUSE_NS}, NULL);
}

/* If it gives up, MPI may still use the buffer, which then must stay. The process soon ends. */
static bool await(MPI_Request *request, post_quit_fn *quits, const void *user)
{
    for (long polls = 0;; pause_after(polls++)) {
        int done;
        pthread_mutex_lock(&lock);
        MPI_Test(request, &done, MPI_STATUS_IGNORE);
        pthread_mutex_unlock(&lock);
        if (done || quits(user))
            return done;
    }
}

// NOLINTBEGIN(clang-analyzer-optin.mpi.MPI-Checker): it knows MPI_Wait, but not MPI_Test.
bool post_send(int tag, vxm_message message, post_quit_fn *quits, const void *user)
{
    MPI_Request request;
    pthread_mutex_lock(&lock);
    /* Synchronous, so that no rank can send faster than the leader writes. */
    MPI_Issend(message.data, (int)message.bytes, MPI_BYTE, message.rank, tag, MPI_COMM_WORLD,
               &request);
    pthread_mutex_unlock(&lock);
    if (!await(&request, quits, user))
        return false;
    free(message.data);
    return true;
}

void post_drop(int tag, vxm_message message)
{
    MPI_Request request;
    pthread_mutex_lock(&lock);
    MPI_Isend(message.data, (int)message.bytes, MPI_BYTE, message.rank, tag, MPI_COMM_WORLD,
              &request);
    MPI_Request_free(&request);
    pthread_mutex_unlock(&lock);
}

static bool begin_receiving(int tag, vxm_message *message, MPI_Request *request)
{
    int found, bytes;
    MPI_Status status;
    pthread_mutex_lock(&lock);
    MPI_Iprobe(message->rank == VXM_ANY_RANK ? MPI_ANY_SOURCE : message->rank, tag, MPI_COMM_WORLD,
               &found, &status);
    if (found) {
        MPI_Get_count(&status, MPI_BYTE, &bytes);
        *message = (vxm_message){status.MPI_SOURCE, allocated(malloc((size_t)bytes + 1)), bytes};
        MPI_Irecv(message->data, bytes, MPI_BYTE, message->rank, tag, MPI_COMM_WORLD, request);
    }
    pthread_mutex_unlock(&lock);
    return found;
}

bool post_receive(int tag, vxm_message *message, post_quit_fn *quits, post_quit_fn *abandons,
                  const void *user)
{
    MPI_Request request;
    for (long polls = 0; !begin_receiving(tag, message, &request); pause_after(polls++))
        if (quits(user))
            return false;
    return await(&request, abandons, user);
}
// NOLINTEND(clang-analyzer-optin.mpi.MPI-Checker)
