/* Opening an array, and reading local chunks, each from a file of its own or from a shard. */
#include <stdlib.h>
#include <string.h>

#include "io/formats/zarr/reading.h"

enum { ENTRY_BYTES = 16, CHECKSUM_BYTES = 4 };

int64_t vxm_zarr_index_bytes(const vxm_zarr_layout *layout)
{
    return ENTRY_BYTES * vxm_product(layout->per_file, layout->grid.ndim) +
           (layout->index_has_checksum ? CHECKSUM_BYTES : 0);
}

vxm_status vxm_zarr_check_index(const vxm_zarr_layout *layout, const char *index, const char *name,
                                vxm_error *error)
{
    const int64_t bytes = vxm_zarr_index_bytes(layout) - CHECKSUM_BYTES;
    if (layout->index_has_checksum &&
        vxm_crc32c(index, bytes) != vxm_little_endian(index + bytes, CHECKSUM_BYTES))
        return VXM_FAIL_DAMAGED(error, name, "the shard's index");
    return VXM_OK;
}

int64_t vxm_zarr_entry_at(const vxm_zarr_layout *layout, const int64_t *chunk)
{
    int64_t number = 0;
    for (int i = 0; i < layout->grid.ndim; i++)
        number = number * layout->per_file[layout->order[i]] +
                 chunk[layout->order[i]] % layout->per_file[layout->order[i]];
    return number * ENTRY_BYTES;
}

vxm_status vxm_zarr_read_entry(const char *entry, int64_t shard_size, const char *name,
                               int64_t *offset, int64_t *bytes, vxm_error *error)
{
    *offset = (int64_t)vxm_little_endian(entry, 8);
    *bytes = (int64_t)vxm_little_endian(entry + 8, 8);
    if ((*offset & *bytes) != -1 &&
        (*offset < 0 || *bytes < 0 || vxm_size_add(*offset, *bytes) > shard_size))
        return VXM_FAIL_DAMAGED(error, name, "the shard's index");
    return VXM_OK;
}

static vxm_status check_index_once(vxm_zarr_reader *from, const vxm_file *shard, int64_t start,
                                   int64_t bytes, vxm_error *error)
{
    const uint64_t hash = vxm_mix_hash(shard->fingerprint, shard->id.inode);
    if (atomic_load(&from->checked[hash % VXM_REMEMBERED_SHARDS]) == hash)
        return VXM_OK;
    char *index = malloc((size_t)bytes);
    vxm_status status =
        index ? vxm_file_read(shard, index, bytes, start, error) : VXM_FAIL_MEMORY(error);
    if (status == VXM_OK)
        status = vxm_zarr_check_index(&from->layout, index, shard->name, error);
    free(index);
    if (status == VXM_OK)
        atomic_store(&from->checked[hash % VXM_REMEMBERED_SHARDS], hash);
    return status;
}

static vxm_status locate_in_shard(vxm_zarr_reader *from, const vxm_file *shard,
                                  const int64_t *chunk, int64_t *offset, int64_t *bytes,
                                  vxm_error *error)
{
    const vxm_zarr_layout *layout = &from->layout;
    const int64_t length = vxm_zarr_index_bytes(layout);
    if (length > shard->size)
        return VXM_FAIL_TRUNCATED(error, shard->name);
    const int64_t start = layout->index_comes_first ? 0 : shard->size - length;
    if (layout->index_has_checksum)
        VXM_TRY(check_index_once(from, shard, start, length, error));
    char entry[ENTRY_BYTES];
    VXM_TRY(
        vxm_file_read(shard, entry, ENTRY_BYTES, start + vxm_zarr_entry_at(layout, chunk), error));
    return vxm_zarr_read_entry(entry, shard->size, shard->name, offset, bytes, error);
}

vxm_status vxm_zarr_fill(const vxm_zarr_reader *from, const vxm_chunk_part *part, vxm_error *error)
{
    const vxm_type type = from->reader.info.type;
    const double fill = from->layout.fill;
    const float single = (float)fill;
    const int64_t whole = fill > -0x1p62 && fill < 0x1p62 ? (int64_t)fill : 0;
    const size_t item = vxm_type_size(type);
    const void *value = type == VXM_FLOAT64 ? (const void *)&fill
                        : type == VXM_FLOAT32
                            ? (const void *)&single
                            : (const char *)&whole + (VXM_BIG_ENDIAN ? 8 - item : 0);
    return vxm_copy_strided(NULL, from->reader.info.ndim, part->box.count, item, part->data,
                            part->strides, value, (const int64_t[VXM_MAX_AXES]){0}, error);
}

static vxm_status read_from_file(vxm_zarr_reader *from, const vxm_file *file,
                                 const vxm_chunk_part *part, vxm_error *error)
{
    const vxm_zarr_layout *layout = &from->layout;
    const vxm_chunk_grid *grid = &layout->grid;
    int64_t offset = 0, bytes = file->size;
    if (layout->is_sharded)
        VXM_TRY(locate_in_shard(from, file, part->index, &offset, &bytes, error));
    if (bytes < 0)
        return vxm_zarr_fill(from, part, error);
    if (grid->codecs.count) {
        VXM_TRY(vxm_expect_chunk(grid, part, bytes, file->name, error));
        VXM_TRY(vxm_file_read(file, part->workspace->bytes.data, bytes, offset, error));
        return vxm_decode_chunk(grid, &grid->codecs, &layout->stored, part, file->name, error);
    }
    if (bytes != grid->bytes)
        return VXM_FAIL_DAMAGED(error, file->name, "a chunk");
    vxm_raw_layout plain = grid->layout;
    plain.offset = offset;
    plain.swapped = layout->stored.swapped;
    return vxm_direct_read(file, &plain, &layout->stored, &part->box, part->data, part->strides,
                           NULL, error);
}

/* A chunk that was never written holds the fill value. Removing one changes the nearest folder that
 * is left. */
static vxm_status check_never_written(const vxm_zarr_reader *from, const vxm_path *chunk,
                                      vxm_error *error)
{
    vxm_path folder = *chunk;
    while (strlen(folder.text) > strlen(from->folder.text)) {
        *strrchr(folder.text, '/') = '\0';
        vxm_entry entry;
        VXM_TRY(vxm_look_up(folder.text, &entry, error));
        if (entry.kind)
            return entry.changed_at <= from->opened_at
                       ? VXM_OK
                       : VXM_FAIL(
                             error, VXM_ERROR_IO,
                             "%s: is missing, and its folder changed while the store was being "
                             "read: run the job again",
                             chunk->text);
    }
    return VXM_FAIL_VANISHED(error, from->folder.text);
}

static vxm_status read_part(void *user, const vxm_chunk_part *part, vxm_error *error)
{
    vxm_zarr_reader *from = user;
    const vxm_zarr_layout *layout = &from->layout;
    int64_t index[VXM_MAX_AXES];
    for (int a = 0; a < layout->grid.ndim; a++)
        index[a] = part->index[a] / layout->per_file[a];
    const vxm_path path = vxm_zarr_chunk_path(from->folder.text, layout->has_prefix,
                                              layout->separator, layout->grid.ndim, index);
    vxm_file file = {0};
    VXM_TRY(vxm_file_open_if_there(path.text, &file, error));
    if (!file.name) {
        VXM_TRY(check_never_written(from, &path, error));
        return vxm_zarr_fill(from, part, error);
    }
    const vxm_status status = file.changed_at > from->opened_at
                                  ? VXM_FAIL_CHANGED(error, path.text)
                                  : read_from_file(from, &file, part, error);
    vxm_file_close(&file);
    return status;
}

static vxm_status read_box(vxm_reader *reader, const vxm_box *box, void *data,
                           const int64_t *strides, const vxm_threads *threads, vxm_error *error)
{
    return vxm_each_chunk(&((vxm_zarr_reader *)reader)->layout.grid, box, data, strides, threads,
                          read_part, reader, error);
}

static void rest(vxm_reader *reader)
{
    vxm_chunk_grid_rest(&((vxm_zarr_reader *)reader)->layout.grid);
    vxm_zarr_fetcher_rest(((vxm_zarr_reader *)reader)->fetcher);
}

static void close_reader(vxm_reader *reader)
{
    rest(reader);
    free(((vxm_zarr_reader *)reader)->fetcher);
    free(reader);
}

static const vxm_reader_ops local_ops = {read_box, close_reader, rest},
                            remote_ops = {vxm_zarr_fetch_box, close_reader, rest};

typedef struct chunk_search {
    const char *folder;
    int levels, dots;
    bool found;
} chunk_search;

static bool holds_a_chunk(const char *folder, int levels, int dots);

static bool leads_to_a_chunk(const char *name, void *user)
{
    chunk_search *self = user;
    int counted = 0;
    for (const char *at = name; *at; at++)
        counted += *at == '.';
    if (*name == '.' || name[strspn(name, "c0123456789.")] || counted != self->dots)
        return false;
    const vxm_path path = vxm_path_join(self->folder, name);
    if (self->levels)
        return self->found = holds_a_chunk(path.text, self->levels - 1, self->dots);
    const vxm_entry_kind kind = vxm_link_at(path.text).kind;
    return self->found = kind && kind != VXM_FOLDER;
}

/* Whether a file lies `levels` folders down, with that many dots in its name. */
static bool holds_a_chunk(const char *folder, int levels, int dots)
{
    chunk_search search = {folder, levels, dots, false};
    (void)vxm_list(folder, leads_to_a_chunk, &search, NULL);
    return search.found;
}

static vxm_status describe(vxm_zarr_reader *made, const vxm_zarr_node *array,
                           const vxm_zarr_node *image, vxm_strings *warnings, vxm_error *error)
{
    vxm_reader *reader = &made->reader;
    const vxm_zarr_layout *layout = &made->layout;
    const char *name = array->folder.text;
    made->folder = array->folder;
    made->opened_at = vxm_is_url(name) ? 0 : vxm_time_in(name);
    VXM_TRY(vxm_zarr_describe(array, &reader->info, &made->layout, error));
    VXM_TRY(vxm_describe_chunks(&layout->grid, name, reader, error));
    const json_t *level = vxm_ngff_level(image, name);
    reader->format = level ? "ome-zarr" : "zarr";
    reader->is_bare = !level && !layout->names_axes;
    if (level)
        VXM_TRY(vxm_ngff_read(image, level, reader, error));
    const vxm_path description = vxm_path_join(name, array->version == 2 ? ".zarray" : "zarr.json");
    VXM_TRY(vxm_reader_note_path(reader, description.text, error));
    if (layout->stored.slope != 0)
        reader->fingerprint = vxm_mix_hash(reader->fingerprint, VXM_UNPACKED_MARK);
    const int separators = (int)vxm_max(0, reader->info.ndim - 1 + layout->has_prefix);
    /* Stores from before Zarr 2 had `dimension_separator`, as of OME-Zarr 0.2, nest their chunks
     * without saying so. */
    const bool may_be_nested =
        array->version == 2 && !*vxm_json_string(array->array, "dimension_separator");
    if (vxm_is_url(name))
        return vxm_zarr_fetcher_open(made, description.text, may_be_nested && separators, error);
    if (layout->separator == '/' ? holds_a_chunk(name, separators, 0)
                                 : holds_a_chunk(name, 0, separators))
        return VXM_OK;
    /* Release 0.1.0 read such stores as empty, so its outputs must not be resumed. */
    if (may_be_nested && holds_a_chunk(name, separators, 0)) {
        made->layout.separator = '/';
        reader->fingerprint = vxm_mix_hash(reader->fingerprint, '/');
        return VXM_OK;
    }
    return vxm_strings_add(warnings, error,
                           "%s: no chunk exists, so every voxel is the fill value: check that the "
                           "store was written whole, and that '%c' is its separator",
                           name, layout->separator);
}

static vxm_status open_array(const vxm_zarr_node *array, const vxm_zarr_node *image,
                             vxm_strings *warnings, vxm_reader **reader, vxm_error *error)
{
    vxm_zarr_reader *made = calloc(1, sizeof *made);
    if (!made)
        return VXM_FAIL_MEMORY(error);
    made->reader.ops = vxm_is_url(array->folder.text) ? &remote_ops : &local_ops;
    const vxm_status status = describe(made, array, image, warnings, error);
    if (status == VXM_OK)
        *reader = &made->reader;
    else
        vxm_reader_free(&made->reader);
    return status;
}

vxm_status vxm_zarr_open(vxm_file *file, const char *part, vxm_strings *warnings,
                         vxm_opened_file *opened, vxm_error *error)
{
    *strrchr(file->name, '/') = '\0';
    const vxm_path folder = vxm_path_join(file->name, part);
    vxm_file_close(file);
    vxm_zarr_node array, image = {.array = NULL};
    vxm_strings series = {0};
    vxm_status status = vxm_zarr_load(folder.text, &array, error);
    if (status == VXM_OK)
        status = vxm_zarr_find_array(&array, &image, &series, error);
    if (status == VXM_OK)
        status = series.count ? vxm_zarr_join_series(array.folder.text, &series, warnings,
                                                     &opened->reader, error)
                              : open_array(&array, &image, warnings, &opened->reader, error);
    vxm_strings_clear(&series);
    vxm_zarr_clear(&array);
    vxm_zarr_clear(&image);
    return status;
}
