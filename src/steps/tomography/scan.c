#include "steps/tomography/scan.h"

const char vxm_non_finite_refusal[] =
    "the projections hold NaN, infinite or overflowing values, each of which would spoil a whole "
    "slice: put fill-nan before this step";

vxm_status vxm_add_slices(const vxm_operator *op, const vxm_scan *scan, int64_t table_bytes,
                          vxm_value **image, vxm_node **made, vxm_error *error)
{
    VXM_TRY(vxm_add_node(op, image, made, error));
    vxm_node *node = *made;
    const vxm_image *in = &node->in;
    vxm_image *out = &node->out;
    node->follows[VXM_Z] = VXM_Y;
    node->follows[VXM_Y] = VXM_Z;
    node->footprint[VXM_Z] = vxm_whole_axis(in->shape[VXM_Z]);
    node->footprint[VXM_X] = vxm_whole_axis(in->shape[VXM_X]);
    for (int a = VXM_Z; a < VXM_AXES; a++)
        vxm_image_drop_axis(out, a);
    if (in->letter[VXM_Y]) {
        vxm_image_add_axis(out, VXM_Z, 'z', in->shape[VXM_Y]);
        out->spacing[VXM_Z] = in->spacing[VXM_Y];
    }
    vxm_image_add_axis(out, VXM_Y, 'y', scan->size);
    vxm_image_add_axis(out, VXM_X, 'x', scan->size);
    out->spacing[VXM_Y] = out->spacing[VXM_X] = in->spacing[VXM_X];
    if (scan->sweeps) {
        node->footprint[VXM_P] = vxm_whole_axis(1);
        vxm_image_drop_axis(out, VXM_P);
        vxm_image_add_axis(out, VXM_P, 'p', scan->axis_count);
    }
    out->type = VXM_FLOAT32;
    node->new_space = true;
    node->refusal = vxm_non_finite_refusal;
    return vxm_node_table(node, table_bytes, error);
}
