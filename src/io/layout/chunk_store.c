/* A file is open only while one thread moves one part of it. That bounds the descriptors, and on a
 * network file system the close is what shows the data to other machines. */
#include "io/layout/chunk_store.h"

#include <inttypes.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "io/layout/chunks.h"
#include "io/storage/editing.h"
#include "io/storage/folder_lock.h"
#include "io/storage/journal.h"
#include "io/storage/permissions.h"
#include "io/storage/storage.h"

#define FILE_PREFIX "voxmill-chunk-"

typedef struct chunk_store {
    vxm_reader reader;
    vxm_writer writer;
    atomic_int users;
    vxm_path folder;
    char name[sizeof(vxm_error) / 2]; /* for messages */
    char encoding[32];
    vxm_resumption job;
    vxm_chunk_grid grid;
    vxm_folder_lock lock;         /* rank 0's */
    atomic_int_fast64_t *arrived; /* the voxels that this run has written to each file */
} chunk_store;

static chunk_store *store_of(vxm_writer *writer)
{
    return (chunk_store *)((char *)writer - offsetof(chunk_store, writer));
}

static vxm_path path_of_file(const void *user, int64_t number)
{
    return vxm_path_format("%s/" FILE_PREFIX "%" PRId64, ((const chunk_store *)user)->folder.text,
                           number);
}

/* The box that a file holds, which is cut short at the edges of the image. */
static vxm_image_info content_of_file(const chunk_store *store, const int64_t *index)
{
    vxm_image_info content = store->reader.info;
    for (int a = 0; a < content.ndim; a++)
        content.shape[a] =
            vxm_min(store->grid.chunk[a], content.shape[a] - index[a] * store->grid.chunk[a]);
    return content;
}

typedef struct transfer {
    chunk_store *store;
    vxm_threads per_file;
} transfer;

/* A box that touches fewer files than there are threads gives each file several. */
static transfer begin_transfer(chunk_store *store, const vxm_box *box, const vxm_threads *threads)
{
    int64_t files = 1;
    for (int a = 0; a < store->grid.ndim; a++) {
        const int64_t last = box->start[a] + (box->count[a] - 1) * vxm_max(box->step[a], 1),
                      extent = store->grid.chunk[a];
        files *= vxm_min(box->count[a], last / extent - box->start[a] / extent + 1);
    }
    transfer made = {store, threads ? *threads : (vxm_threads){.count = 1}};
    made.per_file.count = (int)vxm_max(1, made.per_file.count / vxm_max(files, 1));
    return made;
}

static vxm_status read_part(void *user, const vxm_chunk_part *part, vxm_error *error)
{
    const transfer *job = user;
    const chunk_store *store = job->store;
    const vxm_image_info content = content_of_file(store, part->index);
    const vxm_raw_layout layout = vxm_raw_dense(&content);
    const vxm_path path = path_of_file(store, vxm_chunk_number(&store->grid, part->index));
    vxm_file file = {0};
    VXM_TRY(vxm_file_open(path.text, &file, error));
    const vxm_status status =
        vxm_raw_read(&file, &layout, &part->box, part->data, part->strides, &job->per_file, error);
    vxm_file_close(&file);
    return status;
}

static vxm_status read_box(vxm_reader *reader, const vxm_box *box, void *data,
                           const int64_t *strides, const vxm_threads *threads, vxm_error *error)
{
    transfer job = begin_transfer((chunk_store *)reader, box, threads);
    return vxm_each_chunk(&job.store->grid, box, data, strides, threads, read_part, &job, error);
}

static vxm_status write_part(void *user, const vxm_chunk_part *part, vxm_error *error)
{
    const transfer *job = user;
    chunk_store *store = job->store;
    const int64_t number = vxm_chunk_number(&store->grid, part->index);
    if (vxm_journal_has(store->writer.journal, number))
        return VXM_OK;
    /* No sync is needed: after a crash, the checksums show which files reached the disk. */
    vxm_file file = {0};
    VXM_TRY(vxm_file_open_scratch(path_of_file(store, number).text, store->name, &file, error));
    const vxm_image_info content = content_of_file(store, part->index);
    const vxm_raw_layout layout = vxm_raw_dense(&content);
    const vxm_status status =
        vxm_raw_write(&file, &layout, &part->box, part->data, part->strides, &job->per_file, error);
    const vxm_status closed = vxm_file_finish(&file, status == VXM_OK ? error : NULL);
    VXM_TRY(status == VXM_OK ? closed : status);
    const int64_t added = vxm_product(part->box.count, content.ndim);
    const bool is_complete = atomic_fetch_add(&store->arrived[number], added) + added ==
                             vxm_product(content.shape, content.ndim);
    return is_complete ? vxm_journal_add(store->writer.journal, number, NULL, 0, error) : VXM_OK;
}

static vxm_status write_box(vxm_writer *writer, const vxm_box *box, const void *data,
                            const int64_t *strides, const vxm_threads *threads, vxm_error *error)
{
    transfer job = begin_transfer(store_of(writer), box, threads);
    return vxm_each_chunk(&job.store->grid, box, (void *)data, strides, threads, write_part, &job,
                          error);
}

static void free_store(chunk_store *store)
{
    vxm_journal_free(store->writer.journal);
    vxm_chunk_grid_rest(&store->grid);
    vxm_release_folder(&store->lock);
    free(store->arrived);
    free(store);
}

static void close_reader(vxm_reader *reader)
{
    chunk_store *store = (chunk_store *)reader;
    if (atomic_fetch_sub(&store->users, 1) == 1)
        free_store(store);
}

static void close_writer(vxm_writer *writer)
{
    close_reader(&store_of(writer)->reader);
}

static const vxm_reader_ops reader_ops = {.read = read_box, .close = close_reader};
static const vxm_writer_ops writer_ops = {.write = write_box, .close = close_writer};

/* Makes a store in memory, without touching the folder. NULL if memory is short. */
static chunk_store *new_store(const vxm_chunk_store_request *request)
{
    chunk_store *store = calloc(1, sizeof *store);
    if (!store)
        return NULL;
    const vxm_image_info *info = &request->info;
    store->reader = (vxm_reader){.ops = &reader_ops,
                                 .format = "chunk store",
                                 .info = *info,
                                 .chunk = {1, 1, 1, 1, 1, 1},
                                 .thread_bytes = VXM_RAW_THREAD_BYTES};
    store->writer.ops = &writer_ops;
    atomic_init(&store->users, 2);
    store->folder = vxm_path_join(request->folder, "");
    snprintf(store->name, sizeof store->name, "scratch files in %s (see --scratch)",
             request->folder);
    store->job = request->resumption;
    /* Besides the job's identity, this is what the files of two runs must have in common. */
    uint64_t hash = vxm_hash_text((uint64_t)store->job.revision, vxm_version());
    hash = vxm_mix_hash(hash, (uint64_t)info->type);
    for (int a = 0; a < info->ndim; a++) {
        hash = vxm_mix_hash(hash, (uint64_t)info->shape[a]);
        store->grid.chunk[a] = vxm_clamp(request->chunk[a], 1, info->shape[a]);
    }
    snprintf(store->encoding, sizeof store->encoding, "store-%016" PRIx64, hash);
    return store;
}

static vxm_journal_request journal_request(const chunk_store *store)
{
    return (vxm_journal_request){.folder = store->folder.text,
                                 .name = store->name,
                                 .job = &store->job,
                                 .info = &store->reader.info,
                                 .unit = store->grid.chunk,
                                 .encoding = store->encoding,
                                 .path_of = path_of_file,
                                 .user = store};
}

/* Takes the extents of the files in the folder, if they are this job's. */
static bool adopt_chunk(chunk_store *store)
{
    const vxm_journal_request listing = journal_request(store);
    return vxm_journal_find_unit(&listing, store->grid.chunk);
}

static bool may_resume(const chunk_store *store)
{
    return vxm_is_identified(&store->job) && !store->job.starts_afresh &&
           vxm_folder_has_work(store->folder.text);
}

static vxm_status open_journal(chunk_store *store, vxm_error *error)
{
    const vxm_journal_request listing = journal_request(store);
    vxm_strings warnings = {0};
    bool continues;
    const vxm_status status =
        vxm_journal_open(&listing, &warnings, &store->writer.journal, &continues, error);
    vxm_strings_clear(&warnings);
    return status;
}

static void empty_folder(const char *folder)
{
    vxm_remove_journal(folder);
    vxm_remove_numbered(folder, FILE_PREFIX);
}

static vxm_status claim_folder(chunk_store *store, vxm_error *error)
{
    const char *folder = store->folder.text;
    /* Scratch folders are often shared. Whoever owns this one could read or swap the voxels. */
    if (vxm_is_of_another_user(folder))
        return VXM_FAIL(error, VXM_ERROR_IO,
                        "%s: belongs to another user: give --scratch a folder of your own", folder);
    vxm_strings made_folders = {0};
    const vxm_status status =
        vxm_claim_folder(folder, store->name, "store", &made_folders, &store->lock, error);
    vxm_strings_clear(&made_folders);
    VXM_TRY(status);
    return vxm_make_private(folder, error);
}

static vxm_status open_as_rank_0(chunk_store *store, vxm_error *error)
{
    VXM_TRY(claim_folder(store, error));
    if (may_resume(store) && adopt_chunk(store))
        return open_journal(store, error);
    empty_folder(store->folder.text);
    vxm_status status = vxm_check_folder_room(&store->lock, store->name,
                                              vxm_image_bytes(&store->reader.info), error);
    if (status == VXM_OK)
        status = open_journal(store, error);
    if (status == VXM_OK)
        status = vxm_journal_begin(store->writer.journal, error);
    if (status != VXM_OK)
        vxm_chunk_store_remove(store->folder.text);
    return status;
}

static vxm_status open_as_other_rank(chunk_store *store, vxm_error *error)
{
    if (adopt_chunk(store))
        return open_journal(store, error);
    return VXM_FAIL(error, VXM_ERROR_IO,
                    "%s: rank %d cannot see this folder, which rank 0 has made: give --scratch a "
                    "folder that all nodes share",
                    store->folder.text, store->job.rank);
}

static vxm_status lay_out(chunk_store *store, vxm_error *error)
{
    const vxm_image_info *info = &store->reader.info;
    vxm_chunk_grid_init(&store->grid, info, (int)vxm_type_size(info->type), NULL);
    memcpy(store->writer.chunk, store->grid.chunk, sizeof store->writer.chunk);
    int64_t files = 1;
    for (int a = 0; a < info->ndim; a++)
        files *= vxm_ceil_div(info->shape[a], store->grid.chunk[a]);
    store->arrived = calloc((size_t)files, sizeof *store->arrived);
    return store->arrived ? VXM_OK : VXM_FAIL_MEMORY(error);
}

vxm_status vxm_chunk_store_open(const vxm_chunk_store_request *request, vxm_writer **writer,
                                vxm_reader **reader, vxm_error *error)
{
    chunk_store *store = new_store(request);
    if (!store)
        return VXM_FAIL_MEMORY(error);
    vxm_status status =
        store->job.rank ? open_as_other_rank(store, error) : open_as_rank_0(store, error);
    if (status == VXM_OK)
        status = lay_out(store, error);
    if (status != VXM_OK) {
        free_store(store);
        return status;
    }
    *writer = &store->writer;
    *reader = &store->reader;
    return VXM_OK;
}

bool vxm_chunk_store_is_whole(const vxm_chunk_store_request *request)
{
    chunk_store *store = new_store(request);
    if (!store)
        return false;
    store->job.rank = 1; /* since only rank 0 changes the folder when it opens the journal */
    const vxm_box all = vxm_whole_box(&request->info);
    const vxm_threads alone = {.count = 1, .cancel = store->job.cancel};
    bool is_whole = false;
    if (may_resume(store) && adopt_chunk(store) && open_journal(store, NULL) == VXM_OK)
        (void)vxm_journal_holds(store->writer.journal, &all, &alone, &is_whole, NULL);
    free_store(store);
    return is_whole;
}

void vxm_chunk_store_remove(const char *folder)
{
    empty_folder(folder);
    (void)vxm_remove_entry(folder, NULL);
}
