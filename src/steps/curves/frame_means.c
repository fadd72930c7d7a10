#include "steps/curves/frame_means.h"

#include "steps/compose.h"
#include "steps/masks/masks.h"
#include "steps/normalize/finite_mean.h"

/* A host function holds them all. */
enum { MOST_MEANS = 1 << 24 };

vxm_status vxm_add_frame_means(vxm_value **image, const vxm_argument *mask,
                               const vxm_argument *rectangle, vxm_error *error)
{
    const bool has_volumes = (*image)->image->letter[VXM_T];
    if (vxm_product((*image)->image->shape, has_volumes ? VXM_Z : VXM_Y) > MOST_MEANS)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "it takes at most 2^24 frames: crop the image first");
    vxm_beside beside;
    VXM_TRY(vxm_take_beside(*image, "mask", mask, &beside, error));
    if (beside.value)
        VXM_TRY(vxm_mask_out(image, &beside, NULL, error));
    for (int i = 0; rectangle && i < 2; i++)
        if (rectangle[i].text)
            VXM_TRY(vxm_crop(image, "yx"[i], &rectangle[i], error));
    return vxm_add_finite_mean(image, (vxm_finite_mean){.scale = 1, .axis = VXM_Y},
                               has_volumes ? "zx" : "x", error);
}
