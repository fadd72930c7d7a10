/* What .zarray or zarr.json says of an array. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "io/codec/delta.h"
#include "io/formats/zarr/zarr.h"

typedef struct reading {
    const char *name;
    int ndim;
    vxm_zarr_layout *layout;
    int order[VXM_MAX_AXES]; /* of a chunk's axes, after the codecs so far */
    vxm_error *error;
} reading;

#define FAIL_DESCRIPTION(self, what) \
    VXM_FAIL_DAMAGED((self)->error, (self)->name, "the description of its " what)
#define FAIL_UNSUPPORTED(self, kind, word)                                                      \
    VXM_FAIL((self)->error, VXM_ERROR_IO,                                                       \
             "%s: voxmill does not read the Zarr %s '%s': save it again with zarr, compressed " \
             "with blosc, zstd or gzip",                                                        \
             (self)->name, kind, word)

vxm_path vxm_zarr_chunk_path(const char *folder, bool has_prefix, char separator, int ndim,
                             const int64_t *index)
{
    char key[24 * VXM_MAX_AXES] = {has_prefix ? 'c' : '0'};
    size_t length = has_prefix;
    for (int a = 0; a < ndim; a++) {
        if (length)
            key[length++] = separator;
        length += (size_t)snprintf(key + length, sizeof key - length, "%lld", (long long)index[a]);
    }
    return vxm_path_join(folder, key);
}

static bool read_integers(const json_t *list, int count, int64_t lowest, int64_t *integers)
{
    double numbers[VXM_MAX_AXES];
    if (!vxm_json_read_numbers(list, numbers, count))
        return false;
    for (int a = 0; a < count; a++) {
        if (!(numbers[a] >= (double)lowest && numbers[a] < 0x1p56) ||
            numbers[a] != floor(numbers[a]))
            return false;
        integers[a] = (int64_t)numbers[a];
    }
    return true;
}

/* Zarr 3 spells a thing as {"name": ..., "configuration": ...}, or as its name alone. */
static const char *name_of(const json_t *thing)
{
    return json_is_string(thing) ? json_string_value(thing) : vxm_json_string(thing, "name");
}

static const json_t *settings_of(const json_t *thing)
{
    return json_object_get(thing, "configuration");
}

static vxm_status read_delta(reading *self, const char *name, const json_t *settings)
{
    vxm_codecs *codecs = &self->layout->grid.codecs;
    const char *type = vxm_json_string(settings, "dtype"),
               *narrow = vxm_json_string(settings, "astype");
    if (codecs->sums.bytes || !vxm_parse_dtype(type, &codecs->sums) ||
        !vxm_parse_dtype(*narrow ? narrow : type, &codecs->differences) ||
        !vxm_can_undo_delta(&codecs->sums, &codecs->differences))
        return FAIL_UNSUPPORTED(self, "codec, with these types,", name);
    return VXM_OK;
}

static vxm_status add_codec(reading *self, const char *name, const json_t *settings)
{
    static const char *const names[] = {"gzip",   "zlib", "zstd",  "blosc", "shuffle",
                                        "crc32c", "lz4",  "delta", NULL};
    static const vxm_codec known[] = {VXM_GZIP,    VXM_ZLIB,   VXM_ZSTD, VXM_BLOSC,
                                      VXM_SHUFFLE, VXM_CRC32C, VXM_LZ4,  VXM_DELTA};
    vxm_codecs *codecs = &self->layout->grid.codecs;
    const int found = vxm_find_name(name + (strncmp(name, "numcodecs.", 10) ? 0 : 10), names);
    if (found < 0 || codecs->count == VXM_MAX_CODECS)
        return FAIL_UNSUPPORTED(self, "codec", name);
    codecs->each[codecs->count++] = known[found];
    const json_t *item = json_object_get(settings, "elementsize");
    if (known[found] == VXM_SHUFFLE)
        codecs->item = item ? (int)vxm_clamp(json_integer_value(item), 1, 1 << 20) : 4;
    return known[found] == VXM_DELTA ? read_delta(self, name, settings) : VXM_OK;
}

static vxm_status read_version_2(reading *self, const json_t *array)
{
    vxm_zarr_layout *layout = self->layout;
    if (!read_integers(json_object_get(array, "chunks"), self->ndim, 1, layout->grid.chunk))
        return FAIL_DESCRIPTION(self, "chunks");
    layout->separator = strcmp(vxm_json_string(array, "dimension_separator"), "/") ? '.' : '/';
    for (int a = 0; a < self->ndim && !strcmp(vxm_json_string(array, "order"), "F"); a++)
        self->order[a] = self->ndim - 1 - a;
    const json_t *filters = json_object_get(array, "filters"),
                 *compressor = json_object_get(array, "compressor");
    for (size_t f = 0; f < json_array_size(filters); f++)
        VXM_TRY(add_codec(self, vxm_json_string(json_array_get(filters, f), "id"),
                          json_array_get(filters, f)));
    return json_is_object(compressor)
               ? add_codec(self, vxm_json_string(compressor, "id"), compressor)
               : VXM_OK;
}

static vxm_status transpose(reading *self, const json_t *settings)
{
    int64_t order[VXM_MAX_AXES];
    int before[VXM_MAX_AXES];
    unsigned seen = 0;
    memcpy(before, self->order, sizeof before);
    if (!read_integers(json_object_get(settings, "order"), self->ndim, 0, order))
        return FAIL_DESCRIPTION(self, "order of axes");
    for (int a = 0; a < self->ndim; a++) {
        if (order[a] >= self->ndim || seen >> order[a] & 1)
            return FAIL_DESCRIPTION(self, "order of axes");
        seen |= 1U << order[a];
        self->order[a] = before[order[a]];
    }
    return VXM_OK;
}

static vxm_status read_codecs(reading *self, const json_t *codecs);

static vxm_status read_sharding(reading *self, const json_t *settings)
{
    vxm_zarr_layout *layout = self->layout;
    int64_t inner[VXM_MAX_AXES];
    if (!read_integers(json_object_get(settings, "chunk_shape"), self->ndim, 1, inner))
        return FAIL_DESCRIPTION(self, "shards");
    for (int i = 0; i < self->ndim; i++) {
        const int a = layout->order[i] = self->order[i];
        if (layout->grid.chunk[a] % inner[i])
            return FAIL_DESCRIPTION(self, "shards");
        layout->per_file[a] = layout->grid.chunk[a] / inner[i];
        layout->grid.chunk[a] = inner[i];
    }
    if (vxm_product(layout->per_file, self->ndim) > INT32_MAX)
        return FAIL_DESCRIPTION(self, "shards");
    layout->is_sharded = true;
    layout->index_comes_first = !strcmp(vxm_json_string(settings, "index_location"), "start");
    const json_t *index = json_object_get(settings, "index_codecs");
    for (size_t c = 0; c < json_array_size(index); c++) {
        const json_t *codec = json_array_get(index, c);
        layout->index_has_checksum = !strcmp(name_of(codec), "crc32c");
        if (c ? c > 1 || !layout->index_has_checksum
              : strcmp(name_of(codec), "bytes") != 0 ||
                    !strcmp(vxm_json_string(settings_of(codec), "endian"), "big"))
            return FAIL_UNSUPPORTED(self, "index codec", name_of(codec));
    }
    return read_codecs(self, json_object_get(settings, "codecs"));
}

static vxm_status read_codecs(reading *self, const json_t *codecs)
{
    if (!json_array_size(codecs))
        return FAIL_DESCRIPTION(self, "codecs");
    for (size_t c = 0; c < json_array_size(codecs); c++) {
        const json_t *codec = json_array_get(codecs, c), *settings = settings_of(codec);
        const char *name = name_of(codec);
        if (!strcmp(name, "transpose"))
            VXM_TRY(transpose(self, settings));
        else if (!strcmp(name, "bytes"))
            self->layout->stored.swapped =
                !strcmp(vxm_json_string(settings, "endian"), VXM_BIG_ENDIAN ? "little" : "big");
        else if (!strcmp(name, "sharding_indexed") && !self->layout->is_sharded &&
                 !self->layout->grid.codecs.count && c + 1 == json_array_size(codecs))
            VXM_TRY(read_sharding(self, settings));
        else
            VXM_TRY(add_codec(self, name, settings));
    }
    return VXM_OK;
}

static vxm_status read_version_3(reading *self, const json_t *array)
{
    vxm_zarr_layout *layout = self->layout;
    const json_t *grid = json_object_get(array, "chunk_grid"),
                 *keys = json_object_get(array, "chunk_key_encoding");
    if (strcmp(name_of(grid), "regular") != 0)
        return FAIL_UNSUPPORTED(self, "chunk grid", name_of(grid));
    if (json_array_size(json_object_get(array, "storage_transformers")))
        return FAIL_UNSUPPORTED(
            self, "storage transformer",
            name_of(json_array_get(json_object_get(array, "storage_transformers"), 0)));
    if (!read_integers(json_object_get(settings_of(grid), "chunk_shape"), self->ndim, 1,
                       layout->grid.chunk))
        return FAIL_DESCRIPTION(self, "chunks");
    layout->has_prefix = !strcmp(name_of(keys), "default");
    if (!layout->has_prefix && strcmp(name_of(keys), "v2") != 0)
        return FAIL_UNSUPPORTED(self, "key encoding", name_of(keys));
    const char *separator = vxm_json_string(settings_of(keys), "separator");
    layout->separator = (*separator ? *separator == '/' : layout->has_prefix) ? '/' : '.';
    VXM_TRY(read_codecs(self, json_object_get(array, "codecs")));
    /* Here differences are an array, to which `bytes` gives its byte order. After a transposition,
     * the order in which they were taken depends on the writer's memory layout. */
    vxm_codecs *codecs = &layout->grid.codecs;
    codecs->sums.swapped = codecs->differences.swapped = layout->stored.swapped;
    for (int a = 0; a < self->ndim && codecs->sums.bytes; a++)
        if (self->order[a] != a)
            return FAIL_UNSUPPORTED(self, "codec, beside a transposition,", "numcodecs.delta");
    return VXM_OK;
}

static vxm_status read_fill(reading *self, const json_t *fill)
{
    vxm_zarr_layout *layout = self->layout;
    const char *text = json_is_string(fill) ? json_string_value(fill) : "";
    layout->fill = json_is_true(fill) ? 1 : json_number_value(fill);
    if (!strncmp(text, "0x", 2)) {
        const uint64_t bits = strtoull(text, NULL, 16);
        const vxm_stored as_float64 = {
            .kind = layout->stored.kind, .bytes = layout->stored.bytes, .slope = 1};
        return vxm_unpack(&as_float64, self->name, 0, NULL, &layout->fill, NULL,
                          (const char *)&bits + (VXM_BIG_ENDIAN ? 8 - as_float64.bytes : 0), NULL,
                          self->error);
    }
    if (!strcmp(text, "NaN"))
        layout->fill = NAN;
    else if (!strcmp(text + (*text == '-'), "Infinity"))
        layout->fill = *text == '-' ? -INFINITY : INFINITY;
    else if (*text)
        return FAIL_DESCRIPTION(self, "fill value");
    return VXM_OK;
}

/* NaN if the attribute is there but is not one number. */
static double attribute_or(const vxm_zarr_node *node, const char *name, double otherwise)
{
    const json_t *given = json_object_get(node->attributes, name);
    const json_t *number = json_array_size(given) == 1 ? json_array_get(given, 0) : given;
    return !given ? otherwise : json_is_number(number) ? json_number_value(number) : NAN;
}

/* CF's attributes, as xarray writes them. In Zarr 2 it keeps `_FillValue` as the array's own. */
static vxm_status read_packing(reading *self, const vxm_zarr_node *node)
{
    vxm_zarr_layout *layout = self->layout;
    vxm_stored *stored = &layout->stored;
    if (stored->kind == 'i' &&
        vxm_same_name(vxm_json_string(node->attributes, "_Unsigned"), "true")) {
        stored->kind = 'u';
        layout->fill += layout->fill < 0 ? ldexp(1, 8 * stored->bytes) : 0;
    }
    VXM_TRY(vxm_stored_scale(stored, attribute_or(node, "scale_factor", 1),
                             attribute_or(node, "add_offset", 0), self->name, self->error));
    if (stored->slope == 0)
        return VXM_OK;
    const bool fill_is_blank = node->version == 2 &&
                               json_object_get(node->attributes, "_ARRAY_DIMENSIONS") &&
                               json_is_number(json_object_get(node->array, "fill_value"));
    vxm_stored_add_blank(stored,
                         attribute_or(node, "_FillValue", fill_is_blank ? layout->fill : NAN));
    vxm_stored_add_blank(stored, attribute_or(node, "missing_value", NAN));
    layout->fill = vxm_stored_value(stored, layout->fill);
    return VXM_OK;
}

vxm_status vxm_zarr_describe(const vxm_zarr_node *node, vxm_image_info *info,
                             vxm_zarr_layout *layout, vxm_error *error)
{
    const json_t *shape = json_object_get(node->array, "shape"),
                 *type = json_object_get(node->array, node->version == 2 ? "dtype" : "data_type");
    reading self = {
        node->folder.text, (int)json_array_size(shape), layout, {0, 1, 2, 3, 4, 5}, error};
    if (json_array_size(shape) > VXM_MAX_AXES)
        return VXM_FAIL(error, VXM_ERROR_IO, "%s: has more than %d axes: reshape it", self.name,
                        VXM_MAX_AXES);
    info->ndim = self.ndim;
    if (!read_integers(shape, self.ndim, 0, info->shape))
        return FAIL_DESCRIPTION(&self, "shape");
    if (!vxm_parse_dtype(name_of(type), &layout->stored))
        return VXM_FAIL(error, VXM_ERROR_IO,
                        "%s: holds the type '%s', not voxels: save an array of numbers", self.name,
                        name_of(type));
    const json_t *given = node->version == 2
                              ? json_object_get(node->attributes, "_ARRAY_DIMENSIONS")
                              : json_object_get(node->array, "dimension_names");
    const char *names[VXM_MAX_AXES];
    for (size_t a = 0; a < VXM_MAX_AXES; a++) {
        names[a] = json_string_value(json_array_get(given, a));
        layout->per_file[a] = 1;
    }
    vxm_name_axes(info, names);
    layout->names_axes = info->axes[0];
    VXM_TRY(vxm_settle_info(info, &layout->stored, self.name, error));
    VXM_TRY(node->version == 2 ? read_version_2(&self, node->array)
                               : read_version_3(&self, node->array));
    vxm_chunk_grid_init(&layout->grid, info, layout->stored.bytes, self.order);
    VXM_TRY(read_fill(&self, json_object_get(node->array, "fill_value")));
    VXM_TRY(read_packing(&self, node));
    return vxm_stored_type(&layout->stored, self.name, &info->type, error);
}
