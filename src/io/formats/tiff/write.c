/* Writing TIFF. Uncompressed voxels have fixed places: after the first directory and before the
 * others. For compression they go to a temporary file first, and the directories come last. The
 * lower levels of a pyramid follow the full resolution, both its voxels and its directories. */
#include <stdlib.h>
#include <string.h>
#include <tiff.h>

#include "io/formats/tiff/compress.h"
#include "io/formats/tiff/ome.h"
#include "io/formats/tiff/tiff.h"
#include "io/layout/pyramid.h"
#include "io/layout/raw.h"
#include "io/layout/spill.h"

#define MEMORY_PAGE_BYTES (4 * VXM_KIB)
/* A band of rows that is written and downsampled while it is in a core's own cache. */
#define BAND_BYTES (512 * VXM_KIB)

typedef struct tiff_writer {
    vxm_writer writer;
    vxm_file file;
    vxm_file temporary_file; /* only for compression */
    vxm_levels levels;
    vxm_pyramid pyramid; /* only if there are several levels */
    vxm_raw_layout layouts[VXM_MAX_LEVELS];
    vxm_tiff_form forms[VXM_MAX_LEVELS];
    bool imagej, ome;
    int compression_level;
    int64_t directories;
} tiff_writer;

static const vxm_file *file_for_voxels(const tiff_writer *to)
{
    return to->temporary_file.name ? &to->temporary_file : &to->file;
}

static vxm_status write_level(void *user, int level, const vxm_box *box, const void *data,
                              const int64_t *strides, vxm_error *error)
{
    const tiff_writer *to = user;
    return vxm_raw_write(file_for_voxels(to), &to->layouts[level], box, data, strides, NULL, error);
}

static vxm_status write_box(vxm_writer *writer, const vxm_box *box, const void *data,
                            const int64_t *strides, const vxm_threads *threads, vxm_error *error)
{
    tiff_writer *to = (tiff_writer *)writer;
    return to->levels.count > 1
               ? vxm_pyramid_write(&to->pyramid, box, data, strides, threads, error)
               : vxm_raw_write(file_for_voxels(to), to->layouts, box, data, strides, threads,
                               error);
}

static int64_t voxel_bytes(const vxm_tiff_form *form)
{
    return form->pages * form->height * vxm_tiff_row_bytes(form);
}

/* Places all directories but the first from `at` on, and returns where they end. */
static int64_t place_later_directories(tiff_writer *to, int64_t at)
{
    for (int level = 0; level < to->levels.count; level++) {
        vxm_tiff_form *form = &to->forms[level];
        form->big = to->forms->big;
        form->directories_at = at;
        at = vxm_size_add(
            at, vxm_size_mul(to->directories - !level, vxm_tiff_directory_bytes(form, 1)));
    }
    return at;
}

/* Sets where the first directory goes. */
static vxm_status compress_levels(tiff_writer *to, const vxm_threads *threads, int64_t *first_at,
                                  vxm_error *error)
{
    const int lower = vxm_lower_compression_level(to->pyramid.request, to->compression_level);
    int64_t end = VXM_TIFF_HEADER_BYTES;
    for (int level = 0; level < to->levels.count; level++) {
        vxm_tiff_form *form = &to->forms[level];
        form->start = end;
        VXM_TRY(vxm_tiff_compress(&to->temporary_file, to->layouts[level].offset, &to->file, form,
                                  level ? lower : to->compression_level, threads, error));
        end = form->strip_offsets[form->pages * vxm_tiff_strips_a_page(form)];
    }
    *first_at = vxm_round_up(end, 2);
    to->forms->big |= place_later_directories(
                          to, *first_at + vxm_tiff_directory_bytes(to->forms, 0)) > UINT32_MAX;
    place_later_directories(to, *first_at + vxm_tiff_directory_bytes(to->forms, 0));
    return vxm_file_finish(&to->temporary_file, error);
}

static vxm_status commit(vxm_writer *writer, const vxm_threads *threads, vxm_error *error)
{
    tiff_writer *to = (tiff_writer *)writer;
    int64_t first_at = VXM_TIFF_HEADER_BYTES;
    if (to->temporary_file.name)
        VXM_TRY(compress_levels(to, threads, &first_at, error));
    VXM_TRY(vxm_tiff_write_directories(&to->file, to->forms, to->directories, first_at,
                                       to->forms->directories_at, error));
    return vxm_file_finish(&to->file, error);
}

static void close_writer(vxm_writer *writer)
{
    tiff_writer *to = (tiff_writer *)writer;
    vxm_pyramid_clear(&to->pyramid);
    vxm_file_close(&to->file);
    vxm_file_close(&to->temporary_file);
    free(to->forms->description);
    for (int level = 0; level < to->levels.count; level++)
        free(to->forms[level].strip_offsets);
    free(to->forms->imagej.counts);
    free(to->forms->imagej.entries);
    free(to);
}

static const vxm_writer_ops writer_ops = {write_box, commit, close_writer};

/* ImageJ makes floats of uint32, which is worth it for labels, as they keep their calibration. */
static bool imagej_holds(const vxm_image_info *info, bool are_labels)
{
    const int y = vxm_axis_position(info, 'y'), x = vxm_axis_position(info, 'x');
    const int p = vxm_axis_position(info, 'p');
    const bool known_type = info->type == VXM_UINT8 || info->type == VXM_UINT16 ||
                            info->type == VXM_INT16 || info->type == VXM_FLOAT32 ||
                            (info->type == VXM_UINT32 && are_labels);
    return known_type && y >= 0 && x >= 0 && (p < 0 || info->shape[p] == 1) &&
           info->shape[y] * info->shape[x] * (int64_t)vxm_type_size(info->type) <= INT32_MAX;
}

/* Finds the axes that make a page's rows and columns, -1 for none, and where each voxel goes. */
static void arrange(tiff_writer *to, const vxm_image_info *info, int *rows, int *columns)
{
    *to->layouts = vxm_raw_dense(info);
    to->forms->samples = 1;
    if (to->imagej || to->ome) {
        char order[VXM_MAX_AXES + 1] = "tzcyx";
        if (to->ome)
            vxm_ome_axis_order(info, order);
        *to->layouts = vxm_raw_ordered(info, order);
        *rows = vxm_axis_position(info, 'y');
        *columns = vxm_axis_position(info, 'x');
        return;
    }
    int last = info->ndim - 1;
    if (last >= 2 && !strcmp(info->axes + last - 2, "yxc") && info->shape[last] <= UINT16_MAX)
        to->forms->samples = info->shape[last--];
    *rows = last >= 1 ? last - 1 : -1;
    *columns = last;
}

static vxm_status set_resolution(const tiff_writer *to, const vxm_image_info *info, int axis,
                                 uint32_t *fraction, vxm_strings *warnings, vxm_error *error)
{
    if (axis < 0 || !strchr("zyx", info->axes[axis]) || !(info->spacing[axis] > 0) ||
        vxm_tiff_resolution(info->spacing[axis], fraction) || !to->imagej)
        return VXM_OK;
    return vxm_strings_add(
        warnings, error, "%s: TIFF cannot hold the spacing %s along %c, so it is left out",
        to->file.name, vxm_number_string(info->spacing[axis]).text, info->axes[axis]);
}

static void keep_display(const vxm_file_request *request, int rows, int columns,
                         vxm_tiff_form *form)
{
    if (!request->metadata)
        return;
    const char *axes = request->info.axes;
    form->display = request->metadata->display;
    if (form->type != VXM_UINT8 || form->samples > 1)
        form->display.palette_size = 0;
    if (rows < 0 || axes[rows] != 'y' || axes[columns] != 'x')
        form->display.orientation = 0;
}

static vxm_status choose_form(tiff_writer *to, const vxm_file_request *request,
                              vxm_strings *warnings, vxm_error *error)
{
    const vxm_image_info *info = &request->info;
    vxm_tiff_form *form = to->forms;
    int rows, columns;
    to->ome = vxm_is_ome_name(request->name);
    const vxm_image_info shown = vxm_imagej_view(info);
    to->imagej = !to->ome && imagej_holds(&shown, vxm_objects_of(request));
    /* OME's other extensions promise BigTIFF. */
    form->big =
        to->ome && !vxm_ends_with(request->name, ".tif") && !vxm_ends_with(request->name, ".tiff");
    arrange(to, to->imagej ? &shown : info, &rows, &columns);
    form->type = info->type;
    keep_display(request, rows, columns, form);
    form->strip_height = form->height = rows < 0 ? 1 : info->shape[rows];
    form->width = columns < 0 ? 1 : info->shape[columns];
    if (form->height > UINT32_MAX || form->width > UINT32_MAX)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "%s: the frames of %s are too long for TIFF: crop or bin them",
                        request->name, vxm_shape_string(info).text);
    to->directories = form->pages =
        vxm_image_bytes(info) / (form->height * vxm_tiff_row_bytes(form));
    VXM_TRY(set_resolution(to, info, rows, form->y_resolution, warnings, error));
    VXM_TRY(set_resolution(to, info, columns, form->x_resolution, warnings, error));
    if (to->ome)
        return vxm_ome_describe(request, &form->description, error);
    if (to->imagej)
        VXM_TRY(vxm_imagej_make_tags(request->metadata, &shown, &form->imagej, error));
    return to->imagej ? vxm_imagej_describe(request, &form->description, error)
                      : vxm_shaped_describe(request, &form->description, error);
}

/* Gives each lower level its form and layout, once the first has its own. */
static vxm_status add_levels(tiff_writer *to, const vxm_file_request *request, vxm_error *error)
{
    VXM_TRY(vxm_plan_levels(request, vxm_levels_asked(&request->layout, request->name), false,
                            &to->levels, error));
    if (to->levels.count == 1)
        return VXM_OK;
    const int y = vxm_axis_position(&request->info, 'y'),
              x = vxm_axis_position(&request->info, 'x');
    const int64_t item = (int64_t)vxm_type_size(request->info.type);
    char order[VXM_MAX_AXES + 1];
    vxm_ome_axis_order(&request->info, order);
    for (int l = 0; l < to->levels.count; l++) {
        vxm_level *level = &to->levels.each[l];
        for (int a = 0; a < level->info.ndim; a++)
            level->chunk[a] = 1;
        level->chunk[x] = vxm_min(level->info.shape[x], BAND_BYTES / 2 / item);
        level->chunk[y] = BAND_BYTES / 2 / item / level->chunk[x] * 2;
        if (!l)
            continue;
        vxm_tiff_form *form = &to->forms[l];
        *form = *to->forms;
        form->is_reduced = true;
        form->description = NULL;
        form->strip_height = form->height = level->info.shape[y];
        form->width = level->info.shape[x];
        if (form->y_resolution[0])
            vxm_tiff_resolution(level->info.spacing[y] * (double)level->factor[y],
                                form->y_resolution);
        if (form->x_resolution[0])
            vxm_tiff_resolution(level->info.spacing[x] * (double)level->factor[x],
                                form->x_resolution);
        to->layouts[l] = vxm_raw_ordered(&level->info, order);
    }
    to->forms->reduced = &to->forms[1];
    to->forms->reduced_count = to->levels.count - 1;
    return VXM_OK;
}

/* Places the uncompressed levels from `at` on, and returns where they end. */
static int64_t place_levels(tiff_writer *to, int64_t at)
{
    for (int level = 0; level < to->levels.count; level++) {
        vxm_tiff_form *form = &to->forms[level];
        /* Threads that write whole pages of the system's cache do not get in each other's way. */
        const int64_t alignment = voxel_bytes(form) >= VXM_MIB ? MEMORY_PAGE_BYTES : 16;
        to->layouts[level].offset = form->start = vxm_round_up(at, alignment);
        at = vxm_size_add(form->start, voxel_bytes(form));
    }
    return at;
}

/* Returns the size of the file. */
static int64_t place_voxels(tiff_writer *to)
{
    const int64_t end =
        place_levels(to, VXM_TIFF_HEADER_BYTES + vxm_tiff_directory_bytes(to->forms, 0));
    return place_later_directories(to, vxm_round_up(end, 2));
}

static vxm_status begin_uncompressed(tiff_writer *to, vxm_error *error)
{
    if (place_voxels(to) > UINT32_MAX) {
        /* ImageJ reads no BigTIFF. It counts on from a lone directory, and so does tifffile. */
        if (to->imagej)
            to->directories = 1;
        else
            to->forms->big = true;
    }
    return vxm_file_reserve(&to->file, place_voxels(to), error);
}

static vxm_status begin_compressed(tiff_writer *to, const vxm_file_request *request,
                                   vxm_error *error)
{
    for (int level = 0; level < to->levels.count; level++) {
        vxm_tiff_form *form = &to->forms[level];
        form->strip_height =
            vxm_clamp(VXM_TIFF_STRIP_BYTES / vxm_tiff_row_bytes(form), 1, form->height);
        /* Differences compress better, but ImageJ cannot be relied on to undo them after deflate.
         */
        if (form->type != VXM_FLOAT32 && form->type != VXM_FLOAT64 &&
            !((to->imagej || to->ome) && form->compression == COMPRESSION_ADOBE_DEFLATE))
            form->predictor = PREDICTOR_HORIZONTAL;
    }
    to->writer.codec_bytes += vxm_tiff_codec_bytes(to->forms, to->compression_level);
    VXM_TRY(vxm_open_nameless(request->folder, request->name, &to->temporary_file, error));
    return vxm_file_reserve(&to->temporary_file, place_levels(to, 0), error);
}

static vxm_status begin(tiff_writer *to, const vxm_file_request *request, vxm_strings *warnings,
                        vxm_error *error)
{
    vxm_tiff_codec codec;
    VXM_TRY(vxm_tiff_parse_codec(request->compress, &codec, error));
    to->forms->compression = codec.compression;
    to->forms->predictor = PREDICTOR_NONE;
    to->compression_level = codec.level;
    VXM_TRY(choose_form(to, request, warnings, error));
    VXM_TRY(add_levels(to, request, error));
    to->pyramid = (vxm_pyramid){request, &to->levels, write_level, to, .cells = NULL};
    if (to->levels.count > 1)
        VXM_TRY(vxm_pyramid_init(&to->pyramid, &to->writer, error));
    return codec.compression == COMPRESSION_NONE ? begin_uncompressed(to, error)
                                                 : begin_compressed(to, request, error);
}

vxm_status vxm_tiff_create(vxm_file *file, const vxm_file_request *request, vxm_strings *warnings,
                           vxm_writer **writer, vxm_error *error)
{
    tiff_writer *to = calloc(1, sizeof *to);
    if (!to) {
        vxm_file_close(file);
        return VXM_FAIL_MEMORY(error);
    }
    to->writer.ops = &writer_ops;
    to->file = *file;
    const vxm_status status = begin(to, request, warnings, error);
    if (status == VXM_OK)
        *writer = &to->writer;
    else
        close_writer(&to->writer);
    return status;
}

const vxm_format_ops vxm_tiff_ops = {.open = vxm_tiff_open,
                                     .create = vxm_tiff_create,
                                     .check_compression = vxm_tiff_check_compression,
                                     .holds_levels = vxm_is_ome_name,
                                     .part_covering = vxm_tiff_part_covering};
