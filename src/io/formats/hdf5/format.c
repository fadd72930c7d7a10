/* How HDF5 is recognised, also in a build that cannot read it. */
#include "io/layout/format.h"

extern const vxm_format_ops vxm_hdf5_ops;

#define MAGIC "\x89HDF\r\n\x1a\n"

static bool probe(const vxm_file *file, const unsigned char *start, int64_t length)
{
    if (VXM_HOLDS(0, MAGIC) || VXM_HOLDS(512, MAGIC))
        return true;
    /* HDF5 may follow a user block of any power of two. */
    for (int64_t at = VXM_PROBED_BYTES; at < file->size && !file->gunzip; at *= 2) {
        unsigned char magic[sizeof MAGIC - 1];
        if (vxm_file_read_some(file, magic, sizeof magic, at) == sizeof magic &&
            !memcmp(magic, MAGIC, sizeof magic))
            return true;
    }
    return false;
}

const vxm_format vxm_hdf5_format = {
    .title = "HDF5",
    .extensions = VXM_WORDS(".h5", ".hdf5", ".hdf", ".nxs", ".nx", ".nx5"),
    .probe = probe,
#ifdef VXM_HAVE_HDF5
    .ops = &vxm_hdf5_ops,
#endif
    .package = "libhdf5-dev",
    .reads_parts = true,
    .writes_parts = true,
};
