/* Each band of adjacent voxels has a slot of its full size, which starts with the number of its
 * runs. That is 0 if the voxels follow as they are: when the runs would be no shorter, or the band
 * came in parts. So any box can be written without a lock or an index. */
#include "io/layout/run_store.h"

#include "io/codec/runs.h"
#include "io/layout/chunks.h"
#include "io/layout/spill.h"

#define BAND_BYTES (VXM_RAW_THREAD_BYTES / 2)

typedef struct run_store {
    vxm_spill spill;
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
        return vxm_raw_write(&self->spill.file, &to.as_they_are, &part->box, part->data,
                             part->strides, NULL, error);
    return vxm_file_write(&self->spill.file, to.slot,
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
    VXM_TRY(vxm_file_read(&self->spill.file, from.slot, sizeof(slot), from.offset, error));
    const int64_t count = from.slot->run_count;
    if (!count)
        return vxm_raw_read(&self->spill.file, &from.as_they_are, &part->box, part->data,
                            part->strides, NULL, error);
    VXM_TRY(vxm_file_read(&self->spill.file, from.slot->runs,
                          count * (int64_t)sizeof(vxm_voxel_run), from.as_they_are.offset, error));
    int64_t strides[VXM_MAX_AXES], first = 0, span = grid->layout.item;
    for (int a = 0; a < grid->ndim; a++) {
        strides[a] = part->box.step[a] * grid->layout.strides[a];
        first += part->box.start[a] * grid->layout.strides[a];
        span += (part->box.count[a] - 1) * strides[a];
    }
    vxm_expand_runs(from.slot->runs, count, from.voxels, first, first + span);
    return vxm_copy_strided(NULL, grid->ndim, part->box.count, (size_t)grid->layout.item,
                            part->data, part->strides, from.voxels + first, strides, error);
}

static vxm_status move(vxm_spill *spill, bool writes, const vxm_box *box, void *data,
                       const int64_t *strides, const vxm_threads *threads, vxm_error *error)
{
    run_store *self = (run_store *)spill;
    return vxm_each_chunk(&self->grid, box, data, strides, threads, writes ? write_part : read_part,
                          self, error);
}

static vxm_status make_room(vxm_spill *spill, vxm_error *error)
{
    const vxm_image_info *info = &spill->reader.info;
    vxm_chunk_grid *grid = &((run_store *)spill)->grid;
    int64_t room = BAND_BYTES / (int64_t)vxm_type_size(info->type);
    for (int a = info->ndim - 1; a >= 0; a--) {
        grid->chunk[a] = vxm_clamp(room, 1, info->shape[a]);
        room /= info->shape[a];
    }
    vxm_chunk_grid_init(grid, info, (int)vxm_type_size(info->type), NULL);
    const int64_t bytes = vxm_chunk_count(grid) * slot_bytes(grid);
    VXM_TRY(vxm_file_check_growth(&spill->file, bytes, 0, spill->file.name, error));
    return vxm_file_resize(&spill->file, bytes, error);
}

static void rest(vxm_spill *spill)
{
    vxm_chunk_grid_rest(&((run_store *)spill)->grid);
}

vxm_status vxm_run_store_open(const char *folder, const vxm_image_info *info, vxm_writer **writer,
                              vxm_reader **reader, vxm_error *error)
{
    static const vxm_spill_kind runs = {move, make_room, rest, 2 * VXM_RAW_THREAD_BYTES};
    return vxm_spill_open_as(&runs, sizeof(run_store), folder, info, writer, reader, error);
}
