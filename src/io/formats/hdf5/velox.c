/* Thermo Fisher's Velox (.emd). Each group has its Data, and its Metadata as JSON in an array of
 * bytes with a column for each frame. */
#include <string.h>

#include "io/formats/hdf5/reading.h"

static bool is_beside_metadata(hid_t file, const char *path)
{
    const vxm_hdf5_text beside = vxm_hdf5_join(vxm_hdf5_parent(path).text, "Metadata");
    if (!vxm_hdf5_has_link(file, beside.text))
        return false;
    VXM_HANDLE metadata = H5Dopen2(file, beside.text, H5P_DEFAULT);
    VXM_HANDLE type = H5Dget_type(metadata);
    int64_t shape[VXM_MAX_AXES];
    return vxm_hdf5_shape(metadata, shape) == 2 && H5Tget_size(type) == 1;
}

bool vxm_is_velox_record(hid_t file, const char *path, hid_t dataset)
{
    int64_t shape[VXM_MAX_AXES];
    if (vxm_hdf5_shape(dataset, shape) != 2)
        return false;
    /* Spectra, streams of events and packed spectrum images are single columns. */
    const bool is_in_velox_file =
        !strncmp(path, "/Data/", strlen("/Data/")) && vxm_hdf5_has_link(file, "/Version");
    return (shape[1] == 1 && is_in_velox_file) ||
           ((shape[1] == 1 || vxm_ends_with(path, "/Metadata")) && is_beside_metadata(file, path));
}

bool vxm_is_velox_image(hid_t file, const char *path, hid_t dataset)
{
    int64_t shape[VXM_MAX_AXES];
    return !strncmp(path, "/Data/Image/", strlen("/Data/Image/")) &&
           vxm_hdf5_shape(dataset, shape) == 3 && is_beside_metadata(file, path);
}
