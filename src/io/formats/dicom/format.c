/* How DICOM is recognised, also in a build that cannot read it. */
#include "io/formats/dicom/dicom.h"

/* Files from before 1993, and some exports, lack the preamble. They start with an early element of
 * group 2 or 8, whose tag is followed by a short length or by the two letters of its type. */
static bool probe(const vxm_file *file, const unsigned char *start, int64_t length)
{
    if (VXM_HOLDS(128, "DICM"))
        return true;
    return (VXM_HOLDS(0, "\2\0") || VXM_HOLDS(0, "\10\0")) && length > 256 && start[2] <= 0x16 &&
           !start[3] && memmem(start, 256, "1.2.840.10008.", 14);
}

const vxm_format vxm_dicom_format = {
    .title = "DICOM",
    .extensions = VXM_WORDS(".dcm", ".ima", ".dicom"),
    .probe = probe,
#ifdef VXM_HAVE_DICOM
    .ops = &(const vxm_format_ops){.open_together = vxm_dicom_open},
#endif
    .package = "libgdcm-dev",
    .is_read_only = true,
    .is_gathered = true,
    .reads_parts = true,
};
