/* How FITS is recognised, also in a build that cannot read it. */
#include "io/layout/format.h"

vxm_open_fn vxm_fits_open;
vxm_create_fn vxm_fits_create;

static bool probe(const vxm_file *file, const unsigned char *start, int64_t length)
{
    return VXM_HOLDS(0, "SIMPLE  =");
}

const vxm_format vxm_fits_format = {
    .title = "FITS",
    .extensions = VXM_WORDS(".fits", ".fit", ".fts", ".fits.gz", ".fit.gz", ".fts.gz", ".fz"),
    .probe = probe,
#ifdef VXM_HAVE_FITS
    .ops = &(const vxm_format_ops){.open = vxm_fits_open, .create = vxm_fits_create},
#endif
    .package = "libcfitsio-dev",
    .may_be_gzipped = true,
    .reads_parts = true,
};
