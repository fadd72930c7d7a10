/* Formats that users bring and we do not read, each with a way out. */
#include <string.h>

#include "io/formats/registry.h"

#define MAGIC(at, bytes) at, bytes, sizeof(bytes) - 1
#define BIO_FORMATS "convert it to .ome.tif with Bio-Formats' bfconvert"
#define MRI_CONVERT "convert it to NIfTI with mri_convert or nib-convert"

static const struct {
    int at;
    const char *magic;
    size_t length;
    const char *extension; /* enough by itself, since not all such files have the magic */
    const char *title, *advice;
} foreigners[] = {
    {MAGIC(0, "OLYMPUSRAWFORMAT"), ".oir", "Olympus OIR", BIO_FORMATS},
    {MAGIC(0, ""), ".mgz", "FreeSurfer MGZ", MRI_CONVERT},
    {MAGIC(0, ""), ".mgh", "FreeSurfer MGH", MRI_CONVERT},
    {MAGIC(0, "\x0e\x03\x13\x01"), ".hdf4", "HDF4", "convert it to HDF5 with h4toh5"},
    {MAGIC(0, "PK\3\4"), ".npz", "ZIP, as .npz and zipped Zarr are", "unpack it with unzip"},
};

vxm_status vxm_refuse_foreign(const char *path, vxm_error *error)
{
    unsigned char start[256] = {0};
    vxm_file file = {0};
    if (vxm_file_open(path, &file, NULL) != VXM_OK)
        return VXM_OK;
    (void)vxm_file_read_some(&file, start, sizeof start, 0);
    vxm_file_close(&file);
    for (int by_name = 0; by_name < 2; by_name++) {
        for (size_t f = 0; f < VXM_COUNT_OF(foreigners); f++) {
            const bool marked =
                foreigners[f].length &&
                !memcmp(start + foreigners[f].at, foreigners[f].magic, foreigners[f].length);
            if (by_name ? vxm_ends_with(path, foreigners[f].extension) : marked)
                return VXM_FAIL(error, VXM_ERROR_IO, "%s: voxmill does not read %s: %s", path,
                                foreigners[f].title, foreigners[f].advice);
        }
    }
    return VXM_OK;
}
