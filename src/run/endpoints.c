#include "run/endpoints.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "device/catalog.h"
#include "io/input/calibration.h"
#include "io/layout/name_pattern.h"
#include "io/tables/tables.h"

static vxm_status import_info(const vxm_image_info *theirs, vxm_image_info *info, vxm_error *error)
{
    VXM_TRY(vxm_import_struct(info, sizeof *info, theirs, error));
    return vxm_check_info(info, error);
}

static bool is_aligned(const vxm_array *array, int ndim, vxm_type type)
{
    uintptr_t bits = (uintptr_t)array->data;
    for (int a = 0; a < ndim; a++)
        bits |= (uintptr_t)array->strides[a];
    return bits % vxm_type_size(type) == 0;
}

static vxm_status import_array(const vxm_array *theirs, const vxm_image_info *info,
                               vxm_resident *resident, vxm_error *error)
{
    vxm_array *array = &resident->array;
    VXM_TRY(vxm_import_struct(array, sizeof *array, theirs, error));
    if (!array->data)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT, "the array's data is NULL");
    bool has_strides = false;
    for (int a = 0; a < info->ndim; a++)
        has_strides |= array->strides[a] != 0;
    if (!has_strides)
        vxm_dense_strides(info->ndim, info->shape, vxm_item_bytes(info->type), array->strides);
    if (array->memory == VXM_MEMORY_HOST)
        return VXM_OK;
    if (array->memory != VXM_MEMORY_CUDA)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT, "%d is no kind of memory", (int)array->memory);
    if (!is_aligned(array, info->ndim, info->type))
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "a CUDA array's address and strides must be multiples of its voxels' size");
    return vxm_cuda_locate(array->data, &resident->cuda_ordinal, error);
}

/* Hands over a source that was filled with `status`, or frees it. */
static vxm_status deliver_source(vxm_source *made, vxm_status status, vxm_source **source,
                                 vxm_error *error)
{
    vxm_source *kept = status == VXM_OK ? malloc(sizeof *kept) : NULL;
    if (kept) {
        *kept = *made;
        *source = kept;
        return VXM_OK;
    }
    vxm_reader_free(made->reader);
    vxm_strings_clear(&made->warnings);
    return status == VXM_OK ? VXM_FAIL_MEMORY(error) : status;
}

vxm_status vxm_check_sources(const vxm_source *const *sources, int count, vxm_error *error)
{
    /* Each answer of a server says which version it is of, and is checked as it is read. */
    for (int i = 0; i < count; i++)
        if (!vxm_reader_is_remote(sources[i]->reader))
            VXM_TRY(vxm_input_stamps_check(&sources[i]->reader->input_stamps, error));
    return VXM_OK;
}

bool vxm_source_is_nifti(const vxm_source *source)
{
    return source->reader->format && !strncmp(source->reader->format, "nifti", strlen("nifti"));
}

static vxm_status open_files(const char *const *names, size_t count,
                             const vxm_open_options *options, vxm_source *made, vxm_error *error)
{
    static const char *const axes[] = {"p", "t", "c", "z", "y", "x", NULL};
    const int join = options->join ? vxm_find_name(options->join, axes) : -1;
    if (options->join && join < 0)
        return VXM_FAIL_UNKNOWN(error, "axis to join along", options->join, axes);
    VXM_TRY(vxm_reader_open(names, count, (char)(join < 0 ? 0 : axes[join][0]), options,
                            &made->warnings, &made->reader, error));
    made->info = made->reader->info;
    made->axes_are_guessed =
        !options->axes && (made->reader->is_bare ||
                           vxm_find_name(made->reader->format,
                                         (const char *const[]){"npy", "raw", "csv", NULL}) >= 0);
    char *shown = strdup(names[0]);
    if (!shown)
        return VXM_FAIL_MEMORY(error);
    vxm_redact(shown);
    snprintf(made->name, sizeof made->name, "%s", shown);
    free(shown);
    if (options->axes)
        VXM_TRY(vxm_rename_axes(&made->info, options->axes, error));
    for (int a = 0; a < made->info.ndim; a++) {
        const char letter = made->info.axes[a];
        if (made->info.spacing[a] == 0 && !strchr(made->reader->info.axes, letter))
            made->info.spacing[a] = letter == 'z'   ? made->reader->z_spacing
                                    : letter == 't' ? made->reader->t_spacing
                                                    : 0;
    }
    return vxm_calibrate(made->reader, options, &made->info, error);
}

vxm_status vxm_source_open(const char *const *names, size_t count, const vxm_open_options *options,
                           vxm_source **source, vxm_error *error)
{
    VXM_REQUIRE(names && source, error);
    if (!count)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT, "no input is named");
    for (size_t i = 0; i < count; i++)
        VXM_REQUIRE(names[i], error);
    vxm_open_options ours;
    VXM_TRY(vxm_import_struct(&ours, sizeof ours, options, error));
    vxm_source made = {.reader = NULL};
    return deliver_source(&made, open_files(names, count, &ours, &made, error), source, error);
}

vxm_status vxm_source_from_array(const vxm_image_info *info, const vxm_array *array,
                                 vxm_source **source, vxm_error *error)
{
    VXM_REQUIRE(info && array && source, error);
    vxm_source made = {.reader = NULL};
    VXM_TRY(import_info(info, &made.info, error));
    made.axes_are_guessed = !info->axes[0];
    VXM_TRY(import_array(array, &made.info, &made.resident, error));
    return deliver_source(&made,
                          vxm_array_reader(&made.info, &made.resident.array, &made.reader, error),
                          source, error);
}

vxm_status vxm_source_from_callback(const vxm_image_info *info, vxm_box_fn read, void *user,
                                    vxm_source **source, vxm_error *error)
{
    VXM_REQUIRE(info && read && source, error);
    vxm_source made = {.reader = NULL};
    VXM_TRY(import_info(info, &made.info, error));
    made.axes_are_guessed = !info->axes[0];
    return deliver_source(&made, vxm_callback_reader(&made.info, read, user, &made.reader, error),
                          source, error);
}

vxm_status vxm_source_set_chunks(vxm_source *source, const int64_t *chunk, vxm_error *error)
{
    VXM_REQUIRE(source && chunk, error);
    if (strcmp(source->reader->format, "callback") != 0)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT, "only a callback source can be told its chunks");
    for (int a = 0; a < source->info.ndim; a++)
        source->reader->chunk[a] = vxm_clamp(chunk[a], 1, source->info.shape[a]);
    source->reader->compressed = true;

    return VXM_OK;
}

vxm_status vxm_source_set_channels(vxm_source *source, const char *const *names, size_t count,
                                   vxm_error *error)
{
    VXM_REQUIRE(source && names, error);
    if (*source->name)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "only an array or a callback source can be told its channels' names");
    const int64_t channels = vxm_length_along(&source->info, 'c');
    if (count != (size_t)channels)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "the image, %s, has %lld channel%s: give as many names, not %zu",
                        vxm_shape_string(&source->info).text, (long long)channels,
                        channels == 1 ? "" : "s", count);
    for (size_t c = 0; c < count; c++)
        VXM_REQUIRE(names[c], error);
    vxm_labels made = {0}, *kept = &source->reader->metadata.labels[vxm_labels_slot('c')];
    vxm_status status = VXM_OK;
    for (size_t c = 0; c < count && status == VXM_OK; c++)
        status = vxm_labels_add(&made, (vxm_index_label){.name = (char *)names[c]}, error);
    vxm_labels_clear(status == VXM_OK ? kept : &made);
    if (status == VXM_OK)
        *kept = made;
    return status;
}

vxm_status vxm_source_info(const vxm_source *source, vxm_image_info *info, vxm_error *error)
{
    VXM_REQUIRE(source, error);
    return vxm_export_struct(info, &source->info, sizeof source->info, error);
}

const char *vxm_source_format(const vxm_source *source)
{
    return source ? source->reader->format : NULL;
}

int vxm_source_uses_file(const vxm_source *source, const char *path)
{
    return source && path && !vxm_is_url(path) && vxm_reader_uses_path(source->reader, path);
}

uint64_t vxm_source_fingerprint(const vxm_source *source)
{
    return source ? source->reader->fingerprint : 0;
}

const char *vxm_source_warning(const vxm_source *source, size_t index)
{
    return source && index < source->warnings.count ? source->warnings.items[index] : NULL;
}

void vxm_source_free(vxm_source *source)
{
    if (!source)
        return;
    vxm_reader_free(source->reader);
    vxm_strings_clear(&source->warnings);
    free(source);
}

static vxm_status deliver_sink(const vxm_sink *made, vxm_sink **sink, vxm_error *error)
{
    vxm_sink *kept = malloc(sizeof *kept);
    if (!kept)
        return VXM_FAIL_MEMORY(error);
    *kept = *made;
    *sink = kept;
    return VXM_OK;
}

vxm_status vxm_sink_to_file(const char *path, const vxm_file_options *options, vxm_sink **sink,
                            vxm_error *error)
{
    VXM_REQUIRE(path && sink, error);
    vxm_file_options ours;
    VXM_TRY(vxm_import_struct(&ours, sizeof ours, options, error));
    if (vxm_is_url(path) &&
        (strncmp(path, "s3://", 5) != 0 || !path[vxm_url_root_length(path)] || strchr(path, '?') ||
         !(vxm_ends_with(path, ".zarr") || vxm_ends_with(path, ".zarr/"))))
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "%s: only Zarr is written to a server, as in s3://bucket/out.zarr: write "
                        "other files locally",
                        path);
    char *example;
    VXM_TRY(vxm_fill_result_name(path, "name", &example, error));
    const vxm_status status =
        vxm_is_table_name(path) && !vxm_is_image_name(path)
            ? VXM_OK
            : vxm_output_check(example ? example : path, ours.compress, ours.format_version, error);
    free(example);
    VXM_TRY(status);
    vxm_layout_options layout;
    VXM_TRY(vxm_parse_layout_options(ours.levels, ours.chunks, &layout, error));
    VXM_TRY(vxm_check_layout(path, &layout, error));
    const vxm_sink made = {.path = strdup(path),
                           .layout = layout,
                           .compress = ours.compress ? strdup(ours.compress) : NULL,
                           .version = ours.format_version ? strdup(ours.format_version) : NULL,
                           .overwrite = ours.overwrite,
                           .resume = ours.resume,
                           .keep_receipt = ours.keep_receipt || ours.resume};
    if (made.path && (made.compress || !ours.compress) && (made.version || !ours.format_version) &&
        deliver_sink(&made, sink, error) == VXM_OK)
        return VXM_OK;
    free(made.path);
    free(made.compress);
    free(made.version);
    return VXM_FAIL_MEMORY(error);
}

vxm_status vxm_sink_to_array(const vxm_image_info *info, const vxm_array *array, vxm_sink **sink,
                             vxm_error *error)
{
    VXM_REQUIRE(info && array && sink, error);
    vxm_sink made = {.path = NULL};
    VXM_TRY(import_info(info, &made.info, error));
    VXM_TRY(import_array(array, &made.info, &made.resident, error));
    for (int a = 0; a < made.info.ndim; a++)
        if (made.info.shape[a] > 1 && made.resident.array.strides[a] == 0)
            return VXM_FAIL(error, VXM_ERROR_ARGUMENT, "an output array cannot have a stride of 0");
    return deliver_sink(&made, sink, error);
}

vxm_status vxm_sink_to_callback(vxm_box_fn write, void *user, vxm_sink **sink, vxm_error *error)
{
    VXM_REQUIRE(write && sink, error);
    return deliver_sink(&(vxm_sink){.write = write, .user = user}, sink, error);
}

vxm_status vxm_sink_to_several(const vxm_sink *const *sinks, size_t count, vxm_sink **sink,
                               vxm_error *error)
{
    VXM_REQUIRE(sinks && sink, error);
    if (count < 1 || count > VXM_MAX_RESULTS)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT, "a pipeline has 1 to %d results, not %zu",
                        VXM_MAX_RESULTS, count);
    vxm_sink made = {.several_count = (int)count};
    for (size_t r = 0; r < count; r++) {
        VXM_REQUIRE(sinks[r], error);
        if (sinks[r]->several_count || sinks[r]->named)
            return VXM_FAIL(error, VXM_ERROR_ARGUMENT, "each result needs a sink of its own");
        made.several[r] = sinks[r];
    }
    return deliver_sink(&made, sink, error);
}

static vxm_status add_named(vxm_sink *sink, const char *name, const vxm_sink *named,
                            vxm_error *error)
{
    VXM_REQUIRE(named, error);
    bool is_repeated = false;
    for (size_t i = 0; i < sink->names.count; i++)
        is_repeated |= !strcmp(sink->names.items[i], name);
    if (is_repeated || named->named)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "each name needs one sink, which has no names itself");
    sink->named[sink->names.count] = named;
    return vxm_strings_add(&sink->names, error, "%s", name);
}

vxm_status vxm_sink_to_named(const char *const *names, const vxm_sink *const *sinks, size_t count,
                             vxm_sink **sink, vxm_error *error)
{
    VXM_REQUIRE(names && sinks && sink, error);
    if (!count)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT, "no sink is named");
    vxm_sink *made;
    VXM_TRY(deliver_sink(&(vxm_sink){.path = NULL}, &made, error));
    made->named = calloc(count, sizeof(vxm_sink *));
    vxm_status status = made->named ? VXM_OK : VXM_FAIL_MEMORY(error);
    for (size_t i = 0; i < count && status == VXM_OK; i++)
        status = add_named(made, names[i] ? names[i] : "", sinks[i], error);
    if (status == VXM_OK)
        *sink = made;
    else
        vxm_sink_free(made);
    return status;
}

vxm_status vxm_sink_to_report(const vxm_array *counts, int64_t capacity, vxm_sink **sink,
                              vxm_error *error)
{
    VXM_REQUIRE(sink, error);
    vxm_sink made = {.to_report = true,
                     .capacity = capacity,
                     .info = {.type = VXM_FLOAT64, .ndim = 1, .shape = {capacity}}};
    if (counts)
        VXM_TRY(import_array(counts, &made.info, &made.resident, error));
    return deliver_sink(&made, sink, error);
}

void vxm_sink_free(vxm_sink *sink)
{
    if (!sink)
        return;
    free(sink->path);
    free(sink->compress);
    free(sink->version);
    vxm_strings_clear(&sink->names);
    free(sink->named);
    free(sink);
}

static void address_range(const vxm_array *array, const vxm_image_info *info, uintptr_t *range)
{
    range[0] = (uintptr_t)array->data;
    range[1] = range[0] + vxm_type_size(info->type);
    for (int a = 0; a < info->ndim; a++)
        range[array->strides[a] > 0] += (uintptr_t)(array->strides[a] * (info->shape[a] - 1));
}

vxm_status vxm_sink_check(const vxm_sink *sink, const vxm_image_info *result,
                          const vxm_source *const *inputs, int input_count, vxm_error *error)
{
    const vxm_image_info *info = &sink->info;
    if (!sink->resident.array.data)
        return VXM_OK;
    if (info->type != result->type || info->ndim != result->ndim ||
        memcmp(info->shape, result->shape, (size_t)info->ndim * sizeof info->shape[0]) != 0)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "the output array is %s %s, but the result is %s %s",
                        vxm_shape_string(info).text, vxm_type_name(info->type),
                        vxm_shape_string(result).text, vxm_type_name(result->type));
    uintptr_t written[2], read[2];
    address_range(&sink->resident.array, info, written);
    for (int i = 0; i < input_count; i++) {
        address_range(&inputs[i]->resident.array, &inputs[i]->info, read);
        if (inputs[i]->resident.array.data && read[0] < written[1] && written[0] < read[1])
            return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                            "the output array overlaps an input: give it memory of its own");
    }
    return VXM_OK;
}

vxm_view vxm_endpoint_view(const vxm_endpoint *endpoint)
{
    const vxm_image *image = &endpoint->image;
    vxm_view view = {.memory = endpoint->resident->array.data, .type = image->type};
    memcpy(view.count, image->shape, sizeof view.count);
    view.layout.stride[VXM_X] = vxm_item_bytes(image->type);
    for (int a = 0; a < image->ndim; a++)
        if (image->shape[image->order[a]] > 1)
            view.layout.stride[image->order[a]] = endpoint->resident->array.strides[a];
    return view;
}

static bool is_dense_along_last_axis(const vxm_array *array, const vxm_image *image)
{
    int a = image->ndim - 1;
    while (a >= 0 && image->shape[image->order[a]] == 1)
        a--;
    return a < 0 || array->strides[a] == vxm_item_bytes(image->type);
}

vxm_endpoint_traits vxm_traits_of(const vxm_endpoint *endpoint)
{
    const vxm_image *image = &endpoint->image;
    vxm_endpoint_traits traits = {.place = VXM_IN_STREAM, .chunk = {1, 1, 1, 1, 1, 1}};
    if (endpoint->resident && endpoint->resident->array.data) {
        const vxm_array *array = &endpoint->resident->array;
        traits.place = array->memory == VXM_MEMORY_CUDA ? VXM_IN_DEVICE_ARRAY : VXM_IN_HOST_ARRAY;
        traits.addressable =
            is_aligned(array, image->ndim, image->type) &&
            vxm_endpoint_view(endpoint).layout.stride[VXM_X] == vxm_item_bytes(image->type);
        traits.fillable = traits.place == VXM_IN_HOST_ARRAY &&
                          is_aligned(array, image->ndim, image->type) &&
                          is_dense_along_last_axis(array, image);
    } else if (endpoint->reader || endpoint->writer) {
        const int64_t *chunk = endpoint->reader ? endpoint->reader->chunk : endpoint->writer->chunk;
        traits.thread_bytes =
            endpoint->reader ? endpoint->reader->thread_bytes : endpoint->writer->codec_bytes;
        traits.is_remote = endpoint->reader && vxm_reader_is_remote(endpoint->reader);
        traits.compressed = endpoint->reader && endpoint->reader->compressed;
        for (int a = 0; a < image->ndim; a++)
            traits.chunk[image->order[a]] = vxm_clamp(chunk[a], 1, image->shape[image->order[a]]);
    }
    const vxm_reader *reader = endpoint->reader;
    for (int a = 0; a < VXM_AXES; a++)
        traits.sequential_chunk[a] =
            reader && ((reader->resumes && a == VXM_Y) || (reader->streams && a < VXM_X))
                ? 1
                : traits.chunk[a];
    return traits;
}
