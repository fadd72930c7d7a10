#include "run/job.h"

#include <stdlib.h>

/* However many threads there are, they share the memory bus. */
#define CPU_BYTES_PER_SECOND 30e9

vxm_status vxm_job_init(vxm_job *job, const vxm_source *source, const vxm_pipeline *pipeline,
                        const vxm_sink *sink, vxm_error *error)
{
    *job = (vxm_job){.pipeline = pipeline,
                     .inputs = {source},
                     .image = vxm_image_from_info(&source->info),
                     .result_count = 1};
    job->chain.image = job->image;
    VXM_TRY(vxm_job_bind(job, error));
    if (!sink)
        return VXM_OK;
    VXM_TRY(vxm_job_take_sink(job, sink, error));
    const char *path = job->sinks[0]->path;
    /* Every other format names its axes, or gives their places a meaning. */
    if (path && job->kind == VXM_IMAGES && !vxm_ends_with(path, ".npy"))
        return vxm_job_check_guessed_axes(job, path, error);
    return VXM_OK;
}

void vxm_job_clear(vxm_job *job)
{
    vxm_chain_clear(&job->chain);
    for (vxm_derivation *derived = job->derivations;
         derived < job->derivations + job->derivation_count; derived++) {
        vxm_chain_clear(&derived->chain);
        for (int m = 0; m < derived->more_count; m++)
            vxm_chain_clear(&derived->more[m]);
        free(derived->more);
    }
    /* One more may have been opened than was added. */
    for (int i = 0; i <= job->input_count && i < VXM_MAX_FEEDS; i++) {
        vxm_source_free(job->opened[i]);
        free(job->fields[i]);
    }
    for (int r = 0; r < job->result_count; r++)
        vxm_sink_free(job->named[r]);
    vxm_strings_clear(&job->warnings);
    vxm_measurements_clear(&job->findings.measurements);
    free(job->findings.note.data);
}

const vxm_image *vxm_job_read_image(const vxm_job *job)
{
    const int selections = vxm_count_selections(job->chain.nodes, job->chain.count);
    return selections ? &job->chain.nodes[selections - 1].out : &job->image;
}

vxm_image vxm_job_result(const vxm_job *job, int result)
{
    vxm_image image = job->chain.image;
    if (result)
        image.type = job->chain.nodes[job->chain.count - 1].more_results[result - 1].type;
    return image;
}

const char *vxm_job_result_name(const vxm_job *job, int result)
{
    if (!job->chain.count)
        return NULL;
    const vxm_node *last = &job->chain.nodes[job->chain.count - 1];
    return result ? last->more_results[result - 1].name : last->name;
}

vxm_grid vxm_job_grid(const vxm_job *job, int count, int axis)
{
    vxm_grid grid = {.step = 1, .count = job->image.shape[axis]};
    for (int n = 0; n < count; n++) {
        const vxm_node *node = &job->chain.nodes[n];
        vxm_footprint footprint = node->footprint[axis];
        const bool is_reduced = node->reduction.planes && node->reduction.axis == axis;
        axis = node->follows[axis];
        if (vxm_is_window(&footprint))
            continue;
        if (!footprint.step || is_reduced)
            footprint = (vxm_footprint){.step = grid.count, .width = grid.count};
        grid.first += grid.step * ((double)footprint.origin + (double)(footprint.width - 1) / 2);
        grid.step *= (double)footprint.step;
        grid.blends |= footprint.width > 1;
        grid.count = node->out.shape[axis];
        grid.dropped = !node->out.letter[axis];
    }
    return grid;
}

vxm_status vxm_job_metadata(const vxm_job *job, vxm_metadata *metadata, vxm_error *error)
{
    const vxm_source *source = job->inputs[0];
    vxm_grid grids[VXM_MAX_AXES];
    for (int a = 0; a < source->info.ndim; a++)
        grids[a] = vxm_job_grid(job, job->chain.count, job->image.order[a]);
    const vxm_reader *reader = source->reader;
    VXM_TRY(vxm_metadata_regrid(&reader->metadata, &reader->info, source->info.axes, grids,
                                metadata, error));
    /* A palette gives colours to the values as stored. */
    if (vxm_count_selections(job->chain.nodes, job->chain.count) < job->chain.count)
        metadata->display.palette_size = 0;
    return VXM_OK;
}

int vxm_job_readings(const vxm_job *job, int first)
{
    int readings = 0;
    for (int n = first; n < job->chain.count; n++) {
        const vxm_node *node = &job->chain.nodes[n];
        readings += node->surveys_sides ? 0 : node->surveys;
        for (int d = 0; d < job->derivation_count; d++)
            readings += job->derivations[d].node == n && job->derivations[d].from == VXM_OWN_INPUT;
        if (node->checkpoint)
            return readings + 1;
    }
    return readings + (job->kind == VXM_IMAGES);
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
    const int first = vxm_count_selections(job->chain.nodes, job->chain.count);
    *workload = (vxm_workload){.cuda_ordinal = -1};
    workload->bytes =
        (double)vxm_image_size(vxm_job_read_image(job)) + (double)vxm_image_size(&job->chain.image);
    for (int n = first; n < job->chain.count; n++)
        workload->operations += job->chain.nodes[n].operations *
                                (double)vxm_product(job->chain.nodes[n].in.shape, VXM_AXES);
    workload->operations *= vxm_job_readings(job, 0);
    workload->bytes *= vxm_job_readings(job, 0);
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
