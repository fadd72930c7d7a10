/* Reading chunks, each from a file of its own or from a shard. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

#include "io/formats/zarr/zarr.h"
#include "io/storage/probe.h"

enum { ENTRY_BYTES = 16, REMEMBERED_SHARDS = 256 };

typedef struct zarr_reader {
    vxm_reader reader;
    vxm_path folder;
    vxm_zarr_layout layout;
    int64_t opened_at;
    _Atomic uint64_t checked[REMEMBERED_SHARDS]; /* hashes of shards whose index was sound */
} zarr_reader;

static vxm_status check_index(zarr_reader *from, const vxm_file *shard, int64_t start,
                              int64_t bytes, vxm_error *error)
{
    const uint64_t hash = vxm_mix_hash(shard->fingerprint, shard->id.inode);
    if (atomic_load(&from->checked[hash % REMEMBERED_SHARDS]) == hash)
        return VXM_OK;
    char *index = malloc((size_t)bytes + 4);
    vxm_status status =
        index ? vxm_file_read(shard, index, bytes + 4, start, error) : VXM_FAIL_MEMORY(error);
    if (status == VXM_OK && vxm_crc32c(index, bytes) != vxm_little_endian(index + bytes, 4))
        status = VXM_FAIL_DAMAGED(error, shard->name, "the shard's index");
    free(index);
    if (status == VXM_OK)
        atomic_store(&from->checked[hash % REMEMBERED_SHARDS], hash);
    return status;
}

/* `bytes` is negative for a chunk that was never written. */
static vxm_status locate_in_shard(zarr_reader *from, const vxm_file *shard, const int64_t *chunk,
                                  int64_t *offset, int64_t *bytes, vxm_error *error)
{
    const vxm_zarr_layout *layout = &from->layout;
    const int64_t length = ENTRY_BYTES * vxm_product(layout->per_file, layout->grid.ndim),
                  whole = length + (layout->index_has_checksum ? 4 : 0);
    if (whole > shard->size)
        return VXM_FAIL_TRUNCATED(error, shard->name);
    const int64_t start = layout->index_comes_first ? 0 : shard->size - whole;
    if (layout->index_has_checksum)
        VXM_TRY(check_index(from, shard, start, length, error));
    int64_t number = 0;
    for (int i = 0; i < layout->grid.ndim; i++)
        number = number * layout->per_file[layout->order[i]] +
                 chunk[layout->order[i]] % layout->per_file[layout->order[i]];
    char entry[ENTRY_BYTES];
    VXM_TRY(vxm_file_read(shard, entry, ENTRY_BYTES, start + number * ENTRY_BYTES, error));
    *offset = (int64_t)vxm_little_endian(entry, 8);
    *bytes = (int64_t)vxm_little_endian(entry + 8, 8);
    if ((*offset & *bytes) != -1 &&
        (*offset < 0 || *bytes < 0 || vxm_size_add(*offset, *bytes) > shard->size))
        return VXM_FAIL_DAMAGED(error, shard->name, "the shard's index");
    return VXM_OK;
}

static vxm_status fill_part(const zarr_reader *from, const vxm_chunk_part *part, vxm_error *error)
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

static vxm_status read_from_file(zarr_reader *from, const vxm_file *file,
                                 const vxm_chunk_part *part, vxm_error *error)
{
    const vxm_zarr_layout *layout = &from->layout;
    const vxm_chunk_grid *grid = &layout->grid;
    int64_t offset = 0, bytes = file->size;
    if (layout->is_sharded)
        VXM_TRY(locate_in_shard(from, file, part->index, &offset, &bytes, error));
    if (bytes < 0)
        return fill_part(from, part, error);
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
static vxm_status check_never_written(const zarr_reader *from, const vxm_path *chunk,
                                      vxm_error *error)
{
    vxm_path folder = *chunk;
    struct stat facts;
    while (strlen(folder.text) > strlen(from->folder.text)) {
        *strrchr(folder.text, '/') = '\0';
        if (stat(folder.text, &facts) == 0)
            return vxm_time_of_change(&facts) <= from->opened_at
                       ? VXM_OK
                       : VXM_FAIL(
                             error, VXM_ERROR_IO,
                             "%s: is missing, and its folder changed while the store was being "
                             "read: run the job again",
                             chunk->text);
        if (errno != ENOENT && errno != ENOTDIR)
            return VXM_FAIL_SYSTEM(error, errno, "%s: cannot read", folder.text);
    }
    return VXM_FAIL_VANISHED(error, from->folder.text);
}

static vxm_status read_part(void *user, const vxm_chunk_part *part, vxm_error *error)
{
    zarr_reader *from = user;
    const vxm_zarr_layout *layout = &from->layout;
    int64_t index[VXM_MAX_AXES];
    for (int a = 0; a < layout->grid.ndim; a++)
        index[a] = part->index[a] / layout->per_file[a];
    const vxm_path path = vxm_zarr_chunk_path(from->folder.text, layout->has_prefix,
                                              layout->separator, layout->grid.ndim, index);
    const int fd = open(path.text, O_RDONLY | O_CLOEXEC | O_NONBLOCK), code = errno;
    struct stat link;
    /* A dangling link stands for a chunk that git-annex has not fetched. */
    if (fd < 0 &&
        ((code != ENOENT && code != ENOTDIR) || !*path.text || vxm_lstat(path.text, &link) == 0))
        return VXM_FAIL_SYSTEM(error, code, "%s: cannot open", path.text);
    if (fd < 0) {
        VXM_TRY(check_never_written(from, &path, error));
        return fill_part(from, part, error);
    }
    vxm_file file = {0};
    VXM_TRY(vxm_file_adopt(fd, path.text, &file, error));
    const vxm_status status = file.changed_at > from->opened_at
                                  ? VXM_FAIL_CHANGED(error, path.text)
                                  : read_from_file(from, &file, part, error);
    vxm_file_close(&file);
    return status;
}

static vxm_status read_box(vxm_reader *reader, const vxm_box *box, void *data,
                           const int64_t *strides, const vxm_threads *threads, vxm_error *error)
{
    return vxm_each_chunk(&((zarr_reader *)reader)->layout.grid, box, data, strides, threads,
                          read_part, reader, error);
}

static void rest(vxm_reader *reader)
{
    vxm_chunk_grid_rest(&((zarr_reader *)reader)->layout.grid);
}

static void close_reader(vxm_reader *reader)
{
    rest(reader);
    free(reader);
}

static const vxm_reader_ops reader_ops = {read_box, close_reader, rest};

/* Whether a file lies `levels` folders down, with that many dots in its name. */
static bool holds_a_chunk(const char *folder, int levels, int dots)
{
    DIR *listing = vxm_opendir(folder);
    bool found = false;
    for (const struct dirent *entry; listing && !found && (entry = vxm_readdir(listing, folder));) {
        const char *name = entry->d_name;
        int counted = 0;
        for (const char *at = name; *at; at++)
            counted += *at == '.';
        if (*name == '.' || name[strspn(name, "c0123456789.")] || counted != dots)
            continue;
        const vxm_path path = vxm_path_join(folder, name);
        struct stat facts;
        found = levels ? holds_a_chunk(path.text, levels - 1, dots)
                       : vxm_lstat(path.text, &facts) == 0 && !S_ISDIR(facts.st_mode);
    }
    if (listing)
        closedir(listing);
    return found;
}

static vxm_status describe(zarr_reader *made, const vxm_zarr_node *array,
                           const vxm_zarr_node *image, vxm_strings *warnings, vxm_error *error)
{
    vxm_reader *reader = &made->reader;
    const vxm_zarr_layout *layout = &made->layout;
    const char *name = array->folder.text;
    made->folder = array->folder;
    made->opened_at = vxm_time_in(name);
    VXM_TRY(vxm_zarr_describe(array, &reader->info, &made->layout, error));
    VXM_TRY(vxm_describe_chunks(&layout->grid, name, reader, error));
    const json_t *level = vxm_ngff_level(image, name);
    reader->format = level ? "ome-zarr" : "zarr";
    reader->is_bare = !level && !layout->names_axes;
    if (level)
        VXM_TRY(vxm_ngff_read(image, level, reader, error));
    VXM_TRY(vxm_reader_note_path(
        reader, vxm_path_join(name, array->version == 2 ? ".zarray" : "zarr.json").text, error));
    if (layout->stored.slope != 0)
        reader->fingerprint = vxm_mix_hash(reader->fingerprint, VXM_UNPACKED_MARK);
    const int separators = (int)vxm_max(0, reader->info.ndim - 1 + layout->has_prefix);
    if (layout->separator == '/' ? holds_a_chunk(name, separators, 0)
                                 : holds_a_chunk(name, 0, separators))
        return VXM_OK;
    /* Stores from before Zarr 2 had `dimension_separator`, as of OME-Zarr 0.2, nest their chunks
     * without saying so. Release 0.1.0 read them as empty, so its outputs must not be resumed. */
    if (array->version == 2 && !*vxm_json_string(array->array, "dimension_separator") &&
        holds_a_chunk(name, separators, 0)) {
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
    zarr_reader *made = calloc(1, sizeof *made);
    if (!made)
        return VXM_FAIL_MEMORY(error);
    made->reader.ops = &reader_ops;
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
