#include "io/formats/zarr/describe.h"

/* Of the extents or, without them, of the axes' names. */
static json_t *list_axes(const vxm_zarr_form *form, const char *letters, const int64_t *extents)
{
    json_t *list = json_array();
    for (int i = 0; list && i < form->ndim; i++) {
        const int a = form->order[i];
        if (json_array_append_new(list, extents ? json_integer(extents[a])
                                                : json_stringn(&letters[a], 1)) != 0) {
            json_decref(list);
            return NULL;
        }
    }
    return list;
}

json_t *vxm_zarr_axis_names(const vxm_zarr_form *form, const vxm_image_info *info)
{
    return list_axes(form, info->axes, NULL);
}

static json_t *describe_bytes(bool is_big_endian)
{
    return json_pack("{ss s{ss}}", "name", "bytes", "configuration", "endian",
                     is_big_endian ? "big" : "little");
}

static json_t *describe_codecs(const vxm_zarr_form *form, const vxm_codecs *codecs)
{
    const char *name = form->compression->name;
    const bool blosc = form->compression->code == VXM_BLOSC;
    if (form->version == 2 && blosc)
        return json_pack("{ss ss si si si}", "id", name, "cname", "lz4", "clevel", codecs->level,
                         "shuffle", 1, "blocksize", 0);
    if (form->version == 2)
        return codecs->count ? json_pack("{ss si}", "id", name, "level", codecs->level)
                             : json_null();
    json_t *bytes = describe_bytes(VXM_BIG_ENDIAN);
    if (!codecs->count)
        return json_pack("[o]", bytes);
    json_t *settings =
        blosc ? json_pack("{ss si ss si si}", "cname", "lz4", "clevel", codecs->level, "shuffle",
                          "shuffle", "typesize", codecs->item, "blocksize", 0)
              : json_pack("{si so*}", "level", codecs->level, "checksum",
                          form->compression->code == VXM_ZSTD ? json_false() : NULL);
    return json_pack("[o {ss so}]", bytes, "name", name, "configuration", settings);
}

json_t *vxm_zarr_array_json(const vxm_zarr_form *form, const vxm_image_info *info,
                            const vxm_chunk_grid *chunks, const int64_t *file)
{
    json_t *shape = list_axes(form, NULL, info->shape),
           *codecs = describe_codecs(form, &chunks->codecs);
    if (form->version == 2)
        return json_pack("{si so so ss so si ss sn ss}", "zarr_format", 2, "shape", shape, "chunks",
                         list_axes(form, NULL, file), "dtype", vxm_dtype_string(info->type).text,
                         "compressor", codecs, "fill_value", 0, "order", "C", "filters",
                         "dimension_separator", "/");
    if (form->is_sharded)
        codecs = json_pack("[{ss s{so so s[o {ss}] ss}}]", "name", "sharding_indexed",
                           "configuration", "chunk_shape", list_axes(form, NULL, chunks->chunk),
                           "codecs", codecs, "index_codecs", describe_bytes(false), "name",
                           "crc32c", "index_location", "end");
    return json_pack("{si ss so ss s{ss s{so}} s{ss s{ss}} si so so}", "zarr_format", 3,
                     "node_type", "array", "shape", shape, "data_type", vxm_type_name(info->type),
                     "chunk_grid", "name", "regular", "configuration", "chunk_shape",
                     list_axes(form, NULL, file), "chunk_key_encoding", "name", "default",
                     "configuration", "separator", "/", "fill_value", 0, "codecs", codecs,
                     "dimension_names", vxm_zarr_axis_names(form, info));
}
