/* The size of a voxel, from a description and the resolution tags. */
#include <math.h>
#include <strings.h>

#include "io/formats/tiff/metadata.h"
#include "io/meta/screen_dpi.h"

/* What programs write when they know nothing of the pixel's size. */
static bool is_placeholder(const vxm_tiff_tags *tags)
{
    const double across = 1 / tags->x_pixel, down = tags->y_pixel > 0 ? 1 / tags->y_pixel : across;
    const double dpi = tags->resolution_unit == RESUNIT_CENTIMETER ? 2.54 * across : across;
    if (across == down && (across == 1 || fabs(dpi - 72) < 0.05 || fabs(dpi - 96) < 0.05))
        return true;
    if (tags->resolution_unit == RESUNIT_CENTIMETER)
        return vxm_is_screen_dots_per_cm(across) && vxm_is_screen_dots_per_cm(down);
    /* Without the tag, the unit is the inch. */
    return tags->resolution_unit != RESUNIT_NONE && vxm_is_screen_dpi(across) &&
           vxm_is_screen_dpi(down);
}

void vxm_tiff_calibrate(const char *unit, double z_spacing, const vxm_tiff_tags *tags,
                        vxm_tiff_metadata *metadata)
{
    metadata->z_spacing = z_spacing;
    double scale = 1;
    if (unit && *unit && strcasecmp(unit, "pixel") != 0 && strcasecmp(unit, "pixels") != 0) {
        vxm_spell_unit(unit, metadata->unit);
    } else if (!(tags->x_pixel > 0) || is_placeholder(tags)) {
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

void vxm_tiff_set_spacing(vxm_tiff_metadata *metadata, char letter, double size, const char *unit)
{
    if (!vxm_usable_spacing(size) || !vxm_length_ratio(unit, "um"))
        return;
    /* Sizes without a known unit cannot stand beside this one. */
    if (!vxm_length_ratio(metadata->unit, "um")) {
        metadata->z_spacing = metadata->y_spacing = metadata->x_spacing = 0;
        vxm_spell_unit(unit, metadata->unit);
    }
    double *spacing = letter == 'x'   ? &metadata->x_spacing
                      : letter == 'y' ? &metadata->y_spacing
                                      : &metadata->z_spacing;
    metadata->z_spacing_is_implied &= letter != 'z';
    *spacing = size * vxm_length_ratio(unit, metadata->unit);
}
