/* The series of one acquisition, as bioformats2raw writes them. */
#include "io/formats/series/series.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "io/formats/registry.h"
#include "io/formats/zarr/zarr.h"

enum { MAX_LISTED = 8 };

static bool are_alike(const vxm_image_info *one, const vxm_image_info *other)
{
    bool alike = one->type == other->type && !strcmp(one->axes, other->axes) &&
                 !strcmp(one->unit, other->unit);
    for (int a = 0; a < one->ndim && alike; a++)
        alike = one->shape[a] == other->shape[a] &&
                (one->axes[a] == 't' ||
                 fabs(one->spacing[a] - other->spacing[a]) <= 1e-4 * one->spacing[a]);
    return alike;
}

/* Lists the first few in `text`. */
static vxm_status compare_series(const vxm_strings *series, bool *alike, vxm_text *text,
                                 vxm_error *error)
{
    vxm_image_info first = {0};
    for (size_t i = 0; i < series->count && (*alike || i < MAX_LISTED); i++) {
        vxm_opened_file opened;
        VXM_TRY(vxm_format_open(series->items[i], NULL, &opened, error));
        const vxm_image_info *info = &opened.reader->info;
        first = i ? first : *info;
        *alike &= are_alike(&first, info);
        if (i < MAX_LISTED)
            vxm_text_add(text, "%s%s is %s %s", i ? ", " : "", strrchr(series->items[i], ':') + 1,
                         vxm_shape_string(info).text, vxm_type_name(info->type));
        vxm_reader_free(opened.reader);
    }
    vxm_text_add(text, "%s", series->count > MAX_LISTED ? ", ..." : "");
    return VXM_OK;
}

vxm_status vxm_zarr_join_series(const char *name, vxm_strings *series, vxm_strings *warnings,
                                vxm_reader **reader, vxm_error *error)
{
    bool alike = true;
    vxm_text text = {0};
    vxm_status status = compare_series(series, &alike, &text, error);
    if (status == VXM_OK && !alike)
        status = VXM_FAIL(error, VXM_ERROR_IO,
                          "%s: holds %zu series that differ in shape, type or voxel size: choose "
                          "one, as in %s::0; %s",
                          name, series->count, name, text.failed ? "..." : text.data);
    free(text.data);
    VXM_TRY(status);
    return vxm_series_reader_open(series, 'p', warnings, reader, error);
}
