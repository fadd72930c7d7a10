/* A planned pass in words. */
#include <string.h>

#include "plan/batches.h"

static void explain_selections(const vxm_value *value, const vxm_value *stored, vxm_text *text)
{
    if (value == stored)
        return;
    explain_selections(value->node->input, stored, text);
    vxm_text_add(text, "%s (while reading) ! ", value->node->name);
}

static void explain_fused(const vxm_node *last, int count, vxm_text *text)
{
    if (count > 1)
        explain_fused(last->input->node, count - 1, text);
    vxm_text_add(text, "%s%s", count > 1 ? " + " : "", last->name);
}

/* Fused nodes are joined by +, and each branch has a line. */
static void explain_steps(const vxm_pass *pass, vxm_text *text)
{
    vxm_text_add(text, "  steps:   ");
    for (int s = 0; s < pass->stage_count; s++) {
        const vxm_stage *stage = &pass->stages[s];
        const vxm_edge input = stage->input;
        if (s && input.stage == s - 1)
            vxm_text_add(text, stage[-1].into_reduction ? " + " : " ! ");
        else if (s)
            vxm_text_add(text, "\n           ");
        if (input.stage == VXM_FEED) {
            explain_selections(pass->feeds[input.index].selected, pass->feeds[input.index].stored,
                               text);
        } else if (input.stage != s - 1) {
            vxm_text_add(text, "from %s ! ", pass->stages[input.stage].last->name);
        }
        explain_fused(stage->last ? stage->last : &stage->node, stage->node_count, text);
        if (vxm_reduces_globally(stage))
            vxm_text_add(text, " (statistics)");
    }
    vxm_text_add(text, "\n");
}

static void explain_tiles(const vxm_plan *plan, vxm_text *text)
{
    const vxm_pass *pass = &plan->pass;
    const vxm_image *in = pass->feeds[0].selected->image;
    vxm_image tile = pass->stages[pass->stage_count - 1].node.out, slab = *in;
    if (pass->branches && memcmp(tile.shape, pass->domain, sizeof tile.shape) != 0)
        tile = *in;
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
    vxm_text_add(text, "\n  input:   %lld slab%s a tile, of up to %s\n", (long long)slabs,
                 slabs == 1 ? "" : "s", vxm_image_string(&slab).text);
}

static long percent_more(double with, double without)
{
    return lround(100 * (with / without - 1));
}

void vxm_explain_plan(const vxm_plan *plan, vxm_text *text)
{
    const vxm_constraints *constraints = &plan->constraints;
    explain_steps(&plan->pass, text);
    explain_tiles(plan, text);
    if (constraints->rank_count > 1)
        vxm_text_add(text, "  ranks:   %d, which share the tiles in %lld batches\n",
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
