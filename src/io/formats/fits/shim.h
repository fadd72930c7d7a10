/* What the library asks of cfitsio, and the answers. Axes are in FITS's order, x first. */
#ifndef VXM_IO_FORMATS_FITS_SHIM_H
#define VXM_IO_FORMATS_FITS_SHIM_H

#include <stdbool.h>
#include <stdint.h>

enum { VXM_FITS_AXES = 6, VXM_FITS_TEXT = 72 };

/* With a `count`, the reply is the numbers of that box as stored, unscaled, in the machine's byte
 * order. Without, it is a vxm_fits_image. */
typedef struct vxm_fits_request {
    int64_t file_bytes;
    char part[VXM_FITS_TEXT]; /* an HDU's number from 0 or its name; empty for the first image */
    int64_t start[VXM_FITS_AXES], count[VXM_FITS_AXES];
} vxm_fits_request;

typedef struct vxm_fits_axis {
    int64_t length, tile;
    double step;                                   /* CDELTn, or 0 */
    char type[VXM_FITS_TEXT], unit[VXM_FITS_TEXT]; /* CTYPEn and CUNITn, or empty */
} vxm_fits_axis;

typedef struct vxm_fits_image {
    int hdu, bitpix, ndim;
    bool is_tiled;
    int64_t offset, end;       /* of the data, without its padding */
    double scale, zero, blank; /* `blank` is NaN if there is none */
    vxm_fits_axis axes[VXM_FITS_AXES];
} vxm_fits_image;

#endif
