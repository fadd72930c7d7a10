/* Building a job's graph from the steps and words of its pipeline. */
#include <string.h>

#include "io/tables/tables.h"
#include "run/job.h"
#include "steps/axes.h"
#include "steps/columns.h"

/* Whether the node would do something else if the axes had other names. */
static bool uses_axes(const vxm_node *node)
{
    if (node->op->kind == VXM_GLOBAL_REDUCTION)
        return vxm_product(node->out.shape, VXM_AXES) > 1;
    bool uses = node->op->kind == VXM_ORDERED_REDUCTION;
    for (int a = 0; a < VXM_AXES; a++) {
        const vxm_footprint *footprint = &node->footprint[a];
        uses |= footprint->step != 1 || footprint->width != 1 || node->affine[a] ||
                node->out.shape[a] != node->in.shape[a];
        for (int n = 0; n < node->operand_count; n++)
            uses |= node->operands[n].value->image->shape[a] != node->in.shape[a];
    }
    return uses && node->op != &vxm_move_operator;
}

/* Looks at the nodes that a step has added to `data`, from the value with the id `first` on. */
static vxm_status review_nodes(vxm_job *job, const vxm_value *data, int first, vxm_error *error)
{
    for (int v = first; v < job->graph.value_count; v++) {
        vxm_node *node = job->graph.values[v]->node;
        if (!node->input || vxm_source_of(node->input) != vxm_source_of(data))
            continue;
        if (uses_axes(node))
            VXM_TRY(vxm_check_guessed_axes(data, "it", error));
        /* Release 0.1.0 left z out of the window in a side view such as zx. */
        if (node->in.letter[VXM_Z] == 'z' && !(node->in.letter[VXM_Y] && node->in.letter[VXM_X]) &&
            node->footprint[VXM_Z].width > 1)
            node->revision = (int)vxm_max(node->revision, 1);
    }
    return VXM_OK;
}

static vxm_status refuse_part(const vxm_value *first, const char *text, const char *problem,
                              vxm_error *error)
{
    return VXM_FAIL(error, VXM_ERROR_ARGUMENT, "%s %s: write %.*s.%s, or another of its results",
                    text, problem, (int)strcspn(text, "."), text, first->name);
}

/* Replaces `*found` by the part of it that `rest`, the end of `text`, names. */
static vxm_status find_part(vxm_job *job, const char *text, const char *rest, vxm_result *found,
                            vxm_error *error)
{
    if (!found->value || !*rest)
        return VXM_OK;
    /* With `as s`, s.csv is still a file. */
    const bool is_file = *rest == '.' && (vxm_is_image_name(text) || vxm_is_table_name(text));
    if (!is_file && (found->value->kind == VXM_TABLE_VALUE || vxm_file_table_of(found->value))) {
        const int first = job->graph.value_count;
        VXM_TRY(vxm_add_column_image(&found->value, rest + (*rest == '.' ? 1 : 2), error));
        return vxm_job_open_generated(job, first, error);
    }
    vxm_value *extra = found->value->extra;
    const size_t length = extra ? strlen(extra->name) : 0;
    if (!is_file && extra && *rest == '.' && !strncmp(rest + 1, extra->name, length) &&
        strchr(".:", rest[1 + length])) {
        *found = (vxm_result){extra, false};
        return find_part(job, text, rest + 1 + length, found, error);
    }
    const vxm_result all = *found;
    *found = (vxm_result){NULL, false};
    for (vxm_value *part = all.value; part && *rest == '.';
         part = all.is_several ? part->next : NULL)
        if (part->name && !strcmp(part->name, rest + 1))
            found->value = part;
    if (found->value || !(all.is_several || extra) || is_file || vxm_is_image_name(text))
        return VXM_OK;
    return refuse_part(extra ? extra : all.value, text, "is not among the results of that step",
                       error);
}

/* The result that `text` names, as NAME, NAME.part or, of a table, NAME.column or NAME::column. Its
 * value is NULL if the text is a file's. */
static vxm_status find_named(vxm_job *job, const char *text, vxm_result *found, vxm_error *error)
{
    const vxm_invocation *naming = vxm_find_naming(job->pipeline, text);
    *found = naming ? job->results[naming - job->pipeline->steps] : (vxm_result){NULL, false};
    return find_part(job, text, naming ? text + strlen(naming->values[0].text) : "", found, error);
}

/* Sets value->image for an operand that is no number. */
static vxm_status bind_operand(vxm_job *job, const vxm_parameter *parameter, vxm_argument *value,
                               vxm_error *error)
{
    vxm_result named = {NULL, false};
    if (value->text)
        VXM_TRY(find_named(job, value->text, &named, error));
    if (named.is_several)
        return refuse_part(named.value, value->text, "is several results", error);
    value->image = named.value;
    if (named.value && named.value->table_kind == VXM_TABLE && parameter->is_table)
        return VXM_OK;
    if (named.value && named.value->kind != VXM_IMAGE_VALUE)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "%s is a table, not an image: take a column as %s::NAME", value->text,
                        value->text);
    if (!value->image)
        VXM_TRY(vxm_job_open_operand(job, parameter, value, error));
    if (value->image && parameter->is_column)
        return vxm_job_read_column(job, parameter, value, error);
    if (value->image && parameter->is_placed && !parameter->field && !parameter->is_map)
        VXM_TRY(vxm_place_column(job->current.value, value->text, &value->image, error));
    /* Two results of one source pair as they lie, so that a shifted copy can be subtracted. */
    if (!value->image || !parameter->is_placed ||
        vxm_source_of(value->image) == vxm_source_of(job->current.value))
        return VXM_OK;
    return vxm_orient_operand(job->current.value, parameter, &value->image, error);
}

/* Binds each of the names between the text's commas, and links their arguments. */
static vxm_status bind_several(vxm_job *job, const vxm_parameter *parameter, vxm_argument *value,
                               vxm_error *error)
{
    if (!value->text)
        return VXM_OK;
    char *rest = vxm_graph_allocate(&job->graph, (int64_t)strlen(value->text) + 1);
    if (!rest)
        return VXM_FAIL_MEMORY(error);
    memcpy(rest, value->text, strlen(value->text) + 1);
    for (; value; value = value->next) {
        value->text = strsep(&rest, ",");
        if (rest && !(value->next = vxm_graph_allocate(&job->graph, sizeof *value)))
            return VXM_FAIL_MEMORY(error);
        VXM_TRY(bind_operand(job, parameter, value, error));
    }
    return VXM_OK;
}

static vxm_status look_up(void *user, const char *name, vxm_value **value, vxm_error *error)
{
    static const vxm_parameter parameter = {
        .name = "image", .kind = VXM_OPERAND, .is_placed = true};
    vxm_job *job = user;
    vxm_result named;
    VXM_TRY(find_named(job, name, &named, error));
    *value = NULL;
    if (!named.value && !vxm_pipeline_bound(job->pipeline, name))
        return VXM_OK;
    /* The job keeps the text, and the caller's may not last. */
    char *text = vxm_graph_allocate(&job->graph, (int64_t)strlen(name) + 1);
    if (!text)
        return VXM_FAIL_MEMORY(error);
    vxm_argument argument = {.text = memcpy(text, name, strlen(name) + 1)};
    VXM_TRY(bind_operand(job, &parameter, &argument, error));
    *value = argument.image;
    return VXM_OK;
}

static vxm_status bind_step(vxm_job *job, vxm_invocation invocation, vxm_error *error)
{
    const vxm_step *step = invocation.step;
    vxm_value *data = job->current.value, *image = data;
    if (data->kind != VXM_IMAGE_VALUE && !step->takes_tables)
        return VXM_FAIL(
            error, VXM_ERROR_ARGUMENT,
            "the step before it gives no image, and so ends the pipeline or its branch");
    if (job->current.is_several)
        return VXM_FAIL(
            error, VXM_ERROR_ARGUMENT,
            "the step before it has several results, and so ends the pipeline or its branch: keep "
            "one with result=NAME");
    for (int p = 0; p < step->parameter_count; p++)
        if (vxm_names_image(&step->parameters[p], &invocation.values[p]) ||
            (step->parameters[p].field && !invocation.values[p].text))
            VXM_TRY((vxm_lists_names(job->pipeline, &step->parameters[p], invocation.values[p].text)
                         ? bind_several
                         : bind_operand)(job, &step->parameters[p], &invocation.values[p], error));
    const int first = job->graph.value_count;
    if (data->kind == VXM_IMAGE_VALUE)
        VXM_TRY(vxm_place_axes(&image, step->filters_frames, error));
    VXM_TRY(vxm_apply(step, &image, invocation.values, error));
    VXM_TRY(vxm_job_open_generated(job, first, error));
    job->current = (vxm_result){image, image->next && image->made_by->step == step};
    return review_nodes(job, data, first, error);
}

static vxm_status go_on_from(vxm_job *job, const vxm_invocation *word, vxm_error *error)
{
    vxm_result named;
    vxm_argument input = word->values[0];
    VXM_TRY(find_named(job, input.text, &named, error));
    if (!named.value) {
        VXM_TRY(vxm_job_open_operand(job, word->step->parameters, &input, error));
        named.value = input.image;
        ((vxm_source_facts *)input.image->node->table)->is_data = true;
    }
    job->current = named;
    return VXM_OK;
}

/* A file that is used as a table is in no cone, since no pass reads it as an image. Nor is an image
 * that only gives another its grid. */
static bool is_used(const vxm_job *job, const vxm_value *value)
{
    bool used = job->live.marks[value->id] || (value->extra && job->live.marks[value->extra->id]);
    for (int n = 0; n < job->live.node_count && !used; n++) {
        const vxm_node *node = job->live.nodes[n];
        used = node->like == value && vxm_file_table_of(value);
        for (const vxm_value *onto = node->mapping ? node->mapping->onto : NULL; onto && !used;
             onto = onto->node->input)
            used = onto == value;
    }
    for (int i = 0; i < job->input_count; i++)
        used |= job->inputs[i].is_column && job->inputs[i].value == value;
    return used;
}

static vxm_status check_all_is_used(vxm_job *job, vxm_error *error)
{
    vxm_find_cone(&job->live, job->targets, job->output_count, NULL);
    /* From the end, so that the message names a branch's last step. */
    for (int s = job->pipeline->step_count - 1; s >= -1; s--) {
        const vxm_value *value = s < 0 ? job->inputs[0].value : job->results[s].value;
        if (!is_used(job, value))
            return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                            "nothing uses or writes %s%s: add a write behind it, or remove it",
                            value->node->input || value->node->needs ? "the result of "
                                                                     : "the input ",
                            value->node->input || value->node->needs ? value->node->step
                                                                     : vxm_facts_of(value)->name);
    }
    return VXM_OK;
}

vxm_status vxm_job_bind(vxm_job *job, vxm_error *error)
{
    const vxm_sink *sink = job->sink;
    const vxm_pipeline *pipeline = job->pipeline;
    job->graph.look_up = look_up;
    job->graph.user = job;
    job->results =
        vxm_graph_allocate(&job->graph, pipeline->step_count * (int64_t)sizeof(vxm_result));
    if (!job->results)
        return VXM_FAIL_MEMORY(error);
    VXM_TRY(vxm_job_add_source(job, job->source, error));
    job->current.value = job->inputs[0].value;
    for (int s = 0; s < pipeline->step_count; s++) {
        const vxm_invocation *next = &pipeline->steps[s];
        const vxm_status status =
            next->step == &vxm_words[VXM_AS]      ? VXM_OK
            : next->step == &vxm_words[VXM_FROM]  ? go_on_from(job, next, error)
            : next->step == &vxm_words[VXM_WRITE] ? vxm_job_add_outputs(job, next, sink, error)
                                                  : bind_step(job, *next, error);
        if (status != VXM_OK) {
            vxm_prefix_message(error, next->step->name);
            return status;
        }
        job->results[s] = job->current;
    }
    VXM_TRY(vxm_job_add_outputs(job, NULL, sink, error));
    VXM_TRY(vxm_cone_init(&job->live, &job->graph, error));
    VXM_TRY(check_all_is_used(job, error));
    VXM_TRY(vxm_find_live_nodes(&job->graph, job->targets, job->output_count, &job->live, error));
    VXM_TRY(vxm_job_warn_of_unused_fields(job, error));
    return sink ? vxm_job_check_sinks(job, sink, error) : VXM_OK;
}
