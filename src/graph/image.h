/* An image as steps see it: on the six axes of kernel/shared.h, whatever the file's own order. */
#ifndef VXM_GRAPH_IMAGE_H
#define VXM_GRAPH_IMAGE_H

#include "kernel/view.h"

typedef struct vxm_image {
    vxm_type type;
    int64_t shape[VXM_AXES];
    double spacing[VXM_AXES];
    char letter[VXM_AXES]; /* 0 where absent; 't' at VXM_Z where t is the stack axis */
    int ndim;
    int order[VXM_AXES]; /* for each axis in the image's own order, which of the six it is */
    char unit[32];
} vxm_image;

vxm_image vxm_image_from_info(const vxm_image_info *info);
vxm_image_info vxm_image_to_info(const vxm_image *image);
/* For messages: "41 x 139 x 139 (zyx)". */
vxm_string vxm_image_string(const vxm_image *image);

/* The axis that a parameter means by a letter, or an error that says why the image has none. */
vxm_status vxm_image_axis(const vxm_image *image, char letter, int *axis, vxm_error *error);
void vxm_image_drop_axis(vxm_image *image, int axis);
/* In the image's own order it comes before the first axis whose letter is later in ptczyx. */
void vxm_image_add_axis(vxm_image *image, int axis, char letter, int64_t length);
/* The same image with what is at each axis a at axis to[a]. */
vxm_image vxm_image_moved(const vxm_image *image, const int *to);
/* The last two space axes that the image has, of z, y and x; -1 first if it has fewer. They are y
 * and x, except in a side view such as zx. */
void vxm_image_frame_axes(const vxm_image *image, int *axes);

static inline int64_t vxm_image_size(const vxm_image *image)
{
    return vxm_product(image->shape, VXM_AXES) * vxm_item_bytes(image->type);
}

/* Whether a float32 holds every value of the type. */
static inline bool vxm_fits_float32(vxm_type type)
{
    return type <= VXM_INT16 || type == VXM_FLOAT32;
}

/* The type that a computing step makes of this one. */
static inline vxm_type vxm_computed_type(vxm_type type)
{
    return type == VXM_FLOAT64 ? VXM_FLOAT64 : VXM_FLOAT32;
}

/* The lowest and highest value of a type; infinite for floats. */
void vxm_type_range(vxm_type type, double *lowest, double *highest);

#endif
