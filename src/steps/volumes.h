/* What the steps on objects share: the axes of the volumes in which they find them. */
#ifndef VXM_STEPS_VOLUMES_H
#define VXM_STEPS_VOLUMES_H

#include "graph/sweep.h"
#include "steps/step.h"

// clang-format off
#define VXM_OVER_PARAMETER                                                                     \
    {.name = "over", .kind = VXM_TEXT,                                                         \
     .help = "The axes that an object may extend along: yx works frame by frame, and tyx joins " \
             "time points. Default: those of z, y and x that the image has."}
#define VXM_CONNECTIVITY_PARAMETER(usual)                                                      \
    {.name = "connectivity", .kind = VXM_CHOICE, .choices = vxm_connectivity_names,            \
     .default_text = (usual),                                                                  \
     .help = "Voxels touch by a face, by an edge too, or by a corner too: 6, 18 or 26 "        \
             "neighbours, and in a frame 4, 8 or 8."}
// clang-format on

/* Along how many axes at most a neighbour may differ, less 1. */
enum { VXM_FACE, VXM_EDGE, VXM_FULL };
extern const char *const vxm_connectivity_names[];

/* One to three of the six axes, in order. An image without space has its absent x. */
typedef struct vxm_volume_axes {
    int count;
    int axes[3];
} vxm_volume_axes;

/* Those that `over` names. If it is NULL or not given, those within which the value's labels were
 * numbered, or else its space axes; a z of length 1 does not count. */
vxm_status vxm_find_volume_axes(const vxm_value *value, const vxm_argument *over,
                                vxm_volume_axes *volume, vxm_error *error);
/* The same for a step that gives labels, whose volumes must hold whole frames. */
vxm_status vxm_find_label_axes(const vxm_value *value, const vxm_argument *over,
                               vxm_volume_axes *volume, vxm_error *error);
bool vxm_is_volume_axis(const vxm_volume_axes *volume, int axis);
/* The meaning of labels that were numbered within such volumes. */
unsigned vxm_labels_over(const vxm_image *image, const vxm_volume_axes *volume);

/* Makes the node and its operands take whole volumes, and gives it a copy of `sweeps` along their
 * first axis, unless that is their only one. With `is_inner` they take the second of three instead
 * if that is longer, which makes slabs deeper. */
vxm_status vxm_take_whole_volumes(vxm_node *node, const vxm_volume_axes *volume,
                                  const vxm_sweeps *sweeps, vxm_error *error);

/* Kernels see a volume's axes last. This moves a number for each axis there, or a view's axes. */
void vxm_put_volume_last(const vxm_volume_axes *volume, const int64_t *numbers, int64_t *moved);
vxm_view vxm_with_volume_last(const vxm_volume_axes *volume, vxm_view view);
/* The call's output, so moved. It may be just a part of each volume, as before a crop, and `first`
 * says where that lies in the input. */
vxm_view vxm_wanted_part(const vxm_call *call, const vxm_volume_axes *volume, int64_t *first);
/* They take it as depth x height x width. Sweeps cut the depth, so a frame has a height of 1. The
 * first gives the place among those of the volume's axis at this position. */
int vxm_volume_slot(const vxm_volume_axes *volume, int position);
void vxm_volume_shape(const vxm_volume_axes *volume, const int64_t *count, int64_t *shape);

/* Spreads a size over z, y and x, with 0 for those that are not of the volume. One plain number is
 * for all of them, and draws a warning if the voxels are not cubes, unless its text is NULL. */
vxm_status vxm_spread_over_volume(const vxm_value *value, const vxm_volume_axes *volume,
                                  const vxm_argument *size, double *zyx, vxm_error *error);
/* Whether the image has a spacing along each axis of the volume. It warns if only some have one. */
vxm_status vxm_find_voxel_size(const vxm_value *value, const vxm_volume_axes *volume,
                               bool *is_known, vxm_error *error);
/* For the parameter `name`, given as `text` in `unit`: how many of the image's units that is. Fails
 * unless each axis of the volume has a spacing in a unit of length. */
vxm_status vxm_convert_length_unit(const vxm_image *image, const vxm_volume_axes *volume,
                                   const char *name, const char *text, const char *unit,
                                   double *ratio, vxm_error *error);

/* Fails unless `other`, called `name`, has the same length as `data` along each axis of the volume,
 * and that length or 1 along the others. `laid_out` is as for vxm_add_operand. */
vxm_status vxm_check_same_grid(const vxm_value *other, const char *name, const vxm_value *data,
                               const vxm_volume_axes *volume, vxm_image *laid_out,
                               vxm_error *error);
/* Fails if `other` is known to lie elsewhere than `data`, along a space axis of the same length.
 * Where a missing origin leaves that only likely, it warns. */
vxm_status vxm_check_same_place(const vxm_value *other, const char *name, const vxm_value *data,
                                vxm_error *error);

#endif
