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

typedef struct measurements {
    int64_t count;
    vxm_measurement *groups;
} measurements;

/* As reference_compute, for `histogram` and `stats`. */
bool reference_measure(const char *step, const image *input, measurements *result);
void measurements_free(measurements *result);
double reference_edge(const vxm_measurement *m, int64_t index);

#endif
