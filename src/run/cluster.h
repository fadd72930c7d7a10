/* The processes that share a job, called ranks, and the messages between them. The library links no
 * MPI: voxmill-mpi fills in a vxm_cluster. Rank 0 leads, and the others talk only to it. */
#ifndef VXM_RUN_CLUSTER_H
#define VXM_RUN_CLUSTER_H

#include <stdatomic.h>
#include <stdbool.h>

#include "base/status.h"

enum { VXM_ANY_RANK = -1, VXM_LARGEST_MESSAGE = 4 << 20 };

/* Messages of one topic from one rank arrive in order. */
typedef enum vxm_topic {
    VXM_IN_STEP,
    VXM_TO_COORDINATOR,
    VXM_FROM_COORDINATOR,
    VXM_TOPIC_COUNT
} vxm_topic;

typedef struct vxm_message {
    int rank; /* at the other end */
    char *data;
    int64_t bytes;
} vxm_message;

/* Any thread may call these. They block until the other end has done its part, or `stop` is set,
 * which gives VXM_CANCELLED. Whoever sets up the cluster sees to it that a rank's failure sets the
 * others' `stop`, through their progress callbacks. */
typedef struct vxm_cluster {
    int rank, count;
    int gpu_seat, gpu_seats; /* among the ranks that see the same GPUs */
    /* Takes over the data, which is from malloc, whatever the outcome. */
    vxm_status (*send)(const struct vxm_cluster *cluster, vxm_topic topic, vxm_message message,
                       const atomic_bool *stop, vxm_error *error);
    /* From message->rank, which it then sets to the sender. The caller frees the data. */
    vxm_status (*receive)(const struct vxm_cluster *cluster, vxm_topic topic, vxm_message *message,
                          const atomic_bool *stop, vxm_error *error);
} vxm_cluster;

/* Leaves the context this rank's share of the GPUs. Every rank must then make the same calls of
 * vxm_run, with files at both ends. The cluster outlives the context. */
void vxm_context_join(vxm_context *context, const vxm_cluster *cluster);

/* The rank of one of a report's devices. Rank 0's report has them all. */
int vxm_report_rank(const vxm_report *report, size_t index);

/* One job's way to the other ranks. */
typedef struct vxm_link {
    const vxm_cluster *cluster; /* NULL for a process on its own */
    const atomic_bool *stop;
} vxm_link;

static inline int vxm_rank(const vxm_link *link)
{
    return link->cluster ? link->cluster->rank : 0;
}

static inline int vxm_rank_count(const vxm_link *link)
{
    return link->cluster ? link->cluster->count : 1;
}

/* These two take data of any size, which both ends know. */
vxm_status vxm_send(const vxm_link *link, int to, vxm_topic topic, const void *data, int64_t bytes,
                    vxm_error *error);
vxm_status vxm_receive(const vxm_link *link, int from, vxm_topic topic, void *data, int64_t bytes,
                       vxm_error *error);

/* Every rank calls these in step. A process on its own keeps its data. */

/* Gives all rank 0's. */
vxm_status vxm_broadcast(const vxm_link *link, void *data, int64_t bytes, vxm_error *error);
typedef void vxm_merge_fn(const void *user, void *data, const void *other);
/* Gives all the merger of everyone's. */
vxm_status vxm_merge_over_ranks(const vxm_link *link, void *data, int64_t bytes,
                                vxm_merge_fn *merge, const void *user, vxm_error *error);
/* Gives all the least of each value. */
vxm_status vxm_least_over_ranks(const vxm_link *link, int64_t *values, int count, vxm_error *error);

#endif
