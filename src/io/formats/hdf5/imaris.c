/* Imaris (.ims) pads each volume to whole chunks, and states the true size on the volume's group.
 */
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "io/formats/hdf5/reading.h"
#include "io/meta/units.h"

/* Imaris writes a text as a list of single characters. */
static vxm_string get_text(hid_t group, const char *name)
{
    enum { LONGEST = 40 };
    vxm_string joined = {""};
    for (int i = 0; i < LONGEST; i++) {
        const size_t length = strlen(joined.text);
        snprintf(joined.text + length, sizeof joined.text - length, "%.*s", LONGEST,
                 vxm_hdf5_get_text(group, name, i).text);
    }
    return joined;
}

/* The attribute whose name is `stem` and then `last`; NaN if it is no number. */
static double get_number(hid_t group, const char *stem, int last)
{
    vxm_string name;
    snprintf(name.text, sizeof name.text, "%s%c", stem, last);
    double number;
    return vxm_parse_number(get_text(group, name.text).text, &number) ||
                   vxm_hdf5_get_numbers(group, name.text, &number, 1)
               ? number
               : NAN;
}

vxm_status vxm_imaris_crop(const vxm_hdf5_input *input, const char *path, vxm_reader *reader,
                           vxm_error *error)
{
    vxm_image_info *info = &reader->info;
    if (info->ndim != 3 || strcmp(strrchr(path, '/'), "/Data") != 0)
        return VXM_OK;
    VXM_HANDLE group = H5Gopen2(input->file, vxm_hdf5_parent(path).text, H5P_DEFAULT);
    /* Of several images in a file, /DataSet1 is described by /DataSetInfo1. */
    char number[16] = "", about_path[64];
    (void)sscanf(path, "/DataSet%15[0-9]", number);
    snprintf(about_path, sizeof about_path, "/DataSetInfo%s/Image", number);
    VXM_HANDLE about = H5Gopen2(input->file, about_path, H5P_DEFAULT);
    const bool states_size = H5Aexists(group, "ImageSizeX") > 0;
    if (!states_size && (about < 0 || !strstr(path, "/ResolutionLevel 0/")))
        return VXM_OK;
    const vxm_string unit = get_text(about, "Unit");
    /* Some writers add an element_size_um, but with x first, so it does not count. */
    memset(info->spacing, 0, sizeof info->spacing);
    *info->unit = '\0';
    for (int a = 0; a < 3; a++) {
        const double size = states_size ? get_number(group, "ImageSize", "ZYX"[a])
                                        : get_number(about, "", "ZYX"[a]);
        if (size > (double)info->shape[a])
            return VXM_FAIL_DAMAGED(error, input->name, "the size that it states");
        if (size >= 1)
            info->shape[a] = (int64_t)size;
        const double extent =
            get_number(about, "ExtMax", "210"[a]) - get_number(about, "ExtMin", "210"[a]);
        info->spacing[a] = vxm_usable_spacing(fabs(extent) / (double)info->shape[a]);
        if (info->spacing[a] > 0)
            vxm_spell_unit(*unit.text ? unit.text : "um", info->unit);
    }
    return VXM_OK;
}
