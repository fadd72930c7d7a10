/* FITS images. cfitsio reads the headers and any compressed tiles; plain voxels are one block. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "io/formats/fits/shim.h"
#include "io/layout/chunks.h"
#include "io/meta/units.h"
#include "io/storage/shim.h"

extern vxm_shim vxm_fits_shim;
vxm_open_fn vxm_fits_open;

static vxm_status find_type(const vxm_fits_image *image, const char *name, vxm_filter_block *block,
                            vxm_error *error)
{
    vxm_stored *stored = &block->stored;
    *stored = (vxm_stored){.kind = image->bitpix < 0    ? 'f'
                                   : image->bitpix == 8 ? 'u'
                                                        : 'i',
                           .bytes = abs(image->bitpix) / 8,
                           .swapped = !VXM_BIG_ENDIAN};
    const bool has_blank = image->bitpix > 0 && isfinite(image->blank);
    /* This BZERO is how FITS spells the integers of the other sign. */
    const double other_sign = image->bitpix == 8 ? -128 : ldexp(1, image->bitpix - 1);
    if (image->bitpix > 0 && !has_blank && image->scale == 1 && image->zero == other_sign) {
        stored->kind = stored->kind == 'u' ? 'i' : 'u';
        block->flips_signs = true;
        return VXM_OK;
    }
    if (has_blank) {
        stored->slope = 1;
        vxm_stored_add_blank(stored, image->blank);
    }
    return vxm_stored_scale(stored, image->scale, image->zero, name, error);
}

/* Steps along angles or wavelengths are no voxel size. */
static void find_axes(const vxm_fits_image *image, vxm_image_info *info)
{
    const char *names[VXM_MAX_AXES] = {NULL};
    info->ndim = image->ndim;
    for (int a = 0; a < info->ndim; a++) {
        const vxm_fits_axis *axis = &image->axes[info->ndim - 1 - a];
        const bool is_letter = strlen(axis->type) == 1;
        info->shape[a] = axis->length;
        names[a] = is_letter ? axis->type : NULL;
        if (!(is_letter || !*axis->type || !strcmp(axis->type, "LINEAR")) || !axis->step)
            continue;
        if (!strcmp(axis->type, "T")) {
            info->spacing[a] = axis->step * vxm_seconds_in(*axis->unit ? axis->unit : "s");
        } else if (is_letter || vxm_length_ratio(axis->unit, "m") > 0) {
            char unit[VXM_UNIT_BYTES];
            vxm_spell_unit(axis->unit, unit);
            if (!*info->unit)
                memcpy(info->unit, unit, sizeof unit);
            info->spacing[a] =
                axis->step * (strcmp(unit, info->unit) ? vxm_length_ratio(unit, info->unit) : 1);
        }
    }
    vxm_name_axes(info, names);
}

typedef struct tiled_reader {
    vxm_reader reader;
    vxm_file file;
    vxm_fits_request request;
    vxm_filter_block block;
    vxm_chunk_grid grid; /* of whole tiles */
} tiled_reader;

static vxm_status read_tiles(void *user, const vxm_chunk_part *part, vxm_error *error)
{
    const tiled_reader *from = user;
    const vxm_stored *stored = &from->block.stored;
    const int ndim = from->grid.ndim;
    vxm_fits_request request = from->request;
    int64_t bytes = stored->bytes, strides[VXM_MAX_AXES];
    for (int a = ndim - 1, f = 0; a >= 0; a--, f++) {
        request.start[f] = part->index[a] * from->grid.chunk[a] + part->box.start[a];
        request.count[f] = (part->box.count[a] - 1) * part->box.step[a] + 1;
        strides[a] = bytes * part->box.step[a];
        bytes *= request.count[f];
    }
    vxm_buffer *voxels = &part->workspace->voxels;
    VXM_TRY(vxm_buffer_resize(voxels, bytes, error));
    VXM_TRY(vxm_call_shim(&vxm_fits_shim,
                          &(vxm_shim_call){&from->file, "a compressed tile", &request,
                                           sizeof request, from->grid.bytes, voxels->data, bytes},
                          error));
    if (from->block.flips_signs)
        vxm_flip_signs(voxels->data, bytes / stored->bytes, stored->bytes);
    return vxm_unpack(stored, from->file.name, ndim, part->box.count, part->data, part->strides,
                      voxels->data, strides, error);
}

static vxm_status read_box(vxm_reader *reader, const vxm_box *box, void *data,
                           const int64_t *strides, const vxm_threads *threads, vxm_error *error)
{
    tiled_reader *from = (tiled_reader *)reader;
    return vxm_each_chunk(&from->grid, box, data, strides, threads, read_tiles, from, error);
}

static void rest(vxm_reader *reader)
{
    vxm_chunk_grid_rest(&((tiled_reader *)reader)->grid);
}

static void close_reader(vxm_reader *reader)
{
    rest(reader);
    vxm_file_close(&((tiled_reader *)reader)->file);
    free(reader);
}

static const vxm_reader_ops tiled_ops = {read_box, close_reader, rest};

/* A tile is usually one row, which is too little for a request, so a chunk is several. */
static vxm_status lay_out_tiles(tiled_reader *made, const vxm_fits_image *image, vxm_error *error)
{
    vxm_reader *reader = &made->reader;
    const int item = made->block.stored.bytes;
    VXM_TRY(vxm_settle_info(&reader->info, &made->block.stored, made->file.name, error));
    if (image->end > made->request.file_bytes)
        return VXM_FAIL_TRUNCATED(error, made->file.name);
    int64_t tile_bytes = item;
    for (int f = 0; f < image->ndim; f++)
        tile_bytes = vxm_size_mul(tile_bytes, vxm_max(1, image->axes[f].tile));
    int64_t tiles = vxm_max(1, VXM_MIB / 2 / tile_bytes);
    for (int f = 0, a = image->ndim - 1; a >= 0; f++, a--) {
        const int64_t length = image->axes[f].length,
                      tile = vxm_clamp(image->axes[f].tile, 1, length),
                      taken = vxm_clamp(vxm_ceil_div(length, tile), 1, tiles);
        reader->chunk[a] = tile;
        made->grid.chunk[a] = taken * tile;
        tiles /= taken;
    }
    vxm_chunk_grid_init(&made->grid, &reader->info, item, NULL);
    reader->compressed = true;
    /* The chunk is held here and by the shim, where a tile is also decoded and cached. */
    reader->thread_bytes =
        vxm_size_add(VXM_SHIM_BYTES, vxm_size_mul(vxm_size_add(made->grid.bytes, tile_bytes), 4));
    return VXM_OK;
}

static vxm_status open_tiled(vxm_file *file, const vxm_fits_request *request,
                             const vxm_fits_image *image, const vxm_filter_block *block,
                             vxm_opened_file *opened, vxm_error *error)
{
    tiled_reader *made = calloc(1, sizeof *made);
    if (!made) {
        vxm_file_close(file);
        return VXM_FAIL_MEMORY(error);
    }
    *made = (tiled_reader){.reader = {.ops = &tiled_ops, .format = "fits", .info = block->info},
                           .file = *file,
                           .request = *request,
                           .block = *block};
    const vxm_status status = lay_out_tiles(made, image, error);
    if (status != VXM_OK) {
        close_reader(&made->reader);
        return status;
    }
    opened->reader = &made->reader;
    opened->file = &made->file;
    return VXM_OK;
}

vxm_status vxm_fits_open(vxm_file *file, const char *part, vxm_strings *warnings,
                         vxm_opened_file *opened, vxm_error *error)
{
    vxm_fits_request request = {.file_bytes = file->gunzip ? INT64_MAX / 2 : file->size};
    snprintf(request.part, sizeof request.part, "%s", part);
    vxm_fits_image image = {0};
    vxm_filter_block block = {.format = "fits", .is_followed = true};
    vxm_status status = vxm_call_shim(
        &vxm_fits_shim,
        &(vxm_shim_call){file, "its header", &request, sizeof request, 0, &image, sizeof image},
        error);
    if (status == VXM_OK) {
        find_axes(&image, &block.info);
        block.offset = image.offset;
        status = find_type(&image, file->name, &block, error);
    }
    const bool is_bare = !*block.info.axes && image.ndim > 2;
    VXM_TRY(status == VXM_OK && image.is_tiled
                ? open_tiled(file, &request, &image, &block, opened, error)
                : vxm_direct_open(status, file, &block, opened, error));
    opened->reader->is_bare = is_bare;
    return VXM_OK;
}
