/* Writing OME-Zarr of one resolution. The descriptions come last, so that an unfinished folder is
 * no store. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/deferred_error.h"
#include "io/formats/zarr/zarr.h"
#include "io/layout/commit.h"

static const vxm_compression compressions[] = {{"blosc", VXM_BLOSC, 5, 9},
                                               {"zstd", VXM_ZSTD, 3, 19},
                                               {"gzip", VXM_GZIP, 6, 9},
                                               {"none", VXM_NO_CODEC, 0, 0},
                                               {.name = NULL}};

typedef struct zarr_writer {
    vxm_chunk_writer chunks;
    vxm_naming naming;
    vxm_partial_store store;
    vxm_path array;
    const vxm_compression *compression;
    int version, ndim, order[VXM_MAX_AXES];
} zarr_writer;

static vxm_status check_presence(const zarr_writer *to, vxm_error *error)
{
    VXM_WATCH;
    if (vxm_partial_store_is_there(&to->store))
        return VXM_OK;
    return vxm_deferred_error_or(VXM_FAIL(error, VXM_ERROR_IO,
                                          "%s: removed while it was written: run the job again",
                                          to->store.path.text),
                                 error);
}

static vxm_status write_file(const zarr_writer *to, vxm_path *path, const void *data, int64_t bytes,
                             vxm_error *error)
{
    const char *name = to->chunks.request->name;
    int fd = open(path->text, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0666);
    char *slash = strrchr(path->text, '/');
    if (fd < 0 && errno == ENOENT && slash) {
        vxm_strings made = {0};
        VXM_TRY(check_presence(to, error));
        *slash = '\0';
        const vxm_status status = vxm_make_folders(path->text, name, &made, error);
        *slash = '/';
        vxm_strings_clear(&made);
        VXM_TRY(status);
        fd = open(path->text, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0666);
    }
    vxm_file file = {0};
    VXM_TRY(fd < 0 ? VXM_FAIL_WRITE(error, errno, name) : vxm_file_adopt(fd, name, &file, error));
    const vxm_status status = vxm_file_write(&file, data, bytes, 0, error);
    const vxm_status closed = vxm_file_finish(&file, status == VXM_OK ? error : NULL);
    return status == VXM_OK ? closed : status;
}

static vxm_path path_of_chunk(const void *user, int64_t number)
{
    const zarr_writer *to = user;
    const vxm_chunk_grid *grid = &to->chunks.grid;
    int64_t index[VXM_MAX_AXES], ordered[VXM_MAX_AXES];
    for (int a = grid->ndim - 1; a >= 0; a--) {
        const int64_t count = vxm_ceil_div(grid->shape[a], grid->chunk[a]);
        index[a] = number % count;
        number /= count;
    }
    for (int i = 0; i < to->ndim; i++)
        ordered[i] = index[to->order[i]];
    return vxm_zarr_chunk_path(to->array.text, to->version == 3, '/', to->ndim, ordered);
}

static vxm_status store_chunk(vxm_chunk_writer *chunks, const int64_t *index,
                              const vxm_buffer *bytes, vxm_error *error)
{
    const zarr_writer *to = (zarr_writer *)chunks;
    const int64_t number = vxm_chunk_number(&chunks->grid, index);
    vxm_path path = path_of_chunk(to, number);
    VXM_TRY(write_file(to, &path, bytes->data, bytes->size, error));
    return vxm_journal_add(to->store.journal, number, bytes->data, bytes->size, error);
}

static vxm_status write_json(const zarr_writer *to, const char *name, json_t *root,
                             vxm_error *error)
{
    char *text;
    VXM_TRY(vxm_json_dump(root, JSON_INDENT(2), &text, error));
    vxm_path path = vxm_path_join(to->store.path.text, name);
    const vxm_status status = write_file(to, &path, text, (int64_t)strlen(text), error);
    free(text);
    return status;
}

/* Of the extents or, without them, of the axes' names. */
static json_t *list_axes(const zarr_writer *to, const int64_t *extents)
{
    json_t *list = json_array();
    for (int i = 0; list && i < to->ndim; i++) {
        const int a = to->order[i];
        if (json_array_append_new(
                list, extents ? json_integer(extents[a])
                              : json_stringn(&to->chunks.request->info.axes[a], 1)) != 0) {
            json_decref(list);
            return NULL;
        }
    }
    return list;
}

static json_t *describe_codec(const zarr_writer *to)
{
    const vxm_codecs *codecs = &to->chunks.grid.codecs;
    const char *name = to->compression->name;
    const bool blosc = to->compression->code == VXM_BLOSC;
    if (to->version == 2 && blosc)
        return json_pack("{ss ss si si si}", "id", name, "cname", "lz4", "clevel", codecs->level,
                         "shuffle", 1, "blocksize", 0);
    if (to->version == 2)
        return codecs->count ? json_pack("{ss si}", "id", name, "level", codecs->level)
                             : json_null();
    json_t *bytes = json_pack("{ss s{ss}}", "name", "bytes", "configuration", "endian",
                              VXM_BIG_ENDIAN ? "big" : "little");
    if (!codecs->count)
        return json_pack("[o]", bytes);
    json_t *settings =
        blosc ? json_pack("{ss si ss si si}", "cname", "lz4", "clevel", codecs->level, "shuffle",
                          "shuffle", "typesize", codecs->item, "blocksize", 0)
              : json_pack("{si so*}", "level", codecs->level, "checksum",
                          to->compression->code == VXM_ZSTD ? json_false() : NULL);
    return json_pack("[o {ss so}]", bytes, "name", name, "configuration", settings);
}

static vxm_status write_descriptions(const zarr_writer *to, vxm_error *error)
{
    const vxm_file_request *request = to->chunks.request;
    const vxm_chunk_grid *grid = &to->chunks.grid;
    if (to->version == 2) {
        VXM_TRY(write_json(
            to, "0/.zarray",
            json_pack("{si so so ss so si ss sn ss}", "zarr_format", 2, "shape",
                      list_axes(to, grid->shape), "chunks", list_axes(to, grid->chunk), "dtype",
                      vxm_dtype_string(request->info.type).text, "compressor", describe_codec(to),
                      "fill_value", 0, "order", "C", "filters", "dimension_separator", "/"),
            error));
        VXM_TRY(write_json(to, "0/.zattrs",
                           json_pack("{so}", "_ARRAY_DIMENSIONS", list_axes(to, NULL)), error));
        VXM_TRY(
            write_json(to, ".zattrs", vxm_ngff_attributes(request, to->order, to->ndim, 2), error));
        return write_json(to, ".zgroup", json_pack("{si}", "zarr_format", 2), error);
    }
    VXM_TRY(write_json(
        to, "0/zarr.json",
        json_pack("{si ss so ss s{ss s{so}} s{ss s{ss}} si so so}", "zarr_format", 3, "node_type",
                  "array", "shape", list_axes(to, grid->shape), "data_type",
                  vxm_type_name(request->info.type), "chunk_grid", "name", "regular",
                  "configuration", "chunk_shape", list_axes(to, grid->chunk), "chunk_key_encoding",
                  "name", "default", "configuration", "separator", "/", "fill_value", 0, "codecs",
                  describe_codec(to), "dimension_names", list_axes(to, NULL)),
        error));
    return write_json(to, "zarr.json",
                      json_pack("{si ss so}", "zarr_format", 3, "node_type", "group", "attributes",
                                vxm_ngff_attributes(request, to->order, to->ndim, 3)),
                      error);
}

static vxm_file_set chunks_of(const zarr_writer *to)
{
    return (vxm_file_set){to->chunks.count, path_of_chunk, to};
}

static vxm_status finish(vxm_naming *naming, const vxm_threads *threads, vxm_error *error)
{
    zarr_writer *to = naming->owner;
    const vxm_file_set chunks = chunks_of(to);
    uint64_t sizes;
    VXM_TRY(check_presence(to, error));
    /* This also finds a missing chunk, which would be read as zeros. */
    VXM_TRY(vxm_hash_sizes(&chunks, threads, &sizes, error));
    VXM_TRY(write_descriptions(to, error));
    return vxm_partial_store_sync(&to->store, naming->name, chunks.count, sizes, error);
}

static vxm_status prepare(vxm_naming *naming, const vxm_threads *threads, vxm_error *error)
{
    const zarr_writer *to = naming->owner;
    return vxm_zarr_check_older(naming->name, to->chunks.request->overwrite, error);
}

static vxm_status publish(vxm_naming *naming, vxm_error *error)
{
    zarr_writer *to = naming->owner;
    return vxm_partial_store_publish(&to->store, to->chunks.request, error);
}

static bool withdraw(vxm_naming *naming)
{
    return vxm_partial_store_withdraw(&((zarr_writer *)naming->owner)->store);
}

static const vxm_naming_ops naming_ops = {finish, prepare, publish, withdraw};

static void close_writer(vxm_writer *writer)
{
    zarr_writer *to = (zarr_writer *)writer;
    vxm_chunk_writer_clear(&to->chunks);
    vxm_partial_store_close(&to->store);
    free(to);
}

static const vxm_writer_ops writer_ops = {.write = vxm_write_chunks, .close = close_writer};

static vxm_status lay_out(zarr_writer *to, const vxm_file_request *request, vxm_strings *warnings,
                          vxm_error *error)
{
    vxm_codecs *codecs = &to->chunks.grid.codecs;
    to->version = !strcmp(request->version, "3") || !strcmp(request->version, "0.5") ? 3 : 2;
    VXM_TRY(vxm_parse_compression(
        *request->compress || !vxm_codec_lacks(VXM_BLOSC) ? request->compress : "none",
        compressions, &to->compression, &codecs->level, error));
    codecs->each[0] = (vxm_codec)to->compression->code;
    codecs->count = codecs->each[0] != VXM_NO_CODEC;
    VXM_TRY(vxm_ngff_order(request, to->order, &to->ndim, warnings, error));
    return vxm_chunk_writer_init(&to->chunks, to->order, error);
}

static vxm_status is_finished(const vxm_file_request *request, bool *finished, vxm_error *error)
{
    zarr_writer older = {.chunks.request = request, .array = vxm_path_join(request->name, "0")};
    vxm_strings repeated_warnings = {0};
    vxm_status status = lay_out(&older, request, &repeated_warnings, error);
    const vxm_file_set files = chunks_of(&older);
    if (status == VXM_OK)
        status = vxm_zarr_is_finished(request, &files, finished, error);
    vxm_strings_clear(&repeated_warnings);
    vxm_chunk_writer_clear(&older.chunks);
    return status;
}

static vxm_status begin(zarr_writer *to, const vxm_file_request *request, vxm_strings *warnings,
                        vxm_error *error)
{
    VXM_TRY(lay_out(to, request, warnings, error));
    char encoding[32];
    snprintf(encoding, sizeof encoding, "zarr%d-%s", to->version, to->compression->name);
    VXM_TRY(vxm_partial_store_open(&to->store,
                                   (vxm_journal_request){.name = request->name,
                                                         .job = &request->resumption,
                                                         .info = &request->info,
                                                         .unit = to->chunks.grid.chunk,
                                                         .encoding = encoding,
                                                         .path_of = path_of_chunk,
                                                         .user = to},
                                   warnings, error));
    to->chunks.writer.journal = to->store.journal;
    to->array = vxm_path_join(to->store.path.text, "0");
    return to->chunks.grid.codecs.count || to->store.continues
               ? VXM_OK
               : vxm_check_room(to->store.fd, request->name, vxm_image_bytes(&request->info),
                                error);
}

static vxm_status create_zarr(vxm_file *file, const vxm_file_request *request,
                              vxm_strings *warnings, vxm_writer **writer, vxm_error *error)
{
    zarr_writer *to = calloc(1, sizeof *to);
    if (!to)
        return VXM_FAIL_MEMORY(error);
    to->chunks = (vxm_chunk_writer){.writer.ops = &writer_ops,
                                    .request = request,
                                    .store = store_chunk,
                                    .temporary_file_folder = to->store.path.text};
    to->naming = (vxm_naming){&naming_ops, to, .name = request->name};
    to->chunks.writer.naming = &to->naming;
    const vxm_status status = begin(to, request, warnings, error);
    if (status == VXM_OK)
        *writer = &to->chunks.writer;
    else
        close_writer(&to->chunks.writer);
    return status;
}

const vxm_format_ops vxm_zarr_ops = {vxm_zarr_open, create_zarr, compressions,
                                     .check_target = vxm_zarr_check_target,
                                     .is_finished = is_finished};
