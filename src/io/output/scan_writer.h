/* Writing a scan: projections, flats and darks as the frames of one NXtomo file. */
#ifndef VXM_IO_OUTPUT_SCAN_WRITER_H
#define VXM_IO_OUTPUT_SCAN_WRITER_H

#include "io/layout/writer.h"

/* The frames of one kind. Their axes are y, x and, unless it is a single frame, z, in any order. */
typedef struct vxm_scan_part {
    vxm_image_info info; /* with no axis if there are no such frames */
    const vxm_metadata *metadata;
    /* Where each came in the source's scan, which is their order in the file. If the projections
     * have NULL here, the darks come first, then the flats. */
    const double *numbers;
} vxm_scan_part;

/* Whether projections that are written under this name are NXtomo. */
bool vxm_is_scan_name(const char *path);
/* `parts` has one for each image key up to VXM_DARK_KEY. The writer takes the projections, and
 * commits the file. The request's image and metadata are not used. */
vxm_status vxm_scan_writer_open(const vxm_output_request *request, const vxm_scan_part *parts,
                                vxm_strings *warnings, vxm_writer **writer, vxm_error *error);
/* The writer of that file's flats or darks. It lasts as long as `projections`, and closing it does
 * nothing. */
vxm_writer *vxm_scan_field_writer(vxm_writer *projections, int key);

#endif
