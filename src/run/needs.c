/* vxm_needed_ranges: the planner's walk from the result back to an input, for callers. */
#include <stdlib.h>
#include <string.h>

#include "run/job.h"

_Static_assert(VXM_MAX_RANGES == VXM_MAX_SPAN_RANGES, "a span must fit the public struct");

static vxm_ranges ranges_of(const vxm_region *region, const vxm_image *image)
{
    vxm_ranges ranges = VXM_INIT(vxm_ranges);
    for (int i = 0; i < image->ndim; i++) {
        const int a = image->order[i];
        const vxm_span span = region->along[a];
        ranges.count[i] = span.range_count;
        for (int r = 0; r < span.range_count; r++) {
            ranges.start[i][r] = span.ranges[r].start;
            ranges.stop[i][r] = span.ranges[r].start + span.ranges[r].count;
        }
    }
    return ranges;
}

static vxm_status find_ranges(const vxm_job *job, const char *operand, vxm_ranges *ranges,
                              vxm_error *error)
{
    int i = 0;
    while (operand && i < job->input_count &&
           !(job->inputs[i].text && !strcmp(job->inputs[i].text, operand) &&
             vxm_pipeline_bound(job->pipeline, operand)))
        i++;
    if (i == job->input_count)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT, "the pipeline reads no bound image named %s",
                        operand);
    const vxm_goal goal = vxm_job_goal(job);
    vxm_region *regions;
    VXM_TRY(vxm_find_needed_regions(&goal, false, &regions, error));
    const vxm_value *input = job->inputs[i].value;
    /* A column is read whole, and a search may look anywhere. */
    for (int a = 0; a < VXM_AXES && (job->inputs[i].is_column || vxm_has_open_search(job)); a++)
        regions[input->id].along[a] = vxm_span_of(0, input->image->shape[a]);
    *ranges = ranges_of(&regions[input->id], input->image);
    free(regions);
    return VXM_OK;
}

vxm_status vxm_needed_ranges(const vxm_source *source, const vxm_pipeline *pipeline,
                             const char *operand, vxm_ranges *ranges, vxm_error *error)
{
    VXM_REQUIRE(source && pipeline && ranges, error);
    vxm_job job;
    vxm_ranges ours;
    vxm_status status = vxm_job_describe(&job, source, pipeline, false, error);
    if (status == VXM_OK)
        status = find_ranges(&job, operand, &ours, error);
    vxm_job_clear(&job);
    return status == VXM_OK ? vxm_export_struct(ranges, &ours, sizeof ours, error) : status;
}
