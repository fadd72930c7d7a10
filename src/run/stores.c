/* Images that one pass makes for later ones: means, reduced flats, and compressed inputs that the
 * tiles would decode again and again. */
#include <stdlib.h>
#include <string.h>

#include "run/coordinator.h"
#include "run/execution.h"

/* Decoding this many times over is slower than writing the image once and reading it back. */
#define SPILL_THRESHOLD 2.5

const vxm_reader vxm_plain_reader = {.chunk = {1, 1, 1, 1, 1, 1}};

static vxm_status open_spill(const vxm_execution *self, vxm_endpoint *spill, vxm_error *error)
{
    const vxm_image_info info = vxm_image_to_info(&spill->image);
    const char *path = self->job->sinks[0] ? self->job->sinks[0]->path : NULL,
               *folder = self->context->scratch;
    char *beside = !folder && path ? strdup(path) : NULL;
    /* A series may have fields in the names of its folders. */
    for (char *slash; beside && !folder;) {
        struct stat status;
        slash = strrchr(beside, '/');
        if (!slash) {
            folder = ".";
        } else {
            *slash = '\0';
            folder = slash == beside ? "/" : stat(beside, &status) == 0 ? beside : NULL;
        }
    }
    if (!folder)
        folder = getenv("TMPDIR") ? getenv("TMPDIR") : "/tmp";
    const vxm_status status = vxm_spill_open(folder, &info, &spill->writer, &spill->reader, error);
    free(beside);
    return status;
}

static vxm_status open_in_memory(vxm_store *store, vxm_error *error)
{
    const vxm_image_info info = vxm_image_to_info(&store->endpoint.image);
    vxm_array *array = &store->resident.array;
    array->data = calloc(1, (size_t)vxm_image_bytes(&info));
    if (!array->data)
        return VXM_FAIL_MEMORY(error);
    vxm_dense_strides(info.ndim, info.shape, vxm_item_bytes(info.type), array->strides);
    store->endpoint.resident = &store->resident;
    VXM_TRY(vxm_array_reader(&info, array, &store->endpoint.reader, error));
    return vxm_array_writer(&info, array, &store->endpoint.writer, error);
}

static vxm_image result_of(const vxm_execution *self, const vxm_leg *leg)
{
    return leg->count ? leg->nodes[leg->count - 1].out : self->inputs[leg->input].image;
}

/* The ranks send their tiles to the leader, and then get the whole from it. */
static vxm_status fill_store(vxm_execution *self, vxm_leg leg, const vxm_endpoint *store,
                             vxm_error *error)
{
    const bool is_shared = leg.is_shared && self->link.cluster && !self->explanation;
    vxm_endpoint remote_writer = {.image = store->image};
    if (is_shared && vxm_rank(&self->link))
        VXM_TRY(vxm_remote_writer_open(&self->link, 0, &remote_writer.image, NULL,
                                       &remote_writer.writer, error));
    leg.results = remote_writer.writer ? &remote_writer : store;
    const vxm_status status = vxm_take_pass(self, &leg, error);
    if (remote_writer.writer)
        remote_writer.writer->ops->close(remote_writer.writer);
    return status == VXM_OK && is_shared ? vxm_share_store(self, store, error) : status;
}

vxm_status vxm_store_pass(vxm_execution *self, vxm_leg leg, int input, vxm_error *error)
{
    vxm_store *store = calloc(1, sizeof *store);
    if (!store)
        return VXM_FAIL_MEMORY(error);
    store->next = self->stores;
    self->stores = store;
    store->endpoint.image = result_of(self, &leg);
    const int64_t bytes = vxm_image_size(&store->endpoint.image);
    const bool in_memory = !leg.spills && self->stashed_bytes + bytes <= self->context->memory / 3;
    self->stashed_bytes += in_memory ? bytes : 0;
    if (!self->explanation)
        VXM_TRY(in_memory ? open_in_memory(store, error)
                          : open_spill(self, &store->endpoint, error));
    VXM_TRY(fill_store(self, leg, &store->endpoint, error));
    self->inputs[input] = store->endpoint;
    if (self->explanation)
        self->inputs[input].reader = (vxm_reader *)&vxm_plain_reader;
    return VXM_OK;
}

typedef struct stack_reader {
    vxm_reader reader;
    vxm_reader *layers[];
} stack_reader;

static vxm_status read_layers(vxm_reader *reader, const vxm_box *box, void *data,
                              const int64_t *strides, const vxm_threads *threads, vxm_error *error)
{
    vxm_box within = {.step = {0}};
    for (int a = 1; a < VXM_MAX_AXES; a++) {
        within.start[a - 1] = box->start[a];
        within.count[a - 1] = box->count[a];
        within.step[a - 1] = box->step[a];
    }
    for (int64_t i = 0; i < box->count[0]; i++) {
        vxm_reader *layer = ((stack_reader *)reader)->layers[box->start[0] + i * box->step[0]];
        VXM_TRY(layer->ops->read(layer, &within, (char *)data + i * strides[0], strides + 1,
                                 threads, error));
    }
    return VXM_OK;
}

static void close_layers(vxm_reader *reader)
{
    free(reader);
}

vxm_status vxm_stack_stores(vxm_execution *self, int count, int input, vxm_error *error)
{
    static const vxm_reader_ops ops = {.read = read_layers, .close = close_layers};
    vxm_store *store = calloc(1, sizeof *store);
    stack_reader *made =
        store ? calloc(1, sizeof *made + (size_t)count * sizeof(vxm_reader *)) : NULL;
    if (!made) {
        free(store);
        return VXM_FAIL_MEMORY(error);
    }
    made->reader = (vxm_reader){.ops = &ops, .chunk = {1, 1, 1, 1, 1, 1}};
    for (const vxm_store *layer = self->stores; count > 0; layer = layer->next)
        made->layers[--count] = layer->endpoint.reader;
    *store = (vxm_store){.next = self->stores, .endpoint.reader = &made->reader};
    self->stores = store;
    self->inputs[input] = store->endpoint;
    return VXM_OK;
}

void vxm_free_stores(vxm_execution *self)
{
    while (self->stores) {
        vxm_store *store = self->stores;
        self->stores = store->next;
        if (store->endpoint.writer)
            store->endpoint.writer->ops->close(store->endpoint.writer);
        vxm_reader_free(store->endpoint.reader);
        free(store->resident.array.data);
        free(store);
    }
}

static vxm_status spill_if_quicker(vxm_execution *self, int input, double decoded, vxm_error *error)
{
    const vxm_chain *chain = &self->job->chain;
    vxm_device_set cpu;
    vxm_endpoint planned = {.reader = NULL};
    const vxm_leg leg = {&cpu,
                         input,
                         chain->nodes,
                         input ? 0 : vxm_count_selections(chain->nodes, chain->count),
                         &planned,
                         true,
                         input ? "spill an operand, so as not to decompress it again and again"
                               : "spill the input, so as not to decompress it again and again",
                         false};
    planned.image = result_of(self, &leg);
    if (decoded <= SPILL_THRESHOLD * (double)vxm_image_size(&planned.image))
        return VXM_OK;
    VXM_TRY(vxm_context_open_devices(self->context, NULL, &cpu, error));
    if (vxm_plan_pass(self, &leg, NULL) != VXM_OK ||
        decoded <= SPILL_THRESHOLD * self->plan.estimate.decoded_bytes[0])
        return VXM_OK;
    atomic_fetch_add(&self->run.monitor->total, self->source_bytes);
    self->first_node += leg.count;
    return vxm_store_pass(self, leg, input, error);
}

vxm_status vxm_spill_inputs(vxm_execution *self, vxm_error *error)
{
    const vxm_job *job = self->job;
    bool compressed = false;
    for (int i = 0; i < job->input_count; i++)
        compressed |= self->inputs[i].reader->compressed;
    if (!compressed)
        return VXM_OK;
    int end = 0;
    while (end < job->chain.count && !job->chain.nodes[end++].checkpoint)
        ;
    const bool is_last = end == job->chain.count;
    const vxm_endpoint checkpoint = {.image = is_last ? job->chain.image
                                                      : job->chain.nodes[end - 1].out};
    const vxm_leg leg = vxm_main_leg(self, end,
                                     !is_last                  ? &checkpoint
                                     : job->kind == VXM_IMAGES ? self->results
                                                               : NULL,
                                     "");
    VXM_TRY(vxm_plan_pass(self, &leg, error));
    double decoded[VXM_MAX_INPUTS] = {0};
    for (int f = 0; f < self->plan.pass.feed_count; f++)
        decoded[self->plan.pass.feeds[f].input] += self->plan.estimate.decoded_bytes[f];
    /* A rank would spill all of an input, of which it decodes only its share. */
    for (int i = 0; i < job->input_count; i++)
        VXM_TRY(spill_if_quicker(self, i, decoded[i] / vxm_rank_count(&self->link), error));
    return VXM_OK;
}
