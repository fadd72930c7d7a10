/* Writing OME-Zarr. The descriptions come last, so that an unfinished folder is no store.
 *
 * The lower levels are made as the full resolution comes in. A file of theirs stays incomplete if
 * some of its voxels went to an earlier run or to another rank. At the end, rank 0 makes those
 * files from the level before. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "io/formats/registry.h"
#include "io/formats/zarr/describe.h"
#include "io/formats/zarr/shards.h"
#include "io/formats/zarr/zarr.h"
#include "io/layout/commit.h"
#include "io/storage/storage.h"

#define LARGEST_CHUNK VXM_GIB /* which all codecs can take */

static const vxm_compression compressions[] = {{"blosc", VXM_BLOSC, 5, 9},
                                               {"zstd", VXM_ZSTD, 3, 19},
                                               {"gzip", VXM_GZIP, 6, 9},
                                               {"none", VXM_NO_CODEC, 0, 0},
                                               {.name = NULL}};

/* The array of one level. */
typedef struct array_writer {
    vxm_chunk_writer chunks;
    struct zarr_writer *store;
    int level;
    vxm_file_request request; /* with the level's own shape */
    vxm_chunk_grid files;     /* its chunks are the shards, or else the array's chunks */
    int64_t first_file;       /* in the journal, which numbers them level by level */
    vxm_shard_writer shards;
} array_writer;

typedef struct zarr_writer {
    vxm_writer writer;
    const vxm_file_request *request;
    vxm_naming naming;
    vxm_partial_store store;
    const char *root; /* the folder that holds the arrays */
    vxm_zarr_form form;
    vxm_levels levels;
    vxm_pyramid pyramid;
    array_writer *arrays;
    int64_t file_count;
} zarr_writer;

static vxm_path folder_of_level(const zarr_writer *to, int level)
{
    return vxm_path_join(to->root, vxm_number_string(level).text);
}

static vxm_path path_in_array(const array_writer *array, const int64_t *index)
{
    const vxm_zarr_form *form = &array->store->form;
    int64_t ordered[VXM_MAX_AXES];
    for (int i = 0; i < form->ndim; i++)
        ordered[i] = index[form->order[i]];
    return vxm_zarr_chunk_path(folder_of_level(array->store, array->level).text, form->version == 3,
                               '/', form->ndim, ordered);
}

static vxm_path path_of_file(const void *user, int64_t number)
{
    const zarr_writer *to = user;
    const array_writer *array = &to->arrays[to->levels.count - 1];
    while (number < array->first_file)
        array--;
    int64_t index[VXM_MAX_AXES];
    vxm_chunk_index(&array->files, number - array->first_file, index);
    return path_in_array(array, index);
}

/* Every file of the store is written here, and is finished by the call that has `is_last`. */
static vxm_status append_to_path(const zarr_writer *to, const vxm_path *path,
                                 vxm_growing_file *file, const void *data, int64_t bytes,
                                 bool is_last, vxm_error *error)
{
    return vxm_append_to_file(to->store.journal, path->text, to->request->name, file, data, bytes,
                              is_last, error);
}

static vxm_status append_to_file(void *user, const int64_t *index, vxm_growing_file *file,
                                 const void *data, int64_t bytes, bool is_last, vxm_error *error)
{
    const array_writer *array = user;
    const vxm_path path = path_in_array(array, index);
    VXM_TRY(append_to_path(array->store, &path, file, data, bytes, is_last, error));
    if (!is_last)
        return VXM_OK;
    return vxm_journal_note(array->store->store.journal,
                            array->first_file + vxm_chunk_number(&array->files, index),
                            file->checksum, error);
}

static vxm_status store_chunk(vxm_chunk_writer *chunks, const int64_t *index,
                              const vxm_buffer *bytes, vxm_error *error)
{
    array_writer *array = (array_writer *)chunks;
    return array->store->form.is_sharded ? vxm_shard_add(&array->shards, index, bytes, error)
                                         : append_to_file(array, index, &(vxm_growing_file){0},
                                                          bytes->data, bytes->size, true, error);
}

static vxm_status is_stored(vxm_chunk_writer *chunks, const int64_t *index, bool *stored,
                            vxm_error *error)
{
    const array_writer *array = (array_writer *)chunks;
    int64_t file[VXM_MAX_AXES];
    for (int a = 0; a < array->files.ndim; a++)
        file[a] = index[a] * chunks->grid.chunk[a] / array->files.chunk[a];
    return vxm_journal_check(array->store->store.journal,
                             array->first_file + vxm_chunk_number(&array->files, file), stored,
                             error);
}

static vxm_status write_level(void *user, int level, const vxm_box *box, const void *data,
                              const int64_t *strides, vxm_error *error)
{
    zarr_writer *to = user;
    return vxm_write_chunks(&to->arrays[level].chunks.writer, box, data, strides, NULL, error);
}

static vxm_status write_box(vxm_writer *writer, const vxm_box *box, const void *data,
                            const int64_t *strides, const vxm_threads *threads, vxm_error *error)
{
    return vxm_pyramid_write(&((zarr_writer *)writer)->pyramid, box, data, strides, threads, error);
}

static vxm_status write_json(const zarr_writer *to, const char *folder, const char *name,
                             json_t *root, vxm_error *error)
{
    char *text;
    VXM_TRY(vxm_json_dump(root, JSON_INDENT(2), &text, error));
    const vxm_path path = vxm_path_join(folder, name);
    const vxm_status status =
        append_to_path(to, &path, &(vxm_growing_file){0}, text, (int64_t)strlen(text), true, error);
    free(text);
    return status;
}

static vxm_status describe_array(const zarr_writer *to, int level, vxm_error *error)
{
    const array_writer *array = &to->arrays[level];
    const vxm_image_info *info = &array->request.info;
    const vxm_path folder = folder_of_level(to, level);
    VXM_TRY(write_json(
        to, folder.text, to->form.version == 2 ? ".zarray" : "zarr.json",
        vxm_zarr_array_json(&to->form, info, &array->chunks.grid, array->files.chunk), error));
    if (to->form.version == 3)
        return VXM_OK;
    return write_json(to, folder.text, ".zattrs",
                      json_pack("{so}", "_ARRAY_DIMENSIONS", vxm_zarr_axis_names(&to->form, info)),
                      error);
}

static vxm_status write_descriptions(const zarr_writer *to, vxm_error *error)
{
    const vxm_zarr_form *form = &to->form;
    for (int level = 0; level < to->levels.count; level++)
        VXM_TRY(describe_array(to, level, error));
    json_t *attributes =
        vxm_ngff_attributes(to->request, &to->levels, form->order, form->ndim, form->version);
    if (form->version == 3)
        return write_json(to, to->root, "zarr.json",
                          json_pack("{si ss so}", "zarr_format", 3, "node_type", "group",
                                    "attributes", attributes),
                          error);
    VXM_TRY(write_json(to, to->root, ".zattrs", attributes, error));
    return write_json(to, to->root, ".zgroup", json_pack("{si}", "zarr_format", 2), error);
}

/* A level whose files are all finished, as the source of the next. */
typedef struct finished_level {
    const vxm_zarr_form *form;
    vxm_reader *reader;
} finished_level;

static vxm_status read_level(void *user, const vxm_box *box, void *data, const int64_t *strides,
                             vxm_error *error)
{
    const finished_level *from = user;
    vxm_box ordered = {.step = {1, 1, 1, 1, 1, 1}};
    int64_t ordered_strides[VXM_MAX_AXES] = {0};
    for (int i = 0; i < from->form->ndim; i++) {
        const int a = from->form->order[i];
        ordered.start[i] = box->start[a];
        ordered.count[i] = box->count[a];
        ordered_strides[i] = strides[a];
    }
    return from->reader->ops->read(from->reader, &ordered, data, ordered_strides, NULL, error);
}

static vxm_status open_level(zarr_writer *to, int level, const vxm_threads *threads,
                             vxm_reader **reader, vxm_error *error)
{
    /* A missing file would be read as zeros. */
    const vxm_file_set files = {to->arrays[level + 1].first_file, path_of_file, to};
    uint64_t sizes;
    VXM_TRY(vxm_hash_sizes(&files, threads, &sizes, error));
    VXM_TRY(describe_array(to, level, error));
    vxm_opened_file opened = {.reader = NULL};
    vxm_path array = folder_of_level(to, level);
    VXM_TRY(vxm_partial_store_locate(&to->store, &array, error));
    VXM_TRY(vxm_format_open(array.text, NULL, &opened, error));
    *reader = opened.reader;
    return VXM_OK;
}

static vxm_status complete_level(zarr_writer *to, int level, finished_level *before,
                                 const vxm_threads *threads, vxm_error *error)
{
    array_writer *array = &to->arrays[level];
    vxm_shard_writer_restart(&array->shards);
    for (int64_t number = 0; number < vxm_chunk_count(&array->files); number++) {
        bool is_done;
        VXM_TRY(vxm_journal_check(to->store.journal, array->first_file + number, &is_done, error));
        if (is_done)
            continue;
        if (!before->reader)
            VXM_TRY(open_level(to, level - 1, threads, &before->reader, error));
        int64_t index[VXM_MAX_AXES];
        vxm_chunk_index(&array->files, number, index);
        const vxm_box box = vxm_chunk_box(&array->files, index);
        VXM_TRY(vxm_pyramid_remake(&to->pyramid, level, &box, read_level, before, threads, error));
    }
    return VXM_OK;
}

static vxm_status complete_levels(zarr_writer *to, const vxm_threads *threads, vxm_error *error)
{
    vxm_pyramid_drop_pending(&to->pyramid);
    if (to->request->rank_count && to->levels.count > 1)
        VXM_TRY(vxm_journal_reload(to->store.journal, error));
    for (int level = 1; level < to->levels.count; level++) {
        finished_level before = {&to->form, NULL};
        const vxm_status status = complete_level(to, level, &before, threads, error);
        vxm_reader_free(before.reader);
        VXM_TRY(status);
    }
    return VXM_OK;
}

static vxm_status finish(vxm_naming *naming, const vxm_threads *threads, vxm_error *error)
{
    VXM_WATCH;
    zarr_writer *to = naming->owner;
    const vxm_file_set files = {to->file_count, path_of_file, to};
    if (!vxm_partial_store_is_there(&to->store))
        return vxm_deferred_error_or(VXM_FAIL_REMOVED(error, to->root), error);
    VXM_TRY(complete_levels(to, threads, error));
    uint64_t sizes;
    /* This also finds a missing chunk, which would be read as zeros. */
    VXM_TRY(vxm_hash_sizes(&files, threads, &sizes, error));
    VXM_TRY(write_descriptions(to, error));
    return vxm_partial_store_sync(&to->store, naming->name, files.count, sizes, error);
}

static vxm_status prepare(vxm_naming *naming, const vxm_threads *threads, vxm_error *error)
{
    const zarr_writer *to = naming->owner;
    return vxm_zarr_check_older(naming->name, to->request->overwrite, error);
}

static vxm_status publish(vxm_naming *naming, vxm_error *error)
{
    zarr_writer *to = naming->owner;
    return vxm_partial_store_publish(&to->store, to->request, error);
}

static bool withdraw(vxm_naming *naming)
{
    return vxm_partial_store_withdraw(&((zarr_writer *)naming->owner)->store);
}

static const vxm_naming_ops naming_ops = {finish, prepare, publish, withdraw};

static void clear_arrays(zarr_writer *to)
{
    vxm_pyramid_clear(&to->pyramid);
    for (int level = 0; to->arrays && level < to->levels.count; level++) {
        vxm_shard_writer_clear(&to->arrays[level].shards);
        vxm_chunk_writer_clear(&to->arrays[level].chunks);
    }
    free(to->arrays);
}

static void close_writer(vxm_writer *writer)
{
    zarr_writer *to = (zarr_writer *)writer;
    clear_arrays(to);
    vxm_partial_store_close(&to->store);
    free(to);
}

static const vxm_writer_ops writer_ops = {.write = write_box, .close = close_writer};

static vxm_status choose_chunk(const zarr_writer *to, vxm_level *level, vxm_error *error)
{
    const vxm_layout_options *asked = &to->request->layout;
    const vxm_image_info *info = &level->info;
    if (!asked->chunk_count) {
        vxm_choose_chunk(info, level->chunk);
        /* An odd extent would double the pyramid's cells. */
        for (int a = 0; a < info->ndim; a++)
            if (level->next.along[a] && level->chunk[a] > 1)
                level->chunk[a] = vxm_min(vxm_round_up(level->chunk[a], 2), info->shape[a]);
        return VXM_OK;
    }
    const int skipped = to->form.ndim - asked->chunk_count;
    if (skipped < 0)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "%s: --chunks has %d numbers, but the result is %s: give at most %d",
                        to->request->name, asked->chunk_count, vxm_shape_string(info).text,
                        to->form.ndim);
    for (int i = 0; i < info->ndim; i++) {
        const int a = to->form.order[i];
        level->chunk[a] = i < skipped || i >= to->form.ndim
                              ? 1
                              : vxm_min(asked->chunk[i - skipped], info->shape[a]);
    }
    if (vxm_product(level->chunk, info->ndim) * (int64_t)vxm_type_size(info->type) <= LARGEST_CHUNK)
        return VXM_OK;
    return VXM_FAIL(error, VXM_ERROR_ARGUMENT, "%s: a chunk holds at most %s: lower --chunks",
                    to->request->name, vxm_size_string(LARGEST_CHUNK).text);
}

static vxm_status lay_out_array(zarr_writer *to, int level, const vxm_codecs *codecs,
                                vxm_error *error)
{
    array_writer *array = &to->arrays[level];
    vxm_level *planned = &to->levels.each[level];
    *array = (array_writer){.chunks = {.request = &array->request,
                                       .grid.codecs = *codecs,
                                       .store = store_chunk,
                                       .is_stored = is_stored},
                            .store = to,
                            .level = level,
                            .request = *to->request,
                            .first_file = to->file_count};
    array->request.info = planned->info;
    array->request.folder = to->root;
    vxm_chunk_grid *chunks = &array->chunks.grid;
    if (level && codecs->each[0] != VXM_BLOSC)
        chunks->codecs.level = vxm_lower_compression_level(to->request, codecs->level);
    VXM_TRY(choose_chunk(to, planned, error));
    memcpy(chunks->chunk, planned->chunk, sizeof chunks->chunk);
    VXM_TRY(vxm_chunk_writer_init(&array->chunks, to->form.order, error));
    to->writer.codec_bytes = vxm_max(to->writer.codec_bytes, array->chunks.writer.codec_bytes);
    memcpy(array->files.chunk, chunks->chunk, sizeof chunks->chunk);
    if (to->form.is_sharded)
        vxm_choose_shard(&planned->info, chunks, array->files.chunk);
    vxm_chunk_grid_init(&array->files, &planned->info, chunks->codecs.item, NULL);
    to->file_count += vxm_chunk_count(&array->files);
    array->shards = (vxm_shard_writer){&array->request, chunks, &array->files, to->form.order,
                                       append_to_file,  array,  .open = NULL};
    return VXM_OK;
}

static vxm_status choose_form(zarr_writer *to, vxm_codecs *codecs, vxm_strings *warnings,
                              vxm_error *error)
{
    const vxm_file_request *request = to->request;
    vxm_zarr_form *form = &to->form;
    form->version = !strcmp(request->version, "3") || !strcmp(request->version, "0.5") ? 3 : 2;
    form->is_sharded = form->version == 3;
    *codecs = (vxm_codecs){.count = 0};
    VXM_TRY(vxm_parse_compression(
        *request->compress || !vxm_codec_lacks(VXM_BLOSC) ? request->compress : "none",
        compressions, &form->compression, &codecs->level, error));
    codecs->each[0] = (vxm_codec)form->compression->code;
    codecs->count = codecs->each[0] != VXM_NO_CODEC;
    VXM_TRY(vxm_ngff_order(request, form->order, &form->ndim, warnings, error));
    return vxm_plan_levels(request, vxm_levels_asked(&request->layout, request->name), true,
                           &to->levels, error);
}

static vxm_status lay_out(zarr_writer *to, const vxm_codecs *codecs, vxm_error *error)
{
    to->arrays = calloc((size_t)to->levels.count, sizeof *to->arrays);
    if (!to->arrays)
        return VXM_FAIL_MEMORY(error);
    for (int level = 0; level < to->levels.count; level++)
        VXM_TRY(lay_out_array(to, level, codecs, error));
    return VXM_OK;
}

/* Release 0.1.0 wrote one level, and no shards. The same job must still know those stores. */
static void use_first_layout(zarr_writer *to)
{
    to->form.is_sharded = false;
    to->levels.count = 1;
    to->levels.each->next = (vxm_halving){.takes_first = false};
}

static bool has_first_layout(const zarr_writer *to)
{
    if (to->form.version == 2)
        return !vxm_exists(folder_of_level(to, 1).text);
    vxm_zarr_node array;
    const bool is_plain =
        vxm_zarr_load(folder_of_level(to, 0).text, &array, NULL) == VXM_OK &&
        !strcmp(vxm_json_string(json_array_get(json_object_get(array.array, "codecs"), 0), "name"),
                "bytes");
    vxm_zarr_clear(&array);
    return is_plain;
}

static vxm_status is_finished(const vxm_file_request *request, bool *finished, vxm_error *error)
{
    VXM_WATCH;
    zarr_writer older = {.request = request, .root = request->name};
    vxm_strings repeated_warnings = {0};
    vxm_codecs codecs;
    vxm_status status = choose_form(&older, &codecs, &repeated_warnings, error);
    if (status == VXM_OK && !vxm_is_url(request->name) && has_first_layout(&older))
        use_first_layout(&older);
    status = vxm_deferred_error_or(status, error);
    if (status == VXM_OK)
        status = lay_out(&older, &codecs, error);
    const vxm_file_set files = {older.file_count, path_of_file, &older};
    if (status == VXM_OK)
        status = vxm_zarr_is_finished(request, &files, finished, error);
    vxm_strings_clear(&repeated_warnings);
    clear_arrays(&older);
    return status;
}

/* The journal's word for the layout. */
static vxm_string encoding_of(const vxm_zarr_form *form, bool is_sharded, int levels)
{
    vxm_string word;
    const int length = snprintf(word.text, sizeof word.text, "zarr%d-%s%s", form->version,
                                form->compression->name, is_sharded ? "-shards" : "");
    if (levels > 1)
        snprintf(word.text + length, sizeof word.text - (size_t)length, "-%dlevels", levels);
    return word;
}

static bool continues_first_layout(const zarr_writer *to)
{
    const vxm_file_request *request = to->request;
    const vxm_resumption *job = &request->resumption;
    const vxm_path folder = vxm_path_with_suffix(request->name, ".partial");
    const vxm_string encoding = encoding_of(&to->form, false, 1);
    const vxm_journal_request older = {
        .folder = folder.text, .job = job, .info = &request->info, .encoding = encoding.text};
    int64_t unit[VXM_MAX_AXES];
    /* The other ranks follow rank 0, which has made the job file anew unless it continues. */
    return (job->rank || !job->starts_afresh) && vxm_journal_find_unit(&older, unit) &&
           (job->rank || vxm_folder_has_work(folder.text));
}

/* Grows `unit` to a multiple of the extents, which are of that level. Returns the number of units.
 */
static int64_t fit_unit(const zarr_writer *to, int level, const int64_t *extents, int64_t *unit)
{
    const vxm_image_info *info = &to->request->info;
    int64_t count = 1;
    for (int a = 0; a < info->ndim; a++) {
        unit[a] = vxm_common_extent(unit[a], extents[a] * to->levels.each[level].factor[a],
                                    info->shape[a]);
        count *= vxm_ceil_div(info->shape[a], unit[a]);
    }
    return count;
}

/* A rank makes the levels whose files lie within its own units. Each level makes the units larger,
 * so this stops before some ranks would stand idle. */
static void share_among_ranks(zarr_writer *to)
{
    const int ranks = to->request->rank_count;
    int64_t unit[VXM_MAX_AXES] = {1, 1, 1, 1, 1, 1};
    const int64_t files = fit_unit(to, 0, to->arrays->files.chunk, unit);
    memcpy(to->writer.unit, unit, sizeof unit);
    fit_unit(to, 0, vxm_pyramid_cell(&to->pyramid, 0), unit);
    for (int level = 1; ranks && level < to->levels.count; level++) {
        fit_unit(to, level, vxm_pyramid_cell(&to->pyramid, level), unit);
        const int64_t units = fit_unit(to, level, to->arrays[level].files.chunk, unit);
        /* With fewer files than ranks, rank 0 writes them all anyway. */
        if (units + 1 < 2 * (int64_t)ranks && units < files && files >= ranks) {
            to->pyramid.depth = level;
            break;
        }
        memcpy(to->writer.unit, unit, sizeof unit);
    }
}

static vxm_status open_store(zarr_writer *to, vxm_strings *warnings, vxm_error *error)
{
    const vxm_file_request *request = to->request;
    const vxm_string encoding = encoding_of(&to->form, to->form.is_sharded, to->levels.count);
    const vxm_chunk_grid *files = &to->arrays->files;
    VXM_TRY(vxm_partial_store_open(
        &to->store,
        (vxm_journal_request){.name = request->name,
                              .job = &request->resumption,
                              .info = &request->info,
                              .unit = files->chunk,
                              .encoding = encoding.text,
                              .further_count = to->file_count - vxm_chunk_count(files),
                              .path_of = path_of_file,
                              .user = to},
        warnings, error));
    to->writer.journal = to->store.journal;
    if (to->form.compression->code != VXM_NO_CODEC || to->store.continues)
        return VXM_OK;
    int64_t bytes = 0;
    for (int level = 0; level < to->levels.count; level++)
        bytes = vxm_size_add(bytes, vxm_image_bytes(&to->levels.each[level].info));
    return vxm_check_folder_room(&to->store.lock, request->name, bytes, error);
}

static vxm_status begin(zarr_writer *to, vxm_strings *warnings, vxm_error *error)
{
    VXM_WATCH;
    vxm_codecs codecs;
    VXM_TRY(choose_form(to, &codecs, warnings, error));
    if (continues_first_layout(to))
        use_first_layout(to);
    VXM_TRY(vxm_deferred_error_or(VXM_OK, error));
    VXM_TRY(lay_out(to, &codecs, error));
    for (int level = 0; to->form.is_sharded && level < to->levels.count; level++)
        VXM_TRY(vxm_shard_writer_init(&to->arrays[level].shards, error));
    /* In complete_levels, a thread also holds a chunk that it reads. */
    if (to->levels.count > 1)
        to->writer.codec_bytes += to->arrays->chunks.grid.bytes;
    to->pyramid = (vxm_pyramid){&to->arrays->request, &to->levels, write_level, to, .cells = NULL};
    VXM_TRY(vxm_pyramid_init(&to->pyramid, &to->writer, error));
    share_among_ranks(to);
    return open_store(to, warnings, error);
}

static vxm_status create_zarr(vxm_file *file, const vxm_file_request *request,
                              vxm_strings *warnings, vxm_writer **writer, vxm_error *error)
{
    zarr_writer *to = calloc(1, sizeof *to);
    if (!to)
        return VXM_FAIL_MEMORY(error);
    to->request = request;
    to->root = to->store.path.text;
    to->naming = (vxm_naming){&naming_ops, to, .name = request->name};
    to->writer = (vxm_writer){.ops = &writer_ops, .naming = &to->naming};
    const vxm_status status = begin(to, warnings, error);
    if (status == VXM_OK)
        *writer = &to->writer;
    else
        close_writer(&to->writer);
    return status;
}

static bool holds_levels(const char *name)
{
    return true;
}

const vxm_format_ops vxm_zarr_ops = {vxm_zarr_open,
                                     create_zarr,
                                     compressions,
                                     .holds_levels = holds_levels,
                                     .check_target = vxm_zarr_check_target,
                                     .is_finished = is_finished};
