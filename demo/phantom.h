/* A made-up fluorescence stack: cells with filaments and spots, over an uneven background, with
 * shot and camera noise. A voxel depends only on the shape and its own position, so any box can be
 * drawn without the others. */
#ifndef DEMO_PHANTOM_H
#define DEMO_PHANTOM_H

#include "voxmill.h"

typedef struct phantom phantom;

/* `shape` is z, y, x. Returns NULL when out of memory. */
phantom *phantom_create(const int64_t shape[3]);
void phantom_free(phantom *scene);

vxm_image_info phantom_info(const phantom *scene);
/* A vxm_box_fn, whose `user` is the phantom. */
int phantom_read(void *user, const vxm_box *box, void *data, vxm_error *error);

#endif
