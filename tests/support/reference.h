/* What each step should give: plain loops in float64 that share no code with the library. */
#ifndef SUPPORT_REFERENCE_H
#define SUPPORT_REFERENCE_H

#include "support/image.h"

typedef struct reference {
    vxm_image_info info;
    double *values;
    double *magnitudes; /* the largest finite |input| that went into each value */
    double precision;   /* the error allowed, relative to value or magnitude; 0 asks for the bits */
    bool zeros_are_equal;
} reference;

/* `step` is one step, in lower case and without quotes. The image that it names is `operand`,
 * and any "image1" is the one after that. Returns false, with nothing to free, where the step must
 * refuse the input. */
bool reference_compute(const char *step, const image *input, const image *operand,
                       reference *result);
void reference_free(reference *result);
/* Whether every voxel is within the accuracy rule; if not, `difference` names the worst. */
bool reference_accepts(const reference *wanted, const image *got, phrase *difference);

/* ---- For writing a reference ---- */

#define ACCURACY_RULE 1e-5

enum { MAX_ARGUMENTS = 8 };

typedef struct step_call {
    const char *text; /* the whole step, for one whose arguments hold spaces */
    const char *name;
    const char *bare; /* NULL if there is none */
    const char *keys[MAX_ARGUMENTS];
    const char *values[MAX_ARGUMENTS];
    int count;
    const image *operand;
} step_call;

/* The call points into the text, which is cut up. */
step_call parse_call(char *text, const image *operand);
const char *call_value(const step_call *call, const char *key, const char *otherwise);
double call_number(const step_call *call, const char *key, double otherwise);
/* The position of the axis that a parameter calls `letter` (z is the stack axis), or -1. */
int named_axis(const vxm_image_info *info, char letter);
/* Spreads "N" or "Y,X" over the last two space axes, or "Z,Y,X" over those, and leaves the others'
 * numbers alone. They all start as the number that does nothing, the only Z that suits an image
 * without a stack.
 */
bool numbers_by_axis(const char *text, const vxm_image_info *info, double *numbers);
/* In voxels. */
int64_t axis_stride(const vxm_image_info *info, int axis);
double finite_magnitude(double value);
/* As `convert` does. */
double cast_to(vxm_type type, double value);
/* For qsort: orders numbers, with -0 below +0. */
int compare_values(const void *first, const void *second);
double sum_of(const double *values, int64_t count);
/* Sorts the values, unless one is NaN, which is then the result. */
double median_of(double *values, int64_t count);

reference reference_create(vxm_image_info info);
reference reference_of(const image *input);
double *copy_of_values(const reference *data);
void reference_replace(reference *old, reference next);
/* Sets the type and precision of a step that computes rather than selects. */
void mark_computed(reference *result);

/* Turns `data` from the input of the call's step into its result, or returns false to refuse it. */
bool reference_apply(const step_call *call, reference *data);

#endif
