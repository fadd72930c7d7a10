/* A valid pipeline and its inputs, drawn from a seed. */
#ifndef SUPPORT_RANDOM_PIPELINE_H
#define SUPPORT_RANDOM_PIPELINE_H

#include "support/job.h"

enum { MAX_RANDOM_STEPS = MAX_OPERANDS };

typedef struct random_pipeline {
    phrase label; /* the seed, the text and the inputs */
    phrase text;
    phrase steps[MAX_RANDOM_STEPS];
    int step_count;
    bool varies_by_backend; /* in its last bits, as bilateral may */
    image input;
    image operands[MAX_RANDOM_STEPS]; /* by step; without data where a step has none */
} random_pipeline;

random_pipeline random_pipeline_create(int seed);
/* `plot` has a wish for each step, as draw_step takes them, separated by spaces. */
random_pipeline random_pipeline_of(int seed, const char *plot);
job random_pipeline_job(const random_pipeline *p);
void random_pipeline_free(random_pipeline *p);

#endif
