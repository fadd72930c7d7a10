/* The plot as pixels, through libpng's simplified interface, which neither prints nor jumps. */
#include <png.h>
#include <stdlib.h>

#include "io/tables/formats.h"
#include "io/tables/plot.h"
#include "io/tables/raster.h"

static void encode(vxm_stream *out, const vxm_raster *raster)
{
    png_image image = {.version = PNG_IMAGE_VERSION,
                       .width = VXM_PLOT_WIDTH,
                       .height = VXM_PLOT_HEIGHT,
                       .format = PNG_FORMAT_RGB};
    png_alloc_size_t length = PNG_IMAGE_PNG_SIZE_MAX(image);
    void *bytes = malloc(length);
    /* With these arguments, nothing but an allocation can fail. */
    if (bytes && png_image_write_to_memory(&image, bytes, &length, 0, raster->rgb, 0, NULL))
        vxm_stream_bytes(out, bytes, length);
    else
        out->status = VXM_FAIL_MEMORY(out->error);
    free(bytes);
}

void vxm_write_png(vxm_stream *out, const vxm_measurements *found, const char *title)
{
    vxm_raster *raster = vxm_raster_create();
    if (!raster) {
        out->status = VXM_FAIL_MEMORY(out->error);
        return;
    }
    vxm_plot_of(found)(&raster->canvas, found, title, out);
    if (out->status == VXM_OK)
        encode(out, raster);
    free(raster);
}
