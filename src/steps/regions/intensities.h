/* The rounds that gather one image's values in each label. Integers take one. Floats take another,
 * since the scale of their sums follows from the extremes. Percentiles take one for each digit. */
#ifndef VXM_STEPS_REGIONS_INTENSITIES_H
#define VXM_STEPS_REGIONS_INTENSITIES_H

#include "steps/regions/index.h"

/* How the rounds' states are to be read. It holds no pointers, so a table can keep it. */
typedef struct vxm_intensity_layout {
    vxm_type type;
    int sum_bits, percent_count;
    vxm_intensity_words words[2]; /* of the round with the extremes, and of that with the sums */
    int row_words[2];
} vxm_intensity_layout;

/* The states, and the lowest and highest key of each percentile of each row. */
enum { VXM_EXTREMES_STATE, VXM_SUMS_STATE, VXM_PERCENTILE_KEYS, VXM_INTENSITY_PARTS };

typedef struct vxm_intensities {
    vxm_intensity_layout layout;
    vxm_value *parts[VXM_INTENSITY_PARTS]; /* NULL for those that it does not have */
} vxm_intensities;

/* How an image lies over the labels. */
typedef struct vxm_overlay {
    vxm_value *image;
    vxm_image labels; /* laid out as for vxm_add_operand */
    int64_t volume_stride[VXM_AXES], copy_stride[VXM_AXES], copies;
} vxm_overlay;

vxm_status vxm_add_intensities(const vxm_region_index *index, const vxm_overlay *overlay,
                               vxm_value *geometry, const vxm_argument *percents,
                               vxm_intensities *made, vxm_error *error);

enum { VXM_INTENSITY_FIGURES = 5 };

/* The sum, mean, deviation, lowest and highest of one row, and then its percentiles. `parts` has
 * the data of the values, and `voxels` is the label's count. */
void vxm_read_intensities(const vxm_intensity_layout *layout, uint64_t *const *parts, int64_t row,
                          uint64_t voxels, vxm_datum *cells);

#endif
