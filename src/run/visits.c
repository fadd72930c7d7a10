/* One visit of a sweep to a slab: its pieces and faces are moved, and the kernel called for each
 * phase. */
#include <string.h>

#include "io/layout/raw.h"
#include "run/sweeper.h"

static vxm_site site_of(const vxm_sweeper *self, vxm_queue queue)
{
    const vxm_pass_run *run = &self->execution->run;
    const int64_t threads = self->execution->context->threads;
    return (vxm_site){
        .device = self->worker->device,
        .queue = queue,
        .threads = {run->pool,
                    (int)(queue == VXM_COMPUTE
                              ? threads
                              : vxm_min(threads, VXM_FREE_THREAD_BYTES / VXM_RAW_THREAD_BYTES)),
                    .cancel = &run->monitor->stop},
        .isa = run->isa,
        .held = &self->worker->indices};
}

/* `first` is the index of the view's first voxel in the image's value. */
static vxm_status transfer(const vxm_sweeper *self, const vxm_placed_image *image, vxm_queue queue,
                           const int64_t *first, const vxm_view *view, vxm_error *error)
{
    static const vxm_feed whole = {.step = {1, 1, 1, 1, 1, 1}};
    vxm_endpoint endpoint = image->endpoint;
    const bool loads = queue == VXM_UPLOAD;
    endpoint.reader = loads ? endpoint.reader : NULL;
    endpoint.writer = loads ? NULL : endpoint.writer;
    const vxm_endpoint_traits traits = vxm_traits_of(&endpoint);
    const vxm_channel channel = {&endpoint, loads ? &whole : NULL,
                                 vxm_route_of(&traits, false, self->worker->device), self->worker,
                                 .site = site_of(self, queue)};
    int64_t within[VXM_AXES];
    for (int a = 0; a < VXM_AXES; a++)
        within[a] = first[a] - image->origin[a];
    return loads ? vxm_load_box(&channel, within, view, error)
                 : vxm_store_box(&channel, within, view, &(vxm_write_progress){0}, error);
}

static vxm_call call_for(const vxm_sweeper *self, vxm_visit *visit)
{
    return (vxm_call){.site = site_of(self, VXM_COMPUTE),
                      .node = self->node,
                      .out[0].memory = self->worker->buffers[VXM_RESULT_SLOTS],
                      .visit = visit,
                      .scratch = self->worker->buffers[VXM_SCRATCH]};
}

static vxm_status run_phase(const vxm_call *call, vxm_phase phase, vxm_error *error)
{
    vxm_device *device = call->site.device;
    if (atomic_load(call->site.threads.cancel))
        return VXM_FAIL_CANCELLED(error);
    call->visit->phase = phase;
    VXM_TRY(device->ops->finish(device, VXM_UPLOAD, error));
    VXM_TRY(
        (device->runs_on_host ? call->node->op->run.cpu : call->node->op->run.gpu)(call, error));
    return device->ops->finish(device, VXM_COMPUTE, error);
}

/* ---- Pieces ---- */

/* The box of the piece that starts at that position. */
static vxm_bounds piece_at(const vxm_sweeper *self, int64_t start, int64_t end)
{
    vxm_bounds piece;
    memcpy(piece.first, self->first, sizeof piece.first);
    piece.first[self->node->sweeps->axis] = start;
    vxm_count_positions(self, vxm_min(self->piece_depth, end - start), piece.count);
    return piece;
}

/* Gives the call views of all inputs, and loads those that have a bit in `wanted`. */
static vxm_status load_piece(const vxm_sweeper *self, vxm_bounds piece, unsigned wanted,
                             vxm_call *call, vxm_error *error)
{
    const vxm_node *node = self->node;
    for (int i = 0; i <= node->operand_count; i++) {
        const vxm_image *image = (i ? node->operands[i - 1].value : node->input)->image;
        vxm_view *view = i ? &call->operand[i - 1] : &call->in;
        vxm_bounds own;
        for (int a = 0; a < VXM_AXES; a++) {
            own.first[a] = image->shape[a] > 1 ? piece.first[a] : 0;
            own.count[a] = image->shape[a] > 1 ? piece.count[a] : 1;
        }
        *view =
            vxm_dense_view(self->worker->buffers[VXM_FEED_SLOTS + i], 0, image->type, own.count);
        if (wanted >> i & 1)
            VXM_TRY(transfer(self, &self->inputs[i], VXM_UPLOAD, own.first, view, error));
        for (int a = 0; a < VXM_AXES; a++) {
            view->layout.stride[a] *= own.count[a] == piece.count[a];
            view->count[a] = piece.count[a];
        }
    }
    return VXM_OK;
}

vxm_status vxm_survey_volume(vxm_sweeper *self, vxm_error *error)
{
    const vxm_sweeps *sweeps = self->node->sweeps;
    const int64_t length = self->count[sweeps->axis];
    vxm_visit visit = {.entries = 0};
    vxm_count_positions(self, self->piece_depth, visit.count);
    vxm_call call = call_for(self, &visit);
    for (int64_t start = 0; start < length; start += self->piece_depth) {
        visit.counted = self->entries_before + start + 1;
        VXM_TRY(
            load_piece(self, piece_at(self, start, length), sweeps->counted_inputs, &call, error));
        VXM_TRY(run_phase(&call, VXM_COUNT, error));
    }
    for (int64_t i = 0; i < length; i++)
        self->entries_before[i + 1] += self->entries_before[i];
    return VXM_OK;
}

static vxm_status paint(const vxm_sweeper *self, const vxm_swept_slab *slab, vxm_call *call,
                        vxm_error *error)
{
    for (int64_t start = slab->start; start < slab->end; start += self->piece_depth) {
        const vxm_bounds piece = piece_at(self, start, slab->end);
        call->out[0] = vxm_dense_view(call->out[0].memory, 0, self->node->out.type, piece.count);
        call->visit->piece_start = start - slab->start + call->visit->has_before;
        VXM_TRY(run_phase(call, VXM_PAINT, error));
        VXM_TRY(transfer(self, &self->result, VXM_DOWNLOAD, piece.first, &call->out[0], error));
    }
    return VXM_OK;
}

/* ---- Faces ---- */

static vxm_status move_face(const vxm_sweeper *self, int face, vxm_byte_range extent,
                            vxm_queue queue, vxm_error *error)
{
    const vxm_view view =
        vxm_dense_view(self->worker->buffers[VXM_RESULT_SLOTS], vxm_face_offset(self, face),
                       VXM_UINT8, (int64_t[]){1, 1, 1, 1, 1, extent.bytes});
    return extent.bytes ? transfer(self, &(vxm_placed_image){.endpoint = self->faces.endpoint},
                                   queue, (int64_t[]){0, 0, 0, 0, 0, extent.offset}, &view, error)
                        : VXM_OK;
}

/* Keeps a face that the visit has left, for the slab that will read it. */
static vxm_status store_face(vxm_sweeper *self, const vxm_visit *visit, int face,
                             vxm_byte_range *kept, vxm_swept_slab *reader, vxm_error *error)
{
    vxm_face_file *file = &self->faces;
    if (!visit->face_bytes[face])
        return VXM_OK;
    file->has_changed = kept->bytes != visit->face_bytes[face];
    if (file->has_changed) {
        *kept = (vxm_byte_range){file->allotted, visit->face_bytes[face]};
        file->allotted += kept->bytes;
    }
    VXM_TRY(move_face(self, face, *kept, VXM_DOWNLOAD, error));
    reader->is_settled &= !file->has_changed;
    return VXM_OK;
}

static vxm_status solve(vxm_sweeper *self, vxm_swept_slab *slab, const vxm_call *call,
                        vxm_error *error)
{
    vxm_visit *visit = call->visit;
    if (visit->has_before)
        VXM_TRY(move_face(self, VXM_LAST_FACE, slab[-1].faces[VXM_LAST_FACE], VXM_UPLOAD, error));
    if (visit->has_after)
        VXM_TRY(move_face(self, VXM_FIRST_FACE, slab[1].faces[VXM_FIRST_FACE], VXM_UPLOAD, error));
    VXM_TRY(run_phase(call, VXM_SOLVE, error));
    if (slab->start)
        VXM_TRY(
            store_face(self, visit, VXM_FIRST_FACE, &slab->faces[VXM_FIRST_FACE], slab - 1, error));
    if (slab->end == slab->farthest)
        return VXM_OK;
    VXM_TRY(store_face(self, visit, VXM_LAST_FACE, &slab->faces[VXM_LAST_FACE], slab + 1, error));
    return store_face(self, visit, VXM_GUESSED_FACE, &slab[1].faces[VXM_FIRST_FACE], slab, error);
}

vxm_status vxm_visit_slab(vxm_sweeper *self, vxm_swept_slab *slab, vxm_visit *visit,
                          vxm_error *error)
{
    const bool has_before = slab->start && slab[-1].is_visited,
               has_after = slab->end < slab->farthest && slab[1].is_visited;
    const int64_t first = slab->start - has_before,
                  end = has_after ? slab->end + 1 : slab->farthest;
    *visit = (vxm_visit){.entries = vxm_entries_within(self, first, end),
                         .own_end = slab->end - first,
                         .has_before = has_before,
                         .has_after = has_after,
                         .paints = visit->paints,
                         .after_bytes = has_after ? slab[1].faces[VXM_FIRST_FACE].bytes : 0,
                         .carried = visit->carried};
    vxm_count_positions(self, end - first, visit->count);
    for (int face = 0; face < VXM_FACES; face++)
        visit->face_offsets[face] = vxm_face_offset(self, face);
    vxm_call call = call_for(self, visit);
    for (int64_t start = first; start < end; start += self->piece_depth) {
        visit->piece_start = start - first;
        VXM_TRY(load_piece(self, piece_at(self, start, end), ~0U, &call, error));
        VXM_TRY(run_phase(&call, VXM_PACK, error));
    }
    VXM_TRY(solve(self, slab, &call, error));
    slab->is_visited = slab->is_settled = true;
    return visit->paints ? paint(self, slab, &call, error) : VXM_OK;
}
