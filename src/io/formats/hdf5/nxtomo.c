#include "io/formats/hdf5/nxtomo.h"

#include <string.h>

#include "io/formats/hdf5/making.h"
#include "io/meta/units.h"

#define DETECTOR "/entry/instrument/detector"
#define ANGLES "/rotation_angle"
#define SIGNAL "/entry/data/data"

enum { DEFINITION, KEYS, ENERGY, DISTANCE, X_PIXEL, Y_PIXEL, MONITOR, SAMPLE_NAME };

static const char *const datasets[] = {[DEFINITION] = "/entry/definition",
                                       [KEYS] = DETECTOR "/image_key",
                                       [ENERGY] = "/entry/instrument/beam/incident_energy",
                                       [DISTANCE] = DETECTOR "/distance",
                                       [X_PIXEL] = DETECTOR "/x_pixel_size",
                                       [Y_PIXEL] = DETECTOR "/y_pixel_size",
                                       [MONITOR] = "/entry/control/data",
                                       [SAMPLE_NAME] = "/entry/sample/name"};

/* The pixel size and the distance are those at the sample. The detector has the same, as it would
 * without optics, since programs differ in which they read. */
static const struct {
    const char *path, *target;
} links[] = {{DETECTOR "/data", VXM_NXTOMO_DATA},
             {DETECTOR "/image_key_control", DETECTOR "/image_key"},
             {"/entry/beam", "/entry/instrument/beam"},
             {"/entry/sample/rotation_angle", ANGLES},
             {"/entry/sample/propagation_distance", DETECTOR "/distance"},
             {"/entry/sample/x_pixel_size", DETECTOR "/x_pixel_size"},
             {"/entry/sample/y_pixel_size", DETECTOR "/y_pixel_size"},
             {"/entry/data/image_key", DETECTOR "/image_key"},
             {"/entry/data/rotation_angle", ANGLES}};

/* Each comes after the one that holds it. Those without a key exist only if they hold something. */
static const struct {
    const char *path, *nx_class, *key, *value;
} groups[] = {
    {"/", "NXroot", "default", "entry"},         {"/entry", "NXentry", "default", "data"},
    {"/entry/data", "NXdata", "signal", "data"}, {"/entry/instrument", "NXinstrument", NULL, NULL},
    {DETECTOR, "NXdetector", NULL, NULL},        {"/entry/instrument/beam", "NXbeam", NULL, NULL},
    {"/entry/sample", "NXsample", NULL, NULL},   {"/entry/control", "NXmonitor", NULL, NULL}};

/* With a count of 0, a single value. */
static bool write_values(hid_t file, int which, hid_t type, const void *values, int64_t count,
                         const char *units, const vxm_file_request *request)
{
    VXM_HANDLE dataset =
        vxm_hdf5_make_dataset(file, datasets[which], type, count > 0, &count, H5P_DEFAULT, request);
    return dataset >= 0 && H5Dwrite(dataset, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, values) >= 0 &&
           (!units || vxm_hdf5_set_text(dataset, "units", units));
}

static bool write_if_known(hid_t file, int which, double number, const char *units,
                           const vxm_file_request *request)
{
    return !(number > 0) ||
           write_values(file, which, H5T_NATIVE_DOUBLE, &number, 0, units, request);
}

static bool write_text(hid_t file, int which, const char *text, const vxm_file_request *request)
{
    VXM_HANDLE type = H5Tcopy(H5T_C_S1);
    return H5Tset_size(type, H5T_VARIABLE) >= 0 &&
           write_values(file, which, type, (const void *)&text, 0, NULL, request);
}

bool vxm_nxtomo_write(hid_t file, const vxm_file_request *request)
{
    const vxm_metadata *metadata = request->metadata;
    const vxm_image_info *info = &request->info;
    const double metres = vxm_length_ratio(info->unit, "m");
    return write_text(file, DEFINITION, "NXtomo", request) &&
           write_text(file, SAMPLE_NAME, "", request) &&
           write_values(file, KEYS, H5T_NATIVE_INT, request->image_keys, info->shape[0], NULL,
                        request) &&
           write_if_known(file, ENERGY, metadata->beam.energy, "keV", request) &&
           write_if_known(file, DISTANCE, metadata->beam.distance, "m", request) &&
           write_if_known(file, X_PIXEL, info->spacing[2] * metres, "m", request) &&
           write_if_known(file, Y_PIXEL, info->spacing[1] * metres, "m", request) &&
           (!metadata->monitor || write_values(file, MONITOR, H5T_NATIVE_DOUBLE, metadata->monitor,
                                               metadata->monitor_count, NULL, request)) &&
           vxm_nxtomo_link(file);
}

static bool set_if_absent(hid_t group, const char *name, const char *text)
{
    return !name || H5Aexists(group, name) > 0 || vxm_hdf5_set_text(group, name, text);
}

static bool remove_link(hid_t file, const char *path)
{
    return !vxm_hdf5_has_link(file, path) || H5Ldelete(file, path, H5P_DEFAULT) >= 0;
}

static bool put_link(hid_t file, const char *path, const char *target)
{
    return remove_link(file, path) &&
           (!vxm_hdf5_has_link(file, target) ||
            H5Lcreate_soft(target, file, path, H5P_DEFAULT, H5P_DEFAULT) >= 0);
}

bool vxm_nxtomo_link(hid_t file)
{
    bool done = true;
    for (size_t g = 0; g < VXM_COUNT_OF(groups) && done; g++) {
        const bool exists = !groups[g].path[1] || vxm_hdf5_has_link(file, groups[g].path);
        if (!exists && !groups[g].key)
            continue;
        VXM_HANDLE group =
            exists ? H5Gopen2(file, groups[g].path, H5P_DEFAULT)
                   : H5Gcreate2(file, groups[g].path, H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT);
        done = group >= 0 && set_if_absent(group, "NX_class", groups[g].nx_class) &&
               set_if_absent(group, groups[g].key, groups[g].value);
    }
    for (size_t i = 0; i < VXM_COUNT_OF(links) && done; i++)
        done = put_link(file, links[i].path, links[i].target);
    return done && put_link(file, SIGNAL, VXM_NXTOMO_DATA);
}

static bool is_ours(hid_t file, const char *path)
{
    return vxm_hdf5_has_link(file, path) &&
           H5Aexists_by_name(file, path, "voxmill_version", H5P_DEFAULT) > 0;
}

bool vxm_nxtomo_is_ours(hid_t file)
{
    return is_ours(file, datasets[KEYS]) && is_ours(file, datasets[DEFINITION]);
}

bool vxm_nxtomo_has_member(const char *path)
{
    path += *path == '/';
    bool found = !strcmp(path, &ANGLES[1]);
    for (size_t i = 0; i < VXM_COUNT_OF(datasets); i++)
        found |= !strcmp(path, datasets[i] + 1);
    for (size_t i = 0; i < VXM_COUNT_OF(links); i++)
        found |= !strcmp(path, links[i].path + 1);
    for (size_t i = 0; i < VXM_COUNT_OF(groups); i++)
        found |= !groups[i].key && !strcmp(path, groups[i].path + 1);
    return found;
}

bool vxm_nxtomo_remove(hid_t file)
{
    bool done = true;
    for (size_t i = 0; i < VXM_COUNT_OF(links) && done; i++)
        done = remove_link(file, links[i].path);
    for (size_t i = 0; i < VXM_COUNT_OF(datasets) && done; i++)
        done = !is_ours(file, datasets[i]) || remove_link(file, datasets[i]);
    for (size_t g = VXM_COUNT_OF(groups); g-- && done;) {
        H5G_info_t held;
        if (!groups[g].key && vxm_hdf5_has_link(file, groups[g].path) &&
            H5Gget_info_by_name(file, groups[g].path, &held, H5P_DEFAULT) >= 0 && !held.nlinks)
            done = remove_link(file, groups[g].path);
    }
    return done;
}

bool vxm_nxtomo_entry_is_taken(hid_t file)
{
    if (!vxm_hdf5_has_link(file, "/entry") || vxm_nxtomo_is_ours(file))
        return false;
    H5L_info_t link;
    bool is_taken = !is_ours(file, SIGNAL) || H5Lget_info(file, SIGNAL, &link, H5P_DEFAULT) < 0 ||
                    link.type != H5L_TYPE_SOFT;
    for (size_t i = 0; i < VXM_COUNT_OF(datasets); i++)
        is_taken |= vxm_hdf5_has_link(file, datasets[i]);
    for (size_t i = 0; i < VXM_COUNT_OF(links); i++)
        is_taken |= vxm_hdf5_has_link(file, links[i].path);
    return is_taken;
}
