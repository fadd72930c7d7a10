/* Drawing a random input, and random steps that suit it. */
#ifndef SUPPORT_DRAFT_H
#define SUPPORT_DRAFT_H

#include "support/job.h"

typedef struct draft {
    dice dice;
    vxm_image_info info;    /* of the next step's input */
    int position;           /* the next step's operand is called image<position> */
    image operand;          /* without data, unless the step that was drawn last has one */
    bool varies_by_backend; /* some step that was drawn may, in its last bits */
    bool has_moved_frames;  /* some step that was drawn may have skipped, mixed or replaced them */
} draft;

/* ---- For a step's `draw` ---- */

/* 0 for an axis that the input lacks. */
int64_t length_of(const draft *state, char letter);
/* z, or else t. */
char stack_axis_of(const draft *state);
int64_t depth_of(const draft *state);
bool has_frames(const draft *state);
const char *draw_border(draft *state);
/* For a step that no random pipeline can have. */
phrase draw_nothing(draft *state, const char *name);
phrase draw_projection(draft *state, const char *op);
/* Makes the step's one operand, as noise of any type with this shape, and returns its name. */
phrase draw_operand(draft *state, vxm_image_info info);
/* The same for an image that the caller has made, and hands over. */
phrase give_operand(draft *state, image operand);

/* ---- For the makers of pipelines ---- */

bool is_measurement(const char *step);
/* Whether the library accepts the step on the input, with such an operand. */
bool step_suits(const draft *state, const char *step, const vxm_image_info *operand);
/* Sets `info` to that of the image, and `kind` to how it was filled. */
image draw_input(draft *state, fill *kind);
/* `wish` is a step's name or kind; "?" for any kind but "measurement"; "extremum" for project max
 * or min; or "drop" for the loss of a space axis. Where the wish does not suit the input, the step
 * is of the kind "voxel". Sets `info` to that of the step's result, unless that is a measurement.
 * The caller takes over `operand`. */
phrase draw_step(draft *state, const char *wish);

#endif
