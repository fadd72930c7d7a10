#include "run/job.h"

#include <stdlib.h>

/* However many threads there are, they share the memory bus. */
#define CPU_BYTES_PER_SECOND 30e9

void vxm_job_prepare(vxm_job *job, const vxm_source *source, const vxm_pipeline *pipeline,
                     const vxm_sink *sink)
{
    *job = (vxm_job){
        source, pipeline, sink, .graph = {.warnings = &job->warnings, .searches = &job->searches},
        .searches = {pipeline->answers, pipeline->answer_count, .wanted = VXM_NO_SEARCH}};
}

vxm_status vxm_job_init(vxm_job *job, const vxm_source *source, const vxm_pipeline *pipeline,
                        const vxm_sink *sink, vxm_error *error)
{
    vxm_job_prepare(job, source, pipeline, sink);
    return vxm_job_bind(job, error);
}

void vxm_job_clear(vxm_job *job)
{
    /* One more may have been opened than was added. */
    for (int i = 0; i <= job->input_count && i < VXM_MAX_INPUTS; i++) {
        vxm_source_free(job->inputs[i].opened);
        free(job->inputs[i].frames);
    }
    for (int i = 0; i < job->output_count; i++)
        vxm_sink_free(job->outputs[i].made);
    vxm_cone_clear(&job->live);
    vxm_graph_clear(&job->graph);
    vxm_strings_clear(&job->warnings);
    free(job->own_answers);
}

const vxm_sink *vxm_first_file_sink(const vxm_job *job)
{
    for (int i = 0; i < job->output_count; i++)
        if (job->outputs[i].sink && job->outputs[i].sink->path)
            return job->outputs[i].sink;
    return job->beside;
}

bool vxm_waits_for_data(const vxm_node *node)
{
    bool waits = false;
    for (int n = 0; n < node->operand_count; n++) {
        const vxm_value *value = node->operands[n].value;
        while (value->node->op->selects)
            value = value->node->input;
        waits |= !vxm_is_voxelwise(node, &node->operands[n]) && value->node->input &&
                 vxm_facts_of(value)->is_data;
    }
    for (int n = 0; n < node->need_count; n++)
        waits |= node->needs[n]->kind == VXM_IMAGE_VALUE && vxm_facts_of(node->needs[n])->is_data;
    return waits;
}

int vxm_job_readings(const vxm_job *job)
{
    bool waits = false, writes_images = false;
    int reductions = 0;
    for (int n = 0; n < job->live.node_count; n++) {
        const vxm_node *node = job->live.nodes[n];
        reductions += node->op->kind == VXM_GLOBAL_REDUCTION && vxm_facts_of(node->input)->is_data;
        waits |= vxm_waits_for_data(node);
    }
    for (int i = 0; i < job->output_count; i++)
        writes_images |= job->outputs[i].value->kind == VXM_IMAGE_VALUE;
    return reductions + waits + writes_images;
}

int64_t vxm_job_read_bytes(const vxm_job *job)
{
    const vxm_value *read = job->inputs[0].value;
    for (int n = 0; n < job->live.node_count; n++) {
        const vxm_node *node = job->live.nodes[n];
        if (node->input == read && !node->op->selects)
            break;
        if (node->input == read)
            read = node->results[0];
    }
    return vxm_image_size(read->image);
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
    *workload = (vxm_workload){.bytes = (double)vxm_job_read_bytes(job), .cuda_ordinal = -1};
    for (int i = 0; i < job->output_count; i++)
        workload->bytes += (double)vxm_image_size(job->outputs[i].value->image);
    for (int n = 0; n < job->live.node_count; n++) {
        const vxm_node *node = job->live.nodes[n];
        if (node->input && !node->op->selects && !node->renames && node->op != &vxm_copy_operator)
            workload->operations +=
                node->operations * (double)vxm_product(node->in.shape, VXM_AXES);
    }
    const int readings = vxm_job_readings(job);
    workload->operations *= readings;
    workload->bytes *= readings;
    workload->cpu_seconds =
        fmax(workload->operations / (1e9 * VXM_THREAD_OPERATIONS_PER_NS * context->threads),
             workload->bytes / CPU_BYTES_PER_SECOND);
    for (int i = 0; i < job->input_count; i++)
        VXM_TRY(note_resident(&job->sources[i]->resident, &workload->cuda_ordinal, error));
    for (int r = 0; r < job->output_count; r++)
        if (job->outputs[r].sink)
            VXM_TRY(note_resident(&job->outputs[r].sink->resident, &workload->cuda_ordinal, error));
    return VXM_OK;
}

vxm_status vxm_job_await_streams(const vxm_job *job, vxm_error *error)
{
    const vxm_resident *last = NULL;
    for (int i = 0; i < job->input_count + job->output_count; i++) {
        const vxm_resident *resident = i < job->input_count
                                           ? &job->sources[i]->resident
                                           : &job->outputs[i - job->input_count].sink->resident;
        if (resident->array.memory != VXM_MEMORY_CUDA ||
            (last && last->array.stream == resident->array.stream))
            continue;
        VXM_TRY(vxm_cuda_await_stream(resident->cuda_ordinal, resident->array.stream, error));
        last = resident;
    }
    return VXM_OK;
}
