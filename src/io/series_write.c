/* One file for each index of the axes that the output's name numbers. A box that covers files whole
 * writes them at once. Any other goes to a spool, from which the commit makes the remaining files,
 * so that no more than one file a lane is ever open. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/mishap.h"
#include "io/partial_folder.h"
#include "io/raw.h"
#include "io/series.h"
#include "io/spill.h"

#define COPY_BYTES (512 * VXM_KIB)

typedef struct series {
    vxm_writer writer;
    const vxm_format *format;
    const vxm_file_request *each;
    vxm_name_pattern pattern;
    int field_axes[VXM_MOST_FIELDS];
    vxm_image_info info;
    vxm_image_info file_info;   /* with the numbered axes at length 1 */
    int64_t grid[VXM_MAX_AXES]; /* the files along each axis */
    int64_t file_count;
    bool *written;
    vxm_partial_folder folder;
    pthread_mutex_t spool_lock;
    vxm_file spool;
    vxm_raw_layout spool_layout;
} series;

static void unravel(int64_t flat, int ndim, const int64_t *count, int64_t *index)
{
    for (int a = ndim - 1; a >= 0; a--) {
        index[a] = flat % count[a];
        flat /= count[a];
    }
}

static vxm_status final_name(const void *user, int64_t file, char **name, vxm_error *error)
{
    const series *to = user;
    int64_t index[VXM_MAX_AXES] = {0}, numbers[VXM_MOST_FIELDS] = {0};
    unravel(file, to->info.ndim, to->grid, index);
    for (int f = 0; f < to->pattern.field_count; f++)
        numbers[f] = index[to->field_axes[f]];
    return vxm_name_pattern_fill(&to->pattern, numbers, name, error);
}

static vxm_box whole_file(const series *to)
{
    vxm_box box = {.step = {1, 1, 1, 1, 1, 1}};
    memcpy(box.count, to->file_info.shape, sizeof box.count);
    return box;
}

static vxm_status copy_from_spool(const series *to, int64_t file, vxm_writer *content,
                                  vxm_error *error)
{
    const int ndim = to->info.ndim;
    const int64_t *shape = to->file_info.shape;
    int64_t share[VXM_MAX_AXES], shares[VXM_MAX_AXES], strides[VXM_MAX_AXES];
    int64_t origin[VXM_MAX_AXES] = {0}, index[VXM_MAX_AXES] = {0};
    int64_t room = COPY_BYTES / to->spool_layout.item;
    for (int a = ndim - 1; a >= 0; a--) {
        share[a] = vxm_min(room, shape[a]);
        shares[a] = vxm_ceil_div(shape[a], share[a]);
        room /= share[a];
    }
    unravel(file, ndim, to->grid, origin);
    char *buffer = malloc(COPY_BYTES);
    vxm_status status = buffer ? VXM_OK : VXM_FAIL_MEMORY(error);
    for (bool more = true; more && status == VXM_OK; more = vxm_next_index(ndim, shares, index)) {
        vxm_box in_file = whole_file(to), in_spool = in_file;
        for (int a = 0; a < ndim; a++) {
            in_file.start[a] = index[a] * share[a];
            in_spool.start[a] = in_file.start[a] + origin[a];
            in_file.count[a] = in_spool.count[a] = vxm_min(share[a], shape[a] - in_file.start[a]);
        }
        vxm_dense_strides(ndim, in_file.count, to->spool_layout.item, strides);
        status =
            vxm_raw_read(&to->spool, &to->spool_layout, &in_spool, buffer, strides, NULL, error);
        if (status == VXM_OK)
            status = content->ops->write(content, &in_file, buffer, strides, NULL, error);
    }
    free(buffer);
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
    unravel(file, to->info.ndim, to->grid, index);
    for (int a = 0; a < to->info.ndim; a++)
        grids[a] =
            (vxm_grid){.first = (double)index[a], .step = 1, .count = to->file_info.shape[a]};
    return vxm_metadata_regrid(to->each->metadata, &to->info, to->info.axes, grids, metadata,
                               error);
}

static vxm_status begin_member(const series *to, int64_t index, vxm_strings *warnings, member *file,
                               vxm_error *error)
{
    if (!file->name)
        VXM_TRY(final_name(to, index, &file->name, error));
    VXM_TRY(cut_metadata(to, index, &file->metadata, error));
    vxm_file empty = {0};
    VXM_TRY(vxm_partial_folder_add(&to->folder, index, file->name, &file->path, &empty, error));
    file->request = *to->each;
    file->request.name = file->name;
    file->request.path = file->path;
    file->request.folder = to->folder.path;
    file->request.info = to->file_info;
    file->request.metadata = &file->metadata;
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

/* Without `data`, the voxels come from the spool. */
static vxm_status write_file(series *to, int64_t index, const void *data, const int64_t *strides,
                             const vxm_crew *crew, vxm_error *error)
{
    VXM_WATCH;
    member file = {0};
    vxm_strings repeated_warnings = {0};
    const vxm_box box = whole_file(to);
    vxm_status status = begin_member(to, index, &repeated_warnings, &file, error);
    if (status == VXM_OK)
        status = data ? file.content->ops->write(file.content, &box, data, strides, crew, error)
                      : copy_from_spool(to, index, file.content, error);
    if (status == VXM_OK)
        status = file.content->ops->commit(file.content, crew, error);
    end_member(&file);
    vxm_strings_clear(&repeated_warnings);
    status = vxm_mishap_or(status, error);
    to->written[index] = status == VXM_OK;
    return status;
}

typedef struct file_batch {
    series *to;
    int64_t start[VXM_MAX_AXES], count[VXM_MAX_AXES]; /* in the grid of files */
    const char *data;
    const int64_t *strides;
    const vxm_crew *crew; /* for each file's own work */
} file_batch;

static vxm_status write_task(void *user, int64_t task, int lane, vxm_error *error)
{
    const file_batch *job = user;
    int64_t index[VXM_MAX_AXES] = {0}, file = 0;
    const char *data = job->data;
    unravel(task, job->to->info.ndim, job->count, index);
    for (int a = 0; a < job->to->info.ndim; a++) {
        file = file * job->to->grid[a] + job->start[a] + index[a];
        if (data)
            data += index[a] * job->strides[a];
    }
    if (job->to->written[file])
        return VXM_OK;
    return write_file(job->to, file, data, job->strides, job->crew, error);
}

static vxm_status write_batch(file_batch *job, const vxm_crew *crew, vxm_error *error)
{
    const int64_t files = vxm_product(job->count, job->to->info.ndim);
    const vxm_crew alone = {.lanes = 1, .cancel = crew ? crew->cancel : NULL};
    job->crew = files > 1 ? &alone : crew;
    return vxm_parallel(crew, files, write_task, job, error);
}

static vxm_status write_box(vxm_writer *writer, const vxm_box *box, const void *data,
                            const int64_t *strides, const vxm_crew *crew, vxm_error *error)
{
    series *to = (series *)writer;
    file_batch job = {.to = to, .data = data, .strides = strides};
    bool whole = true;
    for (int a = 0; a < to->info.ndim; a++) {
        job.start[a] = box->start[a];
        job.count[a] = to->grid[a] > 1 ? box->count[a] : 1;
        whole &= box->count[a] >= to->file_info.shape[a];
    }
    if (whole)
        return write_batch(&job, crew, error);
    pthread_mutex_lock(&to->spool_lock);
    const vxm_status status =
        to->spool.name ? VXM_OK
                       : vxm_open_nameless(to->folder.path, to->each->name, &to->spool, error);
    pthread_mutex_unlock(&to->spool_lock);
    VXM_TRY(status);
    return vxm_raw_write(&to->spool, &to->spool_layout, box, data, strides, crew, error);
}

static vxm_status commit(vxm_writer *writer, const vxm_crew *crew, vxm_error *error)
{
    series *to = (series *)writer;
    if (to->spool.name) {
        file_batch job = {.to = to};
        memcpy(job.count, to->grid, sizeof job.count);
        VXM_TRY(write_batch(&job, crew, error));
        VXM_TRY(vxm_file_finish(&to->spool, error));
    }
    if (crew && crew->cancel && atomic_load(crew->cancel))
        return VXM_FAIL_CANCELLED(error);
    return vxm_partial_folder_publish(&to->folder, to->file_count, final_name, to, error);
}

static void close_series(vxm_writer *writer)
{
    series *to = (series *)writer;
    vxm_file_close(&to->spool);
    vxm_partial_folder_close(&to->folder);
    vxm_strings_clear(&to->pattern.texts);
    pthread_mutex_destroy(&to->spool_lock);
    free(to->written);
    free(to);
}

static const vxm_writer_ops series_ops = {write_box, commit, close_series};

static vxm_status divide_into_files(series *to, vxm_error *error)
{
    to->file_info = to->info;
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
                            to->each->name, vxm_shape_words(&to->info).text, letter);
        to->field_axes[f] = a;
        to->grid[a] = to->info.shape[a];
        to->file_info.shape[a] = 1;
    }
    to->file_count = vxm_product(to->grid, to->info.ndim);
    to->written = calloc((size_t)to->file_count, sizeof *to->written);
    return to->written ? VXM_OK : VXM_FAIL_MEMORY(error);
}

/* Beginning one file shows what the format has to say about all of them. */
static vxm_status rehearse(series *to, vxm_strings *warnings, vxm_error *error)
{
    member file = {.name = strdup(to->each->name)};
    if (!file.name)
        return VXM_FAIL_MEMORY(error);
    vxm_status status = begin_member(to, 0, warnings, &file, error);
    if (status == VXM_OK) {
        to->writer.codec_bytes = file.content->codec_bytes;
        if (unlink(file.path) != 0)
            status = VXM_FAIL_WRITE(error, errno, file.name);
    }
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
    VXM_TRY(vxm_partial_folder_open(&to->folder, &to->pattern, request, error));
    if (vxm_same_name(to->each->compress, "none") ||
        (!*to->each->compress && !vxm_ends_with(to->each->name, ".png") &&
         !vxm_ends_with(to->each->name, ".gz")))
        VXM_TRY(vxm_check_room(to->folder.fd, to->each->name, vxm_image_bytes(&to->info), error));
    return rehearse(to, warnings, error);
}

vxm_status vxm_series_writer_open(const vxm_file_request *each, const vxm_output_request *output,
                                  const vxm_format *format, vxm_strings *warnings,
                                  vxm_writer **writer, vxm_error *error)
{
    series *to = calloc(1, sizeof *to);
    if (!to)
        return VXM_FAIL_MEMORY(error);
    to->writer.ops = &series_ops;
    to->format = format;
    to->each = each;
    to->info = each->info;
    to->spool_layout = vxm_raw_dense(&to->info);
    pthread_mutex_init(&to->spool_lock, NULL);
    const vxm_status status = begin_series(to, output, warnings, error);
    if (status == VXM_OK)
        *writer = &to->writer;
    else
        close_series(&to->writer);
    return status;
}
