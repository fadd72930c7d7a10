/* One run through the public interface, from test images to a test image. */
#ifndef SUPPORT_JOB_H
#define SUPPORT_JOB_H

#include "support/endpoints.h"

enum { MAX_OPERANDS = 6 };

typedef struct job {
    const char *label; /* starts each failure's message */
    const char *pipeline;
    const image *input;
    const image *operands[MAX_OPERANDS]; /* the pipeline calls them image0, image1, ... */
    layout input_layout, operand_layout, output_layout;
    int cuda_ordinal;
    int64_t failing_input_call, failing_operand_call, failing_output_call;
} job;

typedef struct outcome {
    vxm_status status;
    vxm_error error;
    image result; /* the caller frees it, whatever the status */
    int64_t tiles, passes;
    int busy_workers;
    phrase warning; /* the first */
} outcome;

outcome job_run(const job *work, vxm_context *context);
/* Fills in the counts and the warning. */
void read_report(const vxm_report *report, outcome *out);
/* Draws a layout for each end, some of them on the CUDA device unless the ordinal is negative. */
void job_shuffle_layouts(job *work, int cuda_ordinal, dice *d);
/* "padded, dense -> callback" */
phrase job_layout_phrase(const job *work);
/* Notes a failure unless the run succeeded with these bits. */
void expect_bits(const char *label, const outcome *got, const image *wanted, nan_rule rule);

/* A source that can be described but not read. */
vxm_source *unreadable_source(vxm_image_info info);
/* What a pipeline without image operands makes of such an image. */
vxm_status result_info_of(const char *pipeline, vxm_image_info input, vxm_image_info *result,
                          vxm_error *error);

typedef enum operand_form { OPERAND_FRAME, OPERAND_WHOLE, OPERAND_PARTIAL } operand_form;

/* An operand for `input`. A partial one lacks some axes, and has others with length 1. */
vxm_image_info operand_info(vxm_image_info input, operand_form form, dice *d);

#endif
