/* Writes a phantom to a file: an example of a callback source and a file sink. */
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "phantom.h"
#include "scan.h"

enum { LONGEST_AXIS = 1 << 20 };

static bool read_shape(char **words, int64_t shape[3])
{
    for (int axis = 0; axis < 3; axis++) {
        char *end;
        shape[axis] = strtoll(words[axis], &end, 10);
        if (*end || shape[axis] < 1 || shape[axis] > LONGEST_AXIS)
            return false;
    }
    return true;
}

static vxm_status write_image(vxm_image_info info, vxm_box_fn read, void *user, const char *path,
                              vxm_error *error)
{
    vxm_file_options writing = VXM_INIT(vxm_file_options);
    vxm_context_options running = VXM_INIT(vxm_context_options);
    writing.overwrite = 1;
    running.devices = "cpu";

    vxm_source *source = NULL;
    vxm_pipeline *copy = NULL;
    vxm_sink *sink = NULL;
    vxm_context *context = NULL;
    vxm_status status = vxm_source_from_callback(&info, read, user, &source, error);
    if (status == VXM_OK)
        status = vxm_pipeline_parse("", &copy, error);
    if (status == VXM_OK)
        status = vxm_sink_to_file(path, &writing, &sink, error);
    if (status == VXM_OK)
        status = vxm_context_create(&running, &context, error);
    if (status == VXM_OK)
        status = vxm_run(context, source, copy, sink, NULL, NULL, error);

    vxm_context_free(context);
    vxm_sink_free(sink);
    vxm_pipeline_free(copy);
    vxm_source_free(source);
    return status;
}

static vxm_status write_cells(const int64_t shape[3], const char *path, vxm_error *error)
{
    phantom *scene = phantom_create(shape);
    const vxm_status status =
        scene ? write_image(phantom_info(scene), phantom_read, scene, path, error)
              : VXM_ERROR_MEMORY;
    phantom_free(scene);
    return status;
}

int main(int argc, char **argv)
{
    const bool is_scan = argc > 1 && strcmp(argv[1], "--scan") == 0;
    argc -= is_scan;
    argv += is_scan;
    int64_t shape[3] = {is_scan ? 720 : 64, is_scan ? 32 : 1024, is_scan ? 512 : 1024};
    if ((argc != 2 && argc != 5) || argv[1][0] == '-' ||
        (argc == 5 && !read_shape(argv + 2, shape))) {
        fputs("usage: voxmill-phantom [--scan] OUTPUT.tif [FRAMES HEIGHT WIDTH]\n", stderr);
        return 2;
    }
    vxm_error error = {"out of memory"};
    const vxm_status status = is_scan
                                  ? write_image(scan_info(shape), scan_read, shape, argv[1], &error)
                                  : write_cells(shape, argv[1], &error);
    if (status != VXM_OK)
        fprintf(stderr, "voxmill-phantom: %s\n", error.message);
    return status != VXM_OK;
}
