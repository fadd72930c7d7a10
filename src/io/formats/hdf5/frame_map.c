#include "io/formats/hdf5/frame_map.h"

#include <stdlib.h>
#include <string.h>

/* Looking up a chunk that is not there takes a few microseconds, and a tiny file can claim any
 * number of them. */
enum { MAX_EMPTY_LAYERS = 1 << 17 };

static int64_t chunks_along(const vxm_frame_map *map, int axis)
{
    return vxm_ceil_div(map->shape[axis], map->chunk[axis]);
}

int64_t vxm_layer_count(const vxm_frame_map *map)
{
    int64_t count = 1;
    for (int i = 0; i < map->rank; i++)
        count = vxm_size_mul(count, chunks_along(map, map->axes[i]));
    return count;
}

void vxm_layer_corner(const vxm_frame_map *map, int64_t layer, int64_t *corner)
{
    memset(corner, 0, (size_t)map->ndim * sizeof *corner);
    for (int i = map->rank - 1; i >= 0; i--) {
        const int a = map->axes[i];
        corner[a] = layer % chunks_along(map, a) * map->chunk[a];
        layer /= chunks_along(map, a);
    }
}

int64_t vxm_layer_at(const vxm_frame_map *map, const int64_t *position)
{
    int64_t layer = 0;
    for (int i = 0; i < map->rank; i++) {
        const int a = map->axes[i];
        layer =
            vxm_size_add(vxm_size_mul(layer, chunks_along(map, a)), position[a] / map->chunk[a]);
    }
    return layer;
}

vxm_frame_state vxm_layer_state(const vxm_frame_map *map, int64_t layer)
{
    if (map->is_complete)
        return VXM_FRAME_WHOLE;
    return layer < map->state_count ? map->states[layer] : VXM_FRAME_MISSING;
}

int64_t vxm_frame_count(const vxm_frame_map *map, const int64_t *shape)
{
    int64_t count = 1;
    for (int i = 0; i < map->rank; i++)
        count = vxm_size_mul(count, shape[map->axes[i]]);
    return count;
}

/* The chunks of one layer along each axis. */
static int64_t layer_grid(const vxm_frame_map *map, int64_t *counts)
{
    for (int a = 0; a < map->ndim; a++)
        counts[a] = chunks_along(map, a);
    for (int i = 0; i < map->rank; i++)
        counts[map->axes[i]] = 1;
    return vxm_product(counts, map->ndim);
}

static void choose_axes(vxm_frame_map *map, const char *letters)
{
    for (int a = 0; a < map->ndim; a++) {
        const bool is_colour = letters && letters[a] == 'c' && a == map->ndim - 1;
        if (letters ? letters[a] != 'y' && letters[a] != 'x' && !is_colour : a < map->ndim - 2)
            map->axes[map->rank++] = a;
    }
}

vxm_status vxm_frame_map_init(vxm_frame_map *map, hid_t dataset, const char *letters,
                              const char *name, vxm_error *error)
{
    VXM_HANDLE space = H5Dget_space(dataset);
    VXM_HANDLE settings = H5Dget_create_plist(dataset);
    const H5D_layout_t layout = H5Pget_layout(settings);
    hsize_t shape[H5S_MAX_RANK], chunk[H5S_MAX_RANK], written = 1;
    map->ndim = H5Sget_simple_extent_dims(space, shape, NULL);
    if (map->ndim < 0 ||
        (layout == H5D_CHUNKED && H5Pget_chunk(settings, H5S_MAX_RANK, chunk) != map->ndim))
        return VXM_FAIL_HDF5(error, name, "read");
    map->is_virtual = layout == H5D_VIRTUAL;
    for (int a = 0; a < map->ndim; a++) {
        map->shape[a] = vxm_max(0, (int64_t)shape[a]);
        map->chunk[a] = vxm_max(1, layout == H5D_CHUNKED ? (int64_t)chunk[a] : map->shape[a]);
    }
    /* Mappings pair voxels in the order of storage, whatever the axes are called. */
    choose_axes(map, map->is_virtual ? NULL : letters);
    if (layout == H5D_CHUNKED && H5Dget_num_chunks(dataset, space, &written) < 0)
        return VXM_FAIL_HDF5(error, name, "read");
    if (layout == H5D_CONTIGUOUS && H5Pget_external_count(settings) == 0)
        written = H5Dget_storage_size(dataset) > 0;
    int64_t counts[H5S_MAX_RANK];
    const int64_t per_layer = layer_grid(map, counts);
    map->chunks = (int64_t)written;
    map->is_complete = map->chunks >= vxm_size_mul(vxm_layer_count(map), per_layer);
    map->has_partial_frames = !map->is_complete && map->chunks % per_layer != 0;
    return VXM_OK;
}

/* The number of the layer's chunks before the first that is absent. H5Dget_chunk_info_by_coord
 * would walk the whole index for each. */
static int64_t count_leading_chunks(const vxm_frame_map *map, hid_t dataset, int64_t layer,
                                    const int64_t *counts)
{
    int64_t corner[H5S_MAX_RANK], index[H5S_MAX_RANK] = {0}, found = 0;
    vxm_layer_corner(map, layer, corner);
    do {
        hsize_t offset[H5S_MAX_RANK], bytes = 0;
        for (int a = 0; a < map->ndim; a++)
            offset[a] = (hsize_t)(corner[a] + index[a] * map->chunk[a]);
        if (H5Dget_chunk_storage_size(dataset, offset, &bytes) < 0 || !bytes)
            break;
        found++;
    } while (vxm_next_index(map->ndim, counts, index));
    return found;
}

vxm_status vxm_frame_map_find_chunks(vxm_frame_map *map, hid_t dataset, vxm_error *error)
{
    int64_t counts[H5S_MAX_RANK];
    const int64_t per_layer = layer_grid(map, counts), layers = vxm_layer_count(map);
    if (map->is_complete || map->chunks < per_layer)
        return VXM_OK;
    const int64_t most = vxm_min(layers, map->chunks / per_layer + MAX_EMPTY_LAYERS);
    map->states = malloc((size_t)most);
    if (!map->states)
        return VXM_FAIL_MEMORY(error);
    int64_t unseen = map->chunks, whole = 0;
    while (map->state_count < most && unseen >= per_layer) {
        const int64_t found = count_leading_chunks(map, dataset, map->state_count, counts);
        map->states[map->state_count++] = found == per_layer ? VXM_FRAME_WHOLE : VXM_FRAME_MISSING;
        whole += found == per_layer;
        unseen -= found;
    }
    map->has_partial_frames = per_layer > 1 && whole * per_layer < map->chunks;
    map->has_later_chunks = unseen >= per_layer && most < layers;
    return VXM_OK;
}

void vxm_frame_map_clear(vxm_frame_map *map)
{
    free(map->states);
    free(map->cause);
    *map = (vxm_frame_map){.states = NULL};
}
