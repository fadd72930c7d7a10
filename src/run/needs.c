/* vxm_needed_ranges: the planner's walk from the result back to an input, for callers. */
#include "run/job.h"

_Static_assert(VXM_MAX_RANGES == VXM_MAX_SPAN_RANGES, "a span must fit the public struct");

static vxm_region whole(const vxm_image *image)
{
    vxm_region region;
    for (int a = 0; a < VXM_AXES; a++)
        region.along[a] = vxm_span_of(0, image->shape[a]);
    return region;
}

/* Along an axis where the image repeats, only its one index is needed. */
static vxm_ranges ranges_of(const vxm_region *region, const vxm_image *image)
{
    vxm_ranges ranges = VXM_INIT(vxm_ranges);
    for (int i = 0; i < image->ndim; i++) {
        const int a = image->order[i];
        const vxm_span span = image->shape[a] == 1 ? vxm_span_of(0, 1) : region->along[a];
        ranges.count[i] = span.range_count;
        for (int r = 0; r < span.range_count; r++) {
            ranges.start[i][r] = span.ranges[r].start;
            ranges.stop[i][r] = span.ranges[r].start + span.ranges[r].count;
        }
    }
    return ranges;
}

static vxm_status walk_back(const vxm_job *job, const char *operand, vxm_ranges *ranges,
                            vxm_error *error)
{
    const vxm_source *wanted = operand ? vxm_pipeline_bound(job->pipeline, operand) : NULL;
    vxm_region region = whole(&job->chain.image);
    int uses = 0;
    for (int n = job->chain.count - 1; n >= 0; n--) {
        const vxm_node *node = &job->chain.nodes[n];
        bool needs_all = (node->survey_bytes && !node->surveys_sides) || node->figure_count;
        for (const vxm_operand *side = node->operands; side < node->operands + node->operand_count;
             side++) {
            const bool derived = side->input >= VXM_MAX_FEEDS;
            const int input =
                derived ? job->derivations[side->input - VXM_MAX_FEEDS].from : side->input;
            needs_all |= input == VXM_OWN_INPUT;
            if (input < 0 || input >= VXM_MAX_FEEDS || job->inputs[input] != wanted)
                continue;
            const vxm_image image =
                derived ? vxm_image_from_info(&job->operands[input]) : side->image;
            const bool needs_whole = derived || side->whole || node->figure_count;
            const vxm_region all = whole(&image);
            *ranges = ranges_of(uses++ || needs_whole ? &all : &region, &image);
        }
        const vxm_region out = region;
        vxm_needed_region(node, &out, &region);
        if (needs_all)
            region = whole(&node->in);
    }
    /* One that a step has read for itself. */
    for (int i = 1; i < job->input_count && !uses; i++) {
        if (job->inputs[i] != wanted)
            continue;
        const vxm_image image = vxm_image_from_info(&job->operands[i]);
        const vxm_region all = whole(&image);
        *ranges = ranges_of(&all, &image);
        uses++;
    }
    if (!operand)
        *ranges = ranges_of(&region, &job->image);
    else if (!uses)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT, "the pipeline reads no bound image named %s",
                        operand);
    return VXM_OK;
}

vxm_status vxm_needed_ranges(const vxm_source *source, const vxm_pipeline *pipeline,
                             const char *operand, vxm_ranges *ranges, vxm_error *error)
{
    VXM_REQUIRE(source && pipeline && ranges, error);
    vxm_job job;
    vxm_ranges ours;
    vxm_status status = vxm_job_init(&job, source, pipeline, NULL, error);
    if (status == VXM_OK)
        status = walk_back(&job, operand, &ours, error);
    vxm_job_clear(&job);
    return status == VXM_OK ? vxm_export_struct(ranges, &ours, sizeof ours, error) : status;
}
