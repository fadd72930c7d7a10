/* Reading boxes through the servers. A box is cut between chunks into tasks, each of which one
 * server takes, so that no chunk is decoded twice. A task is fetched in pieces, through the two
 * halves of the shared memory in turn: the server fills one while we empty the other. */
#include <stdio.h>
#include <stdlib.h>

#include "io/formats/plugin/reading.h"
#include "io/layout/selection.h"

#define PIECE_BYTES (VXM_CHILD_SHARED_BYTES / 2)
#define TASK_BYTES (8 * PIECE_BYTES)

typedef struct box_read {
    vxm_plugin_reader *from;
    const vxm_box *box;
    char *data;
    const int64_t *strides;
    const atomic_bool *cancel;
    int64_t extent[VXM_MAX_AXES]; /* of a task in the image: whole chunks */
    int64_t cuts[VXM_MAX_AXES];
} box_read;

static vxm_status ask_for_piece(const box_read *job, vxm_server *server, const vxm_box *part,
                                const vxm_block_walk *piece, int64_t place, vxm_error *error)
{
    vxm_text text = {0};
    char *request;
    vxm_text_add(&text, "read %s %lld", job->from->subject, (long long)place);
    for (int a = 0; a < piece->ndim; a++) {
        const long long start = part->start[a] + piece->first[a] * part->step[a];
        vxm_text_add(&text, " %lld %lld %lld", start, (long long)piece->count[a],
                     (long long)part->step[a]);
    }
    vxm_text_add(&text, "\n");
    VXM_TRY(vxm_text_finish(&text, &request, error));
    vxm_server_ask(server, request);
    free(request);
    return VXM_OK;
}

static vxm_status take_piece(const box_read *job, const vxm_block_walk *piece, const char *from,
                             char *to, vxm_error *error)
{
    const vxm_stored *stored = &job->from->stored;
    int64_t dense[VXM_MAX_AXES];
    vxm_dense_strides(piece->ndim, piece->count, stored->bytes, dense);
    for (int a = 0; a < piece->ndim; a++)
        to += piece->first[a] * job->strides[a];
    if (vxm_stored_converts(stored))
        return vxm_unpack(stored, job->from->name, piece->ndim, piece->count, to, job->strides,
                          from, dense, error);
    return vxm_copy_strided(NULL, piece->ndim, piece->count, (size_t)stored->bytes, to,
                            job->strides, from, dense, error);
}

static vxm_status fetch(const box_read *job, vxm_server *server, const vxm_box *part, char *to,
                        vxm_error *error)
{
    vxm_block_walk next = vxm_cut_blocks(job->from->reader.info.ndim, part->count, NULL,
                                         PIECE_BYTES / job->from->stored.bytes);
    VXM_TRY(ask_for_piece(job, server, part, &next, 0, error));
    for (int64_t place = 0; server->owed; place = PIECE_BYTES - place) {
        const vxm_block_walk piece = next;
        if (vxm_next_block(&next))
            VXM_TRY(ask_for_piece(job, server, part, &next, PIECE_BYTES - place, error));
        VXM_TRY(vxm_server_hear(server, &job->from->client, job->cancel, NULL, error));
        VXM_TRY(take_piece(job, &piece, server->child.shared + place, to, error));
    }
    return VXM_OK;
}

static vxm_status read_task(void *user, int64_t task, int thread, vxm_error *error)
{
    const box_read *job = user;
    vxm_box part = *job->box;
    char *to = job->data;
    for (int a = job->from->reader.info.ndim - 1; a >= 0; a--) {
        const int64_t low = (part.start[a] / job->extent[a] + task % job->cuts[a]) * job->extent[a];
        const vxm_selection all = {part.start[a], part.count[a], part.step[a], job->strides[a]},
                            own = vxm_selection_within(all, low, low + job->extent[a], &to);
        if (!own.count)
            return VXM_OK;
        part.start[a] = own.start;
        part.count[a] = own.count;
        task /= job->cuts[a];
    }
    vxm_server *server;
    VXM_TRY(vxm_server_borrow(&job->from->client, job->cancel, &server, error));
    const vxm_status status = fetch(job, server, &part, to, error);
    vxm_server_give_back(server);
    atomic_store(&job->from->is_held, true);
    return status;
}

/* Returns the number of tasks. They grow from the last axis on, up to about TASK_BYTES or a
 * thread's share of the box. A stream is one task, which keeps its order. */
static int64_t cut_into_tasks(box_read *job, int thread_count)
{
    const vxm_reader *reader = &job->from->reader;
    const vxm_box *box = job->box;
    const int64_t box_bytes = vxm_product(box->count, reader->info.ndim) * job->from->stored.bytes;
    const int64_t task_bytes = vxm_clamp(box_bytes / thread_count, PIECE_BYTES / 2, TASK_BYTES);
    int64_t within[VXM_MAX_AXES] = {0}, tasks = 1;
    for (int a = 0; a < reader->info.ndim; a++)
        within[a] = vxm_min(box->count[a], vxm_ceil_div(reader->chunk[a], box->step[a]));
    for (int a = reader->info.ndim - 1; a >= 0; a--) {
        const int64_t bytes =
            vxm_size_mul(vxm_product(within, reader->info.ndim), job->from->stored.bytes);
        const int64_t wanted = within[a] * vxm_max(1, task_bytes / bytes);
        const bool is_whole = reader->streams || wanted > box->count[a];
        job->extent[a] =
            is_whole ? reader->info.shape[a]
                     : vxm_max(1, wanted * box->step[a] / reader->chunk[a]) * reader->chunk[a];
        within[a] = is_whole ? box->count[a] : wanted;
        const int64_t last = box->start[a] + (box->count[a] - 1) * box->step[a];
        job->cuts[a] = last / job->extent[a] - box->start[a] / job->extent[a] + 1;
        tasks *= job->cuts[a];
    }
    return tasks;
}

static vxm_status read_stored(const vxm_plugin_reader *from, vxm_box box, char *data,
                              const int64_t *strides, const vxm_threads *threads, vxm_error *error)
{
    int64_t turned[VXM_MAX_AXES] = {0};
    for (int a = 0; a < from->layout.ndim; a++) {
        turned[a] = from->is_reversed[a] ? -strides[a] : strides[a];
        if (!from->is_reversed[a])
            continue;
        const int64_t last = box.start[a] + (box.count[a] - 1) * box.step[a];
        box.start[a] = from->reader.info.shape[a] - 1 - last;
        data += (box.count[a] - 1) * strides[a];
    }
    return vxm_direct_read(&from->file, &from->layout, &from->stored, &box, data, turned, threads,
                           error);
}

static vxm_status read_box(vxm_reader *reader, const vxm_box *box, void *data,
                           const int64_t *strides, const vxm_threads *threads, vxm_error *error)
{
    vxm_plugin_reader *from = (vxm_plugin_reader *)reader;
    if (from->page_offsets)
        return read_stored(from, *box, data, strides, threads, error);
    box_read job = {from, box, data, strides, .cancel = threads ? threads->cancel : NULL};
    const int64_t tasks = cut_into_tasks(&job, threads && threads->pool ? threads->count : 1);
    const vxm_status status = vxm_parallel(threads, tasks, read_task, &job, error);
    /* A file that has changed is the cause of whatever its library made of that. */
    if (status == VXM_ERROR_IO)
        VXM_TRY(vxm_input_stamps_check(&reader->input_stamps, error));
    return status;
}

/* A server that is busy now closes the image once it has opened a few others. */
static void rest(vxm_reader *reader)
{
    vxm_plugin_reader *from = (vxm_plugin_reader *)reader;
    char request[32];
    if (!atomic_exchange(&from->is_held, false))
        return;
    snprintf(request, sizeof request, "close %llu\n", (unsigned long long)from->number);
    vxm_servers_tell(&from->client, request);
}

static void close_reader(vxm_reader *reader)
{
    vxm_plugin_reader *from = (vxm_plugin_reader *)reader;
    rest(reader);
    vxm_file_close(&from->file);
    free(from->page_offsets);
    free(from->subject);
    free(from->name);
    free(from);
}

const vxm_reader_ops vxm_plugin_reader_ops = {read_box, close_reader, rest};
