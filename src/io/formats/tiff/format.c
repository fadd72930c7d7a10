/* How TIFF is recognised, also in a build that cannot read it. */
#include "io/layout/format.h"

extern const vxm_format_ops vxm_tiff_ops;

static bool probe(const vxm_file *file, const unsigned char *start, int64_t length)
{
    /* DICOM may begin with a TIFF header that covers only some of its frames. */
    if (VXM_HOLDS(128, "DICM"))
        return false;
    return VXM_HOLDS(0, "II*\0") || VXM_HOLDS(0, "MM\0*") || VXM_HOLDS(0, "II+\0") ||
           VXM_HOLDS(0, "MM\0+");
}

const vxm_format vxm_tiff_format = {
    .title = "TIFF",
    .extensions = VXM_WORDS(".tif", ".tiff", ".btf", ".tf2", ".tf8"),
    .probe = probe,
#ifdef VXM_HAVE_TIFF
    .ops = &vxm_tiff_ops,
#endif
    .package = "libtiff-dev",
    .reads_pages = true,
    .reads_parts = true,
};
