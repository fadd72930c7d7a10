#include "run/coordinator.h"

#include <stdlib.h>
#include <string.h>

#include "io/storage/journal.h"
#include "io/storage/sync.h"

typedef enum errand { DRAW, WRITE, LEAVE } errand;

/* Starts each message to the coordinator. The voxels of a box follow it, in C order. */
typedef struct slip {
    errand errand;
    int result;
    vxm_box box;
} slip;

static vxm_status write_for_rank(const vxm_pass_run *run, const slip *asked, vxm_error *error)
{
    const vxm_endpoint *endpoint = &run->results[asked->result];
    const vxm_threads threads = {run->pool, run->write_threads, .cancel = run->link.stop};
    int64_t strides[VXM_MAX_AXES] = {0};
    vxm_dense_strides(endpoint->image.ndim, asked->box.count, vxm_item_bytes(endpoint->image.type),
                      strides);
    return endpoint->writer->ops->write(endpoint->writer, &asked->box, asked + 1, strides, &threads,
                                        error);
}

static vxm_status serve(vxm_coordinator *coordinator, vxm_error *error)
{
    const vxm_link *link = &coordinator->run->link;
    vxm_status status = VXM_OK;
    for (int working = vxm_rank_count(link) - 1; working && status == VXM_OK;) {
        vxm_message message = {.rank = VXM_ANY_RANK};
        VXM_TRY(
            link->cluster->receive(link->cluster, VXM_TO_COORDINATOR, &message, link->stop, error));
        const slip *asked = (const slip *)message.data;
        if (asked->errand == DRAW) {
            const int64_t batch = atomic_fetch_add(&coordinator->next_batch, 1);
            status =
                vxm_send(link, message.rank, VXM_FROM_COORDINATOR, &batch, sizeof batch, error);
        } else if (asked->errand == WRITE) {
            status = write_for_rank(coordinator->run, asked, error);
        } else {
            working--;
        }
        free(message.data);
    }
    return status;
}

static void *run_coordinator(void *user)
{
    vxm_coordinator *coordinator = user;
    coordinator->status = serve(coordinator, &coordinator->error);
    if (coordinator->status != VXM_OK)
        atomic_store(&coordinator->run->monitor->stop, true);
    return NULL;
}

vxm_status vxm_coordinator_open(vxm_coordinator *coordinator, const vxm_pass_run *run,
                                vxm_error *error)
{
    coordinator->run = run;
    coordinator->has_thread = false;
    atomic_init(&coordinator->next_batch, vxm_rank_count(&run->link));
    if (!run->link.cluster || vxm_rank(&run->link))
        return VXM_OK;
    coordinator->has_thread = vxm_thread_start(&coordinator->thread, run_coordinator, coordinator);
    return coordinator->has_thread ? VXM_OK : VXM_FAIL_THREAD(error);
}

static vxm_status ask(const vxm_link *link, errand wanted, vxm_error *error)
{
    const slip asked = {.errand = wanted};
    return vxm_send(link, 0, VXM_TO_COORDINATOR, &asked, sizeof asked, error);
}

/* Rank 0 names the outputs, but it cannot sync the files that lie in another machine's cache. */
static vxm_status sync_and_leave(const vxm_pass_run *run, vxm_error *error)
{
    for (int r = 0; r < run->plan->pass.result_count; r++) {
        const vxm_writer *writer = run->results[r].writer;
        const char *folder = writer && writer->journal ? vxm_journal_folder(writer->journal) : NULL;
        if (folder)
            VXM_TRY(vxm_sync_file_system(folder, folder, error));
    }
    return ask(&run->link, LEAVE, error);
}

vxm_status vxm_coordinator_close(vxm_coordinator *coordinator, vxm_status status, vxm_error *error)
{
    const vxm_link *link = &coordinator->run->link;
    if (!coordinator->has_thread)
        return status == VXM_OK && vxm_rank(link) ? sync_and_leave(coordinator->run, error)
                                                  : status;
    if (status != VXM_OK)
        atomic_store(&coordinator->run->monitor->stop, true);
    pthread_join(coordinator->thread, NULL);
    const bool is_cause =
        coordinator->status != VXM_OK && (status == VXM_OK || status == VXM_CANCELLED);
    return is_cause ? VXM_FAIL(error, coordinator->status, "%s", coordinator->error.message)
                    : status;
}

vxm_status vxm_next_batch_number(vxm_coordinator *coordinator, int64_t *batch, vxm_error *error)
{
    const vxm_link *link = &coordinator->run->link;
    if (!vxm_rank(link)) {
        *batch = atomic_fetch_add(&coordinator->next_batch, 1);
        return VXM_OK;
    }
    VXM_TRY(ask(link, DRAW, error));
    return vxm_receive(link, 0, VXM_FROM_COORDINATOR, batch, sizeof *batch, error);
}

typedef struct remote_writer {
    vxm_writer writer;
    vxm_link link;
    int result, ndim;
    int64_t item;
} remote_writer;

static vxm_status send_block(const remote_writer *to, const vxm_box *box,
                             const vxm_block_walk *blocks, const char *data, const int64_t *strides,
                             const vxm_threads *threads, vxm_error *error)
{
    const int64_t bytes = (int64_t)sizeof(slip) + to->item * vxm_product(blocks->count, to->ndim);
    slip *asked = malloc((size_t)bytes);
    if (!asked)
        return VXM_FAIL_MEMORY(error);
    *asked = (slip){WRITE, to->result, *box};
    for (int a = 0; a < to->ndim; a++) {
        asked->box.start[a] += blocks->first[a];
        asked->box.count[a] = blocks->count[a];
        data += blocks->first[a] * strides[a];
    }
    int64_t dense[VXM_MAX_AXES] = {0};
    vxm_dense_strides(to->ndim, blocks->count, to->item, dense);
    const vxm_status status = vxm_copy_strided(threads, to->ndim, blocks->count, (size_t)to->item,
                                               asked + 1, dense, data, strides, error);
    if (status != VXM_OK) {
        free(asked);
        return status;
    }
    return to->link.cluster->send(to->link.cluster, VXM_TO_COORDINATOR,
                                  (vxm_message){0, (char *)asked, bytes}, to->link.stop, error);
}

static vxm_status send_box(vxm_writer *writer, const vxm_box *box, const void *data,
                           const int64_t *strides, const vxm_threads *threads, vxm_error *error)
{
    const remote_writer *to = (remote_writer *)writer;
    vxm_block_walk blocks =
        vxm_cut_blocks(to->ndim, box->count, writer->chunk, VXM_LARGEST_MESSAGE / to->item);
    do
        VXM_TRY(send_block(to, box, &blocks, data, strides, threads, error));
    while (vxm_next_block(&blocks));
    return VXM_OK;
}

static void close_remote_writer(vxm_writer *writer)
{
    free(writer);
}

vxm_status vxm_remote_writer_open(const vxm_link *link, int result, const vxm_image *image,
                                  const int64_t *chunk, vxm_writer **writer, vxm_error *error)
{
    static const vxm_writer_ops ops = {.write = send_box, .close = close_remote_writer};
    remote_writer *made = malloc(sizeof *made);
    if (!made)
        return VXM_FAIL_MEMORY(error);
    *made = (remote_writer){{.ops = &ops}, *link, result, image->ndim, vxm_item_bytes(image->type)};
    for (int a = 0; a < VXM_MAX_AXES; a++)
        made->writer.chunk[a] = chunk ? vxm_max(chunk[a], 1) : 1;
    *writer = &made->writer;
    return VXM_OK;
}
