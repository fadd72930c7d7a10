/* The node that all the steps which resample are made of, and the parameters that they share. */
#ifndef VXM_STEPS_RESAMPLE_WARP_H
#define VXM_STEPS_RESAMPLE_WARP_H

#include "steps/resample/warp_shared.h"
#include "steps/step.h"

extern const char *const vxm_interpolation_names[], *const vxm_outside_names[];

// clang-format off
#define VXM_INTERPOLATION_PARAMETER(usual)                                                         \
    {.name = "interpolation", .kind = VXM_CHOICE, .choices = vxm_interpolation_names,              \
     .help = "nearest keeps the type. linear and cubic (Catmull-Rom) give float32, or float64 for " \
             "float64 data. Default: nearest for labels and masks, and otherwise " usual "."}
/* These three come last in a step's list. */
#define VXM_SAMPLING_PARAMETERS                                                                    \
    VXM_INTERPOLATION_PARAMETER("linear"),                                                         \
    {.name = "fill", .kind = VXM_NUMBER, .default_text = "0",                                      \
     .help = "What lies outside the input."},                                                      \
    {.name = "border", .kind = VXM_CHOICE, .choices = vxm_outside_names,                           \
     .default_text = "constant", .help = "nearest repeats the edge instead of the fill."}
// clang-format on

typedef struct vxm_warping {
    vxm_mapping mapping;
    int64_t shape[3]; /* of the result, along z, y and x */
    int interpolation;
    bool repeats_edges;
    bool is_new_space; /* the input's calibration does not say where its voxels truly lie */
    double fill;
    /* Along which of z, y and x each frame has a shift of its own. The result then keeps the
     * input's grid. Frames are counted along p and `frame_axis`. */
    bool shifts[3];
    double most_shift[3];
    int frame_axis;
} vxm_warping;

/* One that changes nothing, and repeats the edges. */
vxm_warping vxm_start_warping(const vxm_value *image, const vxm_argument *interpolation, int usual);
/* The same from the arguments of VXM_SAMPLING_PARAMETERS. */
vxm_warping vxm_warping_of(const vxm_value *image, const vxm_argument *sampling);

/* Gives each time point, or without t each frame, a shift of its own along its space axes. */
void vxm_shift_each_frame(const vxm_image *image, vxm_warping *warping);
/* The lengths along z, y and x that an argument `shape` gives the image. */
vxm_status vxm_take_shape(const vxm_image *image, const vxm_argument *value, int64_t *shape,
                          vxm_error *error);

/* Adds the node. The result's voxel size follows from the matrix, and its place unless
 * node->mapping is then set to NULL. */
vxm_status vxm_add_warp(vxm_value **image, const vxm_warping *warping, vxm_error *error);
/* Moves the content of each frame of such a node, before its pass. `shifts` has z, y and x at the
 * start of each row of `width` numbers. */
vxm_status vxm_set_shifts(vxm_node *node, const double *shifts, int64_t width, vxm_error *error);

/* `resize` to these lengths along z, y and x. Its Gaussian is left out unless `antialias`. */
vxm_status vxm_resize(vxm_value **image, const int64_t *shape, int interpolation, bool antialias,
                      vxm_error *error);

/* To a whole number of voxels, at least 1, with halves going up. */
int64_t vxm_round_length(double length);
/* Fails if the matrix has no inverse. */
vxm_status vxm_invert_mapping(vxm_mapping *mapping, vxm_error *error);

#endif
