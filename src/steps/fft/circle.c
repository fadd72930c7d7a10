#include "steps/fft/circle.h"

#include <math.h>

vxm_direction vxm_direction_of(double turns)
{
    const double quarters = 4 * (turns - floor(turns));
    const int quadrant = (int)(quarters + 0.5);
    const double radians = (quarters - quadrant) * (VXM_PI / 2), square = radians * radians;
    /* Taylor's series, whose ninth terms are below 1e-17 within an eighth of a turn. */
    static const double ratios[] = {
        1.0 / 2,  1.0 / 6,   1.0 / 12,  1.0 / 20,  1.0 / 30,  1.0 / 42,  1.0 / 56,  1.0 / 72,
        1.0 / 90, 1.0 / 110, 1.0 / 132, 1.0 / 156, 1.0 / 182, 1.0 / 210, 1.0 / 240, 1.0 / 272};
    double cosine = 1, sine = 1;
    for (int n = 14; n >= 0; n -= 2) {
        cosine = 1 - cosine * (square * ratios[n]);
        sine = 1 - sine * (square * ratios[n + 1]);
    }
    sine *= radians;
    const vxm_direction turned[] = {
        {cosine, sine}, {-sine, cosine}, {-cosine, -sine}, {sine, -cosine}};
    return turned[quadrant % 4];
}
