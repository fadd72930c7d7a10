#include "io/layout/spill.h"

#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>

#include "io/layout/raw.h"

static vxm_spill *spill_of(vxm_writer *writer)
{
    return (vxm_spill *)((char *)writer - offsetof(vxm_spill, writer));
}

static vxm_status read_box(vxm_reader *reader, const vxm_box *box, void *data,
                           const int64_t *strides, const vxm_threads *threads, vxm_error *error)
{
    vxm_spill *from = (vxm_spill *)reader;
    return from->kind->move(from, false, box, data, strides, threads, error);
}

static vxm_status write_box(vxm_writer *writer, const vxm_box *box, const void *data,
                            const int64_t *strides, const vxm_threads *threads, vxm_error *error)
{
    vxm_spill *to = spill_of(writer);
    return to->kind->move(to, true, box, (void *)data, strides, threads, error);
}

static void close_reader(vxm_reader *reader)
{
    vxm_spill *shared = (vxm_spill *)reader;
    if (atomic_fetch_sub(&shared->users, 1) > 1)
        return;
    if (shared->kind->rest)
        shared->kind->rest(shared);
    vxm_file_close(&shared->file);
    free(shared);
}

static void close_writer(vxm_writer *writer)
{
    close_reader(&spill_of(writer)->reader);
}

static const vxm_reader_ops reader_ops = {.read = read_box, .close = close_reader};
static const vxm_writer_ops writer_ops = {.write = write_box, .close = close_writer};

vxm_status vxm_open_scratch_file(const char *folder, vxm_file *file, vxm_error *error)
{
    if (!folder || !*folder)
        folder = ".";
    char name[sizeof error->message / 2];
    snprintf(name, sizeof name, "scratch file in %s (see --scratch)", folder);
    return vxm_open_nameless(folder, name, file, error);
}

vxm_status vxm_spill_open_as(const vxm_spill_kind *kind, size_t bytes, const char *folder,
                             const vxm_image_info *info, vxm_writer **writer, vxm_reader **reader,
                             vxm_error *error)
{
    vxm_spill *made = calloc(1, bytes);
    if (!made)
        return VXM_FAIL_MEMORY(error);
    made->reader = (vxm_reader){.ops = &reader_ops,
                                .format = "spill",
                                .info = *info,
                                .chunk = {1, 1, 1, 1, 1, 1},
                                .thread_bytes = kind->thread_bytes};
    made->writer.ops = &writer_ops;
    made->kind = kind;
    atomic_init(&made->users, 2);
    vxm_status status = vxm_open_scratch_file(folder, &made->file, error);
    if (status == VXM_OK)
        status = kind->make_room(made, error);
    if (status != VXM_OK) {
        vxm_file_close(&made->file);
        free(made);
        return status;
    }
    *writer = &made->writer;
    *reader = &made->reader;
    return VXM_OK;
}

static vxm_status move_raw(vxm_spill *spill, bool writes, const vxm_box *box, void *data,
                           const int64_t *strides, const vxm_threads *threads, vxm_error *error)
{
    const vxm_raw_layout layout = vxm_raw_dense(&spill->reader.info);
    return writes ? vxm_raw_write(&spill->file, &layout, box, data, strides, threads, error)
                  : vxm_raw_read(&spill->file, &layout, box, data, strides, threads, error);
}

static vxm_status reserve(vxm_spill *spill, vxm_error *error)
{
    return vxm_file_reserve(&spill->file, vxm_image_bytes(&spill->reader.info), error);
}

vxm_status vxm_spill_open(const char *folder, const vxm_image_info *info, vxm_writer **writer,
                          vxm_reader **reader, vxm_error *error)
{
    static const vxm_spill_kind raw = {move_raw, reserve, .thread_bytes = VXM_RAW_THREAD_BYTES};
    return vxm_spill_open_as(&raw, sizeof(vxm_spill), folder, info, writer, reader, error);
}
