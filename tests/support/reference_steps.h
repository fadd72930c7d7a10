/* What the files of the reference share. */
#ifndef SUPPORT_REFERENCE_STEPS_H
#define SUPPORT_REFERENCE_STEPS_H

#include "support/reference.h"

#define ACCURACY_RULE 1e-5

enum { MOST_ARGUMENTS = 8 };

typedef struct step_call {
    const char *name;
    const char *bare; /* NULL if there is none */
    const char *keys[MOST_ARGUMENTS];
    const char *values[MOST_ARGUMENTS];
    int count;
    const image *operand;
} step_call;

const char *call_value(const step_call *call, const char *key, const char *otherwise);
/* The position of the axis that a parameter calls `letter` (z is the stack axis), or -1. */
int named_axis(const vxm_image_info *info, char letter);
/* Spreads "N", "Y,X" or "Z,Y,X" over the image's axes, and leaves the others' numbers alone. */
bool numbers_by_axis(const char *text, const vxm_image_info *info, double *numbers);
/* In voxels. */
int64_t axis_stride(const vxm_image_info *info, int axis);
double finite_magnitude(double value);

reference reference_create(vxm_image_info info);
void reference_replace(reference *old, reference next);
/* Sets the type and precision of a step that computes rather than selects. */
void mark_computed(reference *result);

/* Each turns `data` from the step's input into its result, or returns false to refuse it. */
bool apply_gaussian(const step_call *call, reference *data);
bool apply_subtract_background(const step_call *call, reference *data);
bool apply_arithmetic(const step_call *call, reference *data);
bool apply_convert(const step_call *call, reference *data);
bool apply_clip(const step_call *call, reference *data);
bool apply_project(const step_call *call, reference *data);
bool apply_crop(const step_call *call, reference *data);
bool apply_bin(const step_call *call, reference *data);

#endif
