/* A scan finds each pixel's best rise and best fall, and puts four float64 figures in place of its
 * series. A pick then makes the results of those. Steps stay differences of sums until then. */
#ifndef VXM_STEPS_SWITCH_TIME_SHARED_H
#define VXM_STEPS_SWITCH_TIME_SHARED_H

#include "kernel/shared.h"

enum { VXM_RISE_STEP, VXM_RISE_TIME, VXM_FALL_STEP, VXM_FALL_TIME, VXM_SWITCH_FIGURES };
enum { VXM_EITHER_WAY, VXM_RISE, VXM_FALL };
/* What a pick gives. The last two are summed over each volume in passes before: how much a pixel
 * speaks for a rise, and its step in the direction taken. */
enum { VXM_PICK_RESULTS, VXM_PICK_VOTE, VXM_PICK_DIFFERENCE };

typedef struct vxm_switching {
    double threshold;
    double pixels; /* of a volume */
    int32_t axis, width, length, direction;
    int32_t by_mean; /* the threshold is the mean step */
    int32_t picks;
} vxm_switching;

typedef struct vxm_switch_arguments {
    vxm_switching switching;
    vxm_layout in, out, operand[2];
    int64_t in_step, out_step;
    uint32_t count[VXM_AXES];
    int32_t in_type, out_type, first_figure, figures, operand_count, unused;
} vxm_switch_arguments;

#ifdef VXM_BITS
#include "kernel/scalar.h"

/* The sum after a frame less the sum before it, one frame on. It is exact for integers and for
 * float32 of like sizes, and never finite again once a value was not. */
INLINE double slide(double difference, double leaving, double crossing, double entering)
{
    return difference + ((entering - crossing) - (crossing - leaving));
}

/* A pixel's highest and lowest difference, and their frames. */
typedef struct extremes {
    double highest, lowest, rise, fall;
} extremes;

/* Beside a fill value such as 3e38, the other values vanish from a running sum, and are still
 * missing once the fill value has left it. Such a pixel is scanned again, and its sum starts afresh
 * whenever all the values near the largest one since the last start have left. */
INLINE void mend_absorbed(extremes *found, const vxm_switching *switching, GLOBAL const char *from,
                          int64_t step, int type)
{
    const double high = fabs(found->highest), low = fabs(found->lowest);
    if (type < VXM_FLOAT32 || !(high < low * 0x1p-26 || low < high * 0x1p-26))
        return;
#define SAMPLE(k)                                                           \
    (type == VXM_FLOAT32 ? (double)*(GLOBAL const float *)(from + (k)*step) \
                         : *(GLOBAL const double *)(from + (k)*step))
    const int width = switching->width;
    double difference = 0, largest = 0;
    int last_large = -1;
    for (int k = width; k <= switching->length - width; k++) {
        const bool afresh = last_large < k - width;
        if (afresh) {
            difference = largest = 0;
            for (int j = k; j < k + width; j++)
                difference += SAMPLE(j) - SAMPLE(j - width);
        } else {
            difference =
                slide(difference, SAMPLE(k - width - 1), SAMPLE(k - 1), SAMPLE(k + width - 1));
        }
        for (int j = afresh ? k - width : k + width - 1; j < k + width; j++) {
            const double size = fabs(SAMPLE(j));
            largest = size > largest ? size : largest;
            last_large = size >= largest * 0x1p-16 ? j : last_large;
        }
        if (k == width || difference > found->highest) {
            found->highest = difference;
            found->rise = k;
        }
        if (k == width || difference < found->lowest) {
            found->lowest = difference;
            found->fall = k;
        }
    }
#undef SAMPLE
}

/* `last` is the last running difference. */
INLINE double figure_of(int figure, double last, const extremes *found)
{
    if (figure == VXM_RISE_TIME || figure == VXM_FALL_TIME)
        return !is_finite(last) ? -1 : figure == VXM_RISE_TIME ? found->rise : found->fall;
    return !is_finite(last)          ? quiet_nan()
           : figure == VXM_RISE_STEP ? found->highest
                                     : 0 - found->lowest;
}

/* A pixel's rise less its fall, limited to a multiple of the largest step of a `patch`, so that hot
 * pixels cannot outweigh the rest. If no patch has a step, each pixel that does has one vote. */
INLINE double vote_of(const vxm_switching *switching, double excess, double patch)
{
    const double times = clamp_value(floor(switching->pixels / 8), 1, 8),
                 limit = patch > 0 ? times * patch : 0x1p-900;
    return isnan(excess) ? 0 : clamp_value(excess, -limit, limit);
}

/* `sides` are figures of the volume. For a vote, whose figures are just the two steps, its patch
 * step. Otherwise, as far as they are needed, the sum of its votes and then the sum of its steps.
 */
INLINE double pick_result(const vxm_switching *switching, GLOBAL const char *figures, int64_t step,
                          const double *sides, bool time)
{
    if (switching->picks == VXM_PICK_VOTE)
        return vote_of(switching,
                       *(GLOBAL const double *)figures - *(GLOBAL const double *)(figures + step),
                       sides[0]);
    const bool votes = switching->direction == VXM_EITHER_WAY,
               falls = votes ? sides[0] < 0 : switching->direction == VXM_FALL;
    figures += falls ? VXM_FALL_STEP * step : 0;
    const double difference = *(GLOBAL const double *)figures,
                 height = difference / switching->width;
    if (switching->picks == VXM_PICK_DIFFERENCE)
        return isnan(difference) ? 0 : difference;
    const bool low = switching->by_mean
                         ? difference < (votes ? sides[1] : sides[0]) / switching->pixels
                         : height < switching->threshold;
    return !time ? height : low ? -1 : *(GLOBAL const double *)(figures + step);
}

#endif
#endif
