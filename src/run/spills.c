/* Writing a compressed input out plain, once, where the tiles would decode it again and again. */
#include <stdlib.h>
#include <string.h>

#include "run/performance.h"

/* Decoding this many times over is slower than writing the image once and reading it back. */
#define SPILL_THRESHOLD 2.5

static vxm_status open_spill(const vxm_performance *self, vxm_port *spill, vxm_error *error)
{
    const vxm_image_info info = vxm_image_to_info(&spill->image);
    const char *path = self->job->sinks[0]->path, *folder = self->context->scratch;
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

static vxm_status spill_if_quicker(vxm_performance *self, int input, double decoded,
                                   vxm_error *error)
{
    static const vxm_reader plain = {.chunk = {1, 1, 1, 1, 1, 1}};
    const vxm_job *job = self->job;
    vxm_port *spill = &self->spills[input];
    const int end = input ? self->first_node : vxm_count_selections(job->nodes, job->node_count);
    spill->image = input ? self->inputs[input].image : *vxm_job_read_image(job);
    if (decoded <= SPILL_THRESHOLD * (double)vxm_image_size(&spill->image))
        return VXM_OK;
    vxm_team cpu;
    VXM_TRY(vxm_context_muster(self->context, NULL, &cpu, error));
    if (vxm_plan_pass(self, &cpu, input, end, spill, NULL) != VXM_OK ||
        decoded <= SPILL_THRESHOLD * self->plan.estimate.decoded_bytes[0])
        return VXM_OK;
    if (!self->explanation)
        VXM_TRY(open_spill(self, spill, error));
    self->course.results[0] = *spill;
    atomic_fetch_add(&self->course.monitor->total, self->course.progress_bytes);
    VXM_TRY(vxm_take_pass(self, &cpu,
                          input ? ": spill an operand, so as not to decompress it again and again"
                                : ": spill the input, so as not to decompress it again and again",
                          error));
    self->inputs[input] = (vxm_port){
        .reader = self->explanation ? (vxm_reader *)&plain : spill->reader, .image = spill->image};
    self->first_node = end;
    return VXM_OK;
}

vxm_status vxm_spill_inputs(vxm_performance *self, vxm_error *error)
{
    const vxm_job *job = self->job;
    bool compressed = false;
    for (int i = 0; i < job->input_count; i++)
        compressed |= self->inputs[i].reader->compressed;
    if (!compressed)
        return VXM_OK;
    VXM_TRY(vxm_plan_pass(self, &self->team, 0, job->node_count, self->results, error));
    double decoded[VXM_MOST_FEEDS] = {0};
    for (int f = 0; f < self->plan.pass.feed_count; f++)
        decoded[self->plan.pass.feeds[f].input] += self->plan.estimate.decoded_bytes[f];
    for (int i = 0; i < job->input_count; i++)
        VXM_TRY(spill_if_quicker(self, i, decoded[i], error));
    return VXM_OK;
}
