/* Opening an output: a series, a store, or one file that grows under a temporary name. */
#include <stdlib.h>
#include <string.h>

#include "io/formats/registry.h"
#include "io/layout/staged_file.h"
#include "io/meta/provenance.h"
#include "io/output/positions.h"
#include "io/output/series.h"

typedef struct output {
    vxm_writer writer;
    vxm_writer *content;
    const vxm_format *format;
    vxm_output_name name;
    vxm_file_request request;
    vxm_strings texts; /* those of the request */
    char *rescale, *found, *folder;
    vxm_write_buffers buffers; /* unused if it is part of a larger output */
    vxm_staged_file staged;    /* for a single file; it owns the content then */
} output;

static vxm_status write_box(vxm_writer *writer, const vxm_box *box, const void *data,
                            const int64_t *strides, const vxm_threads *threads, vxm_error *error)
{
    vxm_writer *content = ((output *)writer)->content;
    if (writer->is_finished)
        return VXM_OK;
    return content->ops->write(content, box, data, strides, threads, error);
}

static vxm_status content_holds(vxm_writer *writer, const vxm_box *box, const vxm_threads *threads,
                                bool *holds, vxm_error *error)
{
    return vxm_writer_holds(((output *)writer)->content, box, threads, holds, error);
}

static vxm_status commit(vxm_writer *writer, const vxm_threads *threads, vxm_error *error)
{
    output *self = (output *)writer;
    VXM_TRY(vxm_commit_together(&writer, 1, threads, error));
    /* The caller's next commit may need the lock of the same HDF5 file. */
    vxm_staged_file_release(&self->staged);
    return VXM_OK;
}

static void close_output(vxm_writer *writer)
{
    output *self = (output *)writer;
    /* On a network file system, an open file keeps its folder from being removed. */
    vxm_file_close(&self->buffers.file);
    if (self->content && !self->staged.content)
        self->content->ops->close(self->content);
    vxm_staged_file_close(&self->staged);
    vxm_buffers_clear(&self->buffers);
    vxm_strings_clear(&self->texts);
    vxm_output_name_clear(&self->name);
    free(self->rescale);
    free(self->found);
    free(self->folder);
    free(self);
}

static const vxm_writer_ops output_ops = {write_box, commit, close_output};

static vxm_status take_request(output *self, const vxm_output_request *request, vxm_error *error)
{
    static const vxm_metadata no_metadata;
    const char *const texts[] = {request->compress, request->version, request->pipeline};
    for (size_t i = 0; i < VXM_COUNT_OF(texts); i++)
        VXM_TRY(vxm_strings_add(&self->texts, error, "%s", texts[i] ? texts[i] : ""));
    VXM_TRY(vxm_output_name_parse(request->path, &self->name, error));
    const bool is_series = self->name.pattern.field_count;
    self->request =
        (vxm_file_request){.name = is_series ? self->name.file : self->name.pattern.texts.items[0],
                           .part = self->name.part,
                           .compress = self->texts.items[0],
                           .version = self->texts.items[1],
                           .layout = request->layout,
                           .buffers = request->buffers ? request->buffers : &self->buffers,
                           .rank_count = request->rank_count,
                           .pipeline = self->texts.items[2],
                           .overwrite = request->overwrite,
                           .info = request->info,
                           .metadata = request->metadata ? request->metadata : &no_metadata,
                           .image_keys = request->image_keys,
                           .resumption = request->resumption};
    VXM_TRY(vxm_format_for_output(self->name.file, self->request.compress, self->request.version,
                                  &self->format, error));
    for (int f = 0; f < self->name.pattern.field_count && self->format->is_folder; f++)
        if (self->name.pattern.fields[f].letter != 'p')
            return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                            "%s: a %s store holds all axes but p: leave out the field {%c}",
                            request->path, self->format->title,
                            self->name.pattern.fields[f].letter);
    return VXM_OK;
}

static vxm_status look_for_marker(output *self, vxm_error *error)
{
    const vxm_file_request *request = &self->request;
    bool *finished = &self->writer.is_finished;
    if (self->format->ops->is_finished)
        return self->format->ops->is_finished(request, finished, error);
    return vxm_judge_marker(vxm_find_marker(request->name).text, request->name,
                            &request->resumption, request->overwrite, finished, error);
}

static vxm_status begin(output *self, const vxm_output_request *request, vxm_strings *warnings,
                        vxm_error *error)
{
    self->buffers = VXM_WRITE_BUFFERS(request->waiting_bytes);
    VXM_TRY(take_request(self, request, error));
    if (self->name.pattern.field_count && self->format->is_folder) {
        vxm_output_request stores = *request;
        stores.path = self->name.file;
        stores.metadata = self->request.metadata;
        stores.buffers = self->request.buffers;
        return vxm_positions_writer_open(&stores, &self->name.pattern, warnings, &self->content,
                                         error);
    }
    VXM_TRY(vxm_rescale_limits(request->found, &self->rescale, error));
    VXM_TRY(vxm_found_json(request->found, &self->found, error));
    self->request.rescale = self->rescale;
    self->request.found = self->found;
    const vxm_format_ops *ops = self->format->ops;
    if (self->name.pattern.field_count) {
        vxm_output_request files = *request;
        files.path = self->name.file;
        files.part = self->name.part;
        return vxm_series_writer_open(&self->request, &files, self->format, warnings,
                                      &self->content, error);
    }
    char *name = self->name.pattern.texts.items[0];
    if (vxm_ends_with(name, "/"))
        name[strlen(name) - 1] = '\0';
    const bool leads = !request->resumption.rank;
    if (leads && request->resumption.resumes)
        VXM_TRY(look_for_marker(self, error));
    if (self->writer.is_finished) {
        vxm_remove_leftovers(name, self->request.part);
        return VXM_OK;
    }
    if (leads)
        VXM_TRY(ops->check_target ? ops->check_target(&self->request, request, warnings, error)
                                  : vxm_check_replaceable(name, request, error));
    self->request.folder = self->folder = vxm_folder_of(name);
    if (!self->folder)
        return VXM_FAIL_MEMORY(error);
    if (self->format->is_folder)
        return ops->create(NULL, &self->request, warnings, &self->content, error);
    vxm_file file = {0};
    VXM_TRY(vxm_staged_file_create(&self->staged, &self->request, ops->naming, &file, error));
    self->request.path = self->staged.partial.path;
    VXM_TRY(ops->create(&file, &self->request, warnings, &self->content, error));
    self->staged.content = self->content;
    return VXM_OK;
}

vxm_status vxm_output_check(const char *path, const char *compress, const char *version,
                            vxm_error *error)
{
    output trial = {.content = NULL};
    const vxm_status status = take_request(
        &trial, &(vxm_output_request){.path = path, .compress = compress, .version = version},
        error);
    vxm_strings_clear(&trial.texts);
    vxm_output_name_clear(&trial.name);
    return status;
}

bool vxm_grows_in_folder(const char *path)
{
    output trial = {.content = NULL};
    const bool grows = take_request(&trial, &(vxm_output_request){.path = path}, NULL) == VXM_OK &&
                       (trial.name.pattern.field_count || trial.format->is_folder);
    vxm_strings_clear(&trial.texts);
    vxm_output_name_clear(&trial.name);
    return grows;
}

vxm_status vxm_writer_open(const vxm_output_request *request, vxm_strings *warnings,
                           vxm_writer **writer, vxm_error *error)
{
    output *self = calloc(1, sizeof *self);
    if (!self)
        return VXM_FAIL_MEMORY(error);
    const vxm_status status = begin(self, request, warnings, error);
    if (status != VXM_OK) {
        close_output(&self->writer);
        return status;
    }
    if (self->content)
        self->writer = *self->content;
    if (self->staged.content)
        self->writer.naming = &self->staged.naming;
    self->writer.ops = &output_ops;
    self->writer.holds = self->writer.holds ? content_holds : NULL;
    self->writer.waiting_bytes = self->buffers.waiting_limit;
    *writer = &self->writer;
    return VXM_OK;
}
