#include "run/job.h"

#include <stdlib.h>
#include <string.h>

/* However many threads there are, they share the memory bus. */
#define CPU_BYTES_PER_SECOND 30e9

static vxm_status add_input(vxm_job *job, const vxm_source *source, vxm_error *error)
{
    job->inputs[job->input_count++] = source;
    for (size_t i = 0; i < source->warnings.count; i++)
        VXM_TRY(vxm_strings_add(&job->warnings, error, "%s", source->warnings.items[i]));
    return VXM_OK;
}

static vxm_status open_operand(vxm_job *job, vxm_value *value, vxm_error *error)
{
    if (job->input_count == VXM_MOST_FEEDS)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT, "a pipeline names at most %d images",
                        VXM_MOST_FEEDS - 1);
    const vxm_source *source = vxm_pipeline_bound(job->pipeline, value->text);
    if (!source) {
        VXM_TRY(vxm_source_open(&value->text, 1, NULL, &job->opened[job->input_count], error));
        source = job->opened[job->input_count];
    }
    /* An operand whose file names its axes as the input's does is renamed as the input was. */
    vxm_image_info *info = &job->operands[job->input_count];
    *info = source->info;
    const vxm_source *input = job->inputs[0];
    const char *before = input->reader->info.axes;
    const int skipped = input->info.ndim - info->ndim;
    if (skipped >= 0 && !strcmp(info->axes, source->reader->info.axes) &&
        !strcmp(info->axes, before + skipped))
        VXM_TRY(vxm_rename_axes(info, input->info.axes + skipped, error));
    value->image = info;
    value->input = job->input_count;
    return add_input(job, source, error);
}

static vxm_status bind_step(vxm_job *job, vxm_invocation invocation, vxm_error *error)
{
    const vxm_step *step = invocation.step;
    if (job->result_count > 1)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "%s: the step before it has several results, and so ends the pipeline",
                        step->name);
    for (int p = 0; p < step->parameter_count; p++) {
        if (!vxm_names_image(&step->parameters[p], &invocation.values[p]))
            continue;
        const vxm_status status = open_operand(job, &invocation.values[p], error);
        if (status != VXM_OK) {
            vxm_prefix_message(error, step->name);
            return status;
        }
    }
    vxm_node *node = &job->nodes[job->node_count++];
    VXM_TRY(vxm_bind_node(&invocation, &job->result, node, &job->warnings, error));
    job->result = node->out;
    job->result_count = 1 + node->more_result_count;
    return VXM_OK;
}

vxm_status vxm_job_init(vxm_job *job, const vxm_source *source, const vxm_pipeline *pipeline,
                        const vxm_sink *const *sinks, int sink_count, vxm_error *error)
{
    *job = (vxm_job){
        .pipeline = pipeline, .image = vxm_image_from_info(&source->info), .result_count = 1};
    job->result = job->image;
    job->nodes = calloc((size_t)pipeline->step_count + 1, sizeof *job->nodes);
    if (!job->nodes)
        return VXM_FAIL_MEMORY(error);
    VXM_TRY(add_input(job, source, error));
    for (int s = 0; s < pipeline->step_count; s++)
        VXM_TRY(bind_step(job, pipeline->steps[s], error));
    if (sinks && sink_count != job->result_count)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT, "the pipeline has %d results, for %d outputs",
                        job->result_count, sink_count);
    for (int r = 0; sinks && r < sink_count; r++) {
        const vxm_image result = vxm_job_result(job, r);
        const vxm_image_info info = vxm_image_to_info(&result);
        job->sinks[r] = sinks[r];
        VXM_TRY(vxm_sink_check(sinks[r], &info, job->inputs, job->input_count, error));
    }
    return VXM_OK;
}

void vxm_job_clear(vxm_job *job)
{
    for (int n = 0; n < job->node_count; n++)
        free(job->nodes[n].table);
    free(job->nodes);
    for (int i = 0; i < job->input_count; i++)
        vxm_source_free(job->opened[i]);
    vxm_strings_clear(&job->warnings);
}

const vxm_image *vxm_job_read_image(const vxm_job *job)
{
    const int selections = vxm_count_selections(job->nodes, job->node_count);
    return selections ? &job->nodes[selections - 1].out : &job->image;
}

vxm_image vxm_job_result(const vxm_job *job, int result)
{
    vxm_image image = job->result;
    if (result)
        image.type = job->nodes[job->node_count - 1].more_results[result - 1].type;
    return image;
}

static vxm_status note_resident(const vxm_resident *resident, int *ordinal, vxm_error *error)
{
    if (resident->array.memory != VXM_MEMORY_CUDA)
        return VXM_OK;
    if (*ordinal >= 0 && *ordinal != resident->cuda_ordinal)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "the arrays lie on cuda:%d and cuda:%d: move them to one device", *ordinal,
                        resident->cuda_ordinal);
    *ordinal = resident->cuda_ordinal;
    return VXM_OK;
}

vxm_status vxm_job_workload(const vxm_job *job, const vxm_context *context, vxm_workload *workload,
                            vxm_error *error)
{
    const int first = vxm_count_selections(job->nodes, job->node_count);
    *workload = (vxm_workload){.cuda_ordinal = -1};
    workload->bytes =
        (double)vxm_image_size(vxm_job_read_image(job)) + (double)vxm_image_size(&job->result);
    for (int n = first; n < job->node_count; n++)
        workload->operations +=
            job->nodes[n].operations * (double)vxm_product(job->nodes[n].in.shape, VXM_AXES);
    workload->cpu_seconds =
        fmax(workload->operations / (1e9 * VXM_THREAD_OPERATIONS_PER_NS * context->threads),
             workload->bytes / CPU_BYTES_PER_SECOND);
    for (int i = 0; i < job->input_count; i++)
        VXM_TRY(note_resident(&job->inputs[i]->resident, &workload->cuda_ordinal, error));
    for (int r = 0; r < job->result_count; r++)
        if (job->sinks[r])
            VXM_TRY(note_resident(&job->sinks[r]->resident, &workload->cuda_ordinal, error));
    return VXM_OK;
}
