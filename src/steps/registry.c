/* Every step, in the order of the reference. */
#include "steps/step.h"

// clang-format off
#define STEPS(X) \
    X(gaussian) \
    X(subtract_background) \
    X(rolling_ball) \
    X(dog) \
    X(gradient) \
    X(laplacian) \
    X(mean) \
    X(variance) \
    X(std) \
    X(median) \
    X(outliers) \
    X(fill_nan) \
    X(bilateral) \
    X(denoise_tv) \
    X(deconvolve) \
    X(erode) \
    X(dilate) \
    X(opening) \
    X(closing) \
    X(top_hat) \
    X(add) \
    X(subtract) \
    X(multiply) \
    X(divide) \
    X(expr) \
    X(lookup) \
    X(flatfield) \
    X(normalize) \
    X(bleach) \
    X(paganin) \
    X(neglog) \
    X(remove_stripes) \
    X(reconstruct) \
    X(clip) \
    X(convert) \
    X(rescale) \
    X(crop) \
    X(bin) \
    X(flip) \
    X(reslice) \
    X(resize) \
    X(rotate) \
    X(shift) \
    X(affine) \
    X(resample) \
    X(deskew) \
    X(register) \
    X(project) \
    X(threshold) \
    X(label) \
    X(fill_holes) \
    X(size_filter) \
    X(clear_border) \
    X(distance) \
    X(expand_labels) \
    X(maxima) \
    X(watershed) \
    X(split) \
    X(voronoi_otsu) \
    X(switch_time) \
    X(keyed_argmax) \
    X(match) \
    X(water_t2) \
    X(fit_exponential) \
    X(hysteresis) \
    X(measure) \
    X(histogram) \
    X(stats) \
    X(find_center) \
    X(preview)
// clang-format on

#define DECLARE(name) extern const vxm_step vxm_step_##name;
#define ADDRESS(name) &vxm_step_##name,

STEPS(DECLARE)

const vxm_step *const vxm_steps[] = {STEPS(ADDRESS) NULL};
