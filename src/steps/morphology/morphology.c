/* erode, dilate, opening, closing and top-hat. */
#include "steps/compose.h"
#include "steps/morphology/erosion.h"

enum { KIND = 2 };
enum { BRIGHT, DARK };

static const char *const kind_names[] = {[BRIGHT] = "bright", [DARK] = "dark", NULL};

static const vxm_parameter window_parameters[] = {VXM_WINDOW_PARAMETERS};
static const vxm_parameter top_hat_parameters[] = {
    VXM_WINDOW_PARAMETERS,
    {.name = "kind",
     .kind = VXM_CHOICE,
     .choices = kind_names,
     .default_text = "bright",
     .help = "bright is a - opening(a), and dark is closing(a) - a."},
};

/* `order` has an e for each erosion and a d for each dilation. */
static vxm_status add_each(vxm_value **image, const vxm_argument *values, const char *order,
                           vxm_error *error)
{
    vxm_window_shape shape;
    VXM_TRY(vxm_window_shape_of(*image, values, &shape, error));
    for (; *order; order++)
        VXM_TRY(vxm_add_erosion(image, &shape, *order == 'd', error));
    return VXM_OK;
}

static vxm_status build_top_hat(vxm_value **image, const vxm_argument *values, vxm_error *error)
{
    const bool is_dark = values[KIND].choice == DARK;
    vxm_value *data = *image;
    VXM_TRY(add_each(image, values, is_dark ? "de" : "ed", error));
    if (data->image->type < VXM_FLOAT32)
        return vxm_subtract_in_erosion((*image)->node, data, error);
    vxm_value *lower = is_dark ? data : *image;
    *image = is_dark ? *image : data;
    return vxm_combine_with_image(image, VXM_OP_SUBTRACT, lower, error);
}

#define OVER_THE_WINDOW                                                                        \
    " It takes only the voxels inside the image. NaN is left out, and stays NaN. The type is " \
    "kept."

#define MORPHOLOGY_STEP(step, order, summary_text, help_text, example_text)       \
    static vxm_status build_##step(vxm_value **image, const vxm_argument *values, \
                                   vxm_error *error)                              \
    {                                                                             \
        return add_each(image, values, order, error);                             \
    }                                                                             \
    const vxm_step vxm_step_##step = {.name = #step,                              \
                                      .summary = (summary_text),                  \
                                      .help = help_text OVER_THE_WINDOW,          \
                                      .example = (example_text),                  \
                                      VXM_PARAMETERS(window_parameters),          \
                                      .check = vxm_check_window,                  \
                                      .keeps_scale = vxm_always,                  \
                                      .build = build_##step}

MORPHOLOGY_STEP(erode, "e", "Replace each voxel by the lowest in a box or ball",
                "As scipy.ndimage.minimum_filter. On a mask it shrinks the objects.", "erode 3");
MORPHOLOGY_STEP(dilate, "d", "Replace each voxel by the highest in a box or ball",
                "As scipy.ndimage.maximum_filter. On a mask it grows the objects.",
                "dilate radius=1,2,2");
MORPHOLOGY_STEP(opening, "ed", "Remove bright details smaller than a box or ball",
                "An erosion and then a dilation, as scipy.ndimage.grey_opening.",
                "opening radius=2");
MORPHOLOGY_STEP(closing, "de", "Remove dark details smaller than a box or ball",
                "A dilation and then an erosion, as scipy.ndimage.grey_closing.",
                "closing radius=2");

const vxm_step vxm_step_top_hat = {
    .name = "top-hat",
    .summary = "Keep only the details smaller than a box or ball",
    .help = "Removes an uneven background, as scipy.ndimage.white_tophat and black_tophat, but "
            "signed integers saturate. Choose a window a little larger than the "
            "objects." OVER_THE_WINDOW,
    .example = "top-hat radius=15",
    VXM_PARAMETERS(top_hat_parameters),
    .check = vxm_check_window,
    .build = build_top_hat,
};
