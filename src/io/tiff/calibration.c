/* The size of a voxel, from a description and the resolution tags. */
#include <math.h>
#include <strings.h>

#include "io/tiff/metadata.h"

/* What programs write when they know nothing of the pixel's size. */
static bool is_placeholder(double pixel, int resolution_unit)
{
    const double per_inch = (resolution_unit == RESUNIT_CENTIMETER ? 2.54 : 1) / pixel;
    return pixel == 1 || fabs(per_inch - 72) < 0.05 || fabs(per_inch - 96) < 0.05;
}

void vxm_tiff_calibrate(const char *unit, double z_spacing, const vxm_tiff_tags *tags,
                        vxm_tiff_metadata *metadata)
{
    metadata->z_spacing = z_spacing;
    double scale = 1;
    if (unit && *unit && strcasecmp(unit, "pixel") != 0 && strcasecmp(unit, "pixels") != 0) {
        vxm_spell_unit(unit, metadata->unit);
    } else if (!(tags->x_pixel > 0) || (is_placeholder(tags->x_pixel, tags->resolution_unit) &&
                                        tags->y_pixel == tags->x_pixel)) {
        return;
    } else if (tags->resolution_unit == RESUNIT_INCH ||
               tags->resolution_unit == RESUNIT_CENTIMETER) {
        scale = vxm_length_ratio(tags->resolution_unit == RESUNIT_INCH ? "inch" : "cm", "um");
        vxm_spell_unit("um", metadata->unit);
    }
    metadata->z_spacing = scale * z_spacing;
    metadata->y_spacing = scale * tags->y_pixel;
    metadata->x_spacing = scale * tags->x_pixel;
}
