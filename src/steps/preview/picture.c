#include "steps/preview/picture.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/arrays.h"
#include "io/tables/caption.h"
#include "io/tables/ticks.h"
#include "steps/measure/statistics.h"

enum { BACKDROP = 40, BAR_HEIGHT = 5, BAR_MARGIN = 10 };

/* Over the finite values of all panels. If most are equal, as round a few spots, it takes their
 * whole range. */
static vxm_status find_limits(const vxm_picture *self, int channel, double *lowest, double *highest,
                              vxm_error *error)
{
    double *values = malloc((size_t)(self->width * self->height) * sizeof *values);
    if (!values)
        return VXM_FAIL_MEMORY(error);
    uint64_t count = 0;
    for (const vxm_panel *panel = self->panels; panel < self->panels + self->panel_count; panel++)
        for (int64_t i = 0, size = panel->width * panel->height; i < size; i++)
            if (isfinite(panel->values[channel * size + i]))
                values[count++] = panel->values[channel * size + i];
    vxm_sort_doubles(values, (int64_t)count);
    *lowest = count ? values[vxm_rank_of_percent(self->percents[0], count)] : NAN;
    *highest = count ? values[vxm_rank_of_percent(self->percents[1], count)] : NAN;
    if (count && *lowest == *highest) {
        *lowest = values[0];
        *highest = values[count - 1];
    }
    free(values);
    return VXM_OK;
}

/* Neighbouring numbers get hues that lie far apart. */
static void paint_label(uint8_t *pixel, double label)
{
    const double hue = 6 * fmod(fabs(label) * 0.6180339887498949, 1);
    for (int i = 0; i < 3; i++) {
        const double distance = fabs(fmod(hue + 4 * i, 6) - 3);
        pixel[i] = (uint8_t)lround(50 + 205 * fmin(1, fmax(0, distance - 1)));
    }
}

static bool is_label(double value)
{
    return isfinite(value) && value != 0;
}

static bool is_on_outline(const vxm_panel *panel, int64_t y, int64_t x)
{
    const double *label = panel->labels + y * panel->row_step + x * panel->column_step;
    return is_label(*label) && ((y > 0 && label[-panel->row_step] != *label) ||
                                (y + 1 < panel->height && label[panel->row_step] != *label) ||
                                (x > 0 && label[-panel->column_step] != *label) ||
                                (x + 1 < panel->width && label[panel->column_step] != *label));
}

/* Channels add up, as light does. NaN is black. */
static void paint_values(const vxm_picture *self, const double *value, int64_t size,
                         const double *lowest, const double *highest, uint8_t *pixel)
{
    double light[3] = {0, 0, 0};
    for (int c = 0; c < self->channel_count; c++, value += size) {
        const double share =
            fmin(1, fmax(0, (*value / 2 - lowest[c] / 2) / (highest[c] / 2 - lowest[c] / 2)));
        for (int i = 0; i < 3; i++)
            light[i] += share * (self->colours[c] >> (16 - 8 * i) & 255);
    }
    for (int i = 0; i < 3; i++)
        pixel[i] = (uint8_t)lround(fmin(light[i], 255));
}

static void paint_panel(const vxm_picture *self, const vxm_panel *panel, const double *lowest,
                        const double *highest)
{
    for (int64_t y = 0; y < panel->height; y++) {
        for (int64_t x = 0; x < panel->width; x++) {
            const int64_t at = y * panel->row_step + x * panel->column_step;
            uint8_t *pixel =
                memset(self->pixels + 3 * ((panel->top + y) * self->width + panel->left + x), 0, 3);
            if (panel->labels && is_on_outline(panel, y, x))
                paint_label(pixel, panel->labels[at]);
            else if (!self->shows_labels)
                paint_values(self, panel->values + at, panel->width * panel->height, lowest,
                             highest, pixel);
            else if (is_label(panel->values[at]))
                paint_label(pixel, panel->values[at]);
        }
    }
}

/* The longest of 1, 2 and 5 times a power of ten that takes at most a third of the width. */
static vxm_status draw_scale_bar(const vxm_picture *self, vxm_error *error)
{
    const double most = self->pixel_size * (double)self->width / 3;
    const int power = (int)fmin(fmax(floor(log10(most)), -300), 300);
    const double lead = most / vxm_decimal_value(1, power),
                 length = vxm_decimal_value(lead >= 5   ? 5
                                            : lead >= 2 ? 2
                                                        : 1,
                                            power);
    const int64_t pixels = vxm_clamp(llround(length / self->pixel_size), 1, self->width / 3),
                  middle = self->height - VXM_FOOTER_HEIGHT / 2;
    for (int64_t y = middle - BAR_HEIGHT / 2; y <= middle + BAR_HEIGHT / 2; y++)
        memset(self->pixels + 3 * (y * self->width + BAR_MARGIN), 255, 3 * (size_t)pixels);
    char text[sizeof(vxm_string) + sizeof self->unit + 1];
    snprintf(text, sizeof text, "%s %s", vxm_short_string(length).text,
             !*self->unit               ? "px"
             : strcmp(self->unit, "um") ? self->unit
                                        : "µm");
    return vxm_draw_caption(self->pixels + 3 * (self->height - VXM_FOOTER_HEIGHT) * self->width,
                            self->width, VXM_FOOTER_HEIGHT, 2 * BAR_MARGIN + pixels, text, error);
}

vxm_status vxm_draw_picture(vxm_picture *picture, double *lowest, double *highest, vxm_error *error)
{
    memset(picture->pixels, BACKDROP, 3 * (size_t)(picture->width * picture->height));
    for (int c = 0; c < picture->channel_count; c++)
        VXM_TRY(find_limits(picture, c, &lowest[c], &highest[c], error));
    for (int p = 0; p < picture->panel_count; p++)
        paint_panel(picture, &picture->panels[p], lowest, highest);
    return draw_scale_bar(picture, error);
}
