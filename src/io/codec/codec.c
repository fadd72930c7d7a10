#include "io/codec/codec.h"

#include "base/pool.h"

#include <stdlib.h>
#include <string.h>

#include "io/codec/delta.h"
#include "io/codec/hdf5_filters.h"
#include "io/codec/shuffle.h"

#ifdef VXM_HAVE_BLOSC
#include <blosc.h>
#endif
#ifdef VXM_HAVE_DEFLATE
#include <libdeflate.h>
#endif
#ifdef VXM_HAVE_LZ4
#include <lz4.h>
#endif
#ifdef VXM_HAVE_LZF
#include <lzf.h>
#endif
#ifdef VXM_HAVE_ZSTD
#include <zstd.h>
#endif

vxm_status vxm_buffer_resize(vxm_buffer *buffer, int64_t size, vxm_error *error)
{
    if (size > buffer->capacity) {
        free(buffer->data);
        buffer->data = malloc((size_t)size);
        buffer->capacity = buffer->data ? size : 0;
    }
    buffer->size = vxm_min(size, buffer->capacity);
    return buffer->size == size ? VXM_OK : VXM_FAIL_MEMORY(error);
}

int64_t vxm_encoded_bound(int64_t bytes)
{
    return vxm_size_add(bytes, bytes / 8 + 4 * VXM_KIB);
}

int64_t vxm_codec_state_bytes(const vxm_codecs *codecs, int64_t chunk_bytes)
{
    /* Blosc allocates two blocks in every call. glibc does not reuse the first few such aligned
     * allocations of a thread, so they stay with the process. */
    for (int c = 0; c < codecs->count; c++)
        if (codecs->each[c] == VXM_BLOSC)
            return VXM_POOL_THREADS_PER_SLOT * vxm_min(2 * chunk_bytes, VXM_MIB);
    /* A bitshuffle allocates one block. */
    return vxm_min(codecs->block_items * codecs->item, chunk_bytes);
}

const char *vxm_codec_lacks(vxm_codec codec)
{
#ifndef VXM_HAVE_DEFLATE
    if (codec == VXM_GZIP || codec == VXM_ZLIB)
        return "libdeflate-dev";
#endif
#ifndef VXM_HAVE_LZ4
    if (codec == VXM_LZ4 || codec == VXM_LZ4_BLOCKS || codec == VXM_BITSHUFFLE_LZ4)
        return "liblz4-dev";
#endif
#ifndef VXM_HAVE_LZF
    if (codec == VXM_LZF)
        return "liblzf-dev";
#endif
#ifndef VXM_HAVE_ZSTD
    if (codec == VXM_ZSTD || codec == VXM_BITSHUFFLE_ZSTD)
        return "libzstd-dev";
#endif
#ifndef VXM_HAVE_BLOSC
    if (codec == VXM_BLOSC)
        return "libblosc-dev";
#endif
    return NULL;
}

vxm_status vxm_check_codecs(const vxm_codecs *codecs, const char *name, vxm_error *error)
{
    for (int c = 0; c < codecs->count; c++)
        if (vxm_codec_lacks(codecs->each[c]))
            return VXM_FAIL(
                error, VXM_ERROR_IO,
                "%s: this build of voxmill lacks its compression: install %s and build it again",
                name, vxm_codec_lacks(codecs->each[c]));
    return VXM_OK;
}

uint64_t vxm_little_endian(const void *data, int bytes)
{
    uint64_t value = 0;
    while (bytes-- > 0)
        value = value << 8 | ((const unsigned char *)data)[bytes];
    return value;
}

uint32_t vxm_crc32c(const void *data, int64_t bytes)
{
    uint32_t table[256], crc = ~0U;
    for (uint32_t byte = 0; byte < 256; byte++) {
        table[byte] = byte;
        for (int bit = 0; bit < 8; bit++)
            table[byte] = table[byte] >> 1 ^ (table[byte] & 1 ? 0x82f63b78U : 0);
    }
    for (int64_t i = 0; i < bytes; i++)
        crc = crc >> 8 ^ table[(crc ^ ((const unsigned char *)data)[i]) & 255];
    return ~crc;
}

static bool fletcher32_holds(const unsigned char *data, int64_t bytes, uint32_t stored)
{
    uint64_t sum = 0, sums = 0;
    for (int64_t i = 0; i < bytes; i += 2) {
        sum += (uint64_t)data[i] << 8 | (i + 1 < bytes ? data[i + 1] : 0);
        sums += sum;
        if (i % VXM_MIB == 0) {
            sum %= 65535;
            sums %= 65535;
        }
    }
    return sum % 65535 == (stored & 65535) % 65535 && sums % 65535 == (stored >> 16) % 65535;
}

/* These return the size of their result, or a negative number. */
static int64_t decode_one(vxm_codec codec, const vxm_codecs *all, const vxm_buffer *from, char *to,
                          int64_t room)
{
    size_t made = 0;
    switch (codec) {
#ifdef VXM_HAVE_DEFLATE
    case VXM_GZIP:
    case VXM_ZLIB: {
        struct libdeflate_decompressor *state = libdeflate_alloc_decompressor();
        const bool done =
            state && (codec == VXM_GZIP ? libdeflate_gzip_decompress : libdeflate_zlib_decompress)(
                         state, from->data, (size_t)from->size, to, (size_t)room, &made) ==
                         LIBDEFLATE_SUCCESS;
        libdeflate_free_decompressor(state);
        return done ? (int64_t)made : -1;
    }
#endif
#ifdef VXM_HAVE_ZSTD
    case VXM_ZSTD:
        made = ZSTD_decompress(to, (size_t)room, from->data, (size_t)from->size);
        return ZSTD_isError(made) ? -1 : (int64_t)made;
#endif
#ifdef VXM_HAVE_BLOSC
    case VXM_BLOSC:
        if (blosc_cbuffer_validate(from->data, (size_t)from->size, &made) != 0 ||
            made > (size_t)room)
            return -1;
        return blosc_decompress_ctx(from->data, to, made, 1);
#endif
#ifdef VXM_HAVE_LZF
    case VXM_LZF:
        return from->size ? (int64_t)lzf_decompress(from->data, (unsigned)from->size, to,
                                                    (unsigned)vxm_min(room, UINT32_MAX))
                          : -1;
#endif
#ifdef VXM_HAVE_LZ4
    case VXM_LZ4:
        if (from->size < 4 || from->size > INT32_MAX)
            return -1;
        return LZ4_decompress_safe(from->data + 4, to, (int)from->size - 4,
                                   (int)vxm_min(room, INT32_MAX));
#endif
    case VXM_DELTA: {
        const int64_t count = from->size / all->differences.bytes;
        if (from->size % all->differences.bytes || count > room / all->sums.bytes)
            return -1;
        vxm_undo_delta(&all->sums, to, &all->differences, from->data, count);
        return count * all->sums.bytes;
    }
    case VXM_SHUFFLE:
        if (from->size > room)
            return -1;
        vxm_unshuffle(to, from->data, from->size, all->item);
        return from->size;
    case VXM_LZ4_BLOCKS:
        return vxm_decode_lz4_blocks(from, to, room);
    case VXM_BITSHUFFLE:
    case VXM_BITSHUFFLE_LZ4:
    case VXM_BITSHUFFLE_ZSTD:
        return vxm_decode_bitshuffle(codec, all, from, to, room);
    case VXM_SCALE_OFFSET:
        return vxm_decode_scale_offset(all, from, to, room);
    case VXM_CRC32C:
    case VXM_FLETCHER32: {
        if (from->size < 4 || from->size - 4 > room)
            return -1;
        made = (size_t)from->size - 4;
        const uint32_t stored = (uint32_t)vxm_little_endian(from->data + made, 4);
        memcpy(to, from->data, made);
        return (codec == VXM_CRC32C ? vxm_crc32c(to, (int64_t)made) == stored
                                    : fletcher32_holds((unsigned char *)to, (int64_t)made, stored))
                   ? (int64_t)made
                   : -1;
    }
    default:
        return -1;
    }
}

static int64_t encode_one(vxm_codec codec, const vxm_codecs *all, const vxm_buffer *from,
                          vxm_buffer *to)
{
    switch (codec) {
#ifdef VXM_HAVE_DEFLATE
    case VXM_GZIP:
    case VXM_ZLIB: {
        struct libdeflate_compressor *state = libdeflate_alloc_compressor(all->level);
        const size_t made =
            state ? (codec == VXM_GZIP ? libdeflate_gzip_compress : libdeflate_zlib_compress)(
                        state, from->data, (size_t)from->size, to->data, (size_t)to->size)
                  : 0;
        libdeflate_free_compressor(state);
        return (int64_t)made;
    }
#endif
#ifdef VXM_HAVE_ZSTD
    case VXM_ZSTD: {
        const size_t made =
            ZSTD_compress(to->data, (size_t)to->size, from->data, (size_t)from->size, all->level);
        return ZSTD_isError(made) ? -1 : (int64_t)made;
    }
#endif
#ifdef VXM_HAVE_BLOSC
    case VXM_BLOSC:
        return blosc_compress_ctx(all->level, BLOSC_SHUFFLE, (size_t)all->item, (size_t)from->size,
                                  from->data, to->data, (size_t)to->size, "lz4", 0, 1);
#endif
    case VXM_SHUFFLE:
        vxm_shuffle(to->data, from->data, from->size, all->item);
        return from->size;
    default:
        return -1;
    }
}

static void swap(vxm_buffer *one, vxm_buffer *other)
{
    const vxm_buffer kept = *one;
    *one = *other;
    *other = kept;
}

bool vxm_decode(const vxm_codecs *codecs, vxm_buffer *bytes, vxm_buffer *spare, void *to,
                int64_t size)
{
    for (int c = codecs->count - 1; c > 0; c--) {
        spare->size = decode_one(codecs->each[c], codecs, bytes, spare->data, spare->capacity);
        if (spare->size < 0)
            return false;
        swap(bytes, spare);
    }
    if (codecs->count)
        return decode_one(codecs->each[0], codecs, bytes, to, size) == size;
    if (bytes->size == size)
        memcpy(to, bytes->data, (size_t)size);
    return bytes->size == size;
}

vxm_status vxm_encode(const vxm_codecs *codecs, vxm_buffer *bytes, vxm_buffer *spare,
                      vxm_error *error)
{
    for (int c = 0; c < codecs->count; c++) {
        VXM_TRY(vxm_buffer_resize(spare, vxm_encoded_bound(bytes->size), error));
        spare->size = encode_one(codecs->each[c], codecs, bytes, spare);
        /* With room for the worst case, only an allocation can fail. */
        if (spare->size <= 0)
            return VXM_FAIL_MEMORY(error);
        swap(bytes, spare);
    }
    return VXM_OK;
}
