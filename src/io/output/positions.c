/* Each store is an output of its own, which is skipped or resumed alone. They are committed
 * together. */
#include "io/output/positions.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "io/formats/registry.h"
#include "io/layout/commit.h"
#include "io/storage/journal.h"

typedef struct position {
    vxm_metadata metadata;
    vxm_writer *writer;
} position;

typedef struct positions_writer {
    vxm_writer writer;
    vxm_naming naming;
    int axis;
    int64_t count;
    position each[];
} positions_writer;

static vxm_box box_in_store(const positions_writer *to, const vxm_box *box)
{
    vxm_box within = *box;
    within.start[to->axis] = 0;
    within.count[to->axis] = 1;
    return within;
}

static vxm_status write_box(vxm_writer *writer, const vxm_box *box, const void *data,
                            const int64_t *strides, const vxm_threads *threads, vxm_error *error)
{
    const positions_writer *to = (positions_writer *)writer;
    const vxm_box within = box_in_store(to, box);
    for (int64_t i = 0; i < box->count[to->axis]; i++) {
        vxm_writer *store = to->each[box->start[to->axis] + i].writer;
        VXM_TRY(store->ops->write(store, &within, (const char *)data + i * strides[to->axis],
                                  strides, threads, error));
        /* A plate has hundreds of positions, and a process may have only so many open files. */
        if (store->journal)
            VXM_TRY(vxm_journal_rest(store->journal, error));
    }
    return VXM_OK;
}

static vxm_status holds_box(vxm_writer *writer, const vxm_box *box, const vxm_threads *threads,
                            bool *holds, vxm_error *error)
{
    const positions_writer *to = (positions_writer *)writer;
    const vxm_box within = box_in_store(to, box);
    *holds = true;
    for (int64_t i = 0; i < box->count[to->axis] && *holds; i++)
        VXM_TRY(vxm_writer_holds(to->each[box->start[to->axis] + i].writer, &within, threads, holds,
                                 error));
    return VXM_OK;
}

/* NULL for a store that an earlier run has finished. */
static vxm_naming *naming_of(const positions_writer *to, int64_t p)
{
    return to->each[p].writer->naming;
}

static vxm_status finish(vxm_naming *naming, const vxm_threads *threads, vxm_error *error)
{
    const positions_writer *to = naming->owner;
    for (int64_t p = 0; p < to->count; p++) {
        vxm_naming *store = naming_of(to, p);
        if (!store)
            continue;
        VXM_TRY(store->ops->finish(store, threads, error));
        VXM_TRY(vxm_journal_rest(to->each[p].writer->journal, error));
    }
    return VXM_OK;
}

static vxm_status prepare(vxm_naming *naming, const vxm_threads *threads, vxm_error *error)
{
    const positions_writer *to = naming->owner;
    for (int64_t p = 0; p < to->count; p++)
        if (naming_of(to, p))
            VXM_TRY(naming_of(to, p)->ops->prepare(naming_of(to, p), threads, error));
    return VXM_OK;
}

static bool withdraw_first(const positions_writer *to, int64_t count)
{
    bool is_undone = true;
    for (int64_t p = count - 1; p >= 0; p--)
        if (naming_of(to, p))
            is_undone &= naming_of(to, p)->ops->withdraw(naming_of(to, p));
    return is_undone;
}

static vxm_status publish(vxm_naming *naming, vxm_error *error)
{
    const positions_writer *to = naming->owner;
    for (int64_t p = 0; p < to->count; p++) {
        vxm_naming *store = naming_of(to, p);
        const vxm_status status = store ? store->ops->publish(store, error) : VXM_OK;
        if (status != VXM_OK) {
            (void)withdraw_first(to, p);
            return status;
        }
    }
    return VXM_OK;
}

static bool withdraw(vxm_naming *naming)
{
    const positions_writer *to = naming->owner;
    return withdraw_first(to, to->count);
}

static const vxm_naming_ops naming_ops = {finish, prepare, publish, withdraw};

/* The last first, since the first has made the folders that they share. */
static void close_writer(vxm_writer *writer)
{
    positions_writer *to = (positions_writer *)writer;
    for (int64_t p = to->count - 1; p >= 0; p--) {
        if (to->each[p].writer)
            to->each[p].writer->ops->close(to->each[p].writer);
        vxm_metadata_clear(&to->each[p].metadata);
    }
    free(to);
}

static const vxm_writer_ops writer_ops = {.write = write_box, .close = close_writer};

static vxm_path name_of(const vxm_name_pattern *pattern, int64_t p)
{
    int64_t numbers[VXM_MAX_FIELDS];
    for (int f = 0; f < VXM_MAX_FIELDS; f++)
        numbers[f] = p;
    return vxm_name_pattern_fill(pattern, numbers);
}

static vxm_status open_store(positions_writer *to, int64_t p, const vxm_output_request *whole,
                             const char *name, vxm_strings *warnings, vxm_error *error)
{
    vxm_output_request request = *whole;
    request.info.shape[to->axis] = 1;
    request.metadata = &to->each[p].metadata;
    request.rank_count = (int)vxm_ceil_div(whole->rank_count, to->count);
    if (vxm_is_identified(&whole->resumption))
        request.resumption.pipeline = vxm_mix_hash(whole->resumption.pipeline, (uint64_t)p);
    vxm_grid grids[VXM_MAX_AXES];
    for (int a = 0; a < request.info.ndim; a++)
        grids[a] = (vxm_grid){
            .first = a == to->axis ? (double)p : 0, .step = 1, .count = request.info.shape[a]};
    VXM_TRY(vxm_metadata_regrid(whole->metadata, &whole->info, whole->info.axes, grids,
                                &to->each[p].metadata, error));
    /* The name is parsed as a pattern again, in which a plain brace is doubled. */
    vxm_text escaped = {0};
    for (; *name; name++)
        vxm_text_add(&escaped, "%c%.*s", *name, strchr("{}", *name) != NULL, name);
    char *path;
    VXM_TRY(vxm_text_finish(&escaped, &path, error));
    request.path = path;
    const vxm_status status = vxm_writer_open(&request, warnings, &to->each[p].writer, error);
    free(path);
    return status;
}

/* The other ranks cannot tell which stores are finished. So unless none is, there is no journal,
 * which leaves the writing to rank 0. */
static void describe_stores(positions_writer *to, int64_t finished)
{
    to->writer.ops = &writer_ops;
    to->writer.holds = holds_box;
    to->writer.naming = &to->naming;
    to->writer.is_finished = finished == to->count;
    if (finished)
        to->writer.journal = NULL;
}

static vxm_status open_stores(positions_writer *to, const vxm_output_request *request,
                              const vxm_name_pattern *pattern, vxm_strings *warnings,
                              vxm_error *error)
{
    if (!*name_of(pattern, to->count - 1).text)
        return VXM_FAIL_WRITE(error, ENAMETOOLONG, request->path);
    int64_t finished = 0;
    for (int64_t p = 0; p < to->count; p++) {
        VXM_TRY(open_store(to, p, request, name_of(pattern, p).text, warnings, error));
        const vxm_writer *store = to->each[p].writer;
        /* All stores have the same chunks and needs, so the first that is unfinished gives them. */
        if (finished == p)
            to->writer = *store;
        finished += store->is_finished;
    }
    describe_stores(to, finished);
    /* A store may hold labels or other work, so it is never removed unasked. */
    const vxm_path next = name_of(pattern, to->count);
    if (!*next.text || !vxm_zarr_marker(next.text))
        return VXM_OK;
    return vxm_strings_add(warnings, error,
                           "%s: is left from an output with more positions: remove it and those "
                           "after it, lest they be taken for part of this one",
                           next.text);
}

vxm_status vxm_positions_writer_open(const vxm_output_request *request,
                                     const vxm_name_pattern *pattern, vxm_strings *warnings,
                                     vxm_writer **writer, vxm_error *error)
{
    const int axis = vxm_axis_position(&request->info, 'p');
    if (axis < 0)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "%s: the result, %s, has no p axis: remove that field from the name",
                        request->path, vxm_shape_string(&request->info).text);
    const int64_t count = request->info.shape[axis];
    positions_writer *to =
        calloc(1, (size_t)vxm_size_add(sizeof *to, vxm_size_mul(count, sizeof(position))));
    if (!to)
        return VXM_FAIL_MEMORY(error);
    to->naming = (vxm_naming){&naming_ops, to, .name = request->path};
    to->axis = axis;
    to->count = count;
    const vxm_status status = open_stores(to, request, pattern, warnings, error);
    if (status == VXM_OK)
        *writer = &to->writer;
    else
        close_writer(&to->writer);
    return status;
}
