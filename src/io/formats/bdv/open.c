/* BigDataViewer's setups as one image. Each volume is at /tTIME/sSETUP/LEVEL/cells of the HDF5
 * file, which links to those that lie in partitions. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "io/formats/bdv/xml.h"
#include "io/formats/hdf5/volumes.h"

typedef struct opening {
    const char *name;
    vxm_bdv bdv;
    long level;
    size_t channels;
} opening;

static int compare_ids(const void *left, const void *right)
{
    /* A setup starts with its id. */
    const int32_t a = *(const int32_t *)left, b = *(const int32_t *)right;
    return (a > b) - (a < b);
}

static int compare_views(const vxm_bdv_setup *a, const vxm_bdv_setup *b)
{
    int order = 0;
    for (int i = 0; i < VXM_BDV_VIEW_ATTRIBUTES && !order; i++)
        order = compare_ids(&a->view[i], &b->view[i]);
    return order;
}

static int compare_setups(const void *left, const void *right)
{
    const vxm_bdv_setup *a = left, *b = right;
    const int by_view = compare_views(a, b), by_channel = compare_ids(&a->channel, &b->channel);
    return by_view ? by_view : by_channel ? by_channel : compare_ids(a, b);
}

/* Keeps the setups whose ids `part` lists, if it lists any, and takes its level=N. */
static vxm_status choose_setups(opening *self, const char *part, vxm_error *error)
{
    vxm_bdv *bdv = &self->bdv;
    size_t kept = 0;
    for (const char *at = part; *at; at += *at == ',') {
        const bool is_level = !strncmp(at, "level=", strlen("level="));
        at += is_level ? strlen("level=") : 0;
        const size_t digits = strspn(at, "0123456789");
        const long number = strtol(at, NULL, 10);
        size_t s = kept;
        while (s < bdv->setup_count && bdv->setups[s].id != number)
            s++;
        at += digits;
        if (!digits || (*at && *at != ',') || (!is_level && s == bdv->setup_count))
            return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                            "%s: has no ::%s: give ids of its %zu setups, a level, or both, as in "
                            "::%d,level=1",
                            self->name, part, bdv->setup_count, bdv->setups->id);
        if (is_level) {
            self->level = number;
            continue;
        }
        const vxm_bdv_setup chosen = bdv->setups[s];
        bdv->setups[s] = bdv->setups[kept];
        bdv->setups[kept++] = chosen;
    }
    bdv->setup_count = kept ? kept : bdv->setup_count;
    return VXM_OK;
}

/* Sorts the setups by view and then by channel. If the views do not all have the same channels,
 * each setup is a position. */
static void arrange_setups(opening *self)
{
    vxm_bdv_setup *setups = self->bdv.setups;
    const size_t count = self->bdv.setup_count;
    qsort(setups, count, sizeof *setups, compare_setups);
    size_t channels = 1;
    while (channels < count && !compare_views(setups, &setups[channels]) &&
           setups[channels].channel != setups[channels - 1].channel)
        channels++;
    bool is_grid = count % channels == 0;
    for (size_t s = 0; s < count && is_grid; s++)
        is_grid = setups[s].channel == setups[s % channels].channel &&
                  !compare_views(&setups[s], &setups[s - s % channels]);
    self->channels = is_grid ? channels : 0;
    if (!is_grid)
        qsort(setups, count, sizeof *setups, compare_ids);
}

static vxm_status check_alike(const opening *self, vxm_error *error)
{
    const vxm_bdv_setup *first = self->bdv.setups;
    for (const vxm_bdv_setup *at = first; at < first + self->bdv.setup_count; at++) {
        const double ratio = vxm_length_ratio(at->unit, first->unit);
        for (int i = 0; i < 3; i++)
            if (at->size[i] != first->size[i] ||
                fabs(at->spacing[i] * ratio - first->spacing[i]) > 1e-4 * first->spacing[i])
                return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                                "%s: its setups %d and %d differ in size or voxel size: choose "
                                "alike ones by their ids, as in %s::%d",
                                self->name, first->id, at->id, self->name, at->id);
    }
    return VXM_OK;
}

static vxm_hdf5_text path_of(const void *user, int64_t p, int64_t t, int64_t c)
{
    const opening *self = user;
    vxm_hdf5_text path;
    snprintf(path.text, sizeof path.text, "/t%05d/s%02d/%ld/cells", self->bdv.times[t],
             self->bdv.setups[p * vxm_max(1, (int64_t)self->channels) + c].id, self->level);
    return path;
}

/* How many voxels of the full resolution make one of the level, along x, y and z. */
static vxm_status read_factors(const opening *self, const vxm_hdf5_input *input, double *xyz,
                               vxm_error *error)
{
    enum { MAX_LEVELS = 64 };
    vxm_string path;
    snprintf(path.text, sizeof path.text, "/s%02d/resolutions", self->bdv.setups->id);
    VXM_HANDLE table = H5Dopen2(input->file, path.text, H5P_DEFAULT);
    int64_t shape[VXM_MAX_AXES];
    double factors[MAX_LEVELS][3];
    if (vxm_hdf5_shape(table, shape) != 2 || shape[0] > MAX_LEVELS || shape[1] != 3 ||
        !vxm_hdf5_read_all(table, H5T_NATIVE_DOUBLE, factors))
        return VXM_FAIL_DAMAGED(error, input->name, path.text);
    if (self->level >= shape[0])
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT, "%s: has no level %ld: its last is level=%lld",
                        self->name, self->level, (long long)shape[0] - 1);
    memcpy(xyz, factors[self->level], sizeof *factors);
    return VXM_OK;
}

/* A unit that is no length, such as `pixel`, gives no voxel size. */
static void set_spacing(const vxm_bdv_setup *setup, const double *factors, vxm_reader *reader)
{
    vxm_image_info *info = &reader->info;
    const bool is_known = vxm_length_ratio(setup->unit, "um") > 0;
    vxm_spell_unit(is_known ? setup->unit : "", info->unit);
    for (int i = 0; i < 3; i++) {
        const double size = is_known ? vxm_usable_spacing(setup->spacing[i] * factors[i]) : 0;
        const int a = vxm_axis_position(info, (char)('x' + i));
        *(a < 0 ? &reader->z_spacing : &info->spacing[a]) = size;
    }
}

/* A channel without a name of its own is named by its id. */
static vxm_status name_channels(const opening *self, vxm_reader *reader, vxm_error *error)
{
    const vxm_strings *all = &self->bdv.channels;
    for (size_t c = 0; c < self->channels; c++) {
        char id[16];
        const size_t length = (size_t)snprintf(id, sizeof id, "%d", self->bdv.setups[c].channel);
        vxm_index_label label = {.name = NULL};
        for (size_t i = 0; i < all->count && !label.name; i++)
            if (!strncmp(all->items[i], id, length) && all->items[i][length] == ' ' &&
                strcmp(all->items[i] + length + 1, id) != 0)
                label.name = all->items[i] + length + 1;
        VXM_TRY(vxm_labels_add(&reader->metadata.labels[vxm_labels_slot('c')], label, error));
    }
    return VXM_OK;
}

static vxm_hdf5_text locate(const char *folder, int folder_length, const char *name)
{
    vxm_hdf5_text path;
    folder_length = *name == '/' ? 0 : folder_length;
    if (snprintf(path.text, sizeof path.text, "%.*s%s%s", folder_length, folder,
                 folder_length && folder[folder_length - 1] != '/' ? "/" : "",
                 strcmp(name, ".") ? name : "") >= (int)sizeof path.text)
        *path.text = '\0';
    return path;
}

static vxm_status open_volumes(const opening *self, vxm_strings *warnings, vxm_opened_file *opened,
                               vxm_error *error)
{
    const vxm_bdv *bdv = &self->bdv;
    const char *slash = strrchr(self->name, '/');
    const vxm_hdf5_text base = locate(self->name, slash ? (int)(slash - self->name) + 1 : 0,
                                      bdv->base),
                        path = locate(base.text, (int)strlen(base.text), bdv->file);
    if (strstr(bdv->base, "://") || strstr(bdv->file, "://") ||
        (strstr(self->name, "://") && *path.text == '/'))
        return VXM_FAIL(error, VXM_ERROR_IO,
                        "%s: names an HDF5 file on another server or disk: make its path relative",
                        self->name);
    VXM_HDF5_TURN;
    VXM_HANDLE file = vxm_hdf5_file(path.text, H5F_ACC_RDONLY, true);
    if (file < 0)
        return VXM_FAIL_HDF5(error, path.text, "open");
    const vxm_hdf5_input input = {.file = file,
                                  .name = path.text,
                                  .warnings = warnings,
                                  .fills_missing = opened->reading.fills_missing};
    const int64_t channels = vxm_max(1, (int64_t)self->channels);
    const vxm_volumes volumes = {.positions = (int64_t)bdv->setup_count / channels,
                                 .times = (int64_t)bdv->time_count,
                                 .channels = channels,
                                 .path_of = path_of,
                                 .user = self,
                                 .are_sparse = true};
    double factors[3];
    VXM_TRY(read_factors(self, &input, factors, error));
    VXM_TRY(vxm_hdf5_open_volumes(&input, &volumes, &opened->reader, error));
    opened->reader->format = "bdv";
    set_spacing(bdv->setups, factors, opened->reader);
    VXM_TRY(name_channels(self, opened->reader, error));
    return vxm_reader_note_path(opened->reader, path.text, error);
}

static vxm_status check_described(const opening *self, vxm_error *error)
{
    const vxm_bdv *bdv = &self->bdv;
    if (!strstr(bdv->loader.text, "bdv.hdf5") && !strstr(bdv->loader.text, "Hdf5ImageLoader"))
        return VXM_FAIL(error, VXM_ERROR_IO,
                        "%s: its voxels are stored as '%s', and not as bdv.hdf5: open those files "
                        "themselves, or resave it as HDF5",
                        self->name, bdv->loader.text);
    if (!*bdv->file || !bdv->setup_count || !bdv->time_count)
        return VXM_FAIL(error, VXM_ERROR_IO, "%s: names no %s: export it again", self->name,
                        !*bdv->file        ? "HDF5 file"
                        : bdv->setup_count ? "time point"
                                           : "setup");
    return VXM_OK;
}

static vxm_status open_described(opening *self, const vxm_file *file, const char *part,
                                 vxm_strings *warnings, vxm_opened_file *opened, vxm_error *error)
{
    VXM_TRY(vxm_bdv_read(file, &self->bdv, error));
    VXM_TRY(check_described(self, error));
    qsort(self->bdv.times, self->bdv.time_count, sizeof *self->bdv.times, compare_ids);
    VXM_TRY(choose_setups(self, part, error));
    arrange_setups(self);
    VXM_TRY(check_alike(self, error));
    return open_volumes(self, warnings, opened, error);
}

static vxm_status open_bdv(vxm_file *file, const char *part, vxm_strings *warnings,
                           vxm_opened_file *opened, vxm_error *error)
{
    opening self = {.name = file->name};
    const vxm_status status = open_described(&self, file, part, warnings, opened, error);
    if (status != VXM_OK)
        vxm_reader_free(opened->reader);
    vxm_bdv_clear(&self.bdv);
    vxm_file_close(file);
    return status;
}

const vxm_format_ops vxm_bdv_ops = {.open = open_bdv};
