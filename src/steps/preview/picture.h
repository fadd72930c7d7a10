/* Drawing the picture of `preview` from its slices. */
#ifndef VXM_STEPS_PREVIEW_PICTURE_H
#define VXM_STEPS_PREVIEW_PICTURE_H

#include <stdbool.h>

#include "base/sizes.h"
#include "base/status.h"

enum { VXM_MAX_PANELS = 3, VXM_MAX_SHOWN_CHANNELS = 8, VXM_FOOTER_HEIGHT = 30 };

/* One slice, with a voxel for each pixel. */
typedef struct vxm_panel {
    int64_t left, top, width, height;
    int64_t row_step, column_step; /* between its voxels */
    const double *values;          /* channel after channel */
    const double *labels;          /* may be NULL */
} vxm_panel;

typedef struct vxm_picture {
    int64_t width, height;
    uint8_t *pixels; /* red, green and blue; black at first */
    vxm_panel panels[VXM_MAX_PANELS];
    int panel_count, channel_count;
    uint32_t colours[VXM_MAX_SHOWN_CHANNELS];
    double percents[2];
    bool shows_labels; /* the values are labels, and each gets a colour */
    double pixel_size; /* in `unit`, or in voxels if that is empty */
    char unit[32];
} vxm_picture;

/* Also gives each channel's limits, which are shown as black and as its full colour. */
vxm_status vxm_draw_picture(vxm_picture *picture, double *lowest, double *highest,
                            vxm_error *error);

#endif
