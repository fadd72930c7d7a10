/* How NIfTI is recognised, also in a build that cannot read it. */
#include "io/layout/format.h"

extern const vxm_format_ops vxm_nifti_ops;

static bool probe(const vxm_file *file, const unsigned char *start, int64_t length)
{
    return VXM_HOLDS(344, "n+1\0") || VXM_HOLDS(344, "ni1\0") || VXM_HOLDS(4, "n+2\0") ||
           VXM_HOLDS(4, "ni2\0");
}

const vxm_format vxm_nifti_format = {
    .title = "NIfTI",
    .extensions = VXM_WORDS(".nii", ".nii.gz"),
    .probe = probe,
#ifdef VXM_HAVE_NIFTI
    .ops = &vxm_nifti_ops,
#endif
    .package = "libnifti2-dev",
    .versions = VXM_WORDS("1", "2"),
    .may_be_gzipped = true,
};
