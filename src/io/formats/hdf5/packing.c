/* The values that a dataset's numbers stand for: the scales of CF and of NXdata, and the marks of
 * unsigned integers that are stored as signed ones. */
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "io/formats/hdf5/reading.h"

static void read_sign(hid_t file, const char *path, hid_t dataset, vxm_stored *stored)
{
    if (stored->kind == 'i' &&
        (!strcasecmp(vxm_hdf5_get_text(dataset, "_Unsigned", 0).text, "true") ||
         (stored->bytes == 2 && vxm_is_bdv_uint16(file, path))))
        stored->kind = 'u';
}

/* NaN if the attribute is there but is not one number. */
static double attribute_or(hid_t dataset, const char *name, double otherwise)
{
    double number;
    if (H5Aexists(dataset, name) <= 0)
        return otherwise;
    return vxm_hdf5_get_number(dataset, name, &number) ? number : NAN;
}

/* The same for NXdata's NAME_`field`, or for the plain `field` that older files have for their
 * signal. */
static double field_or(hid_t file, const char *path, const char *field, double otherwise)
{
    char own_path[VXM_HDF5_PATH_BYTES + 32];
    snprintf(own_path, sizeof own_path, "%s_%s", path, field);
    double number;
    if (vxm_hdf5_has_link(file, own_path)) {
        VXM_HANDLE own = H5Dopen2(file, own_path, H5P_DEFAULT);
        return vxm_hdf5_read_number(own, &number) ? number : NAN;
    }
    const vxm_hdf5_text plain_path = vxm_hdf5_join(vxm_hdf5_parent(path).text, field);
    if (!vxm_hdf5_has_link(file, plain_path.text))
        return otherwise;
    const bool names_signal =
        H5Aexists_by_name(file, vxm_hdf5_parent(path).text, "signal", H5P_DEFAULT) > 0;
    if (!vxm_hdf5_is_signal(file, path) && (names_signal || !vxm_ends_with(path, "/data")))
        return otherwise;
    VXM_HANDLE plain = H5Dopen2(file, plain_path.text, H5P_DEFAULT);
    if (vxm_hdf5_read_number(plain, &number))
        return number;
    /* A list called `offset` is the positions of a motor. */
    int64_t shape[VXM_MAX_AXES];
    return !strcmp(field, "offset") && vxm_hdf5_shape(plain, shape) == 1 ? otherwise : NAN;
}

/* A value is (number + offset) * factor. */
static void read_nexus_scaling(hid_t file, const char *path, double *offset, double *factor)
{
    VXM_HANDLE group = H5Gopen2(file, vxm_hdf5_parent(path).text, H5P_DEFAULT);
    const bool is_plot = vxm_hdf5_is_class(group, "NXdata") ||
                         (H5Aexists(group, "NX_class") <= 0 && H5Aexists(group, "signal") > 0);
    *offset = is_plot ? field_or(file, path, "offset", 0) : 0;
    /* NXmx has its own name for the factor. */
    *factor = is_plot
                  ? field_or(file, path, "scaling_factor", field_or(file, path, "scale_factor", 1))
                  : 1;
}

bool vxm_hdf5_has_nexus_scaling(hid_t file, const char *path)
{
    double offset, factor;
    read_nexus_scaling(file, path, &offset, &factor);
    return offset != 0 || factor != 1;
}

vxm_status vxm_hdf5_read_packing(hid_t file, const char *path, hid_t dataset, vxm_stored *stored,
                                 vxm_error *error)
{
    if (H5Aexists(dataset, "voxmill_version") > 0)
        return VXM_OK;
    read_sign(file, path, dataset, stored);
    const double slope = attribute_or(dataset, "scale_factor", 1),
                 intercept = attribute_or(dataset, "add_offset", 0);
    double offset, factor;
    read_nexus_scaling(file, path, &offset, &factor);
    stored->offset = offset / slope;
    if (vxm_stored_scale(stored, slope * factor, intercept * factor, path, error) != VXM_OK) {
        vxm_prefix_message(error, vxm_hdf5_file_name(file).text);
        return VXM_ERROR_IO;
    }
    /* Scaled like the others, CF's mark for "no value" would pass for a measurement. */
    double blank;
    if (stored->slope != 0 && vxm_hdf5_get_number(dataset, "_FillValue", &blank))
        vxm_stored_add_blank(stored, blank);
    if (stored->slope != 0 && vxm_hdf5_get_number(dataset, "missing_value", &blank))
        vxm_stored_add_blank(stored, blank);
    return VXM_OK;
}
