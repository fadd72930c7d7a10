#include "steps/blocks.h"

#include <string.h>

typedef struct block_job {
    const vxm_call *call;
    vxm_filter_block_fn *filter;
    const void *user;
    vxm_indices indices;
    int64_t height, width, thread_bytes;
    int64_t tasks[VXM_AXES];
} block_job;

static void find_run(vxm_filter_block *block)
{
    const int64_t halo = block->call->node->footprint[VXM_X].width - 1;
    const int32_t *columns = block->columns;
    int64_t start = halo / 2, end = start + block->width;
    while (start > 0 && columns[start] > 0 && columns[start - 1] == columns[start] - 1)
        start--;
    while (end < block->width + halo && columns[end] == columns[end - 1] + 1)
        end++;
    block->run_start = start;
    block->run_end = end;
}

static vxm_status block_task(void *user, int64_t task, int thread, vxm_error *error)
{
    const block_job *job = user;
    const vxm_call *call = job->call;
    const vxm_view *out = &call->out[0];
    int64_t at[VXM_AXES];
    vxm_unflatten(task, job->tasks, at);
    at[VXM_Y] *= job->height;
    at[VXM_X] *= job->width;
    char *scratch = call->scratch;
    vxm_filter_block block = {
        .call = call,
        .user = job->user,
        .height = vxm_min(job->height, out->count[VXM_Y] - at[VXM_Y]),
        .width = vxm_min(job->width, out->count[VXM_X] - at[VXM_X]),
        .frames = (const int32_t *)(scratch + job->indices.offset[0]) + at[VXM_Z],
        .rows = (const int32_t *)(scratch + job->indices.offset[1]) + at[VXM_Y],
        .columns = (const int32_t *)(scratch + job->indices.offset[2]) + at[VXM_X],
        .volume = vxm_view_at(&call->in, (int64_t[]){at[0], at[1], at[2], 0, 0, 0}),
        .out = vxm_view_at(out, at),
        .memory = scratch + job->indices.bytes + thread * job->thread_bytes};
    find_run(&block);
    job->filter(&block);
    return vxm_block_cancelled(&block) ? VXM_FAIL_CANCELLED(error) : VXM_OK;
}

static int64_t count_tasks(block_job *job)
{
    const int64_t *count = job->call->out[0].count;
    memcpy(job->tasks, count, sizeof job->tasks);
    job->tasks[VXM_Y] = vxm_ceil_div(count[VXM_Y], job->height);
    job->tasks[VXM_X] = vxm_ceil_div(count[VXM_X], job->width);
    return vxm_product(job->tasks, VXM_AXES);
}

vxm_status vxm_filter_blocks(const vxm_call *call, int64_t height, int64_t width,
                             int64_t thread_bytes, vxm_filter_block_fn *filter, const void *user,
                             vxm_error *error)
{
    enum { LOWEST_BLOCK = 32, TASKS_PER_THREAD = 4 };
    block_job job = {
        call, filter, user, .height = height, .width = width, .thread_bytes = thread_bytes};
    VXM_TRY(
        vxm_write_indices(&call->site, &call->window[VXM_Z], call->scratch, &job.indices, error));
    while (job.height > LOWEST_BLOCK &&
           count_tasks(&job) < TASKS_PER_THREAD * (call->site.threads.count - 1))
        job.height = vxm_ceil_div(job.height, 2);
    return vxm_parallel(&call->site.threads, count_tasks(&job), block_task, &job, error);
}
