#include "run/desk.h"

#include <stdlib.h>
#include <string.h>

#include "io/journal.h"
#include "io/sync.h"

typedef enum errand { DRAW, WRITE, LEAVE } errand;

/* Starts each message to the desk. The voxels of a box follow it, in C order. */
typedef struct slip {
    errand errand;
    int result;
    vxm_box box;
} slip;

static vxm_status write_for_rank(const vxm_course *course, const slip *asked, vxm_error *error)
{
    const vxm_port *port = &course->results[asked->result];
    const vxm_crew crew = {course->pool, course->write_lanes, .cancel = course->link.stop};
    int64_t strides[VXM_MAX_AXES] = {0};
    vxm_dense_strides(port->image.ndim, asked->box.count, vxm_item_bytes(port->image.type),
                      strides);
    return port->writer->ops->write(port->writer, &asked->box, asked + 1, strides, &crew, error);
}

static vxm_status serve(vxm_desk *desk, vxm_error *error)
{
    const vxm_link *link = &desk->course->link;
    vxm_status status = VXM_OK;
    for (int working = vxm_rank_count(link) - 1; working && status == VXM_OK;) {
        vxm_message message = {.rank = VXM_ANY_RANK};
        VXM_TRY(link->cluster->receive(link->cluster, VXM_TO_DESK, &message, link->stop, error));
        const slip *asked = (const slip *)message.data;
        if (asked->errand == DRAW) {
            const int64_t lot = atomic_fetch_add(&desk->next_lot, 1);
            status = vxm_send(link, message.rank, VXM_FROM_DESK, &lot, sizeof lot, error);
        } else if (asked->errand == WRITE) {
            status = write_for_rank(desk->course, asked, error);
        } else {
            working--;
        }
        free(message.data);
    }
    return status;
}

static void *keep_desk(void *user)
{
    vxm_desk *desk = user;
    desk->status = serve(desk, &desk->error);
    if (desk->status != VXM_OK)
        atomic_store(&desk->course->monitor->stop, true);
    return NULL;
}

vxm_status vxm_desk_open(vxm_desk *desk, const vxm_course *course, vxm_error *error)
{
    desk->course = course;
    desk->has_thread = false;
    atomic_init(&desk->next_lot, vxm_rank_count(&course->link));
    if (!course->link.cluster || vxm_rank(&course->link))
        return VXM_OK;
    desk->has_thread = vxm_thread_start(&desk->thread, keep_desk, desk);
    return desk->has_thread ? VXM_OK : VXM_FAIL_THREAD(error);
}

static vxm_status ask(const vxm_link *link, errand wanted, vxm_error *error)
{
    const slip asked = {.errand = wanted};
    return vxm_send(link, 0, VXM_TO_DESK, &asked, sizeof asked, error);
}

/* Rank 0 names the outputs, but it cannot sync the files that lie in another machine's cache. */
static vxm_status sync_and_leave(const vxm_course *course, vxm_error *error)
{
    for (int r = 0; r < course->plan->pass.result_count; r++) {
        const vxm_writer *writer = course->results[r].writer;
        const char *folder = writer && writer->journal ? vxm_journal_folder(writer->journal) : NULL;
        if (folder)
            VXM_TRY(vxm_sync_file_system(folder, folder, error));
    }
    return ask(&course->link, LEAVE, error);
}

vxm_status vxm_desk_close(vxm_desk *desk, vxm_status status, vxm_error *error)
{
    const vxm_link *link = &desk->course->link;
    if (!desk->has_thread)
        return status == VXM_OK && vxm_rank(link) ? sync_and_leave(desk->course, error) : status;
    if (status != VXM_OK)
        atomic_store(&desk->course->monitor->stop, true);
    pthread_join(desk->thread, NULL);
    const bool is_cause = desk->status != VXM_OK && (status == VXM_OK || status == VXM_CANCELLED);
    return is_cause ? VXM_FAIL(error, desk->status, "%s", desk->error.message) : status;
}

vxm_status vxm_desk_draw(vxm_desk *desk, int64_t *lot, vxm_error *error)
{
    const vxm_link *link = &desk->course->link;
    if (!vxm_rank(link)) {
        *lot = atomic_fetch_add(&desk->next_lot, 1);
        return VXM_OK;
    }
    VXM_TRY(ask(link, DRAW, error));
    return vxm_receive(link, 0, VXM_FROM_DESK, lot, sizeof *lot, error);
}

typedef struct funnel {
    vxm_writer writer;
    vxm_link link;
    int result, ndim;
    int64_t item;
} funnel;

static vxm_status send_block(const funnel *to, const vxm_box *box, const vxm_blocks *blocks,
                             const char *data, const int64_t *strides, const vxm_crew *crew,
                             vxm_error *error)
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
    const vxm_status status = vxm_copy_strided(crew, to->ndim, blocks->count, (size_t)to->item,
                                               asked + 1, dense, data, strides, error);
    if (status != VXM_OK) {
        free(asked);
        return status;
    }
    return to->link.cluster->send(to->link.cluster, VXM_TO_DESK,
                                  (vxm_message){0, (char *)asked, bytes}, to->link.stop, error);
}

static vxm_status send_box(vxm_writer *writer, const vxm_box *box, const void *data,
                           const int64_t *strides, const vxm_crew *crew, vxm_error *error)
{
    const funnel *to = (funnel *)writer;
    vxm_blocks blocks =
        vxm_cut_blocks(to->ndim, box->count, writer->chunk, VXM_LARGEST_MESSAGE / to->item);
    do
        VXM_TRY(send_block(to, box, &blocks, data, strides, crew, error));
    while (vxm_next_block(&blocks));
    return VXM_OK;
}

static void close_funnel(vxm_writer *writer)
{
    free(writer);
}

vxm_status vxm_funnel_open(const vxm_link *link, int result, const vxm_image *image,
                           const int64_t *chunk, vxm_writer **writer, vxm_error *error)
{
    static const vxm_writer_ops ops = {.write = send_box, .close = close_funnel};
    funnel *made = malloc(sizeof *made);
    if (!made)
        return VXM_FAIL_MEMORY(error);
    *made = (funnel){{.ops = &ops}, *link, result, image->ndim, vxm_item_bytes(image->type)};
    for (int a = 0; a < VXM_MAX_AXES; a++)
        made->writer.chunk[a] = chunk ? vxm_max(chunk[a], 1) : 1;
    *writer = &made->writer;
    return VXM_OK;
}
