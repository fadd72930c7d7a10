/* Putting chunks together from the parts that boxes have in them. An incomplete chunk waits in a
 * buffer if it gets one. Otherwise each part is appended to the temporary file in C order, which
 * takes few system calls however short its rows are. */
#include <stdlib.h>
#include <string.h>

#include "io/layout/chunks.h"

enum { MAX_BUCKETS = 16381 };

typedef struct vxm_pending_chunk {
    struct vxm_pending_chunk *next;
    int64_t number, voxels;
    vxm_buffer buffer;
    int64_t last_part; /* the offset of its header in the temporary file, or -1 */
} pending_chunk;

/* Comes before the voxels of a part in the temporary file. */
typedef struct part_header {
    int64_t previous; /* as last_part */
    vxm_box box;
} part_header;

vxm_status vxm_gatherer_init(vxm_gatherer *gatherer, vxm_chunk_grid *grid,
                             const vxm_file_request *request, vxm_error *error)
{
    const int64_t buckets = vxm_min(vxm_chunk_count(grid), MAX_BUCKETS);
    *gatherer =
        (vxm_gatherer){grid, request, calloc((size_t)buckets, sizeof(pending_chunk *)), buckets};
    return gatherer->pending ? VXM_OK : VXM_FAIL_MEMORY(error);
}

static pending_chunk **link_to(const vxm_gatherer *self, int64_t number)
{
    pending_chunk **link = &self->pending[number % self->bucket_count];
    while (*link && (*link)->number != number)
        link = &(*link)->next;
    return link;
}

static char *place_in_chunk(const vxm_chunk_grid *grid, char *chunk, const vxm_box *box)
{
    for (int a = 0; a < grid->ndim; a++)
        chunk += box->start[a] * grid->layout.strides[a];
    return chunk;
}

static int64_t stored_bytes(const vxm_chunk_grid *grid, const vxm_box *box)
{
    return (int64_t)sizeof(part_header) + vxm_product(box->count, grid->ndim) * grid->layout.item;
}

/* The layout of a part whose header lies at `offset`, and the box of all its voxels. */
static vxm_raw_layout stored_layout(const vxm_chunk_grid *grid, const vxm_box *box, int64_t offset,
                                    vxm_box *whole)
{
    vxm_raw_layout layout = {.ndim = grid->ndim,
                             .item = grid->layout.item,
                             .offset = offset + (int64_t)sizeof(part_header)};
    vxm_dense_strides(grid->ndim, box->count, layout.item, layout.strides);
    *whole = (vxm_box){.step = {1, 1, 1, 1, 1, 1}};
    memcpy(whole->count, box->count, sizeof whole->count);
    return layout;
}

static vxm_status store_part(const vxm_gatherer *self, pending_chunk *chunk,
                             const vxm_chunk_part *part, vxm_error *error)
{
    const vxm_file_request *request = self->request;
    int64_t offset;
    VXM_TRY(vxm_buffers_reserve(request->buffers, request->folder, request->name,
                                stored_bytes(self->grid, &part->box), &offset, error));
    pthread_mutex_lock(&self->grid->lock);
    const part_header header = {chunk->last_part, part->box};
    chunk->last_part = offset;
    pthread_mutex_unlock(&self->grid->lock);
    vxm_box whole;
    const vxm_raw_layout layout = stored_layout(self->grid, &part->box, offset, &whole);
    const vxm_file *file = &request->buffers->file;
    VXM_TRY(vxm_file_write(file, &header, sizeof header, offset, error));
    return vxm_raw_write(file, &layout, &whole, part->data, part->strides, NULL, error);
}

static vxm_status load_parts(const vxm_gatherer *self, int64_t offset, char *chunk,
                             vxm_error *error)
{
    const vxm_write_buffers *buffers = self->request->buffers;
    const vxm_chunk_grid *grid = self->grid;
    for (part_header header; offset >= 0; offset = header.previous) {
        VXM_TRY(vxm_file_read(&buffers->file, &header, sizeof header, offset, error));
        vxm_box whole;
        const vxm_raw_layout layout = stored_layout(grid, &header.box, offset, &whole);
        VXM_TRY(vxm_raw_read(&buffers->file, &layout, &whole,
                             place_in_chunk(grid, chunk, &header.box), grid->layout.strides, NULL,
                             error));
        vxm_buffers_release(buffers, offset, stored_bytes(grid, &header.box));
    }
    return VXM_OK;
}

static vxm_status find_or_add(const vxm_gatherer *self, int64_t number, pending_chunk **chunk,
                              vxm_error *error)
{
    pending_chunk **link = link_to(self, number);
    if ((*chunk = *link))
        return VXM_OK;
    if (!(*chunk = *link = malloc(sizeof **link)))
        return VXM_FAIL_MEMORY(error);
    **chunk = (pending_chunk){.number = number, .last_part = -1};
    return vxm_buffers_take(self->request->buffers, VXM_WAITING, self->grid->bytes,
                            &(*chunk)->buffer, error);
}

/* Sets `complete` if this was the chunk's last part. The caller then frees it. */
static vxm_status add_part(const vxm_gatherer *self, const vxm_chunk_part *part, int64_t voxels,
                           pending_chunk **complete, vxm_error *error)
{
    vxm_chunk_grid *grid = self->grid;
    const int64_t number = vxm_chunk_number(grid, part->index);
    pending_chunk *chunk;
    pthread_mutex_lock(&grid->lock);
    const vxm_status status = find_or_add(self, number, &chunk, error);
    pthread_mutex_unlock(&grid->lock);
    VXM_TRY(status);
    VXM_TRY(chunk->buffer.data
                ? vxm_copy_strided(NULL, grid->ndim, part->box.count, (size_t)grid->layout.item,
                                   place_in_chunk(grid, chunk->buffer.data, &part->box),
                                   grid->layout.strides, part->data, part->strides, error)
                : store_part(self, chunk, part, error));
    pthread_mutex_lock(&grid->lock);
    chunk->voxels += vxm_product(part->box.count, grid->ndim);
    if (chunk->voxels == voxels) {
        *link_to(self, number) = chunk->next;
        *complete = chunk;
    }
    pthread_mutex_unlock(&grid->lock);
    return VXM_OK;
}

vxm_status vxm_gather(vxm_gatherer *gatherer, const vxm_chunk_part *part, vxm_gathered *chunk,
                      vxm_error *error)
{
    const vxm_chunk_grid *grid = gatherer->grid;
    *chunk = (vxm_gathered){.box = vxm_chunk_box(grid, part->index), .strides = part->strides};
    const int64_t voxels = vxm_product(chunk->box.count, grid->ndim);
    if (vxm_product(part->box.count, grid->ndim) == voxels) {
        chunk->data = part->data;
        return VXM_OK;
    }
    pending_chunk *complete = NULL;
    VXM_TRY(add_part(gatherer, part, voxels, &complete, error));
    if (!complete)
        return VXM_OK;
    const int64_t last_part = complete->last_part;
    chunk->buffer = complete->buffer;
    chunk->use = chunk->buffer.data ? VXM_WAITING : VXM_WORKING;
    free(complete);
    if (!chunk->buffer.data)
        VXM_TRY(vxm_buffers_take(gatherer->request->buffers, VXM_WORKING, grid->bytes,
                                 &chunk->buffer, error));
    VXM_TRY(load_parts(gatherer, last_part, chunk->buffer.data, error));
    chunk->data = chunk->buffer.data;
    chunk->strides = grid->layout.strides;
    return VXM_OK;
}

void vxm_gathered_release(const vxm_gatherer *gatherer, vxm_gathered *chunk)
{
    vxm_buffers_return(gatherer->request->buffers, chunk->use, &chunk->buffer);
}

void vxm_gatherer_clear(vxm_gatherer *gatherer)
{
    for (int64_t b = 0; gatherer->pending && b < gatherer->bucket_count; b++) {
        while (gatherer->pending[b]) {
            pending_chunk *chunk = gatherer->pending[b];
            gatherer->pending[b] = chunk->next;
            vxm_buffers_return(gatherer->request->buffers, VXM_WAITING, &chunk->buffer);
            free(chunk);
        }
    }
    free(gatherer->pending);
    gatherer->pending = NULL;
}
