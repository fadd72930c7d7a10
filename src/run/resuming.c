/* Telling a job from any other, so that it takes up only its own unfinished outputs. */
#include <string.h>
#include <unistd.h>

#include "io/input/identity.h"
#include "io/storage/journal.h"
#include "run/execution.h"

/* Later releases must arrive at the same hash, so it takes no message and no enumerator. */
static uint64_t hash_image(uint64_t hash, const vxm_image *image)
{
    const vxm_image_info info = vxm_image_to_info(image);
    for (int a = 0; a < info.ndim; a++)
        hash =
            vxm_mix_hash(vxm_mix_hash(hash, (unsigned char)info.axes[a]), (uint64_t)info.shape[a]);
    return vxm_hash_text(hash, vxm_type_name(info.type));
}

vxm_status vxm_identify_inputs(vxm_execution *self, vxm_error *error)
{
    const vxm_job *job = self->job;
    bool resumes = false, is_wanted = false;
    for (int r = 0; r < job->output_count; r++) {
        const vxm_sink *sink = job->outputs[r].sink;
        resumes |= sink && sink->resume;
        is_wanted |= sink && sink->path && (sink->keep_receipt || vxm_grows_in_folder(sink->path));
    }
    if (self->explanation || !vxm_first_file_sink(job))
        return VXM_OK;
    uint64_t all = 1;
    for (int i = 0; i < job->input_count; i++) {
        const vxm_reader *reader = job->sources[i]->reader;
        /* One that a step generates follows from the pipeline's text and the other inputs. */
        const bool is_implied = vxm_facts_of(job->inputs[i].value)->generate != NULL;
        if (!reader->names_hash && !is_implied)
            return resumes ? VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                                      "only a job whose inputs are all files can be resumed: save "
                                      "the arrays, or leave out --resume")
                           : VXM_OK;
        if (reader->stores.count && !is_wanted)
            return VXM_OK;
        uint64_t files = 0;
        if (reader->names_hash)
            VXM_TRY(vxm_reader_identity(reader, &self->run.monitor->stop, &files, error));
        all = hash_image(vxm_mix_hash(all, files), job->inputs[i].value->image);
    }
    /* These came from searches. Chunks that were made with other answers must not be kept. */
    const vxm_found_list *found = &job->graph.found;
    for (size_t i = 0; i < found->count; i++)
        for (size_t v = 0; v < found->entries[i].count; v++)
            all = vxm_hash_text(all, vxm_number_string(found->entries[i].values[v]).text);
    self->identity = all;
    return VXM_OK;
}

static int revision_of(const vxm_job *job)
{
    int64_t revision = 0;
    for (int n = 0; n < job->live.node_count; n++)
        revision = vxm_max(revision, job->live.nodes[n]->revision);
    return (int)revision;
}

vxm_resumption vxm_resumption_for(const vxm_execution *self, const vxm_sink *sink)
{
    /* The text has only the values that were given, so a parameter may be added to a step. */
    const char *const texts[] = {self->job->pipeline->text, sink->compress, sink->version};
    uint64_t pipeline = self->identity != 0;
    for (size_t i = 0; pipeline && i < VXM_COUNT_OF(texts); i++)
        pipeline = vxm_hash_text(pipeline, texts[i]);
    if (pipeline)
        pipeline = vxm_hash_layout_options(pipeline, &sink->layout, sink->path);
    return (vxm_resumption){.pipeline = pipeline,
                            .inputs = self->identity,
                            .revision = revision_of(self->job),
                            .resumes = sink->resume,
                            .starts_afresh = sink->overwrite && !sink->resume,
                            .keeps_marker = sink->keep_receipt,
                            .rank = vxm_rank(&self->link),
                            .cancel = &self->run.monitor->stop,
                            .scratch = self->context->scratch};
}

void vxm_point_to_kept_work(const vxm_execution *self, vxm_error *error)
{
    const char *folder = self->holds_store_folder && access(self->store_folder, F_OK) == 0
                             ? self->store_folder
                             : NULL;
    for (int i = self->job->output_count - 1; i >= 0; i--) {
        const vxm_writer *writer = self->outputs[i].endpoint.writer;
        if (writer && writer->journal && vxm_folder_has_work(vxm_journal_folder(writer->journal)))
            folder = vxm_journal_folder(writer->journal);
    }
    if (!error || !folder)
        return;
    const vxm_error cause = *error;
    vxm_set_message(error, "%s; what is done is kept in %s: add --resume to go on", cause.message,
                    folder);
}
