/* The arithmetic is in float64 whatever the type: data - dark may cancel to nearly nothing. */
#ifndef VXM_STEPS_FLATFIELD_SHARED_H
#define VXM_STEPS_FLATFIELD_SHARED_H

#include "kernel/shared.h"

enum { VXM_FLAT, VXM_DARK_FIELD };

/* For the flat and the dark. */
typedef struct vxm_flatfield {
    int32_t flag; /* some pixel's flat is not above its dark */
    double number[2];
    int32_t operand[2]; /* which of the node's sides it is; -1 for a number */
    int32_t
        series; /* of flats, if they are interpolated; a vxm_blend for each frame then follows */
} vxm_flatfield;

/* A frame's flat lies that far from one series to the next. */
typedef struct vxm_blend {
    double beyond;
    int64_t before;
} vxm_blend;

INLINE double vxm_blended(double before, double after, double beyond)
{
    return before + beyond * (after - before);
}

typedef struct vxm_flatfield_arguments {
    vxm_layout in, out, field[2];
    double number[2];
    int64_t flag;   /* where that lies in the table */
    int64_t blends; /* the same for the first frame's; 0 if there are none */
    vxm_epilogue epilogue;
    uint32_t count[VXM_AXES];
    int32_t field_type[2]; /* -1 for a number */
    int32_t in_type, width, frames, depth;
} vxm_flatfield_arguments;

#ifdef VXM_BITS

/* What `corrected` needs. For float32 results it is a reciprocal, whose own error is far too small
 * to show. */
INLINE double gain_of(double flat, double dark)
{
    const double span = flat - dark == 0 ? 1e-9 : flat - dark;
    return VXM_BITS == 32 ? 1 / span : span;
}

INLINE double corrected(double value, double dark, double gain)
{
    return VXM_BITS == 32 ? (value - dark) * gain : (value - dark) / gain;
}

#endif
#endif
