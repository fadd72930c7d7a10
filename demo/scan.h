/* A made-up tomography scan: half a turn of a rod with pores and grains, in raw counts, with shot
 * noise, a detector whose pixels differ in gain, and an axis that is off its middle. */
#ifndef DEMO_SCAN_H
#define DEMO_SCAN_H

#include "voxmill.h"

/* `shape` is the views, rows and columns. The open beam has 10000 counts. */
vxm_image_info scan_info(const int64_t shape[3]);
/* A vxm_box_fn, whose `user` is that shape. */
int scan_read(void *user, const vxm_box *box, void *data, vxm_error *error);

#endif
