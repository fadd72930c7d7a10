#include "run/face_file.h"

#include <stddef.h>
#include <string.h>

#include "io/layout/spill.h"

static vxm_status read_bytes(vxm_reader *reader, const vxm_box *box, void *data,
                             const int64_t *strides, const vxm_threads *threads, vxm_error *error)
{
    return vxm_file_read(&((vxm_face_file *)reader)->file, data, box->count[0], box->start[0],
                         error);
}

static vxm_status write_bytes(vxm_writer *writer, const vxm_box *box, const void *data,
                              const int64_t *strides, const vxm_threads *threads, vxm_error *error)
{
    vxm_face_file *self = (vxm_face_file *)((char *)writer - offsetof(vxm_face_file, writer));
    const int64_t offset = box->start[0], bytes = box->count[0];
    char held[16384];
    self->has_changed |= offset + bytes > self->written;
    for (int64_t done = 0; done < bytes && !self->has_changed; done += (int64_t)sizeof held) {
        const int64_t part = vxm_min(sizeof held, bytes - done);
        VXM_TRY(vxm_file_read(&self->file, held, part, offset + done, error));
        self->has_changed = memcmp(held, (const char *)data + done, (size_t)part) != 0;
    }
    self->written = vxm_max(self->written, offset + bytes);
    return self->has_changed ? vxm_file_write(&self->file, data, bytes, offset, error) : VXM_OK;
}

vxm_status vxm_face_file_open(vxm_face_file *self, const char *folder, vxm_error *error)
{
    static const vxm_reader_ops reader_ops = {.read = read_bytes};
    static const vxm_writer_ops writer_ops = {.write = write_bytes};
    const vxm_image_info info = {sizeof info, VXM_UINT8, 1, .shape = {INT64_MAX / 2}, .axes = "x"};
    *self =
        (vxm_face_file){.reader = {.ops = &reader_ops, .info = info}, .writer.ops = &writer_ops};
    VXM_TRY(vxm_open_scratch_file(folder, &self->file, error));
    self->endpoint =
        (vxm_endpoint){&self->reader, &self->writer, .image = vxm_image_from_info(&info)};
    return VXM_OK;
}

void vxm_face_file_close(vxm_face_file *self)
{
    if (self->endpoint.reader)
        vxm_file_close(&self->file);
}
