/* Each band of adjacent voxels has a slot of its full size, which starts with the number of its
 * runs. That is 0 if the voxels follow as they are: when the runs would be no shorter, or the band
 * came in parts. So any box can be written without a lock or an index. */
#include "io/layout/run_store.h"

#include <stddef.h>
#include <stdlib.h>

#include "io/codec/runs.h"
#include "io/layout/chunks.h"
#include "io/layout/spill.h"

#define BAND_BYTES (VXM_RAW_THREAD_BYTES / 2)

typedef struct run_store {
    vxm_reader reader;
    vxm_writer writer;
    atomic_int users;
    vxm_file file;
    vxm_chunk_grid grid;
} run_store;

/* A slot's start, as it lies in a workspace's `bytes`. */
typedef struct slot {
    int64_t run_count;
    vxm_voxel_run runs[];
} slot;

typedef struct band {
    int64_t offset, bytes;
    slot *slot;
    char *voxels;
    vxm_raw_layout as_they_are;
} band;

static int64_t slot_bytes(const vxm_chunk_grid *grid)
{
    return (int64_t)sizeof(slot) + grid->bytes;
}

static vxm_status open_band(const vxm_chunk_grid *grid, const vxm_chunk_part *part, band *made,
                            vxm_error *error)
{
    VXM_TRY(vxm_buffer_resize(&part->workspace->bytes, slot_bytes(grid), error));
    VXM_TRY(vxm_buffer_resize(&part->workspace->voxels, grid->bytes + 2 * VXM_RUN_SLACK, error));
    const vxm_box box = vxm_chunk_box(grid, part->index);
    *made = (band){vxm_chunk_number(grid, part->index) * slot_bytes(grid),
                   vxm_product(box.count, grid->ndim) * grid->layout.item,
                   (slot *)part->workspace->bytes.data, part->workspace->voxels.data, grid->layout};
    made->as_they_are.offset = made->offset + (int64_t)sizeof(slot);
    return VXM_OK;
}

static vxm_status write_part(void *user, const vxm_chunk_part *part, vxm_error *error)
{
    const run_store *self = user;
    const vxm_chunk_grid *grid = &self->grid;
    const int item = (int)grid->layout.item;
    band to;
    VXM_TRY(open_band(grid, part, &to, error));
    to.slot->run_count = 0;
    if (vxm_product(part->box.count, grid->ndim) * item == to.bytes) {
        VXM_TRY(vxm_copy_strided(NULL, grid->ndim, part->box.count, (size_t)item, to.voxels,
                                 grid->layout.strides, part->data, part->strides, error));
        const int64_t most = to.bytes / (int64_t)sizeof(vxm_voxel_run);
        to.slot->run_count =
            most ? vxm_find_runs(to.voxels, to.bytes, item, to.slot->runs, most) : 0;
    }
    if (!to.slot->run_count)
        return vxm_raw_write(&self->file, &to.as_they_are, &part->box, part->data, part->strides,
                             NULL, error);
    return vxm_file_write(&self->file, to.slot,
                          (int64_t)sizeof(slot) +
                              to.slot->run_count * (int64_t)sizeof(vxm_voxel_run),
                          to.offset, error);
}

static vxm_status read_part(void *user, const vxm_chunk_part *part, vxm_error *error)
{
    const run_store *self = user;
    const vxm_chunk_grid *grid = &self->grid;
    band from;
    VXM_TRY(open_band(grid, part, &from, error));
    VXM_TRY(vxm_file_read(&self->file, from.slot, sizeof(slot), from.offset, error));
    const int64_t count = from.slot->run_count;
    if (!count)
        return vxm_raw_read(&self->file, &from.as_they_are, &part->box, part->data, part->strides,
                            NULL, error);
    VXM_TRY(vxm_file_read(&self->file, from.slot->runs, count * (int64_t)sizeof(vxm_voxel_run),
                          from.as_they_are.offset, error));
    vxm_expand_runs(from.slot->runs, count, from.voxels, from.bytes);
    int64_t strides[VXM_MAX_AXES];
    for (int a = 0; a < grid->ndim; a++) {
        from.voxels += part->box.start[a] * grid->layout.strides[a];
        strides[a] = part->box.step[a] * grid->layout.strides[a];
    }
    return vxm_copy_strided(NULL, grid->ndim, part->box.count, (size_t)grid->layout.item,
                            part->data, part->strides, from.voxels, strides, error);
}

static run_store *store_of(vxm_writer *writer)
{
    return (run_store *)((char *)writer - offsetof(run_store, writer));
}

static vxm_status read_box(vxm_reader *reader, const vxm_box *box, void *data,
                           const int64_t *strides, const vxm_threads *threads, vxm_error *error)
{
    run_store *self = (run_store *)reader;
    return vxm_each_chunk(&self->grid, box, data, strides, threads, read_part, self, error);
}

static vxm_status write_box(vxm_writer *writer, const vxm_box *box, const void *data,
                            const int64_t *strides, const vxm_threads *threads, vxm_error *error)
{
    run_store *self = store_of(writer);
    return vxm_each_chunk(&self->grid, box, (void *)data, strides, threads, write_part, self,
                          error);
}

static void close_reader(vxm_reader *reader)
{
    run_store *self = (run_store *)reader;
    if (atomic_fetch_sub(&self->users, 1) > 1)
        return;
    vxm_chunk_grid_rest(&self->grid);
    vxm_file_close(&self->file);
    free(self);
}

static void close_writer(vxm_writer *writer)
{
    close_reader(&store_of(writer)->reader);
}

vxm_status vxm_run_store_open(const char *folder, const vxm_image_info *info, vxm_writer **writer,
                              vxm_reader **reader, vxm_error *error)
{
    static const vxm_reader_ops reader_ops = {.read = read_box, .close = close_reader};
    static const vxm_writer_ops writer_ops = {.write = write_box, .close = close_writer};
    run_store *made = calloc(1, sizeof *made);
    if (!made)
        return VXM_FAIL_MEMORY(error);
    int64_t room = BAND_BYTES / (int64_t)vxm_type_size(info->type);
    for (int a = info->ndim - 1; a >= 0; a--) {
        made->grid.chunk[a] = vxm_clamp(room, 1, info->shape[a]);
        room /= info->shape[a];
    }
    vxm_chunk_grid_init(&made->grid, info, (int)vxm_type_size(info->type), NULL);
    made->reader = (vxm_reader){.ops = &reader_ops,
                                .format = "spill",
                                .info = *info,
                                .chunk = {1, 1, 1, 1, 1, 1},
                                .thread_bytes = 2 * VXM_RAW_THREAD_BYTES};
    made->writer.ops = &writer_ops;
    atomic_init(&made->users, 2);
    *writer = &made->writer;
    *reader = &made->reader;
    const int64_t bytes = vxm_chunk_count(&made->grid) * slot_bytes(&made->grid);
    VXM_TRY(vxm_open_scratch_file(folder, &made->file, error));
    VXM_TRY(vxm_file_check_growth(&made->file, bytes, 0, made->file.name, error));
    return vxm_file_resize(&made->file, bytes, error);
}
