/* Some of the frames of another reader, as an image of their own. */
#ifndef VXM_IO_LAYOUT_FRAMES_H
#define VXM_IO_LAYOUT_FRAMES_H

#include "io/layout/reader.h"

/* `frames` rise along the first axis of `all`, and are copied; -1 gives a frame of zeros. With
 * `owns`, it frees `all` in the end, but not after a failure. */
vxm_status vxm_frames_reader(vxm_reader *all, const int64_t *frames, int64_t count, bool owns,
                             vxm_reader **reader, vxm_error *error);

#endif
