#include "io/layout/reader.h"

#include <stdlib.h>
#include <string.h>

#include "base/arrays.h"
#include "io/codec/stored.h"
#include "io/storage/remote.h"

void vxm_reader_free(vxm_reader *reader)
{
    if (!reader)
        return;
    vxm_reader_free(reader->scan.flats);
    vxm_reader_free(reader->scan.darks);
    free(reader->scan.projection_frames);
    free(reader->scan.flat_frames);
    free(reader->scan.dark_frames);
    vxm_metadata_clear(&reader->metadata);
    free(reader->ids);
    vxm_input_stamps_clear(&reader->input_stamps);
    vxm_strings_clear(&reader->stores);
    vxm_strings_clear(&reader->mixture);
    reader->ops->close(reader);
}

void vxm_reader_rest(vxm_reader *reader)
{
    if (reader->ops->rest)
        reader->ops->rest(reader);
}

vxm_status vxm_read_doubles(vxm_reader *reader, double *values, vxm_error *error)
{
    const vxm_image_info *info = &reader->info;
    vxm_stored widening = vxm_stored_of(info->type);
    widening.slope = 1;
    const vxm_box box = vxm_whole_box(info);
    int64_t strides[VXM_MAX_AXES];
    /* Each voxel starts in the place of its double. */
    vxm_dense_strides(info->ndim, info->shape, sizeof *values, strides);
    VXM_TRY(reader->ops->read(reader, &box, values, strides, NULL, error));
    return vxm_unpack(&widening, "", info->ndim, info->shape, values, strides, values, strides,
                      error);
}

vxm_status vxm_reader_note_id(vxm_reader *reader, vxm_file_id id, vxm_error *error)
{
    vxm_file_id *grown = VXM_GROWN(reader->ids, reader->id_count);
    if (!grown)
        return VXM_FAIL_MEMORY(error);
    reader->ids = grown;
    reader->ids[reader->id_count++] = id;
    return VXM_OK;
}

vxm_status vxm_reader_note_file(vxm_reader *reader, const vxm_entry *file, vxm_error *error)
{
    reader->fingerprint = vxm_mix_hash(reader->fingerprint, file->fingerprint);
    return vxm_reader_note_id(reader, file->id, error);
}

vxm_status vxm_reader_note_path(vxm_reader *reader, const char *path, vxm_error *error)
{
    const vxm_entry file = vxm_entry_at(path);
    if (!file.kind)
        return VXM_OK;
    VXM_TRY(vxm_input_stamps_add(&reader->input_stamps, path, file.fingerprint, error));
    return vxm_reader_note_file(reader, &file, error);
}

vxm_status vxm_reader_note_files_of(vxm_reader *reader, const vxm_reader *other, vxm_error *error)
{
    reader->fingerprint = vxm_mix_hash(reader->fingerprint, other->fingerprint);
    for (size_t i = 0; i < other->id_count; i++)
        VXM_TRY(vxm_reader_note_id(reader, other->ids[i], error));
    return vxm_input_stamps_add_all(&reader->input_stamps, &other->input_stamps, error);
}

static int compare_ids(const void *left, const void *right)
{
    const vxm_file_id *a = left, *b = right;
    if (a->device != b->device)
        return a->device < b->device ? -1 : 1;
    return (a->inode > b->inode) - (a->inode < b->inode);
}

void vxm_reader_sort_files(vxm_reader *reader)
{
    if (reader->id_count)
        qsort(reader->ids, reader->id_count, sizeof *reader->ids, compare_ids);
}

bool vxm_reader_uses_file(const vxm_reader *reader, vxm_file_id id)
{
    return reader->id_count && bsearch(&id, reader->ids, reader->id_count, sizeof id, compare_ids);
}

bool vxm_reader_uses_path(const vxm_reader *reader, const char *path)
{
    const vxm_entry file = vxm_entry_at(path);
    return file.kind && vxm_reader_uses_file(reader, file.id);
}

bool vxm_reader_is_remote(const vxm_reader *reader)
{
    return reader->id_count && reader->ids[reader->id_count - 1].device == VXM_REMOTE_DEVICE;
}
