/* vxm_warm_up: a dry run on arrays of untouched pages, which cost nothing however large. */
#include <sys/mman.h>

#include "run/job.h"

static vxm_status map_zeros(const vxm_image_info *info, vxm_array *array, vxm_error *error)
{
    void *pages = mmap(NULL, (size_t)vxm_image_bytes(info), PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    *array = (vxm_array){sizeof *array, .data = pages == MAP_FAILED ? NULL : pages};
    return array->data ? VXM_OK : VXM_FAIL_MEMORY(error);
}

static void unmap(const vxm_image_info *info, const vxm_array *array)
{
    if (array->data)
        munmap(array->data, (size_t)vxm_image_bytes(info));
}

static vxm_status dry_run(vxm_job *job, vxm_context *context, vxm_error *error)
{
    vxm_image_info infos[VXM_MAX_OUTPUTS];
    vxm_array arrays[VXM_MAX_OUTPUTS] = {{0}};
    vxm_sink *sinks[VXM_MAX_OUTPUTS] = {NULL};
    vxm_status status = VXM_OK;
    for (int r = 0; r < job->output_count && status == VXM_OK; r++) {
        infos[r] = vxm_info_of(job->outputs[r].value);
        status = map_zeros(&infos[r], &arrays[r], error);
        if (status == VXM_OK)
            status = job->outputs[r].value->kind == VXM_IMAGE_VALUE
                         ? vxm_sink_to_array(&infos[r], &arrays[r], &sinks[r], error)
                         : vxm_sink_to_report(NULL, 0, &sinks[r], error);
        job->outputs[r].sink = sinks[r];
    }
    vxm_monitor monitor = {.progress = NULL};
    vxm_report report = {.passes = 0};
    job->is_dry_run = true;
    if (status == VXM_OK)
        status = vxm_job_perform(job, context, &monitor, NULL, &report, error);
    vxm_report_clear(&report);
    for (int r = 0; r < VXM_MAX_OUTPUTS; r++) {
        vxm_sink_free(sinks[r]);
        unmap(&infos[r], &arrays[r]);
    }
    return status;
}

vxm_status vxm_warm_up(vxm_context *context, const vxm_image_info *info,
                       const vxm_pipeline *pipeline, vxm_error *error)
{
    VXM_REQUIRE(context && info && pipeline, error);
    vxm_image_info ours;
    vxm_array array;
    VXM_TRY(vxm_import_struct(&ours, sizeof ours, info, error));
    VXM_TRY(vxm_check_info(&ours, error));
    VXM_TRY(map_zeros(&ours, &array, error));
    vxm_source *source = NULL;
    vxm_status status = vxm_source_from_array(&ours, &array, &source, error);
    if (status == VXM_OK) {
        vxm_job job;
        status = vxm_job_init(&job, source, pipeline, NULL, error);
        if (status == VXM_OK)
            status = dry_run(&job, context, error);
        vxm_job_clear(&job);
    }
    vxm_source_free(source);
    unmap(&ours, &array);
    return status;
}
