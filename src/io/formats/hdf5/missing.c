/* What becomes of frames that were never written: those at the end are dropped, and those inside
 * are an error, unless the dataset is sparse by design. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "io/formats/hdf5/reading.h"

/* The blank frames of a chunk are looked for before the job's memory cap is known. */
#define MAX_SEARCHED_CHUNK (32 * VXM_MIB)

static bool is_detector_group(hid_t group, const char *path)
{
    const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;
    return vxm_hdf5_is_class(group, "NXdetector") || !strcmp(name, "detector") ||
           !strncmp(name, "exchange", strlen("exchange")) ||
           vxm_hdf5_has_link(group, "image_key") || vxm_hdf5_has_link(group, "data_white") ||
           vxm_hdf5_has_link(group, "data_dark");
}

/* Stops at a detector whose `data` is the object in `user`. */
static herr_t find_detector(hid_t file, const char *path, const H5O_info_t *about, void *user)
{
    const H5O_info_t *wanted = user;
    if (about->type != H5O_TYPE_GROUP)
        return 0;
    VXM_HANDLE group = H5Gopen2(file, path, H5P_DEFAULT);
    H5O_info_t data;
    return is_detector_group(group, path) &&
           H5Oget_info_by_name2(group, "data", &data, H5O_INFO_BASIC, H5P_DEFAULT) >= 0 &&
           data.fileno == wanted->fileno && data.addr == wanted->addr;
}

/* Whether a detector wrote it. Such writers set a fill value as a matter of course. */
static bool is_measured(const vxm_hdf5_input *input, const char *path, hid_t dataset, int ndim)
{
    const char *name = strrchr(path, '/') + 1;
    const vxm_hdf5_text parent = vxm_hdf5_parent(path);
    VXM_HANDLE group = H5Gopen2(input->file, parent.text, H5P_DEFAULT);
    /* The attributes are Dectris's and areaDetector's. */
    if (input->keys || vxm_is_dectris_block(name) || H5Aexists(dataset, "image_nr_low") > 0 ||
        H5Aexists(dataset, "NDArrayNumDims") > 0)
        return true;
    const bool is_data = !strcmp(name, "data");
    if (is_detector_group(group, parent.text) && (ndim > 2 || is_data))
        return true;
    if (is_data &&
        *vxm_hdf5_find_above(input->file, parent.text, "instrument/detector/image_key").text)
        return true;
    H5O_info_t about;
    VXM_HANDLE holder = H5Iget_file_id(dataset);
    return H5Oget_info2(dataset, &about, H5O_INFO_BASIC) >= 0 &&
           (H5Ovisit2(input->file, H5_INDEX_NAME, H5_ITER_NATIVE, find_detector, &about,
                      H5O_INFO_BASIC) > 0 ||
            (strcmp(vxm_hdf5_file_name(holder).text, vxm_hdf5_file_name(input->file).text) != 0 &&
             H5Ovisit2(holder, H5_INDEX_NAME, H5_ITER_NATIVE, find_detector, &about,
                       H5O_INFO_BASIC) > 0));
}

static bool has_fill_value(hid_t dataset)
{
    VXM_HANDLE settings = H5Dget_create_plist(dataset);
    H5D_fill_value_t state;
    return H5Pfill_value_defined(settings, &state) >= 0 && state == H5D_FILL_VALUE_USER_DEFINED;
}

/* Completes the map, unless the dataset is seen to be sparse without that. */
static vxm_status find_if_sparse(const vxm_hdf5_input *input, const char *path, hid_t dataset,
                                 vxm_frame_map *frames, bool *is_sparse, vxm_error *error)
{
    *is_sparse = false;
    if (frames->is_virtual)
        return VXM_OK;
    const bool may_be = !is_measured(input, path, dataset, frames->ndim);
    *is_sparse = may_be && (frames->has_partial_frames || has_fill_value(dataset));
    if (!*is_sparse)
        VXM_TRY(vxm_frame_map_find_chunks(frames, dataset, error));
    *is_sparse |= may_be && frames->has_partial_frames;
    return VXM_OK;
}

/* Whether a scan reads any frame of the layer. */
static bool is_used(const vxm_hdf5_input *input, const vxm_frame_map *frames, int64_t layer)
{
    if (!input->keys || frames->rank != 1 || frames->axes[0] != 0)
        return true;
    const int64_t end = vxm_min((layer + 1) * frames->chunk[0], frames->shape[0]);
    for (int64_t frame = layer * frames->chunk[0]; frame < end; frame++)
        if (frame >= input->key_count ||
            (input->keys[frame] >= VXM_PROJECTION_KEY && input->keys[frame] <= VXM_DARK_KEY))
            return true;
    return false;
}

/* Raises `end` past the last index along `axis` at which the block differs from `blank`. */
static void find_last_written(const vxm_block_walk *block, int axis, const char *voxels,
                              const char *blank, size_t item, int64_t *end)
{
    int64_t index[VXM_MAX_AXES] = {0};
    do {
        if (memcmp(voxels, blank, item) != 0)
            *end = vxm_max(*end, block->first[axis] + index[axis] + 1);
        voxels += item;
    } while (vxm_next_index(block->ndim, block->count, index));
}

static bool is_searchable(const vxm_reader *reader)
{
    const int64_t item = (int64_t)vxm_type_size(reader->info.type);
    return vxm_product(reader->chunk, reader->info.ndim) * item <= MAX_SEARCHED_CHUNK &&
           reader->thread_bytes <= 4 * MAX_SEARCHED_CHUNK;
}

/* The length of `part` along `axis`, without the indices at its end that are all `blank`. */
static vxm_status find_written_length(vxm_reader *reader, const vxm_box *part, int axis,
                                      const char *blank, int64_t *length, vxm_error *error)
{
    const int ndim = reader->info.ndim;
    const int64_t item = (int64_t)vxm_type_size(reader->info.type);
    vxm_block_walk blocks =
        vxm_cut_blocks(ndim, part->count, reader->chunk,
                       vxm_max(vxm_product(reader->chunk, ndim), VXM_MIB / item));
    char *voxels = malloc((size_t)(vxm_product(blocks.shape, ndim) * item));
    vxm_status status = voxels ? VXM_OK : VXM_FAIL_MEMORY(error);
    *length = 0;
    for (bool more = true; more && status == VXM_OK && *length < part->count[axis];
         more = vxm_next_block(&blocks)) {
        vxm_box box = *part;
        int64_t strides[VXM_MAX_AXES];
        for (int a = 0; a < ndim; a++) {
            box.start[a] += blocks.first[a];
            box.count[a] = blocks.count[a];
        }
        vxm_dense_strides(ndim, box.count, item, strides);
        status = reader->ops->read(reader, &box, voxels, strides, NULL, error);
        if (status == VXM_OK)
            find_last_written(&blocks, axis, voxels, blank, (size_t)item, length);
    }
    free(voxels);
    vxm_reader_rest(reader);
    return status;
}

/* A writer that stops within a chunk leaves the chunk's other frames at the fill value. Moves
 * `corner`, which is that of the first missing frame, back along `axis` over such frames. */
static vxm_status skip_blank_frames(vxm_reader *reader, const vxm_frame_map *frames, int axis,
                                    int64_t *corner, vxm_error *error)
{
    const int ndim = reader->info.ndim;
    const int64_t item = (int64_t)vxm_type_size(reader->info.type);
    const int64_t doubtful =
        vxm_min(corner[axis] - 1, frames->is_virtual ? frames->doubtful : frames->chunk[axis] - 1);
    if (!doubtful)
        return VXM_OK;
    vxm_box box = {.count = {1, 1, 1, 1, 1, 1}, .step = {1, 1, 1, 1, 1, 1}};
    int64_t strides[VXM_MAX_AXES], end = 0;
    char blank[sizeof(double)];
    /* The last voxel, since the first chunks of a missing frame may have been written. */
    for (int a = 0; a < ndim; a++)
        box.start[a] = reader->info.shape[a] - 1;
    for (int i = 0; i < frames->rank; i++)
        box.start[frames->axes[i]] = corner[frames->axes[i]];
    corner[axis] -= doubtful;
    if (!is_searchable(reader))
        return VXM_OK;
    vxm_dense_strides(ndim, box.count, item, strides);
    VXM_TRY(reader->ops->read(reader, &box, blank, strides, NULL, error));
    /* An index along `axis` is whole if its last frame is. */
    vxm_box last = box;
    for (int a = 0; a < ndim; a++) {
        last.start[a] = 0;
        last.count[a] = reader->info.shape[a];
    }
    for (int i = 0; i < frames->rank; i++) {
        const int a = frames->axes[i];
        last.start[a] = a <= axis ? corner[a] : reader->info.shape[a] - 1;
        last.count[a] = a == axis ? doubtful : 1;
    }
    VXM_TRY(find_written_length(reader, &last, axis, blank, &end, error));
    corner[axis] += end;
    return VXM_OK;
}

/* Whether a blank last frame can only mean that a scan was aborted. Darks may be blank, and so may
 * the slices of a result, which has floats or voxmill's `spacing`. */
static bool must_end_in_counts(const vxm_hdf5_input *input, const char *path, hid_t dataset,
                               const vxm_frame_map *frames, vxm_type type)
{
    const int64_t last = frames->shape[0] - 1;
    if (type == VXM_FLOAT32 || type == VXM_FLOAT64 || strstr(strrchr(path, '/'), "dark") ||
        H5Aexists(dataset, "spacing") > 0)
        return false;
    if (input->keys && last < input->key_count &&
        (input->keys[last] < VXM_PROJECTION_KEY || input->keys[last] >= VXM_DARK_KEY))
        return false;
    return is_measured(input, path, dataset, frames->ndim);
}

/* A scan that is aborted within its last chunk, or within contiguous storage, lacks no chunk. */
static vxm_status drop_blank_end(const vxm_hdf5_input *input, const char *path, hid_t dataset,
                                 const vxm_frame_map *frames, vxm_reader *reader, vxm_error *error)
{
    if (frames->is_virtual || frames->rank != 1 || frames->axes[0] != 0 || !frames->shape[0])
        return VXM_OK;
    /* The first frame of a chunk that exists was written. */
    const int64_t fewest = (frames->shape[0] - 1) / frames->chunk[0] * frames->chunk[0] + 1;
    int64_t end = reader->info.shape[0], written = 0;
    if (end <= fewest || !is_searchable(reader) ||
        !must_end_in_counts(input, path, dataset, frames, reader->info.type))
        return VXM_OK;
    VXM_HANDLE settings = H5Dget_create_plist(dataset);
    VXM_HANDLE stored = H5Dget_type(dataset);
    VXM_HANDLE native = H5Tget_native_type(stored, H5T_DIR_DEFAULT);
    char blank[sizeof(int64_t)] = {0};
    if (H5Tget_size(native) != vxm_type_size(reader->info.type) ||
        H5Pget_fill_value(settings, native, blank) < 0)
        return VXM_OK;
    vxm_box part = {.step = {1, 1, 1, 1, 1, 1}};
    memcpy(part.count, reader->info.shape, sizeof part.count);
    for (; end >= fewest && !written; end = part.start[0] + written) {
        part.start[0] = (end - 1) / reader->chunk[0] * reader->chunk[0];
        part.count[0] = end - part.start[0];
        VXM_TRY(find_written_length(reader, &part, 0, blank, &written, error));
    }
    /* A chunk that is all blank exists only because it was written so. */
    if (written)
        reader->info.shape[0] = end;
    return VXM_OK;
}

static vxm_status refuse(const vxm_hdf5_input *input, const char *path, const vxm_frame_map *frames,
                         const int64_t *corner, bool later_frames_exist, vxm_error *error)
{
    int64_t frame = 0;
    for (int i = 0; i < frames->rank; i++)
        frame = frame * frames->shape[frames->axes[i]] + corner[frames->axes[i]];
    vxm_string what = {"no frame is whole"};
    if (later_frames_exist)
        snprintf(what.text, sizeof what.text,
                 "frame %lld of %lld is missing, but not all later ones", (long long)frame,
                 (long long)vxm_frame_count(frames, frames->shape));
    if (frames->cause)
        return VXM_FAIL(error, VXM_ERROR_IO,
                        "%s::%s: %s, since the virtual dataset's %s: copy that file again, set "
                        "HDF5_VDS_PREFIX to its folder, or use --missing fill to read what is "
                        "missing as the fill value",
                        input->name, path, what.text, frames->cause);
    return VXM_FAIL(error, VXM_ERROR_IO,
                    "%s::%s: %s: use --missing fill to read what was never written as the fill "
                    "value",
                    input->name, path, what.text);
}

/* `planned` is how many frames the reader had. */
static vxm_status warn_if_short(const vxm_hdf5_input *input, const char *path,
                                const vxm_frame_map *frames, int64_t planned,
                                const vxm_reader *reader, vxm_error *error)
{
    const int64_t kept = vxm_frame_count(frames, reader->info.shape);
    planned = vxm_max(planned, frames->planned);
    if (kept == planned && !(frames->cause && frames->is_complete))
        return VXM_OK;
    vxm_string total = {""};
    if (planned > kept)
        snprintf(total.text, sizeof total.text, " of its %lld", (long long)planned);
    return vxm_strings_add(input->warnings, error,
                           "%s::%s: is cut short, so only the first %lld%s frames are read%s%s",
                           input->name, path, (long long)kept, total.text,
                           frames->cause ? ": the virtual dataset's " : "",
                           frames->cause ? frames->cause : "");
}

/* Whether the dataset grew along an inner axis, as `ctyx` does along t, and stopped at `*end` or
 * within the step before. If so, `*end` becomes the length that is whole. */
static bool ends_along(const vxm_frame_map *frames, int axis, int64_t *end)
{
    const int64_t depth = frames->chunk[axis], steps = *end / depth,
                  per_step = vxm_layer_count(frames) / vxm_ceil_div(frames->shape[axis], depth);
    int64_t earlier = 0, last = 0, corner[VXM_MAX_AXES];
    for (int64_t layer = 0; layer < frames->state_count; layer++) {
        if (frames->states[layer] != VXM_FRAME_WHOLE)
            continue;
        vxm_layer_corner(frames, layer, corner);
        if (corner[axis] >= *end)
            return false;
        ++*(corner[axis] + depth < *end ? &earlier : &last);
    }
    const int64_t whole_steps = steps - (last < per_step);
    if (frames->has_later_chunks || !whole_steps || earlier < vxm_size_mul(steps - 1, per_step))
        return false;
    *end = whole_steps * depth;
    return true;
}

static vxm_status drop_frames(const vxm_hdf5_input *input, const char *path,
                              const vxm_frame_map *frames, vxm_reader *reader, vxm_error *error)
{
    const int64_t layers = vxm_layer_count(frames);
    int64_t *shape = reader->info.shape, corner[VXM_MAX_AXES], first = 0;
    while (first < layers &&
           (vxm_layer_state(frames, first) == VXM_FRAME_WHOLE || !is_used(input, frames, first)))
        first++;
    if (first == layers)
        return VXM_OK;
    vxm_layer_corner(frames, first, corner);
    /* Only padding, which was cropped before, is missing. */
    if (frames->rank && corner[frames->axes[0]] >= shape[frames->axes[0]])
        return VXM_OK;
    bool later_frames_exist = frames->has_later_chunks;
    for (int64_t layer = first; layer < frames->state_count; layer++)
        later_frames_exist |=
            frames->states[layer] == VXM_FRAME_WHOLE && is_used(input, frames, layer);
    if (!first)
        return refuse(input, path, frames, corner, later_frames_exist, error);
    /* The image ends along the slowest axis that has a whole index. */
    int slower = 0;
    while (!corner[frames->axes[slower]])
        slower++;
    const int axis = frames->axes[slower];
    if (later_frames_exist && !ends_along(frames, axis, &corner[axis]))
        return refuse(input, path, frames, corner, true, error);
    for (int i = 0; i < slower && later_frames_exist; i++)
        corner[frames->axes[i]] = shape[frames->axes[i]] - 1;
    VXM_TRY(skip_blank_frames(reader, frames, axis, corner, error));
    shape[axis] = corner[axis];
    for (int i = 0; i < slower && !later_frames_exist; i++)
        shape[frames->axes[i]] = 1;
    return VXM_OK;
}

vxm_status vxm_hdf5_drop_missing_frames(const vxm_hdf5_input *input, const char *path,
                                        hid_t dataset, vxm_frame_map *frames, vxm_reader *reader,
                                        bool *is_unwritten, vxm_error *error)
{
    const int64_t planned = vxm_frame_count(frames, reader->info.shape);
    bool is_filled = frames->is_complete || input->fills_missing;
    if (!is_filled)
        VXM_TRY(find_if_sparse(input, path, dataset, frames, &is_filled, error));
    *is_unwritten = !frames->chunks && !is_filled;
    if (*is_unwritten)
        return VXM_OK;
    if (!frames->chunks)
        return vxm_strings_add(
            input->warnings, error,
            "%s::%s: nothing was ever written to it, so every voxel is the fill value", input->name,
            path);
    if (!is_filled)
        VXM_TRY(drop_frames(input, path, frames, reader, error));
    else if (frames->is_complete && !input->fills_missing)
        VXM_TRY(drop_blank_end(input, path, dataset, frames, reader, error));
    return warn_if_short(input, path, frames, planned, reader, error);
}
