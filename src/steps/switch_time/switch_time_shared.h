/* A scan finds each pixel's best rise and best fall, and puts four float64 figures in place of its
 * series. A pick then makes the results of those. Steps stay differences of sums until then. */
#ifndef VXM_STEPS_SWITCH_TIME_SHARED_H
#define VXM_STEPS_SWITCH_TIME_SHARED_H

#include "kernel/shared.h"

enum { VXM_RISE_STEP, VXM_RISE_TIME, VXM_FALL_STEP, VXM_FALL_TIME, VXM_SWITCH_FIGURES };
enum { VXM_EITHER_WAY, VXM_RISE, VXM_FALL };

typedef struct vxm_switching {
    double threshold;
    double pixels; /* of a volume */
    int32_t axis, width, length, direction;
    int32_t by_mean; /* the threshold is the mean step */
    int32_t unused;
} vxm_switching;

typedef struct vxm_switch_arguments {
    vxm_switching switching;
    vxm_layout in, out, total[2];
    int64_t in_step, out_step;
    uint32_t count[VXM_AXES];
    int32_t in_type, out_type, first_figure, figures;
} vxm_switch_arguments;

#ifdef VXM_BITS
#include "kernel/scalar.h"

/* The sum after a frame less the sum before it, one frame on. It is exact for integers and for
 * float32 of like sizes, and never finite again once a value was not. */
INLINE double slide(double difference, double leaving, double crossing, double entering)
{
    return difference + ((entering - crossing) - (crossing - leaving));
}

INLINE double figure_of(int figure, double last, double highest, double rise, double lowest,
                        double fall)
{
    if (figure == VXM_RISE_TIME || figure == VXM_FALL_TIME)
        return !is_finite(last) ? -1 : figure == VXM_RISE_TIME ? rise : fall;
    return !is_finite(last) ? quiet_nan() : figure == VXM_RISE_STEP ? highest : 0 - lowest;
}

/* `rise` and `fall` are the totals over the volume, if they are needed. */
INLINE double pick_result(const vxm_switching *switching, GLOBAL const char *figures, int64_t step,
                          double rise, double fall, bool time)
{
    const bool falls =
        switching->direction == VXM_EITHER_WAY ? fall > rise : switching->direction == VXM_FALL;
    figures += falls ? VXM_FALL_STEP * step : 0;
    const double difference = *(GLOBAL const double *)figures,
                 height = difference / switching->width;
    const bool low = switching->by_mean ? difference < (falls ? fall : rise) / switching->pixels
                                        : height < switching->threshold;
    return !time ? height : low ? -1 : *(GLOBAL const double *)(figures + step);
}

#endif
#endif
