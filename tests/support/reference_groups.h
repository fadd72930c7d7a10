/* For the references of steps that take a figure over each frame, volume or channel. */
#ifndef SUPPORT_REFERENCE_GROUPS_H
#define SUPPORT_REFERENCE_GROUPS_H

#include "support/reference.h"

/* A group is the voxels that share their indices on the axes in `letters`. */
const char *per_letters(const step_call *call);
int64_t group_count(const vxm_image_info *info, const char *letters);
int64_t group_of(const vxm_image_info *info, const char *letters, int64_t offset);
/* The axes that tell one volume from another. */
const char *volume_letters(const vxm_image_info *info);

typedef struct sample {
    double *sorted; /* a group's finite values; the caller frees them */
    int64_t count;
    uint64_t nan, minus_infinite, plus_infinite;
} sample;

sample sample_create(const reference *data, const char *letters, int64_t group);
/* NumPy's inverted_cdf; NaN for an empty sample. */
double percentile_of(const sample *s, double percent);

#endif
