#include "support/job.h"

#include <string.h>

#include "support/harness.h"

void read_report(const vxm_report *report, outcome *out)
{
    int64_t tiles;
    for (size_t worker = 0; vxm_report_device(report, worker, &tiles); worker++) {
        out->tiles += tiles;
        out->busy_workers += tiles > 0;
    }
    out->passes = vxm_report_passes(report);
    if (vxm_report_warning(report, 0))
        out->warning = phrase_of("%s", vxm_report_warning(report, 0));
}

static endpoint end_for(const job *work, layout kind, int64_t failing_call)
{
    return (endpoint){.label = work->label ? work->label : work->pipeline,
                      .layout = kind,
                      .cuda_ordinal = work->cuda_ordinal,
                      .failing_call = failing_call};
}

static void run_bound(const job *work, vxm_context *context, const vxm_pipeline *pipeline,
                      outcome *out)
{
    endpoint input = end_for(work, work->input_layout, work->failing_input_call);
    vxm_source *source = end_open_source(&input, work->input);
    vxm_image_info info = VXM_INIT(vxm_image_info);
    out->status = vxm_result_info(source, pipeline, &info, &out->error);
    if (out->status == VXM_OK) {
        endpoint output = end_for(work, work->output_layout, work->failing_output_call);
        vxm_sink *sink = end_open_sink(&output, info);
        vxm_report *report = NULL;
        out->status = vxm_run(context, source, pipeline, sink, NULL, &report, &out->error);
        if (out->status == VXM_OK)
            read_report(report, out);
        else if (report)
            note_failure("%s: a failed run set its report", input.label);
        vxm_report_free(report);
        out->result = end_close_sink(&output, sink, out->status == VXM_OK);
    }
    end_close_source(&input, source, work->input);
}

outcome job_run(const job *work, vxm_context *context)
{
    outcome out = {0};
    vxm_pipeline *pipeline = NULL;
    endpoint ends[MAX_OPERANDS];
    vxm_source *operands[MAX_OPERANDS] = {NULL};
    out.status = vxm_pipeline_parse(work->pipeline, &pipeline, &out.error);
    for (int i = 0; i < MAX_OPERANDS && out.status == VXM_OK; i++) {
        const phrase name = phrase_of("image%d", i);
        if (!work->operands[i] || !strstr(work->pipeline, name.text))
            continue;
        ends[i] = end_for(work, work->operand_layout, work->failing_operand_call);
        operands[i] = end_open_source(&ends[i], work->operands[i]);
        out.status = vxm_pipeline_bind(pipeline, name.text, operands[i], &out.error);
    }
    if (out.status == VXM_OK)
        run_bound(work, context, pipeline, &out);
    vxm_pipeline_free(pipeline);
    for (int i = 0; i < MAX_OPERANDS; i++)
        if (operands[i])
            end_close_source(&ends[i], operands[i], work->operands[i]);
    return out;
}

void job_shuffle_layouts(job *work, int cuda_ordinal, dice *d)
{
    layout (*draw)(dice *) = cuda_ordinal < 0 ? random_host_layout : random_cuda_layout;
    work->cuda_ordinal = cuda_ordinal;
    work->input_layout = draw(d);
    work->operand_layout = draw(d);
    work->output_layout = draw(d);
}

phrase job_layout_phrase(const job *work)
{
    phrase words = phrase_of("%s", layout_names[work->input_layout]);
    if (strstr(work->pipeline, "image"))
        phrase_add(&words, ", %s", layout_names[work->operand_layout]);
    phrase_add(&words, " -> %s", layout_names[work->output_layout]);
    return words;
}

void expect_bits(const char *label, const outcome *got, const image *wanted, nan_rule rule)
{
    phrase difference;
    if (expect_ok(label, got->status, &got->error) &&
        !same_bits(&got->result, wanted, rule, &difference))
        note_failure("%s: %s", label, difference.text);
}

static int refuse_box(void *user, const vxm_box *box, void *data, vxm_error *error)
{
    note_failure("a source was read where its description should have been enough");
    return 1;
}

vxm_source *unreadable_source(vxm_image_info info)
{
    vxm_source *source;
    vxm_error error;
    if (vxm_source_from_callback(&info, refuse_box, NULL, &source, &error) != VXM_OK)
        give_up("%s", error.message);
    return source;
}

vxm_status result_info_of(const char *pipeline, vxm_image_info input, vxm_image_info *result,
                          vxm_error *error)
{
    vxm_source *source = unreadable_source(input);
    vxm_pipeline *parsed = NULL;
    *result = (vxm_image_info)VXM_INIT(vxm_image_info);
    vxm_status status = vxm_pipeline_parse(pipeline, &parsed, error);
    if (status == VXM_OK)
        status = vxm_result_info(source, parsed, result, error);
    vxm_pipeline_free(parsed);
    vxm_source_free(source);
    return status;
}

vxm_image_info operand_info(vxm_image_info input, operand_form form, dice *d)
{
    for (int a = input.ndim - 1; a >= 0 && form != OPERAND_WHOLE; a--) {
        if (input.axes[a] == 'y' || input.axes[a] == 'x')
            continue;
        if (form == OPERAND_FRAME || dice_one_in(d, 3))
            drop_axis(&input, a);
        else if (dice_one_in(d, 2))
            input.shape[a] = 1;
    }
    return input;
}
