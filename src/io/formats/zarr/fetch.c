/* Reading a remote array. The chunks of a box are asked for well ahead of the threads that decode
 * them, and those that are neighbours in a shard in one request. Small shards that are wanted whole
 * come with their indexes, which saves a round trip. */
#include <stdlib.h>
#include <string.h>

#include "io/formats/zarr/reading.h"
#include "io/storage/remote.h"

#define SMALLEST_WINDOW (2 * VXM_MIB)
/* Bytes between two chunks that cost less than a request does. */
#define WIDEST_GAP (64 * VXM_KIB)
#define INDEX_CACHE_BYTES (2 * VXM_MIB)

enum { CHUNKS_AT_ONCE = 32768, MAX_IN_FLIGHT = 2 * VXM_MAX_CONNECTIONS, MAX_INDEXES = 1024 };

struct vxm_zarr_fetcher {
    int64_t opened_at; /* by the server's clock; 0 if it has none */
    vxm_path description;
    uint64_t fingerprint; /* of that file */
    int64_t index_slots;
    pthread_mutex_t lock;
    struct kept_index {
        int64_t file;
        vxm_request *request;
    } indexes[MAX_INDEXES];
    struct seen_shard {
        int64_t file;
        uint64_t version;
        bool is_known;
    } seen[MAX_INDEXES];
    /* '.' or '/', or 0 while the metadata leave it open and no chunk has been seen. */
    atomic_char separator;
};

typedef struct wanted_chunk {
    int64_t task, file;    /* its number in the walk, and that of its file in C order */
    int64_t offset, bytes; /* in a shard; `bytes` is negative if it was never written */
    uint64_t version;      /* of the shard, when its index was read */
    struct piece *piece;
} wanted_chunk;

/* One request, for one chunk or several. */
typedef struct piece {
    int64_t file, offset, bytes;
    int64_t chunks_left;
    char separator;
    vxm_request *request, *nested; /* the latter tries '/' while the separator is open */
    atomic_bool has_sound_index;   /* if it is a whole shard */
} piece;

typedef struct batch {
    vxm_zarr_reader *from;
    const vxm_chunk_walk *walk;
    int64_t window; /* the most bytes that are asked for and not yet decoded */
    wanted_chunk *chunks;
    piece *pieces;
    int64_t chunk_count, piece_count;
    bool takes_whole_shards; /* so each piece is one, and no chunk has been located */
    atomic_bool lacks_file;
    pthread_mutex_t lock; /* for the rest, and for starting and ending pieces */
    int64_t started, in_flight, bytes_in_flight;
} batch;

static int64_t files_along(const vxm_zarr_layout *layout, int axis)
{
    return vxm_ceil_div(vxm_ceil_div(layout->grid.shape[axis], layout->grid.chunk[axis]),
                        layout->per_file[axis]);
}

static vxm_path path_of(const vxm_zarr_reader *from, int64_t file, char separator)
{
    const vxm_zarr_layout *layout = &from->layout;
    int64_t index[VXM_MAX_AXES];
    for (int a = layout->grid.ndim - 1; a >= 0; file /= files_along(layout, a--))
        index[a] = file % files_along(layout, a);
    return vxm_zarr_chunk_path(from->folder.text, layout->has_prefix, separator, layout->grid.ndim,
                               index);
}

static vxm_status await(const vxm_zarr_reader *from, vxm_request *request, const char *name,
                        const vxm_response **response, vxm_error *error)
{
    VXM_TRY(vxm_request_wait(request, response, error));
    const int64_t opened_at = from->fetcher->opened_at;
    return opened_at && !(*response)->is_absent && (*response)->modified > opened_at
               ? VXM_FAIL_CHANGED(error, name)
               : VXM_OK;
}

/* ---- The indexes of shards ---- */

/* Asks for that many bytes at the end of a shard which has its index. */
static vxm_request_options around_index(const vxm_zarr_layout *layout, int64_t bytes)
{
    return (vxm_request_options){layout->index_comes_first ? VXM_GET_RANGE : VXM_GET_TAIL,
                                 .bytes = bytes};
}

static vxm_request *ask_for_index(const vxm_zarr_reader *from, int64_t file)
{
    vxm_zarr_fetcher *fetcher = from->fetcher;
    const struct kept_index *slot = &fetcher->indexes[file % fetcher->index_slots];
    pthread_mutex_lock(&fetcher->lock);
    vxm_request *kept = slot->file == file ? vxm_request_retain(slot->request) : NULL;
    pthread_mutex_unlock(&fetcher->lock);
    const vxm_zarr_layout *layout = &from->layout;
    const vxm_request_options index = around_index(layout, vxm_zarr_index_bytes(layout));
    return kept ? kept : vxm_request_start(path_of(from, file, layout->separator).text, index);
}

static void keep_index(vxm_zarr_fetcher *fetcher, int64_t file, vxm_request *request)
{
    struct kept_index *slot = &fetcher->indexes[file % fetcher->index_slots];
    pthread_mutex_lock(&fetcher->lock);
    vxm_request_release(slot->request);
    *slot = (struct kept_index){file, vxm_request_retain(request)};
    pthread_mutex_unlock(&fetcher->lock);
}

/* Fails if an earlier answer was of another version of the shard. */
static vxm_status note_version(vxm_zarr_fetcher *fetcher, int64_t file, const vxm_response *shard,
                               const char *name, vxm_error *error)
{
    struct seen_shard *slot = &fetcher->seen[file % MAX_INDEXES];
    pthread_mutex_lock(&fetcher->lock);
    const bool was_seen = slot->is_known && slot->file == file;
    if (!was_seen && !shard->is_absent)
        *slot = (struct seen_shard){file, shard->version, true};
    const uint64_t version = slot->version;
    pthread_mutex_unlock(&fetcher->lock);
    if (was_seen && shard->is_absent)
        return VXM_FAIL_VANISHED(error, name);
    return was_seen && version != shard->version ? VXM_FAIL_CHANGED(error, name) : VXM_OK;
}

static wanted_chunk *next_file(const batch *self, wanted_chunk *chunk)
{
    const int64_t file = chunk->file;
    while (chunk < self->chunks + self->chunk_count && chunk->file == file)
        chunk++;
    return chunk;
}

static vxm_status read_entry(const vxm_zarr_layout *layout, const char *index, int64_t shard_size,
                             const vxm_chunk_part *part, const char *name, wanted_chunk *chunk,
                             vxm_error *error)
{
    VXM_TRY(vxm_zarr_read_entry(index + vxm_zarr_entry_at(layout, part->index),
                                shard_size < 0 ? INT64_MAX / 2 : shard_size, name, &chunk->offset,
                                &chunk->bytes, error));
    if (!chunk->bytes || chunk->bytes > vxm_encoded_bound(layout->grid.bytes))
        return VXM_FAIL_DAMAGED(error, name, "a chunk");
    return VXM_OK;
}

/* For the chunks of one shard, from `first` on. */
static vxm_status locate(batch *self, vxm_request *request, wanted_chunk *first, vxm_error *error)
{
    const vxm_zarr_layout *layout = &self->from->layout;
    const vxm_path name = path_of(self->from, first->file, layout->separator);
    const vxm_response *index;
    VXM_TRY(await(self->from, request, name.text, &index, error));
    VXM_TRY(note_version(self->from->fetcher, first->file, index, name.text, error));
    if (!index->is_absent && index->length < vxm_zarr_index_bytes(layout))
        return VXM_FAIL_TRUNCATED(error, name.text);
    if (!index->is_absent)
        VXM_TRY(vxm_zarr_check_index(layout, index->data, name.text, error));
    if (index->is_absent)
        self->lacks_file = true;
    keep_index(self->from->fetcher, first->file, request);
    for (wanted_chunk *chunk = first, *end = next_file(self, first); chunk < end; chunk++) {
        chunk->version = index->version;
        chunk->bytes = -1;
        if (index->is_absent)
            continue;
        const vxm_chunk_part part = vxm_chunk_walk_part(self->walk, chunk->task);
        VXM_TRY(read_entry(layout, index->data, index->size, &part, name.text, chunk, error));
    }
    return VXM_OK;
}

static int compare_places(const void *left, const void *right)
{
    const wanted_chunk *a = left, *b = right;
    if (a->file != b->file)
        return a->file < b->file ? -1 : 1;
    return (a->offset > b->offset) - (a->offset < b->offset);
}

static vxm_status locate_all(batch *self, vxm_error *error)
{
    const int64_t most =
        vxm_clamp(self->window / vxm_zarr_index_bytes(&self->from->layout), 1, MAX_IN_FLIGHT);
    vxm_request *ring[MAX_IN_FLIGHT] = {NULL};
    wanted_chunk *next = self->chunks, *const end = self->chunks + self->chunk_count;
    int64_t asked = 0, done = 0;
    vxm_status status = VXM_OK;
    for (wanted_chunk *first = next; first < end && status == VXM_OK;
         first = next_file(self, first)) {
        for (; next < end && asked - done < most; next = next_file(self, next))
            ring[asked++ % most] = ask_for_index(self->from, next->file);
        status = locate(self, ring[done % most], first, error);
        vxm_request_release(ring[done++ % most]);
    }
    while (done < asked)
        vxm_request_release(ring[done++ % most]);
    qsort(self->chunks, (size_t)self->chunk_count, sizeof *next, compare_places);
    return status;
}

/* ---- The chunks ---- */

/* Pieces are small enough to spread a box over many connections, since each has a limited rate,
 * and large enough that it needs few round trips. */
static void cut_into_pieces(batch *self)
{
    int64_t total = 0;
    for (int64_t i = 0; i < self->chunk_count; i++)
        total += vxm_max(0, self->chunks[i].bytes);
    const int64_t largest =
        vxm_max(VXM_REMOTE_BLOCK, vxm_min(total, self->window) / (VXM_MAX_CONNECTIONS / 2));
    piece *last = NULL;
    for (wanted_chunk *chunk = self->chunks; chunk < self->chunks + self->chunk_count; chunk++) {
        if (chunk->bytes < 0)
            continue;
        const int64_t end = chunk->offset + chunk->bytes;
        if (!last || last->file != chunk->file || end - last->offset > largest ||
            chunk->offset - (last->offset + last->bytes) > WIDEST_GAP) {
            last = &self->pieces[self->piece_count++];
            *last = (piece){.file = chunk->file, .offset = chunk->offset};
        }
        last->bytes = vxm_max(last->bytes, end - last->offset);
        last->chunks_left++;
        chunk->piece = last;
    }
}

/* Unless it has unused space. */
static int64_t largest_shard(const vxm_zarr_layout *layout)
{
    return vxm_size_add(vxm_size_mul(vxm_product(layout->per_file, layout->grid.ndim),
                                     vxm_encoded_bound(layout->grid.bytes)),
                        vxm_zarr_index_bytes(layout));
}

static int64_t chunks_in_shard(const vxm_zarr_layout *layout, int64_t file)
{
    int64_t count = 1;
    for (int a = layout->grid.ndim - 1; a >= 0; file /= files_along(layout, a--))
        count *= vxm_min(layout->per_file[a],
                         vxm_ceil_div(layout->grid.shape[a], layout->grid.chunk[a]) -
                             file % files_along(layout, a) * layout->per_file[a]);
    return count;
}

/* Whether all their chunks are wanted, and they are small enough to keep many connections busy. */
static bool suits_whole_shards(const batch *self)
{
    const vxm_zarr_layout *layout = &self->from->layout;
    int64_t shards = 0;
    for (wanted_chunk *first = self->chunks, *next; first < self->chunks + self->chunk_count;
         first = next, shards++) {
        next = next_file(self, first);
        if (next - first < chunks_in_shard(layout, first->file))
            return false;
    }
    const int64_t bytes = largest_shard(layout);
    return bytes <= VXM_REMOTE_BLOCK ||
           vxm_min(shards, self->window / bytes) >= VXM_MAX_CONNECTIONS / 4;
}

static void cut_into_shards(batch *self)
{
    piece *last = NULL;
    for (wanted_chunk *chunk = self->chunks; chunk < self->chunks + self->chunk_count; chunk++) {
        if (!last || last->file != chunk->file) {
            last = &self->pieces[self->piece_count++];
            *last = (piece){.file = chunk->file, .bytes = largest_shard(&self->from->layout)};
        }
        last->chunks_left++;
        chunk->piece = last;
    }
}

static void start_piece(batch *self, piece *next)
{
    const vxm_zarr_reader *from = self->from;
    const vxm_request_options options =
        self->takes_whole_shards
            ? around_index(&from->layout, next->bytes)
            : (vxm_request_options){from->layout.is_sharded ? VXM_GET_RANGE : VXM_GET, next->offset,
                                    .bytes = next->bytes};
    next->separator = atomic_load(&from->fetcher->separator);
    if (!next->separator)
        next->nested = vxm_request_start(path_of(from, next->file, '/').text, options);
    const vxm_path name = path_of(from, next->file, next->separator ? next->separator : '.');
    next->request = vxm_request_start(name.text, options);
    self->in_flight++;
    self->bytes_in_flight += next->bytes;
}

/* Starts the pieces up to `needed`, and as many more as the window holds. */
static void fill_window(batch *self, const piece *needed)
{
    pthread_mutex_lock(&self->lock);
    for (piece *next; (next = self->pieces + self->started) < self->pieces + self->piece_count &&
                      (next <= needed || (self->in_flight < MAX_IN_FLIGHT &&
                                          self->bytes_in_flight + next->bytes <= self->window));
         self->started++)
        start_piece(self, next);
    pthread_mutex_unlock(&self->lock);
}

static void end_piece(piece *done)
{
    vxm_request_release(done->request);
    vxm_request_release(done->nested);
    done->request = done->nested = NULL;
}

static vxm_status await_piece(const vxm_zarr_reader *from, const piece *asked, vxm_path *name,
                              const vxm_response **response, vxm_error *error)
{
    char separator = asked->separator ? asked->separator : '.';
    *name = path_of(from, asked->file, separator);
    VXM_TRY(await(from, asked->request, name->text, response, error));
    if (!asked->separator && (*response)->is_absent) {
        *name = path_of(from, asked->file, separator = '/');
        VXM_TRY(await(from, asked->nested, name->text, response, error));
    }
    if (!(*response)->is_absent)
        atomic_store(&from->fetcher->separator, separator);
    return VXM_OK;
}

typedef struct decoding {
    batch *all;
    const wanted_chunk *chunk;
} decoding;

static vxm_status decode_bytes(const vxm_zarr_layout *layout, const vxm_chunk_part *part,
                               char *data, int64_t bytes, const char *name, vxm_error *error)
{
    const vxm_chunk_grid *grid = &layout->grid;
    VXM_TRY(vxm_expect_chunk(grid, part, bytes, name, error));
    /* A second codec would write to the first one's input, which other chunks share. */
    if (grid->codecs.count > 1) {
        memcpy(part->workspace->bytes.data, data, (size_t)bytes);
        return vxm_decode_chunk(grid, &grid->codecs, &layout->stored, part, name, error);
    }
    const vxm_buffer own = part->workspace->bytes;
    part->workspace->bytes = (vxm_buffer){data, bytes, bytes};
    const vxm_status status =
        vxm_decode_chunk(grid, &grid->codecs, &layout->stored, part, name, error);
    part->workspace->bytes = own;
    return status;
}

/* `range` is the answer to a request for `bytes` of the chunk's shard. */
static vxm_status check_range(const wanted_chunk *chunk, const vxm_response *range, int64_t bytes,
                              const char *name, vxm_error *error)
{
    if (range->is_absent)
        return VXM_FAIL_VANISHED(error, name);
    return range->version == chunk->version && range->length == bytes
               ? VXM_OK
               : VXM_FAIL_CHANGED(error, name);
}

static vxm_status fetch_alone(const vxm_zarr_reader *from, const wanted_chunk *chunk,
                              const vxm_chunk_part *part, const char *name, vxm_error *error)
{
    vxm_request *request = vxm_request_start(
        name, (vxm_request_options){VXM_GET_RANGE, chunk->offset, .bytes = chunk->bytes});
    const vxm_response *range;
    vxm_status status = await(from, request, name, &range, error);
    if (status == VXM_OK)
        status = check_range(chunk, range, chunk->bytes, name, error);
    if (status == VXM_OK)
        status = decode_bytes(&from->layout, part, range->data, chunk->bytes, name, error);
    vxm_request_release(request);
    return status;
}

static vxm_status decode_from_shard(const vxm_zarr_reader *from, piece *whole,
                                    const vxm_response *shard, const vxm_chunk_part *part,
                                    const char *name, vxm_error *error)
{
    const vxm_zarr_layout *layout = &from->layout;
    const int64_t besides_index = shard->length - vxm_zarr_index_bytes(layout);
    if (besides_index < 0)
        return VXM_FAIL_TRUNCATED(error, name);
    const char *index = shard->data + (layout->index_comes_first ? 0 : besides_index);
    if (!atomic_load(&whole->has_sound_index))
        VXM_TRY(vxm_zarr_check_index(layout, index, name, error));
    atomic_store(&whole->has_sound_index, true);
    wanted_chunk chunk = {.version = shard->version};
    VXM_TRY(read_entry(layout, index, shard->size, part, name, &chunk, error));
    if (chunk.bytes < 0)
        return vxm_zarr_fill(from, part, error);
    const int64_t at = chunk.offset - (layout->index_comes_first ? 0 : shard->size - shard->length);
    /* A shard with unused space may be longer than what was asked for. */
    return at < 0 || at + chunk.bytes > shard->length
               ? fetch_alone(from, &chunk, part, name, error)
               : decode_bytes(layout, part, shard->data + at, chunk.bytes, name, error);
}

static vxm_status decode(void *user, const vxm_chunk_part *part, vxm_error *error)
{
    batch *all = ((decoding *)user)->all;
    const wanted_chunk *chunk = ((decoding *)user)->chunk;
    const vxm_zarr_reader *from = all->from;
    const vxm_zarr_layout *layout = &from->layout;
    if (!chunk->piece)
        return vxm_zarr_fill(from, part, error);
    vxm_path name;
    const vxm_response *response;
    VXM_TRY(await_piece(from, chunk->piece, &name, &response, error));
    if (layout->is_sharded && !all->takes_whole_shards) {
        VXM_TRY(check_range(chunk, response, chunk->piece->bytes, name.text, error));
        return decode_bytes(layout, part, response->data + (chunk->offset - chunk->piece->offset),
                            chunk->bytes, name.text, error);
    }
    if (layout->is_sharded)
        VXM_TRY(note_version(from->fetcher, chunk->file, response, name.text, error));
    if (response->is_absent) {
        all->lacks_file = true;
        return vxm_zarr_fill(from, part, error);
    }
    return layout->is_sharded
               ? decode_from_shard(from, chunk->piece, response, part, name.text, error)
               : decode_bytes(layout, part, response->data, response->length, name.text, error);
}

static vxm_status read_chunk(void *user, int64_t number, int thread, vxm_error *error)
{
    batch *self = user;
    const wanted_chunk *chunk = &self->chunks[number];
    piece *own = chunk->piece;
    if (own)
        fill_window(self, own);
    VXM_TRY(vxm_chunk_walk_take(self->walk, chunk->task, decode, &(decoding){self, chunk}, error));
    pthread_mutex_lock(&self->lock);
    if (own && !--own->chunks_left) {
        end_piece(own);
        self->in_flight--;
        self->bytes_in_flight -= own->bytes;
    }
    pthread_mutex_unlock(&self->lock);
    return VXM_OK;
}

static vxm_status read_batch(batch *self, int64_t first, const vxm_threads *threads,
                             vxm_error *error)
{
    const vxm_zarr_layout *layout = &self->from->layout;
    for (int64_t i = 0; i < self->chunk_count; i++) {
        const vxm_chunk_part part = vxm_chunk_walk_part(self->walk, first + i);
        wanted_chunk *chunk = &self->chunks[i];
        *chunk = (wanted_chunk){.task = first + i, .bytes = vxm_encoded_bound(layout->grid.bytes)};
        for (int a = 0; a < layout->grid.ndim; a++)
            chunk->file =
                chunk->file * files_along(layout, a) + part.index[a] / layout->per_file[a];
    }
    if (layout->is_sharded)
        qsort(self->chunks, (size_t)self->chunk_count, sizeof *self->chunks, compare_places);
    self->takes_whole_shards = layout->is_sharded && suits_whole_shards(self);
    if (layout->is_sharded && !self->takes_whole_shards)
        VXM_TRY(locate_all(self, error));
    self->piece_count = self->started = 0;
    if (self->takes_whole_shards)
        cut_into_shards(self);
    else
        cut_into_pieces(self);
    const vxm_status status = vxm_parallel(threads, self->chunk_count, read_chunk, self, error);
    for (int64_t p = 0; p < self->started; p++)
        end_piece(&self->pieces[p]);
    return status;
}

static vxm_status check_description(const vxm_zarr_fetcher *fetcher, vxm_error *error)
{
    const char *name = fetcher->description.text;
    vxm_entry now;
    VXM_TRY(vxm_look_up(name, &now, error));
    if (!now.kind)
        return VXM_FAIL_VANISHED(error, name);
    return now.fingerprint == fetcher->fingerprint ? VXM_OK : VXM_FAIL_CHANGED(error, name);
}

/* The array's description is asked for again along with the chunks, which costs no time. */
static vxm_status read_batches(batch *self, const vxm_threads *threads, vxm_error *error)
{
    VXM_OPENING;
    vxm_expect_file(self->from->fetcher->description.text);
    for (int64_t first = 0; first < self->walk->count; first += CHUNKS_AT_ONCE) {
        self->chunk_count = vxm_min(CHUNKS_AT_ONCE, self->walk->count - first);
        VXM_TRY(read_batch(self, first, threads, error));
    }
    return check_description(self->from->fetcher, error);
}

vxm_status vxm_zarr_fetch_box(vxm_reader *reader, const vxm_box *box, void *data,
                              const int64_t *strides, const vxm_threads *threads, vxm_error *error)
{
    vxm_zarr_reader *from = (vxm_zarr_reader *)reader;
    const vxm_chunk_walk walk = vxm_walk_chunks(&from->layout.grid, box, data, strides);
    const size_t most = (size_t)vxm_clamp(walk.count, 1, CHUNKS_AT_ONCE);
    batch self = {.from = from,
                  .walk = &walk,
                  .window = vxm_max(SMALLEST_WINDOW, vxm_current_work().read_ahead),
                  .chunks = malloc(most * sizeof *self.chunks),
                  .pieces = malloc(most * sizeof *self.pieces),
                  .lock = PTHREAD_MUTEX_INITIALIZER};
    vxm_status status =
        self.chunks && self.pieces ? read_batches(&self, threads, error) : VXM_FAIL_MEMORY(error);
    /* Chunks may be absent because the store has been removed since. */
    if (status == VXM_OK && self.lacks_file)
        status = check_description(from->fetcher, error);
    free(self.chunks);
    free(self.pieces);
    return status;
}

vxm_status vxm_zarr_fetcher_open(vxm_zarr_reader *from, const char *description, bool may_be_nested,
                                 vxm_error *error)
{
    const vxm_zarr_layout *layout = &from->layout;
    const vxm_chunk_grid *grid = &layout->grid;
    vxm_zarr_fetcher *made = from->fetcher = calloc(1, sizeof *made);
    if (!made)
        return VXM_FAIL_MEMORY(error);
    pthread_mutex_init(&made->lock, NULL);
    const int64_t index_bytes = layout->is_sharded ? vxm_zarr_index_bytes(layout) : 0;
    made->index_slots = vxm_clamp(INDEX_CACHE_BYTES / vxm_max(index_bytes, 1), 1, MAX_INDEXES);
    made->separator = (char)(may_be_nested ? 0 : layout->separator);
    /* Even a plain chunk is fetched whole, and each thread holds one besides the window. */
    vxm_reader *reader = &from->reader;
    reader->thread_bytes = vxm_size_add(reader->thread_bytes, vxm_size_mul(index_bytes, 2));
    reader->thread_bytes =
        vxm_size_add(reader->thread_bytes, (reader->compressed ? 1 : 3) * grid->bytes);
    reader->compressed = true;
    for (int a = 0; a < grid->ndim; a++)
        reader->chunk[a] = vxm_min(grid->chunk[a], grid->shape[a]);
    made->description = vxm_path_join(description, "");
    made->fingerprint = vxm_entry_at(description).fingerprint;
    return vxm_server_time(description, &made->opened_at, error);
}

void vxm_zarr_fetcher_rest(vxm_zarr_fetcher *fetcher)
{
    for (int64_t i = 0; fetcher && i < fetcher->index_slots; i++)
        keep_index(fetcher, i, NULL);
}
