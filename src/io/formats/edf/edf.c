/* The ESRF Data Format: a header of "key = value ;" pairs in braces and a block of voxels, once for
 * each frame. */
#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "io/layout/direct.h"

enum { MAX_HEADER = 1 << 20, FIRST_READ = 1 << 12, MAX_FRAMES = 1 << 20 };

#define BLANKS " \t\r\n"

/* By NumPy's names. */
static const struct {
    const char *dtype, *const *names;
} types[] = {
    {"u1", VXM_WORDS("UnsignedByte", "Unsigned8", "UnsignedChar")},
    {"i1", VXM_WORDS("SignedByte", "Signed8", "SignedChar")},
    {"u2", VXM_WORDS("UnsignedShort", "Unsigned16", "UnsignedShortInteger")},
    {"i2", VXM_WORDS("SignedShort", "Signed16", "SignedShortInteger")},
    {"u4", VXM_WORDS("UnsignedInteger", "Unsigned32", "UnsignedLong")},
    {"i4", VXM_WORDS("SignedInteger", "Signed32", "SignedLong")},
    {"u8", VXM_WORDS("Unsigned64")},
    {"i8", VXM_WORDS("Signed64")},
    {"f4", VXM_WORDS("FloatValue", "Float", "FloatIEEE32", "Float32", "Real")},
    {"f8", VXM_WORDS("DoubleValue", "Double", "FloatIEEE64", "DoubleIEEE64")},
};

typedef struct frame {
    int64_t offset, bytes; /* of the block; `bytes` is -1 until it is known */
    int64_t dims[3];       /* x first; 0 where there is no such key */
    double pixel_sizes[2]; /* in metres */
    vxm_stored stored;
    bool has_byte_order, is_long;
    bool is_general; /* it has no block, and gives the defaults of the frames after it */
} frame;

static char *trim(char *text)
{
    text += strspn(text, BLANKS);
    for (size_t length = strlen(text); length && strchr(BLANKS, text[length - 1]);)
        text[--length] = '\0';
    return text;
}

static bool parse_count(const char *text, int64_t *count)
{
    double number;
    if (!vxm_parse_number(text, &number) || !(number >= 0 && number < 0x1p53))
        return false;
    *count = (int64_t)number;
    return (double)*count == number;
}

static vxm_status take_type(const char *value, const char *name, frame *made, vxm_error *error)
{
    for (size_t t = 0; t < VXM_COUNT_OF(types); t++) {
        if (vxm_find_name(value, types[t].names) < 0)
            continue;
        made->stored.kind = types[t].dtype[0];
        made->stored.bytes = types[t].dtype[1] - '0';
        made->is_long = vxm_ends_with(value, "Long");
        return VXM_OK;
    }
    return VXM_FAIL(error, VXM_ERROR_IO,
                    "%s: voxmill does not read EDF's DataType '%.40s': save it as FloatValue", name,
                    value);
}

static vxm_status take_pair(const char *key, const char *value, const char *name, frame *made,
                            vxm_error *error)
{
    const int dim = vxm_find_name(key, VXM_WORDS("Dim_1", "Dim_2", "Dim_3")),
              pixel = vxm_find_name(key, VXM_WORDS("PSize_1", "PSize_2"));
    bool is_sound = true;
    if (dim >= 0) {
        is_sound = parse_count(value, &made->dims[dim]) && made->dims[dim];
    } else if (pixel >= 0) {
        const char *unit = vxm_scan_number(value, &made->pixel_sizes[pixel]);
        if (!unit || (*unit && strcmp(unit + strspn(unit, " _"), "m") != 0))
            made->pixel_sizes[pixel] = 0;
    } else if (vxm_find_name(key, VXM_WORDS("Size", "EDF_BinarySize")) >= 0) {
        is_sound = parse_count(value, &made->bytes);
    } else if (vxm_same_name(key, "ByteOrder")) {
        const int order = vxm_find_name(value, VXM_WORDS("LowByteFirst", "HighByteFirst"));
        made->stored.swapped = (order == 1) != VXM_BIG_ENDIAN;
        is_sound = made->has_byte_order = order >= 0;
    } else if (vxm_same_name(key, "DataType")) {
        return take_type(value, name, made, error);
    } else if (vxm_same_name(key, "EDF_DataFormatVersion")) {
        made->is_general = true;
    } else if (vxm_same_name(key, "EDF_BinaryFileName") ||
               (vxm_same_name(key, "Dim_4") && strcmp(value, "1") != 0) ||
               (vxm_same_name(key, "Compression") && strncasecmp(value, "No", 2) != 0 &&
                !vxm_same_name(value, "UnCompressed"))) {
        return VXM_FAIL(error, VXM_ERROR_IO,
                        "%s: voxmill does not read EDF with %s = %.40s: save it again with fabio",
                        name, key, value);
    }
    return is_sound ? VXM_OK : VXM_FAIL_DAMAGED(error, name, "its header");
}

/* The length of the header at the start of `text`, up to the line end after its brace; or 0. */
static int64_t header_length(const char *text, int64_t length)
{
    for (const char *at = text; (at = memchr(at, '}', (size_t)(text + length - at))); at++)
        if (at[1] == '\n' || (at[1] == '\r' && at[2] == '\n'))
            return at - text + (at[1] == '\n' ? 2 : 3);
    return 0;
}

/* Puts the header at `offset` into `text`. Its length is 0 if only padding is left. */
static vxm_status read_header(const vxm_file *file, int64_t offset, char *text, int64_t *length,
                              vxm_error *error)
{
    for (int64_t wanted = FIRST_READ; wanted <= MAX_HEADER; wanted *= 16) {
        const int64_t got = vxm_file_read_some(file, text, wanted, offset);
        if (got < 0)
            return vxm_file_read(file, text, wanted, offset, error) == VXM_OK
                       ? VXM_FAIL_CHANGED(error, file->name)
                       : VXM_ERROR_IO;
        text[got] = '\0';
        int64_t first = 0;
        while (first < got && strchr(BLANKS, text[first]))
            first++;
        *length = header_length(text, got);
        if (first < got && text[first] != '{')
            break;
        if (*length || (first == got && got < wanted))
            return VXM_OK;
        if (got < wanted)
            return VXM_FAIL_TRUNCATED(error, file->name);
    }
    return VXM_FAIL_DAMAGED(error, file->name, "its header");
}

static vxm_status parse_header(char *text, int64_t length, const char *name, frame *made,
                               vxm_error *error)
{
    for (int64_t i = 0; i < length; i++)
        text[i] = text[i] ? text[i] : ' ';
    text[length] = '\0';
    for (char *rest = strchr(text, '{') + 1; rest;) {
        char *value = strsep(&rest, ";\n"), *key = strsep(&value, "=");
        if (value)
            VXM_TRY(take_pair(trim(key), trim(value), name, made, error));
    }
    made->is_general &= made->bytes <= 0;
    if (made->is_general)
        return VXM_OK;
    if (!made->dims[0] || (made->dims[2] && !made->dims[1]) || !made->stored.bytes ||
        (made->stored.bytes > 1 && !made->has_byte_order))
        return VXM_FAIL(error, VXM_ERROR_IO,
                        "%s: its header lacks Dim_1, Dim_2, DataType or ByteOrder: copy or export "
                        "the file again",
                        name);
    const int64_t voxels = vxm_size_mul(vxm_size_mul(made->dims[0], vxm_max(made->dims[1], 1)),
                                        vxm_max(made->dims[2], 1));
    /* PyMca wrote C's long, whatever its size. */
    if (made->is_long && made->bytes == vxm_size_mul(voxels, 8))
        made->stored.bytes = 8;
    const int64_t needed = vxm_size_mul(voxels, made->stored.bytes);
    made->bytes = made->bytes < 0 ? needed : made->bytes;
    /* A block may be padded to a multiple of the header's 512 or 1024 bytes, or of a page. */
    const bool is_padded = made->bytes > needed && made->bytes - needed < 4096 &&
                           (made->bytes % 512 == 0 || (length + made->bytes) % 512 == 0);
    if (needed > 1024 * VXM_GIB || (made->bytes != needed && !is_padded))
        return VXM_FAIL(error, VXM_ERROR_IO,
                        "%s: its header is damaged, since Size does not match its dimensions and "
                        "DataType: copy or export the file again",
                        name);
    return VXM_OK;
}

/* gzip ends with the length of its data, which spares unpacking a frame to look for another. That
 * length is the last member's alone, so the file must not have a member after one of that length.
 */
static bool is_gzip_end(const vxm_file *file, int64_t offset, char *buffer)
{
    vxm_file packed = *file;
    packed.gunzip = NULL;
    const unsigned char seam[] = {
        offset & 255, offset >> 8 & 255, offset >> 16 & 255, offset >> 24 & 255, 0x1f, 0x8b, 8};
    if (!file->gunzip || !offset || offset > UINT32_MAX ||
        vxm_file_read_some(&packed, buffer, 4, file->size - 4) != 4 || memcmp(buffer, seam, 4) != 0)
        return false;
    for (int64_t at = 0; at < file->size; at += MAX_HEADER - (int64_t)sizeof seam) {
        const int64_t got = vxm_file_read_some(&packed, buffer, MAX_HEADER, at);
        if (got < 0 || memmem(buffer, (size_t)got, seam, sizeof seam))
            return false;
    }
    return true;
}

static bool are_alike(const frame *one, const frame *other)
{
    return !memcmp(one->dims, other->dims, sizeof one->dims) &&
           one->stored.kind == other->stored.kind && one->stored.bytes == other->stored.bytes &&
           one->stored.swapped == other->stored.swapped;
}

/* Finds the frame `chosen`, or all of them if that is -1. `text` has room for a header. */
static vxm_status find_frames(const vxm_file *file, int64_t chosen, char *text, frame *first,
                              int64_t **offsets, int64_t *count, vxm_error *error)
{
    frame defaults = {.bytes = -1};
    int64_t number = 0;
    for (int64_t offset = 0, length; !is_gzip_end(file, offset, text); offset += length) {
        char last;
        if (offset)
            VXM_TRY(vxm_file_read(file, &last, 1, offset - 1, error));
        VXM_TRY(read_header(file, offset, text, &length, error));
        if (!length)
            break;
        frame next = defaults;
        VXM_TRY(parse_header(text, length, file->name, &next, error));
        if (next.is_general && offset)
            return VXM_FAIL_DAMAGED(error, file->name, "its header");
        if (next.is_general) {
            defaults = next;
            defaults.is_general = false;
            defaults.bytes = -1;
            continue;
        }
        next.offset = offset + length;
        length += next.bytes;
        if (number == MAX_FRAMES)
            return VXM_FAIL(error, VXM_ERROR_IO, "%s: has more than %d frames: split it",
                            file->name, MAX_FRAMES);
        if (number++ < chosen)
            continue;
        if (!*count)
            *first = next;
        if (!are_alike(first, &next))
            return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                            "%s: its frames differ in size or type: pick one with ::N, from 0",
                            file->name);
        /* The list is full whenever its length is a power of two. */
        if (!(*count & (*count - 1))) {
            int64_t *grown = realloc(*offsets, (size_t)vxm_max(1, 2 * *count) * sizeof *grown);
            if (!grown)
                return VXM_FAIL_MEMORY(error);
            *offsets = grown;
        }
        (*offsets)[(*count)++] = next.offset - first->offset;
        if (chosen >= 0)
            break;
    }
    if (!number)
        return VXM_FAIL_TRUNCATED(error, file->name);
    return *count ? VXM_OK
                  : VXM_FAIL(error, VXM_ERROR_ARGUMENT, "%s: its frames are ::0 to ::%lld",
                             file->name, (long long)number - 1);
}

static vxm_status describe(const vxm_file *file, const char *part, vxm_filter_block *block,
                           vxm_error *error)
{
    int64_t chosen = -1, count = 0;
    if (*part && !parse_count(part, &chosen))
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "%s: pick a frame by its number from 0, not by ::%s", file->name, part);
    frame first = {0};
    char *text = malloc(MAX_HEADER + 1);
    const vxm_status status =
        text ? find_frames(file, chosen, text, &first, &block->frame_offsets, &count, error)
             : VXM_FAIL_MEMORY(error);
    free(text);
    VXM_TRY(status);
    vxm_image_info *info = &block->info;
    if (count > 1) {
        info->shape[info->ndim++] = count;
    } else {
        free(block->frame_offsets);
        block->frame_offsets = NULL;
    }
    for (int d = 2; d >= 0; d--) {
        if (first.dims[d] < (d == 2 ? 2 : 1))
            continue;
        if (d < 2 && first.pixel_sizes[d] > 0) {
            info->spacing[info->ndim] = first.pixel_sizes[d];
            strcpy(info->unit, "m");
        }
        info->shape[info->ndim++] = first.dims[d];
    }
    block->stored = first.stored;
    block->offset = first.offset;
    return VXM_OK;
}

static vxm_status open_edf(vxm_file *file, const char *part, vxm_strings *warnings,
                           vxm_opened_file *opened, vxm_error *error)
{
    vxm_filter_block block = {.format = "edf", .is_followed = true};
    return vxm_direct_open(describe(file, part, &block, error), file, &block, opened, error);
}

static const vxm_format_ops ops = {.open = open_edf};

/* There is no magic but the brace, and then a first pair, which JSON would quote. */
static bool probe(const vxm_file *file, const unsigned char *start, int64_t length)
{
    char text[VXM_PROBED_BYTES + 1] = "";
    memcpy(text, start, (size_t)length);
    const char *at = text + strspn(text, BLANKS);
    if (*at++ != '{')
        return false;
    at += strspn(at, BLANKS);
    return isalpha((unsigned char)*at) && at[strcspn(at, "=\n")] == '=' && strchr(at, ';');
}

const vxm_format vxm_edf_format = {
    .title = "EDF",
    .extensions = VXM_WORDS(".edf", ".edf.gz"),
    .probe = probe,
    .ops = &ops,
    .may_be_gzipped = true,
    .is_read_only = true,
    .reads_parts = true,
};
