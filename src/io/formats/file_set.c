#include "io/formats/file_set.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/deferred_error.h"
#include "io/formats/registry.h"
#include "io/storage/storage.h"

#define READ_BYTES (4 * VXM_MIB)

typedef struct size_sum {
    const vxm_file_set *files;
    atomic_uint_fast64_t sum; /* of a hash for each file, so that their order does not matter */
} size_sum;

static vxm_status add_size(void *user, int64_t number, int thread, vxm_error *error)
{
    size_sum *self = user;
    const vxm_path path = self->files->path_of(self->files->user, number);
    vxm_entry file;
    VXM_TRY(vxm_look_up(path.text, &file, error));
    if (file.kind != VXM_ABSENT) {
        atomic_fetch_add(&self->sum,
                         vxm_mix_hash(vxm_mix_hash(1, (uint64_t)number), (uint64_t)file.size));
        return VXM_OK;
    }
    return VXM_FAIL(error, VXM_ERROR_IO,
                    "%s: has been removed, or another rank has written it to a disk of its own",
                    path.text);
}

vxm_status vxm_hash_sizes(const vxm_file_set *files, const vxm_threads *threads, uint64_t *sizes,
                          vxm_error *error)
{
    size_sum all = {.files = files};
    VXM_TRY(vxm_parallel(threads, files->count, add_size, &all, error));
    *sizes = atomic_load(&all.sum) | 1;
    return VXM_OK;
}

static vxm_status read_every_voxel(vxm_reader *reader, const vxm_threads *threads, vxm_error *error)
{
    const vxm_image_info *info = &reader->info;
    const int64_t item = (int64_t)vxm_type_size(info->type);
    vxm_block_walk blocks =
        vxm_cut_blocks(info->ndim, info->shape, reader->chunk, READ_BYTES / item);
    char *buffer = malloc((size_t)(vxm_product(blocks.shape, info->ndim) * item));
    vxm_status status = buffer ? VXM_OK : VXM_FAIL_MEMORY(error);
    for (bool more = true; more && status == VXM_OK; more = vxm_next_block(&blocks)) {
        int64_t strides[VXM_MAX_AXES] = {0};
        const vxm_box box = vxm_box_of_block(&blocks, item, strides);
        status = reader->ops->read(reader, &box, buffer, strides, threads, error);
    }
    free(buffer);
    return status;
}

/* Without `threads` it only opens the image. */
static vxm_status read_image(const char *path, const char *part, const vxm_threads *threads,
                             vxm_error *error)
{
    char name[2 * PATH_MAX];
    snprintf(name, sizeof name, "%s%s%s", path, *part ? "::" : "", part);
    vxm_opened_file opened = {.reader = NULL};
    VXM_TRY(vxm_format_open(name, NULL, &opened, error));
    const vxm_status status = threads ? read_every_voxel(opened.reader, threads, error) : VXM_OK;
    vxm_reader_free(opened.reader);
    return status;
}

static vxm_status read_output(const vxm_finished_output *output, const vxm_threads *threads,
                              vxm_error *error)
{
    if (output->store)
        return read_image(output->store, "", threads, error);
    const vxm_file_set *files = &output->files;
    for (int64_t number = 0; number < files->count; number++)
        VXM_TRY(read_image(files->path_of(files->user, number).text, output->part, threads, error));
    return VXM_OK;
}

static vxm_status check_files(const vxm_finished_output *output, uint64_t recorded,
                              const vxm_resumption *job, vxm_error *error)
{
    const vxm_threads threads = {.count = 1, .cancel = job->cancel};
    uint64_t sizes;
    VXM_TRY(vxm_hash_sizes(&output->files, &threads, &sizes, error));
    if (recorded && sizes != recorded)
        return VXM_FAIL(error, VXM_ERROR_IO, "%s: a file has changed size", output->name);
    /* Users may edit a store's descriptions, so these only have to be readable. */
    if (recorded)
        return output->store ? read_image(output->store, "", NULL, error) : VXM_OK;
    /* The markers of release 0.1.0 lack the sizes. Reading the output shows whether a file is cut
     * short, and the new marker spares later runs that work. */
    VXM_TRY(read_output(output, &threads, error));
    vxm_leave_set_marker(output->carrier, output->carrier, job, sizes);
    return VXM_OK;
}

vxm_status vxm_judge_file_set(const vxm_finished_output *output, const vxm_resumption *job,
                              bool overwrite, bool *finished, vxm_error *error)
{
    VXM_WATCH;
    const vxm_string marker = vxm_find_marker(output->carrier);
    VXM_TRY(vxm_judge_marker(marker.text, output->name, job, overwrite, finished, error));
    if (!*finished)
        return VXM_OK;
    const vxm_status status = check_files(output, vxm_marker_sizes(marker.text), job, error);
    *finished = status == VXM_OK;
    /* A call that the system has failed says nothing of the files. */
    VXM_TRY(vxm_deferred_error_or(status == VXM_ERROR_IO ? VXM_OK : status, error));
    if (*finished || overwrite)
        return VXM_OK;
    return VXM_FAIL(error, VXM_ERROR_IO,
                    "%s: cannot resume: files of this finished output are missing or have changed "
                    "size: use --overwrite to make it again",
                    output->name);
}
