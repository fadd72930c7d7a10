#include "steps/label/object_sizes.h"

#include <stdio.h>
#include <string.h>

/* Headers hold spacings as float32, so a size of 1000 voxels may come to 999.9999. */
#define STORED_PRECISION 1e-6

typedef struct object_size {
    double number;
    int power; /* 0 for voxels */
    char unit[VXM_UNIT_BYTES];
} object_size;

static vxm_status parse(const char *name, const char *text, object_size *size, vxm_error *error)
{
    static const char *const powers[] = {"^2", "^3", "2", "3", "²", "³"};
    *size = (object_size){.power = 0};
    const char *rest = vxm_scan_number(text, &size->number);
    if (rest && *rest) {
        rest += vxm_blank_length(rest);
        size_t length = strlen(rest), p = 0;
        while (p < VXM_COUNT_OF(powers) && !vxm_ends_with(rest, powers[p]))
            p++;
        size->power = p < VXM_COUNT_OF(powers) ? 2 + (int)p % 2 : 1;
        length -= size->power > 1 ? strlen(powers[p]) : 0;
        snprintf(size->unit, sizeof size->unit, "%.*s", (int)length, rest);
    }
    if (rest && size->number >= 0 && (!size->power || vxm_length_ratio(size->unit, "um") > 0))
        return VXM_OK;
    return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                    "%s must be a number of voxels, or a size such as 50um3 or 12um2, not '%s'",
                    name, text);
}

vxm_status vxm_check_object_size(const char *name, const vxm_argument *size, vxm_error *error)
{
    return size->text ? parse(name, size->text, &(object_size){.power = 0}, error) : VXM_OK;
}

vxm_status vxm_count_object_size(const char *name, const vxm_argument *size, const vxm_value *image,
                                 const vxm_volume_axes *volume, uint64_t *voxels, vxm_error *error)
{
    static const char *const kinds[] = {"", "a length", "an area", "a volume"};
    if (!size->text)
        return VXM_OK;
    object_size given;
    VXM_TRY(parse(name, size->text, &given, error));
    if (given.power && given.power != volume->count)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "%s %s is %s, but the size of these objects is %s: write %s%.0d", name,
                        size->text, kinds[given.power], kinds[volume->count], given.unit,
                        volume->count > 1 ? volume->count : 0);
    double ratio = 1;
    if (given.power)
        VXM_TRY(vxm_convert_length_unit(image->image, volume, name, size->text, given.unit, &ratio,
                                        error));
    for (int i = 0; i < given.power; i++)
        given.number *= ratio / image->image->spacing[volume->axes[i]];
    if (given.power && fabs(given.number - round(given.number)) <= STORED_PRECISION * given.number)
        given.number = round(given.number);
    *voxels =
        (uint64_t)fmin(strcmp(name, "min") ? floor(given.number) : ceil(given.number), 0x1p62);
    return VXM_OK;
}
