#include "io/layout/spill.h"

#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>

#include "io/layout/raw.h"

typedef struct spill {
    vxm_reader reader;
    vxm_writer writer;
    atomic_int users;
    vxm_file file;
    vxm_raw_layout layout;
} spill;

static spill *spill_of(vxm_writer *writer)
{
    return (spill *)((char *)writer - offsetof(spill, writer));
}

static vxm_status read_box(vxm_reader *reader, const vxm_box *box, void *data,
                           const int64_t *strides, const vxm_threads *threads, vxm_error *error)
{
    const spill *from = (spill *)reader;
    return vxm_raw_read(&from->file, &from->layout, box, data, strides, threads, error);
}

static vxm_status write_box(vxm_writer *writer, const vxm_box *box, const void *data,
                            const int64_t *strides, const vxm_threads *threads, vxm_error *error)
{
    const spill *to = spill_of(writer);
    return vxm_raw_write(&to->file, &to->layout, box, data, strides, threads, error);
}

static void close_reader(vxm_reader *reader)
{
    spill *shared = (spill *)reader;
    if (atomic_fetch_sub(&shared->users, 1) > 1)
        return;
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

vxm_status vxm_spill_open(const char *folder, const vxm_image_info *info, vxm_writer **writer,
                          vxm_reader **reader, vxm_error *error)
{
    spill *made = calloc(1, sizeof *made);
    if (!made)
        return VXM_FAIL_MEMORY(error);
    vxm_status status = vxm_open_scratch_file(folder, &made->file, error);
    if (status == VXM_OK)
        status = vxm_file_reserve(&made->file, vxm_image_bytes(info), error);
    if (status != VXM_OK) {
        vxm_file_close(&made->file);
        free(made);
        return status;
    }
    made->reader = (vxm_reader){.ops = &reader_ops,
                                .format = "spill",
                                .info = *info,
                                .chunk = {1, 1, 1, 1, 1, 1},
                                .thread_bytes = VXM_RAW_THREAD_BYTES};
    made->writer.ops = &writer_ops;
    made->layout = vxm_raw_dense(info);
    atomic_init(&made->users, 2);
    *writer = &made->writer;
    *reader = &made->reader;
    return VXM_OK;
}
