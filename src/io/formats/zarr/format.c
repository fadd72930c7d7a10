/* How Zarr is recognised. */
#include "io/layout/format.h"

extern const vxm_format_ops vxm_zarr_ops;

const vxm_format vxm_zarr_format = {
    .title = "Zarr",
    .extensions = VXM_WORDS(".zarr", ".zarr/"),
    .ops = &vxm_zarr_ops,
    .versions = VXM_WORDS("2", "3", "0.4", "0.5"),
    .is_folder = true,
    .reads_parts = true,
};
