/* reslice and flip, which move voxels without resampling them. */
#include <string.h>

#include "steps/compose.h"

/* The letters of an argument, in lower case and without commas. They are distinct axes of the
 * image. */
static vxm_status read_letters(const vxm_image *image, const char *name, const char *text,
                               char *letters, vxm_error *error)
{
    int count = 0;
    for (const char *at = text; *at; at++) {
        const char letter = vxm_folded(*at);
        if (letter == ',')
            continue;
        if (!memchr(image->letter, letter, VXM_AXES) || memchr(letters, letter, (size_t)count))
            return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                            "%s must name axes of %s, each at most once, not '%s'", name,
                            vxm_image_string(image).text, text);
        letters[count++] = letter;
    }
    letters[count] = '\0';
    return VXM_OK;
}

static int place_of(const vxm_image *image, char letter)
{
    return (int)((const char *)memchr(image->letter, letter, VXM_AXES) - image->letter);
}

/* ---- reslice ---- */

static const vxm_parameter order_parameters[] = {
    {.name = "order",
     .kind = VXM_TEXT,
     .required = true,
     .bare = true,
     .help = "The image's space axes in their new order, as in yzx, or all its axes, as in ytx."},
};

static vxm_status build_reslice(vxm_value **image, const vxm_argument *values, vxm_error *error)
{
    const vxm_image_info info = vxm_info_of(*image);
    char order[VXM_AXES + 1];
    VXM_TRY(read_letters((*image)->image, "order", values->text, order, error));
    const bool has_all = (int)strlen(order) == info.ndim;
    bool suits = has_all || !order[strspn(order, "zyx")];
    for (const char *letter = info.axes; *letter; letter++)
        suits &= vxm_spatial_number(*letter) < 0 || strchr(order, *letter);
    if (!suits)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "order must have all the space axes of %s, or all its axes, not '%s'",
                        vxm_shape_string(&info).text, values->text);
    vxm_node *node;
    VXM_TRY(vxm_add_node(&vxm_transpose_operator, image, &node, error));
    const vxm_image *in = &node->in;
    int free_place = VXM_Z, places[VXM_AXES];
    for (int i = 0, named = 0; i < in->ndim; i++) {
        const bool is_named = has_all || vxm_spatial_number(info.axes[i]) >= 0;
        const int from = is_named ? place_of(in, order[named++]) : in->order[i];
        if (vxm_spatial_number(in->letter[from]) >= 0) {
            while (vxm_spatial_number(in->letter[free_place]) < 0)
                free_place++;
            node->follows[from] = free_place++;
        }
        places[i] = node->follows[from];
    }
    node->out = vxm_image_moved(in, node->follows);
    memcpy(node->out.letter, in->letter, sizeof in->letter);
    memcpy(node->out.order, places, (size_t)in->ndim * sizeof *places);
    node->renames = true;
    return VXM_OK;
}

const vxm_step vxm_step_reslice = {
    .name = "reslice",
    .summary = "Transpose the axes",
    .help = "As numpy.transpose. The space axes are then named z, y and x again, and keep their "
            "spacings: after reslice yzx, the frames are the old rows. A volume of any size is "
            "read once.",
    .example = "reslice yzx",
    VXM_PARAMETERS(order_parameters),
    .build = build_reslice,
    .keeps_scale = vxm_always,
};

/* ---- flip ---- */

static const vxm_parameter flip_parameters[] = {
    {.name = "over",
     .kind = VXM_TEXT,
     .required = true,
     .bare = true,
     .help = "The axes to reverse, as in x or zy."},
};

static vxm_status build_flip(vxm_value **image, const vxm_argument *values, vxm_error *error)
{
    char letters[VXM_AXES + 1];
    VXM_TRY(read_letters((*image)->image, "over", values->text, letters, error));
    for (const char *letter = letters; *letter; letter++)
        VXM_TRY(vxm_crop(image, *letter, &(vxm_argument){.slice.step = -1}, error));
    return VXM_OK;
}

const vxm_step vxm_step_flip = {
    .name = "flip",
    .summary = "Reverse some axes",
    .help = "As numpy.flip, and the same as crop with a step of -1. The type is kept.",
    .example = "flip y",
    VXM_PARAMETERS(flip_parameters),
    .build = build_flip,
    .keeps_scale = vxm_always,
};
