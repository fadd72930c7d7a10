/* Stores as chunk files in a named folder: a job that is stopped goes on from them, and ranks write
 * and read them side by side. Any other store on disk is a nameless file. */
#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "io/layout/chunk_store.h"
#include "io/storage/journal.h"
#include "run/execution.h"

/* Files are no smaller than this, unless that would leave too few to share or to resume from. */
#define SMALLEST_FILE (16 * VXM_MIB)
enum { FEWEST_FILES = 64 };

/* The last folder of a path that exists, since a series may have fields in the names of its
 * folders. `rest` is what follows it. */
static vxm_path folder_of_output(const char *path, const char **rest)
{
    vxm_path folder;
    snprintf(folder.text, sizeof folder.text, "%s", path);
    struct stat status;
    do {
        char *slash = strrchr(folder.text, '/');
        *rest = slash ? path + (slash - folder.text) + 1 : path;
        if (!slash)
            return (vxm_path){"."};
        slash[slash == folder.text] = '\0';
    } while (stat(folder.text, &status) != 0 || !S_ISDIR(status.st_mode) ||
             (!**rest && folder.text[1]));
    return folder;
}

vxm_path vxm_scratch_folder(const vxm_execution *self)
{
    const vxm_sink *sink = vxm_first_file_sink(self->job);
    const char *given = self->context->scratch, *rest;
    if (!given && sink)
        return folder_of_output(sink->path, &rest);
    vxm_path folder;
    snprintf(folder.text, sizeof folder.text, "%s",
             given              ? given
             : getenv("TMPDIR") ? getenv("TMPDIR")
                                : "/tmp");
    return folder;
}

/* The name follows from the first output's real path, so that the next job for that output finds
 * the folder however it spells the path. */
static vxm_path folder_of_stores(const vxm_execution *self, const vxm_sink *sink)
{
    const char *rest;
    char *real = realpath(folder_of_output(sink->path, &rest).text, NULL);
    const uint64_t hash =
        vxm_hash_bytes(vxm_hash_text(1, real), rest, strlen(rest) - vxm_ends_with(rest, "/"));
    free(real);
    char name[64];
    snprintf(name, sizeof name, "voxmill-stores-%016llx.partial", (unsigned long long)hash);
    return vxm_path_join(vxm_scratch_folder(self).text, name);
}

static bool can_be_kept(const vxm_execution *self, const vxm_task *task, const vxm_value *value)
{
    const vxm_decision *decision = &self->list.decisions[value->id];
    return task->bytes && !task->spills && !task->host && decision->reason &&
           decision->location == VXM_ON_DISK;
}

bool vxm_is_kept(const vxm_execution *self, const vxm_task *task, const vxm_value *value)
{
    return self->store_folder && can_be_kept(self, task, value);
}

static bool can_resume(const vxm_execution *self)
{
    bool resumes = false;
    for (int i = 0; i < self->job->output_count && self->identity; i++) {
        const vxm_sink *sink = self->job->outputs[i].sink;
        resumes |= sink->path && (sink->resume || vxm_grows_in_folder(sink->path));
    }
    return resumes;
}

vxm_status vxm_choose_store_folder(vxm_execution *self, vxm_error *error)
{
    const vxm_sink *sink = vxm_first_file_sink(self->job);
    bool is_wanted = false;
    for (const vxm_task *task = self->list.tasks; task < self->list.tasks + self->list.count;
         task++)
        for (int t = 0; t < task->target_count; t++)
            is_wanted |= can_be_kept(self, task, task->targets[t]);
    if (!is_wanted || !sink || self->explanation || !(can_resume(self) || self->link.cluster))
        return VXM_OK;
    vxm_path folder = {""};
    if (!vxm_rank(&self->link)) {
        folder = folder_of_stores(self, sink);
        VXM_TRY(vxm_make_folders(vxm_scratch_folder(self).text, "--scratch", &self->made_folders,
                                 error));
        if (mkdir(folder.text, 0700) != 0 && errno != EEXIST)
            return VXM_FAIL_SYSTEM(error, errno, "%s (see --scratch): cannot create it",
                                   folder.text);
    }
    VXM_TRY(vxm_broadcast(&self->link, &folder, sizeof folder, error));
    /* With scratch folders on each node's own disk, the stores go through rank 0 instead. */
    int64_t is_shared = access(folder.text, W_OK) == 0;
    VXM_TRY(vxm_least_over_ranks(&self->link, &is_shared, 1, error));
    if (!is_shared) {
        rmdir(folder.text);
        return VXM_OK;
    }
    self->store_folder = strdup(folder.text);
    return self->store_folder ? VXM_OK : VXM_FAIL_MEMORY(error);
}

static vxm_path folder_of(const vxm_execution *self, const vxm_value *value)
{
    char name[16];
    snprintf(name, sizeof name, "%d", value->id);
    return vxm_path_join(self->store_folder, name);
}

static vxm_chunk_store_request request_for(const vxm_execution *self, const vxm_value *value,
                                           const vxm_path *folder)
{
    vxm_chunk_store_request request = {
        folder->text,
        {sizeof request.info, value->image->type, VXM_AXES, .axes = "ptczyx"},
        .resumption = vxm_resumption_for(self, vxm_first_file_sink(self->job))};
    memcpy(request.info.shape, self->list.decisions[value->id].box.count,
           sizeof request.info.shape);
    return request;
}

/* A file is a few whole tiles of the pass that writes it, so that each is finished early and by one
 * rank. A reader with tiles of another shape takes parts of many files: that is the transpose. */
static void choose_chunk(const int64_t *tile, const vxm_image_info *info, int64_t *chunk)
{
    const int64_t item = vxm_item_bytes(info->type),
                  wanted = vxm_min(SMALLEST_FILE, vxm_image_bytes(info) / FEWEST_FILES);
    for (int a = 0; a < VXM_AXES; a++)
        chunk[a] = vxm_min(tile[a], info->shape[a]);
    for (int a = VXM_X; a >= 0; a--)
        while (chunk[a] < info->shape[a] && vxm_product(chunk, VXM_AXES) * item < wanted)
            chunk[a] = vxm_min(2 * chunk[a], info->shape[a]);
}

vxm_status vxm_open_kept_store(vxm_execution *self, const vxm_value *value, const int64_t *tile,
                               vxm_error *error)
{
    const vxm_path folder = folder_of(self, value);
    vxm_chunk_store_request request = request_for(self, value, &folder);
    vxm_endpoint *endpoint = &self->stores[value->id].endpoint;
    choose_chunk(tile, &request.info, request.chunk);
    const bool leads = !vxm_rank(&self->link);
    if (leads) {
        VXM_TRY(vxm_chunk_store_open(&request, &endpoint->writer, &endpoint->reader, error));
        memcpy(request.chunk, endpoint->writer->chunk, sizeof request.chunk);
        self->holds_store_folder = true;
    }
    self->stores[value->id].is_kept = true;
    VXM_TRY(vxm_broadcast(&self->link, request.chunk, sizeof request.chunk, error));
    return leads ? VXM_OK
                 : vxm_chunk_store_open(&request, &endpoint->writer, &endpoint->reader, error);
}

bool vxm_kept_store_is_whole(const vxm_execution *self, const vxm_value *value)
{
    const vxm_path folder = folder_of(self, value);
    const vxm_chunk_store_request request = request_for(self, value, &folder);
    return self->identity && !request.resumption.starts_afresh &&
           vxm_chunk_store_is_whole(&request);
}

vxm_status vxm_remove_kept_store(vxm_execution *self, const vxm_value *value, vxm_error *error)
{
    vxm_close_store(self, value);
    VXM_TRY(vxm_await_ranks(self, error));
    if (!vxm_rank(&self->link))
        vxm_chunk_store_remove(folder_of(self, value).text);
    return VXM_OK;
}

void vxm_remove_store_folder(vxm_execution *self, bool has_failed)
{
    const vxm_sink *sink = vxm_first_file_sink(self->job);
    if (!sink || self->explanation || vxm_rank(&self->link) || (has_failed && !self->store_folder))
        return;
    /* After a success, this also removes what an earlier job for the same output has left. */
    const vxm_path folder = folder_of_stores(self, sink);
    const bool keeps_work = has_failed && (can_resume(self) || !self->holds_store_folder);
    DIR *listing = opendir(folder.text);
    for (struct dirent *entry; listing && (entry = readdir(listing));) {
        const vxm_path store = vxm_path_join(folder.text, entry->d_name);
        if (entry->d_name[0] != '.' &&
            !(keeps_work && (!self->holds_store_folder || vxm_folder_has_work(store.text))))
            vxm_chunk_store_remove(store.text);
    }
    if (listing)
        closedir(listing);
    rmdir(folder.text);
    vxm_remove_folders(&self->made_folders);
}
