/* Host arrays and callbacks as readers and writers. */
#include <stdlib.h>

#include "run/endpoints.h"

#define BOUNCE_BYTES (2 * VXM_MIB)
#define LARGEST_BOUNCE_BYTES (16 * VXM_MIB)

typedef struct adapter {
    vxm_reader reader; /* first, so that a reader is its adapter; its info serves writers too */
    vxm_writer writer;
    vxm_array array;
    vxm_box_fn callback;
    void *user;
    pthread_mutex_t lock;
} adapter;

static adapter *adapter_of(vxm_writer *writer)
{
    return (adapter *)((char *)writer - offsetof(adapter, writer));
}

static vxm_status copy_box(const vxm_threads *threads, const vxm_image_info *info,
                           const int64_t *count, char *own, const int64_t *own_strides, char *data,
                           const int64_t *strides, bool writing, vxm_error *error)
{
    const size_t item = vxm_type_size(info->type);
    return writing ? vxm_copy_strided(threads, info->ndim, count, item, own, own_strides, data,
                                      strides, error)
                   : vxm_copy_strided(threads, info->ndim, count, item, data, strides, own,
                                      own_strides, error);
}

static vxm_status move_array(adapter *self, const vxm_box *box, char *data, const int64_t *strides,
                             bool writing, const vxm_threads *threads, vxm_error *error)
{
    int64_t offset = 0, own_strides[VXM_MAX_AXES];
    for (int a = 0; a < self->reader.info.ndim; a++) {
        offset += box->start[a] * self->array.strides[a];
        own_strides[a] = box->step[a] * self->array.strides[a];
    }
    return copy_box(threads, &self->reader.info, box->count, (char *)self->array.data + offset,
                    own_strides, data, strides, writing, error);
}

static vxm_status call_back(adapter *self, const vxm_box *box, void *data, bool writing,
                            vxm_error *error)
{
    vxm_error why = {""};
    pthread_mutex_lock(&self->lock);
    const int code = self->callback(self->user, box, data, &why);
    pthread_mutex_unlock(&self->lock);
    if (!code)
        return VXM_OK;
    why.message[sizeof why.message - 1] = '\0';
    return VXM_FAIL(error, VXM_ERROR_IO, "the %s callback failed%s%s",
                    writing ? "sink's" : "source's", *why.message ? ": " : "", why.message);
}

/* Callbacks take dense boxes in their own axis order, so other layouts go through a buffer. */
static vxm_status bounce(adapter *self, const vxm_box *box, char *data, const int64_t *strides,
                         bool writing, const vxm_threads *threads, vxm_error *error)
{
    const vxm_image_info *info = &self->reader.info;
    const int64_t item = vxm_item_bytes(info->type);
    const int64_t *chunk = self->reader.chunk;
    const int64_t most =
        vxm_clamp(vxm_product(chunk, info->ndim), BOUNCE_BYTES / item, LARGEST_BOUNCE_BYTES / item);
    vxm_block_walk blocks = vxm_cut_blocks(info->ndim, box->count, chunk, most);
    char *buffer = malloc((size_t)(vxm_product(blocks.shape, info->ndim) * item));
    vxm_status status = buffer ? VXM_OK : VXM_FAIL_MEMORY(error);
    for (bool more = true; more && status == VXM_OK; more = vxm_next_block(&blocks)) {
        vxm_box part = *box;
        int64_t offset = 0, dense[VXM_MAX_AXES];
        for (int a = 0; a < info->ndim; a++) {
            part.start[a] += blocks.first[a] * box->step[a];
            part.count[a] = blocks.count[a];
            offset += blocks.first[a] * strides[a];
        }
        vxm_dense_strides(info->ndim, part.count, item, dense);
        if (!writing)
            status = call_back(self, &part, buffer, false, error);
        if (status == VXM_OK)
            status = copy_box(threads, info, part.count, buffer, dense, data + offset, strides,
                              writing, error);
        if (writing && status == VXM_OK)
            status = call_back(self, &part, buffer, true, error);
    }
    free(buffer);
    return status;
}

static vxm_status move(adapter *self, const vxm_box *box, char *data, const int64_t *strides,
                       bool writing, const vxm_threads *threads, vxm_error *error)
{
    if (!self->callback)
        return move_array(self, box, data, strides, writing, threads, error);
    const vxm_image_info *info = &self->reader.info;
    int64_t dense[VXM_MAX_AXES];
    vxm_dense_strides(info->ndim, box->count, vxm_item_bytes(info->type), dense);
    for (int a = 0; a < info->ndim; a++)
        if (box->count[a] > 1 && strides[a] != dense[a])
            return bounce(self, box, data, strides, writing, threads, error);
    return call_back(self, box, data, writing, error);
}

static vxm_status read_box(vxm_reader *reader, const vxm_box *box, void *data,
                           const int64_t *strides, const vxm_threads *threads, vxm_error *error)
{
    return move((adapter *)reader, box, data, strides, false, threads, error);
}

static vxm_status write_box(vxm_writer *writer, const vxm_box *box, const void *data,
                            const int64_t *strides, const vxm_threads *threads, vxm_error *error)
{
    return move(adapter_of(writer), box, (char *)data, strides, true, threads, error);
}

static void close_reader(vxm_reader *reader)
{
    pthread_mutex_destroy(&((adapter *)reader)->lock);
    free(reader);
}

static void close_writer(vxm_writer *writer)
{
    close_reader(&adapter_of(writer)->reader);
}

static vxm_status adapt(const vxm_image_info *info, const vxm_array *array, vxm_box_fn callback,
                        void *user, vxm_reader **reader, vxm_error *error)
{
    static const vxm_reader_ops reader_ops = {.read = read_box, .close = close_reader};
    static const vxm_writer_ops writer_ops = {.write = write_box, .close = close_writer};
    adapter *self = malloc(sizeof *self);
    if (!self)
        return VXM_FAIL_MEMORY(error);
    *self = (adapter){.reader = {.ops = &reader_ops,
                                 .format = array ? "array" : "callback",
                                 .info = *info,
                                 .chunk = {1, 1, 1, 1, 1, 1}},
                      .writer.ops = &writer_ops,
                      .callback = callback,
                      .user = user};
    if (array)
        self->array = *array;
    pthread_mutex_init(&self->lock, NULL);
    *reader = &self->reader;
    return VXM_OK;
}

static vxm_status adapt_writer(const vxm_image_info *info, const vxm_array *array,
                               vxm_box_fn callback, void *user, vxm_writer **writer,
                               vxm_error *error)
{
    vxm_reader *reader;
    VXM_TRY(adapt(info, array, callback, user, &reader, error));
    *writer = &((adapter *)reader)->writer;
    return VXM_OK;
}

vxm_status vxm_array_reader(const vxm_image_info *info, const vxm_array *array, vxm_reader **reader,
                            vxm_error *error)
{
    return adapt(info, array, NULL, NULL, reader, error);
}

vxm_status vxm_array_writer(const vxm_image_info *info, const vxm_array *array, vxm_writer **writer,
                            vxm_error *error)
{
    return adapt_writer(info, array, NULL, NULL, writer, error);
}

vxm_status vxm_callback_reader(const vxm_image_info *info, vxm_box_fn read, void *user,
                               vxm_reader **reader, vxm_error *error)
{
    return adapt(info, NULL, read, user, reader, error);
}

vxm_status vxm_callback_writer(const vxm_image_info *info, vxm_box_fn write, void *user,
                               vxm_writer **writer, vxm_error *error)
{
    return adapt_writer(info, NULL, write, user, writer, error);
}
