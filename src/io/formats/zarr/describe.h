/* The descriptions of the arrays that we write. */
#ifndef VXM_IO_FORMATS_ZARR_DESCRIBE_H
#define VXM_IO_FORMATS_ZARR_DESCRIBE_H

#include "io/codec/compression.h"
#include "io/layout/chunks.h"
#include "io/meta/json.h"

/* What the arrays of all levels have in common. */
typedef struct vxm_zarr_form {
    int version, ndim, order[VXM_MAX_AXES]; /* the latter two from vxm_ngff_order */
    const vxm_compression *compression;
    bool is_sharded;
} vxm_zarr_form;

/* Both are NULL if memory is short. `file` has the extents of a shard, or else of a chunk. */
json_t *vxm_zarr_array_json(const vxm_zarr_form *form, const vxm_image_info *info,
                            const vxm_chunk_grid *chunks, const int64_t *file);
json_t *vxm_zarr_axis_names(const vxm_zarr_form *form, const vxm_image_info *info);

#endif
