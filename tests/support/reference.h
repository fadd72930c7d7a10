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

/* `step` is one step, in lower case and without quotes. Any image that it names is `operand`.
 * Returns false, with nothing to free, where the step must refuse the input. */
bool reference_compute(const char *step, const image *input, const image *operand,
                       reference *result);
void reference_free(reference *result);
/* Whether every voxel is within the accuracy rule; if not, `difference` names the worst. */
bool reference_accepts(const reference *wanted, const image *got, phrase *difference);

#endif
