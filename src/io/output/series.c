/* One file for each index of the axes that the output's name numbers. A box that covers files whole
 * writes them at once. Other parts wait in a temporary file until their file is complete, so that
 * no more than one file a thread is ever open. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/deferred_error.h"
#include "io/layout/commit.h"
#include "io/layout/raw.h"
#include "io/layout/spill.h"
#include "io/output/partial_folder.h"
#include "io/output/series.h"
#include "io/storage/storage.h"

#define COPY_BYTES (512 * VXM_KIB)

typedef struct series {
    vxm_writer writer;
    vxm_naming naming;
    const vxm_format *format;
    const vxm_file_request *each;
    vxm_name_pattern pattern;
    int field_axes[VXM_MAX_FIELDS];
    vxm_image_info info;
    vxm_image_info file_info;     /* with the numbered axes at length 1 */
    int dropped;                  /* the position of y if that is numbered; else VXM_MAX_AXES */
    int64_t grid[VXM_MAX_AXES];   /* the files along each axis */
    atomic_int_fast64_t *arrived; /* the voxels of each file in the temporary file */
    vxm_partial_folder folder;
    pthread_mutex_t temporary_file_lock;
    vxm_file temporary_file;
} series;

static vxm_path final_name(const void *user, int64_t file)
{
    const series *to = user;
    int64_t index[VXM_MAX_AXES] = {0}, numbers[VXM_MAX_FIELDS] = {0};
    vxm_unravel(file, to->info.ndim, to->grid, index);
    for (int f = 0; f < to->pattern.field_count; f++)
        numbers[f] = index[to->field_axes[f]];
    return vxm_name_pattern_fill(&to->pattern, numbers);
}

static vxm_raw_layout place_in_temporary_file(const series *to, int64_t file)
{
    vxm_raw_layout layout = vxm_raw_dense(&to->file_info);
    layout.offset = file * vxm_image_bytes(&to->file_info);
    return layout;
}

/* A file for each y lacks that axis, so that its page is a sinogram and not a single row. */
static void drop_axis(const series *to, void *items, size_t item_bytes)
{
    if (to->dropped < to->info.ndim)
        memmove((char *)items + (size_t)to->dropped * item_bytes,
                (char *)items + (size_t)(to->dropped + 1) * item_bytes,
                (size_t)(to->info.ndim - to->dropped - 1) * item_bytes);
}

static vxm_image_info info_as_written(const series *to)
{
    vxm_image_info info = to->file_info;
    drop_axis(to, info.axes, sizeof *info.axes);
    drop_axis(to, info.shape, sizeof *info.shape);
    drop_axis(to, info.spacing, sizeof *info.spacing);
    info.ndim -= to->dropped < info.ndim;
    info.axes[info.ndim] = '\0';
    return info;
}

static vxm_status write_to_member(const series *to, vxm_writer *content, vxm_box box,
                                  const void *data, const int64_t *strides,
                                  const vxm_threads *threads, vxm_error *error)
{
    int64_t kept[VXM_MAX_AXES] = {0};
    memcpy(kept, strides, (size_t)to->info.ndim * sizeof *kept);
    drop_axis(to, box.start, sizeof *box.start);
    drop_axis(to, box.count, sizeof *box.count);
    drop_axis(to, kept, sizeof *kept);
    return content->ops->write(content, &box, data, kept, threads, error);
}

static vxm_status copy_from_temporary_file(const series *to, int64_t file, vxm_writer *content,
                                           const vxm_threads *threads, vxm_error *error)
{
    const vxm_raw_layout layout = place_in_temporary_file(to, file);
    vxm_block_walk blocks =
        vxm_cut_blocks(layout.ndim, to->file_info.shape, NULL, COPY_BYTES / layout.item);
    char *buffer = malloc(COPY_BYTES);
    vxm_status status = buffer ? VXM_OK : VXM_FAIL_MEMORY(error);
    for (bool more = true; more && status == VXM_OK; more = vxm_next_block(&blocks)) {
        int64_t strides[VXM_MAX_AXES];
        const vxm_box box = vxm_box_of_block(&blocks, layout.item, strides);
        status = vxm_raw_read(&to->temporary_file, &layout, &box, buffer, strides, threads, error);
        if (status == VXM_OK)
            status = write_to_member(to, content, box, buffer, strides, threads, error);
    }
    free(buffer);
    vxm_file_punch_hole(&to->temporary_file, layout.offset, vxm_image_bytes(&to->file_info));
    return status;
}

/* An open file of the series, with all that its writer refers to. */
typedef struct member {
    char *name, *path;
    vxm_metadata metadata;
    vxm_file_request request;
    vxm_writer *content;
} member;

static vxm_status cut_metadata(const series *to, int64_t file, vxm_metadata *metadata,
                               vxm_error *error)
{
    int64_t index[VXM_MAX_AXES] = {0};
    vxm_grid grids[VXM_MAX_AXES];
    vxm_unravel(file, to->info.ndim, to->grid, index);
    for (int a = 0; a < to->info.ndim; a++)
        grids[a] = (vxm_grid){.first = (double)index[a],
                              .step = 1,
                              .count = to->file_info.shape[a],
                              .dropped = a == to->dropped};
    return vxm_metadata_regrid(to->each->metadata, &to->info, to->info.axes, grids, metadata,
                               error);
}

static vxm_status begin_member(const series *to, int64_t index, vxm_strings *warnings, member *file,
                               vxm_error *error)
{
    file->name = strdup(index < 0 ? to->each->name : final_name(to, index).text);
    if (!file->name)
        return VXM_FAIL_MEMORY(error);
    VXM_TRY(cut_metadata(to, vxm_max(index, 0), &file->metadata, error));
    vxm_file empty = {0};
    VXM_TRY(vxm_partial_folder_add(&to->folder, index, file->name, &file->path, &empty, error));
    file->request = *to->each;
    file->request.name = file->name;
    file->request.path = file->path;
    file->request.folder = to->folder.path;
    file->request.info = info_as_written(to);
    file->request.metadata = &file->metadata;
    file->request.resumption = (vxm_resumption){.rank = 0};
    return to->format->ops->create(&empty, &file->request, warnings, &file->content, error);
}

static void end_member(member *file)
{
    if (file->content)
        file->content->ops->close(file->content);
    vxm_metadata_clear(&file->metadata);
    free(file->name);
    free(file->path);
}

/* Without `data`, the voxels come from the temporary file. */
static vxm_status write_file(series *to, int64_t index, const void *data, const int64_t *strides,
                             const vxm_threads *threads, vxm_error *error)
{
    VXM_WATCH;
    member file = {0};
    vxm_strings repeated_warnings = {0};
    const vxm_box box = vxm_whole_box(&to->file_info);
    vxm_status status = begin_member(to, index, &repeated_warnings, &file, error);
    if (status == VXM_OK)
        status = data ? write_to_member(to, file.content, box, data, strides, threads, error)
                      : copy_from_temporary_file(to, index, file.content, threads, error);
    if (status == VXM_OK)
        status = file.content->ops->commit(file.content, threads, error);
    end_member(&file);
    vxm_strings_clear(&repeated_warnings);
    VXM_TRY(vxm_deferred_error_or(status, error));
    return vxm_journal_add(to->folder.journal, index, NULL, 0, error);
}

typedef struct file_batch {
    series *to;
    int64_t start[VXM_MAX_AXES], count[VXM_MAX_AXES]; /* in the grid of files */
    vxm_box part;                                     /* of each file */
    const char *data;
    const int64_t *strides;
    const vxm_threads *threads; /* for each file's own work */
} file_batch;

static vxm_status write_part(const file_batch *job, int64_t file, const char *data,
                             vxm_error *error)
{
    series *to = job->to;
    const int64_t voxels = vxm_product(job->part.count, to->info.ndim),
                  all = vxm_product(to->file_info.shape, to->info.ndim);
    if (voxels == all)
        return write_file(to, file, data, job->strides, job->threads, error);
    pthread_mutex_lock(&to->temporary_file_lock);
    const vxm_status status =
        to->temporary_file.name
            ? VXM_OK
            : vxm_open_nameless(to->folder.path, to->each->name, &to->temporary_file, error);
    pthread_mutex_unlock(&to->temporary_file_lock);
    VXM_TRY(status);
    const vxm_raw_layout layout = place_in_temporary_file(to, file);
    VXM_TRY(vxm_raw_write(&to->temporary_file, &layout, &job->part, data, job->strides,
                          job->threads, error));
    return atomic_fetch_add(&to->arrived[file], voxels) + voxels == all
               ? write_file(to, file, NULL, NULL, job->threads, error)
               : VXM_OK;
}

static vxm_status write_task(void *user, int64_t task, int thread, vxm_error *error)
{
    const file_batch *job = user;
    int64_t index[VXM_MAX_AXES] = {0}, file = 0;
    const char *data = job->data;
    vxm_unravel(task, job->to->info.ndim, job->count, index);
    for (int a = 0; a < job->to->info.ndim; a++) {
        file = file * job->to->grid[a] + job->start[a] + index[a];
        data += index[a] * job->strides[a];
    }
    return vxm_journal_has(job->to->folder.journal, file) ? VXM_OK
                                                          : write_part(job, file, data, error);
}

static vxm_status write_box(vxm_writer *writer, const vxm_box *box, const void *data,
                            const int64_t *strides, const vxm_threads *threads, vxm_error *error)
{
    series *to = (series *)writer;
    file_batch job = {.to = to, .part = *box, .data = data, .strides = strides};
    for (int a = 0; a < to->info.ndim; a++) {
        job.count[a] = 1;
        if (to->grid[a] > 1) {
            job.start[a] = box->start[a];
            job.count[a] = box->count[a];
            job.part.start[a] = 0;
            job.part.count[a] = 1;
        }
    }
    const int64_t files = vxm_product(job.count, to->info.ndim);
    const vxm_threads alone = {.count = 1, .cancel = vxm_cancel_of(threads)};
    job.threads = files > 1 ? &alone : threads;
    return vxm_parallel(threads, files, write_task, &job, error);
}

static vxm_status finish(vxm_naming *naming, const vxm_threads *threads, vxm_error *error)
{
    series *to = naming->owner;
    if (to->temporary_file.name)
        VXM_TRY(vxm_file_finish(&to->temporary_file, error));
    VXM_TRY(vxm_check_cancel(vxm_cancel_of(threads), error));
    return vxm_partial_folder_sync(&to->folder, naming->name, threads, error);
}

static vxm_status prepare(vxm_naming *naming, const vxm_threads *threads, vxm_error *error)
{
    return vxm_partial_folder_check(&((series *)naming->owner)->folder, threads, error);
}

static vxm_status publish(vxm_naming *naming, vxm_error *error)
{
    return vxm_partial_folder_publish(&((series *)naming->owner)->folder, naming->name, error);
}

static bool withdraw(vxm_naming *naming)
{
    return vxm_partial_folder_withdraw(&((series *)naming->owner)->folder, naming->name);
}

static const vxm_naming_ops naming_ops = {finish, prepare, publish, withdraw};

static void close_series(vxm_writer *writer)
{
    series *to = (series *)writer;
    vxm_file_close(&to->temporary_file);
    vxm_partial_folder_close(&to->folder);
    vxm_strings_clear(&to->pattern.texts);
    pthread_mutex_destroy(&to->temporary_file_lock);
    free(to->arrived);
    free(to);
}

static const vxm_writer_ops series_ops = {.write = write_box, .close = close_series};

static vxm_status divide_into_files(series *to, vxm_error *error)
{
    to->file_info = to->info;
    to->dropped = VXM_MAX_AXES;
    for (int a = 0; a < VXM_MAX_AXES; a++)
        to->grid[a] = 1;
    for (int f = 0; f < to->pattern.field_count; f++) {
        const char letter = to->pattern.fields[f].letter;
        int a = vxm_axis_position(&to->info, letter);
        if (a < 0 && letter == 'z')
            a = vxm_axis_position(&to->info, 't');
        if (a < 0)
            return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                            "%s: the result, %s, has no %c axis: remove that field from the name",
                            to->each->name, vxm_shape_string(&to->info).text, letter);
        to->field_axes[f] = a;
        to->dropped = letter == 'y' ? a : to->dropped;
        to->grid[a] = to->info.shape[a];
        to->file_info.shape[a] = 1;
    }
    memcpy(to->writer.chunk, to->file_info.shape, sizeof to->writer.chunk);
    to->folder = (vxm_partial_folder){
        .count = vxm_product(to->grid, to->info.ndim), .final_name = final_name, .user = to};
    to->arrived = calloc((size_t)to->folder.count, sizeof *to->arrived);
    return to->arrived ? VXM_OK : VXM_FAIL_MEMORY(error);
}

/* Beginning one file shows what the format has to say about all of them. */
static vxm_status dry_run(series *to, vxm_strings *warnings, vxm_error *error)
{
    member file = {0};
    vxm_status status = begin_member(to, -1 - to->each->resumption.rank, warnings, &file, error);
    if (status == VXM_OK)
        to->writer.codec_bytes = file.content->codec_bytes;
    const vxm_status removed =
        file.path ? vxm_remove_entry(file.path, status == VXM_OK ? error : NULL) : VXM_OK;
    status = status == VXM_OK ? removed : status;
    end_member(&file);
    return status;
}

static vxm_status begin_series(series *to, const vxm_output_request *request, vxm_strings *warnings,
                               vxm_error *error)
{
    VXM_TRY(vxm_name_pattern_parse(to->each->name, &to->pattern, error));
    VXM_TRY(divide_into_files(to, error));
    for (int f = 0; f < to->pattern.field_count; f++)
        to->pattern.fields[f].count = to->grid[to->field_axes[f]];
    if (!*final_name(to, to->folder.count - 1).text)
        return VXM_FAIL_WRITE(error, ENAMETOOLONG, to->each->name);
    const vxm_journal_request listing = {.name = to->each->name,
                                         .job = &to->each->resumption,
                                         .info = &to->info,
                                         .unit = to->file_info.shape,
                                         .encoding = "series"};
    VXM_TRY(vxm_partial_folder_open(&to->folder, &to->pattern, request, listing, warnings, error));
    to->writer.is_finished = to->folder.is_finished;
    to->writer.journal = to->folder.journal;
    if (to->folder.is_finished)
        return VXM_OK;
    const bool is_plain = vxm_same_name(to->each->compress, "none") ||
                          (!*to->each->compress && !vxm_ends_with(to->each->name, ".png") &&
                           !vxm_ends_with(to->each->name, ".gz"));
    if (is_plain && !to->folder.continues)
        VXM_TRY(vxm_check_folder_room(&to->folder.lock, to->each->name, vxm_image_bytes(&to->info),
                                      error));
    return dry_run(to, warnings, error);
}

vxm_status vxm_series_writer_open(const vxm_file_request *each, const vxm_output_request *output,
                                  const vxm_format *format, vxm_strings *warnings,
                                  vxm_writer **writer, vxm_error *error)
{
    series *to = calloc(1, sizeof *to);
    if (!to)
        return VXM_FAIL_MEMORY(error);
    to->writer.ops = &series_ops;
    to->naming = (vxm_naming){&naming_ops, to, .name = each->name};
    to->writer.naming = &to->naming;
    to->format = format;
    to->each = each;
    to->info = each->info;
    pthread_mutex_init(&to->temporary_file_lock, NULL);
    const vxm_status status = begin_series(to, output, warnings, error);
    if (status == VXM_OK)
        *writer = &to->writer;
    else
        close_series(&to->writer);
    return status;
}
