#include "support/random_graph.h"

#include <string.h>

#include "support/draft.h"
#include "support/harness.h"
#include "support/measurement.h"

/* ---- Drawing the nodes ---- */

/* Mostly the latest, so that branches grow long as well as many. */
static int draw_parent(const random_graph *g, dice *d)
{
    int parent = dice_one_in(d, 2) ? g->node_count - 1 : (int)dice_between(d, 0, g->node_count - 1);
    while (g->nodes[parent].measured)
        parent--;
    return parent;
}

static bool broadcasts(const vxm_image_info *operand, const vxm_image_info *data)
{
    for (int a = 0; a < operand->ndim; a++) {
        const int own = find_axis(data, operand->axes[a]);
        if (own < 0 || (operand->shape[a] != 1 && operand->shape[a] != data->shape[own]))
            return false;
    }
    return true;
}

/* A step whose operand is an earlier node: one corner of a diamond. False if none suits. */
static bool draw_join(const random_graph *g, draft *state, graph_node *node)
{
    static const char *const steps[][2] = {{"add", ""},
                                           {"subtract", ""},
                                           {"multiply", ""},
                                           {"divide", ""},
                                           {"flatfield", " prepared=true"},
                                           {"flatfield", " reduce=none prepared=true"}};
    const int first = (int)dice_between(&state->dice, 0, g->node_count - 1);
    const char *const *step = DICE_PICK(&state->dice, steps);
    node->step = phrase_of("%s image%d%s", step[0], state->position, step[1]);
    for (int turn = 0; turn < g->node_count; turn++) {
        const int other = (first + turn) % g->node_count;
        const image *operand = &g->nodes[other].result;
        const bool is_worthwhile = other != node->parent || dice_one_in(&state->dice, 8);
        if (operand->data && is_worthwhile && broadcasts(&operand->info, &state->info) &&
            step_suits(state, node->step.text, &operand->info)) {
            node->operand_node = other;
            return true;
        }
    }
    return false;
}

/* An earlier node again, which the planner should merge with it. False if that has an operand. */
static bool draw_twin(const random_graph *g, dice *d, graph_node *node)
{
    const graph_node *twin = &g->nodes[dice_between(d, 0, g->node_count - 1)];
    if (twin == g->nodes || strstr(twin->step.text, "image"))
        return false;
    node->step = twin->step;
    node->parent = twin->parent;
    return true;
}

static graph_node draw_node(const random_graph *g, draft *state)
{
    static const char *const wishes[] = {
        "?", "?", "?", "?", "blur", "voxel", "project", "extremum", "measurement", "measurement"};
    dice *d = &state->dice;
    graph_node node = {.parent = draw_parent(g, d), .operand_node = -1};
    state->info = g->nodes[node.parent].result.info;
    state->position = g->node_count - 1;
    if ((dice_one_in(d, 3) && draw_join(g, state, &node)) ||
        (dice_one_in(d, 12) && draw_twin(g, d, &node)))
        return node;
    node.step = draw_step(state, DICE_PICK(d, wishes));
    node.operand = state->operand;
    return node;
}

/* ---- The result of each node ---- */

static vxm_sink *report_sink(void)
{
    vxm_sink *sink;
    vxm_error error;
    if (vxm_sink_to_report(NULL, 0, &sink, &error) != VXM_OK)
        give_up("%s", error.message);
    return sink;
}

/* NULL if the step refuses the data, as a histogram does whose bin edges would coincide. */
static vxm_report *measure(const char *step, const image *input, vxm_context *context)
{
    endpoint in = {.label = step};
    vxm_source *source = end_open_source(&in, input);
    vxm_sink *sink = report_sink();
    vxm_pipeline *pipeline = NULL;
    vxm_report *report = NULL;
    vxm_error error;
    vxm_status status = vxm_pipeline_parse(step, &pipeline, &error);
    if (status == VXM_OK)
        status = vxm_run(context, source, pipeline, sink, NULL, &report, &error);
    if (status != VXM_OK && (status != VXM_ERROR_ARGUMENT || !strstr(step, "histogram")))
        give_up("%s on %s: %s", step, info_phrase(&input->info).text, error.message);
    vxm_pipeline_free(pipeline);
    vxm_sink_free(sink);
    end_close_source(&in, source, input);
    return report;
}

static void run_alone(const random_graph *g, graph_node *node, vxm_context *context)
{
    const image *input = &g->nodes[node->parent].result;
    if (is_measurement(node->step.text)) {
        while (!(node->measured = measure(node->step.text, input, context)))
            node->step = phrase_of("stats");
        return;
    }
    job work = {.pipeline = node->step.text, .input = input};
    work.operands[g->node_count - 1] =
        node->operand_node < 0 ? &node->operand : &g->nodes[node->operand_node].result;
    const outcome got = job_run(&work, context);
    if (got.status != VXM_OK)
        give_up("%s on %s: %s", node->step.text, info_phrase(&input->info).text, got.error.message);
    node->result = got.result;
}

/* ---- The text ---- */

/* Node i is named n<i>, and written as r<i>. */
static void add_step_text(random_graph *g, int index, dice *d)
{
    const graph_node *node = &g->nodes[index];
    const char *step = node->step.text, *result = strstr(step, " result=");
    if (node->operand_node >= 0) {
        const char *operand = strstr(step, "image");
        phrase_add(&g->text, " ! %.*sn%d%s", (int)(operand - step), step, node->operand_node,
                   operand + strcspn(operand, " "));
    } else if (result && dice_one_in(d, 2)) {
        const char *part = result + strlen(" result=");
        const int length = (int)strcspn(part, " ");
        phrase_add(&g->text, " ! %.*s%s ! as all%d ! from all%d.%.*s", (int)(result - step), step,
                   part + length, index, index, length, part);
    } else {
        phrase_add(&g->text, " ! %s", step);
    }
}

static void write_text(random_graph *g, dice *d)
{
    g->text = phrase_of("as n0");
    g->ends_with_write = dice_one_in(d, 2);
    for (int i = 0; i < g->node_count; i++) {
        graph_node *node = &g->nodes[i];
        if (i > 0 && node->parent != i - 1)
            phrase_add(&g->text, " ! from n%d", node->parent);
        if (i > 0)
            add_step_text(g, i, d);
        if (i > 0 && node->is_used)
            phrase_add(&g->text, " ! as n%d", i);
        node->is_written = !node->is_used || dice_one_in(d, i ? 3 : 10);
        if (node->is_written && (i + 1 < g->node_count || g->ends_with_write))
            phrase_add(&g->text, " ! write r%d", i);
    }
}

void random_graph_create(random_graph *g, int seed, vxm_context *context)
{
    draft state = {.dice = dice_from_text(phrase_of("graph %d", seed).text)};
    fill kind;
    *g = (random_graph){.node_count = 1};
    g->nodes[0].result = draw_input(&state, &kind);
    for (int64_t left = dice_between(&state.dice, 2, MAX_GRAPH_NODES - 1); left > 0; left--) {
        graph_node node = draw_node(g, &state);
        run_alone(g, &node, context);
        g->nodes[node.parent].is_used = true;
        if (node.operand_node >= 0)
            g->nodes[node.operand_node].is_used = true;
        g->nodes[g->node_count++] = node;
    }
    write_text(g, &state.dice);
    g->label = phrase_of("[graph %d: %s | %s | %s]", seed, g->text.text,
                         info_phrase(&g->nodes[0].result.info).text, fill_names[kind]);
}

void random_graph_free(random_graph *g)
{
    for (int i = 0; i < g->node_count; i++) {
        image_free(&g->nodes[i].operand);
        image_free(&g->nodes[i].result);
        vxm_report_free(g->nodes[i].measured);
    }
}

/* ---- Running it as one job ---- */

typedef struct node_endpoints {
    phrase label, name;
    endpoint in, out; /* `in` is the input of the first node, and the operand of the others */
    vxm_source *source;
    vxm_sink *sink;
} node_endpoints;

static const image *source_image(const random_graph *g, int index)
{
    return index ? &g->nodes[index].operand : &g->nodes[0].result;
}

static bool is_unnamed(const random_graph *g, int index)
{
    return index + 1 == g->node_count && !g->ends_with_write;
}

static void open_endpoints(const random_graph *g, int index, const char *label, int cuda_ordinal,
                           dice *d, node_endpoints *e)
{
    const graph_node *node = &g->nodes[index];
    layout (*draw)(dice *) = cuda_ordinal < 0 ? random_host_layout : random_cuda_layout;
    e->name = phrase_of("r%d", index);
    e->in = (endpoint){.label = e->label.text, .layout = draw(d), .cuda_ordinal = cuda_ordinal};
    e->out = (endpoint){.label = e->label.text, .layout = draw(d), .cuda_ordinal = cuda_ordinal};
    e->label = phrase_of("%s, %s (%s)", label, e->name.text, layout_names[e->out.layout]);
    if (source_image(g, index)->data)
        e->source = end_open_source(&e->in, source_image(g, index));
    if (node->is_written)
        e->sink = node->measured ? report_sink() : end_open_sink(&e->out, node->result.info);
}

static void expect_same_measurements(const char *label, const vxm_report *got,
                                     const vxm_report *wanted)
{
    const size_t groups = vxm_report_measurement_count(wanted);
    if (!got || vxm_report_measurement_count(got) != groups) {
        note_failure("%s: the report lacks the measurement, or some of its groups", label);
        return;
    }
    for (size_t group = 0; group < groups; group++) {
        const vxm_measurement ours = group_in(got, (int64_t)group),
                              theirs = group_in(wanted, (int64_t)group);
        compare_measurements(label, &ours, &theirs, 0);
    }
}

/* `report` is NULL if the job failed. */
static void close_endpoints(const random_graph *g, int index, const vxm_report *report,
                            node_endpoints *e)
{
    const graph_node *node = &g->nodes[index];
    if (e->source)
        end_close_source(&e->in, e->source, source_image(g, index));
    if (node->measured) {
        if (report)
            expect_same_measurements(e->label.text,
                                     is_unnamed(g, index) ? report
                                                          : vxm_report_named(report, e->name.text),
                                     node->measured);
        vxm_sink_free(e->sink);
    } else if (e->sink) {
        outcome got = {.result = end_close_sink(&e->out, e->sink, report != NULL)};
        if (report)
            expect_bits(e->label.text, &got, &node->result, NAN_BITS_COUNT);
        image_free(&got.result);
    }
}

outcome random_graph_check(const random_graph *g, vxm_context *context, const char *label,
                           int cuda_ordinal, dice layouts)
{
    outcome out = {0};
    vxm_pipeline *pipeline;
    if (vxm_pipeline_parse(g->text.text, &pipeline, &out.error) != VXM_OK)
        give_up("%s: %s", label, out.error.message);
    node_endpoints endpoints[MAX_GRAPH_NODES] = {0};
    const char *names[MAX_GRAPH_NODES];
    const vxm_sink *sinks[MAX_GRAPH_NODES];
    size_t sink_count = 0;
    for (int i = 0; i < g->node_count; i++) {
        node_endpoints *e = &endpoints[i];
        open_endpoints(g, i, label, cuda_ordinal, &layouts, e);
        if (i > 0 && e->source &&
            vxm_pipeline_bind(pipeline, phrase_of("image%d", i - 1).text, e->source, &out.error) !=
                VXM_OK)
            give_up("%s: %s", label, out.error.message);
        names[sink_count] = is_unnamed(g, i) ? NULL : e->name.text;
        sinks[sink_count] = e->sink;
        sink_count += e->sink != NULL;
    }
    vxm_sink *sink;
    vxm_report *report = NULL;
    if (vxm_sink_to_named(names, sinks, sink_count, &sink, &out.error) != VXM_OK)
        give_up("%s: %s", label, out.error.message);
    out.status = vxm_run(context, endpoints[0].source, pipeline, sink, NULL, &report, &out.error);
    if (report)
        read_report(report, &out);
    vxm_sink_free(sink);
    vxm_pipeline_free(pipeline);
    for (int i = 0; i < g->node_count; i++)
        close_endpoints(g, i, report, &endpoints[i]);
    vxm_report_free(report);
    return out;
}
