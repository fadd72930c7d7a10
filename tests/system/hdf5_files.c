#include "system/hdf5_files.h"

#include <stdlib.h>
#include <string.h>

#define H5_USE_110_API
#include <hdf5.h>

#include "system/folders.h"

static bool digest_values(hid_t object, bool is_attribute, uint64_t *digest)
{
    const hid_t type = is_attribute ? H5Aget_type(object) : H5Dget_type(object);
    const hid_t space = is_attribute ? H5Aget_space(object) : H5Dget_space(object);
    const int64_t count = H5Sget_simple_extent_npoints(space);
    const size_t item = H5Tget_size(type);
    void *values = allocate(count, item);
    const bool read =
        (is_attribute ? H5Aread(object, type, values)
                      : H5Dread(object, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, values)) >= 0;
    if (H5Tis_variable_str(type) <= 0) {
        *digest = digest_of(*digest, values, (size_t)count * item);
    } else {
        for (char **text = values; read && text < (char **)values + count; text++) {
            *digest = digest_of(*digest, *text, *text ? strlen(*text) : 0);
            H5free_memory(*text);
        }
    }
    free(values);
    H5Sclose(space);
    H5Tclose(type);
    return read;
}

static herr_t digest_attribute(hid_t object, const char *name, const H5A_info_t *about, void *user)
{
    uint64_t *digest = user;
    *digest = digest_of(*digest, name, strlen(name));
    const hid_t attribute = H5Aopen(object, name, H5P_DEFAULT);
    const bool read = attribute >= 0 && digest_values(attribute, true, digest);
    H5Aclose(attribute);
    return read ? 0 : -1;
}

static herr_t digest_link(hid_t file, const char *path, const H5L_info_t *link, void *user)
{
    uint64_t *digest = user;
    *digest = digest_of(*digest, path, strlen(path));
    const hid_t object = H5Oopen(file, path, H5P_DEFAULT);
    const bool read =
        object >= 0 &&
        H5Aiterate2(object, H5_INDEX_NAME, H5_ITER_INC, NULL, digest_attribute, digest) >= 0 &&
        (H5Iget_type(object) != H5I_DATASET || digest_values(object, false, digest));
    H5Oclose(object);
    return read ? 0 : -1;
}

bool digest_hdf5(const char *path, uint64_t *digest)
{
    bool read = false;
    *digest = 0;
    H5E_BEGIN_TRY
    {
        const hid_t file = H5Fopen(path, H5F_ACC_RDONLY, H5P_DEFAULT);
        read = file >= 0 && digest_link(file, "/", NULL, digest) == 0 &&
               H5Lvisit(file, H5_INDEX_NAME, H5_ITER_INC, digest_link, digest) == 0;
        H5Fclose(file);
    }
    H5E_END_TRY
    return read;
}

int64_t open_hdf5_objects(void)
{
    return H5Fget_obj_count(H5F_OBJ_ALL,
                            H5F_OBJ_FILE | H5F_OBJ_DATASET | H5F_OBJ_GROUP | H5F_OBJ_ATTR);
}

static hid_t space_of(const int64_t *shape)
{
    const hsize_t extents[] = {(hsize_t)shape[0], (hsize_t)shape[1], (hsize_t)shape[2]};
    return H5Screate_simple(3, extents, NULL);
}

static void add_dataset(hid_t file, const char *path, hid_t settings, const uint16_t *voxels,
                        const int64_t *shape)
{
    const hid_t space = space_of(shape);
    const hid_t dataset =
        H5Dcreate2(file, path, H5T_NATIVE_UINT16, space, H5P_DEFAULT, settings, H5P_DEFAULT);
    if (dataset < 0 ||
        (voxels && H5Dwrite(dataset, H5T_NATIVE_UINT16, H5S_ALL, H5S_ALL, H5P_DEFAULT, voxels) < 0))
        give_up("cannot write the dataset %s", path);
    H5Dclose(dataset);
    H5Sclose(space);
}

/* Closes the settings. */
static void write_data(const char *path, hid_t settings, const uint16_t *voxels,
                       const int64_t *shape)
{
    const hid_t file = H5Fcreate(path, H5F_ACC_TRUNC, H5P_DEFAULT, H5P_DEFAULT);
    add_dataset(file, "data", settings, voxels, shape);
    H5Pclose(settings);
    H5Fclose(file);
}

void write_plain_chunks(const char *path, const uint16_t *voxels, const int64_t *shape)
{
    const hid_t settings = H5Pcreate(H5P_DATASET_CREATE);
    H5Pset_chunk(settings, 3, (const hsize_t[]){1, (hsize_t)shape[1], (hsize_t)shape[2]});
    write_data(path, settings, voxels, shape);
}

void write_external(const char *path, const char *raw, const uint16_t *voxels, const int64_t *shape)
{
    const hid_t settings = H5Pcreate(H5P_DATASET_CREATE);
    H5Pset_external(settings, raw, 0, H5F_UNLIMITED);
    write_data(path, settings, voxels, shape);
}

void write_virtual(const char *path, const char *source, const int64_t *shape)
{
    const hid_t settings = H5Pcreate(H5P_DATASET_CREATE), space = space_of(shape);
    H5Pset_virtual(settings, space, source, "data", space);
    H5Sclose(space);
    write_data(path, settings, NULL, shape);
}

void write_scan(const char *path, const uint16_t *voxels, const int64_t *shape)
{
    const int64_t fields[] = {2, shape[1], shape[2]}, count = 2 * shape[1] * shape[2];
    uint16_t *field = allocate(count, sizeof *field);
    const hid_t file = H5Fcreate(path, H5F_ACC_TRUNC, H5P_DEFAULT, H5P_DEFAULT);
    H5Gclose(H5Gcreate2(file, "exchange", H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT));
    add_dataset(file, "exchange/data", H5P_DEFAULT, voxels, shape);
    for (int64_t i = 0; i < count; i++)
        field[i] = (uint16_t)(1 + i % 7);
    add_dataset(file, "exchange/data_dark", H5P_DEFAULT, field, fields);
    for (int64_t i = 0; i < count; i++)
        field[i] += 5000;
    add_dataset(file, "exchange/data_white", H5P_DEFAULT, field, fields);
    const hid_t space = H5Screate_simple(1, (const hsize_t[]){(hsize_t)shape[0]}, NULL);
    const hid_t angles = H5Dcreate2(file, "exchange/theta", H5T_NATIVE_DOUBLE, space, H5P_DEFAULT,
                                    H5P_DEFAULT, H5P_DEFAULT);
    H5Dwrite(angles, H5T_NATIVE_UINT16, H5S_ALL, H5S_ALL, H5P_DEFAULT, field);
    H5Dclose(angles);
    H5Sclose(space);
    H5Fclose(file);
    free(field);
}
