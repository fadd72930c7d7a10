/* How PNG is recognised, also in a build that cannot read it. */
#include "io/layout/format.h"

extern const vxm_format_ops vxm_png_ops;

static bool probe(const vxm_file *file, const unsigned char *start, int64_t length)
{
    return VXM_HOLDS(0, "\x89PNG\r\n\x1a\n");
}

const vxm_format vxm_png_format = {
    .title = "PNG",
    .extensions = VXM_WORDS(".png"),
    .probe = probe,
#ifdef VXM_HAVE_PNG
    .ops = &vxm_png_ops,
#endif
    .package = "libpng-dev",
};
