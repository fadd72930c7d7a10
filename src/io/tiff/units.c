/* Units of length and time, and the resolution tags. */
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "io/tiff/metadata.h"

typedef struct unit_size {
    const char *name;
    double size;
} unit_size;

#define MICRO "\xc2\xb5"
#define MU "\xce\xbc"

/* In micrometres. */
static const unit_size lengths[] = {
    {"um", 1},         {MICRO "m", 1},     {MU "m", 1},       {"micron", 1},      {"microns", 1},
    {"micrometer", 1}, {"micrometers", 1}, {"micrometre", 1}, {"micrometres", 1}, {"nm", 1e-3},
    {"mm", 1e3},       {"cm", 1e4},        {"m", 1e6},        {"meter", 1e6},     {"inch", 25400}};

static const unit_size times[] = {
    {"s", 1},       {"sec", 1},     {"second", 1},     {"seconds", 1},  {"ms", 1e-3},
    {"msec", 1e-3}, {"us", 1e-6},   {MICRO "s", 1e-6}, {MU "s", 1e-6},  {"usec", 1e-6},
    {"ns", 1e-9},   {"min", 60},    {"minute", 60},    {"minutes", 60}, {"h", 3600},
    {"hr", 3600},   {"hour", 3600}, {"hours", 3600},   {"day", 86400},  {"days", 86400}};

static double size_of(const char *name, const unit_size *units, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (!strcasecmp(name, units[i].name))
            return units[i].size;
    return 0;
}

static double micrometres_in(const char *unit)
{
    return size_of(unit, lengths, VXM_COUNT_OF(lengths));
}

double vxm_seconds_in(const char *unit)
{
    return size_of(unit, times, VXM_COUNT_OF(times));
}

double vxm_length_ratio(const char *from, const char *to)
{
    if (!strcmp(from, to))
        return 1;
    return micrometres_in(to) > 0 ? micrometres_in(from) / micrometres_in(to) : 0;
}

int vxm_utf8_decode(const char *text, uint32_t *code)
{
    static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
    const unsigned char lead = (unsigned char)*text;
    const int length = lead < 0x80 ? 1 : lead < 0xc0 ? 0 : lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : 4;
    *code = length == 1 ? lead : lead & (0xffu >> length);
    for (int i = 1; i < length; i++) {
        if ((text[i] & 0xc0) != 0x80)
            return 0;
        *code = *code << 6 | (text[i] & 0x3f);
    }
    const bool surrogate = *code >= 0xd800 && *code < 0xe000;
    return *code < least[length] || *code > 0x10ffff || surrogate ? 0 : length;
}

/* Keeps as many whole, printable characters as fit. */
static void set_unit(const char *unit, vxm_tiff_metadata *metadata)
{
    int kept = 0;
    for (uint32_t code;;) {
        const int length = vxm_utf8_decode(unit + kept, &code);
        if (!length || code < ' ' || kept + length >= (int)sizeof metadata->unit)
            break;
        kept += length;
    }
    snprintf(metadata->unit, sizeof metadata->unit, "%.*s", kept, unit);
}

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
        set_unit(micrometres_in(unit) == 1 ? "um" : unit, metadata);
    } else if (!(tags->x_pixel > 0) || (is_placeholder(tags->x_pixel, tags->resolution_unit) &&
                                        tags->y_pixel == tags->x_pixel)) {
        return;
    } else if (tags->resolution_unit == RESUNIT_INCH ||
               tags->resolution_unit == RESUNIT_CENTIMETER) {
        scale = micrometres_in(tags->resolution_unit == RESUNIT_INCH ? "inch" : "cm");
        set_unit("um", metadata);
    }
    metadata->z_spacing = scale * z_spacing;
    metadata->y_spacing = scale * tags->y_pixel;
    metadata->x_spacing = scale * tags->x_pixel;
}
