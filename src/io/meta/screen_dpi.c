#include "io/meta/screen_dpi.h"

#include <math.h>

#define CM_PER_INCH 2.54

enum { HIGHEST_SCREEN_DPI = 300 };

static bool is_near_whole(double value, double tolerance)
{
    return fabs(value - round(value)) < tolerance;
}

bool vxm_is_screen_dpi(double dpi)
{
    /* PNG and BMP hold whole dots per metre, so 72 dpi comes back from them as 72.009. */
    const double per_metre = 100 * dpi / CM_PER_INCH;
    const double tolerance = is_near_whole(per_metre, 0.01) ? CM_PER_INCH / 100 : 0.002;
    return dpi > 0.5 && dpi < HIGHEST_SCREEN_DPI + 0.5 && is_near_whole(dpi, tolerance);
}

bool vxm_is_screen_dots_per_cm(double dots)
{
    if (!is_near_whole(dots, 1e-4))
        return vxm_is_screen_dpi(dots * CM_PER_INCH);
    /* JPEG holds whole dots per centimetre: these are 72, 96 (twice) and 300 dpi. */
    const double whole = round(dots);
    return whole == 28 || whole == 37 || whole == 38 || whole == 118;
}
