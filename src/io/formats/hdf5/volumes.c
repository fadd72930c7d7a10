#include "io/formats/hdf5/volumes.h"

#include <stdlib.h>
#include <string.h>

#include "io/formats/series/open_files.h"

enum { P, T, C, Z, Y, X };

typedef struct volumes_reader {
    vxm_reader reader;
    int64_t shape[VXM_MAX_AXES]; /* along all six */
    /* As inputs are named, in the order t, p, c. That of a volume which is read as 0 is empty. */
    vxm_strings names;
    vxm_open_files *open;
} volumes_reader;

typedef struct volumes_read {
    const volumes_reader *from;
    vxm_box box; /* along all six axes, as are the strides */
    int64_t strides[VXM_MAX_AXES];
    char *data;
    const vxm_threads *threads; /* for each volume's own read */
} volumes_read;

static bool fits(const volumes_reader *all, const vxm_reader *volume)
{
    return volume->info.ndim == 3 && volume->info.type == all->reader.info.type &&
           !memcmp(volume->info.shape, all->shape + Z, 3 * sizeof *all->shape);
}

static vxm_status read_volume(void *user, int64_t task, int thread, vxm_error *error)
{
    const volumes_read *job = user;
    const volumes_reader *from = job->from;
    char *data = job->data;
    int64_t at[3];
    vxm_box box = {0};
    for (int a = C; a >= P; task /= job->box.count[a--]) {
        at[a] = job->box.start[a] + task % job->box.count[a] * job->box.step[a];
        data += task % job->box.count[a] * job->strides[a];
        box.start[a] = job->box.start[Z + a];
        box.count[a] = job->box.count[Z + a];
        box.step[a] = job->box.step[Z + a];
    }
    const size_t index = (size_t)((at[T] * from->shape[P] + at[P]) * from->shape[C] + at[C]);
    static const int64_t zeros[VXM_MAX_AXES];
    if (!*from->names.items[index])
        return vxm_copy_strided(job->threads, 3, box.count, vxm_type_size(from->reader.info.type),
                                data, job->strides + Z, zeros, zeros, error);
    vxm_reader *volume;
    VXM_TRY(vxm_open_files_borrow(from->open, index, &volume, error));
    const vxm_status status =
        fits(from, volume)
            ? volume->ops->read(volume, &box, data, job->strides + Z, job->threads, error)
            : VXM_FAIL(error, VXM_ERROR_IO,
                       "%s: holds %s %s, unlike the file's other volumes: read it on its own or, "
                       "if it is cut short, use --missing fill",
                       from->names.items[index], vxm_shape_string(&volume->info).text,
                       vxm_type_name(volume->info.type));
    vxm_open_files_give_back(from->open, volume);
    return status;
}

static vxm_status read_box(vxm_reader *reader, const vxm_box *box, void *data,
                           const int64_t *strides, const vxm_threads *threads, vxm_error *error)
{
    volumes_read job = {.from = (volumes_reader *)reader, .data = data};
    for (int a = P; a <= X; a++) {
        const int own = vxm_axis_position(&reader->info, "ptczyx"[a]);
        job.box.start[a] = own < 0 ? 0 : box->start[own];
        job.box.count[a] = own < 0 ? 1 : box->count[own];
        job.box.step[a] = own < 0 ? 1 : box->step[own];
        job.strides[a] = own < 0 ? 0 : strides[own];
    }
    /* Threads go to volumes only if there are enough to keep them all busy to the end. */
    const int64_t count = vxm_product(job.box.count, 3);
    const vxm_threads alone = {.count = 1, .cancel = threads ? threads->cancel : NULL};
    const bool by_volume = threads && count >= 4 * (int64_t)threads->count;
    job.threads = by_volume ? &alone : threads;
    return vxm_parallel(by_volume ? threads : &alone, count, read_volume, &job, error);
}

static void close_reader(vxm_reader *reader)
{
    volumes_reader *from = (volumes_reader *)reader;
    vxm_open_files_free(from->open);
    vxm_strings_clear(&from->names);
    free(from);
}

static const vxm_reader_ops reader_ops = {.read = read_box, .close = close_reader};

typedef struct opening {
    volumes_reader *made;
    const vxm_volumes *volumes;
    vxm_hdf5_input input; /* as each volume is opened: without warnings */
    vxm_hdf5_text first, last_holder;
    int64_t first_shape[VXM_MAX_AXES];
} opening;

static vxm_hdf5_text path_of(const opening *self, int64_t index)
{
    const vxm_volumes *all = self->volumes;
    return all->path_of(all->user, index / all->channels % all->positions,
                        index / all->channels / all->positions, index % all->channels);
}

/* A link that dangles, or a group that is damaged, is an error and not an absence. */
static bool is_absent(hid_t file, const char *path)
{
    vxm_hdf5_text at = vxm_hdf5_join(path, "");
    htri_t exists;
    while ((exists = H5Lexists(file, at.text, H5P_DEFAULT)) < 0 && at.text[1])
        at = vxm_hdf5_parent(at.text);
    return !exists;
}

static vxm_status list_volume(opening *self, int64_t index, vxm_error *error)
{
    const vxm_hdf5_input *input = &self->input;
    const vxm_hdf5_text path = path_of(self, index);
    VXM_HANDLE dataset = H5Dopen2(input->file, path.text, H5P_DEFAULT);
    if (dataset < 0 && is_absent(input->file, path.text))
        return vxm_strings_add(&self->made->names, error, "%s", "");
    if (dataset < 0)
        return vxm_set_missing_message(error, input, path.text), VXM_ERROR_IO;
    int64_t shape[VXM_MAX_AXES] = {0};
    if (vxm_hdf5_shape(dataset, shape) != 3)
        return VXM_FAIL_DAMAGED(error, input->name, path.text);
    if (!*self->first.text) {
        self->first = path;
        memcpy(self->first_shape, shape, sizeof shape);
    }
    if (!self->volumes->are_padded && memcmp(self->first_shape, shape, sizeof shape) != 0)
        return VXM_FAIL(error, VXM_ERROR_IO,
                        "%s: %s and %s differ in size: read each on its own, as in %s::%s",
                        input->name, self->first.text, path.text, input->name, path.text);
    const vxm_hdf5_text holder = vxm_hdf5_file_name(dataset);
    if (strcmp(holder.text, self->last_holder.text) != 0)
        VXM_TRY(vxm_reader_note_path(&self->made->reader, holder.text, error));
    self->last_holder = holder;
    return vxm_strings_add(&self->made->names, error, "%s::%s%s", input->name, path.text,
                           input->fills_missing ? "::missing=fill" : "");
}

/* Describes the image along all six axes. */
static vxm_status describe(opening *self, vxm_error *error)
{
    vxm_reader *first, *all = &self->made->reader;
    VXM_TRY(vxm_hdf5_open_dataset(&self->input, self->first.text, &first, error));
    all->info = first->info;
    all->compressed = first->compressed;
    all->thread_bytes = first->thread_bytes;
    for (int a = P; a <= C; a++) {
        self->made->shape[Z + a] = first->info.shape[a];
        all->info.spacing[a] = 0;
        all->info.spacing[Z + a] = first->info.spacing[a];
        all->chunk[Z + a] = first->chunk[a];
    }
    vxm_reader_free(first);
    return VXM_OK;
}

/* An acquisition that was stopped may have made the datasets of time points that it never filled.
 */
static vxm_status check_whole(const opening *self, int64_t index, bool *is_whole, vxm_error *error)
{
    *is_whole = *self->made->names.items[index];
    if (!*is_whole || self->input.fills_missing)
        return VXM_OK;
    vxm_reader *volume;
    VXM_TRY(vxm_hdf5_open_dataset(&self->input, path_of(self, index).text, &volume, error));
    *is_whole = !vxm_hdf5_is_unwritten(volume) && volume->info.shape[0] >= self->made->shape[Z];
    vxm_reader_free(volume);
    return VXM_OK;
}

static vxm_status drop_missing(opening *self, const vxm_hdf5_input *input, vxm_error *error)
{
    int64_t *shape = self->made->shape;
    const int64_t each = shape[P] * shape[C];
    for (int64_t index = shape[T] * each - 1; index >= vxm_max(each, (shape[T] - 1) * each);
         index--) {
        bool is_whole;
        VXM_TRY(check_whole(self, index, &is_whole, error));
        if (!is_whole)
            index = --shape[T] * each;
    }
    for (int64_t index = 0; index < shape[T] * each; index++)
        if (!*self->made->names.items[index])
            return VXM_FAIL(error, VXM_ERROR_IO,
                            "%s: has no %s: use --missing fill to read what is missing as 0",
                            input->name, path_of(self, index).text);
    if (shape[T] == self->volumes->times)
        return VXM_OK;
    return vxm_strings_add(input->warnings, error,
                           "%s: is cut short, so only the first %lld of its %lld time points are "
                           "read",
                           input->name, (long long)shape[T], (long long)self->volumes->times);
}

static void drop_single_axes(volumes_reader *made)
{
    vxm_image_info *info = &made->reader.info;
    made->reader.z_spacing = info->spacing[Z];
    memset(info->axes, 0, sizeof info->axes);
    info->ndim = 0;
    for (int a = P; a <= X; a++) {
        if (made->shape[a] == 1 && a < Y)
            continue;
        info->axes[info->ndim] = "ptczyx"[a];
        info->shape[info->ndim] = made->shape[a];
        info->spacing[info->ndim] = info->spacing[a];
        made->reader.chunk[info->ndim++] = made->reader.chunk[a];
    }
}

static vxm_status open_volumes(opening *self, const vxm_hdf5_input *input, vxm_error *error)
{
    const int64_t count = vxm_product(self->made->shape, 3);
    if (count > VXM_MAX_VOLUMES)
        return VXM_FAIL(
            error, VXM_ERROR_IO,
            "%s: claims more than 2^20 volumes: name one of them after ::", input->name);
    for (int64_t index = 0; index < count; index++)
        VXM_TRY(list_volume(self, index, error));
    if (!*self->first.text)
        return VXM_FAIL(error, VXM_ERROR_IO, "%s: has no %s: check the level, or export it again",
                        input->name, self->volumes->path_of(self->volumes->user, 0, 0, 0).text);
    VXM_TRY(describe(self, error));
    if (!input->fills_missing)
        VXM_TRY(drop_missing(self, input, error));
    drop_single_axes(self->made);
    const vxm_status status = vxm_check_info(&self->made->reader.info, error);
    if (status != VXM_OK)
        vxm_prefix_message(error, input->name);
    return status == VXM_OK ? VXM_OK : VXM_ERROR_IO;
}

vxm_status vxm_hdf5_open_volumes(const vxm_hdf5_input *input, const vxm_volumes *volumes,
                                 vxm_reader **reader, vxm_error *error)
{
    volumes_reader *made = malloc(sizeof *made);
    if (!made)
        return VXM_FAIL_MEMORY(error);
    *made = (volumes_reader){.reader = {.ops = &reader_ops, .format = "hdf5", .chunk = {1, 1, 1}},
                             .shape = {volumes->positions, volumes->times, volumes->channels}};
    made->open = vxm_open_files_create(&made->names);
    *reader = &made->reader;
    vxm_strings unwanted = {0};
    opening self = {.made = made, .volumes = volumes, .input = *input};
    self.input.warnings = &unwanted;
    self.input.fills_missing |= volumes->are_sparse;
    const vxm_status status =
        made->open ? open_volumes(&self, input, error) : VXM_FAIL_MEMORY(error);
    vxm_strings_clear(&unwanted);
    return status;
}
