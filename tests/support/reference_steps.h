/* What the files of the reference share. */
#ifndef SUPPORT_REFERENCE_STEPS_H
#define SUPPORT_REFERENCE_STEPS_H

#include "support/reference.h"

#define ACCURACY_RULE 1e-5

enum { MAX_ARGUMENTS = 8 };

typedef struct step_call {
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
/* As `project` does. May reorder the line. */
double reduce_line(const char *op, double *line, int64_t length);
/* The index that the border shows at `offset` from `centre`, or -1 for the constant. */
int64_t shown_index(const char *border, int64_t centre, int64_t offset, int64_t length);
void blur_axis(reference *data, int axis, double sigma, int64_t radius, const char *border);

/* A group is the voxels that share their indices on the axes in `letters`. */
const char *per_letters(const step_call *call);
int64_t group_count(const vxm_image_info *info, const char *letters);
int64_t group_of(const vxm_image_info *info, const char *letters, int64_t offset);

typedef struct sample {
    double *sorted; /* a group's finite values; the caller frees them */
    int64_t count;
    uint64_t nan, minus_infinite, plus_infinite;
} sample;

sample sample_create(const reference *data, const char *letters, int64_t group);
/* NumPy's inverted_cdf; NaN for an empty sample. */
double percentile_of(const sample *s, double percent);

reference reference_create(vxm_image_info info);
reference reference_of(const image *input);
double *copy_of_values(const reference *data);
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
bool apply_median(const step_call *call, reference *data);
bool apply_outliers(const step_call *call, reference *data);
bool apply_fill_nan(const step_call *call, reference *data);
bool apply_bilateral(const step_call *call, reference *data);
bool apply_flatfield(const step_call *call, reference *data);
bool apply_normalize(const step_call *call, reference *data);
bool apply_neglog(const step_call *call, reference *data);
bool apply_rescale(const step_call *call, reference *data);
bool apply_switch_time(const step_call *call, reference *data);

#endif
