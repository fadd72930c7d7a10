/* How BigDataViewer's XML is recognised, also in a build that cannot read it. */
#include "io/layout/format.h"

extern const vxm_format_ops vxm_bdv_ops;

static bool probe(const vxm_file *file, const unsigned char *start, int64_t length)
{
    const int64_t mark = VXM_HOLDS(0, "\xef\xbb\xbf") ? 3 : 0;
    return VXM_HOLDS(mark, "<") && memmem(start, (size_t)length, "<SpimData", strlen("<SpimData"));
}

const vxm_format vxm_bdv_format = {
    .title = "BigDataViewer",
    /* Not .xml alone, which many instruments write beside a series of images. */
    .extensions = VXM_WORDS(".bdv.xml"),
    .probe = probe,
#ifdef VXM_HAVE_HDF5
    .ops = &vxm_bdv_ops,
#endif
    .package = "libhdf5-dev and libexpat1-dev",
    .is_read_only = true,
    .reads_parts = true,
};
