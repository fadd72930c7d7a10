#include "system/sample_files.h"

#include <stdlib.h>
#include <sys/stat.h>

#include "system/folders.h"
#include "system/hdf5_files.h"

typedef struct handles {
    vxm_pipeline *pipeline;
    vxm_source *source;
    vxm_sink *sink;
    vxm_context *context;
    vxm_report *report;
} handles;

/* Takes over `source`, which stands in for the job's input unless it is NULL. */
static vxm_status run_on(vxm_source *source, const file_job *job, phrase *said, vxm_error *error)
{
    const vxm_open_options opening = {sizeof opening, .raw = job->raw};
    const vxm_file_options writing = {
        sizeof writing,         !job->spares_older,    job->compress,        job->version,
        .resume = job->resumes, .levels = job->levels, .chunks = job->chunks};
    const vxm_context_options running = {sizeof running, "cpu", job->memory ? job->memory : 1 << 28,
                                         .threads = job->threads ? job->threads : 1};
    const char *text = job->pipeline ? job->pipeline : "";
    handles held = {.source = source};
    vxm_status status = *text == '@' ? vxm_pipeline_load(text + 1, &held.pipeline, error)
                                     : vxm_pipeline_parse(text, &held.pipeline, error);
    if (status == VXM_OK && !source)
        status = vxm_source_open(&job->input, 1, &opening, &held.source, error);
    if (status == VXM_OK)
        status = vxm_sink_to_file(job->output, &writing, &held.sink, error);
    if (status == VXM_OK)
        status = vxm_context_create(&running, &held.context, error);
    if (status == VXM_OK)
        status = vxm_run(held.context, held.source, held.pipeline, held.sink,
                         job->run.size ? &job->run : NULL, &held.report, error);
    if (status == VXM_OK && said) {
        *said = phrase_of("%d passes", vxm_report_passes(held.report));
        for (size_t w = 0; vxm_report_warning(held.report, w); w++)
            phrase_add(said, "; %s", vxm_report_warning(held.report, w));
    }
    vxm_report_free(held.report);
    vxm_context_free(held.context);
    vxm_sink_free(held.sink);
    vxm_source_free(held.source);
    vxm_pipeline_free(held.pipeline);
    return status;
}

vxm_status run_file_job(const file_job *job, phrase *said, vxm_error *error)
{
    return run_on(NULL, job, said, error);
}

static void save(const uint16_t *voxels, const int64_t *shape, const file_job *job)
{
    const vxm_image_info info = {
        sizeof info, VXM_UINT16, 3, "zyx", {shape[0], shape[1], shape[2]}, {2, 0.5, 0.25}, "mm"};
    const vxm_array array = {sizeof array, .data = (void *)voxels};
    vxm_source *source;
    vxm_error error;
    if (vxm_source_from_array(&info, &array, &source, &error) != VXM_OK ||
        run_on(source, job, NULL, &error) != VXM_OK)
        give_up("%s", error.message);
}

void write_sample_files(void)
{
    static const int64_t shape[] = {3, 12, 16}, deep[] = {4, 64, 64};
    static const file_job copies[] = {
        {.output = "in/plain.tif"},
        {.output = "in/packed.tif", .compress = "deflate"},
        {.output = "in/stack.ome.tif"},
        {.output = "in/plain.h5"},
        {.output = "in/packed.h5", .compress = "deflate"},
        {.output = "in/two.zarr", .version = "2", .compress = "none"},
        {.output = "in/three.zarr", .version = "3", .compress = "zstd"},
        {.output = "in/plain.nii"},
        {.output = "in/packed.nii.gz"},
        {.output = "in/echoes/e1.nii"},
        {.output = "in/echoes/e2.nii"},
        {.output = "in/stack.npy"},
        {.output = "in/stack.mrc"},
        {.output = "in/frame.png", .pipeline = "project max"},
        {.output = "in/flat.tif", .pipeline = "add 5000"},
        {.output = "in/tiffs/f{z}.tif"},
        {.output = "in/pngs/f{z}.png"},
        {.output = "in/hdf5s/f{z}.h5", .compress = "deflate"},
    };
    const int64_t count = deep[0] * deep[1] * deep[2];
    uint16_t *voxels = allocate(count, sizeof *voxels);
    dice d = {1};
    for (int64_t i = 0; i < count; i++)
        voxels[i] = (uint16_t)dice_between(&d, 10, 4000);
    for (size_t c = 0; c < COUNT_OF(copies); c++)
        save(voxels, shape, &copies[c]);
    save(voxels, deep, &(file_job){.output = "in/deep.tif", .compress = "zstd"});
    write_file("in/stack.raw", voxels, (size_t)(shape[0] * shape[1] * shape[2]) * sizeof *voxels);
    write_plain_chunks("in/chunks.h5", voxels, shape);
    write_external("in/external.h5", "in/external.bin", voxels, shape);
    write_virtual("in/virtual.h5", "chunks.h5", shape);
    write_scan("in/scan.h5", voxels, shape);
    free(voxels);
    write_text("in/plain.json",
               "{\"EchoTime\": 0.30000000000000004, \"SliceTiming\": [0, 0.5, 1]}");
    write_text("in/echoes/e1.json", "{\"EchoTime\": 0.01, \"FlipAngle\": 90}");
    write_text("in/echoes/e2.json", "{\"EchoTime\": 0.02, \"FlipAngle\": 90}");
    write_text("in/table.csv", "1,2,3\n4,5,7\n9,1,1\n");
    write_text("in/list.txt", "tiffs/f2.tif\ntiffs/f0.tif\ntiffs/f1.tif\n");
    write_text("in/steps.txt", "# Caf\xe9, as Notepad saves it\r\nmedian 3\r\nbin 2\r\n");
}
