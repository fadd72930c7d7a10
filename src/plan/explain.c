/* A planned pass in words. */
#include "plan/batches.h"

static void explain_steps(const vxm_pass *pass, const vxm_node *nodes, vxm_text *text)
{
    vxm_text_add(text, "  steps:   ");
    for (int n = 0; n < pass->selected_count; n++)
        vxm_text_add(text, "%s (while reading) ! ", nodes++->step->name);
    for (int s = 0; s < pass->stage_count; s++) {
        const vxm_stage *stage = &pass->stages[s];
        const char *joint = !s ? "" : pass->stages[s - 1].into_reduction ? " + " : " ! ";
        vxm_text_add(text, "%s%s%s", joint, stage->node.step->name,
                     stage->surveys ? " (survey)" : "");
        for (int n = 1; n < stage->step_count; n++)
            vxm_text_add(text, " + %s", nodes[n].step->name);
        nodes += stage->step_count;
    }
    vxm_text_add(text, "\n");
}

static void explain_tiles(const vxm_plan *plan, vxm_text *text)
{
    const vxm_pass *pass = &plan->pass;
    const vxm_image *in = &pass->stages[0].node.in;
    vxm_image tile = pass->stages[pass->stage_count - 1].node.out, slab = *in;
    for (int a = 0; a < VXM_AXES; a++) {
        tile.shape[a] = pass->tile[a];
        slab.shape[a] = plan->extents.of[0][a].largest;
    }
    vxm_text_add(text, "  tiles:   %lld of %s", (long long)vxm_tile_count(pass),
                 vxm_image_string(&tile).text);
    const char *joint = ", split in ";
    for (int i = 0; i < in->ndim; i++) {
        const int a = in->order[i];
        if (plan->extents.of[0][a].cuts > 1) {
            vxm_text_add(text, "%s%c", joint, in->letter[a]);
            joint = ", ";
        }
    }
    const int64_t slabs = vxm_slabs_per_tile(pass);
    vxm_text_add(text, "\n  input:   %lld piece%s a tile, of up to %s\n", (long long)slabs,
                 slabs == 1 ? "" : "s", vxm_image_string(&slab).text);
}

static long percent_more(double with, double without)
{
    return lround(100 * (with / without - 1));
}

void vxm_explain_plan(const vxm_plan *plan, const vxm_node *nodes, vxm_text *text)
{
    const vxm_constraints *constraints = &plan->constraints;
    explain_steps(&plan->pass, nodes, text);
    explain_tiles(plan, text);
    if (constraints->rank_count > 1)
        vxm_text_add(text, "  ranks:   %d, which share the tiles in %lld lots\n",
                     constraints->rank_count, (long long)vxm_choose_batches(plan).count);
    vxm_text_add(text, "  halo:    %ld%% more read, %ld%% more computed\n",
                 percent_more(plan->estimate.read_bytes, plan->uncut.read_bytes),
                 percent_more(plan->estimate.operations, plan->uncut.operations));
    int64_t host_bytes = 0;
    for (int w = 0; w < constraints->worker_count; w++) {
        const vxm_budget *worker = &constraints->workers[w];
        vxm_requirement requirement;
        vxm_measure_requirement(&plan->pass, constraints, &plan->extents, w, &requirement);
        host_bytes += requirement.host_bytes;
        vxm_text_add(text, "  device:  %s (%s), ", worker->device->id, worker->device->name);
        if (worker->device->runs_on_host)
            vxm_text_add(text, "%d thread%s, ", constraints->compute_threads,
                         constraints->compute_threads == 1 ? "" : "s");
        vxm_text_add(text, "%s of buffers\n", vxm_size_string(requirement.device_bytes).text);
    }
    vxm_text_add(text, "  memory:  %s of %s on the host\n", vxm_size_string(host_bytes).text,
                 vxm_size_string(constraints->host_memory).text);
}
