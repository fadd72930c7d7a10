#include "io/formats/hdf5/filters.h"

#include <string.h>

#include "io/codec/hdf5_filters.h"

enum { FILTER_LZ4 = 32004, FILTER_BITSHUFFLE = 32008, MAX_PARAMETERS = 20 };

static const struct {
    H5Z_filter_t filter;
    vxm_codec codec;
    const char *name, *package;
} filters[] = {{H5Z_FILTER_DEFLATE, VXM_ZLIB, "deflate", "libhdf5-dev"},
               {H5Z_FILTER_SHUFFLE, VXM_SHUFFLE, "shuffle", "libhdf5-dev"},
               {H5Z_FILTER_FLETCHER32, VXM_FLETCHER32, "fletcher32", "libhdf5-dev"},
               {32001, VXM_BLOSC, "blosc", "hdf5-filter-plugin-blosc-serial"},
               {32015, VXM_ZSTD, "zstd", "hdf5plugin"},
               {307, VXM_NO_CODEC, "bzip2", "hdf5-filter-plugin"},
               {32000, VXM_LZF, "lzf", "bitshuffle"},
               {FILTER_LZ4, VXM_LZ4_BLOCKS, "lz4", "hdf5-filter-plugin"},
               {FILTER_BITSHUFFLE, VXM_BITSHUFFLE, "bitshuffle", "bitshuffle"},
               {32013, VXM_NO_CODEC, "zfp", "hdf5-filter-plugin-zfp-serial"},
               {32026, VXM_NO_CODEC, "blosc2", "hdf5plugin"}};

H5Z_filter_t vxm_filter_of_codec(vxm_codec codec)
{
    size_t f = 0;
    while (filters[f].codec != codec)
        f++;
    return filters[f].filter;
}

static vxm_codec bitshuffle_codec(const unsigned *parameters, vxm_codecs *codecs)
{
    enum { ITEM = 2, BLOCK_ITEMS, COMPRESSION };
    static const vxm_codec by_compression[] = {VXM_BITSHUFFLE, VXM_NO_CODEC, VXM_BITSHUFFLE_LZ4,
                                               VXM_BITSHUFFLE_ZSTD};
    codecs->block_items = parameters[BLOCK_ITEMS];
    return parameters[ITEM] == (unsigned)codecs->item &&
                   parameters[COMPRESSION] < VXM_COUNT_OF(by_compression)
               ? by_compression[parameters[COMPRESSION]]
               : VXM_NO_CODEC;
}

/* Only as BigDataViewer uses it: on little-endian integers, with the bits chosen for each chunk. */
static vxm_codec scale_offset_codec(const unsigned *parameters, vxm_codecs *codecs)
{
    enum { SCALING, FIXED_BITS, ITEM = 4, IS_BIG_ENDIAN = 6, HAS_FILL, FILL };
    codecs->has_fill = parameters[HAS_FILL];
    codecs->fill = parameters[FILL];
    return parameters[SCALING] == H5Z_SO_INT && !parameters[FIXED_BITS] &&
                   parameters[ITEM] == (unsigned)codecs->item && codecs->item <= 4 &&
                   !parameters[IS_BIG_ENDIAN]
               ? VXM_SCALE_OFFSET
               : VXM_NO_CODEC;
}

/* `parameters` are MAX_PARAMETERS long, with zeros for those that the file leaves out. */
static vxm_codec codec_of(H5Z_filter_t filter, const unsigned *parameters, vxm_codecs *codecs)
{
    if (filter == FILTER_BITSHUFFLE)
        return bitshuffle_codec(parameters, codecs);
    if (filter == H5Z_FILTER_SCALEOFFSET)
        return scale_offset_codec(parameters, codecs);
    for (size_t f = 0; f < VXM_COUNT_OF(filters); f++)
        if (filters[f].filter == filter)
            return filters[f].codec;
    return VXM_NO_CODEC;
}

bool vxm_hdf5_find_codecs(hid_t settings, vxm_codecs *codecs)
{
    codecs->count = H5Pget_nfilters(settings);
    if (codecs->count < 1 || codecs->count > VXM_MAX_CODECS)
        return false;
    for (int c = 0; c < codecs->count; c++) {
        unsigned parameters[MAX_PARAMETERS] = {0};
        const H5Z_filter_t filter = H5Pget_filter2(
            settings, (unsigned)c, NULL, &(size_t){MAX_PARAMETERS}, parameters, 0, NULL, NULL);
        const vxm_codec codec = codecs->each[c] = codec_of(filter, parameters, codecs);
        if (codec == VXM_NO_CODEC || vxm_codec_lacks(codec) || (codec == VXM_SCALE_OFFSET && c))
            return false;
    }
    return true;
}

/* Of all that our filters may be asked for. libhdf5 does not tell a filter the size of the chunk,
 * nor check the size that it returns, so each result has room for the largest. */
static int64_t largest_chunk;

static size_t decode_for_library(H5Z_filter_t filter, unsigned flags, size_t count,
                                 const unsigned *given, size_t bytes, size_t *room, void **buffer)
{
    unsigned parameters[MAX_PARAMETERS] = {0};
    for (size_t i = 0; i < count && i < MAX_PARAMETERS; i++)
        parameters[i] = given[i];
    vxm_codecs codecs = {.item = (int)vxm_clamp(parameters[2], 1, 16)};
    const vxm_codec codec = codec_of(filter, parameters, &codecs);
    /* A checksum or another compression may come before this filter. */
    const int64_t bound = vxm_encoded_bound(largest_chunk);
    const vxm_buffer encoded = {*buffer, (int64_t)bytes, (int64_t)*room};
    char *decoded = flags & H5Z_FLAG_REVERSE && codec != VXM_NO_CODEC
                        ? H5allocate_memory((size_t)bound, false)
                        : NULL;
    const int64_t size = !decoded ? -1
                         : codec == VXM_LZ4_BLOCKS
                             ? vxm_decode_lz4_blocks(&encoded, decoded, bound)
                             : vxm_decode_bitshuffle(codec, &codecs, &encoded, decoded, bound);
    H5free_memory(size > 0 ? *buffer : decoded);
    if (size <= 0)
        return 0;
    memset(decoded + size, 0, (size_t)vxm_max(0, largest_chunk - size));
    *buffer = decoded;
    *room = (size_t)bound;
    return (size_t)size;
}

static size_t decode_lz4(unsigned flags, size_t count, const unsigned *parameters, size_t bytes,
                         size_t *room, void **buffer)
{
    return decode_for_library(FILTER_LZ4, flags, count, parameters, bytes, room, buffer);
}

static size_t decode_bitshuffle(unsigned flags, size_t count, const unsigned *parameters,
                                size_t bytes, size_t *room, void **buffer)
{
    return decode_for_library(FILTER_BITSHUFFLE, flags, count, parameters, bytes, room, buffer);
}

/* A plug-in, or the host program's own filter, is left in place, since ours cannot encode. */
static bool provide(H5Z_filter_t filter, int64_t chunk_bytes)
{
    const bool is_ours = filter == FILTER_LZ4 || filter == FILTER_BITSHUFFLE;
    if (is_ours)
        largest_chunk = vxm_max(largest_chunk, vxm_min(chunk_bytes, UINT32_MAX));
    const H5Z_class2_t decoder = {.version = H5Z_CLASS_T_VERS,
                                  .id = filter,
                                  .decoder_present = 1,
                                  .name = "voxmill",
                                  .filter = filter == FILTER_LZ4 ? decode_lz4 : decode_bitshuffle};
    return H5Zfilter_avail(filter) > 0 ||
           (is_ours && !vxm_codec_lacks(VXM_LZ4_BLOCKS) && H5Zregister(&decoder) >= 0);
}

vxm_status vxm_hdf5_provide_filters(hid_t settings, int64_t chunk_bytes, const char *name,
                                    vxm_error *error)
{
    for (int i = 0; i < H5Pget_nfilters(settings); i++) {
        vxm_string own = {""};
        const H5Z_filter_t filter = H5Pget_filter2(settings, (unsigned)i, NULL, NULL, NULL,
                                                   sizeof own.text, own.text, NULL);
        if (provide(filter, chunk_bytes))
            continue;
        const char *title = *own.text ? own.text : "without a name", *package = "hdf5plugin";
        for (size_t f = 0; f < VXM_COUNT_OF(filters); f++) {
            title = filters[f].filter == filter ? filters[f].name : title;
            package = filters[f].filter == filter ? filters[f].package : package;
        }
        return VXM_FAIL(
            error, VXM_ERROR_IO,
            "%s: needs the HDF5 filter %s (%d), which is not installed: install the package %s, "
            "and set HDF5_PLUGIN_PATH to the folder of its plug-ins",
            name, title, filter, package);
    }
    return VXM_OK;
}
