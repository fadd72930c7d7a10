/* Subtracts the background of a stack, projects it into memory, and finds the brightest spot.
 *
 *     cc projection.c $(pkg-config --cflags --libs voxmill) -o projection
 *     ./projection stack.tif */
#include <stdio.h>
#include <stdlib.h>

#include <voxmill.h>

static void print_brightest(const float *pixels, size_t count, size_t width, size_t height)
{
    size_t brightest = 0;
    for (size_t i = 1; i < count; i++)
        if (pixels[i] > pixels[brightest])
            brightest = i;
    printf("brightest: %g at y=%zu x=%zu\n", pixels[brightest], brightest / width % height,
           brightest % width);
}

static vxm_status project(vxm_context *context, const vxm_source *source,
                          const vxm_pipeline *pipeline, vxm_error *error)
{
    vxm_image_info info = VXM_INIT(vxm_image_info);
    vxm_status status = vxm_result_info(source, pipeline, &info, error);
    if (status != VXM_OK)
        return status;
    size_t count = 1;
    for (int a = 0; a < info.ndim; a++)
        count *= (size_t)info.shape[a];

    vxm_array array = VXM_INIT(vxm_array);
    array.data = calloc(count, sizeof(float));
    if (!array.data) {
        snprintf(error->message, sizeof error->message, "out of memory");
        return VXM_ERROR_MEMORY;
    }
    vxm_sink *sink = NULL;
    status = vxm_sink_to_array(&info, &array, &sink, error);
    if (status == VXM_OK)
        status = vxm_run(context, source, pipeline, sink, NULL, NULL, error);
    if (status == VXM_OK)
        print_brightest(array.data, count, (size_t)info.shape[info.ndim - 1],
                        (size_t)info.shape[info.ndim - 2]);
    vxm_sink_free(sink);
    free(array.data);
    return status;
}

int main(int argc, char **argv)
{
    if (argc < 2) {
        fputs("usage: projection STACK.tif\n", stderr);
        return 2;
    }
    const char *steps = "subtract-background 1,5,5 ! project max ! convert float32";
    vxm_context *context = NULL;
    vxm_source *source = NULL;
    vxm_pipeline *pipeline = NULL;
    vxm_error error;
    const int failed =
        vxm_context_create(NULL, &context, &error) ||
        vxm_source_open((const char *const *)argv + 1, (size_t)argc - 1, NULL, &source, &error) ||
        vxm_pipeline_parse(steps, &pipeline, &error) || project(context, source, pipeline, &error);
    if (failed)
        fprintf(stderr, "%s\n", error.message);
    vxm_pipeline_free(pipeline);
    vxm_source_free(source);
    vxm_context_free(context);
    return failed;
}
