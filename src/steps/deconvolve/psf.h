#ifndef VXM_STEPS_DECONVOLVE_PSF_H
#define VXM_STEPS_DECONVOLVE_PSF_H

#include "steps/step.h"

/* Checks a measured PSF against the image, and gives it as float32 on the image's axes: less its
 * background, clamped at 0, and with a sum of 1 in each channel. */
vxm_status vxm_prepare_psf(const vxm_value *image, const vxm_argument *given, double background,
                           vxm_value **psf, vxm_error *error);

#endif
