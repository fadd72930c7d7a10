/* Starting MPI, and giving each rank its share of its node. */
#include "../ranks.h"

#include <mpi.h>
#include <sched.h>
#include <stdlib.h>

#include "../interrupt.h"
#include "../text.h"
#include "base/hash.h"
#include "ending.h"
#include "post.h"

static bool is_set(const void *stop)
{
    return atomic_load((const atomic_bool *)stop);
}

static vxm_status send_for_run(const vxm_cluster *cluster, vxm_topic topic, vxm_message message,
                               const atomic_bool *stop, vxm_error *error)
{
    return post_send((int)topic, message, is_set, stop) ? VXM_OK : VXM_FAIL_CANCELLED(error);
}

static vxm_status receive_for_run(const vxm_cluster *cluster, vxm_topic topic, vxm_message *message,
                                  const atomic_bool *stop, vxm_error *error)
{
    return post_receive((int)topic, message, is_set, is_set, stop) ? VXM_OK
                                                                   : VXM_FAIL_CANCELLED(error);
}

static vxm_cluster world = {.send = send_for_run, .receive = receive_for_run};
static int ranks_on_node, ranks_on_same_cores;

/* Launchers may give the ranks of a node cores and GPUs of their own, or leave them all to all. */
typedef struct view {
    uint64_t gpus, cores;
} view;

static view own_view(void)
{
    static const char *const masks[] = {"CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES",
                                        "GPU_DEVICE_ORDINAL", "ZE_AFFINITY_MASK"};
    view own = {1, 1};
    for (size_t i = 0; i < sizeof masks / sizeof *masks; i++)
        own.gpus = vxm_hash_text(own.gpus, getenv(masks[i]));
    cpu_set_t cores;
    if (sched_getaffinity(0, sizeof cores, &cores) == 0)
        own.cores = vxm_hash_bytes(own.cores, &cores, sizeof cores);
    return own;
}

static void meet_neighbours(void)
{
    MPI_Comm node;
    int place;
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
    MPI_Comm_rank(node, &place);
    MPI_Comm_size(node, &ranks_on_node);
    const view own = own_view();
    view *views = allocated(calloc((size_t)ranks_on_node, sizeof *views));
    MPI_Allgather(&own, sizeof own, MPI_BYTE, views, sizeof own, MPI_BYTE, node);
    for (int other = 0; other < ranks_on_node; other++) {
        ranks_on_same_cores += views[other].cores == own.cores;
        world.gpu_seats += views[other].gpus == own.gpus;
        world.gpu_seat += views[other].gpus == own.gpus && other < place;
    }
    free(views);
    MPI_Comm_free(&node);
}

/* Under a launcher that this MPI does not know, each process takes itself for the only one. */
static bool has_missed_its_launcher(void)
{
    static const char *const sizes[] = {"SLURM_STEP_NUM_TASKS", "OMPI_COMM_WORLD_SIZE", "PMI_SIZE"};
    for (size_t i = 0; i < sizeof sizes / sizeof *sizes && world.count == 1; i++) {
        const char *size = getenv(sizes[i]);
        if (size && strtol(size, NULL, 10) > 1)
            return true;
    }
    return false;
}

exit_status ranks_start(int *argc, char ***argv)
{
    int threading;
    MPI_Init_thread(argc, argv, MPI_THREAD_SERIALIZED, &threading);
    MPI_Comm_rank(MPI_COMM_WORLD, &world.rank);
    MPI_Comm_size(MPI_COMM_WORLD, &world.count);
    meet_neighbours();
    if (world.rank)
        console_hold();
    if (threading < MPI_THREAD_SERIALIZED)
        return FAIL(EXIT_FAILED, "this MPI takes no calls from threads: use one that does");
    if (has_missed_its_launcher())
        return FAIL(EXIT_FAILED,
                    "several tasks were started, but MPI sees only one: use srun "
                    "--mpi=pmix, or the mpirun of the MPI that voxmill was built with");
    return EXIT_DONE;
}

int ranks_own(void)
{
    return world.rank;
}

int ranks_count(void)
{
    return world.count;
}

exit_status ranks_share_node(vxm_context_options *options)
{
    vxm_error error;
    vxm_context_options whole = *options;
    TRY(console_outcome(vxm_context_defaults(&whole, &error), &error));
    if (!options->memory)
        options->memory = whole.memory / (uint64_t)ranks_on_node;
    if (!options->threads)
        options->threads = (whole.threads + ranks_on_same_cores - 1) / ranks_on_same_cores;
    return EXIT_DONE;
}

void ranks_join(vxm_context *context)
{
    vxm_context_join(context, &world);
}

int ranks_of_device(const vxm_report *report, size_t index)
{
    return vxm_report_rank(report, index);
}

static bool is_to_stop(const void *user)
{
    return interrupt_pending();
}

bool ranks_send(int to, void *data, size_t bytes)
{
    return post_send(TAG_BATCH, (vxm_message){to, data, (int64_t)bytes}, is_to_stop, NULL);
}

void *ranks_receive(int *from, size_t *bytes)
{
    vxm_message message = {.rank = VXM_ANY_RANK};
    if (!post_receive(TAG_BATCH, &message, is_to_stop, is_to_stop, NULL))
        return NULL;
    *from = message.rank;
    *bytes = (size_t)message.bytes;
    return message.data;
}
