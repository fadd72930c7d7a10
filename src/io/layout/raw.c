/* A box is cut into pieces, each one system call. Where long runs are contiguous in both file and
 * memory, a piece goes straight between them; otherwise it passes through a bounce buffer. */
#include "io/layout/raw.h"

#include <stdlib.h>
#include <string.h>

#include "base/interleave.h"

#define TASK_BYTES (256 * VXM_KIB)
/* A system call takes about as long as copying this much. */
#define READ_CALL_BYTES (4 * VXM_KIB)
#define WRITE_CALL_BYTES (64 * VXM_KIB)

enum { MAX_AXES = VXM_MAX_AXES + 1 };

typedef struct raw_axis {
    int64_t count, file_stride, page_stride, memory_stride;
} raw_axis;

typedef struct transfer {
    const vxm_file *file;
    const vxm_raw_layout *layout;
    bool writing;
    char *memory;
    int64_t offset, page;    /* of the box's first voxel */
    raw_axis axes[MAX_AXES]; /* fastest in the file first; axes[0] is the contiguous run */
    int ndim;
    /* A piece spans the axes before `cut` whole, and `share` indices of that one. */
    int cut;
    int64_t share, pieces, pieces_per_task;
} transfer;

vxm_raw_layout vxm_raw_dense(const vxm_image_info *info)
{
    vxm_raw_layout layout = {.ndim = info->ndim, .item = (int64_t)vxm_type_size(info->type)};
    vxm_dense_strides(info->ndim, info->shape, layout.item, layout.strides);
    return layout;
}

vxm_raw_layout vxm_raw_ordered(const vxm_image_info *info, const char *letters)
{
    vxm_raw_layout layout = vxm_raw_dense(info);
    int64_t stride = layout.item;
    for (size_t i = strlen(letters); i-- > 0;) {
        const int a = vxm_axis_position(info, letters[i]);
        if (a >= 0) {
            layout.strides[a] = stride;
            stride *= info->shape[a];
        }
    }
    return layout;
}

static bool lies_before(const raw_axis *a, const raw_axis *b)
{
    return a->page_stride != b->page_stride ? a->page_stride < b->page_stride
                                            : a->file_stride < b->file_stride;
}

static bool continues(const raw_axis *inner, const raw_axis *outer)
{
    return outer->file_stride == inner->file_stride * inner->count &&
           outer->page_stride == inner->page_stride * inner->count &&
           outer->memory_stride == inner->memory_stride * inner->count;
}

static void arrange_axes(transfer *job, const vxm_box *box, const int64_t *strides)
{
    const vxm_raw_layout *layout = job->layout;
    raw_axis sorted[VXM_MAX_AXES];
    int count = 0;
    job->offset = layout->offset;
    for (int a = 0; a < layout->ndim; a++) {
        job->offset += box->start[a] * layout->strides[a];
        job->page += box->start[a] * layout->page_strides[a];
        if (box->count[a] == 1)
            continue;
        const int64_t step = job->writing ? 1 : box->step[a];
        const raw_axis axis = {box->count[a], step * layout->strides[a],
                               step * layout->page_strides[a], strides[a]};
        int at = count++;
        for (; at > 0 && lies_before(&axis, &sorted[at - 1]); at--)
            sorted[at] = sorted[at - 1];
        sorted[at] = axis;
    }
    job->axes[job->ndim++] = (raw_axis){1, layout->item, 0, layout->item};
    for (int a = 0; a < count; a++) {
        if (continues(&job->axes[job->ndim - 1], &sorted[a]))
            job->axes[job->ndim - 1].count *= sorted[a].count;
        else
            job->axes[job->ndim++] = sorted[a];
    }
}

/* The bytes from the first voxel of a piece to the end of its last. */
static int64_t span_of(const transfer *job, int cut, int64_t count)
{
    int64_t span = job->layout->item + (count - 1) * job->axes[cut].file_stride;
    for (int a = 0; a < cut; a++)
        span += (job->axes[a].count - 1) * job->axes[a].file_stride;
    return span;
}

static void choose_pieces(transfer *job)
{
    const int64_t call = job->writing ? WRITE_CALL_BYTES : READ_CALL_BYTES;
    /* A read may run over short gaps. A write may not: they belong to other boxes. */
    const int64_t widest_gap = job->writing ? 0 : call;
    const bool short_runs = span_of(job, 0, job->axes[0].count) < call;
    while (short_runs && job->cut + 1 < job->ndim) {
        const raw_axis *next = &job->axes[job->cut + 1];
        const int64_t span = span_of(job, job->cut, job->axes[job->cut].count);
        const int64_t gap = next->file_stride - span;
        if (next->page_stride || gap < 0 || gap > widest_gap ||
            2 * next->file_stride > VXM_RAW_THREAD_BYTES)
            break;
        job->cut++;
    }
    const raw_axis *axis = &job->axes[job->cut];
    const int64_t room = job->cut ? VXM_RAW_THREAD_BYTES : TASK_BYTES;
    job->share = vxm_min(axis->count, room / axis->file_stride);
    job->pieces = vxm_ceil_div(axis->count, job->share);
    for (int a = job->cut + 1; a < job->ndim; a++)
        job->pieces *= job->axes[a].count;
    job->pieces_per_task =
        vxm_max(1, TASK_BYTES / (span_of(job, job->cut, job->share) + READ_CALL_BYTES));
}

static vxm_status move_bytes(const transfer *job, char *bytes, int64_t span, int64_t offset,
                             vxm_error *error)
{
    if (job->writing)
        return vxm_file_write(job->file, bytes, span, offset, error);
    VXM_TRY(vxm_file_read(job->file, bytes, span, offset, error));
    if (job->layout->swapped)
        vxm_swap_bytes(bytes, span, job->layout->item);
    return VXM_OK;
}

/* Whether the last two axes are rows of pixels that are BGR on one side and RGB on the other. */
static bool reverses_channels(int ndim, const int64_t *counts, int64_t item, const int64_t *in_file,
                              const int64_t *in_memory)
{
    const int c = ndim - 1, x = ndim - 2;
    return x >= 0 && (item == 1 || item == 2 || item == 4) && counts[c] == 3 &&
           in_file[c] == item && in_memory[c] == -item && counts[x] >= VXM_INTERLEAVED_RUN &&
           in_file[x] == 3 * item && in_memory[x] == 3 * item;
}

static void copy_reversing(int ndim, const int64_t *counts, int64_t item, char *memory,
                           const int64_t *in_memory, const char *bounce, const int64_t *in_file)
{
    int64_t index[MAX_AXES] = {0};
    do {
        int64_t to = -2 * item, from = 0;
        for (int a = 0; a < ndim - 2; a++) {
            to += index[a] * in_memory[a];
            from += index[a] * in_file[a];
        }
        vxm_reverse_channels(item, memory + to, bounce + from, counts[ndim - 2]);
    } while (vxm_next_index(ndim - 2, counts, index));
}

static vxm_status move_bounced(const transfer *job, char *memory, char *bounce, int64_t count,
                               int64_t offset, vxm_error *error)
{
    int64_t counts[MAX_AXES], in_file[MAX_AXES], in_memory[MAX_AXES];
    int ndim = 0;
    for (int a = job->cut; a >= 0; a--) {
        counts[ndim] = a == job->cut ? count : job->axes[a].count;
        in_file[ndim] = job->axes[a].file_stride;
        in_memory[ndim] = job->axes[a].memory_stride;
        ndim += counts[ndim] > 1;
    }
    const size_t item = (size_t)job->layout->item;
    if (job->writing)
        VXM_TRY(
            vxm_copy_strided(NULL, ndim, counts, item, bounce, in_file, memory, in_memory, error));
    VXM_TRY(move_bytes(job, bounce, span_of(job, job->cut, count), offset, error));
    if (job->writing)
        return VXM_OK;
    if (!reverses_channels(ndim, counts, job->layout->item, in_file, in_memory))
        return vxm_copy_strided(NULL, ndim, counts, item, memory, in_memory, bounce, in_file,
                                error);
    copy_reversing(ndim, counts, job->layout->item, memory, in_memory, bounce, in_file);
    return VXM_OK;
}

static vxm_status move_piece(const transfer *job, int64_t piece, char *bounce, vxm_error *error)
{
    const raw_axis *cut = &job->axes[job->cut];
    const int64_t shares = vxm_ceil_div(cut->count, job->share);
    const int64_t first = piece % shares * job->share;
    const int64_t count = vxm_min(job->share, cut->count - first);
    int64_t offset = job->offset + first * cut->file_stride, page = job->page;
    char *memory = job->memory + first * cut->memory_stride;
    piece /= shares;
    for (int a = job->cut + 1; a < job->ndim; a++) {
        const int64_t index = piece % job->axes[a].count;
        piece /= job->axes[a].count;
        offset += index * job->axes[a].file_stride;
        page += index * job->axes[a].page_stride;
        memory += index * job->axes[a].memory_stride;
    }
    if (job->layout->page_offsets)
        offset += job->layout->page_offsets[page];
    return bounce ? move_bounced(job, memory, bounce, count, offset, error)
                  : move_bytes(job, memory, count * job->layout->item, offset, error);
}

static vxm_status move_task(void *user, int64_t task, int thread, vxm_error *error)
{
    const transfer *job = user;
    char *bounce = job->cut ? malloc((size_t)span_of(job, job->cut, job->share)) : NULL;
    if (job->cut && !bounce)
        return VXM_FAIL_MEMORY(error);
    const int64_t end = vxm_min(job->pieces, (task + 1) * job->pieces_per_task);
    vxm_status status = VXM_OK;
    for (int64_t piece = task * job->pieces_per_task; piece < end && status == VXM_OK; piece++)
        status = move_piece(job, piece, bounce, error);
    free(bounce);
    return status;
}

static vxm_status move_box(transfer *job, const vxm_box *box, const int64_t *strides,
                           const vxm_threads *threads, vxm_error *error)
{
    if (vxm_product(box->count, job->layout->ndim) == 0)
        return VXM_OK;
    arrange_axes(job, box, strides);
    choose_pieces(job);
    return vxm_parallel(threads, vxm_ceil_div(job->pieces, job->pieces_per_task), move_task, job,
                        error);
}

vxm_status vxm_raw_read(const vxm_file *file, const vxm_raw_layout *layout, const vxm_box *box,
                        void *data, const int64_t *strides, const vxm_threads *threads,
                        vxm_error *error)
{
    transfer job = {.file = file, .layout = layout, .memory = data};
    return move_box(&job, box, strides, threads, error);
}

vxm_status vxm_raw_write(const vxm_file *file, const vxm_raw_layout *layout, const vxm_box *box,
                         const void *data, const int64_t *strides, const vxm_threads *threads,
                         vxm_error *error)
{
    transfer job = {.file = file, .layout = layout, .writing = true, .memory = (char *)data};
    return move_box(&job, box, strides, threads, error);
}
