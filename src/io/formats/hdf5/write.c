/* Writing an image: straight into its block in the file or, compressed, chunk by chunk. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "io/formats/hdf5/filters.h"
#include "io/formats/hdf5/making.h"
#include "io/formats/hdf5/nxtomo.h"
#include "io/formats/hdf5/output.h"
#include "io/formats/hdf5/reading.h"
#include "io/layout/chunks.h"
#include "io/meta/labels_json.h"
#include "io/meta/units.h"

static const vxm_compression compressions[] = {{"none", VXM_NO_CODEC, 0, 0},
                                               {"deflate", VXM_ZLIB, 4, 9},
                                               {"zstd", VXM_ZSTD, 3, 19},
                                               {"blosc", VXM_BLOSC, 5, 9},
                                               {.name = NULL}};

static vxm_hdf5_text data_path(const vxm_file_request *request)
{
    const vxm_hdf5_text path = vxm_hdf5_join(request->part, "");
    return path.text[1] ? path : vxm_hdf5_join(VXM_DEFAULT_PART, "");
}

static vxm_hdf5_text angles_path(const vxm_file_request *request)
{
    const vxm_hdf5_text data = data_path(request);
    if (vxm_ends_with(data.text, "/data"))
        return vxm_hdf5_join(vxm_hdf5_parent(data.text).text,
                             vxm_ends_with(data.text, "/exchange/data") ? "theta"
                                                                        : "rotation_angle");
    vxm_hdf5_text path;
    snprintf(path.text, sizeof path.text, "%.4000s_rotation_angle", data.text);
    return path;
}

static vxm_status check_target(const vxm_file_request *request, const vxm_output_request *output,
                               vxm_strings *warnings, vxm_error *error)
{
    const bool is_plain = !*request->compress || vxm_same_name(request->compress, "none");
    vxm_strings paths = {0};
    vxm_status status = vxm_strings_add(&paths, error, "%s", data_path(request).text);
    if (status == VXM_OK && request->metadata->angles)
        status = vxm_strings_add(&paths, error, "%s", angles_path(request).text);
    if (status == VXM_OK)
        status = vxm_hdf5_check_paths(request, output, &paths, 1,
                                      is_plain ? vxm_image_bytes(&request->info) : 0, error);
    vxm_strings_clear(&paths);
    return status;
}

static vxm_status is_finished(const vxm_file_request *request, bool *finished, vxm_error *error)
{
    return vxm_hdf5_is_finished(request, data_path(request).text, finished, error);
}

static bool describe_axes(hid_t dataset, const vxm_image_info *info)
{
    char letters[VXM_MAX_AXES][2] = {{0}};
    const char *labels[VXM_MAX_AXES];
    double micrometres[3] = {0, 0, 0};
    for (int a = 0; a < info->ndim; a++) {
        letters[a][0] = info->axes[a];
        labels[a] = letters[a];
        if (vxm_spatial_number(info->axes[a]) >= 0)
            micrometres[2 - vxm_spatial_number(info->axes[a])] =
                info->spacing[a] * vxm_length_ratio(info->unit, "um");
    }
    /* For Fiji, which needs all three. */
    const bool has_size = micrometres[0] > 0 && micrometres[1] > 0 && micrometres[2] > 0;
    return !info->ndim ||
           (vxm_hdf5_set_text(dataset, "axes", info->axes) &&
            vxm_hdf5_set_texts(dataset, "DIMENSION_LABELS", labels, info->ndim) &&
            vxm_hdf5_set_numbers(dataset, "spacing", info->spacing, info->ndim) &&
            vxm_hdf5_set_text(dataset, "spacing_unit", info->unit) &&
            (!has_size || vxm_hdf5_set_numbers(dataset, "element_size_um", micrometres, 3)));
}

static bool describe_form(hid_t dataset, const char *name, const char *code_name,
                          const vxm_form *form)
{
    double affine[VXM_AFFINE_NUMBERS];
    vxm_form_to_affine(form, affine);
    return !form->code ||
           (vxm_hdf5_set_numbers(dataset, name, affine, VXM_AFFINE_NUMBERS) &&
            vxm_hdf5_set_numbers(dataset, code_name, (const double[]){form->code}, 0));
}

static bool describe_channels(hid_t dataset, const vxm_file_request *request)
{
    const vxm_labels *labels = vxm_labels_along(request->metadata, &request->info, 'c');
    if (!vxm_labels_have_names(labels) || labels->count > VXM_HDF5_MAX_CHANNEL_NAMES)
        return true;
    const char *names[VXM_HDF5_MAX_CHANNEL_NAMES];
    for (int64_t c = 0; c < labels->count; c++)
        names[c] = vxm_label_name(labels, c);
    return vxm_hdf5_set_texts(dataset, "channel_names", names, (int)labels->count);
}

static bool describe_labels(hid_t dataset, const vxm_file_request *request)
{
    char *text;
    double origin[3];
    const bool done =
        vxm_labels_to_text(request->metadata, &request->info, NULL, &text, NULL) == VXM_OK &&
        (!text || vxm_hdf5_set_text(dataset, VXM_LABELS_KEY, text)) &&
        (!vxm_stored_origin(request->metadata, &request->info, origin) ||
         vxm_hdf5_set_numbers(dataset, "origin_xyz", origin, 3));
    free(text);
    return done && describe_channels(dataset, request);
}

static bool write_angles(hid_t file, hid_t dataset, const vxm_file_request *request)
{
    const vxm_hdf5_text path = angles_path(request);
    VXM_HANDLE angles =
        vxm_hdf5_make_dataset(file, path.text, H5T_NATIVE_DOUBLE, 1,
                              &request->metadata->angle_count, H5P_DEFAULT, request);
    return angles >= 0 &&
           H5Dwrite(angles, H5T_NATIVE_DOUBLE, H5S_ALL, H5S_ALL, H5P_DEFAULT,
                    request->metadata->angles) >= 0 &&
           vxm_hdf5_set_text(angles, "units", "degree") &&
           vxm_hdf5_set_text(dataset, "rotation_angle", strrchr(path.text, '/') + 1);
}

static bool describe_beam(hid_t dataset, const vxm_beam *beam)
{
    return (!beam->energy || vxm_hdf5_set_numbers(dataset, "energy_kev", &beam->energy, 0)) &&
           (!beam->distance || vxm_hdf5_set_numbers(dataset, "distance_m", &beam->distance, 0)) &&
           (!beam->pixel_is_at_sample ||
            vxm_hdf5_set_numbers(dataset, "pixel_is_at_sample", &(double){1}, 0));
}

/* So that NeXus programs find what to show. */
static bool add_entry(hid_t file, const vxm_file_request *request)
{
    if (request->image_keys)
        return vxm_nxtomo_write(file, request);
    const vxm_hdf5_text data = data_path(request);
    if (vxm_ends_with(request->name, ".h5") || strcasestr(strrchr(request->name, '.'), ".hdf") ||
        !strncmp(data.text, "/entry", 6))
        return true;
    return vxm_hdf5_mark_group(file, "/", "NXroot", "default", "entry") &&
           vxm_hdf5_mark_group(file, "/entry", "NXentry", "default", "data") &&
           vxm_hdf5_mark_group(file, "/entry/data", "NXdata", "signal", "data") &&
           H5Lcreate_soft(data.text, file, "/entry/data/data", H5P_DEFAULT, H5P_DEFAULT) >= 0;
}

static bool add_stand_in(hid_t file, const char *path, const vxm_file_request *request)
{
    VXM_HANDLE dataset =
        vxm_hdf5_make_dataset(file, path, H5T_NATIVE_UINT8, 0, NULL, H5P_DEFAULT, request);
    return dataset >= 0;
}

/* The angles that we wrote for the older image go with it. */
static bool sketch_image(hid_t model, hid_t older, const vxm_file_request *request)
{
    const vxm_hdf5_text angles = angles_path(request);
    return add_stand_in(model, data_path(request).text, request) && add_entry(model, request) &&
           (H5Aexists_by_name(older, angles.text, "voxmill_version", H5P_DEFAULT) <= 0 ||
            add_stand_in(model, angles.text, request));
}

static vxm_status check_older(const char *name, const char *part, vxm_error *error)
{
    return vxm_hdf5_check_nothing_else(
        &(vxm_file_request){.name = name, .part = part, .pipeline = ""}, sketch_image, error);
}

static hid_t make_image(hid_t file, hid_t settings, const vxm_file_request *request)
{
    const hid_t types[] = {H5T_NATIVE_UINT8, H5T_NATIVE_INT8,   H5T_NATIVE_UINT16,
                           H5T_NATIVE_INT16, H5T_NATIVE_UINT32, H5T_NATIVE_INT32,
                           H5T_NATIVE_FLOAT, H5T_NATIVE_DOUBLE};
    const vxm_metadata *metadata = request->metadata;
    const hid_t dataset =
        file < 0
            ? file
            : vxm_hdf5_make_dataset(file, data_path(request).text, types[request->info.type],
                                    request->info.ndim, request->info.shape, settings, request);
    if (dataset >= 0 && describe_axes(dataset, &request->info) &&
        describe_labels(dataset, request) &&
        (!*request->rescale || vxm_hdf5_set_text(dataset, "voxmill_rescale", request->rescale)) &&
        (!*request->found || vxm_hdf5_set_text(dataset, "voxmill_found", request->found)) &&
        (!metadata->objects ||
         vxm_hdf5_set_text(dataset, "voxmill_labels", vxm_objects_names[metadata->objects])) &&
        describe_form(dataset, "qform", "qform_code", &metadata->qform) &&
        describe_form(dataset, "sform", "sform_code", &metadata->sform) &&
        (!metadata->angles ||
         (write_angles(file, dataset, request) && describe_beam(dataset, &metadata->beam))) &&
        add_entry(file, request))
        return dataset;
    vxm_hdf5_release(&dataset);
    return H5I_INVALID_HID;
}

/* The library only sets the block aside, and has closed the file before a voxel is written. */
static vxm_status set_block_aside(const vxm_file *file, const vxm_file_request *request,
                                  int64_t *offset, vxm_error *error)
{
    VXM_TRY(vxm_hdf5_check_room(file, vxm_image_bytes(&request->info), error));
    VXM_HDF5_TURN;
    VXM_HANDLE settings = H5Pcreate(H5P_DATASET_CREATE);
    H5Pset_alloc_time(settings, H5D_ALLOC_TIME_EARLY);
    H5Pset_fill_time(settings, H5D_FILL_TIME_NEVER);
    VXM_HANDLE made = vxm_hdf5_file(request->path, H5F_ACC_TRUNC, false);
    VXM_HANDLE dataset = make_image(made, settings, request);
    if (dataset < 0 || H5Fflush(made, H5F_SCOPE_LOCAL) < 0)
        return VXM_FAIL_HDF5(error, request->name, "write");
    *offset = (int64_t)H5Dget_offset(dataset);
    return VXM_OK;
}

typedef struct chunk_writer {
    vxm_chunk_writer chunks;
    vxm_file file;
    hid_t dataset; /* which keeps the library's file open */
} chunk_writer;

static vxm_status store_chunk(vxm_chunk_writer *chunks, const int64_t *index,
                              const vxm_buffer *bytes, vxm_error *error)
{
    VXM_HDF5_TURN;
    const chunk_writer *to = (chunk_writer *)chunks;
    hsize_t corner[VXM_MAX_AXES];
    for (int a = 0; a < chunks->grid.ndim; a++)
        corner[a] = (hsize_t)(index[a] * chunks->grid.chunk[a]);
    VXM_TRY(vxm_hdf5_check_room(&to->file, bytes->size, error));
    if (H5Dwrite_chunk(to->dataset, H5P_DEFAULT, 0, corner, (size_t)bytes->size, bytes->data) < 0)
        return VXM_FAIL_HDF5(error, to->file.name, "write");
    return vxm_deferred_error_or(VXM_OK, error);
}

static vxm_status commit(vxm_writer *writer, const vxm_threads *threads, vxm_error *error)
{
    VXM_HDF5_TURN;
    chunk_writer *to = (chunk_writer *)writer;
    const hid_t dataset = to->dataset;
    if (H5Fflush(dataset, H5F_SCOPE_LOCAL) < 0)
        return VXM_FAIL_HDF5(error, to->file.name, "write");
    to->dataset = H5I_INVALID_HID;
    return H5Dclose(dataset) < 0 ? VXM_FAIL_HDF5(error, to->file.name, "write")
                                 : vxm_file_finish(&to->file, error);
}

static void close_writer(vxm_writer *writer)
{
    VXM_HDF5_TURN;
    chunk_writer *to = (chunk_writer *)writer;
    vxm_hdf5_release(&to->dataset);
    vxm_chunk_writer_clear(&to->chunks);
    vxm_file_close(&to->file);
    free(to);
}

static const vxm_writer_ops writer_ops = {vxm_write_chunks, commit, close_writer};

/* As optional filters, since then the library need not have them. */
static bool declare_chunks(hid_t settings, const vxm_chunk_grid *grid)
{
    enum { BLOSC_VERSION = 2, BYTE_SHUFFLE = 1, LZ4 = 1 };
    hsize_t chunk[VXM_MAX_AXES];
    for (int a = 0; a < grid->ndim; a++)
        chunk[a] = (hsize_t)grid->chunk[a];
    bool done = H5Pset_chunk(settings, grid->ndim, chunk) >= 0;
    const unsigned level = (unsigned)grid->codecs.level;
    const unsigned for_blosc[] = {BLOSC_VERSION,
                                  BLOSC_VERSION,
                                  (unsigned)grid->codecs.item,
                                  (unsigned)grid->bytes,
                                  level,
                                  BYTE_SHUFFLE,
                                  LZ4};
    for (int c = 0; c < grid->codecs.count && done; c++) {
        const vxm_codec codec = grid->codecs.each[c];
        done = H5Pset_filter(settings, vxm_filter_of_codec(codec), H5Z_FLAG_OPTIONAL,
                             codec == VXM_BLOSC ? VXM_COUNT_OF(for_blosc) : codec != VXM_SHUFFLE,
                             codec == VXM_BLOSC ? for_blosc : &level) >= 0;
    }
    return done;
}

static vxm_status begin_chunks(chunk_writer *to, const vxm_file_request *request, vxm_error *error)
{
    VXM_TRY(vxm_chunk_writer_init(&to->chunks, NULL, error));
    VXM_TRY(vxm_hdf5_check_room(&to->file, 0, error));
    VXM_HDF5_TURN;
    VXM_HANDLE settings = H5Pcreate(H5P_DATASET_CREATE);
    VXM_HANDLE made = declare_chunks(settings, &to->chunks.grid)
                          ? vxm_hdf5_file(request->path, H5F_ACC_TRUNC, false)
                          : H5I_INVALID_HID;
    to->dataset = make_image(made, settings, request);
    return to->dataset < 0 ? VXM_FAIL_HDF5(error, request->name, "write") : VXM_OK;
}

static vxm_status create_hdf5(vxm_file *file, const vxm_file_request *request,
                              vxm_strings *warnings, vxm_writer **writer, vxm_error *error)
{
    const vxm_compression *chosen;
    vxm_codecs codecs = {.count = 0};
    vxm_status status =
        vxm_parse_compression(request->compress, compressions, &chosen, &codecs.level, error);
    if (status != VXM_OK || chosen->code == VXM_NO_CODEC || !request->info.ndim) {
        vxm_direct_writer plan = {.request = request, .layout = vxm_raw_dense(&request->info)};
        if (status == VXM_OK)
            status = set_block_aside(file, request, &plan.layout.offset, error);
        return vxm_direct_create(status, file, &plan, NULL, false, writer, error);
    }
    chunk_writer *to = calloc(1, sizeof *to);
    if (!to) {
        vxm_file_close(file);
        return VXM_FAIL_MEMORY(error);
    }
    if (chosen->code != VXM_BLOSC && vxm_type_size(request->info.type) > 1)
        codecs.each[codecs.count++] = VXM_SHUFFLE;
    codecs.each[codecs.count++] = (vxm_codec)chosen->code;
    to->chunks = (vxm_chunk_writer){
        .writer.ops = &writer_ops, .request = request, .grid.codecs = codecs, .store = store_chunk};
    to->file = *file;
    status = begin_chunks(to, request, error);
    if (status == VXM_OK)
        *writer = &to->chunks.writer;
    else
        close_writer(&to->chunks.writer);
    return status;
}

const vxm_format_ops vxm_hdf5_ops = {vxm_hdf5_open,
                                     create_hdf5,
                                     compressions,
                                     .check_target = check_target,
                                     .naming = &vxm_hdf5_naming,
                                     .is_finished = is_finished,
                                     .check_older = check_older};
