#include "steps/reconstruct/detector.h"

#include <string.h>

vxm_detector vxm_detector_of(const vxm_value *projections)
{
    const vxm_image *in = projections->image;
    const vxm_metadata *stored = vxm_facts_of(projections)->metadata;
    const int row_axis = vxm_source_axis(projections, VXM_Y);
    const vxm_grid rows = vxm_grid_of(projections, row_axis),
                   columns = vxm_grid_of(projections, vxm_source_axis(projections, VXM_X));
    const double middle = (double)(vxm_source_of(projections)->image->shape[row_axis] - 1) / 2;
    const bool has_both = in->spacing[VXM_Y] > 0 && in->spacing[VXM_X] > 0;
    return (vxm_detector){.pixel = in->spacing[VXM_X] * vxm_length_ratio(in->unit, "um"),
                          .is_at_sample = stored->beam.pixel_is_at_sample,
                          .aspect = in->shape[VXM_Y] == 1 && !has_both ? 1
                                    : has_both ? in->spacing[VXM_Y] / in->spacing[VXM_X]
                                               : fabs(rows.step / columns.step),
                          .middle_row = (middle - rows.first) / rows.step};
}

bool vxm_is_transmission(const vxm_value *projections)
{
    static const char *const keeping[] = {
        "bin",       "clip",      "convert",  "crop",    "fill-nan",       "gaussian", "median",
        "move axes", "normalize", "outliers", "paganin", "remove-stripes", NULL};
    const vxm_application *made = projections->made_by;
    while (made && vxm_find_name(made->step->name, keeping) >= 0)
        made = made->input->made_by;
    return made && !strcmp(made->step->name, "flatfield");
}
