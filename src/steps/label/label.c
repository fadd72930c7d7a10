#include <float.h>

#include "steps/label/components.h"

enum { CONNECTIVITY, BY, BACKGROUND, TOLERANCE, OVER };
enum { MASK, VALUE };

static const char *const by_names[] = {[MASK] = "mask", [VALUE] = "value", NULL};

static const vxm_parameter parameters[] = {
    [CONNECTIVITY] = VXM_CONNECTIVITY_PARAMETER("full"),
    [BY] = {.name = "by",
            .kind = VXM_CHOICE,
            .choices = by_names,
            .default_text = "mask",
            .help = "mask joins all neighbours that are not background, and value only those of "
                    "equal value."},
    [BACKGROUND] = {.name = "background",
                    .kind = VXM_NUMBER,
                    .default_text = "0",
                    .help = "The value that belongs to no object. Nor does NaN."},
    [TOLERANCE] = {.name = "tolerance",
                   .kind = VXM_NUMBER,
                   .highest = DBL_MAX,
                   .default_text = "0",
                   .help = "With by=value, neighbours may differ by this much."},
    [OVER] = VXM_OVER_PARAMETER,
};

static vxm_status check(const vxm_argument *values, vxm_error *error)
{
    if (values[TOLERANCE].numbers[0] > 0 && values[BY].choice != VALUE)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT, "tolerance compares values: add by=value");
    return VXM_OK;
}

static vxm_status build(vxm_value **image, const vxm_argument *values, vxm_error *error)
{
    vxm_volume_axes volume;
    VXM_TRY(vxm_find_label_axes(*image, &values[OVER], &volume, error));
    const vxm_labelling labelling = {.background = values[BACKGROUND].numbers[0],
                                     .tolerance = values[TOLERANCE].numbers[0],
                                     .connectivity = values[CONNECTIVITY].choice,
                                     .by_value = values[BY].choice == VALUE};
    return vxm_add_components(image, &volume, labelling, error);
}

const vxm_step vxm_step_label = {
    .name = "label",
    .summary = "Number the connected objects",
    .help =
        "As scipy.ndimage.label, or with by=value as skimage.measure.label, for a volume of any "
        "size. Labels are uint32, and count from 1 in each volume, in the order of the objects' "
        "first voxels.",
    .example = "label connectivity=face",
    VXM_PARAMETERS(parameters),
    .check = check,
    .build = build,
};
