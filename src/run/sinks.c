/* Matching a job's results with its sinks. */
#include <stdlib.h>
#include <string.h>

#include "io/layout/name_pattern.h"
#include "io/output/distinct.h"
#include "io/tables/tables.h"
#include "run/scans.h"
#include "steps/axes.h"
#include "steps/columns.h"

static const vxm_sink *sink_named(const vxm_sink *sink, const char *name)
{
    for (size_t i = 0; i < sink->names.count; i++)
        if (!strcmp(sink->names.items[i], name ? name : ""))
            return sink->named[i];
    return name || sink->names.count ? NULL : sink;
}

const vxm_sink *vxm_first_file_of(const vxm_sink *sink)
{
    const vxm_sink *found = sink->path ? sink : NULL;
    for (size_t i = 0; i < sink->names.count && !found; i++)
        found = vxm_first_file_of(sink->named[i]);
    for (int i = 0; i < sink->several_count && !found; i++)
        found = vxm_first_file_of(sink->several[i]);
    return found;
}

/* A file sink with the options of `like`, which may be NULL, unless the `write` has its own. */
static vxm_status make_sink(vxm_output *output, const char *path, const vxm_sink *like,
                            bool takes_format, const vxm_invocation *write, vxm_error *error)
{
    vxm_file_options options = VXM_INIT(vxm_file_options);
    if (like)
        options = (vxm_file_options){.size = sizeof options,
                                     .overwrite = like->overwrite,
                                     .compress = takes_format ? like->compress : NULL,
                                     .format_version = takes_format ? like->version : NULL,
                                     .resume = like->resume,
                                     .keep_receipt = like->keep_receipt};
    if (write && write->values[VXM_WRITE_COMPRESS].text)
        options.compress = write->values[VXM_WRITE_COMPRESS].text;
    if (write && write->values[VXM_WRITE_VERSION].text)
        options.format_version = write->values[VXM_WRITE_VERSION].text;
    if (write) {
        options.levels = write->values[VXM_WRITE_LEVELS].text;
        options.chunks = write->values[VXM_WRITE_CHUNKS].text;
    }
    vxm_sink *made = NULL;
    VXM_TRY(vxm_sink_to_file(path, &options, &made, error));
    if (like && takes_format) {
        const int levels = options.levels ? made->layout.levels : like->layout.levels;
        made->layout = options.chunks ? made->layout : like->layout;
        made->layout.levels = levels;
    }
    vxm_sink_free(output->made);
    output->sink = output->made = made;
    return VXM_OK;
}

static vxm_status check_table_sink(const vxm_output *output, vxm_error *error)
{
    const vxm_sink *sink = output->sink;
    if (sink->to_report || (sink->path && vxm_is_table_name(sink->path)))
        return VXM_OK;
    const bool plots = output->value->table_kind == VXM_HISTOGRAM ||
                       strpbrk(vxm_info_of(output->value).axes, "tz");
    return VXM_FAIL(error, VXM_ERROR_ARGUMENT, "%s%s%s gives no image: write it to %s",
                    sink->path ? sink->path : "", sink->path ? ": " : "", output->value->node->step,
                    plots ? ".json, .csv, .h5, .svg or .png" : ".json, .csv or .h5");
}

/* `sharers` is the number of results that go to this one sink. */
static vxm_status fill_in_name(vxm_output *output, int sharers, vxm_error *error)
{
    const vxm_sink *sink = output->sink;
    const char *name = output->value->name;
    if (sink->to_report || (sink->path && !vxm_is_image_name(sink->path)))
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "%s takes a measurement, but the result is an image: write it to .tif, or "
                        "end with histogram or stats",
                        sink->path ? sink->path : "this output");
    char *path = NULL;
    if (sink->path)
        VXM_TRY(vxm_fill_result_name(sink->path, name ? name : "", &path, error));
    if (sink->path && !path && sharers > 1)
        VXM_TRY(vxm_name_within(sink->path, name, &path, error));
    if (!path && sharers > 1)
        return VXM_FAIL(
            error, VXM_ERROR_ARGUMENT,
            "the pipeline has %d results: put {name} in the output's name, write HDF5, or keep "
            "one, as with result=%s",
            sharers, name);
    if (!path)
        return VXM_OK;
    const vxm_status status =
        name ? make_sink(output, path, sink, true, NULL, error)
             : VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "%s: the pipeline's result has no name: leave out {name}", sink->path);
    free(path);
    return status;
}

/* An output that only selects from a source gets a node of its own, so that the planner can still
 * put a spill between the two. */
vxm_status vxm_job_add_output(vxm_job *job, vxm_value *value, const char *name, vxm_error *error)
{
    if (job->output_count == VXM_MAX_OUTPUTS)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT, "a job has at most %d outputs", VXM_MAX_OUTPUTS);
    job->outputs[job->output_count] = (vxm_output){.value = value, .name = name};
    vxm_value **target = &job->targets[job->output_count++];
    *target = value;
    while (value->node->op->selects)
        value = value->node->input;
    if (vxm_kind_of(value) != VXM_SOURCE)
        return VXM_OK;
    vxm_node *copy;
    VXM_TRY(vxm_add_node(&vxm_copy_operator, target, &copy, error));
    copy->step = copy->name = "copy";
    return VXM_OK;
}

/* Whether a table file goes to `path` as a table. HDF5 holds images too, so there a file of numbers
 * alone stays an image, unless the path ends in a slash and so names a group. */
static bool is_written_as_table(const vxm_value *value, const char *path)
{
    const vxm_row_source *table = vxm_file_table_of(value);
    if (!table || !path || !vxm_is_table_name(path))
        return false;
    return !table->is_image || !vxm_holds_parts(path) || vxm_ends_with(path, "/");
}

vxm_status vxm_job_add_outputs(vxm_job *job, const vxm_invocation *write, const vxm_sink *sink,
                               vxm_error *error)
{
    const char *name = write ? write->values[VXM_WRITE_PATH].text : NULL;
    const vxm_sink *given = sink ? sink_named(sink, name) : NULL;
    if (sink && !given && !write)
        return VXM_OK;
    int count = 1;
    for (const vxm_value *part = job->current.value; job->current.is_several && part->next;
         part = part->next)
        count++;
    if (given && given->several_count && given->several_count != count)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT, "the pipeline has %d results, for %d outputs",
                        count, given->several_count);
    vxm_value *value = job->current.value;
    if (sink && is_written_as_table(value, given ? given->path : name))
        VXM_TRY(vxm_add_file_table(&value, error));
    for (int r = 0; r < count; r++, value = value->next) {
        VXM_TRY(vxm_job_add_output(job, value, name, error));
        if (!sink)
            continue;
        vxm_output *output = &job->outputs[job->output_count - 1];
        const bool has_own_sink = given && given->several_count;
        output->sink = has_own_sink ? given->several[r] : given;
        if (!given)
            VXM_TRY(make_sink(output, name, vxm_first_file_of(sink), false, write, error));
        else if (write && output->sink->path)
            VXM_TRY(make_sink(output, output->sink->path, output->sink, true, write, error));
        VXM_TRY(value->kind == VXM_TABLE_VALUE
                    ? check_table_sink(output, error)
                    : fill_in_name(output, has_own_sink ? 1 : count, error));
        VXM_TRY(vxm_job_complete_scan(job, error));
    }
    return VXM_OK;
}

static vxm_status check_distinct(const vxm_job *job, vxm_error *error)
{
    vxm_output_place places[VXM_MAX_OUTPUTS];
    size_t count = 0;
    for (int i = 0; i < job->output_count; i++)
        if (!job->outputs[i].image_key)
            places[count++] = (vxm_output_place){job->outputs[i].sink->path,
                                                 job->outputs[i].value->kind == VXM_TABLE_VALUE};
    return vxm_check_distinct(places, count, error);
}

vxm_status vxm_job_check_sinks(const vxm_job *job, const vxm_sink *sink, vxm_error *error)
{
    for (size_t i = 0; i < sink->names.count; i++) {
        const char *name = sink->names.items[i];
        bool is_written = !*name;
        for (int o = 0; o < job->output_count; o++)
            is_written |= job->outputs[o].name && !strcmp(job->outputs[o].name, name);
        if (!is_written)
            return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                            "the pipeline has no 'write %s' for that sink", name);
    }
    for (const vxm_output *output = job->outputs; output < job->outputs + job->output_count;
         output++) {
        if (output->value->kind != VXM_IMAGE_VALUE || output->image_key)
            continue;
        const vxm_image_info info = vxm_info_of(output->value);
        VXM_TRY(vxm_sink_check(output->sink, &info, job->sources, job->input_count, error));
        /* Every other format names its axes, or gives their places a meaning. */
        const char *path = output->sink->path;
        if (path && !vxm_ends_with(path, ".npy"))
            VXM_TRY(vxm_check_guessed_axes(output->value, path, error));
    }
    return check_distinct(job, error);
}
