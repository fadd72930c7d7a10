/* Opening an output: a series, or one file that grows under a temporary name. */
#include <stdlib.h>
#include <string.h>

#include "io/series.h"
#include "io/staging.h"

typedef struct staged_file {
    vxm_writer writer;
    vxm_writer *content;
    vxm_file_request request;
    vxm_strings texts; /* those of the request */
    bool overwrite;
    char *folder;
    vxm_partial_file partial;
    vxm_strings made_folders;
} staged_file;

static vxm_status write_box(vxm_writer *writer, const vxm_box *box, const void *data,
                            const int64_t *strides, const vxm_crew *crew, vxm_error *error)
{
    vxm_writer *content = ((staged_file *)writer)->content;
    return content->ops->write(content, box, data, strides, crew, error);
}

static vxm_status commit(vxm_writer *writer, const vxm_crew *crew, vxm_error *error)
{
    staged_file *staged = (staged_file *)writer;
    VXM_TRY(staged->content->ops->commit(staged->content, crew, error));
    if (crew && crew->cancel && atomic_load(crew->cancel))
        return VXM_FAIL_CANCELLED(error);
    VXM_TRY(
        vxm_partial_file_publish(&staged->partial, staged->request.name, staged->overwrite, error));
    vxm_strings_clear(&staged->made_folders);
    return VXM_OK;
}

static void close_staged(vxm_writer *writer)
{
    staged_file *staged = (staged_file *)writer;
    if (staged->content)
        staged->content->ops->close(staged->content);
    vxm_partial_file_close(&staged->partial);
    vxm_remove_folders(&staged->made_folders);
    vxm_strings_clear(&staged->texts);
    free(staged->folder);
    free(staged);
}

static const vxm_writer_ops staged_ops = {write_box, commit, close_staged};

static vxm_status begin_file(staged_file *staged, const char *path,
                             const vxm_output_request *request, const vxm_format *format,
                             vxm_strings *warnings, vxm_error *error)
{
    staged->folder = vxm_folder_of(path);
    if (!staged->folder)
        return VXM_FAIL_MEMORY(error);
    VXM_TRY(vxm_strings_add(&staged->texts, error, "%s", path));
    VXM_TRY(vxm_strings_add(&staged->texts, error, "%s", request->compress));
    VXM_TRY(vxm_strings_add(&staged->texts, error, "%s", request->pipeline));
    VXM_TRY(vxm_strings_add(&staged->texts, error, "%s", request->note));
    staged->request = (vxm_file_request){.name = staged->texts.items[0],
                                         .folder = staged->folder,
                                         .compress = staged->texts.items[1],
                                         .pipeline = staged->texts.items[2],
                                         .note = staged->texts.items[3],
                                         .info = request->info};
    vxm_file file = {0};
    VXM_TRY(vxm_partial_file_create(&staged->partial, staged->folder, path, &staged->made_folders,
                                    &file, error));
    VXM_TRY(format->ops->create(&file, &staged->request, warnings, &staged->content, error));
    staged->writer.codec_bytes = staged->content->codec_bytes;
    return VXM_OK;
}

static vxm_status open_file(const char *path, const vxm_output_request *request,
                            const vxm_format *format, vxm_strings *warnings, vxm_writer **writer,
                            vxm_error *error)
{
    VXM_TRY(vxm_check_replaceable(path, request, error));
    staged_file *staged = calloc(1, sizeof *staged);
    if (!staged)
        return VXM_FAIL_MEMORY(error);
    staged->writer.ops = &staged_ops;
    staged->overwrite = request->overwrite;
    const vxm_status status = begin_file(staged, path, request, format, warnings, error);
    if (status == VXM_OK)
        *writer = &staged->writer;
    else
        close_staged(&staged->writer);
    return status;
}

vxm_status vxm_output_check(const char *path, const char *compress, vxm_error *error)
{
    const vxm_format *format;
    VXM_TRY(vxm_format_for_output(path, compress ? compress : "none", &format, error));
    vxm_name_pattern pattern;
    const vxm_status status = vxm_name_pattern_parse(path, &pattern, error);
    vxm_strings_clear(&pattern.texts);
    return status;
}

vxm_status vxm_writer_open(const vxm_output_request *request, vxm_strings *warnings,
                           vxm_writer **writer, vxm_error *error)
{
    vxm_output_request full = *request;
    full.compress = full.compress ? full.compress : "none";
    full.pipeline = full.pipeline ? full.pipeline : "";
    full.note = full.note ? full.note : "";
    const vxm_format *format;
    VXM_TRY(vxm_format_for_output(full.path, full.compress, &format, error));
    vxm_name_pattern pattern;
    vxm_status status = vxm_name_pattern_parse(full.path, &pattern, error);
    if (status == VXM_OK && pattern.field_count)
        status = vxm_series_writer_open(&full, format, warnings, writer, error);
    else if (status == VXM_OK)
        status = open_file(pattern.texts.items[0], &full, format, warnings, writer, error);
    vxm_strings_clear(&pattern.texts);
    return status;
}
