/* The header is a magic number, and then a kind and a number of entries for each kind. A slice
 * label is one entry of UTF-16, a channel's table is one of 3 x 256 bytes, and the ranges are
 * together one of doubles. */
#include "io/formats/tiff/imagej_tags.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "io/codec/stored.h"
#include "io/formats/tiff/chain.h"
#include "io/formats/tiff/metadata.h"

enum { MAGIC = 0x494a494a, LABELS = 0x6c61626c, RANGES = 0x72616e67, TABLES = 0x6c757473 };
enum { TABLE_BYTES = 3 * 256, LONGEST_HEADER = 804, LONGEST_LABEL = 512 };

/* Each slice repeats its channel's name. */
#define MAX_LABELS_BYTES (16 * VXM_MIB)

/* Returns the bytes. Without `to` it only measures. */
static uint32_t put_utf16(char *to, const char *text)
{
    uint32_t bytes = 0, code;
    for (int length; *text && (length = vxm_utf8_decode(text, &code)); text += length) {
        const uint16_t units[] = {(uint16_t)(code < 0x10000 ? code : 0xd7c0 + (code >> 10)),
                                  (uint16_t)(0xdc00 + (code & 0x3ff))};
        const uint32_t size = code < 0x10000 ? 2 : 4;
        if (to)
            memcpy(to + bytes, units, size);
        bytes += size;
    }
    return bytes;
}

/* From black up to the colour. */
static unsigned char ramp(const vxm_index_label *label, int primary, int level)
{
    const int top = label->has_colour ? (int)(label->colour >> (16 - 8 * primary) & 255) : 255;
    return (unsigned char)((top * level + 127) / 255);
}

static char *add_entry(vxm_imagej_tags *tags, int64_t bytes)
{
    tags->counts[tags->count++] = (uint32_t)bytes;
    tags->bytes += bytes;
    return tags->entries + tags->bytes - bytes;
}

static void add_kind(vxm_imagej_tags *tags, uint32_t kind, int64_t entries)
{
    if (!entries)
        return;
    memcpy(tags->entries + tags->bytes, (const uint32_t[]){kind, (uint32_t)entries}, 8);
    tags->counts[0] += 8;
    tags->bytes += 8;
}

vxm_status vxm_imagej_make_tags(const vxm_metadata *metadata, const vxm_image_info *info,
                                vxm_imagej_tags *tags, vxm_error *error)
{
    if (!metadata)
        return VXM_OK;
    const vxm_labels *all = vxm_labels_along(metadata, info, 'c');
    const int64_t channels = all->count,
                  repeats = vxm_length_along(info, 't') * vxm_length_along(info, 'z');
    int64_t name_bytes = 0;
    bool has_ranges = channels > 1;
    for (int64_t c = 0; c < channels; c++) {
        name_bytes += 4 + put_utf16(NULL, vxm_label_name(all, c));
        has_ranges &= all->items[c].has_range;
    }
    tags->has_colour_map =
        channels == 1 && all->items->has_colour && all->items->colour != 0xffffff;
    for (int i = 0; i < TABLE_BYTES && tags->has_colour_map; i++)
        tags->colour_map[i / 256][i % 256] = (uint16_t)(257 * ramp(all->items, i / 256, i % 256));
    const int64_t labels = vxm_labels_have_names(all) &&
                                   vxm_size_mul(name_bytes, repeats) <= MAX_LABELS_BYTES
                               ? channels * repeats
                               : 0,
                  tables = channels > 1 && vxm_labels_have_colours(all) ? channels : 0;
    if (!labels && !tables && !has_ranges)
        return VXM_OK;
    tags->counts = malloc((size_t)(2 + labels + tables) * sizeof *tags->counts);
    tags->entries = malloc((size_t)(LONGEST_HEADER + (labels ? name_bytes * repeats : 0) +
                                    channels * (int64_t)(2 * sizeof(double) + TABLE_BYTES)));
    if (!tags->counts || !tags->entries)
        return VXM_FAIL_MEMORY(error);
    memcpy(add_entry(tags, 4), &(uint32_t){MAGIC}, 4);
    add_kind(tags, LABELS, labels);
    add_kind(tags, RANGES, has_ranges);
    add_kind(tags, TABLES, tables);
    for (int64_t i = 0; i < labels; i++)
        add_entry(tags, put_utf16(tags->entries + tags->bytes, vxm_label_name(all, i % channels)));
    char *ranges = has_ranges ? add_entry(tags, 16 * channels) : NULL;
    for (int64_t i = 0; ranges && i < 2 * channels; i++)
        memcpy(ranges + 8 * i,
               &(double){all->items[i / 2].range[i % 2] + vxm_imagej_offset(info->type)}, 8);
    for (int64_t c = 0; c < tables; c++) {
        char *table = add_entry(tags, TABLE_BYTES);
        for (int i = 0; i < TABLE_BYTES; i++)
            table[i] = (char)ramp(&all->items[c], i / 256, i % 256);
    }
    return VXM_OK;
}

/* A table has a colour only if it rises evenly from black, unlike Fire or an inverted one. Its
 * levels are `step` bytes apart. */
static void take_table(const unsigned char *table, int64_t step, vxm_index_label *label)
{
    label->has_colour = true;
    for (int64_t primary = 0; primary < 3; primary++)
        label->colour = (label->colour << 8 | table[step * (256 * primary + 255)]) & 0xffffff;
    bool is_ramp = label->colour != 0;
    for (int i = 0; i < TABLE_BYTES; i++)
        is_ramp &= abs(table[step * i] - ramp(label, i / 256, i % 256)) <= 2;
    label->has_colour = is_ramp;
}

typedef struct reading {
    const vxm_file *file;
    bool big_endian;
    int64_t count_at, entry_at; /* of the next entry */
    int64_t counts_left, bytes_left;
    vxm_labels *channels;
} reading;

/* Reads up to `room` of the next entry's bytes. `*bytes` is all of them, or -1 if it is not there.
 */
static vxm_status next_entry(reading *self, unsigned char *to, int64_t room, int64_t *bytes,
                             vxm_error *error)
{
    unsigned char count[4];
    *bytes = -1;
    if (self->counts_left-- <= 0)
        return VXM_OK;
    VXM_TRY(vxm_file_read(self->file, count, 4, self->count_at, error));
    const int64_t size = vxm_load_unsigned(count, 4, self->big_endian);
    self->count_at += 4;
    self->bytes_left -= size;
    if (self->bytes_left < 0)
        return VXM_OK;
    self->entry_at += *bytes = size;
    return vxm_file_read(self->file, to, vxm_min(size, room), self->entry_at - size, error);
}

/* Passes over entries without a read for each, since a stack may have a label for every slice. */
static vxm_status skip_entries(reading *self, int64_t count, vxm_error *error)
{
    unsigned char counts[4096];
    for (int64_t batch; (batch = vxm_min(vxm_min(count, self->counts_left), 1024)) > 0;) {
        VXM_TRY(vxm_file_read(self->file, counts, 4 * batch, self->count_at, error));
        for (int64_t i = 0; i < batch; i++) {
            const int64_t size = vxm_load_unsigned(counts + 4 * i, 4, self->big_endian);
            self->entry_at += size;
            self->bytes_left -= size;
        }
        self->count_at += 4 * batch;
        self->counts_left -= batch;
        count -= batch;
    }
    return VXM_OK;
}

/* The label's first line, which is all that ImageJ shows. The caller frees it. */
static vxm_status next_label(reading *self, char **label, vxm_error *error)
{
    unsigned char units[LONGEST_LABEL];
    int64_t bytes;
    VXM_TRY(next_entry(self, units, sizeof units, &bytes, error));
    vxm_text text = {0};
    bytes = vxm_min(bytes, sizeof units);
    for (int64_t i = 0; i + 2 <= bytes; i += 2) {
        uint32_t code = (uint32_t)vxm_load_unsigned(units + i, 2, self->big_endian);
        if (code == '\n')
            break;
        if (code >> 10 == 0xd800 >> 10 && i + 4 <= bytes)
            code = (code - 0xd7c0) << 10 |
                   ((uint32_t)vxm_load_unsigned(units + (i += 2), 2, self->big_endian) & 0x3ff);
        char encoded[4];
        vxm_text_add(&text, "%.*s", (int)vxm_put_utf8(code, encoded), encoded);
    }
    return vxm_text_finish(&text, label, error);
}

/* Slice labels name the channels if the next slice or time point repeats them, and they differ from
 * each other. Those of Bio-Formats, such as "c:1/3 - cells.nd2", are no names. */
static vxm_status take_labels(reading *self, int64_t count, vxm_error *error)
{
    vxm_labels *channels = self->channels;
    const int64_t seen = channels->count > 1 && count % channels->count == 0
                             ? vxm_min(count, 2 * channels->count)
                             : 0;
    bool are_names = true;
    for (int64_t i = 0; i < seen; i++) {
        char *label, **name = &channels->items[i % channels->count].name;
        VXM_TRY(next_label(self, &label, error));
        are_names &=
            strncmp(label, "c:1/", 4) != 0 &&
            (i < channels->count ? !i || !*label || strcmp(label, vxm_label_name(channels, 0)) != 0
                                 : !strcmp(label, *name ? *name : ""));
        const bool is_kept = i < channels->count && *label && !*name;
        if (is_kept)
            *name = vxm_valid_utf8(label);
        free(label);
        if (is_kept && !*name)
            return VXM_FAIL_MEMORY(error);
    }
    for (int64_t c = 0; c < channels->count && !are_names; c++) {
        free(channels->items[c].name);
        channels->items[c].name = NULL;
    }
    return skip_entries(self, count - seen, error);
}

static vxm_status take_ranges(reading *self, vxm_error *error)
{
    int64_t bytes;
    unsigned char pair[16];
    VXM_TRY(next_entry(self, pair, 0, &bytes, error));
    for (int64_t c = 0; c < self->channels->count && bytes == 16 * self->channels->count; c++) {
        vxm_index_label *label = &self->channels->items[c];
        VXM_TRY(vxm_file_read(self->file, pair, 16, self->entry_at - bytes + 16 * c, error));
        if (self->big_endian != VXM_BIG_ENDIAN)
            vxm_swap_bytes(pair, 16, 8);
        memcpy(label->range, pair, 16);
        label->has_range = true;
    }
    return VXM_OK;
}

static vxm_status take_tables(reading *self, vxm_error *error)
{
    for (int64_t c = 0; c < self->channels->count; c++) {
        unsigned char table[TABLE_BYTES];
        int64_t bytes;
        VXM_TRY(next_entry(self, table, sizeof table, &bytes, error));
        if (bytes == TABLE_BYTES)
            take_table(table, 1, &self->channels->items[c]);
    }
    return VXM_OK;
}

static bool is_within(const vxm_file *file, vxm_tiff_record record, int64_t item)
{
    return record.count > 0 && record.at >= 0 && record.count <= (file->size - record.at) / item;
}

vxm_status vxm_imagej_read_tags(const vxm_tiff_handle *handle, const vxm_tiff_tags *tags,
                                vxm_labels *channels, vxm_error *error)
{
    reading self = {handle->file,
                    TIFFIsBigEndian(handle->tiff),
                    tags->imagej_counts.at,
                    tags->imagej_entries.at,
                    tags->imagej_counts.count,
                    tags->imagej_entries.count,
                    channels};
    unsigned char bytes[2 * TABLE_BYTES];
    if (channels->count == 1 && tags->colour_map.count == TABLE_BYTES &&
        is_within(self.file, tags->colour_map, 2)) {
        VXM_TRY(vxm_file_read(self.file, bytes, sizeof bytes, tags->colour_map.at, error));
        take_table(bytes + !self.big_endian, 2, channels->items);
    }
    int64_t header_bytes = 0;
    if (is_within(self.file, tags->imagej_counts, 4) &&
        is_within(self.file, tags->imagej_entries, 1))
        VXM_TRY(next_entry(&self, bytes, LONGEST_HEADER, &header_bytes, error));
    if (header_bytes < 12 || header_bytes > LONGEST_HEADER ||
        vxm_load_unsigned(bytes, 4, self.big_endian) != MAGIC)
        return VXM_OK;
    for (int64_t at = 4; at + 8 <= header_bytes; at += 8) {
        const int64_t kind = vxm_load_unsigned(bytes + at, 4, self.big_endian),
                      count = vxm_load_unsigned(bytes + at + 4, 4, self.big_endian);
        VXM_TRY(kind == LABELS                               ? take_labels(&self, count, error)
                : kind == RANGES && count == 1               ? take_ranges(&self, error)
                : kind == TABLES && count == channels->count ? take_tables(&self, error)
                                                             : skip_entries(&self, count, error));
    }
    return VXM_OK;
}
