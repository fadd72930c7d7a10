/* A shard holds its chunks in C order and then their index, so its bytes do not depend on the order
 * in which they come. A chunk that comes early waits in a buffer or else in the temporary file. */
#include "io/formats/zarr/shards.h"

#include <stdlib.h>
#include <string.h>

/* 4096 of the largest make a terabyte. A smaller image has about FEWEST_SHARDS, since a shard is
 * what a resumed job keeps and what one rank writes. */
#define LARGEST_SHARD (256 * VXM_MIB)
enum { FEWEST_SHARDS = 32, MIN_CHUNKS = 16, MAX_CHUNKS = 4096, ENTRY_BYTES = 16, CRC_BYTES = 4 };

/* Tiles are seldom cut along x, and follow each other along z. So a shard that grows along those
 * axes first gets its chunks in order. */
void vxm_choose_shard(const vxm_image_info *info, const vxm_chunk_grid *chunks, int64_t *shard)
{
    const int64_t wanted =
        vxm_clamp(vxm_chunk_count(chunks) / FEWEST_SHARDS, MIN_CHUNKS, MAX_CHUNKS);
    int64_t room = vxm_max(1, vxm_min(wanted, LARGEST_SHARD / chunks->bytes));
    for (const char *letter = vxm_axis_position(info, 'z') < 0 ? "xtycp" : "xzyctp"; *letter;
         letter++) {
        const int a = vxm_axis_position(info, *letter);
        if (a < 0)
            continue;
        const int64_t all = vxm_ceil_div(info->shape[a], chunks->chunk[a]);
        /* With powers of two, the shards of a pyramid's levels have their borders in common. */
        int64_t count = 1;
        while (2 * count <= room)
            count *= 2;
        count = vxm_min(count, all);
        room = vxm_ceil_div(room, count);
        shard[a] = count * chunks->chunk[a];
    }
}

typedef struct entry {
    enum { MISSING, WAITING, STORED, OUTSIDE } state; /* OUTSIDE the image, so never to come */
    int64_t offset;   /* in the shard, or in the temporary file if it waits without a buffer */
    vxm_buffer bytes; /* only its size is kept once it is stored */
} entry;

typedef struct vxm_open_shard {
    pthread_mutex_t lock;
    int64_t index[VXM_MAX_AXES];
    vxm_growing_file file;
    int64_t next, count; /* all entries before `next` are STORED or OUTSIDE */
    entry entries[];
} open_shard;

vxm_status vxm_shard_writer_init(vxm_shard_writer *to, vxm_error *error)
{
    vxm_buffers_allow_waiting(to->request->buffers);
    to->open = calloc((size_t)vxm_chunk_count(to->shards), sizeof(open_shard *));
    return to->open ? VXM_OK : VXM_FAIL_MEMORY(error);
}

static int64_t chunks_along(const vxm_shard_writer *to, int a)
{
    return to->shards->chunk[a] / to->chunks->chunk[a];
}

static bool is_outside(const vxm_shard_writer *to, const int64_t *shard, int64_t place)
{
    for (int i = to->chunks->ndim - 1; i >= 0; i--) {
        const int a = to->order[i];
        const int64_t along = chunks_along(to, a);
        if ((shard[a] * along + place % along) * to->chunks->chunk[a] >= to->chunks->shape[a])
            return true;
        place /= along;
    }
    return false;
}

static open_shard *begin_shard(const vxm_shard_writer *to, const int64_t *index)
{
    const int64_t count = to->shards->bytes / to->chunks->bytes;
    open_shard *shard = calloc(1, sizeof *shard + (size_t)count * sizeof(entry));
    if (!shard)
        return NULL;
    pthread_mutex_init(&shard->lock, NULL);
    memcpy(shard->index, index, sizeof shard->index);
    shard->count = count;
    for (int64_t place = 0; place < count; place++)
        shard->entries[place].state = is_outside(to, index, place) ? OUTSIDE : MISSING;
    return shard;
}

static void free_shard(const vxm_shard_writer *to, open_shard **link)
{
    open_shard *shard = *link;
    if (!shard)
        return;
    for (int64_t place = shard->next; place < shard->count; place++)
        vxm_buffers_return(to->request->buffers, VXM_WAITING, &shard->entries[place].bytes);
    pthread_mutex_destroy(&shard->lock);
    free(shard);
    *link = NULL;
}

static vxm_status keep_for_later(const vxm_shard_writer *to, entry *early, const vxm_buffer *bytes,
                                 vxm_error *error)
{
    const vxm_file_request *request = to->request;
    VXM_TRY(
        vxm_buffers_take(request->buffers, VXM_WAITING, to->chunks->bytes, &early->bytes, error));
    early->bytes.size = bytes->size;
    if (early->bytes.data) {
        memcpy(early->bytes.data, bytes->data, (size_t)bytes->size);
    } else {
        VXM_TRY(vxm_buffers_reserve(request->buffers, request->folder, request->name, bytes->size,
                                    &early->offset, error));
        VXM_TRY(vxm_file_write(&request->buffers->file, bytes->data, bytes->size, early->offset,
                               error));
    }
    early->state = WAITING;
    return VXM_OK;
}

static vxm_status append_next(const vxm_shard_writer *to, open_shard *shard, const char *data,
                              int64_t bytes, vxm_error *error)
{
    const int64_t offset = shard->file.size;
    VXM_TRY(to->append(to->user, shard->index, &shard->file, data, bytes, false, error));
    shard->entries[shard->next++] = (entry){STORED, offset, {.size = bytes}};
    while (shard->next < shard->count && shard->entries[shard->next].state == OUTSIDE)
        shard->next++;
    return VXM_OK;
}

static vxm_status append_waiting(const vxm_shard_writer *to, open_shard *shard, vxm_error *error)
{
    vxm_write_buffers *buffers = to->request->buffers;
    entry early = shard->entries[shard->next];
    shard->entries[shard->next] = (entry){.state = MISSING};
    const int64_t bytes = early.bytes.size;
    const vxm_buffer_use use = early.bytes.data ? VXM_WAITING : VXM_WORKING;
    vxm_status status = VXM_OK;
    if (!early.bytes.data) {
        VXM_TRY(vxm_buffers_take(buffers, use, to->chunks->bytes, &early.bytes, error));
        status = vxm_file_read(&buffers->file, early.bytes.data, bytes, early.offset, error);
        vxm_buffers_release(buffers, early.offset, bytes);
    }
    if (status == VXM_OK)
        status = append_next(to, shard, early.bytes.data, bytes, error);
    vxm_buffers_return(buffers, use, &early.bytes);
    return status;
}

static void put_little_endian(unsigned char *to, uint64_t value, int bytes)
{
    for (int b = 0; b < bytes; b++)
        to[b] = (unsigned char)(value >> 8 * b);
}

static vxm_status append_index(const vxm_shard_writer *to, open_shard *shard, vxm_error *error)
{
    const int64_t bytes = ENTRY_BYTES * shard->count;
    unsigned char *index = malloc((size_t)bytes + CRC_BYTES);
    if (!index)
        return VXM_FAIL_MEMORY(error);
    for (int64_t place = 0; place < shard->count; place++) {
        const entry *chunk = &shard->entries[place];
        const bool exists = chunk->state == STORED;
        unsigned char *at = index + ENTRY_BYTES * place;
        put_little_endian(at, exists ? (uint64_t)chunk->offset : UINT64_MAX, 8);
        put_little_endian(at + 8, exists ? (uint64_t)chunk->bytes.size : UINT64_MAX, 8);
    }
    put_little_endian(index + bytes, vxm_crc32c(index, bytes), CRC_BYTES);
    const vxm_status status =
        to->append(to->user, shard->index, &shard->file, index, bytes + CRC_BYTES, true, error);
    free(index);
    return status;
}

static vxm_status add_to_shard(const vxm_shard_writer *to, open_shard *shard, int64_t place,
                               const vxm_buffer *bytes, vxm_error *error)
{
    if (place != shard->next)
        return keep_for_later(to, &shard->entries[place], bytes, error);
    VXM_TRY(append_next(to, shard, bytes->data, bytes->size, error));
    while (shard->next < shard->count && shard->entries[shard->next].state == WAITING)
        VXM_TRY(append_waiting(to, shard, error));
    return shard->next == shard->count ? append_index(to, shard, error) : VXM_OK;
}

vxm_status vxm_shard_add(vxm_shard_writer *to, const int64_t *index, const vxm_buffer *bytes,
                         vxm_error *error)
{
    int64_t shard_index[VXM_MAX_AXES] = {0}, place = 0;
    for (int i = 0; i < to->chunks->ndim; i++) {
        const int a = to->order[i];
        shard_index[a] = index[a] / chunks_along(to, a);
        place = place * chunks_along(to, a) + index[a] % chunks_along(to, a);
    }
    open_shard **link = &to->open[vxm_chunk_number(to->shards, shard_index)];
    pthread_mutex_lock(&to->shards->lock);
    open_shard *shard = *link = *link ? *link : begin_shard(to, shard_index);
    pthread_mutex_unlock(&to->shards->lock);
    if (!shard)
        return VXM_FAIL_MEMORY(error);
    pthread_mutex_lock(&shard->lock);
    const vxm_status status = add_to_shard(to, shard, place, bytes, error);
    const bool is_complete = shard->next == shard->count;
    pthread_mutex_unlock(&shard->lock);
    /* Every other chunk has been here, so no thread will look for this shard again. */
    if (is_complete)
        free_shard(to, link);
    return status;
}

void vxm_shard_writer_restart(vxm_shard_writer *to)
{
    const int64_t count = to->open ? vxm_chunk_count(to->shards) : 0;
    for (int64_t number = 0; number < count; number++)
        free_shard(to, &to->open[number]);
}

void vxm_shard_writer_clear(vxm_shard_writer *to)
{
    vxm_shard_writer_restart(to);
    free(to->open);
}
