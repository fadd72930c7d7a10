#include "io/formats/hdf5/making.h"

#include "io/storage/editing.h"

vxm_status vxm_hdf5_check_room(const vxm_file *file, int64_t bytes, vxm_error *error)
{
    /* For the library's own structures. */
    bytes = vxm_size_add(bytes, bytes / 256 + 256 * VXM_KIB);
    return vxm_file_check_growth(file, bytes, 0, file->name, error);
}

static hid_t with_groups(void)
{
    const hid_t linking = H5Pcreate(H5P_LINK_CREATE);
    H5Pset_create_intermediate_group(linking, 1);
    return linking;
}

hid_t vxm_hdf5_make_dataset(hid_t file, const char *path, hid_t type, int ndim,
                            const int64_t *shape, hid_t settings, const vxm_file_request *request)
{
    hsize_t extents[VXM_MAX_AXES + 2];
    for (int a = 0; a < ndim; a++)
        extents[a] = (hsize_t)shape[a];
    VXM_HANDLE linking = with_groups();
    VXM_HANDLE space = H5Screate_simple(ndim, extents, NULL);
    const hid_t dataset = H5Dcreate2(file, path, type, space, linking, settings, H5P_DEFAULT);
    if (dataset >= 0 && vxm_hdf5_set_text(dataset, "voxmill_version", VXM_VERSION) &&
        vxm_hdf5_set_text(dataset, "voxmill_pipeline", request->pipeline) &&
        (!vxm_is_identified(&request->resumption) ||
         vxm_hdf5_set_text(dataset, VXM_HDF5_MARKER, vxm_job_record(&request->resumption).text)))
        return dataset;
    vxm_hdf5_release(&dataset);
    return H5I_INVALID_HID;
}

bool vxm_hdf5_mark_group(hid_t file, const char *path, const char *nx_class, const char *key,
                         const char *value)
{
    VXM_HANDLE linking = with_groups();
    VXM_HANDLE group = vxm_hdf5_has_link(file, path)
                           ? H5Gopen2(file, path, H5P_DEFAULT)
                           : H5Gcreate2(file, path, linking, H5P_DEFAULT, H5P_DEFAULT);
    return group >= 0 && vxm_hdf5_set_text(group, "NX_class", nx_class) &&
           vxm_hdf5_set_text(group, key, value);
}
