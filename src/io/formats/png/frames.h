/* PNG frames. libpng leaves a failing call by longjmp, so each entry into it sets a jump. */
#ifndef VXM_IO_FORMATS_PNG_FRAMES_H
#define VXM_IO_FORMATS_PNG_FRAMES_H

#include <png.h>

#include "io/layout/format.h"

vxm_open_fn vxm_png_open;

/* The `error_ptr` of the handlers below, and the `io_ptr` of reads and writes. */
typedef struct vxm_png_channel {
    const vxm_file *file;
    int64_t offset;
    vxm_status status;
    vxm_error why;
} vxm_png_channel;

void vxm_png_fail(png_structp png, png_const_charp message);
void vxm_png_ignore(png_structp png, png_const_charp message);

/* TIFF's orientation, which PNG keeps in its Exif chunk; 0 for none. */
int vxm_png_get_orientation(png_structp png, png_infop about);
void vxm_png_set_orientation(png_structp png, png_infop about, int orientation);

#endif
