#include "io/tables/caption.h"

#ifdef VXM_HAVE_CAIRO
#include <cairo.h>
#endif

#include "io/tables/text.h"

vxm_status vxm_draw_caption(uint8_t *pixels, int64_t width, int64_t height, int64_t left,
                            const char *text, vxm_error *error)
{
#ifdef VXM_HAVE_CAIRO
    cairo_surface_t *strip = cairo_image_surface_create(CAIRO_FORMAT_A8, (int)width, (int)height);
    cairo_t *cairo = cairo_create(strip);
    cairo_set_font_size(cairo, VXM_FONT_SIZE);
    cairo_move_to(cairo, (double)left, (double)height / 2 + VXM_FONT_SIZE / 3.0);
    cairo_show_text(cairo, vxm_fit_title(text, VXM_FONT_SIZE, (double)(width - left)).text);
    cairo_surface_flush(strip);
    const cairo_status_t code = cairo_status(cairo);
    for (int64_t y = 0; y < height && !code; y++) {
        const uint8_t *ink =
            cairo_image_surface_get_data(strip) + y * cairo_image_surface_get_stride(strip);
        for (int64_t i = 0; i < 3 * width; i++, pixels++)
            *pixels = (uint8_t)(*pixels + (255 - *pixels) * ink[i / 3] / 255);
    }
    cairo_destroy(cairo);
    cairo_surface_destroy(strip);
    if (code)
        return VXM_FAIL(error, VXM_ERROR_IO, "cannot draw text: %s", cairo_status_to_string(code));
#endif
    return VXM_OK;
}
