#include "io/layout/frames.h"

#include <stdlib.h>
#include <string.h>

typedef struct frames_reader {
    vxm_reader reader;
    vxm_reader *all;
    bool owns;
    int64_t frames[];
} frames_reader;

/* Evenly spaced frames are one read. */
static vxm_status read_box(vxm_reader *reader, const vxm_box *box, void *data,
                           const int64_t *strides, const vxm_threads *threads, vxm_error *error)
{
    const frames_reader *from = (frames_reader *)reader;
    const int64_t *frames = from->frames + box->start[0], step = box->step[0];
    vxm_box run = *box;
    for (int64_t done = 0; done < box->count[0]; done += run.count[0]) {
        run.start[0] = frames[done * step];
        run.step[0] =
            done + 1 < box->count[0] ? vxm_max(1, frames[(done + 1) * step] - run.start[0]) : 1;
        run.count[0] = 1;
        if (run.start[0] < 0) {
            VXM_TRY(vxm_copy_strided(threads, reader->info.ndim, run.count,
                                     vxm_type_size(reader->info.type),
                                     (char *)data + done * strides[0], strides, &(const double){0},
                                     (const int64_t[VXM_MAX_AXES]){0}, error));
            continue;
        }
        while (done + run.count[0] < box->count[0] &&
               frames[(done + run.count[0]) * step] == run.start[0] + run.count[0] * run.step[0])
            run.count[0]++;
        VXM_TRY(from->all->ops->read(from->all, &run, (char *)data + done * strides[0], strides,
                                     threads, error));
    }
    return VXM_OK;
}

static void close_reader(vxm_reader *reader)
{
    frames_reader *from = (frames_reader *)reader;
    if (from->owns)
        vxm_reader_free(from->all);
    free(from);
}

static void rest(vxm_reader *reader)
{
    vxm_reader_rest(((frames_reader *)reader)->all);
}

static const vxm_reader_ops reader_ops = {read_box, close_reader, rest};

vxm_status vxm_frames_reader(vxm_reader *all, const int64_t *frames, int64_t count, bool owns,
                             vxm_reader **reader, vxm_error *error)
{
    frames_reader *made = calloc(1, sizeof *made + (size_t)count * sizeof *frames);
    if (!made)
        return VXM_FAIL_MEMORY(error);
    made->reader = (vxm_reader){.ops = &reader_ops,
                                .format = all->format,
                                .info = all->info,
                                .compressed = all->compressed,
                                .thread_bytes = all->thread_bytes};
    made->reader.info.shape[0] = count;
    memcpy(made->reader.chunk, all->chunk, sizeof all->chunk);
    memcpy(made->frames, frames, (size_t)count * sizeof *frames);
    made->all = all;
    const vxm_status status = vxm_reader_note_files_of(&made->reader, all, error);
    made->owns = owns && status == VXM_OK;
    if (status == VXM_OK)
        *reader = &made->reader;
    else
        vxm_reader_free(&made->reader);
    return status;
}
