/* Slabs in a pass that branches: which stages run beside an ordered reduction, and which after it.
 */
#include <string.h>

#include "plan/pass.h"

/* Edge -1 is the stage's first input, and the others are its operands. */
static vxm_edge edge_of(const vxm_stage *stage, int edge)
{
    return edge < 0 ? stage->input : stage->operands[edge];
}

static void time_forwards(vxm_pass *pass, const vxm_stage *sliced)
{
    const vxm_reduction *reduction = &sliced->node.reduction;
    for (vxm_stage *stage = pass->stages; stage < pass->stages + pass->stage_count; stage++) {
        const bool shares_axis = vxm_reduces_in_order(stage) &&
                                 stage->node.reduction.axis == reduction->axis &&
                                 !stage->node.reduction.entries && !reduction->entries;
        stage->timing = stage == sliced || shares_axis ? VXM_ACCUMULATES : VXM_STREAMS;
        for (int e = -1; e < stage->node.operand_count; e++) {
            const int from = edge_of(stage, e).stage;
            if (from != VXM_FEED && pass->stages[from].timing != VXM_STREAMS)
                stage->timing = VXM_WAITS;
        }
    }
}

/* A stage that only serves waiting ones waits too. False if an image serves both kinds. */
static bool time_backwards(vxm_pass *pass)
{
    enum { EARLY = 1, LATE = 2 };
    uint8_t users[VXM_MAX_FEEDS + VXM_MAX_STAGES] = {0};
    for (int s = pass->stage_count - 1; s >= 0; s--) {
        vxm_stage *stage = &pass->stages[s];
        if (stage->timing == VXM_STREAMS && users[pass->feed_count + s] == LATE)
            stage->timing = VXM_WAITS;
        for (int e = -1; e < stage->node.operand_count; e++)
            users[vxm_region_number(pass, edge_of(stage, e))] |=
                stage->timing == VXM_WAITS ? LATE : EARLY;
    }
    return !memchr(users, EARLY | LATE, sizeof users);
}

static bool slice(vxm_pass *pass, vxm_stage *sliced)
{
    time_forwards(pass, sliced);
    if (sliced->timing != VXM_ACCUMULATES || !time_backwards(pass))
        return false;
    /* Every end and every reduction must have something in every slab. */
    const int64_t length = vxm_reduction_length(&sliced->node);
    int64_t shortest = VXM_MAX_BRANCHING_CUTS;
    bool streams = false;
    for (const vxm_stage *stage = pass->stages; stage < pass->stages + pass->stage_count; stage++) {
        if (stage->timing == VXM_ACCUMULATES)
            shortest = vxm_min(shortest, vxm_reduction_length(&stage->node));
        if (stage->timing == VXM_STREAMS && stage->last_use < 0) {
            shortest = vxm_min(shortest, stage->box.count[sliced->node.reduction.axis]);
            streams = true;
        }
    }
    /* Slabs of a list's entries all hold the same voxels, so nothing can stream beside them. */
    if (streams && sliced->node.reduction.entries)
        return false;
    sliced->is_sliced = true;
    sliced->smallest_depth = vxm_ceil_div(length, shortest);
    pass->sliced = (int)(sliced - pass->stages);
    pass->streams = streams;
    return true;
}

void vxm_slice_branches(vxm_pass *pass)
{
    /* The outermost axis first, since its slabs are whole frames. */
    for (int a = 0; a < VXM_AXES; a++)
        for (vxm_stage *stage = pass->stages; stage < pass->stages + pass->stage_count; stage++)
            if (vxm_reduces_in_order(stage) && stage->node.reduction.axis == a &&
                slice(pass, stage))
                return;
    for (int s = 0; s < pass->stage_count; s++)
        pass->stages[s].timing = VXM_UNSLICED;
}
