/* The passes of a job: a spill if the input would be decoded too often, a survey for each global
 * figure that a step needs, and the pass that writes the results. */
#include <stdlib.h>
#include <string.h>

#include "run/job.h"
#include "run/line.h"

/* Readers and writers each get this much for their lanes without charge to the cap. */
#define FREE_LANE_BYTES (16 * VXM_MIB)
/* Decoding this many times over is slower than writing the image once and reading it back. */
#define SPILL_THRESHOLD 2.5
#define WASTE_WORTH_A_WARNING 4.0

enum { SPARED_FROM = 8 };

typedef struct performance {
    vxm_job *job;
    vxm_context *context;
    vxm_text *explanation;
    vxm_report *report;
    vxm_team team;
    /* What passes start from: the source or, after a spill, the file and the first node left. */
    vxm_port input, spill, results[VXM_MOST_RESULTS];
    int first_node;
    vxm_allowance allowances[VXM_MOST_DEVICES];
    vxm_course course;
    vxm_plan plan;
} performance;

/* How many lanes of `lane_bytes` each worker may use, with their cost taken from the setting. */
static int afford_lanes(const vxm_context *context, vxm_setting *setting, int64_t lane_bytes)
{
    const int64_t each = vxm_size_mul(lane_bytes, setting->worker_count);
    const int64_t lanes =
        vxm_clamp((FREE_LANE_BYTES + context->memory / 8) / vxm_max(each, 1), 1, context->threads);
    setting->host_memory -=
        vxm_clamp(vxm_size_mul(each, lanes) - FREE_LANE_BYTES, 0, setting->host_memory);
    return (int)lanes;
}

static vxm_status plan_pass(performance *self, const vxm_team *team, int end,
                            const vxm_port *results, vxm_error *error)
{
    const vxm_job *job = self->job;
    vxm_pass *pass = &self->plan.pass;
    vxm_setting *setting = &self->plan.setting;
    vxm_course *course = &self->course;
    vxm_pass_clear(pass);
    VXM_TRY(vxm_pass_init(pass, &self->input.image, job->nodes + self->first_node,
                          end - self->first_node, !results, error));
    vxm_context_allow(self->context, team, self->allowances);
    *setting = (vxm_setting){.workers = self->allowances,
                             .worker_count = team->count,
                             .host_memory = self->context->memory,
                             .compute_lanes = self->context->threads};
    int64_t read_bytes = 0, write_bytes = 0;
    for (int f = 0; f < pass->feed_count; f++) {
        const vxm_source *source = job->inputs[pass->feeds[f].input];
        course->feeds[f] =
            f ? (vxm_port){source->reader, NULL, &source->resident, pass->feeds[f].image}
              : self->input;
        setting->feeds[f] = vxm_port_end(&course->feeds[f]);
        read_bytes = vxm_size_add(read_bytes, course->feeds[f].reader->lane_bytes);
    }
    for (int r = 0; results && r < pass->result_count; r++) {
        course->results[r] = results[r];
        setting->results[r] = vxm_port_end(&results[r]);
        write_bytes += setting->results[r].place == VXM_IN_STREAM ? VXM_WRITER_LANE_BYTES : 0;
    }
    setting->read_lanes = afford_lanes(self->context, setting, read_bytes);
    course->write_lanes = afford_lanes(self->context, setting, write_bytes);
    /* Threads that wait for a GPU spin, and a lane that lost its core to one stalls a whole block.
     */
    if (!team->workers[0]->device->in_host_memory && setting->read_lanes > SPARED_FROM)
        setting->read_lanes = (int)vxm_min(setting->read_lanes, self->context->threads - 2);
    course->workers = team->workers;
    return vxm_choose_tiles(&self->plan, error);
}

/* Gets every worker its buffers. After a failure, lowers the limit that proved too high. */
static vxm_status try_to_provide(performance *self, const vxm_team *team, vxm_error *error)
{
    vxm_plan *plan = &self->plan;
    vxm_context_make_room(self->context, team, plan);
    for (int w = 0; w < team->count; w++) {
        vxm_demand demand;
        bool staging_failed;
        vxm_measure_demand(&plan->pass, &plan->setting, &plan->extents, w, &demand);
        const vxm_status status =
            vxm_worker_provide(team->workers[w], &demand, &staging_failed, error);
        if (status == VXM_OK)
            continue;
        vxm_worker_release(team->workers[w]);
        if (staging_failed)
            plan->setting.host_memory =
                vxm_min(plan->setting.host_memory, demand.host_bytes * team->count) / 2;
        else
            self->allowances[w].memory = demand.device_bytes / 2;
        return status;
    }
    return VXM_OK;
}

static vxm_status provide(performance *self, const vxm_team *team, vxm_error *error)
{
    vxm_error why;
    vxm_status status = try_to_provide(self, team, &why);
    if (status == VXM_ERROR_MEMORY)
        VXM_TRY(
            vxm_strings_add(&self->job->warnings, error, "%s: took smaller tiles", why.message));
    while (status == VXM_ERROR_MEMORY && vxm_choose_tiles(&self->plan, NULL) == VXM_OK)
        status = try_to_provide(self, team, &why);
    return status == VXM_OK ? VXM_OK : VXM_FAIL(error, status, "%s", why.message);
}

static vxm_status take_pass(performance *self, const vxm_team *team, const char *purpose,
                            vxm_error *error)
{
    const vxm_plan *plan = &self->plan;
    self->report->passes++;
    if (self->explanation) {
        vxm_text_add(self->explanation, "pass %d%s\n", self->report->passes, purpose);
        vxm_explain_plan(plan, self->job->nodes + self->first_node, self->explanation);
        return VXM_OK;
    }
    VXM_TRY(provide(self, team, error));
    if (plan->estimate.operations > WASTE_WORTH_A_WARNING * plan->uncut.operations)
        VXM_TRY(vxm_strings_add(&self->job->warnings, error,
                                "the tiles were so small that their halos made %ld times the work: "
                                "more memory would be much faster",
                                lround(plan->estimate.operations / plan->uncut.operations)));
    int64_t uncounted[VXM_MOST_DEVICES] = {0};
    return vxm_run_course(&self->course, team == &self->team ? self->report->tiles : uncounted,
                          error);
}

static vxm_status open_spill(performance *self, vxm_error *error)
{
    const vxm_image_info info = vxm_image_to_info(&self->spill.image);
    const char *path = self->job->sinks[0]->path, *folder = self->context->scratch;
    char *beside = !folder && path ? strdup(path) : NULL;
    /* A series may have fields in the names of its folders. */
    for (char *slash; beside && !folder;) {
        struct stat status;
        slash = strrchr(beside, '/');
        if (!slash) {
            folder = ".";
        } else {
            *slash = '\0';
            folder = slash == beside ? "/" : stat(beside, &status) == 0 ? beside : NULL;
        }
    }
    if (!folder)
        folder = getenv("TMPDIR") ? getenv("TMPDIR") : "/tmp";
    const vxm_status status =
        vxm_spill_open(folder, &info, &self->spill.writer, &self->spill.reader, error);
    free(beside);
    return status;
}

/* The last pass is planned. */
static vxm_status spill_if_quicker(performance *self, vxm_error *error)
{
    static const vxm_reader plain = {.chunk = {1, 1, 1, 1, 1, 1}};
    const vxm_job *job = self->job;
    const double decoded = self->plan.estimate.decoded_bytes;
    const int selections = self->plan.pass.selected_count;
    self->spill.image = *vxm_job_read_image(job);
    if (decoded <= SPILL_THRESHOLD * (double)vxm_image_size(&self->spill.image))
        return VXM_OK;
    vxm_team cpu;
    VXM_TRY(vxm_context_muster(self->context, NULL, &cpu, error));
    if (plan_pass(self, &cpu, selections, &self->spill, NULL) != VXM_OK ||
        decoded <= SPILL_THRESHOLD * self->plan.estimate.decoded_bytes)
        return VXM_OK;
    if (!self->explanation)
        VXM_TRY(open_spill(self, error));
    self->course.results[0] = self->spill;
    atomic_fetch_add(&self->course.monitor->total, self->course.progress_bytes);
    VXM_TRY(take_pass(self, &cpu, ": spill the input, so as not to decompress it again and again",
                      error));
    self->input =
        (vxm_port){.reader = self->explanation ? (vxm_reader *)&plain : self->spill.reader,
                   .image = self->spill.image};
    self->first_node = selections;
    return VXM_OK;
}

static vxm_status take_surveys(performance *self, vxm_error *error)
{
    for (int n = self->first_node; n < self->job->node_count; n++) {
        vxm_node *node = &self->job->nodes[n];
        while (node->survey_bytes) {
            atomic_fetch_add(&self->course.monitor->total, self->course.progress_bytes);
            VXM_TRY(plan_pass(self, &self->team, n + 1, NULL, error));
            VXM_TRY(take_pass(self, &self->team, ": survey the whole image", error));
            if (self->explanation)
                break;
            VXM_TRY(vxm_finish_survey(&self->course, node, error));
        }
    }
    return VXM_OK;
}

static vxm_status open_writer(vxm_job *job, const vxm_sink *sink, vxm_port *port, vxm_error *error)
{
    const vxm_image_info info = vxm_image_to_info(&port->image);
    if (sink->write)
        return vxm_callback_writer(&info, sink->write, sink->user, &port->writer, error);
    if (!sink->path)
        return vxm_array_writer(&info, &sink->resident.array, &port->writer, error);
    vxm_reader *readers[VXM_MOST_FEEDS];
    for (int i = 0; i < job->input_count; i++)
        readers[i] = job->inputs[i]->reader;
    const vxm_output_request request = {.path = sink->path,
                                        .compress = sink->compress,
                                        .overwrite = sink->overwrite,
                                        .info = info,
                                        .pipeline = job->pipeline->text,
                                        .inputs = readers,
                                        .input_count = (size_t)job->input_count};
    return vxm_writer_open(&request, &job->warnings, &port->writer, error);
}

static vxm_status await_stream(const performance *self, const vxm_resident *resident,
                               vxm_error *error)
{
    if (!resident || resident->array.memory != VXM_MEMORY_CUDA || self->explanation)
        return VXM_OK;
    return vxm_cuda_await_stream(self->team.workers[0]->device, resident->array.stream, error);
}

/* Outputs are opened first, so that one that exists is refused before a GPU has started. */
static vxm_status prepare(performance *self, vxm_error *error)
{
    vxm_job *job = self->job;
    for (int r = 0; r < job->result_count; r++) {
        self->results[r].image = vxm_job_result(job, r);
        self->results[r].resident = job->sinks[r] ? &job->sinks[r]->resident : NULL;
        if (job->sinks[r] && !self->explanation)
            VXM_TRY(open_writer(job, job->sinks[r], &self->results[r], error));
    }
    vxm_workload workload;
    bool chosen[VXM_MOST_DEVICES];
    VXM_TRY(vxm_job_workload(job, self->context, &workload, error));
    VXM_TRY(vxm_context_choose(self->context, &workload, chosen, error));
    VXM_TRY(vxm_context_muster(self->context, chosen, &self->team, error));
    for (int w = 0; w < self->team.count; w++)
        VXM_TRY(vxm_strings_add(&self->report->devices, error, "%s",
                                self->team.workers[w]->device->id));
    for (int i = 0; i < job->input_count; i++)
        VXM_TRY(await_stream(self, &job->inputs[i]->resident, error));
    for (int r = 0; r < job->result_count; r++)
        VXM_TRY(await_stream(self, self->results[r].resident, error));
    return VXM_OK;
}

static vxm_status perform(performance *self, vxm_error *error)
{
    const vxm_job *job = self->job;
    VXM_TRY(prepare(self, error));
    if (self->input.reader->compressed) {
        VXM_TRY(plan_pass(self, &self->team, job->node_count, self->results, error));
        VXM_TRY(spill_if_quicker(self, error));
    }
    VXM_TRY(take_surveys(self, error));
    VXM_TRY(plan_pass(self, &self->team, job->node_count, self->results, error));
    VXM_TRY(take_pass(self, &self->team, "", error));
    const vxm_crew crew = {self->context->pool, self->course.write_lanes,
                           &self->course.monitor->stop};
    if (atomic_load(crew.cancel))
        return VXM_FAIL_CANCELLED(error);
    for (int r = 0; r < job->result_count; r++) {
        vxm_writer *writer = self->results[r].writer;
        if (writer && writer->ops->commit)
            VXM_TRY(writer->ops->commit(writer, &crew, error));
    }
    return VXM_OK;
}

static void close_port(const vxm_port *port)
{
    if (port->writer)
        port->writer->ops->close(port->writer);
    if (port->reader)
        port->reader->ops->close(port->reader);
}

vxm_status vxm_job_perform(vxm_job *job, vxm_context *context, vxm_monitor *monitor,
                           vxm_text *explanation, vxm_report *report, vxm_error *error)
{
    performance *self = calloc(1, sizeof *self);
    if (!self)
        return VXM_FAIL_MEMORY(error);
    self->job = job;
    self->context = context;
    self->explanation = explanation;
    self->report = report;
    self->input = (vxm_port){job->inputs[0]->reader, NULL, &job->inputs[0]->resident, job->image};
    self->course.plan = &self->plan;
    self->course.pool = context->pool;
    self->course.isa = context->isa;
    self->course.monitor = monitor;
    self->course.progress_bytes = atomic_load(&monitor->total);
    pthread_mutex_lock(&context->lock);
    const vxm_status status = perform(self, error);
    pthread_mutex_unlock(&context->lock);
    close_port(&self->spill);
    for (int r = 0; r < job->result_count; r++)
        close_port(&self->results[r]);
    vxm_pass_clear(&self->plan.pass);
    free(self);
    return status;
}
