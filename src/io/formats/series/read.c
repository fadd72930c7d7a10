/* Several files joined along one axis. */
#include <stdlib.h>
#include <string.h>

#include "io/formats/registry.h"
#include "io/formats/series/checks.h"
#include "io/formats/series/name_series.h"
#include "io/formats/series/open_files.h"
#include "io/formats/series/opener.h"
#include "io/formats/series/series.h"
#include "io/layout/selection.h"
#include "io/meta/sidecar.h"

typedef struct series {
    vxm_reader reader;
    vxm_strings paths;
    char join;
    int64_t *starts;        /* of each file along the joined axis, and then the end */
    uint64_t *fingerprints; /* of each file */
    vxm_open_files *open;
} series;

/* Whether the images have the same type, axes and extents, leaving the axis `join` aside. */
static bool fit_together(const vxm_image_info *one, const vxm_image_info *other, char join)
{
    for (int a = 0, b = 0;; a++, b++) {
        a += a < one->ndim && one->axes[a] == join;
        b += b < other->ndim && other->axes[b] == join;
        if (a == one->ndim || b == other->ndim)
            return a == one->ndim && b == other->ndim && one->type == other->type;
        if (one->axes[a] != other->axes[b] || one->shape[a] != other->shape[b])
            return false;
    }
}

typedef struct series_read {
    series *from;
    const vxm_box *box;
    char *data;
    const int64_t *strides;
    vxm_selection joined;
    size_t first_file;
    const vxm_threads *threads; /* for each file's own read */
} series_read;

static vxm_status read_from(const series_read *job, size_t index, vxm_reader *file,
                            vxm_selection part, char *data, vxm_error *error)
{
    const series *from = job->from;
    if (file->fingerprint != from->fingerprints[index] ||
        !fit_together(&file->info, &from->reader.info, from->join) ||
        vxm_length_along(&file->info, from->join) != from->starts[index + 1] - from->starts[index])
        return VXM_FAIL_CHANGED(error, from->paths.items[index]);
    vxm_box box = {0};
    int64_t strides[VXM_MAX_AXES] = {0};
    for (int a = 0; a < file->info.ndim; a++) {
        const int ours = vxm_axis_position(&from->reader.info, file->info.axes[a]);
        const bool joined = file->info.axes[a] == from->join;
        box.start[a] = joined ? part.start - from->starts[index] : job->box->start[ours];
        box.count[a] = joined ? part.count : job->box->count[ours];
        box.step[a] = job->box->step[ours];
        strides[a] = job->strides[ours];
    }
    VXM_TRY(file->ops->read(file, &box, data, strides, job->threads, error));
    return vxm_input_stamps_check(&file->input_stamps, error);
}

static vxm_status read_file(void *user, int64_t task, int thread, vxm_error *error)
{
    const series_read *job = user;
    const size_t index = job->first_file + (size_t)task;
    char *data = job->data;
    const vxm_selection part = vxm_selection_within(job->joined, job->from->starts[index],
                                                    job->from->starts[index + 1], &data);
    if (!part.count)
        return VXM_OK;
    vxm_reader *file;
    VXM_TRY(vxm_open_files_borrow(job->from->open, index, &file, error));
    const vxm_status status = read_from(job, index, file, part, data, error);
    vxm_open_files_give_back(job->from->open, file);
    return status;
}

static size_t file_holding(const series *from, int64_t position)
{
    size_t low = 0, high = from->paths.count;
    while (high - low > 1) {
        const size_t middle = (low + high) / 2;
        *(from->starts[middle] <= position ? &low : &high) = middle;
    }
    return low;
}

static vxm_status read_box(vxm_reader *reader, const vxm_box *box, void *data,
                           const int64_t *strides, const vxm_threads *threads, vxm_error *error)
{
    series_read job = {(series *)reader, box, data, strides, {0, 1, 1, 0}, 0, threads};
    const int a = vxm_axis_position(&reader->info, job.from->join);
    if (a >= 0)
        job.joined = (vxm_selection){box->start[a], box->count[a], box->step[a], strides[a]};
    job.first_file = file_holding(job.from, job.joined.start);
    const int64_t files =
        (int64_t)(file_holding(job.from, vxm_selection_last(&job.joined)) - job.first_file) + 1;
    /* Threads go to files if there are enough of them, or if each is too little work to share. */
    const int64_t busy = vxm_min(files, job.joined.count);
    const int64_t chunks = vxm_product(box->count, reader->info.ndim) /
                           vxm_max(256 * VXM_KIB, vxm_product(reader->chunk, reader->info.ndim));
    const bool by_file =
        threads && busy > 1 && (busy >= threads->count || chunks < 2 * busy * busy);
    const vxm_threads alone = {.count = 1, .cancel = vxm_cancel_of(threads)};
    if (by_file)
        job.threads = &alone;
    return vxm_parallel(by_file ? threads : &alone, files, read_file, &job, error);
}

static void close_series(vxm_reader *reader)
{
    series *from = (series *)reader;
    vxm_open_files_free(from->open);
    vxm_strings_clear(&from->paths);
    free(from->starts);
    free(from->fingerprints);
    free(from);
}

static const vxm_reader_ops series_ops = {.read = read_box, .close = close_series};

static vxm_status choose_join(series *made, const vxm_image_info *first, vxm_error *error)
{
    bool channels;
    VXM_TRY(vxm_names_count_channels(&made->paths, &channels, error));
    if (channels && vxm_length_along(first, 'c') == 1) {
        made->join = 'c';
        return VXM_OK;
    }
    /* Files that are one slice, time point or position each go on along that axis. */
    for (const char *letter = "ztp"; *letter; letter++) {
        if (vxm_axis_position(first, *letter) >= 0 && vxm_length_along(first, *letter) == 1) {
            made->join = *letter;
            return VXM_OK;
        }
    }
    if (vxm_axis_position(first, 't') >= 0)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "%s: the files already have a t axis, %s: use --join t to continue it, "
                        "--join z if they are slices, or --join p to keep them apart",
                        made->paths.items[0], vxm_shape_string(first).text);
    made->join = strpbrk(first->axes, "pz") ? 't' : 'z';
    return VXM_OK;
}

/* The files are the slowest axis, unless they have the joined axis themselves. */
static vxm_status begin_with(series *made, const vxm_opened_file *first, vxm_error *error)
{
    const vxm_image_info *file = &first->reader->info;
    vxm_image_info *info = &made->reader.info;
    made->reader.format = first->reader->format;
    made->reader.is_bare = first->reader->is_bare;
    made->reader.z_spacing = first->reader->z_spacing;
    made->reader.t_spacing = first->reader->t_spacing;
    *info = *file;
    if (!made->join)
        VXM_TRY(choose_join(made, file, error));
    if (vxm_axis_position(file, made->join) >= 0)
        return VXM_OK;
    for (int a = info->ndim++; a > 0; a--) {
        info->axes[a] = file->axes[a - 1];
        info->shape[a] = file->shape[a - 1];
        info->spacing[a] = file->spacing[a - 1];
    }
    info->axes[info->ndim] = '\0';
    info->axes[0] = made->join;
    info->shape[0] = 1;
    info->spacing[0] = 0;
    if (made->join == 'z' || made->join == 't')
        info->spacing[0] = made->join == 'z' ? made->reader.z_spacing : made->reader.t_spacing;
    return VXM_OK;
}

static vxm_status check_fit(const series *made, size_t index, const vxm_image_info *first,
                            const vxm_image_info *file, bool join_given, vxm_error *error)
{
    if (fit_together(first, file, join_given ? made->join : '\0'))
        return VXM_OK;
    const bool only_depth_differs = !join_given && fit_together(first, file, 'z');
    return VXM_FAIL(error, VXM_ERROR_IO, "%s: holds %s %s, but %s holds %s %s: %s",
                    made->paths.items[index], vxm_shape_string(file).text,
                    vxm_type_name(file->type), made->paths.items[0], vxm_shape_string(first).text,
                    vxm_type_name(first->type),
                    only_depth_differs ? "leave one out, or use --join z to join all their frames"
                                       : "leave out the files that do not belong to the series");
}

/* The first file's place in the world stands for all. Labels go on along the joined axis,
 * and angles too if that is the stack axis. */
static vxm_status include_metadata(series *made, size_t index, vxm_reader *file, vxm_error *error)
{
    vxm_metadata *all = &made->reader.metadata, *next = &file->metadata;
    const int stack = vxm_stack_position(&file->info);
    const bool along_stack = stack >= 0 && file->info.axes[stack] == made->join;
    if (index == 0) {
        *all = *next;
        *next = (vxm_metadata){.angles = NULL};
        return VXM_OK;
    }
    /* A monitor is of no use without its scan's flats, which a series leaves out. */
    free(all->monitor);
    all->monitor = NULL;
    all->beam.energy *= all->beam.energy == next->beam.energy;
    all->beam.distance *= all->beam.distance == next->beam.distance;
    VXM_TRY(vxm_labels_append(&all->labels[vxm_labels_slot(made->join)], made->starts[index],
                              vxm_labels_along(next, &file->info, made->join),
                              vxm_length_along(&file->info, made->join), error));
    if (all->angles && along_stack && next->angles) {
        double *grown =
            realloc(all->angles, (size_t)(all->angle_count + next->angle_count) * sizeof *grown);
        if (!grown)
            return VXM_FAIL_MEMORY(error);
        memcpy(grown + all->angle_count, next->angles, (size_t)next->angle_count * sizeof *grown);
        all->angles = grown;
        all->angle_count += next->angle_count;
    } else if (all->angles && (!next->angles || made->join == 'z' ||
                               memcmp(all->angles, next->angles,
                                      (size_t)all->angle_count * sizeof(double)) != 0)) {
        free(all->angles);
        all->angles = NULL;
    }
    if (all->sidecar)
        VXM_TRY(vxm_sidecar_join(&all->sidecar, made->join, made->starts[index], next->sidecar,
                                 vxm_length_along(&file->info, made->join), error));
    return VXM_OK;
}

static vxm_status include_file(series *made, size_t index, vxm_reader *file, vxm_error *error)
{
    made->starts[index + 1] = made->starts[index] + vxm_length_along(&file->info, made->join);
    made->reader.compressed |= file->compressed;
    made->reader.resumes |= file->resumes;
    made->reader.streams |= file->streams;
    made->reader.thread_bytes = vxm_max(made->reader.thread_bytes, file->thread_bytes);
    /* A resting stream forgets the places that it passed. */
    const int64_t *chunk = file->chunk;
    for (int a = 0; a < made->reader.info.ndim; a++) {
        const int theirs = vxm_axis_position(&file->info, made->reader.info.axes[a]);
        made->reader.chunk[a] = vxm_max(made->reader.chunk[a], theirs < 0 ? 1 : chunk[theirs]);
    }
    VXM_TRY(include_metadata(made, index, file, error));
    made->fingerprints[index] = file->fingerprint;
    /* A job that reads one frame should not have to look at every file. */
    const vxm_input_stamps stamps = file->input_stamps;
    file->input_stamps = (vxm_input_stamps){0};
    const vxm_status status = vxm_reader_note_files_of(&made->reader, file, error);
    file->input_stamps = stamps;
    return status;
}

typedef struct inspection {
    series *made;
    vxm_series_checks checks;
    vxm_image_info first;
    vxm_strings *warnings;
    size_t earlier_warnings;
} inspection;

static vxm_status inspect_file(inspection *self, size_t index, const vxm_opened_file *file,
                               const vxm_strings *warnings, vxm_error *error)
{
    series *made = self->made;
    vxm_reader *reader = file->reader;
    /* What is odd about one file is usually odd about thousands: say it once. */
    const bool is_heard = self->warnings->count == self->earlier_warnings;
    for (size_t w = 0; is_heard && w < warnings->count; w++)
        VXM_TRY(vxm_strings_add(self->warnings, error, "%s", warnings->items[w]));
    if (index == 0)
        self->first = reader->info;
    VXM_TRY(index == 0 ? begin_with(made, file, error)
                       : check_fit(made, index, &self->first, &reader->info,
                                   self->checks.join_given, error));
    VXM_TRY(include_file(made, index, reader, error));
    made->reader.scan.is_joined |= reader->scan.flats || reader->scan.darks;
    if (index > 0)
        return vxm_series_check_file(&self->checks, index, reader, made->join, made->starts[index],
                                     error);
    if (!made->reader.scan.is_joined)
        return VXM_OK;
    return vxm_strings_add(self->warnings, error,
                           "%s: the flats and darks of joined scans are not used: "
                           "correct each scan with batch",
                           made->paths.items[0]);
}

static vxm_status take_file(void *user, size_t index, const vxm_opened_file *file,
                            const vxm_strings *warnings, vxm_error *error)
{
    inspection *self = user;
    const vxm_status status = inspect_file(self, index, file, warnings, error);
    vxm_open_files_adopt(self->made->open, index, file);
    return status;
}

static vxm_status inspect_files(series *made, vxm_strings *warnings, vxm_error *error)
{
    inspection self = {made,
                       {&made->reader, &made->paths, .join_given = made->join != 0},
                       .warnings = warnings,
                       .earlier_warnings = warnings->count};
    VXM_TRY(vxm_open_each(&made->paths, take_file, &self, error));
    const int a = vxm_axis_position(&made->reader.info, made->join);
    if (a >= 0)
        made->reader.info.shape[a] = made->starts[made->paths.count];
    return vxm_series_checks_finish(&self.checks, warnings, error);
}

vxm_status vxm_series_reader_open(vxm_strings *names, char join, vxm_strings *warnings,
                                  vxm_reader **reader, vxm_error *error)
{
    series *made = calloc(1, sizeof *made);
    if (!made)
        return VXM_FAIL_MEMORY(error);
    made->reader.ops = &series_ops;
    made->join = join;
    made->paths = *names;
    *names = (vxm_strings){0};
    made->starts = calloc(made->paths.count + 1, sizeof *made->starts);
    made->fingerprints = calloc(made->paths.count, sizeof *made->fingerprints);
    made->open = vxm_open_files_create(&made->paths);
    const vxm_status status = made->starts && made->fingerprints && made->open
                                  ? inspect_files(made, warnings, error)
                                  : VXM_FAIL_MEMORY(error);
    if (status == VXM_OK)
        *reader = &made->reader;
    else
        vxm_reader_free(&made->reader);
    return status;
}
