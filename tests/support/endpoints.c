#include "support/endpoints.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "support/cuda_memory.h"
#include "support/harness.h"

enum {
    GUARD_BYTES = 512,
    SOURCE_POISON = 0xff, /* NaN, which spreads from a stray read */
    SINK_POISON = 0x7b    /* a huge number, since NaN may be the right result */
};

const char *const layout_names[LAYOUT_COUNT] = {
    "dense",       "shifted",       "unaligned",      "padded",     "sparse",
    "reversed",    "transposed",    "callback",       "cuda-dense", "cuda-shifted",
    "cuda-padded", "cuda-reversed", "cuda-transposed"};

layout random_host_layout(dice *d)
{
    return dice_one_in(d, 3) ? LAYOUT_DENSE : (layout)dice_between(d, 0, LAYOUT_CALLBACK);
}

layout random_cuda_layout(dice *d)
{
    if (dice_one_in(d, 5))
        return random_host_layout(d);
    return dice_one_in(d, 3) ? LAYOUT_CUDA_DENSE
                             : (layout)dice_between(d, LAYOUT_CUDA_DENSE, LAYOUT_COUNT - 1);
}

static layout host_twin(layout kind)
{
    static const layout twins[] = {LAYOUT_DENSE, LAYOUT_SHIFTED, LAYOUT_PADDED, LAYOUT_REVERSED,
                                   LAYOUT_TRANSPOSED};
    return kind >= LAYOUT_CUDA_DENSE ? twins[kind - LAYOUT_CUDA_DENSE] : kind;
}

static void lay_out(endpoint *e, vxm_image_info info, unsigned char poison)
{
    const layout kind = host_twin(e->layout);
    const int64_t item = (int64_t)traits[info.type].bytes;
    int64_t span = kind == LAYOUT_SPARSE ? 2 * item + 1 : item;
    e->origin = GUARD_BYTES + (kind == LAYOUT_SHIFTED ? item : kind == LAYOUT_UNALIGNED);
    for (int i = 0; i < info.ndim; i++) {
        const int a = kind == LAYOUT_TRANSPOSED ? i : info.ndim - 1 - i;
        e->strides[a] = span;
        if (kind == LAYOUT_REVERSED && i != 1) {
            e->strides[a] = -span;
            e->origin += span * (info.shape[a] - 1);
        }
        span = span * info.shape[a] + (kind == LAYOUT_PADDED ? 3 * item : 0);
    }
    e->info = info;
    e->poison = poison;
    e->allocation_bytes = GUARD_BYTES + item + span + GUARD_BYTES;
    e->allocation = allocate(e->allocation_bytes, 1);
    memset(e->allocation, poison, (size_t)e->allocation_bytes);
}

static vxm_box whole_box(const vxm_image_info *info)
{
    vxm_box box = {{0}, {0}, {0}};
    for (int a = 0; a < info->ndim; a++) {
        box.count[a] = info->shape[a];
        box.step[a] = 1;
    }
    return box;
}

typedef enum transfer { STORE, LOAD, LOAD_AND_POISON } transfer;

/* Moves a box between the end's allocation and dense memory. */
static void move_box(endpoint *e, const vxm_box *box, char *dense, transfer direction)
{
    const size_t item = traits[e->info.type].bytes;
    const int outer = e->info.ndim > 0 ? e->info.ndim - 1 : 0;
    const int64_t length = e->info.ndim > 0 ? box->count[outer] : 1;
    const int64_t stride = box->step[outer] * e->strides[outer];
    const int64_t run = stride == (int64_t)item ? length : 1;
    const size_t run_bytes = (size_t)run * item;
    int64_t position[VXM_MAX_AXES] = {0};
    do {
        int64_t offset = e->origin;
        for (int a = 0; a < e->info.ndim; a++)
            offset += (box->start[a] + position[a] * box->step[a]) * e->strides[a];
        for (int64_t i = 0; i < length; i += run, offset += stride, dense += run_bytes) {
            char *voxels = e->allocation + offset;
            memcpy(direction == STORE ? voxels : dense, direction == STORE ? dense : voxels,
                   run_bytes);
            if (direction == LOAD_AND_POISON)
                memset(voxels, e->poison, run_bytes);
            if (direction == STORE && e->deliveries)
                for (int64_t k = 0; k < run; k++)
                    e->deliveries[(offset - e->origin) / (int64_t)item + k]++;
        }
    } while (next_position(outer, box->count, position));
}

static bool box_is_legal(const endpoint *e, const vxm_box *box)
{
    for (int a = 0; a < e->info.ndim; a++) {
        const int64_t last = box->start[a] + (box->count[a] - 1) * box->step[a];
        if (box->start[a] < 0 || box->count[a] < 1 || box->step[a] < 1 ||
            last >= e->info.shape[a] || (e->deliveries && box->step[a] != 1)) {
            note_failure("%s: a callback got start %" PRId64 ", count %" PRId64 ", step %" PRId64
                         " on axis %c",
                         e->label, box->start[a], box->count[a], box->step[a], e->info.axes[a]);
            return false;
        }
    }
    return true;
}

static int serve_box(void *user, const vxm_box *box, void *data, vxm_error *error)
{
    endpoint *e = user;
    /* Relaxed, so that ThreadSanitizer sees only the library's own ordering of the calls. */
    if (atomic_exchange_explicit(&e->in_call, true, memory_order_relaxed))
        note_failure("%s: two calls of a callback overlap", e->label);
    const bool serves = ++e->calls != e->failing_call && box_is_legal(e, box);
    if (serves)
        move_box(e, box, data, e->deliveries ? STORE : LOAD);
    else
        snprintf(error->message, sizeof error->message, CALLBACK_COMPLAINT);
    atomic_store_explicit(&e->in_call, false, memory_order_relaxed);
    return !serves;
}

static vxm_array publish_array(endpoint *e)
{
    vxm_array array = VXM_INIT(vxm_array);
    array.data = e->allocation + e->origin;
    if (host_twin(e->layout) != LAYOUT_DENSE)
        memcpy(array.strides, e->strides, sizeof array.strides);
    if (e->layout >= LAYOUT_CUDA_DENSE) {
        e->cuda_allocation =
            cuda_copy_of(e->cuda_ordinal, e->allocation, (size_t)e->allocation_bytes);
        array.data = e->cuda_allocation + e->origin;
        array.memory = VXM_MEMORY_CUDA;
    }
    return array;
}

/* Takes the voxels out, after which nothing but poison may remain. */
static image dismantle(endpoint *e)
{
    if (e->cuda_allocation)
        cuda_take_back(e->cuda_ordinal, e->allocation, e->cuda_allocation,
                       (size_t)e->allocation_bytes);
    const image content = image_create(e->info);
    const vxm_box box = whole_box(&e->info);
    move_box(e, &box, content.data, LOAD_AND_POISON);
    /* One memcmp is much faster than the loop under a sanitizer. */
    const bool uniform =
        memcmp(e->allocation, e->allocation + 1, (size_t)e->allocation_bytes - 1) == 0;
    for (int64_t i = 0; i < (uniform ? 1 : e->allocation_bytes); i++) {
        if ((unsigned char)e->allocation[i] != e->poison) {
            note_failure("%s: a write outside a %s array, %" PRId64 " bytes from its first voxel",
                         e->label, layout_names[e->layout], i - e->origin);
            break;
        }
    }
    free(e->allocation);
    return content;
}

vxm_source *end_open_source(endpoint *e, const image *content)
{
    lay_out(e, content->info, SOURCE_POISON);
    const vxm_box box = whole_box(&e->info);
    move_box(e, &box, content->data, STORE);
    const vxm_array array = publish_array(e);
    vxm_source *source;
    vxm_error error;
    if ((e->layout == LAYOUT_CALLBACK
             ? vxm_source_from_callback(&e->info, serve_box, e, &source, &error)
             : vxm_source_from_array(&e->info, &array, &source, &error)) != VXM_OK)
        give_up("%s: %s", e->label, error.message);
    return source;
}

void end_close_source(endpoint *e, vxm_source *source, const image *content)
{
    vxm_source_free(source);
    image after = dismantle(e);
    phrase difference;
    if (!same_bits(&after, content, NAN_BITS_COUNT, &difference))
        note_failure("%s: a source was changed: %s", e->label, difference.text);
    image_free(&after);
}

vxm_sink *end_open_sink(endpoint *e, vxm_image_info info)
{
    lay_out(e, info, SINK_POISON);
    if (e->layout == LAYOUT_CALLBACK)
        e->deliveries = allocate(voxel_count(&info), 1);
    const vxm_array array = publish_array(e);
    vxm_sink *sink;
    vxm_error error;
    if ((e->deliveries ? vxm_sink_to_callback(serve_box, e, &sink, &error)
                       : vxm_sink_to_array(&e->info, &array, &sink, &error)) != VXM_OK)
        give_up("%s: %s", e->label, error.message);
    return sink;
}

image end_close_sink(endpoint *e, vxm_sink *sink, bool complete)
{
    vxm_sink_free(sink);
    const int64_t checked = complete && e->deliveries ? voxel_count(&e->info) : 0;
    for (int64_t i = 0; i < checked; i++) {
        if (e->deliveries[i] != 1) {
            note_failure("%s: the voxel at %s was delivered %d times", e->label,
                         position_phrase(&e->info, i).text, e->deliveries[i]);
            break;
        }
    }
    free(e->deliveries);
    e->deliveries = NULL;
    return dismantle(e);
}
