/* A parsed pipeline: steps and their arguments, for no image yet. */
#ifndef VXM_PLAN_PIPELINE_H
#define VXM_PLAN_PIPELINE_H

#include "plan/words.h"

enum { VXM_MAX_STEPS = 256, VXM_MAX_WORDS = 1024, VXM_LONGEST_PIPELINE = 1 << 20 };

typedef struct vxm_invocation {
    const vxm_step *step;
    vxm_argument values[VXM_MAX_PARAMETERS];
} vxm_invocation;

struct vxm_pipeline {
    vxm_invocation *steps; /* and words */
    int step_count, word_count;
    vxm_strings tokens; /* the values point into these */
    char *text;
    /* The images given to vxm_pipeline_bind. */
    vxm_strings bound_names;
    const vxm_source **bound_sources;
    struct vxm_answer *answers; /* from vxm_pipeline_set_answers */
    int answer_count;
};

/* vxm_pipeline_parse with another NULL-terminated registry than vxm_steps. */
vxm_status vxm_pipeline_parse_with(const vxm_step *const *registry, const char *text,
                                   vxm_pipeline **pipeline, vxm_error *error);
vxm_status vxm_find_step(const vxm_step *const *registry, const char *name, size_t *index,
                         vxm_error *error);
/* A step or a word; NULL if there is none of that number. */
const vxm_step *vxm_step_numbered(const vxm_step *const *registry, size_t number);
/* NULL if the name is not bound. */
const vxm_source *vxm_pipeline_bound(const vxm_pipeline *pipeline, const char *name);

/* Allocates `renamed`, on success only. */
typedef vxm_status vxm_rename_fn(const char *name, char **renamed, vxm_error *error);
/* The pipeline's text with another name for each file that it names. The caller frees it. */
vxm_status vxm_pipeline_text_renaming(const vxm_pipeline *pipeline, vxm_rename_fn *rename_image,
                                      char **written, vxm_error *error);

/* The `as` that sets the name which `text` is, or is a part of, as in NAME.part; else NULL. */
const vxm_invocation *vxm_find_naming(const vxm_pipeline *pipeline, const char *text);
/* Whether that parameter names a file or a bound source, and not a number or a result. */
bool vxm_names_file(const vxm_pipeline *pipeline, const vxm_invocation *invocation, int parameter);
/* Whether the text is several images with commas between them. The first must be a name, so that a
 * file with a comma in its own stays one. */
bool vxm_lists_names(const vxm_pipeline *pipeline, const vxm_parameter *parameter,
                     const char *text);
/* Fails unless each name is set once, and before its uses. */
vxm_status vxm_check_names(const vxm_pipeline *pipeline, vxm_error *error);

static inline bool vxm_names_image(const vxm_parameter *parameter, const vxm_argument *value)
{
    return parameter->kind == VXM_OPERAND && value->text && !value->count;
}

#endif
