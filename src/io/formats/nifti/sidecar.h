/* The JSON file beside a NIfTI image, as BIDS and ORMIR-MIDS have it. */
#ifndef VXM_IO_FORMATS_NIFTI_SIDECAR_H
#define VXM_IO_FORMATS_NIFTI_SIDECAR_H

#include "io/layout/format.h"
#include "io/meta/sidecar.h"

/* The caller frees it; NULL if memory is short. */
char *vxm_sidecar_name(const char *image);
/* Gives the reader the sidecar of that image, if it has one. */
vxm_status vxm_sidecar_read(const char *image, vxm_reader *reader, vxm_strings *warnings,
                            vxm_error *error);

vxm_status vxm_sidecar_check(const vxm_file_request *request, const vxm_output_request *output,
                             vxm_strings *warnings, vxm_error *error);
/* Commits the image and its sidecar. */
extern const struct vxm_naming_ops vxm_sidecar_naming;
/* An image that has lost its sidecar is not finished. */
vxm_status vxm_sidecar_is_finished(const vxm_file_request *request, bool *finished,
                                   vxm_error *error);

#endif
