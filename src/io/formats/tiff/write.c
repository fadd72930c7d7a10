/* Writing TIFF. Uncompressed voxels have fixed places: after the first directory and before the
 * others. For compression they go to a temporary file first, and the directories come last. */
#include <stdlib.h>
#include <string.h>
#include <tiff.h>

#include "io/formats/tiff/compress.h"
#include "io/formats/tiff/ome.h"
#include "io/formats/tiff/tiff.h"
#include "io/layout/raw.h"
#include "io/layout/spill.h"

#define MEMORY_PAGE_BYTES (4 * VXM_KIB)

typedef struct tiff_writer {
    vxm_writer writer;
    vxm_file file;
    vxm_file temporary_file; /* only for compression */
    vxm_raw_layout layout;
    vxm_tiff_form form;
    bool imagej, ome;
    int level;
    int64_t directories;
} tiff_writer;

static vxm_status write_box(vxm_writer *writer, const vxm_box *box, const void *data,
                            const int64_t *strides, const vxm_threads *threads, vxm_error *error)
{
    const tiff_writer *to = (tiff_writer *)writer;
    return vxm_raw_write(to->temporary_file.name ? &to->temporary_file : &to->file, &to->layout,
                         box, data, strides, threads, error);
}

static int64_t voxel_bytes(const vxm_tiff_form *form)
{
    return form->pages * form->height * vxm_tiff_row_bytes(form);
}

static int64_t later_directories_bytes(const tiff_writer *to)
{
    return vxm_size_mul(to->directories - 1, vxm_tiff_directory_bytes(&to->form, 1));
}

static vxm_status commit(vxm_writer *writer, const vxm_threads *threads, vxm_error *error)
{
    tiff_writer *to = (tiff_writer *)writer;
    vxm_tiff_form *form = &to->form;
    int64_t first_at = VXM_TIFF_HEADER_BYTES;
    int64_t rest_at = vxm_round_up(form->start + voxel_bytes(form), 2);
    if (to->temporary_file.name) {
        VXM_TRY(vxm_tiff_compress(&to->temporary_file, &to->file, form, to->level, threads, error));
        VXM_TRY(vxm_file_finish(&to->temporary_file, error));
        first_at = vxm_round_up(form->strip_offsets[form->pages * vxm_tiff_strips_a_page(form)], 2);
        form->big |=
            first_at + vxm_tiff_directory_bytes(form, 0) + later_directories_bytes(to) > UINT32_MAX;
        rest_at = first_at + vxm_tiff_directory_bytes(form, 0);
    }
    VXM_TRY(vxm_tiff_write_directories(&to->file, form, to->directories, first_at, rest_at, error));
    return vxm_file_finish(&to->file, error);
}

static void close_writer(vxm_writer *writer)
{
    tiff_writer *to = (tiff_writer *)writer;
    vxm_file_close(&to->file);
    vxm_file_close(&to->temporary_file);
    free(to->form.description);
    free(to->form.imagej.counts);
    free(to->form.imagej.entries);
    free(to->form.strip_offsets);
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
    to->layout = vxm_raw_dense(info);
    to->form.samples = 1;
    if (to->imagej || to->ome) {
        char order[VXM_MAX_AXES + 1] = "tzcyx";
        if (to->ome)
            vxm_ome_axis_order(info, order);
        to->layout = vxm_raw_ordered(info, order);
        *rows = vxm_axis_position(info, 'y');
        *columns = vxm_axis_position(info, 'x');
        return;
    }
    int last = info->ndim - 1;
    if (last >= 2 && !strcmp(info->axes + last - 2, "yxc") && info->shape[last] <= UINT16_MAX)
        to->form.samples = info->shape[last--];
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
    vxm_tiff_form *form = &to->form;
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

/* Returns the size of the file. */
static int64_t place_voxels(tiff_writer *to)
{
    vxm_tiff_form *form = &to->form;
    /* Threads that write whole pages of the system's cache do not get in each other's way. */
    const int64_t alignment = voxel_bytes(form) >= VXM_MIB ? MEMORY_PAGE_BYTES : 16;
    form->start =
        vxm_round_up(VXM_TIFF_HEADER_BYTES + vxm_tiff_directory_bytes(form, 0), alignment);
    to->layout.offset = form->start;
    return vxm_size_add(vxm_round_up(form->start + voxel_bytes(form), 2),
                        later_directories_bytes(to));
}

static vxm_status begin_uncompressed(tiff_writer *to, vxm_error *error)
{
    if (place_voxels(to) > UINT32_MAX) {
        /* ImageJ reads no BigTIFF. It counts on from a lone directory, and so does tifffile. */
        if (to->imagej)
            to->directories = 1;
        else
            to->form.big = true;
    }
    return vxm_file_reserve(&to->file, place_voxels(to), error);
}

static vxm_status begin_compressed(tiff_writer *to, const vxm_file_request *request,
                                   vxm_error *error)
{
    vxm_tiff_form *form = &to->form;
    form->start = VXM_TIFF_HEADER_BYTES;
    form->strip_height =
        vxm_clamp(VXM_TIFF_STRIP_BYTES / vxm_tiff_row_bytes(form), 1, form->height);
    /* Differences compress better, but ImageJ cannot be relied on to undo them after deflate. */
    if (form->type != VXM_FLOAT32 && form->type != VXM_FLOAT64 &&
        !(to->imagej && form->compression == COMPRESSION_ADOBE_DEFLATE))
        form->predictor = PREDICTOR_HORIZONTAL;
    VXM_TRY(vxm_open_nameless(request->folder, request->name, &to->temporary_file, error));
    return vxm_file_reserve(&to->temporary_file, voxel_bytes(form), error);
}

static vxm_status begin(tiff_writer *to, const vxm_file_request *request, vxm_strings *warnings,
                        vxm_error *error)
{
    vxm_tiff_codec codec;
    VXM_TRY(vxm_tiff_parse_codec(request->compress, &codec, error));
    to->form.compression = codec.compression;
    to->form.predictor = PREDICTOR_NONE;
    to->level = codec.level;
    VXM_TRY(choose_form(to, request, warnings, error));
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
    if (status == VXM_OK && to->form.compression != COMPRESSION_NONE)
        to->writer.codec_bytes = vxm_tiff_codec_bytes(&to->form, to->level);
    if (status == VXM_OK)
        *writer = &to->writer;
    else
        close_writer(&to->writer);
    return status;
}

const vxm_format_ops vxm_tiff_ops = {.open = vxm_tiff_open,
                                     .create = vxm_tiff_create,
                                     .check_compression = vxm_tiff_check_compression,
                                     .part_covering = vxm_tiff_part_covering};
