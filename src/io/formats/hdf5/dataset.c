/* Reading a dataset in the fastest of three ways: straight from the file if it is one block; by
 * decoding its chunks on our threads if we have their codecs; and otherwise through the library. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "io/formats/hdf5/driver.h"
#include "io/formats/hdf5/filters.h"
#include "io/formats/hdf5/reading.h"
#include "io/layout/chunks.h"

#define BLOCK_BYTES (4 * VXM_MIB)

typedef struct dataset_reader {
    vxm_reader reader;
    char *name;
    hid_t dataset, type; /* that of `stored` */
    vxm_stored stored;
    vxm_chunk_grid grid;
    vxm_frame_map frames;
    bool has_short_source; /* some frames are VXM_FRAME_OUT_OF_RANGE */
    char fill[16];         /* for those */
    int64_t block_gap;
} dataset_reader;

/* Into an array of the extents `room`, from its start. */
static vxm_status read_through_library(const dataset_reader *from, const vxm_box *box,
                                       const int64_t *room, void *data, vxm_error *error)
{
    VXM_HDF5_TURN;
    const int ndim = from->reader.info.ndim;
    hsize_t start[VXM_MAX_AXES], step[VXM_MAX_AXES], count[VXM_MAX_AXES], extents[VXM_MAX_AXES],
        zeros[VXM_MAX_AXES] = {0};
    for (int a = 0; a < ndim; a++) {
        start[a] = (hsize_t)box->start[a];
        step[a] = (hsize_t)box->step[a];
        count[a] = (hsize_t)box->count[a];
        extents[a] = (hsize_t)room[a];
    }
    VXM_HANDLE in_file = H5Dget_space(from->dataset);
    VXM_HANDLE in_memory = H5Screate_simple(ndim, extents, NULL);
    const uint64_t failed_opens = vxm_hdf5_failed_opens();
    const bool failed =
        (ndim && (H5Sselect_hyperslab(in_file, H5S_SELECT_SET, start, step, count, NULL) < 0 ||
                  H5Sselect_hyperslab(in_memory, H5S_SELECT_SET, zeros, NULL, count, NULL) < 0)) ||
        H5Dread(from->dataset, from->type, in_memory, in_file, H5P_DEFAULT, data) < 0;
    /* The library fills in for a source that has gone. */
    if (failed || vxm_hdf5_failed_opens() != failed_opens)
        VXM_TRY(vxm_input_stamps_check(&from->reader.input_stamps, error));
    return failed ? VXM_FAIL_HDF5(error, from->name, "read") : vxm_deferred_error_or(VXM_OK, error);
}

/* The library fails on a frame past the end of a source, so a box that has one is read frame by
 * frame. `data` is dense. */
static vxm_status read_around_short_sources(const dataset_reader *from, const vxm_box *box,
                                            char *data, vxm_error *error)
{
    const int rank = from->frames.rank;
    const int64_t item = from->stored.bytes,
                  voxels = vxm_product(box->count + rank, from->frames.ndim - rank);
    int64_t index[VXM_MAX_AXES] = {0};
    vxm_box frame = *box;
    do {
        for (int a = 0; a < rank; a++) {
            frame.start[a] = box->start[a] + index[a] * box->step[a];
            frame.count[a] = 1;
        }
        if (vxm_layer_state(&from->frames, vxm_layer_at(&from->frames, frame.start)) ==
            VXM_FRAME_OUT_OF_RANGE)
            for (int64_t i = 0; i < voxels; i++)
                memcpy(data + i * item, from->fill, (size_t)item);
        else
            VXM_TRY(read_through_library(from, &frame, frame.count, data, error));
        data += voxels * item;
    } while (vxm_next_index(rank, box->count, index));
    return VXM_OK;
}

static bool meets_short_source(const dataset_reader *from, const vxm_box *box)
{
    if (!from->has_short_source)
        return false;
    int64_t last[VXM_MAX_AXES];
    for (int a = 0; a < from->frames.rank; a++)
        last[a] = box->start[a] + (box->count[a] - 1) * box->step[a];
    const int64_t first = vxm_layer_at(&from->frames, box->start);
    return memchr(from->frames.states + first, VXM_FRAME_OUT_OF_RANGE,
                  (size_t)(vxm_layer_at(&from->frames, last) - first + 1));
}

static vxm_status read_block(const dataset_reader *from, const vxm_box *box, char *data,
                             const int64_t *strides, vxm_buffer *bounce, vxm_error *error)
{
    const int ndim = from->reader.info.ndim;
    const int64_t bytes = vxm_product(box->count, ndim) * from->stored.bytes;
    int64_t dense[VXM_MAX_AXES];
    vxm_dense_strides(ndim, box->count, from->stored.bytes, dense);
    bool in_place = !vxm_stored_converts(&from->stored);
    for (int a = 0; a < ndim; a++)
        in_place &= box->count[a] == 1 || strides[a] == dense[a];
    if (!in_place)
        VXM_TRY(vxm_buffer_resize(bounce, bytes, error));
    char *voxels = in_place ? data : bounce->data;
    /* Where nothing was written and the file has no fill value, the library leaves memory alone. */
    memset(voxels, 0, (size_t)bytes);
    VXM_TRY(meets_short_source(from, box)
                ? read_around_short_sources(from, box, voxels, error)
                : read_through_library(from, box, box->count, voxels, error));
    if (from->stored.swapped)
        vxm_swap_bytes(voxels, bytes, from->stored.bytes);
    return in_place ? VXM_OK
                    : vxm_unpack(&from->stored, from->name, ndim, box->count, data, strides, voxels,
                                 dense, error);
}

static vxm_status read_blocks(vxm_reader *reader, const vxm_box *box, void *data,
                              const int64_t *strides, const vxm_threads *threads, vxm_error *error)
{
    const dataset_reader *from = (dataset_reader *)reader;
    const int ndim = reader->info.ndim;
    vxm_block_walk blocks =
        vxm_cut_blocks(ndim, box->count, reader->chunk,
                       vxm_max(vxm_product(reader->chunk, ndim), BLOCK_BYTES / from->stored.bytes));
    vxm_buffer bounce = {0};
    vxm_status status;
    do {
        vxm_box block = *box;
        char *to = data;
        for (int a = 0; a < ndim; a++) {
            block.start[a] += blocks.first[a] * box->step[a];
            block.count[a] = blocks.count[a];
            to += blocks.first[a] * strides[a];
        }
        status = threads && threads->cancel && atomic_load(threads->cancel)
                     ? VXM_FAIL_CANCELLED(error)
                     : read_block(from, &block, to, strides, &bounce, error);
    } while (status == VXM_OK && vxm_next_block(&blocks));
    free(bounce.data);
    return status;
}

/* Gets a chunk's bytes, and the codecs that they went through. */
static vxm_status fetch_chunk(const dataset_reader *from, const vxm_chunk_part *part,
                              vxm_codecs *codecs, vxm_error *error)
{
    VXM_HDF5_TURN;
    const vxm_chunk_grid *grid = &from->grid;
    hsize_t corner[VXM_MAX_AXES], bytes = 0;
    vxm_box whole = {.step = {1, 1, 1, 1, 1, 1}};
    for (int a = 0; a < grid->ndim; a++) {
        whole.start[a] = part->index[a] * grid->chunk[a];
        whole.count[a] = vxm_min(grid->chunk[a], grid->shape[a] - whole.start[a]);
        corner[a] = (hsize_t)whole.start[a];
    }
    *codecs = grid->codecs;
    codecs->count = 0;
    /* The library knows the fill value of a chunk that was never written, or else what is wrong. */
    if (H5Dget_chunk_storage_size(from->dataset, corner, &bytes) < 0 || !bytes) {
        VXM_TRY(vxm_expect_chunk(grid, part, grid->bytes, from->name, error));
        memset(part->workspace->bytes.data, 0, (size_t)grid->bytes);
        return read_through_library(from, &whole, grid->chunk, part->workspace->bytes.data, error);
    }
    uint32_t skipped = 0;
    VXM_TRY(vxm_expect_chunk(grid, part, (int64_t)bytes, from->name, error));
    if (H5Dread_chunk(from->dataset, H5P_DEFAULT, corner, &skipped, part->workspace->bytes.data) <
        0)
        return VXM_FAIL_HDF5(error, from->name, "read");
    for (int c = 0; c < grid->codecs.count; c++)
        if (!(skipped >> c & 1))
            codecs->each[codecs->count++] = grid->codecs.each[c];
    return VXM_OK;
}

static vxm_status read_part(void *user, const vxm_chunk_part *part, vxm_error *error)
{
    const dataset_reader *from = user;
    vxm_codecs codecs;
    VXM_TRY(fetch_chunk(from, part, &codecs, error));
    return vxm_decode_chunk(&from->grid, &codecs, &from->stored, part, from->name, error);
}

static vxm_status read_chunks(vxm_reader *reader, const vxm_box *box, void *data,
                              const int64_t *strides, const vxm_threads *threads, vxm_error *error)
{
    return vxm_each_chunk(&((dataset_reader *)reader)->grid, box, data, strides, threads, read_part,
                          reader, error);
}

static vxm_status refuse_to_read(vxm_reader *reader, const vxm_box *box, void *data,
                                 const int64_t *strides, const vxm_threads *threads,
                                 vxm_error *error)
{
    return VXM_FAIL(error, VXM_ERROR_IO,
                    "%s: nothing was ever written to it: name another dataset, or use --missing "
                    "fill to read it as its fill value",
                    ((dataset_reader *)reader)->name);
}

static void rest(vxm_reader *reader)
{
    vxm_chunk_grid_rest(&((dataset_reader *)reader)->grid);
}

static void close_reader(vxm_reader *reader)
{
    VXM_HDF5_TURN;
    dataset_reader *from = (dataset_reader *)reader;
    rest(reader);
    vxm_hdf5_release(&from->type);
    vxm_hdf5_release(&from->dataset);
    vxm_frame_map_clear(&from->frames);
    free(from->name);
    free(from);
}

static const vxm_reader_ops block_ops = {read_blocks, close_reader, rest},
                            chunk_ops = {read_chunks, close_reader, rest},
                            unwritten_ops = {refuse_to_read, close_reader, rest};

bool vxm_hdf5_is_unwritten(const vxm_reader *reader)
{
    return reader->ops == &unwritten_ops;
}

/* Says whether the file's bytes are voxels as they stand; if not, the library converts them. */
static bool choose_type(dataset_reader *made)
{
    VXM_HANDLE given = H5Dget_type(made->dataset);
    VXM_HANDLE number = H5Tget_class(given) == H5T_ENUM ? H5Tget_super(given) : H5Tcopy(given);
    const bool is_float = H5Tget_class(number) == H5T_FLOAT;
    const size_t size = H5Tget_size(number);
    size_t sign, exponent, exponent_bits = 0, mantissa, mantissa_bits;
    if (is_float)
        H5Tget_fields(number, &sign, &exponent, &exponent_bits, &mantissa, &mantissa_bits);
    const bool as_stored = H5Tget_precision(number) == 8 * size && !(size & (size - 1)) &&
                           (!is_float || exponent_bits == (size == 2   ? 5
                                                           : size == 4 ? 8
                                                                       : 11));
    made->type = as_stored ? H5Tcopy(given) : H5Tget_native_type(number, H5T_DIR_ASCEND);
    made->stored = (vxm_stored){
        .kind = is_float ? 'f'
                : H5Tget_sign(number) == H5T_SGN_NONE || (H5Tget_class(given) == H5T_ENUM &&
                                                          H5Tget_nmembers(given) == 2 && size == 1)
                    ? 'u'
                    : 'i',
        .bytes = (int)H5Tget_size(made->type),
        .swapped =
            as_stored && size > 1 && (H5Tget_order(number) == H5T_ORDER_BE) != VXM_BIG_ENDIAN};
    return as_stored;
}

/* False unless we can decode its chunks. */
static bool find_codecs(hid_t settings, vxm_chunk_grid *grid)
{
    hsize_t chunk[VXM_MAX_AXES] = {0};
    unsigned options = 1;
    if (!vxm_hdf5_find_codecs(settings, &grid->codecs) ||
        H5Pget_chunk(settings, VXM_MAX_AXES, chunk) < 0 ||
        H5Pget_chunk_opts(settings, &options) < 0 || options)
        return false;
    for (int a = 0; a < VXM_MAX_AXES; a++)
        grid->chunk[a] = vxm_max(1, (int64_t)chunk[a]);
    return true;
}

static vxm_status open_block(const dataset_reader *made, haddr_t offset, vxm_reader **reader,
                             vxm_error *error)
{
    vxm_file file = {0};
    vxm_opened_file opened;
    const vxm_filter_block block = {"hdf5", made->reader.info, made->stored, (int64_t)offset,
                                    .packing = VXM_C_ORDER};
    VXM_TRY(vxm_direct_open(vxm_file_open(vxm_hdf5_file_name(made->dataset).text, &file, error),
                            &file, &block, &opened, error));
    opened.reader->is_bare = made->reader.is_bare;
    *reader = opened.reader;
    return VXM_OK;
}

/* A virtual dataset's own extent follows its sources, but a mapping keeps the one that was stored.
 */
static void find_planned(hid_t settings, vxm_frame_map *frames)
{
    VXM_HANDLE stored = H5Pget_virtual_vspace(settings, 0);
    hsize_t extents[H5S_MAX_RANK];
    if (H5Sget_simple_extent_dims(stored, extents, NULL) == frames->ndim)
        for (int a = 0; a < frames->rank; a++)
            frames->planned = vxm_size_mul(a ? frames->planned : 1, (int64_t)extents[a]);
}

static vxm_status describe(dataset_reader *made, const vxm_hdf5_input *input, const char *path,
                           hid_t access, bool *as_stored, vxm_error *error)
{
    vxm_image_info *info = &made->reader.info;
    /* First, since libhdf5 2 changes the mappings' extents when it is asked for the shape. */
    VXM_HANDLE settings = H5Dget_create_plist(made->dataset);
    info->ndim = vxm_hdf5_shape(made->dataset, info->shape);
    if (info->ndim < 0)
        return VXM_FAIL(error, VXM_ERROR_IO,
                        "%s: holds text, records or complex numbers, not voxels: name a dataset of "
                        "real numbers",
                        made->name);
    if (info->ndim > VXM_MAX_AXES)
        return VXM_FAIL(error, VXM_ERROR_IO, "%s: has more than %d axes: reshape it", made->name,
                        VXM_MAX_AXES);
    *as_stored = choose_type(made);
    VXM_TRY(vxm_hdf5_read_packing(input->file, path, made->dataset, &made->stored, error));
    vxm_hdf5_read_axes(input, path, made->dataset, &made->reader);
    vxm_frame_map *frames = &made->frames;
    VXM_TRY(vxm_frame_map_init(frames, made->dataset, *info->axes ? info->axes : NULL, made->name,
                               error));
    if (!frames->is_virtual)
        return VXM_OK;
    find_planned(settings, frames);
    return vxm_hdf5_check_sources(made->dataset, access, made->name, &made->reader, frames,
                                  &made->block_gap, error);
}

/* `reader` becomes `made`, or one that does without it. */
static vxm_status choose_way_to_read(dataset_reader *made, bool as_stored, vxm_reader **reader,
                                     vxm_error *error)
{
    vxm_image_info *info = &made->reader.info;
    const vxm_frame_map *frames = &made->frames;
    /* Without its sources, a virtual dataset that may grow looks empty. */
    if (frames->cause && !vxm_product(info->shape, info->ndim))
        return VXM_FAIL(error, VXM_ERROR_IO,
                        "%s: the virtual dataset's %s: put it back, or set HDF5_VDS_PREFIX to its "
                        "folder",
                        made->name, frames->cause);
    VXM_TRY(vxm_settle_info(info, &made->stored, made->name, error));
    VXM_HANDLE settings = H5Dget_create_plist(made->dataset);
    if (as_stored && frames->is_complete && H5Pget_external_count(settings) == 0 &&
        H5Pget_layout(settings) == H5D_CONTIGUOUS)
        return open_block(made, H5Dget_offset(made->dataset), reader, error);
    made->grid.codecs.item = made->stored.bytes;
    if (as_stored && find_codecs(settings, &made->grid)) {
        made->reader.ops = &chunk_ops;
        vxm_chunk_grid_init(&made->grid, info, made->stored.bytes, NULL);
        return vxm_describe_chunks(&made->grid, made->name, &made->reader, error);
    }
    if (!frames->is_virtual)
        VXM_TRY(vxm_hdf5_check_sources(made->dataset, H5P_DEFAULT, made->name, &made->reader,
                                       &made->frames, &made->block_gap, error));
    made->has_short_source = frames->is_virtual && memchr(frames->states, VXM_FRAME_OUT_OF_RANGE,
                                                          (size_t)frames->state_count);
    /* If the dataset has no fill value this fails, and 0 stands in. */
    if (made->has_short_source)
        H5Pget_fill_value(settings, made->type, made->fill);
    const int64_t block = vxm_product(made->reader.chunk, info->ndim) * made->stored.bytes;
    made->reader.thread_bytes =
        vxm_size_add(BLOCK_BYTES + block, vxm_max(made->reader.thread_bytes, 2 * block));
    return VXM_OK;
}

/* Leaves out the padding and the frames that are missing. */
static vxm_status crop(dataset_reader *made, const vxm_hdf5_input *input, const char *path,
                       vxm_reader *reader, vxm_error *error)
{
    bool is_unwritten = false;
    VXM_TRY(vxm_imaris_crop(input, path, reader, error));
    VXM_TRY(vxm_hdf5_drop_missing_frames(input, path, made->dataset, &made->frames, reader,
                                         &is_unwritten, error));
    if (is_unwritten)
        reader->ops = &unwritten_ops;
    for (int a = 0; a < reader->info.ndim; a++)
        reader->chunk[a] = vxm_min(reader->chunk[a], reader->info.shape[a]);
    return VXM_OK;
}

/* `block_gap` is how many numbered sources of a virtual dataset may be missing in a row. */
static vxm_status open_with_gap(const vxm_hdf5_input *input, const char *path, int64_t block_gap,
                                vxm_reader **reader, vxm_error *error)
{
    dataset_reader *made = calloc(1, sizeof *made);
    if (!made || asprintf(&made->name, "%s::%s", input->name, path) < 0) {
        free(made);
        return VXM_FAIL_MEMORY(error);
    }
    made->reader = (vxm_reader){.ops = &block_ops, .format = "hdf5", .chunk = {1, 1, 1, 1, 1, 1}};
    /* Tiles follow the chunks, so a cache would only make a partial read fetch them whole. */
    VXM_HANDLE access = H5Pcreate(H5P_DATASET_ACCESS);
    H5Pset_chunk_cache(access, 1, 0, 1);
    H5Pset_virtual_printf_gap(access, (hsize_t)block_gap);
    made->dataset = H5Dopen2(input->file, path, access);
    vxm_reader *result = &made->reader;
    bool as_stored = false;
    vxm_status status = made->dataset < 0
                            ? (vxm_set_missing_message(error, input, path), VXM_ERROR_IO)
                            : describe(made, input, path, access, &as_stored, error);
    const int64_t needed_gap = made->block_gap;
    if (status == VXM_OK && needed_gap > block_gap) {
        vxm_reader_free(result);
        return open_with_gap(input, path, needed_gap, reader, error);
    }
    if (status == VXM_OK && needed_gap)
        status = VXM_FAIL(error, VXM_ERROR_IO,
                          "%s: some of the virtual dataset's numbered sources are missing: put "
                          "them back",
                          made->name);
    if (status == VXM_OK)
        status = choose_way_to_read(made, as_stored, &result, error);
    if (status == VXM_OK)
        status = vxm_reader_note_path(result, vxm_hdf5_file_name(made->dataset).text, error);
    if (status == VXM_OK)
        status = crop(made, input, path, result, error);
    if (status == VXM_OK && made->stored.slope != 0)
        result->fingerprint = vxm_mix_hash(result->fingerprint, VXM_UNPACKED_MARK);
    if (result != &made->reader)
        vxm_reader_free(&made->reader);
    if (status == VXM_OK)
        *reader = result;
    else
        vxm_reader_free(result);
    return status;
}

vxm_status vxm_hdf5_open_dataset(const vxm_hdf5_input *input, const char *path, vxm_reader **reader,
                                 vxm_error *error)
{
    return open_with_gap(input, path, 0, reader, error);
}
