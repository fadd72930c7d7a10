/* A parsed pipeline: steps and their values, for no image yet. */
#ifndef VXM_PLAN_PIPELINE_H
#define VXM_PLAN_PIPELINE_H

#include "steps/step.h"

enum { VXM_MAX_STEPS = 256, VXM_LONGEST_PIPELINE = 1 << 20 };

typedef struct vxm_invocation {
    const vxm_step *step;
    vxm_argument values[VXM_MAX_PARAMETERS];
} vxm_invocation;

struct vxm_pipeline {
    vxm_invocation *steps;
    int step_count;
    vxm_strings tokens; /* the values point into these */
    char *text;
    /* The images given to vxm_pipeline_bind. */
    vxm_strings bound_names;
    const vxm_source **bound_sources;
};

/* vxm_pipeline_parse with another NULL-terminated registry than vxm_steps. */
vxm_status vxm_pipeline_parse_with(const vxm_step *const *registry, const char *text,
                                   vxm_pipeline **pipeline, vxm_error *error);
vxm_status vxm_find_step(const vxm_step *const *registry, const char *name, size_t *index,
                         vxm_error *error);
/* NULL if the name is not bound. */
const vxm_source *vxm_pipeline_bound(const vxm_pipeline *pipeline, const char *name);

/* Allocates `renamed`, on success only. */
typedef vxm_status vxm_rename_fn(const char *name, char **renamed, vxm_error *error);
/* The pipeline's text with another name for each image that it names. The caller frees it. */
vxm_status vxm_pipeline_text_renaming(const vxm_pipeline *pipeline, vxm_rename_fn *rename_image,
                                      char **written, vxm_error *error);

static inline bool vxm_names_image(const vxm_parameter *parameter, const vxm_argument *value)
{
    return parameter->kind == VXM_OPERAND && value->text && !value->count;
}

#endif
