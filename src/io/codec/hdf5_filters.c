#include "io/codec/hdf5_filters.h"

#include <stdlib.h>
#include <string.h>

#include "io/codec/shuffle.h"

#ifdef VXM_HAVE_LZ4
#include <lz4.h>
#endif
#ifdef VXM_HAVE_ZSTD
#include <zstd.h>
#endif

/* The bytes that are still to be decoded. */
typedef struct cursor {
    const char *at;
    int64_t left;
} cursor;

/* NULL if there are not that many. */
static const char *take(cursor *from, int64_t bytes)
{
    if (bytes < 0 || bytes > from->left)
        return NULL;
    from->at += bytes;
    from->left -= bytes;
    return from->at - bytes;
}

/* Big-endian; negative if it is not there. */
static int64_t take_number(cursor *from, int bytes)
{
    const char *at = take(from, bytes);
    uint64_t number = 0;
    for (int i = 0; at && i < bytes; i++)
        number = number << 8 | (unsigned char)at[i];
    return at ? (int64_t)number : -1;
}

static bool lz4_fills(const char *from, int64_t size, char *to, int64_t bytes)
{
#ifdef VXM_HAVE_LZ4
    return size <= INT32_MAX && bytes <= INT32_MAX &&
           LZ4_decompress_safe(from, to, (int)size, (int)bytes) == bytes;
#else
    return false;
#endif
}

/* If bytes are left over, the size in the header is trusted only if it is the one expected. */
static int64_t finish(const cursor *from, int64_t size, int64_t room)
{
    return !from->left || size == room ? size : -1;
}

/* The decoded size in 8 bytes and the size of a block in 4. Then each block follows its encoded
 * size in 4, and is stored as it is if that is its own size. */
int64_t vxm_decode_lz4_blocks(const vxm_buffer *encoded, char *to, int64_t room)
{
    cursor from = {encoded->data, encoded->size};
    const int64_t size = take_number(&from, 8), block = take_number(&from, 4);
    if (size < 0 || size > room || block < 1)
        return -1;
    for (int64_t done = 0; done < size; done += block) {
        const int64_t bytes = vxm_min(block, size - done), stored = take_number(&from, 4);
        const char *at = take(&from, stored);
        if (at && stored == bytes)
            memcpy(to + done, at, (size_t)bytes);
        else if (!at || !lz4_fills(at, stored, to + done, bytes))
            return -1;
    }
    return finish(&from, size, room);
}

/* Leaves the block's shuffled bits in `to`. `zstd` is the context, for that codec. */
static bool take_block(vxm_codec codec, void *zstd, cursor *from, char *to, int64_t bytes)
{
    const int64_t stored = codec == VXM_BITSHUFFLE ? bytes : take_number(from, 4);
    const char *at = take(from, stored);
    if (!at)
        return false;
#ifdef VXM_HAVE_ZSTD
    if (codec == VXM_BITSHUFFLE_ZSTD)
        return zstd &&
               ZSTD_decompressDCtx(zstd, to, (size_t)bytes, at, (size_t)stored) == (size_t)bytes;
#endif
    if (codec != VXM_BITSHUFFLE)
        return codec == VXM_BITSHUFFLE_LZ4 && lz4_fills(at, stored, to, bytes);
    memcpy(to, at, (size_t)bytes);
    return true;
}

/* `count` and `block` are in items, and multiples of 8. */
static bool take_blocks(vxm_codec codec, cursor *from, char *to, int64_t count, int64_t block,
                        int item)
{
    void *zstd = NULL;
#ifdef VXM_HAVE_ZSTD
    zstd = codec == VXM_BITSHUFFLE_ZSTD ? ZSTD_createDCtx() : NULL;
#endif
    char *planes = malloc((size_t)(vxm_min(block, count) * item) + 1);
    bool is_sound = planes != NULL;
    for (int64_t done = 0; is_sound && done < count; done += block) {
        const int64_t items = vxm_min(block, count - done);
        is_sound = take_block(codec, zstd, from, to + done * item, items * item);
        if (is_sound) {
            vxm_gather_bits(planes, to + done * item, items, item);
            vxm_unshuffle(to + done * item, planes, items * item, item);
        }
    }
    free(planes);
#ifdef VXM_HAVE_ZSTD
    ZSTD_freeDCtx(zstd);
#endif
    return is_sound;
}

/* With compression, the header and the blocks' sizes are as for LZ4 above. Without it there are
 * only the blocks. Items after the last multiple of 8 end the chunk as they are. */
int64_t vxm_decode_bitshuffle(vxm_codec codec, const vxm_codecs *settings,
                              const vxm_buffer *encoded, char *to, int64_t room)
{
    enum { DEFAULT_BLOCK_BYTES = 8192 };
    cursor from = {encoded->data, encoded->size};
    const int item = settings->item;
    const bool has_header = codec != VXM_BITSHUFFLE;
    const int64_t size = has_header ? take_number(&from, 8) : from.left,
                  block_bytes = has_header ? take_number(&from, 4) : settings->block_items * item;
    if (size < 0 || size > room || size % item || block_bytes < 0 ||
        block_bytes % (8 * (int64_t)item))
        return -1;
    const int64_t count = size / item / 8 * 8,
                  block = (block_bytes ? block_bytes : DEFAULT_BLOCK_BYTES) / item / 8 * 8;
    const char *rest =
        take_blocks(codec, &from, to, count, block, item) ? take(&from, size - count * item) : NULL;
    if (!rest)
        return -1;
    memcpy(to + count * item, rest, (size_t)(size - count * item));
    return finish(&from, size, room);
}

/* Each number has `bits` bits, highest first. All ones stand for the fill value, if there is one.
 */
static inline void widen(const vxm_codecs *settings, const unsigned char *from, int bits,
                         uint64_t lowest, char *to, int64_t count, const int item)
{
    const uint64_t ones = ((uint64_t)1 << bits) - 1, fill = settings->fill,
                   marker = settings->has_fill ? ones : UINT64_MAX;
    uint64_t held = 0;
    int held_bits = 0;
    for (int64_t i = 0; i < count; i++) {
        for (; held_bits < bits; held_bits += 8)
            held = held << 8 | *from++;
        held_bits -= bits;
        const uint64_t number = held >> held_bits & ones,
                       value = number == marker ? fill : number + lowest;
        for (int b = 0; b < item; b++)
            to[i * item + b] = (char)(value >> 8 * b);
    }
}

/* The header has the bits of a number in 4 bytes, the size of the lowest value in 1, and that
 * value.
 */
int64_t vxm_decode_scale_offset(const vxm_codecs *settings, const vxm_buffer *encoded, char *to,
                                int64_t room)
{
    enum { HEADER_BYTES = 21 };
    cursor from = {encoded->data, encoded->size};
    const int item = settings->item;
    const char *header = take(&from, HEADER_BYTES);
    const int64_t count = room / item, bits = header ? (int64_t)vxm_little_endian(header, 4) : 0;
    if (!header || item > 4 || bits > 8 * (int64_t)item ||
        vxm_ceil_div(count * bits, 8) > from.left)
        return -1;
    const uint64_t lowest = vxm_little_endian(header + 5, (int)vxm_clamp(header[4], 0, 8));
    const unsigned char *numbers = (const unsigned char *)from.at;
    if (bits == 8 * (int64_t)item)
        memcpy(to, numbers, (size_t)(count * item));
    else if (item == 2)
        widen(settings, numbers, (int)bits, lowest, to, count, 2);
    else
        widen(settings, numbers, (int)bits, lowest, to, count, item);
    return count * item;
}
