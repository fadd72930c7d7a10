/* Reading the frames of a DICOM series, each when it is asked for. */
#include <stdlib.h>

#include "io/formats/dicom/dicom.h"
#include "io/layout/chunks.h"

typedef struct dicom_reader {
    vxm_reader reader;
    vxm_dicom_file *files;
    size_t file_count;
    vxm_dicom_series series;
    bool is_scaled;
    /* A chunk is a frame, with all the slices of a mosaic; or some rows of a plain one. */
    vxm_chunk_grid grid;
} dicom_reader;

/* What a chunk part has along an axis, counted from the start of the image. */
typedef struct span {
    int64_t start, count, step, stride;
} span;

static span span_at(const dicom_reader *from, const vxm_chunk_part *part, int a)
{
    return a < 0 ? (span){0, 1, 1, 0}
                 : (span){part->index[a] * from->grid.chunk[a] + part->box.start[a],
                          part->box.count[a], part->box.step[a], part->strides[a]};
}

static bool is_read_by_rows(const vxm_dicom_pixels *pixels)
{
    return pixels->storage == VXM_DICOM_PLAIN && !pixels->mosaic_slices && !pixels->is_planar;
}

/* Reads `bytes` from `skipped` on. Both are those of the whole frame unless it is read by rows. */
static vxm_status fetch(const vxm_dicom_image *image, int64_t skipped, int64_t bytes, char *data,
                        vxm_error *error)
{
    const vxm_dicom_pixels *pixels = vxm_dicom_pixels_of(image);
    const vxm_dicom_frame *frame = image->frame;
    const bool is_plain = pixels->storage == VXM_DICOM_PLAIN;
    vxm_file file = {0};
    VXM_TRY(vxm_file_open(image->file->path, &file, error));
    const int64_t frame_count = image->file->header->frame_count;
    const uint64_t key = vxm_hash_text(vxm_mix_hash(file.fingerprint, file.id.inode), file.name);
    const vxm_dicom_request request = {file.size,    *pixels,     frame->offset,
                                       frame->bytes, frame_count, key};
    const int64_t decoded = pixels->storage == VXM_DICOM_WHOLE_FILE ? bytes * frame_count : bytes;
    const vxm_status status =
        file.fingerprint != image->file->fingerprint ? VXM_FAIL_CHANGED(error, file.name)
        : is_plain ? vxm_file_read(&file, data, bytes, frame->offset + skipped, error)
                   : vxm_call_shim(&vxm_dicom_shim,
                                   &(vxm_shim_call){&file, "a compressed frame", &request,
                                                    sizeof request, decoded, data, bytes},
                                   error);
    vxm_file_close(&file);
    if (status == VXM_OK && is_plain && pixels->is_big_endian != VXM_BIG_ENDIAN)
        vxm_swap_bytes(data, bytes, pixels->bytes);
    if (status == VXM_OK && is_plain)
        vxm_dicom_drop_unused_bits(pixels, data, bytes);
    return status;
}

static vxm_stored stored_of(const dicom_reader *from, const vxm_dicom_image *image)
{
    const vxm_dicom_pixels *pixels = vxm_dicom_pixels_of(image);
    return (vxm_stored){pixels->kind, pixels->bytes,
                        .slope = from->is_scaled ? image->frame->slope : 0,
                        .intercept = image->frame->intercept};
}

static vxm_status read_frame(void *user, const vxm_chunk_part *part, vxm_error *error)
{
    const dicom_reader *from = user;
    const vxm_dicom_series *series = &from->series;
    const vxm_image_info *info = &from->reader.info;
    const vxm_dicom_pixels *first = vxm_dicom_pixels_of(series->images);
    const int y_at = vxm_axis_position(info, 'y');
    const span z = span_at(from, part, vxm_axis_position(info, 'z')), y = span_at(from, part, y_at),
               x = span_at(from, part, y_at + 1),
               c = span_at(from, part, first->samples > 1 ? y_at + 2 : -1);
    const vxm_dicom_image *image =
        vxm_dicom_image_at(series, series->times > 1 ? part->index[0] : 0,
                           series->echoes > 1 ? part->index[series->times > 1] : 0,
                           first->mosaic_slices ? 0 : z.start);
    const vxm_dicom_pixels *pixels = vxm_dicom_pixels_of(image);
    const bool is_planar = pixels->is_planar && pixels->storage == VXM_DICOM_PLAIN;
    const int64_t pixel = (int64_t)pixels->bytes * (is_planar ? 1 : pixels->samples),
                  row = pixel * pixels->columns,
                  sample = is_planar ? row * pixels->rows : pixels->bytes,
                  skipped = is_read_by_rows(pixels) ? y.start * row : 0,
                  bytes = is_read_by_rows(pixels) ? ((y.count - 1) * y.step + 1) * row
                                                  : vxm_dicom_frame_bytes(pixels);
    vxm_buffer *voxels = &part->workspace->voxels;
    VXM_TRY(vxm_buffer_resize(voxels, bytes, error));
    VXM_TRY(fetch(image, skipped, bytes, voxels->data, error));
    const vxm_stored stored = stored_of(from, image);
    const int across = vxm_dicom_tiles_across(pixels);
    for (int64_t i = 0; i < z.count; i++) {
        const int64_t slice = pixels->mosaic_slices ? z.start + i * z.step : 0,
                      tile =
                          pixels->mosaic_runs_backwards ? pixels->mosaic_slices - 1 - slice : slice,
                      at = (tile / across * info->shape[y_at] + y.start) * row +
                           (tile % across * info->shape[y_at + 1] + x.start) * pixel +
                           c.start * sample;
        VXM_TRY(vxm_unpack(&stored, image->file->path, pixels->samples > 1 ? 3 : 2,
                           (int64_t[]){y.count, x.count, c.count}, part->data + i * z.stride,
                           (int64_t[]){y.stride, x.stride, c.stride}, voxels->data + (at - skipped),
                           (int64_t[]){y.step * row, x.step * pixel, c.step * sample}, error));
    }
    return VXM_OK;
}

static vxm_status read_box(vxm_reader *reader, const vxm_box *box, void *data,
                           const int64_t *strides, const vxm_threads *threads, vxm_error *error)
{
    dicom_reader *from = (dicom_reader *)reader;
    return vxm_each_chunk(&from->grid, box, data, strides, threads, read_frame, from, error);
}

static void rest(vxm_reader *reader)
{
    vxm_chunk_grid_rest(&((dicom_reader *)reader)->grid);
}

static void close_reader(vxm_reader *reader)
{
    dicom_reader *from = (dicom_reader *)reader;
    rest(reader);
    for (size_t i = 0; i < from->file_count; i++) {
        free(from->files[i].path);
        free(from->files[i].header);
    }
    free(from->files);
    free(from->series.images);
    free(from);
}

static const vxm_reader_ops reader_ops = {read_box, close_reader, rest};

/* The slope, and even the type, may differ from frame to frame. */
static vxm_status settle_type(dicom_reader *made, vxm_error *error)
{
    const vxm_dicom_series *series = &made->series;
    const vxm_stored first = stored_of(made, series->images);
    for (const vxm_dicom_image *image = series->images; image < series->images + series->count;
         image++) {
        vxm_stored own = stored_of(made, image);
        VXM_TRY(vxm_stored_scale(&own, image->frame->slope, image->frame->intercept,
                                 image->file->path, error));
        made->is_scaled |= own.slope != 0 || own.kind != first.kind || own.bytes != first.bytes;
    }
    const vxm_stored stored = stored_of(made, series->images);
    return vxm_settle_info(&made->reader.info, &stored, series->name, error);
}

static void lay_out(dicom_reader *made)
{
    vxm_reader *reader = &made->reader;
    const vxm_dicom_series *series = &made->series;
    const vxm_image_info *info = &reader->info;
    bool by_rows = true;
    int64_t frame_bytes = 0, whole_file_bytes = 0;
    for (int64_t i = 0; i < series->count; i++) {
        const vxm_dicom_pixels *pixels = vxm_dicom_pixels_of(&series->images[i]);
        by_rows &= is_read_by_rows(pixels);
        reader->compressed |= pixels->storage != VXM_DICOM_PLAIN;
        frame_bytes = vxm_max(frame_bytes, vxm_dicom_frame_bytes(pixels));
        if (pixels->storage == VXM_DICOM_WHOLE_FILE)
            whole_file_bytes = vxm_max(whole_file_bytes,
                                       frame_bytes * series->images[i].file->header->frame_count);
    }
    const int y = vxm_axis_position(info, 'y');
    const int64_t row_bytes = frame_bytes / info->shape[y];
    for (int a = 0; a < info->ndim; a++) {
        const bool in_frame =
            a >= y || (info->axes[a] == 'z' && vxm_dicom_pixels_of(series->images)->mosaic_slices);
        made->grid.chunk[a] = in_frame ? info->shape[a] : 1;
        reader->chunk[a] = by_rows ? 1 : made->grid.chunk[a];
    }
    if (by_rows)
        made->grid.chunk[y] = vxm_clamp(2 * VXM_RAW_THREAD_BYTES / row_bytes, 1, info->shape[y]);
    vxm_chunk_grid_init(&made->grid, info, 1, NULL);
    /* GDCM copies a frame several times on its way, and JPEG 2000 decodes to 32 bits. */
    reader->thread_bytes = by_rows ? made->grid.chunk[y] * row_bytes
                           : reader->compressed
                               ? VXM_SHIM_BYTES + 12 * frame_bytes + 2 * whole_file_bytes
                               : frame_bytes;
}

static vxm_status open_series(dicom_reader *made, const vxm_strings *paths, const char *part,
                              vxm_strings *warnings, vxm_error *error)
{
    made->files = calloc(paths->count, sizeof *made->files);
    if (!made->files)
        return VXM_FAIL_MEMORY(error);
    made->file_count = paths->count;
    VXM_TRY(vxm_dicom_find_series(paths, part, made->files, &made->series, &made->reader, error));
    VXM_TRY(vxm_dicom_arrange(&made->series, warnings, &made->reader, error));
    VXM_TRY(settle_type(made, error));
    lay_out(made);
    return VXM_OK;
}

vxm_status vxm_dicom_open(const char *name, const vxm_strings *paths, const char *part,
                          vxm_strings *warnings, vxm_reader **reader, vxm_error *error)
{
    dicom_reader *made = calloc(1, sizeof *made);
    if (!made)
        return VXM_FAIL_MEMORY(error);
    made->reader = (vxm_reader){.ops = &reader_ops, .format = "dicom"};
    made->series.name = name;
    const vxm_status status = open_series(made, paths, part, warnings, error);
    made->series.name = NULL;
    if (status == VXM_OK)
        *reader = &made->reader;
    else
        vxm_reader_free(&made->reader);
    return status;
}
